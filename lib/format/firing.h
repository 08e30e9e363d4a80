/* SPDX-License-Identifier: MIT */
/* The numbers of the firing that took a snapshot, as KT_FACT_FIRING holds them. */
#ifndef KT_FIRING_H
#define KT_FIRING_H

#include <inttypes.h>
#include <stdio.h>

#include <kutap/trace.h>

#define KT_FIRING_FACT_BYTES 160

/* For a trace that begins at offset_ns of the firing's time. Returns `text`. */
static inline char *kt_firing_fact(const struct kutap_firing *firing, int64_t offset_ns,
				   char text[KT_FIRING_FACT_BYTES])
{
	snprintf(text, KT_FIRING_FACT_BYTES, "%" PRId64 " %" PRId64 " %u %u %u %u %u %u %" PRId64,
		 firing->start_ns - offset_ns, firing->dur_ns, firing->tid, firing->pid,
		 firing->uid, firing->unfinished, firing->kind, firing->port, firing->total_ns);
	return text;
}

#endif

/* SPDX-License-Identifier: MIT */
/* Fits ids, names and times into the limits that KUtrace's two formats share. */
#ifndef KT_KUTRACE_IDS_H
#define KT_KUTRACE_IDS_H

#include "decode/kutrace.h"
#include "interop/export.h"
#include "base/numbering.h"

/* Zero it and set `export`. Failures are left there. */
struct kt_short_ids {
	struct kt_export *export;
	uint16_t *by_thread; /* by index; 0 until it has one */
	size_t capacity;
	bool taken[KUTRACE_THREAD_IDS];
	uint32_t spares_tried;
	uint32_t cut_threads;
	uint32_t moved_threads;
	bool folded_ids;
	bool changed_names;
	bool left_out_resources;
	struct kt_numbering queues;
};

/* The id's low 16 bits, unless another thread has those. */
uint16_t kt_short_tid(struct kt_short_ids *ids, const struct kutap_thread *thread);
/* An id that no thread has or will get. */
uint16_t kt_spare_tid(struct kt_short_ids *ids);
/* For RPCs and locks. Only 0 gives 0. */
uint16_t kt_short_id(struct kt_short_ids *ids, uint64_t id);
/* Returns KUtrace's event for an instant, or 0 if it has none, and sets the entry's arg. */
uint32_t kt_point_entry(struct kt_short_ids *ids, const struct kutap_event *event, uint32_t *arg);
/* Cuts the name to fit, and replaces what would break upstream's tools or the pages that they make. */
const char *kt_safe_name(struct kt_short_ids *ids, const char *name, char *safe, size_t safe_bytes);
/* Notes what had to be changed, and frees the tables. */
void kt_short_ids_finish(struct kt_short_ids *ids);

/* The wall clock at the window's start. Fails if the window is too long. */
int64_t kt_kutrace_start_unix_ns(struct kt_export *export);

#endif

/* SPDX-License-Identifier: MIT */
/* Shared by the inference of wait reasons and by explanations. */
#ifndef KT_WAIT_REASON_H
#define KT_WAIT_REASON_H

#include <stdbool.h>
#include <string.h>

/* Whether a kernel thread of this name runs interrupt handlers or softirqs. */
static inline bool kt_is_interrupt_thread(const char *name)
{
	return !strncmp(name, "ksoftirqd/", 10) || !strncmp(name, "ktimers/", 8) ||
	       !strncmp(name, "irq/", 4) || !strncmp(name, "rcuc/", 5);
}

#endif

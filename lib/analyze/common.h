/* SPDX-License-Identifier: MIT */
/* Helpers shared by stats, explain, profiles and replay. */
#ifndef KT_ANALYZE_COMMON_H
#define KT_ANALYZE_COMMON_H

#include <string.h>

#include <kutap/analysis.h>

#include "base/error.h"
#include "model/cursor.h"

#define KT_CAUSES (KUTAP_CAUSE_QUEUED + 1)
#define KT_NEVER INT64_MIN
/* The kernel's priorities below this are real-time ones, and -1 is a deadline thread's. */
#define KT_FIRST_NORMAL_PRIORITY 100

#define KT_SMALL_BYTES (16 << 20)

/* A small file is read whole even for a window, so that waits at the edges are exact. */
static inline bool kt_trace_is_small(const struct kutap_trace *trace)
{
	return trace->info.file_bytes <= KT_SMALL_BYTES || trace->kutrace_entries;
}

/* How much of a trace's time to sample: a small file's worth, but at least an eighth. */
static inline int64_t kt_trace_sample_ns(const struct kutap_trace *trace)
{
	double small_files = (double)trace->info.file_bytes / KT_SMALL_BYTES;

	if (kt_trace_is_small(trace))
		return trace->info.duration_ns;
	return (int64_t)((double)trace->info.duration_ns / MIN(small_files, 8));
}

/* The size of an array indexed by CPU id. */
static inline size_t kt_trace_cpu_limit(const struct kutap_trace *trace)
{
	return trace->info.cpu_count ? trace->info.cpus[trace->info.cpu_count - 1] + 1 : 0;
}

/* For ksoftirqd and the like, interrupts are the thread's own work and not a delay. */
static inline bool kt_serves_interrupts(const struct kutap_thread *thread)
{
	return kt_is_interrupt_thread(thread->name);
}

/* During an estimated wait the thread may have run, where events are missing. */
static inline bool kt_cpu_wait_is_certain(const struct kutap_span *wait,
					  const struct kt_selection *selection)
{
	return !(wait->flags & KUTAP_FLAG_ESTIMATED) ||
	       (wait->start_ns == selection->from_ns && wait->waker_cpu == KUTAP_NO_CPU);
}

/* Includes deadline threads. KUtrace's files have no priorities. */
static inline bool kt_is_real_time(const struct kutap_trace *trace,
				   const struct kutap_thread *thread)
{
	return trace->info.source != KUTAP_SOURCE_KUTRACE &&
	       thread->priority < KT_FIRST_NORMAL_PRIORITY;
}

#endif

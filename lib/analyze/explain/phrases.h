/* SPDX-License-Identifier: MIT */
/* Puts things into words. What it returns lasts until the view is cleared. */
#ifndef KT_PHRASES_H
#define KT_PHRASES_H

#include "analyze/explain/explanation.h"

/* When memory runs out the view notes it, and they give NULL or an empty string. */
void *kt_view_allocate(struct kt_view *view, size_t count, size_t bytes);
__attribute__((format(printf, 2, 3))) const char *kt_say(struct kt_view *view, const char *format,
							 ...);
void kt_view_clear(struct kt_view *view);

const char *kt_say_count(struct kt_view *view, uint64_t count);
const char *kt_say_duration(struct kt_view *view, int64_t dur_ns);
const char *kt_say_thread(struct kt_view *view, const struct kutap_thread *thread);

/* These complete "the thread was". */
/* The kernel function that the claim's thread was listed as sleeping in, or an empty string. */
const char *kt_wait_channel(const struct kutap_trace *trace, const struct kt_claim *claim);
const char *kt_say_cause(uint32_t cause);
const char *kt_say_rest(uint32_t cause);
const char *kt_say_entry(struct kt_view *view, const struct kutap_trace *trace,
			 const struct kt_entry *entry, bool is_delay);

/* Who passed a wakeup on, or who spent a quota. May be empty. */
const char *kt_say_detail(struct kt_view *view, const struct kt_entry *entry);

#endif

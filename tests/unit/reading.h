/* SPDX-License-Identifier: MIT */
/* What the library's tests share: making a trace, reading all of it, and checking the basics. */
#ifndef TESTS_READING_H
#define TESTS_READING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <kutap/kutap.h>

#include "workload.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The events own their names and data. */
struct reading {
	struct kutap_event *events;
	struct kutap_span *spans;
	size_t event_count, span_count;
};

struct kutap_trace *open_script(const char *script);
struct kutap_trace *open_workload(struct workload *workload);

/* Callbacks whose context is a struct reading. */
int keep_event(const struct kutap_event *event, void *context);
int keep_span(const struct kutap_span *span, void *context);

/* The spans come sorted by CPU and time, and then the waits by thread and time. */
struct reading read_trace(struct kutap_trace *trace, const struct kutap_selection *selection,
			  uint64_t flags);
void sort_spans(struct reading *reading);
void reading_free(struct reading *reading);

struct kutap_totals count_trace(struct kutap_trace *trace, const struct kutap_selection *selection);

void assert_tiled(const struct kutap_trace *trace, const struct reading *reading, int64_t from_ns,
		  int64_t to_ns);
void assert_threads_never_overlap(const struct reading *reading);
void assert_same_span(const struct kutap_span *got, const struct kutap_span *wanted);

/*
 * Compare with a list such as "0-10 user api, 10-15 syscall read(3)=8", in microseconds. Idle, lost
 * and unrecorded spans have no name; an estimated span ends with "~".
 */
void assert_cpu_spans(const struct reading *reading, uint32_t cpu, const char *wanted);
/* Such as "10-15 pipe in read by writer, 15-17 cpu in read by writer". */
void assert_waits(const struct reading *reading, uint32_t tid, const char *wanted);

#endif

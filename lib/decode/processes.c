// SPDX-License-Identifier: MIT
/* The titles and inner pids of processes. */
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>

#include "base/util.h"
#include "decode/trace.h"
#include "format/process_record.h"

/* /proc rounds start times, and through tracefs a thread's is that of its fork's record. */
#define START_ERROR_NS (100 * NS_PER_MS)

static bool read_record(const struct kutap_trace *trace, uint32_t pid, uint32_t index,
			struct kt_process_record *record)
{
	const char *text = kt_names_get(&trace->names, KT_NAME_PROCESS, index, pid);
	int64_t numbers[3];

	if (index >= KT_MAX_PROCESS_RECORDS || !text ||
	    !kt_fact_numbers(text, numbers, ARRAY_SIZE(numbers)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (numbers[i] < 0 || numbers[i] > KT_TIME_LIMIT_NS)
			return false;
		text += strcspn(text, " ");
		text += !!*text;
	}
	*record = (struct kt_process_record){ numbers[0], numbers[1], numbers[2], text };
	return true;
}

/* Pids are reused. Returns when the thread's process started, or -1 if no record is of it. */
static int64_t find_process(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	int64_t start_ns = MIN(thread->start_monotonic_ns, (uint64_t)KT_TIME_LIMIT_NS), found = -1;
	struct kt_process_record record;

	for (uint32_t i = 0; read_record(trace, thread->pid, i, &record); i++)
		if (!start_ns || llabs(record.start_ns - start_ns) <= START_ERROR_NS ||
		    (thread->tid != thread->pid && record.start_ns < start_ns))
			found = MAX(found, record.start_ns);
	return found;
}

const char *kutap_trace_thread_title(const struct kutap_trace *trace,
				     const struct kutap_thread *thread, int64_t time_ns)
{
	int64_t start_ns = find_process(trace, thread), at_ns = trace->header.start.monotonic_ns;
	struct kt_process_record record, found = { .from_ns = -1, .title = "" };

	kt_add(&at_ns, time_ns < 0 ? KT_TIME_LIMIT_NS : time_ns);
	for (uint32_t i = 0; read_record(trace, thread->pid, i, &record); i++) {
		if (record.start_ns != start_ns || record.from_ns > at_ns)
			continue;
		if (thread->flags & KUTAP_THREAD_KERNEL && time_ns < 0 && found.from_ns >= 0 &&
		    strcmp(found.title, record.title) != 0)
			return NULL;
		if (record.from_ns >= found.from_ns)
			found = record;
	}
	return *found.title ? found.title : NULL;
}

uint32_t kutap_trace_inner_pid(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	int64_t start_ns = find_process(trace, thread);
	struct kt_process_record record;

	for (uint32_t i = 0; read_record(trace, thread->pid, i, &record); i++)
		if (record.start_ns == start_ns)
			return record.inner_pid;
	return 0;
}

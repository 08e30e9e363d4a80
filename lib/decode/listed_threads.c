// SPDX-License-Identifier: MIT
#include "decode/listed_threads.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"
#include "format/thread_states.h"

static int add_thread(struct kutap_trace *trace, const struct kutap_thread_state_entry *entry,
		      const char *wait_channel, struct kutap_error *error)
{
	struct kt_listed_threads *list = &trace->listed;
	struct kt_listed_thread listed = {
		.cpu = entry->cpu,
		.slot = entry->slot,
		.state = entry->state,
		.frozen = entry->frozen,
	};
	int err = kt_threads_introduce(&trace->threads, &trace->names.strings, entry->tid,
				       &entry->thread, &listed.thread, error);

	if (!err && *wait_channel)
		err = kt_strings_add(&trace->names.strings, wait_channel, KT_WAIT_CHANNEL_BYTES,
				     &listed.wait_channel, error);
	if (err)
		return err;
	if (!kt_reserve(list->threads, list->capacity, (size_t)listed.thread->index + 1))
		return kt_no_memory(error);
	list->threads[listed.thread->index] = listed;
	return 0;
}

int kt_listed_threads_read(struct kutap_trace *trace, struct kutap_error *error)
{
	const struct kt_names *names = &trace->names;
	const char *text = kt_names_get(names, KT_NAME_THREAD_STATES, KT_THREAD_STATES_TIMES, 0);
	struct kutap_thread_state_entry entry;
	char wait_channel[KT_WAIT_CHANNEL_BYTES], *end;
	int err = 0;

	if (!text)
		return 0;
	trace->listed.begin_ns = kt_trace_clamped_ns(trace, strtoull(text, &end, 10));
	trace->listed.end_ns = kt_trace_clamped_ns(trace, strtoull(end, NULL, 10));
	for (uint64_t id = 0; !err; id++) {
		text = kt_names_get(names, KT_NAME_THREAD_STATES, KT_THREAD_STATES_LINES, id);
		if (!text)
			break;
		while (!err && kt_thread_state_parse(&text, &entry, wait_channel))
			if (entry.tid && entry.state != KUTAP_LEFT_DEAD)
				err = add_thread(trace, &entry, wait_channel, error);
	}
	return err;
}

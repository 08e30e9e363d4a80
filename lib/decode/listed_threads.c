// SPDX-License-Identifier: MIT
#include "decode/listed_threads.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"
#include "format/thread_states.h"

static int add_thread(struct kt_thread_cache *cache, const struct kutap_thread_state_entry *entry,
		      const char *wait_channel, struct kutap_error *error)
{
	struct kt_listed_threads *list = &cache->trace->listed;
	struct kt_listed_thread listed = {
		.cpu = entry->cpu,
		.slot = entry->slot,
		.state = entry->state,
		.frozen = entry->frozen,
	};
	int err = kt_threads_add_record(cache, entry->tid, &entry->thread, &listed.thread, error);

	if (!err && *wait_channel)
		err = kt_strings_add(&cache->strings, wait_channel, KT_WAIT_CHANNEL_BYTES,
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
	struct kt_thread_cache *cache;
	int err = 0;

	if (!text)
		return 0;
	cache = kt_thread_cache_new(trace);
	if (!cache)
		return kt_no_memory(error);
	trace->listed.begin_ns = kt_trace_clamped_ns(trace, strtoull(text, &end, 10));
	trace->listed.end_ns = kt_trace_clamped_ns(trace, strtoull(end, NULL, 10));
	for (uint64_t id = 0; !err; id++) {
		text = kt_names_get(names, KT_NAME_THREAD_STATES, KT_THREAD_STATES_LINES, id);
		if (!text)
			break;
		while (!err && kt_thread_state_parse(&text, &entry, wait_channel))
			if (entry.tid && entry.state != KUTAP_TASK_DEAD)
				err = add_thread(cache, &entry, wait_channel, error);
	}
	kt_thread_cache_free(cache);
	return err;
}

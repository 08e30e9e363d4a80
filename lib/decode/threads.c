// SPDX-License-Identifier: MIT
#include "decode/threads.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"
#include "format/encoder.h"
#include "format/thread_states.h"

/* A version is everything after the index. The struct has no padding. */
#define VERSION_OF(thread) ((const char *)(thread) + offsetof(struct kutap_thread, tid))
#define VERSION_BYTES (sizeof(struct kutap_thread) - offsetof(struct kutap_thread, tid))

/* More than a worker can be ahead of its reader, who therefore meets the limit first. */
#define MAX_UNTAKEN_VERSIONS 65536

static bool same_version(const void *item, const void *key)
{
	return !memcmp(VERSION_OF(item), VERSION_OF(key), VERSION_BYTES);
}

static bool same_identity(const void *item, const void *key)
{
	const struct kutap_thread *a = item, *b = key;

	return a->tid == b->tid && a->start_monotonic_ns == b->start_monotonic_ns;
}

int kt_threads_init(struct kt_threads *threads, const char *idle_name, struct kutap_error *error)
{
	threads->idle.public = (struct kutap_thread){
		.flags = KUTAP_THREAD_KERNEL,
		.name = idle_name,
		.process_name = idle_name,
		.priority = KT_NICE_0_PRIORITY,
	};
	if (!kt_reserve(threads->by_index, threads->capacity, 1))
		return kt_no_memory(error);
	threads->idle.latest = &threads->idle;
	threads->idle.first = &threads->idle;
	threads->by_index[0] = &threads->idle;
	threads->count = 1;
	return 0;
}

void kt_threads_free(struct kt_threads *threads)
{
	kt_table_free(&threads->identities, NULL);
	kt_table_free(&threads->versions, free);
	free(threads->by_index);
}

const struct kutap_thread *kutap_trace_thread(const struct kutap_trace *trace, uint32_t index)
{
	const struct kt_thread *latest;

	kt_trace_lock(trace);
	latest = index < trace->threads.count ? trace->threads.by_index[index]->latest : NULL;
	kt_trace_unlock(trace);
	return (const struct kutap_thread *)latest;
}

struct kt_thread_cache *kt_thread_cache_new(struct kutap_trace *trace)
{
	struct kt_thread_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	cache->trace = trace;
	cache->strings.parent = &trace->names.strings;
	for (size_t i = 0; i < trace->listed.capacity; i++) {
		const struct kutap_thread *thread = trace->listed.threads[i].thread;

		if (!thread)
			continue;
		cache->recent[thread->tid % KT_RECENT_THREADS] =
			(struct kt_recent_thread){ kt_thread_payload(thread), thread };
		cache->last_taken[thread->tid % KT_RECENT_THREADS] = thread;
	}
	return cache;
}

void kt_thread_cache_free(struct kt_thread_cache *cache)
{
	if (!cache)
		return;
	kt_strings_free(&cache->strings);
	kt_table_free(&cache->versions, NULL);
	free(cache);
}

static int too_many_threads(struct kutap_error *error)
{
	return kt_fail(error, -E2BIG,
		       "the trace has more than %d threads and renames, the limit: "
		       "read a shorter window with --from and --to",
		       KT_MAX_THREADS);
}

static int add_version(struct kt_threads *threads, const struct kutap_thread *wanted, uint64_t hash,
		       struct kt_thread **result, struct kutap_error *error)
{
	*result = kt_table_find(&threads->versions, hash, same_version, wanted);
	if (*result)
		return 0;
	if (threads->versions.count >= KT_MAX_THREADS + MAX_UNTAKEN_VERSIONS)
		return too_many_threads(error);
	*result = kt_table_add_new(&threads->versions, hash, sizeof(**result));
	if (!*result)
		return kt_no_memory(error);
	(*result)->public = *wanted;
	return 0;
}

static int number_version(struct kt_threads *threads, struct kt_thread *thread,
			  struct kutap_error *error)
{
	struct kutap_thread *public = &thread->public;
	uint64_t identity = kt_hash(&public->start_monotonic_ns, sizeof(uint64_t), public->tid);
	struct kt_thread *first =
		kt_table_find(&threads->identities, identity, same_identity, public);

	if (threads->taken_versions >= KT_MAX_THREADS)
		return too_many_threads(error);
	if (!first && (!kt_reserve(threads->by_index, threads->capacity, threads->count + 1) ||
		       !kt_table_add(&threads->identities, identity, thread)))
		return kt_no_memory(error);
	public->index = first ? first->public.index : threads->count;
	thread->version = ++threads->taken_versions;
	if (!first)
		thread->latest = threads->by_index[threads->count++] = thread;
	thread->first = first ?: thread;
	return 0;
}

int kt_threads_take(struct kt_thread_cache *cache, const struct kutap_thread *public,
		    struct kutap_error *error)
{
	struct kt_thread *thread = (struct kt_thread *)public;

	if (unlikely(!thread->first)) {
		int err;

		kt_trace_lock(cache->trace);
		err = thread->first ? 0 : number_version(&cache->trace->threads, thread, error);
		kt_trace_unlock(cache->trace);
		if (err)
			return err;
	}
	if (!cache->is_unordered && thread->first->latest != thread)
		thread->first->latest = thread;
	cache->last_taken[public->tid % KT_RECENT_THREADS] = public;
	return 0;
}

static inline int give_thread(struct kt_thread_cache *cache, const struct kutap_thread *thread,
			      const struct kutap_thread **result, struct kutap_error *error)
{
	int err = cache->findings ? 0 : kt_threads_take(cache, thread, error);

	if (cache->findings && cache->findings->on_thread)
		cache->findings->on_thread(cache->findings, thread);
	if (!err)
		*result = thread;
	return err;
}

int kt_threads_add(struct kt_thread_cache *cache, struct kutap_thread wanted,
		   const struct kutap_thread **result, struct kutap_error *error)
{
	uint64_t hash = kt_hash(VERSION_OF(&wanted), VERSION_BYTES, 0);
	struct kt_thread *thread =
		wanted.tid ? kt_table_find(&cache->versions, hash, same_version, &wanted)
			   : &cache->trace->threads.idle;

	if (wanted.tid && !thread) {
		int err;

		kt_trace_lock(cache->trace);
		err = add_version(&cache->trace->threads, &wanted, hash, &thread, error);
		kt_trace_unlock(cache->trace);
		if (err)
			return err;
		if (!kt_table_add(&cache->versions, hash, thread))
			return kt_no_memory(error);
	}
	return give_thread(cache, &thread->public, result, error);
}

int kt_threads_add_record(struct kt_thread_cache *cache, uint32_t tid,
			  const struct kutap_thread_payload *given,
			  const struct kutap_thread **thread, struct kutap_error *error)
{
	static const struct kutap_thread_payload unknown;
	const struct kutap_thread_payload *payload = given ?: &unknown;
	struct kutap_thread wanted = {
		.tid = tid,
		.pid = payload->pid ?: tid,
		.flags = payload->flags & KUTAP_PAYLOAD_KERNEL_THREAD ? KUTAP_THREAD_KERNEL : 0,
		.start_monotonic_ns = payload->start_ns,
		.cgroup_id = payload->cgroup_id,
		.priority = payload->priority,
	};
	struct kt_recent_thread *recent = &cache->recent[tid % KT_RECENT_THREADS];
	int err;

	if (recent->thread && recent->thread->tid == tid &&
	    memcmp(&recent->payload, payload, sizeof(*payload)) == 0)
		return give_thread(cache, recent->thread, thread, error);
	err = kt_strings_add(&cache->strings, payload->name, KUTAP_COMM_BYTES, &wanted.name, error);
	if (!err)
		err = kt_strings_add(&cache->strings, payload->process_name, KUTAP_COMM_BYTES,
				     &wanted.process_name, error);
	err = err ?: kt_threads_add(cache, wanted, thread, error);
	if (!err)
		*recent = (struct kt_recent_thread){ *payload, *thread };
	return err;
}

static int add_listed(struct kt_thread_cache *cache, const struct kutap_thread_state_entry *entry,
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
				err = add_listed(cache, &entry, wait_channel, error);
	}
	kt_thread_cache_free(cache);
	return err;
}

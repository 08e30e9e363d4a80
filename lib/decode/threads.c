// SPDX-License-Identifier: MIT
#include "decode/threads.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "format/file.h"

/* A version is everything after the index. The struct has no padding. */
#define VERSION_OF(thread) ((const char *)(thread) + offsetof(struct kutap_thread, tid))
#define VERSION_BYTES (sizeof(struct kutap_thread) - offsetof(struct kutap_thread, tid))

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
		.priority = 120,
	};
	threads->recent = calloc(KT_RECENT_INTRODUCTIONS, sizeof(*threads->recent));
	if (!threads->recent || !kt_reserve(threads->latest, threads->capacity, 1))
		return kt_no_memory(error);
	threads->latest[0] = &threads->idle.public;
	threads->count = 1;
	return 0;
}

void kt_threads_free(struct kt_threads *threads)
{
	kt_table_free(&threads->identities, NULL);
	kt_table_free(&threads->versions, free);
	free(threads->latest);
	free(threads->recent);
}

static int add_version(struct kt_threads *threads, const struct kutap_thread *wanted, uint64_t hash,
		       struct kt_thread **result, struct kutap_error *error)
{
	uint64_t identity = kt_hash(&wanted->start_monotonic_ns, sizeof(uint64_t), wanted->tid);
	const struct kutap_thread *first =
		kt_table_find(&threads->identities, identity, same_identity, wanted);
	struct kt_thread *thread;

	if (threads->versions.count >= KT_MAX_THREADS)
		return kt_fail(error, -E2BIG,
			       "the trace has more than %d threads and renames, the limit: "
			       "read a shorter window with --from and --to",
			       KT_MAX_THREADS);
	if (!kt_reserve(threads->latest, threads->capacity, threads->count + 1))
		return kt_no_memory(error);
	thread = malloc(sizeof(*thread));
	if (!thread || !kt_table_add(&threads->versions, hash, thread)) {
		free(thread);
		return kt_no_memory(error);
	}
	thread->public = *wanted;
	thread->public.index = first ? first->index : threads->count;
	thread->version = threads->versions.count;
	if (!first) {
		threads->latest[threads->count++] = &thread->public;
		if (!kt_table_add(&threads->identities, identity, thread))
			return kt_no_memory(error);
	}
	*result = thread;
	return 0;
}

int kt_threads_add(struct kt_threads *threads, struct kutap_thread wanted,
		   const struct kutap_thread **result, struct kutap_error *error)
{
	uint64_t hash = kt_hash(VERSION_OF(&wanted), VERSION_BYTES, 0);
	struct kt_thread *thread = &threads->idle;

	if (wanted.tid)
		thread = kt_table_find(&threads->versions, hash, same_version, &wanted);
	if (!thread) {
		int err = add_version(threads, &wanted, hash, &thread, error);

		if (err)
			return err;
	}
	*result = threads->latest[thread->public.index] = &thread->public;
	return 0;
}

int kt_threads_introduce(struct kt_threads *threads, struct kt_strings *strings, uint32_t tid,
			 const struct kutap_thread_payload *payload,
			 const struct kutap_thread **thread, struct kutap_error *error)
{
	struct kutap_thread wanted = {
		.tid = tid,
		.pid = payload->pid ?: tid,
		.flags = payload->flags & KUTAP_PAYLOAD_KERNEL_THREAD ? KUTAP_THREAD_KERNEL : 0,
		.start_monotonic_ns = payload->start_ns,
		.cgroup_id = payload->cgroup_id,
		.priority = payload->priority,
	};
	struct kt_introduction *recent = &threads->recent[tid % KT_RECENT_INTRODUCTIONS];
	int err;

	if (recent->thread && recent->thread->tid == tid &&
	    memcmp(&recent->payload, payload, sizeof(*payload)) == 0) {
		*thread = threads->latest[recent->thread->index] = recent->thread;
		return 0;
	}
	err = kt_strings_add(strings, payload->name, KUTAP_COMM_BYTES, &wanted.name, error);
	if (!err)
		err = kt_strings_add(strings, payload->process_name, KUTAP_COMM_BYTES,
				     &wanted.process_name, error);
	err = err ?: kt_threads_add(threads, wanted, thread, error);
	if (!err)
		*recent = (struct kt_introduction){ *payload, *thread };
	return err;
}

/* SPDX-License-Identifier: MIT */
/*
 * Every thread that readers have found in a trace, in each of its versions. A version never moves
 * or changes. Each reader looks in a cache of its own first, and locks the trace only on a miss.
 */
#ifndef KT_THREADS_H
#define KT_THREADS_H

#include "base/text.h"
#include "format/events.h"

#define KT_NICE_0_PRIORITY 120

struct kt_thread {
	struct kutap_thread public; /* first, so that the pointers convert */
	uint32_t version; /* small and dense, across all threads */
	/* Version of this thread. It is NULL, and the two numbers are unset, until it is taken. */
	struct kt_thread *_Atomic first;
	const struct kt_thread *_Atomic latest; /* in the first version: the one last read */
};

/* Under the trace's lock. */
struct kt_threads {
	struct kt_table versions;
	struct kt_table identities; /* the first version of each thread */
	struct kt_thread **by_index; /* likewise */
	size_t capacity;
	size_t count;
	size_t taken_versions;
	bool has_all; /* a search has read all of the trace */
	struct kt_thread idle; /* needs no lock */
};

/* Every block repeats the records of its threads, nearly always unchanged. */
#define KT_RECENT_THREADS 16384

struct kt_findings;

struct kt_thread_cache {
	struct kutap_trace *trace;
	struct kt_strings strings;
	struct kt_table versions;
	struct kt_findings *findings; /* if set, it gets the threads, which are not taken */
	bool is_unordered; /* its reader goes back in time, so it changes no thread's `latest` */
	struct kt_recent_thread {
		struct kutap_thread_payload payload;
		const struct kutap_thread *thread;
	} recent[KT_RECENT_THREADS]; /* by tid, modulo their number */
	const struct kutap_thread *last_taken[KT_RECENT_THREADS]; /* likewise */
};

static inline uint32_t kt_thread_version(const struct kutap_thread *thread)
{
	return ((const struct kt_thread *)thread)->version;
}

int kt_threads_init(struct kt_threads *threads, const char *idle_name, struct kutap_error *error);
void kt_threads_free(struct kt_threads *threads);

/* It starts with the trace's listed threads. NULL if there is no memory. */
struct kt_thread_cache *kt_thread_cache_new(struct kutap_trace *trace);
void kt_thread_cache_free(struct kt_thread_cache *cache);

/* Finds or adds the version that equals `wanted`, whose names must be interned. */
int kt_threads_add(struct kt_thread_cache *cache, struct kutap_thread wanted,
		   const struct kutap_thread **thread, struct kutap_error *error);
/* The same from a thread record's payload, which is NULL if only the tid is known. */
int kt_threads_add_record(struct kt_thread_cache *cache, uint32_t tid,
			  const struct kutap_thread_payload *payload,
			  const struct kutap_thread **thread, struct kutap_error *error);

/* Gives a version that a worker found its numbers, and makes it the latest of its thread. */
int kt_threads_take(struct kt_thread_cache *cache, const struct kutap_thread *thread,
		    struct kutap_error *error);

/* The recorder's list of the threads that were on no CPU (format/thread_states.h), once read. */
struct kt_listed_thread {
	const struct kutap_thread *thread; /* NULL if the list does not have it */
	const char *wait_channel; /* or NULL */
	uint32_t cpu;
	uint16_t slot;
	uint8_t state; /* enum kutap_thread_state */
	bool frozen;
};

struct kt_listed_threads {
	struct kt_listed_thread *threads; /* by index */
	size_t capacity;
	/* Each thread was as the list says at some time between these. */
	int64_t begin_ns;
	int64_t end_ns;
};

/* Once the trace's names and clock are known. */
int kt_listed_threads_read(struct kutap_trace *trace, struct kutap_error *error);

static inline const struct kt_listed_thread *kt_listed_thread(const struct kt_listed_threads *list,
							      const struct kutap_thread *thread)
{
	if (thread->index >= list->capacity || !list->threads[thread->index].thread)
		return NULL;
	return &list->threads[thread->index];
}

#endif

/* SPDX-License-Identifier: MIT */
/* Every thread that a trace has introduced, in each of the versions that it has had. */
#ifndef KT_THREADS_H
#define KT_THREADS_H

#include "base/text.h"
#include "format/events.h"

struct kt_thread {
	struct kutap_thread public; /* first, so that the pointers convert */
	uint32_t version; /* small and dense, across all threads */
};

/* Every block introduces its threads again, nearly always in the same words. */
#define KT_RECENT_INTRODUCTIONS 16384

struct kt_introduction {
	struct kutap_thread_payload payload;
	const struct kutap_thread *thread;
};

struct kt_threads {
	struct kt_introduction *recent; /* by tid, modulo their number */
	struct kt_table versions;
	struct kt_table identities; /* the first version of each thread */
	const struct kutap_thread **latest; /* by index */
	size_t capacity;
	size_t count;
	struct kt_thread idle;
};

static inline uint32_t kt_thread_version(const struct kutap_thread *thread)
{
	return ((const struct kt_thread *)thread)->version;
}

int kt_threads_init(struct kt_threads *threads, const char *idle_name, struct kutap_error *error);
void kt_threads_free(struct kt_threads *threads);

/* Finds or adds the version that equals `wanted`, whose names must be interned. */
int kt_threads_add(struct kt_threads *threads, struct kutap_thread wanted,
		   const struct kutap_thread **thread, struct kutap_error *error);

int kt_threads_introduce(struct kt_threads *threads, struct kt_strings *strings, uint32_t tid,
			 const struct kutap_thread_payload *payload,
			 const struct kutap_thread **thread, struct kutap_error *error);

#endif

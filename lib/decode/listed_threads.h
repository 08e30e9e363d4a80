/* SPDX-License-Identifier: MIT */
/* The recorder's list of the threads that were on no CPU (format/thread_states.h), once read. */
#ifndef KT_LISTED_THREADS_H
#define KT_LISTED_THREADS_H

#include <kutap/trace.h>
#include <stdbool.h>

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

/* SPDX-License-Identifier: MIT */
/* A made-up busy machine. The same options always give the same events. */
#ifndef TESTS_WORKLOAD_H
#define TESTS_WORKLOAD_H

#include <stdbool.h>

#include <kutap/cursor.h>

#define WORKLOAD_TICK_NS 16

struct workload {
	uint64_t seed;
	uint64_t events; /* at least this many */
	uint32_t cpus;
	uint32_t cpu_stride; /* the CPUs' ids are this far apart; 0 means 1 */
	uint32_t threads;
	/* Adds every type of event, extreme values, reused ids, long silences, losses and stops. */
	bool wild;
	bool compress;
	/* Sees each event as it is written, internal ones included. May be NULL. */
	kutap_event_fn *watch;
	void *context;

	/* Results: the time of all CPUs together, by enum kutap_span_kind. Not if wild. */
	int64_t kind_ns[KUTAP_SPAN_WAIT];
};

int workload_write(struct workload *workload, int fd, struct kutap_error *error);

/* SplitMix64: any state will do. */
static inline uint64_t next_random(uint64_t *state)
{
	uint64_t bits = *state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

#endif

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
	/* If not 0, the machine is service.c's instead. It needs ten for each CPU, or more. */
	uint32_t connections;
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

struct kt_builder;
/* For workload_write(). Of the options, it takes only the seed and three of the counts. */
int service_write(const struct workload *workload, struct kt_builder *builder, uint64_t *end_ticks,
		  struct kutap_error *error);

/* SplitMix64: any state will do. */
static inline uint64_t next_random(uint64_t *state)
{
	uint64_t bits = *state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

#endif

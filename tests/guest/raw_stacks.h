/* SPDX-License-Identifier: MIT */
/* For raw_stacks.c: one recording at a time, and searching its rings on the CPU that we run on. */
#ifndef GUEST_RAW_STACKS_H
#define GUEST_RAW_STACKS_H

#include <poll.h>
#include <sched.h>
#include <time.h>

#include "device.h"

#define RING_BLOCKS 32
#define STACK_BYTES 8192
#define MAX_CPUS 2
#define MAX_SYMBOLS 400000

static struct kutap_ioc_configure configured;
static int device = -1;
static struct kutap_stack_status *status;
static struct kutap_block *rings[MAX_CPUS][KUTAP_STACK_RINGS];
static int our_cpu;

static struct {
	__u64 address;
	const char *name;
} symbols[MAX_SYMBOLS];
static size_t symbol_count;

/* The kernel's own come first, in order. */
static void read_kernel_symbols(void)
{
	FILE *file = fopen("/proc/kallsyms", "r");
	char line[1024], *rest;

	CHECK(file);
	while (fgets(line, sizeof(line), file) && !strchr(line, '[')) {
		CHECK(symbol_count < MAX_SYMBOLS);
		symbols[symbol_count].address = strtoull(line, &rest, 16);
		if ((rest[1] | 0x20) == 't')
			symbols[symbol_count++].name = strdup(rest + 3);
	}
	fclose(file);
}

/* The index of the first kernel frame whose name has this in it, or -1. */
static int frame_named(const struct kutap_raw_stack *record, const char *part)
{
	for (int i = 0; i < record->kernel_count; i++) {
		size_t low = 0, high = symbol_count;

		while (high - low > 1) {
			size_t middle = (low + high) / 2;

			if (symbols[middle].address < kutap_raw_kernel(record)[i])
				low = middle;
			else
				high = middle;
		}
		if (strstr(symbols[low].name, part))
			return i;
	}
	return -1;
}

static void move_to(int cpu)
{
	cpu_set_t set = {};

	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
	our_cpu = cpu;
}

static __u64 control(unsigned long command)
{
	/* Nanoseconds that were left on the stack could pass for addresses, and prevent repeats. */
	static struct kutap_ioc_clock_sample sample;

	CHECK(!ioctl(device, command, &sample));
	return sample.ticks;
}

static __u64 now_ticks(void)
{
	return control(KUTAP_IOC_NOW);
}

static __u64 ticks_of_us(__u64 us)
{
	return us * (configured.clock_hz >> configured.clock_shift) / 1000000;
}

static void spin(long us)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < us);
}

static struct kutap_ioc_configure usual_config(void)
{
	return (struct kutap_ioc_configure){
		.hooks = KUTAP_HOOK_BIT(STACK) | KUTAP_HOOK_BIT(WAKEUP) | KUTAP_HOOK_BIT(FAULT),
		.ring_blocks = 2,
		.stacks.ring_blocks = RING_BLOCKS,
		.stacks.bytes = STACK_BYTES,
		.stacks.wait_ns = 1000000,
		.stacks.sample_hz = 49,
		.stacks.budget = 10000,
	};
}

/* Ends the previous recording. */
static void begin(const struct kutap_ioc_configure *config)
{
	size_t bytes = query_device().cpu_ids * sizeof(*status);

	for (int cpu = 0; cpu < MAX_CPUS; cpu++)
		for (int i = 0; i < KUTAP_STACK_RINGS; i++)
			if (rings[cpu][i])
				munmap(rings[cpu][i],
				       configured.stacks.ring_blocks * KUTAP_BLOCK_BYTES);
	memset(rings, 0, sizeof(rings));
	CHECK(!status || (!munmap(status, bytes) && !close(device)));
	device = open_device();
	configured = *config;
	CHECK(!ioctl(device, KUTAP_IOC_CONFIGURE, &configured));
	status = mmap(NULL, bytes, PROT_READ, MAP_SHARED, device, KUTAP_STACK_STATUS_OFFSET);
	CHECK(status != MAP_FAILED);
	control(KUTAP_IOC_START);
}

struct search {
	__u32 kind;
	pid_t tid;
	__u64 from_ticks;
	const char *function; /* in the kernel part; "" for no kernel part, or NULL for any */

	unsigned int count;
	__u64 first_ticks;
	const struct kutap_raw_stack *first; /* or its original */
};

static bool has_function(const struct kutap_raw_stack *record, const char *function)
{
	return !function ||
	       (*function ? frame_named(record, function) >= 0 : !record->kernel_count);
}

static void search_block(struct search *search, const struct kutap_block *block)
{
	__u32 words = KUTAP_COMMIT_WORDS(__atomic_load_n(&block->commit, __ATOMIC_ACQUIRE));
	const struct kutap_raw_stack *record, *full;

	for (__u32 at = 0; at < words; at += record->words) {
		full = record = (const void *)&block->words[at];
		CHECK(record->words >= sizeof(*record) / 8 && at + record->words <= words);
		if (record->flags & KUTAP_RAW_REPEAT) {
			full = (const void *)&block->words[record->original];
			CHECK(record->original < at && full->tid == record->tid);
			CHECK(!(full->flags & KUTAP_RAW_REPEAT));
		}
		if (record->kind != search->kind || (pid_t)record->tid != search->tid ||
		    record->start_ticks < search->from_ticks ||
		    !has_function(full, search->function))
			continue;
		if (!search->count++ || record->start_ticks < search->first_ticks) {
			search->first_ticks = record->start_ticks;
			search->first = full;
		}
	}
}

/* It reads in place, so an overwriting recording must be stopped. */
static struct search search_rings(struct search search)
{
	for (int i = 0; i < KUTAP_STACK_RINGS; i++) {
		struct kutap_block **ring = &rings[our_cpu][i];

		if (!*ring)
			*ring = map_ring(device, KUTAP_STACK_RING_ID(our_cpu, i),
					 configured.stacks.ring_blocks);
		CHECK(*ring);
		for (__u32 block = 0; block < configured.stacks.ring_blocks; block++)
			search_block(&search, &(*ring)[block]);
	}
	return search;
}

static const struct kutap_raw_stack *find(__u32 kind, pid_t tid, __u64 from_ticks,
					  const char *function)
{
	return search_rings((struct search){ kind, tid, from_ticks, function }).first;
}

static unsigned int count(__u32 kind, pid_t tid, __u64 from_ticks)
{
	return search_rings((struct search){ kind, tid, from_ticks }).count;
}

#endif

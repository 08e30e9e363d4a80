// SPDX-License-Identifier: MIT
/* Times the module's ring writer on this CPU, beside the clock reads that it cannot do without. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ring.h"

#define CALLS 20000000
#define ROUNDS 7
#define RING_BLOCKS 256

static struct kutap_ring ring;
static volatile u64 sink;

static inline u64 ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc() >> 6;
#else
	u64 count;

	__asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(count));
	return count;
#endif
}

static __attribute__((noinline)) void read_clock(void)
{
	sink = ticks();
	sink = ticks();
}

static __attribute__((noinline)) void write_call(void)
{
	u64 now = ticks();

	if (kutap_ring_ready(&ring, now) ||
	    kutap_ring_reserve_slow(&ring, now, KUTAP_CLASS_SYSCALL))
		kutap_ring_put_call(&ring, now, KUTAP_LEVEL_SYSCALL, KUTAP_ENTRY(0x86e, 0));
	now = ticks();
	if (kutap_ring_may_merge(&ring, now, KUTAP_LEVEL_SYSCALL))
		kutap_ring_merge(&ring, now, KUTAP_LEVEL_SYSCALL, 0);
	else if (kutap_ring_ready(&ring, now) ||
		 kutap_ring_reserve_slow(&ring, now, KUTAP_CLASS_SYSCALL))
		kutap_ring_put(&ring, now, KUTAP_ENTRY(0xa6e, 0), 1);
}

static double best_ns(void (*operation)(void))
{
	double best = 1e9;

	for (int round = 0; round < ROUNDS; round++) {
		struct timespec from, to;
		double ns;

		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
		for (int i = 0; i < CALLS; i++)
			operation();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
		ns = ((double)(to.tv_sec - from.tv_sec) * 1e9 +
		      (double)(to.tv_nsec - from.tv_nsec)) /
		     CALLS;
		best = ns < best ? ns : best;
	}
	return best;
}

int main(void)
{
	static struct kutap_block blocks[RING_BLOCKS];
	static struct kutap_ring_status status;
	double clock_ns, writer_ns;

	kutap_ring_init(&ring, blocks, RING_BLOCKS, &status, 0, true);
	kutap_ring_start(&ring, ticks());
	clock_ns = best_ns(read_clock);
	writer_ns = best_ns(write_call);
	printf("{\"two_clock_reads_ns\": %.2f, \"call_and_return_ns\": %.2f}\n", clock_ns,
	       writer_ns);
	return EXIT_SUCCESS;
}

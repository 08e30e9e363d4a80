/* SPDX-License-Identifier: MIT */
/* For workloads that use /dev/kutap directly. */
#ifndef GUEST_DEVICE_H
#define GUEST_DEVICE_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../module/uapi/kutap_stacks.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) check_at(condition, __FILE__, __LINE__, #condition)

static inline void check_at(bool holds, const char *file, int line, const char *condition)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: this does not hold: %s (errno: %m)\n", file, line, condition);
	exit(EXIT_FAILURE);
}

/* These programs load modules and take CPUs offline. */
static inline void require_guest(void)
{
	if (access("/run/guest/agent.sh", F_OK)) {
		fputs("this runs only in a guest of tools/guest\n", stderr);
		exit(EXIT_FAILURE);
	}
}

static inline bool is_zero(const void *data, size_t bytes)
{
	return !bytes || (!*(const char *)data && !memcmp(data, (const char *)data + 1, bytes - 1));
}

static inline __u64 random_word(void)
{
	return (__u64)mrand48() << 32 ^ (__u32)mrand48();
}

static inline unsigned int random_below(unsigned int limit)
{
	return lrand48() % limit;
}

static inline bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

	if (fd >= 0)
		close(fd);
	return written;
}

static inline int open_device(void)
{
	int fd = open(KUTAP_DEVICE_PATH, O_RDWR);

	CHECK(fd >= 0);
	return fd;
}

static inline struct kutap_ioc_query query_device(void)
{
	struct kutap_ioc_query query;
	int fd = open_device();

	CHECK(ioctl(fd, KUTAP_IOC_QUERY, &query) == 0);
	close(fd);
	return query;
}

static inline void check_nothing_is_held(void)
{
	struct kutap_ioc_query query = query_device();

	CHECK(query.recordings == 0 && query.memory_used_bytes == 0);
}

static inline size_t status_bytes(__u32 cpu_ids)
{
	size_t page = getpagesize();

	return (cpu_ids * sizeof(struct kutap_ring_status) + page - 1) / page * page;
}

/* These give NULL on failure. */
static inline struct kutap_ring_status *map_status(int fd, __u32 cpu_ids)
{
	void *area = mmap(NULL, status_bytes(cpu_ids), PROT_READ, MAP_SHARED, fd, 0);

	return area == MAP_FAILED ? NULL : area;
}

static inline struct kutap_block *map_ring(int fd, __u32 cpu, size_t blocks)
{
	void *ring = mmap(NULL, blocks * KUTAP_BLOCK_BYTES, PROT_READ, MAP_SHARED, fd,
			  KUTAP_RING_OFFSET(cpu));

	return ring == MAP_FAILED ? NULL : ring;
}

/* Small rings, and options that keep the stack hook busy. */
static inline void ask_for_stacks(struct kutap_ioc_configure *configure)
{
	configure->hooks |= KUTAP_HOOK_BIT(STACK);
	configure->stacks.ring_blocks = 2;
	configure->stacks.bytes = random_below(2) ? KUTAP_STACK_MAX_BYTES : 8 * random_below(1024);
	configure->stacks.wait_ns = KUTAP_STACK_MIN_WAIT_NS << random_below(12);
	configure->stacks.sample_hz = random_below(100);
	configure->stacks.budget = random_below(400);
}

/* For threads near this one in id, which come and go. */
static inline struct kutap_ioc_thread_stacks random_stack_batch(void)
{
	static __u64 words[KUTAP_BLOCK_WORDS];
	struct kutap_ioc_thread_stacks batch = { (__u64)words,
						 random_below(COUNT_OF(batch.tids) + 1) };
	pid_t own = getpid();

	for (__u32 i = 0; i < batch.count; i++)
		batch.tids[i] = random_below(4) ? own - 16 + random_below(32) : random_below(own);
	return batch;
}

/* What any user can put in a recording: a mark, here with any flags, kind, id and label. */
static inline void make_random_mark(void)
{
	__u64 kind = random_below(2) ? random_below(20) : random_below(65536);

	syscall(SYS_gettid, KUTAP_MARK_MAGIC << 16 | kind, random_below(2) ? random_word() : 0,
		random_below(2) ? random_word() : 'x', random_word(), random_word(), random_word());
}

#endif

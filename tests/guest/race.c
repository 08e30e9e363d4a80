// SPDX-License-Identifier: MIT
/*
 * race SEED MARKS
 *
 * Several processes make numbered marks, while this one drains the smallest possible rings at an
 * uneven pace. Each mark that is kept must be whole, and kept once.
 * Prints how many were made, kept and counted as lost, and how often a CPU went offline meanwhile.
 */
#include <sys/wait.h>

#include "device.h"

#define WRITERS 3
#define RING_BLOCKS KUTAP_RING_MIN_BLOCKS
#define MAX_CPUS 64
#define MARK_WORDS 6

struct position {
	const struct kutap_block *ring;
	__u64 released;
	__u32 words; /* read of the block after that */
};

static long marks_each, kept, stops;
static bool *is_kept;

static __u64 label_word(__u64 id, int index)
{
	return (id + index) * 0x9e3779b97f4a7c15 | 1;
}

static void make_marks(long writer)
{
	for (long id = writer * marks_each; id < (writer + 1) * marks_each; id++)
		syscall(SYS_gettid, KUTAP_MARK_MAGIC << 16, id, label_word(id, 0),
			label_word(id, 1), label_word(id, 2), label_word(id, 3));
}

static void keep_mark(const __u64 *payload)
{
	__u64 id = payload[0];

	CHECK(id < (__u64)(WRITERS * marks_each) && !is_kept[id]);
	for (int i = 0; i < 4; i++)
		CHECK(payload[1 + i] == label_word(id, i));
	is_kept[id] = true;
	kept++;
}

static void read_block(struct position *position)
{
	const struct kutap_block *block = &position->ring[position->released % RING_BLOCKS];
	__u32 end = KUTAP_COMMIT_WORDS(__atomic_load_n(&block->commit, __ATOMIC_ACQUIRE));

	CHECK(block->sequence == position->released + 1);
	while (position->words < end) {
		const __u64 *entry = &block->words[position->words];
		__u32 event = *entry >> KUTAP_ENTRY_SHIFT & 0xfff;
		bool is_record = (event & ~0xf0) == KUTAP_ENTRY_RECORD;
		__u32 words = is_record ? event >> 4 & 0xf : 1;

		position->words += words;
		CHECK(words && position->words <= end);
		stops += event == KUTAP_ENTRY_STOP;
		if (is_record && (__u8)(*entry >> 24) == KUTAP_RECORD_MARK) {
			CHECK(words == MARK_WORDS);
			keep_mark(entry + 1);
		}
	}
}

static void drain(int fd, const struct kutap_ring_status *status, __u32 cpu_ids)
{
	static struct position positions[MAX_CPUS];

	for (__u32 cpu = 0; cpu < cpu_ids; cpu++) {
		__u64 head = __atomic_load_n(&status[cpu].head, __ATOMIC_ACQUIRE);
		struct position *position = &positions[cpu];

		if (!head)
			continue;
		position->ring = position->ring ?: map_ring(fd, cpu, RING_BLOCKS);
		CHECK(position->ring);
		for (read_block(position); position->released + 1 < head; read_block(position)) {
			struct kutap_ioc_release release = { cpu,
							     .sequence = ++position->released };

			position->words = 0;
			CHECK(ioctl(fd, KUTAP_IOC_RELEASE, &release) == 0);
		}
	}
}

int main(int count, char **words)
{
	struct kutap_ioc_configure configure = {
		.hooks = KUTAP_HOOK_BIT(MARK) | KUTAP_HOOK_BIT(SYSCALL) | KUTAP_HOOK_BIT(WAKEUP),
		.ring_blocks = RING_BLOCKS,
	};
	__u32 cpu_ids = query_device().cpu_ids;
	const struct kutap_ring_status *status;
	struct kutap_ioc_clock_sample sample;
	int fd = open_device(), writer_status;
	__u64 lost = 0;
	long unplugs;

	CHECK(count == 3 && cpu_ids <= MAX_CPUS);
	srand48(strtol(words[1], NULL, 0));
	marks_each = strtol(words[2], NULL, 0);
	is_kept = calloc(WRITERS, marks_each);
	CHECK(is_kept && ioctl(fd, KUTAP_IOC_CONFIGURE, &configure) == 0);
	status = map_status(fd, cpu_ids);
	CHECK(status && ioctl(fd, KUTAP_IOC_START, &sample) == 0);
	for (long writer = 0; writer < WRITERS; writer++) {
		pid_t child = fork();

		CHECK(child >= 0);
		if (!child) {
			make_marks(writer);
			_exit(0);
		}
	}
	for (int running = WRITERS; running;) {
		drain(fd, status, cpu_ids);
		if (!random_below(16))
			usleep(random_below(100000));
		if (waitpid(-1, &writer_status, WNOHANG) > 0) {
			CHECK(writer_status == 0);
			running--;
		}
	}
	drain(fd, status, cpu_ids);
	unplugs = stops;
	CHECK(ioctl(fd, KUTAP_IOC_STOP, &sample) == 0);
	drain(fd, status, cpu_ids);
	for (__u32 cpu = 0; cpu < cpu_ids; cpu++)
		lost += status[cpu].lost[KUTAP_CLASS_MARK];
	printf("%ld %ld %llu %ld\n", WRITERS * marks_each, kept, lost, unplugs);
	return 0;
}

// SPDX-License-Identifier: MIT
/*
 * Uses /dev/kutap wrongly. The module must be loaded.
 *
 *	misuse calls SEED COUNT		random calls, by two processes on the same descriptors
 *	misuse allocations		each allocation fails in turn; needs fault injection
 *	misuse marks SEED COUNT		random marks, which need no device
 */
#include <poll.h>
#include <sys/wait.h>

#include "device.h"

#define DESCRIPTORS 2
#define MAX_BLOCKS 4

static int descriptors[DESCRIPTORS];
static struct kutap_ioc_query query;
static unsigned long starts, mappings;

static __u64 odd_number(void)
{
	static const __u64 edges[] = { 0, 1, 255, 65536, 1U << 31, ~0U, 1ULL << 56, ~0ULL };

	return random_below(4) ? edges[random_below(COUNT_OF(edges))] : random_word();
}

union argument {
	struct kutap_ioc_configure configure;
	struct kutap_ioc_release release;
	struct kutap_ioc_trigger trigger;
	struct kutap_ioc_thread_states states;
	struct kutap_ioc_thread_stacks stacks;
	struct kutap_ioc_list_cgroup listing;
	__u32 words[sizeof(struct kutap_ioc_thread_states) / 4];
};

/* A CPU's ring or one of its stack rings, or just past either. */
static __u32 random_ring_id(void)
{
	__u32 cpu = random_below(query.cpu_ids + 1);

	return random_below(3) ? cpu
			       : KUTAP_STACK_RING_ID(cpu, random_below(KUTAP_STACK_RINGS + 1));
}

/* Wholly random arguments would never get past the first check. */
static union argument plausible_argument(unsigned long command)
{
	__u64 half_the_hooks = random_word() & query.known_hooks;
	union argument argument = { .words = { 0 } };

	if (command == KUTAP_IOC_CONFIGURE)
		argument.configure = (struct kutap_ioc_configure){
			.features = random_below(4) | (random_word() & KUTAP_FEATURE_STALL_ENDS),
			.hooks = random_word() & half_the_hooks,
			.ring_blocks = 2 + random_below(MAX_BLOCKS - 1),
			.thread_slots = 1 + random_below(100),
		};
	if (command == KUTAP_IOC_CONFIGURE && random_below(2))
		ask_for_stacks(&argument.configure);
	if (command == KUTAP_IOC_THREAD_STACKS)
		argument.stacks = random_stack_batch();
	if (command == KUTAP_IOC_LIST_CGROUP)
		argument.listing = (struct kutap_ioc_list_cgroup){ random_below(2), random_below(3),
								   random_below(4) };
	/* The two have the same layout. */
	if (command == KUTAP_IOC_RELEASE || command == KUTAP_IOC_HOLD)
		argument.release = (struct kutap_ioc_release){
			.cpu = random_ring_id(),
			.sequence = random_below(2) ? random_below(8) : odd_number(),
		};
	if (command == KUTAP_IOC_ADD_TRIGGER)
		argument.trigger = (struct kutap_ioc_trigger){
			.watch = random_below(KUTAP_WATCH_REQUEST + 2),
			.slots = { random_below(2) ? SYS_ioctl : odd_number(), odd_number() },
			.threshold_ticks = odd_number(),
			.cooldown_ticks = odd_number(),
			.cgroup_id = random_below(4) ? random_below(3) : KUTAP_LISTED_CGROUPS,
			.label = "x",
			.waiting_calls = random_below(4)   ? 0
					 : random_below(2) ? (unsigned long)&query
							   : odd_number(),
		};
	return argument;
}

static void random_ioctl(int fd)
{
	static const unsigned long commands[] = {
		KUTAP_IOC_QUERY,	 KUTAP_IOC_CONFIGURE,	  KUTAP_IOC_CONFIGURE,
		KUTAP_IOC_START,	 KUTAP_IOC_STOP,	  KUTAP_IOC_NOW,
		KUTAP_IOC_RELEASE,	 KUTAP_IOC_ADD_TRIGGER,	  KUTAP_IOC_ADD_TRIGGER,
		KUTAP_IOC_TAKE_FIRING,	 KUTAP_IOC_THREAD_STATES, KUTAP_IOC_HOLD,
		KUTAP_IOC_THREAD_STACKS, KUTAP_IOC_LIST_CGROUP,
	};
	unsigned long command = commands[random_below(COUNT_OF(commands))];
	union argument argument = plausible_argument(command);
	void *pointer = &argument;

	switch (random_below(12)) {
	case 0:
		command = _IOC(random_below(4), KUTAP_IOC_TYPE, 0x5e + random_below(20),
			       random_below(2) ? _IOC_SIZE(command) : random_below(1 << 14));
		break;
	case 1:
		pointer = random_below(2) ? NULL : MAP_FAILED;
		break;
	case 2:
		for (size_t i = 0; i < COUNT_OF(argument.words); i++)
			argument.words[i] = random_word();
		break;
	case 3 ... 4:
		argument.words[random_below(_IOC_SIZE(command) / 4)] = odd_number();
		break;
	}
	/* A large ring or table that is allowed would only make the test slow. */
	if (command == KUTAP_IOC_CONFIGURE && argument.configure.ring_blocks < 65536)
		argument.configure.ring_blocks %= MAX_BLOCKS + 1;
	if (command == KUTAP_IOC_CONFIGURE && argument.configure.stacks.ring_blocks < 65536)
		argument.configure.stacks.ring_blocks %= MAX_BLOCKS + 1;
	if (command == KUTAP_IOC_CONFIGURE)
		argument.configure.thread_slots %= 4097;
	starts += ioctl(fd, command, pointer) == 0 && command == KUTAP_IOC_START;
}

/* There must be no page that user space can write, by any of the ways to write one. */
static void check_read_only(char *area, size_t bytes)
{
	int memory = open("/proc/self/mem", O_RDWR), zeros = open("/dev/zero", O_RDONLY);

	CHECK(memory >= 0 && zeros >= 0);
	CHECK(mprotect(area, bytes, PROT_READ | PROT_WRITE) < 0);
	CHECK(pwrite(memory, "garbage", 8, (off_t)area) < 0);
	CHECK(read(zeros, area, 8) < 0);
	CHECK(mremap(area, bytes, bytes + getpagesize(), MREMAP_MAYMOVE) == MAP_FAILED);
	close(memory);
	close(zeros);
}

static void random_mapping(int fd)
{
	__u64 offset = random_below(3) ? KUTAP_RING_OFFSET(random_ring_id()) : 0;
	size_t bytes = offset ? (2 + random_below(MAX_BLOCKS - 1)) * KUTAP_BLOCK_BYTES
			      : status_bytes(query.cpu_ids);
	int protection = random_below(4) ? PROT_READ : (int)random_below(8);
	char *area;

	if (!offset && !random_below(3))
		offset = KUTAP_STACK_STATUS_OFFSET;
	if (!random_below(6))
		offset += odd_number() * getpagesize();
	if (!random_below(6))
		bytes = odd_number();
	area = mmap(NULL, bytes, protection, random_below(2) ? MAP_SHARED : MAP_PRIVATE, fd,
		    offset);
	if (area == MAP_FAILED)
		return;
	mappings++;
	CHECK(!(protection & (PROT_WRITE | PROT_EXEC)));
	check_read_only(area, bytes);
	if (protection)
		(void)((volatile char *)area)[bytes - 1];
	/* Dropped pages do not come back, so nothing is read after this. */
	madvise(area, getpagesize(), random_below(2) ? MADV_DONTNEED : MADV_DOFORK);
	munmap(area, getpagesize());
	munmap(area, bytes);
}

static void random_call(void)
{
	int fd = descriptors[random_below(DESCRIPTORS)];
	char byte = 0;

	switch (random_below(12)) {
	case 0 ... 3:
		random_mapping(fd);
		break;
	case 4:
		poll(&(struct pollfd){ fd, POLLIN | POLLOUT }, 1, 0);
		CHECK(read(fd, &byte, 1) < 0 && write(fd, &byte, 1) < 0);
		break;
	case 5:
		make_random_mark();
		break;
	default:
		random_ioctl(fd);
	}
}

/* Descriptors are renewed now and then, since most calls do their work only once. */
static void make_calls(long count)
{
	const int batch = 50;

	query = query_device();
	for (; count > 0; count -= 2 * batch) {
		long seed = lrand48();
		int status;
		pid_t twin;

		for (int i = 0; i < DESCRIPTORS; i++)
			descriptors[i] = open_device();
		twin = fork();
		CHECK(twin >= 0);
		srand48(seed + !twin);
		for (int i = 0; i < batch; i++)
			random_call();
		if (!twin)
			_exit(0);
		CHECK(waitpid(twin, &status, 0) == twin && status == 0);
		for (int i = 0; i < DESCRIPTORS; i++)
			close(descriptors[i]);
	}
	printf("%lu %lu\n", starts, mappings);
}

static bool try_recording(void)
{
	struct kutap_ioc_configure configure = {
		.features = KUTAP_FEATURE_TRIGGERS,
		.hooks = query.usable_hooks,
		.ring_blocks = 2,
		.thread_slots = 64,
	};
	struct kutap_ioc_trigger trigger = { .watch = KUTAP_WATCH_INTERVAL };
	int fd = open(KUTAP_DEVICE_PATH, O_RDWR);
	struct kutap_block *ring = NULL;
	struct kutap_ioc_clock_sample sample;

	ask_for_stacks(&configure);
	if (fd >= 0 && !ioctl(fd, KUTAP_IOC_CONFIGURE, &configure) &&
	    !ioctl(fd, KUTAP_IOC_ADD_TRIGGER, &trigger) && !ioctl(fd, KUTAP_IOC_START, &sample))
		ring = map_ring(fd, 0, 2);
	CHECK(ring || errno == ENOMEM || errno == EFAULT);
	if (ring)
		munmap(ring, 2 * KUTAP_BLOCK_BYTES);
	if (fd >= 0)
		close(fd);
	return ring;
}

/* Prints how many allocations a recording makes, and how many of them it cannot do without. */
static void fail_allocations(void)
{
	int control = open("/proc/thread-self/fail-nth", O_RDWR), nth = 0, refusals = 0;
	char left[16] = "0";

	CHECK(control >= 0);
	query = query_device();
	CHECK(try_recording());
	while (left[0] == '0') {
		int length = snprintf(left, sizeof(left), "%d", ++nth);

		CHECK(pwrite(control, left, length, 0) == length);
		refusals += !try_recording();
		/* This very call may be the one that fails, which ends the series too. */
		if (pread(control, left, sizeof(left), 0) <= 0)
			left[0] = '1';
		while (pwrite(control, "0", 1, 0) != 1)
			continue;
		check_nothing_is_held();
	}
	printf("%d %d\n", nth - 1, refusals);
}

int main(int count, char **words)
{
	require_guest();
	if (count == 2 && strcmp(words[1], "allocations") == 0) {
		fail_allocations();
		return 0;
	}
	CHECK(count == 4);
	srand48(strtol(words[2], NULL, 0));
	if (strcmp(words[1], "calls") == 0)
		make_calls(strtol(words[3], NULL, 0));
	else
		for (long left = strtol(words[3], NULL, 0); left; left--)
			make_random_mark();
	return 0;
}

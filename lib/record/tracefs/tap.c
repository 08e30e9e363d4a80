// SPDX-License-Identifier: MIT
#include "record/tracefs/tap.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <tracefs.h>
#include <unistd.h>

#include "base/error.h"
#include "record/tracefs/page.h"

/* Our own system calls are recorded too, so each takes many pages. */
#define PAGES_A_READ 16
/* Snapshots keep their history in our rings, so the kernel's only bridge the time between reads. */
#define MIN_BRIDGE_BYTES (2 << 20)
#define MAX_BRIDGE_BYTES (16 << 20)

/* Every record begins with the id of its format, two bytes of flags and the thread's id. */
#define COMMON_BYTES 8
#define COMMON_TID_OFFSET 4

struct kt_tap_cpu {
	uint32_t id;
	int fd;
	bool is_watched;
	bool has_record;
	struct kt_record record; /* the next, in `pages` */
	struct kt_page page;
	uint64_t reported_losses;
	size_t pages_this_time;
	size_t page_bytes;
	size_t page_count;
	size_t next_page;
	_Alignas(8) uint8_t pages[];
};

bool kt_cpu_list_read(struct kt_cpu_list *list, const char *which)
{
	char path[64], text[4096], *next = text;

	*list = (struct kt_cpu_list){ 0 };
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", which);
	if (!kt_read_text(path, text, sizeof(text)))
		return false;
	while (*next >= '0' && *next <= '9') {
		unsigned long cpu = strtoul(next, &next, 10);
		unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : cpu;

		for (; cpu <= last && cpu < KT_MAX_CPUS; cpu++) {
			list->bits[cpu / 64] |= KUTAP_BIT(cpu % 64);
			list->end = cpu + 1;
		}
		next += *next == ',';
	}
	return true;
}

static void free_cpu(struct kt_tap_cpu *cpu)
{
	if (!cpu)
		return;
	if (cpu->fd >= 0)
		close(cpu->fd);
	free(cpu);
}

static int add_cpu(struct kt_tap *tap, uint32_t id, struct kutap_error *error)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	struct kt_tap_cpu *cpu = malloc(sizeof(*cpu) + PAGES_A_READ * page_bytes);
	char path[64];
	int err = 0;

	if (!cpu)
		return kt_no_memory(error);
	snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", id);
	*cpu = (struct kt_tap_cpu){ .id = id, .page_bytes = page_bytes };
	cpu->fd = tracefs_instance_file_open(tap->instance.files, path,
					     O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (cpu->fd < 0)
		err = kt_fail_errno(error, "cannot open tracefs's buffer of CPU %u%s", id,
				    errno == EMFILE ? "; raise 'ulimit -n'" : "");
	if (err)
		free_cpu(cpu);
	else
		tap->cpus[id] = cpu;
	return err;
}

static int add_new_cpus(struct kt_tap *tap, struct kutap_error *error)
{
	struct kt_cpu_list present;
	int err = 0;

	if (!kt_cpu_list_read(&present, "present") && !tap->cpu_capacity)
		return kt_fail_errno(error, "cannot read /sys/devices/system/cpu/present");
	if (!kt_reserve(tap->cpus, tap->cpu_capacity, present.end) ||
	    !kt_reserve(tap->heap, tap->heap_capacity, present.end))
		return kt_no_memory(error);
	for (uint32_t id = 0; id < present.end && !err; id++)
		if (kt_cpu_list_has(&present, id) && !tap->cpus[id])
			err = add_cpu(tap, id, error);
	return err;
}

static int choose_buffer(struct kt_tap *tap, const struct kt_options *options,
			 struct kutap_error *error)
{
	uint64_t ring_bytes = (uint64_t)options->ring_blocks * KUTAP_BLOCK_BYTES;
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	unsigned long long cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), wanted_bytes;

	tap->buffer_bytes = ring_bytes;
	if (options->given.flags & KUTAP_RECORDER_SNAPSHOTS)
		tap->buffer_bytes = MIN(MAX(ring_bytes / 4, MIN_BRIDGE_BYTES), MAX_BRIDGE_BYTES);
	wanted_bytes = cpus * (ring_bytes + tap->buffer_bytes);
	if (wanted_bytes <= ram_bytes / 2)
		return 0;
	return kt_fail(error, -E2BIG,
		       "the buffer is too large for this machine: through tracefs %llu CPUs need "
		       "%llu MiB, which is more than half of its memory. Use a smaller buffer",
		       cpus, wanted_bytes >> 20);
}

int kt_tap_watch(struct kt_tap *tap, int fd, struct kutap_error *error)
{
	if (fd < 0 || epoll_ctl(tap->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }))
		return kt_fail_errno(error, "cannot make the descriptors for reading tracefs");
	return 0;
}

int kt_tap_open(struct kt_tap *tap, const struct kt_options *options, struct kt_tap_clock clock,
		struct kutap_error *error)
{
	*tap = (struct kt_tap){
		.clock = clock,
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.pages_fd = epoll_create1(EPOLL_CLOEXEC),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
	};
	return kt_tap_watch(tap, tap->timer_fd, error)
		?: kt_tap_watch(tap, tap->pages_fd, error)
		?: choose_buffer(tap, options, error)
		?: kt_instance_open(&tap->instance, clock.name, tap->buffer_bytes, error)
		?: add_new_cpus(tap, error);
}

void kt_tap_close(struct kt_tap *tap)
{
	const int fds[] = { tap->fd, tap->pages_fd, tap->timer_fd };

	if (!tap->clock.name)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	for (size_t id = 0; id < tap->cpu_capacity; id++)
		free_cpu(tap->cpus[id]);
	free(tap->cpus);
	free(tap->heap);
	kt_instance_close(&tap->instance);
}

/* A CPU that has never been online has no buffer to wait on, and is left to the timer. */
static void watch_cpu(struct kt_tap *tap, struct kt_tap_cpu *cpu, bool on)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = cpu };

	if (!on)
		epoll_ctl(tap->pages_fd, EPOLL_CTL_DEL, cpu->fd, NULL);
	else if (epoll_ctl(tap->pages_fd, EPOLL_CTL_MOD, cpu->fd, &event))
		epoll_ctl(tap->pages_fd, EPOLL_CTL_ADD, cpu->fd, &event);
	cpu->is_watched = on;
}

void kt_tap_set_timer(struct kt_tap *tap, bool on)
{
	kt_timer_repeat(tap->timer_fd, on ? KT_PASS_PERIOD_NS : 0);
	for (size_t id = 0; id < tap->cpu_capacity; id++)
		if (tap->cpus[id])
			watch_cpu(tap, tap->cpus[id], on);
}

/*
 * Older kernels ignore buffer_percent and wake us for one record, which waking us makes. So a CPU
 * that cried wolf is watched again only when the timer has run out.
 */
static void watch_again(struct kt_tap *tap)
{
	uint64_t expiries;
	bool timer_ran_out = read(tap->timer_fd, &expiries, sizeof(expiries)) > 0;

	for (size_t id = 0; id < tap->cpu_capacity; id++) {
		struct kt_tap_cpu *cpu = tap->cpus[id];

		if (cpu && !cpu->is_watched &&
		    (timer_ran_out ||
		     cpu->pages_this_time * cpu->page_bytes >= tap->buffer_bytes / 8))
			watch_cpu(tap, cpu, true);
	}
}

static void take_wakeups(struct kt_tap *tap)
{
	struct epoll_event events[64];
	int count;

	do {
		count = epoll_wait(tap->pages_fd, events, ARRAY_SIZE(events), 0);
		for (int i = 0; i < count; i++)
			((struct kt_tap_cpu *)events[i].data.ptr)->is_watched = false;
	} while (count == ARRAY_SIZE(events));
}

/* A page has no room for the count if it is full, but the CPU's total is always known. */
static uint64_t count_losses(struct kt_tap *tap, struct kt_tap_cpu *cpu)
{
	static const char label[] = "\noverrun: ";
	uint64_t count = cpu->page.lost_records;
	char path[64], *stats;

	snprintf(path, sizeof(path), "per_cpu/cpu%u/stats", cpu->id);
	stats = tracefs_instance_file_read(tap->instance.files, path, NULL);
	if (stats && strstr(stats, label)) {
		uint64_t total = strtoull(strstr(stats, label) + strlen(label), NULL, 10);
		uint64_t owed = total - MIN(cpu->reported_losses, total);

		count = count ? MIN(count, owed) : owed;
	}
	free(stats);
	cpu->reported_losses += count;
	return count;
}

static inline uint64_t ticks_of(const struct kt_tap_clock *clock, uint64_t stamp)
{
	if (likely(!clock->rate))
		return stamp >> clock->shift;
	return clock->tick_base +
	       (int64_t)((__int128)(int64_t)(stamp - clock->stamp_base) * clock->rate >> 32);
}

static inline bool next_record(struct kt_tap *tap, struct kt_tap_cpu *cpu)
{
	struct kt_record *record = &cpu->record;
	uint32_t bytes;
	const uint8_t *data = kt_page_next(&cpu->page, &bytes);

	if (unlikely(!data))
		return false;
	record->ticks = MAX(record->ticks, ticks_of(&tap->clock, cpu->page.stamp));
	record->data = data;
	record->bytes = bytes;
	if (likely(bytes >= COMMON_BYTES)) {
		record->format = kt_read_number(data, 2, false);
		record->tid = kt_read_number(data + COMMON_TID_OFFSET, 4, false) & KUTAP_TID_MASK;
	} else {
		record->format = 0;
	}
	return true;
}

static bool read_pages(struct kt_tap_cpu *cpu)
{
	struct iovec pages[PAGES_A_READ];
	ssize_t bytes;

	for (size_t i = 0; i < PAGES_A_READ; i++)
		pages[i] = (struct iovec){ cpu->pages + i * cpu->page_bytes, cpu->page_bytes };
	/* It fails for a buffer that is empty, or whose CPU has never been online. */
	bytes = readv(cpu->fd, pages, PAGES_A_READ);
	cpu->page_count = bytes < 0 ? 0 : bytes / cpu->page_bytes;
	cpu->pages_this_time += cpu->page_count;
	cpu->next_page = 0;
	return cpu->page_count;
}

static int turn_page(struct kt_tap *tap, struct kt_tap_cpu *cpu, const struct kt_tap_reader *reader)
{
	int err = 0;

	cpu->has_record = false;
	while (!err && !cpu->has_record && (cpu->next_page < cpu->page_count || read_pages(cpu))) {
		cpu->page = kt_page_open(cpu->pages + cpu->next_page++ * cpu->page_bytes,
					 cpu->page_bytes);
		cpu->has_record = next_record(tap, cpu);
		if (cpu->page.follows_loss)
			err = reader->loss(reader->context, cpu->id, cpu->record.ticks,
					   count_losses(tap, cpu));
	}
	return err;
}

static int read_cpu(struct kt_tap *tap, struct kt_tap_cpu *cpu, uint64_t until_ticks,
		    const struct kt_tap_reader *reader)
{
	int err;

	do {
		err = reader->record(reader->context, cpu->id, &cpu->record);
		if (unlikely(!next_record(tap, cpu))) {
			err = turn_page(tap, cpu, reader) ?: err;
			if (!cpu->has_record)
				break;
		}
	} while (!err && cpu->record.ticks <= until_ticks);
	return err;
}

static void settle(struct kt_tap *tap, size_t at)
{
	struct kt_tap_cpu **heap = tap->heap, *cpu = heap[at];

	for (size_t child; (child = 2 * at + 1) < tap->heap_count; at = child) {
		child += child + 1 < tap->heap_count &&
			 heap[child + 1]->record.ticks < heap[child]->record.ticks;
		if (cpu->record.ticks <= heap[child]->record.ticks)
			break;
		heap[at] = heap[child];
	}
	heap[at] = cpu;
}

static int merge_cpus(struct kt_tap *tap, uint64_t until_ticks, const struct kt_tap_reader *reader)
{
	struct kt_tap_cpu **heap = tap->heap;
	int err = 0;

	tap->heap_count = 0;
	for (size_t id = 0; id < tap->cpu_capacity && !err; id++) {
		struct kt_tap_cpu *cpu = tap->cpus[id];

		if (!cpu)
			continue;
		cpu->pages_this_time = 0;
		if (!cpu->has_record)
			err = turn_page(tap, cpu, reader);
		if (cpu->has_record)
			heap[tap->heap_count++] = cpu;
	}
	for (size_t at = tap->heap_count / 2; at--;)
		settle(tap, at);
	while (!err && tap->heap_count && heap[0]->record.ticks <= until_ticks) {
		uint64_t limit = until_ticks;

		for (size_t child = 1; child < MIN(3, tap->heap_count); child++)
			limit = MIN(limit, heap[child]->record.ticks);
		err = read_cpu(tap, heap[0], limit, reader);
		if (!heap[0]->has_record)
			heap[0] = heap[--tap->heap_count];
		settle(tap, 0);
	}
	return err;
}

int kt_tap_read(struct kt_tap *tap, uint64_t until_ticks, const struct kt_tap_reader *reader,
		struct kutap_error *error)
{
	int err = add_new_cpus(tap, error);

	take_wakeups(tap);
	if (!err && merge_cpus(tap, until_ticks, reader))
		err = kt_no_memory(error);
	watch_again(tap);
	return err;
}

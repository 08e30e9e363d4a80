// SPDX-License-Identifier: MIT
#include "record/tracefs/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/error.h"
#include "record/system.h"
#include "record/tracefs/page.h"

/* Our own system calls are recorded too, so each takes many pages. */
#define PAGES_A_READ 16
/* Snapshots keep their history in our rings, so the kernel's only cover the time between reads. */
#define MIN_BUFFER_BYTES (2 << 20)
#define MAX_BUFFER_BYTES (16 << 20)

/* Every record begins with the id of its format, two bytes of flags and the thread's id. */
#define COMMON_BYTES 8
#define COMMON_TID_OFFSET 4

struct kt_tracefs_cpu {
	uint32_t id;
	int fd;
	bool is_watched;
	bool has_record;
	struct kt_record record; /* the next, in `pages` */
	struct kt_page page;
	uint64_t reported_losses;
	size_t pages_read;
	size_t page_bytes;
	size_t page_count;
	size_t next_page;
	_Alignas(8) uint8_t pages[];
};

bool kt_cpu_list_read(struct kt_cpu_list *list, const char *which)
{
	char text[4096], *next = text;

	*list = (struct kt_cpu_list){ 0 };
	if (!kt_read_textf(text, sizeof(text), "/sys/devices/system/cpu/%s", which))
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

static int add_cpu(struct kt_tracefs_reader *reader, uint32_t id, struct kutap_error *error)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	struct kt_tracefs_cpu *cpu = malloc(sizeof(*cpu) + PAGES_A_READ * page_bytes);
	char path[64];
	int err;

	if (!cpu)
		return kt_no_memory(error);
	snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", id);
	*cpu = (struct kt_tracefs_cpu){ .id = id, .page_bytes = page_bytes };
	cpu->fd = kt_tracefs_file_open(reader->instance.files, path, O_RDONLY | O_NONBLOCK);
	if (cpu->fd >= 0) {
		reader->cpus[id] = cpu;
		return 0;
	}
	err = kt_fail_errno(error, "cannot open tracefs's buffer of CPU %u%s", id,
			    errno == EMFILE ? "; raise 'ulimit -n'" : "");
	free(cpu);
	return err;
}

static int add_new_cpus(struct kt_tracefs_reader *reader, struct kutap_error *error)
{
	struct kt_cpu_list present;
	int err = 0;

	if (!kt_cpu_list_read(&present, "present") && !reader->cpu_capacity)
		return kt_fail_errno(error, "cannot read /sys/devices/system/cpu/present");
	if (!kt_reserve(reader->cpus, reader->cpu_capacity, present.end) ||
	    !kt_reserve(reader->heap, reader->heap_capacity, present.end))
		return kt_no_memory(error);
	for (uint32_t id = 0; id < present.end && !err; id++)
		if (kt_cpu_list_has(&present, id) && !reader->cpus[id])
			err = add_cpu(reader, id, error);
	return err;
}

static int choose_buffer(struct kt_tracefs_reader *reader, const struct kt_options *options,
			 struct kutap_error *error)
{
	uint64_t ring_bytes = (uint64_t)options->ring_blocks * KUTAP_BLOCK_BYTES;
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	unsigned long long cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), wanted_bytes;

	reader->buffer_bytes = ring_bytes;
	if (options->given.flags & KUTAP_RECORDER_SNAPSHOTS)
		reader->buffer_bytes = MIN(MAX(ring_bytes / 4, MIN_BUFFER_BYTES), MAX_BUFFER_BYTES);
	wanted_bytes = cpus * (ring_bytes + reader->buffer_bytes);
	if (wanted_bytes <= ram_bytes / 2)
		return 0;
	return kt_fail(error, -E2BIG,
		       "the buffer is too large for this machine: through tracefs %llu CPUs need "
		       "%llu MiB, which is more than half of its memory. Use a smaller buffer",
		       cpus, wanted_bytes >> 20);
}

int kt_tracefs_watch(struct kt_tracefs_reader *reader, int fd, struct kutap_error *error)
{
	if (fd < 0 || epoll_ctl(reader->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN }))
		return kt_fail_errno(error, "cannot make the descriptors for reading tracefs");
	return 0;
}

int kt_tracefs_reader_open(struct kt_tracefs_reader *reader, const struct kt_options *options,
			   struct kt_tracefs_clock clock, struct kt_tracefs_callbacks callbacks,
			   struct kutap_error *error)
{
	*reader = (struct kt_tracefs_reader){
		.clock = clock,
		.callbacks = callbacks,
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.pages_fd = epoll_create1(EPOLL_CLOEXEC),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
	};
	return kt_tracefs_watch(reader, reader->timer_fd, error)
		?: kt_tracefs_watch(reader, reader->pages_fd, error)
		?: choose_buffer(reader, options, error)
		?: kt_instance_open(&reader->instance, clock.name, reader->buffer_bytes, error)
		?: add_new_cpus(reader, error);
}

void kt_tracefs_reader_close(struct kt_tracefs_reader *reader)
{
	if (!reader->clock.name)
		return;
	kt_close_if_open(reader->fd);
	kt_close_if_open(reader->pages_fd);
	kt_close_if_open(reader->timer_fd);
	for (size_t id = 0; id < reader->cpu_capacity; id++) {
		if (reader->cpus[id])
			close(reader->cpus[id]->fd);
		free(reader->cpus[id]);
	}
	free(reader->cpus);
	free(reader->heap);
	kt_instance_close(&reader->instance);
}

/* A CPU that has never been online has no buffer to wait on, and is left to the timer. */
static void watch_cpu(struct kt_tracefs_reader *reader, struct kt_tracefs_cpu *cpu, bool on)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = cpu };

	if (!on)
		epoll_ctl(reader->pages_fd, EPOLL_CTL_DEL, cpu->fd, NULL);
	else if (epoll_ctl(reader->pages_fd, EPOLL_CTL_MOD, cpu->fd, &event))
		epoll_ctl(reader->pages_fd, EPOLL_CTL_ADD, cpu->fd, &event);
	cpu->is_watched = on;
}

void kt_tracefs_set_timer(struct kt_tracefs_reader *reader, bool on)
{
	kt_timer_repeat(reader->timer_fd, on ? KT_DRAIN_PERIOD_NS : 0);
	for (size_t id = 0; id < reader->cpu_capacity; id++)
		if (reader->cpus[id])
			watch_cpu(reader, reader->cpus[id], on);
}

/*
 * Older kernels ignore buffer_percent and wake us for one record, which waking us makes. So a CPU
 * that woke us for little data is rearmed only when the timer expires.
 */
static void rearm_cpus(struct kt_tracefs_reader *reader)
{
	uint64_t expiries;
	bool timer_ran_out = read(reader->timer_fd, &expiries, sizeof(expiries)) > 0;

	for (size_t id = 0; id < reader->cpu_capacity; id++) {
		struct kt_tracefs_cpu *cpu = reader->cpus[id];

		if (cpu && !cpu->is_watched &&
		    (timer_ran_out ||
		     cpu->pages_read * cpu->page_bytes >= reader->buffer_bytes / 8))
			watch_cpu(reader, cpu, true);
	}
}

static void take_wakeups(struct kt_tracefs_reader *reader)
{
	struct epoll_event events[64];
	int count;

	do {
		count = epoll_wait(reader->pages_fd, events, ARRAY_SIZE(events), 0);
		for (int i = 0; i < count; i++)
			((struct kt_tracefs_cpu *)events[i].data.ptr)->is_watched = false;
	} while (count == ARRAY_SIZE(events));
}

/* A page has no room for the count if it is full, but the CPU's total is always known. */
static uint64_t count_losses(struct kt_tracefs_reader *reader, struct kt_tracefs_cpu *cpu)
{
	uint64_t count = cpu->page.lost_records;
	const char *overrun;
	char path[64], *stats;

	snprintf(path, sizeof(path), "per_cpu/cpu%u/stats", cpu->id);
	stats = kt_tracefs_file_read(reader->instance.files, path);
	overrun = stats ? kt_text_after(stats, "\noverrun:") : NULL;
	if (overrun) {
		uint64_t total = strtoull(overrun, NULL, 10);
		uint64_t unreported = total - MIN(cpu->reported_losses, total);

		count = count ? MIN(count, unreported) : unreported;
	}
	free(stats);
	cpu->reported_losses += count;
	return count;
}

static inline uint64_t ticks_of(const struct kt_tracefs_clock *clock, uint64_t stamp)
{
	if (likely(!clock->rate))
		return stamp >> clock->shift;
	return clock->tick_base +
	       (int64_t)((__int128)(int64_t)(stamp - clock->stamp_base) * clock->rate >> 32);
}

static inline bool next_record(struct kt_tracefs_reader *reader, struct kt_tracefs_cpu *cpu)
{
	struct kt_record *record = &cpu->record;
	uint32_t bytes;
	const uint8_t *data = kt_page_next(&cpu->page, &bytes);

	if (unlikely(!data))
		return false;
	record->ticks = MAX(record->ticks, ticks_of(&reader->clock, cpu->page.stamp));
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

static bool read_pages(struct kt_tracefs_cpu *cpu)
{
	struct iovec pages[PAGES_A_READ];
	ssize_t bytes;

	for (size_t i = 0; i < PAGES_A_READ; i++)
		pages[i] = (struct iovec){ cpu->pages + i * cpu->page_bytes, cpu->page_bytes };
	/* It fails for a buffer that is empty, or whose CPU has never been online. */
	bytes = readv(cpu->fd, pages, PAGES_A_READ);
	cpu->page_count = bytes < 0 ? 0 : bytes / cpu->page_bytes;
	cpu->pages_read += cpu->page_count;
	cpu->next_page = 0;
	return cpu->page_count;
}

static int advance_page(struct kt_tracefs_reader *reader, struct kt_tracefs_cpu *cpu)
{
	int err = 0;

	cpu->has_record = false;
	while (!err && !cpu->has_record && (cpu->next_page < cpu->page_count || read_pages(cpu))) {
		cpu->page = kt_page_open(cpu->pages + cpu->next_page++ * cpu->page_bytes,
					 cpu->page_bytes);
		cpu->has_record = next_record(reader, cpu);
		if (cpu->page.follows_loss)
			err = reader->callbacks.loss(reader->callbacks.context, cpu->id,
						     cpu->record.ticks, count_losses(reader, cpu));
	}
	return err;
}

static int read_cpu(struct kt_tracefs_reader *reader, struct kt_tracefs_cpu *cpu,
		    uint64_t until_ticks)
{
	int err;

	do {
		err = reader->callbacks.record(reader->callbacks.context, cpu->id, &cpu->record);
		if (unlikely(!next_record(reader, cpu))) {
			err = advance_page(reader, cpu) ?: err;
			if (!cpu->has_record)
				break;
		}
	} while (!err && cpu->record.ticks <= until_ticks);
	return err;
}

static void sift_down(struct kt_tracefs_reader *reader, size_t at)
{
	struct kt_tracefs_cpu **heap = reader->heap, *cpu = heap[at];

	for (size_t child; (child = 2 * at + 1) < reader->heap_count; at = child) {
		child += child + 1 < reader->heap_count &&
			 heap[child + 1]->record.ticks < heap[child]->record.ticks;
		if (cpu->record.ticks <= heap[child]->record.ticks)
			break;
		heap[at] = heap[child];
	}
	heap[at] = cpu;
}

static int merge_cpus(struct kt_tracefs_reader *reader, uint64_t until_ticks)
{
	struct kt_tracefs_cpu **heap = reader->heap;
	int err = 0;

	reader->heap_count = 0;
	for (size_t id = 0; id < reader->cpu_capacity && !err; id++) {
		struct kt_tracefs_cpu *cpu = reader->cpus[id];

		if (!cpu)
			continue;
		cpu->pages_read = 0;
		if (!cpu->has_record)
			err = advance_page(reader, cpu);
		if (cpu->has_record)
			heap[reader->heap_count++] = cpu;
	}
	for (size_t at = reader->heap_count / 2; at--;)
		sift_down(reader, at);
	while (!err && reader->heap_count && heap[0]->record.ticks <= until_ticks) {
		uint64_t limit = until_ticks;

		for (size_t child = 1; child < MIN(3, reader->heap_count); child++)
			limit = MIN(limit, heap[child]->record.ticks);
		err = read_cpu(reader, heap[0], limit);
		if (!heap[0]->has_record)
			heap[0] = heap[--reader->heap_count];
		sift_down(reader, 0);
	}
	return err;
}

int kt_tracefs_read(struct kt_tracefs_reader *reader, uint64_t until_ticks,
		    struct kutap_error *error)
{
	int err = add_new_cpus(reader, error);

	take_wakeups(reader);
	if (!err && merge_cpus(reader, until_ticks))
		err = kt_no_memory(error);
	rearm_cpus(reader);
	return err;
}

int kt_tracefs_stop(struct kt_tracefs_reader *reader, struct kutap_error *error)
{
	int err = kt_instance_switch(&reader->instance, false, error);

	kt_tracefs_file_write(reader->instance.files, "events/enable", "0");
	return err ?: kt_tracefs_read(reader, UINT64_MAX, error);
}

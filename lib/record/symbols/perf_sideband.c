// SPDX-License-Identifier: MIT
/* A process may be gone before its first stack is read, so perf reports mappings as they come. */
#include "record/symbols/perf_sideband.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "record/system.h"

#define DATA_BYTES (256 << 10)
#define CPU_CHECK_PERIOD_NS NS_PER_S

struct kt_sideband_ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL if it is not open */
	ino_t incarnation;
	int64_t last_ns; /* of the last record */
};

/* As perf_event_open(2) gives them. Each ends with a time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, bytes, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PATH_MAX + 16];
	} mapping;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid;
	} task;
};

static size_t ring_bytes(void)
{
	return sysconf(_SC_PAGESIZE) + DATA_BYTES;
}

/*
 * An event ends silently when its CPU goes offline. This folder is made anew each time that the CPU
 * comes back, and looking at it, unlike reading the event, does not interrupt the CPU.
 */
static ino_t cpu_incarnation(size_t cpu)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%zu/topology", cpu);
	return stat(path, &status) ? 0 : status.st_ino;
}

static void open_ring(struct kt_perf_sideband *sideband, size_t cpu)
{
	struct kt_sideband_ring *ring = &sideband->rings[cpu];
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.task = true,
		.comm = true,
		.comm_exec = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = DATA_BYTES / 4,
	};
	void *page;

	ring->fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (ring->fd < 0) {
		sideband->is_refused |= errno != ENODEV && (ring->incarnation || !cpu);
		return;
	}
	page = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (page == MAP_FAILED) {
		sideband->is_refused = true;
		close(ring->fd);
		return;
	}
	ring->page = page;
	epoll_ctl(sideband->fd, EPOLL_CTL_ADD, ring->fd,
		  &(struct epoll_event){ .events = EPOLLIN });
}

static void close_ring(struct kt_perf_sideband *sideband, struct kt_sideband_ring *ring)
{
	if (!ring->page)
		return;
	epoll_ctl(sideband->fd, EPOLL_CTL_DEL, ring->fd, NULL);
	munmap(ring->page, ring_bytes());
	close(ring->fd);
	ring->page = NULL;
}

int kt_perf_sideband_open(struct kt_perf_sideband *sideband, int64_t now_ns)
{
	size_t cpus = MAX(sysconf(_SC_NPROCESSORS_CONF), 1);

	sideband->checked_ns = now_ns;
	sideband->fd = epoll_create1(EPOLL_CLOEXEC);
	if (sideband->fd < 0)
		return -errno;
	sideband->rings = calloc(cpus, sizeof(*sideband->rings));
	if (!sideband->rings)
		return -ENOMEM;
	for (sideband->count = 0; sideband->count < cpus; sideband->count++) {
		sideband->rings[sideband->count].incarnation = cpu_incarnation(sideband->count);
		open_ring(sideband, sideband->count);
	}
	return 0;
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t position, void *to,
		     size_t bytes)
{
	const char *data = (const char *)page + page->data_offset;
	size_t from = position % DATA_BYTES, before_wrap = MIN(bytes, DATA_BYTES - from);

	memcpy(mempcpy(to, data + from, before_wrap), data, bytes - before_wrap);
}

static void take_mapping(const union record *record, struct kt_mappings *mappings, int64_t time_ns)
{
	struct kt_change change = {
		.type = KT_CHANGE_MAP,
		.time_ns = time_ns,
		.mapping = { record->mapping.start, record->mapping.start + record->mapping.bytes,
			     record->mapping.offset, time_ns },
	};

	change.mapping.file = kt_file_get(
		&mappings->layouts, makedev(record->mapping.major, record->mapping.minor),
		record->mapping.inode, record->mapping.generation,
		strcmp(record->mapping.path, "//anon") == 0 ? "" : record->mapping.path);
	if (change.mapping.file) {
		kt_mappings_add(mappings, record->mapping.pid, &change);
	} else {
		mappings->out_of_memory = true;
		kt_mappings_lose(mappings, time_ns, time_ns + 1);
	}
}

static void take_record(const union record *record, struct kt_mappings *mappings, int64_t time_ns)
{
	uint32_t type = record->header.type, pid = record->task.pid;

	if (type == PERF_RECORD_MMAP2)
		take_mapping(record, mappings, time_ns);
	else if (type == PERF_RECORD_FORK && pid == record->task.tid)
		kt_mappings_add(
			mappings, pid,
			&(struct kt_change){ KT_CHANGE_FORK, record->task.parent_pid, time_ns });
	else if (type == PERF_RECORD_COMM && record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		kt_mappings_add(mappings, pid, &(struct kt_change){ KT_CHANGE_EXEC, 0, time_ns });
	else if (type == PERF_RECORD_EXIT && pid == record->task.tid)
		kt_mappings_exit(mappings, pid, time_ns);
}

static uint64_t head_of(const struct kt_sideband_ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

/*
 * Returns since when records may have been lost, or INT64_MAX. perf itself reports a loss only with
 * the ring's next record, which may be too late, so a ring without room for any record counts.
 */
static int64_t read_ring(struct kt_sideband_ring *ring, struct kt_mappings *mappings)
{
	const uint64_t roomy_bytes = DATA_BYTES - 2 * sizeof(union record);
	uint64_t first = ring->page->data_tail, head = head_of(ring);
	int64_t roomy_ns = ring->last_ns;
	union record record;

	for (uint64_t tail = first; tail < head; tail += record.header.size) {
		copy_out(ring->page, tail, &record.header, sizeof(record.header));
		if (record.header.size < sizeof(record.task) || record.header.size > sizeof(record))
			break;
		copy_out(ring->page, tail, &record, record.header.size);
		memcpy(&ring->last_ns, (char *)&record + record.header.size - sizeof(int64_t),
		       sizeof(int64_t));
		if (tail - first < roomy_bytes)
			roomy_ns = ring->last_ns;
		take_record(&record, mappings, ring->last_ns);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_SEQ_CST);
	return head_of(ring) - first > roomy_bytes ? roomy_ns : INT64_MAX;
}

/* Returns whether a CPU has been online without an event. */
static bool follow_cpus(struct kt_perf_sideband *sideband)
{
	bool was_missed = false;

	for (size_t cpu = 0; cpu < sideband->count; cpu++) {
		struct kt_sideband_ring *ring = &sideband->rings[cpu];
		ino_t incarnation = cpu_incarnation(cpu);

		if (incarnation == ring->incarnation)
			continue;
		ring->incarnation = incarnation;
		close_ring(sideband, ring);
		open_ring(sideband, cpu);
		was_missed |= !!incarnation;
	}
	return was_missed;
}

bool kt_perf_sideband_read(struct kt_perf_sideband *sideband, struct kt_mappings *mappings,
			   int64_t now_ns)
{
	int64_t lost_ns = INT64_MAX, began_ns = kt_monotonic_ns();

	for (size_t cpu = 0; cpu < sideband->count; cpu++) {
		struct kt_sideband_ring *ring = &sideband->rings[cpu];

		if (ring->page && ring->page->data_tail != head_of(ring)) {
			int64_t since_ns = read_ring(ring, mappings);

			lost_ns = MIN(lost_ns, since_ns);
		}
	}
	if (now_ns - sideband->checked_ns >= CPU_CHECK_PERIOD_NS) {
		if (follow_cpus(sideband))
			lost_ns = MIN(lost_ns, sideband->checked_ns);
		sideband->checked_ns = now_ns;
	}
	if (lost_ns != INT64_MAX)
		kt_mappings_lose(mappings, lost_ns, now_ns + kt_monotonic_ns() - began_ns);
	return lost_ns == INT64_MAX;
}

void kt_perf_sideband_close(struct kt_perf_sideband *sideband)
{
	for (size_t cpu = 0; cpu < sideband->count; cpu++)
		close_ring(sideband, &sideband->rings[cpu]);
	kt_close_if_open(sideband->fd);
	free(sideband->rings);
}

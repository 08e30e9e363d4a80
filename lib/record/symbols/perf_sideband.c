// SPDX-License-Identifier: MIT
/* A process may be gone before its first sample is read, so perf reports mappings as they come. */
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "record/symbols/mappings.h"
#include "record/system.h"

#define DATA_BYTES (256 << 10)

struct kt_sideband_ring {
	int fd;
	struct perf_event_mmap_page *page;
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
		uint32_t pid, parent_pid;
	} fork;
};

static size_t ring_bytes(void)
{
	return sysconf(_SC_PAGESIZE) + DATA_BYTES;
}

static bool open_ring(struct kt_sideband_ring *ring, int cpu, int epoll_fd)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.task = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = DATA_BYTES / 4,
	};

	ring->fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (ring->fd < 0)
		return false;
	ring->page = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (ring->page == MAP_FAILED) {
		close(ring->fd);
		return false;
	}
	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->fd, &(struct epoll_event){ .events = EPOLLIN });
	return true;
}

int kt_perf_sideband_open(struct kt_perf_sideband *sideband)
{
	long cpus = MAX(sysconf(_SC_NPROCESSORS_CONF), 1);

	sideband->fd = epoll_create1(EPOLL_CLOEXEC);
	sideband->rings = calloc(cpus, sizeof(*sideband->rings));
	for (int cpu = 0; sideband->rings && cpu < cpus; cpu++)
		sideband->count += open_ring(&sideband->rings[sideband->count], cpu, sideband->fd);
	return sideband->rings ? 0 : -ENOMEM;
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t position, void *to,
		     size_t bytes)
{
	const char *data = (const char *)page + page->data_offset;
	size_t from = position % DATA_BYTES, before_wrap = MIN(bytes, DATA_BYTES - from);

	memcpy(mempcpy(to, data + from, before_wrap), data, bytes - before_wrap);
}

static void take_record(const union record *record, struct kt_mappings *mappings)
{
	struct kt_mapping mapping = { .pid = record->fork.pid };

	memcpy(&mapping.time_ns, (const char *)record + record->header.size - sizeof(uint64_t),
	       sizeof(uint64_t));
	if (record->header.type == PERF_RECORD_MMAP2) {
		struct kt_file_id id = { makedev(record->mapping.major, record->mapping.minor),
					 record->mapping.inode };

		mapping.start = record->mapping.start;
		mapping.end = mapping.start + record->mapping.bytes;
		mapping.offset = record->mapping.offset;
		kt_mappings_add(mappings, mapping, id, record->mapping.path);
	} else if (record->header.type == PERF_RECORD_FORK &&
		   mapping.pid != record->fork.parent_pid) {
		mapping.start = record->fork.parent_pid;
		kt_mappings_add(mappings, mapping, (struct kt_file_id){ 0 }, NULL);
	}
}

void kt_perf_sideband_read(struct kt_perf_sideband *sideband, struct kt_mappings *mappings)
{
	for (size_t i = 0; i < sideband->count; i++) {
		struct perf_event_mmap_page *page = sideband->rings[i].page;
		uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
		union record record;

		for (uint64_t tail = page->data_tail; tail < head; tail += record.header.size) {
			copy_out(page, tail, &record.header, sizeof(record.header));
			if (record.header.size < sizeof(record.fork) ||
			    record.header.size > sizeof(record))
				break;
			copy_out(page, tail, &record, record.header.size);
			take_record(&record, mappings);
		}
		__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
	}
}

void kt_perf_sideband_close(struct kt_perf_sideband *sideband)
{
	for (size_t i = 0; i < sideband->count; i++) {
		munmap(sideband->rings[i].page, ring_bytes());
		close(sideband->rings[i].fd);
	}
	kt_close_if_open(sideband->fd);
	free(sideband->rings);
}

/* SPDX-License-Identifier: MIT */
/* Names what each sleep was for, and who was in its way. */
#ifndef KT_RESOURCES_H
#define KT_RESOURCES_H

#include <stdbool.h>

#include <kutap/cursor.h>

/* Owns resources, so that they outlast a pass. Equal ones are the same pointer. */
struct kt_resources;

/* NULL when memory runs out. */
struct kt_resources *kt_resources_new(void);
void kt_resources_free(struct kt_resources *resources);
/* Copies it, if it is new. NULL when memory runs out, or there are too many. */
const struct kutap_resource *kt_resources_add(struct kt_resources *resources,
					      const struct kutap_resource *resource);
/* Whether memory has been why one of these calls gave NULL. */
bool kt_resources_out_of_memory(const struct kt_resources *resources);

/* These name one, and add it. The first two also give NULL for an id that stands for nothing. */
const struct kutap_resource *kt_resources_device(struct kt_resources *resources,
						 const struct kutap_trace *trace, uint32_t device);
const struct kutap_resource *kt_resources_cgroup(struct kt_resources *resources,
						 const struct kutap_trace *trace, uint64_t id,
						 const char *limit);
const struct kutap_resource *kt_resources_socket(struct kt_resources *resources,
						 const struct kutap_socket *socket,
						 const char *path, const struct kutap_thread *peer);
const struct kutap_resource *kt_resources_futex(struct kt_resources *resources, uint64_t address);
const struct kutap_resource *kt_resources_kernel_lock(struct kt_resources *resources, uint32_t type,
						      uint64_t hash, const char *symbol);
/* Of a SOCKET or RESOURCE event. */
const struct kutap_resource *kt_resources_of_event(struct kt_resources *resources,
						   const struct kutap_trace *trace,
						   const struct kutap_event *event);

/* What was observed of a sleep, beyond its reason. */
enum kt_wait_detail {
	KT_DETAIL_NONE,
	KT_DETAIL_BLOCK_IO, /* for requests to a device */
	KT_DETAIL_DIRTY_PAGES, /* throttled, since too many pages await writeback */
	KT_DETAIL_JOURNAL, /* for a file system's journal to commit */
	KT_DETAIL_MEMORY_HIGH, /* put to sleep for being over a cgroup's memory.high */
	KT_DETAIL_KERNEL_LOCK,
};

/* Its name in JSON, such as "block_io". It is empty for NONE. */
const char *kt_wait_detail_name(enum kt_wait_detail detail);

struct kt_wait {
	const struct kutap_thread *thread;
	int64_t start_ns; /* these three as in its span */
	int64_t end_ns;
	enum kutap_wait_reason reason;
	enum kt_wait_detail detail;
	const struct kutap_resource *resource; /* or NULL */
	/* BLOCK_IO, JOURNAL and DIRTY_PAGES: the disk, or NULL. It is the resource if no file is. */
	const struct kutap_resource *device;
	/* BLOCK_IO and JOURNAL: how much of it passed before the device had the request. */
	int64_t queued_ns;
	/*
	 * Who was in the way, or NULL: the other process whose requests were mostly ahead on the
	 * device, or who dirtied most pages; the sender of the signal that stopped the thread.
	 */
	const struct kutap_thread *blocker;
};

static inline bool kt_wait_has_queue_time(const struct kt_wait *wait)
{
	return wait->device &&
	       (wait->detail == KT_DETAIL_BLOCK_IO || wait->detail == KT_DETAIL_JOURNAL);
}

/*
 * Gets each sleep, other than a wait for a CPU, when no more can be learnt of it. A file is named
 * only at the end of the system call. A nonzero result is returned.
 */
typedef int kt_wait_fn(const struct kt_wait *wait, void *context);

#endif

/* SPDX-License-Identifier: MIT */
/* What threads wait for: files, devices, sockets, pipes, locks and cgroups. */
#ifndef KUTAP_RESOURCES_H
#define KUTAP_RESOURCES_H

#include <kutap/trace.h>

enum kutap_resource_kind {
	KUTAP_RESOURCE_FILE, /* named by its path */
	KUTAP_RESOURCE_DEVICE, /* "nvme0n1" */
	KUTAP_RESOURCE_SOCKET, /* "10.0.0.5:5432 <- 10.0.3.7:51544", or "unix:/run/app.sock" */
	KUTAP_RESOURCE_PIPE, /* its inode */
	KUTAP_RESOURCE_FUTEX, /* its symbol if it has one, or else its address */
	KUTAP_RESOURCE_KERNEL_LOCK, /* likewise */
	KUTAP_RESOURCE_CGROUP, /* its path */
};

struct kutap_resource {
	const char *name;
	const char *device; /* that a file is on, or empty */
	const char
		*limit; /* that a cgroup ran into, such as "cpu.max" or "memory.high"; or empty */
	const struct kutap_thread *peer; /* at the other end of a socket or pipe, or NULL */
	uint32_t kind; /* enum kutap_resource_kind */
	uint32_t reserved;
};

enum kutap_socket_family {
	KUTAP_FAMILY_TCP4,
	KUTAP_FAMILY_TCP6,
	KUTAP_FAMILY_UNIX,
};

#define KUTAP_SOCKET_ACCEPTED 0x1 /* it came from a listener */
#define KUTAP_SOCKET_CONNECTED 0x2 /* it connected to one; with neither, that is not known */
#define KUTAP_SOCKET_LISTENING 0x4

/*
 * One end of a stream socket, in an event. The event's name is the path of a Unix socket's
 * listener, or empty. The event's data_bytes gives this struct's size.
 */
struct kutap_socket {
	uint64_t id; /* of a Unix socket; another may have it after this one is closed */
	uint64_t peer_id; /* likewise of its other end, or 0 */
	uint8_t local_address[16]; /* TCP's; an IPv4 address takes the first four bytes */
	uint8_t remote_address[16];
	uint32_t network_namespace; /* TCP's: its inode, or 0 if not known */
	uint32_t peer_pid; /* that connected or listened at a Unix socket's other end, or 0 */
	uint16_t local_port;
	uint16_t remote_port;
	uint16_t family; /* enum kutap_socket_family */
	uint16_t flags;
};

/*
 * In an ARRIVE, READ or WRITE, the event's value is a count of bytes and its detail is the TCP
 * sequence number of the first; either is 0 if it is not known. Only CONNECT, ACCEPT, READ and
 * WRITE are the running thread's own doing, and lie within its system call.
 */
enum kutap_socket_step {
	KUTAP_STEP_CONNECT, /* at the end of a connect() that succeeded, or is in progress */
	KUTAP_STEP_ESTABLISH, /* a TCP connection joins its listener's accept queue */
	KUTAP_STEP_ACCEPT, /* at the end of the call */
	KUTAP_STEP_ARRIVE, /* TCP data arrives; it may be left out while older data is unread */
	KUTAP_STEP_READ, /* at the end of a call that took data */
	KUTAP_STEP_WRITE, /* anywhere in the call; without a count, the call's result is that */
	KUTAP_STEP_SHUTDOWN, /* this end sends no more */
	KUTAP_STEP_HANGUP, /* the other end sends no more */
	KUTAP_STEP_CLOSE, /* this end neither sends nor receives any more */
};

/* A device in an event is the kernel's 32-bit number for it. */
#define KUTAP_DEVICE_MAJOR(device) ((uint32_t)(device) >> 20)
#define KUTAP_DEVICE_MINOR(device) ((uint32_t)(device)&0xfffff)

/* Such as "nvme0n1", or NULL if the trace does not say. */
KUTAP_API const char *kutap_trace_device_name(const struct kutap_trace *trace, uint32_t device);

enum kutap_memory_limit {
	KUTAP_MEMORY_HIGH,
	KUTAP_MEMORY_MAX,
	KUTAP_MEMORY_SWAP_HIGH,
	KUTAP_MEMORY_V1_LIMIT,
	KUTAP_MEMORY_V1_MEMSW_LIMIT,
};

enum kutap_kernel_lock_type {
	KUTAP_KERNEL_SEMAPHORE,
	KUTAP_KERNEL_MUTEX,
	KUTAP_KERNEL_RWSEM,
	KUTAP_KERNEL_PERCPU_RWSEM,
	KUTAP_KERNEL_RT_MUTEX,
};

/* The names used in JSON, such as "kernel_lock" and "arrive"; NULL past the last. */
KUTAP_API const char *kutap_resource_kind_name(uint32_t kind);
KUTAP_API const char *kutap_socket_step_name(uint32_t step);
KUTAP_API const char *kutap_memory_limit_name(uint32_t limit); /* such as "memory.high" */
KUTAP_API const char *kutap_kernel_lock_type_name(uint32_t type);

#endif

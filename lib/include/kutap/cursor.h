/* SPDX-License-Identifier: MIT */
/*
 * Reading a trace as events, which are instants, and as spans, which are stretches of time.
 *
 * On each CPU the spans tile the trace, or the selected window, with no gap and no overlap.
 * Spans of kind WAIT fill the time in which a thread was on no CPU.
 */
#ifndef KUTAP_CURSOR_H
#define KUTAP_CURSOR_H

#include <kutap/resources.h>
#include <kutap/trace.h>

struct kutap_cursor;

/* Members that a type does not mention are zero. */
enum kutap_event_type {
	KUTAP_EVENT_SYSCALL_ENTER, /* code: its number; value: the first argument's low 16 bits */
	KUTAP_EVENT_SYSCALL_EXIT, /* code; value: the result */
	KUTAP_EVENT_FAULT_ENTER, /* code: the trap, 14 for a page fault */
	KUTAP_EVENT_FAULT_EXIT, /* code */
	KUTAP_EVENT_IRQ_ENTER, /* code: a device's irq, or a CPU vector */
	KUTAP_EVENT_IRQ_EXIT, /* code */
	KUTAP_EVENT_SOFTIRQ_ENTER, /* code: its number */
	KUTAP_EVENT_SOFTIRQ_EXIT, /* code */
	KUTAP_EVENT_SCHED_ENTER, /* only KUtrace records the scheduler's own time */
	KUTAP_EVENT_SCHED_EXIT,
	KUTAP_EVENT_SWITCH, /* thread leaves in state `code`; other comes, and gives the name */
	/* value: the CPU it was last on, or -1; code: 1 + the softirq that did it, if it has no span */
	KUTAP_EVENT_WAKEUP, /* other is woken */
	KUTAP_EVENT_MIGRATE, /* other moves to CPU `value` */
	KUTAP_EVENT_FORK, /* other is new */
	KUTAP_EVENT_RENAME, /* other has a new name */
	KUTAP_EVENT_EXEC, /* value: the thread's tid before */
	KUTAP_EVENT_EXIT,
	KUTAP_EVENT_IDLE_ENTER, /* value: the idle state */
	KUTAP_EVENT_IDLE_EXIT,
	KUTAP_EVENT_LOST, /* value events of the class `name` were lost, up to now */
	KUTAP_EVENT_MARK, /* name: the label, "/label" for an end; detail: its id, or value */
	KUTAP_EVENT_RPC, /* code: enum kutap_rpc_step; name: the method; detail: its id */
	KUTAP_EVENT_LOCK, /* code: enum kutap_lock_step; name; detail: the lock's id */
	KUTAP_EVENT_QUEUE, /* code: enum kutap_direction; name: the queue; detail: the item's id */
	KUTAP_EVENT_MESSAGE, /* code: enum kutap_direction; detail: its hash; value: bytes */
	KUTAP_EVENT_PACKET, /* code: enum kutap_direction; detail: its hash */
	KUTAP_EVENT_IPI, /* value: the target CPU */
	KUTAP_EVENT_FREQUENCY, /* CPU `code` runs at `value` kHz from now on */
	KUTAP_EVENT_SAMPLE, /* detail: the address; name: its symbol, or empty */
	KUTAP_EVENT_FUTEX, /* thread is about to sleep on address `detail`, in operation `code` */
	KUTAP_EVENT_RECLAIM_ENTER, /* name: "reclaim", "cgroup_reclaim" or "compaction" */
	KUTAP_EVENT_RECLAIM_EXIT,
	KUTAP_EVENT_THROTTLE, /* CPU `code`; detail: a cgroup id or 0; value: pairs the two */
	KUTAP_EVENT_UNTHROTTLE,
	KUTAP_EVENT_STEAL, /* value: nanoseconds that the hypervisor took since the last */
	KUTAP_EVENT_TRACEPOINT, /* name: "system:event"; code: its format's id; data */
	KUTAP_EVENT_COUNTER, /* name: the track; value; detail: 1 if that is in bytes */
	KUTAP_EVENT_FREEZE, /* thread freezes the cgroup whose id is `detail` */
	KUTAP_EVENT_FROZEN, /* thread is about to be stopped by a freezer */
	KUTAP_EVENT_SOCKET, /* code: enum kutap_socket_step, which see; data: struct kutap_socket */
	/*
	 * What the thread's current system call is on. code: enum kutap_resource_kind. A file or pipe
	 * has its path as name, its inode as detail and its device as value; a socket has data.
	 */
	KUTAP_EVENT_RESOURCE,
	/*
	 * Block I/O is submitted by the thread, handed to the device, and done. value: the device,
	 * never a partition; detail: the first sector; code: how many, or 0 to flush the device's
	 * cache. The kernel may split and merge it on the way. dm and md devices have no ISSUE.
	 */
	KUTAP_EVENT_BLOCK_QUEUE, /* with KUTAP_FLAG_WRITE for a write */
	KUTAP_EVENT_BLOCK_ISSUE,
	KUTAP_EVENT_BLOCK_COMPLETE,
	KUTAP_EVENT_DIRTY, /* a sample that stands for `code` KiB dirtied on device `value` */
	KUTAP_EVENT_DIRTY_THROTTLE, /* thread is about to sleep for dirtying device `value` */
	/* These two have a cgroup's id as detail, and an enum kutap_memory_limit as code. */
	KUTAP_EVENT_MEMORY_HIGH, /* thread is about to sleep, since that cgroup is over the limit */
	KUTAP_EVENT_RECLAIM_LIMIT, /* the reclaim that thread now enters is for that limit */
	/* code: enum kutap_kernel_lock_type; name: its symbol, or empty; detail: a hash for it */
	KUTAP_EVENT_KERNEL_LOCK, /* thread is about to sleep on it */
	KUTAP_EVENT_SIGNAL, /* thread sends signal `code` to stop or continue process `value` */
	/* In a trace without SYSCALL_ENTER: before a switch out, wakeup or RESOURCE, and at samples. */
	KUTAP_EVENT_CALL, /* thread is in system call `code` at this instant */
};

enum kutap_thread_state {
	KUTAP_STATE_RUNNABLE,
	KUTAP_STATE_SLEEPING,
	KUTAP_STATE_BLOCKED, /* uninterruptible */
	KUTAP_STATE_IO, /* uninterruptible, for block I/O */
	KUTAP_STATE_STOPPED,
	KUTAP_STATE_DEAD,
	KUTAP_STATE_PARKED, /* a kernel thread with nothing to do */
	KUTAP_STATE_UNKNOWN,
};

enum kutap_rpc_step {
	KUTAP_RPC_BEGIN, /* work on the request starts */
	KUTAP_RPC_RESPONSE, /* work on the response starts */
	KUTAP_RPC_SWITCH, /* the thread turns to this RPC, or with id 0 to none */
	KUTAP_RPC_END,
};

enum kutap_lock_step {
	KUTAP_LOCK_CONTENDED,
	KUTAP_LOCK_ACQUIRED,
	KUTAP_LOCK_RELEASED,
};

enum kutap_direction {
	KUTAP_DIRECTION_IN, /* received, or put on a queue */
	KUTAP_DIRECTION_OUT, /* sent, or taken off a queue */
};

/* Flags of events and spans. */
#define KUTAP_FLAG_ESTIMATED 0x1 /* its time or kind was worked out, not observed */
#define KUTAP_FLAG_COMPAT 0x2 /* a 32-bit system call */
#define KUTAP_FLAG_VECTOR 0x4 /* the code is a CPU vector, not a device's irq */
#define KUTAP_FLAG_USER 0x8 /* a fault or sample in user code */
#define KUTAP_FLAG_WRITE 0x10 /* a fault on writing, or block I/O that writes */
#define KUTAP_FLAG_MAJOR 0x20 /* on the end of a fault that needed I/O */
#define KUTAP_FLAG_INTERRUPT 0x40 /* a wakeup by an interrupt, not by the thread it landed on */
#define KUTAP_FLAG_NUMBER 0x80 /* a mark with a value; it opens no interval */
#define KUTAP_FLAG_HAS_ARG 0x100 /* these four say which members of a span are set */
#define KUTAP_FLAG_HAS_RESULT 0x200
#define KUTAP_FLAG_HAS_IPC 0x400
#define KUTAP_FLAG_HAS_LLC 0x800
#define KUTAP_FLAG_NO_RESULT 0x1000 /* the exit, or last span, of a call such as rt_sigreturn */
#define KUTAP_FLAG_REFUSED 0x2000 /* a failed exit with no entry: seccomp or ptrace refused it */
#define KUTAP_FLAG_LISTED 0x4000 /* a wait known from the recorder's list of threads, not events */
#define KUTAP_FLAG_UNDIVIDED 0x8000 /* a USER span that may hold calls, faults and softirqs too */

/* Its name and data are valid until the next call on the cursor, or the callback's return. */
struct kutap_event {
	int64_t time_ns;
	const char *name;
	const struct kutap_thread *thread; /* running on the CPU; never NULL */
	const struct kutap_thread *other; /* or NULL */
	int64_t value;
	uint64_t detail;
	const void *data;
	uint32_t data_bytes;
	uint32_t type; /* enum kutap_event_type */
	uint32_t cpu;
	uint32_t code;
	uint32_t flags;
	uint32_t reserved;
};

enum kutap_span_kind {
	KUTAP_SPAN_USER, /* named after the thread */
	KUTAP_SPAN_KERNEL, /* a kernel thread, likewise */
	KUTAP_SPAN_SYSCALL,
	KUTAP_SPAN_FAULT,
	KUTAP_SPAN_IRQ,
	KUTAP_SPAN_SOFTIRQ,
	KUTAP_SPAN_SCHED,
	KUTAP_SPAN_IDLE,
	KUTAP_SPAN_LOST, /* result: how many events, where that is known */
	KUTAP_SPAN_UNRECORDED,
	KUTAP_SPAN_WAIT, /* code: enum kutap_wait_reason, which also gives the name */
};

/* All but CPU, STOPPED and LOST are inferred, from the thread's call and from what woke it. */
enum kutap_wait_reason {
	KUTAP_WAIT_UNKNOWN,
	KUTAP_WAIT_CPU, /* runnable */
	KUTAP_WAIT_LOCK,
	KUTAP_WAIT_DISK,
	KUTAP_WAIT_NETWORK,
	KUTAP_WAIT_PIPE, /* or a local socket, terminal or eventfd */
	KUTAP_WAIT_TIMER,
	KUTAP_WAIT_MEMORY,
	KUTAP_WAIT_CHILD,
	KUTAP_WAIT_WORK, /* a kernel thread with nothing to do */
	KUTAP_WAIT_STOPPED,
	KUTAP_WAIT_LOST, /* it was running when its CPU's events stopped */
};

#define KUTAP_NO_CPU UINT32_MAX

/*
 * A call that is interrupted or sleeps is several spans. Those before it first leaves the CPU
 * have its arg, and the last has its result. Pointers are valid until the trace is closed, and
 * equal names are the same pointer.
 */
struct kutap_span {
	int64_t start_ns;
	int64_t dur_ns; /* above zero */
	const char *name;
	const struct kutap_thread *thread; /* never NULL; the idle thread if LOST or UNRECORDED */
	int64_t result;
	uint64_t rpc_id; /* that the thread was working on, or 0 */
	uint32_t kind; /* enum kutap_span_kind */
	uint32_t cpu; /* KUTAP_NO_CPU for a wait */
	uint32_t code; /* as in the event that began it */
	uint32_t flags;
	uint32_t arg;
	uint32_t ipc_milli; /* instructions in a thousand cycles */
	uint32_t llc_misses;

	/* Waits only. A wakeup ends one wait and begins a wait for a CPU; both name the waker. */
	uint32_t waker_cpu; /* KUTAP_NO_CPU if no wakeup was seen */
	const struct kutap_thread *waker; /* NULL if none was seen, or it was an interrupt */
	const char *waker_name; /* that interrupt, or what the waker was in; or NULL */
	const char *call_name; /* the system call or fault that the thread waits in, or NULL */
	const char
		*wait_channel; /* the kernel function that it was listed as sleeping in, or NULL */
};

/*
 * Part of a trace. Within a list any item may match. If any of the six lists of threads is
 * given, a thread must match one of them; an event is kept if either of its threads does.
 * Waits are on no CPU, so a list of CPUs alone leaves them out. A thread that is idle throughout
 * the trace has a wait only if the selection names it.
 */
struct kutap_selection {
	size_t size;
	int64_t from_ns;
	int64_t to_ns; /* 0 for the end */
	const uint32_t *cpus;
	size_t cpu_count;
	const uint32_t *tids;
	size_t tid_count;
	const uint32_t *pids;
	size_t pid_count;
	const char *const *comms; /* shell patterns for the name of a thread or its process */
	size_t comm_count;
	const char *const *cgroups; /* paths, each with its descendants */
	size_t cgroup_count;
	/* Only for requests, their statistics and their explanation: the TCP ports of services. */
	const uint32_t *ports;
	size_t port_count;
	/* Shell patterns for [NAMESPACE/]POD. A pod also has its name without a generated suffix. */
	const char *const *pods;
	size_t pod_count;
	/* Likewise [[NAMESPACE/]POD/]NAME, or the start of an id. With `pods`, only theirs match. */
	const char *const *containers;
	size_t container_count;
};

/*
 * A window normally costs in proportion to its size. Its CPU spans are exact, but waits that
 * cross its edges may lack their reason, threads that do nothing in it are left out, and RPCs
 * begun before it are not known. WHOLE_TRACE reads everything to get those right.
 */
#define KUTAP_CURSOR_WHOLE_TRACE 0x1
/* Faster: keeps order only within each CPU, and gives neither waits nor RPC ids. */
#define KUTAP_CURSOR_ANY_ORDER 0x2

#define KUTAP_BIT(n) (UINT64_C(1) << (n))

struct kutap_cursor_options {
	size_t size;
	const struct kutap_selection *selection; /* copied */
	uint64_t event_types; /* KUTAP_BIT() of each that is wanted; 0 for all */
	uint64_t span_kinds; /* likewise */
	uint64_t flags;
};

/* A trace may have several cursors. Each is read by just one of the three calls below. */
KUTAP_API int kutap_cursor_open(struct kutap_trace *trace,
				const struct kutap_cursor_options *options,
				struct kutap_cursor **cursor, struct kutap_error *error);
KUTAP_API void kutap_cursor_close(struct kutap_cursor *cursor);

/* For looking up names. A live cursor's trace is its recorder's: neither read nor close it. */
KUTAP_API const struct kutap_trace *kutap_cursor_trace(const struct kutap_cursor *cursor);

/*
 * Fill the caller's array, whose elements have the given size, and return how many were filled:
 * 0 at the end. Events come in order of time. Spans come clipped to the window, as each ends.
 */
KUTAP_API int kutap_cursor_read_events(struct kutap_cursor *cursor, struct kutap_event *events,
				       size_t capacity, size_t event_size,
				       struct kutap_error *error);
KUTAP_API int kutap_cursor_read_spans(struct kutap_cursor *cursor, struct kutap_span *spans,
				      size_t capacity, size_t span_size, struct kutap_error *error);

/* A nonzero result ends the visit, which returns it. */
typedef int kutap_event_fn(const struct kutap_event *event, void *context);
typedef int kutap_span_fn(const struct kutap_span *span, void *context);

/* Gives both in one pass: an event follows the spans that it ends. Either function may be NULL. */
KUTAP_API int kutap_cursor_visit(struct kutap_cursor *cursor, kutap_event_fn *on_event,
				 kutap_span_fn *on_span, void *context, struct kutap_error *error);

/*
 * Gives each CPU's spans in order, as KUTAP_CURSOR_ANY_ORDER does, and the selection may not list
 * threads. If kutap_read_options allows threads, on_span runs in several at once, each CPU's calls
 * all in one. It must not read a thread's index, which is set only as this call returns. After a
 * nonzero result, other CPUs' calls may go on for a moment.
 */
KUTAP_API int kutap_trace_visit_cpus(struct kutap_trace *trace,
				     const struct kutap_selection *selection,
				     kutap_span_fn *on_span, void *context,
				     struct kutap_error *error);

struct kutap_totals {
	size_t size;
	uint64_t events; /* not counting those of type LOST */
	uint64_t lost_events;
	uint64_t threads;
	int64_t lost_ns; /* these three are summed over CPUs */
	int64_t unrecorded_ns;
	int64_t estimated_ns;
	int64_t clock_skew_ns; /* the most by which CPUs' clocks were seen to disagree */
};

/* Reads a selection, or with NULL the whole trace, which finds any damage to its events. */
KUTAP_API int kutap_trace_count(struct kutap_trace *trace, const struct kutap_selection *selection,
				struct kutap_totals *totals, struct kutap_error *error);

/* The names used in JSON, such as "syscall_enter", "user" and "sleeping"; NULL past the last. */
KUTAP_API const char *kutap_event_type_name(uint32_t type);
KUTAP_API const char *kutap_span_kind_name(uint32_t kind);
KUTAP_API const char *kutap_thread_state_name(uint32_t state);
KUTAP_API const char *kutap_wait_reason_name(uint32_t reason);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Where the time went (stats), and why a thread was slow (explanations).
 *
 * Opening either reads the trace, in memory that does not grow with its length. Close them before
 * the trace. Their strings follow the rules of trace.h.
 */
#ifndef KUTAP_ANALYSIS_H
#define KUTAP_ANALYSIS_H

#include <kutap/cursor.h>
#include <kutap/requests.h>
#include <kutap/stacks.h>

struct kutap_stats;
struct kutap_explanation;

/* Each says what a row is, and what it counts and times. */
enum kutap_table {
	KUTAP_TABLE_CPU, /* time slices of threads on it; total_ns is all its busy time */
	KUTAP_TABLE_PROCESS, /* time slices on a CPU, less the interrupts in them */
	KUTAP_TABLE_THREAD, /* likewise */
	KUTAP_TABLE_CGROUP, /* likewise, without its descendants */
	KUTAP_TABLE_RUNQUEUE, /* a thread's waits for a CPU */
	KUTAP_TABLE_SYSCALL, /* calls, from entry to return */
	KUTAP_TABLE_ERRNO, /* calls of one name that failed in one way */
	KUTAP_TABLE_INTERRUPT, /* runs of an irq or softirq, less what nested in them */
	KUTAP_TABLE_FAULT, /* minor faults, major faults and traps, from entry to return */
	KUTAP_TABLE_MARK, /* intervals with one label */
	KUTAP_TABLE_RPC, /* requests of one method */
	KUTAP_TABLE_SYMBOL, /* PC samples, which have only a count */
	KUTAP_TABLE_SERVICE, /* its requests; or the calls to it, if no request is selected */
	KUTAP_TABLE_WAIT, /* sleeps with one reason, and one detail such as "journal" or none */
	KUTAP_TABLE_RESOURCE, /* sleeps for it; detail: its kind. A file's count for its disk too. */
	/* As the cgroup table, summed over their cgroups. The id is of one of those. */
	KUTAP_TABLE_CONTAINER,
	KUTAP_TABLE_POD,
};

#define KUTAP_ROW_KINDS 16
#define KUTAP_ROW_BUCKETS 64

/* Members that do not apply to a table are zero, or empty strings. */
struct kutap_row {
	const char *name;
	/*
	 * The call that failed; "irq", "vector" or "softirq"; a symbol's process, or "kernel"; the
	 * title of a process, of its first thread or of a kworker.
	 */
	const char *detail;
	/* The row's thread, or one of its process. NULL in other tables. */
	const struct kutap_thread *thread;
	uint64_t id; /* of the CPU, process, thread or cgroup; the errno; the irq */
	uint64_t count;
	uint64_t errors; /* system calls that failed */
	int64_t total_ns;
	int64_t p50_ns; /* these two are exact for a small count, and otherwise within about 3% */
	int64_t p99_ns;
	int64_t max_ns;
	int64_t max_start_ns; /* when the longest began */
	const struct kutap_thread *max_thread; /* whose it was, or NULL */
	int64_t cpu_ns; /* the part of total_ns that was spent on a CPU */
	int64_t runqueue_ns; /* waiting for a CPU, throttled or not */
	int64_t throttled_ns; /* of a cgroup, summed over CPUs as in cpu.stat */
	int64_t steal_ns; /* of a CPU */
	int64_t kind_ns[KUTAP_ROW_KINDS]; /* in tables of time slices: by enum kutap_span_kind */
	/* Element n counts from 2^n ns to below twice that. */
	uint64_t histogram[KUTAP_ROW_BUCKETS];
	/* A service's detail is "server" or "client", and its id is its port. */
	int64_t queued_ns; /* the part of total_ns that its requests lay unaccepted or unread */
	/* These requests are in no other member: their durations would mislead. */
	uint64_t unfinished;
	uint64_t unsure; /* overlapped, in a stream, or not seen whole */
	/* Of the sleeps for a disk, queued_ns passed before it had the I/O, and this is the rest. */
	int64_t device_ns;
	const struct kutap_resource *resource; /* in the table of resources, or NULL */
	const char *container; /* of a service whose name another has too, as "shop/db-0/db" */
};

/* What rows are sorted by, largest first. */
enum kutap_order {
	KUTAP_ORDER_DEFAULT, /* the total; but CPU time for system calls, which mostly sleep */
	KUTAP_ORDER_TOTAL,
	KUTAP_ORDER_CPU,
	KUTAP_ORDER_COUNT,
	KUTAP_ORDER_P99,
	KUTAP_ORDER_MAX,
};

struct kutap_stats_options {
	size_t size;
	const struct kutap_selection *selection;
	uint64_t tables; /* KUTAP_BIT() of each that is wanted; 0 for all */
	uint32_t order; /* enum kutap_order */
	uint32_t reserved;
};

KUTAP_API int kutap_stats_open(struct kutap_trace *trace, const struct kutap_stats_options *options,
			       struct kutap_stats **stats, struct kutap_error *error);
KUTAP_API void kutap_stats_close(struct kutap_stats *stats);

KUTAP_API size_t kutap_stats_row_count(const struct kutap_stats *stats, uint32_t table);

/*
 * NULL past the last. A row is valid until the next call on the stats, and its strings until they
 * are closed.
 */
KUTAP_API const struct kutap_row *kutap_stats_row(struct kutap_stats *stats, uint32_t table,
						  size_t index);
/* All of a table's rows as one, valid for as long. */
KUTAP_API const struct kutap_row *kutap_stats_sum(struct kutap_stats *stats, uint32_t table);

enum kutap_cause {
	KUTAP_CAUSE_UNKNOWN,
	KUTAP_CAUSE_RUNNING, /* name: a long system call, if it was in one */
	KUTAP_CAUSE_CPU_WAIT, /* the culprit, or the interrupt `name`, held the CPU */
	KUTAP_CAUSE_THROTTLED, /* by the quota of the cgroup `name`, or by a real-time limit */
	KUTAP_CAUSE_IRQ,
	KUTAP_CAUSE_SOFTIRQ,
	KUTAP_CAUSE_FAULT, /* name: "minor", "major" or a trap */
	KUTAP_CAUSE_RECLAIM, /* name: "reclaim", "cgroup_reclaim" or "compaction" */
	KUTAP_CAUSE_STEAL,
	KUTAP_CAUSE_LOST, /* events were lost, or not recorded */
	/* Sleeps. The culprit, or the interrupt `name`, ended them. */
	KUTAP_CAUSE_LOCK,
	KUTAP_CAUSE_DISK,
	KUTAP_CAUSE_NETWORK,
	KUTAP_CAUSE_PIPE,
	KUTAP_CAUSE_TIMER,
	KUTAP_CAUSE_MEMORY,
	KUTAP_CAUSE_CHILD,
	KUTAP_CAUSE_IDLE, /* a kernel thread with nothing to do */
	KUTAP_CAUSE_STOPPED, /* if by a freezer, the culprit is who froze it */
	/* No thread's own time: a request lay unaccepted, unread or set aside, or a reply unread. */
	KUTAP_CAUSE_QUEUED,
};

/* Where a request was. */
enum kutap_stage {
	KUTAP_STAGE_NONE, /* with a thread; or it is no request */
	KUTAP_STAGE_ACCEPT_QUEUE,
	KUTAP_STAGE_UNREAD,
	KUTAP_STAGE_REPLY_UNREAD, /* the reply to a call that it made */
	KUTAP_STAGE_CONNECT, /* these two wait for a service that it calls */
	KUTAP_STAGE_REPLY,
	KUTAP_STAGE_NEXT_REQUEST, /* a connection's own thread waits for its client */
	/* In these the server had nothing to do for it. */
	KUTAP_STAGE_SLOW_CLIENT, /* which sends the rest of its request, or takes its reply */
	KUTAP_STAGE_SET_ASIDE, /* an event loop has read it, and gone back to its poll */
	KUTAP_STAGE_IDLE, /* an event loop sleeps in its poll */
};

#define KUTAP_PART_INFERRED 0x1 /* its cause or culprit was worked out, not observed */
#define KUTAP_PART_DELAY 0x2 /* the thread had work to do, and was kept from it */
#define KUTAP_PART_REMAINDER 0x4 /* the root with the time that no other thread accounts for */

/* All the time that one thread spent on one cause with one culprit. */
struct kutap_part {
	int64_t dur_ns;
	/* "waiting for CPU 3 behind backup/812 (/batch.slice)"; in a root, after "flush/4301 was" */
	const char *text;
	const char *note; /* more about its longest stretch, or empty */
	const struct kutap_thread *thread; /* whose time it is */
	const struct kutap_thread *culprit; /* or NULL */
	const char *name; /* the culprit's, or as the cause says; may be empty */
	const char *call_name; /* the system call that it mostly slept in, or empty */
	uint64_t futex; /* the address that it slept on, or 0 */
	uint64_t count; /* how many times */
	int64_t longest_start_ns;
	int64_t longest_ns;
	uint32_t cause; /* enum kutap_cause */
	uint32_t flags;
	uint32_t cpu; /* KUTAP_NO_CPU if none, or several */
	uint32_t reserved;

	/* For sleeps that threads ended: the waker of the longest, its own waker, and so on. */
	const struct kutap_thread *const *wakers;
	size_t waker_count;
	/*
	 * What wakers were doing meanwhile, longest first. If any, they add up to dur_ns exactly,
	 * with the help of a KUTAP_PART_REMAINDER.
	 */
	const struct kutap_part *const *roots;
	size_t root_count;
	const char *wait_channel; /* its wchan in the recorder's list of threads, or empty */
	const struct kutap_resource *resource; /* what it waited for, or NULL */
	const char *peer; /* the client that its thread was serving or waiting for, or empty */
	/*
	 * The waits that lie between this part and its roots, outermost first, such as a call to another
	 * service. Each is the longest wait within the one before, and has no roots of its own.
	 */
	const struct kutap_part *const *hops;
	size_t hop_count;

	/*
	 * Where its thread was, innermost first: in its longest wait or, if it ran, as far as most
	 * samples agree. There are none if that is not known.
	 */
	const struct kutap_frame *const *frames;
	size_t frame_count;
	const struct kutap_frame *const *waker_frames; /* likewise for who ended that wait */
	size_t waker_frame_count;
	const char *code; /* the few of its frames that matter, as "inner < outer"; or empty */
	int64_t from_ns; /* all of its time lies between these */
	int64_t to_ns;
};

enum kutap_stall_kind {
	KUTAP_STALL_THREAD, /* a selected thread, throughout the window */
	KUTAP_STALL_INTERVAL, /* between two marks, or an RPC, as the thread that ended it saw it */
	KUTAP_STALL_FOUND, /* detected: a stretch in which a thread was held up */
	KUTAP_STALL_FIRING, /* what triggered this snapshot */
	KUTAP_STALL_REQUEST, /* the worst of the requests that one cause delayed */
};

/* A thread that a stall held up, or whose requests it did. */
struct kutap_victim {
	const struct kutap_thread *thread;
	int64_t delay_ns; /* summed over its requests, each less the usual time */
};

struct kutap_stall {
	int64_t start_ns;
	int64_t dur_ns;
	int64_t delay_ns; /* the sum of the parts with KUTAP_PART_DELAY */
	const struct kutap_thread *thread;
	const char *title; /* "api/4312 was held up for 81.0 ms of 87.2 ms" */
	const char *verdict; /* the root cause, in a sentence */
	const char *note; /* such as who else stalled alike, or empty */
	const char *label; /* of the interval, or the rule that fired, or empty */
	uint64_t id; /* of the interval */
	uint32_t kind; /* enum kutap_stall_kind */
	uint32_t reserved;

	/* Longest first. They add up to dur_ns exactly. */
	const struct kutap_part *const *parts;
	size_t part_count;
	/* The part, or the root of one, that the verdict names. NULL if dur_ns is 0. */
	const struct kutap_part *root_cause;

	/* For a picture: the window, the stretch to shade, and the victim and then its culprits. */
	int64_t view_from_ns;
	int64_t view_to_ns;
	int64_t shade_from_ns;
	int64_t shade_to_ns;
	const uint32_t *focus_tids;
	size_t focus_count;

	/* Whom to go and look at. NULL if that is not known, or the cause is a device or a limit. */
	const struct kutap_thread *culprit;
	const char *culprit_peer; /* the client that it was serving or waiting for, or empty */
	const struct kutap_victim *const *victims; /* the most delayed first */
	size_t victim_count;
	/* These three are NULL or 0 unless its kind is REQUEST. */
	const struct kutap_request *request;
	uint64_t request_count; /* that the same cause delayed, in all services */
	int64_t usual_ns; /* the service's median; 0 if too few requests show it */

	/* With the title, these two sum it up for a reader who sees nothing else. */
	const char *reason; /* the whole chain of waits, in a sentence */
	const char *advice; /* what to look at or change; empty unless the cause is known */
	/* From the first to the last of the requests that it stands for; otherwise its own times. */
	int64_t incident_from_ns;
	int64_t incident_to_ns;
};

/*
 * With a label: its slowest intervals, among those that the selection's threads ended.
 * With a request's id: that request.
 * With a list of ids: each of those requests that the trace has, in the list's order.
 * Otherwise, if the selection has ports: the stalled requests to them.
 * Otherwise, if it names threads: each of them, the most delayed first.
 * Otherwise: what fired, if anything did, then stalled requests, and then the worst stalls of
 * threads on the selected CPUs.
 */
struct kutap_explanation_options {
	size_t size;
	const struct kutap_selection *selection;
	const char *label; /* of a mark, or an RPC method */
	size_t max_stalls; /* 0: ten of the worst stalls, every thread, or 50,000 intervals */
	int64_t min_delay_ns; /* that makes a stall worth finding; 0: 10 ms */
	uint64_t request_id;
	const uint64_t *request_ids; /* at most 4,096 */
	size_t request_id_count;
	size_t max_steps; /* in a path, which may have 4 in any case; 0: 40 */
};

/* -ENOENT if no interval has the label, no request has the id or port, or no thread is selected. */
KUTAP_API int kutap_explanation_open(struct kutap_trace *trace,
				     const struct kutap_explanation_options *options,
				     struct kutap_explanation **explanation,
				     struct kutap_error *error);
KUTAP_API void kutap_explanation_close(struct kutap_explanation *explanation);

/* A sentence or two on what was looked for and found. Valid until the explanation is closed. */
KUTAP_API const char *kutap_explanation_summary(const struct kutap_explanation *explanation);

/* The facts behind the summary. They are zero with a label, or if threads were selected. */
struct kutap_explanation_totals {
	uint64_t requests;
	uint64_t stalled_requests;
	uint64_t stalled_threads;
	const char *services; /* a sentence on how long requests usually took, or empty */
	uint32_t has_doubts; /* some slow request could be neither explained nor cleared */
	uint32_t reserved;
	/* Requests, or threads if there are none, that were slow only for waiting behind kutap. */
	uint64_t behind_recorder;
};

/* Valid until the explanation is closed. */
KUTAP_API const struct kutap_explanation_totals *
kutap_explanation_totals(const struct kutap_explanation *explanation);

/* What could not be told, a sentence or two each, or NULL past the last. Valid for as long. */
KUTAP_API const char *kutap_explanation_note(const struct kutap_explanation *explanation,
					     size_t index);

/*
 * Both return 1 with a stall, or 0 if there is none: past the last, or no median without a label.
 * Stalls are put into words on demand, so each is valid until the next call of the same function.
 */
KUTAP_API int kutap_explanation_stall(struct kutap_explanation *explanation, size_t index,
				      const struct kutap_stall **stall, struct kutap_error *error);
KUTAP_API int kutap_explanation_median(struct kutap_explanation *explanation,
				       const struct kutap_stall **stall, struct kutap_error *error);

#define KUTAP_PATH_INFERRED 0x1 /* these two as in a part */
#define KUTAP_PATH_DELAY 0x2
#define KUTAP_PATH_MIXED 0x4 /* many short steps as one, described by the largest or the root */
#define KUTAP_PATH_ROOT_CAUSE 0x8 /* it is time of the stall's root cause */
#define KUTAP_PATH_LEADS_TO_ROOT 0x10 /* such a step lies within it */

/* A stretch of a path. The deeper steps that follow a wait tell what went on during it. */
struct kutap_path_step {
	int64_t start_ns;
	int64_t dur_ns;
	const char *text; /* "unread in a socket of redis-server :6379", or "running" */
	const char *code; /* as in a part */
	const char *service; /* whose queue it lay in, or that it called; or empty */
	const char *peer; /* as in a part */
	const struct kutap_thread *thread; /* whose time it is; in a queue, who was to read it */
	const struct kutap_thread *culprit; /* whom it points to, or NULL */
	const struct kutap_resource *resource; /* or NULL */
	const struct kutap_frame *const *frames;
	size_t frame_count;
	uint64_t count; /* how many times it happened in this stretch */
	uint32_t depth;
	uint32_t cause; /* enum kutap_cause */
	uint32_t stage; /* enum kutap_stage */
	uint32_t flags;
};

/* A stall in order of time. */
struct kutap_path {
	const struct kutap_stall *stall;
	/*
	 * By start, each before those within it. Those of depth 0 tile the stall. Deeper ones do not
	 * overlap their siblings, and leave gaps where no other thread accounts for a wait.
	 */
	const struct kutap_path_step *const *steps;
	size_t step_count;
	const struct kutap_path_step *root_cause; /* with most of the root cause's time, or NULL */
};

/*
 * The path of the stall with that index; and that of a usual request of the same service, or of
 * the median interval. They return 1, or 0 if there is none. Each is valid until the next call of
 * the same function. The first call reads the trace again, once for all stalls.
 */
KUTAP_API int kutap_explanation_path(struct kutap_explanation *explanation, size_t index,
				     const struct kutap_path **path, struct kutap_error *error);
KUTAP_API int kutap_explanation_usual_path(struct kutap_explanation *explanation, size_t index,
					   const struct kutap_path **path,
					   struct kutap_error *error);

/* The names used in JSON, such as "runqueue", "cpu_wait" and "found"; NULL past the last. */
KUTAP_API const char *kutap_table_name(uint32_t table);
KUTAP_API const char *kutap_cause_name(uint32_t cause);
KUTAP_API const char *kutap_stage_name(uint32_t stage);
KUTAP_API const char *kutap_stall_kind_name(uint32_t kind);

#endif

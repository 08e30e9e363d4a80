/* SPDX-License-Identifier: MIT */
/*
 * A pass that splits each thread's time into segments, each with a cause, and finds bursts of
 * delay. With `flush` set it also keeps each thread's and CPU's history, to look up culprits in.
 */
#ifndef KT_TIMELINE_H
#define KT_TIMELINE_H

#include "analyze/cgroups.h"
#include "analyze/explain/bursts.h"
#include "analyze/explain/transfers.h"
#include "model/pass.h"
#include "model/syscalls.h"

#define KT_MAX_MOVES 4
#define KT_MAX_RETRIERS 64
#define KT_NO_ARGUMENT UINT32_MAX

struct kt_first_sleep;
struct kt_target;

/* A futex sleep may be an idle thread's. It proves to be a lock wait if the thread then unlocks. */
struct kt_maybe_lock {
	struct kt_bursts bursts; /* what the thread's would be if it is a lock */
	int64_t end_ns;
	uint16_t address;
	bool pending;
};

/* A thread's latest sleep, from which to infer the cause of an unfinished one. */
struct kt_last_sleep {
	const char *call_name;
	int64_t longest_ns; /* among consecutive sleeps of this kind */
	uint32_t argument;
	uint8_t state;
	uint8_t cause;
};

/* A thread's latest sleep and, if that timed out, the run of such sleeps that it ends. */
struct kt_retries {
	const char *call_name; /* NULL unless it timed out */
	int64_t began_ns;
	int64_t end_ns;
	int64_t longest_ns;
	int64_t slept_ns;
	int64_t work_ns; /* between the tries */
	uint64_t futex;
	const struct kutap_thread *releaser; /* who may have released that since, or NULL */
	uint64_t count; /* of timeouts */
	uint64_t transfer_count; /* the thread's, by then */
};

/* A thread's latest run of samples in one system call. */
struct kt_sampled_call {
	const char *name;
	int64_t first_ns;
	int64_t last_ns;
	uint64_t transfer_count; /* the thread's, by then */
	uint32_t count;
};

/* The timeline's state for one thread. */
struct kt_task {
	const struct kutap_thread *thread;
	struct kt_history history;
	int64_t end_ns; /* of its last segment */
	struct kt_target *targets; /* sorted by start */
	uint64_t flushed; /* segments before this number are in the targets' breakdowns */
	/* Segments from this number on may still be named or relabelled, so are not flushed yet. */
	uint64_t unsettled;
	int64_t io_queued_ns; /* of its latest sleep, as in struct kt_wait */
	bool slept_in_call; /* its current system call */
	struct kt_retries retries;

	struct kt_history transfers; /* of struct kt_socket_io */
	const struct kt_connection *served; /* the accepted connection that it used last */
	bool is_event_loop; /* it has gone back and forth between accepted connections */

	/* When each of these began, or KT_NEVER. */
	int64_t call_ns;
	int64_t fault_ns;
	int64_t reclaim_ns;
	int64_t submit_ns; /* io_submit() */
	int64_t fork_ns;
	int64_t launched_ns; /* the fork of a process, or an exec */
	const char *reclaim_name;
	const struct kutap_resource *reclaim_limit; /* the cgroup that it reclaims for, or NULL */
	const struct kutap_thread *freezer; /* who froze it, or NULL if unknown */

	uint64_t futex; /* that it is about to sleep on */
	uint32_t argument; /* of its current system call, or KT_NO_ARGUMENT */
	uint8_t futex_operation;
	bool futex_slept;
	bool start_unseen; /* its latest wait is known only from the recorder's thread list */
	bool is_frozen; /* its next sleep is in a freezer */
	bool serves_interrupts;
	bool on_selected_cpu;
	bool is_target;
	bool is_peeked; /* its latest wait is still under way, and will be taken back */
	bool is_watched; /* this and the next are for on_segment */
	int64_t summed_ns;
	uint8_t prev_state;
	uint16_t cpu; /* that it is on or queued for */
	uint8_t move_count;
	uint16_t moved_from[KT_MAX_MOVES];
	int64_t moved_ns[KT_MAX_MOVES];

	struct kt_bursts bursts;
	struct kt_maybe_lock *maybe_lock;
	struct kt_first_sleep *first_sleep;
	struct kt_last_sleep last_sleep;
	struct kt_sampled_call sampled_call;
};

/* Each in all, so far. */
struct kt_cpu_times {
	int64_t busy_ns;
	int64_t idle_ns;
	int64_t interrupt_ns;
	int64_t steal_ns;
};

struct kt_timeline_cpu {
	struct kt_history history;
	struct kt_history gaps;
	const struct kutap_thread *thread;
	struct kt_task *task; /* NULL for the idle thread */
	const struct kutap_thread *running; /* `thread` while extend_running() applies, or NULL */
	int64_t end_ns;
	int64_t gap_until_ns;
	int64_t idle_ns; /* in all, within the selection's window */
	struct kt_cpu_times times;
	int64_t softirq_ns; /* when the latest began */
	int64_t steal_ns; /* when steal time was last reported */
};

struct kt_timeline {
	/* Set by the caller, who zeroes the rest. */
	struct kutap_trace *trace;
	struct kt_selection *selection; /* its window and CPUs limit the bursts */
	struct kt_cgroups *cgroups;
	struct kt_table *locks; /* futexes known to be locks; kept across passes */
	struct kt_syscall_cache *syscalls;
	int64_t min_delay_ns;
	/* Called when a thread appears or changes. May be NULL. */
	void (*on_thread)(struct kt_timeline *timeline, struct kt_task *task);
	/* Must consume the task's segments from `flushed` on. With NULL, no history is kept. */
	void (*flush)(struct kt_timeline *timeline, struct kt_task *task);
	/* These two are needed with `flush`, and kept across passes. */
	struct kt_connections *connections;
	struct kt_resources *resources;
	/* Called at the first event from alarm_ns on, with all histories up to date. May be NULL. */
	void (*on_alarm)(struct kt_timeline *timeline, int64_t now_ns);
	int64_t alarm_ns;
	int result; /* which on_alarm may set, to make kt_timeline_run() return it */
	/* These four may be NULL. The first two get the timeline as their context. */
	kt_request_fn *on_request;
	kt_interval_fn *on_interval;
	void (*on_transfer)(struct kt_timeline *timeline, struct kt_connection *connection,
			    const struct kt_transfer *transfer);
	void (*on_segment)(struct kt_timeline *timeline, struct kt_task *task);
	size_t history_bytes; /* 0 for the default */
	int64_t peek_ns; /* during an alarm: its time, if waits may be peeked at; else 0 */

	struct kt_pass pass;
	struct kt_task **tasks; /* by thread index */
	size_t task_capacity;
	struct kt_timeline_cpu *cpus;
	size_t cpu_count;
	struct kutap_span cpu_wait; /* held until the switch that tells its CPU */
	struct kt_table freezers; /* who last froze each cgroup */
	struct kt_table aio_contexts;
	struct kt_task *retriers[KT_MAX_RETRIERS]; /* the latest to begin retrying on a futex */
	size_t retrier_count;
	struct kt_task *peeked; /* as they were */
	size_t peeked_count;
	size_t peeked_capacity;
	uint64_t forgot_at; /* segment_count, when dead threads were last looked for */
	uint64_t lost_events;
	size_t free_bytes;
	size_t free_transfer_bytes;
	uint64_t segment_count;
	int64_t duration_ns; /* of the trace */
	int64_t gap_ns;
	bool sees_migrations;
	bool is_settled;
	bool has_finished;
	bool out_of_memory;
};

/* Runs the pass. The tasks stay valid until kt_timeline_free(). */
int kt_timeline_read(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error);
/* The same in steps. Running again goes on after -EAGAIN, or an alarm's result. */
int kt_timeline_open(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error);
int kt_timeline_run(struct kt_timeline *timeline, struct kutap_error *error);
/* Once the pass has ended: adds the waits that were held back. */
void kt_timeline_settle(struct kt_timeline *timeline);
/* Frees the histories of threads that exited long ago, for the use of new ones. */
void kt_timeline_forget_dead(struct kt_timeline *timeline, int64_t now_ns);
void kt_timeline_free(struct kt_timeline *timeline);

/* peek.c. With peek_ns set, adds the wait that a thread with a task is still in, until undone. */
void kt_timeline_peek(struct kt_timeline *timeline, const struct kutap_thread *thread);
void kt_timeline_undo_peeks(struct kt_timeline *timeline);

static inline struct kt_task *kt_timeline_task(const struct kt_timeline *timeline,
					       const struct kutap_thread *thread)
{
	return thread->index < timeline->task_capacity ? timeline->tasks[thread->index] : NULL;
}

static inline uint32_t kt_call_traits(const struct kt_timeline *timeline, const char *name)
{
	return kt_syscall_cached_traits(timeline->syscalls, name);
}

static inline bool kt_is_poll_sleep(const struct kt_timeline *timeline,
				    const struct kt_segment *segment)
{
	return segment->flags & KT_SEGMENT_ASLEEP && segment->cause != KUTAP_CAUSE_STOPPED &&
	       kt_call_traits(timeline, segment->call_name) & KT_SYSCALL_POLL;
}

bool kt_futex_is_lock(const struct kt_table *locks, const struct kutap_thread *thread,
		      uint64_t futex);

/* Shared by timeline.c (time on a CPU) and off_cpu.c (sleeps and waits for a CPU). */
struct kt_task *kt_timeline_get_task(struct kt_timeline *timeline,
				     const struct kutap_thread *thread);
void kt_timeline_add(struct kt_timeline *timeline, struct kt_task *task,
		     struct kt_segment *segment);
/* Adds the CPU's still open span, up to time_ns. */
void kt_timeline_sync_cpu(struct kt_timeline *timeline, uint32_t cpu, int64_t time_ns);
void kt_timeline_sleep(struct kt_timeline *timeline, const struct kutap_span *span);
/* Ends timeline->cpu_wait on this CPU, which is KUTAP_NO_CPU if unknown. */
void kt_timeline_end_cpu_wait(struct kt_timeline *timeline, uint32_t cpu);
/* Flushes the segments that will not change any more. */
void kt_timeline_flush(struct kt_timeline *timeline, struct kt_task *task);
/* The pass's on_wait. It gives a sleep's segments the resource that was named afterwards. */
int kt_timeline_name_sleep(const struct kt_wait *wait, void *timeline);

/* retries.c. Call it before adding a sleep: it makes the timeouts that led up to it part of it. */
void kt_retries_join(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *sleep);

/* sampled_calls.c. Takes CALL events. */
void kt_sampled_call_add(struct kt_timeline *timeline, struct kt_task *task,
			 const struct kutap_event *event);

/* freezer.c. Takes FREEZE and FROZEN events, and names the culprit of a frozen sleep. */
void kt_freezer_add_event(struct kt_timeline *timeline, struct kt_task *task,
			  const struct kutap_event *event);
void kt_freezer_blame(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *sleep);

/*
 * aio.c counts the requests in flight in each Linux AIO context. A sleep in io_getevents() is a disk
 * wait only while there are some: a database's I/O threads spend their idle time in it too.
 */
void kt_aio_add_call(struct kt_timeline *timeline, struct kt_task *task,
		     const struct kutap_span *span, uint32_t traits);
/* In a trace without system calls, a process's block I/O stands for its io_submit(). */
void kt_aio_add_io(struct kt_timeline *timeline, const struct kt_task *task, int64_t time_ns);
/* When a request was first in flight during the sleep; sleep->end_ns if none was. */
int64_t kt_aio_busy_from_ns(struct kt_timeline *timeline, const struct kt_task *task,
			    const struct kt_segment *sleep);

void kt_timeline_migrate(struct kt_timeline *timeline, const struct kutap_event *event);
void kt_timeline_futex_call(struct kt_timeline *timeline, struct kt_task *task,
			    const struct kutap_span *span);
uint8_t kt_cause_of_wait(uint32_t reason);
/* `sleep` must have its waker and the span's cause set. */
void kt_timeline_add_sleep(struct kt_timeline *timeline, struct kt_task *task,
			   struct kt_segment *sleep);
void kt_timeline_add_cpu_wait(struct kt_timeline *timeline, struct kt_task *task,
			      const struct kutap_span *span, uint32_t cpu);

/* partial_sleeps.c. These two return true if they keep the wait for kt_first_sleep_add(). */
bool kt_first_sleep_defer(struct kt_timeline *timeline, struct kt_task *task,
			  const struct kutap_span *span, const struct kt_segment *sleep);
bool kt_first_sleep_defer_cpu_wait(struct kt_timeline *timeline, struct kt_task *task,
				   const struct kutap_span *span, uint32_t cpu);
/* Adds any deferred waits. `span` is the thread's first on a CPU, or NULL if there is none. */
void kt_first_sleep_add(struct kt_timeline *timeline, struct kt_task *task,
			const struct kutap_span *span);
void kt_last_sleep_save(struct kt_task *task, const struct kt_segment *sleep);
/* Gives an unfinished sleep the cause of the one before, if it repeats that. */
void kt_last_sleep_infer(const struct kt_task *task, struct kt_segment *sleep);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * One pass that gives each moment of each thread a cause. It notes where threads were held up and,
 * if asked, remembers the recent past of every thread and CPU, in which a wait's culprits are found.
 */
#ifndef KT_TIMELINE_H
#define KT_TIMELINE_H

#include "analyze/cgroups.h"
#include "analyze/explain/episodes.h"
#include "model/selection.h"

#define KT_MAX_MOVES 4
#define KT_NO_ARGUMENT UINT32_MAX

struct kt_first_sleep;
struct kt_subject;

/* A futex sleep may be a parked thread's. It shows as a lock's when the thread later unlocks. */
struct kt_maybe_lock {
	struct kt_episodes episodes; /* the thread's, were it a lock */
	int64_t end_ns;
	uint16_t address;
	bool pending;
};

/* A thread's latest sleep, to judge one by that the end of the trace cuts. */
struct kt_last_sleep {
	const char *call_name;
	int64_t longest_ns; /* of it and the like ones just before */
	uint32_t argument;
	uint8_t state;
	uint8_t cause;
};

struct kt_track {
	const struct kutap_thread *thread;
	struct kt_ring ring;
	int64_t end_ns; /* of its last segment */
	struct kt_subject *subjects; /* by their start */
	uint64_t settled; /* the segments before this number have been put down to the subjects */

	/* When each of these began, or KT_NEVER. */
	int64_t call_ns;
	int64_t fault_ns;
	int64_t reclaim_ns;
	int64_t submit_ns; /* io_submit() */
	int64_t born_ns;
	int64_t launched_ns; /* as a process, or with a new program */
	const char *reclaim_name;
	const struct kutap_thread *freezer; /* or NULL if that was not seen */

	uint64_t futex; /* that it is about to sleep on */
	uint32_t argument; /* of its current system call, or KT_NO_ARGUMENT */
	uint8_t futex_operation;
	bool futex_slept;
	bool began_unseen; /* its latest wait is known only from the recorder's list */
	bool is_frozen; /* in its coming sleep */
	bool serves_interrupts;
	bool on_selected_cpu;
	bool is_subject;
	uint8_t left_state;
	uint16_t cpu; /* that it is on or queued for */
	uint8_t move_count;
	uint16_t moved_from[KT_MAX_MOVES];
	int64_t moved_ns[KT_MAX_MOVES];

	struct kt_episodes episodes;
	struct kt_maybe_lock *maybe_lock;
	struct kt_first_sleep *first_sleep;
	struct kt_last_sleep last_sleep;
};

struct kt_place {
	struct kt_ring ring;
	struct kt_ring blind;
	const struct kutap_thread *thread;
	struct kt_track *track; /* NULL for the idle thread */
	const struct kutap_thread *running; /* the thread, if its last segment was plain running */
	int64_t end_ns;
	int64_t blind_until_ns;
	int64_t softirq_ns; /* when the latest began */
	int64_t steal_ns; /* when the last was reported */
};

struct kt_timeline {
	/* Set by the caller, who zeroes the rest. */
	struct kutap_trace *trace;
	struct kt_selection *selection; /* its window and CPUs limit the episodes */
	struct kt_cgroups *cgroups;
	struct kt_table *locks; /* the futexes known to be locks; it outlasts a pass */
	int64_t min_delay_ns;
	/* Told of each thread as it appears or changes. May be NULL. */
	void (*meet)(struct kt_timeline *timeline, struct kt_track *track);
	/* Must deal with the track's segments from `settled` on. With NULL, none are remembered. */
	void (*settle)(struct kt_timeline *timeline, struct kt_track *track);

	struct kutap_cursor *cursor;
	struct kt_track **tracks; /* by thread index */
	size_t track_capacity;
	struct kt_place *places; /* by CPU */
	size_t place_count;
	struct kutap_span arriving; /* a wait for a CPU, until the switch that says which */
	struct kt_table freezers; /* who last froze each cgroup */
	const char *futex_name;
	struct kt_table aio_contexts;
	size_t spare_bytes;
	uint64_t segment_count;
	int64_t from_ns;
	int64_t duration_ns; /* of the trace */
	int64_t blind_ns;
	bool sees_migrations;
	bool out_of_memory;
};

/* Reads from from_ns to to_ns. The tracks can then be looked at, until it is freed. */
int kt_timeline_read(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error);
void kt_timeline_free(struct kt_timeline *timeline);

static inline struct kt_track *kt_timeline_track(const struct kt_timeline *timeline,
						 const struct kutap_thread *thread)
{
	return thread->index < timeline->track_capacity ? timeline->tracks[thread->index] : NULL;
}

bool kt_futex_is_lock(const struct kt_table *locks, const struct kutap_thread *thread,
		      uint64_t futex);

/* Between timeline.c, which takes what happens on CPUs, and off_cpu.c. */
struct kt_track *kt_timeline_meet(struct kt_timeline *timeline, const struct kutap_thread *thread);
void kt_timeline_add(struct kt_timeline *timeline, struct kt_track *track,
		     struct kt_segment *segment);
/* Takes what the CPU has done up to now, though the cursor has not ended that span. */
void kt_timeline_catch_up(struct kt_timeline *timeline, uint32_t cpu, int64_t time_ns);
void kt_timeline_sleep(struct kt_timeline *timeline, const struct kutap_span *span);
/* The wait in `arriving` ends on this CPU, or with KUTAP_NO_CPU on none that is known. */
void kt_timeline_arrive(struct kt_timeline *timeline, uint32_t cpu);
/* freezer.c. The first takes a FREEZE or FROZEN event, and the second a sleep of the track's. */
void kt_freezer_take(struct kt_timeline *timeline, struct kt_track *track,
		     const struct kutap_event *event);
void kt_freezer_blame(struct kt_timeline *timeline, struct kt_track *track,
		      struct kt_segment *sleep);

void kt_timeline_migrate(struct kt_timeline *timeline, const struct kutap_event *event);
void kt_timeline_futex_call(struct kt_timeline *timeline, struct kt_track *track,
			    const struct kutap_span *span);
uint8_t kt_cause_of_wait(uint32_t reason);
/* The sleep has its waker, and the cause that the span gave. */
void kt_timeline_add_sleep(struct kt_timeline *timeline, struct kt_track *track,
			   struct kt_segment *sleep);
void kt_timeline_add_cpu_wait(struct kt_timeline *timeline, struct kt_track *track,
			      const struct kutap_span *span, uint32_t cpu);

/* cut_sleeps.c. These two return whether the wait is left for kt_first_sleep_add(). */
bool kt_first_sleep_defer(struct kt_timeline *timeline, struct kt_track *track,
			  const struct kutap_span *span, const struct kt_segment *sleep);
bool kt_first_sleep_defer_cpu_wait(struct kt_timeline *timeline, struct kt_track *track,
				   const struct kutap_span *span, uint32_t cpu);
/* Adds any deferred waits. `span` is the thread's first on a CPU, or NULL if there is none. */
void kt_first_sleep_add(struct kt_timeline *timeline, struct kt_track *track,
			const struct kutap_span *span);
void kt_last_sleep_note(struct kt_track *track, const struct kt_segment *sleep);
/* Gives an unfinished sleep the cause of the one before, if it repeats that. */
void kt_last_sleep_infer(const struct kt_track *track, struct kt_segment *sleep);

#endif

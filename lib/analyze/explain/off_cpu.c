// SPDX-License-Identifier: MIT
/* The timeline's part for sleeps and for waits for a CPU. */
#include <linux/futex.h>
#include <stdlib.h>

#include "analyze/explain/aio.h"
#include "analyze/explain/timeline.h"
#include "model/cursor.h"

#define MAX_LOCKS 65536
/* A move this soon after a wakeup is the choice of a CPU for it, not a wait on the old one. */
#define PLACEMENT_NS (200 * NS_PER_US)
/* A thread that sleeps again this soon has lost the race for the lock. */
#define RETRY_NS (200 * NS_PER_US)
/* An uninterruptible sleep this long is news, whatever it is for. */
#define HANG_NS NS_PER_S
#define LAUNCH_NS (5 * NS_PER_S)
#define FUTEX_COMMAND(operation) ((operation)&0x7f)
#define LOCK_PI2 13

static const uint8_t causes[] = {
	[KUTAP_WAIT_UNKNOWN] = KUTAP_CAUSE_UNKNOWN, [KUTAP_WAIT_LOCK] = KUTAP_CAUSE_LOCK,
	[KUTAP_WAIT_DISK] = KUTAP_CAUSE_DISK,	    [KUTAP_WAIT_NETWORK] = KUTAP_CAUSE_NETWORK,
	[KUTAP_WAIT_PIPE] = KUTAP_CAUSE_PIPE,	    [KUTAP_WAIT_TIMER] = KUTAP_CAUSE_TIMER,
	[KUTAP_WAIT_MEMORY] = KUTAP_CAUSE_MEMORY,   [KUTAP_WAIT_CHILD] = KUTAP_CAUSE_CHILD,
	[KUTAP_WAIT_WORK] = KUTAP_CAUSE_IDLE,	    [KUTAP_WAIT_STOPPED] = KUTAP_CAUSE_STOPPED,
	[KUTAP_WAIT_LOST] = KUTAP_CAUSE_LOST,
};

uint8_t kt_cause_of_wait(uint32_t reason)
{
	return reason < ARRAY_SIZE(causes) ? causes[reason] : KUTAP_CAUSE_UNKNOWN;
}

/* A call's argument has only 16 bits, so they are all that an unlock can be told by. */
static uint64_t lock_hash(const struct kutap_thread *thread, uint16_t address)
{
	return kt_mix(0, (uint64_t)thread->pid << 16 | address);
}

/* The hash is one to one, so it is all that needs keeping. */
static bool any_lock(const void *item, const void *key)
{
	return true;
}

bool kt_futex_is_lock(const struct kt_table *locks, const struct kutap_thread *thread,
		      uint64_t futex)
{
	return futex && kt_table_find(locks, lock_hash(thread, futex), any_lock, NULL);
}

static void learn_lock(struct kt_timeline *timeline, struct kt_track *track)
{
	struct kt_table *locks = timeline->locks;
	uint64_t hash = lock_hash(track->thread, track->maybe_lock->address);

	track->episodes = track->maybe_lock->episodes;
	track->maybe_lock->pending = false;
	if (locks->count < MAX_LOCKS && !kt_table_find(locks, hash, any_lock, NULL) &&
	    !kt_table_add(locks, hash, locks))
		timeline->out_of_memory = true;
}

void kt_timeline_futex_call(struct kt_timeline *timeline, struct kt_track *track,
			    const struct kutap_span *span)
{
	const struct kt_maybe_lock *maybe = track->maybe_lock;

	if (!(span->flags & KUTAP_FLAG_HAS_RESULT))
		return;
	/* Whoever had to wait for a mutex wakes the next in line as it unlocks. */
	if (maybe && maybe->pending && maybe->address == track->argument && !track->futex_slept &&
	    span->result >= 0)
		learn_lock(timeline, track);
	track->futex_slept = false;
	track->futex = 0;
}

static void suspect_lock(struct kt_timeline *timeline, struct kt_track *track,
			 const struct kt_segment *sleep)
{
	const struct kt_selection *selection = timeline->selection;
	int64_t start_ns = MAX(MAX(sleep->start_ns, track->end_ns), selection->from_ns);
	int64_t end_ns = MIN(sleep->end_ns, selection->to_ns);
	struct kt_maybe_lock *maybe = track->maybe_lock ?: calloc(1, sizeof(*maybe));

	track->maybe_lock = maybe;
	if (!maybe) {
		timeline->out_of_memory = true;
		return;
	}
	if (!maybe->pending || maybe->address != (uint16_t)sleep->futex ||
	    sleep->start_ns - MAX(maybe->end_ns, maybe->episodes.open.end_ns) > RETRY_NS)
		maybe->episodes = track->episodes;
	maybe->pending = true;
	maybe->address = sleep->futex;
	maybe->end_ns = sleep->end_ns;
	if (start_ns < end_ns && kt_selection_has_cpu(selection, sleep->cpu))
		kt_episodes_add(&maybe->episodes, start_ns, end_ns, timeline->min_delay_ns);
}

/* Idle threads park on futexes too, so a sleep on one is a delay only with some evidence. */
static bool is_contended(const struct kt_timeline *timeline, const struct kt_track *track,
			 const struct kt_segment *sleep)
{
	const struct kt_track *waker =
		sleep->other ? kt_timeline_track(timeline, sleep->other) : NULL;
	int command = track->futex ? FUTEX_COMMAND(track->futex_operation) : -1;

	if (command == FUTEX_LOCK_PI || command == LOCK_PI2 ||
	    kt_futex_is_lock(timeline->locks, track->thread, sleep->futex))
		return true;
	/* The C library's condition variables, semaphores and joins use another operation. */
	return command == FUTEX_WAIT && waker &&
	       kt_episodes_fill(&waker->episodes, sleep->start_ns, sleep->end_ns);
}

static void take_futex_sleep(struct kt_timeline *timeline, struct kt_track *track,
			     struct kt_segment *sleep)
{
	sleep->futex = track->futex ?: KT_FUTEX_PARTIAL | (uint16_t)track->argument;
	if (track->futex)
		sleep->flags &= ~KT_SEGMENT_INFERRED;
	if (is_contended(timeline, track, sleep))
		sleep->flags |= KT_SEGMENT_DELAY;
	else
		suspect_lock(timeline, track, sleep);
}

static void find_waker(struct kt_timeline *timeline, const struct kutap_span *span,
		       struct kt_segment *sleep)
{
	const struct kt_cpu *cpu;

	if (span->waker_cpu >= timeline->place_count)
		return;
	if (timeline->settle)
		kt_timeline_catch_up(timeline, span->waker_cpu, sleep->end_ns);
	if (span->waker && span->waker->tid) {
		sleep->other = span->waker;
		return;
	}
	if (span->waker)
		return;
	sleep->name = span->waker_name;
	/* A softirq that was left to a thread is late by however long that waited. */
	cpu = timeline->cursor->cpus[span->waker_cpu];
	if (cpu && kt_stack_top(&cpu->stack) == KT_LEVEL_SOFTIRQ &&
	    kt_serves_interrupts(cpu->thread)) {
		sleep->other = cpu->thread;
		sleep->flags |= KT_SEGMENT_BY_HELPER;
	}
}

static void take_memory_sleep(struct kt_track *track, struct kt_segment *sleep, bool seen)
{
	bool reclaiming = track->reclaim_ns != KT_NEVER;
	int64_t began_ns = reclaiming ? track->reclaim_ns : track->fault_ns;

	sleep->cause = reclaiming ? KUTAP_CAUSE_RECLAIM : KUTAP_CAUSE_FAULT;
	sleep->name = reclaiming			    ? track->reclaim_name
		      : track->left_state == KUTAP_STATE_IO ? kt_major_fault
							    : kt_minor_fault;
	sleep->call_name = NULL;
	if (began_ns != KT_NEVER)
		sleep->began_ns = began_ns;
	if (!(track->thread->flags & KUTAP_THREAD_KERNEL))
		sleep->flags |= KT_SEGMENT_DELAY;
	if (seen)
		sleep->flags &= ~KT_SEGMENT_INFERRED;
}

static void classify_sleep(struct kt_timeline *timeline, struct kt_track *track,
			   struct kt_segment *sleep)
{
	const char *page_fault = timeline->trace->names.traps[KUTAP_ENTRY_FAULT & 0xff];
	bool for_io = track->left_state == KUTAP_STATE_IO;
	bool blocked = for_io || track->left_state == KUTAP_STATE_BLOCKED;
	bool user = !(track->thread->flags & KUTAP_THREAD_KERNEL);

	if (track->reclaim_ns != KT_NEVER)
		return take_memory_sleep(track, sleep, true);
	/* Not every source sees a fault end, but little else does I/O outside a system call. */
	if (sleep->call_name == page_fault ||
	    (user && !sleep->call_name && (for_io || (blocked && track->fault_ns != KT_NEVER))))
		return take_memory_sleep(track, sleep, false);
	if (!blocked)
		track->fault_ns = KT_NEVER;
	if (sleep->call_name == timeline->futex_name || track->futex) {
		track->futex_slept = true;
		if (!blocked && sleep->cause == KUTAP_CAUSE_LOCK)
			return take_futex_sleep(timeline, track, sleep);
	}
	if (for_io || sleep->cause == KUTAP_CAUSE_STOPPED ||
	    (sleep->cause == KUTAP_CAUSE_TIMER && sleep->call_name &&
	     strstr(sleep->call_name, "nanosleep")))
		sleep->flags &= ~KT_SEGMENT_INFERRED;
	if (user && (blocked || sleep->cause == KUTAP_CAUSE_DISK) &&
	    sleep->cause != KUTAP_CAUSE_CHILD && sleep->cause != KUTAP_CAUSE_TIMER)
		sleep->flags |= KT_SEGMENT_DELAY;
	/* Writeback and journal threads wait for the disk all day. Who waits for them is found. */
	else if (sleep->cause == KUTAP_CAUSE_DISK)
		sleep->flags |= KT_SEGMENT_DELAY | KT_SEGMENT_ROUTINE;
}

static bool is_lookup(const char *call)
{
	return !strncmp(call, "open", strlen("open")) || strstr(call, "stat") ||
	       strstr(call, "access") || !strcmp(call, "close");
}

/* Every program blocks a little as it is loaded and as it ends, which nobody is looking for. */
static bool is_routine(const struct kt_track *track, const struct kt_segment *sleep)
{
	const char *call = sleep->call_name ?: "";
	bool vague = track->left_state == KUTAP_STATE_BLOCKED &&
		     (sleep->cause == KUTAP_CAUSE_UNKNOWN || sleep->cause == KUTAP_CAUSE_FAULT);

	if (!vague && sleep->cause != KUTAP_CAUSE_DISK)
		return false;
	if (!strncmp(call, "exit", strlen("exit")) || !strncmp(call, "execve", strlen("execve")))
		return true;
	return track->launched_ns != KT_NEVER && sleep->start_ns - track->launched_ns < LAUNCH_NS &&
	       (vague || is_lookup(call));
}

/* One that was never seen to begin or to end may have gone on for any time. */
static bool is_hang(const struct kt_track *track, const struct kt_segment *sleep)
{
	bool is_endless = sleep->flags & KT_SEGMENT_UNFINISHED && track->began_unseen;

	return (track->left_state == KUTAP_STATE_BLOCKED || track->left_state == KUTAP_STATE_IO) &&
	       !(track->thread->flags & KUTAP_THREAD_KERNEL) && sleep->cause != KUTAP_CAUSE_TIMER &&
	       (is_endless || sleep->end_ns - sleep->start_ns >= HANG_NS);
}

/* No switch has said how the wait began, but the recorder's list of threads does. */
static void take_listed(const struct kt_timeline *timeline, struct kt_track *track,
			const struct kutap_span *span)
{
	const struct kt_listed_thread *listed;

	track->began_unseen = span->flags & KUTAP_FLAG_LISTED;
	if (!track->began_unseen)
		return;
	listed = kt_listed_thread(&timeline->trace->listed, span->thread);
	track->left_state = listed->state;
	track->is_frozen = listed->frozen;
	track->freezer = NULL;
	if (!track->move_count)
		track->cpu = listed->cpu < timeline->place_count ? listed->cpu : KT_SEGMENT_NO_CPU;
}

static void settle(struct kt_timeline *timeline, struct kt_track *track)
{
	if (track->subjects && track->fault_ns == KT_NEVER)
		timeline->settle(timeline, track);
}

/* Adds the time before any request was in flight, and leaves the rest in `sleep`. */
static void split_aio_wait(struct kt_timeline *timeline, struct kt_track *track,
			   struct kt_segment *sleep)
{
	struct kt_segment idle = *sleep;

	idle.end_ns = kt_aio_busy_from_ns(timeline, track, sleep);
	if (idle.end_ns == sleep->end_ns) {
		if (sleep->cause == KUTAP_CAUSE_DISK)
			sleep->cause = KUTAP_CAUSE_UNKNOWN;
		return;
	}
	idle.cause = KUTAP_CAUSE_UNKNOWN;
	idle.name = NULL;
	idle.other = NULL;
	idle.flags &= ~(KT_SEGMENT_BY_HELPER | KT_SEGMENT_UNFINISHED);
	kt_timeline_add(timeline, track, &idle);
	sleep->start_ns = sleep->began_ns = idle.end_ns;
	sleep->cause = KUTAP_CAUSE_DISK;
}

void kt_timeline_add_sleep(struct kt_timeline *timeline, struct kt_track *track,
			   struct kt_segment *sleep)
{
	if (sleep->flags & KT_SEGMENT_UNFINISHED)
		kt_last_sleep_infer(track, sleep);
	if (kt_aio_is_wait(sleep) &&
	    (track->left_state == KUTAP_STATE_SLEEPING || track->left_state == KUTAP_STATE_UNKNOWN))
		split_aio_wait(timeline, track, sleep);
	kt_last_sleep_note(track, sleep);
	classify_sleep(timeline, track, sleep);
	kt_freezer_blame(timeline, track, sleep);
	/* What was frozen before the recording is taken to be paused on purpose. */
	if (is_hang(track, sleep) || (sleep->flags & KT_SEGMENT_FROZEN && !track->began_unseen))
		sleep->flags |= KT_SEGMENT_DELAY;
	else if (is_routine(track, sleep))
		sleep->flags |= KT_SEGMENT_ROUTINE;
	kt_timeline_add(timeline, track, sleep);
	settle(timeline, track);
}

void kt_timeline_sleep(struct kt_timeline *timeline, const struct kutap_span *span)
{
	const struct kt_waits *waits = &timeline->cursor->waits;
	struct kt_track *track = kt_timeline_meet(timeline, span->thread);
	struct kt_segment sleep = {
		.start_ns = span->start_ns,
		.end_ns = span->start_ns + span->dur_ns,
		.began_ns = span->start_ns,
		.call_name = span->call_name,
		.cause = kt_cause_of_wait(span->code),
	};
	bool blind = waits->lost_cpus || waits->blind_until_ns > span->start_ns;

	if (!track)
		return;
	kt_first_sleep_add(timeline, track, NULL);
	take_listed(timeline, track, span);
	sleep.cpu = track->cpu;
	/* It came back without a wakeup, which must have been among the missing events. */
	if (blind && sleep.cause == KUTAP_CAUSE_UNKNOWN && span->waker_cpu == KUTAP_NO_CPU &&
	    !timeline->cursor->ended)
		sleep.cause = KUTAP_CAUSE_LOST;
	if (sleep.cause == KUTAP_CAUSE_LOST) {
		sleep.call_name = NULL;
		track->call_ns = track->fault_ns = track->reclaim_ns = KT_NEVER;
		track->futex = 0;
		track->argument = KT_NO_ARGUMENT;
		kt_timeline_add(timeline, track, &sleep);
		return settle(timeline, track);
	}
	sleep.flags = KT_SEGMENT_ASLEEP | KT_SEGMENT_INFERRED;
	if (timeline->cursor->ended && span->waker_cpu == KUTAP_NO_CPU)
		sleep.flags |= KT_SEGMENT_UNFINISHED;
	if (span->wait_channel || track->began_unseen)
		sleep.flags |= KT_SEGMENT_LISTED;
	find_waker(timeline, span, &sleep);
	if (blind) {
		sleep.flags |= KT_SEGMENT_BLIND;
		kt_timeline_catch_up(timeline, sleep.cpu, sleep.end_ns);
	}
	if (!kt_first_sleep_defer(timeline, track, span, &sleep))
		kt_timeline_add_sleep(timeline, track, &sleep);
}

void kt_timeline_migrate(struct kt_timeline *timeline, const struct kutap_event *event)
{
	struct kt_track *track = kt_timeline_meet(timeline, event->other);
	size_t move;

	timeline->sees_migrations = true;
	if (!track || event->value < 0 || (uint64_t)event->value >= timeline->place_count)
		return;
	if (timeline->settle)
		kt_timeline_catch_up(timeline, track->cpu, event->time_ns);
	/* One too many hides the last move but one, and marks the wait as inferred. */
	move = MIN(track->move_count, KT_MAX_MOVES - 1);
	track->move_count = MIN(track->move_count, KT_MAX_MOVES) + 1;
	track->moved_ns[move] = event->time_ns;
	track->moved_from[move] = track->cpu;
	track->cpu = event->value;
}

/* A wait is no evidence of a delay if the thread may have run on its CPU unseen. */
static void add_leg(struct kt_timeline *timeline, struct kt_track *track, struct kt_segment leg)
{
	int64_t blind_until_ns = leg.cpu < timeline->place_count
					 ? timeline->places[leg.cpu].blind_until_ns
					 : KT_NEVER;

	if (blind_until_ns > leg.start_ns) {
		struct kt_segment before = leg;

		before.end_ns = leg.start_ns = MIN(blind_until_ns, leg.end_ns);
		before.flags |= KT_SEGMENT_CUT;
		kt_timeline_add(timeline, track, &before);
	}
	leg.flags |= KT_SEGMENT_DELAY;
	kt_timeline_add(timeline, track, &leg);
}

void kt_timeline_add_cpu_wait(struct kt_timeline *timeline, struct kt_track *track,
			      const struct kutap_span *span, uint32_t cpu)
{
	bool woken = span->waker_cpu != KUTAP_NO_CPU;
	int64_t end_ns = span->start_ns + span->dur_ns;
	struct kt_segment leg = {
		.start_ns = span->start_ns,
		.began_ns = span->start_ns,
		.call_name = span->call_name,
		.other = span->waker && span->waker->tid ? span->waker : NULL,
		.self = span->thread,
		.cause = KUTAP_CAUSE_CPU_WAIT,
		.flags = woken ? KT_SEGMENT_WOKEN : 0,
	};

	take_listed(timeline, track, span);
	/* That is how a deadline thread waits for its next period. */
	if (span->thread->priority < 0 && span->call_name &&
	    !strcmp(span->call_name, "sched_yield"))
		leg.flags |= KT_SEGMENT_ROUTINE;
	if (span->flags & KUTAP_FLAG_ESTIMATED || track->move_count > KT_MAX_MOVES ||
	    (!timeline->sees_migrations && !woken && cpu != track->cpu && cpu != KUTAP_NO_CPU))
		leg.flags |= KT_SEGMENT_INFERRED;
	for (size_t i = 0; i < MIN(track->move_count, KT_MAX_MOVES); i++) {
		struct kt_segment before = leg;

		if (track->moved_ns[i] <= span->start_ns + (woken && !i ? PLACEMENT_NS : 0))
			continue;
		before.end_ns = leg.start_ns = MIN(track->moved_ns[i], end_ns);
		before.cpu = track->moved_from[i];
		before.flags |= KT_SEGMENT_CUT;
		add_leg(timeline, track, before);
		leg.flags |= KT_SEGMENT_MOVED_IN;
	}
	if (cpu == KUTAP_NO_CPU)
		leg.flags |= KT_SEGMENT_CUT;
	else if (cpu != track->cpu)
		leg.flags |= KT_SEGMENT_MOVED_IN;
	leg.cpu = track->cpu = cpu == KUTAP_NO_CPU ? track->cpu : cpu;
	leg.end_ns = end_ns;
	track->move_count = 0;
	add_leg(timeline, track, leg);
	settle(timeline, track);
}

void kt_timeline_arrive(struct kt_timeline *timeline, uint32_t cpu)
{
	const struct kutap_span span = timeline->arriving;
	struct kt_track *track = kt_timeline_meet(timeline, span.thread);

	timeline->arriving.thread = NULL;
	if (track && !kt_first_sleep_defer_cpu_wait(timeline, track, &span, cpu))
		kt_timeline_add_cpu_wait(timeline, track, &span, cpu);
}

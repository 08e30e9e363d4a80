/* SPDX-License-Identifier: MIT */
/* One pass over a trace. It owns the cursor, and feeds events, spans, intervals and whole calls. */
#ifndef KT_PASS_H
#define KT_PASS_H

#include "model/calls.h"
#include "model/cursor.h"
#include "model/intervals.h"
#include "model/requests.h"
#include "model/resources.h"

/* Zero it, and set what is wanted. Each callback may be NULL; a nonzero result ends the pass. */
struct kt_pass {
	int64_t from_ns;
	int64_t to_ns; /* 0 for the end */
	const struct kutap_selection *filter; /* instead of those two; hides all else */
	uint64_t event_types; /* these three as in struct kutap_cursor_options */
	uint64_t span_kinds;
	uint64_t flags;
	/* Also give what the blocks that are read hold before the window, or after it. */
	bool unclipped_start;
	bool unclipped_end;
	/* Threads that are idle throughout get a wait only if this selects them, or with the flag. */
	struct kt_selection *idle_threads;
	bool all_idle_threads;
	/*
	 * If set, only intervals that end in it and calls that begin in it are given, with their CPU
	 * time in it. Unlike `filter`, it lets marks pair across threads, and calls cross CPUs.
	 */
	struct kt_selection *selection;

	kutap_event_fn *on_event;
	kutap_span_fn *on_span;
	kt_interval_fn *on_interval; /* marks and RPCs */
	kt_call_fn *on_call;
	/* These two need `services`, ignore `selection`, and do not work with `filter`. */
	kt_request_fn *on_request;
	kt_transfer_fn *on_transfer;
	struct kt_services *services;
	/* With `resources`, kt_pass_wait() works, and on_wait gets each sleep once it is named. */
	kt_wait_fn *on_wait;
	struct kt_resources *resources;
	int64_t min_named_ns; /* a shorter interruptible sleep gets no resource, to save time */
	void *context;

	/* Owns the intervals' labels. To keep them past kt_pass_close(), take it and leave NULL. */
	struct kt_intervals *intervals;

	/* Private. */
	struct kutap_cursor *cursor;
	struct kt_calls calls;
	struct kt_requests *requests;
	uint64_t other_types; /* that are wanted for anything but requests */
	int64_t stopped_ns; /* since when no CPU is recorded, or INT64_MAX */
	bool in_gap;
	bool saw_socket;
};

/*
 * Returns 0, a failure to read, or a callback's result. It words the error for -ENOMEM. Another call
 * goes on after -EAGAIN, or after a result of on_event.
 */
int kt_pass_run(struct kt_pass *pass, struct kutap_trace *trace, struct kutap_error *error);
/* Call it even if that failed. The functions below work until then. */
void kt_pass_close(struct kt_pass *pass);

/* What a CPU is in, as of the current event. NULL before its first. */
static inline const struct kt_cpu *kt_pass_cpu(const struct kt_pass *pass, uint32_t id)
{
	return pass->cursor->cpus[id];
}

/* For on_call: that call's thread's system call, whose name is NULL if it is in none. */
static inline const struct kt_call *kt_pass_open_syscall(const struct kt_pass *pass,
							 const struct kutap_thread *thread)
{
	return &pass->calls.open[thread->index][false];
}

/* For on_span: what is known so far of the sleep that it was given. */
const struct kt_wait *kt_pass_wait(const struct kt_pass *pass);

/* Gives on_span the wait that the thread is in, as it would be if the trace ended now. */
static inline void kt_pass_peek_wait(const struct kt_pass *pass, const struct kutap_thread *thread,
				     int64_t now_ns)
{
	kt_waits_peek(pass->cursor, thread, now_ns);
}

/* With on_request or on_transfer: what follows the connections. */
static inline struct kt_requests *kt_pass_requests(const struct kt_pass *pass)
{
	return pass->requests;
}

/* After -EAGAIN: every event before this time has been given. */
static inline int64_t kt_pass_horizon_ns(const struct kt_pass *pass)
{
	return pass->cursor->merge.feed->horizon_ns;
}

/* The end of the latest gap on any CPU. A thread may have run unseen before then. */
static inline int64_t kt_pass_gap_end_ns(const struct kt_pass *pass)
{
	return pass->cursor->waits.gap_until_ns;
}

/* Whether some CPU is losing events now. */
static inline bool kt_pass_is_losing(const struct kt_pass *pass)
{
	return pass->cursor->waits.lost_cpus;
}

/* True after the last event: the spans that follow were cut short by the end. */
static inline bool kt_pass_has_ended(const struct kt_pass *pass)
{
	return pass->cursor->ended;
}

static inline enum kutap_wait_reason kt_pass_wait_reason(const struct kt_pass *pass,
							 const struct kt_sleep *sleep)
{
	return kt_wait_reason(&pass->cursor->waits, sleep);
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Pairs begin and end events into intervals. An end closes the latest open begin of the same kind,
 * label and id on its own thread or, failing that, on any thread.
 *
 * libkutap-render compiles this too, so it may use only lib/base and the public headers.
 */
#ifndef KT_INTERVALS_H
#define KT_INTERVALS_H

#include <stdbool.h>

#include <kutap/cursor.h>

#define KT_INTERVAL_EVENTS (KUTAP_BIT(KUTAP_EVENT_MARK) | KUTAP_BIT(KUTAP_EVENT_RPC))
/* A mark need never be closed, so beyond this many open intervals the oldest is dropped. */
#define KT_MAX_OPEN_INTERVALS 131072

enum kt_interval_kind {
	KT_INTERVAL_MARK,
	KT_INTERVAL_RPC,
	KT_INTERVAL_LOCK_WAIT, /* only the waiting thread can end it */
	KT_INTERVAL_LOCK_HELD,
	KT_INTERVAL_QUEUE,
	KT_INTERVAL_THROTTLE,
};

struct kt_interval {
	const char *label; /* interned; "(other labels)" once there are too many */
	const char *name; /* the label in any case, but valid only during the callback */
	uint64_t id;
	int64_t start_ns;
	int64_t end_ns;
	const struct kutap_thread *begin_thread;
	const struct kutap_thread *thread; /* that ended it */
	uint32_t cpu; /* where it ended */
	uint32_t code; /* these two are the begin event's */
	uint64_t detail;
	const void *data; /* what kt_intervals_begin() was given */
	enum kt_interval_kind kind;
	bool overdue; /* kt_intervals_next_overdue() has returned it */
};

/* Gets each interval as it ends. The calls below return its result if nonzero, or -ENOMEM. */
typedef int kt_interval_fn(const struct kt_interval *interval, void *context);

struct kt_intervals;

/* NULL when memory runs out. Labels last until it is freed. */
struct kt_intervals *kt_intervals_new(const struct kutap_trace *trace, kt_interval_fn *on_interval,
				      void *context);
void kt_intervals_free(struct kt_intervals *intervals);

/* Takes mark, RPC, lock, queue and throttle events in order of time, and ignores other types. */
int kt_intervals_take(struct kt_intervals *intervals, const struct kutap_event *event);
/* Reports what needs no end event: KUtrace's RPCs, and throttling that outlasts the trace. */
int kt_intervals_finish(struct kt_intervals *intervals);

/* The rest is for a recorder, which has no trace, events or lasting threads. Any clock will do. */

struct kt_interval_key {
	uint64_t label_hash;
	uint64_t id;
	uint32_t thread_id;
	uint32_t pid;
};

/* Whose intervals an end may close, if its own thread has none. */
enum kt_pairing_scope {
	KT_PAIR_IN_THREAD,
	KT_PAIR_IN_PROCESS,
	KT_PAIR_ANYWHERE,
};

struct kt_intervals *kt_intervals_new_bounded(size_t max_open, kt_interval_fn *on_interval,
					      void *context);
int kt_intervals_begin(struct kt_intervals *intervals, const struct kt_interval_key *key,
		       int64_t time_ns, const void *data, size_t data_bytes);
int kt_intervals_end(struct kt_intervals *intervals, const struct kt_interval_key *key,
		     int64_t time_ns, enum kt_pairing_scope scope);
/* Returns, once each and oldest first, the open intervals that began before that time; then NULL. */
const struct kt_interval *kt_intervals_next_overdue(struct kt_intervals *intervals,
						    int64_t before_ns);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A walk goes back in time from the end of a wait, from thread to thread, and attributes the wait to
 * what each was doing. wakers.c follows wakeups, and sockets.c follows requests and replies.
 *
 * Every function here accounts for the whole of the range [from_ns, to_ns) that it is given.
 */
#ifndef KT_WALK_H
#define KT_WALK_H

#include "analyze/explain/explanation.h"

struct kt_walk {
	struct kt_attribution *pass;
	struct kt_breakdown *sums; /* the target's parts at depth 0; deeper, one part's roots */
	struct kt_detail *detail; /* that part's */
	const struct kt_cause_key *wait; /* the innermost wait that is being explained */
	const struct kutap_resource *file; /* that an outer wait was for, or NULL */
	int depth;
	bool is_longest; /* each wait that it is in is the longest so far at its depth */
	bool is_request; /* the target is one */
};

/* A request, as its server's threads saw it. */
struct kt_turn {
	const struct kt_connection *connection; /* NULL if it was never used */
	const struct kutap_thread *reader; /* or its likely reader, or NULL */
	int64_t start_ns;
	int64_t accepted_ns; /* these two are KT_UNSEEN if not known */
	int64_t read_ns;
	bool is_answered;
	bool is_shared; /* others may be under way on its connection */
};

/* wakers.c */
void kt_walk_add(const struct kt_walk *walk, const struct kt_cause_key *key, int64_t from_ns,
		 int64_t to_ns);
/* Time that nothing more is known of. It is left to the enclosing wait. */
void kt_walk_unseen(const struct kt_walk *walk, int64_t from_ns, int64_t to_ns);
/* Call it before reading the task's history up to that time. */
void kt_walk_reach(const struct kt_walk *walk, const struct kt_task *task, int64_t to_ns);
/* Begins a wait, which `inner` must then account for. False if it was just added as it is. */
bool kt_walk_enter(const struct kt_walk *walk, const struct kt_cause_key *wait, int64_t from_ns,
		   int64_t to_ns, struct kt_walk *inner);
/* A thread's own time, and what lay behind its sleeps. The thread may be NULL. */
void kt_walk_thread(const struct kt_walk *walk, const struct kutap_thread *thread, int64_t from_ns,
		    int64_t to_ns);
void kt_walk_sleep(const struct kt_walk *walk, const struct kt_task *task,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns);
/* What the sleep's waker did, and before it whoever it took over from. */
void kt_walk_waker(const struct kt_walk *walk, const struct kt_segment *sleep, int64_t from_ns,
		   int64_t to_ns);

/* sockets.c. False, with nothing added, if the sleep was not for a connection. */
bool kt_walk_socket_sleep(const struct kt_walk *walk, const struct kt_task *task,
			  const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns);
/* Goes back from the thread that had the request at to_ns. */
void kt_walk_request(const struct kt_walk *walk, const struct kt_turn *turn,
		     const struct kutap_thread *last_thread, int64_t from_ns, int64_t to_ns);

#endif

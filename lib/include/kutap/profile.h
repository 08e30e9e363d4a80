/* SPDX-License-Identifier: MIT */
/*
 * Threads' time, summed by call stack, for flame graphs and exports.
 *
 * The time is that of the spans, and stacks only divide it. A wait goes to its own stack. A thread's
 * time on a CPU is shared among its samples, unless they are far too few for it. Time that has no
 * stack goes to a synthetic frame, such as "[short waits in futex]" or "[not sampled]".
 */
#ifndef KUTAP_PROFILE_H
#define KUTAP_PROFILE_H

#include <kutap/cursor.h>
#include <kutap/stacks.h>

struct kutap_profile;

enum kutap_profile_kind {
	KUTAP_PROFILE_CPU, /* time on a CPU */
	KUTAP_PROFILE_WAIT, /* time on none */
	KUTAP_PROFILE_WALL, /* both */
};

enum kutap_activity {
	KUTAP_ACTIVITY_RUNNING,
	KUTAP_ACTIVITY_INTERRUPTED, /* such as "[irq eth0]"; the thread may be the idle one */
	KUTAP_ACTIVITY_RUNNABLE, /* its innermost frame is "[waiting for a CPU]" */
	KUTAP_ACTIVITY_SLEEPING,
	KUTAP_ACTIVITY_IDLE, /* waiting for work, input or a timer, while it owed no reply */
};

#define KUTAP_PROFILE_WITHOUT_IDLE 0x1 /* leaves out KUTAP_ACTIVITY_IDLE */

struct kutap_profile_options {
	size_t size;
	/* With ports: each request to them, from its arrival, in the threads that read and answer it. */
	const struct kutap_selection *selection;
	uint64_t request_id; /* unless 0: only that request's path, as its explanation gives it */
	uint64_t flags;
	uint32_t kind; /* enum kutap_profile_kind */
	uint32_t reserved;
	const char *label; /* unless NULL: only these intervals, in the threads that ended them */
	const char *unix_address; /* as a port does, for a service such as "unix:/run/app.sock" */
};

/* One thread's time in one stack and activity. */
struct kutap_profile_row {
	const struct kutap_thread *thread; /* as it was named then */
	/* Has a frame at least. If its callers are missing, a synthetic frame stands for them. */
	const struct kutap_stack *stack;
	int64_t dur_ns; /* above zero */
	uint64_t count; /* of samples or waits; 0 for time on a CPU that has no sample */
	uint32_t activity; /* enum kutap_activity */
	uint32_t reserved;
};

struct kutap_profile_totals {
	int64_t from_ns; /* the window, or the request's time */
	int64_t to_ns;
	int64_t dur_ns; /* of all rows */
	int64_t stackless_ns; /* the part of that which has only synthetic frames */
	int64_t idle_ns; /* also if it was left out */
};

/* Reads the trace. -ENOENT if nothing has the id, address or label. Close it before the trace. */
KUTAP_API int kutap_profile_open(struct kutap_trace *trace,
				 const struct kutap_profile_options *options,
				 struct kutap_profile **profile, struct kutap_error *error);
KUTAP_API void kutap_profile_close(struct kutap_profile *profile);

/* The longest first, and NULL past the last. These two are valid until the profile is closed. */
KUTAP_API const struct kutap_profile_row *kutap_profile_row(const struct kutap_profile *profile,
							    size_t index);
KUTAP_API const struct kutap_profile_totals *
kutap_profile_totals(const struct kutap_profile *profile);

/* Such as "wall" and "runnable"; NULL past the last. */
KUTAP_API const char *kutap_profile_kind_name(uint32_t kind);
KUTAP_API const char *kutap_activity_name(uint32_t activity);

#endif

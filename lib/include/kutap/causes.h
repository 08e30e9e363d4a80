/* SPDX-License-Identifier: MIT */
/*
 * Where the time of every request went, from a file or a live recording, in one pass and in bounded
 * memory. Each is followed to the far end of its path, just as an explanation follows a slow one.
 */
#ifndef KUTAP_CAUSES_H
#define KUTAP_CAUSES_H

#include <kutap/analysis.h>

struct kutap_causes;

#define KUTAP_SHARE_INFERRED 0x1 /* its cause or culprit was worked out, not observed */
#define KUTAP_SHARE_DELAY 0x2 /* time spent waiting, or behind other work */
#define KUTAP_SHARE_PARKED 0x4 /* the server had nothing to do for it, as in a long poll */

/* Time with one cause at the far end of a path: a stall's part without roots, or one of the roots. */
struct kutap_share {
	int64_t dur_ns;
	const struct kutap_thread
		*thread; /* whose time it was; its tid is 0 if that is not known */
	const struct kutap_thread *culprit; /* whom to go and look at, as in a stall; or NULL */
	const struct kutap_resource *resource; /* or NULL */
	const char *name; /* these two as in struct kutap_part */
	const char *call_name;
	const char *service; /* that the request had called and was waiting for, or empty */
	const struct kutap_frame *const
		*frames; /* where `thread` was, innermost first; none live */
	size_t frame_count;
	uint32_t cause; /* enum kutap_cause */
	uint32_t stage; /* enum kutap_stage: where the request itself was meanwhile */
	uint32_t flags;
	uint32_t reserved;
};

enum kutap_breakdown_kind {
	KUTAP_BREAKDOWN_REQUEST, /* one that was accepted */
	KUTAP_BREAKDOWN_CALL, /* a request as its client saw it */
	KUTAP_BREAKDOWN_INTERVAL, /* between two marks, or an RPC */
	/* These two come at the end of each period. */
	KUTAP_BREAKDOWN_OPEN_REQUEST, /* without a reply so far; at most 1,024, the unread first */
	KUTAP_BREAKDOWN_THREAD, /* that ran or was held up, maybe since before the period */
};

#define KUTAP_BREAKDOWN_SERVES 0x1 /* a THREAD that serves requests, which count its delays too */
#define KUTAP_BREAKDOWN_COUNTED 0x2 /* a request whose duration is sure, so statistics count it */
/* What an explanation makes of a slow request by itself, given its service's requests so far. */
#define KUTAP_BREAKDOWN_STALLED 0x4
#define KUTAP_BREAKDOWN_DOUBTFUL 0x8 /* a long poll would look the same */
#define KUTAP_BREAKDOWN_PARKED 0x10 /* as a long poll or a slow client is */
/* A DOUBTFUL one whose connection had been answered fast. Two of those at once show a stall. */
#define KUTAP_BREAKDOWN_USUALLY_FAST 0x20
/* An OPEN_REQUEST in a wait whose culprit only the wakeup will show. */
#define KUTAP_BREAKDOWN_PROVISIONAL 0x40
#define KUTAP_BREAKDOWN_FIRST 0x80 /* the first request of a connection whose start was seen */

struct kutap_breakdown {
	int64_t start_ns;
	int64_t dur_ns;
	int64_t shares_from_ns; /* start_ns, except with KUTAP_CAUSES_ONCE */
	int64_t delay_ns; /* the sum of the shares with KUTAP_SHARE_DELAY */
	int64_t cpu_ns; /* a THREAD's time on a CPU */
	const struct kutap_request *request; /* or NULL */
	const struct kutap_thread *thread; /* its tid is 0 if a request's reader is not known */
	const char *label; /* of an interval, or empty */
	uint64_t id; /* of the request or interval */
	/* Longest first. They add up exactly to the time from shares_from_ns on; a THREAD's to delay_ns. */
	const struct kutap_share *const *shares;
	size_t share_count;
	const struct kutap_share *root_cause; /* that an explanation names; NULL without shares */
	const struct kutap_thread *culprit; /* likewise, or NULL */
	uint32_t kind; /* enum kutap_breakdown_kind */
	uint32_t flags;
	uint32_t service_index; /* of a request: small and dense */
	uint32_t reserved;
};

/* One CPU's time in a period. The first three add up to the period's length. */
struct kutap_cpu_use {
	int64_t busy_ns;
	int64_t idle_ns;
	int64_t lost_ns; /* or not recorded */
	int64_t interrupt_ns; /* the part of busy_ns in irqs and softirqs */
	int64_t steal_ns;
	uint32_t cpu;
	uint32_t reserved;
};

struct kutap_period {
	int64_t start_ns;
	int64_t dur_ns;
	const struct kutap_cpu_use *const *cpus;
	size_t cpu_count;
	uint64_t lost_events;
};

/*
 * What they are given is valid until they return; but threads and frames last as long as the trace,
 * and resources until the causes are closed. A nonzero result ends the reading for good, except
 * that a positive one for a period only pauses it.
 */
typedef int kutap_breakdown_fn(const struct kutap_breakdown *breakdown, void *context);
typedef int kutap_period_fn(const struct kutap_period *period, void *context);

/*
 * The shares of a request leave out the time that an OPEN_REQUEST has already given, unless that
 * was PROVISIONAL. A file's requests then end after half a second of silence, as live ones do.
 */
#define KUTAP_CAUSES_ONCE 0x1
/* A breakdown's request has no `local` or `peer`, which saves much of the time. Its stall's has. */
#define KUTAP_CAUSES_NO_ADDRESSES 0x2

struct kutap_causes_options {
	size_t size;
	/* As for kutap_requests_visit(). Intervals and threads are chosen by window and thread. */
	const struct kutap_selection *selection;
	uint64_t kinds; /* KUTAP_BIT() of each that is wanted; 0 for requests alone */
	kutap_breakdown_fn *on_breakdown;
	kutap_period_fn *on_period; /* ends each period, after its breakdowns; may be NULL */
	void *context;
	int64_t period_ns; /* each ends at the first event after a multiple of this; 0: a second */
	int64_t min_dur_ns; /* a shorter request or interval has no shares, and costs far less */
	int64_t min_open_ns; /* an open request is given once it has lasted this long; 0: 100 ms */
	/* Is shown each request or interval before its shares, and returns 0 to do without them. */
	kutap_breakdown_fn *wants_shares;
	uint64_t history_bytes; /* for the recent past of all threads and CPUs; 0: 72 MiB */
	uint64_t flags;
};

/*
 * A file gives the same requests as kutap_requests_visit(), each once its end is known. In a live
 * trace, a request is taken to be over after half a second of silence. Close them before the trace.
 */
KUTAP_API int kutap_causes_open(struct kutap_trace *trace,
				const struct kutap_causes_options *options,
				struct kutap_causes **causes, struct kutap_error *error);
KUTAP_API void kutap_causes_close(struct kutap_causes *causes);

/* Returns 0 at the end, or a callback's result. Live, -EAGAIN says that it has caught up. */
KUTAP_API int kutap_causes_read(struct kutap_causes *causes, struct kutap_error *error);

/* A service is named by its address until its program is seen. NULL past the last. */
KUTAP_API const char *kutap_causes_service_name(const struct kutap_causes *causes, uint32_t index);

/*
 * Words are made on demand, during the callback. These two give "redis-server/184 was running" and
 * "inner < outer". If memory runs out they are empty, and the reading fails.
 */
KUTAP_API const char *kutap_share_text(const struct kutap_share *share);
KUTAP_API const char *kutap_share_code(const struct kutap_share *share);
/* The same time as an explanation would give it. NULL if it has no shares, or memory runs out. */
KUTAP_API const struct kutap_stall *kutap_breakdown_stall(const struct kutap_breakdown *breakdown);

#endif

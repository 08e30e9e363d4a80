/* SPDX-License-Identifier: MIT */
/*
 * What changed between two traces: the latency of each service and marked label, split into causes.
 *
 * Times are means for one request, so traces of any length and load compare. Services, culprits and
 * resources are matched by names that outlast a restart. All results are valid until the comparison
 * is closed, which must be before its traces.
 */
#ifndef KUTAP_DIFF_H
#define KUTAP_DIFF_H

#include <kutap/causes.h>
#include <kutap/profile.h>

struct kutap_diff;

enum kutap_diff_side {
	KUTAP_DIFF_BEFORE,
	KUTAP_DIFF_AFTER,
};

/* In the order in which services are listed. */
enum kutap_diff_outcome {
	KUTAP_DIFF_SLOWER, /* by more than the noise and the least change together */
	KUTAP_DIFF_STALLED_AFTER, /* far slower, but only at times; or its requests hang */
	KUTAP_DIFF_FASTER,
	KUTAP_DIFF_STALLED_BEFORE,
	KUTAP_DIFF_SMALL, /* beyond the noise, but not by the least change */
	KUTAP_DIFF_WITHIN_NOISE,
	KUTAP_DIFF_TOO_FEW,
	KUTAP_DIFF_NEW, /* only the second trace has it */
	KUTAP_DIFF_GONE,
};

/* A service in one trace. Percentiles are as in struct kutap_row. */
struct kutap_diff_latency {
	const char *name; /* there; empty if that trace does not have it */
	uint64_t count;
	int64_t mean_ns;
	int64_t p50_ns;
	int64_t p99_ns;
	int64_t max_ns;
	/* These requests are in no other member. */
	uint64_t unfinished;
	uint64_t unsure; /* overlapped, in a stream, or not seen whole */
	uint64_t parked; /* such as long polls */
};

enum kutap_diff_detail_kind {
	KUTAP_DIFF_DETAIL_PROCESS, /* whose time it was, if not the request's own thread's */
	KUTAP_DIFF_DETAIL_CULPRIT, /* who had the CPU, filled the disk's queue or spent the quota */
	KUTAP_DIFF_DETAIL_RESOURCE,
	KUTAP_DIFF_DETAIL_CALL, /* the system call that it was in */
};

#define KUTAP_DIFF_IS_NEW 0x1 /* the first trace has none of it, and would have shown it */
#define KUTAP_DIFF_IS_GONE 0x2
#define KUTAP_DIFF_BEYOND_NOISE 0x4

/* Some of a part's time. Details of different kinds overlap. */
struct kutap_diff_detail {
	const char *name; /* as in the second trace, if that has it */
	const char *text; /* continues its part's cause, as in "behind backup (backup.service)" */
	int64_t before_ns;
	int64_t after_ns;
	uint32_t kind; /* enum kutap_diff_detail_kind */
	uint32_t resource_kind; /* of a resource: enum kutap_resource_kind */
	uint64_t flags;
};

/* The time with one cause, at the far end of each request's path. */
struct kutap_diff_part {
	const char *text; /* the cause, with the details that have most of its change */
	int64_t before_ns;
	int64_t after_ns;
	int64_t delta_ns;
	int64_t noise_ns;
	const struct kutap_diff_detail *const *details; /* the few that changed most */
	size_t detail_count;
	uint32_t cause; /* enum kutap_cause */
	uint32_t flags;
};

/* A function whose time, with its callees', changed by more than chance explains. */
struct kutap_diff_stack {
	const struct kutap_frame *const *frames; /* it and its usual callers, innermost first */
	size_t frame_count;
	const char *code; /* the few of those that matter, as "inner < outer" */
	int64_t before_ns; /* of the service's own threads, divided by its requests */
	int64_t after_ns;
	uint32_t activity; /* KUTAP_ACTIVITY_RUNNING or KUTAP_ACTIVITY_SLEEPING */
	uint32_t flags; /* new or gone says only that no stack of the other trace has it */
};

struct kutap_diff_service {
	const char *name; /* "nginx :8080", or a label */
	const char *workload; /* its container or pod, without a generated suffix; or empty */
	const char
		*title; /* "nginx :8080 is slower: its mean went from 1.20 ms to 4.80 ms (+300%)" */
	const char *verdict; /* the main cause, or why nothing can be said */
	const char *note; /* may be empty */
	const struct kutap_diff_latency *before;
	const struct kutap_diff_latency *after;
	int64_t delta_ns; /* after->mean_ns less before->mean_ns */
	int64_t noise_ns; /* how large that may be by chance; 0 if there are too few to tell */
	/* The most in the direction of delta_ns first. They add up to it exactly. */
	const struct kutap_diff_part *const *parts;
	size_t part_count;
	const struct kutap_diff_stack *const *stacks; /* only of the first few that changed */
	size_t stack_count;
	/* In the slower trace, the stretch with most of the difference, if it is uneven; or both 0. */
	int64_t slow_from_ns;
	int64_t slow_to_ns;
	uint32_t kind; /* KUTAP_BREAKDOWN_REQUEST, _CALL to a service elsewhere, or _INTERVAL */
	uint32_t outcome; /* enum kutap_diff_outcome */
};

/* What is compared of one trace. */
struct kutap_diff_window {
	struct kutap_trace *trace;
	int64_t from_ns;
	int64_t to_ns;
};

/* Nothing here need outlive kutap_diff_open(), except the selections and what they point to. */
struct kutap_diff_options {
	size_t size;
	/* As for kutap_causes_open(). With ports, no intervals are compared. */
	const struct kutap_selection *before_selection;
	const struct kutap_selection *after_selection;
	const char *label; /* only the intervals with this label */
	/* A change must reach both. The first is a share of the first trace's mean. */
	double min_change; /* 0.1 if both are 0; more if only one trace is a light one */
	int64_t min_change_ns;
};

/* Reads both traces, which may be the same one. -ENOENT if neither has the label. */
KUTAP_API int kutap_diff_open(struct kutap_trace *before, struct kutap_trace *after,
			      const struct kutap_diff_options *options, struct kutap_diff **diff,
			      struct kutap_error *error);
KUTAP_API void kutap_diff_close(struct kutap_diff *diff);

KUTAP_API const char *kutap_diff_summary(const struct kutap_diff *diff);

/* These four give NULL past the last. A note tells how the recordings differ, or what they lack. */
KUTAP_API const char *kutap_diff_note(const struct kutap_diff *diff, size_t index);
KUTAP_API const struct kutap_diff_window *kutap_diff_window(const struct kutap_diff *diff,
							    uint32_t side);
KUTAP_API const struct kutap_diff_service *kutap_diff_service(const struct kutap_diff *diff,
							      size_t index);
/*
 * What needs no requests: all selected threads' time on CPUs, and waiting for CPUs, quotas and
 * disks. It is for each second of the window, and its noise is not known.
 */
KUTAP_API const struct kutap_diff_part *kutap_diff_machine_part(const struct kutap_diff *diff,
								size_t index);

/*
 * Opens the wall-clock profile of a service's threads, while they had its requests or intervals; or
 * with NULL, the CPU profile of the selection. -ENOENT if that side has none.
 */
KUTAP_API int kutap_diff_profile_open(const struct kutap_diff *diff,
				      const struct kutap_diff_service *service, uint32_t side,
				      struct kutap_profile **profile, struct kutap_error *error);

/* The names used in JSON, such as "within_noise" and "culprit"; NULL past the last. */
KUTAP_API const char *kutap_diff_outcome_name(uint32_t outcome);
KUTAP_API const char *kutap_diff_detail_kind_name(uint32_t kind);

#endif

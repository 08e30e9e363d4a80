/* SPDX-License-Identifier: MIT */
/*
 * A comparison is made in steps:
 *
 *   series.c    sums each trace's requests by service, with details.c, and machine.c its threads
 *   match.c     pairs the services of the two traces
 *   noise.c     judges each pair, parts.c splits its change, and stacks.c finds the code
 *   text.c      puts that into words, and notes.c adds how the recordings differ
 */
#ifndef KT_DIFF_H
#define KT_DIFF_H

#include <kutap/containers.h>

#include "analyze/diff/noise.h"
#include "analyze/distribution.h"
#include "base/count.h"
#include "base/text.h"
#include "base/util.h"

#define KT_DIFF_MAX_DETAILS 6 /* of a part */
#define KT_DIFF_MAX_STACKS 4
#define KT_DIFF_MAX_NOTES 24

/* One cause's time with one process, culprit, resource or call. */
struct kt_detail_sum {
	uint64_t key; /* a hash of all that a restart leaves alike */
	const char *name;
	const char
		*remark; /* a process's container or unit, a file's device, or a cgroup's limit */
	int64_t ns;
	uint32_t cause;
	uint32_t kind;
	uint32_t resource_kind;
	bool is_sibling;
};

/* A service, a label or the machine, in one trace. */
struct kt_series {
	struct kutap_diff_latency public;
	const char *workload;
	const char *address; /* of a Unix socket, or empty */
	const char *caller; /* the program that made the first call, or empty */
	uint32_t kind; /* enum kutap_breakdown_kind */
	uint32_t service_index;
	uint32_t port;
	bool in_pod;
	bool in_container;
	bool is_known; /* a thread of it was seen */
	bool is_matched;
	bool lacks_details; /* there were too many */

	/* Sums, which kt_series_share() turns into what is compared. */
	int64_t cause_ns[KT_CAUSES];
	int64_t unread_ns[KT_CAUSES]; /* while the request lay unaccepted or unread */
	int64_t longest_unfinished_ns;
	int64_t window_ns; /* of the machine, which is compared by the second */
	struct kt_table details;
	struct kt_distribution times;
	struct kt_stretches stretches;
};

struct kt_diff_side {
	struct kutap_diff_window window;
	struct kutap_selection selection;
	struct kt_series **series;
	size_t series_count;
	size_t series_capacity;
	struct kt_series machine;
	size_t detail_count;
	uint64_t left_out; /* requests and intervals, as there were too many services and labels */
};

struct kt_diff_part {
	struct kutap_diff_part public; /* first, so that the pointers convert */
	struct kutap_diff_detail details[KT_DIFF_MAX_DETAILS];
	const struct kutap_diff_detail *detail_pointers[KT_DIFF_MAX_DETAILS];
};

struct kt_diff_service {
	struct kutap_diff_service public; /* first, so that the pointers convert */
	const struct kt_series *sides[2]; /* one may be the diff's `absent` */
	const struct kutap_diff_part *parts[KT_CAUSES];
	struct kutap_diff_stack stacks[KT_DIFF_MAX_STACKS];
	const struct kutap_diff_stack *stack_pointers[KT_DIFF_MAX_STACKS];
	bool hangs;
	bool hides_change; /* see kt_diff_judge() */
};

struct kutap_diff {
	struct kutap_diff_options options;
	struct kt_diff_side sides[2];
	struct kt_series absent;
	struct kt_diff_service **services;
	size_t service_count;
	size_t service_capacity;
	size_t judged_count;
	struct kt_diff_service machine;
	const char *summary;
	const char *notes[KT_DIFF_MAX_NOTES];
	size_t note_count;
	struct kt_strings strings;
	bool is_mixed; /* one trace divides threads' time on a CPU more finely than the other */
	bool out_of_memory; /* set by every function here that returns no error */
};

/* The result lasts as long as the diff, and is "" when memory runs out. */
__attribute__((format(printf, 2, 3))) const char *kt_diff_text(struct kutap_diff *diff,
							       const char *format, ...);

int kt_diff_read_series(struct kutap_diff *diff, struct kt_diff_side *side,
			struct kutap_error *error);
int kt_diff_read_machine(struct kutap_diff *diff, struct kt_diff_side *side,
			 struct kutap_error *error);
void kt_series_free(struct kt_series *series);

/* A sum, for each request or for each second. */
static inline int64_t kt_series_share(const struct kt_series *series, __int128 sum_ns)
{
	if (series->window_ns)
		sum_ns = sum_ns * NS_PER_S / series->window_ns;
	else
		sum_ns /= series->times.count ?: 1;
	return MIN(sum_ns, INT64_MAX / 2);
}

/* The cause under which time is compared: one that both traces can tell. */
static inline uint32_t kt_diff_cause(const struct kutap_diff *diff, uint32_t cause, bool is_asleep)
{
	bool is_fine = cause == KUTAP_CAUSE_SOFTIRQ || (cause == KUTAP_CAUSE_FAULT && !is_asleep);

	return diff->is_mixed && is_fine ? KUTAP_CAUSE_RUNNING : cause;
}

/* details.c: where some time of one cause is added. */
struct kt_detail_target {
	struct kutap_diff *diff;
	struct kt_diff_side *side;
	struct kt_series *series;
	uint32_t cause;
	int64_t ns;
};

void kt_detail_add_process(const struct kt_detail_target *target, uint32_t kind,
			   const struct kutap_thread *thread);
/* Another thread of the service's own program, such as the holder of a lock. */
void kt_detail_add_sibling(const struct kt_detail_target *target,
			   const struct kutap_thread *thread);
/* `cgroup_id` is that of the thread that waited. */
void kt_detail_add_resource(const struct kt_detail_target *target,
			    const struct kutap_resource *resource, uint64_t cgroup_id);
void kt_detail_add_call(const struct kt_detail_target *target, const char *name);
/* A hash that ignores a name's numbers, which a restart or a rotation may change. */
uint64_t kt_hash_without_numbers(const char *name, size_t bytes, uint64_t seed);

static inline bool kt_is_workload(const struct kutap_cgroup_names *names)
{
	return *names->container || *names->pod;
}

/* Fills in diff->services, with only their sides. */
void kt_diff_match(struct kutap_diff *diff);
/* The test is NULL if the noise is not known. */
void kt_diff_split(struct kutap_diff *diff, struct kt_diff_service *service,
		   const struct kt_diff_test *test);
int kt_diff_find_stacks(struct kutap_diff *diff, struct kt_diff_service *service,
			struct kutap_error *error);

void kt_diff_describe(struct kutap_diff *diff, struct kt_diff_service *service);
void kt_diff_sum_up(struct kutap_diff *diff);
__attribute__((format(printf, 2, 3))) void kt_diff_note(struct kutap_diff *diff, const char *format,
							...);
int kt_diff_note_recordings(struct kutap_diff *diff, struct kutap_error *error);

static inline const char *kt_diff_side_name(int side)
{
	return side == KUTAP_DIFF_BEFORE ? "the first trace" : "the second trace";
}

/* 1 or -1: what to multiply a change by, so that it is positive if it is like `delta_ns`. */
static inline int kt_direction(int64_t delta_ns)
{
	return delta_ns < 0 ? -1 : 1;
}

#endif

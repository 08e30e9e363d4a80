/* SPDX-License-Identifier: MIT */
/*
 * How `kutap explain` works:
 *
 * 1. Choose targets, each a thread and a range of time: the worst bursts of delay on the machine
 *    (findings.c), the slowest marked intervals (slowest.c), or the selected threads (passes.c).
 * 2. Read the trace around them (passes.c). The timeline splits every thread's and CPU's time into
 *    segments with a cause (timeline.c, off_cpu.c), and keeps the recent ones in histories.
 * 3. In the same pass, sum each target's segments into a breakdown by cause and culprit
 *    (attribution.c). Culprits are looked up in the histories: who held the CPU, which quota
 *    applied (throttling.c), and what the wakers were doing (wakers.c).
 * 4. On request, turn one breakdown into a struct kutap_stall (stall.c), choose its root cause
 *    (verdict.c), and word it (text.c).
 *
 * A delay is time in which a thread was held up, as opposed to running or sleeping by choice.
 */
#ifndef KT_EXPLANATION_H
#define KT_EXPLANATION_H

#include "analyze/explain/breakdown.h"
#include "analyze/explain/timeline.h"

/* Every busy machine has delays shorter than this. */
#define KT_NOTABLE_DELAY_NS NS_PER_MS

/* One thread in one range of time, to be explained as a stall. */
struct kt_target {
	const struct kutap_thread *thread;
	int64_t from_ns;
	int64_t to_ns;
	int64_t done_ns; /* the breakdown covers the time before this */
	struct kt_target *next; /* of the same thread, during a pass */
	struct kt_breakdown breakdown;
	int64_t delay_ns;
	uint64_t id;
	uint32_t kind; /* enum kutap_stall_kind */
	uint32_t similar_count; /* other threads' stalls that were merged into this one */
	bool cropped; /* the range is only a sample of `worst` */
	const char *late_softirq; /* the softirq that the thread ran right after the range */
	struct kt_burst worst; /* this and the next two cover the thread's whole window */
	uint64_t stall_count;
	int64_t stalled_ns;
};

/* A cropped target ranks by the delay of the whole burst. */
static inline int64_t kt_target_delay_ns(const struct kt_target *target)
{
	return target->cropped && target->delay_ns ? target->worst.delay_ns : target->delay_ns;
}

/* A public stall, and the allocations that its pointers refer to. */
struct kt_output {
	struct kutap_stall stall;
	uint32_t focus_tids[8];
	void **blocks;
	size_t block_count;
	size_t block_capacity;
	bool out_of_memory;
};

struct kutap_explanation {
	struct kutap_trace *trace;
	struct kt_selection selection;
	struct kt_cgroups cgroups;
	struct kt_table locks;
	struct kt_syscall_cache syscalls;
	char *label;
	size_t max_stalls;
	int64_t min_delay_ns;

	struct kt_target **targets;
	size_t target_count;
	size_t target_capacity;
	struct kt_target *median;
	struct kutap_thread unseen_thread; /* fired a trigger, but is not in the snapshot */

	const char *summary; /* allocated in summary_output */
	struct kt_output summary_output;
	struct kt_output stall_output;
	struct kt_output median_output;
};

/* explain.c. NULL when memory runs out. */
struct kt_target *kt_target_new(enum kutap_stall_kind kind, const struct kutap_thread *thread,
				int64_t from_ns, int64_t to_ns);
struct kt_target *kt_explanation_add(struct kutap_explanation *explanation,
				     enum kutap_stall_kind kind, const struct kutap_thread *thread,
				     int64_t from_ns, int64_t to_ns);
void kt_target_free(struct kt_target *target);
void kt_explanation_truncate(struct kutap_explanation *explanation, size_t count);
/* Sorts the targets: the trigger's first, then by delay. */
void kt_explanation_rank(struct kutap_explanation *explanation);
struct kt_timeline kt_explanation_timeline(struct kutap_explanation *explanation);

/* The three ways of choosing targets, in findings.c, slowest.c and passes.c. */
int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_intervals(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_threads(struct kutap_explanation *explanation, struct kutap_error *error);

/* passes.c. Fills the breakdowns of all targets, and of the median. */
int kt_explain_targets(struct kutap_explanation *explanation, struct kutap_error *error);

/* The attribution pass: a timeline whose segments are summed into breakdowns. */
struct kt_attribution {
	struct kt_timeline timeline; /* first, so that the pointers convert */
	struct kutap_explanation *explanation;
	struct kt_budget budget;
	uint64_t steps;
	struct kt_target **first_targets; /* by thread index */
	size_t first_capacity;
};

/* attribution.c. This is the timeline's `flush`. */
void kt_attribution_flush(struct kt_timeline *timeline, struct kt_task *task);
/* Adds the target's time up to to_ns, in which its thread was not seen, as unknown. */
void kt_attribute_unseen(struct kt_attribution *pass, struct kt_target *target, int64_t to_ns);
/* Counts search steps. False if they would be out of proportion to the trace's size. */
bool kt_attribution_spend(struct kt_attribution *pass, uint64_t steps);
/* This and the next three add [from_ns, to_ns) of a segment. This one ignores a sleep's waker. */
void kt_attribute_segment(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_task *task, const struct kt_segment *segment,
			  int64_t from_ns, int64_t to_ns);
void kt_attribute_holders(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* throttling.c. Splits the wait between throttling and the CPU's holders. */
void kt_attribute_cpu_wait(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			   const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* wakers.c. Adds what the wakers were doing meanwhile to the sleep's entry. */
void kt_attribute_wakers(struct kt_attribution *pass, struct kt_breakdown_entry *entry,
			 const struct kt_task *task, const struct kt_segment *sleep,
			 int64_t from_ns, int64_t to_ns);

/* stall.c */
bool kt_entry_is_delay(const struct kutap_explanation *explanation,
		       const struct kt_breakdown_entry *entry);
int kt_stall_build(struct kt_output *out, const struct kutap_explanation *explanation,
		   const struct kt_target *target, struct kutap_error *error);

/* verdict.c. Sets the root cause, title, verdict and note of out->stall, which has its parts. */
void kt_verdict_build(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * How `kutap explain` works:
 *
 * 1. Choose targets, each a range of time: the slow requests (slow_requests.c) and the worst bursts
 *    of delay on the machine (findings.c), the slowest marked intervals (slowest.c), or the selected
 *    threads (passes.c).
 * 2. Read the trace around them (passes.c). The timeline splits every thread's and CPU's time into
 *    segments with a cause (timeline.c, off_cpu.c), and keeps the recent ones in histories, beside
 *    each thread's socket transfers (transfers.c).
 * 3. In the same pass, sum each target's time into a breakdown by cause and culprit
 *    (attribution.c). Culprits are looked up in the histories: who held the CPU, which quota
 *    applied (throttling.c), and what the wakers and the called services were doing (walk.h).
 *    Call stacks are looked up afterwards (stack_index.h).
 * 4. Decide which slow requests were stalled, and make one finding of each cause (incidents.c).
 * 5. On request, turn one breakdown into a struct kutap_stall (stall.c), choose its root cause
 *    (verdict.c), and word it (text.c, request_text.c). For its path in order of time, follow it
 *    once more with a log (path.c, steps.h).
 *
 * causes.h runs the same walk for every request, in a single pass.
 *
 * A delay is time in which a thread was held up, as opposed to running or sleeping by choice.
 */
#ifndef KT_EXPLANATION_H
#define KT_EXPLANATION_H

#include "analyze/explain/breakdown.h"
#include "analyze/explain/slow_requests.h"
#include "analyze/explain/stack_index.h"
#include "analyze/explain/timeline.h"
#include "base/helper_name.h"

/* Every busy machine has delays shorter than this. */
#define KT_NOTABLE_DELAY_NS NS_PER_MS
#define KT_MAX_NOTES 24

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
	bool cropped; /* the range is only a sample of `worst` */
	const char *late_softirq; /* the softirq that the thread ran right after the range */
	struct kt_burst worst; /* this and the next two cover the thread's whole window */
	uint64_t stall_count;
	int64_t stalled_ns;
	struct kt_victims similar; /* other threads, whose stalls were merged into this one */
	struct kt_slow_request *request; /* for KUTAP_STALL_REQUEST; `thread` is then its reader */
	struct kt_incident *incident; /* the finding that the request stands for, or NULL */
	bool is_among_worst;
	const char *label; /* of an interval */
	struct kt_steps *steps; /* its path, or NULL */
};

/* A cropped target ranks by the delay of the whole burst. */
static inline int64_t kt_target_delay_ns(const struct kt_target *target)
{
	return target->cropped && target->delay_ns ? target->worst.delay_ns : target->delay_ns;
}

/* What the pointers to a stall's parts, roots and hops really point to. */
struct kt_part {
	struct kutap_part public;
	const struct kt_breakdown_entry *entry; /* NULL for a sum of small ones */
	const char *activity; /* its text without a subject; NULL without an entry */
};

static inline const struct kt_breakdown_entry *kt_part_entry(const struct kutap_part *part)
{
	return ((const struct kt_part *)part)->entry;
}

static inline const char *kt_part_activity(const struct kutap_part *part)
{
	return ((const struct kt_part *)part)->activity;
}

static inline enum kutap_stage kt_part_stage(const struct kutap_part *part)
{
	return kt_part_entry(part) ? kt_part_entry(part)->key.stage : KUTAP_STAGE_NONE;
}

static inline bool kt_part_is_parked(const struct kutap_part *part)
{
	return kt_part_stage(part) >= KUTAP_STAGE_SLOW_CLIENT;
}

/*
 * Whether the root is a wait that timed out and that kept nobody else waiting. Its thread may have
 * been pausing, or waiting in vain for a culprit that the trace does not show.
 */
static inline bool kt_is_own_timeout(const struct kutap_part *root, const struct kutap_part *part)
{
	const struct kutap_part *wait =
		root == part || !part->hop_count ? part : part->hops[part->hop_count - 1];

	return root->cause == KUTAP_CAUSE_TIMER &&
	       !(kt_syscall_traits(root->call_name) & KT_SYSCALL_SLEEP) &&
	       (root == part || kt_part_stage(wait) == KUTAP_STAGE_REPLY);
}

/* A public stall, and the allocations that its pointers refer to. */
struct kt_output {
	struct kutap_stall stall;
	const struct kutap_part *root_part; /* the part that its root cause is, or lies in */
	int64_t behind_recorder_ns; /* that was left out in choosing the root cause */
	uint32_t focus_tids[8];
	void **blocks;
	size_t block_count;
	size_t block_capacity;
	char *unused; /* the rest of the latest shared block */
	size_t unused_bytes;
	bool out_of_memory;
};

struct kutap_explanation {
	struct kutap_trace *trace;
	struct kt_selection selection;
	struct kt_cgroups cgroups;
	struct kt_table locks;
	struct kt_syscall_cache syscalls;
	struct kt_connections connections;
	struct kt_resources *resources;
	struct kt_slow_requests requests;
	struct kt_stack_index stacks;
	uint64_t request_id;
	char *label;
	size_t max_stalls;
	size_t max_steps;
	bool has_paths;
	int64_t min_delay_ns;
	bool has_min_delay; /* the caller chose it */
	bool is_saturated; /* the selected CPUs were hardly ever idle */

	struct kt_target **targets;
	size_t target_count;
	size_t target_capacity;
	struct kt_target *median;
	struct kutap_thread unseen_thread; /* fired a trigger, but is not in the snapshot */
	struct kutap_thread unknown_thread; /* stands for the reader of a request that has none */

	struct kutap_explanation_totals totals;
	const char *summary; /* these are allocated in summary_output */
	const char *notes[KT_MAX_NOTES];
	size_t note_count;
	struct kt_output summary_output;
	struct kt_output stall_output;
	struct kt_output median_output;
	struct kt_output path_output;
	struct kt_output usual_path_output;
};

/* explain.c. An explanation without targets. Close it even if this fails. */
int kt_explanation_new(struct kutap_trace *trace, const struct kutap_explanation_options *options,
		       struct kutap_explanation **result, struct kutap_error *error);
/* As kutap_explanation_stall(), for a target that may be NULL. */
int kt_explanation_get_stall(struct kutap_explanation *explanation, struct kt_output *out,
			     const struct kt_target *target, const struct kutap_stall **stall,
			     struct kutap_error *error);

/* NULL when memory runs out. */
struct kt_target *kt_target_new(enum kutap_stall_kind kind, const struct kutap_thread *thread,
				int64_t from_ns, int64_t to_ns);
struct kt_target *kt_explanation_add(struct kutap_explanation *explanation,
				     enum kutap_stall_kind kind, const struct kutap_thread *thread,
				     int64_t from_ns, int64_t to_ns);
struct kt_target kt_request_target(struct kutap_explanation *explanation,
				   struct kt_slow_request *slow);
struct kt_target *kt_request_target_new(struct kutap_explanation *explanation,
					struct kt_slow_request *slow);
struct kt_target *kt_explanation_add_request(struct kutap_explanation *explanation,
					     struct kt_slow_request *slow);
void kt_target_free(struct kt_target *target);
void kt_explanation_truncate(struct kutap_explanation *explanation, size_t count);
/* Sorts the targets: the trigger's first, then stalled requests, and each kind by delay. */
void kt_explanation_rank(struct kutap_explanation *explanation);
struct kt_timeline kt_explanation_timeline(struct kutap_explanation *explanation);

void kt_explanation_add_note(struct kutap_explanation *explanation, const char *note);

/* The ways of choosing targets, in findings.c, slowest.c, passes.c and listed_requests.c. */
int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_intervals(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_threads(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_listed(struct kutap_explanation *explanation, const uint64_t *ids, size_t count,
		      struct kutap_error *error);

/* The recorder waits for its own output. A replay's threads have names that begin with a colon. */
static inline bool kt_is_recorder(const struct kutap_thread *thread)
{
	return (!strcmp(thread->process_name, "kutap") && *thread->name != ':') ||
	       !strcmp(thread->process_name, KT_HELPER_NAME);
}

static inline bool kt_part_is_behind_recorder(const struct kutap_part *part)
{
	return part->cause == KUTAP_CAUSE_CPU_WAIT && part->culprit &&
	       kt_is_recorder(part->culprit);
}

/* judgement.c. How long it, or a thread that it waited for, waited for a CPU that kutap had. */
int64_t kt_stall_behind_recorder_ns(const struct kutap_stall *stall);
/* Whether a request or a found thread would be slow enough for a finding without that time. */
bool kt_is_slow_without_recorder(const struct kutap_explanation *explanation,
				 const struct kt_target *target, const struct kutap_stall *stall);

/* passes.c. How much of a large trace is read on each side of a target. */
int64_t kt_stall_margin_ns(const struct kutap_trace *trace);
/* Fills the breakdowns of all targets, and of the median. */
int kt_explain_targets(struct kutap_explanation *explanation, struct kutap_error *error);
/* Fills these instead, which all deserve the same effort. */
int kt_fill_targets(struct kutap_explanation *explanation, struct kt_target *const *targets,
		    size_t count, struct kutap_error *error);
/* Loads the stacks within these targets, and corrects their causes by them. */
int kt_add_stacks(struct kutap_explanation *explanation, struct kt_target *const *targets,
		  size_t count, struct kutap_error *error);

/* A sleep for several threads. Zero-initialized is none. */
struct kt_join {
	const struct kutap_thread *sleeper;
	const struct kutap_thread *last_finisher; /* who ended its previous such sleep, or NULL */
	int64_t from_ns; /* it woke them between these */
	int64_t to_ns;
	uint64_t futex; /* that it sleeps on, or 0 */
};

/* fork_join.c. None, unless the sleeper woke its own waker just before. `sleeper` may be NULL. */
struct kt_join kt_join_find(const struct kt_timeline *timeline, const struct kutap_thread *sleeper,
			    const struct kt_segment *sleep, const struct kutap_thread *waker);
bool kt_join_has(const struct kt_timeline *timeline, const struct kt_join *join,
		 const struct kutap_thread *thread);

#define KT_KNOWN_THROTTLINGS 64

/* The attribution pass: a timeline whose segments are summed into breakdowns. */
struct kt_attribution {
	struct kt_timeline timeline; /* first, so that the pointers convert */
	struct kutap_explanation *explanation;
	struct kt_budget budget;
	uint64_t steps;
	uint64_t max_steps; /* 0 for a limit in proportion to what has been read */
	/* Walks take turns with the steps, and do not tell the clients of short turns apart. */
	bool follows_many;
	struct kt_target **first_targets; /* by thread index */
	size_t first_capacity;
	struct kt_target **requests; /* by their end; NULL once followed for good */
	size_t request_count;
	size_t next_request;
	struct kt_join join; /* while one of its threads' waits for a CPU is attributed */
	bool came_early; /* a walk met a history that does not reach far enough yet */
	/* Many requests wait through the same throttling, and it costs much to describe. */
	struct kt_known_throttling {
		int64_t start_ns;
		struct kt_detail detail;
	} throttlings[KT_KNOWN_THROTTLINGS];
};

/* attribution.c. This is the timeline's `flush`. */
void kt_attribution_flush(struct kt_timeline *timeline, struct kt_task *task);
/* Fills a breakdown from the histories. False if it may come out better later in the pass. */
bool kt_attribute_target(struct kt_attribution *pass, struct kt_target *target);
struct kt_cause_key kt_segment_key(const struct kt_task *task, const struct kt_segment *segment);
/* Adds the target's time up to to_ns, in which its thread was not seen, as unknown. */
void kt_attribute_unseen(struct kt_attribution *pass, struct kt_target *target, int64_t to_ns);
/* Counts search steps. False if they would be out of proportion to the trace's size. */
bool kt_attribution_spend(struct kt_attribution *pass, uint64_t steps);
/* Sets the limit of steps for one walk among many. */
void kt_attribution_lend(struct kt_attribution *pass);
/* This and the next three add [from_ns, to_ns) of a segment. This one follows a sleep's waker. */
void kt_attribute_own(struct kt_attribution *pass, struct kt_breakdown *breakdown,
		      const struct kt_task *task, const struct kt_segment *segment, int64_t from_ns,
		      int64_t to_ns);
void kt_attribute_segment(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_task *task, const struct kt_segment *segment,
			  const struct kt_connection *serving, int64_t from_ns, int64_t to_ns);
void kt_attribute_holders(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* throttling.c. Splits the wait between throttling and the CPU's holders. */
void kt_attribute_cpu_wait(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			   const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* Whoever chooses both a thread and a window asks where that time went. */
static inline bool kt_is_window_of_thread(const struct kutap_explanation *explanation)
{
	const struct kt_selection *selection = &explanation->selection;

	return selection->by_thread && !kt_selection_is_of_containers(selection) &&
	       !explanation->label &&
	       (selection->from_ns > 0 || selection->to_ns < explanation->trace->info.duration_ns);
}

/* stall.c. Without a target, whether it would be a delay for a thread that owes no answer. */
bool kt_entry_is_delay(const struct kutap_explanation *explanation, const struct kt_target *target,
		       const struct kt_breakdown_entry *entry);
int kt_stall_build(struct kt_output *out, const struct kutap_explanation *explanation,
		   const struct kt_target *target, struct kutap_error *error);

/* advice.c. Sets the reason and advice of out->stall, which is otherwise complete. */
void kt_advice_build(struct kt_output *out, const struct kutap_explanation *explanation,
		     const struct kt_target *target);
/* Much faster: only the parts, root cause and culprit, without words, resources or frames. */
void kt_stall_outline(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target);
/* A part in words, without roots. */
void kt_part_build(struct kt_output *out, const struct kutap_explanation *explanation,
		   const struct kt_target *target, const struct kt_breakdown_entry *entry,
		   struct kt_part *part);
const struct kutap_resource *kt_entry_resource(const struct kutap_explanation *explanation,
					       const struct kt_breakdown_entry *entry);

/* verdict.c. Sets the root cause, culprit, title, verdict and note of out->stall, which has its parts. */
void kt_verdict_build(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target);
/* Sets only the first two. */
void kt_verdict_outline(struct kt_output *out, const struct kutap_explanation *explanation,
			const struct kt_target *target);
/* Whom the part's time points to, or NULL. */
const struct kutap_thread *kt_part_culprit(const struct kutap_part *part);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * An explanation inside. A first pass chooses the subjects, unless the selection does. Another puts
 * each moment of each subject down to a cause in its ledger. A view puts one ledger into words.
 */
#ifndef KT_EXPLANATION_H
#define KT_EXPLANATION_H

#include "analyze/explain/ledger.h"
#include "analyze/explain/timeline.h"

/* Delays shorter than this are on every busy machine. */
#define KT_NOTABLE_DELAY_NS NS_PER_MS

/* One thread in one stretch of time. */
struct kt_subject {
	const struct kutap_thread *thread;
	int64_t from_ns;
	int64_t to_ns;
	int64_t done_ns; /* the ledger holds the time before this */
	struct kt_subject *next; /* of the same thread, during a pass */
	struct kt_ledger ledger;
	int64_t delay_ns;
	uint64_t id;
	uint32_t kind; /* enum kutap_stall_kind */
	uint32_t alike_count; /* stalls of other threads that it stands for */
	bool cropped; /* it is only a portion of `worst` */
	const char *late_softirq; /* that it ran right after */
	struct kt_episode worst; /* these three are of the thread in the whole window */
	uint64_t stall_count;
	int64_t stalled_ns;
};

/* Its delay, or that of the whole that it is a portion of. */
static inline int64_t kt_subject_weight(const struct kt_subject *subject)
{
	return subject->cropped && subject->delay_ns ? subject->worst.delay_ns : subject->delay_ns;
}

/* A stall in words, and the memory that it points to. */
struct kt_view {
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
	char *label;
	size_t max_stalls;
	int64_t min_delay_ns;

	struct kt_subject **subjects;
	size_t subject_count;
	size_t subject_capacity;
	struct kt_subject *median;
	struct kutap_thread unseen_thread; /* that fired a trigger, but is not in the snapshot */

	const char *summary; /* in `words` */
	struct kt_view words;
	struct kt_view stall_view;
	struct kt_view median_view;
};

/* explain.c. NULL when memory runs out. */
struct kt_subject *kt_subject_new(enum kutap_stall_kind kind, const struct kutap_thread *thread,
				  int64_t from_ns, int64_t to_ns);
struct kt_subject *kt_explanation_add(struct kutap_explanation *explanation,
				      enum kutap_stall_kind kind, const struct kutap_thread *thread,
				      int64_t from_ns, int64_t to_ns);
void kt_subject_free(struct kt_subject *subject);
void kt_explanation_truncate(struct kutap_explanation *explanation, size_t count);
/* What fired comes first, and then the most delayed. */
void kt_explanation_rank(struct kutap_explanation *explanation);
struct kt_timeline kt_explanation_timeline(struct kutap_explanation *explanation);

/* The three ways of choosing subjects, in findings.c, slowest.c and passes.c. */
int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_intervals(struct kutap_explanation *explanation, struct kutap_error *error);
int kt_explain_threads(struct kutap_explanation *explanation, struct kutap_error *error);

/* passes.c. Fills the ledgers of all the subjects, and of the median. */
int kt_explain_subjects(struct kutap_explanation *explanation, struct kutap_error *error);

/* One pass that fills ledgers. */
struct kt_accountant {
	struct kt_timeline timeline; /* first, so that the pointers convert */
	struct kutap_explanation *explanation;
	struct kt_allowance allowance;
	uint64_t steps;
	struct kt_subject **first_subjects; /* by thread index */
	size_t first_capacity;
};

/* account.c */
void kt_account_settle(struct kt_timeline *timeline, struct kt_track *track);
/* Puts the time up to to_ns, in which the subject's thread was not seen, down as unknown. */
void kt_account_gap(struct kt_accountant *accountant, struct kt_subject *subject, int64_t to_ns);
/* Whether that much more searching keeps the pass's time in proportion to the trace. */
bool kt_account_afford(struct kt_accountant *accountant, uint64_t steps);
struct kt_claim kt_claim_of(const struct kt_track *track, const struct kt_segment *segment);
/* Enters part of a segment, without following its waker. */
void kt_account_segment(struct kt_accountant *accountant, struct kt_ledger *ledger,
			const struct kt_track *track, const struct kt_segment *segment,
			int64_t from_ns, int64_t to_ns);
void kt_account_holders(struct kt_accountant *accountant, struct kt_ledger *ledger,
			const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* throttling.c. Enters part of a wait for a CPU, some of which a quota may have caused. */
void kt_account_wait(struct kt_accountant *accountant, struct kt_ledger *ledger,
		     const struct kt_segment *wait, int64_t from_ns, int64_t to_ns);

/* wakers.c. Enters, in the sleep's entry, what its wakers did in that part of it. */
void kt_account_wakers(struct kt_accountant *accountant, struct kt_entry *entry,
		       const struct kt_track *track, const struct kt_segment *sleep,
		       int64_t from_ns, int64_t to_ns);

/* stall.c */
bool kt_entry_is_delay(const struct kutap_explanation *explanation, const struct kt_entry *entry);
int kt_view_fill(struct kt_view *view, const struct kutap_explanation *explanation,
		 const struct kt_subject *subject, struct kutap_error *error);

#endif

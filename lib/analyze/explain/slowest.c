// SPDX-License-Identifier: MIT
/* Chooses the slowest intervals with a label, and the median one. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/text.h"

#define MAX_INTERVALS 50000
/* Beyond this many, the median is that of a random sample. */
#define SAMPLE_SIZE 131072
#define MAX_SUGGESTIONS 6

struct list {
	struct kt_interval *items;
	size_t count;
	size_t capacity;
};

struct search {
	struct kutap_explanation *explanation;
	size_t wanted;
	uint64_t count;
	int64_t floor_ns; /* shorter intervals cannot be among the slowest */
	struct list slowest;
	struct list sample;
	const char *other_labels[MAX_SUGGESTIONS + 1];
	bool label_seen;
};

static int64_t duration(const struct kt_interval *interval)
{
	return interval->end_ns - interval->start_ns;
}

static int slowest_first(const void *left, const void *right)
{
	const struct kt_interval *a = left, *b = right;

	return KT_DESCENDING(duration(a), duration(b)) ?: KT_ASCENDING(a->start_ns, b->start_ns);
}

static void keep_slowest(struct list *list, size_t count)
{
	qsort(list->items, list->count, sizeof(*list->items), slowest_first);
	list->count = MIN(list->count, count);
}

static bool append(struct list *list, const struct kt_interval *interval)
{
	if (!kt_reserve(list->items, list->capacity, list->count + 1))
		return false;
	list->items[list->count++] = *interval;
	return true;
}

/* A mark's label is truncated to KUTAP_MARK_LABEL_BYTES. */
static bool has_label(const struct kt_interval *interval, const char *label)
{
	size_t length = strlen(interval->label);

	return !strncmp(interval->label, label, length) &&
	       (!label[length] || length >= KUTAP_MARK_LABEL_BYTES);
}

static void note_other_label(struct search *search, const char *label)
{
	size_t i = 0;

	while (i < MAX_SUGGESTIONS && search->other_labels[i] && search->other_labels[i] != label)
		i++;
	search->other_labels[i] = label;
}

static int handle_interval(const struct kt_interval *interval, void *context)
{
	struct search *search = context;
	struct kt_selection *selection = &search->explanation->selection;
	uint64_t slot;

	if (!has_label(interval, search->explanation->label)) {
		note_other_label(search, interval->label);
		return 0;
	}
	search->label_seen = true;
	if (!kt_selection_has_thread(selection, interval->thread) ||
	    !kt_selection_has_cpu(selection, interval->cpu))
		return 0;
	search->count++;
	slot = kt_mix(kt_mix(0, search->count), 0) % search->count;
	if (search->sample.count < SAMPLE_SIZE && !append(&search->sample, interval))
		return -ENOMEM;
	if (search->count > SAMPLE_SIZE && slot < SAMPLE_SIZE)
		search->sample.items[slot] = *interval;
	if (duration(interval) < search->floor_ns)
		return 0;
	if (!append(&search->slowest, interval))
		return -ENOMEM;
	if (search->slowest.count >= 2 * search->wanted) {
		keep_slowest(&search->slowest, search->wanted);
		search->floor_ns = duration(&search->slowest.items[search->wanted - 1]) + 1;
	}
	return 0;
}

static int report_none(const struct search *search, struct kutap_error *error)
{
	struct kt_output *out = &search->explanation->summary_output;
	const char *label = search->explanation->label, *others = "";

	if (search->label_seen)
		return kt_fail(
			error, -ENOENT,
			"no selected thread or CPU ends an interval '%.64s': select others, or none",
			label);
	for (size_t i = 0; i < MAX_SUGGESTIONS && search->other_labels[i]; i++)
		others =
			kt_sprintf(out, "%s%s'%s'", others, i ? ", " : "", search->other_labels[i]);
	if (*others)
		return kt_fail(error, -ENOENT,
			       "no interval is labelled '%.64s': the trace has %s%s", label, others,
			       search->other_labels[MAX_SUGGESTIONS] ? " and more" : "");
	return kt_fail(
		error, -ENOENT,
		"no interval is labelled '%.64s': one needs a mark with that label, and a later "
		"one with a / before it, both within the window",
		label);
}

static int make_targets(struct search *search, struct kutap_error *error)
{
	struct kutap_explanation *explanation = search->explanation;
	struct kt_output *out = &explanation->summary_output;
	const struct kt_interval *median;

	keep_slowest(&search->slowest, search->wanted);
	keep_slowest(&search->sample, SAMPLE_SIZE);
	for (size_t i = 0; i < search->slowest.count; i++) {
		const struct kt_interval *slow = &search->slowest.items[i];
		struct kt_target *target =
			kt_explanation_add(explanation, KUTAP_STALL_INTERVAL, slow->thread,
					   slow->start_ns, slow->end_ns);

		if (!target)
			return kt_no_memory(error);
		target->id = slow->id;
		target->label = explanation->label;
	}
	median = &search->sample.items[search->sample.count / 2];
	explanation->median = kt_target_new(KUTAP_STALL_INTERVAL, median->thread, median->start_ns,
					    median->end_ns);
	if (!explanation->median)
		return kt_no_memory(error);
	explanation->median->id = median->id;
	explanation->median->label = explanation->label;
	if (search->count == 1) {
		explanation->summary =
			kt_sprintf(out, "One interval is labelled '%s'.", explanation->label);
		return 0;
	}
	explanation->summary = kt_sprintf(
		out, "%s intervals are labelled '%s': median %s, p99 %s, slowest %s.%s",
		COUNT_TEXT(search->count), explanation->label, DURATION_TEXT(duration(median)),
		DURATION_TEXT(duration(&search->sample.items[search->sample.count / 100])),
		DURATION_TEXT(duration(&search->slowest.items[0])),
		search->wanted == MAX_INTERVALS && search->count > MAX_INTERVALS
			? kt_sprintf(out, " Only the slowest %s are explained.",
				     COUNT_TEXT(MAX_INTERVALS))
			: "");
	return 0;
}

int kt_explain_intervals(struct kutap_explanation *explanation, struct kutap_error *error)
{
	struct search search = {
		.explanation = explanation,
		.wanted = MIN(explanation->max_stalls ?: MAX_INTERVALS, MAX_INTERVALS),
	};
	struct kt_pass pass = {
		.from_ns = explanation->selection.from_ns,
		.to_ns = explanation->selection.to_ns,
		.on_interval = handle_interval,
		.context = &search,
	};
	int err = kt_pass_run(&pass, explanation->trace, error);

	if (!err)
		err = search.count ? make_targets(&search, error) : report_none(&search, error);
	kt_pass_close(&pass);
	free(search.slowest.items);
	free(search.sample.items);
	return err ?: kt_explain_targets(explanation, error);
}

/* SPDX-License-Identifier: MIT */
/* Finds the thread selectors that match nothing, and suggests what was meant. */
#include <string.h>

#include <kutap/containers.h>

#include "input.h"
#include "text.h"

#define MAX_NEAR_NAMES 3
/* Shorter texts are parts of too many names. */
#define MIN_PART_BYTES 3
/* Ranks a name that only shares a part with the typed one behind any misspelling of it. */
#define PART_DISTANCE 100

enum selector {
	BY_TID,
	BY_PID,
	BY_COMM,
	BY_CGROUP,
	BY_POD,
	BY_CONTAINER,
	SELECTORS
};

static const char *const option_names[SELECTORS] = { "tid",    "pid", "comm",
						     "cgroup", "pod", "container" };

struct search {
	const struct selectors *selectors;
	const struct input *inputs;
	size_t input_count;
	bool any_matched;
	char values[SELECTORS][LINE_BYTES]; /* those that matched nothing, with commas between */
	size_t first[SELECTORS]; /* the index of the first of them in its list */
};

struct near_names {
	const char *typed;
	size_t count;
	struct guess nearest[MAX_NEAR_NAMES + 1]; /* the last is room for one that drops out */
};

static const struct id_list *ids_of(const struct search *search, enum selector selector)
{
	return selector == BY_TID ? &search->selectors->tids : &search->selectors->pids;
}

static const struct text_list *texts_of(const struct search *search, enum selector selector)
{
	switch (selector) {
	case BY_COMM:
		return &search->selectors->comms;
	case BY_POD:
		return &search->selectors->pods;
	case BY_CONTAINER:
		return &search->selectors->containers;
	default:
		return &search->selectors->cgroups;
	}
}

/* Like kutap_trace_find_thread(), in any input. It has said why if it fails. */
static int find_thread(const struct search *search, struct kutap_selection selection,
		       const struct kutap_thread **thread)
{
	struct kutap_error error;
	int result = 0;

	selection.size = sizeof(selection);
	for (size_t i = 0; i < search->input_count && !result; i++) {
		const struct input *input = &search->inputs[i];

		selection.from_ns = input->selection.from_ns;
		selection.to_ns = input->selection.to_ns;
		result = kutap_trace_find_thread(input->trace, &selection, thread, &error);
		if (result < 0)
			fail("%s: %s", input->name, error.message);
	}
	return result;
}

static struct kutap_selection one_value(const struct search *search, enum selector selector,
					size_t index)
{
	const char *const *texts = (const char *const *)texts_of(search, selector)->texts;
	const uint32_t *ids = ids_of(search, selector)->ids;
	const struct text_list *pods = texts_of(search, BY_POD);

	switch (selector) {
	case BY_TID:
		return (struct kutap_selection){ .tids = ids + index, .tid_count = 1 };
	case BY_PID:
		return (struct kutap_selection){ .pids = ids + index, .pid_count = 1 };
	case BY_COMM:
		return (struct kutap_selection){ .comms = texts + index, .comm_count = 1 };
	case BY_POD:
		return (struct kutap_selection){ .pods = texts + index, .pod_count = 1 };
	case BY_CONTAINER:
		return (struct kutap_selection){ .containers = texts + index,
						 .container_count = 1,
						 .pods = (const char *const *)pods->texts,
						 .pod_count = pods->count };
	default:
		return (struct kutap_selection){ .cgroups = texts + index, .cgroup_count = 1 };
	}
}

static int try_values(struct search *search, enum selector selector)
{
	const struct text_list *texts = texts_of(search, selector);
	const struct id_list *ids = ids_of(search, selector);
	char *values = search->values[selector];

	for (size_t i = 0; i < (selector <= BY_PID ? ids->count : texts->count); i++) {
		const struct kutap_thread *thread;
		int result = find_thread(search, one_value(search, selector, i), &thread);

		if (result < 0)
			return STATUS_FAILURE;
		/* With --container, a pod selects nothing by itself. */
		search->any_matched |=
			result && !(selector == BY_POD && search->selectors->containers.count);
		if (result)
			continue;
		if (*values)
			append_text(values, ",");
		else
			search->first[selector] = i;
		if (selector <= BY_PID)
			append_text(values, "%u", ids->ids[i]);
		else
			append_text(values, "%s", texts->texts[i]);
	}
	return STATUS_OK;
}

static bool is_part_of(const char *part, const char *whole)
{
	return strlen(part) >= MIN_PART_BYTES && strcasestr(whole, part);
}

static void offer_name(struct near_names *names, const char *name)
{
	struct guess guess = { .typed = names->typed };
	size_t at;

	for (size_t i = 0; i < names->count; i++)
		if (strcmp(names->nearest[i].nearest, name) == 0)
			return;
	guess_offer(&guess, name);
	if (!guess.nearest && !is_part_of(names->typed, name) && !is_part_of(name, names->typed))
		return;
	if (!guess.nearest)
		guess = (struct guess){ .nearest = name, .distance = PART_DISTANCE };
	/* Of equally near names, the shorter comes first. */
	guess.distance = guess.distance * LINE_BYTES + strlen(name);
	for (at = names->count; at && names->nearest[at - 1].distance > guess.distance; at--)
		names->nearest[at] = names->nearest[at - 1];
	names->nearest[at] = guess;
	names->count += names->count < MAX_NEAR_NAMES;
}

/* What the selector would match of the thread's cgroup, or NULL. */
static const char *group_name(const struct kutap_trace *trace, const struct kutap_thread *thread,
			      enum selector selector)
{
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(trace, thread->cgroup_id);
	const char *name = selector == BY_POD ? names->workload : names->container;

	if (selector == BY_CGROUP)
		return kutap_trace_cgroup_path(trace, thread->cgroup_id);
	return *name ? name : NULL;
}

static void hint_at_names(const struct search *search, enum selector selector,
			  char hint[LINE_BYTES])
{
	struct near_names names = { texts_of(search, selector)->texts[search->first[selector]] };
	const struct kutap_thread *thread;
	bool has_groups = false;

	for (size_t i = 0; i < search->input_count; i++) {
		const struct kutap_trace *trace = search->inputs[i].trace;

		for (uint32_t index = 0; (thread = kutap_trace_thread(trace, index)); index++) {
			const char *group = group_name(trace, thread, selector);

			has_groups |= !!group;
			if (selector == BY_COMM) {
				offer_name(&names, thread->name);
				offer_name(&names, thread->process_name);
			} else if (group && strcmp(group, names.typed) != 0) {
				offer_name(&names, group);
			}
		}
	}
	for (size_t i = 0; i < names.count; i++)
		append_text(hint, "%s'%s'%s", i ? " or " : "did you mean ",
			    names.nearest[i].nearest, i + 1 == names.count ? "?" : "");
	if (selector != BY_COMM && !has_groups)
		append_text(hint, "the trace names no %ss", option_names[selector]);
}

static void hint_at_process(const struct search *search, char hint[LINE_BYTES])
{
	const uint32_t *id = &search->selectors->pids.ids[search->first[BY_PID]];
	struct kutap_selection as_tid = { .tids = id, .tid_count = 1 };
	const struct kutap_thread *thread;

	if (find_thread(search, as_tid, &thread) > 0)
		append_text(hint, "%u is a thread of process %u, so give it to --tid", *id,
			    thread->pid);
}

static void report(const struct search *search, enum selector selector)
{
	static const char *const tables[SELECTORS] = { "thread", "process", "thread",
						       "cgroup", "pod",	    "container" };
	char hint[LINE_BYTES] = "";

	if (selector == BY_PID)
		hint_at_process(search, hint);
	else if (selector != BY_TID)
		hint_at_names(search, selector, hint);
	if (!*hint)
		append_text(hint, "'kutap stats --by %s' lists those that ran", tables[selector]);
	(search->any_matched ? warning : note)(
		"%s--%s %s matches no thread %sin %s; %s",
		search->any_matched ? "" : "no such thread: ", option_names[selector],
		search->values[selector],
		selector == BY_CONTAINER && search->selectors->pods.count ? "of those pods " : "",
		search->input_count > 1 ? "these files" : search->inputs->name, hint);
}

int report_unmatched(const struct selectors *selectors, const struct input *inputs, size_t count)
{
	struct search search = { selectors, inputs, count };

	if (!selectors->tids.count && !selectors->pids.count && !selectors->comms.count &&
	    !selectors->cgroups.count && !selectors->pods.count && !selectors->containers.count)
		return STATUS_OK;
	for (enum selector selector = 0; selector < SELECTORS; selector++)
		if (try_values(&search, selector))
			return STATUS_FAILURE;
	for (enum selector selector = 0; selector < SELECTORS; selector++)
		if (*search.values[selector])
			report(&search, selector);
	return search.any_matched ? STATUS_OK : STATUS_FAILURE;
}

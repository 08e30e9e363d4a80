// SPDX-License-Identifier: MIT
/* How two recordings differ in ways that change latency by themselves, and what each lacks. */
#include "analyze/diff/diff.h"

static void note_fact(struct kutap_diff *diff, const char *what, const char *before,
		      const char *after)
{
	if (*before && *after && strcmp(before, after) != 0)
		kt_diff_note(diff, "The %s differs: %s, then %s.", what, before, after);
}

static void note_machines(struct kutap_diff *diff, const struct kutap_info *before,
			  const struct kutap_info *after)
{
	note_fact(diff, "kernel", before->kernel, after->kernel);
	note_fact(diff, "CPU model", before->cpu_model, after->cpu_model);
	note_fact(diff, "number of CPUs", COUNT_TEXT(before->cpu_count),
		  COUNT_TEXT(after->cpu_count));
	if (before->source != after->source)
		kt_diff_note(
			diff,
			"The source differs: %s, then %s. Each adds its own cost to a request, so record both alike.",
			kutap_source_name(before->source), kutap_source_name(after->source));
	else if (diff->is_mixed)
		kt_diff_note(
			diff,
			"Only one trace was recorded with --light, or without some hook, so system calls, minor faults and softirqs all count as running. Each way adds its own cost to a request, so record both alike to see small changes.");
	else if (*before->hooks && *after->hooks && strcmp(before->hooks, after->hooks) != 0)
		kt_diff_note(
			diff,
			"The traces were recorded with different hooks, which may change costs and causes; 'kutap info' lists them.");
}

static int note_side(struct kutap_diff *diff, int which, struct kutap_error *error)
{
	const struct kt_diff_side *side = &diff->sides[which];
	struct kutap_trace *trace = side->window.trace;
	struct kutap_selection window = { sizeof(window), side->selection.from_ns,
					  side->selection.to_ns };
	struct kutap_totals totals = { .size = sizeof(totals) };
	const char *name = kt_diff_side_name(which);
	int err = kutap_trace_count(trace, &window, &totals, error);

	if (err)
		return err;
	if (totals.lost_events || totals.lost_ns)
		kt_diff_note(
			diff,
			"Events were lost in %s, for %s of CPU time. Requests of that time are left out, and may have been the slowest.",
			name, DURATION_TEXT(totals.lost_ns));
	if (trace->info.firing)
		kt_diff_note(
			diff,
			"The trigger '%s' took %s, so it shows a bad moment and not a usual one.",
			trace->info.firing->rule, name);
	if (!side->series_count && !diff->options.label &&
	    !kt_hook_is_listed(trace->info.hooks, "socket"))
		kt_diff_note(diff, "No requests can be found in %s, which has no socket events.",
			     name);
	if (side->left_out)
		kt_diff_note(
			diff,
			"There are too many services or labels in %s, so %s requests or intervals are left out.",
			name, COUNT_TEXT(side->left_out));
	return 0;
}

int kt_diff_note_recordings(struct kutap_diff *diff, struct kutap_error *error)
{
	const struct kutap_trace *before = diff->sides[0].window.trace;
	const struct kutap_trace *after = diff->sides[1].window.trace;

	note_machines(diff, &before->info, &after->info);
	if (diff->service_count && diff->services[0]->public.outcome == KUTAP_DIFF_SLOWER &&
	    (!kutap_trace_stack_info(before) || !kutap_trace_stack_info(after)))
		kt_diff_note(diff, "Which code changed is not known, since %s has %sstacks.",
			     kutap_trace_stack_info(before)  ? kt_diff_side_name(KUTAP_DIFF_AFTER)
			     : kutap_trace_stack_info(after) ? kt_diff_side_name(KUTAP_DIFF_BEFORE)
							     : "neither trace",
			     kutap_trace_stack_info(before) || kutap_trace_stack_info(after) ? "no "
											     : "");
	return note_side(diff, KUTAP_DIFF_BEFORE, error)
		       ?: note_side(diff, KUTAP_DIFF_AFTER, error);
}

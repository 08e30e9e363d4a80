// SPDX-License-Identifier: MIT
/* The report's stalls: each in words, as a picture of victim and culprit, and part by part. */
#include <errno.h>
#include <stdlib.h>

#include "picture/words.h"
#include "present/stall.h"
#include "report/document.h"

/* With more CPUs than this, a stall's picture has only those that had a part in it. */
#define MAX_CPUS 4

struct cast {
	uint32_t cpus[MAX_CPUS];
	size_t cpu_count;
};

static void add_cpu(struct cast *cast, const struct kutap_part *part)
{
	for (size_t i = 0; i < cast->cpu_count; i++)
		if (cast->cpus[i] == part->cpu)
			return;
	if (part->cpu != KUTAP_NO_CPU && cast->cpu_count < MAX_CPUS)
		cast->cpus[cast->cpu_count++] = part->cpu;
}

static struct cast cpus_involved(const struct kutap_stall *stall)
{
	struct cast cast = { 0 };

	if (stall->root_cause)
		add_cpu(&cast, stall->root_cause);
	for (size_t i = 0; i < stall->part_count; i++) {
		add_cpu(&cast, stall->parts[i]);
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			add_cpu(&cast, stall->parts[i]->roots[j]);
	}
	return cast;
}

/* Says above their rows who is who. */
static void cast_roles(struct kutap_picture *picture, const struct kutap_stall *stall)
{
	const struct kutap_part *cause = stall->root_cause;
	struct kr_role *role = picture->roles;

	*role++ = (struct kr_role){ stall->thread->index,
				    stall->delay_ns ? "Held up" : "The thread in question" };
	if (!cause || !(cause->flags & KUTAP_PART_DELAY || cause->thread != stall->thread))
		return;
	if (cause->thread->index != stall->thread->index)
		*role++ = (struct kr_role){ cause->thread->index, "What it waited for" };
	if (cause->culprit && cause->culprit->index)
		*role = (struct kr_role){ cause->culprit->index,
					  cause->cause == KUTAP_CAUSE_CPU_WAIT ? "Had the CPU"
									       : "Ended the wait" };
}

static const char *name_shade(const struct kutap_stall *stall)
{
	if (stall->shade_to_ns - stall->shade_from_ns < stall->dur_ns)
		return "Its worst stretch";
	return stall->kind == KUTAP_STALL_INTERVAL ? stall->label : "The stall";
}

static int draw_stall(struct kutap_report *report, const struct kutap_stall *stall, size_t number,
		      struct kutap_error *error)
{
	struct kutap_selection selection = { sizeof(selection), stall->view_from_ns,
					     stall->view_to_ns };
	struct kutap_picture_options options = {
		.selection = &selection,
		.row_tids = stall->focus_tids,
		.row_tid_count = stall->focus_count,
		.title = stall->title,
		.shade_label = name_shade(stall),
		.shade_from_ns = stall->shade_from_ns,
		.shade_to_ns = stall->shade_to_ns,
		.hide_layers = KUTAP_BIT(KUTAP_LAYER_COUNTERS) | KUTAP_BIT(KUTAP_LAYER_FREQUENCY) |
			       KUTAP_BIT(KUTAP_LAYER_SAMPLES) | KUTAP_BIT(KUTAP_LAYER_PACKETS) |
			       KUTAP_BIT(KUTAP_LAYER_QUEUES) | KUTAP_BIT(KUTAP_LAYER_RPCS),
	};
	struct cast cast = cpus_involved(stall);
	struct kutap_picture *picture;
	char file_name[32];
	int result;

	if (kutap_trace_info(report->trace)->cpu_count > MAX_CPUS) {
		selection.cpus = cast.cpus;
		selection.cpu_count = cast.cpu_count;
		if (!cast.cpu_count)
			options.hide_layers |= KUTAP_BIT(KUTAP_LAYER_CPUS);
	}
	snprintf(file_name, sizeof(file_name), "stall-%zu.png", number);
	result = kr_begin_report_picture(report, options, &picture, error);
	if (!result) {
		cast_roles(picture, stall);
		kr_add_part(picture->lede, "%s", stall->verdict);
		result = kr_say_picture(report, picture, file_name, error);
	}
	/* What fired may lie before a snapshot begins. The words still stand. */
	return result == -ERANGE || result == -ENOENT ? 0 : result;
}

static enum kr_ink ink_of_cause(uint32_t cause)
{
	switch (cause) {
	case KUTAP_CAUSE_RUNNING:
		return INK_USER;
	case KUTAP_CAUSE_CPU_WAIT:
	case KUTAP_CAUSE_THROTTLED:
		return INK_WAIT_CPU;
	case KUTAP_CAUSE_IRQ:
		return INK_IRQ;
	case KUTAP_CAUSE_SOFTIRQ:
		return INK_SOFTIRQ;
	case KUTAP_CAUSE_FAULT:
		return INK_FAULT;
	case KUTAP_CAUSE_RECLAIM:
	case KUTAP_CAUSE_MEMORY:
		return INK_WAIT_MEMORY;
	case KUTAP_CAUSE_LOST:
		return INK_LOST;
	case KUTAP_CAUSE_LOCK:
		return INK_WAIT_LOCK;
	case KUTAP_CAUSE_DISK:
		return INK_WAIT_DISK;
	case KUTAP_CAUSE_NETWORK:
		return INK_WAIT_NETWORK;
	case KUTAP_CAUSE_PIPE:
		return INK_WAIT_PIPE;
	default:
		return INK_WAIT_OTHER;
	}
}

struct parts_table {
	struct kutap_report *report;
	int64_t whole_ns;
};

static void add_part_row(const struct kt_stall_line *line, void *context)
{
	const struct parts_table *table = context;
	char text[KR_TEXT_BYTES];
	struct kr_passage *row = kr_say(table->report, PASSAGE_TABLE_ROW, "%s",
					kt_stall_line_text(line, text, sizeof(text)));

	row->indented = line->is_root;
	kr_set_bar(row, line->dur_ns, table->whole_ns,
		   line->part ? ink_of_cause(line->part->cause) : INK_MUTED);
	kr_say_more(table->report, "%s", DURATION_TEXT(line->dur_ns));
	kr_say_more(table->report, "%s", KR_PERCENT(line->dur_ns, table->whole_ns));
}

static void tell_parts(struct kutap_report *report, const struct kutap_stall *stall)
{
	static const char *const titles[] = { "What it was doing", "Time", "Share", NULL };

	if (stall->part_count)
		kr_say_table(report, titles);
	kt_stall_visit_lines(stall, false, add_part_row,
			     &(struct parts_table){ report, stall->dur_ns });
}

/* Frees the text, which is NULL if memory ran out. */
static void add_allocated(struct kutap_report *report, enum kr_passage_kind kind, char *text)
{
	report->out_of_memory |= !text;
	kr_say(report, kind, "%s", text ?: "");
	free(text);
}

static int tell_stall(struct kutap_report *report, const struct kutap_stall *stall, size_t number,
		      struct kutap_error *error)
{
	int result;

	kr_say(report, PASSAGE_HEADING, "%zu. %s", number, stall->title);
	kr_say(report, PASSAGE_PARAGRAPH, "%s%s%s", stall->verdict, *stall->note ? " " : "",
	       stall->note);
	add_allocated(report, PASSAGE_ASIDE, kt_stall_origin(report->trace, stall));
	result = stall->dur_ns > 0 ? draw_stall(report, stall, number, error) : 0;
	tell_parts(report, stall);
	if (stall->view_to_ns > stall->view_from_ns)
		add_allocated(report, PASSAGE_COMMAND,
			      kt_stall_render_command(stall, report->options.trace_name ?: "FILE",
						      "stall.html"));
	return result;
}

/* Like kutap_explanation_stall(), but only as far as the report goes. */
static int get_stall(struct kutap_report *report, struct kutap_explanation *explanation,
		     size_t index, const struct kutap_stall **stall, struct kutap_error *error)
{
	if (index >= report->options.max_stalls)
		return 0;
	return kutap_explanation_stall(explanation, index, stall, error);
}

int kr_list_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	kr_say(report, PASSAGE_PARAGRAPH, "%s", kutap_explanation_summary(explanation));
	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		kr_say(report, PASSAGE_FINDING, "%zu. %s", i + 1, stall->title);
		kr_say_more(report, "%s", stall->verdict);
	}
	return result;
}

int kr_tell_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		if (!i)
			kr_say(report, PASSAGE_SECTION, "%s",
			       report->options.label ? "The slowest intervals"
						     : "The worst stalls");
		result = tell_stall(report, stall, i + 1, error);
		if (result)
			return result;
	}
	if (!result)
		result = kutap_explanation_median(explanation, &stall, error);
	if (result <= 0)
		return result;
	kr_say(report, PASSAGE_HEADING, "For comparison, the median: %s", stall->title);
	tell_parts(report, stall);
	return 0;
}

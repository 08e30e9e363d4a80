// SPDX-License-Identifier: MIT
/* The report's stalls: each in words, as a picture of victim and culprit, and part by part. */
#include <errno.h>
#include <stdlib.h>

#include "picture/words.h"
#include "present/stall.h"
#include "report/document.h"

/* With more CPUs than this, a stall's picture has only those that had a part in it. */
#define MAX_CPUS 4

struct cpu_list {
	uint32_t cpus[MAX_CPUS];
	size_t cpu_count;
};

static void add_cpu(struct cpu_list *involved, const struct kutap_part *part)
{
	for (size_t i = 0; i < involved->cpu_count; i++)
		if (involved->cpus[i] == part->cpu)
			return;
	if (part->cpu != KUTAP_NO_CPU && involved->cpu_count < MAX_CPUS)
		involved->cpus[involved->cpu_count++] = part->cpu;
}

static struct cpu_list cpus_involved(const struct kutap_stall *stall)
{
	struct cpu_list involved = { 0 };

	if (stall->root_cause)
		add_cpu(&involved, stall->root_cause);
	for (size_t i = 0; i < stall->part_count; i++) {
		add_cpu(&involved, stall->parts[i]);
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			add_cpu(&involved, stall->parts[i]->roots[j]);
	}
	return involved;
}

/* Labels the victim's and the culprits' rows. */
static void label_roles(struct kutap_picture *picture, const struct kutap_stall *stall)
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
	struct cpu_list involved = cpus_involved(stall);
	struct kutap_picture *picture;
	char file_name[32];
	int result;

	if (kutap_trace_info(report->trace)->cpu_count > MAX_CPUS) {
		selection.cpus = involved.cpus;
		selection.cpu_count = involved.cpu_count;
		if (!involved.cpu_count)
			options.hide_layers |= KUTAP_BIT(KUTAP_LAYER_CPUS);
	}
	snprintf(file_name, sizeof(file_name), "stall-%zu.png", number);
	result = kr_begin_report_picture(report, options, &picture, error);
	if (!result) {
		label_roles(picture, stall);
		kr_append(picture->summary, "%s", stall->verdict);
		result = kr_add_picture(report, picture, file_name, error);
	}
	/* A trigger may have fired before the snapshot begins. Then there is only text. */
	return result == -ERANGE || result == -ENOENT ? 0 : result;
}

static enum kr_colour_class class_of_cause(uint32_t cause)
{
	static const uint8_t classes[][2] = {
		{ KUTAP_CAUSE_RUNNING, CLASS_USER },
		{ KUTAP_CAUSE_CPU_WAIT, CLASS_WAIT_CPU },
		{ KUTAP_CAUSE_THROTTLED, CLASS_WAIT_CPU },
		{ KUTAP_CAUSE_IRQ, CLASS_IRQ },
		{ KUTAP_CAUSE_SOFTIRQ, CLASS_SOFTIRQ },
		{ KUTAP_CAUSE_FAULT, CLASS_FAULT },
		{ KUTAP_CAUSE_RECLAIM, CLASS_WAIT_MEMORY },
		{ KUTAP_CAUSE_MEMORY, CLASS_WAIT_MEMORY },
		{ KUTAP_CAUSE_LOST, CLASS_LOST },
		{ KUTAP_CAUSE_LOCK, CLASS_WAIT_LOCK },
		{ KUTAP_CAUSE_DISK, CLASS_WAIT_DISK },
		{ KUTAP_CAUSE_NETWORK, CLASS_WAIT_NETWORK },
		{ KUTAP_CAUSE_PIPE, CLASS_WAIT_PIPE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
		if (classes[i][0] == cause)
			return classes[i][1];
	return CLASS_WAIT_OTHER;
}

struct parts_table {
	struct kutap_report *report;
	int64_t whole_ns;
};

static void add_part_row(const struct kt_stall_line *line, void *context)
{
	const struct parts_table *table = context;
	char text[KR_TEXT_BYTES];
	struct kr_element *row = kr_add_element(table->report, ELEMENT_TABLE_ROW, "%s",
						kt_stall_line_text(line, text, sizeof(text)));

	row->indented = line->is_root;
	kr_set_bar(row, line->dur_ns, table->whole_ns,
		   line->part ? class_of_cause(line->part->cause) : CLASS_MUTED);
	kr_add_text(table->report, "%s", DURATION_TEXT(line->dur_ns));
	kr_add_text(table->report, "%s", KR_PERCENT(line->dur_ns, table->whole_ns));
}

static void add_parts(struct kutap_report *report, const struct kutap_stall *stall)
{
	static const char *const titles[] = { "What it was doing", "Time", "Share", NULL };

	if (stall->part_count)
		kr_add_table(report, titles);
	kt_stall_visit_lines(stall, false, add_part_row,
			     &(struct parts_table){ report, stall->dur_ns });
}

/* Frees the text, which is NULL if memory ran out. */
static void add_allocated(struct kutap_report *report, enum kr_element_kind kind, char *text)
{
	report->out_of_memory |= !text;
	kr_add_element(report, kind, "%s", text ?: "");
	free(text);
}

static int add_stall(struct kutap_report *report, const struct kutap_stall *stall, size_t number,
		     struct kutap_error *error)
{
	int result;

	kr_add_element(report, ELEMENT_HEADING, "%zu. %s", number, stall->title);
	kr_add_element(report, ELEMENT_PARAGRAPH, "%s%s%s", stall->verdict, *stall->note ? " " : "",
		       stall->note);
	add_allocated(report, ELEMENT_ASIDE, kt_stall_origin(report->trace, stall));
	result = stall->dur_ns > 0 ? draw_stall(report, stall, number, error) : 0;
	add_parts(report, stall);
	if (stall->view_to_ns > stall->view_from_ns)
		add_allocated(report, ELEMENT_COMMAND,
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

	kr_add_element(report, ELEMENT_PARAGRAPH, "%s", kutap_explanation_summary(explanation));
	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		kr_add_element(report, ELEMENT_FINDING, "%zu. %s", i + 1, stall->title);
		kr_add_text(report, "%s", stall->verdict);
	}
	return result;
}

int kr_add_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		    struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		if (!i)
			kr_add_element(report, ELEMENT_SECTION, "%s",
				       report->options.label ? "The slowest intervals"
							     : "The worst stalls");
		result = add_stall(report, stall, i + 1, error);
		if (result)
			return result;
	}
	if (!result)
		result = kutap_explanation_median(explanation, &stall, error);
	if (result <= 0)
		return result;
	kr_add_element(report, ELEMENT_HEADING, "For comparison, the median: %s", stall->title);
	add_parts(report, stall);
	return 0;
}

// SPDX-License-Identifier: MIT
/* The report's stalls: each in words, as a picture, and part by part. */
#include <string.h>

#include "present/stall.h"
#include "report/outline.h"

#define MAX_RENAMED 8
/* Room for a long path, a note and code. */
#define LINE_BYTES 8192

struct parts_table {
	struct kutap_report *report;
	int64_t whole_ns;
};

static void add_part_row(const struct kt_stall_line *line, void *context)
{
	const struct parts_table *table = context;
	char text[LINE_BYTES];
	struct kr_element *row = kr_add_element(table->report, ELEMENT_TABLE_ROW, "%s",
						kt_stall_line_text(line, text, sizeof(text)));

	row->indented = line->is_root;
	kr_set_bar(row, line->dur_ns, table->whole_ns,
		   line->part ? kr_cause_class(line->part->cause) : CLASS_MUTED);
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

/* The threads that a stall calls by another name than their last, which the tables use. */
struct renamed {
	struct kutap_report *report;
	const struct kutap_thread *threads[MAX_RENAMED];
	size_t count;
};

static void note_if_renamed(struct renamed *renamed, const struct kutap_thread *thread)
{
	const struct kutap_thread *last =
		thread && thread->index ? kutap_trace_thread(renamed->report->trace, thread->index)
					: NULL;

	if (!last || !strcmp(last->name, thread->name) || renamed->count == MAX_RENAMED)
		return;
	for (size_t i = 0; i < renamed->count; i++)
		if (renamed->threads[i]->index == thread->index &&
		    !strcmp(renamed->threads[i]->name, thread->name))
			return;
	renamed->threads[renamed->count++] = thread;
	kr_add_element(renamed->report, ELEMENT_ASIDE,
		       "%s/%u is the same thread as %s/%u: it took that name later.", thread->name,
		       thread->tid, last->name, last->tid);
}

static void note_line_if_renamed(const struct kt_stall_line *line, void *renamed)
{
	if (!line->part)
		return;
	note_if_renamed(renamed, line->part->thread);
	note_if_renamed(renamed, line->part->culprit);
}

static void note_renamed_threads(struct kutap_report *report, const struct kutap_stall *stall,
				 const struct kutap_picture *picture)
{
	const struct kr_group *rows =
		picture ? &picture->panels->groups[KUTAP_LAYER_THREADS] : NULL;
	struct renamed renamed = { report };

	note_if_renamed(&renamed, stall->thread);
	note_if_renamed(&renamed, stall->culprit);
	kt_stall_visit_lines(stall, false, note_line_if_renamed, &renamed);
	for (size_t i = 0; rows && i < rows->count; i++)
		note_if_renamed(&renamed, rows->rows[i]->thread);
}

/* A request's is numbered as the chart of requests labels it. */
static void add_title(struct kutap_report *report, enum kr_element_kind kind,
		      const struct kutap_stall *stall, size_t index)
{
	kr_add_element(report, kind, stall->request ? "Stall %zu: %s" : "%zu. %s", index + 1,
		       stall->title);
}

static void add_command(struct kutap_report *report, const struct kutap_stall *stall)
{
	if (stall->view_to_ns <= stall->view_from_ns)
		return;
	kr_add_element(report, ELEMENT_ASIDE, "To explore it in a browser:");
	add_allocated(report, ELEMENT_COMMAND,
		      kt_stall_timeline_command(stall, report->options.trace_name ?: "FILE",
						"stall.html"));
}

static int add_stall(struct kutap_report *report, const struct kr_outline *outline,
		     const struct kutap_stall *stall, size_t index, struct kutap_error *error)
{
	const struct kutap_picture *picture = NULL;
	int result = 0;

	add_title(report, ELEMENT_HEADING, stall, index);
	kr_add_element(report, ELEMENT_PARAGRAPH, "%s%s%s", stall->verdict, *stall->note ? " " : "",
		       stall->note);
	/* The first one's advice is on the first screen. */
	if (index && index < outline->main_count && *stall->advice)
		kr_add_element(report, ELEMENT_PARAGRAPH, "%s", stall->advice);
	add_allocated(report, ELEMENT_ASIDE, kt_stall_origin(report->trace, stall));
	if (index < outline->main_count || kr_is_serious(report, stall)) {
		result = kr_add_stall_picture(report, outline->explanation, index, stall, &picture,
					      error);
		add_parts(report, stall);
	}
	note_renamed_threads(report, stall, picture);
	add_command(report, stall);
	return result;
}

int kr_list_findings(struct kutap_report *report, const struct kr_outline *outline,
		     struct kutap_error *error)
{
	const struct kutap_stall *stall;

	for (size_t i = 0; outline->main_count > 1 && i < outline->main_count; i++) {
		int result = kutap_explanation_stall(outline->explanation, i, &stall, error);

		if (result <= 0)
			return result;
		add_title(report, ELEMENT_FINDING, stall, i);
		kr_add_text(report, "%s", stall->reason);
	}
	return 0;
}

static void begin_main_stalls(struct kutap_report *report, const struct kr_outline *outline,
			      const struct kutap_stall *first)
{
	kr_add_element(report, ELEMENT_SECTION, "%s",
		       report->options.label ? "The slowest intervals"
		       : first->request	     ? "The stalled requests"
					     : "The worst stalls");
	kr_add_element(report, ELEMENT_ASIDE, "%s",
		       kutap_explanation_summary(outline->explanation));
}

static void begin_minor_stalls(struct kutap_report *report)
{
	kr_add_element(report, ELEMENT_SECTION, "Threads that were held up");
	kr_add_element(report, ELEMENT_ASIDE,
		       "These delays are not known to have stalled any request.");
}

int kr_add_findings(struct kutap_report *report, const struct kr_outline *outline,
		    struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	for (size_t i = 0; i < outline->stall_count; i++) {
		result = kutap_explanation_stall(outline->explanation, i, &stall, error);
		if (result <= 0)
			return result;
		if (i == outline->main_count)
			begin_minor_stalls(report);
		else if (!i)
			begin_main_stalls(report, outline, stall);
		result = add_stall(report, outline, stall, i, error);
		if (result)
			return result;
	}
	result = kutap_explanation_median(outline->explanation, &stall, error);
	if (result <= 0)
		return result;
	kr_add_element(report, ELEMENT_HEADING, "For comparison, the median: %s", stall->title);
	add_parts(report, stall);
	return 0;
}

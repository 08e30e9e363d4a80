// SPDX-License-Identifier: MIT
#include "base/change.h"
#include "base/shell.h"
#include "diff/print.h"
#include "text.h"

#define INDENT 3
#define FIGURE_COLUMNS 10
#define WORDS_INDENT (INDENT + 3 * FIGURE_COLUMNS + 2)
#define MAX_IN_FULL 5
#define MAX_IN_SHORT 10

static void print_heading(const char *words)
{
	printf("\n%*s%*s%*s  %s\n", INDENT + FIGURE_COLUMNS, "change", FIGURE_COLUMNS, "before",
	       FIGURE_COLUMNS, "after", words);
}

static void print_diff_line(const struct kt_diff_line *line, void *context)
{
	int column = WORDS_INDENT - 2, indent = WORDS_INDENT + (line->is_detail ? 2 : 0);

	print_right(DELTA_TEXT(line->after_ns - line->before_ns), INDENT + FIGURE_COLUMNS);
	print_right(DURATION_TEXT(line->before_ns), FIGURE_COLUMNS);
	print_right(DURATION_TEXT(line->after_ns), FIGURE_COLUMNS);
	if (line->is_detail)
		column += printf("  |");
	print_words(line->text, &column, indent);
	print_words(line->remark, &column, indent);
	putchar('\n');
}

static void print_latency(const char *name, const struct kutap_diff_latency *latency)
{
	const int64_t times_ns[] = { latency->mean_ns, latency->p50_ns, latency->p99_ns,
				     latency->max_ns };

	printf("%*s%-6s", INDENT, "", name);
	print_right(COUNT_TEXT(latency->count), FIGURE_COLUMNS + 4);
	for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
		print_right(latency->count ? DURATION_TEXT(times_ns[i]) : "-", FIGURE_COLUMNS);
	putchar('\n');
}

static void print_explain_command(const struct kutap_diff_service *service,
				  const char *const paths[2])
{
	bool is_after = service->outcome <= KUTAP_DIFF_STALLED_AFTER;

	printf("\n%*skutap explain ", INDENT, "");
	kt_shell_quote_path(stdout, paths[is_after]);
	if (service->kind == KUTAP_BREAKDOWN_INTERVAL && *service->name != '-') {
		fputs(" --mark ", stdout);
		kt_shell_quote_path(stdout, service->name);
	}
	putchar('\n');
}

static void print_figures(const struct kutap_diff_service *service, const char *const paths[2],
			  bool all)
{
	printf("\n%*s", INDENT + 2 * FIGURE_COLUMNS, "count");
	printf("%*s%*s%*s%*s\n", FIGURE_COLUMNS, "mean", FIGURE_COLUMNS, "median", FIGURE_COLUMNS,
	       "p99", FIGURE_COLUMNS, "longest");
	print_latency("before", service->before);
	print_latency("after", service->after);
	if (service->before->count && service->after->count) {
		print_heading(service->noise_ns ? PHRASE("in the mean, whose noise is %s",
							 DURATION_TEXT(service->noise_ns))
						: "in the mean");
		kt_diff_visit_parts(service, all, print_diff_line, NULL);
	}
	if (service->stack_count) {
		print_heading("in its own threads' stacks");
		kt_diff_visit_stacks(service, print_diff_line, NULL);
	}
	if (service->outcome == KUTAP_DIFF_STALLED_AFTER ||
	    service->outcome == KUTAP_DIFF_STALLED_BEFORE)
		print_explain_command(service, paths);
}

static void print_services(const struct kutap_diff *diff, const char *const paths[2], bool all)
{
	const struct kutap_diff_service *service;
	size_t index, left_out = 0;

	for (index = 0; (service = kutap_diff_service(diff, index)) && !stdout_failed(); index++) {
		int column;

		if (!all && index >= MAX_IN_SHORT && service->outcome != KUTAP_DIFF_SLOWER) {
			left_out++;
			continue;
		}
		column = printf("\n%zu.", index + 1) - 1;
		print_words(service->title, &column, INDENT);
		putchar('\n');
		print_paragraph(service->verdict, INDENT);
		print_paragraph(service->note, INDENT);
		if (all || (kt_diff_stands_out(service) && index < MAX_IN_FULL))
			print_figures(service, paths, all);
	}
	if (left_out)
		printf("\nAnd %s more, which --all lists.\n", COUNT_TEXT(left_out));
}

void print_diff_text(const struct kutap_diff *diff, const char *const paths[2], bool all)
{
	char window[KT_DIFF_WINDOW_BYTES];
	const char *note;

	print_paragraph(kutap_diff_summary(diff), 0);
	print_line(8, "Before: %s", kt_diff_window_text(diff, KUTAP_DIFF_BEFORE, window));
	print_line(8, "After:  %s", kt_diff_window_text(diff, KUTAP_DIFF_AFTER, window));
	print_services(diff, paths, all);
	if ((all || !kt_diff_has_verdict(diff)) && kutap_diff_machine_part(diff, 0)) {
		putchar('\n');
		print_paragraph(
			"The machine, summed over its threads. The noise in this is not known.", 0);
		print_heading("in each second");
		kt_diff_visit_machine(diff, print_diff_line, NULL);
	}
	for (size_t i = 0; (note = kutap_diff_note(diff, i)); i++) {
		int column = printf("\nNote:") - 1;

		print_words(note, &column, INDENT);
		putchar('\n');
	}
}

// SPDX-License-Identifier: MIT
/* A row's explanation, in the words of `kutap explain`. It is wrapped only when it is shown. */
#include <stdio.h>
#include <stdlib.h>

#include "present/stall.h"
#include "top.h"

#define DURATION_COLUMNS 8
#define SHARE_COLUMNS 6

struct page {
	FILE *out;
	int64_t dur_ns;
};

static void print_duration(FILE *out, int64_t dur_ns)
{
	const char *text = DURATION_TEXT(dur_ns);

	fprintf(out, "%*s%s", MAX(DURATION_COLUMNS - text_columns(text), 0), "", text);
}

static void print_stall_line(const struct kt_stall_line *line, void *context)
{
	const struct page *page = context;

	if (line->is_root)
		fprintf(page->out, "%*s|", DURATION_COLUMNS + SHARE_COLUMNS + 2, "");
	print_duration(page->out, line->dur_ns);
	if (!line->is_root)
		fprintf(page->out, "%*s", SHARE_COLUMNS,
			PERCENT_TEXT((double)line->dur_ns, (double)page->dur_ns));
	fprintf(page->out, "  \t%s%s%s%s%s%s%s\n", line->text, *line->remarks ? " " : "",
		line->remarks, *line->note ? "; " : "", line->note, *line->code ? "; in " : "",
		line->code);
}

char *describe_breakdown(const struct kutap_breakdown *breakdown, const struct kutap_trace *trace,
			 void *context)
{
	const struct kutap_stall *stall = kutap_breakdown_stall(breakdown);
	char *text = NULL, *origin;
	struct page page;
	size_t bytes;

	if (!stall)
		return NULL;
	page = (struct page){ check_allocation(open_memstream(&text, &bytes)), stall->dur_ns };
	origin = check_allocation(kt_stall_origin(trace, stall));
	fprintf(page.out, "%s\n%s\n", stall->title, stall->verdict);
	if (*stall->note)
		fprintf(page.out, "%s\n", stall->note);
	fprintf(page.out, "%s\n\n", origin);
	kt_stall_visit_lines(stall, false, print_stall_line, &page);
	if (breakdown->shares_from_ns > breakdown->start_ns)
		fprintf(page.out,
			"\nThese are the last %s of its %s; earlier intervals have the rest.\n",
			DURATION_TEXT(stall->dur_ns), DURATION_TEXT(breakdown->dur_ns));
	if (breakdown->flags & KUTAP_BREAKDOWN_PROVISIONAL)
		fputs("\nIf it waits for another thread, which one shows only when that wakes it.\n",
		      page.out);
	if (breakdown->flags & KUTAP_BREAKDOWN_DOUBTFUL)
		fputs("\nBy itself, a long poll would look the same.\n", page.out);
	free(origin);
	fclose(page.out);
	return text;
}

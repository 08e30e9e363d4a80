/* SPDX-License-Identifier: MIT */
#include "tables.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "../text.h"
#include "base/hooks.h"
#include "present/row.h"

#define MAX_NAME_COLUMNS 48
#define BAR_COLUMNS 40
#define BUCKET_COLUMNS 35 /* what precedes a histogram's bar */
#define GAP_COLUMNS 2
#define MAX_LETTERS 12

/* A table's columns are given as a string of these letters. */
static const struct column {
	char letter;
	char heading[11];
	int columns;
} columns[] = {
	{ 'n', "COUNT", 11 },	  { 'N', "TURNS", 10 },	    { 'T', "TOTAL", 9 },
	{ 'C', "ON CPU", 9 },	  { 'e', "ERRORS", 8 },	    { '5', "P50", 9 },
	{ '9', "P99", 9 },	  { 'm', "MAX", 9 },	    { 'M', "LONGEST", 9 },
	{ '@', "AT", 12 },	  { 'w', "TID", 8 },	    { 'q', "RUNQUEUE", 10 },
	{ 'Q', "THROTTLED", 11 }, { 'b', "BUSY", 7 },	    { 'c', "OF A CPU", 10 },
	{ 'u', "USER", 7 },	  { 'k', "KERNEL", 8 },	    { 's', "SYSCALL", 9 },
	{ 'f', "FAULT", 7 },	  { 'i', "IRQ", 7 },	    { 'o', "SOFTIRQ", 9 },
	{ 'l', "NO DATA", 9 },	  { 'S', "STEAL", 7 },	    { '%', "SHARE", 7 },
	{ 'W', "QUEUED", 9 },	  { 'U', "NO REPLY", 10 },  { '?', "UNSURE", 8 },
	{ 'D', "IN QUEUE", 10 },  { 'd', "IN DEVICE", 11 }, { 'v', "UNDIVIDED", 11 },
};

static const struct {
	const char *heading;
	const char *letters;
	const char *if_empty;
} layouts[] = {
	[KUTAP_TABLE_CPU] = { "CPU", "buksfiolSNq", "no CPU was recorded" },
	[KUTAP_TABLE_PROCESS] = { "PROCESS", "CcusfqNM@", "no process ran" },
	[KUTAP_TABLE_THREAD] = { "THREAD", "CcusfqNM@", "no thread ran" },
	[KUTAP_TABLE_CGROUP] = { "CGROUP", "CcusfqQN", "the trace names no cgroups" },
	[KUTAP_TABLE_CONTAINER] = { "CONTAINER", "CcusfqQN", "the trace names none that ran" },
	[KUTAP_TABLE_POD] = { "POD", "CcusfqQN", "the trace names none that ran" },
	[KUTAP_TABLE_RUNQUEUE] = { "WAITING FOR A CPU", "nT59m@", "no thread waited for a CPU" },
	[KUTAP_TABLE_SYSCALL] = { "SYSTEM CALL", "neCT59m@w", "there are no system calls" },
	[KUTAP_TABLE_ERRNO] = { "FAILED CALL", "nT59m@w", "no system call failed" },
	[KUTAP_TABLE_INTERRUPT] = { "INTERRUPT", "nT59m@", "there are no interrupts" },
	[KUTAP_TABLE_FAULT] = { "FAULT", "nCT59m@w", "there are no faults" },
	[KUTAP_TABLE_MARK] = { "MARK", "nT59m@w", "no mark opens and closes an interval" },
	[KUTAP_TABLE_RPC] = { "RPC METHOD", "nT59m@w", "there are no RPCs" },
	[KUTAP_TABLE_SYMBOL] = { "SYMBOL", "n%", "there are no PC samples" },
	[KUTAP_TABLE_SERVICE] = { "SERVICE", "nTW59m@U?", "there are no requests" },
	[KUTAP_TABLE_WAIT] = { "ASLEEP FOR", "nTDd59m@w", "no thread slept" },
	[KUTAP_TABLE_RESOURCE] = { "RESOURCE", "nTDd59m@w",
				   "the trace names none that a thread slept for" },
};

/* A table as it is laid out for the page. */
struct grid {
	const struct report *report;
	enum kutap_table table;
	size_t rows;
	char letters[MAX_LETTERS + 1];
	double whole; /* what its shares are of */
	char heading[2 * TEXT_BYTES];
	int name_columns;
	int columns[MAX_LETTERS];
};

static const struct column *column_of(char letter)
{
	const struct column *column = columns;

	while (column->letter != letter)
		column++;
	return column;
}

/* The time behind a column of shares. */
static double share_ns(const struct kutap_row *row, char letter)
{
	const int64_t *kind_ns = row->kind_ns;

	switch (letter) {
	case 'u':
	case 'v':
		return (double)kind_ns[KUTAP_SPAN_USER];
	case 'k':
		return (double)kind_ns[KUTAP_SPAN_KERNEL] + (double)kind_ns[KUTAP_SPAN_SCHED];
	case 's':
		return (double)kind_ns[KUTAP_SPAN_SYSCALL];
	case 'f':
		return (double)kind_ns[KUTAP_SPAN_FAULT];
	case 'i':
		return (double)kind_ns[KUTAP_SPAN_IRQ];
	case 'o':
		return (double)kind_ns[KUTAP_SPAN_SOFTIRQ];
	case 'l':
		return (double)kind_ns[KUTAP_SPAN_LOST] + (double)kind_ns[KUTAP_SPAN_UNRECORDED];
	case 'S':
		return (double)row->steal_ns;
	default:
		return (double)row->total_ns;
	}
}

static const char *cell_of(const struct kutap_row *row, char letter, double whole,
			   char text[TEXT_BYTES])
{
	if (!row->count && strchr("59mM@w", letter))
		return "-";
	switch (letter) {
	case 'n':
	case 'N':
		return kt_format_count(row->count, text);
	case 'e':
		return kt_format_count(row->errors, text);
	case 'U':
		return row->unfinished ? kt_format_count(row->unfinished, text) : "-";
	case '?':
		return row->unsure ? kt_format_count(row->unsure, text) : "-";
	case 'W':
		return kutap_format_duration(row->queued_ns, text);
	case 'D':
	case 'd':
		if (!row->queued_ns && !row->device_ns)
			return "-";
		return kutap_format_duration(letter == 'D' ? row->queued_ns : row->device_ns, text);
	case 'T':
		return kutap_format_duration(row->total_ns, text);
	case 'C':
		return kutap_format_duration(row->cpu_ns, text);
	case '5':
		return kutap_format_duration(row->p50_ns, text);
	case '9':
		return kutap_format_duration(row->p99_ns, text);
	case 'm':
	case 'M':
		return kutap_format_duration(row->max_ns, text);
	case 'q':
		return row->runqueue_ns ? kutap_format_duration(row->runqueue_ns, text) : "-";
	case 'Q':
		return row->throttled_ns ? kutap_format_duration(row->throttled_ns, text) : "-";
	case '@':
		return kt_format_offset(row->max_start_ns, text);
	case 'w':
		snprintf(text, TEXT_BYTES, "%u", row->max_thread ? row->max_thread->tid : 0);
		return text;
	case '%':
		return format_percent((double)row->count, whole, text);
	default:
		return format_percent(share_ns(row, letter), whole, text);
	}
}

static const char *power_text(int power, char text[TEXT_BYTES])
{
	return kutap_format_duration(power ? INT64_C(1) << MIN(power, 62) : 0, text);
}

static void print_histogram(const struct kutap_row *row)
{
	int first = 0, last = KUTAP_ROW_BUCKETS - 1;
	int longest_bar = page_columns(BUCKET_COLUMNS + BAR_COLUMNS) - BUCKET_COLUMNS;
	char text[TEXT_BYTES];
	uint64_t most = 0;

	for (int i = 0; i < KUTAP_ROW_BUCKETS; i++)
		most = MAX(most, row->histogram[i]);
	if (!most)
		return;
	while (!row->histogram[first])
		first++;
	while (!row->histogram[last])
		last--;
	for (int i = first; i <= last; i++) {
		int bar = (int)((row->histogram[i] * longest_bar + most - 1) / most);

		print_right(power_text(i, text), 11);
		printf(" to");
		print_right(power_text(i + 1, text), 8);
		print_right(COUNT_TEXT(row->histogram[i]), 12);
		printf("%s%.*s\n", bar ? " " : "", bar, "########################################");
	}
}

static const struct kutap_row *row_at(const struct grid *grid, size_t index)
{
	return kutap_stats_row(grid->report->stats, grid->table, index);
}

/* Where the columns end that fit on the page, from this one on. One always does. */
static size_t end_of_block(const struct grid *grid, size_t first)
{
	int used = grid->name_columns + grid->columns[first];
	size_t end = first + 1;

	for (; grid->letters[end] && used + grid->columns[end] <= page_columns(INT_MAX); end++)
		used += grid->columns[end];
	return end;
}

/* Gives each column only the room that its cells need, and the names at most half of the page. */
static void narrow_columns(struct grid *grid)
{
	char text[TEXT_BYTES];

	for (size_t at = 0; grid->letters[at]; at++) {
		int needed = text_columns(column_of(grid->letters[at])->heading);

		for (size_t i = 0; i < grid->rows; i++) {
			const char *cell =
				cell_of(row_at(grid, i), grid->letters[at], grid->whole, text);

			needed = MAX(needed, text_columns(cell));
		}
		grid->columns[at] = needed + GAP_COLUMNS;
	}
	if (grid->letters[end_of_block(grid, 0)])
		grid->name_columns = MAX(MIN(grid->name_columns, page_columns(INT_MAX) / 2),
					 text_columns(grid->heading));
}

static void lay_out(struct grid *grid)
{
	char name[KT_ROW_NAME_BYTES];

	grid->name_columns = text_columns(grid->heading);
	for (size_t i = 0; i < grid->rows; i++) {
		int needed = text_columns(kt_row_name(row_at(grid, i), grid->table, name));

		grid->name_columns = MAX(grid->name_columns, MIN(needed, MAX_NAME_COLUMNS));
	}
	for (size_t at = 0; grid->letters[at]; at++)
		grid->columns[at] = column_of(grid->letters[at])->columns;
	if (grid->letters[end_of_block(grid, 0)])
		narrow_columns(grid);
}

static void print_block(const struct grid *grid, size_t first, size_t end)
{
	char name[KT_ROW_NAME_BYTES], text[TEXT_BYTES];

	print_left(grid->heading, grid->name_columns);
	for (size_t at = first; at < end; at++)
		print_right(column_of(grid->letters[at])->heading, grid->columns[at]);
	putchar('\n');
	for (size_t i = 0; i < grid->rows && !stdout_failed(); i++) {
		const struct kutap_row *row = row_at(grid, i);
		const char *row_name = kt_row_name(row, grid->table, name);

		/* A name too long for its column has a line to itself. */
		if (text_columns(row_name) > grid->name_columns) {
			puts(row_name);
			row_name = "";
		}
		print_left(row_name, grid->name_columns);
		for (size_t at = first; at < end; at++)
			print_right(cell_of(row, grid->letters[at], grid->whole, text),
				    grid->columns[at]);
		putchar('\n');
		if (grid->report->histograms && !grid->letters[end])
			print_histogram(row);
	}
}

/* The letter under which this trace has that column's time, or 0 if it was not recorded. */
static char recorded_as(const struct kutap_info *info, char letter)
{
	if (letter == 'u' && kt_is_undivided(info))
		return 'v';
	if ((letter == 's' && kt_is_undivided(info)) ||
	    (letter == 'f' && kt_lacks_hook(info, "fault")) ||
	    (letter == 'o' && kt_lacks_hook(info, "softirq")))
		return 0;
	return letter;
}

static const char *why_empty(const struct kutap_info *info, enum kutap_table table)
{
	bool needs_calls = table == KUTAP_TABLE_SYSCALL || table == KUTAP_TABLE_ERRNO ||
			   table == KUTAP_TABLE_MARK || table == KUTAP_TABLE_RPC;

	if ((needs_calls && kt_is_undivided(info) && kt_lacks_hook(info, "mark")) ||
	    (table == KUTAP_TABLE_FAULT && kt_lacks_hook(info, "fault")))
		return "these were not recorded; 'kutap info' says what would help";
	return layouts[table].if_empty;
}

void print_table(const struct report *report, enum kutap_table table, size_t top)
{
	size_t count = kutap_stats_row_count(report->stats, table);
	struct grid grid = { report, table, MIN(count, top) };
	const struct kutap_row *sum;
	char *end_of_letters = grid.letters;

	if (!count)
		return print_line(2, "%s: %s.", layouts[table].heading,
				  why_empty(report->info, table));
	for (const char *letter = layouts[table].letters; *letter; letter++)
		if (recorded_as(report->info, *letter))
			*end_of_letters++ = recorded_as(report->info, *letter);
	grid.whole = table == KUTAP_TABLE_SYMBOL
			     ? (double)kutap_stats_sum(report->stats, table)->count
			     : (double)report->window_ns;
	if (grid.rows < count)
		snprintf(grid.heading, sizeof(grid.heading), "%s (%zu of %s)",
			 layouts[table].heading, grid.rows, COUNT_TEXT(count));
	else
		snprintf(grid.heading, sizeof(grid.heading), "%s", layouts[table].heading);
	lay_out(&grid);
	/* The columns that do not fit follow below, with the names again. */
	for (size_t first = 0, end; grid.letters[first]; first = end) {
		end = end_of_block(&grid, first);
		print_block(&grid, first, end);
	}
	sum = kutap_stats_sum(report->stats, table);
	if (sum->unfinished || sum->unsure)
		print_line(
			2,
			"The last two columns' requests are in no other; 'kutap requests' lists them.");
}

void print_overall(const struct report *report)
{
	static const struct {
		char letter;
		const char *words;
	} shares[] = {
		{ 'v', "user code or kernel (undivided)" },
		{ 'u', "user" },
		{ 's', "system calls" },
		{ 'k', "kernel threads" },
		{ 'f', "faults" },
		{ 'i', "irqs" },
		{ 'o', "softirqs" },
	};
	size_t cpus = kutap_stats_row_count(report->stats, KUTAP_TABLE_CPU);
	const struct kutap_row *row = kutap_stats_row(report->stats, KUTAP_TABLE_CPU, 0);
	double whole_ns = (double)report->window_ns * (double)cpus;
	char line[LINE_BYTES] = "";
	struct kutap_row first;

	if (!row)
		return;
	first = *row;
	row = kutap_stats_sum(report->stats, KUTAP_TABLE_CPU);
	append_text(line, "%s on %zu CPU%s, %s busy", DURATION_TEXT(report->window_ns), cpus,
		    cpus == 1 ? "" : "s", PERCENT_TEXT((double)row->total_ns, whole_ns));
	if (cpus > 1)
		append_text(line, "; CPU %" PRIu64 " is %s busy", first.id,
			    PERCENT_TEXT((double)first.total_ns, (double)report->window_ns));
	if (row->steal_ns)
		append_text(line, "; %s stolen by the hypervisor",
			    PERCENT_TEXT(share_ns(row, 'S'), whole_ns));
	if (row->kind_ns[KUTAP_SPAN_LOST] || share_ns(row, 'l') > whole_ns / 100)
		append_text(line, "; %s lost or unrecorded",
			    PERCENT_TEXT(share_ns(row, 'l'), whole_ns));
	print_line(2, "%s", line);
	*line = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
		if (share_ns(row, shares[i].letter) &&
		    shares[i].letter != (kt_is_undivided(report->info) ? 'u' : 'v'))
			append_text(line, "%s%s %s", *line ? ", " : "", shares[i].words,
				    PERCENT_TEXT(share_ns(row, shares[i].letter), whole_ns));
	if (*line)
		print_line(2, "  %s", line);
}

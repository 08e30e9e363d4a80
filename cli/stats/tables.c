/* SPDX-License-Identifier: MIT */
#include "tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "../command.h"
#include "columns.h"

#define NAME_BYTES 512
#define MAX_NAME_COLUMNS 48
#define BAR_COLUMNS 40

/* A table's columns are given as a string of these letters. */
static const struct column {
	char letter;
	char heading[11];
	int columns;
} columns[] = {
	{ 'n', "COUNT", 11 },	  { 'N', "TURNS", 10 }, { 'T', "TOTAL", 9 },
	{ 'C', "ON CPU", 9 },	  { 'e', "ERRORS", 8 }, { '5', "P50", 9 },
	{ '9', "P99", 9 },	  { 'm', "MAX", 9 },	{ 'M', "LONGEST", 9 },
	{ '@', "AT", 12 },	  { 'w', "TID", 8 },	{ 'q', "RUNQUEUE", 10 },
	{ 'Q', "THROTTLED", 11 }, { 'b', "BUSY", 7 },	{ 'c', "OF A CPU", 10 },
	{ 'u', "USER", 7 },	  { 'k', "KERNEL", 8 }, { 's', "SYSCALL", 9 },
	{ 'f', "FAULT", 7 },	  { 'i', "IRQ", 7 },	{ 'o', "SOFTIRQ", 9 },
	{ 'l', "NO DATA", 9 },	  { 'S', "STEAL", 7 },	{ '%', "SHARE", 7 },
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
	[KUTAP_TABLE_RUNQUEUE] = { "WAITING FOR A CPU", "nT59m@", "no thread waited for a CPU" },
	[KUTAP_TABLE_SYSCALL] = { "SYSTEM CALL", "neCT59m@w", "there are no system calls" },
	[KUTAP_TABLE_ERRNO] = { "FAILED CALL", "nT59m@w", "no system call failed" },
	[KUTAP_TABLE_INTERRUPT] = { "INTERRUPT", "nT59m@", "there are no interrupts" },
	[KUTAP_TABLE_FAULT] = { "FAULT", "nCT59m@w", "there are no faults" },
	[KUTAP_TABLE_MARK] = { "MARK", "nT59m@w", "no mark opens and closes an interval" },
	[KUTAP_TABLE_RPC] = { "RPC METHOD", "nT59m@w", "there are no RPCs" },
	[KUTAP_TABLE_SYMBOL] = { "SYMBOL", "n%", "there are no PC samples" },
};

static const struct column *column_of(char letter)
{
	const struct column *column = columns;

	while (column->letter != letter)
		column++;
	return column;
}

static const char *name_of(const struct kutap_row *row, enum kutap_table table,
			   char name[NAME_BYTES])
{
	if (table == KUTAP_TABLE_CPU)
		snprintf(name, NAME_BYTES, "%" PRIu64, row->id);
	else if (row->thread)
		snprintf(name, NAME_BYTES, "%s/%" PRIu64, row->name, row->id);
	else if (table == KUTAP_TABLE_CGROUP && !*row->name)
		snprintf(name, NAME_BYTES, "(id %" PRIu64 ")", row->id);
	else if (table == KUTAP_TABLE_ERRNO && !*row->name)
		snprintf(name, NAME_BYTES, "%s: errno %" PRIu64, row->detail, row->id);
	else if (table == KUTAP_TABLE_ERRNO)
		snprintf(name, NAME_BYTES, "%s: %s", row->detail, row->name);
	else if (table == KUTAP_TABLE_INTERRUPT && !strcmp(row->detail, "irq"))
		snprintf(name, NAME_BYTES, "%s (irq %" PRIu64 ")", row->name, row->id);
	else if (*row->detail && strlen(row->name) + strlen(row->detail) < NAME_BYTES - 5)
		snprintf(name, NAME_BYTES, table == KUTAP_TABLE_SYMBOL ? "%s in %s" : "%s (%s)",
			 row->name, row->detail);
	else
		return row->name;
	return name;
}

/* The time behind a column of shares. */
static double share_ns(const struct kutap_row *row, char letter)
{
	const int64_t *kind_ns = row->kind_ns;

	switch (letter) {
	case 'u':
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
		return format_count(row->count, text);
	case 'e':
		return format_count(row->errors, text);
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
		return format_moment(row->max_start_ns, text);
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
		int bar = (int)((row->histogram[i] * BAR_COLUMNS + most - 1) / most);

		print_right(power_text(i, text), 11);
		printf(" to");
		print_right(power_text(i + 1, text), 8);
		print_right(COUNT_TEXT(row->histogram[i]), 12);
		printf("%s%.*s\n", bar ? " " : "", bar, "########################################");
	}
}

void print_table(const struct report *report, enum kutap_table table, size_t top)
{
	size_t count = kutap_stats_row_count(report->stats, table), shown = MIN(count, top);
	const char *letters = layouts[table].letters;
	char name[NAME_BYTES], text[TEXT_BYTES], heading[2 * TEXT_BYTES];
	double whole = table == KUTAP_TABLE_SYMBOL
			       ? (double)kutap_stats_sum(report->stats, table)->count
			       : (double)report->window_ns;
	int name_columns;

	if (!count) {
		printf("%s: %s.\n", layouts[table].heading, layouts[table].if_empty);
		return;
	}
	if (shown < count)
		snprintf(heading, sizeof(heading), "%s (%zu of %s)", layouts[table].heading, shown,
			 COUNT_TEXT(count));
	else
		snprintf(heading, sizeof(heading), "%s", layouts[table].heading);
	name_columns = text_columns(heading);
	for (size_t i = 0; i < shown; i++) {
		int needed = text_columns(
			name_of(kutap_stats_row(report->stats, table, i), table, name));

		name_columns = MAX(name_columns, MIN(needed, MAX_NAME_COLUMNS));
	}

	print_left(heading, name_columns);
	for (const char *letter = letters; *letter; letter++)
		print_right(column_of(*letter)->heading, column_of(*letter)->columns);
	putchar('\n');
	for (size_t i = 0; i < shown && !stdout_failed(); i++) {
		const struct kutap_row *row = kutap_stats_row(report->stats, table, i);
		const char *row_name = name_of(row, table, name);

		/* A name too long for its column has a line to itself. */
		if (text_columns(row_name) > name_columns) {
			puts(row_name);
			row_name = "";
		}
		print_left(row_name, name_columns);
		for (const char *letter = letters; *letter; letter++)
			print_right(cell_of(row, *letter, whole, text),
				    column_of(*letter)->columns);
		putchar('\n');
		if (report->histograms)
			print_histogram(row);
	}
}

void print_overall(const struct report *report)
{
	static const struct {
		char letter;
		const char *words;
	} shares[] = {
		{ 'u', "user" },   { 's', "system calls" }, { 'k', "kernel threads" },
		{ 'f', "faults" }, { 'i', "irqs" },	    { 'o', "softirqs" },
	};
	size_t cpus = kutap_stats_row_count(report->stats, KUTAP_TABLE_CPU);
	const struct kutap_row *row = kutap_stats_row(report->stats, KUTAP_TABLE_CPU, 0);
	double whole_ns = (double)report->window_ns * (double)cpus;
	const char *separator = "  ";
	struct kutap_row first;

	if (!row)
		return;
	first = *row;
	row = kutap_stats_sum(report->stats, KUTAP_TABLE_CPU);
	printf("%s on %zu CPU%s, %s busy", DURATION_TEXT(report->window_ns), cpus,
	       cpus == 1 ? "" : "s", PERCENT_TEXT((double)row->total_ns, whole_ns));
	if (cpus > 1)
		printf("; CPU %" PRIu64 " is %s busy", first.id,
		       PERCENT_TEXT((double)first.total_ns, (double)report->window_ns));
	if (row->steal_ns)
		printf("; %s stolen by the hypervisor", PERCENT_TEXT(share_ns(row, 'S'), whole_ns));
	if (row->kind_ns[KUTAP_SPAN_LOST] || share_ns(row, 'l') > whole_ns / 100)
		printf("; %s lost or unrecorded", PERCENT_TEXT(share_ns(row, 'l'), whole_ns));
	for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
		if (!share_ns(row, shares[i].letter))
			continue;
		printf("%s%s%s %s", *separator == ' ' ? "\n" : "", separator, shares[i].words,
		       PERCENT_TEXT(share_ns(row, shares[i].letter), whole_ns));
		separator = ", ";
	}
	putchar('\n');
}

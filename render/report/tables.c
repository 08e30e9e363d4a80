// SPDX-License-Identifier: MIT
/* The report's account of where the time went. */
#include <string.h>

#include "base/hooks.h"
#include "present/row.h"
#include "report/outline.h"

#define MAX_ROWS 6
/* How many of the busiest processes are summed by program. */
#define MAX_PROCESSES 1024
/* On CPUs that were busy for less than 1/N of the time, it is no news who used them. */
#define BUSY_SHARE 10
#define SLEEP_INCLUDED "The median, p99 and longest also count time asleep."

/* Each says what its figures count, where another table's would otherwise seem to disagree. */
static const struct table {
	const char *title;
	enum kutap_table table;
	enum kr_colour_class cls;
	const char *caption;
} tables[] = {
	{ "Services, by time in requests", KUTAP_TABLE_SERVICE, CLASS_INTERVAL,
	  "Requests that are unfinished, or of unsure length, are left out. Stalled ones and those that stalled them all count, so these figures may exceed a finding's." },
	{ "Processes, by time on a CPU", KUTAP_TABLE_PROCESS, CLASS_USER,
	  "Each figure is the sum for all threads, without interrupts. “No CPU” is time spent ready and waiting for one." },
	{ "Pods, by time on a CPU", KUTAP_TABLE_POD, CLASS_USER, "" },
	{ "Containers, by time on a CPU", KUTAP_TABLE_CONTAINER, CLASS_USER, "" },
	{ "Cgroups, by time on a CPU", KUTAP_TABLE_CGROUP, CLASS_USER, "" },
	{ "Threads, by time waiting for a CPU", KUTAP_TABLE_RUNQUEUE, CLASS_WAIT_CPU,
	  "This covers the whole report, whereas a stall's figures cover only that stall." },
	{ "Marked intervals", KUTAP_TABLE_MARK, CLASS_INTERVAL, "" },
	{ "Marked RPCs", KUTAP_TABLE_RPC, CLASS_INTERVAL, "" },
	{ "System calls, by time on a CPU", KUTAP_TABLE_SYSCALL, CLASS_SYSCALL, SLEEP_INCLUDED },
	{ "Interrupts", KUTAP_TABLE_INTERRUPT, CLASS_IRQ, "" },
	{ "Page faults and traps, as time on a CPU", KUTAP_TABLE_FAULT, CLASS_FAULT,
	  SLEEP_INCLUDED },
};

static int busiest_first(const void *left, const void *right)
{
	const struct kr_program *a = left, *b = right;

	return KT_DESCENDING(a->cpu_ns, b->cpu_ns) ?: strcmp(a->name, b->name);
}

size_t kr_busiest_programs(struct kutap_stats *stats, struct kr_program *busiest, size_t wanted)
{
	struct kr_program programs[MAX_PROCESSES];
	const struct kutap_row *row;
	size_t count = 0;

	for (size_t i = 0;
	     i < MAX_PROCESSES && (row = kutap_stats_row(stats, KUTAP_TABLE_PROCESS, i)); i++) {
		size_t at = 0;

		while (at < count && strcmp(programs[at].name, row->name) != 0)
			at++;
		if (at == count)
			programs[count++] = (struct kr_program){ row->name };
		kt_add(&programs[at].cpu_ns, row->total_ns);
	}
	qsort(programs, count, sizeof(*programs), busiest_first);
	count = MIN(count, wanted);
	memcpy(busiest, programs, count * sizeof(*programs));
	return count;
}

void kr_add_load(struct kutap_report *report, const struct kr_outline *outline)
{
	const struct kutap_row all = *kutap_stats_sum(outline->stats, KUTAP_TABLE_CPU);
	/* All that is known of the CPUs' time, so that a loss does not pass for idleness. */
	int64_t known_ns = all.total_ns + all.kind_ns[KUTAP_SPAN_IDLE];
	const struct kr_load *load = &outline->load;
	char busiest[KR_TEXT_BYTES] = "", saturation[KR_TEXT_BYTES] = "";
	struct kr_program top;

	if (kr_load_was_saturated(load))
		snprintf(saturation, sizeof(saturation), ", and saturated for %s",
			 DURATION_TEXT(kr_load_saturated_ns(load, load->from_ns, load->to_ns)));
	if ((outline->selects_threads || all.total_ns > known_ns / BUSY_SHARE) &&
	    kr_busiest_programs(outline->stats, &top, 1))
		snprintf(busiest, sizeof(busiest), " The busiest program was %s, with %s.",
			 top.name, DURATION_TEXT(top.cpu_ns));
	if (outline->selects_threads)
		kr_add_element(report, ELEMENT_PARAGRAPH,
			       "The selected threads used %s of CPU time.%s",
			       DURATION_TEXT(all.total_ns), busiest);
	else if (known_ns)
		kr_add_element(report, ELEMENT_PARAGRAPH, "The %s busy for %s of the time%s.%s",
			       load->cpu_count == 1 ? "CPU was" : "CPUs were",
			       KR_PERCENT(all.total_ns, known_ns), saturation, busiest);
}

static void add_kinds(struct kutap_report *report, const struct kutap_row *cpus)
{
	static const char *const titles[] = { "All CPUs, by kind of work", "Time", "Share", NULL };
	static const uint32_t kinds[] = {
		KUTAP_SPAN_USER,    KUTAP_SPAN_SYSCALL,	   KUTAP_SPAN_FAULT, KUTAP_SPAN_IRQ,
		KUTAP_SPAN_SOFTIRQ, KUTAP_SPAN_KERNEL,	   KUTAP_SPAN_SCHED, KUTAP_SPAN_IDLE,
		KUTAP_SPAN_LOST,    KUTAP_SPAN_UNRECORDED,
	};
	int64_t whole_ns = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		whole_ns += cpus->kind_ns[kinds[i]];
	if (whole_ns)
		kr_add_table(report, titles);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		int64_t time_ns = cpus->kind_ns[kinds[i]];
		enum kr_colour_class cls =
			kr_kind_class(kinds[i], kt_is_undivided(kutap_trace_info(report->trace)));

		if (!time_ns)
			continue;
		kr_set_bar(kr_add_element(report, ELEMENT_TABLE_ROW, "%s", kr_class_meaning(cls)),
			   time_ns, whole_ns, cls);
		kr_add_text(report, "%s", DURATION_TEXT(time_ns));
		kr_add_text(report, "%s", KR_PERCENT(time_ns, whole_ns));
	}
}

static bool has_quotas(const struct table *table)
{
	return table->table == KUTAP_TABLE_CGROUP || table->table == KUTAP_TABLE_CONTAINER ||
	       table->table == KUTAP_TABLE_POD;
}

static bool is_cpu_time_table(const struct table *table)
{
	return table->table == KUTAP_TABLE_PROCESS || has_quotas(table);
}

/* What a table is ranked by. For calls and faults, that agrees with the table of kinds of work. */
static int64_t ranking_ns(const struct table *table, const struct kutap_row *row)
{
	return table->table == KUTAP_TABLE_SYSCALL || table->table == KUTAP_TABLE_FAULT
		       ? row->cpu_ns
		       : row->total_ns;
}

static void add_row(struct kutap_report *report, const struct table *table,
		    const struct kutap_row *row, int64_t whole_ns)
{
	bool is_softirq = table->table == KUTAP_TABLE_INTERRUPT && !strcmp(row->detail, "softirq");
	char name[KT_ROW_NAME_BYTES];

	kr_set_bar(kr_add_element(report, ELEMENT_TABLE_ROW, "%s",
				  kt_row_name(row, table->table, name)),
		   ranking_ns(table, row), whole_ns, is_softirq ? CLASS_SOFTIRQ : table->cls);
	kr_add_text(report, "%s", DURATION_TEXT(ranking_ns(table, row)));
	if (is_cpu_time_table(table)) {
		kr_add_text(report, "%s", KR_PERCENT(row->total_ns, whole_ns));
		kr_add_text(report, "%s", DURATION_TEXT(row->runqueue_ns));
		if (has_quotas(table))
			kr_add_text(report, "%s", DURATION_TEXT(row->throttled_ns));
		return;
	}
	kr_add_text(report, "%s", COUNT_TEXT(row->count));
	kr_add_text(report, "%s", DURATION_TEXT(row->p50_ns));
	kr_add_text(report, "%s", DURATION_TEXT(row->p99_ns));
	kr_add_text(report, "%s", DURATION_TEXT(row->max_ns));
}

static void add_table(struct kutap_report *report, struct kutap_stats *stats,
		      const struct table *table)
{
	bool is_cgroups = table->table == KUTAP_TABLE_CGROUP;
	const char *const cpu_titles[] = {
		table->title, "Time", "Share", "No CPU", has_quotas(table) ? "Throttled" : NULL,
		NULL
	};
	const char *const event_titles[] = { table->title, "Time",    "Count", "Median",
					     "p99",	   "Longest", NULL };
	size_t count = kutap_stats_row_count(stats, table->table);
	int64_t whole_ns = ranking_ns(table, kutap_stats_sum(stats, table->table));

	/* A table of one cgroup adds nothing. */
	if (!whole_ns || (is_cgroups && count < 2))
		return;
	kr_add_table(report, is_cpu_time_table(table) ? cpu_titles : event_titles);
	for (size_t i = 0; i < count && i < MAX_ROWS; i++)
		add_row(report, table, kutap_stats_row(stats, table->table, i), whole_ns);
	if (count > MAX_ROWS)
		kr_add_element(report, ELEMENT_ASIDE, "%s%s%s more: kutap stats --by %s",
			       table->caption, *table->caption ? " " : "",
			       COUNT_TEXT(count - MAX_ROWS), kutap_table_name(table->table));
	else if (*table->caption)
		kr_add_element(report, ELEMENT_ASIDE, "%s", table->caption);
}

void kr_add_tables(struct kutap_report *report, struct kutap_stats *stats)
{
	add_kinds(report, kutap_stats_sum(stats, KUTAP_TABLE_CPU));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		add_table(report, stats, &tables[i]);
}

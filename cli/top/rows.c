// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "top.h"

/* Every machine has many delays that are less than this part of the time. */
#define SHOWN_FRACTION 1000

const char *const grouping_names[] = { "process", "container", "pod", NULL };
const char *const order_names[] = { "delay", "rate", "median", "p99", "name", NULL };

/* What is in no pod goes by its container, and what is in none of those by its unit or cgroup. */
char *process_label(const struct kutap_process *process, enum grouping grouping,
		    char name[NAME_BYTES])
{
	const struct kutap_cgroup_names *cgroup = process ? process->cgroup : NULL;

	if (!process)
		*name = '\0';
	else if (grouping == BY_POD && *cgroup->pod)
		snprintf(name, NAME_BYTES, "%s%s%s", cgroup->pod_namespace,
			 *cgroup->pod_namespace ? "/" : "", cgroup->pod);
	else if (grouping != BY_PROCESS && *cgroup->name)
		snprintf(name, NAME_BYTES, "%s", cgroup->name);
	else if (grouping != BY_PROCESS || !process->pid)
		snprintf(name, NAME_BYTES, "%s", process->name);
	else
		snprintf(name, NAME_BYTES, "%s/%u", process->name, process->pid);
	return name;
}

char *culprit_label(const struct kutap_delay *delay, enum grouping grouping, char name[NAME_BYTES])
{
	const struct kutap_process *culprit = delay->culprit;
	char line[LINE_BYTES];

	process_label(culprit, grouping, line);
	if (culprit && grouping == BY_PROCESS && *culprit->cgroup->container)
		append_text(line, " in %s", culprit->cgroup->name);
	if (*delay->resource)
		append_text(line, culprit ? " (%s)" : "%s", delay->resource);
	if (!*line && delay->flags & KUTAP_DELAY_PROVISIONAL)
		append_text(line, "(not known yet)");
	snprintf(name, NAME_BYTES, "%s", line);
	return name;
}

double service_rate(const struct kutap_summary *summary,
		    const struct kutap_service_summary *service)
{
	return summary->dur_ns > 0 ? (double)service->count * 1e9 / (double)summary->dur_ns : 0;
}

int64_t summary_lost_ns(const struct kutap_summary *summary)
{
	int64_t lost_ns = 0;

	for (size_t i = 0; i < summary->cpu_count; i++)
		kt_add(&lost_ns, summary->cpus[i]->lost_ns);
	return lost_ns;
}

static bool process_matches(const struct kutap_process *process, const char *filter)
{
	return process &&
	       (strcasestr(process_label(process, BY_PROCESS, (char[NAME_BYTES]){ 0 }), filter) ||
		strcasestr(process->cgroup->name, filter));
}

static bool delay_matches(const struct kutap_delay *delay, const char *filter)
{
	return strcasestr(delay->service, filter) || strcasestr(delay->resource, filter) ||
	       strcasestr(kutap_cause_name(delay->cause) ?: "", filter) ||
	       process_matches(delay->victim, filter) || process_matches(delay->culprit, filter);
}

static bool service_matches(const struct kutap_service_summary *service, const char *filter)
{
	return strcasestr(service->name, filter) || process_matches(service->process, filter) ||
	       (service->main_delay && delay_matches(service->main_delay, filter));
}

static int64_t sort_value(const struct kutap_service_summary *service, enum order order)
{
	const int64_t values[ORDERS] = {
		[ORDER_DELAY] = MAX(service->delay_ns, service->oldest_open_ns),
		[ORDER_RATE] = (int64_t)service->count,
		[ORDER_MEDIAN] = service->p50_ns,
		[ORDER_P99] = service->p99_ns,
	};

	return values[order];
}

static int compare_services(const void *left, const void *right, void *context)
{
	const struct kutap_service_summary *a = *(void *const *)left, *b = *(void *const *)right;
	const struct view *view = context;

	return KT_DESCENDING(sort_value(a, view->order), sort_value(b, view->order))
		       ?: strcmp(a->name, b->name) ?: KT_ASCENDING(a, b);
}

static int by_names(const void *left, const void *right)
{
	const struct delay_row *a = left, *b = right;

	return strcmp(a->victim, b->victim) ?: KT_ASCENDING(a->largest->cause, b->largest->cause)
		       ?: strcmp(a->culprit, b->culprit);
}

/* Stalls come first: a busy machine has larger sums of delays that are all as usual. */
static int by_delay(const void *left, const void *right)
{
	const struct delay_row *a = left, *b = right;

	return KT_DESCENDING(a->flags & KUTAP_DELAY_STALL, b->flags & KUTAP_DELAY_STALL)
		       ?: KT_DESCENDING(a->delay_ns, b->delay_ns) ?: by_names(a, b);
}

static int by_names_and_delay(const void *left, const void *right)
{
	return by_names(left, right) ?: by_delay(left, right);
}

static void add_delay(struct rows *rows, const struct kutap_delay *delay, enum grouping grouping)
{
	struct delay_row *row = &rows->delays[rows->delay_count++];

	*row = (struct delay_row){ .largest = delay,
				   .delay_ns = delay->delay_ns,
				   .flags = delay->flags };
	if (*delay->service && (grouping == BY_PROCESS || !delay->victim))
		snprintf(row->victim, NAME_BYTES, "%s", delay->service);
	else if (delay->victim)
		process_label(delay->victim, grouping, row->victim);
	else
		snprintf(row->victim, NAME_BYTES, "(others)");
	culprit_label(delay, grouping, row->culprit);
}

static void merge_delays(struct rows *rows)
{
	size_t kept = 0;

	kt_sort(rows->delays, rows->delay_count, by_names_and_delay);
	for (size_t i = 0; i < rows->delay_count; i++) {
		const struct delay_row *row = &rows->delays[i];

		if (kept && !by_names(&rows->delays[kept - 1], row)) {
			kt_add(&rows->delays[kept - 1].delay_ns, row->delay_ns);
			rows->delays[kept - 1].flags |= row->flags;
		} else if (kept++ != i) {
			rows->delays[kept - 1] = *row;
		}
	}
	rows->delay_count = kept;
}

static void drop_small_delays(struct rows *rows)
{
	size_t kept = 0;

	for (size_t i = 0; i < rows->delay_count; i++)
		if (rows->delays[i].flags & KUTAP_DELAY_STALL ||
		    rows->delays[i].delay_ns >= rows->summary->dur_ns / SHOWN_FRACTION)
			rows->delays[kept++] = rows->delays[i];
	rows->delay_count = kept;
}

void rows_make(struct rows *rows, const struct kutap_summary *summary, const struct view *view)
{
	rows->summary = summary;
	rows->services = resize_array(rows->services, summary->service_count, sizeof(void *));
	rows->delays = resize_array(rows->delays, summary->delay_count, sizeof(*rows->delays));
	rows->service_count = rows->delay_count = 0;
	for (size_t i = 0; i < summary->service_count; i++)
		if (service_matches(summary->services[i], view->filter))
			rows->services[rows->service_count++] = summary->services[i];
	qsort_r(rows->services, rows->service_count, sizeof(void *), compare_services,
		(void *)view);
	for (size_t i = 0; i < summary->delay_count; i++)
		if (delay_matches(summary->delays[i], view->filter))
			add_delay(rows, summary->delays[i], view->grouping);
	merge_delays(rows);
	drop_small_delays(rows);
	if (view->order != ORDER_NAME)
		kt_sort(rows->delays, rows->delay_count, by_delay);
}

void rows_free(struct rows *rows)
{
	free(rows->services);
	free(rows->delays);
}

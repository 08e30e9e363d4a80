// SPDX-License-Identifier: MIT
#include "series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../message.h"

#define OTHER "(other)"
/* Its buckets, sum and count, and its open requests. */
#define SERIES_PER_SERVICE (KUTAP_LATENCY_BUCKETS + 3)
/* A delay gets a series of its own once it has been this large in one interval. */
#define MIN_DELAY_SECONDS 0.001
#define SCORE_HALF_LIFE_NS (300 * NS_PER_S)
/* So that two of about the same size do not take turns. */
#define REPLACEMENT_FACTOR 2
#define MAX_IDLE_NS (3600 * NS_PER_S)
/* increase() misses a counter's first value, so a new delay reads 0 for this long. */
#define HIDDEN_NS (10 * NS_PER_S)

struct label {
	const char *name;
	const char *value;
};

static void init_list(struct series_list *list, size_t capacity)
{
	*list = (struct series_list){ resize_array(NULL, capacity, sizeof(*list->all)), 0,
				      capacity };
}

void series_init(struct series_set *set, size_t max_series)
{
	size_t spare = max_series - SERIES_PER_SERVICE - ARRAY_SIZE(set->other_delays) - 1;

	*set = (struct series_set){ .other_services.labels =
					    "service=\"" OTHER "\",workload=\"\"" };
	init_list(&set->services, spare / 2 / SERIES_PER_SERVICE);
	init_list(&set->delays, spare - set->services.capacity * SERIES_PER_SERVICE);
}

static void remove_at(struct series_list *list, size_t index)
{
	free(list->all[index].labels);
	memmove(list->all + index, list->all + index + 1,
		(--list->count - index) * sizeof(*list->all));
}

static void free_list(struct series_list *list)
{
	while (list->count)
		remove_at(list, list->count - 1);
	free(list->all);
}

void series_free(struct series_set *set)
{
	free_list(&set->services);
	free_list(&set->delays);
}

/* A trace's strings are valid UTF-8 without line breaks, so only these two need escaping. */
static char *format_labels(const struct label *labels, size_t count)
{
	char *text = NULL;
	size_t bytes;
	FILE *out = check_allocation(open_memstream(&text, &bytes));

	for (size_t i = 0; i < count; i++) {
		fprintf(out, "%s%s=\"", i ? "," : "", labels[i].name);
		for (const char *at = labels[i].value; *at; at++) {
			if (*at == '"' || *at == '\\')
				fputc('\\', out);
			fputc(*at, out);
		}
		fputc('"', out);
	}
	return check_allocation(fclose(out) ? NULL : text);
}

/* The index of the first series that is not before those labels. */
static size_t search(const struct series_list *list, const char *labels)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(list->all[middle].labels, labels) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A full list gives up its least for a greater one, or an incident's culprit would go unnamed. */
static bool make_room(struct series_list *list, double score)
{
	size_t least = 0;

	if (list->count < list->capacity)
		return true;
	for (size_t i = 1; i < list->count; i++)
		if (list->all[i].score < list->all[least].score)
			least = i;
	if (score <= REPLACEMENT_FACTOR * list->all[least].score)
		return false;
	remove_at(list, least);
	return true;
}

/* NULL if it has no series, and gets none. It takes the labels. */
static struct series *find(struct series_list *list, char *labels, double score, double min_score,
			   int64_t now_ns)
{
	size_t index = search(list, labels);

	if (index < list->count && !strcmp(list->all[index].labels, labels)) {
		free(labels);
	} else if (score >= min_score && make_room(list, score)) {
		index = search(list, labels);
		memmove(list->all + index + 1, list->all + index,
			(list->count++ - index) * sizeof(*list->all));
		list->all[index] = (struct series){ .labels = labels, .hidden_until_ns = -1 };
	} else {
		free(labels);
		return NULL;
	}
	list->all[index].score += score;
	list->all[index].seen_ns = now_ns;
	return &list->all[index];
}

static void age(struct series_list *list, const struct kutap_summary *summary)
{
	double decay = exp2(-(double)summary->dur_ns / SCORE_HALF_LIFE_NS);

	for (size_t i = list->count; i--;) {
		list->all[i].score *= decay;
		list->all[i].open_count = 0;
		if (summary->start_ns - list->all[i].seen_ns > MAX_IDLE_NS)
			remove_at(list, i);
	}
}

/* Neither pids nor the suffixes of pods, so that a series outlasts a restart. */
static const char *workload_of(const struct kutap_process *process)
{
	return process ? process->cgroup->stable_name : "";
}

static void add_service(struct series_set *set, const struct kutap_service_summary *service,
			int64_t now_ns)
{
	const struct label labels[] = { { "service", service->name },
					{ "workload", workload_of(service->process) } };
	struct series *series = find(&set->services, format_labels(labels, ARRAY_SIZE(labels)),
				     (double)(service->count + service->open_count), 1, now_ns)
					?: &set->other_services;

	series->seconds += (double)service->total_ns / 1e9;
	series->open_count += service->open_count;
	for (size_t i = 0; i < KUTAP_LATENCY_BUCKETS; i++)
		series->buckets[i] += service->buckets[i];
}

static void add_delay(struct series_set *set, const struct kutap_delay *delay, int64_t now_ns)
{
	uint32_t cause = delay->cause < ARRAY_SIZE(set->other_delays) ? delay->cause : 0;
	/* A cgroup's path would change with every pod, and is the victim's workload anyway. */
	const char *resource = *delay->resource == '/' ? "" : delay->resource;
	const struct label labels[] = {
		{ "victim", *delay->service ? delay->service
			    : delay->victim ? delay->victim->name
					    : "" },
		{ "victim_workload", workload_of(delay->victim) },
		{ "cause", kutap_cause_name(cause) },
		{ "culprit", delay->culprit ? delay->culprit->name : resource },
		{ "culprit_workload", workload_of(delay->culprit) },
	};
	double seconds = (double)delay->delay_ns / 1e9;
	struct series *series = NULL;

	/* A process may have any name, and no two series the same labels. */
	if (*labels[0].value && strcmp(labels[0].value, OTHER) != 0)
		series = find(&set->delays, format_labels(labels, ARRAY_SIZE(labels)), seconds,
			      MIN_DELAY_SECONDS, now_ns);
	*(series ? &series->seconds : &set->other_delays[cause]) += seconds;
}

void series_add(struct series_set *set, const struct kutap_summary *summary)
{
	age(&set->services, summary);
	age(&set->delays, summary);
	set->other_services.open_count = 0;
	for (size_t i = 0; i < summary->service_count; i++)
		add_service(set, summary->services[i], summary->start_ns);
	for (size_t i = 0; i < summary->delay_count; i++)
		if (!(summary->delays[i]->flags & KUTAP_DELAY_PROVISIONAL))
			add_delay(set, summary->delays[i], summary->start_ns);
	for (size_t i = 0; i < summary->cpu_count; i++)
		set->lost_seconds +=
			(double)summary->cpus[i]->lost_ns / 1e9 / (double)summary->cpu_count;
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP kutap_%s %s.\n# TYPE kutap_%s %s\n", name, help, name, type);
}

static void print_histogram(FILE *out, const struct series *series)
{
	const char *name = "kutap_request_duration_seconds";
	uint64_t count = 0;

	for (size_t i = 0; i < KUTAP_LATENCY_BUCKETS; i++) {
		count += series->buckets[i];
		fprintf(out, "%s_bucket{%s,le=\"", name, series->labels);
		if (i + 1 < KUTAP_LATENCY_BUCKETS)
			fprintf(out, "%g", (double)kutap_latency_bound_ns(i) / 1e9);
		else
			fputs("+Inf", out);
		fprintf(out, "\"} %" PRIu64 "\n", count);
	}
	fprintf(out, "%s_sum{%s} %.6f\n", name, series->labels, series->seconds);
	fprintf(out, "%s_count{%s} %" PRIu64 "\n", name, series->labels, count);
}

static void print_services(const struct series_set *set, FILE *out)
{
	const struct series_list *list = &set->services;

	print_heading(out, "request_duration_seconds", "histogram",
		      "From a request's first byte to the end of its reply");
	for (size_t i = 0; i <= list->count; i++)
		print_histogram(out, i < list->count ? &list->all[i] : &set->other_services);
	print_heading(out, "open_requests", "gauge", "Requests that have had no reply for 100 ms");
	for (size_t i = 0; i <= list->count; i++) {
		const struct series *series =
			i < list->count ? &list->all[i] : &set->other_services;

		fprintf(out, "kutap_open_requests{%s} %" PRIu64 "\n", series->labels,
			series->open_count);
	}
}

void series_print(struct series_set *set, FILE *out, int64_t now_ns)
{
	print_services(set, out);
	print_heading(out, "delay_seconds_total", "counter",
		      "Time that requests, or threads that serve none, were held up");
	for (size_t i = 0; i < set->delays.count; i++) {
		struct series *series = &set->delays.all[i];

		if (series->hidden_until_ns < 0)
			series->hidden_until_ns = MIN(now_ns, INT64_MAX - HIDDEN_NS) + HIDDEN_NS;
		fprintf(out, "kutap_delay_seconds_total{%s} %.6f\n", series->labels,
			now_ns < series->hidden_until_ns ? 0 : series->seconds);
	}
	for (uint32_t cause = 0; cause < ARRAY_SIZE(set->other_delays); cause++)
		fprintf(out,
			"kutap_delay_seconds_total{victim=\"" OTHER
			"\",victim_workload=\"\",cause=\"%s\","
			"culprit=\"\",culprit_workload=\"\"} %.6f\n",
			kutap_cause_name(cause), set->other_delays[cause]);
	print_heading(out, "unseen_seconds_total", "counter",
		      "Time that is missing from the latency and delay metrics");
	fprintf(out, "kutap_unseen_seconds_total %.6f\n", set->lost_seconds);
}

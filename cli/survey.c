/* SPDX-License-Identifier: MIT */
#include "survey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "message.h"

static int compare_ids(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static struct cpu_losses *losses_of(struct survey *survey, uint32_t cpu)
{
	const struct kutap_info *info = survey->info;
	const uint32_t *id = bsearch(&cpu, info->cpus, info->cpu_count, sizeof(cpu), compare_ids);

	return id ? &survey->cpus[id - info->cpus] : NULL;
}

static void note_maker(struct cpu_losses *losses, const struct kutap_event *event)
{
	size_t place = losses->maker_count++ % SURVEY_RECENT_EVENTS;
	bool is_interrupt =
		event->flags & KUTAP_FLAG_INTERRUPT ||
		(event->type >= KUTAP_EVENT_IRQ_ENTER && event->type <= KUTAP_EVENT_SOFTIRQ_EXIT);

	if (place == losses->maker_capacity) {
		losses->maker_capacity = place ? 2 * place : 16;
		losses->makers =
			resize_array(losses->makers, losses->maker_capacity, sizeof(void *));
	}
	losses->makers[place] = is_interrupt ? NULL : event->thread;
}

static int compare_makers(const void *a, const void *b)
{
	const struct kutap_thread *const *left = a, *const *right = b;

	if (!*left || !*right)
		return !!*left - !!*right;
	return compare_ids(&(*left)->pid, &(*right)->pid);
}

/* Leaves the ring out of order. */
static struct busiest find_busiest(struct cpu_losses *losses)
{
	struct busiest busiest = { .out_of = MIN(losses->maker_count, SURVEY_RECENT_EVENTS) };
	const struct kutap_thread **makers = losses->makers;

	if (busiest.out_of)
		qsort(makers, busiest.out_of, sizeof(void *), compare_makers);
	for (uint32_t i = 0, run = 0; i < busiest.out_of; i++) {
		run = i && compare_makers(&makers[i - 1], &makers[i]) == 0 ? run + 1 : 1;
		if (run > busiest.events) {
			busiest.events = run;
			busiest.thread = makers[i];
		}
	}
	return busiest;
}

static void name_last_gap(struct survey *survey, struct cpu_losses *losses)
{
	uint32_t cpu = survey->info->cpus[losses - survey->cpus];

	for (size_t i = 0; losses->has_unnamed_gap && i < survey->kept_gaps; i++)
		if (survey->gaps[i].cpu == cpu &&
		    survey->gaps[i].start_ns == losses->unnamed_gap_ns)
			survey->gaps[i].busiest = find_busiest(losses);
	losses->has_unnamed_gap = false;
}

static int note_event(const struct kutap_event *event, void *context)
{
	struct survey *survey = context;
	struct cpu_losses *losses = losses_of(survey, event->cpu);
	size_t i = 0;

	if (losses && event->type != KUTAP_EVENT_LOST) {
		note_maker(losses, event);
		if (losses->maker_count == SURVEY_RECENT_EVENTS)
			name_last_gap(survey, losses);
	}
	if (event->type != KUTAP_EVENT_LOST)
		return 0;
	if (losses)
		losses->lost_events += event->value;
	while (i < survey->class_count && strcmp(survey->classes[i].name, event->name) != 0)
		i++;
	if (i == SURVEY_CLASSES)
		return 0;
	if (i == survey->class_count)
		snprintf(survey->classes[survey->class_count++].name,
			 sizeof(survey->classes[i].name), "%s", event->name);
	survey->classes[i].events += event->value;
	return 0;
}

static void keep_if_long(struct survey *survey, const struct gap *gap)
{
	size_t place = survey->kept_gaps;

	while (place && survey->gaps[place - 1].dur_ns < gap->dur_ns)
		place--;
	if (place == SURVEY_GAPS)
		return;
	survey->kept_gaps += survey->kept_gaps < SURVEY_GAPS;
	for (size_t i = survey->kept_gaps - 1; i > place; i--)
		survey->gaps[i] = survey->gaps[i - 1];
	survey->gaps[place] = *gap;
}

static int note_missing_time(const struct kutap_span *span, void *context)
{
	struct survey *survey = context;
	struct cpu_losses *losses = losses_of(survey, span->cpu);

	if (!losses)
		return 0;
	if (span->kind == KUTAP_SPAN_UNRECORDED) {
		losses->unrecorded_ns += span->dur_ns;
		return 0;
	}
	losses->lost_ns += span->dur_ns;
	survey->gap_count++;
	name_last_gap(survey, losses);
	keep_if_long(survey,
		     &(struct gap){ span->start_ns, span->dur_ns, span->result, span->cpu });
	losses->has_unnamed_gap = true;
	losses->unnamed_gap_ns = span->start_ns;
	if (!survey->looks_after_gaps)
		name_last_gap(survey, losses);
	losses->maker_count = 0;
	return 0;
}

int survey_trace(struct survey *survey, struct kutap_trace *trace,
		 const struct kutap_selection *selection, struct kutap_error *error)
{
	struct kutap_totals *totals = &survey->totals;
	struct kutap_cursor_options options = {
		.size = sizeof(options),
		.selection = selection,
		.span_kinds = KUTAP_BIT(KUTAP_SPAN_LOST) | KUTAP_BIT(KUTAP_SPAN_UNRECORDED),
		.flags = KUTAP_CURSOR_ANY_ORDER,
	};
	struct kutap_cursor *cursor;
	int result;

	*survey =
		(struct survey){ .info = kutap_trace_info(trace), .totals.size = sizeof(*totals) };
	survey->looks_after_gaps = survey->info->source == KUTAP_SOURCE_TRACEFS;
	/* Whether the file is sound is asked of all of it, whatever the selection. */
	result = kutap_trace_count(trace, NULL, totals, error);
	if (!result && selection)
		result = kutap_trace_count(trace, selection, totals, error);
	if (result)
		return result;

	survey->cpus = resize_array(NULL, survey->info->cpu_count, sizeof(*survey->cpus));
	memset(survey->cpus, 0, survey->info->cpu_count * sizeof(*survey->cpus));
	if (!totals->lost_events && !totals->lost_ns && !totals->unrecorded_ns)
		return 0;
	if (!totals->lost_ns)
		options.event_types = KUTAP_BIT(KUTAP_EVENT_LOST);
	result = kutap_cursor_open(trace, &options, &cursor, error);
	if (result)
		return result;
	result = kutap_cursor_visit(cursor, note_event, note_missing_time, survey, error);
	kutap_cursor_close(cursor);
	for (uint32_t i = 0; i < survey->info->cpu_count; i++)
		name_last_gap(survey, &survey->cpus[i]);
	/* If a thread's start was lost, tracefs may learn its name only as it exits. */
	for (size_t i = 0; i < survey->kept_gaps; i++) {
		const struct kutap_thread **thread = &survey->gaps[i].busiest.thread;

		if (*thread && !*(*thread)->process_name)
			*thread = kutap_trace_thread(trace, (*thread)->index);
	}
	return result;
}

void survey_free(struct survey *survey)
{
	for (uint32_t i = 0; survey->cpus && i < survey->info->cpu_count; i++)
		free(survey->cpus[i].makers);
	free(survey->cpus);
}

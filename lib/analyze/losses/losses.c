// SPDX-License-Identifier: MIT
#include <kutap/losses.h>

#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"
#include "model/pass.h"

#define MAX_GAPS 100
#define MAX_CLASSES 32
#define SAMPLE_EVENTS 4096

struct cpu_state {
	struct kutap_cpu_losses losses;
	/* A ring of the threads of the latest events since the last gap; NULL for an interrupt's. */
	const struct kutap_thread **sample;
	size_t sample_capacity;
	uint64_t events_since_gap;
	bool has_pending_gap; /* whose busiest process has yet to be found */
	int64_t pending_gap_ns;
};

struct kutap_losses {
	const struct kutap_info *info;
	struct kutap_totals totals;
	struct kutap_loss_summary summary;
	struct kutap_class_losses classes[MAX_CLASSES];
	size_t class_count;
	struct kutap_gap gaps[MAX_GAPS]; /* the longest first */
	size_t kept_gaps;
	struct cpu_state cpus[]; /* in the order of info->cpus */
};

static int compare_ids(const void *a, const void *b)
{
	return KT_ASCENDING(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct cpu_state *find_cpu(struct kutap_losses *losses, uint32_t cpu)
{
	const struct kutap_info *info = losses->info;
	const uint32_t *id = bsearch(&cpu, info->cpus, info->cpu_count, sizeof(cpu), compare_ids);

	return id ? &losses->cpus[id - info->cpus] : NULL;
}

static int compare_processes(const void *a, const void *b)
{
	const struct kutap_thread *const *left = a, *const *right = b;

	if (!*left || !*right)
		return !!*left - !!*right;
	return KT_ASCENDING((*left)->pid, (*right)->pid);
}

/* Leaves the sample out of order. */
static void find_busiest(struct cpu_state *cpu, struct kutap_gap *gap)
{
	const struct kutap_thread **sample = cpu->sample;

	gap->sampled_events = MIN(cpu->events_since_gap, SAMPLE_EVENTS);
	kt_sort(sample, gap->sampled_events, compare_processes);
	for (size_t i = 0, run = 0; i < gap->sampled_events; i++) {
		run = i && compare_processes(&sample[i - 1], &sample[i]) == 0 ? run + 1 : 1;
		if (run > gap->busiest_events) {
			gap->busiest_events = run;
			gap->busiest = sample[i];
		}
	}
}

static void finish_pending_gap(struct kutap_losses *losses, struct cpu_state *cpu)
{
	for (size_t i = 0; cpu->has_pending_gap && i < losses->kept_gaps; i++)
		if (losses->gaps[i].cpu == cpu->losses.cpu &&
		    losses->gaps[i].start_ns == cpu->pending_gap_ns)
			find_busiest(cpu, &losses->gaps[i]);
	cpu->has_pending_gap = false;
}

static int sample_event(struct kutap_losses *losses, struct cpu_state *cpu,
			const struct kutap_event *event)
{
	size_t slot = cpu->events_since_gap % SAMPLE_EVENTS;
	bool is_interrupt =
		event->flags & KUTAP_FLAG_INTERRUPT ||
		(event->type >= KUTAP_EVENT_IRQ_ENTER && event->type <= KUTAP_EVENT_SOFTIRQ_EXIT);

	if (!kt_reserve(cpu->sample, cpu->sample_capacity, slot + 1))
		return -ENOMEM;
	cpu->sample[slot] = is_interrupt ? NULL : event->thread;
	if (++cpu->events_since_gap == SAMPLE_EVENTS)
		finish_pending_gap(losses, cpu);
	return 0;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct kutap_losses *losses = context;
	struct cpu_state *cpu = find_cpu(losses, event->cpu);
	size_t i = 0;

	if (event->type != KUTAP_EVENT_LOST)
		return cpu ? sample_event(losses, cpu, event) : 0;
	if (cpu)
		cpu->losses.lost_events += event->value;
	while (i < losses->class_count && strcmp(losses->classes[i].name, event->name) != 0)
		i++;
	if (i == MAX_CLASSES)
		return 0;
	if (i == losses->class_count)
		losses->classes[losses->class_count++].name = strdup(event->name);
	losses->classes[i].lost_events += event->value;
	return losses->classes[i].name ? 0 : -ENOMEM;
}

static void keep_if_long(struct kutap_losses *losses, struct kutap_gap gap)
{
	size_t rank = losses->kept_gaps;

	while (rank && losses->gaps[rank - 1].dur_ns < gap.dur_ns)
		rank--;
	if (rank == MAX_GAPS)
		return;
	losses->kept_gaps += losses->kept_gaps < MAX_GAPS;
	for (size_t i = losses->kept_gaps - 1; i > rank; i--)
		losses->gaps[i] = losses->gaps[i - 1];
	losses->gaps[rank] = gap;
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct kutap_losses *losses = context;
	struct cpu_state *cpu = find_cpu(losses, span->cpu);
	uint32_t flags = losses->info->source == KUTAP_SOURCE_TRACEFS ? KUTAP_GAP_SAMPLED_AFTER : 0;

	if (!cpu)
		return 0;
	if (span->kind == KUTAP_SPAN_UNRECORDED) {
		cpu->losses.unrecorded_ns += span->dur_ns;
		return 0;
	}
	cpu->losses.lost_ns += span->dur_ns;
	losses->summary.gap_count++;
	finish_pending_gap(losses, cpu);
	keep_if_long(losses, (struct kutap_gap){ span->start_ns, span->dur_ns, span->result,
						 .cpu = span->cpu, .flags = flags });
	cpu->has_pending_gap = true;
	cpu->pending_gap_ns = span->start_ns;
	if (!(flags & KUTAP_GAP_SAMPLED_AFTER))
		finish_pending_gap(losses, cpu);
	cpu->events_since_gap = 0;
	return 0;
}

static int analyze(struct kutap_losses *losses, struct kutap_trace *trace,
		   const struct kutap_selection *selection, struct kutap_error *error)
{
	struct kutap_totals *totals = &losses->totals;
	int err = kutap_trace_count(trace, selection, totals, error);
	struct kt_pass pass = {
		.filter = selection,
		.event_types = totals->lost_ns ? 0 : KUTAP_BIT(KUTAP_EVENT_LOST),
		.span_kinds = KUTAP_BIT(KUTAP_SPAN_LOST) | KUTAP_BIT(KUTAP_SPAN_UNRECORDED),
		.flags = KUTAP_CURSOR_ANY_ORDER,
		.on_event = take_event,
		.on_span = take_span,
		.context = losses,
	};

	if (err || (!totals->lost_events && !totals->lost_ns && !totals->unrecorded_ns))
		return err;
	err = kt_pass_run(&pass, trace, error);
	kt_pass_close(&pass);
	for (uint32_t i = 0; i < losses->info->cpu_count; i++)
		finish_pending_gap(losses, &losses->cpus[i]);
	/* If a thread's start was lost, tracefs may learn its name only as it exits. */
	for (struct kutap_gap *gap = losses->gaps; gap < losses->gaps + losses->kept_gaps; gap++)
		if (gap->busiest && !*gap->busiest->process_name)
			gap->busiest = kutap_trace_thread(trace, gap->busiest->index);
	return err;
}

int kutap_losses_open(struct kutap_trace *trace, const struct kutap_losses_options *theirs,
		      struct kutap_losses **opened, struct kutap_error *error)
{
	const struct kutap_info *info = kutap_trace_info(trace);
	struct kutap_losses_options options;
	struct kutap_losses *losses;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*opened = NULL;
	if (err)
		return err;
	losses = calloc(1, sizeof(*losses) + info->cpu_count * sizeof(*losses->cpus));
	if (!losses)
		return kt_no_memory(error);
	losses->info = info;
	losses->totals.size = sizeof(losses->totals);
	losses->summary.totals = &losses->totals;
	for (uint32_t i = 0; i < info->cpu_count; i++)
		losses->cpus[i].losses.cpu = info->cpus[i];
	err = analyze(losses, trace, options.selection, error);
	if (err)
		kutap_losses_close(losses);
	else
		*opened = losses;
	return err;
}

void kutap_losses_close(struct kutap_losses *losses)
{
	if (!losses)
		return;
	for (uint32_t i = 0; i < losses->info->cpu_count; i++)
		free(losses->cpus[i].sample);
	for (size_t i = 0; i < losses->class_count; i++)
		free((char *)losses->classes[i].name);
	free(losses);
}

const struct kutap_loss_summary *kutap_losses_summary(const struct kutap_losses *losses)
{
	return &losses->summary;
}

const struct kutap_cpu_losses *kutap_losses_cpu(const struct kutap_losses *losses, size_t index)
{
	return index < losses->info->cpu_count ? &losses->cpus[index].losses : NULL;
}

const struct kutap_class_losses *kutap_losses_class(const struct kutap_losses *losses, size_t index)
{
	return index < losses->class_count ? &losses->classes[index] : NULL;
}

const struct kutap_gap *kutap_losses_gap(const struct kutap_losses *losses, size_t index)
{
	return index < losses->kept_gaps ? &losses->gaps[index] : NULL;
}

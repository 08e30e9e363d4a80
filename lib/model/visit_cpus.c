// SPDX-License-Identifier: MIT
/*
 * Reads several CPUs at once. Each thread has a cursor of its own, for a share of the CPUs. The
 * threads and damage that they find reach the trace at the end, in an order that does not depend on
 * how the CPUs were shared out.
 */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/worker.h"
#include "model/cursor.h"

struct damage {
	uint64_t offset;
	char text[KT_PROBLEM_BYTES];
};

struct visit {
	struct kt_findings findings; /* first, so that the pointers convert */
	kutap_span_fn *on_span;
	void *context;
	_Atomic bool stopped;

	pthread_mutex_t lock;
	struct damage damage[KT_MAX_PROBLEMS + 1]; /* the first in the file, and room to insert */
	size_t damage_count;

	size_t part_count;
	struct part {
		struct visit *visit;
		struct kutap_cursor *cursor;
		pthread_t thread;
		bool has_thread;
		int result;
		struct kutap_error failure;
	} parts[];
};

static int compare_damage(const struct damage *damage, uint64_t offset, const char *text)
{
	return KT_ASCENDING(damage->offset, offset) ?: strcmp(damage->text, text);
}

/* Every cursor reads every header, so each finds the damage to those. */
static void note_damage(struct kt_findings *findings, uint64_t offset, const char *text)
{
	struct visit *visit = (struct visit *)findings;
	struct damage *at = visit->damage, *end;
	bool is_known = false;

	pthread_mutex_lock(&visit->lock);
	end = visit->damage + visit->damage_count;
	for (const struct damage *known = at; known < end; known++)
		is_known |= !strcmp(known->text, text);
	while (at < end && compare_damage(at, offset, text) < 0)
		at++;
	if (!is_known) {
		memmove(at + 1, at, (end - at) * sizeof(*at));
		at->offset = offset;
		snprintf(at->text, sizeof(at->text), "%s", text);
		visit->damage_count = MIN(visit->damage_count + 1, KT_MAX_PROBLEMS);
	}
	pthread_mutex_unlock(&visit->lock);
}

static int by_identity(const void *left, const void *right)
{
	const struct kutap_thread *a = *(const struct kutap_thread *const *)left;
	const struct kutap_thread *b = *(const struct kutap_thread *const *)right;

	return KT_ASCENDING(a->tid, b->tid)
		       ?: KT_ASCENDING(a->start_monotonic_ns, b->start_monotonic_ns)
		       ?: KT_ASCENDING(a->pid, b->pid)
		       ?: KT_ASCENDING(a->flags, b->flags)
		       ?: KT_ASCENDING(a->cgroup_id, b->cgroup_id)
		       ?: KT_ASCENDING(a->priority, b->priority)
		       ?: strcmp(a->name, b->name) ?: strcmp(a->process_name, b->process_name);
}

static int take_threads(struct visit *visit, struct kutap_error *error)
{
	struct kt_thread_cache *first = visit->parts[0].cursor->merge.cache;
	const struct kutap_thread **threads;
	size_t count = 0;
	int err = 0;

	for (size_t i = 0; i < visit->part_count; i++)
		count += visit->parts[i].cursor->merge.cache->versions.count;
	threads = calloc(count + 1, sizeof(void *));
	if (!threads)
		return kt_no_memory(error);
	count = 0;
	for (size_t i = 0; i < visit->part_count; i++) {
		const struct kt_table *met = &visit->parts[i].cursor->merge.cache->versions;

		for (size_t slot = 0; slot < met->capacity; slot++)
			if (met->slots[slot].item)
				threads[count++] = met->slots[slot].item;
	}
	qsort(threads, count, sizeof(void *), by_identity);
	first->is_unordered = true;
	for (size_t i = 0; i < count && !err; i++)
		err = kt_threads_take(first, threads[i], error);
	free(threads);
	return err;
}

static void *read_part(void *context)
{
	struct part *part = context;
	struct visit *visit = part->visit;

	part->result = kutap_cursor_visit(part->cursor, NULL, visit->on_span, visit->context,
					  &part->failure);
	if (part->result)
		visit->stopped = true;
	return NULL;
}

static int open_part(struct visit *visit, size_t index, struct kutap_trace *trace,
		     const struct kutap_selection *selection, struct kutap_error *error)
{
	struct kutap_cursor_options options = {
		.size = sizeof(options),
		.selection = selection,
		.event_types = KUTAP_BIT(KUTAP_EVENT_SWITCH), /* not all, which needs order */
		.flags = KUTAP_CURSOR_ANY_ORDER,
	};
	struct part *part = &visit->parts[index];
	int err = kutap_cursor_open(trace, &options, &part->cursor, error);
	struct kutap_cursor *cursor = part->cursor;

	if (err)
		return err;
	if (cursor->selection.by_thread)
		return kt_fail(error, -EINVAL, "only a window and CPUs can be selected here");
	part->visit = visit;
	cursor->may_read_ahead = false;
	cursor->stopped = &visit->stopped;
	cursor->reports_progress &= !index;
	if (!cursor->merge.feed->redirect) {
		visit->part_count = 1;
		return 0;
	}
	kt_merge_keep_part(&cursor->merge, index, visit->part_count);
	kt_merge_redirect(&cursor->merge, cursor->merge.cache, &visit->findings);
	return 0;
}

static int read_parts(struct visit *visit, struct kutap_trace *trace, struct kutap_error *error)
{
	struct part *parts = visit->parts, *end = parts + visit->part_count;
	int err;

	for (struct part *part = parts + 1; part < end; part++)
		part->has_thread =
			kt_worker_start(&part->thread, KT_READER_STACK_BYTES, read_part, part);
	for (struct part *part = parts; part < end; part++)
		if (!part->has_thread && !visit->stopped)
			read_part(part);
	for (struct part *part = parts; part < end; part++)
		if (part->has_thread)
			pthread_join(part->thread, NULL);

	for (size_t i = 0; i < visit->damage_count; i++)
		kt_trace_damaged(trace, "%s", visit->damage[i].text);
	err = take_threads(visit, error);
	for (struct part *part = parts; part < end; part++)
		if (part->result)
			return kt_error_copy(error, &part->failure) ?: part->result;
	return err;
}

int kutap_trace_visit_cpus(struct kutap_trace *trace, const struct kutap_selection *selection,
			   kutap_span_fn *on_span, void *context, struct kutap_error *error)
{
	size_t count = MAX(MIN(trace->reading.threads, trace->info.cpu_count), 1);
	struct visit *visit = calloc(1, sizeof(*visit) + count * sizeof(struct part));
	int result = 0;

	if (!visit)
		return kt_no_memory(error);
	visit->findings.on_damage = note_damage;
	visit->on_span = on_span;
	visit->context = context;
	visit->part_count = count;
	pthread_mutex_init(&visit->lock, NULL);
	for (size_t i = 0; i < visit->part_count && !result; i++)
		result = open_part(visit, i, trace, selection, error);
	result = result ?: read_parts(visit, trace, error);
	for (size_t i = 0; i < count; i++)
		kutap_cursor_close(visit->parts[i].cursor);
	pthread_mutex_destroy(&visit->lock);
	free(visit);
	return result;
}

// SPDX-License-Identifier: MIT
/* Divides each thread's spans among its stacks, which are first put in order of time. */
#include <linux/futex.h>

#include "analyze/common.h"
#include "analyze/profile/profile.h"
#include "base/error.h"
#include "model/pass.h"
#include "model/stacks.h"

#define MAX_SAMPLES (1 << 23)
#define FUTEX_COMMAND(operation) ((operation)&0x7f)

struct sample {
	const struct kutap_stack *stack;
	int64_t start_ns;
	int64_t dur_ns;
	uint32_t thread; /* its index */
	bool is_wait;
	bool is_counted; /* it was taken in running time that the profile covers */
};

/* What is left of one thread's samples of one kind. */
struct queue {
	struct sample *next;
	struct sample *end;
};

struct task {
	const struct kutap_thread *thread; /* its first version since it was last renamed */
	struct queue waits;
	struct queue samples;
	struct sample *unshared; /* the first sample that running_ns is for */
	int64_t running_ns;
	bool in_softirq; /* so a sample shows the softirq, though on this thread's stack */
	bool parks_next; /* its next sleep is on a futex that is no lock */
	bool is_parked;
	bool is_blocked;
};

struct scan {
	struct kutap_profile *profile;
	struct kt_selection *selection;
	const struct kt_ranges *scope;
	const struct kt_ranges *owed;
	struct kutap_error *error;
	struct sample *samples;
	size_t sample_count;
	size_t sample_capacity;
	struct task *tasks; /* by thread index */
	size_t task_capacity;
};

/* NULL when memory runs out. */
static struct task *task_at(struct scan *scan, uint32_t index)
{
	return kt_reserve(scan->tasks, scan->task_capacity, (size_t)index + 1) ? &scan->tasks[index]
									       : NULL;
}

static int keep_sample(const struct kutap_stack_sample *sample, void *context)
{
	struct scan *scan = context;

	if (!sample->thread->tid)
		return 0;
	if (scan->sample_count >= MAX_SAMPLES)
		return kt_fail(scan->error, -E2BIG,
			       "a profile takes at most %d samples: select fewer threads or a "
			       "shorter window",
			       MAX_SAMPLES);
	if (!kt_reserve(scan->samples, scan->sample_capacity, scan->sample_count + 1))
		return kt_no_memory(scan->error);
	scan->samples[scan->sample_count++] =
		(struct sample){ sample->stack, sample->start_ns, MAX(sample->dur_ns, 1),
				 sample->thread->index, sample->kind == KUTAP_STACK_WAIT };
	return 0;
}

static int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return KT_ASCENDING(a->thread, b->thread)
		?: KT_ASCENDING(a->is_wait, b->is_wait)
		?: KT_ASCENDING(a->start_ns, b->start_ns)
		?: KT_DESCENDING(a->dur_ns, b->dur_ns);
}

static int queue_samples(struct scan *scan, uint64_t kinds)
{
	int err = kt_stacks_visit(scan->profile->trace, scan->selection, kinds, keep_sample, scan,
				  scan->error);

	if (err)
		return err;
	kt_sort(scan->samples, scan->sample_count, compare_samples);
	for (size_t i = 0; i < scan->sample_count; i++) {
		struct sample *sample = &scan->samples[i];
		struct task *task = task_at(scan, sample->thread);
		struct queue *queue;

		if (!task)
			return kt_no_memory(scan->error);
		queue = sample->is_wait ? &task->waits : &task->samples;
		*queue = (struct queue){ queue->next ?: sample, sample + 1 };
		task->unshared = task->samples.next;
	}
	return 0;
}

/*
 * How much running time that many samples can stand for. If chance, at four standard deviations,
 * does not explain how few they are, others were skipped or overwritten, and what the thread ran
 * then is not known.
 */
static int64_t sampled_ns(int64_t running_ns, uint64_t count, int64_t periods_ns)
{
	uint64_t root = 0;

	while (root * root < count)
		root++;
	if ((__int128)running_ns * count <= (__int128)periods_ns * (count + 4 * root + 4))
		return count ? running_ns : 0;
	return periods_ns;
}

/* Shares the thread's running time so far among its samples. */
static int share_running(struct scan *scan, struct task *task)
{
	struct kt_profile_key key = { task->thread, .activity = KUTAP_ACTIVITY_RUNNING };
	int64_t periods_ns = 0, passed_ns = 0, given_ns = 0, total_ns;
	uint64_t count = 0;
	int err = 0;

	for (const struct sample *sample = task->unshared; sample != task->samples.next; sample++) {
		count += sample->is_counted;
		kt_add(&periods_ns, sample->is_counted ? sample->dur_ns : 0);
	}
	total_ns = sampled_ns(task->running_ns, count, periods_ns);
	for (; task->unshared != task->samples.next && !err; task->unshared++) {
		int64_t before_ns = given_ns;

		if (!task->unshared->is_counted)
			continue;
		kt_add(&passed_ns, task->unshared->dur_ns);
		given_ns = (__int128)total_ns * passed_ns / MAX(periods_ns, 1);
		key.stack = task->unshared->stack;
		err = kt_profile_add(scan->profile, &key, given_ns - before_ns, 1, scan->error);
	}
	key.stack = NULL;
	key.label = KT_LABEL_NOT_SAMPLED;
	err = err
		      ?: kt_profile_add(scan->profile, &key, task->running_ns - given_ns, 0,
					scan->error);
	task->running_ns = 0;
	return err;
}

static int add_cpu_time(struct scan *scan, struct task *task, const struct kutap_span *span,
			int64_t from_ns, int64_t to_ns)
{
	struct queue *samples = &task->samples;
	struct kt_profile_key key;

	/* A sample is taken in an interrupt, and shows what that interrupted. */
	for (; samples->next != samples->end && samples->next->start_ns < to_ns; samples->next++)
		samples->next->is_counted = samples->next->start_ns >= from_ns && !task->in_softirq;
	if (span->kind != KUTAP_SPAN_IRQ && !task->in_softirq) {
		kt_add(&task->running_ns, to_ns - from_ns);
		return 0;
	}
	key = (struct kt_profile_key){ task->thread, NULL, span->name,
				       span->kind == KUTAP_SPAN_IRQ ? KT_LABEL_IRQ
								    : KT_LABEL_SOFTIRQ,
				       KUTAP_ACTIVITY_INTERRUPTED };
	return kt_profile_add(scan->profile, &key, to_ns - from_ns, 0, scan->error);
}

static bool is_idle(const struct scan *scan, const struct task *task, const struct kutap_span *span,
		    int64_t time_ns)
{
	const struct kt_range *owed = kt_ranges_next(scan->owed, span->thread->index, time_ns);
	const struct kt_listed_thread *listed =
		kt_listed_thread(&scan->profile->trace->listed, span->thread);

	if ((owed && owed->from_ns <= time_ns) ||
	    (span->flags & KUTAP_FLAG_LISTED && listed ? kt_is_blocked(listed->state)
						       : task->is_blocked))
		return false;
	switch (span->code) {
	case KUTAP_WAIT_DISK:
	case KUTAP_WAIT_MEMORY:
	case KUTAP_WAIT_STOPPED:
	case KUTAP_WAIT_LOST:
		return false;
	case KUTAP_WAIT_LOCK:
		return task->is_parked;
	default:
		return true;
	}
}

/* The key of the part of a wait that has no stack. */
static struct kt_profile_key stackless_key(const struct scan *scan, const struct task *task,
					   const struct kutap_span *span, uint32_t activity)
{
	struct kt_profile_key key = { task->thread, .activity = activity };
	bool is_short = span->dur_ns < scan->profile->trace->stacks.info.min_wait_ns;

	if (span->code == KUTAP_WAIT_LOST ||
	    (span->code == KUTAP_WAIT_CPU && !kt_cpu_wait_is_certain(span, scan->selection))) {
		key.label = KT_LABEL_NOT_RECORDED;
		key.activity = KUTAP_ACTIVITY_SLEEPING;
	} else if (span->code == KUTAP_WAIT_CPU) {
		key.label = KT_LABEL_CPU_WAIT;
	} else {
		key.label = is_short ? KT_LABEL_SHORT_WAIT : KT_LABEL_LONG_WAIT;
		key.name = span->call_name;
	}
	return key;
}

static int add_wait(struct scan *scan, struct task *task, const struct kutap_span *span,
		    int64_t from_ns, int64_t to_ns)
{
	struct kt_profile_key key = { task->thread, .activity = KUTAP_ACTIVITY_SLEEPING };
	struct queue *waits = &task->waits;
	int64_t stackless_ns = to_ns - from_ns;
	uint64_t count = 1;

	if (span->code == KUTAP_WAIT_CPU) {
		key.activity = KUTAP_ACTIVITY_RUNNABLE;
		key.label = KT_LABEL_CPU_WAIT;
	} else if (is_idle(scan, task, span, from_ns + (to_ns - from_ns) / 2)) {
		key.activity = KUTAP_ACTIVITY_IDLE;
	}
	/* A stack lasts through a sleep and the wait for a CPU after it, so it may stay queued. */
	for (; waits->next != waits->end && waits->next->start_ns < to_ns; waits->next++) {
		int64_t end_ns = waits->next->start_ns + waits->next->dur_ns;
		int64_t dur_ns = MIN(end_ns, to_ns) - MAX(waits->next->start_ns, from_ns);

		if (dur_ns > 0) {
			int err;

			key.stack = waits->next->stack;
			err = kt_profile_add(scan->profile, &key, dur_ns, 1, scan->error);
			if (err)
				return err;
			stackless_ns -= dur_ns;
			from_ns = MIN(end_ns, to_ns);
			count = 0;
		}
		if (end_ns > to_ns)
			break;
	}
	key = stackless_key(scan, task, span, key.activity);
	return kt_profile_add(scan->profile, &key, stackless_ns, count, scan->error);
}

static int follow_name(struct scan *scan, struct task *task, const struct kutap_thread *thread)
{
	const struct kutap_thread *known = task->thread;
	int err;

	if (known && known->name == thread->name && known->process_name == thread->process_name)
		return 0;
	err = known ? share_running(scan, task) : 0;
	task->thread = thread;
	return err;
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct scan *scan = context;
	int64_t from_ns = span->start_ns, end_ns = span->start_ns + span->dur_ns;
	struct task *task;
	int err;

	if (!kt_selection_has_cpu(scan->selection, span->cpu) ||
	    !kt_selection_has_thread(scan->selection, span->thread))
		return 0;
	task = task_at(scan, span->thread->index);
	if (!task)
		return -ENOMEM;
	err = follow_name(scan, task, span->thread);
	if (span->kind != KUTAP_SPAN_IRQ)
		task->in_softirq =
			span->kind == KUTAP_SPAN_SOFTIRQ && !kt_serves_interrupts(span->thread);
	while (from_ns < end_ns && !err) {
		int64_t to_ns = end_ns;

		if (scan->scope) {
			const struct kt_range *range =
				kt_ranges_next(scan->scope, span->thread->index, from_ns);

			if (!range || range->from_ns >= end_ns)
				break;
			from_ns = MAX(from_ns, range->from_ns);
			to_ns = MIN(end_ns, range->to_ns);
		}
		err = span->kind == KUTAP_SPAN_WAIT
			      ? add_wait(scan, task, span, from_ns, to_ns)
			      : add_cpu_time(scan, task, span, from_ns, to_ns);
		from_ns = to_ns;
	}
	return err;
}

/* The C library's condition variables, semaphores and joins use an operation that locks do not. */
static int take_event(const struct kutap_event *event, void *context)
{
	struct task *task = task_at(context, event->thread->index);

	if (!task)
		return -ENOMEM;
	if (event->type == KUTAP_EVENT_FUTEX) {
		task->parks_next = FUTEX_COMMAND(event->code) == FUTEX_WAIT_BITSET;
	} else if (event->code != KUTAP_STATE_RUNNABLE) {
		task->is_blocked = kt_is_blocked(event->code);
		task->is_parked = task->parks_next;
		task->parks_next = false;
	}
	return 0;
}

int kt_profile_scan(struct kutap_profile *profile, struct kt_selection *selection,
		    const struct kt_ranges *scope, const struct kt_ranges *owed,
		    struct kutap_error *error)
{
	bool wants_cpu = profile->options.kind != KUTAP_PROFILE_WAIT;
	bool wants_waits = profile->options.kind != KUTAP_PROFILE_CPU;
	struct scan scan = { profile, selection, scope, owed, error };
	struct kt_pass pass = {
		.from_ns = selection->from_ns,
		.to_ns = selection->to_ns,
		.event_types = KUTAP_BIT(KUTAP_EVENT_SWITCH) | KUTAP_BIT(KUTAP_EVENT_FUTEX),
		.span_kinds = (wants_cpu ? KUTAP_BIT(KUTAP_SPAN_IDLE) - 1 : 0) |
			      (wants_waits ? KUTAP_BIT(KUTAP_SPAN_WAIT) : 0),
		/* A request's threads may sleep right through its window. */
		.flags = kt_trace_is_small(profile->trace) || profile->options.request_id
				 ? KUTAP_CURSOR_WHOLE_TRACE
				 : 0,
		.idle_threads = selection->by_thread ? selection : NULL,
		.on_event = wants_waits ? take_event : NULL,
		.on_span = take_span,
		.context = &scan,
	};
	int err = queue_samples(&scan, (wants_cpu ? KUTAP_BIT(KUTAP_STACK_SAMPLE) : 0) |
					       (wants_waits ? KUTAP_BIT(KUTAP_STACK_WAIT) : 0));

	err = err ?: kt_pass_run(&pass, profile->trace, error);
	kt_pass_close(&pass);
	for (size_t i = 0; i < scan.task_capacity && !err; i++)
		if (scan.tasks[i].thread)
			err = share_running(&scan, &scan.tasks[i]);
	free(scan.samples);
	free(scan.tasks);
	return err;
}

// SPDX-License-Identifier: MIT
/* What each period ends with: the requests that are still open, threads' delays, and the CPUs. */
#include "analyze/explain/causes.h"

/* A thread's delays are looked into this often, while the CPUs' histories still hold them. */
#define SWEEP_NS (20 * NS_PER_MS)
#define THREAD_BYTES (32 << 20)
#define THREAD_ENTRIES 64
#define MAX_OPEN 1024
#define SATURATED_SHARE 0.9

/* A thread that has run lately, or is being held up. */
struct kt_watched_thread {
	struct kt_task *task;
	struct kt_breakdown delays;
	int64_t from_ns; /* of the first of those, if that was before the period */
	int64_t cpu_ns;
};

struct open_requests {
	struct kutap_causes *causes;
	struct kt_kept_request *items;
	size_t count;
	size_t capacity;
};

void kt_periods_watch(struct kt_timeline *timeline, struct kt_task *task)
{
	struct kutap_causes *causes = (struct kutap_causes *)timeline;

	if (task->is_watched || !kt_selection_has_thread(&causes->selection, task->thread))
		return;
	if (!kt_reserve(causes->watched, causes->watched_capacity, causes->watched_count + 1)) {
		timeline->out_of_memory = true;
		return;
	}
	task->is_watched = true;
	causes->watched[causes->watched_count++] =
		(struct kt_watched_thread){ task, .from_ns = INT64_MAX };
}

static bool is_delay(const struct kutap_causes *causes, const struct kt_task *task,
		     const struct kt_segment *segment)
{
	if (segment->flags & KT_SEGMENT_DELAY)
		return !(segment->flags & KT_SEGMENT_BENIGN);
	return segment->flags & KT_SEGMENT_ASLEEP &&
	       kt_futex_is_lock(&causes->explanation->locks, task->thread, segment->futex) &&
	       !(segment->flags & KT_SEGMENT_UNFINISHED);
}

static bool is_on_cpu(const struct kt_segment *segment)
{
	return !(segment->flags & KT_SEGMENT_ASLEEP) && segment->cause != KUTAP_CAUSE_CPU_WAIT &&
	       segment->cause != KUTAP_CAUSE_LOST &&
	       !(segment->flags & KT_SEGMENT_DELAY &&
		 (segment->cause == KUTAP_CAUSE_IRQ || segment->cause == KUTAP_CAUSE_SOFTIRQ));
}

/* Sums the segments from *done_ns on that end by to_ns, and moves that past the last that counted. */
static void sum_segments(struct kutap_causes *causes, struct kt_watched_thread *watched,
			 int64_t *done_ns, int64_t to_ns)
{
	struct kt_attribution *pass = &causes->pass;
	const struct kt_task *task = watched->task;
	const struct kt_history *history = &task->history;

	for (uint64_t i = kt_history_find(history, *done_ns); i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);
		int64_t from_ns = MAX(segment->start_ns, *done_ns);

		if (segment->end_ns > to_ns)
			break;
		if (is_on_cpu(segment))
			watched->cpu_ns += segment->end_ns - from_ns;
		if (is_delay(causes, task, segment)) {
			watched->from_ns = MIN(watched->from_ns, from_ns);
			kt_attribution_lend(pass);
			kt_attribute_own(pass, &watched->delays, task, segment, from_ns,
					 segment->end_ns);
		} else if (segment->flags & KT_SEGMENT_UNFINISHED) {
			/* Its end may yet show that it was a delay. */
			break;
		}
		*done_ns = segment->end_ns;
	}
}

static void sweep_thread(struct kutap_causes *causes, struct kt_watched_thread *watched,
			 int64_t to_ns, bool with_open_wait)
{
	struct kt_attribution *pass = &causes->pass;
	struct kt_task *task = watched->task;
	int64_t done_ns = MAX(task->summed_ns, causes->threads_from_ns);

	if (!with_open_wait && task->end_ns <= done_ns)
		return;
	if (with_open_wait)
		kt_timeline_peek(&pass->timeline, task->thread);
	pass->budget = causes->thread_budget;
	sum_segments(causes, watched, &done_ns, to_ns);
	causes->thread_budget = pass->budget;
	pass->timeline.out_of_memory |= pass->budget.out_of_memory;
	kt_timeline_undo_peeks(&pass->timeline);
	task->summed_ns = done_ns;
}

static void give_thread(struct kutap_causes *causes, const struct kt_watched_thread *watched,
			int64_t now_ns)
{
	struct kt_item item;

	kt_item_init(causes, &item, KUTAP_BREAKDOWN_THREAD,
		     &(struct kt_target){
			     watched->task->thread, MIN(watched->from_ns, causes->period_from_ns),
			     now_ns, .breakdown = watched->delays, .kind = KUTAP_STALL_FOUND });
	item.public.cpu_ns = watched->cpu_ns;
	item.public.flags = watched->task->served ? KUTAP_BREAKDOWN_SERVES : 0;
	kt_item_give(&item);
}

static void give_threads(struct kutap_causes *causes, int64_t now_ns, bool is_selected)
{
	size_t kept = 0;

	for (size_t i = 0; i < causes->watched_count; i++)
		sweep_thread(causes, &causes->watched[i], now_ns, true);
	for (size_t i = 0; i < causes->watched_count; i++) {
		struct kt_watched_thread *watched = &causes->watched[i];
		struct kt_task *task = watched->task;

		task->is_watched = watched->cpu_ns || watched->from_ns != INT64_MAX;
		if (task->is_watched && is_selected)
			give_thread(causes, watched, now_ns);
		else
			kt_breakdown_free(&watched->delays);
		if (task->is_watched)
			causes->watched[kept++] =
				(struct kt_watched_thread){ task, .from_ns = INT64_MAX };
	}
	causes->watched_count = kept;
}

/* Nothing leaves a request unread by choice, and long polls may be many. */
static int urgency(const struct kt_request *request)
{
	if (request->public.queued_ns > request->public.dur_ns / 2)
		return 3;
	return kt_repeats_itself(request) ? 0 : request->earlier_count ? 2 : 1;
}

static int most_urgent_first(const void *left, const void *right)
{
	const struct kt_request *a = left, *b = right;

	return KT_DESCENDING(urgency(a), urgency(b))
		       ?: KT_ASCENDING(a->public.start_ns, b->public.start_ns)
		       ?: KT_ASCENDING(a->public.id, b->public.id);
}

static void keep_most_urgent(struct open_requests *open)
{
	kt_sort(open->items, open->count, most_urgent_first);
	open->count = MIN(open->count, MAX_OPEN);
}

static int keep_open(const struct kt_request *request, void *context)
{
	struct open_requests *open = context;

	if (!kt_request_is_selected(request, &open->causes->selection))
		return 0;
	if (open->count == 2 * MAX_OPEN)
		keep_most_urgent(open);
	if (!kt_reserve(open->items, open->capacity, open->count + 1))
		return -ENOMEM;
	open->items[open->count++] =
		(struct kt_kept_request){ *request, *request->endpoint.socket };
	return 0;
}

static void note_given(const struct kt_item *item)
{
	struct kt_connection *connection = (struct kt_connection *)item->slow.connection;

	connection->given_ns = item->target.to_ns;
	connection->given_held_ns = item->slow.earlier_held_ns + item->held_ns;
}

static void give_open_requests(struct kutap_causes *causes, int64_t now_ns)
{
	struct open_requests open = { causes };
	int err = kt_requests_visit_overdue(kt_pass_requests(&causes->pass.timeline.pass), now_ns,
					    causes->options.min_open_ns, keep_open, &open);
	struct kt_item item;

	causes->result = causes->result ?: err;
	keep_most_urgent(&open);
	for (size_t i = 0; i < open.count; i++) {
		if (!kt_item_init_request(causes, &item, KUTAP_BREAKDOWN_OPEN_REQUEST,
					  kt_kept_request_get(&open.items[i])))
			break;
		kt_item_follow(&item);
		kt_item_give(&item);
		if (causes->options.flags & KUTAP_CAUSES_ONCE && item.public.share_count &&
		    !(item.public.flags & KUTAP_BREAKDOWN_PROVISIONAL) &&
		    item.slow.connection != causes->stand_in)
			note_given(&item);
	}
	free(open.items);
}

/* Since the last call. */
static struct kutap_cpu_use take_cpu_use(struct kutap_causes *causes, uint32_t id, int64_t dur_ns)
{
	const struct kt_timeline_cpu *cpu = &causes->pass.timeline.cpus[id];
	struct kt_cpu_times *then = &causes->cpu_times[id], now = cpu->times;
	struct kutap_cpu_use use = { .cpu = id };

	use.idle_ns = MIN(now.idle_ns - then->idle_ns, dur_ns);
	use.busy_ns = MIN(now.busy_ns - then->busy_ns, dur_ns - use.idle_ns);
	use.lost_ns = dur_ns - use.idle_ns - use.busy_ns;
	use.interrupt_ns = MIN(now.interrupt_ns - then->interrupt_ns, use.busy_ns);
	use.steal_ns = MIN(now.steal_ns - then->steal_ns, dur_ns);
	*then = now;
	return use;
}

static int give_period(struct kutap_causes *causes, int64_t now_ns, bool is_selected)
{
	const struct kt_timeline *timeline = &causes->pass.timeline;
	const struct kutap_info *info = &timeline->trace->info;
	struct kutap_cpu_use *uses = calloc(info->cpu_count + 1, sizeof(*uses));
	const struct kutap_cpu_use **pointers = calloc(info->cpu_count + 1, sizeof(void *));
	struct kutap_period period = {
		.start_ns = causes->period_from_ns,
		.dur_ns = now_ns - causes->period_from_ns,
		.cpus = pointers,
		.lost_events = timeline->lost_events - causes->lost_events,
	};
	int result = uses && pointers ? 0 : -ENOMEM;
	double busy_ns = 0;

	for (size_t i = 0; !result && i < info->cpu_count && info->cpus[i] < timeline->cpu_count;
	     i++) {
		uses[i] = take_cpu_use(causes, info->cpus[i], period.dur_ns);
		pointers[period.cpu_count++] = &uses[i];
		busy_ns += (double)uses[i].busy_ns;
	}
	causes->explanation->is_saturated =
		busy_ns >= SATURATED_SHARE * (double)period.dur_ns * (double)period.cpu_count;
	if (!result && !causes->result && is_selected && causes->options.on_period)
		result = causes->options.on_period(&period, causes->options.context);
	free(pointers);
	free(uses);
	if (result < 0 && !causes->result)
		causes->result = result;
	return MAX(result, 0);
}

static void begin_period(struct kutap_causes *causes, int64_t now_ns)
{
	const struct kt_selection *selection = &causes->selection;
	int64_t period_ns = causes->options.period_ns;
	int64_t edge_ns = now_ns < selection->from_ns ? selection->from_ns : selection->to_ns;

	causes->period_from_ns = now_ns;
	causes->period_to_ns = (now_ns / period_ns + 1) * period_ns;
	/* So that a period lies within the window, or outside it. */
	if (now_ns < edge_ns)
		causes->period_to_ns = MIN(causes->period_to_ns, edge_ns);
	causes->lost_events = causes->pass.timeline.lost_events;
	causes->thread_budget = (struct kt_budget){ THREAD_BYTES, THREAD_ENTRIES };
}

void kt_periods_begin(struct kutap_causes *causes, int64_t now_ns)
{
	struct kt_timeline *timeline = &causes->pass.timeline;
	const struct kt_listed_threads *list = &timeline->trace->listed;

	causes->cpu_times = calloc(timeline->cpu_count + 1, sizeof(*causes->cpu_times));
	if (!causes->cpu_times) {
		causes->result = causes->result ?: -ENOMEM;
		return;
	}
	for (size_t i = 0; i < timeline->cpu_count; i++)
		causes->cpu_times[i] = timeline->cpus[i].times;
	causes->threads_from_ns = now_ns;
	begin_period(causes, now_ns);
	/* A thread that hangs from before the start has no event to be noticed by. */
	for (size_t i = 0; causes->is_live && timeline->on_segment && i < list->capacity; i++) {
		const struct kt_listed_thread *listed = &list->threads[i];
		struct kt_task *task = listed->thread && kt_is_blocked(listed->state)
					       ? kt_timeline_get_task(timeline, listed->thread)
					       : NULL;

		if (task)
			kt_periods_watch(timeline, task);
	}
}

int kt_periods_run(struct kutap_causes *causes, int64_t now_ns, bool is_last)
{
	const struct kt_selection *selection = &causes->selection;
	bool is_selected = now_ns > selection->from_ns &&
			   causes->period_to_ns > selection->from_ns &&
			   causes->period_from_ns < selection->to_ns;
	int pause;

	if (now_ns >= causes->next_sweep_ns) {
		causes->next_sweep_ns = now_ns + SWEEP_NS;
		for (size_t i = 0; i < causes->watched_count; i++)
			sweep_thread(causes, &causes->watched[i], now_ns - SWEEP_NS / 2, false);
	}
	if (now_ns <= causes->period_from_ns || (now_ns < causes->period_to_ns && !is_last))
		return 0;
	if (!is_last && is_selected && kt_causes_wants(causes, KUTAP_BREAKDOWN_OPEN_REQUEST))
		give_open_requests(causes, now_ns);
	give_threads(causes, now_ns, is_selected);
	pause = give_period(causes, now_ns, is_selected);
	kt_timeline_forget_dead(&causes->pass.timeline, now_ns);
	begin_period(causes, now_ns);
	return pause;
}

int64_t kt_periods_next_ns(const struct kutap_causes *causes)
{
	if (causes->period_from_ns == KT_NEVER)
		return causes->pass.timeline.trace->listed.begin_ns;
	if (kt_causes_wants(causes, KUTAP_BREAKDOWN_THREAD))
		return MIN(causes->period_to_ns, causes->next_sweep_ns);
	return causes->period_to_ns;
}

void kt_periods_free(struct kutap_causes *causes)
{
	for (size_t i = 0; i < causes->watched_count; i++)
		kt_breakdown_free(&causes->watched[i].delays);
	free(causes->watched);
	free(causes->cpu_times);
}

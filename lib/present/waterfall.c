// SPDX-License-Identifier: MIT
#include "present/waterfall.h"

#include <errno.h>
#include <kutap/containers.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define MAX_ROWS 10
/* Less than 1/N of the time is only a sliver. A service that took no more gets no row. */
#define SLIVER_SHARE 25
/* A thread must take more, unless it leads to the root cause. */
#define THREAD_SHARE 10
#define USUAL_THREAD_SHARE 3
/* Bars with one label are joined across gaps of less than 1/N of the time. */
#define JOINED_SHARE 500
#define NONE SIZE_MAX

/* A row, before it is known whether it will be shown. */
struct lane {
	size_t parent;
	const char *service; /* NULL for a thread's lane */
	const struct kutap_path_step *longest;
	int64_t dur_ns;
	size_t step_count;
	bool has_root_cause;
	bool is_required;
	bool is_shown;
};

struct builder {
	struct kt_waterfall *waterfall;
	const struct kutap_trace *trace;
	const struct kutap_path *path;
	const struct kutap_path_step *root_cause; /* NULL if none is to be marked */
	struct lane *lanes;
	size_t lane_count;
	size_t *lane_of_step;
	bool is_usual;
	bool out_of_memory;
};

const char *kt_bar_meaning(enum kt_bar_kind kind)
{
	static const char *const meanings[KT_BAR_KINDS] = {
		[KT_BAR_RUNNING] = "running",	  [KT_BAR_WAITING] = "waiting",
		[KT_BAR_UNREAD] = "not yet read", [KT_BAR_NO_CPU] = "kept off a CPU",
		[KT_BAR_NOT_KNOWN] = "not known", [KT_BAR_CAUSE] = "the cause",
	};

	return meanings[kind];
}

static __attribute__((format(printf, 2, 3))) char *own_text(struct builder *builder,
							    const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	builder->out_of_memory |= !text;
	return text;
}

static void classify(const struct kutap_path_step *step, struct kt_waterfall_bar *bar)
{
	static const struct {
		enum kt_bar_kind kind;
		const char *word;
	} causes[] = {
		[KUTAP_CAUSE_RUNNING] = { KT_BAR_RUNNING, "running" },
		[KUTAP_CAUSE_CPU_WAIT] = { KT_BAR_NO_CPU, "no CPU" },
		[KUTAP_CAUSE_THROTTLED] = { KT_BAR_NO_CPU, "throttled" },
		[KUTAP_CAUSE_IRQ] = { KT_BAR_NO_CPU, "interrupt" },
		[KUTAP_CAUSE_SOFTIRQ] = { KT_BAR_NO_CPU, "interrupt" },
		[KUTAP_CAUSE_FAULT] = { KT_BAR_RUNNING, "page faults" },
		[KUTAP_CAUSE_RECLAIM] = { KT_BAR_RUNNING, "reclaim" },
		[KUTAP_CAUSE_STEAL] = { KT_BAR_NO_CPU, "hypervisor" },
		[KUTAP_CAUSE_LOST] = { KT_BAR_NOT_KNOWN, "not known" },
		[KUTAP_CAUSE_DISK] = { KT_BAR_WAITING, "disk" },
		[KUTAP_CAUSE_NETWORK] = { KT_BAR_WAITING, "network" },
		[KUTAP_CAUSE_TIMER] = { KT_BAR_WAITING, "asleep" },
		[KUTAP_CAUSE_MEMORY] = { KT_BAR_WAITING, "memory" },
		[KUTAP_CAUSE_STOPPED] = { KT_BAR_WAITING, "stopped" },
	};

	bar->kind = KT_BAR_WAITING;
	bar->word = "waiting";
	if (step->stage >= KUTAP_STAGE_ACCEPT_QUEUE && step->stage <= KUTAP_STAGE_REPLY_UNREAD) {
		bar->kind = KT_BAR_UNREAD;
		bar->word = step->stage == KUTAP_STAGE_ACCEPT_QUEUE ? "not accepted" : "unread";
	} else if (!step->stage && step->cause < ARRAY_SIZE(causes) && causes[step->cause].word) {
		bar->kind = causes[step->cause].kind;
		bar->word = causes[step->cause].word;
	}
}

static bool lies_within(const struct builder *builder, size_t lane, size_t outer)
{
	while (lane != NONE && lane != outer)
		lane = builder->lanes[lane].parent;
	return lane == outer;
}

/*
 * All that a called service did is one lane, whichever of its threads did it. So is all that a thread
 * did, though a lock that is handed on leads to it by several ways.
 */
static size_t find_lane(struct builder *builder, const struct kutap_path_step *step,
			const struct kutap_path_step *within, size_t parent)
{
	const struct kutap_request *request = builder->path->stall->request;
	const char *service = NULL;

	if (!within && request && request->side == KUTAP_SIDE_SERVER)
		service = request->service;
	else if (within && *within->service &&
		 (within->stage == KUTAP_STAGE_REPLY || within->stage == KUTAP_STAGE_CONNECT))
		service = within->service;
	for (size_t i = 0; i < builder->lane_count; i++) {
		const struct lane *lane = &builder->lanes[i];

		if (!within ||
		    (service ? lane->service && lane->parent == parent &&
				       !strcmp(lane->service, service)
			     : !lane->service && !lies_within(builder, parent, i) &&
				       lane->longest->thread->index == step->thread->index))
			return i;
	}
	builder->lanes[builder->lane_count] = (struct lane){ parent, service, step };
	return builder->lane_count++;
}

static void assign_lanes(struct builder *builder)
{
	const struct kutap_path_step *const *steps = builder->path->steps;

	for (size_t i = 0; i < builder->path->step_count; i++) {
		size_t outer = i;
		struct lane *lane;

		while (outer && steps[outer]->depth >= steps[i]->depth)
			outer--;
		builder->lane_of_step[i] = i && steps[i]->depth
						   ? find_lane(builder, steps[i], steps[outer],
							       builder->lane_of_step[outer])
						   : find_lane(builder, steps[i], NULL, NONE);
		lane = &builder->lanes[builder->lane_of_step[i]];
		lane->step_count++;
		kt_add(&lane->dur_ns, steps[i]->dur_ns);
		if (steps[i]->dur_ns > lane->longest->dur_ns)
			lane->longest = steps[i];
		lane->has_root_cause |= steps[i] == builder->root_cause;
		lane->is_required = !builder->lane_of_step[i] || lane->has_root_cause;
	}
}

static bool is_visible(const struct builder *builder, const struct lane *lane)
{
	int thread_share = builder->is_usual ? USUAL_THREAD_SHARE : THREAD_SHARE;

	return lane->dur_ns >=
	       builder->waterfall->dur_ns / (lane->service ? SLIVER_SHARE : thread_share);
}

/* Shows the way to the root cause, and then the longest lanes whose parents are shown. */
static size_t choose_lanes(struct builder *builder)
{
	struct lane *lanes = builder->lanes;
	size_t count = 0;

	for (size_t i = builder->lane_count; i--;) {
		lanes[i].is_shown = lanes[i].is_required;
		count += lanes[i].is_shown;
		if (lanes[i].is_shown && lanes[i].parent != NONE)
			lanes[lanes[i].parent].is_required = true;
	}
	for (; count < MAX_ROWS; count++) {
		struct lane *best = NULL;

		for (size_t i = 1; i < builder->lane_count; i++)
			if (!lanes[i].is_shown && lanes[lanes[i].parent].is_shown &&
			    is_visible(builder, &lanes[i]) &&
			    (!best || lanes[i].dur_ns > best->dur_ns))
				best = &lanes[i];
		if (!best)
			break;
		best->is_shown = true;
	}
	return count;
}

/* Empty for NULL. */
static char *thread_text(struct builder *builder, const struct kutap_thread *thread)
{
	return thread ? own_text(builder, "%s/%u", thread->name, thread->tid)
		      : own_text(builder, "%s", "");
}

static void name_row(struct builder *builder, const struct lane *lane, struct kt_waterfall_row *row)
{
	const struct kutap_thread *thread = lane->longest->thread;
	const struct kutap_cgroup_names *names =
		kutap_trace_cgroup_names(builder->trace, thread->cgroup_id);
	bool is_contained = *names->container || *names->pod;
	char *owner;

	if (lane->service) {
		row->name = own_text(builder, "%s", lane->service);
		owner = thread->tid ? thread_text(builder, thread) : NULL;
	} else {
		row->name = thread->tid ? thread_text(builder, thread)
					: own_text(builder, "an unknown thread");
		owner = thread->pid != thread->tid ? own_text(builder, "thread of %s/%u",
							      thread->process_name, thread->pid)
						   : NULL;
	}
	row->detail = own_text(builder, "%s%s%s%s", owner ?: "", owner && is_contained ? " " : "",
			       is_contained ? "in " : "", is_contained ? names->name : "");
	free(owner);
}

static void choose_main_bar(const struct builder *builder, struct kt_waterfall_row *row)
{
	const struct kutap_path_step *const *steps = builder->path->steps;

	for (size_t i = 0; i < row->bar_count && !row->has_root_cause; i++) {
		const struct kutap_path_step *step = steps[row->bars[i].step];
		int64_t sum_ns = 0;
		size_t count = 0;

		for (size_t j = 0; j < row->bar_count; j++) {
			if (strcmp(steps[row->bars[j].step]->text, step->text) != 0)
				continue;
			kt_add(&sum_ns, row->bars[j].dur_ns);
			count++;
		}
		row->has_root_cause = step == builder->root_cause;
		if (!row->has_root_cause &&
		    (sum_ns < row->main_ns ||
		     (sum_ns == row->main_ns && step->dur_ns <= row->bars[row->main_bar].dur_ns)))
			continue;
		row->main_bar = i;
		row->main_count = count;
		/* A step may hold moments of other things, and the figure must be the verdict's. */
		row->main_ns =
			row->has_root_cause ? builder->path->stall->root_cause->dur_ns : sum_ns;
	}
	for (size_t i = 0; i < row->bar_count; i++)
		row->bars[i].is_like_main = !strcmp(steps[row->bars[i].step]->text,
						    steps[row->bars[row->main_bar].step]->text);
}

/* A wait that times out and is retried is one bar. Returns whether the step extended one. */
static bool extend_bar(struct builder *builder, struct kt_waterfall_row *row, size_t index)
{
	const struct kutap_path_step *const *steps = builder->path->steps;
	const struct kutap_path_step *step = steps[index];
	int64_t start_ns = step->start_ns - builder->waterfall->start_ns;

	for (size_t i = row->bar_count; i--;) {
		struct kt_waterfall_bar *bar = &row->bars[i];

		if (start_ns - bar->start_ns - bar->dur_ns >
		    builder->waterfall->dur_ns / JOINED_SHARE)
			break;
		if (strcmp(steps[bar->step]->text, step->text) != 0)
			continue;
		/* Brief steps must not swallow what lies between them. */
		if (MIN(bar->dur_ns, step->dur_ns) < builder->waterfall->dur_ns / SLIVER_SHARE)
			break;
		while (row->bar_count > i + 1) {
			if (steps[row->bars[row->bar_count - 1].step] == builder->root_cause)
				return false;
			free(row->bars[--row->bar_count].label);
		}
		bar->dur_ns = start_ns + step->dur_ns - bar->start_ns;
		if (step == builder->root_cause) {
			bar->step = index;
			bar->kind = KT_BAR_CAUSE;
		}
		return true;
	}
	return false;
}

/* A wait for the same disk belongs to the cause too, whichever thread it was. */
static bool is_of_cause(const struct builder *builder, const struct lane *lane,
			const struct kutap_path_step *step)
{
	const struct kutap_path_step *root = builder->root_cause;

	if (!root ||
	    (!lane->has_root_cause && step->dur_ns < builder->waterfall->dur_ns / SLIVER_SHARE))
		return false;
	return step == root || step->flags & KUTAP_PATH_ROOT_CAUSE ||
	       (step->cause == KUTAP_CAUSE_DISK && root->cause == KUTAP_CAUSE_DISK &&
		step->resource && step->resource == root->resource);
}

static void add_bars(struct builder *builder, size_t lane, struct kt_waterfall_row *row)
{
	row->bars = calloc(builder->lanes[lane].step_count, sizeof(*row->bars));
	if (!row->bars) {
		builder->out_of_memory = true;
		return;
	}
	for (size_t i = 0; i < builder->path->step_count; i++) {
		const struct kutap_path_step *step = builder->path->steps[i];
		struct kt_waterfall_bar *bar;

		if (builder->lane_of_step[i] != lane || extend_bar(builder, row, i))
			continue;
		bar = &row->bars[row->bar_count++];
		bar->start_ns = step->start_ns - builder->waterfall->start_ns;
		bar->dur_ns = step->dur_ns;
		bar->label = own_text(builder, "%s%s",
				      step->flags & KUTAP_PATH_MIXED ? "mostly " : "", step->text);
		bar->step = i;
		classify(step, bar);
		if (is_of_cause(builder, &builder->lanes[lane], step))
			bar->kind = KT_BAR_CAUSE;
	}
	choose_main_bar(builder, row);
}

static void add_rows(struct builder *builder, size_t lane, size_t parent_row, unsigned int depth)
{
	size_t index = builder->waterfall->row_count++;
	struct kt_waterfall_row *row = &builder->waterfall->rows[index];

	row->parent = parent_row;
	row->depth = depth;
	name_row(builder, &builder->lanes[lane], row);
	add_bars(builder, lane, row);
	for (size_t i = lane + 1; i < builder->lane_count; i++)
		if (builder->lanes[i].parent == lane && builder->lanes[i].is_shown)
			add_rows(builder, i, index, depth + 1);
}

static void name_culprit(struct builder *builder)
{
	const struct kutap_stall *stall = builder->path->stall;
	const struct kutap_part *root = builder->root_cause ? stall->root_cause : NULL;
	const struct kutap_thread *culprit = root ? stall->culprit : NULL;
	bool is_anothers = culprit && *root->code && culprit->index != root->thread->index;

	builder->waterfall->culprit = thread_text(builder, culprit);
	builder->waterfall->code = own_text(builder, "%s", root ? root->code : "");
	builder->waterfall->code_thread = thread_text(builder, is_anothers ? root->thread : NULL);
}

int kt_waterfall_build(struct kt_waterfall *waterfall, const struct kutap_trace *trace,
		       const struct kutap_path *path, bool marks_cause)
{
	const struct kutap_stall *stall = path->stall;
	struct builder builder = {
		waterfall,
		trace,
		path,
		marks_cause && stall->root_cause ? path->root_cause : NULL,
		.is_usual = !marks_cause,
		.lanes = calloc(path->step_count + 1, sizeof(struct lane)),
		.lane_of_step = calloc(path->step_count + 1, sizeof(size_t)),
	};

	*waterfall = (struct kt_waterfall){ stall->start_ns, stall->dur_ns };
	builder.out_of_memory = !builder.lanes || !builder.lane_of_step;
	if (!builder.out_of_memory && path->step_count) {
		assign_lanes(&builder);
		waterfall->rows = calloc(choose_lanes(&builder) + 1, sizeof(*waterfall->rows));
		builder.out_of_memory = !waterfall->rows;
		if (waterfall->rows && builder.lanes[0].longest)
			add_rows(&builder, 0, 0, 0);
	}
	name_culprit(&builder);
	free(builder.lanes);
	free(builder.lane_of_step);
	return builder.out_of_memory ? -ENOMEM : 0;
}

void kt_waterfall_free(struct kt_waterfall *waterfall)
{
	for (size_t i = 0; i < waterfall->row_count; i++) {
		struct kt_waterfall_row *row = &waterfall->rows[i];

		for (size_t j = 0; j < row->bar_count; j++)
			free(row->bars[j].label);
		free(row->bars);
		free(row->name);
		free(row->detail);
	}
	free(waterfall->rows);
	free(waterfall->culprit);
	free(waterfall->code);
	free(waterfall->code_thread);
	*waterfall = (struct kt_waterfall){ 0 };
}

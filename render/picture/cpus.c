// SPDX-License-Identifier: MIT
/* The CPUs' rows. This is the only pass that an overview of a huge trace needs. */
#include "picture/picture.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "picture/words.h"

#define MAX_FULL_ROWS 16
#define MAX_COMPACT_ROWS 48
#define MAX_HEAT_ROWS 512
#define HEAT_CELL_COLUMNS 4
#define MIN_OWNED_SHARE 0.1
#define MIN_LEAD 0.15

static bool is_selected(const struct kutap_selection *selection, uint32_t cpu)
{
	for (size_t i = 0; i < selection->cpu_count; i++)
		if (selection->cpus[i] == cpu)
			return true;
	return !selection->cpu_count;
}

static struct kr_row *add_row(struct kr_panel *panel, uint32_t cpu)
{
	struct kr_row *row = kr_row_new(panel, KUTAP_LAYER_CPUS);

	if (!row)
		return NULL;
	row->key = cpu;
	snprintf(row->name, sizeof(row->name), "CPU %u", cpu);
	if (panel->cpu_style == CPUS_HEAT)
		row->lanes[0].ruler = &panel->heat_ruler;
	if (panel->cpu_style != CPUS_FULL)
		return row;
	row->owners = calloc(panel->ruler.columns, sizeof(*row->owners));
	return row->owners ? row : NULL;
}

int kr_add_cpu_rows(struct kr_panel *panel)
{
	const struct kutap_selection *selection = &panel->picture->selection;
	const struct kutap_info *info = panel->info;
	uint32_t count = 0, cpus_in_a_row;
	struct kr_row *row = NULL;

	for (uint32_t i = 0; i < info->cpu_count; i++)
		count += is_selected(selection, info->cpus[i]);
	if (!count)
		return 0;
	panel->cpu_style = count <= MAX_FULL_ROWS      ? CPUS_FULL
			   : count <= MAX_COMPACT_ROWS ? CPUS_COMPACT
						       : CPUS_HEAT;
	cpus_in_a_row = (count + MAX_HEAT_ROWS - 1) / MAX_HEAT_ROWS;
	kr_ruler_init(&panel->heat_ruler, panel->ruler.from_ns, panel->ruler.to_ns,
		      panel->ruler.columns / HEAT_CELL_COLUMNS);
	panel->row_of_cpu = calloc((size_t)info->cpus[info->cpu_count - 1] + 1, sizeof(void *));
	if (!panel->row_of_cpu)
		return -ENOMEM;
	panel->cpu_limit = info->cpus[info->cpu_count - 1] + 1;
	for (uint32_t i = 0; i < info->cpu_count; i++) {
		if (!is_selected(selection, info->cpus[i]))
			continue;
		if (!row || row->cpu_count == cpus_in_a_row)
			row = add_row(panel, info->cpus[i]);
		if (!row)
			return -ENOMEM;
		row->cpu_count++;
		panel->row_of_cpu[info->cpus[i]] = row;
	}
	return 0;
}

static int select_thread(const struct kutap_span *span, void *context)
{
	struct kr_thread_state *state = kr_thread_state(context, span->thread);

	if (!state)
		return -ENOMEM;
	state->selected = true;
	return 0;
}

/* The other threads must still be read, or their time would look idle. This finds the selected. */
int kr_find_selected_threads(struct kr_panel *panel, struct kutap_error *error)
{
	struct kutap_selection selection = panel->picture->selection;
	struct kutap_cursor_options options = { .selection = &selection };

	if (!kr_panel_window(panel, &selection))
		return 0;
	if (kr_panel_is_cheap(panel))
		options.flags = KUTAP_CURSOR_WHOLE_TRACE;
	return kr_visit(panel, options, NULL, select_thread, panel, error);
}

static void flush_slice(struct kr_row *row)
{
	struct kr_sums *sums = &row->sums;
	struct kutap_span slice = { sums->from_ns, sums->slice_ns, .thread = sums->thread };

	if (row->owners && sums->slice_ns && sums->thread->tid)
		kr_owners_vote(row->owners, row->lanes[0].ruler, &slice);
	sums->slice_ns = 0;
}

static int flush_sums(struct kr_row *row)
{
	struct kr_lane *lane = &row->lanes[0];
	struct kr_sums *sums = &row->sums;

	flush_slice(row);
	for (int cls = 0; cls < CLASS_COUNT; cls++) {
		double share = (double)sums->ns[cls] * lane->ruler->columns_per_ns;

		if (sums->ns[cls] && kr_lane_add_share(lane, sums->column, share, cls))
			return -ENOMEM;
		sums->ns[cls] = 0;
	}
	return 0;
}

/* Adds a span that leaves the column being summed, and starts on the column where it ends. */
static int cross_columns(struct kr_row *row, const struct kutap_span *span,
			 enum kr_colour_class cls)
{
	const struct kr_ruler *ruler = row->lanes[0].ruler;
	struct kr_sums *sums = &row->sums;
	int result = flush_sums(row);

	sums->column =
		(int)fmin(kr_ruler_x(ruler, span->start_ns + span->dur_ns), ruler->columns - 1);
	sums->from_ns = ruler->from_ns + (int64_t)ceil(sums->column / ruler->columns_per_ns);
	sums->to_ns = ruler->from_ns + (int64_t)((sums->column + 1) / ruler->columns_per_ns);
	if (row->owners && span->thread->tid)
		kr_owners_vote(row->owners, ruler, span);
	return result ? result : kr_lane_add(&row->lanes[0], span, cls);
}

static int add_span(const struct kutap_span *span, void *context)
{
	struct kr_panel *panel = context;
	struct kr_row *row = kr_cpu_row(panel, span->cpu);
	struct kr_sums *sums;
	enum kr_colour_class cls;

	if (!row) {
		panel->span_count++;
		return 0;
	}
	sums = &row->sums;
	sums->span_count++;
	cls = kr_span_class(panel, span);
	if (span->flags & KUTAP_FLAG_ESTIMATED)
		sums->estimated_ns += span->dur_ns;
	if (panel->picture->highlights && cls < CLASS_MUTED) {
		panel->picture->highlighted_spans++;
		panel->picture->highlighted_ns += span->dur_ns;
	}
	if (span->start_ns < sums->from_ns || span->start_ns + span->dur_ns > sums->to_ns)
		return cross_columns(row, span, cls);
	if (span->thread != sums->thread) {
		flush_slice(row);
		sums->thread = span->thread;
	}
	sums->slice_ns += span->dur_ns;
	sums->ns[cls] += span->dur_ns;
	return 0;
}

/* Beside a longer trace, the window reaches past this one's ends. */
static int hatch_outside(const struct kr_panel *panel, struct kr_row *row)
{
	const struct kr_ruler *ruler = row->lanes[0].ruler;
	double start = kr_ruler_x(ruler, 0), end = kr_ruler_x(ruler, panel->info->duration_ns);

	for (uint32_t i = 0; i < row->cpu_count; i++)
		if (kr_lane_fill(row->lanes, 0, start, CLASS_UNRECORDED) ||
		    kr_lane_fill(row->lanes, end, ruler->columns, CLASS_UNRECORDED))
			return -ENOMEM;
	return 0;
}

/* Names a thread only where it ran for enough of the column, or it would seem to own the CPU. */
static void filter_owners(struct kr_row *row)
{
	static const struct kutap_thread many_threads = { .name = KR_PHRASE_MANY_THREADS };
	const struct kr_lane *lane = &row->lanes[0];

	for (int column = 0; row->owners && column < lane->ruler->columns; column++) {
		double busy = 0;

		for (int cls = 0; cls <= CLASS_LAST_RUNNING; cls++)
			busy += lane->shares[cls] ? lane->shares[cls][column] : 0;
		if (busy < MIN_OWNED_SHARE)
			row->owners[column].thread = NULL;
		else if (row->owners[column].thread && row->owners[column].lead < busy * MIN_LEAD)
			row->owners[column].thread = &many_threads;
	}
}

/* Whether add_span() changes only a row that the span's CPU has to itself. */
static bool rows_are_independent(const struct kr_panel *panel)
{
	return !panel->picture->selects_threads && !panel->picture->highlights &&
	       panel->groups[KUTAP_LAYER_CPUS].count == panel->info->cpu_count;
}

int kr_read_cpus(struct kr_panel *panel, struct kutap_error *error)
{
	const struct kr_group *group = &panel->groups[KUTAP_LAYER_CPUS];
	struct kr_row *all = &panel->all_cpus;
	struct kutap_selection window = { 0 };
	struct kutap_cursor_options options = { .selection = &window,
						.flags = KUTAP_CURSOR_ANY_ORDER };
	int result = kr_add_cpu_rows(panel);

	if (!result && panel->picture->selects_threads)
		result = kr_find_selected_threads(panel, error);
	if (!result && kr_panel_window(panel, &window))
		result = rows_are_independent(panel)
				 ? kutap_trace_visit_cpus(panel->trace, &window, add_span, panel,
							  error)
				 : kr_visit(panel, options, NULL, add_span, panel, error);
	snprintf(all->name, sizeof(all->name), KR_PHRASE_ALL_CPUS);
	all->lanes[0].ruler = &panel->ruler;
	all->lane_count = 1;
	for (size_t i = 0; i < group->count && !result; i++) {
		all->cpu_count += group->rows[i]->cpu_count;
		panel->span_count += group->rows[i]->sums.span_count;
		panel->estimated_ns += group->rows[i]->sums.estimated_ns;
		result = flush_sums(group->rows[i]) ?: hatch_outside(panel, group->rows[i]);
		filter_owners(group->rows[i]);
		if (!result)
			result = kr_lane_merge(&all->lanes[0], &group->rows[i]->lanes[0]);
	}
	return result;
}

// SPDX-License-Identifier: MIT
/* Decides what matters in the window: which threads and RPCs get rows, and which overlays fit. */
#include "picture/picture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "picture/words.h"

#define DEFAULT_THREAD_ROWS 12
#define SELECTED_THREAD_ROWS 32
#define DEFAULT_RPC_ROWS 8
#define RPC_SLOTS 4096
/* If rows are scarce, a thread with less than this share of the top weight gets none. */
#define NEGLIGIBLE_SHARE 0.002

struct rpc {
	uint64_t id;
	int64_t first_ns;
	int64_t last_ns; /* not above first_ns until it has a span in the window */
	char method[48];
};

struct chooser {
	struct kr_panel *panel;
	uint64_t instants[KR_LAYER_COUNT];
	struct rpc rpcs[RPC_SLOTS]; /* by id; a new RPC evicts the one in its slot */
};

struct candidate {
	const struct kutap_thread *thread;
	double weight;
};

static size_t rpc_row_limit(const struct kr_panel *panel)
{
	return panel->picture->options.max_rows ?: DEFAULT_RPC_ROWS;
}

/* Gives the RPC a row if it is among the longest so far. */
static int evict_rpc(struct kr_panel *panel, const struct rpc *rpc)
{
	struct kr_group *group = &panel->groups[KUTAP_LAYER_RPCS];
	double weight = (double)(rpc->last_ns - rpc->first_ns);
	struct kr_row *row = NULL;

	if (weight <= 0)
		return 0;
	for (size_t i = 0; i < group->count; i++) {
		if (group->rows[i]->key == rpc->id) {
			group->rows[i]->weight += weight;
			return 0;
		}
		if (!row || group->rows[i]->weight < row->weight)
			row = group->rows[i];
	}
	if (!row || group->count < rpc_row_limit(panel))
		row = kr_row_new(panel, KUTAP_LAYER_RPCS);
	else
		group->left_out++;
	if (!row)
		return -ENOMEM;
	if (weight > row->weight) {
		row->key = rpc->id;
		row->weight = weight;
		snprintf(row->name, sizeof(row->name), "%s #%" PRIu64,
			 *rpc->method ? rpc->method : "RPC", rpc->id);
	}
	return 0;
}

static struct rpc *find_rpc(struct chooser *chooser, uint64_t id)
{
	struct rpc *rpc = &chooser->rpcs[(id * UINT64_C(0x9e3779b97f4a7c15) >> 40) % RPC_SLOTS];

	if (rpc->id == id)
		return rpc;
	if (evict_rpc(chooser->panel, rpc))
		return NULL;
	*rpc = (struct rpc){ .id = id };
	return rpc;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct chooser *chooser = context;

	if (event->type == KUTAP_EVENT_RPC && event->detail && *event->name &&
	    kr_shows(chooser->panel, KUTAP_LAYER_RPCS)) {
		struct rpc *rpc = find_rpc(chooser, event->detail);

		if (!rpc)
			return -ENOMEM;
		snprintf(rpc->method, sizeof(rpc->method), "%s", event->name);
	}
	if (kr_shows_instant(chooser->panel, event))
		chooser->instants[kr_event_layer(event)]++;
	return 0;
}

/* Softirqs are the own work of the kernel threads that run them. */
static bool is_interruption(const struct kutap_span *span)
{
	return span->kind == KUTAP_SPAN_IRQ ||
	       (span->kind == KUTAP_SPAN_SOFTIRQ && !(span->thread->flags & KUTAP_THREAD_KERNEL));
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct chooser *chooser = context;
	struct kr_panel *panel = chooser->panel;
	int64_t overlap_ns = kr_ruler_overlap_ns(&panel->ruler, span);
	bool waits = span->kind == KUTAP_SPAN_WAIT;
	struct kr_thread_state *state;
	struct rpc *rpc;

	if (!overlap_ns || !span->thread->index)
		return 0;
	state = kr_thread_state(panel, span->thread);
	if (!state)
		return -ENOMEM;
	state->thread = span->thread;
	if (waits && span->code == KUTAP_WAIT_CPU)
		state->queued_ns += overlap_ns;
	if (!waits && !is_interruption(span))
		state->own_ns += overlap_ns;
	if (!waits && kr_cpu_row(panel, span->cpu)) {
		state->ran_ns += overlap_ns;
		if (panel->picture->highlights && kr_span_class(panel, span) != CLASS_MUTED)
			state->highlighted_ns += overlap_ns;
	}
	if (!span->rpc_id || !kr_shows(panel, KUTAP_LAYER_RPCS) ||
	    (panel->picture->selects_threads && !state->selected))
		return 0;
	rpc = find_rpc(chooser, span->rpc_id);
	if (!rpc)
		return -ENOMEM;
	if (rpc->last_ns <= rpc->first_ns || span->start_ns < rpc->first_ns)
		rpc->first_ns = span->start_ns;
	rpc->last_ns = MAX(rpc->last_ns, span->start_ns + span->dur_ns);
	return 0;
}

/* Zero for a thread that should have no row. */
static double thread_weight(const struct kr_panel *panel, const struct kr_thread_state *state)
{
	const struct kutap_picture *picture = panel->picture;
	const struct kutap_firing *firing = panel->info->firing;
	double window_ns = (double)(panel->ruler.to_ns - panel->ruler.from_ns);
	double weight = (double)state->ran_ns + (double)state->queued_ns;

	if (!state->thread)
		return 0;
	for (size_t i = 0; i < picture->options.row_tid_count; i++)
		if (picture->options.row_tids[i] == state->thread->tid)
			return (double)(picture->options.row_tid_count - i);
	if (picture->options.row_tid_count || (picture->selects_threads && !state->selected))
		return 0;
	if (firing && firing->tid == state->thread->tid)
		return 4 * window_ns;
	if (state->highlighted_ns)
		return window_ns + (double)state->highlighted_ns;
	if (picture->selects_threads)
		return weight + 1;
	return picture->selection.cpu_count && !state->ran_ns ? 0 : weight;
}

static int heavier_first(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;

	if (left->weight != right->weight)
		return left->weight > right->weight ? -1 : 1;
	return left->thread->index < right->thread->index ? -1 : 1;
}

static size_t thread_row_count(const struct kr_panel *panel, const struct candidate *candidates,
			       size_t count)
{
	const struct kutap_picture *picture = panel->picture;
	size_t limit = picture->options.max_rows;

	if (!limit && picture->options.row_tid_count)
		limit = picture->options.row_tid_count + SELECTED_THREAD_ROWS;
	if (!limit && picture->selects_threads)
		limit = SELECTED_THREAD_ROWS;
	if (limit)
		return MIN(count, limit);
	limit = picture->panel_count > 1 ? DEFAULT_THREAD_ROWS / 2 : DEFAULT_THREAD_ROWS;
	if (count <= limit)
		return count;
	while (!picture->highlights && !panel->info->firing &&
	       candidates[limit - 1].weight < candidates[0].weight * NEGLIGIBLE_SHARE)
		limit--;
	return limit;
}

static int add_thread_row(struct kr_panel *panel, const struct kutap_thread *thread)
{
	struct kr_row *row = kr_row_new(panel, KUTAP_LAYER_THREADS);

	if (!row)
		return -ENOMEM;
	row->thread = thread;
	snprintf(row->name, sizeof(row->name), "%s", thread->name);
	panel->threads[thread->index].row = row;
	return 0;
}

/* The heaviest thread comes first, and brings the others of its process with it. */
static int add_thread_rows(struct kr_panel *panel)
{
	struct candidate *candidates = calloc(panel->thread_count + 1, sizeof(*candidates));
	size_t count = 0, shown;
	int result = 0;

	if (!candidates)
		return -ENOMEM;
	for (size_t i = 0; i < panel->thread_count; i++) {
		double weight = thread_weight(panel, &panel->threads[i]);

		if (weight > 0)
			candidates[count++] =
				(struct candidate){ panel->threads[i].thread, weight };
	}
	qsort(candidates, count, sizeof(*candidates), heavier_first);
	shown = thread_row_count(panel, candidates, count);
	panel->groups[KUTAP_LAYER_THREADS].left_out = count - shown;
	for (size_t i = 0; i < shown; i++) {
		for (size_t j = i; j < shown && !result; j++) {
			const struct kutap_thread *thread = candidates[j].thread;

			if (thread->pid == candidates[i].thread->pid &&
			    !panel->threads[thread->index].row)
				result = add_thread_row(panel, thread);
		}
	}
	free(candidates);
	return result;
}

static void hide_if_dense(const struct chooser *chooser, enum kutap_layer layer, int columns_each,
			  const char *what)
{
	struct kr_panel *panel = chooser->panel;
	uint64_t count = chooser->instants[layer];
	bool asked = panel->picture->options.show_layers & KUTAP_BIT(layer);

	if (asked ? layer != KUTAP_LAYER_WAKEUPS || count <= KR_MAX_ARROWS
		  : count <= (uint64_t)(panel->ruler.columns / columns_each))
		return;
	panel->layers &= ~KUTAP_BIT(layer);
	kr_note(panel, false,
		"%s %s are too many to draw. Zoom in with --from and --to to see them.",
		COUNT_TEXT(count), what);
}

int kr_choose_rows(struct kr_panel *panel, struct kutap_error *error)
{
	struct chooser *chooser = calloc(1, sizeof(*chooser));
	int result;

	if (!chooser)
		return -ENOMEM;
	chooser->panel = panel;
	result = kr_panel_visit(panel, 0, take_event, take_span, chooser, error);
	for (size_t i = 0; i < RPC_SLOTS && !result; i++)
		result = evict_rpc(panel, &chooser->rpcs[i]);
	kr_group_keep_heaviest(&panel->groups[KUTAP_LAYER_RPCS], rpc_row_limit(panel));
	if (!result && kr_shows(panel, KUTAP_LAYER_THREADS))
		result = add_thread_rows(panel);
	hide_if_dense(chooser, KUTAP_LAYER_WAKEUPS, 24, "wakeups");
	hide_if_dense(chooser, KUTAP_LAYER_SAMPLES, 24, "PC samples");
	hide_if_dense(chooser, KUTAP_LAYER_PACKETS, 4, "packets and messages");
	free(chooser);
	return result;
}

// SPDX-License-Identifier: MIT
/*
 * A thread that is parked for want of work sleeps on a futex, just as one that waits for a lock does.
 * Only an explanation can tell them apart, so a sleep is drawn as a lock wait only if one says so.
 */
#include <errno.h>
#include <kutap/analysis.h>
#include <string.h>

#include "picture/picture.h"

/* In a short window, a wait of 1/N of it is worth telling apart. */
#define VISIBLE_SHARE 20
#define DEFAULT_MIN_DELAY_NS (10 * NS_PER_MS)
#define MAX_STALLS 32
/* An explanation also reads this much around its window. */
#define MARGINS_NS (2 * NS_PER_S)

/* A thread keeps its first stretch, which is that of its worst stall. */
static int set_stretch(struct kr_panel *panel, const struct kutap_thread *thread, int64_t from_ns,
		       int64_t to_ns)
{
	struct kr_thread_state *state = kr_thread_state(panel, thread);

	if (!state)
		return -ENOMEM;
	if (!state->lock_to_ns) {
		state->lock_from_ns = from_ns;
		state->lock_to_ns = to_ns;
	}
	return 0;
}

static bool is_lock_wait(const struct kutap_part *part)
{
	return part->cause == KUTAP_CAUSE_LOCK && part->flags & KUTAP_PART_DELAY;
}

static int add_part(struct kr_panel *panel, const struct kutap_part *part)
{
	int result = is_lock_wait(part)
			     ? set_stretch(panel, part->thread, part->from_ns, part->to_ns)
			     : 0;

	for (size_t i = 0; i < part->hop_count && !result; i++)
		result = add_part(panel, part->hops[i]);
	return result;
}

int kr_add_lock_waits(struct kr_panel *panel, const struct kutap_stall *stall)
{
	const struct kutap_part *root = stall->root_cause;
	int64_t end_ns = root ? root->longest_start_ns + root->longest_ns : 0;
	int result = 0;

	panel->knows_lock_waits = true;
	for (size_t i = 0; i < stall->part_count && !result; i++)
		result = add_part(panel, stall->parts[i]);
	if (!root || !is_lock_wait(stall->parts[0]))
		return result;
	/* The other victims were still waiting as the cause ended. */
	for (size_t i = 0; i < stall->victim_count && !result; i++)
		result = set_stretch(panel, stall->victims[i]->thread, end_ns - 1, end_ns);
	return result;
}

static int find_lock_waits(struct kr_panel *panel)
{
	struct kutap_selection window = { 0 };
	struct kutap_explanation_options options = { sizeof(options), &window,
						     .max_stalls = MAX_STALLS };
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall;
	double share;
	int result;

	panel->knows_lock_waits = true;
	if (!kr_panel_window(panel, &window))
		return 0;
	share = (double)(window.to_ns - window.from_ns + MARGINS_NS) /
		(double)panel->info->duration_ns;
	if (!kr_panel_is_cheap(panel) && share * (double)panel->info->file_bytes > KR_CHEAP_BYTES)
		return 0;
	if ((window.to_ns - window.from_ns) / VISIBLE_SHARE < DEFAULT_MIN_DELAY_NS)
		options.min_delay_ns = 1 + (window.to_ns - window.from_ns) / VISIBLE_SHARE;
	result = kutap_explanation_open(panel->trace, &options, &explanation, NULL);
	for (size_t i = 0;
	     !result && (result = kutap_explanation_stall(explanation, i, &stall, NULL)) > 0; i++)
		result = kr_add_lock_waits(panel, stall);
	kutap_explanation_close(explanation);
	/* The pass that asked will meet any fault of the file itself. */
	return result == -ENOMEM ? result : 0;
}

const struct kutap_span *kr_tell_parked_from_locked(struct kr_panel *panel,
						    const struct kutap_span *span,
						    struct kutap_span *copy)
{
	const struct kr_thread_state *state;

	if (span->kind != KUTAP_SPAN_WAIT || span->code != KUTAP_WAIT_LOCK || !span->call_name ||
	    strncmp(span->call_name, "futex", 5) != 0)
		return span;
	if (!panel->knows_lock_waits && find_lock_waits(panel))
		return NULL;
	state = kr_thread_state(panel, span->thread);
	if (!state)
		return NULL;
	if (span->start_ns < state->lock_to_ns &&
	    span->start_ns + span->dur_ns > state->lock_from_ns)
		return span;
	*copy = *span;
	copy->code = KUTAP_WAIT_UNKNOWN;
	return copy;
}

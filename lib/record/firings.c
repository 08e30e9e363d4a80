// SPDX-License-Identifier: MIT
/* Passes the source's firings on to the caller, and the ends of the stalls that were unfinished. */
#include <string.h>

#include "base/util.h"
#include "record/recorder.h"

_Static_assert(KUTAP_TRIGGER_RUNQUEUE == KUTAP_WATCH_RUNQUEUE &&
		       KUTAP_TRIGGER_REQUEST == KUTAP_WATCH_REQUEST,
	       "the kinds are numbered as the module numbers them");

static void drop_oldest(struct kt_firing_queue *queue)
{
	memmove(queue->all, queue->all + 1, --queue->count * sizeof(*queue->all));
}

/* A firing that does not fit counts as suppressed: left in the source, it would wake us. */
bool kt_firings_take(struct kutap_recorder *recorder)
{
	size_t most = recorder->options.rule_count * (1 + KUTAP_FOLLOWED_STALLS), taken;
	struct kt_source *source = recorder->source;
	struct kutap_ioc_firing firing;

	for (taken = 0; taken < most && source->operations->take_firing(source, &firing); taken++) {
		bool is_end = firing.flags & KUTAP_FIRING_STALL_END;
		struct kt_firing_queue *queue = is_end ? &recorder->stall_ends : &recorder->firings;

		recorder->status.suppressed_firings += firing.suppressed;
		/* The caller need not ask for ends at all. */
		if (is_end && queue->count == ARRAY_SIZE(queue->all))
			drop_oldest(queue);
		if (is_end || queue->count < KUTAP_MAX_TRIGGERS)
			queue->all[queue->count++] = firing;
		else
			recorder->status.suppressed_firings++;
	}
	return taken;
}

static const struct kutap_firing *next(const struct kutap_recorder *recorder,
				       struct kt_firing_queue *queue)
{
	const struct kutap_ioc_firing *oldest = queue->all;
	const struct kt_source *source = recorder->source;
	const struct kt_rule *rule;

	if (!queue->count)
		return NULL;
	rule = &recorder->options.rules[oldest->trigger % KUTAP_MAX_TRIGGERS];
	kt_text_plain(queue->thread_name, oldest->comm, sizeof(oldest->comm));
	queue->taken = (struct kutap_firing){
		.rule = rule->text,
		.thread_name = queue->thread_name,
		.start_ns = kt_source_ns(source, oldest->start_ticks - recorder->start.ticks),
		.dur_ns = kt_source_ns(source, oldest->end_ticks - oldest->start_ticks),
		.tid = oldest->tid,
		.pid = oldest->pid,
		.uid = oldest->uid,
		.unfinished = oldest->flags & KUTAP_FIRING_UNFINISHED,
		.kind = rule->trigger.watch,
		.port = oldest->port,
	};
	queue->taken.total_ns = queue->taken.unfinished ? 0 : queue->taken.dur_ns;
	drop_oldest(queue);
	return &queue->taken;
}

const struct kutap_firing *kutap_recorder_next_firing(struct kutap_recorder *recorder)
{
	return next(recorder, &recorder->firings);
}

const struct kutap_firing *kutap_recorder_next_stall_end(struct kutap_recorder *recorder)
{
	return next(recorder, &recorder->stall_ends);
}

// SPDX-License-Identifier: MIT
/* Feeds the rings straight to the decoder, as a trace whose end is not yet known. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"
#include "record/recorder.h"

/* A CPU commits an entry a little after the time that it gives it. */
#define SLACK_NS (5 * NS_PER_MS)

struct kt_live {
	struct kt_feed feed;
	struct kutap_recorder *recorder;
	struct kutap_trace *trace;
	struct kt_merge *merge;
	bool has_cursor;
	bool has_start;
	/* Whether the last scan fed the merge, and in which state the recorder then was. */
	bool just_fed;
	uint64_t fed_state;
};

static int put_name(void *trace, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text, struct kutap_error *error)
{
	return kt_names_set(&((struct kutap_trace *)trace)->names, kind, scope, id, text,
			    strlen(text), error);
}

static int queue_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			  void *context, struct kutap_error *error)
{
	struct kt_live *live = context;
	int err = kt_trace_add_cpu(live->trace, fragment->cpu, error);
	struct kt_ref ref = {
		.chunk = {
			.type = KT_CHUNK_STREAM,
			.flags = fragment->continues ? KT_CHUNK_CONTINUES : 0,
			.raw_bytes = fragment->bytes,
			.cpu = fragment->cpu,
			.stream = fragment->stream,
			.ticks = fragment->ticks,
		},
		/* Blocks overwritten before the cursor's first read are no loss. */
		.after_damage = after_gap && ring->position.events,
	};

	if (err)
		return err;
	ref.memory = malloc(fragment->bytes);
	if (!ref.memory)
		return kt_no_memory(error);
	memcpy(ref.memory, fragment->data, fragment->bytes);
	return kt_merge_queue(live->merge, &ref, error);
}

static int set_start(struct kt_live *live, struct kutap_error *error)
{
	struct kt_file_header header = kt_recorder_header(live->recorder, live->recorder->start);

	live->has_start = live->recorder->starts;
	live->trace->info.hooks = live->recorder->hooks;
	return kt_trace_set_header(live->trace, &header, error);
}

static int scan(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error)
{
	struct kt_live *live = (struct kt_live *)feed;
	struct kutap_recorder *recorder = live->recorder;
	uint64_t state =
		(uint64_t)recorder->starts << 2 | recorder->running << 1 | recorder->finished;
	struct kt_name_sink sink = { put_name, live->trace };
	int err;

	if (!recorder->starts)
		return recorder->finished ? 0 : -EAGAIN;
	/* A second scan means that the merge has read all that the last one queued. */
	if (live->just_fed && live->fed_state == state) {
		live->just_fed = false;
		return -EAGAIN;
	}
	live->just_fed = true;
	live->fed_state = state;
	live->merge = merge;
	err = (live->has_start ? 0 : set_start(live, error))
		?: kt_recorder_collect(recorder, error)
		?: kt_rings_drain(&recorder->rings, recorder->words, queue_fragment, live, error)
		?: kt_recorder_put_names(recorder, KT_NAMES_NEW, &sink, error)
		?: kt_cgroup_names_update(live->trace, error)
		?: kt_wall_clock_update(live->trace, error);
	if (err)
		return err;
	feed->horizon_ns = kt_trace_clamped_ns(live->trace, recorder->latest.ticks) +
			   (recorder->running ? -SLACK_NS : 1);
	if (!recorder->finished)
		return 1;
	kt_trace_set_end(live->trace, &recorder->latest);
	return 0;
}

static int load(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		struct kutap_error *error)
{
	memcpy(buffer, ref->memory, ref->chunk.raw_bytes);
	return ref->chunk.raw_bytes;
}

static void close_feed(struct kt_feed *feed)
{
	((struct kt_live *)feed)->has_cursor = false;
}

static int open_feed(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
		     struct kutap_error *error)
{
	struct kt_live *live = trace->reader;
	const struct kt_rings *rings = &live->recorder->rings;

	live->feed = (struct kt_feed){
		.horizon_ns = -KT_TIME_LIMIT_NS,
		.scan = scan,
		.load = load,
		.close = close_feed,
	};
	live->has_cursor = true;
	live->just_fed = false;
	/* A block decodes only from its beginning. */
	for (size_t i = 0; i < rings->count; i++)
		rings->all[i].position =
			(struct kt_position){ .done = rings->all[i].position.done };
	*feed = &live->feed;
	return 0;
}

static int create(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_live *live = calloc(1, sizeof(*live));
	struct kt_name_sink sink = { put_name };
	int err;

	if (!live)
		return kt_no_memory(error);
	live->recorder = recorder;
	err = kt_trace_create(&live->trace, error);
	sink.context = live->trace;
	err = err ?: kt_recorder_put_facts(recorder, &sink, error)
		  ?: kt_recorder_put_names(recorder, KT_NAMES_ALL, &sink, error)
		  ?: kt_trace_ready(live->trace, error)
		  ?: set_start(live, error);
	if (err) {
		kt_live_free(live);
		return err;
	}
	live->trace->info.duration_ns = live->trace->covered_ns = KT_TIME_LIMIT_NS;
	live->trace->open_feed = open_feed;
	live->trace->reader = live;
	recorder->live = live;
	kt_recorder_set_timer(recorder);
	return 0;
}

int kutap_recorder_open_cursor(struct kutap_recorder *recorder,
			       const struct kutap_cursor_options *options,
			       struct kutap_cursor **cursor, struct kutap_error *error)
{
	*cursor = NULL;
	if (recorder->stream || (recorder->live && recorder->live->has_cursor))
		return kt_fail(error, -EBUSY, "the recorder already has a stream or a cursor");
	return (recorder->live ? 0 : create(recorder, error))
		       ?: kutap_cursor_open(recorder->live->trace, options, cursor, error);
}

void kt_live_free(struct kt_live *live)
{
	if (live)
		kutap_trace_close(live->trace);
	free(live);
}

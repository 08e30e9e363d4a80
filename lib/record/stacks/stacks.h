/* SPDX-License-Identifier: MIT */
/*
 * The recorder's call stacks. Raw ones hold other processes' memory, so our copies of them are kept
 * out of core dumps and are wiped once used.
 */
#ifndef KT_RECORD_STACKS_H
#define KT_RECORD_STACKS_H

#include <kutap/stacks.h>

#include "record/stacks/unwinder.h"

/* How long the end of a file waits for unwinding, and then for names. */
#define KT_UNWINDING_NS (10 * NS_PER_S)
#define KT_NAMING_NS (5 * NS_PER_S)
/* Enough requests to keep the helper busy, and well within the symbolizer's backlog. */
#define KT_PENDING_REQUESTS 64

struct kutap_recorder;
struct kutap_snapshot;

/* stacks.c */

struct kt_raw_memory {
	uint64_t *words;
	size_t used; /* the most words that were ever written */
	size_t capacity;
};

/* Pages are allocated as they are used. */
bool kt_raw_memory_map(struct kt_raw_memory *memory, size_t bytes);
void kt_raw_memory_unmap(struct kt_raw_memory *memory);

bool kt_stacks_are_recorded(const struct kutap_recorder *recorder);

/* What a file says of its stacks. */
struct kt_stacks_report {
	struct kutap_stack_info info;
	char limit[256]; /* a sentence on what is missing and why, or empty */
};

/* All but the setup's room function. */
void kt_stacks_plan(struct kutap_recorder *recorder, uint64_t spare_bytes,
		    struct kt_unwinder_setup *setup, struct kt_stacks_report *report);
/* Adds what the source has skipped so far. */
void kt_stacks_add_skipped(const struct kt_source *source, struct kt_stacks_report *report);
void kt_stacks_add_counts(const struct kt_source *source, const struct kt_unwinder *unwinder,
			  struct kt_stacks_report *report);
int kt_stacks_put_report(const struct kt_stacks_report *report, const struct kt_name_sink *sink,
			 struct kutap_error *error);
/* Makes room in rings that nobody will unwind. */
void kt_stacks_discard(struct kt_source *source);

/* sleepers.c: the stacks of threads that are still waiting. Zero is none. */

struct kt_sleepers {
	struct kt_raw_memory memory;
	size_t count; /* of words, which are records, most wanted first */
	struct kt_table by_wait;
	size_t left_out;
};

/* Takes at most that much memory. What it has none for is left out. */
void kt_sleepers_take(struct kt_sleepers *sleepers, struct kutap_recorder *recorder,
		      const struct kt_thread_list *threads, uint64_t most_bytes);
/* If the record is the end of a sleeper's wait, it takes that one's place. */
void kt_sleepers_supersede(struct kt_sleepers *sleepers, const struct kutap_raw_stack *record);
/* Has their waits go on until then. */
void kt_sleepers_extend(struct kt_sleepers *sleepers, uint64_t end_ticks);
void kt_sleepers_free(struct kt_sleepers *sleepers);

/* stack_stream.c: stacks for a stream. Each function takes NULL. */

struct kt_stack_stream;

/* Gives NULL, and no error, if the recording has no stacks. */
int kt_stack_stream_open(struct kutap_recorder *recorder, struct kt_writer *file,
			 kt_room_fn *has_room, const struct kt_name_sink *sink,
			 struct kt_stack_stream **stream, struct kutap_error *error);
void kt_stack_stream_close(struct kt_stack_stream *stream);
/* Just before a stop. */
void kt_stack_stream_take_sleepers(struct kutap_recorder *recorder);
/* Drains the rings, and writes the stacks that are ready. It does not wait for the others. */
int kt_stack_stream_drain(struct kt_stack_stream *stream, struct kutap_error *error);
void kt_stack_stream_collect(struct kt_stack_stream *stream);
/* Whether further drains have work to do, even if the recorder is stopped. */
bool kt_stack_stream_is_busy(const struct kt_stack_stream *stream);
int kt_stack_stream_finish(struct kt_stack_stream *stream, struct kutap_error *error);
size_t kt_stack_stream_pending_bytes(const struct kt_stack_stream *stream);
void kt_stack_stream_status(struct kt_stack_stream *stream, struct kutap_status *status);

/* snapshot_stacks.c: stacks for a snapshot. Each function takes NULL. */

struct kt_snapshot_stacks;

/* Copies raw stacks, and unwinds none. Without memory the snapshot has fewer, or none. */
void kt_snapshot_stacks_capture(struct kutap_snapshot *snapshot,
				const struct kt_thread_list *threads);
/* With `collects`, it keeps the recorder's rings filled meanwhile. */
int kt_snapshot_stacks_write(struct kutap_snapshot *snapshot, struct kt_writer *file,
			     uint64_t start_ticks, bool collects, struct kutap_error *error);
void kt_snapshot_stacks_free(struct kt_snapshot_stacks *stacks);

#endif

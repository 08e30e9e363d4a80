/* SPDX-License-Identifier: MIT */
/*
 * A lane is one stream of one CPU: its pieces that wait, the one being decoded, and a batch of
 * decoded events. lane.c decodes time, calls and returns, which kutap and KUtrace write alike.
 * The other entries go to the dialect's own file.
 */
#ifndef KT_LANE_H
#define KT_LANE_H

#include "base/util.h"
#include "decode/trace.h"

#define KT_LANE_EVENTS 32
/* The most events that one entry gives: a LOST record's, or a merged call with its counts. */
#define KT_EVENTS_PER_ENTRY 8
#define KT_LANE_SCRATCH_BYTES 1024
#define KT_LABEL_TEXT_BYTES (KT_PLAIN_BYTES(KUTAP_MARK_LABEL_BYTES) + 7)

struct kt_lane {
	struct kutap_trace *trace;
	uint32_t cpu;
	uint32_t stream;

	struct kt_ref *queue;
	size_t queue_capacity;
	size_t queue_head;
	size_t queue_count;
	uint64_t last_offset;
	bool in_heap;
	bool retired; /* nothing more is wanted from it */
	bool skipping; /* after damage, until a block starts */

	uint64_t *buffer;
	const uint64_t *word;
	const uint64_t *end;
	const uint8_t *side_block; /* KUtrace's, or NULL */
	uint32_t side_flags;
	bool first_entry;

	uint64_t ticks;
	int64_t time_ns; /* of the latest event; it never steps back */
	int64_t earliest_ns; /* that the next piece's events may have */
	const struct kutap_thread *thread;
	uint32_t wide; /* what a WIDE entry said */
	bool has_wide;
	uint8_t waker; /* what a WAKER record said of the next wakeup */
	uint32_t other_number; /* of the open system call in KUTAP_SLOT_OTHER */
	uint32_t softirq; /* the open one; KUtrace's return does not say */
	const struct kutap_thread *thread_seats[KUTAP_THREAD_SEATS];
	struct {
		uint32_t irq;
		const char *name;
	} irq_seats[KUTAP_IRQ_SEATS];

	struct kutap_event *next;
	struct kutap_event *last; /* one past it */
	struct kutap_event events[KT_LANE_EVENTS];
	size_t scratch_used;
	uint64_t scratch[KT_LANE_SCRATCH_BYTES / 8]; /* the batch's labels and frames */
};

/* Decodes the next batch from the current piece. It may be empty. */
int kt_lane_decode(struct kt_lane *lane, struct kutap_error *error);

/* Begins a piece that has been loaded into the lane's buffer. */
int kt_lane_begin(struct kt_lane *lane, const struct kt_ref *ref, size_t bytes,
		  struct kutap_error *error);

/* Sets the type, name, code, value and flags of the ENTER event that opens this frame. */
void kt_frame_event(const struct kutap_trace *trace, uint64_t frame, struct kutap_event *event);

static inline struct kutap_event *kt_lane_add(struct kt_lane *lane, uint32_t type, const char *name)
{
	struct kutap_event *event = lane->last++;

	*event = (struct kutap_event){
		.time_ns = lane->time_ns,
		.name = name,
		.thread = lane->thread,
		.type = type,
		.cpu = lane->cpu,
	};
	return event;
}

static inline void kt_lane_set_time(struct kt_lane *lane, uint64_t ticks)
{
	int64_t time_ns = kt_trace_ns(lane->trace, ticks);

	lane->time_ns = MAX(lane->time_ns, time_ns);
}

/* Room for at most KT_LABEL_TEXT_BYTES an entry, which lasts as long as the batch. */
static inline void *kt_lane_scratch(struct kt_lane *lane, size_t bytes)
{
	void *room = (char *)lane->scratch + lane->scratch_used;

	lane->scratch_used += roundup(bytes, 8);
	return room;
}

static inline uint32_t kt_entry_event(uint64_t word)
{
	return (word >> KUTAP_ENTRY_SHIFT) & 0xfff;
}

static inline size_t kt_entry_words(uint32_t event)
{
	if (event == 0x101 || event == KUTAP_ENTRY_SAMPLE_USER ||
	    event == KUTAP_ENTRY_SAMPLE_KERNEL)
		return 2;
	return event < 0x200 ? MAX((event >> 4) & 0xf, 1) : 1;
}

/* The signed distance from one stamp to the next. */
static inline int64_t kt_stamp_step(uint64_t ticks, uint64_t word)
{
	int64_t step = ((word >> KUTAP_STAMP_SHIFT) - ticks) & KUTAP_STAMP_MASK;

	return step > KUTAP_STAMP_MAX_STEP ? step - (1 << KUTAP_STAMP_BITS) : step;
}

/* A TIME entry holds 52 bits of the time; the rest are those that put it nearest the last. */
static inline uint64_t kt_time_entry_ticks(uint64_t last_ticks, uint64_t word)
{
	uint64_t low = (uint64_t)(uint32_t)word << KUTAP_STAMP_BITS | word >> KUTAP_STAMP_SHIFT;

	return last_ticks + ((int64_t)((low - last_ticks) << 12) >> 12);
}

/* The dialects. Each takes a whole entry that is no call or return, with the time brought up. */
int kt_native_entry(struct kt_lane *lane, const uint64_t *entry, size_t words,
		    struct kutap_error *error);
const char *kt_native_irq_name(const struct kt_lane *lane, uint32_t irq);
int kt_kutrace_entry(struct kt_lane *lane, const uint64_t *entry, size_t words,
		     struct kutap_error *error);
int kt_kutrace_begin(struct kt_lane *lane, size_t bytes, struct kutap_error *error);
/* Returns true if the word was a filler or a time delta, and needs nothing more. */
bool kt_kutrace_time(uint64_t word, uint64_t *ticks, bool *first_entry);
void kt_kutrace_counts(struct kt_lane *lane, const uint64_t *entry, bool of_merged_call);

#endif

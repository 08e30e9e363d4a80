/* SPDX-License-Identifier: MIT */
/*
 * A decoder reads one stream of one CPU. It holds a queue of chunks, the current chunk, and a batch
 * of decoded events. decoder.c decodes calls and returns, which kutap and KUtrace write alike;
 * native_entries.c and kutrace_entries.c decode the other entries.
 */
#ifndef KT_DECODER_H
#define KT_DECODER_H

#include <string.h>

#include "decode/trace.h"
#include "format/entries.h"

#define KT_DECODER_EVENTS 32
/* The most events that one entry gives: a LOST record's, or a merged call with its counts. */
#define KT_EVENTS_PER_ENTRY 8
#define KT_DECODER_SCRATCH_BYTES 1024
#define KT_LABEL_TEXT_BYTES (KT_PLAIN_BYTES(KUTAP_MARK_LABEL_BYTES) + 7)

/* From an entry that must wait for the next batch. */
#define KT_END_BATCH 1

struct kt_decoder {
	struct kutap_trace *trace;
	struct kt_thread_cache *cache; /* the merge's */
	uint32_t cpu;
	uint32_t stream;

	struct kt_ref *queue;
	size_t queue_capacity;
	size_t queue_head;
	size_t queue_count;
	uint64_t last_offset;
	bool in_heap;
	bool retired; /* nothing more is wanted from it */
	bool is_foreign; /* its CPU is another merge's */
	bool skipping; /* after damage, until a block starts */

	uint64_t *buffer;
	struct kt_entry_iter unread; /* of the buffer */
	const uint8_t *side_block; /* KUtrace's, or NULL */
	uint32_t side_flags;
	bool first_entry;

	uint64_t ticks;
	int64_t time_ns; /* of the latest event; it never steps back */
	int64_t earliest_ns; /* the least time that the next chunk's events may have */
	const struct kutap_thread *thread;
	uint32_t wide; /* the argument of the last WIDE entry */
	bool has_wide;
	uint8_t waker; /* from a WAKER record, for the next wakeup */
	uint8_t waker_softirq; /* likewise: its number plus one, or 0 */
	uint32_t other_number; /* of the open system call in KUTAP_SLOT_OTHER */
	uint32_t softirq; /* the open one, which KUtrace's return does not name */
	const struct kutap_thread *thread_slots[KUTAP_THREAD_CACHE_SLOTS];
	struct {
		uint32_t irq;
		const char *name;
	} irq_slots[KUTAP_IRQ_CACHE_SLOTS];
	struct kt_resource_slots *resources; /* once a block has defined one */

	uint64_t batch; /* its number, from 1 */
	struct kutap_event *next;
	struct kutap_event *last; /* one past the batch's last event */
	struct kutap_event events[KT_DECODER_EVENTS];
	size_t scratch_used;
	uint64_t scratch[KT_DECODER_SCRATCH_BYTES / 8]; /* the batch's labels and frames */
};

/* Decodes the next batch from the current chunk. It may be empty. */
int kt_decoder_run(struct kt_decoder *decoder, struct kutap_error *error);

/* Begins a chunk that has been loaded into the decoder's buffer. */
int kt_decoder_begin(struct kt_decoder *decoder, const struct kt_ref *ref, size_t bytes,
		     struct kutap_error *error);

/* Sets the type, name, code, value and flags of the ENTER event that opens this frame. */
void kt_frame_event(const struct kutap_trace *trace, uint64_t frame, struct kutap_event *event);

static inline struct kutap_event *kt_decoder_add(struct kt_decoder *decoder, uint32_t type,
						 const char *name)
{
	struct kutap_event *event = decoder->last++;

	*event = (struct kutap_event){
		.time_ns = decoder->time_ns,
		.name = name,
		.thread = decoder->thread,
		.type = type,
		.cpu = decoder->cpu,
	};
	return event;
}

static inline void kt_decoder_set_time(struct kt_decoder *decoder, uint64_t ticks)
{
	int64_t time_ns = kt_trace_ns(decoder->trace, ticks);

	decoder->time_ns = MAX(decoder->time_ns, time_ns);
}

/* Room for at most KT_LABEL_TEXT_BYTES an entry, which lasts as long as the batch. */
static inline void *kt_decoder_scratch(struct kt_decoder *decoder, size_t bytes)
{
	void *room = (char *)decoder->scratch + decoder->scratch_used;

	decoder->scratch_used += roundup(bytes, 8);
	return room;
}

/* The most that kt_event_keep() takes. */
#define KT_EVENT_TEXT_BYTES \
	(KT_MAX_STREAM_CHUNK_BYTES + KT_RESOURCE_TEXT_BYTES + KT_LABEL_TEXT_BYTES + 16)
/* The events whose name is not interned. */
#define KT_BORROWED_NAME_EVENTS \
	((KUTAP_BIT(KUTAP_EVENT_MESSAGE + 1) - KUTAP_BIT(KUTAP_EVENT_MARK)) | KT_RESOURCE_EVENTS)

/* Whether its name or data last only as long as the decoder's batch. */
static inline bool kt_event_borrows(const struct kutap_event *event)
{
	return unlikely((KUTAP_BIT(event->type) & KT_BORROWED_NAME_EVENTS) |
			(uintptr_t)event->data);
}

static inline void *kt_text_keep(char **room, const void *data, size_t bytes)
{
	void *copy = memcpy(*room, data, bytes);

	*room += roundup(bytes, 8);
	return copy;
}

/* Moves those to *room, and advances it. */
static inline void kt_event_keep(struct kutap_event *event, char **room)
{
	if (KUTAP_BIT(event->type) & KT_BORROWED_NAME_EVENTS)
		event->name = *event->name
				      ? kt_text_keep(room, event->name, strlen(event->name) + 1)
				      : "";
	if (event->data)
		event->data = kt_text_keep(room, event->data, event->data_bytes);
}

/* kutap's and KUtrace's own entries. Each takes a whole entry that is not a call or return. */
int kt_native_entry(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
		    struct kutap_error *error);
const char *kt_native_irq_name(const struct kt_decoder *decoder, uint32_t irq);
int kt_kutrace_entry(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
		     struct kutap_error *error);
int kt_kutrace_begin(struct kt_decoder *decoder, size_t bytes, struct kutap_error *error);
/* Returns true if the word was a filler or a time delta, and needs nothing more. */
bool kt_kutrace_time(uint64_t word, uint64_t *ticks, bool *first_entry);
void kt_kutrace_counts(struct kt_decoder *decoder, const uint64_t *entry, bool of_merged_call);

#endif

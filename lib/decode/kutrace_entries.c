// SPDX-License-Identifier: MIT
/* Upstream KUtrace's entries, other than calls and returns. */
#include <string.h>

#include "decode/kutrace.h"
#include "format/event_table.h"

/* Upstream reads a time delta from here up as negative. */
#define NEGATIVE_DELTA 2000000000U
/* How far from a queue's entry its RPC is looked for. */
#define RPC_REACH_WORDS 512

bool kt_kutrace_time(uint64_t word, uint64_t *ticks, bool *first_entry)
{
	int64_t step;

	if (!word)
		return true;
	if (kt_entry_event(word) == KUTRACE_TIME_DELTA) {
		uint32_t delta = word;

		if (!*first_entry)
			*ticks += delta < NEGATIVE_DELTA ? delta : delta - (INT64_C(1) << 32);
		return true;
	}
	step = kt_stamp_step(*ticks, word);
	/* The first entry lies nearest the header's time, on either side. */
	if (*first_entry && step > 1 << (KUTAP_STAMP_BITS - 1))
		step -= 1 << KUTAP_STAMP_BITS;
	*ticks += step;
	*first_entry = false;
	return false;
}

void kt_kutrace_counts(struct kt_decoder *decoder, const uint64_t *entry, bool of_merged_call)
{
	uint8_t code = decoder->side_block[entry - decoder->buffer] >> (of_merged_call ? 4 : 0);

	kt_kutrace_side_code(decoder->side_flags, code,
			     kt_decoder_add(decoder, KT_EVENT_COUNTS, ""));
}

/* After a word of all ones a block holds only what an earlier lap of the ring left there. */
static void end_at_filler(struct kt_decoder *decoder)
{
	struct kt_entry_iter iter = decoder->unread;
	struct kt_block_entry entry;

	while (kt_entry_next(&iter, &entry))
		if (entry.head == UINT64_MAX)
			decoder->unread.end = iter.end = entry.words;
}

int kt_kutrace_begin(struct kt_decoder *decoder, size_t bytes, struct kutap_error *error)
{
	static const struct kutap_frames no_frames;
	const uint64_t *block = decoder->buffer;
	const struct kutap_thread *thread;
	struct kutap_event *event;
	size_t header_words;
	bool first_block = decoder->time_ns == -KT_TIME_LIMIT_NS;
	int err;

	decoder->unread.end = decoder->unread.next = block;
	if (bytes < 8 * KUTRACE_FIRST_HEADER_WORDS)
		return 0;
	header_words = kutrace_header_words(block);
	decoder->unread.next = block + header_words;
	decoder->unread.end = block + MIN(bytes / 8, KUTRACE_BLOCK_WORDS);
	decoder->first_entry = true;
	decoder->side_flags = (block[1] >> 56) & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC);
	decoder->side_block =
		decoder->side_flags && bytes == KUTRACE_BLOCK_BYTES + KUTRACE_SIDE_BYTES
			? (const uint8_t *)(block + KUTRACE_BLOCK_WORDS)
			: NULL;

	end_at_filler(decoder);
	if (kt_kutrace_is_export(decoder->trace))
		return 0;

	/* A header names the running thread, but not its open calls, which carry over. */
	err = kt_kutrace_thread(decoder, block[header_words - 4], &thread, error);
	if (err || (!first_block && (uint16_t)thread->tid == (uint16_t)decoder->thread->tid))
		return err;
	kt_decoder_set_time(decoder, decoder->ticks);
	decoder->thread = thread;
	event = kt_decoder_add(decoder, KT_EVENT_STATE, "");
	event->data = &no_frames;
	event->data_bytes = sizeof(no_frames);
	event->flags = KT_FLAG_UNSURE;
	return 0;
}

static struct kutap_event *add(struct kt_decoder *decoder, uint32_t type, uint32_t code,
			       uint64_t detail)
{
	struct kutap_event *event = kt_decoder_add(decoder, type, kutap_event_type_name(type));

	event->code = code;
	event->detail = detail;
	return event;
}

static void add_named(struct kt_decoder *decoder, uint32_t type, uint32_t code, uint32_t kind,
		      uint16_t id)
{
	add(decoder, type, code, id)->name =
		kt_kutrace_name(decoder->trace, kind, id, decoder->ticks);
}

/* A queue's item is the thread's RPC just before an enqueue, or just after a dequeue. */
static uint16_t queued_rpc(const struct kt_decoder *decoder, const uint64_t *entry)
{
	bool taken = kt_entry_event(*entry) == KUTRACE_DEQUEUE;
	ptrdiff_t room =
		taken ? decoder->unread.end - entry - 1
		      : entry - decoder->buffer - (ptrdiff_t)kutrace_header_words(decoder->buffer);

	for (ptrdiff_t i = 1; i <= MIN(room, RPC_REACH_WORDS); i++) {
		uint64_t word = entry[taken ? i : -i];
		uint32_t event = kt_entry_event(word);

		if (event >= KUTRACE_SWITCH && event <= KUTRACE_RPC_RESUME)
			return event == KUTRACE_SWITCH ? 0 : word;
	}
	return 0;
}

static void add_frequency(struct kt_decoder *decoder, uint16_t mhz)
{
	if (mhz)
		add(decoder, KUTAP_EVENT_FREQUENCY, decoder->cpu, 0)->value = mhz * 1000;
}

static int add_about(struct kt_decoder *decoder, uint32_t type, uint32_t id,
		     struct kutap_error *error)
{
	const struct kutap_thread *other;
	int err = kt_kutrace_thread(decoder, id, &other, error);
	struct kutap_event *event;

	if (err || (type == KUTAP_EVENT_RENAME && other == decoder->thread))
		return err;
	event = kt_decoder_add(decoder, type, other->name);
	event->other = other;
	if (type == KUTAP_EVENT_WAKEUP)
		event->value = -1;
	else
		decoder->thread = other;
	if (type == KUTAP_EVENT_SWITCH)
		event->code = MIN((id >> KUTRACE_STATE_SHIFT) - 1, KUTAP_STATE_UNKNOWN);
	return 0;
}

bool kt_kutrace_extra(const uint64_t *entry, size_t words, struct kutrace_extra *extra)
{
	*extra = (struct kutrace_extra){ 0 };
	if ((kt_entry_event(*entry) & ~0xf0) != KUTRACE_EXTRA || words < 2)
		return false;
	memcpy(extra, entry + 1, MIN(8 * (words - 1), sizeof(*extra)));
	return !extra->zero;
}

/* Whether kutap's own entries could give such an event too. */
static bool is_valid_extra(const struct kutrace_extra *extra)
{
	switch (extra->type) {
	case KUTAP_EVENT_RPC:
		return extra->code <= KUTAP_RPC_END;
	case KUTAP_EVENT_LOCK:
	case KUTAP_EVENT_RECLAIM_ENTER ... KUTAP_EVENT_RECLAIM_EXIT:
		return extra->code <= KUTAP_LOCK_RELEASED;
	case KUTAP_EVENT_QUEUE ... KUTAP_EVENT_MESSAGE:
		return extra->code <= KUTAP_DIRECTION_OUT;
	case KUTAP_EVENT_LOST:
		return extra->code < KUTAP_CLASSES && (uint64_t)extra->value <= UINT64_C(1) << 48;
	case KUTAP_EVENT_IDLE_ENTER ... KUTAP_EVENT_IDLE_EXIT:
	case KUTAP_EVENT_FREQUENCY:
	case KUTAP_EVENT_STEAL:
		return (uint64_t)extra->value <= UINT32_MAX;
	case KUTAP_EVENT_MIGRATE ... KUTAP_EVENT_FORK:
	case KUTAP_EVENT_EXEC ... KUTAP_EVENT_EXIT:
	case KUTAP_EVENT_MARK:
	case KUTAP_EVENT_SAMPLE:
	case KUTAP_EVENT_KERNEL_LOCK:
	case KUTAP_EVENT_CALL:
	case KT_EVENT_STATE ... KT_EVENT_STOP:
		return true;
	default:
		return kt_plain_event(extra->type);
	}
}

static int add_extra(struct kt_decoder *decoder, uint32_t id, const struct kutrace_extra *extra,
		     struct kutap_error *error)
{
	const struct kutap_thread *other;
	struct kutap_event *event;
	int err = kt_kutrace_thread(decoder, id, &other, error);
	bool slash = extra->flags & KUTRACE_EXTRA_SLASH;
	char *room = kt_decoder_scratch(decoder, KT_LABEL_TEXT_BYTES);

	if (err)
		return err;
	kt_decoder_set_time(decoder, decoder->ticks);
	event = add(decoder, extra->type, extra->code, extra->detail);
	if (extra->type == KT_EVENT_STATE) {
		event->thread = decoder->thread = other;
		event->name =
			decoder->trace->names.vectors[kt_entry_event(extra->frames.irq) & 0xff];
		event->data = memcpy(room, &extra->frames, sizeof(extra->frames));
		event->data_bytes = sizeof(extra->frames);
		event->flags = extra->value ? KT_FLAG_UNSURE : 0;
		decoder->softirq = (uint16_t)extra->frames.softirq;
		return 0;
	}
	*room = '/';
	kt_text_plain(room + slash, extra->name, sizeof(extra->name));
	event->name = room;
	event->value = extra->value;
	event->flags = extra->flags &
		       (KUTAP_FLAG_USER | KUTAP_FLAG_WRITE | KUTAP_FLAG_NUMBER | KUTAP_FLAG_COMPAT);
	if (extra->type == KUTAP_EVENT_MIGRATE || extra->type == KUTAP_EVENT_FORK)
		event->other = other;
	/* Only a label may be short-lived: readers keep every other name. */
	if (extra->type < KUTAP_EVENT_MARK || extra->type > KUTAP_EVENT_MESSAGE)
		return kt_strings_add_raw(&decoder->cache->strings, room, KT_LABEL_TEXT_BYTES,
					  &event->name, error);
	return 0;
}

static int decode_extension(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
			    struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	struct kutrace_extra extra;

	if (event == KUTRACE_HIDE) {
		decoder->unread.next +=
			MIN(arg, (size_t)(decoder->unread.end - decoder->unread.next));
	} else if (event == KUTRACE_LATE && decoder->unread.next < decoder->unread.end) {
		kutrace_restamp(decoder->buffer + (entry - decoder->buffer));
	} else if (event == KUTRACE_WIDE) {
		decoder->wide = arg;
		decoder->has_wide = true;
	} else if (kt_kutrace_extra(entry, words, &extra) && is_valid_extra(&extra)) {
		return add_extra(decoder, arg, &extra, error);
	}
	return 0;
}

/* Of the names, only a new one for the running thread is an event. */
static int decode_name(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
		       struct kutap_error *error)
{
	uint16_t id = *entry;

	if ((kt_entry_event(*entry) & ~0xf0) != KUTRACE_NAME_THREAD)
		return kt_kutrace_is_export(decoder->trace)
			       ? decode_extension(decoder, entry, words, error)
			       : 0;
	if (!decoder->thread->tid || kt_kutrace_tid(decoder->trace, id) != decoder->thread->tid)
		return 0;
	kt_decoder_set_time(decoder, decoder->ticks);
	return add_about(decoder, KUTAP_EVENT_RENAME, id, error);
}

int kt_kutrace_entry(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
		     struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	struct kutap_event *added;

	if (kt_kutrace_time(*entry, &decoder->ticks, &decoder->first_entry))
		return 0;
	if (kutrace_is_name(event))
		return decode_name(decoder, entry, words, error);
	kt_decoder_set_time(decoder, decoder->ticks);
	switch (event) {
	case KUTRACE_SWITCH:
		return add_about(decoder, KUTAP_EVENT_SWITCH, arg, error);
	case KUTAP_ENTRY_WAKEUP:
		return add_about(decoder, KUTAP_EVENT_WAKEUP, arg, error);
	case KUTRACE_RPC_REQUEST ... KUTRACE_RPC_RESUME:
		add_named(decoder, KUTAP_EVENT_RPC,
			  (uint16_t)arg ? event - KUTRACE_RPC_REQUEST : KUTAP_RPC_SWITCH,
			  KUTRACE_NAME_METHOD, arg);
		break;
	case KUTRACE_LOCK_CONTENDED ... KUTRACE_LOCK_RELEASED:
		add_named(decoder, KUTAP_EVENT_LOCK, event - KUTRACE_LOCK_CONTENDED,
			  KUTRACE_NAME_LOCK, arg);
		break;
	case KUTRACE_ENQUEUE ... KUTRACE_DEQUEUE:
		add_named(decoder, KUTAP_EVENT_QUEUE, event - KUTRACE_ENQUEUE, KUTRACE_NAME_QUEUE,
			  arg);
		decoder->last[-1].detail = queued_rpc(decoder, entry);
		break;
	case KUTRACE_MARK_A ... KUTRACE_MARK_C:
		add(decoder, KUTAP_EVENT_MARK, 0, 0)->name =
			kt_kutrace_label(arg, kt_decoder_scratch(decoder, KUTRACE_LABEL_BYTES));
		break;
	case KUTRACE_MARK_NUMBER:
		added = add(decoder, KUTAP_EVENT_MARK, 0, 0);
		added->flags = KUTAP_FLAG_NUMBER;
		added->value = arg;
		break;
	case KUTAP_ENTRY_PACKET_RX ... KUTAP_ENTRY_PACKET_TX:
		add(decoder, KUTAP_EVENT_PACKET, event - KUTAP_ENTRY_PACKET_RX, arg);
		break;
	case KUTRACE_MESSAGE_RX ... KUTRACE_MESSAGE_TX:
		add(decoder, KUTAP_EVENT_MESSAGE, event - KUTRACE_MESSAGE_RX, arg);
		break;
	case KUTAP_ENTRY_IPI:
	case KUTRACE_MONITOR_STORE:
		add(decoder, KUTAP_EVENT_IPI, 0, 0)->value = (uint16_t)arg;
		break;
	case KUTAP_ENTRY_IDLE_ENTER:
		kt_decoder_add(decoder, KUTAP_EVENT_IDLE_ENTER, decoder->trace->names.idle)->value =
			(uint16_t)arg;
		break;
	case KUTAP_ENTRY_IDLE_EXIT:
		kt_decoder_add(decoder, KUTAP_EVENT_IDLE_EXIT, decoder->trace->names.idle);
		break;
	case KUTRACE_FREQUENCY_BEFORE:
	case KUTRACE_FREQUENCY:
		add_frequency(decoder, arg);
		break;
	case KUTRACE_OLD_SAMPLE:
	case KUTAP_ENTRY_SAMPLE_USER ... KUTAP_ENTRY_SAMPLE_KERNEL:
		added = add(decoder, KUTAP_EVENT_SAMPLE, 0, entry[1]);
		added->name = "";
		added->flags = entry[1] >> 63 ? 0 : KUTAP_FLAG_USER;
		add_frequency(decoder, arg);
		break;
	}
	return 0;
}

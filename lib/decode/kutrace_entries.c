// SPDX-License-Identifier: MIT
/* Upstream KUtrace's entries, other than calls and returns. */
#include <string.h>

#include "decode/kutrace.h"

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

void kt_kutrace_counts(struct kt_lane *lane, const uint64_t *entry, bool of_merged_call)
{
	uint8_t code = lane->side_block[entry - lane->buffer] >> (of_merged_call ? 4 : 0);

	kt_kutrace_side_code(lane->side_flags, code, kt_lane_add(lane, KT_EVENT_COUNTS, ""));
}

/* After a word of all ones a block holds only what an earlier lap of the ring left there. */
static void end_at_filler(struct kt_lane *lane)
{
	const uint64_t *word = lane->word;

	while (word < lane->end && *word != UINT64_MAX)
		word += MIN(kt_entry_words(kt_entry_event(*word)), (size_t)(lane->end - word));
	lane->end = word;
}

int kt_kutrace_begin(struct kt_lane *lane, size_t bytes, struct kutap_error *error)
{
	static const struct kutap_frames no_frames;
	const uint64_t *block = lane->buffer;
	const struct kutap_thread *thread;
	struct kutap_event *event;
	size_t header_words;
	bool first_block = lane->time_ns == -KT_TIME_LIMIT_NS;
	int err;

	lane->end = lane->word = block;
	if (bytes < 8 * KUTRACE_FIRST_HEADER_WORDS)
		return 0;
	header_words = kutrace_header_words(block);
	lane->word = block + header_words;
	lane->end = block + MIN(bytes / 8, KUTRACE_BLOCK_WORDS);
	lane->first_entry = true;
	lane->side_flags = (block[1] >> 56) & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC);
	lane->side_block = lane->side_flags && bytes == KUTRACE_BLOCK_BYTES + KUTRACE_SIDE_BYTES
				   ? (const uint8_t *)(block + KUTRACE_BLOCK_WORDS)
				   : NULL;

	end_at_filler(lane);
	if (kt_kutrace_is_export(lane->trace))
		return 0;

	/* A header says which thread runs, but not what it is in: that carries over. */
	err = kt_kutrace_thread(lane->trace, block[header_words - 4], lane->ticks, &thread, error);
	if (err || (!first_block && (uint16_t)thread->tid == (uint16_t)lane->thread->tid))
		return err;
	kt_lane_set_time(lane, lane->ticks);
	lane->thread = thread;
	event = kt_lane_add(lane, KT_EVENT_STATE, "");
	event->data = &no_frames;
	event->data_bytes = sizeof(no_frames);
	event->flags = KT_FLAG_UNSURE;
	return 0;
}

static struct kutap_event *add(struct kt_lane *lane, uint32_t type, uint32_t code, uint64_t detail)
{
	struct kutap_event *event = kt_lane_add(lane, type, kutap_event_type_name(type));

	event->code = code;
	event->detail = detail;
	return event;
}

static void add_named(struct kt_lane *lane, uint32_t type, uint32_t code, uint32_t kind,
		      uint16_t id)
{
	add(lane, type, code, id)->name = kt_kutrace_name(lane->trace, kind, id, lane->ticks);
}

/* The item is the RPC that the thread leaves after putting it there, or turns to after taking it. */
static uint16_t queued_rpc(const struct kt_lane *lane, const uint64_t *entry)
{
	bool taken = kt_entry_event(*entry) == KUTRACE_DEQUEUE;
	ptrdiff_t room =
		taken ? lane->end - entry - 1
		      : entry - lane->buffer - (ptrdiff_t)kutrace_header_words(lane->buffer);

	for (ptrdiff_t i = 1; i <= MIN(room, RPC_REACH_WORDS); i++) {
		uint64_t word = entry[taken ? i : -i];
		uint32_t event = kt_entry_event(word);

		if (event >= KUTRACE_SWITCH && event <= KUTRACE_RPC_RESUME)
			return event == KUTRACE_SWITCH ? 0 : word;
	}
	return 0;
}

static void add_frequency(struct kt_lane *lane, uint16_t mhz)
{
	if (mhz)
		add(lane, KUTAP_EVENT_FREQUENCY, lane->cpu, 0)->value = mhz * 1000;
}

static int add_about(struct kt_lane *lane, uint32_t type, uint32_t id, struct kutap_error *error)
{
	const struct kutap_thread *other;
	int err = kt_kutrace_thread(lane->trace, id, lane->ticks, &other, error);
	struct kutap_event *event;

	if (err || (type == KUTAP_EVENT_RENAME && other == lane->thread))
		return err;
	event = kt_lane_add(lane, type, other->name);
	event->other = other;
	if (type == KUTAP_EVENT_WAKEUP)
		event->value = -1;
	else
		lane->thread = other;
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

/* Whether it is an event that kutap's own entries could give too. */
static bool is_sound(const struct kutrace_extra *extra)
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
	case KUTAP_EVENT_SAMPLE ... KUTAP_EVENT_FUTEX:
	case KUTAP_EVENT_THROTTLE ... KUTAP_EVENT_UNTHROTTLE:
	case KUTAP_EVENT_FREEZE ... KUTAP_EVENT_FROZEN:
	case KT_EVENT_STATE ... KT_EVENT_STOP:
		return true;
	default:
		return false;
	}
}

static int add_extra(struct kt_lane *lane, uint32_t id, const struct kutrace_extra *extra,
		     struct kutap_error *error)
{
	const struct kutap_thread *other;
	struct kutap_event *event;
	int err = kt_kutrace_thread(lane->trace, id, lane->ticks, &other, error);
	bool slash = extra->flags & KUTRACE_EXTRA_SLASH;
	char *room = kt_lane_scratch(lane, KT_LABEL_TEXT_BYTES);

	if (err)
		return err;
	kt_lane_set_time(lane, lane->ticks);
	event = add(lane, extra->type, extra->code, extra->detail);
	if (extra->type == KT_EVENT_STATE) {
		event->thread = lane->thread = other;
		event->name = lane->trace->names.vectors[kt_entry_event(extra->frames.irq) & 0xff];
		event->data = memcpy(room, &extra->frames, sizeof(extra->frames));
		event->data_bytes = sizeof(extra->frames);
		event->flags = extra->value ? KT_FLAG_UNSURE : 0;
		lane->softirq = (uint16_t)extra->frames.softirq;
		return 0;
	}
	*room = '/';
	kt_text_plain(room + slash, extra->name, sizeof(extra->name));
	event->name = room;
	event->value = extra->value;
	event->flags = extra->flags & (KUTAP_FLAG_USER | KUTAP_FLAG_NUMBER);
	if (extra->type == KUTAP_EVENT_MIGRATE || extra->type == KUTAP_EVENT_FORK)
		event->other = other;
	/* Only a label may be short-lived: readers keep every other name. */
	if (extra->type < KUTAP_EVENT_MARK || extra->type > KUTAP_EVENT_MESSAGE)
		return kt_strings_add_raw(&lane->trace->names.strings, room, KT_LABEL_TEXT_BYTES,
					  &event->name, error);
	return 0;
}

static int take_addition(struct kt_lane *lane, const uint64_t *entry, size_t words,
			 struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	struct kutrace_extra extra;

	if (event == KUTRACE_HIDE) {
		lane->word += MIN(arg, (size_t)(lane->end - lane->word));
	} else if (event == KUTRACE_LATE && lane->word < lane->end) {
		kutrace_restamp(lane->buffer + (entry - lane->buffer));
	} else if (event == KUTRACE_WIDE) {
		lane->wide = arg;
		lane->has_wide = true;
	} else if (kt_kutrace_extra(entry, words, &extra) && is_sound(&extra)) {
		return add_extra(lane, arg, &extra, error);
	}
	return 0;
}

/* The fixed names at the front of a file carry stamps of their own; they are not events. */
static int take_name(struct kt_lane *lane, const uint64_t *entry, size_t words,
		     struct kutap_error *error)
{
	uint16_t id = *entry;

	if ((kt_entry_event(*entry) & ~0xf0) != KUTRACE_NAME_THREAD)
		return kt_kutrace_is_export(lane->trace) ? take_addition(lane, entry, words, error)
							 : 0;
	if (!lane->thread->tid || kt_kutrace_tid(lane->trace, id) != lane->thread->tid)
		return 0;
	kt_lane_set_time(lane, lane->ticks);
	return add_about(lane, KUTAP_EVENT_RENAME, id, error);
}

int kt_kutrace_entry(struct kt_lane *lane, const uint64_t *entry, size_t words,
		     struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	struct kutap_event *added;

	if (kutrace_is_name(event))
		return take_name(lane, entry, words, error);
	kt_lane_set_time(lane, lane->ticks);
	switch (event) {
	case KUTRACE_SWITCH:
		return add_about(lane, KUTAP_EVENT_SWITCH, arg, error);
	case KUTAP_ENTRY_WAKEUP:
		return add_about(lane, KUTAP_EVENT_WAKEUP, arg, error);
	case KUTRACE_RPC_REQUEST ... KUTRACE_RPC_RESUME:
		add_named(lane, KUTAP_EVENT_RPC,
			  (uint16_t)arg ? event - KUTRACE_RPC_REQUEST : KUTAP_RPC_SWITCH,
			  KUTRACE_NAME_METHOD, arg);
		break;
	case KUTRACE_LOCK_CONTENDED ... KUTRACE_LOCK_RELEASED:
		add_named(lane, KUTAP_EVENT_LOCK, event - KUTRACE_LOCK_CONTENDED, KUTRACE_NAME_LOCK,
			  arg);
		break;
	case KUTRACE_ENQUEUE ... KUTRACE_DEQUEUE:
		add_named(lane, KUTAP_EVENT_QUEUE, event - KUTRACE_ENQUEUE, KUTRACE_NAME_QUEUE,
			  arg);
		lane->last[-1].detail = queued_rpc(lane, entry);
		break;
	case KUTRACE_MARK_A ... KUTRACE_MARK_C:
		add(lane, KUTAP_EVENT_MARK, 0, 0)->name =
			kt_kutrace_label(arg, kt_lane_scratch(lane, KUTRACE_LABEL_BYTES));
		break;
	case KUTRACE_MARK_NUMBER:
		added = add(lane, KUTAP_EVENT_MARK, 0, 0);
		added->flags = KUTAP_FLAG_NUMBER;
		added->value = arg;
		break;
	case KUTAP_ENTRY_PACKET_RX ... KUTAP_ENTRY_PACKET_TX:
		add(lane, KUTAP_EVENT_PACKET, event - KUTAP_ENTRY_PACKET_RX, arg);
		break;
	case KUTRACE_MESSAGE_RX ... KUTRACE_MESSAGE_TX:
		add(lane, KUTAP_EVENT_MESSAGE, event - KUTRACE_MESSAGE_RX, arg);
		break;
	case KUTAP_ENTRY_IPI:
	case KUTRACE_MONITOR_STORE:
		add(lane, KUTAP_EVENT_IPI, 0, 0)->value = (uint16_t)arg;
		break;
	case KUTAP_ENTRY_IDLE_ENTER:
		kt_lane_add(lane, KUTAP_EVENT_IDLE_ENTER, lane->trace->names.idle)->value =
			(uint16_t)arg;
		break;
	case KUTAP_ENTRY_IDLE_EXIT:
		kt_lane_add(lane, KUTAP_EVENT_IDLE_EXIT, lane->trace->names.idle);
		break;
	case KUTRACE_FREQUENCY_BEFORE:
	case KUTRACE_FREQUENCY:
		add_frequency(lane, arg);
		break;
	case KUTRACE_OLD_SAMPLE:
	case KUTAP_ENTRY_SAMPLE_USER ... KUTAP_ENTRY_SAMPLE_KERNEL:
		added = add(lane, KUTAP_EVENT_SAMPLE, 0, entry[1]);
		added->name = "";
		added->flags = entry[1] >> 63 ? 0 : KUTAP_FLAG_USER;
		add_frequency(lane, arg);
		break;
	}
	return 0;
}

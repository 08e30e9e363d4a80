// SPDX-License-Identifier: MIT
/* Upstream KUtrace's entries, other than calls and returns. */
#include <string.h>

#include "decode/kutrace.h"

/* Upstream reads a time delta from here up as negative. */
#define NEGATIVE_DELTA 2000000000U

bool kt_kutrace_time(uint64_t word, uint64_t *ticks, bool *first_entry)
{
	int64_t step;

	if (!word || word == UINT64_MAX)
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
	static const uint16_t ipc_milli[16] = { 0,    125,  250,  375,	500,  625,  750,  875,
						1000, 1250, 1500, 1750, 2000, 2500, 3000, 3500 };
	static const uint16_t coarse_misses[4] = { 0, 8, 64, 512 };
	uint8_t code = lane->side_block[entry - lane->buffer] >> (of_merged_call ? 4 : 0) & 0xf;
	struct kutap_event *event = kt_lane_add(lane, KT_EVENT_COUNTS, "");

	if (lane->side_flags == KUTRACE_FLAG_IPC) {
		event->flags = KUTAP_FLAG_HAS_IPC;
		event->value = ipc_milli[code];
	} else if (lane->side_flags == KUTRACE_FLAG_LLC) {
		event->flags = KUTAP_FLAG_HAS_LLC;
		event->detail = code < 2 ? code : 2U << code;
	} else {
		event->flags = KUTAP_FLAG_HAS_IPC | KUTAP_FLAG_HAS_LLC;
		event->value = ipc_milli[code & 0xc];
		event->detail = coarse_misses[code & 3];
	}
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

static const char *base40_label(struct kt_lane *lane, uint32_t packed)
{
	static const char digits[] = "_abcdefghijklmnopqrstuvwxyz0123456789-./";
	char *label = kt_lane_scratch(lane, 8), *out = label;

	for (; packed; packed /= 40)
		*out++ = digits[packed % 40];
	*out = '\0';
	return label;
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
	add(lane, type, code, id)->name =
		kt_names_get(&lane->trace->names, KT_NAME_KUTRACE, kind, id) ?: "";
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
		event->code = KUTAP_STATE_UNKNOWN;
	return 0;
}

int kt_kutrace_entry(struct kt_lane *lane, const uint64_t *entry, size_t words,
		     struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	struct kutap_event *added;

	/* The fixed names at the front of a file carry stamps of their own; they are not events. */
	if (event < KUTRACE_SWITCH && event != KUTRACE_OLD_SAMPLE) {
		if ((event & ~0xf0) != KUTRACE_NAME_THREAD || !lane->thread->tid ||
		    (uint16_t)arg != (uint16_t)lane->thread->tid)
			return 0;
		kt_lane_set_time(lane, lane->ticks);
		return add_about(lane, KUTAP_EVENT_RENAME, lane->thread->tid, error);
	}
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
		lane->last[-1].detail = 0;
		break;
	case KUTRACE_MARK_A ... KUTRACE_MARK_C:
		add(lane, KUTAP_EVENT_MARK, 0, 0)->name = base40_label(lane, arg);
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

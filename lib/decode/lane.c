// SPDX-License-Identifier: MIT
/* The block decoder: time, calls and returns. */
#include "decode/lane.h"

#define FIRST_CALL 0x400
#define OLD_SCHED 0x9ff

static inline __attribute__((always_inline)) void describe_call(const struct kutap_trace *trace,
								uint32_t call, uint16_t arg,
								struct kutap_event *event)
{
	const struct kt_names *names = &trace->names;
	uint32_t number = call & 0xff;

	if (likely(call >= KUTAP_ENTRY_SYSCALL)) {
		uint32_t slot = kutap_event_slot(call);

		if (unlikely(call == KT_ENTRY_SCHED ||
			     (call == OLD_SCHED && trace->kutrace_entries))) {
			event->type = KUTAP_EVENT_SCHED_ENTER;
			event->name = names->sched;
			return;
		}
		event->type = KUTAP_EVENT_SYSCALL_ENTER;
		event->name = names->slots[slot];
		event->code = slot % KUTAP_SLOT_COMPAT;
		event->value = arg;
		if (unlikely(slot == KUTAP_SLOT_OTHER))
			event->code = UINT32_MAX;
		else if (unlikely(slot >= KUTAP_SLOT_COMPAT))
			event->flags = KUTAP_FLAG_COMPAT;
	} else if (call < KUTAP_ENTRY_IRQ) {
		event->type = KUTAP_EVENT_FAULT_ENTER;
		event->name = names->traps[number];
		event->code = number;
		event->flags = (arg & KUTAP_FAULT_ARG_USER ? KUTAP_FLAG_USER : 0) |
			       (arg & KUTAP_FAULT_ARG_WRITE ? KUTAP_FLAG_WRITE : 0);
	} else if (call == KUTAP_ENTRY_SOFTIRQ) {
		event->type = KUTAP_EVENT_SOFTIRQ_ENTER;
		event->name = names->softirqs[arg % KT_SOFTIRQS];
		event->code = arg;
	} else if (number >= KUTAP_FIRST_VECTOR || trace->info.source == KUTAP_SOURCE_KUTRACE) {
		event->type = KUTAP_EVENT_IRQ_ENTER;
		event->name = names->vectors[number];
		event->code = number;
		event->flags = KUTAP_FLAG_VECTOR;
	} else {
		event->type = KUTAP_EVENT_IRQ_ENTER;
		event->name = names->unnamed_irq;
		event->code = number << 16 | arg;
	}
}

void kt_frame_event(const struct kutap_trace *trace, uint64_t frame, struct kutap_event *event)
{
	event->code = event->flags = event->value = 0;
	describe_call(trace, MAX(kt_entry_event(frame), FIRST_CALL) & ~KUTAP_ENTRY_RETURN, frame,
		      event);
}

/* What an entry cannot say by itself: a number without a slot, or a device's name. */
static void complete_call(struct kt_lane *lane, struct kutap_event *event, bool entering)
{
	const struct kt_names *names = &lane->trace->names;

	if (event->type == KUTAP_EVENT_SYSCALL_ENTER && event->code == UINT32_MAX) {
		if (entering)
			lane->other_number = lane->has_wide ? lane->wide : UINT32_MAX;
		event->code = lane->other_number;
		event->name = kt_names_get(names, KT_NAME_SYSCALL, 0, event->code) ?: event->name;
	} else if (event->type == KUTAP_EVENT_IRQ_ENTER && !(event->flags & KUTAP_FLAG_VECTOR)) {
		event->name = kt_native_irq_name(lane, event->code);
	} else if (event->type == KUTAP_EVENT_SOFTIRQ_ENTER && entering) {
		lane->softirq = event->code;
	}
}

static inline struct kutap_event *add_call(struct kt_lane *lane, uint32_t call, uint16_t arg,
					   bool entering)
{
	struct kutap_event *event = kt_lane_add(lane, 0, NULL);

	describe_call(lane->trace, call, arg, event);
	if (unlikely(event->type != KUTAP_EVENT_SYSCALL_ENTER || event->code == UINT32_MAX))
		complete_call(lane, event, entering);
	return event;
}

static inline void make_exit(const struct kt_lane *lane, struct kutap_event *event, int64_t result)
{
	event->type++;
	event->value = event->type == KUTAP_EVENT_SYSCALL_EXIT ? result : 0;
	if (event->type != KUTAP_EVENT_FAULT_EXIT)
		return;
	event->flags = 0;
	if (result != KUTAP_FAULT_END_MINOR && !lane->trace->kutrace_entries)
		event->flags =
			result == KUTAP_FAULT_END_MAJOR ? KUTAP_FLAG_MAJOR : KUTAP_FLAG_ESTIMATED;
}

static inline void decode_call(struct kt_lane *lane, const uint64_t *entry, uint32_t call)
{
	uint8_t delta = *entry >> 24, byte = *entry >> 16;
	const struct kutap_event *enter = add_call(lane, call, *entry, true);
	struct kutap_event *exit;

	if (!delta)
		return;
	kt_lane_set_time(lane, lane->ticks + delta);
	if (unlikely(lane->side_block))
		kt_kutrace_counts(lane, entry, true);
	exit = kt_lane_add(lane, enter->type, enter->name);
	exit->code = enter->code;
	exit->flags = enter->flags;
	make_exit(lane, exit,
		  lane->trace->kutrace_entries ? (int8_t)byte : kutap_merged_result(byte));
}

static inline void decode_return(struct kt_lane *lane, uint64_t word, uint32_t call)
{
	int64_t result = (int32_t)word;
	uint16_t arg = word;

	if (unlikely(lane->has_wide)) {
		result = (uint64_t)lane->wide << 32 | (uint32_t)word;
	} else if (unlikely(lane->trace->kutrace_entries)) {
		/* Its results are cut to 16 bits; take the highest for errors. */
		if (!((uint32_t)word >> 16) && arg >= 0x10000 - 4095)
			result = (int16_t)arg;
		if (call == KUTAP_ENTRY_SOFTIRQ)
			arg = lane->softirq;
	}
	make_exit(lane, add_call(lane, call, arg, false), result);
}

static bool batch_has_room(const struct kt_lane *lane)
{
	return lane->last <= lane->events + KT_LANE_EVENTS - KT_EVENTS_PER_ENTRY &&
	       lane->scratch_used <= KT_LANE_SCRATCH_BYTES - KT_LABEL_TEXT_BYTES;
}

int kt_lane_decode(struct kt_lane *lane, struct kutap_error *error)
{
	bool kutrace = lane->trace->kutrace_entries;

	while (lane->word < lane->end && batch_has_room(lane)) {
		const uint64_t *entry = lane->word++;
		uint32_t event = kt_entry_event(*entry);
		size_t words;
		int err;

		if (likely(!kutrace))
			lane->ticks += kt_stamp_step(lane->ticks, *entry);
		else if (kt_kutrace_time(*entry, &lane->ticks, &lane->first_entry))
			continue;

		if (likely(event >= FIRST_CALL)) {
			kt_lane_set_time(lane, lane->ticks);
			if (unlikely(lane->side_block))
				kt_kutrace_counts(lane, entry, false);
			if (event & KUTAP_ENTRY_RETURN)
				decode_return(lane, *entry, event - KUTAP_ENTRY_RETURN);
			else
				decode_call(lane, entry, event);
			lane->has_wide = false;
			continue;
		}

		words = kt_entry_words(event);
		if (words > (size_t)(lane->end - entry)) {
			lane->word = lane->end;
			break;
		}
		lane->word = entry + words;
		err = kutrace ? kt_kutrace_entry(lane, entry, words, error)
			      : kt_native_entry(lane, entry, words, error);
		if (err)
			return err;
	}
	return 0;
}

int kt_lane_begin(struct kt_lane *lane, const struct kt_ref *ref, size_t bytes,
		  struct kutap_error *error)
{
	lane->time_ns = MAX(lane->time_ns, lane->earliest_ns);
	lane->word = lane->buffer;
	lane->end = lane->buffer + bytes / 8;
	if (!(ref->chunk.flags & KT_CHUNK_CONTINUES))
		lane->ticks = ref->chunk.ticks;
	lane->ticks = kt_trace_clamp_ticks(lane->trace, lane->ticks);
	return lane->trace->kutrace_entries ? kt_kutrace_begin(lane, bytes, error) : 0;
}

// SPDX-License-Identifier: MIT
/* The block decoder: time, calls and returns. */
#include "decode/decoder.h"

#include "decode/kutrace.h"
#include "decode/resource_slots.h"

static inline __attribute__((always_inline)) void describe_call(const struct kutap_trace *trace,
								uint32_t call, uint16_t arg,
								struct kutap_event *event)
{
	const struct kt_names *names = &trace->names;
	uint32_t number = call & 0xff;

	if (likely(call >= KUTAP_ENTRY_SYSCALL)) {
		uint32_t slot = kutap_event_slot(call);

		if (unlikely(call == KT_ENTRY_SCHED ||
			     (call == KUTRACE_OLD_SCHED && trace->kutrace_entries))) {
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
	describe_call(trace, MAX(kt_entry_event(frame), KT_ENTRY_FIRST_CALL) & ~KUTAP_ENTRY_RETURN,
		      frame, event);
}

/* Adds what the entry lacks: the number of a call without a slot, or a device's name. */
static void complete_call(struct kt_decoder *decoder, struct kutap_event *event, bool entering)
{
	const struct kt_names *names = &decoder->trace->names;

	if (event->type == KUTAP_EVENT_SYSCALL_ENTER && event->code == UINT32_MAX) {
		if (entering)
			decoder->other_number = decoder->has_wide ? decoder->wide : UINT32_MAX;
		event->code = decoder->other_number;
		event->name = kt_names_get(names, KT_NAME_SYSCALL, 0, event->code) ?: event->name;
	} else if (event->type == KUTAP_EVENT_IRQ_ENTER && !(event->flags & KUTAP_FLAG_VECTOR)) {
		event->name = kt_native_irq_name(decoder, event->code);
	} else if (event->type == KUTAP_EVENT_SOFTIRQ_ENTER && entering) {
		decoder->softirq = event->code;
	}
}

static inline __attribute__((always_inline)) struct kutap_event *
add_call(struct kt_decoder *decoder, uint32_t call, uint16_t arg, bool entering)
{
	struct kutap_event *event = kt_decoder_add(decoder, 0, NULL);

	describe_call(decoder->trace, call, arg, event);
	if (unlikely(event->type != KUTAP_EVENT_SYSCALL_ENTER || event->code == UINT32_MAX))
		complete_call(decoder, event, entering);
	return event;
}

static inline void make_exit(const struct kt_decoder *decoder, struct kutap_event *event,
			     int64_t result)
{
	event->type++;
	event->value = event->type == KUTAP_EVENT_SYSCALL_EXIT ? result : 0;
	if (event->type != KUTAP_EVENT_FAULT_EXIT)
		return;
	event->flags = 0;
	if (result != KUTAP_FAULT_END_MINOR && !decoder->trace->kutrace_entries)
		event->flags =
			result == KUTAP_FAULT_END_MAJOR ? KUTAP_FLAG_MAJOR : KUTAP_FLAG_ESTIMATED;
}

static inline void decode_call(struct kt_decoder *decoder, const struct kt_block_entry *entry)
{
	uint8_t delta = entry->head >> 24, byte = entry->head >> 16;
	const struct kutap_event *enter = add_call(decoder, entry->event, entry->head, true);
	struct kutap_event *exit;

	if (!delta)
		return;
	kt_decoder_set_time(decoder, decoder->ticks + delta);
	if (unlikely(decoder->side_block))
		kt_kutrace_counts(decoder, entry->words, true);
	exit = kt_decoder_add(decoder, enter->type, enter->name);
	exit->code = enter->code;
	exit->flags = enter->flags;
	make_exit(decoder, exit,
		  decoder->trace->kutrace_entries ? (int8_t)byte : kutap_merged_result(byte));
}

static inline void decode_return(struct kt_decoder *decoder, uint64_t word, uint32_t call)
{
	int64_t result = (int32_t)word;
	uint16_t arg = word;

	if (unlikely(decoder->has_wide)) {
		result = (uint64_t)decoder->wide << 32 | (uint32_t)word;
	} else if (unlikely(decoder->trace->kutrace_entries)) {
		result = kutrace_result(word);
		if (call == KUTAP_ENTRY_SOFTIRQ)
			arg = decoder->softirq;
	}
	make_exit(decoder, add_call(decoder, call, arg, false), result);
}

static bool batch_has_room(const struct kt_decoder *decoder)
{
	return decoder->last <= decoder->events + KT_DECODER_EVENTS - KT_EVENTS_PER_ENTRY &&
	       decoder->scratch_used <= KT_DECODER_SCRATCH_BYTES - KT_LABEL_TEXT_BYTES;
}

int kt_decoder_run(struct kt_decoder *decoder, struct kutap_error *error)
{
	bool kutrace = decoder->trace->kutrace_entries;
	struct kt_block_entry entry;

	decoder->batch++;
	while (batch_has_room(decoder) && kt_entry_next(&decoder->unread, &entry)) {
		if (unlikely(entry.event < KT_ENTRY_FIRST_CALL)) {
			int err = (kutrace ? kt_kutrace_entry : kt_native_entry)(
				decoder, entry.words, entry.word_count, error);

			if (likely(!err))
				continue;
			if (err == KT_END_BATCH)
				decoder->unread.next = entry.words;
			return MIN(err, 0);
		}
		if (likely(!kutrace))
			decoder->ticks += kt_stamp_step(decoder->ticks, entry.head);
		else
			kt_kutrace_time(entry.head, &decoder->ticks, &decoder->first_entry);
		kt_decoder_set_time(decoder, decoder->ticks);
		if (unlikely(decoder->side_block))
			kt_kutrace_counts(decoder, entry.words, false);
		if (entry.event & KUTAP_ENTRY_RETURN)
			decode_return(decoder, entry.head, entry.event - KUTAP_ENTRY_RETURN);
		else
			decode_call(decoder, &entry);
		decoder->has_wide = false;
	}
	return 0;
}

int kt_decoder_begin(struct kt_decoder *decoder, const struct kt_ref *ref, size_t bytes,
		     struct kutap_error *error)
{
	decoder->time_ns = MAX(decoder->time_ns, decoder->earliest_ns);
	decoder->unread.next = decoder->buffer;
	decoder->unread.end = decoder->buffer + bytes / 8;
	if (!(ref->chunk.flags & KT_CHUNK_CONTINUES)) {
		decoder->ticks = ref->chunk.ticks;
		kt_resource_slots_clear(decoder->resources);
	}
	decoder->ticks = kt_trace_clamp_ticks(decoder->trace, decoder->ticks);
	return decoder->trace->kutrace_entries ? kt_kutrace_begin(decoder, bytes, error) : 0;
}

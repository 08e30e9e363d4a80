// SPDX-License-Identifier: MIT
#include "format/encoder.h"

#include <errno.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "base/util.h"
#include "format/event_table.h"
#include "format/resource_record.h"

/* More than any one event takes, with the records of its thread, irq name and resource. */
#define RESERVE_WORDS 64
/* A STATE cannot say that a CPU is in the scheduler, so a block should end before such a call. */
#define SCHEDULER_WORDS 256

static void put_word(struct kt_encoder *encoder, uint64_t word)
{
	encoder->block->words[encoder->words++] = word;
}

static void put_entry(struct kt_encoder *encoder, uint64_t entry)
{
	put_word(encoder, encoder->last_ticks << KUTAP_STAMP_SHIFT | entry);
}

static void put_record(struct kt_encoder *encoder, uint32_t type, uint32_t arg, const void *payload,
		       size_t bytes)
{
	uint64_t words[KUTAP_RECORD_MAX_PAYLOAD];
	size_t count = bytes / 8;

	memcpy(words, payload, bytes);
	while (count && !words[count - 1])
		count--;
	put_entry(encoder, KUTAP_RECORD(type, arg, count));
	for (size_t i = 0; i < count; i++)
		put_word(encoder, words[i]);
}

static void put_tagged(struct kt_encoder *encoder, uint32_t event, uint32_t tid, int64_t cpu)
{
	if (cpu < 0 || cpu >= KUTAP_TAG_WIDE) {
		put_entry(encoder, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, cpu));
		cpu = KUTAP_TAG_WIDE;
	}
	put_entry(encoder, KUTAP_ENTRY(event, tid | cpu << KUTAP_TID_BITS));
}

struct kutap_thread_payload kt_thread_payload(const struct kutap_thread *thread)
{
	struct kutap_thread_payload payload = {
		.pid = thread->pid,
		.flags = thread->flags & KUTAP_THREAD_KERNEL ? KUTAP_PAYLOAD_KERNEL_THREAD : 0,
		.priority = thread->priority,
		.start_ns = thread->start_monotonic_ns,
		.cgroup_id = thread->cgroup_id,
	};

	kt_text_raw(payload.name, sizeof(payload.name), thread->name);
	kt_text_raw(payload.process_name, sizeof(payload.process_name), thread->process_name);
	return payload;
}

static void emit_thread_record(struct kt_encoder *encoder, uint32_t tid,
			       const struct kutap_thread_payload *payload)
{
	uint64_t *slot = &encoder->thread_slots[tid % KUTAP_THREAD_CACHE_SLOTS];
	uint64_t key = kt_hash(payload, sizeof(*payload), tid);

	if (!tid || *slot == key)
		return;
	*slot = key;
	put_record(encoder, KUTAP_RECORD_THREAD, tid, payload, sizeof(*payload));
}

static uint32_t emit_thread(struct kt_encoder *encoder, const struct kutap_thread *thread)
{
	struct kutap_thread_payload payload;

	if (!thread || !thread->tid)
		return 0;
	payload = kt_thread_payload(thread);
	emit_thread_record(encoder, thread->tid & KUTAP_TID_MASK, &payload);
	return thread->tid & KUTAP_TID_MASK;
}

static void emit_irq_name(struct kt_encoder *encoder, uint64_t frame,
			  const char name[KUTAP_IRQ_NAME_BYTES])
{
	uint32_t high = (frame >> KUTAP_ENTRY_SHIFT) - KUTAP_ENTRY_IRQ;
	uint32_t irq = high << 16 | (uint16_t)frame;
	uint64_t key;

	if (high >= KUTAP_FIRST_VECTOR)
		return;
	key = kt_hash(name, KUTAP_IRQ_NAME_BYTES, irq);
	if (encoder->irq_slots[irq % KUTAP_IRQ_CACHE_SLOTS] == key)
		return;
	encoder->irq_slots[irq % KUTAP_IRQ_CACHE_SLOTS] = key;
	put_record(encoder, KUTAP_RECORD_IRQ_NAME, irq, name, KUTAP_IRQ_NAME_BYTES);
}

/* Returns its slot. */
static uint32_t emit_resource(struct kt_encoder *encoder, const struct kutap_event *event)
{
	struct kt_resource_record record;
	uint64_t key = kt_resource_record_init(&record, event);
	uint32_t slot = key % KUTAP_RESOURCE_SLOTS;

	if (encoder->resource_slots[slot] == key)
		return slot;
	encoder->resource_slots[slot] = key;
	for (size_t done = 0; done < record.name_bytes; done += KT_TEXT_RECORD_BYTES) {
		char text[KT_TEXT_RECORD_BYTES] = { 0 };

		memcpy(text, record.name + done, MIN(record.name_bytes - done, sizeof(text)));
		put_record(encoder, KUTAP_RECORD_TEXT, 0, text, sizeof(text));
	}
	put_record(encoder, KUTAP_RECORD_RESOURCE, record.arg | slot, &record.payload,
		   sizeof(record.payload));
	return slot;
}

static void emit_state(struct kt_encoder *encoder)
{
	emit_thread_record(encoder, encoder->tid, &encoder->thread);
	emit_irq_name(encoder, encoder->frames.irq, encoder->irq_name);
	put_record(encoder, KUTAP_RECORD_STATE,
		   encoder->tid | (encoder->unsure ? KUTAP_STATE_UNSURE : 0), &encoder->frames,
		   sizeof(encoder->frames));
	if (encoder->in_scheduler)
		put_entry(encoder, KUTAP_ENTRY(KT_ENTRY_SCHED, 0));
	encoder->described = true;
}

static void set_thread(struct kt_encoder *encoder, const struct kutap_thread *thread)
{
	encoder->tid = thread ? thread->tid & KUTAP_TID_MASK : 0;
	if (encoder->tid)
		encoder->thread = kt_thread_payload(thread);
}

static void set_time(struct kt_encoder *encoder, uint64_t ticks)
{
	bool out_of_reach = ticks - encoder->last_ticks > KUTAP_STAMP_MAX_STEP;

	encoder->last_ticks = ticks;
	if (unlikely(out_of_reach))
		put_entry(encoder, KUTAP_ENTRY(KUTAP_ENTRY_TIME, ticks >> KUTAP_STAMP_BITS));
}

static void commit(struct kt_encoder *encoder, uint32_t events)
{
	struct kutap_block *block = encoder->block;

	events += KUTAP_COMMIT_EVENTS(block->commit);
	__atomic_store_n(&block->commit, events * KUTAP_COMMIT_ONE_EVENT + encoder->words,
			 __ATOMIC_RELEASE);
}

static bool open_block(struct kt_encoder *encoder, uint64_t ticks)
{
	struct kutap_block *block = encoder->next_block(encoder, encoder->context);
	static const uint64_t none[KUTAP_CLASSES];

	if (!block) {
		if (encoder->block && !encoder->refused) {
			set_time(encoder, ticks);
			put_entry(encoder, KUTAP_ENTRY(KUTAP_ENTRY_GAP, 0));
			commit(encoder, 0);
		}
		encoder->refused = true;
		return false;
	}
	block->commit = 0;
	block->cpu = encoder->cpu;
	block->start_ticks = ticks;
	encoder->block = block;
	encoder->words = 0;
	encoder->merge_words = UINT32_MAX;
	encoder->last_ticks = ticks;
	encoder->refused = false;
	memset(encoder->thread_slots, 0, sizeof(encoder->thread_slots));
	memset(encoder->irq_slots, 0, sizeof(encoder->irq_slots));
	memset(encoder->resource_slots, 0, sizeof(encoder->resource_slots));
	if (memcmp(encoder->lost, none, sizeof(none)) != 0)
		put_record(encoder, KUTAP_RECORD_LOST, 0, encoder->lost, sizeof(encoder->lost));
	memset(encoder->lost, 0, sizeof(encoder->lost));
	if (encoder->described)
		emit_state(encoder);
	return true;
}

static inline bool merge_return(struct kt_encoder *encoder, uint64_t frame, uint64_t ticks,
				int64_t result)
{
	uint64_t delta = ticks - encoder->last_ticks;
	int byte = kutap_merged_byte(result);
	__u64 *call;

	if (encoder->merge_words != encoder->words || !delta || delta > KUTAP_MERGED_MAX_TICKS ||
	    byte < 0)
		return false;
	call = &encoder->block->words[encoder->words - 1];
	if (((*call ^ frame) >> KUTAP_ENTRY_SHIFT) & 0xfff)
		return false;
	*call |= delta << 24 | (uint64_t)byte << 16;
	encoder->merge_words = UINT32_MAX;
	return true;
}

static int64_t return_value(const struct kutap_event *event)
{
	if (event->type == KUTAP_EVENT_SYSCALL_EXIT)
		return event->value;
	if (event->type != KUTAP_EVENT_FAULT_EXIT)
		return (uint16_t)kt_event_frame(event);
	if (event->flags & KUTAP_FLAG_ESTIMATED)
		return KUTAP_FAULT_END_UNSEEN;
	return event->flags & KUTAP_FLAG_MAJOR ? KUTAP_FAULT_END_MAJOR : KUTAP_FAULT_END_MINOR;
}

static bool try_merge(struct kt_encoder *encoder, uint64_t ticks, const struct kutap_event *event)
{
	uint64_t frame = kt_event_frame(event);

	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_EXIT:
	case KUTAP_EVENT_FAULT_EXIT:
		return merge_return(encoder, frame, ticks, return_value(event));
	case KUTAP_EVENT_IRQ_EXIT:
		return frame == encoder->frames.irq && merge_return(encoder, frame, ticks, 0);
	case KUTAP_EVENT_SOFTIRQ_EXIT:
		return frame == encoder->frames.softirq && merge_return(encoder, frame, ticks, 0);
	default:
		return false;
	}
}

static void put_call_or_return(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint64_t frame = kt_event_frame(event);
	uint32_t call = frame >> KUTAP_ENTRY_SHIFT;
	int64_t value;

	if (event->type == KUTAP_EVENT_IRQ_ENTER || event->type == KUTAP_EVENT_IRQ_EXIT) {
		char name[KUTAP_IRQ_NAME_BYTES];

		kt_text_raw(name, sizeof(name), event->name);
		emit_irq_name(encoder, frame, name);
	}
	if (kt_event_is_enter(event)) {
		if (call == kutap_slot_event(KUTAP_SLOT_OTHER))
			put_entry(encoder, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, event->code));
		put_entry(encoder, frame);
		encoder->merge_words = encoder->words;
		return;
	}
	value = return_value(event);
	if (value != (int32_t)value)
		put_entry(encoder, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, (uint64_t)value >> 32));
	put_entry(encoder, KUTAP_ENTRY(call + KUTAP_ENTRY_RETURN, value));
}

static void put_switch(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint32_t base =
		event->flags & KT_FLAG_UNSURE ? KUTAP_ENTRY_SWITCH_UNSURE : KUTAP_ENTRY_SWITCH;
	uint32_t tid = emit_thread(encoder, event->other);
	uint32_t slot = event->detail ? kutap_event_slot(event->detail >> KUTAP_ENTRY_SHIFT)
				      : KUTAP_SLOT_NONE;

	put_entry(encoder, KUTAP_ENTRY(base + (event->code & 7), tid | slot << KUTAP_TID_BITS));
}

static void put_wakeup(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint32_t tid = emit_thread(encoder, event->other), waker = KT_WAKER_OF(event->flags);
	uint64_t softirq = waker == KUTAP_WAKER_SOFTIRQ ? event->code : 0;

	if (waker)
		put_record(encoder, KUTAP_RECORD_WAKER, waker, &softirq, sizeof(softirq));
	put_tagged(encoder, KUTAP_ENTRY_WAKEUP, tid, event->value);
}

static void put_mark(struct kt_encoder *encoder, const struct kutap_event *event)
{
	struct {
		uint64_t id;
		char label[KUTAP_MARK_LABEL_BYTES];
	} payload = { .id = event->detail };
	const char *label = event->name ?: "";
	uint32_t kind;

	if (event->type == KUTAP_EVENT_RPC) {
		kind = KT_MARK_RPC + event->code;
	} else if (event->type == KUTAP_EVENT_LOCK) {
		kind = KT_MARK_LOCK + event->code;
	} else if (event->type == KUTAP_EVENT_QUEUE) {
		kind = KT_MARK_QUEUE + event->code;
	} else if (event->type == KUTAP_EVENT_MESSAGE) {
		kind = KT_MARK_MESSAGE + event->code;
		payload.id = (uint32_t)event->detail | (uint64_t)event->value << 32;
	} else if (event->flags & KUTAP_FLAG_NUMBER) {
		kind = KT_MARK_NUMBER;
		payload.id = event->value;
	} else {
		kind = *label == '/' ? KUTAP_MARK_KIND_END : KUTAP_MARK_KIND_BEGIN;
		label += kind == KUTAP_MARK_KIND_END;
	}
	kt_text_raw(payload.label, sizeof(payload.label), label);
	put_record(encoder, KUTAP_RECORD_MARK, kind, &payload, sizeof(payload));
}

static void put_lost(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint64_t counts[KUTAP_CLASSES] = { 0 };

	counts[event->code < KUTAP_CLASSES ? event->code : KUTAP_CLASS_OTHER] = event->value;
	put_record(encoder, KUTAP_RECORD_LOST, 0, counts, sizeof(counts));
}

static void put_counts(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint64_t payload[] = { 1000 | (uint64_t)event->value << 32, event->detail };

	put_record(encoder, KUTAP_RECORD_COUNTS,
		   (event->flags & KUTAP_FLAG_HAS_IPC ? KUTAP_COUNTS_IPC : 0) |
			   (event->flags & KUTAP_FLAG_HAS_LLC ? KUTAP_COUNTS_LLC : 0),
		   payload, sizeof(payload));
}

static void put_socket(struct kt_encoder *encoder, const struct kutap_event *event)
{
	uint64_t word = KUTAP_SOCKET_WORD(event->detail, MIN(MAX(event->value, 0), UINT32_MAX));

	put_record(encoder, KUTAP_RECORD_SOCKET, emit_resource(encoder, event) | event->code << 8,
		   &word, sizeof(word));
}

static void put_kernel_lock(struct kt_encoder *encoder, const struct kutap_event *event)
{
	struct kutap_lock_payload payload = { .hash = event->detail };

	kt_text_raw(payload.symbol, sizeof(payload.symbol), event->name ?: "");
	put_record(encoder, KUTAP_RECORD_KERNEL_LOCK, event->code, &payload, sizeof(payload));
}

static void put_simple(struct kt_encoder *encoder, uint32_t entry, uint32_t arg)
{
	put_entry(encoder, KUTAP_ENTRY(entry, arg));
}

static uint64_t get_member(const struct kutap_event *event, enum kt_member member)
{
	if (member == KT_MEMBER_CODE)
		return event->code;
	if (member == KT_MEMBER_DETAIL)
		return event->detail;
	if (member == KT_MEMBER_WRITE)
		return !!(event->flags & KUTAP_FLAG_WRITE);
	return member == KT_MEMBER_NONE ? 0 : event->value;
}

static void put_plain(struct kt_encoder *encoder, const struct kutap_event *event)
{
	const struct kt_event_type *plain = kt_plain_event(event->type);
	uint64_t payload[ARRAY_SIZE(plain->payload)];

	if (!plain)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(payload); i++)
		payload[i] = get_member(event, plain->payload[i]);
	put_record(encoder, plain->record, get_member(event, plain->arg), payload, sizeof(payload));
}

static void put_event(struct kt_encoder *encoder, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER ... KUTAP_EVENT_SOFTIRQ_EXIT:
		return put_call_or_return(encoder, event);
	case KUTAP_EVENT_SCHED_ENTER:
		return put_simple(encoder, KT_ENTRY_SCHED, 0);
	case KUTAP_EVENT_SCHED_EXIT:
		return put_simple(encoder, KT_ENTRY_SCHED + KUTAP_ENTRY_RETURN, 0);
	case KUTAP_EVENT_SWITCH:
		return put_switch(encoder, event);
	case KUTAP_EVENT_WAKEUP:
		return put_wakeup(encoder, event);
	case KUTAP_EVENT_MIGRATE:
		return put_tagged(encoder, KUTAP_ENTRY_MIGRATE, emit_thread(encoder, event->other),
				  event->value);
	case KUTAP_EVENT_FORK:
		return put_simple(encoder, KUTAP_ENTRY_FORK, emit_thread(encoder, event->other));
	case KUTAP_EVENT_RENAME:
		return put_simple(encoder, KUTAP_ENTRY_RENAME, emit_thread(encoder, event->other));
	case KUTAP_EVENT_EXEC:
		return put_simple(encoder, KUTAP_ENTRY_EXEC, event->value);
	case KUTAP_EVENT_EXIT:
		return put_simple(encoder, KUTAP_ENTRY_EXIT, 0);
	case KUTAP_EVENT_IDLE_ENTER:
		return put_simple(encoder, KUTAP_ENTRY_IDLE_ENTER, event->value);
	case KUTAP_EVENT_IDLE_EXIT:
		return put_simple(encoder, KUTAP_ENTRY_IDLE_EXIT, 0);
	case KUTAP_EVENT_LOST:
		return put_lost(encoder, event);
	case KUTAP_EVENT_MARK ... KUTAP_EVENT_MESSAGE:
		return put_mark(encoder, event);
	case KUTAP_EVENT_PACKET:
		return put_simple(encoder, KUTAP_ENTRY_PACKET_RX + !!event->code, event->detail);
	case KUTAP_EVENT_IPI:
		return put_simple(encoder, KUTAP_ENTRY_IPI, event->value);
	case KUTAP_EVENT_SAMPLE:
		put_simple(encoder, KUTAP_ENTRY_SAMPLE_USER + !(event->flags & KUTAP_FLAG_USER), 0);
		return put_word(encoder, event->detail);
	case KUTAP_EVENT_RECLAIM_ENTER:
		return put_simple(encoder, KUTAP_ENTRY_RECLAIM_BEGIN, event->code);
	case KUTAP_EVENT_RECLAIM_EXIT:
		return put_simple(encoder, KUTAP_ENTRY_RECLAIM_END, event->code);
	case KUTAP_EVENT_KERNEL_LOCK:
		return put_kernel_lock(encoder, event);
	case KUTAP_EVENT_CALL:
		return put_entry(encoder,
				 KUTAP_RECORD(KUTAP_RECORD_CALL,
					      kt_syscall_slot(event->code, event->flags), 0));
	case KUTAP_EVENT_STEAL:
		return put_simple(encoder, KUTAP_ENTRY_STEAL, MIN(event->value, UINT32_MAX));
	case KUTAP_EVENT_SOCKET:
		return put_socket(encoder, event);
	case KUTAP_EVENT_RESOURCE:
		return put_entry(encoder,
				 KUTAP_RECORD(KUTAP_RECORD_USE, emit_resource(encoder, event), 0));
	case KT_EVENT_GAP:
		return put_simple(encoder, KUTAP_ENTRY_GAP, 0);
	case KT_EVENT_STOP:
		return put_simple(encoder, KUTAP_ENTRY_STOP, 0);
	case KT_EVENT_COUNTS:
		return put_counts(encoder, event);
	default:
		return put_plain(encoder, event);
	}
}

static void track_state(struct kt_encoder *encoder, const struct kutap_event *event)
{
	set_thread(encoder, event->thread);
	encoder->frames = (struct kutap_frames){ 0 };
	if (event->data)
		memcpy(&encoder->frames, event->data, sizeof(encoder->frames));
	kt_text_raw(encoder->irq_name, sizeof(encoder->irq_name), event->name);
	encoder->unsure = event->flags & KT_FLAG_UNSURE;
	encoder->described = encoder->in_scheduler = false;
}

/* Keeps the CPU's state, for the STATE record that begins the next block. */
static void track_event(struct kt_encoder *encoder, const struct kutap_event *event)
{
	struct kutap_frames *frames = &encoder->frames;
	uint64_t opened = kt_event_is_enter(event) ? kt_event_frame(event) : 0;

	if (event->type <= KUTAP_EVENT_SCHED_EXIT)
		encoder->in_scheduler = event->type == KUTAP_EVENT_SCHED_ENTER;
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
	case KUTAP_EVENT_SYSCALL_EXIT:
		*frames = (struct kutap_frames){ .syscall = opened };
		encoder->unsure = false;
		break;
	case KUTAP_EVENT_FAULT_ENTER:
	case KUTAP_EVENT_FAULT_EXIT:
		*frames = (struct kutap_frames){ .syscall = frames->syscall, .fault = opened };
		break;
	case KUTAP_EVENT_SOFTIRQ_ENTER:
	case KUTAP_EVENT_SOFTIRQ_EXIT:
		frames->softirq = opened;
		frames->irq = 0;
		break;
	case KUTAP_EVENT_IRQ_ENTER:
	case KUTAP_EVENT_IRQ_EXIT:
		frames->irq = opened;
		kt_text_raw(encoder->irq_name, sizeof(encoder->irq_name), event->name);
		break;
	case KUTAP_EVENT_SWITCH:
		set_thread(encoder, event->other);
		*frames = (struct kutap_frames){ .syscall = event->detail };
		encoder->unsure = event->flags & KT_FLAG_UNSURE;
		break;
	case KUTAP_EVENT_RENAME:
		if (event->other && event->other->tid == encoder->tid)
			set_thread(encoder, event->other);
		break;
	case KT_EVENT_GAP:
	case KT_EVENT_STOP:
		encoder->described = encoder->in_scheduler = false;
		break;
	}
}

static uint32_t loss_class(uint32_t type)
{
	switch (type) {
	case KUTAP_EVENT_SYSCALL_ENTER ... KUTAP_EVENT_SYSCALL_EXIT:
	case KUTAP_EVENT_CALL:
		return KUTAP_CLASS_SYSCALL;
	case KUTAP_EVENT_FAULT_ENTER ... KUTAP_EVENT_FAULT_EXIT:
		return KUTAP_CLASS_FAULT;
	case KUTAP_EVENT_IRQ_ENTER ... KUTAP_EVENT_SOFTIRQ_EXIT:
		return KUTAP_CLASS_IRQ;
	case KUTAP_EVENT_SCHED_ENTER ... KUTAP_EVENT_MIGRATE:
		return KUTAP_CLASS_SCHED;
	case KUTAP_EVENT_MARK ... KUTAP_EVENT_MESSAGE:
		return KUTAP_CLASS_MARK;
	default:
		return KUTAP_CLASS_OTHER;
	}
}

void kt_encoder_init(struct kt_encoder *encoder, uint32_t cpu, kt_next_block_fn *next_block,
		     void *context)
{
	*encoder = (struct kt_encoder){
		.next_block = next_block,
		.context = context,
		.cpu = cpu,
		.words = KUTAP_BLOCK_WORDS,
		.merge_words = UINT32_MAX,
	};
}

bool kt_encoder_try_syscall(struct kt_encoder *encoder, uint64_t ticks, bool enters, uint32_t slot,
			    int64_t value)
{
	uint32_t call = kutap_slot_event(slot);
	uint64_t frame = KUTAP_ENTRY(call, (uint16_t)value);

	if (unlikely(!encoder->described || encoder->words + RESERVE_WORDS > KUTAP_BLOCK_WORDS ||
		     slot == KUTAP_SLOT_OTHER || (!enters && value != (int32_t)value)))
		return false;
	if (enters || !merge_return(encoder, frame, ticks, value)) {
		set_time(encoder, ticks);
		put_entry(encoder, enters ? frame : KUTAP_ENTRY(call + KUTAP_ENTRY_RETURN, value));
		encoder->merge_words = enters ? encoder->words : UINT32_MAX;
	}
	encoder->frames = (struct kutap_frames){ .syscall = enters ? frame : 0 };
	encoder->unsure = encoder->in_scheduler = false;
	commit(encoder, 1);
	return true;
}

int kt_encoder_put(struct kt_encoder *encoder, uint64_t ticks, const struct kutap_event *event)
{
	uint32_t type = event->type;
	bool counted = type < KT_EVENT_STATE && type != KUTAP_EVENT_LOST;
	bool needs_state = counted || type == KT_EVENT_STATE;

	if (type <= KUTAP_EVENT_SYSCALL_EXIT &&
	    kt_encoder_try_syscall(encoder, ticks, type == KUTAP_EVENT_SYSCALL_ENTER,
				   kt_syscall_slot(event->code, event->flags), event->value))
		return 0;
	if (type > KT_EVENT_COUNTS || KUTAP_BIT(type) & KT_TRACEPOINT_EVENTS ||
	    (type < KT_EVENT_STATE && !kutap_event_type_name(type)) ||
	    (KUTAP_BIT(type) & KT_RESOURCE_EVENTS && !kt_resource_event_is_valid(event)))
		return -EINVAL;
	if (type == KT_EVENT_STATE) {
		track_state(encoder, event);
	} else if (counted && (!encoder->described || type == KUTAP_EVENT_EXEC) && event->thread) {
		if (type != KUTAP_EVENT_EXEC)
			encoder->frames = (struct kutap_frames){ 0 };
		set_thread(encoder, event->thread);
		encoder->described = false;
	}

	if (!encoder->described || !try_merge(encoder, ticks, event)) {
		uint32_t room = type == KUTAP_EVENT_SCHED_ENTER ? SCHEDULER_WORDS : RESERVE_WORDS;

		if (encoder->words + room > KUTAP_BLOCK_WORDS && !open_block(encoder, ticks)) {
			if (type == KUTAP_EVENT_LOST)
				encoder->lost[MIN(event->code, KUTAP_CLASSES - 1)] += event->value;
			encoder->lost[loss_class(type)] += counted;
			encoder->described |= needs_state;
			track_event(encoder, event);
			return -ENOBUFS;
		}
		set_time(encoder, ticks);
		if (needs_state && !encoder->described)
			emit_state(encoder);
		put_event(encoder, event);
	}
	track_event(encoder, event);
	commit(encoder, counted);
	return 0;
}

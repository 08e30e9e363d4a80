// SPDX-License-Identifier: MIT
/* kutap's own entries, other than calls and returns (module/uapi/kutap.h). */
#include <string.h>

#include "decode/decoder.h"
#include "decode/resource_slots.h"
#include "format/event_table.h"

static int cached_thread(struct kt_decoder *decoder, uint32_t tid,
			 const struct kutap_thread **thread, struct kutap_error *error)
{
	*thread = tid ? decoder->thread_slots[tid % KUTAP_THREAD_CACHE_SLOTS]
		      : &decoder->trace->threads.idle.public;
	if (likely(*thread && (*thread)->tid == tid))
		return 0;
	return kt_threads_add_record(decoder->cache, tid, NULL, thread, error);
}

const char *kt_native_irq_name(const struct kt_decoder *decoder, uint32_t irq)
{
	const char *name = decoder->irq_slots[irq % KUTAP_IRQ_CACHE_SLOTS].name;

	if (name && *name && decoder->irq_slots[irq % KUTAP_IRQ_CACHE_SLOTS].irq == irq)
		return name;
	return decoder->trace->names.unnamed_irq;
}

static int decode_state(struct kt_decoder *decoder, uint32_t arg, const uint64_t *payload,
			struct kutap_error *error)
{
	struct kutap_frames *frames = kt_decoder_scratch(decoder, sizeof(*frames));
	int err = cached_thread(decoder, arg & KUTAP_TID_MASK, &decoder->thread, error);
	struct kutap_event *event, irq;

	if (err)
		return err;
	memcpy(frames, payload, sizeof(*frames));
	kt_frame_event(decoder->trace, frames->irq, &irq);
	event = kt_decoder_add(
		decoder, KT_EVENT_STATE,
		irq.flags & KUTAP_FLAG_VECTOR ? irq.name : kt_native_irq_name(decoder, irq.code));
	event->data = frames;
	event->data_bytes = sizeof(*frames);
	event->flags = arg & KUTAP_STATE_UNSURE ? KT_FLAG_UNSURE : 0;
	return 0;
}

static void decode_lost(struct kt_decoder *decoder, const uint64_t *counts)
{
	static const char *const classes[KUTAP_CLASSES] = { "syscall", "fault", "irq", "sched",
							    "mark",    "other", "nmi" };

	for (uint32_t i = 0; i < KUTAP_CLASSES; i++) {
		struct kutap_event *event;

		if (!counts[i])
			continue;
		event = kt_decoder_add(decoder, KUTAP_EVENT_LOST, classes[i]);
		event->code = i;
		event->value = MIN(counts[i], UINT64_C(1) << 48);
	}
}

static void decode_mark(struct kt_decoder *decoder, uint8_t kind, const uint64_t *payload)
{
	static const struct {
		uint8_t first_kind;
		uint8_t type;
	} families[] = {
		{ KT_MARK_MESSAGE, KUTAP_EVENT_MESSAGE },
		{ KT_MARK_QUEUE, KUTAP_EVENT_QUEUE },
		{ KT_MARK_LOCK, KUTAP_EVENT_LOCK },
		{ KT_MARK_RPC, KUTAP_EVENT_RPC },
	};
	char label[KT_LABEL_TEXT_BYTES] = "/";
	size_t slash = kind == KUTAP_MARK_KIND_END;
	size_t bytes =
		slash + kt_text_plain(label + slash, payload + 1, KUTAP_MARK_LABEL_BYTES) + 1;
	/* A kind from a later <kutap/mark.h> still shows, as a plain mark. */
	struct kutap_event *event =
		kt_decoder_add(decoder, KUTAP_EVENT_MARK,
			       memcpy(kt_decoder_scratch(decoder, bytes), label, bytes));

	event->detail = payload[0];
	for (size_t i = 0; i < ARRAY_SIZE(families) && kind < KT_MARK_KINDS; i++) {
		if (kind >= families[i].first_kind) {
			event->type = families[i].type;
			event->code = kind - families[i].first_kind;
			break;
		}
	}
	if (kind == KT_MARK_NUMBER) {
		event->flags = KUTAP_FLAG_NUMBER;
		event->value = payload[0];
		event->detail = 0;
	} else if (event->type == KUTAP_EVENT_MESSAGE) {
		event->value = payload[0] >> 32;
		event->detail = (uint32_t)payload[0];
	}
}

static void decode_counts(struct kt_decoder *decoder, uint32_t arg, const uint64_t *payload)
{
	struct kutap_event *event = kt_decoder_add(decoder, KT_EVENT_COUNTS, "");
	uint32_t cycles = payload[0];

	if (arg & KUTAP_COUNTS_IPC && cycles) {
		event->flags |= KUTAP_FLAG_HAS_IPC;
		event->value = MIN((payload[0] >> 32) * 1000 / cycles, UINT32_MAX);
	}
	if (arg & KUTAP_COUNTS_LLC) {
		event->flags |= KUTAP_FLAG_HAS_LLC;
		event->detail = MIN(payload[1], UINT32_MAX);
	}
}

static struct kutap_event *add_simple(struct kt_decoder *decoder, uint32_t type, int64_t value)
{
	struct kutap_event *event =
		kt_decoder_add(decoder, type, kutap_event_type_name(type) ?: "");

	event->value = value;
	return event;
}

static void set_member(struct kutap_event *event, enum kt_member member, uint64_t word)
{
	if (member == KT_MEMBER_CODE)
		event->code = word;
	else if (member == KT_MEMBER_DETAIL)
		event->detail = word;
	else if (member == KT_MEMBER_WRITE)
		event->flags |= word & 1 ? KUTAP_FLAG_WRITE : 0;
	else if (member != KT_MEMBER_NONE)
		event->value = member == KT_MEMBER_VALUE32 ? (uint32_t)word : word;
}

static void decode_plain(struct kt_decoder *decoder, uint8_t record, uint32_t arg,
			 const uint64_t *payload)
{
	const struct kt_event_type *plain = kt_plain_event_of_record(record);
	struct kutap_event *event;

	if (!plain)
		return;
	event = kt_decoder_add(decoder, plain - kt_event_types, plain->name);
	set_member(event, plain->arg, arg);
	for (size_t i = 0; i < ARRAY_SIZE(plain->payload); i++)
		set_member(event, plain->payload[i], payload[i]);
}

static int decode_kernel_lock(struct kt_decoder *decoder, uint32_t type,
			      const struct kutap_lock_payload *lock, struct kutap_error *error)
{
	struct kutap_event *event = kt_decoder_add(decoder, KUTAP_EVENT_KERNEL_LOCK, "");

	event->code = type;
	event->detail = lock->hash;
	return kt_strings_add(&decoder->cache->strings, lock->symbol, sizeof(lock->symbol),
			      &event->name, error);
}

static void decode_call(struct kt_decoder *decoder, uint32_t slot)
{
	struct kutap_event *event = kt_decoder_add(decoder, 0, NULL);

	kt_frame_event(decoder->trace, kt_resumed_frame(MIN(slot, KUTAP_SLOT_OTHER)), event);
	event->type = KUTAP_EVENT_CALL;
	event->value = 0;
}

static int decode_record(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
			 struct kutap_error *error)
{
	uint32_t arg = *entry & KUTAP_RECORD_ARG_MASK;
	uint8_t type = kt_entry_record_type(*entry);
	union {
		uint64_t words[KUTAP_RECORD_MAX_PAYLOAD];
		struct kutap_thread_payload thread;
		struct kutap_lock_payload lock;
		union kutap_resource_payload resource;
	} payload;

	/* The commonest records, so they go without the copy. */
	if (type == KUTAP_RECORD_SOCKET) {
		kt_decode_socket(decoder, arg, words > 1 ? entry[1] : 0);
		return 0;
	}
	if (type == KUTAP_RECORD_CALL) {
		decode_call(decoder, arg);
		return 0;
	}
	memset(&payload, 0, sizeof(payload));
	memcpy(&payload, entry + 1, MIN((words - 1) * 8, sizeof(payload)));
	switch (type) {
	case KUTAP_RECORD_THREAD:
		return kt_threads_add_record(decoder->cache, arg, &payload.thread,
					     &decoder->thread_slots[arg % KUTAP_THREAD_CACHE_SLOTS],
					     error);
	case KUTAP_RECORD_STATE:
		return decode_state(decoder, arg, payload.words, error);
	case KUTAP_RECORD_IRQ_NAME:
		decoder->irq_slots[arg % KUTAP_IRQ_CACHE_SLOTS].irq = arg;
		return kt_strings_add(&decoder->cache->strings, &payload, KUTAP_IRQ_NAME_BYTES,
				      &decoder->irq_slots[arg % KUTAP_IRQ_CACHE_SLOTS].name, error);
	case KUTAP_RECORD_TEXT:
		return kt_decode_text(decoder, &payload, error);
	case KUTAP_RECORD_RESOURCE:
		return kt_decode_resource(decoder, arg, &payload.resource, error);
	case KUTAP_RECORD_USE:
		kt_decode_use(decoder, arg);
		break;
	case KUTAP_RECORD_KERNEL_LOCK:
		return decode_kernel_lock(decoder, arg, &payload.lock, error);
	case KUTAP_RECORD_LOST:
		decode_lost(decoder, payload.words);
		break;
	case KUTAP_RECORD_MARK:
		decode_mark(decoder, arg, payload.words);
		break;
	case KUTAP_RECORD_COUNTS:
		decode_counts(decoder, arg, payload.words);
		break;
	case KUTAP_RECORD_WAKER:
		/* A later release's kind is still some interrupt. */
		decoder->waker = arg > KUTAP_WAKER_HRTIMER ? KUTAP_WAKER_IRQ : arg;
		decoder->waker_softirq = payload.words[0] <= KT_SOFTIRQS ? payload.words[0] : 0;
		break;
	default:
		decode_plain(decoder, type, arg, payload.words);
	}
	return 0;
}

/* Adds an event about the thread that the entry names. */
static int add_about(struct kt_decoder *decoder, uint32_t type, uint32_t arg,
		     struct kutap_error *error)
{
	const struct kutap_thread *other;
	int err = cached_thread(decoder, arg & KUTAP_TID_MASK, &other, error);

	if (!err)
		kt_decoder_add(decoder, type, other->name)->other = other;
	return err;
}

static int decode_switch(struct kt_decoder *decoder, uint32_t entry, uint32_t arg,
			 struct kutap_error *error)
{
	struct kutap_event *event = decoder->last;
	int err = add_about(decoder, KUTAP_EVENT_SWITCH, arg, error);

	if (err)
		return err;
	event->code = entry & 7;
	event->flags = entry >= KUTAP_ENTRY_SWITCH_UNSURE ? KT_FLAG_UNSURE : 0;
	event->detail = kt_resumed_frame(arg >> KUTAP_TID_BITS);
	decoder->thread = event->other;
	decoder->other_number = UINT32_MAX;
	return 0;
}

static int decode_tagged(struct kt_decoder *decoder, uint32_t type, uint32_t arg, bool has_wide,
			 struct kutap_error *error)
{
	struct kutap_event *event = decoder->last;
	int err = add_about(decoder, type, arg, error);
	int32_t cpu = arg >> KUTAP_TID_BITS;

	if (cpu == KUTAP_TAG_WIDE)
		cpu = has_wide ? (int32_t)decoder->wide : -1;
	if (err)
		return err;
	event->value = cpu;
	event->flags = KT_FLAG_WAKER(decoder->waker);
	if (type == KUTAP_EVENT_WAKEUP && decoder->waker == KUTAP_WAKER_SOFTIRQ)
		event->code = decoder->waker_softirq;
	decoder->waker = 0;
	return 0;
}

static void decode_reclaim(struct kt_decoder *decoder, uint32_t type, uint32_t arg)
{
	static const char *const kinds[] = { "reclaim", "cgroup_reclaim", "compaction" };

	kt_decoder_add(decoder, type, kinds[arg < ARRAY_SIZE(kinds) ? arg : 0])->code = arg;
}

static void decode_sample(struct kt_decoder *decoder, bool user, uint64_t address)
{
	const char *symbol = kt_names_get(&decoder->trace->names, KT_NAME_SYMBOL,
					  user ? decoder->thread->pid : 0, address);
	struct kutap_event *event = kt_decoder_add(decoder, KUTAP_EVENT_SAMPLE, symbol ?: "");

	event->flags = user ? KUTAP_FLAG_USER : 0;
	event->detail = address;
}

int kt_native_entry(struct kt_decoder *decoder, const uint64_t *entry, size_t words,
		    struct kutap_error *error)
{
	uint32_t event = kt_entry_event(*entry), arg = *entry;
	bool has_wide = decoder->has_wide;
	struct kutap_event *added;
	int err;

	decoder->ticks = kt_entry_ticks(decoder->ticks, *entry);
	if (event == KUTAP_ENTRY_TIME)
		decoder->ticks = kt_trace_clamp_ticks(decoder->trace, decoder->ticks);
	kt_decoder_set_time(decoder, decoder->ticks);
	decoder->has_wide = event == KUTAP_ENTRY_WIDE;

	switch (event) {
	case KUTAP_ENTRY_SWITCH ... KUTAP_ENTRY_SWITCH_UNSURE + 7:
		return decode_switch(decoder, event, arg, error);
	case KUTAP_ENTRY_WAKEUP:
		return decode_tagged(decoder, KUTAP_EVENT_WAKEUP, arg, has_wide, error);
	case KUTAP_ENTRY_MIGRATE:
		return decode_tagged(decoder, KUTAP_EVENT_MIGRATE, arg, has_wide, error);
	case KUTAP_ENTRY_FORK:
		return add_about(decoder, KUTAP_EVENT_FORK, arg, error);
	case KUTAP_ENTRY_RENAME:
		err = add_about(decoder, KUTAP_EVENT_RENAME, arg, error);
		if (!err && decoder->last[-1].other->tid == decoder->thread->tid)
			decoder->thread = decoder->last[-1].other;
		return err;
	case KUTAP_ENTRY_WIDE:
		decoder->wide = arg;
		break;
	case KUTAP_ENTRY_EXEC:
		kt_decoder_add(decoder, KUTAP_EVENT_EXEC, decoder->thread->name)->value = arg;
		break;
	case KUTAP_ENTRY_EXIT:
		kt_decoder_add(decoder, KUTAP_EVENT_EXIT, decoder->thread->name);
		break;
	case KUTAP_ENTRY_IDLE_ENTER:
		kt_decoder_add(decoder, KUTAP_EVENT_IDLE_ENTER, decoder->trace->names.idle)->value =
			arg;
		break;
	case KUTAP_ENTRY_IDLE_EXIT:
		kt_decoder_add(decoder, KUTAP_EVENT_IDLE_EXIT, decoder->trace->names.idle);
		break;
	case KUTAP_ENTRY_GAP:
		add_simple(decoder, KT_EVENT_GAP, 0);
		break;
	case KUTAP_ENTRY_STOP:
		add_simple(decoder, KT_EVENT_STOP, 0);
		break;
	case KUTAP_ENTRY_IPI:
		add_simple(decoder, KUTAP_EVENT_IPI, arg);
		break;
	case KUTAP_ENTRY_STEAL:
		add_simple(decoder, KUTAP_EVENT_STEAL, arg);
		break;
	case KUTAP_ENTRY_PACKET_RX:
	case KUTAP_ENTRY_PACKET_TX:
		added = add_simple(decoder, KUTAP_EVENT_PACKET, 0);
		added->code = event - KUTAP_ENTRY_PACKET_RX;
		added->detail = arg;
		break;
	case KUTAP_ENTRY_RECLAIM_BEGIN:
		decode_reclaim(decoder, KUTAP_EVENT_RECLAIM_ENTER, arg);
		break;
	case KUTAP_ENTRY_RECLAIM_END:
		decode_reclaim(decoder, KUTAP_EVENT_RECLAIM_EXIT, arg);
		break;
	case KUTAP_ENTRY_SAMPLE_USER:
	case KUTAP_ENTRY_SAMPLE_KERNEL:
		decode_sample(decoder, event == KUTAP_ENTRY_SAMPLE_USER, entry[1]);
		break;
	default:
		if (kt_entry_record_type(*entry))
			return decode_record(decoder, entry, words, error);
	}
	return 0;
}

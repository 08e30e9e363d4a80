// SPDX-License-Identifier: MIT
/* Turns each event into the entries that upstream's tools and kutap's reader need for it. */
#include <string.h>

#include "interop/kutrace/trace_export.h"

/* Upstream cuts a span of 8 s to 10 ms. */
#define MAX_SPAN_TICKS (UINT64_C(7000000) * KT_BLOCKS_TICKS_PER_US)
#define SCHED_RETURN (KT_ENTRY_SCHED + KUTAP_ENTRY_RETURN)

static void put_entry(struct kt_written_cpu *cpu, uint32_t event, uint32_t arg, bool hidden)
{
	struct kt_open_block *block = &cpu->block;

	kt_block_take_tick(block);
	if (hidden)
		kt_block_put(block, KUTRACE_HIDE, kt_entry_words(event));
	else
		kt_block_note_delay(block);
	kt_block_put(block, event, arg);
	if (event >= KUTRACE_TRAP || event == KUTRACE_MARK_A)
		cpu->span_start = block->now;
}

static void put_hidden(struct kt_written_cpu *cpu, uint32_t event, uint32_t arg)
{
	put_entry(cpu, event, arg, true);
}

/* Upstream takes a mark as proof of user code, so a call is split by making it again. */
static void split_span(struct kt_written_cpu *cpu)
{
	for (enum kt_level level = KT_LEVEL_SCHED; level > KT_LEVEL_THREAD; level--) {
		uint64_t frame = cpu->calls.frames[level];

		if (frame)
			return put_hidden(cpu, kt_entry_event(frame), (uint16_t)frame);
	}
	put_hidden(cpu, KUTRACE_MARK_A, kt_kutrace_pack_label("split"));
}

static void advance(struct kt_trace_writer *writer, struct kt_written_cpu *cpu, uint64_t ticks)
{
	if (!cpu->block.words)
		cpu->span_start = ticks;
	while (ticks > cpu->span_start + MAX_SPAN_TICKS) {
		kt_block_advance(&writer->blocks, &cpu->block, cpu->span_start + MAX_SPAN_TICKS,
				 cpu->tid);
		split_span(cpu);
	}
	kt_block_advance(&writer->blocks, &cpu->block, ticks, cpu->tid);
}

static void put_extra(struct kt_written_cpu *cpu, uint16_t tid, const struct kutrace_extra *extra)
{
	kt_block_put_long(&cpu->block, KUTRACE_EXTRA, tid, extra, sizeof(*extra));
}

static uint16_t emit_thread_record(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
				   const struct kutap_thread *thread)
{
	uint16_t tid = kt_short_tid(&writer->ids, thread);
	struct kt_written_thread *written = &writer->threads[tid];
	struct kutrace_extra facts = { .type = KUTRACE_EXTRA_THREAD };

	if (!tid ||
	    (written->name == thread->name && written->process_name == thread->process_name))
		return tid;
	written->name = thread->name;
	written->process_name = thread->process_name;
	facts.flags = thread->flags;
	facts.code = thread->tid;
	facts.detail = thread->start_monotonic_ns;
	facts.value = thread->pid | (uint64_t)thread->priority << 32;
	kt_text_raw(facts.name, KUTAP_COMM_BYTES, thread->process_name);
	put_extra(cpu, tid, &facts);
	kt_trace_writer_name(writer, &cpu->block, KUTRACE_NAME_THREAD, tid, thread->name);
	return tid;
}

/* Tells upstream that the calls at that level and inside it have ended. */
static void unwind(struct kt_written_cpu *cpu, enum kt_level outermost)
{
	for (enum kt_level level = KT_LEVEL_SCHED; level >= outermost; level--) {
		uint64_t *frame = &cpu->calls.frames[level];

		if (*frame)
			put_hidden(cpu, kt_entry_event(*frame) + KUTAP_ENTRY_RETURN, 0);
		*frame = 0;
	}
}

/* Without the scheduler's call around a switch, upstream gives time to the wrong thread. */
static void put_switch(struct kt_trace_writer *writer, struct kt_written_cpu *cpu, uint16_t tid,
		       uint32_t state_bits)
{
	uint64_t scheduler = cpu->calls.frames[KT_LEVEL_SCHED];

	if (!scheduler) {
		unwind(cpu, KT_LEVEL_SOFTIRQ);
		put_hidden(cpu, KT_ENTRY_SCHED, 0);
	}
	put_entry(cpu, KUTRACE_SWITCH, tid | state_bits, !state_bits);
	cpu->switching = !scheduler;

	cpu->calls.in_sync &= !!state_bits;
	writer->threads[cpu->tid].calls = cpu->calls;
	cpu->calls =
		tid ? writer->threads[tid].calls : (struct kt_written_calls){ .in_sync = true };
	cpu->calls.frames[KT_LEVEL_SOFTIRQ] = cpu->calls.frames[KT_LEVEL_IRQ] = 0;
	cpu->calls.frames[KT_LEVEL_SCHED] = scheduler;
	cpu->tid = tid;
}

/* This takes a tick, so what kutap's reader must see at the switch's own time goes before it. */
static void end_switch(struct kt_written_cpu *cpu)
{
	if (cpu->switching)
		put_hidden(cpu, SCHED_RETURN, 0);
	cpu->switching = false;
}

/* The outermost level at which the two differ, or KT_LEVEL_SCHED. */
static enum kt_level first_difference(const struct kt_written_calls *a,
				      const struct kt_written_calls *b)
{
	enum kt_level level = KT_LEVEL_SYSCALL;

	while (level < KT_LEVEL_SCHED &&
	       kt_entry_event(a->frames[level]) == kt_entry_event(b->frames[level]))
		level++;
	return level;
}

static struct kt_written_calls calls_of(struct kt_trace_writer *writer, const struct kt_cpu *state)
{
	struct kt_written_calls calls = { .unsure = state->stack.unsure, .in_sync = true };

	for (enum kt_level level = KT_LEVEL_SYSCALL; level < KT_LEVEL_SCHED; level++) {
		struct kutap_event call;

		if (!kt_cpu_is_in(state, level))
			continue;
		call = kt_cpu_call(state, level);
		calls.frames[level] = kt_trace_writer_frame(writer, &call);
		if (level == KT_LEVEL_SYSCALL && !(call.flags & KUTAP_FLAG_HAS_ARG))
			calls.frames[level] |= KUTAP_FRAME_RESUMED;
	}
	return calls;
}

/* Brings both readers to what the CPU is really in, where they are not there already. */
static void sync_state(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
		       const struct kt_cpu *state)
{
	struct kt_written_calls wanted = calls_of(writer, state);
	uint16_t tid = emit_thread_record(writer, cpu, state->thread);
	struct kutrace_extra extra = { .type = KT_EVENT_STATE, .value = wanted.unsure };
	enum kt_level level = first_difference(&wanted, &cpu->calls);

	if (tid == cpu->tid && cpu->calls.in_sync && level == KT_LEVEL_SCHED &&
	    wanted.unsure == cpu->calls.unsure && !cpu->calls.frames[KT_LEVEL_SCHED])
		return end_switch(cpu);
	memcpy(&extra.frames, wanted.frames + KT_LEVEL_SYSCALL, sizeof(extra.frames));
	put_extra(cpu, tid, &extra);
	unwind(cpu, KT_LEVEL_SCHED);
	if (tid != cpu->tid)
		put_switch(writer, cpu, tid, 0);
	end_switch(cpu);
	level = first_difference(&wanted, &cpu->calls);
	unwind(cpu, level);
	for (; level < KT_LEVEL_SCHED; level++)
		if (wanted.frames[level])
			put_hidden(cpu, kt_entry_event(wanted.frames[level]),
				   (uint16_t)wanted.frames[level]);
	cpu->calls = wanted;
}

/* To upstream a CPU is always running something, and idle would be untrue. */
static void put_gap(struct kt_trace_writer *writer, struct kt_written_cpu *cpu, uint32_t type)
{
	uint16_t *tid = &writer->gap_tids[type == KT_EVENT_STOP];

	put_extra(cpu, 0, &(struct kutrace_extra){ .type = type });
	if (!*tid) {
		*tid = kt_spare_tid(&writer->ids);
		kt_trace_writer_name(writer, &cpu->block, KUTRACE_NAME_THREAD, *tid,
				     type == KT_EVENT_STOP ? "-unrecorded-" : "-lost-");
	}
	unwind(cpu, KT_LEVEL_SCHED);
	if (cpu->tid != *tid)
		put_switch(writer, cpu, *tid, 0);
	end_switch(cpu);
}

static void drop_from(struct kt_written_cpu *cpu, enum kt_level level)
{
	if (level == KT_LEVEL_SYSCALL)
		cpu->calls.unsure = false;
	for (; level < KT_LEVEL_GAP; level++)
		cpu->calls.frames[level] = 0;
}

static enum kt_level level_of(const struct kutap_event *event)
{
	static const uint8_t levels[] = { KT_LEVEL_SYSCALL, KT_LEVEL_FAULT, KT_LEVEL_IRQ,
					  KT_LEVEL_SOFTIRQ, KT_LEVEL_SCHED };

	return levels[event->type / 2];
}

static void put_call(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
		     const struct kutap_event *event)
{
	uint64_t frame = kt_trace_writer_frame(writer, event);
	enum kt_level level = level_of(event);

	if (level == KT_LEVEL_SYSCALL &&
	    kutap_event_slot(kt_entry_event(frame)) == KUTAP_SLOT_OTHER)
		kt_block_put(&cpu->block, KUTRACE_WIDE, event->code);
	put_entry(cpu, kt_entry_event(frame), frame, false);
	cpu->block.call_words = level == KT_LEVEL_SCHED ? 0 : cpu->block.words;
	drop_from(cpu, level);
	cpu->calls.frames[level] = frame;
}

/* Upstream would make up a call for a return whose call was refused, or went unseen. */
static bool ends_a_span(const struct kt_trace_writer *writer, const struct kt_written_cpu *cpu,
			enum kt_level level)
{
	for (enum kt_level inner = level; inner < KT_LEVEL_GAP; inner++)
		if (cpu->calls.frames[inner])
			return true;
	if (writer->export->trace->info.source == KUTAP_SOURCE_KUTRACE)
		return true;
	return level == KT_LEVEL_SYSCALL ? cpu->calls.unsure : level != KT_LEVEL_IRQ;
}

static void put_return(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
		       const struct kutap_event *event, uint64_t ticks)
{
	uint32_t call = kt_entry_event(kt_trace_writer_frame(writer, event));
	uint64_t softirq = cpu->calls.frames[KT_LEVEL_SOFTIRQ];
	enum kt_level level = level_of(event);
	int64_t result = event->value;

	if (!ends_a_span(writer, cpu, level))
		return;
	if (!kt_block_merge(&cpu->block, call, ticks, result)) {
		advance(writer, cpu, ticks);
		if (kutrace_result(result) != result)
			kt_block_put(&cpu->block, KUTRACE_WIDE, (uint64_t)result >> 32);
		put_entry(cpu, call + KUTAP_ENTRY_RETURN, result, false);
	}
	drop_from(cpu, level);
	/* To upstream an interrupt ends the softirq that it breaks into. */
	if (level == KT_LEVEL_IRQ && softirq) {
		advance(writer, cpu, ticks);
		put_hidden(cpu, KUTAP_ENTRY_SOFTIRQ, (uint16_t)softirq);
	}
}

static uint32_t cpu_number(const struct kt_trace_writer *writer, uint32_t id)
{
	return id < KT_MAX_CPUS && writer->cpus[id] ? writer->cpus[id]->block.cpu : id;
}

/* For an event of which KUtrace's own entry holds all. */
static void put_plain(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
		      const struct kutap_event *event)
{
	uint32_t entry, arg;

	emit_thread_record(writer, cpu, event->other);
	entry = kt_point_entry(&writer->ids, event, &arg);
	put_entry(cpu, entry, entry == KUTAP_ENTRY_IPI ? cpu_number(writer, arg) : arg, false);
}

/* A softirq that was not recorded is made up, or the thread that it landed on would be the waker. */
static void put_wakeup(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
		       const struct kutap_event *event, uint64_t ticks)
{
	struct kutap_event softirq = { .type = KUTAP_EVENT_SOFTIRQ_ENTER, .code = event->code - 1 };

	if (!event->code)
		return put_plain(writer, cpu, event);
	softirq.name = writer->export->trace->names.softirqs[softirq.code];
	put_call(writer, cpu, &softirq);
	put_plain(writer, cpu, event);
	softirq.type = KUTAP_EVENT_SOFTIRQ_EXIT;
	put_return(writer, cpu, &softirq, ticks);
}

static void put_frequency(struct kt_trace_writer *writer, const struct kutap_event *event,
			  uint64_t ticks)
{
	struct kt_written_cpu *cpu = event->code < KT_MAX_CPUS ? writer->cpus[event->code] : NULL;

	if (!cpu || !cpu->block.words)
		return;
	advance(writer, cpu, ticks);
	put_hidden(cpu, KUTRACE_FREQUENCY, MIN(event->value / 1000, UINT16_MAX));
}

/* The nearest entry that KUtrace has, hidden from kutap's reader. */
static void put_for_upstream(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
			     const struct kutap_event *event)
{
	static const uint16_t name_kinds[KT_EVENT_STATE] = {
		[KUTAP_EVENT_RPC] = KUTRACE_NAME_METHOD,
		[KUTAP_EVENT_LOCK] = KUTRACE_NAME_LOCK,
		[KUTAP_EVENT_QUEUE] = KUTRACE_NAME_QUEUE,
	};
	char label[KUTRACE_LABEL_BYTES];
	uint32_t arg, entry = kt_point_entry(&writer->ids, event, &arg);

	if (event->type == KUTAP_EVENT_SAMPLE) {
		bool user = event->flags & KUTAP_FLAG_USER;

		put_hidden(cpu, KUTAP_ENTRY_SAMPLE_USER + !user, 0);
		/* Upstream goes by the address, which may have been withheld. */
		kt_block_put_word(&cpu->block, event->detail | (uint64_t)!user << 63);
	} else if (entry) {
		if (name_kinds[event->type] && arg)
			kt_trace_writer_name(writer, &cpu->block, name_kinds[event->type], arg,
					     event->name);
		put_hidden(cpu, entry, arg);
		writer->cut_labels |= entry == KUTRACE_MARK_A &&
				      strcmp(kt_kutrace_label(arg, label), event->name) != 0;
	}
}

/* The whole event as an extra, which upstream skips. */
static void put_for_kutap(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
			  const struct kutap_event *event)
{
	bool slash = *event->name == '/';
	struct kutrace_extra extra = {
		.type = event->type,
		.flags = event->flags | (slash ? KUTRACE_EXTRA_SLASH : 0),
		.code = event->code,
		.detail = event->detail,
		.value = event->value,
	};

	if (event->type == KUTAP_EVENT_FREQUENCY)
		extra.code = cpu_number(writer, event->code);
	kt_text_raw(extra.name, sizeof(extra.name), event->name + slash);
	put_extra(cpu, emit_thread_record(writer, cpu, event->other), &extra);
}

static void put_real_switch(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
			    const struct kutap_event *event, const struct kt_cpu *state,
			    uint64_t ticks)
{
	bool in_scheduler = cpu->calls.frames[KT_LEVEL_SCHED];

	/* The scheduler's call goes a tick before, so that the switch itself keeps its time. */
	advance(writer, cpu, ticks - !in_scheduler);
	cpu->block.due = ticks;
	put_switch(writer, cpu, emit_thread_record(writer, cpu, event->other),
		   (event->code + 1) << KUTRACE_STATE_SHIFT);
	if (!in_scheduler)
		sync_state(writer, cpu, state);
}

void kt_trace_writer_put(struct kt_trace_writer *writer, const struct kutap_event *event,
			 const struct kt_cpu *state, uint64_t ticks)
{
	struct kt_written_cpu *cpu = writer->cpus[event->cpu];

	if (event->type == KT_EVENT_COUNTS) {
		cpu->block.pending_counts = kt_kutrace_pack_counts(event->value, event->detail);
		writer->blocks.side_flags |= kutrace_side_flags(event->flags);
		return;
	}
	if (!cpu->block.words && event->type != KT_EVENT_STATE && event->type != KT_EVENT_GAP)
		return;
	if (event->type == KUTAP_EVENT_SWITCH)
		return put_real_switch(writer, cpu, event, state, ticks);
	if (event->type <= KUTAP_EVENT_SCHED_EXIT && !kt_event_is_enter(event)) {
		put_return(writer, cpu, event, ticks);
		if (event->type == KUTAP_EVENT_SCHED_EXIT)
			sync_state(writer, cpu, state);
		return;
	}
	advance(writer, cpu, ticks);
	if (kt_event_is_enter(event))
		return put_call(writer, cpu, event);
	switch (event->type) {
	case KT_EVENT_STATE:
		return sync_state(writer, cpu, state);
	case KT_EVENT_GAP ... KT_EVENT_STOP:
		return put_gap(writer, cpu, event->type);
	case KUTAP_EVENT_RENAME:
		emit_thread_record(writer, cpu, event->other);
		return;
	case KUTAP_EVENT_IDLE_ENTER ... KUTAP_EVENT_IDLE_EXIT:
		/* Upstream would call the rest of the span idle, even with a thread on the CPU. */
		if (cpu->tid || kt_stack_top(&state->stack) != KT_LEVEL_THREAD)
			return put_for_kutap(writer, cpu, event);
		return put_plain(writer, cpu, event);
	case KUTAP_EVENT_WAKEUP:
		return put_wakeup(writer, cpu, event, ticks);
	case KUTAP_EVENT_PACKET ... KUTAP_EVENT_IPI:
		return put_plain(writer, cpu, event);
	default:
		put_for_kutap(writer, cpu, event);
		put_for_upstream(writer, cpu, event);
		if (event->type == KUTAP_EVENT_FREQUENCY)
			put_frequency(writer, event, ticks);
	}
}

/* Upstream never writes a CPU's last span, so here is one more. */
void kt_trace_writer_end(struct kt_trace_writer *writer, struct kt_written_cpu *cpu, uint64_t ticks)
{
	advance(writer, cpu, ticks);
	put_hidden(cpu, KT_ENTRY_SCHED, 0);
}

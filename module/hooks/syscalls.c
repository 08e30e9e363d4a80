// SPDX-License-Identifier: GPL-2.0-only
/*
 * System calls, and the marks that applications make with one. These probes fire most, so each has
 * a fast path that calls nothing, and leaves anything unusual to a slow path. Both tracepoints fire
 * with interrupts on, and never in an NMI.
 */
#include "descriptors_fast.h"
#include "tracepoints.h"

#define MARK_MAGIC_SHIFT 16
/* How long a call must take for its file to be named, unless it slept uninterruptibly. */
#define SLOW_CALL_US 100

static __always_inline bool is_mark(const struct kutap_writer *writer, const struct pt_regs *regs,
				    long number)
{
	return number == __NR_gettid && writer->hooks & KUTAP_HOOK_BIT(MARK) &&
	       kutap_syscall_arg(regs, false, 0) >> MARK_MAGIC_SHIFT == KUTAP_MARK_MAGIC &&
	       !kutap_in_compat_syscall(current);
}

static noinline void record_mark(struct kutap_writer *writer, const struct pt_regs *regs, u64 now)
{
	u16 kind_and_flags = kutap_syscall_arg(regs, false, 0);
	const u64 payload[] = {
		kutap_syscall_arg(regs, false, 1), kutap_syscall_arg(regs, false, 2),
		kutap_syscall_arg(regs, false, 3), kutap_syscall_arg(regs, false, 4),
		kutap_syscall_arg(regs, false, 5),
	};

	if (kutap_reserve(writer, now, KUTAP_CLASS_MARK))
		kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_MARK, kind_and_flags,
				      payload, ARRAY_SIZE(payload), 1);
	if (writer->recording->triggers.count)
		kutap_triggers_check_mark(writer->recording, kind_and_flags, payload[0],
					  &payload[1], now);
}

static __always_inline void begin_call(struct kutap_writer *writer, u64 now, u32 slot, u64 frame,
				       bool timed)
{
	writer->frames[KUTAP_LEVEL_SYSCALL] = frame;
	writer->frames[KUTAP_LEVEL_FAULT] = 0;
	if (timed) {
		struct kutap_thread *thread = writer->thread;

		/* After the previous call's time was cleared. Pairs with scan_stall(). */
		smp_store_release(&thread->call, slot);
		/* Pairs with scan_stall(), which must not take the previous slot for this call's. */
		smp_store_release(&thread->call_ticks, now);
	}
}

static noinline void enter_compat_descriptor(struct kutap_writer *writer,
					     const struct pt_regs *regs, u32 class)
{
	struct pt_regs native;

	class = kutap_translate_call(class, regs, &native);
	if (class)
		return kutap_descriptor_enter(writer, &native, class, kutap_ticks(writer));
	local_irq_enable();
}

static noinline u64 exit_compat_descriptor(struct kutap_writer *writer, const struct pt_regs *regs,
					   long result, u32 class)
{
	struct pt_regs native;
	u64 now;

	class = kutap_translate_call(class, regs, &native);
	now = kutap_ticks(writer);
	return class ? kutap_descriptor_exit(writer, &native, result, class, now) : now;
}

/* Both slow paths turn interrupts back on, so that the fast paths can tail-call them. */
static noinline void sys_enter_slow(struct kutap_writer *writer, struct pt_regs *regs, long number)
{
	bool compat = kutap_in_compat_syscall(current);
	u32 slot = kutap_syscall_slot(number, compat);
	u64 frame = KUTAP_ENTRY(kutap_slot_event(slot), (u16)kutap_syscall_arg(regs, compat, 0));
	u32 class = kutap_call_class(writer, kutap_slot_event(slot));
	u64 now = kutap_ticks(writer);

	if (is_mark(writer, regs, number)) {
		record_mark(writer, regs, now);
	} else {
		if (kutap_reserve_span(writer, now, KUTAP_CLASS_SYSCALL)) {
			if (slot == KUTAP_SLOT_OTHER)
				kutap_ring_put(&writer->ring, now,
					       KUTAP_ENTRY(KUTAP_ENTRY_WIDE, number), 0);
			kutap_ring_put_call(&writer->ring, now, KUTAP_LEVEL_SYSCALL, frame);
		} else {
			kutap_ring_lose_call(&writer->ring, now, KUTAP_LEVEL_SYSCALL);
		}
		begin_call(writer, now, slot, frame, writer->times_calls);
	}
	if (kutap_may_end_with_step(class))
		kutap_ring_forbid_merge(&writer->ring, KUTAP_LEVEL_SYSCALL);
	if (!class || class == KUTAP_CALL_MARK)
		local_irq_enable();
	else if (compat)
		enter_compat_descriptor(writer, regs, class);
	else
		kutap_descriptor_enter(writer, regs, class, now);
}

static __always_inline bool call_may_be_stall(const struct kutap_writer *writer, u64 now)
{
	return kutap_may_be_stall(&writer->recording->triggers, KUTAP_WATCH_SYSCALL,
				  writer->thread->call_ticks, now);
}

static void time_call(struct kutap_writer *writer, u32 event, u64 now)
{
	if (call_may_be_stall(writer, now))
		kutap_time_slow_call(writer, kutap_event_slot(event), now);
	WRITE_ONCE(writer->thread->call_ticks, 0);
}

static __always_inline void put_return_slow(struct kutap_writer *writer, long result, u64 now)
{
	/* Not from the registers, which rt_sigreturn and execveat rewrite. */
	u32 event = kutap_frame_event(writer->frames[KUTAP_LEVEL_SYSCALL]);

	/* A failed copy to or from user space. */
	if (unlikely(writer->frames[KUTAP_LEVEL_FAULT]))
		kutap_end_fault(writer, now, KUTAP_FAULT_END_UNSEEN);
	if (unlikely(!event)) {
		/* A mark, or a call that seccomp or ptrace refused. */
		struct pt_regs *regs = task_pt_regs(current);
		long number = syscall_get_nr(current, regs);

		if (is_mark(writer, regs, number))
			goto out;
		event = kutap_slot_event(
			kutap_syscall_slot(number, kutap_in_compat_syscall(current)));
	}
	kutap_frame_exit(writer, now, KUTAP_LEVEL_SYSCALL, KUTAP_CLASS_SYSCALL, event,
			 kutap_merged_byte(result), result);
	if (unlikely(writer->times_calls))
		time_call(writer, event, now);
out:
	local_irq_enable();
}

static noinline void sys_exit_slow(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				   long result)
{
	u32 event = kutap_frame_event(writer->frames[KUTAP_LEVEL_SYSCALL]);
	u32 class = event ? kutap_call_class(writer, event) : KUTAP_CALL_PLAIN;

	if (kutap_may_end_with_step(class) ||
	    (class && class != KUTAP_CALL_MARK && kutap_call_is_slow(writer, now)))
		now = event >= KUTAP_ENTRY_SYSCALL32
			      ? exit_compat_descriptor(writer, regs, result, class)
			      : kutap_descriptor_exit(writer, regs, result, class, now);
	put_return_slow(writer, result, now);
}

static __always_inline u64 call_frame(const struct pt_regs *regs, long number)
{
	return KUTAP_ENTRY(KUTAP_ENTRY_SYSCALL + number, (u16)kutap_syscall_arg(regs, false, 0));
}

static __always_inline void put_call(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				     long number, bool timed)
{
	u64 frame = call_frame(regs, number);

	begin_call(writer, now, number, frame, timed);
	kutap_ring_put_call(&writer->ring, now, KUTAP_LEVEL_SYSCALL, frame);
}

static __always_inline void enter_plainly(struct kutap_writer *writer, struct pt_regs *regs,
					  u64 now, long number, bool timed)
{
	put_call(writer, regs, now, number, timed);
	kutap_fast_irq_enable();
}

/* Whether it is on a socket is asked only at its end, and only if it has read something. */
static __always_inline void enter_read(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				       long number, bool timed)
{
	put_call(writer, regs, now, number, timed);
	kutap_ring_toggle_deferral(&writer->ring, KUTAP_LEVEL_SYSCALL);
	kutap_fast_irq_enable();
}

static __always_inline void enter_with_step(struct kutap_writer *writer, struct pt_regs *regs,
					    u64 now, long number, bool timed)
{
	struct kutap_tcp_step step;
	enum kutap_lookup found = kutap_find_step(writer, regs, KUTAP_OP_WRITE, &step);
	u64 frame, stamp = now << KUTAP_STAMP_SHIFT;

	if (unlikely(found == KUTAP_OTHER_SOCKET))
		return sys_enter_slow(writer, regs, number);
	if (found == KUTAP_NO_SOCKET)
		return enter_plainly(writer, regs, now, number, timed);
	frame = call_frame(regs, number);
	begin_call(writer, now, number, frame, timed);
	writer->ring.call_ticks[KUTAP_LEVEL_SYSCALL] = now;
	kutap_ring_put_triple(&writer->ring, stamp | frame, stamp | step.entry, step.sequence, 2);
	kutap_end_step(writer, step.sk, now, KUTAP_OP_WRITE, step.entry);
}

/*
 * Out of line, so that other calls need save no registers. Here and below, the arguments are in the
 * order in which the probe has them after reading the clock, so that it need move none.
 */
static noinline void enter_write(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				 long number)
{
	enter_with_step(writer, regs, now, number, false);
}

static noinline void enter_timed_write(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				       long number)
{
	enter_with_step(writer, regs, now, number, true);
}

static noinline void enter_other(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				 long number)
{
	u32 class = kutap_call_class(writer, KUTAP_ENTRY_SYSCALL + number);

	if (class == KUTAP_CALL_RECVMSG && kutap_takes_data(regs, class))
		enter_read(writer, regs, now, number, writer->times_calls);
	else if (class == KUTAP_CALL_CLOSE && !kutap_may_be_on_socket(regs))
		enter_plainly(writer, regs, now, number, writer->times_calls);
	else
		sys_enter_slow(writer, regs, number);
}

static __always_inline void sys_enter_fast(void *data, struct pt_regs *regs, long number,
					   bool timed)
{
	struct kutap_writer *writer;
	u32 class;
	u64 now;

	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	if (unlikely((unsigned long)number >= KUTAP_SLOT_COMPAT ||
		     kutap_in_compat_syscall(current)))
		return sys_enter_slow(writer, regs, number);
	now = kutap_counter_ticks(writer->clock_shift);
	if (unlikely(!kutap_ring_has_room(&writer->ring, now)))
		return sys_enter_slow(writer, regs, number);
	if (likely(kutap_call_class(writer, KUTAP_ENTRY_SYSCALL + number) < KUTAP_CALL_WRITE))
		return enter_plainly(writer, regs, now, number, timed);
	/* Lest the compiler keep the class in a register, for which plain calls would pay. */
	barrier();
	class = kutap_call_class(writer, KUTAP_ENTRY_SYSCALL + number);
	if (class == KUTAP_CALL_WRITE)
		return timed ? enter_timed_write(writer, regs, now, number)
			     : enter_write(writer, regs, now, number);
	if (class == KUTAP_CALL_READ || (class == KUTAP_CALL_RECV && kutap_takes_data(regs, class)))
		return enter_read(writer, regs, now, number, timed);
	enter_other(writer, regs, now, number);
}

static __always_inline void clear_call(struct kutap_writer *writer, bool timed)
{
	writer->frames[KUTAP_LEVEL_SYSCALL] = 0;
	if (timed)
		WRITE_ONCE(writer->thread->call_ticks, 0);
}

static __always_inline void end_call(struct kutap_writer *writer, bool timed)
{
	clear_call(writer, timed);
	kutap_fast_irq_enable();
}

static __always_inline u64 return_entry(const struct kutap_writer *writer, u32 result)
{
	u64 event = writer->frames[KUTAP_LEVEL_SYSCALL] >> KUTAP_ENTRY_SHIFT;

	return (event + KUTAP_ENTRY_RETURN) << KUTAP_ENTRY_SHIFT | result;
}

static __always_inline void exit_plainly(struct kutap_writer *writer, u64 now, s32 result,
					 bool timed)
{
	kutap_ring_put(&writer->ring, now, return_entry(writer, result), 1);
	end_call(writer, timed);
}

/* For a call that is the last word, and recent. */
static __always_inline void exit_soon(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				      long result, bool timed)
{
	if (likely(result >= KUTAP_MERGED_MIN && result <= KUTAP_MERGED_MAX))
		kutap_ring_merge(&writer->ring, now, KUTAP_LEVEL_SYSCALL, result);
	else if (kutap_result_merges(result))
		kutap_ring_merge(&writer->ring, now, KUTAP_LEVEL_SYSCALL,
				 kutap_merged_byte(result));
	else if (likely(result == (s32)result))
		kutap_ring_put(&writer->ring, now, return_entry(writer, result), 1);
	else
		return sys_exit_slow(writer, regs, now, result);
	end_call(writer, timed);
}

/* If the call is not the last word, the toggle has no effect. */
static noinline void exit_without_step(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				       long result)
{
	kutap_ring_toggle_deferral(&writer->ring, KUTAP_LEVEL_SYSCALL);
	if (kutap_ring_may_merge(&writer->ring, now, KUTAP_LEVEL_SYSCALL))
		exit_soon(writer, regs, now, result, writer->times_calls);
	else
		exit_plainly(writer, now, result, writer->times_calls);
}

/* For a native read that took data, is not slow, and has room. */
static __always_inline void exit_with_step(struct kutap_writer *writer, struct pt_regs *regs,
					   u64 now, long result, bool timed)
{
	struct kutap_tcp_step step;
	enum kutap_lookup found = kutap_find_step(writer, regs, KUTAP_OP_READ, &step);
	u64 stamp = now << KUTAP_STAMP_SHIFT;

	if (unlikely(found == KUTAP_OTHER_SOCKET))
		return sys_exit_slow(writer, regs, now, result);
	if (found == KUTAP_NO_SOCKET)
		return exit_without_step(writer, regs, now, result);
	kutap_ring_put_triple(&writer->ring, stamp | step.entry,
			      KUTAP_SOCKET_WORD(step.sequence - result, result),
			      stamp | return_entry(writer, result), 2);
	clear_call(writer, timed);
	kutap_end_step(writer, step.sk, now, KUTAP_OP_READ, step.entry);
}

static noinline void exit_read(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
			       long result)
{
	exit_with_step(writer, regs, now, result, false);
}

static noinline void exit_timed_read(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				     long result)
{
	exit_with_step(writer, regs, now, result, true);
}

static __always_inline void exit_any_read(struct kutap_writer *writer, struct pt_regs *regs,
					  u64 now, long result, bool timed)
{
	if (likely(result > 0))
		return timed ? exit_timed_read(writer, regs, now, result)
			     : exit_read(writer, regs, now, result);
	/* A read of nothing may be how a Unix socket learns of its peer's end. */
	return result ? exit_without_step(writer, regs, now, result)
		      : sys_exit_slow(writer, regs, now, result);
}

/* A call on a descriptor that may end with a step, and that was interrupted or left the CPU. */
static noinline void exit_interrupted(struct kutap_writer *writer, struct pt_regs *regs, u64 now,
				      long result)
{
	u32 event = kutap_frame_event(writer->frames[KUTAP_LEVEL_SYSCALL]);
	u32 class = kutap_call_class(writer, event);

	if (!kutap_call_reads(class) || event >= KUTAP_ENTRY_SYSCALL32 ||
	    !kutap_takes_data(regs, class) ||
	    (kutap_call_was_resumed(writer) && !kutap_has_same_file(writer, regs)))
		return sys_exit_slow(writer, regs, now, result);
	exit_any_read(writer, regs, now, result, writer->times_calls);
}

static __always_inline void sys_exit_fast(void *data, struct pt_regs *regs, long result, bool timed)
{
	struct kutap_writer *writer;
	struct kutap_ring *ring;
	u64 now, event;
	u32 class;

	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	ring = &writer->ring;
	now = kutap_counter_ticks(writer->clock_shift);
	if (likely(kutap_ring_may_merge(ring, now, KUTAP_LEVEL_SYSCALL)))
		return exit_soon(writer, regs, now, result, timed);
	if (unlikely(timed && call_may_be_stall(writer, now)))
		return sys_exit_slow(writer, regs, now, result);
	if (kutap_ring_ends_with_deferred_call(ring, KUTAP_LEVEL_SYSCALL) &&
	    likely(now - ring->call_ticks[KUTAP_LEVEL_SYSCALL] < writer->slow_call_ticks))
		return exit_any_read(writer, regs, now, result, timed);
	event = writer->frames[KUTAP_LEVEL_SYSCALL] >> KUTAP_ENTRY_SHIFT;
	if (unlikely(!event || result != (s32)result || writer->frames[KUTAP_LEVEL_FAULT] ||
		     !kutap_ring_has_room(ring, now)))
		return sys_exit_slow(writer, regs, now, result);
	class = kutap_call_class(writer, event);
	if (class && unlikely(kutap_call_is_slow(writer, now)))
		return sys_exit_slow(writer, regs, now, result);
	if (unlikely(kutap_may_end_with_step(class)))
		return exit_interrupted(writer, regs, now, result);
	exit_plainly(writer, now, result, timed);
}

static void on_enter(void *data, struct pt_regs *regs, long number)
{
	sys_enter_fast(data, regs, number, false);
}

static void on_exit(void *data, struct pt_regs *regs, long result)
{
	sys_exit_fast(data, regs, result, false);
}

static void on_timed_enter(void *data, struct pt_regs *regs, long number)
{
	sys_enter_fast(data, regs, number, true);
}

static void on_timed_exit(void *data, struct pt_regs *regs, long result)
{
	sys_exit_fast(data, regs, result, true);
}

static void on_slow_enter(void *data, struct pt_regs *regs, long number)
{
	local_irq_disable();
	sys_enter_slow(kutap_this_writer(data), regs, number);
}

static void on_slow_exit(void *data, struct pt_regs *regs, long result)
{
	struct kutap_writer *writer;

	local_irq_disable();
	writer = kutap_this_writer(data);
	sys_exit_slow(writer, regs, kutap_ticks(writer), result);
}

static void on_possible_mark(void *data, struct pt_regs *regs, long number)
{
	struct kutap_writer_ctx ctx;

	if (likely(number != __NR_gettid))
		return;
	ctx = kutap_writer_begin(data);
	if (is_mark(ctx.writer, regs, number))
		record_mark(ctx.writer, regs, ctx.now);
	kutap_writer_end(ctx);
}

/* Fast paths use the cycle counter, and read no PMU. */
bool kutap_needs_slow_probes(const struct kutap_recording *recording)
{
	return recording->config.clock != KUTAP_CLOCK_COUNTER || !kutap_has_fast_irq_masking() ||
	       recording->attached.hooks & (KUTAP_HOOK_BIT(IPC) | KUTAP_HOOK_BIT(LLC));
}

/* Nor do they test a merged call for a stall. */
static bool needs_slow_path(const struct kutap_recording *recording)
{
	return kutap_needs_slow_probes(recording) ||
	       recording->triggers.shortest_ticks[KUTAP_WATCH_SYSCALL] < KUTAP_MERGED_MAX_TICKS;
}

static bool times_calls(const struct kutap_recording *recording)
{
	return kutap_watches(&recording->triggers, KUTAP_WATCH_SYSCALL);
}

static bool lacks_syscall_hook(const struct kutap_recording *recording)
{
	return !(recording->hooks & KUTAP_HOOK_BIT(SYSCALL));
}

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	kutap_classify_calls(recording, SLOW_CALL_US);
	return 0;
}

static const struct kutap_probe syscall_probes[] = {
	KUTAP_PROBE(sys_exit, on_slow_exit, .applies = needs_slow_path),
	KUTAP_PROBE(sys_exit, on_timed_exit, .applies = times_calls),
	KUTAP_PROBE(sys_exit, on_exit),
	KUTAP_PROBE(sys_enter, on_slow_enter, .applies = needs_slow_path),
	KUTAP_PROBE(sys_enter, on_timed_enter, .applies = times_calls),
	KUTAP_PROBE(sys_enter, on_enter),
	{}
};

static const struct kutap_probe mark_probes[] = {
	KUTAP_PROBE(sys_enter, on_possible_mark, .applies = lacks_syscall_hook), {}
};

const struct kutap_hook kutap_syscall_hook = { .probes = syscall_probes, .attach = attach };
const struct kutap_hook kutap_mark_hook = { .probes = mark_probes };

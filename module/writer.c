// SPDX-License-Identifier: GPL-2.0-only
#include "recording.h"

void kutap_describe_task(struct task_struct *task, const char *name,
			 struct kutap_thread_payload *payload)
{
	struct task_struct *leader = kutap_leader(task);

	payload->pid = task->tgid;
	payload->flags = task->flags & KUTAP_PF_KERNEL_ONLY ? KUTAP_PAYLOAD_KERNEL_THREAD : 0;
	payload->priority = task->prio;
	payload->start_ns = task->start_time;
	payload->cgroup_id = kutap_task_cgroup_id(task);
	kutap_copy_text(payload->name, KUTAP_COMM_BYTES, name);
	kutap_copy_text(payload->process_name, KUTAP_COMM_BYTES,
			leader == task ? name : leader->comm);
}

void kutap_emit_thread(struct kutap_writer *writer, u64 now, struct task_struct *task,
		       const char *name)
{
	union {
		struct kutap_thread_payload thread;
		u64 words[KUTAP_RECORD_MAX_PAYLOAD];
	} payload;

	BUILD_BUG_ON(sizeof(payload.thread) != sizeof(payload.words));
	kutap_describe_task(task, name, &payload.thread);
	if (kutap_has_v1_ids(writer->recording))
		payload.thread.cgroup_id = kutap_task_main_cgroup_id(task);
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_THREAD, task->pid, payload.words,
			      ARRAY_SIZE(payload.words), 0);
	writer->thread_cache[(u32)task->pid % KUTAP_THREAD_CACHE_SLOTS] =
		kutap_thread_key(writer, task);
}

void kutap_emit_irq_name_once(struct kutap_writer *writer, u64 now, u32 irq, const char *name)
{
	u64 key = writer->cache_salt + (unsigned long)name + ((u64)irq << 40);
	u64 text[KUTAP_IRQ_NAME_BYTES / 8];

	if (writer->irq_cache[irq % KUTAP_IRQ_CACHE_SLOTS] == key)
		return;
	writer->irq_cache[irq % KUTAP_IRQ_CACHE_SLOTS] = key;
	kutap_copy_text((char *)text, sizeof(text), name ?: "");
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_IRQ_NAME, irq, text,
			      ARRAY_SIZE(text), 0);
}

void kutap_emit_state(struct kutap_writer *writer, u64 now, struct task_struct *task)
{
	u64 frame = writer->frames[KUTAP_LEVEL_IRQ];
	u32 high = kutap_frame_event(frame) - KUTAP_ENTRY_IRQ;
	u32 arg = kutap_emit_thread_once(writer, now, task);

	if (high < KUTAP_FIRST_VECTOR)
		kutap_emit_irq_name_once(writer, now, high << 16 | (u16)frame, writer->irq_name);
	if (!(writer->hooks & KUTAP_HOOK_BIT(SYSCALL)))
		arg |= KUTAP_STATE_UNSURE;
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_STATE, arg, writer->frames,
			      KUTAP_LEVELS, 0);
}

static void emit_first_state(struct kutap_writer *writer, u64 now)
{
	writer->cache_salt += GOLDEN_RATIO_64;
	memset(writer->resource_cache, 0, sizeof(writer->resource_cache));
	kutap_emit_state(writer, now, current);
	if (kutap_ring_wants_reader(&writer->ring)) {
		/* This sends an IPI, whose probe must not write in the middle of our event. */
		writer->waking_reader = true;
		kutap_wake_reader(writer->recording);
		writer->waking_reader = false;
	}
}

bool kutap_reserve_slow(struct kutap_writer *writer, u64 now, u32 class)
{
	enum kutap_reservation result = kutap_ring_reserve_slow(&writer->ring, now, class);

	if (result == KUTAP_RESERVE_NEEDS_STATE)
		emit_first_state(writer, now);
	return result != KUTAP_RESERVE_FAILED;
}

void kutap_emit_attributes(struct kutap_writer *writer, u64 now)
{
	writer->task_attributes = kutap_task_attributes(current);
	if (current->pid && kutap_reserve_span(writer, now, KUTAP_CLASS_SCHED))
		kutap_emit_state(writer, now, current);
}

/* Flags a wakeup from an unrecorded interrupt, lest the interrupted thread seem the waker. */
void kutap_emit_waker(struct kutap_writer *writer, u64 now)
{
	u32 waker = !hardirq_count()	 ? KUTAP_WAKER_SOFTIRQ
		    : writer->in_hrtimer ? KUTAP_WAKER_HRTIMER
					 : KUTAP_WAKER_IRQ;
	u64 softirq = waker == KUTAP_WAKER_SOFTIRQ ? writer->softirq_plus_one : 0;

	if (!writer->frames[waker == KUTAP_WAKER_SOFTIRQ ? KUTAP_LEVEL_SOFTIRQ : KUTAP_LEVEL_IRQ])
		kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_WAKER, waker, &softirq, 1,
				      0);
}

u32 kutap_guess_syscall(const struct kutap_writer *writer, struct task_struct *task, bool is_new)
{
	if (!(writer->hooks & KUTAP_HOOK_BIT(SYSCALL)))
		return KUTAP_SLOT_NONE;
	return kutap_syscall_from_regs(task, task_pt_regs(task), is_new);
}

void kutap_sync_current(struct kutap_writer *writer, struct task_struct *task)
{
	writer->task = task;
	writer->task_attributes = kutap_task_attributes(task);
	writer->fallback = (struct kutap_thread){};
	writer->thread = task->pid ? kutap_threads_get(&writer->threads, task) : NULL;
	if (!writer->thread && task->pid)
		WRITE_ONCE(writer->recording->thread_lacked_slot, true);
	writer->thread = writer->thread ?: &writer->fallback;
	WRITE_ONCE(writer->thread->ready_ticks, 0);
	writer->thread->slow_ticks = 0;
	writer->thread->file_cookie = 0;
	writer->frames[KUTAP_LEVEL_SYSCALL] =
		kutap_resumed_frame(kutap_guess_syscall(writer, task, false));
	writer->frames[KUTAP_LEVEL_FAULT] = 0;
	/* With PREEMPT_RT the open softirq may belong to a thread that has since been preempted. */
	if (!in_serving_softirq())
		writer->frames[KUTAP_LEVEL_SOFTIRQ] = 0;
}

void kutap_writer_enable(void *recording)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(kutap_recording_probe_data(recording));

	if (ctx.writer->task != current)
		kutap_sync_current(ctx.writer, current);
	if (kutap_ring_start(&ctx.writer->ring, ctx.now) == KUTAP_RESERVE_NEEDS_STATE)
		emit_first_state(ctx.writer, ctx.now);
	kutap_stacks_enable(ctx.writer);
	kutap_writer_end(ctx);
}

void kutap_writer_disable(void *recording)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(kutap_recording_probe_data(recording));

	kutap_stacks_disable(ctx.writer);
	kutap_count_missed_faults(ctx.writer);
	kutap_ring_stop(&ctx.writer->ring, ctx.now);
	kutap_writer_end(ctx);
}

void kutap_record_word(void *data, u32 event, u32 arg)
{
	struct kutap_writer_ctx ctx;

	if (kutap_dropped_in_nmi(data))
		return;
	ctx = kutap_writer_begin(data);
	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_OTHER))
		kutap_ring_put(&ctx.writer->ring, ctx.now, KUTAP_ENTRY(event, arg), 1);
	kutap_writer_end(ctx);
}

void kutap_record_payload(void *data, u32 type, u32 arg, const u64 *payload, u32 words)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&ctx.writer->ring, ctx.now, type, arg, payload, words, 1);
	kutap_writer_end(ctx);
}

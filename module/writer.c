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

void kutap_put_thread(struct kutap_writer *writer, u64 now, struct task_struct *task,
		      const char *name)
{
	union {
		struct kutap_thread_payload thread;
		u64 words[KUTAP_RECORD_MAX_PAYLOAD];
	} payload;

	BUILD_BUG_ON(sizeof(payload.thread) != sizeof(payload.words));
	kutap_describe_task(task, name, &payload.thread);
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_THREAD, task->pid, payload.words,
			      ARRAY_SIZE(payload.words), 0);
	writer->thread_seats[(u32)task->pid % KUTAP_THREAD_SEATS] = kutap_seat_key(writer, task);
}

void kutap_introduce_irq(struct kutap_writer *writer, u64 now, u32 irq, const char *name)
{
	u64 key = writer->seat_salt + (unsigned long)name + ((u64)irq << 40);
	u64 text[KUTAP_IRQ_NAME_BYTES / 8];

	if (writer->irq_seats[irq % KUTAP_IRQ_SEATS] == key)
		return;
	writer->irq_seats[irq % KUTAP_IRQ_SEATS] = key;
	kutap_copy_text((char *)text, sizeof(text), name ?: "");
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_IRQ_NAME, irq, text,
			      ARRAY_SIZE(text), 0);
}

void kutap_put_state(struct kutap_writer *writer, u64 now, struct task_struct *task)
{
	u64 frame = writer->frames[KUTAP_LEVEL_IRQ];
	u32 high = kutap_frame_event(frame) - KUTAP_ENTRY_IRQ;
	u32 arg = kutap_introduce(writer, now, task);

	if (high < KUTAP_FIRST_VECTOR)
		kutap_introduce_irq(writer, now, high << 16 | (u16)frame, writer->irq_name);
	if (!(writer->hooks & KUTAP_HOOK_BIT(SYSCALL)))
		arg |= KUTAP_STATE_UNSURE;
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_STATE, arg, writer->frames,
			      KUTAP_LEVELS, 0);
}

static void begin_afresh(struct kutap_writer *writer, u64 now)
{
	writer->seat_salt += GOLDEN_RATIO_64;
	kutap_put_state(writer, now, current);
	if (kutap_ring_wants_reader(&writer->ring)) {
		/* This sends an IPI, whose probe must not write in the middle of our event. */
		writer->waking_reader = true;
		kutap_wake_reader(writer->recording);
		writer->waking_reader = false;
	}
}

bool kutap_make_room(struct kutap_writer *writer, u64 now, u32 class)
{
	enum kutap_room room = kutap_ring_make_room(&writer->ring, now, class);

	if (room == KUTAP_ROOM_FRESH)
		begin_afresh(writer, now);
	return room != KUTAP_ROOM_NONE;
}

void kutap_restate_task(struct kutap_writer *writer, u64 now)
{
	writer->task_attributes = kutap_task_attributes(current);
	if (current->pid && kutap_span_room(writer, now, KUTAP_CLASS_SCHED))
		kutap_put_state(writer, now, current);
}

/* Otherwise readers would take the thread that the interrupt landed on for the waker. */
void kutap_put_waker(struct kutap_writer *writer, u64 now)
{
	u32 waker = !hardirq_count()	 ? KUTAP_WAKER_SOFTIRQ
		    : writer->in_hrtimer ? KUTAP_WAKER_HRTIMER
					 : KUTAP_WAKER_IRQ;

	if (!writer->frames[waker == KUTAP_WAKER_SOFTIRQ ? KUTAP_LEVEL_SOFTIRQ : KUTAP_LEVEL_IRQ])
		kutap_ring_put(&writer->ring, now, KUTAP_RECORD(KUTAP_RECORD_WAKER, waker, 0), 0);
}

u32 kutap_call_in_regs(struct task_struct *task, struct pt_regs *regs, bool is_new)
{
	if (task->flags & KUTAP_PF_KERNEL_ONLY || !user_mode(regs) ||
	    !kutap_regs_await_result(regs, is_new))
		return KUTAP_SLOT_NONE;
	return kutap_call_slot(syscall_get_nr(task, regs), kutap_call_is_compat(task));
}

u32 kutap_guess_call(const struct kutap_writer *writer, struct task_struct *task, bool is_new)
{
	if (!(writer->hooks & KUTAP_HOOK_BIT(SYSCALL)))
		return KUTAP_SLOT_NONE;
	return kutap_call_in_regs(task, task_pt_regs(task), is_new);
}

void kutap_adopt(struct kutap_writer *writer, struct task_struct *task)
{
	writer->task = task;
	writer->task_attributes = kutap_task_attributes(task);
	writer->spare = (struct kutap_thread){};
	writer->thread = task->pid ? kutap_threads_get(&writer->threads, task) : NULL;
	writer->thread = writer->thread ?: &writer->spare;
	WRITE_ONCE(writer->thread->ready_ticks, 0);
	writer->frames[KUTAP_LEVEL_SYSCALL] =
		kutap_resumed_frame(kutap_guess_call(writer, task, false));
	writer->frames[KUTAP_LEVEL_FAULT] = 0;
	/* With PREEMPT_RT it may be that of a thread which has since been preempted. */
	if (!in_serving_softirq())
		writer->frames[KUTAP_LEVEL_SOFTIRQ] = 0;
}

void kutap_writer_start(void *recording)
{
	struct kutap_hold hold = kutap_hold(kutap_recording_probe_data(recording));

	if (hold.writer->task != current)
		kutap_adopt(hold.writer, current);
	if (kutap_ring_start(&hold.writer->ring, hold.now) == KUTAP_ROOM_FRESH)
		begin_afresh(hold.writer, hold.now);
	kutap_let_go(hold);
}

void kutap_writer_stop(void *recording)
{
	struct kutap_hold hold = kutap_hold(kutap_recording_probe_data(recording));

	kutap_count_missed_faults(hold.writer);
	kutap_ring_stop(&hold.writer->ring, hold.now);
	kutap_let_go(hold);
}

void kutap_record_word(void *data, u32 event, u32 arg)
{
	struct kutap_hold hold;

	if (kutap_dropped_in_nmi(data))
		return;
	hold = kutap_hold(data);
	if (kutap_room(hold.writer, hold.now, KUTAP_CLASS_OTHER))
		kutap_ring_put(&hold.writer->ring, hold.now, KUTAP_ENTRY(event, arg), 1);
	kutap_let_go(hold);
}

void kutap_record_payload(void *data, u32 type, u32 arg, const u64 *payload, u32 words)
{
	struct kutap_hold hold = kutap_hold(data);

	if (kutap_room(hold.writer, hold.now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&hold.writer->ring, hold.now, type, arg, payload, words, 1);
	kutap_let_go(hold);
}

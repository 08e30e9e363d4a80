// SPDX-License-Identifier: MIT
/* The rows that tile a CPU's time: threads, calls and interrupts. */
#include "interop/kutrace/row_events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Marks take a tick each out of the spans around them. A longer hole is unrecorded time. */
#define MAX_HOLE_TICKS 10
/* What KUtrace calls the rest of a softirq that an interrupt broke into. */
#define RESUMED_SOFTIRQ "BH:hi"

static int outcome(const struct kt_importer *importer, struct kutap_error *error)
{
	if (importer->failure.code && error)
		*error = importer->failure;
	return importer->failure.code;
}

/* Index 0 is the idle thread, which also stands in after a failure. */
uint32_t kt_importer_thread(struct kt_importer *importer, int32_t tid)
{
	int number = tid > 0 ? kt_number(&importer->tids, tid, &importer->failure) : 0;

	if (number < 0)
		return 0;
	if (!kt_reserve(importer->threads, importer->thread_capacity, (size_t)number + 1)) {
		(void)kt_no_memory(&importer->failure);
		return 0;
	}
	importer->threads[number].tid = MAX(tid, 0);
	return number;
}

static struct kutap_thread public_thread(const struct kt_row_thread *thread)
{
	return (struct kutap_thread){
		.tid = thread->tid,
		.pid = thread->tid,
		.name = thread->name,
		.process_name = thread->name,
		.priority = 120,
	};
}

void kt_importer_emit(struct kt_importer *importer, const struct kt_row_cpu *cpu,
		      struct kutap_event event, uint32_t other)
{
	struct kutap_thread threads[] = { public_thread(&importer->threads[cpu->thread]),
					  public_thread(&importer->threads[other]) };

	event.cpu = cpu->id;
	event.thread = &threads[0];
	event.other = &threads[1];
	if (!importer->failure.code)
		kt_builder_put(importer->builder, importer->now, &event, &importer->failure);
}

void kt_importer_name(struct kt_importer *importer, enum kt_name_kind kind, uint32_t scope,
		      uint64_t id, const char *text)
{
	if (*text)
		kt_writer_name(kt_builder_writer(importer->builder), kind, scope, id, text,
			       &importer->failure);
}

void kt_importer_counts(struct kt_importer *importer, const struct kt_row_cpu *cpu)
{
	struct kutap_event event = { .type = KT_EVENT_COUNTS };

	if (!importer->side_flags)
		return;
	kt_kutrace_side_code(importer->side_flags, cpu->ipc, &event);
	kt_importer_emit(importer, cpu, event, 0);
}

static enum kt_level level_of(const struct kt_row *row)
{
	if (row->event >= KUTRACE_EVENTS || row->event & KUTAP_ENTRY_RETURN)
		return KT_LEVEL_THREAD;
	if (row->event == KT_ENTRY_SCHED || row->event == KUTRACE_OLD_SCHED)
		return KT_LEVEL_SCHED;
	if (row->event >= KUTAP_ENTRY_SYSCALL)
		return KT_LEVEL_SYSCALL;
	if (row->event == KUTAP_ENTRY_SOFTIRQ)
		return KT_LEVEL_SOFTIRQ;
	return row->event >= KUTAP_ENTRY_IRQ ? KT_LEVEL_IRQ : KT_LEVEL_FAULT;
}

static struct kutap_event enter_event(enum kt_level level, const struct kt_row_call *call)
{
	uint32_t slot = kutap_event_slot(call->event), number = call->event & 0xff;

	switch (level) {
	case KT_LEVEL_SYSCALL:
		return (struct kutap_event){
			.type = KUTAP_EVENT_SYSCALL_ENTER,
			.code = slot % KUTAP_SLOT_COMPAT,
			.flags = slot >= KUTAP_SLOT_COMPAT ? KUTAP_FLAG_COMPAT : 0,
			.value = call->arg,
		};
	case KT_LEVEL_FAULT:
		return (struct kutap_event){ .type = KUTAP_EVENT_FAULT_ENTER, .code = number };
	case KT_LEVEL_SOFTIRQ:
		return (struct kutap_event){ .type = KUTAP_EVENT_SOFTIRQ_ENTER, .code = call->arg };
	case KT_LEVEL_IRQ:
		return (struct kutap_event){ .type = KUTAP_EVENT_IRQ_ENTER,
					     .code = number,
					     .flags = KUTAP_FLAG_VECTOR };
	default:
		return (struct kutap_event){ .type = KUTAP_EVENT_SCHED_ENTER };
	}
}

/* Returns from every call at that level or inside it. */
static void leave_from(struct kt_importer *importer, struct kt_row_cpu *cpu,
		       enum kt_level outermost)
{
	for (enum kt_level level = KT_LEVEL_SCHED; level >= outermost; level--) {
		struct kt_row_call *call = &cpu->calls[level];
		struct kutap_event event;

		if (!call->event)
			continue;
		event = enter_event(level, call);
		event.type++;
		event.value = level == KT_LEVEL_SYSCALL ? kutrace_result(call->result) : 0;
		kt_importer_emit(importer, cpu, event, 0);
		call->event = 0;
	}
}

static void name_call(struct kt_importer *importer, enum kt_level level,
		      const struct kutap_event *event, const struct kt_row *row)
{
	if (importer->named_calls[row->event])
		return;
	importer->named_calls[row->event] = true;
	if (level == KT_LEVEL_SYSCALL)
		kt_importer_name(importer, KT_NAME_SYSCALL, !!event->flags, event->code, row->name);
	else if (level == KT_LEVEL_FAULT)
		kt_importer_name(importer, KT_NAME_TRAP, 0, event->code, row->name);
	else if (level == KT_LEVEL_IRQ)
		kt_importer_name(importer, KT_NAME_VECTOR, 0, event->code, row->name);
}

static bool continues_call(const struct kt_row_call *call, enum kt_level level,
			   const struct kt_row *row)
{
	if (call->event != (uint32_t)row->event)
		return false;
	return level != KT_LEVEL_SOFTIRQ || call->arg == row->arg ||
	       strcmp(row->name, RESUMED_SOFTIRQ) == 0;
}

static void enter_row(struct kt_importer *importer, struct kt_row_cpu *cpu,
		      const struct kt_row *row)
{
	enum kt_level level = level_of(row);
	struct kt_row_call *call = &cpu->calls[level];
	bool begins = !continues_call(call, level, row);
	struct kutap_event event;

	if (level == KT_LEVEL_THREAD)
		return leave_from(importer, cpu, KT_LEVEL_SYSCALL);
	/* The scheduler runs after an interrupt, not inside it. */
	if (level == KT_LEVEL_SCHED && begins)
		leave_from(importer, cpu, KT_LEVEL_SOFTIRQ);
	leave_from(importer, cpu, begins ? level : level + 1);
	if (begins)
		*call = (struct kt_row_call){ .event = row->event, .arg = row->arg };
	call->result = row->ret;
	event = enter_event(level, call);
	name_call(importer, level, &event, row);
	if (begins)
		kt_importer_emit(importer, cpu, event, 0);
}

static uint64_t syscall_frame(const struct kt_row_cpu *cpu)
{
	uint32_t event = cpu->calls[KT_LEVEL_SYSCALL].event;

	return event ? KUTAP_ENTRY(event, KUTAP_FRAME_RESUMED) : 0;
}

static void emit_state(struct kt_importer *importer, const struct kt_row_cpu *cpu)
{
	struct kutap_frames frames = {
		.syscall = syscall_frame(cpu),
		.fault = KUTAP_ENTRY(cpu->calls[KT_LEVEL_FAULT].event, 0),
	};

	kt_importer_emit(importer, cpu,
			 (struct kutap_event){ .type = KT_EVENT_STATE, .data = &frames }, 0);
}

static void save_calls(struct kt_importer *importer, const struct kt_row_cpu *cpu)
{
	struct kt_row_thread *thread = &importer->threads[cpu->thread];

	thread->syscall = cpu->calls[KT_LEVEL_SYSCALL];
	thread->fault = cpu->calls[KT_LEVEL_FAULT];
	thread->has_run = true;
}

/* A thread that is first seen in a system call began it before the trace. */
static void restore_calls(struct kt_importer *importer, struct kt_row_cpu *cpu, uint32_t index,
			  const struct kt_row *row)
{
	const struct kt_row_thread *thread = &importer->threads[index];

	memset(cpu->calls, 0, sizeof(cpu->calls));
	if (thread->has_run) {
		cpu->calls[KT_LEVEL_SYSCALL] = thread->syscall;
		cpu->calls[KT_LEVEL_FAULT] = thread->fault;
	} else if (level_of(row) == KT_LEVEL_SYSCALL && cpu->recorded) {
		cpu->calls[KT_LEVEL_SYSCALL].event = row->event;
	}
}

static void switch_to(struct kt_importer *importer, struct kt_row_cpu *cpu, uint32_t index,
		      const struct kt_row *row)
{
	struct kutap_event event = { .type = KUTAP_EVENT_SWITCH, .code = KUTAP_STATE_UNKNOWN };

	if (cpu->recorded) {
		leave_from(importer, cpu, KT_LEVEL_SOFTIRQ);
		save_calls(importer, cpu);
	}
	restore_calls(importer, cpu, index, row);
	event.detail = syscall_frame(cpu);
	if (cpu->recorded)
		kt_importer_emit(importer, cpu, event, index);
	cpu->thread = index;
	if (!cpu->recorded || cpu->calls[KT_LEVEL_FAULT].event)
		emit_state(importer, cpu);
	cpu->recorded = true;
}

/* A user span is called NAME.PID. */
static void thread_name_of(const struct kt_row *row, char name[KUTAP_COMM_BYTES + 1])
{
	const char *dot = strrchr(row->name, '.');
	bool has_pid = dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];

	snprintf(name, KUTAP_COMM_BYTES + 1, "%.*s",
		 has_pid ? (int)(dot - row->name) : KUTAP_COMM_BYTES, row->name);
}

static bool names_thread(const struct kt_row *row)
{
	return row->pid > 0 && row->event > KT_ROW_USER && row->event != KT_ROW_IDLE_EXIT;
}

static void follow_thread(struct kt_importer *importer, struct kt_row_cpu *cpu,
			  const struct kt_row *row)
{
	struct kt_row_thread *thread = &importer->threads[cpu->thread];
	char name[KUTAP_COMM_BYTES + 1];

	if (!names_thread(row))
		return;
	thread_name_of(row, name);
	if (strcmp(name, thread->name) != 0) {
		memcpy(thread->name, name, sizeof(name));
		kt_importer_emit(importer, cpu, (struct kutap_event){ .type = KUTAP_EVENT_RENAME },
				 cpu->thread);
	}
	/* Only where the event that began the RPC has been trimmed away. */
	if (row->rpc >= 0 && (uint16_t)row->rpc != thread->rpc) {
		thread->rpc = row->rpc;
		kt_importer_emit(importer, cpu,
				 (struct kutap_event){ .type = KUTAP_EVENT_RPC,
						       .code = KUTAP_RPC_SWITCH,
						       .detail = thread->rpc },
				 0);
	}
}

static void put_execution(struct kt_importer *importer, struct kt_row_cpu *cpu,
			  const struct kt_row *row)
{
	uint32_t index = kt_importer_thread(importer, row->pid);
	bool switches = !cpu->recorded || index != cpu->thread;

	/* KUtrace puts this before a call whose start it did not see. */
	if (switches && !row->dur && level_of(row) == KT_LEVEL_THREAD &&
	    !importer->threads[index].has_run)
		return;
	if (switches || level_of(row) != KT_LEVEL_THREAD)
		kt_importer_dequeue(importer, cpu, 0);
	if (cpu->recorded)
		kt_importer_counts(importer, cpu);
	if (switches)
		switch_to(importer, cpu, index, row);
	enter_row(importer, cpu, row);
	follow_thread(importer, cpu, row);
	cpu->ipc = row->ipc;
	cpu->end = row->start + row->dur;
	importer->earliest_end = MIN(importer->earliest_end, cpu->end);
}

static void stop(struct kt_importer *importer, struct kt_row_cpu *cpu)
{
	kt_importer_emit(importer, cpu, (struct kutap_event){ .type = KT_EVENT_STOP }, 0);
	cpu->recorded = false;
}

/* Ends, in order, the recording of each CPU whose rows stopped well before that time. */
static void stop_silent_cpus(struct kt_importer *importer, int64_t time)
{
	while (importer->earliest_end < time - MAX_HOLE_TICKS) {
		struct kt_row_cpu *first = NULL;

		for (size_t i = 0; i < importer->cpu_count; i++)
			if (importer->cpus[i].recorded &&
			    (!first || importer->cpus[i].end < first->end))
				first = &importer->cpus[i];
		importer->earliest_end = first ? first->end : INT64_MAX;
		if (!first || first->end >= time - MAX_HOLE_TICKS)
			return;
		importer->now = MAX(importer->now, first->end);
		kt_importer_dequeue(importer, first, 0);
		kt_importer_counts(importer, first);
		save_calls(importer, first);
		stop(importer, first);
	}
}

/* A mark still counts where the span around it has been cut away. */
static void put_point(struct kt_importer *importer, struct kt_row_cpu *cpu,
		      const struct kt_row *row)
{
	if (cpu->recorded) {
		if (row->dur == 1 && row->start == cpu->end)
			cpu->end++;
		return kt_importer_point(importer, cpu, row);
	}
	cpu->thread = kt_importer_thread(importer, row->pid);
	memset(cpu->calls, 0, sizeof(cpu->calls));
	emit_state(importer, cpu);
	kt_importer_point(importer, cpu, row);
	stop(importer, cpu);
}

int kt_importer_put(const void *record, void *context, struct kutap_error *error)
{
	struct kt_importer *importer = context;
	const struct kt_row *row = record;
	struct kt_row_cpu *cpu = &importer->cpus[importer->cpu_numbers[row->cpu] - 1];

	stop_silent_cpus(importer, row->start);
	importer->now = row->start;
	if (kt_row_is_execution(row))
		put_execution(importer, cpu, row);
	else
		put_point(importer, cpu, row);
	return outcome(importer, error);
}

int kt_importer_prescan(struct kt_importer *importer, const struct kt_row *row,
			struct kutap_error *error)
{
	uint32_t index = kt_importer_thread(importer, row->pid);
	struct kt_row_thread *thread;

	if (importer->failure.code)
		return outcome(importer, error);
	if (row->cpu >= KT_MAX_CPUS)
		return kt_fail(error, -E2BIG, "the trace has a CPU %d, beyond the limit of %d",
			       row->cpu, KT_MAX_CPUS);
	if (!importer->cpu_numbers[row->cpu]) {
		if (!kt_reserve(importer->cpus, importer->cpu_capacity, importer->cpu_count + 1))
			return kt_no_memory(error);
		importer->cpus[importer->cpu_count].id = row->cpu;
		importer->cpu_numbers[row->cpu] = ++importer->cpu_count;
	}
	thread = &importer->threads[index];
	if (names_thread(row) && (!*thread->name || row->start < thread->named_at)) {
		thread_name_of(row, thread->name);
		thread->named_at = row->start;
	}
	return 0;
}

int kt_importer_finish(struct kt_importer *importer, int64_t end, struct kutap_error *error)
{
	stop_silent_cpus(importer, INT64_MAX);
	return outcome(importer, error) ?: kt_builder_finish(importer->builder, end, error);
}

void kt_importer_free(struct kt_importer *importer)
{
	kt_builder_close(importer->builder);
	kt_numbering_free(&importer->tids);
	kt_numbering_free(&importer->symbols);
	free(importer->threads);
	free(importer->cpus);
}

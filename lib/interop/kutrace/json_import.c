// SPDX-License-Identifier: MIT
/*
 * Converts span JSON to a .kutap file, so that all that follows has one kind of input. A row says
 * only what a CPU was innermost in, so the calls around it are rebuilt from the rows before. Waits
 * and arcs are left out: the decoder derives those again.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/numbering.h"
#include "base/sorter.h"
#include "format/builder.h"
#include "interop/import.h"
#include "interop/kutrace/row.h"
#include "model/cursor.h"

#define ROW_LABEL 0x20e
#define LAST_YEAR 2200
/* Marks take a tick each out of the spans around them. A longer hole is unrecorded time. */
#define MAX_HOLE_TICKS 10
/* What KUtrace calls the rest of a softirq that an interrupt broke into. */
#define RESUMED_SOFTIRQ "BH:hi"

/* An open call, and the result in its latest row. */
struct row_call {
	uint32_t event; /* 0 for none */
	uint16_t arg;
	int32_t result;
};

struct row_thread {
	uint32_t tid;
	uint16_t rpc;
	bool has_run;
	int64_t named_at; /* the start of the row that gave it its first name */
	struct row_call syscall; /* that it left its CPU in */
	struct row_call fault;
	char name[KUTAP_COMM_BYTES + 1];
};

struct row_cpu {
	uint32_t id;
	uint32_t thread; /* an index of the importer's */
	bool recorded;
	int64_t end; /* of its latest row */
	int32_t ipc;
	int32_t mhz;
	int32_t dequeued; /* 1 + the queue that an item has left, until its RPC shows which item */
	struct row_call calls[KT_LEVEL_GAP];
};

struct importer {
	struct kt_json_header header;
	struct kt_sorter sorter;
	int64_t start; /* these two bound the rows */
	int64_t end;
	struct kt_builder *builder;
	struct kutap_error failure;
	uint32_t side_flags;
	int64_t now;
	int64_t earliest_end; /* no recorded CPU's latest row ends before this */

	struct kt_numbering tids;
	struct row_thread *threads; /* by number */
	size_t thread_capacity;
	struct kt_numbering symbols;
	bool named_calls[KUTRACE_EVENTS];
	struct row_cpu *cpus;
	size_t cpu_count;
	size_t cpu_capacity;
	uint16_t cpu_numbers[KT_MAX_CPUS]; /* 1 + an index of cpus */
};

/* Index 0 is the idle thread, which also stands in after a failure. */
static uint32_t thread_index(struct importer *importer, int32_t tid)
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

static struct kutap_thread public_thread(const struct row_thread *thread)
{
	return (struct kutap_thread){
		.tid = thread->tid,
		.pid = thread->tid,
		.name = thread->name,
		.process_name = thread->name,
		.priority = 120,
	};
}

static void put_event(struct importer *importer, const struct row_cpu *cpu,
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

static void put_name(struct importer *importer, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		     const char *text)
{
	if (*text)
		kt_writer_name(kt_builder_writer(importer->builder), kind, scope, id, text,
			       &importer->failure);
}

static void put_counts(struct importer *importer, const struct row_cpu *cpu)
{
	struct kutap_event event = { .type = KT_EVENT_COUNTS };

	if (!importer->side_flags)
		return;
	kt_kutrace_side_code(importer->side_flags, cpu->ipc, &event);
	put_event(importer, cpu, event, 0);
}

static const char *after(const char *name, char separator)
{
	const char *found = strchr(name, separator);

	return found ? found + 1 : "";
}

static void emit(struct importer *importer, const struct row_cpu *cpu, uint32_t type, uint32_t code,
		 uint64_t detail, const char *name)
{
	struct kutap_event event = { .type = type, .code = code, .detail = detail, .name = name };

	put_event(importer, cpu, event, 0);
}

static void emit_value(struct importer *importer, const struct row_cpu *cpu, uint32_t type,
		       int64_t value)
{
	struct kutap_event event = { .type = type, .code = cpu->id, .value = value };

	put_event(importer, cpu, event, 0);
}

/* The rows give a queue's number, but not its name. */
static void emit_queue(struct importer *importer, const struct row_cpu *cpu,
		       enum kutap_direction direction, uint16_t queue, uint16_t item)
{
	char name[16];

	snprintf(name, sizeof(name), "queue_%u", queue);
	emit(importer, cpu, KUTAP_EVENT_QUEUE, direction, item, name);
}

static void flush_dequeue(struct importer *importer, struct row_cpu *cpu, uint16_t item)
{
	if (cpu->dequeued)
		emit_queue(importer, cpu, KUTAP_DIRECTION_OUT, cpu->dequeued - 1, item);
	cpu->dequeued = 0;
}

static void put_queue(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	flush_dequeue(importer, cpu, 0);
	/* kutap's own exports give the item as the result. */
	if (row->event == KUTRACE_ENQUEUE)
		emit_queue(importer, cpu, KUTAP_DIRECTION_IN, row->arg, row->ret ?: row->rpc);
	else if (row->ret || !cpu->recorded)
		emit_queue(importer, cpu, KUTAP_DIRECTION_OUT, row->arg, row->ret);
	else
		cpu->dequeued = (uint16_t)row->arg + 1;
}

/* It is called METHOD.ID. */
static void put_rpc(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	struct row_thread *thread = &importer->threads[cpu->thread];
	const char *dot = strrchr(row->name, '.');
	uint16_t id = row->arg;
	char method[KT_ROW_NAME_BYTES];

	snprintf(method, sizeof(method), "%.*s", dot ? (int)(dot - row->name) : 0, row->name);
	flush_dequeue(importer, cpu, id);
	/* KUtrace's tools add one of these whenever a thread gets its CPU back. */
	if (row->event == KUTRACE_RPC_RESUME && id == thread->rpc)
		return;
	thread->rpc = id;
	if (cpu->recorded)
		put_counts(importer, cpu);
	emit(importer, cpu, KUTAP_EVENT_RPC,
	     id ? row->event - KUTRACE_RPC_REQUEST : KUTAP_RPC_SWITCH, id, method);
}

static void put_mark(struct importer *importer, const struct row_cpu *cpu, const struct kt_row *row)
{
	struct kutap_event event = { .type = KUTAP_EVENT_MARK, .name = after(row->name, '=') };
	char label[KUTRACE_LABEL_BYTES];

	if (row->event == KUTRACE_MARK_NUMBER) {
		event.name = *event.name ? event.name : kutap_event_type_name(event.type);
		event.flags = KUTAP_FLAG_NUMBER;
		event.value = (uint32_t)row->arg;
	} else if (!*event.name) {
		event.name = kt_kutrace_label(row->arg, label);
	}
	put_event(importer, cpu, event, 0);
}

/* It is called PC=ADDRESS or, where the address has been replaced, PC=SYMBOL. */
static void put_sample(struct importer *importer, const struct row_cpu *cpu,
		       const struct kt_row *row)
{
	const char *text = after(row->name, '=');
	bool user = row->event == KUTAP_ENTRY_SAMPLE_USER;
	struct kutap_event event = { .type = KUTAP_EVENT_SAMPLE,
				     .flags = user ? KUTAP_FLAG_USER : 0 };
	size_t digits = strspn(text, "0123456789abcdef");

	if (digits >= 12 && !text[digits]) {
		event.detail = strtoull(text, NULL, 16);
	} else {
		event.detail = kt_number_text(&importer->symbols, text, &importer->failure);
		put_name(importer, KT_NAME_SYMBOL, user ? importer->threads[cpu->thread].tid : 0,
			 event.detail, text);
	}
	put_event(importer, cpu, event, 0);
}

static void put_instant(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	switch (row->event) {
	case KUTAP_ENTRY_WAKEUP:
		return put_event(importer, cpu,
				 (struct kutap_event){ .type = KUTAP_EVENT_WAKEUP, .value = -1 },
				 thread_index(importer, row->arg));
	case KUTRACE_RPC_REQUEST ... KUTRACE_RPC_RESUME:
		return put_rpc(importer, cpu, row);
	case KUTRACE_MARK_A ... KUTRACE_MARK_NUMBER:
		return put_mark(importer, cpu, row);
	case KUTRACE_LOCK_CONTENDED ... KUTRACE_LOCK_RELEASED:
		return emit(importer, cpu, KUTAP_EVENT_LOCK, row->event - KUTRACE_LOCK_CONTENDED,
			    (uint16_t)row->arg, after(row->name, '_'));
	case KUTRACE_ENQUEUE ... KUTRACE_DEQUEUE:
		return put_queue(importer, cpu, row);
	case KUTAP_ENTRY_PACKET_RX ... KUTAP_ENTRY_PACKET_TX:
		return emit(importer, cpu, KUTAP_EVENT_PACKET, row->event - KUTAP_ENTRY_PACKET_RX,
			    (uint32_t)row->arg, NULL);
	case KUTRACE_MESSAGE_RX ... KUTRACE_MESSAGE_TX:
		return emit(importer, cpu, KUTAP_EVENT_MESSAGE, row->event - KUTRACE_MESSAGE_RX,
			    (uint32_t)row->arg, kutap_event_type_name(KUTAP_EVENT_MESSAGE));
	case KUTAP_ENTRY_IPI:
	case KUTRACE_MONITOR_STORE:
		return emit_value(importer, cpu, KUTAP_EVENT_IPI, (uint16_t)row->arg);
	case KUTAP_ENTRY_IDLE_ENTER:
		return emit_value(importer, cpu, KUTAP_EVENT_IDLE_ENTER, (uint16_t)row->arg);
	case KUTAP_ENTRY_IDLE_EXIT:
		return emit_value(importer, cpu, KUTAP_EVENT_IDLE_EXIT, 0);
	case KUTRACE_FREQUENCY_BEFORE:
		if (row->arg > 0 && row->arg != cpu->mhz)
			emit_value(importer, cpu, KUTAP_EVENT_FREQUENCY, (uint16_t)row->arg * 1000);
		cpu->mhz = row->arg;
		return;
	case KUTAP_ENTRY_SAMPLE_USER ... KUTAP_ENTRY_SAMPLE_KERNEL:
		return put_sample(importer, cpu, row);
	}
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

static struct kutap_event enter_event(enum kt_level level, const struct row_call *call)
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
static void leave_from(struct importer *importer, struct row_cpu *cpu, enum kt_level outermost)
{
	for (enum kt_level level = KT_LEVEL_SCHED; level >= outermost; level--) {
		struct row_call *call = &cpu->calls[level];
		struct kutap_event event;

		if (!call->event)
			continue;
		event = enter_event(level, call);
		event.type++;
		event.value = level == KT_LEVEL_SYSCALL ? kutrace_result(call->result) : 0;
		put_event(importer, cpu, event, 0);
		call->event = 0;
	}
}

static void name_call(struct importer *importer, enum kt_level level,
		      const struct kutap_event *event, const struct kt_row *row)
{
	if (importer->named_calls[row->event])
		return;
	importer->named_calls[row->event] = true;
	if (level == KT_LEVEL_SYSCALL)
		put_name(importer, KT_NAME_SYSCALL, !!event->flags, event->code, row->name);
	else if (level == KT_LEVEL_FAULT)
		put_name(importer, KT_NAME_TRAP, 0, event->code, row->name);
	else if (level == KT_LEVEL_IRQ)
		put_name(importer, KT_NAME_VECTOR, 0, event->code, row->name);
}

static bool continues_call(const struct row_call *call, enum kt_level level,
			   const struct kt_row *row)
{
	if (call->event != (uint32_t)row->event)
		return false;
	return level != KT_LEVEL_SOFTIRQ || call->arg == row->arg ||
	       strcmp(row->name, RESUMED_SOFTIRQ) == 0;
}

static void enter_row(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	enum kt_level level = level_of(row);
	struct row_call *call = &cpu->calls[level];
	bool begins = !continues_call(call, level, row);
	struct kutap_event event;

	if (level == KT_LEVEL_THREAD)
		return leave_from(importer, cpu, KT_LEVEL_SYSCALL);
	/* The scheduler runs after an interrupt, not inside it. */
	if (level == KT_LEVEL_SCHED && begins)
		leave_from(importer, cpu, KT_LEVEL_SOFTIRQ);
	leave_from(importer, cpu, begins ? level : level + 1);
	if (begins)
		*call = (struct row_call){ .event = row->event, .arg = row->arg };
	call->result = row->ret;
	event = enter_event(level, call);
	name_call(importer, level, &event, row);
	if (begins)
		put_event(importer, cpu, event, 0);
}

static uint64_t syscall_frame(const struct row_cpu *cpu)
{
	uint32_t event = cpu->calls[KT_LEVEL_SYSCALL].event;

	return event ? KUTAP_ENTRY(event, KUTAP_FRAME_RESUMED) : 0;
}

static void emit_state(struct importer *importer, const struct row_cpu *cpu)
{
	struct kutap_frames frames = {
		.syscall = syscall_frame(cpu),
		.fault = KUTAP_ENTRY(cpu->calls[KT_LEVEL_FAULT].event, 0),
	};

	put_event(importer, cpu, (struct kutap_event){ .type = KT_EVENT_STATE, .data = &frames },
		  0);
}

static void save_calls(struct importer *importer, const struct row_cpu *cpu)
{
	struct row_thread *thread = &importer->threads[cpu->thread];

	thread->syscall = cpu->calls[KT_LEVEL_SYSCALL];
	thread->fault = cpu->calls[KT_LEVEL_FAULT];
	thread->has_run = true;
}

/* A thread that is first seen in a system call began it before the trace. */
static void restore_calls(struct importer *importer, struct row_cpu *cpu, uint32_t index,
			  const struct kt_row *row)
{
	const struct row_thread *thread = &importer->threads[index];

	memset(cpu->calls, 0, sizeof(cpu->calls));
	if (thread->has_run) {
		cpu->calls[KT_LEVEL_SYSCALL] = thread->syscall;
		cpu->calls[KT_LEVEL_FAULT] = thread->fault;
	} else if (level_of(row) == KT_LEVEL_SYSCALL && cpu->recorded) {
		cpu->calls[KT_LEVEL_SYSCALL].event = row->event;
	}
}

static void switch_to(struct importer *importer, struct row_cpu *cpu, uint32_t index,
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
		put_event(importer, cpu, event, index);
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

static void follow_thread(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	struct row_thread *thread = &importer->threads[cpu->thread];
	char name[KUTAP_COMM_BYTES + 1];

	if (!names_thread(row))
		return;
	thread_name_of(row, name);
	if (strcmp(name, thread->name) != 0) {
		memcpy(thread->name, name, sizeof(name));
		put_event(importer, cpu, (struct kutap_event){ .type = KUTAP_EVENT_RENAME },
			  cpu->thread);
	}
	/* Only where the event that began the RPC has been trimmed away. */
	if (row->rpc >= 0 && (uint16_t)row->rpc != thread->rpc) {
		thread->rpc = row->rpc;
		emit(importer, cpu, KUTAP_EVENT_RPC, KUTAP_RPC_SWITCH, thread->rpc, NULL);
	}
}

static void put_execution(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	uint32_t index = thread_index(importer, row->pid);
	bool switches = !cpu->recorded || index != cpu->thread;

	/* KUtrace puts this before a call whose start it did not see. */
	if (switches && !row->dur && level_of(row) == KT_LEVEL_THREAD &&
	    !importer->threads[index].has_run)
		return;
	if (switches || level_of(row) != KT_LEVEL_THREAD)
		flush_dequeue(importer, cpu, 0);
	if (cpu->recorded)
		put_counts(importer, cpu);
	if (switches)
		switch_to(importer, cpu, index, row);
	enter_row(importer, cpu, row);
	follow_thread(importer, cpu, row);
	cpu->ipc = row->ipc;
	cpu->end = row->start + row->dur;
	importer->earliest_end = MIN(importer->earliest_end, cpu->end);
}

static void stop(struct importer *importer, struct row_cpu *cpu)
{
	put_event(importer, cpu, (struct kutap_event){ .type = KT_EVENT_STOP }, 0);
	cpu->recorded = false;
}

/* Ends, in order, the recording of each CPU whose rows stopped well before that time. */
static void stop_silent_cpus(struct importer *importer, int64_t time)
{
	while (importer->earliest_end < time - MAX_HOLE_TICKS) {
		struct row_cpu *first = NULL;

		for (size_t i = 0; i < importer->cpu_count; i++)
			if (importer->cpus[i].recorded &&
			    (!first || importer->cpus[i].end < first->end))
				first = &importer->cpus[i];
		importer->earliest_end = first ? first->end : INT64_MAX;
		if (!first || first->end >= time - MAX_HOLE_TICKS)
			return;
		importer->now = MAX(importer->now, first->end);
		flush_dequeue(importer, first, 0);
		put_counts(importer, first);
		save_calls(importer, first);
		stop(importer, first);
	}
}

/* A mark still counts where the span around it has been cut away. */
static void put_point(struct importer *importer, struct row_cpu *cpu, const struct kt_row *row)
{
	if (cpu->recorded) {
		if (row->dur == 1 && row->start == cpu->end)
			cpu->end++;
		return put_instant(importer, cpu, row);
	}
	cpu->thread = thread_index(importer, row->pid);
	memset(cpu->calls, 0, sizeof(cpu->calls));
	emit_state(importer, cpu);
	put_instant(importer, cpu, row);
	stop(importer, cpu);
}

static int put_row(const void *record, void *context, struct kutap_error *error)
{
	struct importer *importer = context;
	const struct kt_row *row = record;
	struct row_cpu *cpu = &importer->cpus[importer->cpu_numbers[row->cpu] - 1];

	stop_silent_cpus(importer, row->start);
	importer->now = row->start;
	if (kt_row_is_execution(row))
		put_execution(importer, cpu, row);
	else
		put_point(importer, cpu, row);
	return importer->failure.code;
}

static int compare_numbers(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

/* An instant belongs to the span that starts with it, and so comes after. */
static int compare_rows(const void *left, const void *right)
{
	const struct kt_row *a = left, *b = right;

	return compare_numbers(a->start, b->start) ?: kt_row_is_execution(b) - kt_row_is_execution(a) ?:
	       compare_numbers(!!a->dur, !!b->dur) ?: compare_numbers(a->serial, b->serial);
}

static bool is_wanted(const struct kt_row *row)
{
	if (row->cpu < 0 || row->dur < 0 || row->event == ROW_LABEL)
		return false;
	return kt_row_is_execution(row) || kt_row_is_sample(row) ||
	       (row->event > KUTRACE_SWITCH && row->event <= KUTAP_ENTRY_IDLE_EXIT);
}

/* Takes the rows in the file's order, to learn the CPUs and the threads' first names. */
static int take_row(struct kt_row *row, void *context)
{
	struct importer *importer = context;
	struct kutap_error *error = &importer->failure;
	struct row_thread *thread;
	uint32_t index;

	if (!is_wanted(row))
		return 0;
	/* A sample's row begins at the sample before. */
	if (kt_row_is_sample(row)) {
		row->start += row->dur;
		row->dur = 0;
	}
	if (row->event != KUTRACE_FREQUENCY_BEFORE) {
		importer->start = MIN(importer->start, row->start);
		importer->end = MAX(importer->end, row->start + row->dur);
	}
	index = thread_index(importer, row->pid);
	if (error->code)
		return error->code;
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
	return kt_sorter_add(&importer->sorter, row, error);
}

/* The file does not say in which time zone its minute is, unless kutap wrote it. */
static int64_t base_unix_ns(const struct kt_json_header *header)
{
	struct tm minute = { 0 };

	if (!strptime(header->base_minute, "%Y-%m-%d_%H:%M:%S", &minute) || minute.tm_year < 70 ||
	    minute.tm_year > LAST_YEAR - 1900)
		return 0;
	return (timegm(&minute) - header->utc_offset_s % 86400) * NS_PER_S;
}

static int write_events(struct importer *importer, int fd)
{
	const struct kt_json_header *json = &importer->header;
	struct kutap_error *error = &importer->failure;
	struct kt_file_header header = {
		.source = KUTAP_SOURCE_KUTRACE,
		.clock_hz = KT_ROW_TICKS_PER_S,
		.start.ticks = importer->start,
		.start.unix_ns = base_unix_ns(json) + importer->start * KT_ROW_TICK_NS,
		.utc_offset_s = json->utc_offset_s,
	};

	if (kt_builder_open(fd, &header, false, &importer->builder, error))
		return error->code;
	importer->side_flags = json->flags & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC);
	put_name(importer, KT_NAME_FACT, 0, KT_FACT_HOST, json->host);
	put_name(importer, KT_NAME_FACT, 0, KT_FACT_KERNEL, json->kernel);
	put_name(importer, KT_NAME_FACT, 0, KT_FACT_CPU_MODEL, json->cpu_model);
	if (!kt_sorter_drain(&importer->sorter, put_row, importer, error))
		stop_silent_cpus(importer, INT64_MAX);
	return error->code ?: kt_builder_finish(importer->builder, importer->end, error);
}

static int convert(struct importer *importer, struct kutap_trace *trace)
{
	struct kutap_error *error = &importer->failure;
	int err = kt_json_parse(trace, &importer->header, take_row, importer, error);

	if (err)
		return err;
	if (importer->end < importer->start)
		return kt_fail(error, -EBADMSG,
			       "the JSON holds no span of any CPU: make it again from the .trace "
			       "file, or name that file instead");
	kt_input_close(&trace->input);
	err = kt_input_create(&trace->input, error);
	err = err ?: kt_kutrace_add_fixed_names(trace, importer->header.kernel, error);
	err = err ?: write_events(importer, trace->input.fd);
	if (!err)
		trace->input.bytes = kt_writer_bytes(kt_builder_writer(importer->builder));
	return err;
}

int kt_json_file_convert(struct kutap_trace *trace, struct kutap_error *error)
{
	struct importer *importer = calloc(1, sizeof(*importer));
	int err;

	if (!importer)
		return kt_no_memory(error);
	importer->sorter =
		(struct kt_sorter){ sizeof(struct kt_row), KT_ROWS_IN_MEMORY, compare_rows };
	importer->start = importer->earliest_end = INT64_MAX;
	importer->end = INT64_MIN;
	err = convert(importer, trace);
	if (err && error)
		*error = importer->failure;
	kt_sorter_free(&importer->sorter);
	kt_builder_close(importer->builder);
	kt_numbering_free(&importer->tids);
	kt_numbering_free(&importer->symbols);
	free(importer->threads);
	free(importer->cpus);
	free(importer);
	return err;
}

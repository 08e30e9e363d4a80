// SPDX-License-Identifier: MIT
/* The packets about the machine, and each CPU's ftrace events. */
#include "interop/perfetto/perfetto.h"

#include <stdlib.h>

#include "base/error.h"

#define TRACE_PACKET 1
/* Perfetto refuses a whole file that has a CPU from this number on. */
#define PERFETTO_CPUS 1024
#define BUNDLE_BYTES (KT_PROTO_BYTES - 4 * KT_PROTO_TEXT_BYTES)
#define BUNDLE_DEPTH 2 /* inside a packet and its bundle */
#define CLOCK_ID_REALTIME 1
#define CLOCK_ID_BOOTTIME 6
#define SEQUENCE_STATE_CLEARED 1
#define CLONE_THREAD_FLAG 0x10000
#define IDLE_STATE_NONE UINT32_MAX
#define TRACE_FLAG_HARDIRQ 0x08
#define TRACE_FLAG_SOFTIRQ 0x10

/* Field numbers of FtraceEventBundle, its CompactSched, and FtraceEvent. */
enum {
	BUNDLE_CPU = 1,
	BUNDLE_EVENT = 2,
	BUNDLE_LOST_EVENTS = 3,
	BUNDLE_COMPACT_SCHED = 4,
};

enum {
	COMPACT_INTERN_TABLE = 5,
	COMPACT_WAKING_TIMESTAMP = 7,
	COMPACT_WAKING_PID = 8,
	COMPACT_WAKING_TARGET_CPU = 9,
	COMPACT_WAKING_PRIO = 10,
	COMPACT_WAKING_COMM_INDEX = 11,
	COMPACT_WAKING_COMMON_FLAGS = 12,
};

enum {
	FTRACE_TIMESTAMP = 1,
	FTRACE_PID = 2,
	FTRACE_SCHED_SWITCH = 4,
	FTRACE_COMMON_FLAGS = 5,
	FTRACE_CPU_FREQUENCY = 11,
	FTRACE_CPU_IDLE = 13,
	FTRACE_SOFTIRQ_ENTRY = 24,
	FTRACE_SOFTIRQ_EXIT = 25,
	FTRACE_IRQ_HANDLER_ENTRY = 36,
	FTRACE_IRQ_HANDLER_EXIT = 37,
	FTRACE_TASK_NEWTASK = 235,
};

struct kt_perfetto_cpu {
	uint32_t id; /* in Perfetto */
	bool has_switched;
	int64_t now_ns;
	const struct kutap_thread *thread;
	int64_t softirq; /* the open ones, or -1 */
	int64_t irq;
	struct kt_proto bundle;
};

void kt_packet_begin(struct kt_proto *packet, uint32_t field)
{
	kt_proto_begin(packet, TRACE_PACKET);
	kt_proto_number(packet, PACKET_SEQUENCE_ID, 1);
	if (field)
		kt_proto_begin(packet, field);
}

void kt_packet_write(struct kt_perfetto *perfetto, struct kt_proto *packet)
{
	while (packet->depth)
		kt_proto_end(packet);
	kt_export_write(perfetto->export, packet->bytes, packet->used);
	packet->used = 0;
}

static void put_clock(struct kt_proto *packet, uint32_t id, int64_t time_ns)
{
	kt_proto_begin(packet, 1); /* clocks */
	kt_proto_number(packet, 1, id);
	kt_proto_number(packet, 2, time_ns);
	kt_proto_end(packet);
}

static void put_clock_snapshot(struct kt_perfetto *perfetto, int64_t time_ns)
{
	struct kt_proto *packet = &perfetto->packet;

	kt_proto_begin(packet, PACKET_CLOCK_SNAPSHOT);
	put_clock(packet, CLOCK_ID_BOOTTIME, perfetto->start_ns + time_ns);
	put_clock(packet, CLOCK_ID_REALTIME, kutap_trace_unix_ns(perfetto->export->trace, time_ns));
	kt_packet_write(perfetto, packet);
}

static void put_machine(struct kt_perfetto *perfetto)
{
	const struct kutap_trace *trace = perfetto->export->trace;
	const struct kt_selection *window = &perfetto->export->selection;
	struct kt_proto *packet = &perfetto->packet;
	const struct kutap_clock_step *step;

	kt_packet_begin(packet, 0);
	kt_proto_number(packet, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	put_clock_snapshot(perfetto, window->from_ns);
	for (size_t i = 0; (step = kutap_trace_clock_step(trace, i)); i++) {
		if (step->time_ns <= window->from_ns || step->time_ns >= window->to_ns)
			continue;
		kt_packet_begin(packet, 0);
		put_clock_snapshot(perfetto, step->time_ns);
	}

	kt_packet_begin(packet, PACKET_SYSTEM_INFO);
	kt_proto_begin(packet, 1); /* utsname */
	kt_proto_text(packet, 1, "Linux");
	kt_proto_text(packet, 3, trace->info.kernel);
	kt_proto_text(packet, 4, trace->info.architecture);
	kt_packet_write(perfetto, packet);
}

/* Writes the CPU's bundle, and begins its next. */
static struct kt_proto *begin_bundle(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu)
{
	kt_packet_write(perfetto, &cpu->bundle);
	kt_packet_begin(&cpu->bundle, PACKET_FTRACE_EVENTS);
	kt_proto_number(&cpu->bundle, BUNDLE_CPU, cpu->id);
	return &cpu->bundle;
}

static uint32_t interrupt_flags(const struct kt_perfetto_cpu *cpu)
{
	return (cpu->irq >= 0 ? TRACE_FLAG_HARDIRQ : 0) |
	       (cpu->softirq >= 0 ? TRACE_FLAG_SOFTIRQ : 0);
}

/* Begins an event's payload, whose fields are then numbered in the order of the kernel's own. */
static struct kt_proto *begin_event(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
				    uint32_t type)
{
	uint32_t flags = interrupt_flags(cpu);
	struct kt_proto *bundle = &cpu->bundle;

	if (!bundle->used || bundle->used > BUNDLE_BYTES)
		begin_bundle(perfetto, cpu);
	while (bundle->depth > BUNDLE_DEPTH)
		kt_proto_end(bundle);
	kt_proto_begin(bundle, BUNDLE_EVENT);
	kt_proto_number(bundle, FTRACE_TIMESTAMP, perfetto->start_ns + cpu->now_ns);
	kt_proto_number(bundle, FTRACE_PID, cpu->thread->tid);
	if (flags)
		kt_proto_number(bundle, FTRACE_COMMON_FLAGS, flags);
	kt_proto_begin(bundle, type);
	return bundle;
}

static void put_pair(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu, uint32_t type,
		     uint32_t first, uint32_t second)
{
	struct kt_proto *payload = begin_event(perfetto, cpu, type);

	kt_proto_number(payload, 1, first);
	kt_proto_number(payload, 2, second);
}

static void put_thread(struct kt_proto *payload, uint32_t first_field,
		       const struct kutap_thread *thread)
{
	kt_proto_text(payload, first_field, thread->tid ? thread->name : "swapper");
	kt_proto_number(payload, first_field + 1, thread->tid);
	kt_proto_number(payload, first_field + 2, thread->priority);
}

static void put_switch(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
		       const struct kutap_thread *next, enum kutap_thread_state left)
{
	/* Only bits that mean the same in every kernel, as Perfetto reads them by its version. */
	static const uint8_t state_bits[] = {
		[KUTAP_STATE_SLEEPING] = 1, [KUTAP_STATE_BLOCKED] = 2, [KUTAP_STATE_IO] = 2,
		[KUTAP_STATE_STOPPED] = 4,  [KUTAP_STATE_DEAD] = 16,   [KUTAP_STATE_PARKED] = 1,
		[KUTAP_STATE_UNKNOWN] = 1,
	};
	struct kt_proto *payload = begin_event(perfetto, cpu, FTRACE_SCHED_SWITCH);

	put_thread(payload, 1, cpu->thread);
	kt_proto_number(payload, 4, cpu->thread->tid ? state_bits[left] : 0);
	put_thread(payload, 5, next);
	cpu->thread = next;
	cpu->has_switched = true;
}

static int64_t open_code(const struct kt_cpu *state, enum kt_level level)
{
	return state && kt_cpu_is_in(state, level) ? (int64_t)state->stack.frames[level].code : -1;
}

/* Going by the stack, not by events, keeps entries and exits paired whatever was lost. */
static void end_interrupts(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
			   const struct kt_cpu *state, uint32_t type)
{
	if (cpu->irq >= 0 &&
	    (cpu->irq != open_code(state, KT_LEVEL_IRQ) || type == KUTAP_EVENT_IRQ_ENTER)) {
		put_pair(perfetto, cpu, FTRACE_IRQ_HANDLER_EXIT, cpu->irq, true);
		cpu->irq = -1;
	}
	if (cpu->softirq >= 0 && (cpu->softirq != open_code(state, KT_LEVEL_SOFTIRQ) ||
				  type == KUTAP_EVENT_SOFTIRQ_ENTER)) {
		kt_proto_number(begin_event(perfetto, cpu, FTRACE_SOFTIRQ_EXIT), 1, cpu->softirq);
		cpu->softirq = -1;
	}
}

static void begin_interrupts(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
			     const struct kt_cpu *state)
{
	if (cpu->softirq != open_code(state, KT_LEVEL_SOFTIRQ)) {
		cpu->softirq = open_code(state, KT_LEVEL_SOFTIRQ);
		kt_proto_number(begin_event(perfetto, cpu, FTRACE_SOFTIRQ_ENTRY), 1, cpu->softirq);
	}
	if (cpu->irq != open_code(state, KT_LEVEL_IRQ)) {
		cpu->irq = open_code(state, KT_LEVEL_IRQ);
		kt_proto_number(begin_event(perfetto, cpu, FTRACE_IRQ_HANDLER_ENTRY), 1, cpu->irq);
		kt_proto_text(&cpu->bundle, 2, state->stack.frames[KT_LEVEL_IRQ].name);
	}
}

static int cpu_number(const struct kt_perfetto *perfetto, int64_t id)
{
	return id >= 0 && id < KT_MAX_CPUS ? perfetto->cpu_numbers[id] : -1;
}

/*
 * Only from the compact form does Perfetto learn that a wakeup came from an interrupt. It reads
 * that form before a bundle's other events, so each wakeup begins a bundle.
 */
static void put_wakeup(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
		       const struct kutap_event *event)
{
	uint32_t flags = interrupt_flags(cpu);
	struct kt_proto *compact;

	if (!flags && event->flags & KUTAP_FLAG_INTERRUPT)
		flags = TRACE_FLAG_HARDIRQ;
	/* Perfetto takes the waker from the CPU's last switch, and without one drops the wakeup. */
	if (!cpu->has_switched)
		put_switch(perfetto, cpu, cpu->thread, KUTAP_STATE_RUNNABLE);
	compact = begin_bundle(perfetto, cpu);
	kt_proto_begin(compact, BUNDLE_COMPACT_SCHED);
	kt_proto_text(compact, COMPACT_INTERN_TABLE, event->other->name);
	kt_proto_packed(compact, COMPACT_WAKING_TIMESTAMP, perfetto->start_ns + cpu->now_ns);
	kt_proto_packed(compact, COMPACT_WAKING_PID, event->other->tid);
	kt_proto_packed(compact, COMPACT_WAKING_TARGET_CPU,
			MAX(cpu_number(perfetto, event->value), 0));
	kt_proto_packed(compact, COMPACT_WAKING_PRIO, event->other->priority);
	kt_proto_packed(compact, COMPACT_WAKING_COMM_INDEX, 0);
	kt_proto_packed(compact, COMPACT_WAKING_COMMON_FLAGS, flags);
}

static void put_fork(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
		     const struct kutap_thread *child)
{
	struct kt_proto *payload = begin_event(perfetto, cpu, FTRACE_TASK_NEWTASK);

	kt_proto_number(payload, 1, child->tid);
	kt_proto_text(payload, 2, child->name);
	kt_proto_number(payload, 3, child->pid == child->tid ? 0 : CLONE_THREAD_FLAG);
}

static void put_ftrace(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu,
		       const struct kutap_event *event, const struct kt_cpu *state)
{
	const struct kutap_thread *running = event->type == KT_EVENT_STOP
						     ? &perfetto->export->trace->threads.idle.public
						     : state->thread;

	end_interrupts(perfetto, cpu, state, event->type);
	if (event->type == KUTAP_EVENT_SWITCH || running->index != cpu->thread->index)
		put_switch(perfetto, cpu, running,
			   event->type == KUTAP_EVENT_SWITCH ? event->code : KUTAP_STATE_UNKNOWN);
	cpu->thread = running;
	begin_interrupts(perfetto, cpu, state);
	switch (event->type) {
	case KUTAP_EVENT_WAKEUP:
		return put_wakeup(perfetto, cpu, event);
	case KUTAP_EVENT_FORK:
		return put_fork(perfetto, cpu, event->other);
	case KUTAP_EVENT_IDLE_ENTER:
		return put_pair(perfetto, cpu, FTRACE_CPU_IDLE, event->value, cpu->id);
	case KUTAP_EVENT_IDLE_EXIT:
		return put_pair(perfetto, cpu, FTRACE_CPU_IDLE, IDLE_STATE_NONE, cpu->id);
	case KUTAP_EVENT_FREQUENCY:
		if (cpu_number(perfetto, event->code) >= 0)
			put_pair(perfetto, cpu, FTRACE_CPU_FREQUENCY, event->value,
				 cpu_number(perfetto, event->code));
		return;
	case KUTAP_EVENT_LOST:
	case KT_EVENT_GAP:
		return kt_proto_number(begin_bundle(perfetto, cpu), BUNDLE_LOST_EVENTS, true);
	}
}

static int take_event(const struct kutap_event *original, const struct kt_cpu *state, void *context)
{
	struct kt_perfetto *perfetto = context;
	struct kt_export *export = perfetto->export;
	struct kt_perfetto_cpu *cpu = perfetto->cpus[original->cpu];
	struct kutap_event event = *original;

	if (event.time_ns > export->selection.to_ns)
		return 0;
	event.time_ns = MAX(event.time_ns, export->selection.from_ns);
	if (!cpu) {
		cpu = perfetto->cpus[event.cpu] = calloc(1, sizeof(*cpu));
		if (!cpu)
			return kt_no_memory(&export->failure);
		cpu->id = perfetto->cpu_numbers[event.cpu];
		cpu->thread = &export->trace->threads.idle.public;
		cpu->irq = cpu->softirq = -1;
	}
	cpu->now_ns = MAX(cpu->now_ns, event.time_ns);
	put_ftrace(perfetto, cpu, &event, state);
	kt_perfetto_track_event(perfetto, &event, state);
	return export->failure.code;
}

/* Perfetto takes a thread's last run to have no end unless a switch gives it one. */
static void finish_cpu(struct kt_perfetto *perfetto, struct kt_perfetto_cpu *cpu)
{
	cpu->now_ns = perfetto->export->selection.to_ns;
	end_interrupts(perfetto, cpu, NULL, KT_EVENT_STOP);
	if (cpu->thread->tid)
		put_switch(perfetto, cpu, &perfetto->export->trace->threads.idle.public,
			   KUTAP_STATE_RUNNABLE);
	kt_packet_write(perfetto, &cpu->bundle);
}

/* CPUs keep their ids where they can. The others take the highest that no selected CPU has. */
static int number_cpus(struct kt_perfetto *perfetto)
{
	struct kt_export *export = perfetto->export;
	const struct kutap_info *info = &export->trace->info;
	bool taken[PERFETTO_CPUS] = { 0 };
	int spare = PERFETTO_CPUS - 1;
	size_t selected = 0;

	for (size_t id = 0; id < KT_MAX_CPUS; id++)
		perfetto->cpu_numbers[id] = id < PERFETTO_CPUS ? (int)id : -1;
	for (size_t i = 0; i < info->cpu_count; i++)
		selected += kt_selection_has_cpu(&export->selection, info->cpus[i]);
	if (selected > PERFETTO_CPUS)
		return kt_fail(
			&export->failure, -E2BIG,
			"Perfetto takes %d CPUs, and this has %zu: select some, such as with "
			"--cpu %u-%u",
			PERFETTO_CPUS, selected, info->cpus[0], info->cpus[PERFETTO_CPUS - 1]);
	for (size_t i = 0; i < info->cpu_count; i++) {
		uint32_t id = info->cpus[i];

		if (!kt_selection_has_cpu(&export->selection, id))
			continue;
		if (id < PERFETTO_CPUS) {
			taken[id] = true;
			continue;
		}
		while (taken[spare])
			spare--;
		taken[spare] = true;
		perfetto->cpu_numbers[spare] = -1;
		perfetto->cpu_numbers[id] = spare;
		kt_export_note(export, "CPU %u is CPU %d, since Perfetto stops at %d", id, spare,
			       PERFETTO_CPUS - 1);
	}
	return 0;
}

int kt_export_perfetto(struct kt_export *export)
{
	struct kt_perfetto *perfetto = calloc(1, sizeof(*perfetto));
	int64_t monotonic_ns = export->trace->header.start.monotonic_ns;

	if (!perfetto)
		return kt_no_memory(&export->failure);
	perfetto->export = export;
	/* KUtrace's files have no such clock. */
	perfetto->start_ns =
		monotonic_ns > 0 && monotonic_ns < KT_TIME_LIMIT_NS ? monotonic_ns : NS_PER_S;
	perfetto->intervals = kt_intervals_new(export->trace, kt_perfetto_track_interval, perfetto);
	if (!perfetto->intervals)
		(void)kt_no_memory(&export->failure);
	if (!number_cpus(perfetto))
		put_machine(perfetto);
	if (!export->failure.code)
		kt_window_visit(export->trace, &export->selection, take_event, perfetto,
				&export->failure);
	for (size_t id = 0; id < KT_MAX_CPUS; id++) {
		if (perfetto->cpus[id])
			finish_cpu(perfetto, perfetto->cpus[id]);
		free(perfetto->cpus[id]);
	}
	kt_perfetto_finish_tracks(perfetto);
	kt_intervals_free(perfetto->intervals);
	kt_table_free(&perfetto->forks, free);
	kt_numbering_free(&perfetto->counters);
	kt_numbering_free(&perfetto->interned);
	free(perfetto->threads);
	free(perfetto);
	return export->failure.code;
}

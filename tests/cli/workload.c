/* SPDX-License-Identifier: MIT */
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>

#include "standard_names.h"

#define CLOCK_SHIFT 4
#define THREADS_PER_PROCESS 4
#define CGROUPS 3
#define TIMER_VECTOR 236
#define PAGE_FAULT 14
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Takes the members of a struct kutap_event. */
#define EMIT(machine, cpu, ...) emit(machine, cpu, &(struct kutap_event){ __VA_ARGS__ })

enum place {
	ASLEEP,
	QUEUED,
	ON_CPU
};

struct task {
	struct kutap_thread thread;
	char name[KUTAP_COMM_BYTES];
	enum place place;
	uint64_t since_ticks;
	struct kutap_event call; /* the system call that it is in, if in_call */
	bool in_call;
	bool in_fault;
};

struct cpu {
	uint32_t id;
	struct task *task;
	struct kutap_event irq, softirq;
	bool in_irq, in_softirq, silent;
	uint32_t kind;
	uint64_t kind_since_ticks;
};

struct machine {
	struct workload *options;
	struct kt_builder *builder;
	struct kutap_error *error;
	int result;
	uint64_t random, ticks, events, births;
	struct task idle, *tasks;
	struct cpu *cpus;
};

static const char *const programs[] = { "api", "postgres", "nginx", "redis", "backup", "java" };
static const char *const cgroups[CGROUPS] = { "/shop.slice/api", "/shop.slice/db", "/batch.slice" };
static const char *const devices[] = { "eth0-rx-0", "nvme0q1", "a-name-of-thirty-two-bytes-12345" };
static const char *const labels[] = { "get", "/get", "put", "a label of just thirty-two bytes" };
static const uint32_t common_calls[] = { 0, 0, 0, 1, 1, 3, 7, 9, 44, 45, 202, 202, 232, 257 };

static uint64_t below(struct machine *machine, uint64_t limit)
{
	return limit ? next_random(&machine->random) % limit : 0;
}

static bool wildly(struct machine *machine, uint64_t one_in)
{
	return machine->options->wild && !below(machine, one_in);
}

/* Numbers of every width, and those next to powers of two, are all likely. */
static uint64_t any_width(struct machine *machine)
{
	uint64_t bits = next_random(&machine->random);
	uint64_t shift = below(machine, 64);
	uint64_t value = bits & 1 ? bits >> shift : (UINT64_C(1) << shift) + bits / 2 % 3 - 1;

	return below(machine, 4) ? value : -value;
}

static void emit(struct machine *machine, struct cpu *cpu, struct kutap_event *event)
{
	event->time_ns = machine->ticks * WORKLOAD_TICK_NS;
	event->cpu = cpu->id;
	event->thread = event->type == KUTAP_EVENT_RENAME ? event->thread : &cpu->task->thread;
	event->name = event->name ? event->name : "";
	machine->events += event->type < KT_EVENT_STATE;
	if (!machine->result)
		machine->result =
			kt_builder_put(machine->builder, machine->ticks, event, machine->error);
	if (!machine->result && machine->options->watch)
		machine->result = machine->options->watch(event, machine->options->context);
}

static void give_birth(struct machine *machine, struct task *task)
{
	uint32_t index = task - machine->tasks, process = index / THREADS_PER_PROCESS;
	/* Wild ids are large, and often equal in their low bits. */
	uint32_t first = machine->options->wild ? KUTAP_TID_MASK - 65536 * (process % 8 + 1) +
							  process / 8 * THREADS_PER_PROCESS
						: 1000 + process * THREADS_PER_PROCESS;

	*task = (struct task){ .since_ticks = machine->ticks };
	task->thread = (struct kutap_thread){
		.tid = first + index % THREADS_PER_PROCESS,
		.pid = first,
		.flags = process % 8 == 7 ? KUTAP_THREAD_KERNEL : 0,
		.start_monotonic_ns = ++machine->births,
		.cgroup_id = 1 + process % CGROUPS,
		.name = task->name,
		.process_name =
			process % 8 == 7 ? "kworker" : programs[process % ARRAY_SIZE(programs)],
		.priority = 120,
	};
	snprintf(task->name, sizeof(task->name), "%s-%u", task->thread.process_name, index);
}

/* Never one that moved in this very tick: across CPUs the order would be open. */
static struct task *find_task(struct machine *machine, enum place place)
{
	uint32_t count = machine->options->threads, first = below(machine, count);

	for (uint32_t i = 0; i < count && i < 64; i++) {
		struct task *task = &machine->tasks[(first + i) % count];

		if (task->place == place && task->since_ticks < machine->ticks)
			return task;
	}
	return NULL;
}

static void move(struct machine *machine, struct task *task, enum place place)
{
	task->place = place;
	task->since_ticks = machine->ticks;
}

static uint32_t any_cpu(struct machine *machine)
{
	return machine->cpus[below(machine, machine->options->cpus)].id;
}

static uint64_t resumed_frame(const struct task *task)
{
	return task->in_call ? kt_resumed_frame(kt_syscall_slot(task->call.code, task->call.flags))
			     : 0;
}

static void describe(struct machine *machine, struct cpu *cpu)
{
	struct kutap_frames frames = { .syscall = resumed_frame(cpu->task) };

	EMIT(machine, cpu, .type = KT_EVENT_STATE, .data = &frames, .data_bytes = sizeof(frames));
}

static void wake_one(struct machine *machine, struct cpu *cpu)
{
	struct task *task = find_task(machine, ASLEEP);

	if (!task)
		return;
	move(machine, task, QUEUED);
	EMIT(machine, cpu, .type = KUTAP_EVENT_WAKEUP, .other = &task->thread,
	     .value = any_cpu(machine),
	     .flags = cpu->in_irq || cpu->in_softirq ? KUTAP_FLAG_INTERRUPT : 0);
}

static void schedule(struct machine *machine, struct cpu *cpu, enum kutap_thread_state state)
{
	struct task *next = find_task(machine, QUEUED), *previous = cpu->task;

	if (previous->since_ticks == machine->ticks || (!next && state == KUTAP_STATE_RUNNABLE))
		return;
	next = next ? next : &machine->idle;
	EMIT(machine, cpu, .type = KUTAP_EVENT_SWITCH, .code = state, .other = &next->thread,
	     .detail = resumed_frame(next));
	move(machine, previous, state == KUTAP_STATE_RUNNABLE ? QUEUED : ASLEEP);
	move(machine, next, ON_CPU);
	cpu->task = next;
	if (state == KUTAP_STATE_DEAD)
		give_birth(machine, previous);
}

static void enter_irq(struct machine *machine, struct cpu *cpu)
{
	uint32_t device = below(machine, ARRAY_SIZE(devices));

	cpu->irq = (struct kutap_event){ .type = KUTAP_EVENT_IRQ_ENTER };
	if (below(machine, 2)) {
		cpu->irq.code = TIMER_VECTOR;
		cpu->irq.flags = KUTAP_FLAG_VECTOR;
	} else {
		cpu->irq.code = 24 + device * (machine->options->wild ? 65536 : 1);
		cpu->irq.name = devices[device];
	}
	cpu->in_irq = true;
	emit(machine, cpu, &cpu->irq);
}

static void leave_irq(struct machine *machine, struct cpu *cpu)
{
	cpu->irq.type = KUTAP_EVENT_IRQ_EXIT;
	cpu->in_irq = false;
	emit(machine, cpu, &cpu->irq);
	if (cpu->in_softirq || below(machine, 2))
		return;
	cpu->softirq = (struct kutap_event){ .type = KUTAP_EVENT_SOFTIRQ_ENTER,
					     .code = below(machine, 10) };
	cpu->in_softirq = true;
	emit(machine, cpu, &cpu->softirq);
}

static void enter_call(struct machine *machine, struct cpu *cpu)
{
	struct kutap_event *call = &cpu->task->call;

	*call = (struct kutap_event){ .type = KUTAP_EVENT_SYSCALL_ENTER };
	call->code = common_calls[below(machine, ARRAY_SIZE(common_calls))];
	call->value = below(machine, machine->options->wild ? 65536 : 32);
	if (wildly(machine, 4))
		call->code = below(machine, 510);
	if (wildly(machine, 8))
		call->flags = KUTAP_FLAG_COMPAT;
	cpu->task->in_call = true;
	emit(machine, cpu, call);
}

static void leave_call(struct machine *machine, struct cpu *cpu)
{
	static const int64_t results[] = { 0, 0, 0, 0, 1, 1, 8, 17, -11, -2, 4096, 1448 };
	struct kutap_event *call = &cpu->task->call;

	call->type = KUTAP_EVENT_SYSCALL_EXIT;
	call->value = wildly(machine, 2) ? (int64_t)any_width(machine)
					 : results[below(machine, ARRAY_SIZE(results))];
	cpu->task->in_call = false;
	emit(machine, cpu, call);
}

/* `members` has a letter for each that the type uses; the code is below `codes`. */
static const struct oddity {
	uint32_t type;
	uint32_t codes;
	const char *members;
	uint32_t flags;
} oddities[] = {
	{ KUTAP_EVENT_MARK, 1, "nD" },
	{ KUTAP_EVENT_MARK, 1, "nV", KUTAP_FLAG_NUMBER },
	{ KUTAP_EVENT_RPC, 4, "nD" },
	{ KUTAP_EVENT_LOCK, 3, "nD" },
	{ KUTAP_EVENT_QUEUE, 2, "nD" },
	{ KUTAP_EVENT_MESSAGE, 2, "dv" },
	{ KUTAP_EVENT_PACKET, 2, "d" },
	{ KUTAP_EVENT_IPI, 1, "c" },
	{ KUTAP_EVENT_FREQUENCY, 1, "v" },
	{ KUTAP_EVENT_SAMPLE, 1, "D" },
	{ KUTAP_EVENT_SAMPLE, 1, "D", KUTAP_FLAG_USER },
	{ KUTAP_EVENT_FUTEX, 256, "D" },
	{ KUTAP_EVENT_RECLAIM_ENTER, 3, "" },
	{ KUTAP_EVENT_RECLAIM_EXIT, 3, "" },
	{ KUTAP_EVENT_THROTTLE, 1, "DV" },
	{ KUTAP_EVENT_UNTHROTTLE, 1, "DV" },
	{ KUTAP_EVENT_STEAL, 1, "v" },
	{ KUTAP_EVENT_IDLE_ENTER, 1, "v" },
	{ KUTAP_EVENT_IDLE_EXIT, 1, "" },
	{ KUTAP_EVENT_MIGRATE, 1, "oc" },
	{ KUTAP_EVENT_BLOCK_QUEUE, 3, "bs" },
	{ KUTAP_EVENT_BLOCK_QUEUE, 4096, "Dv", KUTAP_FLAG_WRITE },
	{ KUTAP_EVENT_BLOCK_ISSUE, 3, "bs" },
	{ KUTAP_EVENT_BLOCK_COMPLETE, 3, "bs" },
	{ KUTAP_EVENT_DIRTY, 4096, "b" },
	{ KUTAP_EVENT_DIRTY_THROTTLE, 1, "b" },
	{ KUTAP_EVENT_MEMORY_HIGH, 3, "s" },
	{ KUTAP_EVENT_RECLAIM_LIMIT, 3, "s" },
	{ KUTAP_EVENT_KERNEL_LOCK, 5, "nD" },
	{ KUTAP_EVENT_SIGNAL, 32, "p" },
	{ KUTAP_EVENT_CALL, 300, "" },
	{ KT_EVENT_COUNTS, 1, "id", KUTAP_FLAG_HAS_IPC | KUTAP_FLAG_HAS_LLC },
};

static void emit_oddity(struct machine *machine, struct cpu *cpu)
{
	const struct oddity *oddity = &oddities[below(machine, ARRAY_SIZE(oddities))];
	struct kutap_event event = { .type = oddity->type, .flags = oddity->flags };
	struct task *other = &machine->tasks[below(machine, machine->options->threads)];

	event.code = below(machine, oddity->codes);
	for (const char *member = oddity->members; *member; member++) {
		uint64_t wide = any_width(machine);

		if (*member == 'n')
			event.name = labels[below(machine, ARRAY_SIZE(labels))];
		else if (*member == 'D' || *member == 'd')
			event.detail = *member == 'D' ? wide : (uint32_t)wide;
		else if (*member == 'V' || *member == 'v')
			event.value = *member == 'V' ? wide : wide & INT32_MAX;
		else if (*member == 'i')
			event.value = wide % 4000;
		else if (*member == 'b')
			event.value = 8 << 20 | wide % 2;
		else if (*member == 's')
			event.detail = wide % 4;
		else if (*member == 'p')
			event.value = other->thread.pid;
		else if (*member == 'c')
			event.value = any_cpu(machine);
		else
			event.other = &other->thread;
	}
	emit(machine, cpu, &event);
}

/* Mostly the ends of a few connections, so that requests form; the rest fill a block's slots. */
static void emit_resource(struct machine *machine, struct cpu *cpu)
{
	uint32_t number = below(machine, below(machine, 2) ? 12 : 2000), accepts = number % 2;
	struct kutap_socket socket = {
		.family = number / 2 % 3,
		.flags = accepts ? KUTAP_SOCKET_ACCEPTED : KUTAP_SOCKET_CONNECTED,
	};
	struct kutap_event event = { .type = KUTAP_EVENT_RESOURCE,
				     .code = KUTAP_RESOURCE_SOCKET,
				     .data = &socket,
				     .data_bytes = sizeof(socket) };
	uint64_t kind = below(machine, 8);
	char path[KUTAP_RESOURCE_NAME_BYTES + 1];

	if (socket.family == KUTAP_FAMILY_UNIX) {
		socket.id = 1 + number;
		socket.peer_id = 1 + (number ^ 1);
		event.name = number % 4 < 2 ? "/run/app.sock" : "@abstract";
	} else {
		size_t last = socket.family == KUTAP_FAMILY_TCP4 ? 3 : 15;

		socket.local_address[0] = socket.remote_address[0] = 10;
		socket.local_address[last] = 1 + accepts;
		socket.remote_address[last] = 2 - accepts;
		socket.local_port = accepts ? 80 : 40000 + number / 2;
		socket.remote_port = accepts ? 40000 + number / 2 : 80;
		socket.network_namespace = UINT32_MAX;
	}
	if (kind > 2) {
		event.type = KUTAP_EVENT_SOCKET;
		event.code = below(machine, 2) ? KUTAP_STEP_ARRIVE + below(machine, 3)
					       : below(machine, KUTAP_STEP_CLOSE + 1);
		event.value = (uint32_t)any_width(machine);
		event.detail = (uint32_t)any_width(machine);
	} else if (kind) {
		/* Of every length up to the longest. */
		snprintf(path, 1 + number % sizeof(path), "/%0*u", (int)(number % 300), number);
		event = (struct kutap_event){
			.type = KUTAP_EVENT_RESOURCE,
			.code = kind == 1 ? KUTAP_RESOURCE_FILE : KUTAP_RESOURCE_PIPE,
			.name = path,
			.detail = (uint64_t)number << number % 53,
			.value = UINT32_MAX - number,
		};
	}
	emit(machine, cpu, &event);
}

static void rename_running(struct machine *machine, struct cpu *cpu)
{
	struct task *task = cpu->task, before = *task;

	before.thread.name = before.name;
	snprintf(task->name, sizeof(task->name), "name-%u", (uint32_t)below(machine, 1000));
	EMIT(machine, cpu, .type = KUTAP_EVENT_RENAME, .thread = &before.thread,
	     .other = &task->thread);
}

static void upheaval(struct machine *machine, struct cpu *cpu)
{
	struct task *child = find_task(machine, ASLEEP);
	uint64_t kind = below(machine, 6);

	if (kind < 2) {
		EMIT(machine, cpu, .type = kind ? KT_EVENT_GAP : KT_EVENT_STOP);
		cpu->silent = true;
		cpu->kind = kind ? KUTAP_SPAN_LOST : KUTAP_SPAN_UNRECORDED;
	} else if (kind == 2) {
		EMIT(machine, cpu, .type = KUTAP_EVENT_EXEC, .value = cpu->task->thread.tid);
	} else if (kind == 3 && child) {
		give_birth(machine, child);
		EMIT(machine, cpu, .type = KUTAP_EVENT_FORK, .other = &child->thread);
	} else if (kind == 4) {
		rename_running(machine, cpu);
	} else if (cpu->task->since_ticks < machine->ticks) {
		EMIT(machine, cpu, .type = KUTAP_EVENT_EXIT);
		schedule(machine, cpu, KUTAP_STATE_DEAD);
	}
}

static void end_silence(struct machine *machine, struct cpu *cpu)
{
	uint32_t class = below(machine, KUTAP_CLASSES);

	if (cpu->kind == KUTAP_SPAN_LOST)
		EMIT(machine, cpu, .type = KUTAP_EVENT_LOST, .code = class,
		     .value = 1 + (any_width(machine) >> 24));
	cpu->silent = false;
	describe(machine, cpu);
}

static void step_task(struct machine *machine, struct cpu *cpu, uint64_t percent)
{
	struct task *task = cpu->task;
	bool kernel = task->thread.flags & KUTAP_THREAD_KERNEL;

	if (task->in_fault && wildly(machine, 8)) {
		schedule(machine, cpu, KUTAP_STATE_IO);
	} else if (task->in_fault) {
		task->in_fault = false;
		EMIT(machine, cpu, .type = KUTAP_EVENT_FAULT_EXIT, .code = PAGE_FAULT,
		     .flags = wildly(machine, 4) ? KUTAP_FLAG_MAJOR : 0);
	} else if (wildly(machine, 100)) {
		upheaval(machine, cpu);
	} else if (kernel) {
		schedule(machine, cpu, KUTAP_STATE_PARKED);
	} else if (task->in_call && percent < 10) {
		schedule(machine, cpu, percent < 9 ? KUTAP_STATE_SLEEPING : KUTAP_STATE_IO);
	} else if (task->in_call && percent < 18) {
		wake_one(machine, cpu);
	} else if (task->in_call) {
		leave_call(machine, cpu);
	} else if (percent < 5) {
		schedule(machine, cpu, KUTAP_STATE_RUNNABLE);
	} else if (percent < 12) {
		task->in_fault = true;
		EMIT(machine, cpu, .type = KUTAP_EVENT_FAULT_ENTER, .code = PAGE_FAULT,
		     .flags = KUTAP_FLAG_USER | (percent % 2 ? KUTAP_FLAG_WRITE : 0));
	} else {
		enter_call(machine, cpu);
	}
}

static void step(struct machine *machine, struct cpu *cpu)
{
	uint64_t percent = below(machine, 100);

	if (cpu->silent) {
		end_silence(machine, cpu);
	} else if (wildly(machine, 8)) {
		emit_oddity(machine, cpu);
	} else if (wildly(machine, 12)) {
		emit_resource(machine, cpu);
	} else if ((cpu->in_irq || cpu->in_softirq) && percent >= 75) {
		wake_one(machine, cpu);
	} else if (cpu->in_irq) {
		leave_irq(machine, cpu);
	} else if (percent < 3) {
		enter_irq(machine, cpu);
	} else if (cpu->in_softirq) {
		cpu->softirq.type = KUTAP_EVENT_SOFTIRQ_EXIT;
		cpu->in_softirq = false;
		emit(machine, cpu, &cpu->softirq);
	} else if (cpu->task == &machine->idle) {
		schedule(machine, cpu, KUTAP_STATE_RUNNABLE);
	} else {
		step_task(machine, cpu, percent);
	}
}

static uint32_t current_kind(const struct cpu *cpu)
{
	const struct task *task = cpu->task;

	if (cpu->in_irq || cpu->in_softirq)
		return cpu->in_irq ? KUTAP_SPAN_IRQ : KUTAP_SPAN_SOFTIRQ;
	if (task->in_fault || task->in_call)
		return task->in_fault ? KUTAP_SPAN_FAULT : KUTAP_SPAN_SYSCALL;
	if (!task->thread.tid)
		return KUTAP_SPAN_IDLE;
	return task->thread.flags & KUTAP_THREAD_KERNEL ? KUTAP_SPAN_KERNEL : KUTAP_SPAN_USER;
}

static void account(struct machine *machine, struct cpu *cpu)
{
	machine->options->kind_ns[cpu->kind] +=
		(machine->ticks - cpu->kind_since_ticks) * WORKLOAD_TICK_NS;
	cpu->kind_since_ticks = machine->ticks;
	if (!cpu->silent)
		cpu->kind = current_kind(cpu);
}

static void run(struct machine *machine)
{
	const struct workload *options = machine->options;
	/* Each CPU takes a step about once a microsecond. */
	uint32_t step_ticks = 2 + 128 / options->cpus;

	for (uint32_t i = 0; i < options->threads; i++)
		give_birth(machine, &machine->tasks[i]);
	for (uint32_t i = 0; i < options->cpus; i++) {
		machine->cpus[i] = (struct cpu){
			.id = i * (options->cpu_stride ? options->cpu_stride : 1),
			.task = &machine->idle,
			.kind = KUTAP_SPAN_IDLE,
		};
		describe(machine, &machine->cpus[i]);
	}
	while (machine->events < options->events && !machine->result) {
		struct cpu *cpu = &machine->cpus[below(machine, options->cpus)];

		machine->ticks += below(machine, step_ticks);
		if (wildly(machine, 1000))
			machine->ticks += any_width(machine) & UINT32_MAX;
		step(machine, cpu);
		account(machine, cpu);
	}
	machine->ticks++;
	for (uint32_t i = 0; i < options->cpus; i++)
		account(machine, &machine->cpus[i]);
}

int workload_write(struct workload *workload, int fd, struct kutap_error *error)
{
	struct kt_file_header header = standard_header;
	struct machine machine = {
		.options = workload,
		.error = error,
		.random = workload->seed,
		.idle.thread = { .name = "idle", .process_name = "idle" },
		.tasks = calloc(workload->threads, sizeof(struct task)),
		.cpus = calloc(workload->cpus, sizeof(struct cpu)),
	};

	if (!machine.tasks || !machine.cpus || !workload->cpus)
		abort();
	header.clock_shift = CLOCK_SHIFT;
	machine.result = kt_builder_open(fd, &header, workload->compress, &machine.builder, error);
	if (!machine.result) {
		machine.result = put_standard_names(machine.builder, error);
		for (uint32_t i = 0; i < CGROUPS && !machine.result; i++)
			machine.result =
				kt_writer_name(kt_builder_writer(machine.builder), KT_NAME_CGROUP,
					       0, i + 1, cgroups[i], error);
		if (!workload->connections)
			run(&machine);
		else if (!machine.result)
			machine.result =
				service_write(workload, machine.builder, &machine.ticks, error);
		if (!machine.result)
			machine.result = kt_builder_finish(machine.builder, machine.ticks, error);
		kt_builder_close(machine.builder);
	}
	free(machine.tasks);
	free(machine.cpus);
	return machine.result;
}

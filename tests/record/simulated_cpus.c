// SPDX-License-Identifier: MIT
#include "simulated_cpus.h"

#include <err.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "ring.h"

#define NS_PER_TICK 25
#define CONNECTIONS 32
#define BATCH 4
#define NET_RX 3

struct cpu {
	struct kutap_ring ring;
	struct kutap_ring_status status;
	struct kutap_frames frames;
	uint32_t tid;
	uint64_t now;
	uint64_t random;
	uint64_t reads;
	uint32_t received[CONNECTIONS];
	uint32_t sent[CONNECTIONS];
};

struct machine {
	struct kt_source source;
	uint64_t now;
	uint32_t cpu_count;
	struct cpu cpus[];
};

static uint32_t random_below(struct cpu *cpu, uint32_t limit)
{
	cpu->random = cpu->random * 6364136223846793005 + 1442695040888963407;
	return (cpu->random >> 33) % limit;
}

static void begin_block(struct cpu *cpu)
{
	struct kutap_thread_payload thread = { cpu->tid, .priority = 120, .start_ns = 1,
					       .name = "server", .process_name = "server" };

	kutap_ring_put_record(&cpu->ring, cpu->now, KUTAP_RECORD_THREAD, cpu->tid, (u64 *)&thread,
			      sizeof(thread) / 8, 0);
	kutap_ring_put_record(&cpu->ring, cpu->now, KUTAP_RECORD_STATE, cpu->tid,
			      (u64 *)&cpu->frames, sizeof(cpu->frames) / 8, 0);
	for (uint32_t slot = 0; slot < CONNECTIONS; slot++) {
		union kutap_resource_payload socket = { .tcp = { 6379,
								 40000 + slot,
								 1,
								 { 10, 0, 0, 1, 10, 1,
								   cpu->tid >> 8, cpu->tid } } };

		kutap_ring_put_record(
			&cpu->ring, cpu->now, KUTAP_RECORD_RESOURCE,
			KUTAP_RESOURCE_ARG(slot, KUTAP_TYPE_TCP4, KUTAP_RESOURCE_ACCEPTED),
			(u64 *)&socket, sizeof(socket) / 8, 0);
	}
}

/* Steps of time vary by five bits, which is what compression has to work with. */
static bool next_event(struct cpu *cpu)
{
	enum kutap_reservation room = KUTAP_RESERVE_OK;

	cpu->now += 11 + random_below(cpu, 32);
	if (!kutap_ring_ready(&cpu->ring, cpu->now))
		room = kutap_ring_reserve_slow(&cpu->ring, cpu->now, KUTAP_CLASS_OTHER);
	if (room == KUTAP_RESERVE_NEEDS_STATE)
		begin_block(cpu);
	return room != KUTAP_RESERVE_FAILED;
}

static u64 *frame_at(struct cpu *cpu, enum kutap_level level)
{
	return level == KUTAP_LEVEL_SYSCALL ? (u64 *)&cpu->frames.syscall
					    : (u64 *)&cpu->frames.softirq;
}

static void enter(struct cpu *cpu, enum kutap_level level, uint32_t event, uint16_t arg)
{
	if (next_event(cpu))
		kutap_ring_put_call(&cpu->ring, cpu->now, level, KUTAP_ENTRY(event, arg));
	*frame_at(cpu, level) = KUTAP_ENTRY(event, arg);
}

static void leave(struct cpu *cpu, enum kutap_level level, uint32_t event, uint8_t result)
{
	if (next_event(cpu)) {
		if (kutap_ring_may_merge(&cpu->ring, cpu->now, level))
			kutap_ring_merge(&cpu->ring, cpu->now, level, result);
		else
			kutap_ring_put(&cpu->ring, cpu->now,
				       KUTAP_ENTRY(event + KUTAP_ENTRY_RETURN, result), 1);
	}
	*frame_at(cpu, level) = 0;
}

static void put_step(struct cpu *cpu, uint32_t slot, uint32_t op, uint32_t sequence, uint32_t bytes)
{
	if (next_event(cpu))
		kutap_ring_put_pair(&cpu->ring, cpu->now,
				    KUTAP_RECORD(KUTAP_RECORD_SOCKET, slot | op << 8, 1),
				    KUTAP_SOCKET_WORD(sequence, bytes));
}

static void serve_batch(struct cpu *cpu)
{
	const uint32_t poll = kutap_slot_event(SYS_epoll_pwait), read = kutap_slot_event(SYS_read),
		       write = kutap_slot_event(SYS_write), request_bytes = 36;
	uint32_t first = random_below(cpu, CONNECTIONS - BATCH + 1);

	enter(cpu, KUTAP_LEVEL_SOFTIRQ, KUTAP_ENTRY_SOFTIRQ, NET_RX);
	for (uint32_t slot = first; slot < first + BATCH; slot++)
		put_step(cpu, slot, KUTAP_OP_ARRIVE, cpu->received[slot], request_bytes);
	leave(cpu, KUTAP_LEVEL_SOFTIRQ, KUTAP_ENTRY_SOFTIRQ, NET_RX);
	enter(cpu, KUTAP_LEVEL_SYSCALL, poll, 5);
	leave(cpu, KUTAP_LEVEL_SYSCALL, poll, BATCH);
	for (uint32_t slot = first; slot < first + BATCH; slot++) {
		enter(cpu, KUTAP_LEVEL_SYSCALL, read, cpu->reads++);
		put_step(cpu, slot, KUTAP_OP_READ, cpu->received[slot], request_bytes);
		leave(cpu, KUTAP_LEVEL_SYSCALL, read, request_bytes);
		cpu->received[slot] += request_bytes;
	}
	for (uint32_t slot = first; slot < first + BATCH; slot++) {
		uint32_t reply_bytes = 9 + random_below(cpu, 100);

		enter(cpu, KUTAP_LEVEL_SYSCALL, write, 8 + slot);
		put_step(cpu, slot, KUTAP_OP_WRITE, cpu->sent[slot], reply_bytes);
		leave(cpu, KUTAP_LEVEL_SYSCALL, write, reply_bytes);
		cpu->sent[slot] += reply_bytes;
	}
}

void simulate(struct kutap_recorder *recorder, int64_t dur_ns, uint32_t stride)
{
	struct machine *machine = (struct machine *)recorder->source;
	uint64_t start = machine->now, end = start + dur_ns / NS_PER_TICK;

	for (uint32_t i = 0; i < machine->cpu_count; i++) {
		struct cpu *cpu = &machine->cpus[i];

		cpu->now = start;
		do
			serve_batch(cpu);
		while (cpu->now < end && i % stride == 0);
		machine->now = MAX(machine->now, cpu->now + 1);
	}
}

void simulate_delayed_event(struct kutap_recorder *recorder, uint32_t cpu)
{
	struct cpu *delayed = &((struct machine *)recorder->source)->cpus[cpu];

	delayed->now = recorder->start.ticks - 100;
	if (next_event(delayed))
		kutap_ring_put(&delayed->ring, delayed->now, KUTAP_ENTRY(KUTAP_ENTRY_IDLE_EXIT, 0),
			       1);
}

uint64_t simulated_reads(const struct kutap_recorder *recorder, uint32_t cpu)
{
	return ((const struct machine *)recorder->source)->cpus[cpu].reads;
}

static int collect(struct kt_source *source, struct kt_clock_sample *sample,
		   struct kutap_error *error)
{
	uint64_t now = ((struct machine *)source)->now;

	*sample = (struct kt_clock_sample){ now, now * NS_PER_TICK, now * NS_PER_TICK };
	return 0;
}

static int start(struct kt_source *source, struct kt_clock_sample *sample,
		 struct kutap_error *error)
{
	struct machine *machine = (struct machine *)source;

	for (struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->cpu_count; cpu++) {
		cpu->now = machine->now;
		if (kutap_ring_start(&cpu->ring, cpu->now) == KUTAP_RESERVE_NEEDS_STATE)
			begin_block(cpu);
	}
	/* As in the module, the rings start a little before the recording. */
	machine->now += 1000;
	return collect(source, sample, error);
}

static int stop(struct kt_source *source, struct kt_clock_sample *sample, struct kutap_error *error)
{
	struct machine *machine = (struct machine *)source;

	for (uint32_t i = 0; i < machine->cpu_count; i++)
		kutap_ring_stop(&machine->cpus[i].ring, machine->now);
	return collect(source, sample, error);
}

/* With the module a release costs a system call. */
static void release(struct kt_source *source, const struct kt_ring *ring, uint64_t sequence)
{
	syscall(SYS_getppid);
	kutap_ring_release(&((struct machine *)source)->cpus[ring->cpu].ring, sequence);
}

static void hold(const struct kt_ring *ring, uint64_t sequence)
{
	kutap_ring_hold(&((struct machine *)ring->source)->cpus[ring->cpu].ring, sequence);
}

static int list_no_threads(struct kt_source *source, struct kt_thread_list *list,
			   struct kutap_error *error)
{
	return 0;
}

static void close_machine(struct kt_source *source)
{
	struct machine *machine = (struct machine *)source;

	for (uint32_t i = 0; i < machine->cpu_count; i++)
		free(machine->cpus[i].ring.blocks);
	free(machine);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = release,
	.list_threads = list_no_threads,
	.close = close_machine,
};

static void add_cpu(struct machine *machine, uint32_t ring_blocks, bool overwrites)
{
	uint32_t id = machine->cpu_count++;
	struct cpu *cpu = &machine->cpus[id];
	struct kutap_block *blocks = calloc(ring_blocks, sizeof(*blocks));
	struct kt_ring ring = {
		.source = &machine->source,
		.blocks = blocks,
		.status = &cpu->status,
		.length = ring_blocks,
		.cpu = id,
		.waits_for_release = !overwrites,
		.hold = overwrites ? hold : NULL,
	};

	if (!blocks || kt_rings_add(machine->source.rings, &ring, NULL))
		errx(1, "out of memory");
	kutap_ring_init(&cpu->ring, blocks, ring_blocks, &cpu->status, id, overwrites);
	cpu->random = cpu->tid = 1000 + id;
	for (size_t i = 0; i < CONNECTIONS; i++) {
		cpu->received[i] = 1 + random_below(cpu, INT32_MAX);
		cpu->sent[i] = 1 + random_below(cpu, INT32_MAX);
	}
}

struct kutap_recorder *simulated_recorder(uint32_t cpus, uint32_t ring_blocks, uint32_t flags)
{
	struct machine *machine = calloc(1, sizeof(*machine) + cpus * sizeof(*machine->cpus));
	struct kutap_recorder *recorder = calloc(1, sizeof(*recorder));

	if (!machine || !recorder)
		errx(1, "out of memory");
	machine->now = NS_PER_S;
	machine->source = (struct kt_source){
		.operations = &operations,
		.rings = &recorder->rings,
		.fd = -1,
		.kind = KUTAP_SOURCE_MODULE,
		.clock_hz = NS_PER_S / NS_PER_TICK,
		.clock_name = "simulated",
		.hooks = KUTAP_HOOK_BIT(SWITCH) | KUTAP_HOOK_BIT(SYSCALL) |
			 KUTAP_HOOK_BIT(SOFTIRQ) | KUTAP_HOOK_BIT(SOCKET),
	};
	while (machine->cpu_count < cpus)
		add_cpu(machine, ring_blocks, flags & KUTAP_RECORDER_SNAPSHOTS);
	recorder->source = &machine->source;
	recorder->options.given.flags = flags;
	recorder->options.ring_blocks = ring_blocks;
	recorder->epoll_fd = recorder->timer_fd = -1;
	pthread_mutex_init(&recorder->snapshots_lock, NULL);
	return recorder;
}

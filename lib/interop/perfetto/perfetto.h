/* SPDX-License-Identifier: MIT */
/*
 * A Perfetto trace is a run of packets. perfetto.c writes scheduling and interrupts as ftrace
 * events, which gives Perfetto's own CPU tracks and thread states. tracks.c writes the
 * rest as track events, which carry their names and so depend on no table of Perfetto's.
 */
#ifndef KT_PERFETTO_H
#define KT_PERFETTO_H

#include "interop/export.h"
#include "interop/protobuf.h"
#include "interop/window.h"
#include "base/numbering.h"

/* Field numbers of TracePacket. */
enum {
	PACKET_FTRACE_EVENTS = 1,
	PACKET_PROCESS_TREE = 2,
	PACKET_CLOCK_SNAPSHOT = 6,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_SYSTEM_INFO = 45,
	PACKET_TRACK_DESCRIPTOR = 60,
	PACKET_PERF_SAMPLE = 66,
};

struct kt_perfetto_thread {
	const struct kutap_thread *described; /* the version that its track was last given */
	int64_t end_ns; /* of its latest call or fault */
	uint64_t rpc_id;
	bool in_syscall; /* that call's slice has been begun */
	uint16_t child_tracks; /* a bit for each that has been described */
};

struct kt_perfetto_cpu;

struct kt_perfetto {
	struct kt_export *export;
	int64_t start_ns; /* on Perfetto's clock */
	int64_t now_ns;
	struct kt_proto packet;
	struct kt_perfetto_cpu *cpus[KT_MAX_CPUS];
	int16_t cpu_numbers[KT_MAX_CPUS]; /* each CPU's in Perfetto, or -1 if it has none */

	struct kt_perfetto_thread *threads; /* by index */
	size_t thread_capacity;
	struct kt_table forks; /* by the id of the new process */
	uint64_t fork_count;
	uint64_t request_count;
	struct kt_numbering counters;
	struct kt_numbering interned; /* the stacks of samples, and their parts */
	struct kt_intervals *intervals;
	const struct kt_pass *pass; /* the last one, for calls, waits and gaps */
	bool has_cpu_track[KT_MAX_CPUS];
	bool has_side_track[2]; /* by enum kutap_side */
};

void kt_packet_begin(struct kt_proto *packet, uint32_t field);
/* Ends whatever is still open in the packet, and writes it. */
void kt_packet_write(struct kt_perfetto *perfetto, struct kt_proto *packet);

void kt_perfetto_track_event(struct kt_perfetto *perfetto, const struct kutap_event *event,
			     const struct kt_cpu *cpu);
kt_interval_fn kt_perfetto_track_interval;
/* It leaves its last packet open. */
void kt_perfetto_put_sample(struct kt_perfetto *perfetto, const struct kutap_stack_sample *sample);
/* Ends the open slices, and adds waits, requests, stacks, gaps and the trace's problems. */
void kt_perfetto_finish_tracks(struct kt_perfetto *perfetto);

#endif

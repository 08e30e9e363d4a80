/* SPDX-License-Identifier: MIT */
/*
 * An open trace, and what each kind of input must provide. Readers in several threads share it, so
 * after opening only atomic members and those under `lock` change. A live trace, which has one
 * reader, is exempt.
 */
#ifndef KT_TRACE_H
#define KT_TRACE_H

#include <kutap/cursor.h>

#include "base/hooks.h"
#include "base/input.h"
#include "decode/names.h"
#include "decode/stack_table.h"
#include "decode/threads.h"
#include "decode/wall_clock.h"

#define KT_MAX_PROBLEMS 100
#define KT_PROBLEM_BYTES 256
#define KT_READER_STACK_BYTES (1 << 20)
#define KT_MAX_LIMITATIONS 24
/* Times stay within this of zero, so that their sums and differences cannot overflow. */
#define KT_TIME_LIMIT_NS (INT64_C(1) << 60)

struct kt_merge;

/* A chunk of one CPU's stream that is waiting to be decoded. */
struct kt_ref {
	struct kt_chunk chunk;
	uint64_t offset;
	void *memory; /* its bytes, if they are not in the input; freed by the merge */
	bool after_damage; /* something before it in its stream is missing */
};

/* Takes what a worker thread finds, in place of the trace, so that it is added in a fixed order. */
struct kt_findings {
	/* For each thread record. It may be NULL. kt_threads_take() adds the thread. */
	void (*on_thread)(struct kt_findings *findings, const struct kutap_thread *thread);
	void (*on_damage)(struct kt_findings *findings, uint64_t offset, const char *text);
};

/* Supplies the chunks of an input to one merge. */
struct kt_feed {
	/* Every chunk with anything before this time has been queued. */
	int64_t horizon_ns;
	/* Where the last stretch of unreadable bytes began, or 0. */
	uint64_t damage_offset;

	/* Queues more with kt_merge_queue(). Returns 1, 0 at the end, or -EAGAIN when live. */
	int (*scan)(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error);
	/* Returns the size, or -EBADMSG if the chunk is damaged. */
	int (*load)(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		    struct kutap_error *error);
	void (*close)(struct kt_feed *feed);
	/* Sends the damage that it finds there, or with NULL to the trace. Optional. */
	void (*redirect)(struct kt_feed *feed, struct kt_findings *findings);
};

/* For a feed's scan(). It takes ref->memory, also when it fails. The CPU must be the trace's. */
int kt_merge_queue(struct kt_merge *merge, const struct kt_ref *ref, struct kutap_error *error);

/* What a feed may load: a KUtrace block with its side block is the largest. */
#define KT_LOAD_BYTES (65536 + 8192)

struct kutap_trace {
	struct kutap_info info;
	struct kt_input input;
	struct kt_file_header header;
	struct kt_clock_sample end;
	uint64_t ns_per_tick; /* times 2^32 */
	int64_t tick_limit; /* KT_TIME_LIMIT_NS, in ticks */
	/* In a file that was cut short, the time up to which every CPU is accounted for. */
	int64_t covered_ns;
	bool kutrace_entries; /* KUtrace's blocks: threads' calls are followed across switches */
	bool is_trimmed;
	bool lacks_cpus; /* trim left some out */
	bool is_undivided; /* it has no system calls, only CALL events; and each WRITE comes late */
	bool lacks_softirqs;
	struct kutap_read_options reading;

	struct kt_names names;
	struct kt_table cgroup_names; /* of struct kutap_cgroup_names, by id */
	struct kt_table cgroup_paths; /* the same, by path */
	struct kt_wall_clock wall_clock;
	struct kutap_firing firing;
	uint32_t cpus[KT_MAX_CPUS];
	struct kt_listed_threads listed;
	const char *limitations[KT_MAX_LIMITATIONS];
	size_t limitation_count;

	/* Guards names.strings, the clearing of info.complete, and these. All only grow. */
	pthread_mutex_t lock;
	struct kt_threads threads;
	const char *problems[KT_MAX_PROBLEMS];
	_Atomic size_t problem_count; /* so the problems can be read without the lock */

	struct kt_stack_table stacks; /* has a lock of its own */

	/* Of a .kutap file's last INDEX chunk. Any reader clears it if the index is damaged. */
	_Atomic uint64_t index_offset;

	/* The feed may skip what ends before from_ns. */
	int (*open_feed)(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
			 struct kutap_error *error);
	void *reader;
	void (*free_reader)(void *reader);
};

static inline void kt_trace_lock(const struct kutap_trace *trace)
{
	pthread_mutex_lock((pthread_mutex_t *)&trace->lock);
}

static inline void kt_trace_unlock(const struct kutap_trace *trace)
{
	pthread_mutex_unlock((pthread_mutex_t *)&trace->lock);
}

/* For opening. Call create, set_header, then add names and CPUs, then set_end and ready. */
int kt_trace_create(struct kutap_trace **trace, struct kutap_error *error);
int kt_trace_set_header(struct kutap_trace *trace, const struct kt_file_header *header,
			struct kutap_error *error);
void kt_trace_set_end(struct kutap_trace *trace, const struct kt_clock_sample *end);
int kt_trace_add_cpu(struct kutap_trace *trace, uint32_t cpu, struct kutap_error *error);
int kt_trace_ready(struct kutap_trace *trace, struct kutap_error *error);

/* For kt_trace_ready(), once the facts are read. */
int kt_limitations_find(struct kutap_trace *trace, struct kutap_error *error);
/* Likewise, and whenever a live trace has been given names. */
int kt_cgroup_names_update(struct kutap_trace *trace, struct kutap_error *error);
/* The label of struct kutap_cgroup_names, or else the path itself. */
const char *kt_cgroup_label(const struct kutap_trace *trace, const char *path);
/* Sets info.hooks, which must outlast the trace, and what follows from them. */
void kt_trace_set_hooks(struct kutap_trace *trace, const char *list);

/* Adds a problem, unless the trace has it already. Damage also marks the trace as incomplete. */
__attribute__((format(printf, 3, 4))) void kt_trace_report(struct kutap_trace *trace,
							   bool is_damage, const char *format, ...);
#define kt_trace_note(trace, ...) kt_trace_report(trace, false, __VA_ARGS__)
#define kt_trace_damaged(trace, ...) kt_trace_report(trace, true, __VA_ARGS__)

static inline uint64_t kt_trace_clamp_ticks(const struct kutap_trace *trace, uint64_t ticks)
{
	int64_t distance = ticks - trace->header.start.ticks;

	if (distance > trace->tick_limit)
		return trace->header.start.ticks + trace->tick_limit;
	return distance < -trace->tick_limit ? trace->header.start.ticks - trace->tick_limit
					     : ticks;
}

/* Ticks from a file must have been clamped, or lie a block's steps from some that were. */
static inline int64_t kt_trace_ns(const struct kutap_trace *trace, uint64_t ticks)
{
	return (__int128)(int64_t)(ticks - trace->header.start.ticks) *
		       (int64_t)trace->ns_per_tick >>
	       32;
}

static inline int64_t kt_trace_clamped_ns(const struct kutap_trace *trace, uint64_t ticks)
{
	return kt_trace_ns(trace, kt_trace_clamp_ticks(trace, ticks));
}

/* The readers, which take a trace with only its input set. */
int kt_kutap_file_open(struct kutap_trace *trace, struct kutap_error *error);
bool kt_kutrace_file_matches(const uint8_t *start, size_t bytes);
int kt_kutrace_file_open(struct kutap_trace *trace, struct kutap_error *error);

#endif

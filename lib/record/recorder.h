/* SPDX-License-Identifier: MIT */
/* The recorder's internals, shared by streams, snapshots and live cursors. */
#ifndef KT_RECORDER_H
#define KT_RECORDER_H

#include <pthread.h>

#include "base/text.h"
#include "record/source.h"
#include "record/stacks/stacks.h"

#define KT_MAX_PROVIDERS 7
#define KT_MAX_RECORDER_THREADS 32

struct kt_stream_out;
struct kt_live;

/* The scopes of KT_FACT_WARNING. The source's warnings count from 0. */
enum {
	KT_WARNING_THREADS_LEFT_OUT = 40,
	KT_WARNING_RINGS_LEFT_OUT = 50,
	KT_WARNING_NO_MEMORY,
};

struct kt_firing_queue {
	struct kutap_ioc_firing all[2 * KUTAP_MAX_TRIGGERS]; /* oldest first */
	size_t count;
	struct kutap_firing taken; /* the last that the caller took */
	char thread_name[KT_PLAIN_BYTES(KUTAP_COMM_BYTES)];
};

struct kutap_recorder {
	struct kt_options options;
	struct kt_source *source;
	struct kt_rings rings;
	struct kt_name_provider *providers[KT_MAX_PROVIDERS + 1]; /* ends with NULL */
	struct kt_tracker *tracker; /* one of them, if user code is to be named */
	struct kt_containers *containers; /* another */
	int epoll_fd;
	int timer_fd;

	bool running;
	bool finished;
	bool has_lacked_memory; /* for names or stacks */
	bool has_unreported_enomem; /* the caller has not been told of the last lack */
	uint32_t starts;
	struct kt_clock_sample start; /* the first */
	struct kt_clock_sample latest; /* the rings hold all events before it; or the stop */
	/* CPUs begin a little before the start and end a little after the stop. */
	uint64_t early_events;
	uint64_t late_events;

	/* At most one of these. */
	struct kt_stream_out *stream;
	struct kt_live *live; /* a list */
	uint64_t max_stream_bytes;
	struct kt_thread_list first_threads; /* until the stream has taken them */
	struct kt_resource_list last_resources; /* at a stream's latest stop */
	struct kt_stack_stream *stack_stream; /* once the stream has begun, if it has stacks */
	struct kt_sleepers sleepers; /* of the last stop, until that has taken them */
	uint64_t words[KT_FRAGMENT_WORDS];

	/* The open snapshots. The lock covers the list and their holds on the rings. */
	struct kutap_snapshot *snapshots;
	pthread_mutex_t snapshots_lock;

	struct kutap_status status;
	char hooks[KT_HOOK_LIST_BYTES];
	char missing_hooks[KT_HOOK_LIST_BYTES];
	char notable_missing_hooks[KT_HOOK_LIST_BYTES]; /* requested, or usual for this source */
	struct kutap_error module_refusal;
	char host_name[65]; /* empty unless ours is a container's */

	struct kt_firing_queue firings;
	struct kt_firing_queue stall_ends;
};

/* Brings `latest` up to date. */
int kt_recorder_collect(struct kutap_recorder *recorder, struct kutap_error *error);
struct kt_tick_scale kt_recorder_scale(const struct kutap_recorder *recorder);
/* How many threads may be started to copy or compress blocks. */
size_t kt_recorder_threads(const struct kutap_recorder *recorder);
/* Makes the descriptor readable regularly, if anyone is draining the rings. */
void kt_recorder_set_timer(struct kutap_recorder *recorder);

struct kt_file_header kt_recorder_header(const struct kutap_recorder *recorder,
					 struct kt_clock_sample start);
/* The machine's names and the recording's facts. */
int kt_recorder_put_facts(struct kutap_recorder *recorder, const struct kt_name_sink *sink,
			  struct kutap_error *error);
void kt_recorder_scan_fragment(struct kutap_recorder *recorder, const struct kt_fragment *fragment);
/* Returns 0 for -ENOMEM, so that the work goes on without what was lacking. */
int kt_recorder_defer_no_memory(struct kutap_recorder *recorder, int err);
/* Fails, once, after that, or if a name provider has run out of memory. */
int kt_recorder_check_memory(struct kutap_recorder *recorder, struct kutap_error *error);
/* The providers' names, and the warnings. */
int kt_recorder_put_names(struct kutap_recorder *recorder, enum kt_name_set which,
			  const struct kt_name_sink *sink, struct kutap_error *error);

/* host_probe.c. Sets host_name and the status's name_limits, once the source is open. */
void kt_recorder_probe_host(struct kutap_recorder *recorder);

/* thread_list.c */

/*
 * The first takes a zeroed list, and finds the states, which hold only if the trace goes on past
 * that. The second adds wait channels, and can wait. Both bring recorder->latest up to date.
 */
int kt_thread_list_make(struct kutap_recorder *recorder, struct kt_thread_list *list,
			uint64_t max_file_bytes, struct kutap_error *error);
int kt_thread_list_describe(struct kutap_recorder *recorder, struct kt_thread_list *list,
			    struct kutap_error *error);
int kt_thread_list_put(const struct kt_thread_list *list, const struct kt_name_sink *sink,
		       struct kutap_error *error);
void kt_thread_list_free(struct kt_thread_list *list);

/* thread_resources.c. Making a list frees what it held. */
int kt_resource_list_make(struct kutap_recorder *recorder, struct kt_resource_list *list,
			  uint64_t max_file_bytes, struct kutap_error *error);
int kt_resource_list_put(const struct kt_resource_list *list, const struct kt_name_sink *sink,
			 struct kutap_error *error);
void kt_resource_list_free(struct kt_resource_list *list);

/* firings.c */

/* Queues what the source has. Returns whether there was anything. */
bool kt_firings_take(struct kutap_recorder *recorder);

/* syscall_names.c */
int kt_syscalls_put_names(const struct kt_name_sink *sink, struct kutap_error *error);

/* stream.c */
int kt_stream_drain(struct kutap_recorder *recorder, struct kutap_error *error);
int kt_stream_finish(struct kutap_recorder *recorder, struct kutap_error *error);
void kt_stream_status(const struct kutap_recorder *recorder, struct kutap_status *status);
void kt_stream_free(struct kt_stream_out *stream);

/* live.c */
void kt_live_close_all(struct kutap_recorder *recorder);

#endif

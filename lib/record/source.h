/* SPDX-License-Identifier: MIT */
/* The recorder's plug-ins: sources, which fill rings, and name providers, which name ids. */
#ifndef KT_SOURCE_H
#define KT_SOURCE_H

#include "record/options.h"
#include "record/rings.h"
#include "uapi/kutap_stacks.h"

struct kt_containers;

/* Where names go: a file's writer, or a live trace. */
struct kt_name_sink {
	int (*put)(void *context, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		   const char *text, struct kutap_error *error);
	void *context;
};

static inline int kt_put_name(const struct kt_name_sink *sink, enum kt_name_kind kind,
			      uint32_t scope, uint64_t id, const char *text,
			      struct kutap_error *error)
{
	return sink->put(sink->context, kind, scope, id, text, error);
}

/*
 * The threads that are on no CPU at one time, each with its state, call and wait channel. A thread
 * that hangs makes no event, so without this list a trace would not show that it exists.
 */
struct kt_thread_list {
	/* A source leaves the state UNKNOWN, and start_ns 0, where /proc is to tell them. */
	struct kutap_thread_state_entry *entries;
	size_t count;
	size_t capacity;
	size_t max_count; /* that there is memory for */
	int64_t boot_minus_monotonic_ns; /* for start times from /proc */

	bool is_from_proc;
	char **wait_channels; /* by entry; each may be NULL */
	size_t left_out; /* for want of memory or time */
	uint64_t begin_ticks;
	uint64_t end_ticks; /* 0 if no list was made */
};

/* For sources. Returns 0 or -ENOMEM. */
int kt_thread_list_add(struct kt_thread_list *list, const struct kutap_thread_state_entry *entry);

/* The files and sockets of the calls that threads are asleep in, as names to be. */
struct kt_resource_list {
	struct kt_resource_item {
		uint32_t tid;
		char *text;
	} * items;
	size_t count;
	size_t capacity;
	size_t room_bytes; /* what is left; any more are left out */
	uint64_t ticks; /* the source sets this before it looks */
};

/* Likewise. */
int kt_resource_list_add(struct kt_resource_list *list,
			 const struct kutap_description *description);

struct kt_source_operations {
	/* Each samples the clocks at a time when every CPU is being recorded. */
	int (*start)(struct kt_source *source, struct kt_clock_sample *sample,
		     struct kutap_error *error);
	int (*stop)(struct kt_source *source, struct kt_clock_sample *sample,
		    struct kutap_error *error);
	/* Samples the clocks, brings the rings up to that time, and adds the rings of new CPUs. */
	int (*collect)(struct kt_source *source, struct kt_clock_sample *sample,
		       struct kutap_error *error);
	void (*release)(struct kt_source *source, const struct kt_ring *ring, uint64_t sequence);
	bool (*take_firing)(struct kt_source *source, struct kutap_ioc_firing *firing);
	/* As KUTAP_IOC_LIST_CGROUP, for a rule with pod= or container=. 0 or a negative errno. */
	int (*list_cgroup)(struct kt_source *source, uint32_t rule, uint64_t id, bool is_listed);
	/* Adds the threads that are on no CPU now, if it can tell. */
	int (*list_threads)(struct kt_source *source, struct kt_thread_list *list,
			    struct kutap_error *error);
	/* As KUTAP_IOC_THREAD_STACKS; returns 0 or a negative errno. Only with stack_rings. */
	int (*thread_stacks)(struct kt_source *source, struct kutap_ioc_thread_stacks *batch);
	/* May be NULL. */
	int (*list_resources)(struct kt_source *source, struct kt_resource_list *list,
			      struct kutap_error *error);
	/* As KUTAP_IOC_NAME_ADDRESS, from any thread; -ENOTTY if it cannot. May be NULL. */
	int (*name_address)(struct kt_source *source, struct kutap_ioc_name_address *request);
	/* Names that are needed to decode its rings. May be NULL. */
	int (*put_names)(struct kt_source *source, const struct kt_name_sink *sink,
			 struct kutap_error *error);
	void (*close)(struct kt_source *source);
};

struct kt_source {
	const struct kt_source_operations *operations;
	struct kt_rings *rings;
	/* NULL without raw stacks. They are apart, since their bytes must never reach a file. */
	struct kt_rings *stack_rings;
	const struct kutap_stack_status *stack_status; /* by CPU id */
	uint32_t stack_cpu_ids;
	int fd; /* readable when collecting is due */
	bool is_timed; /* fd is readable periodically, not only when a ring is filling */
	bool pins_cgroup_ids; /* its triggers do not follow a cgroup that is made again */
	bool reports_stall_ends;
	bool lacks_v1_ids; /* the host has cgroup v1, and the loaded module is too old for it */
	uint32_t kind; /* enum kutap_source */
	uint32_t clock_shift;
	uint64_t clock_hz;
	const char *clock_name;
	uint64_t hooks; /* attached at the last start */
	uint64_t unsupported_hooks; /* that this source, in this version, has on no kernel */
	uint64_t unknown_hooks; /* that the loaded module has no code for */
	uint64_t warnings; /* KUTAP_WARNING_* flags so far */
};

/* A stream promises to be at most 250 ms behind, and a pass takes time too. */
#define KT_DRAIN_PERIOD_NS 125000000

/* The period divides a second, or is 0 to stop. Timers run in step, so that they wake us once. */
void kt_timer_repeat(int timer_fd, int64_t period_ns);

/* The options and the rings outlive the source. */
int kt_module_open(const struct kt_options *options, struct kt_rings *rings,
		   struct kt_source **source, struct kutap_error *error);
int kt_tracefs_open(const struct kt_options *options, struct kt_rings *rings,
		    struct kt_source **source, struct kutap_error *error);
/* Checks the syntax of tracepoints and counters, without looking at this kernel. */
int kt_tracepoints_check(const struct kutap_recorder_options *given, struct kutap_error *error);
/* Replaces a source by one that adds the options' tracepoints. Close it also after a failure. */
int kt_tracepoints_wrap(const struct kt_options *options, struct kt_source **source,
			struct kutap_error *error);

static inline uint64_t kt_source_ticks(const struct kt_source *source, int64_t dur_ns)
{
	return ((unsigned __int128)dur_ns * source->clock_hz / 1000000000) >> source->clock_shift;
}

static inline int64_t kt_source_ns(const struct kt_source *source, int64_t ticks)
{
	return (__int128)ticks * (INT64_C(1000000000) << source->clock_shift) /
	       (__int128)source->clock_hz;
}

/* Takes ticks to the kernel's CLOCK_MONOTONIC, which time daemons speed up and slow down. */
struct kt_tick_scale {
	struct kt_clock_sample origin;
	double ns_per_tick;
};

static inline int64_t kt_tick_scale_ns(struct kt_tick_scale scale, uint64_t ticks)
{
	return scale.origin.monotonic_ns +
	       (int64_t)((double)(int64_t)(ticks - scale.origin.ticks) * scale.ns_per_tick);
}

enum kt_name_set {
	KT_NAMES_NEW, /* what has not been put before, for a stream */
	KT_NAMES_LAST, /* the same, at its end */
	KT_NAMES_ALL, /* for a snapshot */
};

/* Collects names that do not fit in entries, such as cgroup paths and symbols. */
struct kt_name_provider {
	int fd; /* readable when an update is due, or -1 */
	bool out_of_memory; /* a name was dropped, and the caller is yet to be told */
	void (*update)(struct kt_name_provider *provider);
	/* Is given all recorded data before put_names(). May be NULL. */
	void (*scan)(struct kt_name_provider *provider, const struct kt_fragment *fragment);
	int (*put_names)(struct kt_name_provider *provider, enum kt_name_set which,
			 const struct kt_name_sink *sink, struct kutap_error *error);
	void (*close)(struct kt_name_provider *provider);
};

int kt_symbols_open(struct kutap_recorder *recorder, struct kt_name_provider **provider,
		    struct kutap_error *error);
int kt_clock_steps_open(struct kt_name_provider **provider, struct kutap_error *error);
int kt_devices_open(struct kt_name_provider **provider, struct kutap_error *error);
/* The layout outlives the provider, which tells `containers` of each cgroup that comes or goes. */
int kt_cgroups_open(const struct kt_cgroup_layout *layout, struct kt_containers *containers,
		    struct kt_name_provider **provider, struct kutap_error *error);

#endif

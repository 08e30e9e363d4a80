/* SPDX-License-Identifier: MIT */
/*
 * A summary of each interval of a live recording or a file: every service's latency, who delayed
 * whom, and the CPUs. Live, its memory stays bounded however long it runs.
 */
#ifndef KUTAP_MONITOR_H
#define KUTAP_MONITOR_H

#include <kutap/causes.h>
#include <kutap/containers.h>

struct kutap_monitor;
struct kutap_recorder;

struct kutap_process {
	const char *name;
	const struct kutap_cgroup_names *cgroup; /* all empty for the root cgroup; never NULL */
	int64_t cpu_ns; /* in this interval */
	uint32_t pid; /* 0 where it stands for all of that name in that cgroup */
	uint32_t reserved;
};

#define KUTAP_DELAY_STALL 0x1 /* it is the root cause of a request that was stalled */
#define KUTAP_DELAY_SAMPLED 0x2 /* an estimate from a sample of a busy service's fast requests */
/* Of waits whose culprit only their end will show. Their whole time comes again then. */
#define KUTAP_DELAY_PROVISIONAL 0x4

/*
 * All the time that one victim lost to one cause and culprit. It is summed over requests or
 * threads, so it may exceed the interval. Past a thousand, the smaller are summed by cause alone,
 * with neither victim nor service.
 */
struct kutap_delay {
	int64_t delay_ns;
	const char *service; /* whose requests were delayed, or empty for threads that serve none */
	const struct kutap_process *victim; /* or NULL */
	const struct kutap_process *culprit; /* or NULL */
	const char
		*resource; /* a disk, cgroup, kernel lock, interrupt or called service; or empty */
	const char *verdict; /* of a stall, in a sentence; or empty */
	const char *description; /* of its worst case, or empty */
	uint32_t cause; /* enum kutap_cause */
	uint32_t flags;
};

#define KUTAP_LATENCY_BUCKETS 17

/* Requests count in the interval in which their end is known, up to half a second after it. */
struct kutap_service_summary {
	const char *name;
	const struct kutap_process *process; /* that last served it, or NULL */
	uint64_t count;
	uint64_t unsure; /* in no other member: unanswered, overlapped, or not seen whole */
	int64_t total_ns;
	int64_t p50_ns;
	int64_t p99_ns;
	int64_t max_ns;
	uint64_t buckets[KUTAP_LATENCY_BUCKETS]; /* see kutap_latency_bound_ns(); not cumulative */
	uint64_t open_count; /* that have had no reply for 100 ms, at the interval's end */
	int64_t oldest_open_ns;
	int64_t delay_ns;
	const struct kutap_delay *main_delay; /* the largest of its largest cause, or NULL */
	const char *description; /* of its worst request, or empty */
	int64_t provisional_ns; /* the part of delay_ns that comes again */
	uint32_t flags; /* those of any of its delays */
	uint32_t reserved;
};

/* It holds all that it points to, and outlasts the monitor. */
struct kutap_summary {
	int64_t start_ns;
	int64_t dur_ns;
	int64_t end_unix_ns; /* 0 if the trace has no wall clock */
	uint64_t lost_events;
	const char *host;
	/* Those that had a request in the last minute, in the order in which they were first seen. */
	const struct kutap_service_summary *const *services;
	size_t service_count;
	const struct kutap_delay *const *delays; /* the largest first */
	size_t delay_count;
	const struct kutap_process *const *processes; /* the busiest few, by cpu_ns */
	size_t process_count;
	const struct kutap_cpu_use *const *cpus;
	size_t cpu_count;
	int32_t utc_offset_s;
	uint32_t reserved;
};

/* Returns a text from malloc(), which the library frees, or NULL for none. */
typedef char *kutap_describe_fn(const struct kutap_breakdown *breakdown,
				const struct kutap_trace *trace, void *context);

struct kutap_monitor_options {
	size_t size;
	const struct kutap_selection *selection; /* as for causes; it must outlive the monitor */
	int64_t interval_ns; /* 0: a second */
	kutap_describe_fn *describe; /* makes the descriptions; may be NULL */
	void *context;
};

/* Close it before the trace, or the recorder. That must have been started, and have no stream. */
KUTAP_API int kutap_monitor_open(struct kutap_trace *trace,
				 const struct kutap_monitor_options *options,
				 struct kutap_monitor **monitor, struct kutap_error *error);
KUTAP_API int kutap_monitor_open_live(struct kutap_recorder *recorder,
				      const struct kutap_monitor_options *options,
				      struct kutap_monitor **monitor, struct kutap_error *error);
KUTAP_API void kutap_monitor_close(struct kutap_monitor *monitor);

/*
 * Returns 1 with the next interval's summary, which the caller frees, or 0 at the end. Live,
 * -EAGAIN says to call it again after the next kutap_recorder_dispatch(). Other errors are final.
 */
KUTAP_API int kutap_monitor_read(struct kutap_monitor *monitor, struct kutap_summary **summary,
				 struct kutap_error *error);
KUTAP_API void kutap_summary_free(struct kutap_summary *summary);

/* The longest request that a bucket counts: from 100 µs to 10 s, and for the last INT64_MAX. */
KUTAP_API int64_t kutap_latency_bound_ns(size_t bucket);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Stored traces: opening one, and what it says about itself. cursor.h reads its contents.
 *
 * Times are nanoseconds from the trace's start. Strings are never NULL unless said so. They are
 * valid UTF-8 without control characters: any other byte reads as \xNN. They may still hold
 * quotes and markup.
 *
 * Several threads may use one open trace at once, except to close it: each may run its own cursors,
 * statistics, explanations, exports and pictures. Each gets the results that it would get alone,
 * except that the trace gathers what all of its readers find:
 *  - Problems are added in the order found, and clear `complete` in struct kutap_info. While
 *    another thread reads, load that member atomically; no other member changes.
 *  - Threads get their indexes in the order found, which also orders rows that tie and the waits
 *    left open at the end. kutap_trace_thread() and kutap_trace_find_thread() draw on all readers.
 * A recorder's live cursor is part of its recorder, and so is for one thread at a time.
 */
#ifndef KUTAP_TRACE_H
#define KUTAP_TRACE_H

#include <kutap/base.h>

struct kutap_selection;
struct kutap_trace;

enum kutap_source {
	KUTAP_SOURCE_AUTO, /* only when recording: the module if it can be had, else tracefs */
	KUTAP_SOURCE_MODULE,
	KUTAP_SOURCE_TRACEFS,
	KUTAP_SOURCE_KUTRACE,
};

#define KUTAP_THREAD_KERNEL 0x1 /* never runs user code */

/*
 * A thread as it was at some time. It never changes: after a rename, or a move to another
 * cgroup, there is another struct with the same index. Valid until its trace is closed.
 */
struct kutap_thread {
	uint32_t index; /* small and dense; differs between threads that had the same tid */
	uint32_t tid; /* the host's; 0 is the idle thread, which has index 0 */
	uint32_t pid; /* the tid, where the trace does not say */
	uint32_t flags;
	uint64_t start_monotonic_ns; /* with the tid, names the thread for good; 0 if not known */
	uint64_t cgroup_id; /* 0 if not known */
	const char *name;
	const char *process_name;
	int32_t priority; /* the kernel's: 0-99 real time, 120 for nice 0 */
	uint32_t reserved;
};

enum kutap_trigger_kind {
	KUTAP_TRIGGER_UNKNOWN, /* in a snapshot by an older release */
	KUTAP_TRIGGER_RUNQUEUE,
	KUTAP_TRIGGER_SYSCALL,
	KUTAP_TRIGGER_INTERVAL,
	KUTAP_TRIGGER_MARK,
	KUTAP_TRIGGER_BLOCKED,
	KUTAP_TRIGGER_ONCPU,
	KUTAP_TRIGGER_REQUEST, /* the thread is its likely reader; the tid is 0 if none is known */
};

/* What made the recorder take a snapshot. It never grows, so a copy may be handed back. */
struct kutap_firing {
	const char *rule; /* as it was given */
	const char *thread_name;
	int64_t start_ns; /* of the stall; negative if that is before the trace */
	int64_t dur_ns; /* 0 for a plain mark */
	uint32_t tid;
	uint32_t pid;
	uint32_t uid;
	uint32_t unfinished; /* nonzero if the stall was still going on */
	uint32_t kind; /* enum kutap_trigger_kind */
	uint32_t port; /* the local one of a request over TCP, or 0 */
	int64_t total_ns; /* the stall's whole length, or 0 if its end has not been seen */
	uint64_t reserved[2];
};

/* As much of the stall's length as is known. */
static inline int64_t kutap_firing_dur_ns(const struct kutap_firing *firing)
{
	return firing->total_ns > firing->dur_ns ? firing->total_ns : firing->dur_ns;
}

/* The recording machine's wall clock was set. Times in the trace, and durations, do not jump. */
struct kutap_clock_step {
	int64_t time_ns; /* when the recorder noticed */
	int64_t step_ns; /* negative if the clock went back */
};

/* Owned by the trace. */
struct kutap_info {
	uint32_t source; /* enum kutap_source */
	uint32_t complete; /* zero if the file was cut short or has shown damage so far */
	int64_t duration_ns;
	int64_t start_unix_ns;
	uint64_t tick_ps; /* the resolution of its times, in picoseconds */
	uint64_t file_bytes;
	const uint32_t *cpus; /* the ids of the recorded CPUs, ascending */
	uint32_t cpu_count;
	int32_t utc_offset_s; /* of the recording machine's time zone */
	/* Each is empty where the file does not say. */
	const char *host;
	const char *kernel;
	const char *architecture;
	const char *cpu_model;
	const char *clock;
	const char *recorder_version;
	const char *hooks; /* that were attached, separated by commas */
	const char *missing_hooks; /* that were wanted, but did not fit the kernel */
	const struct kutap_firing *firing; /* NULL unless a trigger took this snapshot */
};

/*
 * Opens a .kutap file or one of KUtrace's, told apart by content. A file that is cut short or
 * damaged opens, with problems. The descriptor stays the caller's; if it is a pipe, it is first
 * copied to a temporary file. Memory must outlive the trace.
 */
KUTAP_API int kutap_trace_open(const char *path, struct kutap_trace **trace,
			       struct kutap_error *error);
KUTAP_API int kutap_trace_open_fd(int fd, struct kutap_trace **trace, struct kutap_error *error);
KUTAP_API int kutap_trace_open_memory(const void *data, size_t bytes, struct kutap_trace **trace,
				      struct kutap_error *error);

/*
 * Gets the share of a pass over the trace that is done, from 0 to below 1, about every millisecond;
 * and then 1 when that pass ends or is given up. A very short pass makes no call, and an analysis
 * may make several passes. It runs in the thread that called the library to read.
 */
typedef void kutap_progress_fn(double share, void *context);

#define KUTAP_MAX_READ_THREADS 64 /* a greater number counts as this */

struct kutap_read_options {
	size_t size;
	/*
	 * How many threads each reader of a .kutap file may use, its own included. With 0 or 1 the
	 * library starts none, and it does without any that it cannot start. Results are the same for
	 * every number, and callbacks stay in the caller's thread, but see kutap_trace_visit_cpus().
	 * The threads block signals, and end with their cursor, which a forked child must not use.
	 */
	uint32_t threads;
	uint32_t reserved;
	kutap_progress_fn *on_progress; /* or NULL */
	void *context;
};

/* For all later reading of the trace. Call it while nothing reads it, and no cursor is open. */
KUTAP_API int kutap_trace_set_read_options(struct kutap_trace *trace,
					   const struct kutap_read_options *options,
					   struct kutap_error *error);

/* Close its cursors first. */
KUTAP_API void kutap_trace_close(struct kutap_trace *trace);

KUTAP_API const struct kutap_info *kutap_trace_info(const struct kutap_trace *trace);

/*
 * What is wrong with the trace, a sentence each, or NULL past the last. Damage is found as it is
 * read, so ask again after reading.
 */
KUTAP_API const char *kutap_trace_problem(const struct kutap_trace *trace, size_t index);

/*
 * What a sound trace cannot tell because of how it was recorded, and what would help: a sentence
 * each, or NULL past the last.
 */
KUTAP_API const char *kutap_trace_limitation(const struct kutap_trace *trace, size_t index);

/* The latest that cursors have seen of the thread with this index, or NULL past the last. */
KUTAP_API const struct kutap_thread *kutap_trace_thread(const struct kutap_trace *trace,
							uint32_t index);

/*
 * Finds a thread that the selection's lists of threads match at some time in the trace. It reads
 * only until it has one, trying the selection's window first. Returns 1, 0 if there is none, or a
 * negative errno. After one call has returned 0, later ones read nothing.
 */
KUTAP_API int kutap_trace_find_thread(struct kutap_trace *trace,
				      const struct kutap_selection *selection,
				      const struct kutap_thread **thread,
				      struct kutap_error *error);

/* Such as "/system.slice/cron.service", or NULL if the trace does not say. */
KUTAP_API const char *kutap_trace_cgroup_path(const struct kutap_trace *trace, uint64_t cgroup_id);

/* Such as "ENOENT" for 2, by the recording machine's numbers, or NULL. */
KUTAP_API const char *kutap_trace_errno_name(const struct kutap_trace *trace, int number);

/* The recording machine's wall clock, in nanoseconds since 1970, at a time in the trace. */
KUTAP_API int64_t kutap_trace_unix_ns(const struct kutap_trace *trace, int64_t time_ns);

/* The steps of that clock within the trace, in order of time, or NULL past the last. */
KUTAP_API const struct kutap_clock_step *kutap_trace_clock_step(const struct kutap_trace *trace,
								size_t index);

/*
 * Reads a time in the trace: a duration from its start, a negative one from its end, or a time on
 * the recording machine's wall clock. That is a time of day such as "14:03:07.113", with an
 * optional ISO 8601 date and zone, or 19 digits of nanoseconds since 1970. A time that a step of
 * the clock skipped gives the step's time, and one that came twice is -EINVAL.
 */
KUTAP_API int kutap_trace_parse_time(const struct kutap_trace *trace, const char *text,
				     int64_t *time_ns, struct kutap_error *error);

/* "module", "tracefs", "kutrace" or "auto"; "unknown" for a later release's. */
KUTAP_API const char *kutap_source_name(uint32_t source);

/* The word that begins such a rule, or "unknown". */
KUTAP_API const char *kutap_trigger_kind_name(uint32_t kind);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Recording the running machine. It takes root.
 *
 * A recorder fills a ring for each CPU. Take the contents in any of three ways: stream them to a
 * file, read them live, or let the rings overwrite themselves and take snapshots. In each case,
 * call kutap_recorder_dispatch() whenever the recorder's descriptor is readable. A stream excludes
 * a cursor, but a snapshot of what the rings still hold can be taken at any time.
 */
#ifndef KUTAP_RECORDER_H
#define KUTAP_RECORDER_H

#include <kutap/cursor.h>

struct kutap_recorder;
struct kutap_snapshot;

#define KUTAP_RECORDER_SNAPSHOTS 0x1 /* full rings lose their oldest events, not the newest */
#define KUTAP_RECORDER_COMPRESS 0x2 /* files are compressed with zstd */
/* No trigger fires on this process or on kutap-symbols. An older module ignores this. */
#define KUTAP_RECORDER_IGNORE_SELF 0x4
#define KUTAP_RECORDER_NO_OWN_STACKS 0x8 /* this process's call stacks are left out */
/*
 * Begin with the light set of hooks, which adds nothing to a system call or a fault. Where a source
 * lacks wait_call or transfer, syscall takes their place, unless without_hooks names it.
 */
#define KUTAP_RECORDER_LIGHT 0x10
/*
 * With more than 16 CPUs, the recorder may start a thread for every 16, to compress and to capture.
 * They block signals, files come out the same, and it does without any that it cannot start.
 */
#define KUTAP_RECORDER_THREADS 0x20

#define KUTAP_NO_STACK_SAMPLES (-1)

struct kutap_recorder_options {
	size_t size;
	uint32_t source; /* enum kutap_source */
	uint32_t flags;
	uint64_t buffer_bytes; /* for each CPU; by default all rings take at most 2% of RAM */
	const char *with_hooks; /* to add to the default or the light ones, separated by commas */
	const char *without_hooks;
	const char *const *tracepoints; /* each "SYSTEM:EVENT[ if FILTER]", with shell patterns */
	size_t tracepoint_count;
	const char *const *counters; /* each "SYSTEM:EVENT.FIELD[/KEY,...]" */
	size_t counter_count;
	const char *const *triggers; /* rules, such as "runqueue>20ms,comm=api" */
	size_t trigger_count;
	int64_t cooldown_ns; /* after firing, a trigger is suppressed this long; 10 s by default */
	const char *packet_filter; /* "MASK:MATCH" in hexadecimal, for the packet hook */
	int64_t stack_wait_ns; /* a shorter wait gets no call stack; 1 ms by default */
	int64_t stack_sample_hz; /* on each CPU: 49 by default, or KUTAP_NO_STACK_SAMPLES */
};

/* Owned by the recorder, and brought up to date by each call of kutap_recorder_status(). */
struct kutap_status {
	uint32_t source;
	uint32_t running;
	uint64_t buffer_bytes; /* for each CPU */
	uint64_t events;
	uint64_t lost_events;
	uint64_t written_bytes; /* of the stream */
	uint64_t suppressed_firings; /* during cool-downs */
	int64_t duration_ns;
	const char *hooks; /* attached, separated by commas; known once started */
	const char *missing_hooks;
	const char *fallback_reason; /* why KUTAP_SOURCE_AUTO did not use the module, or NULL */
	uint32_t cpu_count;
	uint32_t clock_unstable; /* the kernel has stopped trusting the clock in use */
	int32_t limit; /* -EFBIG or -ENOSPC once the stream has had to end early, else 0 */
	uint32_t reserved;
	const char *trigger_warnings; /* why some may never fire, a line for each reason; or NULL */
	/* About how long the busiest ring takes to wrap, at its recent rate; INT64_MAX before a start. */
	int64_t ring_span_ns;
	uint32_t reports_stall_ends; /* zero if the loaded module is too old for that */
	uint32_t padding;
	/* A stream's call stacks. See struct kutap_stack_info. */
	uint64_t stacks;
	uint64_t skipped_stacks;
	uint64_t stacks_not_unwound;
	const char *stack_limit; /* a sentence on what they lack and why, or NULL */
	/* Sentences on names that the trace will lack, as in a container, and the fix. NULL ends them. */
	const char *name_limits[4];
	const char *hook_notes; /* why hooks were added or replaced, a line for each; or NULL */
};

/*
 * Checks the options and sets memory aside; nothing is recorded before the start. The module must
 * be loaded already: -ENODEV says that it is not.
 */
KUTAP_API int kutap_recorder_open(const struct kutap_recorder_options *options,
				  struct kutap_recorder **recorder, struct kutap_error *error);

/* Ends the recording. An unfinished stream is left readable but incomplete. */
KUTAP_API void kutap_recorder_close(struct kutap_recorder *recorder);

/*
 * Has the recording written to a descriptor, which stays the caller's and may be a pipe. Call it
 * before the first start. Dispatching fails with -EFBIG rather than take the file past max_bytes
 * (0 for no limit), and with -ENOSPC before the file system is nearly full; the stream can then
 * still be finished.
 *
 * If the descriptor is nonblocking, dispatching waits only briefly for a slow reader, and finishing
 * fails with -ETIMEDOUT once the reader has taken nothing for 5 s.
 */
KUTAP_API int kutap_recorder_stream(struct kutap_recorder *recorder, int fd, uint64_t max_bytes,
				    struct kutap_error *error);

/* These may alternate. While stopped nothing is attached, and the time shows as unrecorded. */
KUTAP_API int kutap_recorder_start(struct kutap_recorder *recorder, struct kutap_error *error);
KUTAP_API int kutap_recorder_stop(struct kutap_recorder *recorder, struct kutap_error *error);

/* For poll() or epoll. With the module, a recorder that only awaits a snapshot stays quiet. */
KUTAP_API int kutap_recorder_fd(const struct kutap_recorder *recorder);

/* Does what is due, such as draining rings and collecting firings. It blocks only to write the stream. */
KUTAP_API int kutap_recorder_dispatch(struct kutap_recorder *recorder, struct kutap_error *error);

/*
 * Stops for good, and writes the rest of the stream. It waits up to 15 s for call stacks. Call it
 * after -ENOMEM too: it saves the rings without the names and stacks that it has no memory for.
 */
KUTAP_API int kutap_recorder_finish(struct kutap_recorder *recorder, struct kutap_error *error);

KUTAP_API const struct kutap_status *kutap_recorder_status(struct kutap_recorder *recorder);

/*
 * Takes the oldest firing that dispatching has found, or gives NULL. Its times count from the
 * first start. It and its thread_name are valid until the next call of this function, and its rule
 * until the recorder is closed.
 */
KUTAP_API const struct kutap_firing *kutap_recorder_next_firing(struct kutap_recorder *recorder);

/*
 * Likewise takes the oldest end of a stall that fired unfinished, or gives NULL. It is that firing
 * again, with the stall's whole length as dur_ns and total_ns. If the end was not seen, as after a
 * stop, it is still unfinished, and dur_ns is the least that the stall lasted. Take firings first.
 * Only the latest 32 ends are kept.
 */
KUTAP_API const struct kutap_firing *kutap_recorder_next_stall_end(struct kutap_recorder *recorder);

struct kutap_snapshot_result {
	size_t size;
	uint64_t bytes;
	uint64_t overwritten_bytes; /* that the rings held at the call, but lost before the copy */
	int64_t duration_ns;
	uint64_t left_out_bytes; /* that the rings held, but there was no memory for */
	uint64_t lost_events; /* newer ones, for which the rings had no room while they were held */
	uint32_t late_cpus; /* whose part of the file begins after the firing's stall did */
	uint32_t reserved;
};

/*
 * Writes what the rings hold to a descriptor as a whole trace, while recording goes on. The firing,
 * which the file then names, and the result may be NULL.
 *
 * It copies as much of the rings as the machine and the process's cgroup have memory to spare for,
 * and holds the rest in place. Until that is written, a full ring loses its newest events.
 */
KUTAP_API int kutap_recorder_snapshot(struct kutap_recorder *recorder, int fd,
				      const struct kutap_firing *firing,
				      struct kutap_snapshot_result *result,
				      struct kutap_error *error);

/*
 * The same in two steps, for a caller that must not wait for a disk. Capturing copies or holds the
 * rings' contents. Writing, which also unwinds call stacks for up to 15 s, may be done once, and by
 * another thread while this one goes on using the recorder, further captures included.
 * Close every snapshot before its recorder. To number the
 * files and keep them within limits, see folder.h.
 */
KUTAP_API int kutap_recorder_capture(struct kutap_recorder *recorder,
				     const struct kutap_firing *firing,
				     struct kutap_snapshot **snapshot, struct kutap_error *error);
KUTAP_API int kutap_snapshot_write(struct kutap_snapshot *snapshot, int fd,
				   struct kutap_snapshot_result *result, struct kutap_error *error);
KUTAP_API void kutap_snapshot_close(struct kutap_snapshot *snapshot);

/*
 * Reads the rings live, from the oldest events that they hold; times count from the first start.
 * Reading gives -EAGAIN when it has caught up, and 0 once the recorder is finished and all is
 * read. A recorder has at most one cursor, which must be closed before it.
 */
KUTAP_API int kutap_recorder_open_cursor(struct kutap_recorder *recorder,
					 const struct kutap_cursor_options *options,
					 struct kutap_cursor **cursor, struct kutap_error *error);

/*
 * A live trace that begins now, with a list of the threads; times count from the first start. It
 * takes one cursor at a time, which gives -EAGAIN when it has caught up or has worked for 50 ms.
 * A reader that falls 3 s behind skips to the present, and that time shows as lost.
 *
 * A trace never forgets a thread, so a reader that runs for days should now and then replace it.
 * Several may be open at once. Close them before the recorder.
 */
KUTAP_API int kutap_recorder_open_trace(struct kutap_recorder *recorder, struct kutap_trace **trace,
					struct kutap_error *error);

/* Tries the helper program that unwinds and names call stacks. It needs no privilege. */
KUTAP_API int kutap_recorder_check_unwinding(struct kutap_error *error);

#define KUTAP_HOOK_DEFAULT 0x1 /* on unless asked otherwise */
#define KUTAP_HOOK_LIGHT 0x2 /* likewise with KUTAP_RECORDER_LIGHT */

struct kutap_hook {
	const char *name;
	const char *description;
	uint32_t flags;
	const char *first_linux; /* such as "5.19", if older kernels lack it; else NULL */
};

/* The hooks that this library knows, or NULL past the last. */
KUTAP_API const struct kutap_hook *kutap_recorder_hook(size_t index);

#endif

// SPDX-License-Identifier: MIT
#include "snapshots.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "../message.h"
#include "../output.h"
#include "../text.h"
#include "service.h"
#include "worker.h"

/* The default --max-size leaves room for at least this many of the largest snapshots. */
#define DEFAULT_ROOM 8
/* For guessing a snapshot's size before taking it. */
#define NAME_BYTES (256 << 10)
#define EVENT_BYTES 64

static bool is_about_marks(const char *rule)
{
	rule += strspn(rule, " \t\n\v\f\r");
	return strncmp(rule, "mark", 4) == 0 || strncmp(rule, "interval", 8) == 0;
}

int snapshots_open(struct snapshots *snapshots, const struct plan *plan, const sigset_t *child_mask)
{
	struct limits limits = { plan->max_snapshots, plan->max_bytes };
	int status = STATUS_OK;

	*snapshots = (struct snapshots){ .plan = plan, .child_mask = child_mask, .folder.fd = -1 };
	for (size_t i = 0; i < plan->options.trigger_count; i++) {
		limits.shared_with_marks |= is_about_marks(plan->options.triggers[i]);
		limits.shared_with_triggers |= !is_about_marks(plan->options.triggers[i]);
	}
	if (limits.shared_with_marks && limits.count == 1)
		return misuse("triggers on marks get half of --max-snapshots: give 2 or more");
	if (plan->on_snapshot && !is_runnable(plan->on_snapshot))
		return fail("--on-snapshot: '%s' is no program that can be run; it takes neither "
			    "arguments nor shell syntax, so put those in a script",
			    plan->on_snapshot);
	/* A stream needs the folder only if someone asks for a snapshot. */
	if (is_flight(plan))
		status = folder_open(&snapshots->folder, plan->path, plan->group);
	snapshots->folder.limits = limits;
	return status;
}

static uint64_t ring_bytes(const struct kutap_status *status)
{
	return status->buffer_bytes * MAX(status->cpu_count, sysconf(_SC_NPROCESSORS_ONLN));
}

void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder)
{
	uint64_t largest_bytes = ring_bytes(kutap_recorder_status(recorder));
	struct limits *limits = &snapshots->folder.limits;

	snapshots->recorder = recorder;
	if (!snapshots->plan->has_max_bytes || !is_flight(snapshots->plan))
		limits->bytes = MAX(DEFAULT_MAX_BYTES, DEFAULT_ROOM * largest_bytes);
	else if (limits->bytes && limits->bytes >> limits->shared_with_marks < largest_bytes)
		warning("a snapshot of full rings takes %s, for which --max-size leaves no room: "
			"raise that, or lower --buffer",
			BYTES_TEXT(largest_bytes));
}

static int fail_early(struct kutap_error *error, int number, const char *message)
{
	snprintf(error->message, sizeof(error->message), "%s", message);
	return error->code = -number;
}

static int open_folder_late(struct snapshots *snapshots, struct kutap_error *error)
{
	struct folder folder;

	if (snapshots->folder.fd >= 0)
		return 0;
	if (!output_is_file(snapshots->plan->path))
		return fail_early(error, EINVAL, "snapshots go beside -o, and that is no file");
	if (folder_open(&folder, snapshots->plan->path, snapshots->plan->group)) {
		if (folder.fd >= 0)
			close(folder.fd);
		return fail_early(error, EIO, "its folder cannot be used");
	}
	folder.limits = snapshots->folder.limits;
	snapshots->folder = folder;
	return 0;
}

static void run_program(struct snapshots *snapshots)
{
	char *words[] = { (char *)snapshots->plan->on_snapshot, snapshots->last_path, NULL };

	snapshots_reap(snapshots, false);
	for (size_t i = 0; i < MAX_PROGRAMS; i++) {
		if (!snapshots->programs[i].pid) {
			child_start(&snapshots->programs[i], words, snapshots->child_mask, true);
			return;
		}
	}
	warning("not running %s on %s, because %d earlier runs have not ended", words[0], words[1],
		MAX_PROGRAMS);
}

/* Writing a snapshot can itself be slow, and must not cause the next. */
static bool is_our_own(const struct kutap_firing *firing)
{
	return firing->pid == (uint32_t)getpid() &&
	       strcmp(firing->thread_name, program_invocation_short_name) == 0;
}

static void add_firing(struct snapshots *snapshots, const struct kutap_firing *firing)
{
	struct waiting_firing *waiting = snapshots->waiting;

	while (waiting < snapshots->waiting + snapshots->waiting_count &&
	       waiting->firing.rule != firing->rule)
		waiting++;
	if (waiting < snapshots->waiting + snapshots->waiting_count ||
	    snapshots->waiting_count == MAX_WAITING_FIRINGS) {
		snapshots->merged_firings++;
		return;
	}
	snapshots->firings++;
	snapshots->waiting_count++;
	*waiting = (struct waiting_firing){
		.firing = *firing,
		.due_ns = monotonic_ns() + snapshots->plan->after_ns,
	};
	snprintf(waiting->thread_name, sizeof(waiting->thread_name), "%s", firing->thread_name);
}

/* Collects firings, and captures those that are due. Returns when the next is. */
static int64_t capture_firings(struct snapshots *snapshots)
{
	const struct kutap_firing *firing;

	while (!snapshots->is_ending && (firing = kutap_recorder_next_firing(snapshots->recorder)))
		if (!is_our_own(firing))
			add_firing(snapshots, firing);
	for (size_t i = 0; i < snapshots->waiting_count; i++) {
		struct waiting_firing *waiting = &snapshots->waiting[i];
		struct capture *capture = &waiting->capture;

		if (capture->snapshot || capture->error.code)
			continue;
		if (waiting->due_ns > monotonic_ns() && !snapshots->is_ending)
			return waiting->due_ns;
		waiting->firing.thread_name = waiting->thread_name;
		kutap_recorder_capture(snapshots->recorder, &waiting->firing, &capture->snapshot,
				       &capture->error);
	}
	return NEVER;
}

void snapshots_run_job(struct snapshots *snapshots, void (*job)(void *context), void *context)
{
	struct worker worker = { .job = job, .context = context };
	struct pollfd watched[2] = { { kutap_recorder_fd(snapshots->recorder), POLLIN } };
	struct kutap_error error;

	if (!worker_start(&worker)) {
		job(context);
		return;
	}
	watched[1] = (struct pollfd){ worker.fd, POLLIN };
	while (!watched[1].revents) {
		int64_t due_ns = capture_firings(snapshots);
		int64_t left_ns = MAX(due_ns - monotonic_ns(), 0);
		struct timespec timeout = { left_ns / NS_PER_S, left_ns % NS_PER_S };

		if (ppoll(watched, 2, due_ns == NEVER ? NULL : &timeout, NULL) > 0 &&
		    watched[0].revents && kutap_recorder_dispatch(snapshots->recorder, &error))
			watched[0].fd = -1;
	}
	worker_join(&worker);
	if (watched[0].fd < 0)
		warning("%s", error.message);
}

struct writing {
	struct snapshots *snapshots;
	struct capture capture;
	int64_t marker;
	uint64_t expected_bytes;
	struct kutap_snapshot_result result;
};

static int write_file(struct writing *writing, struct kutap_error *error)
{
	struct snapshots *snapshots = writing->snapshots;
	struct folder *folder = &snapshots->folder;
	struct draft draft;
	int err = open_folder_late(snapshots, error) ?: folder_reopen(folder, error);

	if (err)
		return err;
	/* Only a person's own request may take the last of the disk. */
	if (writing->marker != REQUESTED && folder_lacks_room(folder, writing->expected_bytes))
		return fail_early(error, ENOSPC, "the disk is nearly full: make room");
	err = folder_begin_draft(folder, writing->marker, &draft, error)
		?: kutap_snapshot_write(writing->capture.snapshot, draft.fd, &writing->result, error)
		?: folder_keep_draft(folder, &draft, snapshots->last_path, error);
	folder_end_draft(&draft);
	return err;
}

static void describe_omissions(const struct kutap_snapshot_result *result)
{
	if (result->overwritten_bytes)
		note("its oldest %s were overwritten before they could be copied",
		     BYTES_TEXT(result->overwritten_bytes));
	if (result->left_out_bytes)
		warning(LEFT_OUT_MESSAGE, BYTES_TEXT(result->left_out_bytes));
	if (result->late_cpus)
		note("on %u CPU%s it begins after the stall did%s", result->late_cpus,
		     result->late_cpus == 1 ? "" : "s",
		     result->left_out_bytes ? "" : ": raise --buffer, or lower --after");
	if (result->lost_events)
		warning("%s newer events were lost while the rings were held for it, and later "
			"snapshots show the gap",
			COUNT_TEXT(result->lost_events));
}

static void write_and_log(void *context)
{
	struct writing *writing = context;
	struct capture *capture = &writing->capture;
	int err = capture->snapshot ? write_file(writing, &capture->error) : capture->error.code;

	kutap_snapshot_close(capture->snapshot);
	capture->error.code = err;
	if (err) {
		fail("no snapshot was written: %s", capture->error.message);
		return;
	}
	note("wrote %s: the last %s, in %s", writing->snapshots->last_path,
	     DURATION_TEXT(writing->result.duration_ns), BYTES_TEXT(writing->result.bytes));
	describe_omissions(&writing->result);
}

static bool write_capture(struct snapshots *snapshots, const struct capture *capture,
			  int64_t marker)
{
	const struct kutap_status *status = kutap_recorder_status(snapshots->recorder);
	struct writing writing = {
		.snapshots = snapshots,
		.capture = *capture,
		.marker = marker,
		.expected_bytes =
			NAME_BYTES + MIN(ring_bytes(status), status->events * EVENT_BYTES),
		.result.size = sizeof(writing.result),
	};

	snapshots_run_job(snapshots, write_and_log, &writing);
	if (writing.capture.error.code) {
		snapshots->failed++;
		snapshots->last_error = writing.capture.error;
		return false;
	}
	snapshots->written++;
	snapshots->last_result = writing.result;
	snapshots->last_unix_s = time(NULL);
	if (snapshots->plan->on_snapshot)
		run_program(snapshots);
	return true;
}

bool snapshots_take(struct snapshots *snapshots)
{
	struct capture capture = { 0 };

	kutap_recorder_capture(snapshots->recorder, NULL, &capture.snapshot, &capture.error);
	return write_capture(snapshots, &capture, REQUESTED);
}

static void log_firing(void *context)
{
	const struct waiting_firing *waiting = context;
	const struct kutap_firing *firing = &waiting->firing;

	if (firing->dur_ns)
		note("'%s' fired on %s/%u, at %s%s", firing->rule, waiting->thread_name,
		     firing->tid, DURATION_TEXT(firing->dur_ns),
		     firing->unfinished ? " and counting" : "");
	else
		note("'%s' fired on %s/%u", firing->rule, waiting->thread_name, firing->tid);
}

/* In a job, because the log may be on the disk that has stalled. */
static void log_firings(struct snapshots *snapshots)
{
	for (size_t i = 0; i < snapshots->waiting_count; i++) {
		if (!snapshots->waiting[i].is_logged)
			snapshots_run_job(snapshots, log_firing, &snapshots->waiting[i]);
		snapshots->waiting[i].is_logged = true;
	}
}

int64_t snapshots_catch_up(struct snapshots *snapshots, int64_t now_ns)
{
	struct waiting_firing *first = snapshots->waiting;

	capture_firings(snapshots);
	/* Not those that fire from here on, or a storm would keep requests waiting for ever. */
	now_ns = MAX(now_ns, monotonic_ns());
	snapshots->is_ending = now_ns == NEVER;
	log_firings(snapshots);
	while (snapshots->waiting_count && first->due_ns <= now_ns) {
		struct waiting_firing due;

		capture_firings(snapshots);
		log_firings(snapshots);
		due = *first;
		memmove(first, first + 1, --snapshots->waiting_count * sizeof(*first));
		write_capture(snapshots, &due.capture,
			      is_about_marks(due.firing.rule) ? (int64_t)due.firing.uid
							      : NO_MARKER);
	}
	if (!snapshots->waiting_count)
		return NEVER;
	return snapshots->waiting[snapshots->waiting_count - 1].is_logged ? first->due_ns : 0;
}

void snapshots_reap(struct snapshots *snapshots, bool wait)
{
	for (struct child *child = snapshots->programs; child < snapshots->programs + MAX_PROGRAMS;
	     child++) {
		if (!child->pid)
			continue;
		if (wait)
			child_end(child, 0);
		/* One that outlasts the wait has used it up for all. */
		if (!child_reap(child))
			wait = false;
		else if (child->status)
			warning("%s ended with status %d", snapshots->plan->on_snapshot,
				child->status);
	}
}

// SPDX-License-Identifier: MIT
#include "snapshots.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "../output.h"
#include "base/error.h"
#include "service.h"

/* The default --max-size leaves room for at least this many of the largest snapshots. */
#define DEFAULT_FULL_SNAPSHOTS 8
/* For guessing a snapshot's size before taking it. */
#define NAME_BYTES (256 << 10)
#define EVENT_BYTES 64

static void print_warning(const char *text, void *context)
{
	warning("%s", text);
}

/* Returns an exit status. */
static int open_folder(struct snapshots *snapshots)
{
	struct kutap_error error;

	if (!kutap_folder_open(snapshots->plan->path, &snapshots->folder_options,
			       &snapshots->folder, &error))
		return STATUS_OK;
	return fail_or_misuse(&error);
}

int snapshots_open(struct snapshots *snapshots, const struct plan *plan, const sigset_t *child_mask)
{
	*snapshots = (struct snapshots){ .plan = plan, .child_mask = child_mask };
	snapshots->folder_options = (struct kutap_folder_options){
		.size = sizeof(snapshots->folder_options),
		.max_snapshots = plan->max_snapshots,
		.max_bytes = plan->max_bytes,
		.triggers = plan->options.triggers,
		.trigger_count = plan->options.trigger_count,
		.on_note = print_warning,
		.flags = (invoking_user() == NO_USER ? 0 : KUTAP_FOLDER_SET_UID) |
			 (plan->group == NO_GROUP ? 0 : KUTAP_FOLDER_SET_GID),
		.uid = invoking_user(),
		.gid = plan->group,
	};
	if (plan->on_snapshot && !is_runnable(plan->on_snapshot))
		return fail("--on-snapshot: '%s' is no program that can be run; it takes neither "
			    "arguments nor shell syntax, so put those in a script",
			    plan->on_snapshot);
	return is_flight_recorder(plan) ? open_folder(snapshots) : STATUS_OK;
}

static uint64_t ring_bytes(const struct kutap_status *status)
{
	return status->buffer_bytes * MAX(status->cpu_count, sysconf(_SC_NPROCESSORS_ONLN));
}

void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder)
{
	uint64_t largest_bytes = ring_bytes(kutap_recorder_status(recorder));

	snapshots->recorder = recorder;
	if (!snapshots->plan->has_max_bytes || !is_flight_recorder(snapshots->plan))
		snapshots->folder_options.max_bytes =
			MAX(DEFAULT_MAX_BYTES, DEFAULT_FULL_SNAPSHOTS * largest_bytes);
	if (!snapshots->folder)
		return;
	kutap_folder_set_options(snapshots->folder, &snapshots->folder_options, NULL);
	if (kutap_folder_status(snapshots->folder)->max_snapshot_bytes < largest_bytes)
		warning("a snapshot of full rings takes %s, for which --max-size leaves no room: "
			"raise that, or lower --buffer",
			BYTES_TEXT(largest_bytes));
}

static int open_folder_late(struct snapshots *snapshots, struct kutap_error *error)
{
	if (snapshots->folder)
		return 0;
	if (!output_is_file(snapshots->plan->path))
		return kt_fail(error, -EINVAL, "snapshots go beside -o, and that is no file");
	return open_folder(snapshots) ? kt_fail(error, -EIO, "its folder cannot be used") : 0;
}

static void run_program(struct snapshots *snapshots)
{
	char *words[] = { (char *)snapshots->plan->on_snapshot,
			  (char *)kutap_folder_status(snapshots->folder)->last_path, NULL };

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
static bool is_own_thread(const struct kutap_firing *firing)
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
		.due_ns = kt_monotonic_ns() + snapshots->plan->after_ns,
	};
	snprintf(waiting->thread_name, sizeof(waiting->thread_name), "%s", firing->thread_name);
}

/* Collects firings, and captures those that are due. Returns when the next is. */
static int64_t capture_firings(struct snapshots *snapshots)
{
	const struct kutap_firing *firing;

	while (!snapshots->is_ending && (firing = kutap_recorder_next_firing(snapshots->recorder)))
		if (!is_own_thread(firing))
			add_firing(snapshots, firing);
	for (size_t i = 0; i < snapshots->waiting_count; i++) {
		struct waiting_firing *waiting = &snapshots->waiting[i];
		struct capture *capture = &waiting->capture;

		if (capture->snapshot || capture->error.code)
			continue;
		if (waiting->due_ns > kt_monotonic_ns() && !snapshots->is_ending)
			return waiting->due_ns;
		waiting->firing.thread_name = waiting->thread_name;
		kutap_recorder_capture(snapshots->recorder, &waiting->firing, &capture->snapshot,
				       &capture->error);
	}
	return NEVER;
}

struct worker {
	void (*job)(void *context);
	void *context;
	int fd; /* readable once the job is done */
};

static void *work(void *context)
{
	const struct worker *worker = context;

	worker->job(worker->context);
	eventfd_write(worker->fd, 1);
	return NULL;
}

void snapshots_run_job(struct snapshots *snapshots, void (*job)(void *context), void *context)
{
	struct worker worker = { job, context, eventfd(0, EFD_CLOEXEC) };
	struct pollfd watched[] = { { kutap_recorder_fd(snapshots->recorder), POLLIN },
				    { worker.fd, POLLIN } };
	struct kutap_error error;
	pthread_t thread;

	if (worker.fd < 0 || pthread_create(&thread, NULL, work, &worker)) {
		if (worker.fd >= 0)
			close(worker.fd);
		job(context);
		return;
	}
	while (!watched[1].revents)
		if (poll_until(watched, ARRAY_SIZE(watched), capture_firings(snapshots)) > 0 &&
		    watched[0].revents && kutap_recorder_dispatch(snapshots->recorder, &error))
			watched[0].fd = -1;
	pthread_join(thread, NULL);
	close(worker.fd);
	if (watched[0].fd < 0)
		warning("%s", error.message);
}

struct write_job {
	struct snapshots *snapshots;
	struct capture capture;
	struct kutap_folder_add_options options;
	struct kutap_snapshot_result result;
};

static int write_file(int fd, void *context, struct kutap_error *error)
{
	struct write_job *job = context;

	return kutap_snapshot_write(job->capture.snapshot, fd, &job->result, error);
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
	struct write_job *job = context;
	struct capture *capture = &job->capture;
	struct snapshots *snapshots = job->snapshots;
	int err = capture->snapshot ? open_folder_late(snapshots, &capture->error)
				    : capture->error.code;

	if (!err)
		err = kutap_folder_add(snapshots->folder, &job->options, write_file, job,
				       &capture->error);
	kutap_snapshot_close(capture->snapshot);
	capture->error.code = err;
	if (err) {
		fail("no snapshot was written: %s", capture->error.message);
		return;
	}
	note("wrote %s: the last %s, in %s", kutap_folder_status(snapshots->folder)->last_path,
	     DURATION_TEXT(job->result.duration_ns), BYTES_TEXT(job->result.bytes));
	describe_omissions(&job->result);
}

static bool write_capture(struct snapshots *snapshots, const struct capture *capture,
			  const struct kutap_firing *firing)
{
	const struct kutap_status *status = kutap_recorder_status(snapshots->recorder);
	struct write_job job = {
		.snapshots = snapshots,
		.capture = *capture,
		.options.size = sizeof(job.options),
		.options.firing = firing,
		.options.expected_bytes =
			NAME_BYTES + MIN(ring_bytes(status), status->events * EVENT_BYTES),
		.result.size = sizeof(job.result),
	};

	snapshots_run_job(snapshots, write_and_log, &job);
	if (job.capture.error.code) {
		snapshots->failed++;
		snapshots->last_error = job.capture.error;
		return false;
	}
	snapshots->written++;
	snapshots->last_result = job.result;
	snapshots->last_unix_s = time(NULL);
	if (snapshots->plan->on_snapshot)
		run_program(snapshots);
	return true;
}

bool snapshots_take(struct snapshots *snapshots)
{
	struct capture capture = { 0 };

	kutap_recorder_capture(snapshots->recorder, NULL, &capture.snapshot, &capture.error);
	return write_capture(snapshots, &capture, NULL);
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

int64_t snapshots_write_due(struct snapshots *snapshots, int64_t now_ns)
{
	struct waiting_firing *first = snapshots->waiting;

	capture_firings(snapshots);
	/* Later firings wait for the next call, or a storm would starve requests. */
	now_ns = MAX(now_ns, kt_monotonic_ns());
	snapshots->is_ending = now_ns == NEVER;
	log_firings(snapshots);
	while (snapshots->waiting_count && first->due_ns <= now_ns) {
		struct waiting_firing due;

		capture_firings(snapshots);
		log_firings(snapshots);
		due = *first;
		memmove(first, first + 1, --snapshots->waiting_count * sizeof(*first));
		write_capture(snapshots, &due.capture, &due.firing);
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
		/* After one has timed out, the others are not waited for. */
		if (!child_reap(child))
			wait = false;
		else if (child->status)
			warning("%s ended with status %d", snapshots->plan->on_snapshot,
				child->status);
	}
}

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
/* After an unfinished firing the snapshot waits this long, at most, so as to hold the whole stall. */
#define MAX_END_WAIT_NS (2 * NS_PER_S)
#define RING_CHECK_PERIOD_NS (100 * NS_PER_MS)
/* For the replies to the other requests that the same cause held up. */
#define MIN_REQUEST_AFTER_NS (100 * NS_PER_MS)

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
	return reports_open(&snapshots->reports, plan->report_format, child_mask)
		       ?: is_flight_recorder(plan) ? open_folder(snapshots)
						   : STATUS_OK;
}

static uint64_t ring_bytes(const struct kutap_status *status)
{
	return status->buffer_bytes * MAX(status->cpu_count, sysconf(_SC_NPROCESSORS_ONLN));
}

void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder,
		      struct latency *latency)
{
	uint64_t largest_bytes = ring_bytes(kutap_recorder_status(recorder));

	snapshots->recorder = recorder;
	snapshots->latency = latency;
	snapshots->reports_stall_ends = kutap_recorder_status(recorder)->reports_stall_ends;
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

static void run_program(struct snapshots *snapshots, const char *path)
{
	char *words[] = { (char *)snapshots->plan->on_snapshot, (char *)path, NULL };

	if (!words[0])
		return;
	snapshots_reap(snapshots, false);
	for (size_t i = 0; i < MAX_PROGRAMS; i++) {
		if (!snapshots->programs[i].pid) {
			child_start(&snapshots->programs[i], words, snapshots->child_mask,
				    STDERR_FILENO);
			return;
		}
	}
	warning("not running %s on %s, because %d earlier runs have not ended", words[0], words[1],
		MAX_PROGRAMS);
}

/* Writing a snapshot can be slow, and must not cause the next. An older module reports even us. */
static bool is_own_thread(const struct snapshots *snapshots, const struct kutap_firing *firing)
{
	return reports_caused(&snapshots->reports, firing) ||
	       (firing->pid == (uint32_t)getpid() &&
		strcmp(firing->thread_name, program_invocation_short_name) == 0);
}

static int64_t after_ns(const struct snapshots *snapshots, const struct kutap_firing *firing)
{
	return MAX(snapshots->plan->after_ns,
		   firing->kind == KUTAP_TRIGGER_REQUEST ? MIN_REQUEST_AFTER_NS : 0);
}

static bool is_captured(const struct waiting_firing *waiting)
{
	return waiting->capture.snapshot || waiting->capture.error.code;
}

static void add_firing(struct snapshots *snapshots, const struct kutap_firing *firing)
{
	bool will_end = firing->unfinished && snapshots->reports_stall_ends;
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
		.due_ns = kt_monotonic_ns() + after_ns(snapshots, firing),
		.end_deadline_ns = will_end ? kt_monotonic_ns() + MAX_END_WAIT_NS : 0,
	};
	snprintf(waiting->thread_name, sizeof(waiting->thread_name), "%s", firing->thread_name);
	firing_log_add(&snapshots->log, firing, will_end);
}

static void end_stall(struct snapshots *snapshots, const struct kutap_firing *end)
{
	firing_log_end(&snapshots->log, end);
	for (size_t i = 0; i < snapshots->waiting_count; i++) {
		struct waiting_firing *waiting = &snapshots->waiting[i];

		if (is_captured(waiting) || !is_same_stall(&waiting->firing, end))
			continue;
		waiting->firing.total_ns = end->total_ns;
		if (kt_monotonic_ns() < waiting->end_deadline_ns)
			waiting->due_ns = kt_monotonic_ns() + after_ns(snapshots, end);
		waiting->end_deadline_ns = 0;
	}
}

/* The stall's start matters more than its end, so the wait uses up only half of a ring. */
static bool awaits_end(const struct snapshots *snapshots, const struct waiting_firing *waiting)
{
	const struct kutap_status *status;

	if (kt_monotonic_ns() >= waiting->end_deadline_ns)
		return false;
	status = kutap_recorder_status(snapshots->recorder);
	return status->duration_ns - waiting->firing.start_ns + RING_CHECK_PERIOD_NS +
		       after_ns(snapshots, &waiting->firing) <
	       status->ring_span_ns / 2;
}

/* Collects firings, and captures those that are due. Returns when the next is. */
static int64_t capture_firings(struct snapshots *snapshots)
{
	struct kutap_recorder *recorder = snapshots->recorder;
	const struct kutap_firing *firing;
	int64_t next_ns = NEVER;

	while (!snapshots->is_ending && (firing = kutap_recorder_next_firing(recorder)))
		if (!is_own_thread(snapshots, firing))
			add_firing(snapshots, firing);
	while ((firing = kutap_recorder_next_stall_end(recorder)))
		end_stall(snapshots, firing);
	for (size_t i = 0; i < snapshots->waiting_count; i++) {
		struct waiting_firing *waiting = &snapshots->waiting[i];
		struct capture *capture = &waiting->capture;
		int64_t now_ns = kt_monotonic_ns();

		if (is_captured(waiting))
			continue;
		if (waiting->due_ns <= now_ns && awaits_end(snapshots, waiting))
			waiting->due_ns = now_ns + RING_CHECK_PERIOD_NS;
		if (waiting->due_ns > now_ns && !snapshots->is_ending) {
			next_ns = MIN(next_ns, waiting->due_ns);
			continue;
		}
		waiting->firing.thread_name = waiting->thread_name;
		kutap_recorder_capture(recorder, &waiting->firing, &capture->snapshot,
				       &capture->error);
	}
	return next_ns;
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
	while (!watched[1].revents) {
		if (poll_until(watched, ARRAY_SIZE(watched), capture_firings(snapshots)) <= 0 ||
		    !watched[0].revents)
			continue;
		if (kutap_recorder_dispatch(snapshots->recorder, &error))
			watched[0].fd = -1;
		else
			latency_update(snapshots->latency, snapshots->recorder);
	}
	pthread_join(thread, NULL);
	close(worker.fd);
	if (watched[0].fd < 0)
		warning("%s", error.message);
}

static void store_report(void *context)
{
	struct snapshots *snapshots = context;

	reports_store(&snapshots->reports, snapshots->folder);
}

/* The program runs only now, so that it can send the report on. */
void snapshots_finish_report(struct snapshots *snapshots)
{
	const char *path;

	while ((path = reports_next_done(&snapshots->reports))) {
		if (snapshots->recorder)
			snapshots_run_job(snapshots, store_report, snapshots);
		else
			store_report(snapshots);
		run_program(snapshots, path);
		reports_advance(&snapshots->reports);
	}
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
	const char *path;

	snapshots_run_job(snapshots, write_and_log, &job);
	if (job.capture.error.code) {
		snapshots->failed++;
		snapshots->last_error = job.capture.error;
		return false;
	}
	snapshots->written++;
	snapshots->last_result = job.result;
	snapshots->last_unix_s = time(NULL);
	path = kutap_folder_status(snapshots->folder)->last_path;
	if (!firing || !reports_add(&snapshots->reports, path))
		run_program(snapshots, path);
	snapshots_finish_report(snapshots);
	return true;
}

bool snapshots_take(struct snapshots *snapshots)
{
	struct capture capture = { 0 };

	kutap_recorder_capture(snapshots->recorder, NULL, &capture.snapshot, &capture.error);
	return write_capture(snapshots, &capture, NULL);
}

/* In a job, because the log may be on the disk that has stalled. */
static void log_firings(struct snapshots *snapshots)
{
	struct logged_firing news;

	for (size_t i = 0; i < FIRING_LOG_ENTRIES && firing_log_take_news(&snapshots->log, &news);
	     i++)
		snapshots_run_job(snapshots, firing_print_news, &news);
}

/* The firing whose snapshot is due first, or NULL. */
static struct waiting_firing *first_due(struct snapshots *snapshots)
{
	struct waiting_firing *first = NULL;

	for (size_t i = 0; i < snapshots->waiting_count; i++)
		if (!first || snapshots->waiting[i].due_ns < first->due_ns)
			first = &snapshots->waiting[i];
	return first;
}

int64_t snapshots_write_due(struct snapshots *snapshots, int64_t now_ns)
{
	struct waiting_firing *first;

	capture_firings(snapshots);
	/* Later firings wait for the next call, or a storm would starve requests. */
	now_ns = MAX(now_ns, kt_monotonic_ns());
	snapshots->is_ending = now_ns == NEVER;
	for (;;) {
		struct waiting_firing due;

		capture_firings(snapshots);
		log_firings(snapshots);
		first = first_due(snapshots);
		if (!first || first->due_ns > now_ns || !is_captured(first))
			break;
		due = *first;
		snapshots->waiting_count--;
		memmove(first, first + 1,
			(snapshots->waiting + snapshots->waiting_count - first) * sizeof(*first));
		write_capture(snapshots, &due.capture, &due.firing);
	}
	if (firing_log_has_news(&snapshots->log))
		return 0;
	return first ? first->due_ns : NEVER;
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

// SPDX-License-Identifier: MIT
/* Runs one recording, from its start to its summary. */
#include "run.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define METRICS_PERIOD_NS (15 * NS_PER_S)
#define METRICS_RETRY_NS (300 * NS_PER_S)
#define LAST_FIRING_TIMEOUT_MS 250

enum stop_reason {
	NOT_ENDED,
	ENDED_BY_SIGNAL, /* including SIGCHLD from the command */
	ENDED_BY_TIME,
	ENDED_BY_CONTROL,
	ENDED_BY_FAILURE,
};

enum {
	WATCH_RECORDER,
	WATCH_SIGNALS,
	WATCH_CONTROL,
	WATCH_SERVICE,
	WATCH_COUNT = WATCH_SERVICE + SERVICE_FDS,
};

int poll_until(struct pollfd *watched, size_t count, int64_t time_ns)
{
	int64_t left_ns = MAX(time_ns - kt_monotonic_ns(), 0);
	struct timespec timeout = { left_ns / NS_PER_S, left_ns % NS_PER_S };

	return ppoll(watched, count, time_ns == NEVER ? NULL : &timeout, NULL);
}

static int64_t later(int64_t time_ns, int64_t by_ns)
{
	return by_ns > NEVER - time_ns ? NEVER : time_ns + by_ns;
}

/* A SIGUSR2 that comes while the recorder is still opening must not kill it. */
static void block_snapshot_signal(struct run *run)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	sigprocmask(SIG_BLOCK, &set, &run->old_mask);
}

/* SIGPIPE and SIGXFSZ are blocked only so that a write fails instead. */
static int catch_signals(struct run *run)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGUSR2, SIGPIPE, SIGXFSZ };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
		struct sigaction action;

		/* As under nohup. */
		if (caught[i] == SIGHUP && !sigaction(SIGHUP, NULL, &action) &&
		    action.sa_handler == SIG_IGN)
			continue;
		sigaddset(&set, caught[i]);
	}
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, NULL);
	run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC);
	return run->signal_fd < 0 ? fail("cannot wait for signals: %s", strerror(errno))
				  : STATUS_OK;
}

static int open_stream(struct run *run)
{
	const struct plan *plan = run->plan;
	struct kutap_error error;
	int status = pipe_open_output(&run->output, plan);

	if (status)
		return status;
	if (plan->group != NO_GROUP && !run->output.direct &&
	    (fchown(run->output.fd, -1, plan->group) || fchmod(run->output.fd, 0640)))
		return fail("cannot give %s to the --group: %s", plan->path, strerror(errno));
	if (kutap_recorder_stream(run->recorder, run->output.fd, plan->max_bytes, &error))
		return fail_or_misuse(&error);
	return STATUS_OK;
}

static void warn_of_triggers(const struct run *run)
{
	const char *lines = kutap_recorder_status(run->recorder)->trigger_warnings;

	for (; lines && *lines; lines = strchr(lines, '\n') + 1)
		warning("%.*s", (int)strcspn(lines, "\n"), lines);
}

static void announce(const struct run *run)
{
	const struct plan *plan = run->plan;
	const char *path =
		is_flight_recorder(plan) ? kutap_folder_status(run->snapshots.folder)->path : "/";

	if (plan->delay_ns == NEVER)
		note("disabled until 'enable' comes through --control");
	else if (is_flight_recorder(plan))
		note("recording in memory; 'kutap snapshot', or SIGUSR2 to process %d, writes a "
		     "snapshot to %s/",
		     getpid(), path[1] ? path : "");
	else if (!plan->command && !plan->duration_ns)
		note("recording to %s; stop with Ctrl-C", run->output.name);
}

static int start(struct run *run)
{
	const struct plan *plan = run->plan;
	int64_t now_ns;

	warn_of_triggers(run);
	snapshots_attach(&run->snapshots, run->recorder, &run->latency);
	if (!plan->delay_ns && !enable(run))
		return STATUS_FAILURE;
	now_ns = kt_monotonic_ns();
	run->enable_at_ns = plan->delay_ns ? later(now_ns, plan->delay_ns) : NEVER;
	run->end_at_ns = later(run->enable_at_ns == NEVER ? now_ns : run->enable_at_ns,
			       plan->duration_ns ?: NEVER);
	run->metrics_at_ns = plan->metrics_path ? now_ns : NEVER;
	if (is_flight_recorder(plan))
		service_listen(&run->service, plan->group);
	announce(run);
	if (plan->command)
		return child_start(&run->child, plan->command, &run->old_mask,
				   plan->json || output_is_stdout(plan->path) ? STDERR_FILENO
									      : STDOUT_FILENO);
	return STATUS_OK;
}

/* Returns whether it ends the recording. */
static bool handle_signal(struct run *run)
{
	struct signalfd_siginfo signal;

	if (read(run->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	if (signal.ssi_signo == SIGCHLD) {
		snapshots_reap(&run->snapshots, false);
		snapshots_finish_report(&run->snapshots);
		return run->child.pid && child_reap(&run->child);
	}
	if (signal.ssi_signo == SIGUSR2 && run->recorder)
		take_snapshot(run);
	if (signal.ssi_signo == SIGUSR2 || signal.ssi_signo == SIGPIPE ||
	    signal.ssi_signo == SIGXFSZ)
		return false;
	/* What a terminal sends has reached the command already. */
	run->signal_for_child = signal.ssi_code == SI_KERNEL ? 0 : signal.ssi_signo;
	return true;
}

static void serve(struct run *run, const struct pollfd *watched)
{
	char request[REQUEST_BYTES];
	int fd = service_next(&run->service, watched, request);
	struct answer answer;

	if (fd < 0)
		return;
	answer_request(run, request, &answer);
	service_answer(fd, &answer);
}

static void sleep_until(const struct run *run, int64_t time_ns, struct pollfd watched[WATCH_COUNT])
{
	watched[WATCH_RECORDER] = (struct pollfd){ kutap_recorder_fd(run->recorder), POLLIN };
	watched[WATCH_SIGNALS] = (struct pollfd){ run->signal_fd, POLLIN };
	watched[WATCH_CONTROL] = (struct pollfd){ run->control.fd, POLLIN };
	service_watch(&run->service, watched + WATCH_SERVICE);
	poll_until(watched, WATCH_COUNT, run->control.has_backlog ? 0 : time_ns);
}

/* Returns whether the metrics were due, and so written. */
static bool update_metrics(struct run *run)
{
	uint64_t attempts = run->snapshots.written + run->snapshots.failed;

	if (!run->plan->metrics_path ||
	    (attempts == run->attempts_in_metrics && kt_monotonic_ns() < run->metrics_at_ns))
		return false;
	run->attempts_in_metrics = attempts;
	run->metrics_at_ns = write_metrics(run) ? METRICS_RETRY_NS : METRICS_PERIOD_NS;
	run->metrics_at_ns += kt_monotonic_ns();
	return true;
}

/* Waits for something to be due, and does it. */
static enum stop_reason poll_once(struct run *run)
{
	int64_t due_ns = snapshots_write_due(&run->snapshots, kt_monotonic_ns());
	struct pollfd watched[WATCH_COUNT];

	latency_update(&run->latency, run->recorder);
	/* A trigger may fire while the metrics are written. */
	if (update_metrics(run))
		due_ns = 0;
	due_ns = MIN(MIN(due_ns, run->metrics_at_ns), MIN(run->enable_at_ns, run->end_at_ns));
	sleep_until(run, due_ns, watched);
	/* Finishing a stream reports the same failure, or the status says which limit it was. */
	if (watched[WATCH_RECORDER].revents &&
	    kutap_recorder_dispatch(run->recorder, &run->failure))
		return ENDED_BY_FAILURE;
	if ((watched[WATCH_CONTROL].revents || run->control.has_backlog) && handle_control(run))
		return ENDED_BY_CONTROL;
	if (watched[WATCH_SIGNALS].revents && handle_signal(run))
		return ENDED_BY_SIGNAL;
	serve(run, watched + WATCH_SERVICE);
	if (kt_monotonic_ns() >= run->enable_at_ns && !enable(run))
		return ENDED_BY_FAILURE;
	return kt_monotonic_ns() >= run->end_at_ns ? ENDED_BY_TIME : NOT_ENDED;
}

/* A command may ask for a snapshot just before it exits, and SIGCHLD is then read first. */
static void handle_last_requests(struct run *run, enum stop_reason reason)
{
	sigset_t pending;

	if (!sigpending(&pending) && sigismember(&pending, SIGUSR2))
		take_snapshot(run);
	if (reason != ENDED_BY_SIGNAL || !run->plan->command || run->child.pid)
		return;
	for (size_t i = 0; i < sizeof(run->control.bytes); i++)
		if (handle_control(run) || !run->control.has_backlog)
			break;
}

/* Through tracefs, what happened just before the stop fires at the recorder's next tick. */
static void find_last_firings(struct run *run)
{
	bool is_late = kutap_recorder_status(run->recorder)->source == KUTAP_SOURCE_TRACEFS;

	if (kutap_recorder_stop(run->recorder, &run->failure))
		return;
	poll(&(struct pollfd){ kutap_recorder_fd(run->recorder), POLLIN }, 1,
	     is_late ? LAST_FIRING_TIMEOUT_MS : 0);
	kutap_recorder_dispatch(run->recorder, &run->failure);
}

static int finish_flight_recorder(struct run *run)
{
	struct kutap_error error;

	if (!run->failure.code && run->plan->options.trigger_count)
		find_last_firings(run);
	/* A firing that is still waiting is captured now, with --after cut short. */
	snapshots_write_due(&run->snapshots, NEVER);
	if (run->failure.code)
		return fail_with(&run->failure);
	if (kutap_recorder_finish(run->recorder, &error))
		return fail_with(&error);
	latency_update(&run->latency, run->recorder);
	return summarize(run);
}

static int stop_at_recorded_span(const struct kutap_span *span, void *context)
{
	return span->kind != KUTAP_SPAN_UNRECORDED;
}

/* Where the file cannot be read now, for want of memory say, it may well hold something. */
static bool is_empty_trace(const char *path)
{
	struct kutap_cursor *cursor = NULL;
	struct kutap_trace *trace;
	int result = kutap_trace_open(path, &trace, NULL)
		?: kutap_cursor_open(trace, NULL, &cursor, NULL)
		?: kutap_cursor_visit(cursor, NULL, stop_at_recorded_span, NULL, NULL);

	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	return !result || result == -EBADMSG;
}

static int report_unfinished_file(struct output *output, const struct kutap_error *error)
{
	const char *path = output_keep_temp(output);

	if (!path)
		return fail("%s; %s was deleted during the recording", error->message,
			    output->name);
	if (!is_empty_trace(path))
		return fail("%s; what was recorded until then is in %s", error->message, path);
	output_discard(output);
	return fail("%s, so nothing could be saved%s", error->message,
		    kt_write_advice(-error->code));
}

static int finish_stream(struct run *run)
{
	struct kutap_error error;

	if (!ensure_start(run)) {
		output_discard(&run->output);
		return STATUS_FAILURE;
	}
	if (run->output.direct ? !pipe_finish(run->recorder, run->output.fd, &error)
			       : !kutap_recorder_finish(run->recorder, &error))
		return output_commit(&run->output) ?: summarize(run);
	return run->output.direct ? fail_with(&error)
				  : report_unfinished_file(&run->output, &error);
}

/* Another signal gives up the reports that are left. */
static void await_reports(struct run *run)
{
	struct signalfd_siginfo signal;

	snapshots_finish_report(&run->snapshots);
	if (run->snapshots.reports.count)
		note("waiting for the last reports; interrupt to give them up");
	while (run->snapshots.reports.count &&
	       read(run->signal_fd, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM ||
		    signal.ssi_signo == SIGHUP)
			reports_cancel(&run->snapshots.reports);
		snapshots_finish_report(&run->snapshots);
	}
}

static int finish(struct run *run, enum stop_reason reason)
{
	int status;

	handle_last_requests(run, reason);
	service_close(&run->service);
	status = is_flight_recorder(run->plan) ? finish_flight_recorder(run) : finish_stream(run);
	run->has_ended = true;
	if (run->plan->metrics_path)
		write_metrics(run);
	if (reason == ENDED_BY_CONTROL)
		control_acknowledge(&run->control);
	if (reason == ENDED_BY_FAILURE && !run->has_started)
		status = STATUS_FAILURE;
	latency_close(&run->latency);
	kutap_recorder_close(run->recorder);
	run->recorder = run->snapshots.recorder = NULL;
	await_reports(run);
	snapshots_reap(&run->snapshots, true);
	return status;
}

static int record(struct run *run)
{
	int status = (is_flight_recorder(run->plan) ? STATUS_OK : open_stream(run))
		?: catch_signals(run)
		?: start(run);
	enum stop_reason reason;

	if (status) {
		output_discard(&run->output);
		return status;
	}
	while (!(reason = poll_once(run)))
		;
	status = finish(run, reason);

	if ((reason == ENDED_BY_TIME || reason == ENDED_BY_CONTROL) && !child_reap(&run->child)) {
		child_end(&run->child, SIGTERM);
		return status;
	}
	/* The command is the user's work, and is not ended because the recording had to. */
	if (reason == ENDED_BY_FAILURE)
		while (!child_reap(&run->child) && !handle_signal(run))
			;
	child_end(&run->child, run->signal_for_child);
	return status ?: run->child.status;
}

int run_recording(const struct plan *plan)
{
	struct run run = { .plan = plan, .output.fd = -1, .signal_fd = -1 };
	int status;

	block_snapshot_signal(&run);
	service_init(&run.service);
	latency_init(&run.latency, plan);
	/* Control comes first, or an fd:N that is not open could be taken for one of ours. */
	status = control_open(&run.control, plan->control)
		?: (control_uses(&run.control, plan->path) ? misuse("--control and -o need different FIFOs") : STATUS_OK)
		?: snapshots_open(&run.snapshots, plan, &run.old_mask)
		?: (plan->metrics_path ? check_metrics_path(&run) : STATUS_OK)
		?: open_recorder(&plan->options, &run.recorder)
		?: record(&run);
	service_close(&run.service);
	latency_close(&run.latency);
	kutap_recorder_close(run.recorder);
	kutap_folder_close(run.snapshots.folder);
	return status;
}

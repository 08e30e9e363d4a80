// SPDX-License-Identifier: MIT
/* Runs one recording to a file, from its start to its summary. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../json.h"
#include "../message.h"
#include "../output.h"
#include "../text.h"
#include "record.h"

#define NS_PER_S 1000000000

enum ending {
	ENDED_BY_SIGNAL, /* the command's end included */
	ENDED_BY_TIME,
	ENDED_BY_FAILURE,
};

struct run {
	const struct plan *plan;
	struct kutap_recorder *recorder;
	struct output output;
	struct child child;
	sigset_t old_mask;
	int signal_fd;
	int timer_fd;
	int signal_for_child; /* to pass on once the file is whole, or 0 */
};

/* SIGPIPE and SIGXFSZ are blocked only so that a write fails instead. */
static int catch_signals(struct run *run)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < sizeof(caught) / sizeof(*caught); i++) {
		struct sigaction action;

		/* As under nohup. */
		if (caught[i] == SIGHUP && !sigaction(SIGHUP, NULL, &action) &&
		    action.sa_handler == SIG_IGN)
			continue;
		sigaddset(&set, caught[i]);
	}
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, &run->old_mask);
	run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC);
	run->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (run->signal_fd < 0 || run->timer_fd < 0)
		return fail("cannot wait for signals: %s", strerror(errno));
	return STATUS_OK;
}

static bool is_listed(const char *list, const char *name)
{
	for (; list && *list; list += strcspn(list, ", "), list += strspn(list, ", "))
		if (strcspn(list, ", ") == strlen(name) && strncmp(list, name, strlen(name)) == 0)
			return true;
	return false;
}

static void report_missing_hooks(const char *missing)
{
	if (is_listed(missing, "ipc") || is_listed(missing, "llc"))
		warning("this machine has no PMU with the counters for ipc or llc; a virtual machine "
			"needs its hypervisor to pass one through");
	if (*missing)
		warning("recording without these hooks, which cannot be had here: %s", missing);
}

static int start(struct run *run)
{
	const struct plan *plan = run->plan;
	struct itimerspec timer = {
		.it_value = { plan->duration_ns / NS_PER_S, plan->duration_ns % NS_PER_S },
	};
	struct kutap_error error;

	if (kutap_recorder_stream(run->recorder, run->output.fd, plan->max_bytes, &error))
		return error.code == -EINVAL ? misuse("%s", error.message) : fail_with(&error);
	if (kutap_recorder_start(run->recorder, &error))
		return fail_with(&error);
	timerfd_settime(run->timer_fd, 0, &timer, NULL);
	report_missing_hooks(kutap_recorder_status(run->recorder)->missing_hooks);
	if (plan->command)
		return child_start(&run->child, plan->command, &run->old_mask,
				   plan->json || run->output.fd == STDOUT_FILENO);
	if (!plan->duration_ns)
		note("recording to %s; stop with Ctrl-C", run->output.name);
	return STATUS_OK;
}

/* Returns whether it ends the recording. */
static bool take_signal(struct run *run)
{
	struct signalfd_siginfo signal;

	if (read(run->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	if (signal.ssi_signo == SIGCHLD)
		return run->child.pid && child_reap(&run->child);
	if (signal.ssi_signo == SIGPIPE || signal.ssi_signo == SIGXFSZ)
		return false;
	/* What a terminal sends has reached the command already. */
	run->signal_for_child = signal.ssi_code == SI_KERNEL ? 0 : signal.ssi_signo;
	return true;
}

static enum ending wait_for_end(struct run *run)
{
	struct pollfd watched[] = {
		{ kutap_recorder_fd(run->recorder), POLLIN },
		{ run->signal_fd, POLLIN },
		{ run->timer_fd, POLLIN },
	};

	for (;;) {
		if (poll(watched, 3, -1) < 0)
			continue;
		if (watched[1].revents && take_signal(run))
			return ENDED_BY_SIGNAL;
		if (watched[2].revents)
			return ENDED_BY_TIME;
		/* Finishing reports the same failure, or else the status says which limit it was. */
		if (watched[0].revents && kutap_recorder_dispatch(run->recorder, NULL))
			return ENDED_BY_FAILURE;
	}
}

static void print_json_summary(const struct run *run, const struct kutap_recorder_status *status)
{
	struct json *json = &(struct json){ 0 };

	json_begin_object(json, NULL);
	json_string(json, "path", run->plan->path);
	json_string(json, "source", kutap_source_name(status->source));
	json_uint(json, "cpus", status->cpu_count);
	json_int(json, "duration_ns", status->duration_ns);
	json_uint(json, "events", status->events);
	json_uint(json, "lost_events", status->lost_events);
	json_uint(json, "file_bytes", status->written_bytes);
	json_end_object(json);
}

static int summarize(const struct run *run)
{
	const struct kutap_recorder_status *status = kutap_recorder_status(run->recorder);

	note("wrote %s: %s events, %s, %s lost, in %s on %u CPU%s", run->output.name,
	     COUNT_TEXT(status->events), BYTES_TEXT(status->written_bytes),
	     COUNT_TEXT(status->lost_events), DURATION_TEXT(status->duration_ns), status->cpu_count,
	     status->cpu_count == 1 ? "" : "s");
	if (status->lost_events)
		warning("events were lost; 'kutap info' says where. Try a --buffer above %s, or a "
			"faster disk",
			BYTES_TEXT(status->buffer_bytes));
	if (status->clock_unstable)
		warning("the clock became unstable, so times may be wrong: record again");
	if (run->plan->json)
		print_json_summary(run, status);
	if (status->limit == -EFBIG)
		warning("stopped early, at the --max-size of %s", BYTES_TEXT(run->plan->max_bytes));
	if (status->limit == -ENOSPC)
		return fail("stopped early, because the disk is nearly full: make room, or give -o "
			    "a path on another");
	return STATUS_OK;
}

static int finish(struct run *run)
{
	struct kutap_error error;

	if (!kutap_recorder_finish(run->recorder, &error))
		return output_commit(&run->output) ?: summarize(run);
	if (run->output.direct)
		return fail_with(&error);
	return fail("%s; what was recorded until then is in %s", error.message,
		    output_keep_draft(&run->output));
}

static int record(struct run *run)
{
	int status = start(run);
	enum ending ending;

	if (status) {
		output_discard(&run->output);
		return status;
	}
	ending = wait_for_end(run);
	status = finish(run);
	kutap_recorder_close(run->recorder);
	run->recorder = NULL;

	if (ending == ENDED_BY_TIME && !child_reap(&run->child)) {
		child_end(&run->child, SIGTERM);
		return status;
	}
	/* The command is the user's work, and is not ended because the recording had to. */
	if (ending == ENDED_BY_FAILURE)
		while (!child_reap(&run->child) && !take_signal(run))
			;
	child_end(&run->child, run->signal_for_child);
	return status ?: run->child.status;
}

int run_recording(const struct plan *plan)
{
	struct run run = { .plan = plan, .signal_fd = -1, .timer_fd = -1 };
	int status = open_recorder(&plan->options, &run.recorder)
		?: output_open_growing(&run.output, plan->path, 0600)
		?: catch_signals(&run)
		?: record(&run);

	kutap_recorder_close(run.recorder);
	return status;
}

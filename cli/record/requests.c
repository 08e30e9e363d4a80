// SPDX-License-Identifier: MIT
/* What a running recorder can be asked to do, whichever way the request comes. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "run.h"

#define MAX_WARNINGS_A_MINUTE 20

static void report_missing_hooks(const char *missing)
{
	if (is_listed(missing, "ipc") || is_listed(missing, "llc"))
		warning("this machine has no PMU with the counters for ipc or llc; a virtual machine "
			"needs its hypervisor to pass one through");
	if (*missing)
		warning("recording without these hooks, which cannot be had here: %s", missing);
}

static bool call(struct run *run, int (*change)(struct kutap_recorder *, struct kutap_error *))
{
	struct kutap_error error;

	if (!change(run->recorder, &error))
		return true;
	fail_with(&error);
	return false;
}

bool enable(struct run *run)
{
	run->enable_at_ns = NEVER;
	if (!call(run, kutap_recorder_start))
		return false;
	if (!run->has_started)
		report_missing_hooks(kutap_recorder_status(run->recorder)->missing_hooks);
	run->has_started = true;
	return true;
}

static bool disable(struct run *run)
{
	run->enable_at_ns = NEVER;
	/* A stream that has reached its limit makes this fail, and has stopped all the same. */
	return call(run, kutap_recorder_stop) || !kutap_recorder_status(run->recorder)->running;
}

bool ensure_start(struct run *run)
{
	if (run->has_started)
		return true;
	warning("the recording was never enabled, so the trace is empty");
	run->has_started = call(run, kutap_recorder_start) && call(run, kutap_recorder_stop);
	return run->has_started;
}

bool take_snapshot(struct run *run)
{
	ensure_start(run);
	return snapshots_take(&run->snapshots);
}

static void list_events(const struct run *run)
{
	const struct kutap_recorder_options *options = &run->plan->options;
	const char *hooks = kutap_recorder_status(run->recorder)->hooks;

	for (; *hooks; hooks += strcspn(hooks, ","), hooks += strspn(hooks, ","))
		fprintf(stderr, "%.*s\n", (int)strcspn(hooks, ","), hooks);
	for (size_t i = 0; i < options->tracepoint_count; i++)
		fprintf(stderr, "%s\n", options->tracepoints[i]);
	for (size_t i = 0; i < options->counter_count; i++)
		fprintf(stderr, "%s\n", options->counters[i]);
	if (!run->has_started)
		note("the hooks are known once the recording has been enabled");
}

/* Rate-limited, so that a client cannot flood the log. */
static void warn_of_unknown_command(struct run *run, const char *command)
{
	if (kt_monotonic_ns() >= run->rate_limit_end_ns) {
		run->rate_limit_end_ns = kt_monotonic_ns() + 60 * NS_PER_S;
		run->unknown_warnings = 0;
	}
	if (run->unknown_warnings == MAX_WARNINGS_A_MINUTE)
		return;
	warning("unknown control command '%s': use enable, disable, snapshot, stop, ping or evlist",
		command);
	if (++run->unknown_warnings == MAX_WARNINGS_A_MINUTE)
		warning("further unknown commands go unlogged for up to a minute");
}

static bool switch_recording(struct run *run, const struct control_command *command)
{
	/* Like perf with an event that it does not have: acknowledged, but nothing changes. */
	if (*command->rest) {
		warning("cannot switch '%s' alone: send enable or disable without a name",
			command->rest);
		return true;
	}
	return command->verb == CONTROL_ENABLE ? enable(run) : disable(run);
}

bool handle_control(struct run *run)
{
	struct control_command command;
	bool done = false;

	control_next(&run->control, &command);
	switch (command.verb) {
	case CONTROL_UNKNOWN:
		warn_of_unknown_command(run, command.rest);
		break;
	case CONTROL_ENABLE:
	case CONTROL_DISABLE:
		done = switch_recording(run, &command);
		break;
	case CONTROL_SNAPSHOT:
		done = take_snapshot(run);
		break;
	case CONTROL_EVLIST:
		list_events(run);
		done = true;
		break;
	default:
		done = command.verb == CONTROL_PING;
	}
	if (done)
		control_acknowledge(&run->control);
	return command.verb == CONTROL_STOP;
}

static void answer_status(const struct run *run, struct answer *answer)
{
	const struct kutap_status *status = kutap_recorder_status(run->recorder);
	const struct snapshots *snapshots = &run->snapshots;
	const struct kutap_folder_state *folder = kutap_folder_status(snapshots->folder);
	const struct plan *plan = run->plan;

	answer_number(answer, "pid", getpid());
	answer_text(answer, "source", kutap_source_name(status->source));
	answer_number(answer, "light", !!(plan->options.flags & KUTAP_RECORDER_LIGHT));
	answer_text(answer, "hooks", status->hooks);
	answer_number(answer, "enabled", status->running);
	answer_number(answer, "cpus", status->cpu_count);
	answer_number(answer, "buffer_bytes", status->buffer_bytes);
	answer_number(answer, "duration_ns", status->duration_ns);
	answer_number(answer, "events", status->events);
	answer_number(answer, "lost_events", status->lost_events);
	answer_number(answer, "firings", snapshots->firings);
	answer_number(answer, "suppressed_firings",
		      status->suppressed_firings + snapshots->merged_firings);
	answer_number(answer, "snapshots", snapshots->written);
	answer_number(answer, "failed_snapshots", snapshots->failed);
	answer_text(answer, "folder", folder->path);
	if (snapshots->written)
		answer_text(answer, "last_snapshot", folder->last_path);
	if (snapshots->failed)
		answer_text(answer, "last_failure", snapshots->last_error.message);
	if (plan->control)
		answer_text(answer, "control", plan->control);
	for (size_t i = 0; i < plan->options.trigger_count; i++)
		answer_text(answer, "triggers", plan->options.triggers[i]);
	firing_log_write(&snapshots->log, answer);
}

void answer_request(struct run *run, const char *request, struct answer *answer)
{
	const struct snapshots *snapshots = &run->snapshots;

	answer->bytes = 0;
	if (strcmp(request, REQUEST_STATUS) == 0) {
		answer_status(run, answer);
	} else if (strcmp(request, REQUEST_SNAPSHOT) != 0) {
		answer_text(answer, "error", "the recorder does not know that request: restart it");
	} else if (take_snapshot(run)) {
		answer_text(answer, "path", kutap_folder_status(snapshots->folder)->last_path);
		answer_number(answer, "file_bytes", snapshots->last_result.bytes);
		answer_number(answer, "duration_ns", snapshots->last_result.duration_ns);
		answer_number(answer, "overwritten_bytes",
			      snapshots->last_result.overwritten_bytes);
		answer_number(answer, "left_out_bytes", snapshots->last_result.left_out_bytes);
		answer_number(answer, "lost_events", snapshots->last_result.lost_events);
	} else {
		answer_text(answer, "error", snapshots->last_error.message);
	}
}

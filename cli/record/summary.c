// SPDX-License-Identifier: MIT
/* A recording's figures: at its end for people and scripts, and meanwhile for Prometheus. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run.h"

#define NOTABLE_STACKS 100
#define NOTABLE_STACKS_SHARE 4

static void print_json_summary(const struct run *run, const struct kutap_status *status)
{
	struct json *json = &(struct json){ 0 };

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "path",
		       is_flight_recorder(run->plan) || run->output.direct ? run->plan->path
									   : run->output.name);
	kt_json_string(json, "source", kutap_source_name(status->source));
	kt_json_uint(json, "cpus", status->cpu_count);
	kt_json_int(json, "duration_ns", status->duration_ns);
	kt_json_uint(json, "events", status->events);
	kt_json_uint(json, "lost_events", status->lost_events);
	kt_json_uint(json, "file_bytes", status->written_bytes);
	kt_json_uint(json, "stacks", status->stacks);
	kt_json_uint(json, "skipped_stacks", status->skipped_stacks);
	kt_json_uint(json, "stacks_not_unwound", status->stacks_not_unwound);
	kt_json_uint(json, "snapshots", run->snapshots.written);
	kt_json_uint(json, "failed_snapshots", run->snapshots.failed);
	if (run->plan->options.trigger_count)
		firing_log_add_json(&run->snapshots.log, json, "last_firings");
	kt_json_end_object(json);
}

/* A busy machine always has a few that are skipped, and the longest waits are not among them. */
static bool is_notable(uint64_t count, uint64_t total)
{
	return count >= NOTABLE_STACKS && count >= total / NOTABLE_STACKS_SHARE;
}

static void describe_stacks(const struct kutap_status *status)
{
	uint64_t total = status->stacks + status->skipped_stacks;

	if (!status->limit && is_notable(status->skipped_stacks, total))
		note("%s of %s call stacks were skipped to bound the cost, the shortest waits first; a higher --stack-wait takes fewer",
		     COUNT_TEXT(status->skipped_stacks), COUNT_TEXT(total));
	if (status->stack_limit)
		warning("%s", status->stack_limit);
	else if (is_notable(status->stacks_not_unwound, status->stacks))
		note("%s of %s call stacks lack user code, for want of time or of their programs' files",
		     COUNT_TEXT(status->stacks_not_unwound), COUNT_TEXT(status->stacks));
}

static void describe_stream(const struct run *run, const struct kutap_status *status)
{
	note("wrote %s: %s events, %s, %s lost, in %s on %u CPU%s", run->output.name,
	     COUNT_TEXT(status->events), BYTES_TEXT(status->written_bytes),
	     COUNT_TEXT(status->lost_events), DURATION_TEXT(status->duration_ns), status->cpu_count,
	     status->cpu_count == 1 ? "" : "s");
	if (status->lost_events)
		warning("events were lost; 'kutap info' says where. Try a --buffer above %s, or a "
			"faster disk",
			BYTES_TEXT(status->buffer_bytes));
	describe_stacks(status);
}

int summarize(const struct run *run)
{
	const struct kutap_status *status = kutap_recorder_status(run->recorder);

	if (is_flight_recorder(run->plan))
		note("stopped after %s; snapshots: %s written, %s failed",
		     DURATION_TEXT(status->duration_ns), COUNT_TEXT(run->snapshots.written),
		     COUNT_TEXT(run->snapshots.failed));
	else
		describe_stream(run, status);
	if (status->clock_unstable)
		warning("the clock became unstable, so times may be wrong: record again");
	if (run->plan->json)
		print_json_summary(run, status);
	if (status->limit == -EFBIG)
		warning("stopped early, at the --max-size of %s", BYTES_TEXT(run->plan->max_bytes));
	if (status->limit == -ENOSPC)
		return fail("stopped early, because the disk is nearly full: make room, or give -o "
			    "a path on another");
	if (run->failure.code && !status->limit)
		return fail("stopped early: %s", run->failure.message);
	return STATUS_OK;
}

/* Opening a FIFO would hold the recorder up. */
static int open_metrics(struct output *output, const char *path)
{
	if (output_is_file(path))
		return output_open(output, path, 0644);
	fail("--metrics needs a regular file, which %s is not", path);
	return STATUS_FAILURE;
}

int check_metrics_path(struct run *run)
{
	const char *path = run->plan->metrics_path;
	char folder[PATH_MAX];
	struct output output;
	int status = open_metrics(&output, path);

	if (status)
		return status;
	output_discard(&output);
	/* The working folder may be removed and made again too. */
	if (*path == '/' || !getcwd(folder, sizeof(folder)) ||
	    snprintf(run->metrics_path, PATH_MAX, "%s/%s", folder, path) >= PATH_MAX)
		snprintf(run->metrics_path, PATH_MAX, "%s", path);
	return STATUS_OK;
}

struct metrics_job {
	struct run *run;
	char *text;
	size_t bytes;
	int status;
};

/* A missing folder is reported once, and is no failure, so that the next attempt comes soon. */
static bool metrics_folder_is_missing(struct run *run)
{
	char path[PATH_MAX];
	bool was_missing = run->metrics_folder_is_missing;

	memcpy(path, run->metrics_path, sizeof(path));
	run->metrics_folder_is_missing = access(dirname(path), F_OK) && errno == ENOENT;
	if (run->metrics_folder_is_missing && !was_missing)
		warning("%s is not written until its folder is back", run->metrics_path);
	return run->metrics_folder_is_missing;
}

static void save_metrics(void *context)
{
	struct metrics_job *job = context;
	struct output output;

	if (metrics_folder_is_missing(job->run))
		return;
	job->status = open_metrics(&output, job->run->metrics_path);
	if (job->status)
		return;
	/* The exporter is another user, whatever our umask. */
	fchmod(output.fd, 0644);
	job->status = output_write(&output, job->text, job->bytes);
	if (job->status)
		output_discard(&output);
	else
		job->status = output_commit(&output);
}

int write_metrics(struct run *run)
{
	const struct kutap_status *status = kutap_recorder_status(run->recorder);
	const struct snapshots *snapshots = &run->snapshots;
	const struct {
		const char *name;
		const char *help;
		uint64_t value;
	} metrics[] = {
		{ "enabled", "Whether events are being recorded", status->running },
		{ "events_total", "Events recorded", status->events },
		{ "lost_events_total", "Events that could not be recorded", status->lost_events },
		{ "snapshots_total", "Snapshots written", snapshots->written },
		{ "failed_snapshots_total", "Snapshots that could not be written or kept",
		  snapshots->failed },
		{ "reports_total", "Reports written beside snapshots", snapshots->reports.written },
		{ "failed_reports_total", "Reports that could not be made or kept",
		  snapshots->reports.failed },
		{ "firings_total", "Firings of triggers", snapshots->firings },
		{ "suppressed_firings_total", "Firings ignored during a cool-down or an aftermath",
		  status->suppressed_firings + snapshots->merged_firings },
		{ "last_snapshot_timestamp_seconds", "When the last snapshot was written, or 0",
		  snapshots->last_unix_s },
	};
	struct metrics_job job = { .run = run };
	FILE *out = check_allocation(open_memstream(&job.text, &job.bytes));

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		const char *name = metrics[i].name;

		fprintf(out, "# HELP kutap_%s %s.\n# TYPE kutap_%s %s\nkutap_%s %" PRIu64 "\n",
			name, metrics[i].help, name, strstr(name, "_total") ? "counter" : "gauge",
			name, metrics[i].value);
	}
	if (run->latency.is_wanted)
		series_print(&run->latency.series, out, run->has_ended ? NEVER : kt_monotonic_ns());
	if (fclose(out))
		job.status = fail("cannot write the metrics: out of memory");
	else if (is_flight_recorder(run->plan))
		snapshots_run_job(&run->snapshots, save_metrics, &job);
	else
		save_metrics(&job);
	free(job.text);
	return job.status;
}

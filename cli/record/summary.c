// SPDX-License-Identifier: MIT
/* A recording's figures: at its end for people and scripts, and meanwhile for Prometheus. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "../command.h"
#include "../json.h"
#include "../text.h"
#include "run.h"

static void print_json_summary(const struct run *run, const struct kutap_status *status)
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
	json_uint(json, "snapshots", run->snapshots.written);
	json_uint(json, "failed_snapshots", run->snapshots.failed);
	json_end_object(json);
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
}

int summarize(const struct run *run)
{
	const struct kutap_status *status = kutap_recorder_status(run->recorder);

	if (is_flight(run->plan))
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

int check_metrics_path(const char *path)
{
	struct output output;
	int status = open_metrics(&output, path);

	if (!status)
		output_discard(&output);
	return status;
}

int write_metrics(const struct run *run)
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
		{ "firings_total", "Firings of triggers", snapshots->firings },
		{ "suppressed_firings_total", "Firings ignored during a cool-down or an aftermath",
		  status->suppressed_firings + snapshots->merged_firings },
		{ "last_snapshot_timestamp_seconds", "When the last snapshot was written, or 0",
		  snapshots->last_unix_s },
	};
	struct output output;
	char text[4096];
	size_t bytes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		const char *name = metrics[i].name;

		bytes += snprintf(text + bytes, sizeof(text) - bytes,
				  "# HELP kutap_%s %s.\n# TYPE kutap_%s %s\nkutap_%s %" PRIu64 "\n",
				  name, metrics[i].help, name,
				  strstr(name, "_total") ? "counter" : "gauge", name,
				  metrics[i].value);
	}
	if (open_metrics(&output, run->plan->metrics_path))
		return STATUS_FAILURE;
	/* The exporter is another user, whatever our umask. */
	fchmod(output.fd, 0644);
	if (!output_write(&output, text, bytes))
		return output_commit(&output);
	output_discard(&output);
	return STATUS_FAILURE;
}

// SPDX-License-Identifier: MIT
/* Where the intervals come from, and the snapshots of a live recording. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "../output.h"
#include "../progress.h"
#include "../record/record.h"
#include "top.h"

int source_open_file(struct source *source, struct arguments *arguments, bool as_one_interval)
{
	const struct input *input = input_open(arguments);
	struct kutap_error error;

	progress_yield_to(STDOUT_FILENO);
	source->options.selection = &input->selection;
	if (as_one_interval)
		source->options.interval_ns = input->selection.to_ns + 1;
	if (kutap_monitor_open(input->trace, &source->options, &source->monitor, &error))
		return fail("%s: %s", input->name, error.message);
	return STATUS_OK;
}

/* Only a trace can tell whether the selected CPUs exist. */
static int select_live(struct source *source, const struct selectors *selectors)
{
	struct kutap_error error;
	struct kutap_trace *trace;
	int status;

	if (!selectors_given(selectors))
		return STATUS_OK;
	if (kutap_recorder_open_trace(source->recorder, &trace, &error))
		return fail_with(&error);
	status = selectors_resolve(selectors, trace, &source->selection);
	source->options.selection = &source->selection;
	kutap_trace_close(trace);
	return status;
}

int source_open_live(struct source *source, const struct kutap_recorder_options *options,
		     const struct selectors *selectors)
{
	int status = open_recorder_to_fit(options, &source->recorder);
	struct kutap_error error;

	if (!status && kutap_recorder_start(source->recorder, &error))
		status = fail_with(&error);
	status = status ?: select_live(source, selectors);
	if (!status &&
	    kutap_monitor_open_live(source->recorder, &source->options, &source->monitor, &error))
		status = fail_with(&error);
	return status;
}

int source_close(struct source *source)
{
	const char *outcome = source_finish_saving(source, true);

	if (outcome)
		note("%s", outcome);
	kutap_monitor_close(source->monitor);
	kutap_recorder_close(source->recorder);
	return source->failure.code ? fail_with(&source->failure) : STATUS_OK;
}

struct kutap_summary *source_next(struct source *source)
{
	struct kutap_summary *summary = NULL;
	struct kutap_error error;
	int result;

	if (source->has_ended)
		return NULL;
	result = source->recorder ? kutap_recorder_dispatch(source->recorder, &error) : 0;
	result = result ?: kutap_monitor_read(source->monitor, &summary, &error);
	if (result < 0 && result != -EAGAIN)
		source->failure = error;
	source->has_ended = !result || source->failure.code ||
			    (summary && source->duration_ns &&
			     summary->start_ns + summary->dur_ns >= source->duration_ns);
	return summary;
}

int source_fd(const struct source *source)
{
	return source->recorder ? kutap_recorder_fd(source->recorder) : -1;
}

static int write_snapshot(int fd, void *snapshot, struct kutap_error *error)
{
	return kutap_snapshot_write(snapshot, fd, NULL, error);
}

static void *save(void *context)
{
	struct source *source = context;
	struct saving *saving = &source->saving;
	struct kutap_folder_options options = {
		.size = sizeof(options),
		.flags = invoking_user() == NO_USER ? 0 : KUTAP_FOLDER_SET_UID,
		.uid = invoking_user(),
	};
	struct kutap_folder *folder;
	struct kutap_error error;

	if (kutap_folder_open(source->snapshot_path, &options, &folder, &error) ||
	    kutap_folder_add(folder, NULL, write_snapshot, saving->snapshot, &error))
		format_phrase(saving->outcome, "No snapshot was saved: %s", error.message);
	else
		format_phrase(saving->outcome, "Saved %s in %s",
			      basename(kutap_folder_status(folder)->last_path),
			      kutap_folder_status(folder)->path);
	kutap_folder_close(folder);
	saving->is_done = true;
	return NULL;
}

/* Another thread writes it, since the disk may be the very thing that has stalled. */
const char *source_save(struct source *source)
{
	struct saving *saving = &source->saving;
	struct kutap_error error;
	int number;

	if (!source->recorder)
		return "This is a file already; 'kutap trim' saves a part of it.";
	if (saving->snapshot)
		return "The last snapshot is still being saved.";
	if (kutap_recorder_capture(source->recorder, NULL, &saving->snapshot, &error))
		return format_phrase(saving->outcome, "No snapshot was saved: %s", error.message);
	saving->is_done = false;
	number = pthread_create(&saving->thread, NULL, save, source);
	if (!number)
		return "Saving a snapshot...";
	kutap_snapshot_close(saving->snapshot);
	saving->snapshot = NULL;
	return format_phrase(saving->outcome, "No snapshot was saved: %s", strerror(number));
}

const char *source_finish_saving(struct source *source, bool wait)
{
	struct saving *saving = &source->saving;

	if (!saving->snapshot || (!wait && !saving->is_done))
		return NULL;
	pthread_join(saving->thread, NULL);
	kutap_snapshot_close(saving->snapshot);
	saving->snapshot = NULL;
	return saving->outcome;
}

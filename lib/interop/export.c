// SPDX-License-Identifier: MIT
#include "interop/export.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/count.h"
#include "base/error.h"

#define LINE_BYTES 1024
#define ALL_TABLES (KUTAP_BIT(KUTAP_ROWS_STACKS + 1) - 1)

static int (*const writers[])(struct kt_export *export) = {
	[KUTAP_EXPORT_CSV] = kt_export_csv,
	[KUTAP_EXPORT_PERFETTO] = kt_export_perfetto,
	[KUTAP_EXPORT_KUTRACE] = kt_export_kutrace,
	[KUTAP_EXPORT_KUTRACE_JSON] = kt_export_kutrace_json,
	[KUTAP_EXPORT_REQUESTS_CSV] = kt_export_csv,
	[KUTAP_EXPORT_WAITS_CSV] = kt_export_csv,
	[KUTAP_EXPORT_PPROF] = kt_export_pprof,
	[KUTAP_EXPORT_FOLDED] = kt_export_folded,
	[KUTAP_EXPORT_THREADS_CSV] = kt_export_csv,
	[KUTAP_EXPORT_CALLS_CSV] = kt_export_csv,
	[KUTAP_EXPORT_CAUSES_CSV] = kt_export_csv,
	[KUTAP_EXPORT_RESOURCES_CSV] = kt_export_csv,
	[KUTAP_EXPORT_SAMPLES_CSV] = kt_export_csv,
	[KUTAP_EXPORT_STACKS_CSV] = kt_export_csv,
};

int kt_window_init(struct kt_selection *selection, const struct kutap_trace *trace,
		   const struct kutap_selection *given, struct kutap_error *error)
{
	int err = kt_selection_init(selection, trace, given, error);

	selection->to_ns = MIN(selection->to_ns, trace->info.duration_ns);
	if (!err && selection->from_ns >= selection->to_ns)
		return kt_fail(error, -EINVAL, "the window is empty: the trace lasts %s",
			       DURATION_TEXT(trace->info.duration_ns));
	return err;
}

static void flush(struct kt_export *export)
{
	if (!export->failure.code && kt_write_all(export->fd, export->buffer, export->buffered))
		(void)kt_fail_errno(&export->failure, "cannot write the export");
	export->buffered = 0;
}

void kt_export_write(struct kt_export *export, const void *data, size_t bytes)
{
	while (bytes) {
		size_t part = MIN(bytes, sizeof(export->buffer) - export->buffered);

		memcpy(export->buffer + export->buffered, data, part);
		export->buffered += part;
		data = (const char *)data + part;
		bytes -= part;
		if (export->buffered == sizeof(export->buffer))
			flush(export);
	}
}

void kt_export_print(struct kt_export *export, const char *format, ...)
{
	char line[LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	kt_export_write(export, line, strlen(line));
}

void kt_export_note(const struct kt_export *export, const char *format, ...)
{
	char text[LINE_BYTES];
	va_list args;

	if (!export->options.on_note || export->failure.code)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	export->options.on_note(text, export->options.context);
}

int kt_export_pass(struct kt_export *export, struct kt_pass *pass)
{
	pass->filter = export->options.selection;
	if (pass->on_wait && !(pass->resources = kt_resources_new()))
		(void)kt_no_memory(&export->failure);
	if (!export->failure.code)
		kt_pass_run(pass, export->trace, &export->failure);
	kt_pass_close(pass);
	kt_resources_free(pass->resources);
	return export->failure.code;
}

int kt_export_requests(struct kt_export *export, kutap_request_fn *on_request, void *context)
{
	struct kutap_request_options options = { sizeof(options), export->options.selection };

	if (!export->failure.code)
		kutap_requests_visit(export->trace, &options, on_request, context,
				     &export->failure);
	return export->failure.code;
}

struct kutap_profile *kt_export_profile(struct kt_export *export, uint64_t kinds)
{
	struct kutap_profile_options options = {
		.size = sizeof(options),
		.selection = export->options.selection,
		.request_id = export->options.request_id,
		.flags = export->options.profile_flags,
		.kind = kinds == KUTAP_BIT(KUTAP_PROFILE_CPU)	 ? KUTAP_PROFILE_CPU
			: kinds == KUTAP_BIT(KUTAP_PROFILE_WAIT) ? KUTAP_PROFILE_WAIT
								 : KUTAP_PROFILE_WALL,
	};
	struct kutap_profile *profile;

	if (!kutap_profile_open(export->trace, &options, &profile, &export->failure) &&
	    !kutap_trace_stack_info(export->trace))
		kt_export_note(export, "the trace has no call stacks, so the profile shows only "
				       "threads and the calls that they waited in");
	return profile;
}

bool kt_export_number(struct kt_export *export, struct kt_numbering *numbering, uint64_t key,
		      int *number)
{
	size_t known = numbering->table.count;

	*number = kt_number(numbering, key, &export->failure);
	*number = MAX(*number, 0);
	return numbering->table.count > known;
}

static int count_loss(const struct kutap_event *event, void *context)
{
	*(uint64_t *)context += event->value;
	return 0;
}

/* Warns of losses and damage, where the format cannot show them to its readers. */
static void note_omissions(struct kt_export *export)
{
	uint64_t losses = 0;
	struct kt_pass pass = {
		.event_types = KUTAP_BIT(KUTAP_EVENT_LOST),
		.flags = KUTAP_CURSOR_ANY_ORDER,
		.on_event = count_loss,
		.context = &losses,
	};

	if (!export->options.on_note || kt_export_pass(export, &pass))
		return;
	if (losses)
		kt_export_note(export,
			       "%" PRIu64 " events were lost, which this format shows only where "
			       "they left a gap",
			       losses);
	if (export->trace->problem_count)
		kt_export_note(export, "the trace has problems, which this format cannot hold: "
				       "pass on what 'kutap info' says with the file");
}

/* Close it even if this fails. */
static int open_export(struct kutap_trace *trace, const struct kutap_export_options *theirs,
		       struct kt_export **result)
{
	struct kt_export *export = *result = calloc(1, sizeof(*export));
	struct kutap_export_options *options;
	int err;

	if (!export)
		return -ENOMEM;
	export->trace = trace;
	options = &export->options;
	err = kt_struct_import(options, sizeof(*options), theirs, &export->failure);
	if (err)
		return err;
	if (options->format >= ARRAY_SIZE(writers) || options->reserved ||
	    options->profile_kinds >> (KUTAP_PROFILE_WALL + 1))
		return kt_too_new(&export->failure, "format or option");
	return kt_window_init(&export->selection, trace, options->selection, &export->failure);
}

/* Returns `result` if that is not 0, and otherwise the code of any failure. */
static int close_export(struct kt_export *export, int result, struct kutap_error *error)
{
	if (!export)
		return kt_no_memory(error);
	result = result ?: export->failure.code;
	if (result && error)
		*error = export->failure;
	kt_selection_free(&export->selection);
	free(export);
	return result;
}

int kutap_trace_export(struct kutap_trace *trace, const struct kutap_export_options *options,
		       int fd, struct kutap_error *error)
{
	struct kt_export *export;

	if (open_export(trace, options, &export))
		return close_export(export, 0, error);
	export->fd = fd;
	if (!writers[export->options.format](export)) {
		flush(export);
		if (export->options.format != KUTAP_EXPORT_PERFETTO)
			note_omissions(export);
	}
	return close_export(export, 0, error);
}

int kutap_rows_visit(struct kutap_trace *trace, const struct kutap_export_options *options,
		     uint64_t tables, kutap_cells_fn *on_row, void *context,
		     struct kutap_error *error)
{
	struct kt_export *export;
	int result;

	if (tables & ~ALL_TABLES)
		return kt_too_new(error, "table");
	result = open_export(trace, options, &export)
			 ?: kt_export_rows(export, tables ?: ALL_TABLES, on_row, context);
	if (!result)
		note_omissions(export);
	return close_export(export, result, error);
}

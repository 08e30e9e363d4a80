// SPDX-License-Identifier: MIT
#include <kutap/symbolize.h>

#include <sys/stat.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"
#include "decode/copy.h"
#include "format/stack_writer.h"
#include "symbols/symbolizer.h"

/* Debug files can be far larger than what a recorder should read. */
#define PARSE_TIMEOUT_NS (120 * NS_PER_S)
#define PARSE_MEMORY_BYTES (UINT64_C(8) << 30)
#define MAX_PENDING 256

struct symbolize {
	const struct kt_stack_table *table;
	struct kt_symbolizer *symbolizer;
	struct kt_stack_writer *writer;
	const struct kt_stack_location **queue; /* by object, so that one is in memory at a time */
	size_t count, answered;
	struct kutap_symbolize_result result;
	struct kutap_error *error;
	int err;
};

static bool has_name(const struct kt_stack_location *location)
{
	return location->function_count && *location->functions[location->function_count - 1].name;
}

static void take_name(const struct kt_named *named, void *context)
{
	struct symbolize *symbolize = context;
	const struct kt_stack_location *location = symbolize->queue[symbolize->answered++];
	struct kt_stack_function functions[KT_MAX_INLINED];
	bool is_named = *named->functions[named->count - 1].name;
	bool gains_line = named->functions[0].line &&
			  !(location->function_count && location->functions[0].line);

	if (symbolize->err || !is_named || (has_name(location) && !gains_line))
		return;
	for (size_t i = 0; i < named->count; i++) {
		const struct kt_function *function = &named->functions[i];

		functions[i] = (struct kt_stack_function){ function->name, function->source_file,
							   function->line };
	}
	symbolize->result.named += !has_name(location);
	symbolize->result.unnamed -= !has_name(location);
	symbolize->result.located += gains_line;
	symbolize->err =
		kt_stack_writer_name(symbolize->writer, location - symbolize->table->locations, 0,
				     functions, named->count, symbolize->error);
}

static int compare_objects(const void *left, const void *right)
{
	const struct kt_stack_location *a = *(const struct kt_stack_location *const *)left;
	const struct kt_stack_location *b = *(const struct kt_stack_location *const *)right;

	return KT_ASCENDING(a->object, b->object) ?: KT_ASCENDING(a, b);
}

static int queue_locations(struct symbolize *symbolize)
{
	const struct kt_stack_table *table = symbolize->table;

	symbolize->queue = calloc(table->location_count + 1, sizeof(struct kt_stack_location *));
	if (!symbolize->queue)
		return kt_no_memory(symbolize->error);
	for (size_t id = 1; id < table->location_count; id++) {
		const struct kt_stack_location *location = &table->locations[id];
		const struct kt_stack_object *object =
			location->object ? &table->objects[location->object] : NULL;

		if (!object || object->flags)
			continue;
		symbolize->result.frames++;
		symbolize->result.unnamed += !has_name(location);
		if (object->build_id && *object->build_id)
			symbolize->queue[symbolize->count++] = location;
	}
	kt_sort(symbolize->queue, symbolize->count, compare_objects);
	return 0;
}

/* The helper bounds its own time, and debuginfod has limits of its own. */
static int ask_for_names(struct symbolize *symbolize)
{
	struct kt_symbolizer *symbolizer = symbolize->symbolizer;
	struct kt_object *object = NULL;
	int err = 0;

	for (size_t i = 0; i < symbolize->count && !err && !symbolize->err; i++) {
		const struct kt_stack_location *location = symbolize->queue[i];
		const struct kt_stack_object *stored = &symbolize->table->objects[location->object];
		struct kt_object_source source = { KT_OBJECT_STORED, .path = stored->path,
						   .build_id = stored->build_id };

		if (!i || location->object != symbolize->queue[i - 1]->object) {
			kt_object_put(symbolizer, object);
			err = kt_object_get(symbolizer, &source, &object);
		}
		if (!err)
			err = kt_symbolizer_name(symbolizer, object, location->offset, take_name,
						 symbolize);
		kt_symbolizer_wait(symbolizer, MAX_PENDING, INT64_MAX);
	}
	kt_symbolizer_wait(symbolizer, 0, INT64_MAX);
	if (symbolize->err)
		return symbolize->err;
	if (err || kt_symbolizer_failure(symbolizer) == -ENOMEM)
		return kt_no_memory(symbolize->error);
	errno = -kt_symbolizer_failure(symbolizer);
	return errno ? kt_fail_errno(symbolize->error,
				     "cannot run libkutap's helper, kutap-symbols")
		     : 0;
}

static int append_names(struct kt_writer *file, void *context, struct kutap_error *error)
{
	struct symbolize *symbolize = context;
	int err = kt_stack_writer_open(file, &symbolize->writer, error);

	if (!err)
		err = ask_for_names(symbolize) ?: kt_stack_writer_flush(symbolize->writer, error);
	kt_stack_writer_close(symbolize->writer);
	return err;
}

static int open_symbolizer(struct symbolize *symbolize,
			   const struct kutap_symbolize_options *theirs)
{
	struct kutap_error *error = symbolize->error;
	struct kutap_symbolize_options options;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);
	const char *servers = getenv("DEBUGINFOD_URLS");
	struct stat status;

	if (err)
		return err;
	if (options.flags & ~(uint64_t)KUTAP_SYMBOLIZE_DEBUGINFOD)
		return kt_too_new(error, "flag");
	if (options.flags && !(servers && *servers))
		return kt_fail(error, -EINVAL,
			       "no debuginfod server is named; set DEBUGINFOD_URLS");
	if (options.debug_dir && stat(options.debug_dir, &status))
		return kt_fail_errno(error, "cannot read %s", options.debug_dir);
	if (options.debug_dir && !S_ISDIR(status.st_mode))
		return kt_fail(error, -ENOTDIR, "%s is not a folder", options.debug_dir);
	errno = -kt_symbolizer_open(&symbolize->symbolizer,
				    &(struct kt_symbolizer_options){
					    .timeout_ns = PARSE_TIMEOUT_NS,
					    .memory_bytes = PARSE_MEMORY_BYTES,
					    .debug_dir = options.debug_dir,
					    .debuginfod = options.flags,
				    });
	return errno ? kt_fail_errno(error, "cannot prepare to name frames") : 0;
}

int kutap_trace_symbolize(struct kutap_trace *trace, const struct kutap_symbolize_options *options,
			  int fd, struct kutap_symbolize_result *result, struct kutap_error *error)
{
	struct symbolize symbolize = { .table = &trace->stacks, .error = error };
	int err = open_symbolizer(&symbolize, options) ?: kt_stack_table_load(trace, error);

	if (!err)
		err = queue_locations(&symbolize);
	if (!err)
		err = kt_trace_copy(trace, fd, append_names, &symbolize, error);
	kt_symbolizer_close(symbolize.symbolizer);
	free(symbolize.queue);
	return err ?: kt_struct_export(result, &symbolize.result, sizeof(symbolize.result), error);
}

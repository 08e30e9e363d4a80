/* SPDX-License-Identifier: MIT */
#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include <kutap/symbolize.h>

#include "command.h"
#include "output.h"

enum {
	KEY_DEBUG_DIR = FIRST_LONG_KEY,
	KEY_DEBUGINFOD
};

static int write_named(const struct input *input, const struct kutap_symbolize_options *options,
		       const char *path)
{
	struct kutap_symbolize_result result = { .size = sizeof(result) };
	struct kutap_error error;
	struct output output;
	int err;

	if (output_open(&output, path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	err = kutap_trace_symbolize(input->trace, options, output.fd, &result, &error);
	if (output_finish(&output, err, &error))
		return STATUS_FAILURE;
	if (!result.frames)
		note("wrote %s unchanged: it has no frames in programs' files", output.name);
	else
		note("wrote %s: of %" PRIu64 " frames in programs' files, %" PRIu64
		     " gained a name and %" PRIu64 " a source line",
		     output.name, result.frames, result.named, result.located);
	if (result.unnamed)
		note("still without a name: %" PRIu64
		     "; install the debug packages of the recorded "
		     "versions, or name a folder of them with --debug-dir",
		     result.unnamed);
	return STATUS_OK;
}

static int run_symbolize(struct arguments *arguments)
{
	struct kutap_symbolize_options options = { .size = sizeof(options) };
	const char *path = NULL, *source;
	int key;

	while ((key = next_option(arguments))) {
		if (key == 'o')
			path = arguments->value;
		else if (key == KEY_DEBUG_DIR)
			options.debug_dir = arguments->value;
		else
			options.flags |= KUTAP_SYMBOLIZE_DEBUGINFOD;
	}
	source = only_operand(arguments, "the trace file");
	if (options.flags && !dlopen("libdebuginfod.so.1", RTLD_LAZY))
		return fail("--debuginfod needs elfutils' libdebuginfod: %s", dlerror());
	return output_check_copy(path, source)
		       ?: write_named(input_open(arguments), &options, path);
}

static const struct command_option symbolize_options[] = {
	{ "output", 'o', "FILE", "Write here, or with - to standard output" },
	{ "debug-dir", KEY_DEBUG_DIR, "DIR", "Look here first for debug files and programs" },
	{ "debuginfod", KEY_DEBUGINFOD, NULL, "Also ask the servers of $DEBUGINFOD_URLS" },
	{ 0 },
};

static const struct command_example symbolize_examples[] = {
	{ "kutap symbolize trace.kutap -o named.kutap", "Use the installed debug packages." },
	{ "kutap symbolize trace.kutap --debug-dir build -o named.kutap",
	  "Use the unstripped programs of a build." },
	{ 0 },
};

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "Add function names to a trace's call stacks, from debug files",
	.usage = "[OPTION]... FILE -o OUT",
	.description =
		"Copies a .kutap file, adding the function names, inlined functions and source lines "
		"that the recording machine lacked. Only a file with the recorded build id is used. "
		"FILE may be - for standard input. To work in place, give FILE itself as OUT.",
	.options = symbolize_options,
	.examples = symbolize_examples,
	.run = run_symbolize,
};

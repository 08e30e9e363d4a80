/* SPDX-License-Identifier: MIT */
#include <string.h>
#include <unistd.h>

#include <kutap/export.h>

#include "command.h"
#include "export/sqlite.h"
#include "output.h"

enum {
	KEY_FORMAT = FIRST_LONG_KEY,
	KEY_TITLE,
	KEY_KIND,
	KEY_REQUEST,
	KEY_NO_IDLE,
	KEY_TABLES,
};

/* After the library's formats, in formats[]. */
#define FORMAT_SQLITE (KUTAP_EXPORT_STACKS_CSV + 1)

static const char *const formats[] = { "csv",	       "perfetto",   "kutrace",	   "kutrace-json",
				       "requests-csv", "waits-csv",  "pprof",	   "folded",
				       "threads-csv",  "calls-csv",  "causes-csv", "resources-csv",
				       "samples-csv",  "stacks-csv", "sqlite",	   NULL };
static const char *const kinds[] = { "cpu", "wait", "wall", NULL };

static int format_of_path(const char *path)
{
	static const struct {
		const char *suffix;
		int format;
	} suffixes[] = {
		{ ".csv", KUTAP_EXPORT_CSV },
		{ ".pftrace", KUTAP_EXPORT_PERFETTO },
		{ ".perfetto-trace", KUTAP_EXPORT_PERFETTO },
		{ ".trace", KUTAP_EXPORT_KUTRACE },
		{ ".json", KUTAP_EXPORT_KUTRACE_JSON },
		{ ".pprof", KUTAP_EXPORT_PPROF },
		{ ".folded", KUTAP_EXPORT_FOLDED },
		{ ".sqlite", FORMAT_SQLITE },
		{ ".sqlite3", FORMAT_SQLITE },
		{ ".db", FORMAT_SQLITE },
	};
	const char *suffix = strrchr(path, '.');

	for (size_t i = 0; suffix && i < ARRAY_SIZE(suffixes); i++)
		if (strcasecmp(suffix, suffixes[i].suffix) == 0)
			return suffixes[i].format;
	return -1;
}

static void print_note(const char *text, void *context)
{
	note("%s", text);
}

static int run_export(struct arguments *arguments)
{
	struct kutap_export_options options = { .size = sizeof(options), .on_note = print_note };
	const char *path = NULL, *source;
	int key, format = -1;
	const struct input *input;
	struct kutap_error error;
	struct output output;
	uint64_t tables = 0;
	const char *why;
	bool is_profile;

	while ((key = next_option(arguments))) {
		if (key == 'o')
			path = arguments->value;
		else if (key == KEY_FORMAT)
			format = option_choice(arguments, formats);
		else if (key == KEY_KIND)
			options.profile_kinds = KUTAP_BIT(option_choice(arguments, kinds));
		else if (key == KEY_REQUEST)
			options.request_id = option_number(arguments, 1, INT64_MAX);
		else if (key == KEY_TABLES)
			tables |= option_choices(arguments, kutap_export_table_name);
		else if (key == KEY_NO_IDLE)
			options.profile_flags |= KUTAP_PROFILE_WITHOUT_IDLE;
		else
			options.title = arguments->value;
	}
	source = only_operand(arguments, "the trace file");
	if (!path)
		return misuse("missing -o and the file to write, or -o - for standard output");
	if (format < 0)
		format = format_of_path(path);
	if (format < 0)
		return misuse(
			"missing --format: choose from sqlite, csv, requests-csv, causes-csv, perfetto, "
			"pprof, folded, kutrace, kutrace-json and the others in the help");
	if (tables && format != FORMAT_SQLITE)
		return misuse("--tables goes with --format sqlite; for one table as CSV, use a "
			      "format such as causes-csv");
	is_profile = format == KUTAP_EXPORT_PPROF || format == KUTAP_EXPORT_FOLDED;
	if (!is_profile && (options.profile_kinds || options.request_id || options.profile_flags))
		return misuse("--kind, --request and --no-idle go with --format pprof or folded");
	if ((format == KUTAP_EXPORT_PERFETTO || format == KUTAP_EXPORT_KUTRACE ||
	     format == KUTAP_EXPORT_PPROF || format == FORMAT_SQLITE) &&
	    strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return misuse("standard output is a terminal; name a file with -o, or use a pipe");
	if (format == KUTAP_EXPORT_KUTRACE && selectors_name_threads(&arguments->selectors))
		return misuse("a .trace file holds all that its CPUs ran; select by time or CPU, "
			      "or use --format kutrace-json");
	options.format = format == FORMAT_SQLITE ? 0 : format;
	if (output_check_input(path, source))
		return STATUS_MISUSE;
	arguments->selectors.keeps_ports = is_profile;
	input = input_open(arguments);
	options.selection = &input->selection;
	if ((format == FORMAT_SQLITE || format == KUTAP_EXPORT_REQUESTS_CSV ||
	     format == KUTAP_EXPORT_CAUSES_CSV) &&
	    *(why = why_no_requests(input)))
		note("%s has no requests%s", input->name, why);
	if (output_open(&output, path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	if (format == FORMAT_SQLITE)
		return export_sqlite(input->trace, &options, tables, &output);
	return output_finish(&output, kutap_trace_export(input->trace, &options, output.fd, &error),
			     &error);
}

static const struct command_option export_options[] = {
	{ "output", 'o', "FILE", "Write here, or with - to standard output" },
	{ "format", KEY_FORMAT, "FORMAT",
	  "sqlite, csv, perfetto, pprof, folded, kutrace or kutrace-json, which a name that ends in "
	  ".sqlite, .csv, .pftrace, .pprof, .folded, .trace or .json implies; or one table as "
	  "threads-csv, calls-csv, waits-csv, requests-csv, causes-csv, resources-csv, samples-csv "
	  "or stacks-csv" },
	{ "tables", KEY_TABLES, "LIST",
	  "In sqlite, only these of threads, spans, calls, waits, requests, causes, resources, "
	  "samples and stacks" },
	{ "kind", KEY_KIND, "KIND",
	  "The time in pprof or folded: cpu, wait or wall (default: cpu; pprof holds the others too)" },
	{ "request", KEY_REQUEST, "ID", "In pprof or folded, only this request's path" },
	{ "no-idle", KEY_NO_IDLE, NULL,
	  "In pprof or folded, leave out the sleeps of threads that had nothing to do" },
	{ "title", KEY_TITLE, "TEXT", "The title of kutrace-json (default: the host's name)" },
	{ 0 },
};

static const struct command_example export_examples[] = {
	{ "kutap export trace.kutap --format perfetto -o trace.pftrace", "For Perfetto's viewer." },
	{ "kutap export trace.kutap --from 1.2s --to 1.3s --format kutrace-json -o close.json",
	  "A tenth of a second, for KUtrace's viewer." },
	{ "kutap export trace.kutap -o trace.sqlite",
	  "Threads, calls, requests, their causes and more, to query with sqlite3." },
	{ "kutap export trace.kutap --comm nginx --format csv -o -",
	  "One program's spans, for a database or a spreadsheet." },
	{ "kutap export trace.kutap --format requests-csv -o requests.csv",
	  "A row for each request." },
	{ "kutap export trace.kutap --port 8080 --kind wall -o shop.pprof",
	  "The code in which one service's requests spent their time, for 'go tool pprof'." },
	{ 0 },
};

const struct command export_command = {
	.name = "export",
	.summary = "Write a trace for KUtrace's tools, Perfetto, pprof or a database",
	.usage = "[OPTION]... FILE --format FORMAT -o OUT",
	.description =
		"Whatever has to change to fit the format is reported on standard error. Like a "
		"trace, the file can be read only by its owner. FILE may be - for standard input.",
	.options = export_options,
	.examples = export_examples,
	.selects = true,
	.run = run_export,
};

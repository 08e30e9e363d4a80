// SPDX-License-Identifier: MIT
/* A span a row. Loaders go by position, so new columns may only come last. */
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "interop/export.h"

#define COLUMNS                                                                                \
	"host,start_utc,start_unix_ns,start_ns,dur_ns,cpu,tid,pid,thread,process,cgroup,kind," \
	"name,estimated,arg,result,rpc_id,call,waker_tid,waker_in,ipc_milli,llc_misses\n"

struct csv {
	struct kt_export *export;
	time_t second; /* that the text stands for */
	char second_text[32];
};

static void put(struct csv *csv, const char *text)
{
	kt_export_write(csv->export, text, strlen(text));
}

/* Spreadsheets trim spaces and quotes first, and some take the full-width signs too. */
static bool starts_formula(const char *text)
{
	static const char *const signs[] = { "=", "+", "-", "@", "＝", "＋", "－", "＠" };

	text += strspn(text, " \"");
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (*text == *signs[i] && strncmp(text, signs[i], strlen(signs[i])) == 0)
			return true;
	return false;
}

/* Where the list separator is a semicolon, a cell begins after each of those as well. */
static void put_text(struct csv *csv, const char *text)
{
	bool begins_cell = true;

	put(csv, "\"");
	while (text && *text) {
		size_t length = strcspn(text, "\";");
		char special = text[length];

		if (begins_cell && starts_formula(text))
			put(csv, "'");
		kt_export_write(csv->export, text, length + !!special);
		if (special == '"')
			put(csv, "\"");
		begins_cell = special == ';';
		text += length + !!special;
	}
	put(csv, "\",");
}

static void put_digits(struct csv *csv, uint64_t value, int least_digits)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;

	for (; value || end - first < least_digits; value /= 10)
		*--first = '0' + value % 10;
	kt_export_write(csv->export, first, end - first);
}

static void put_unsigned(struct csv *csv, uint64_t value, bool known)
{
	if (known)
		put_digits(csv, value, 1);
	put(csv, ",");
}

static void put_signed(struct csv *csv, int64_t value, bool known)
{
	if (known && value < 0)
		put(csv, "-");
	put_unsigned(csv, value < 0 ? -(uint64_t)value : (uint64_t)value, known);
}

static void put_wall_clock(struct csv *csv, int64_t time_ns)
{
	int64_t unix_ns = MAX(kutap_trace_unix_ns(csv->export->trace, time_ns), 0);
	time_t second = unix_ns / NS_PER_S;
	struct tm parts;

	if (second != csv->second && gmtime_r(&second, &parts))
		strftime(csv->second_text, sizeof(csv->second_text), "%Y-%m-%dT%H:%M:%S.", &parts);
	csv->second = second;
	put(csv, csv->second_text);
	put_digits(csv, unix_ns % NS_PER_S, 9);
	put(csv, "Z,");
	put_signed(csv, unix_ns, true);
}

static int put_span(const struct kutap_span *span, void *context)
{
	struct csv *csv = context;
	const struct kutap_trace *trace = csv->export->trace;
	const struct kutap_thread *thread = span->thread;

	put_text(csv, trace->info.host);
	put_wall_clock(csv, span->start_ns);
	put_signed(csv, span->start_ns, true);
	put_signed(csv, span->dur_ns, true);
	put_unsigned(csv, span->cpu, span->cpu != KUTAP_NO_CPU);
	put_unsigned(csv, thread->tid, true);
	put_unsigned(csv, thread->pid, true);
	put_text(csv, thread->name);
	put_text(csv, thread->process_name);
	put_text(csv, kutap_trace_cgroup_path(trace, thread->cgroup_id));
	put_text(csv, kutap_span_kind_name(span->kind));
	put_text(csv, span->name);
	put_unsigned(csv, !!(span->flags & KUTAP_FLAG_ESTIMATED), true);
	put_unsigned(csv, span->arg, span->flags & KUTAP_FLAG_HAS_ARG);
	put_signed(csv, span->result, span->flags & KUTAP_FLAG_HAS_RESULT);
	put_unsigned(csv, span->rpc_id, span->rpc_id);
	put_text(csv, span->call_name);
	put_unsigned(csv, span->waker ? span->waker->tid : 0, span->waker);
	put_text(csv, span->waker_name);
	put_unsigned(csv, span->ipc_milli, span->flags & KUTAP_FLAG_HAS_IPC);
	if (span->flags & KUTAP_FLAG_HAS_LLC)
		put_digits(csv, span->llc_misses, 1);
	put(csv, "\n");
	return csv->export->failure.code;
}

int kt_export_csv(struct kt_export *export)
{
	struct csv csv = { .export = export, .second = -1 };

	put(&csv, COLUMNS);
	return kt_export_pass(export, &(struct kt_pass){ .on_span = put_span, .context = &csv });
}

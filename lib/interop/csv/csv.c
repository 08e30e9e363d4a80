// SPDX-License-Identifier: MIT
/* A span, request or sleep a row. Loaders go by position, so new columns may only come last. */
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "interop/export.h"

#define TIME_COLUMNS "host,start_utc,start_unix_ns,start_ns,dur_ns,"
#define THREAD_COLUMNS "tid,pid,thread,process,cgroup,"
#define SPAN_COLUMNS                                                                               \
	TIME_COLUMNS "cpu," THREAD_COLUMNS "kind,name,estimated,arg,result,rpc_id,call,waker_tid," \
		     "waker_in,ipc_milli,llc_misses\n"
#define REQUEST_COLUMNS                                                                          \
	TIME_COLUMNS THREAD_COLUMNS                                                              \
		"id,parent_id,side,service,local,peer,peer_pid,queued_ns,"                       \
		"bytes_in,bytes_out,request_sequence,reply_sequence,finished,start_unseen,lost," \
		"overlapped,stream\n"
#define WAIT_COLUMNS                                                                              \
	TIME_COLUMNS THREAD_COLUMNS "reason,resource_kind,resource,device,cgroup_limit,peer_pid," \
				    "blocker_pid,detail,disk,queued_ns\n"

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

static void put_times(struct csv *csv, int64_t start_ns, int64_t dur_ns)
{
	put_text(csv, csv->export->trace->info.host);
	put_wall_clock(csv, start_ns);
	put_signed(csv, start_ns, true);
	put_signed(csv, dur_ns, true);
}

static void put_thread(struct csv *csv, const struct kutap_thread *thread)
{
	if (!thread)
		return put(csv, ",,\"\",\"\",\"\",");
	put_unsigned(csv, thread->tid, true);
	put_unsigned(csv, thread->pid, true);
	put_text(csv, thread->name);
	put_text(csv, thread->process_name);
	put_text(csv, kutap_trace_cgroup_path(csv->export->trace, thread->cgroup_id));
}

static void put_pid(struct csv *csv, const struct kutap_thread *thread)
{
	put_unsigned(csv, thread ? thread->pid : 0, thread);
}

static int end_row(struct csv *csv, uint64_t value, bool known)
{
	if (known)
		put_digits(csv, value, 1);
	put(csv, "\n");
	return csv->export->failure.code;
}

static int put_span(const struct kutap_span *span, void *context)
{
	struct csv *csv = context;

	put_times(csv, span->start_ns, span->dur_ns);
	put_unsigned(csv, span->cpu, span->cpu != KUTAP_NO_CPU);
	put_thread(csv, span->thread);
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
	return end_row(csv, span->llc_misses, span->flags & KUTAP_FLAG_HAS_LLC);
}

static int put_request(const struct kutap_request *request, void *context)
{
	struct csv *csv = context;

	put_times(csv, request->start_ns, request->dur_ns);
	put_thread(csv, request->thread);
	put_unsigned(csv, request->id, true);
	put_unsigned(csv, request->parent_id, request->parent_id);
	put_text(csv, request->side == KUTAP_SIDE_SERVER ? "server" : "client");
	put_text(csv, request->service);
	put_text(csv, request->local);
	put_text(csv, request->peer);
	put_pid(csv, request->peer_thread);
	put_signed(csv, request->queued_ns, true);
	put_unsigned(csv, request->bytes_in, true);
	put_unsigned(csv, request->bytes_out, true);
	put_unsigned(csv, request->request_sequence, request->request_sequence);
	put_unsigned(csv, request->reply_sequence, request->reply_sequence);
	put_unsigned(csv, !(request->flags & KUTAP_REQUEST_UNFINISHED), true);
	put_unsigned(csv, !!(request->flags & KUTAP_REQUEST_START_UNSEEN), true);
	put_unsigned(csv, !!(request->flags & KUTAP_REQUEST_LOST), true);
	put_unsigned(csv, !!(request->flags & KUTAP_REQUEST_OVERLAPPED), true);
	return end_row(csv, !!(request->flags & KUTAP_REQUEST_STREAM), true);
}

static int put_wait(const struct kt_wait *wait, void *context)
{
	static const struct kutap_resource unknown = { .kind = UINT32_MAX };
	const struct kutap_resource *resource = wait->resource ?: &unknown;
	struct csv *csv = context;

	put_times(csv, wait->start_ns, wait->end_ns - wait->start_ns);
	put_thread(csv, wait->thread);
	put_text(csv, kutap_wait_reason_name(wait->reason));
	put_text(csv, kutap_resource_kind_name(resource->kind));
	put_text(csv, resource->name);
	put_text(csv, resource->device);
	put_text(csv, resource->limit);
	put_pid(csv, resource->peer);
	put_pid(csv, wait->blocker);
	put_text(csv, kt_wait_detail_name(wait->detail));
	put_text(csv, wait->device ? wait->device->name : NULL);
	return end_row(csv, wait->queued_ns, kt_wait_has_queue_time(wait));
}

int kt_export_csv(struct kt_export *export)
{
	struct csv csv = { .export = export, .second = -1 };

	put(&csv, SPAN_COLUMNS);
	return kt_export_pass(export, &(struct kt_pass){ .on_span = put_span, .context = &csv });
}

int kt_export_requests_csv(struct kt_export *export)
{
	struct csv csv = { .export = export, .second = -1 };

	put(&csv, REQUEST_COLUMNS);
	return kt_export_requests(export, put_request, &csv);
}

int kt_export_waits_csv(struct kt_export *export)
{
	struct csv csv = { .export = export, .second = -1 };

	put(&csv, WAIT_COLUMNS);
	return kt_export_pass(export, &(struct kt_pass){ .on_wait = put_wait, .context = &csv });
}

// SPDX-License-Identifier: MIT
/* Span JSON, in the one layout that all of upstream's tools read: a row a line, in byte order. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "interop/kutrace/ids.h"
#include "interop/kutrace/row.h"
#include "base/sorter.h"

#define LINE_BYTES 256
#define HEADER_TEXT_BYTES 128

struct json_cpu {
	int64_t sampled_ns; /* these two are 1 + the time, or 0 for never */
	int64_t frequency_ns;
	int32_t mhz;
};

struct json_writer {
	struct kt_export *export;
	struct kt_short_ids ids;
	struct kt_sorter sorter;
	int64_t base_unix_ns;
	int64_t shift_ns; /* from the trace's times to the file's */
	uint32_t side_flags;
	struct kutap_span woken; /* the latest wait for a CPU that a wakeup began */
	struct json_cpu cpus[KT_MAX_CPUS];
	int32_t rpcs[KUTRACE_THREAD_IDS]; /* each thread's current one */
	struct kt_intervals *intervals;
	struct kt_row point; /* the row of the lock or queue event that is being paired */
};

/* KUtrace's viewer spells a wait's letter in Morse code, and has colours for its own. */
static const struct {
	char letter;
	const char *name;
} waits[] = {
	[KUTAP_WAIT_UNKNOWN] = { 'u', "wait_unknown" }, [KUTAP_WAIT_CPU] = { 'c', "wait_cpu" },
	[KUTAP_WAIT_LOCK] = { 'l', "wait_lock" },	[KUTAP_WAIT_DISK] = { 'd', "wait_disk" },
	[KUTAP_WAIT_NETWORK] = { 'n', "wait_net" },	[KUTAP_WAIT_PIPE] = { 'p', "wait_pipe" },
	[KUTAP_WAIT_TIMER] = { 't', "wait_time" },	[KUTAP_WAIT_MEMORY] = { 'm', "wait_mem" },
	[KUTAP_WAIT_CHILD] = { 'w', "wait_child" },	[KUTAP_WAIT_WORK] = { 'k', "wait_task" },
	[KUTAP_WAIT_STOPPED] = { 'z', "wait_stopped" }, [KUTAP_WAIT_LOST] = { 'x', "wait_lost" },
};

static void format_row(const struct kt_row *row, char line[LINE_BYTES])
{
	snprintf(line, LINE_BYTES, "[%3d.%08d, %d.%08d, %d, %d, %d, %d, %d, %d, %d, \"%s\"],\n",
		 (int)(row->start / KT_ROW_TICKS_PER_S), (int)(row->start % KT_ROW_TICKS_PER_S),
		 (int)(row->dur / KT_ROW_TICKS_PER_S), (int)(row->dur % KT_ROW_TICKS_PER_S),
		 row->cpu, row->pid, row->rpc, row->event, row->arg, row->ret, row->ipc, row->name);
}

static int compare_rows(const void *left, const void *right)
{
	const struct kt_row *a = left, *b = right;
	char lines[2][LINE_BYTES];

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->dur != b->dur && MAX(a->dur, b->dur) < 10 * KT_ROW_TICKS_PER_S)
		return a->dur < b->dur ? -1 : 1;
	format_row(a, lines[0]);
	format_row(b, lines[1]);
	return strcmp(lines[0], lines[1]);
}

/* Upstream's tools take a name only up to its first space. */
static void add_row(struct json_writer *writer, struct kt_row row, int64_t start_ns, int64_t end_ns,
		    const char *name)
{
	row.start = (start_ns + writer->shift_ns) / KT_ROW_TICK_NS;
	row.dur = row.dur ?: (end_ns + writer->shift_ns) / KT_ROW_TICK_NS - row.start;
	kt_safe_name(&writer->ids, name, row.name, sizeof(row.name));
	for (char *space = row.name; (space = strchr(space, ' '));)
		*space = '_';
	if (!writer->export->failure.code)
		kt_sorter_add(&writer->sorter, &row, &writer->export->failure);
}

static const char *describe_call(const struct kutap_span *span, struct kt_row *row,
				 char name[LINE_BYTES])
{
	struct kutap_event call = { .type = 2 * (span->kind - KUTAP_SPAN_SYSCALL),
				    .code = span->code,
				    .flags = span->flags };

	row->event = kt_entry_event(kt_event_frame(&call));
	row->arg = span->kind == KUTAP_SPAN_SYSCALL ? (uint16_t)span->arg : 0;
	row->ret = (uint16_t)span->result;
	if (span->kind == KUTAP_SPAN_IRQ && !(span->flags & KUTAP_FLAG_VECTOR)) {
		row->event = KUTAP_ENTRY_IRQ + span->code % KUTRACE_FIRST_SYSTEM_VECTOR;
		row->arg = span->code;
	}
	if (row->event == KUTRACE_OLD_SCHED)
		row->event = kutap_slot_event(KUTAP_SLOT_OTHER);
	if (span->kind != KUTAP_SPAN_SOFTIRQ)
		return span->name;
	row->arg = span->code;
	snprintf(name, LINE_BYTES, "BH:%s",
		 span->code < KUTRACE_SOFTIRQS ? kt_kutrace_softirqs[span->code].short_name
					       : span->name);
	return name;
}

static const char *describe_span(const struct kutap_span *span, struct kt_row *row,
				 char name[LINE_BYTES])
{
	uint32_t reason = span->code < ARRAY_SIZE(waits) ? span->code : KUTAP_WAIT_UNKNOWN;

	switch (span->kind) {
	case KUTAP_SPAN_USER:
	case KUTAP_SPAN_KERNEL:
		row->event = KT_ROW_USER + row->pid;
		snprintf(name, LINE_BYTES, "%s.%u", span->name, span->thread->tid);
		return name;
	case KUTAP_SPAN_SYSCALL ... KUTAP_SPAN_SOFTIRQ:
		return describe_call(span, row, name);
	case KUTAP_SPAN_SCHED:
		row->event = KT_ENTRY_SCHED;
		return "-sched-";
	case KUTAP_SPAN_IDLE:
		row->event = KT_ROW_USER;
		return "-idle-";
	case KUTAP_SPAN_WAIT:
		row->event = KT_ROW_WAIT + waits[reason].letter - 'a';
		return waits[reason].name;
	default:
		return NULL;
	}
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct json_writer *writer = context;
	struct kt_row row = {
		.cpu = span->cpu,
		.pid = kt_short_tid(&writer->ids, span->thread),
		.rpc = kt_short_id(&writer->ids, span->rpc_id),
	};
	char room[LINE_BYTES];
	const char *name = describe_span(span, &row, room);

	if (span->flags & (KUTAP_FLAG_HAS_IPC | KUTAP_FLAG_HAS_LLC)) {
		row.ipc = kt_kutrace_pack_counts(span->ipc_milli, span->llc_misses);
		writer->side_flags |= kutrace_side_flags(span->flags);
	}
	if (name) {
		add_row(writer, row, span->start_ns, span->start_ns + span->dur_ns, name);
	} else if (span->kind == KUTAP_SPAN_LOST) {
		/* Lost time stays blank, as unrecorded time does, and a mark says why. */
		row.event = KUTRACE_MARK_A;
		row.arg = kt_kutrace_pack_label("lost");
		row.dur = 1;
		add_row(writer, row, span->start_ns, 0, "mark_a=lost");
	}
	if (span->kind == KUTAP_SPAN_WAIT && span->code == KUTAP_WAIT_CPU &&
	    span->waker_cpu != KUTAP_NO_CPU)
		writer->woken = *span;
	return writer->export->failure.code;
}

/* A switch follows the wait that it ends, and says where the arc lands. */
static void add_arc(struct json_writer *writer, const struct kutap_event *event)
{
	struct kutap_span *wait = &writer->woken;
	struct kt_row row = { .cpu = wait->waker_cpu,
			      .event = KT_ROW_WAKEUP_ARC,
			      .arg = event->cpu };

	if (!wait->thread || wait->thread->index != event->other->index)
		return;
	row.pid = kt_short_tid(&writer->ids, wait->waker);
	row.ret = kt_short_tid(&writer->ids, wait->thread);
	add_row(writer, row, wait->start_ns, event->time_ns, "-wakeup-");
	wait->thread = NULL;
}

static void end_frequency(struct json_writer *writer, uint32_t id, int64_t time_ns)
{
	struct json_cpu *cpu = &writer->cpus[id];
	struct kt_row row = { .cpu = id, .event = KUTRACE_FREQUENCY_BEFORE, .arg = cpu->mhz };

	if (cpu->frequency_ns && kt_selection_has_cpu(&writer->export->selection, id))
		add_row(writer, row, cpu->frequency_ns - 1, time_ns, "-freq-");
}

static void add_sample(struct json_writer *writer, const struct kutap_event *event,
		       struct kt_row row)
{
	struct json_cpu *cpu = &writer->cpus[event->cpu];
	char name[LINE_BYTES];

	row.event = KUTAP_ENTRY_SAMPLE_USER + !(event->flags & KUTAP_FLAG_USER);
	row.arg = (uint16_t)(event->detail >> 6);
	if (*event->name)
		snprintf(name, sizeof(name), "PC=%s", event->name);
	else
		snprintf(name, sizeof(name), "PC=%012" PRIx64, event->detail);
	add_row(writer, row, cpu->sampled_ns ? cpu->sampled_ns - 1 : event->time_ns, event->time_ns,
		name);
	cpu->sampled_ns = event->time_ns + 1;
}

/* The wait for a lock, the time that it was held, or an item's time in a queue. */
static int add_interval(const struct kt_interval *interval, void *context)
{
	struct json_writer *writer = context;
	bool held = interval->kind == KT_INTERVAL_LOCK_HELD;
	struct kt_row row = writer->point;
	const char *name = interval->name;
	char lock_name[LINE_BYTES];

	if (interval->kind == KT_INTERVAL_QUEUE) {
		row.cpu = row.pid = -1;
		row.rpc = row.ret;
		row.event = KUTRACE_ENQUEUE;
	} else {
		row.cpu = row.rpc = -1;
		row.pid = kt_short_tid(&writer->ids, interval->begin_thread);
		row.event = held ? KT_ROW_LOCK_HELD : KT_ROW_LOCK_WANTED;
		snprintf(lock_name, sizeof(lock_name), "%c%s", held ? '=' : '~', name);
		name = lock_name;
	}
	add_row(writer, row, interval->start_ns, interval->end_ns, name);
	return 0;
}

static void name_point(const struct kutap_event *event, const struct kt_row *row,
		       char name[LINE_BYTES])
{
	static const char *const lock_steps[] = { "try", "acq", "rel" };
	static const char *const transfers[] = { "rx", "tx", "urx", "utx" };
	const char *text = event->name;

	switch (row->event) {
	case KUTAP_ENTRY_WAKEUP:
		text = "runnable";
		__attribute__((fallthrough));
	case KUTRACE_RPC_REQUEST ... KUTRACE_RPC_RESUME:
		snprintf(name, LINE_BYTES, "%s.%d", row->arg ? text : "", row->arg);
		break;
	case KUTRACE_MARK_A:
	case KUTRACE_MARK_NUMBER:
		snprintf(name, LINE_BYTES, "mark_%c=%s", 'a' + row->event - KUTRACE_MARK_A, text);
		break;
	case KUTRACE_LOCK_CONTENDED ... KUTRACE_LOCK_RELEASED:
		snprintf(name, LINE_BYTES, "%s_%s", lock_steps[event->code], text);
		break;
	case KUTRACE_ENQUEUE ... KUTRACE_DEQUEUE:
		snprintf(name, LINE_BYTES, "%s(%d)", event->code ? "deq" : "enq", row->arg);
		break;
	case KUTAP_ENTRY_PACKET_RX ... KUTRACE_MESSAGE_TX:
		snprintf(name, LINE_BYTES, "%s.%04X", transfers[row->event - KUTAP_ENTRY_PACKET_RX],
			 (uint16_t)(event->detail ^ event->detail >> 16));
		break;
	default:
		snprintf(name, LINE_BYTES, "%s",
			 row->event == KUTAP_ENTRY_IPI		? "sendipi"
			 : row->event == KUTAP_ENTRY_IDLE_ENTER ? "mwait"
								: "mon_ex");
	}
}

static void add_point(struct json_writer *writer, const struct kutap_event *event,
		      struct kt_row row)
{
	char name[LINE_BYTES];
	uint32_t arg;

	row.event = kt_point_entry(&writer->ids, event, &arg);
	if (!row.event)
		return;
	row.arg = arg;
	if (event->type == KUTAP_EVENT_RPC)
		writer->rpcs[row.pid] = arg;
	if (event->type == KUTAP_EVENT_QUEUE)
		row.ret = kt_short_id(&writer->ids, event->detail);
	if (event->type == KUTAP_EVENT_LOCK || event->type == KUTAP_EVENT_QUEUE) {
		writer->point = row;
		if (kt_intervals_take(writer->intervals, event))
			(void)kt_no_memory(&writer->export->failure);
	}
	name_point(event, &row, name);
	row.dur = 1;
	add_row(writer, row, event->time_ns, 0, name);
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct json_writer *writer = context;
	uint16_t pid = kt_short_tid(&writer->ids, event->thread);
	struct kt_row row = { .cpu = event->cpu, .pid = pid, .rpc = writer->rpcs[pid] };

	if (event->type == KUTAP_EVENT_SWITCH) {
		add_arc(writer, event);
	} else if (event->type == KUTAP_EVENT_SAMPLE) {
		add_sample(writer, event, row);
	} else if (event->type == KUTAP_EVENT_FREQUENCY && event->code < KT_MAX_CPUS) {
		end_frequency(writer, event->code, event->time_ns);
		writer->cpus[event->code].frequency_ns = event->time_ns + 1;
		writer->cpus[event->code].mhz = event->value / 1000;
	} else if (KUTAP_BIT(event->type) & KT_RESOURCE_EVENTS) {
		writer->ids.left_out_resources = true;
	} else {
		add_point(writer, event, row);
	}
	return writer->export->failure.code;
}

static void print_text(struct json_writer *writer, const char *key, const char *text)
{
	if (*text)
		kt_export_print(writer->export, " \"%s\" : \"%s\",\n", key,
				kt_safe_name(&writer->ids, text, (char[HEADER_TEXT_BYTES]){ 0 },
					     HEADER_TEXT_BYTES));
}

static void print_header(struct json_writer *writer)
{
	struct kt_export *export = writer->export;
	const struct kutap_info *info = &export->trace->info;
	time_t minute = writer->base_unix_ns / NS_PER_S + info->utc_offset_s;
	const char *title = export->options.title ?: info->host;
	char base[32];

	strftime(base, sizeof(base), "%Y-%m-%d_%H:%M:%S", gmtime_r(&minute, &(struct tm){ 0 }));
	kt_export_print(export, "  {\n");
	print_text(writer, "Comment", "V2 with IPC field");
	print_text(writer, "axisLabelX", "Time (sec)");
	print_text(writer, "axisLabelY", "CPU Number");
	print_text(writer, "cpuModelName", info->cpu_model);
	kt_export_print(export, " \"flags\" : %u,\n", writer->side_flags | KUTRACE_VERSION);
	print_text(writer, "hostName", info->host);
	print_text(writer, "kernelVersion", info->kernel);
	/* KUtrace's viewer stores saved views under this id. */
	kt_export_print(export, " \"mbit_sec\" : 1000,\n \"randomid\" : %d,\n",
			(int)((info->start_unix_ns + export->selection.from_ns) % INT32_MAX));
	kt_export_print(export, " \"shortMulX\" : 1,\n \"shortUnitsX\" : \"s\",\n"
				" \"thousandsX\" : 1000,\n");
	print_text(writer, "title", *title ? title : "kutap");
	print_text(writer, "tracebase", base);
	kt_export_print(export, " \"utcOffsetSeconds\" : %d,\n \"version\" : %d,\n\"events\" : [\n",
			info->utc_offset_s, KUTRACE_VERSION);
}

static int print_row(const void *record, void *context, struct kutap_error *error)
{
	struct json_writer *writer = context;
	struct kt_row row = *(const struct kt_row *)record;
	char line[LINE_BYTES];

	row.ipc = kt_kutrace_side_nibble(writer->side_flags, row.ipc);
	format_row(&row, line);
	kt_export_write(writer->export, line, strlen(line));
	return writer->export->failure.code;
}

int kt_export_kutrace_json(struct kt_export *export)
{
	struct json_writer *writer = calloc(1, sizeof(*writer));
	struct kt_pass pass = { .on_event = take_event, .on_span = take_span, .context = writer };
	int64_t unix_ns = kt_kutrace_start_unix_ns(export);

	if (!writer)
		return kt_no_memory(&export->failure);
	writer->export = writer->ids.export = export;
	writer->sorter =
		(struct kt_sorter){ sizeof(struct kt_row), KT_ROWS_IN_MEMORY, compare_rows };
	writer->base_unix_ns = unix_ns - unix_ns % (60 * NS_PER_S);
	writer->shift_ns = unix_ns - writer->base_unix_ns - export->selection.from_ns;
	writer->intervals = kt_intervals_new(export->trace, add_interval, writer);
	if (!writer->intervals)
		(void)kt_no_memory(&export->failure);
	if (!kt_export_pass(export, &pass)) {
		for (uint32_t id = 0; id < KT_MAX_CPUS; id++)
			end_frequency(writer, id, export->selection.to_ns);
		print_header(writer);
		kt_sorter_drain(&writer->sorter, print_row, writer, &export->failure);
		kt_export_print(export, "[999.0, 0.0, 0, 0, 0, 0, 0, 0, 0, \"\"]\n]}\n");
	}
	kt_short_ids_finish(&writer->ids);
	kt_intervals_free(writer->intervals);
	kt_sorter_free(&writer->sorter);
	free(writer);
	return export->failure.code;
}

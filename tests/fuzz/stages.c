// SPDX-License-Identifier: MIT
#include "stages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kutap/kutap.h>

#include "base/text.h"
#include "base/util.h"
#include "format/file.h"
#include "target.h"
#include "workload.h"

/* The script of scene.c has both. */
#define LABEL "request"
#define THREAD_PATTERN "a*"

enum {
	EXPLAIN_WORST,
	EXPLAIN_THREADS,
	EXPLAIN_LABEL,
};

void note_number(struct pass *pass, uint64_t number)
{
	pass->digest = pass->digest * 1000003 + number;
}

void note_text(struct pass *pass, const char *text)
{
	REQUIRE(text);
	for (const unsigned char *byte = (const void *)text; *byte; byte++) {
		REQUIRE(*byte >= ' ' && *byte != 0x7f);
		note_number(pass, *byte);
	}
}

int note_output(struct pass *pass, int fd, int result)
{
	note_number(pass, lseek(fd, 0, SEEK_END));
	close(fd);
	return result;
}

static void note_thread(struct pass *pass, const struct kutap_thread *thread)
{
	if (!thread)
		return;
	REQUIRE(kutap_trace_thread(pass->trace, thread->index));
	note_text(pass, thread->name);
	note_text(pass, thread->process_name);
	note_text(pass, kutap_trace_cgroup_path(pass->trace, thread->cgroup_id) ?: "");
}

static int see_field(const struct kutap_field *field, void *context)
{
	note_text(context, field->name);
	note_text(context, field->text ?: "");
	for (size_t i = 0; i < field->number_count; i++)
		note_number(context, field->numbers[i]);
	for (size_t i = 0; i < field->data_bytes; i++)
		note_number(context, ((const uint8_t *)field->data)[i]);
	return 0;
}

struct tiling {
	struct pass *pass;
	int64_t reached_ns[KT_MAX_CPUS]; /* counted from the window's start */
};

static int see_event(const struct kutap_event *event, void *context)
{
	struct pass *pass = ((struct tiling *)context)->pass;

	REQUIRE(kutap_event_type_name(event->type) && event->thread);
	REQUIRE(event->type != KUTAP_EVENT_SWITCH || kutap_thread_state_name(event->code));
	note_number(pass, event->time_ns);
	note_text(pass, event->name);
	note_thread(pass, event->thread);
	note_thread(pass, event->other);
	REQUIRE(event->type != KUTAP_EVENT_SOCKET ||
		(kutap_socket_step_name(event->code) &&
		 event->data_bytes == sizeof(struct kutap_socket)));
	REQUIRE(event->type != KUTAP_EVENT_RESOURCE || kutap_resource_kind_name(event->code));
	for (size_t i = 0; i < event->data_bytes; i++)
		note_number(pass, ((const uint8_t *)event->data)[i]);
	return kutap_event_visit_fields(pass->trace, event, see_field, pass);
}

static int see_span(const struct kutap_span *span, void *context)
{
	struct tiling *tiling = context;
	struct pass *pass = tiling->pass;

	REQUIRE(kutap_span_kind_name(span->kind) && span->thread && span->dur_ns > 0);
	REQUIRE((span->kind == KUTAP_SPAN_WAIT) == (span->cpu == KUTAP_NO_CPU));
	note_number(pass, span->dur_ns);
	note_text(pass, span->name);
	note_text(pass, span->waker_name ?: "");
	note_text(pass, span->call_name ?: "");
	note_thread(pass, span->waker);
	if (span->kind == KUTAP_SPAN_WAIT)
		return 0;
	REQUIRE(span->cpu < KT_MAX_CPUS);
	REQUIRE(span->start_ns - pass->selection.from_ns == tiling->reached_ns[span->cpu]);
	tiling->reached_ns[span->cpu] += span->dur_ns;
	return 0;
}

static int read_spans(struct pass *pass, uint32_t flags)
{
	const struct kutap_info *info = kutap_trace_info(pass->trace);
	struct kutap_cursor_options options = { sizeof(options), &pass->selection, .flags = flags };
	int64_t window_ns = (pass->selection.to_ns ?: info->duration_ns) - pass->selection.from_ns;
	struct tiling tiling = { pass };
	struct kutap_cursor *cursor;
	int err = kutap_cursor_open(pass->trace, &options, &cursor, &pass->error);

	if (err)
		return err;
	err = kutap_cursor_visit(cursor, see_event, see_span, &tiling, &pass->error);
	kutap_cursor_close(cursor);
	for (uint32_t i = 0; i < info->cpu_count && !err; i++)
		REQUIRE(tiling.reached_ns[info->cpus[i]] == window_ns);
	return err;
}

static int read_facts(struct pass *pass, uint32_t unused)
{
	const struct kutap_info *info = kutap_trace_info(pass->trace);
	struct kutap_totals totals = { sizeof(totals) };
	int err = kutap_trace_count(pass->trace, &pass->selection, &totals, &pass->error);
	struct kutap_error error;
	int64_t time_ns;

	REQUIRE(kutap_source_name(info->source));
	REQUIRE(info->complete || kutap_trace_problem(pass->trace, 0));
	REQUIRE(totals.lost_ns >= 0 && totals.unrecorded_ns >= 0 && totals.estimated_ns >= 0);
	for (size_t i = 0; kutap_trace_problem(pass->trace, i); i++)
		note_text(pass, kutap_trace_problem(pass->trace, i));
	for (size_t i = 0; kutap_trace_limitation(pass->trace, i); i++)
		note_text(pass, kutap_trace_limitation(pass->trace, i));
	note_text(pass, info->host);
	note_text(pass, info->firing ? info->firing->rule : "");
	note_number(pass, totals.events);
	note_number(pass, kutap_trace_unix_ns(pass->trace, info->duration_ns));
	require_explained(kutap_trace_parse_time(pass->trace, "22:13:20.1", &time_ns, &error),
			  &error);
	return err;
}

static int read_stats(struct pass *pass, uint32_t order)
{
	struct kutap_stats_options options = { sizeof(options), &pass->selection, .order = order };
	struct kutap_stats *stats;
	int err = kutap_stats_open(pass->trace, &options, &stats, &pass->error);

	if (err)
		return err;
	for (uint32_t table = 0; kutap_table_name(table); table++) {
		const struct kutap_row *row;

		for (size_t i = 0; (row = kutap_stats_row(stats, table, i)); i++) {
			note_text(pass, row->name);
			note_text(pass, row->detail);
			note_number(pass, row->count);
			note_number(pass, row->total_ns);
			note_number(pass, row->p99_ns);
		}
		note_number(pass, kutap_stats_sum(stats, table)->count);
	}
	kutap_stats_close(stats);
	return 0;
}

static void note_parts(struct pass *pass, const struct kutap_part *const *parts, size_t count,
		       int64_t whole_ns)
{
	for (size_t i = 0; i < count; i++) {
		const struct kutap_part *part = parts[i];

		REQUIRE(kutap_cause_name(part->cause) && part->dur_ns >= 0);
		note_text(pass, part->text);
		note_text(pass, part->note);
		note_text(pass, part->name);
		note_text(pass, part->call_name);
		note_thread(pass, part->culprit);
		if (part->root_count)
			note_parts(pass, part->roots, part->root_count, part->dur_ns);
		whole_ns -= part->dur_ns;
	}
	REQUIRE(whole_ns == 0);
}

static void note_stall(struct pass *pass, const struct kutap_stall *stall)
{
	note_text(pass, stall->title);
	note_text(pass, stall->verdict);
	note_text(pass, stall->note);
	note_parts(pass, stall->parts, stall->part_count, stall->dur_ns);
}

static int explain(struct pass *pass, uint32_t what)
{
	struct kutap_selection selection = pass->selection;
	struct kutap_explanation_options options = {
		.size = sizeof(options),
		.selection = &selection,
		.label = what == EXPLAIN_LABEL ? LABEL : NULL,
		.min_delay_ns = 1000,
	};
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall;
	const struct kutap_path *path;
	int result;

	selection.comms = &(const char *){ THREAD_PATTERN };
	selection.comm_count = what == EXPLAIN_THREADS;
	result = kutap_explanation_open(pass->trace, &options, &explanation, &pass->error);
	if (result)
		return result;
	note_text(pass, kutap_explanation_summary(explanation));
	for (size_t i = 0;
	     (result = kutap_explanation_stall(explanation, i, &stall, &pass->error)) > 0; i++)
		note_stall(pass, stall);
	result = result ?: kutap_explanation_median(explanation, &stall, &pass->error);
	if (result > 0)
		note_stall(pass, stall);
	if (result >= 0)
		result = kutap_explanation_path(explanation, 0, &path, &pass->error);
	for (size_t i = 0; result > 0 && i < path->step_count; i++)
		note_text(pass, path->steps[i]->text);
	kutap_explanation_close(explanation);
	return MIN(result, 0);
}

static void note_stack(struct pass *pass, const struct kutap_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct kutap_frame *frame = stack->frames[i];

		REQUIRE(!frame->offset ||
			!(frame->flags & (KUTAP_FRAME_IN_KERNEL | KUTAP_FRAME_JIT)));
		REQUIRE(i + 1 < stack->frame_count || !(frame->flags & KUTAP_FRAME_INLINED));
		note_text(pass, frame->function);
		note_text(pass, frame->object);
		note_text(pass, frame->build_id);
		note_text(pass, frame->source_file);
	}
}

static int see_stack(const struct kutap_stack_sample *sample, void *context)
{
	struct pass *pass = context;

	REQUIRE(kutap_stack_kind_name(sample->kind) && sample->thread);
	REQUIRE(!!sample->woken == (sample->kind == KUTAP_STACK_WAKER));
	REQUIRE(sample->start_ns >= pass->selection.from_ns && sample->dur_ns >= 0);
	note_thread(pass, sample->thread);
	note_stack(pass, sample->stack);
	return 0;
}

static int read_stacks(struct pass *pass, uint32_t unused)
{
	struct kutap_stack_options options = { sizeof(options), &pass->selection };

	return kutap_stacks_visit(pass->trace, &options, see_stack, pass, &pass->error);
}

static int make_profile(struct pass *pass, uint32_t port)
{
	struct kutap_selection selection = pass->selection;
	struct kutap_profile_options options = { sizeof(options), &selection,
						 .kind = KUTAP_PROFILE_WALL };
	const struct kutap_profile_row *row;
	struct kutap_profile *profile;
	int64_t total_ns = 0;
	int err;

	selection.ports = &port;
	selection.port_count = !!port;
	err = kutap_profile_open(pass->trace, &options, &profile, &pass->error);
	if (err)
		return err;
	for (size_t i = 0; (row = kutap_profile_row(profile, i)); i++) {
		REQUIRE(row->dur_ns > 0 && row->stack->frame_count);
		REQUIRE(kutap_activity_name(row->activity));
		note_stack(pass, row->stack);
		note_number(pass, row->dur_ns);
		kt_add(&total_ns, row->dur_ns);
	}
	REQUIRE(total_ns == kutap_profile_totals(profile)->dur_ns);
	kutap_profile_close(profile);
	return 0;
}

/* The first half of the trace with the selection. */
static int compare(struct pass *pass, uint32_t unused)
{
	struct kutap_selection half = { sizeof(half),
					.to_ns = kutap_trace_info(pass->trace)->duration_ns / 2 };
	struct kutap_diff_options options = { sizeof(options), &half, &pass->selection };
	const struct kutap_diff_service *service;
	struct kutap_diff *diff;
	int err = kutap_diff_open(pass->trace, pass->trace, &options, &diff, &pass->error);

	if (err)
		return err;
	note_text(pass, kutap_diff_summary(diff));
	for (size_t i = 0; (service = kutap_diff_service(diff, i)); i++) {
		int64_t delta_ns = 0;

		note_text(pass, service->title);
		note_text(pass, service->verdict);
		for (size_t j = 0; j < service->part_count; j++) {
			note_text(pass, service->parts[j]->text);
			delta_ns += service->parts[j]->delta_ns;
		}
		REQUIRE(delta_ns == service->delta_ns);
	}
	kutap_diff_close(diff);
	return 0;
}

/* Only the plan: running it would take as long as the trace claims to. */
static int plan_replay(struct pass *pass, uint32_t unused)
{
	struct kutap_replay_options options = { sizeof(options), &pass->selection };
	struct kutap_replay *replay;
	int err = kutap_replay_open(pass->trace, &options, &replay, &pass->error);

	if (err)
		return err;
	for (size_t i = 0; kutap_replay_thread(replay, i); i++)
		note_thread(pass, kutap_replay_thread(replay, i)->thread);
	note_number(pass, kutap_replay_total(replay)->wakeups);
	note_number(pass, kutap_replay_total(replay)->recorded.cpu_ns);
	kutap_replay_close(replay);
	return 0;
}

static int monitor(struct pass *pass, uint32_t unused)
{
	struct kutap_monitor_options options = { sizeof(options), &pass->selection,
						 kutap_trace_info(pass->trace)->duration_ns / 3 +
							 1 };
	struct kutap_summary *summary;
	struct kutap_monitor *reader;
	int result = kutap_monitor_open(pass->trace, &options, &reader, &pass->error);

	if (result)
		return result;
	while ((result = kutap_monitor_read(reader, &summary, &pass->error)) > 0) {
		for (size_t i = 0; i < summary->service_count; i++) {
			note_text(pass, summary->services[i]->name);
			note_number(pass, summary->services[i]->p99_ns);
		}
		for (size_t i = 0; i < summary->delay_count; i++) {
			const struct kutap_delay *delay = summary->delays[i];

			note_text(pass,
				  delay->culprit ? delay->culprit->cgroup->label : delay->resource);
			note_text(pass, delay->verdict);
			note_number(pass, delay->delay_ns);
		}
		kutap_summary_free(summary);
	}
	kutap_monitor_close(reader);
	return result;
}

static int export(struct pass *pass, uint32_t format)
{
	struct kutap_export_options options = { sizeof(options), &pass->selection,
						.format = format };
	int fd = memfd_create("export", 0);

	return note_output(pass, fd, kutap_trace_export(pass->trace, &options, fd, &pass->error));
}

static int trim(struct pass *pass, uint32_t flags)
{
	struct kutap_trim_options options = { sizeof(options), &pass->selection, .flags = flags };
	struct kutap_totals totals = { sizeof(totals) };
	struct kutap_trace *copy = NULL;
	int fd = memfd_create("trim", 0);
	int err = kutap_trace_trim(pass->trace, &options, fd, NULL, &pass->error);

	if (!err) {
		err = kutap_trace_open_fd(fd, &copy, &pass->error)
			      ?: kutap_trace_count(copy, NULL, &totals, &pass->error);
		REQUIRE(err == -ENOMEM || !err);
		REQUIRE(err || kutap_trace_info(copy)->complete ==
				       kutap_trace_info(pass->trace)->complete);
	}
	note_number(pass, totals.events);
	kutap_trace_close(copy);
	close(fd);
	return err;
}

const struct stage library_stages[] = {
	{ "spans", read_spans, 0, 1 },
	{ "spans in any order", read_spans, KUTAP_CURSOR_ANY_ORDER, 8 },
	{ "spans of the whole trace", read_spans, KUTAP_CURSOR_WHOLE_TRACE, 8 },
	{ "facts", read_facts, 0, 4 },
	{ "stats", read_stats, KUTAP_ORDER_P99, 4 },
	{ "worst stalls", explain, EXPLAIN_WORST, 4 },
	{ "threads' stalls", explain, EXPLAIN_THREADS, 4 },
	{ "slowest intervals", explain, EXPLAIN_LABEL, 8 },
	{ "stacks", read_stacks, 0, 2 },
	{ "profile", make_profile, 0, 4 },
	{ "a service's profile", make_profile, 80, 8 },
	{ "diff", compare, 0, 32 },
	{ "monitor", monitor, 0, 8 },
	{ "replay", plan_replay, 0, 8 },
	{ "csv", export, KUTAP_EXPORT_CSV, 16 },
	{ "requests-csv", export, KUTAP_EXPORT_REQUESTS_CSV, 4 },
	{ "waits-csv", export, KUTAP_EXPORT_WAITS_CSV, 4 },
	{ "threads-csv", export, KUTAP_EXPORT_THREADS_CSV, 16 },
	{ "calls-csv", export, KUTAP_EXPORT_CALLS_CSV, 16 },
	{ "causes-csv", export, KUTAP_EXPORT_CAUSES_CSV, 4 },
	{ "resources-csv", export, KUTAP_EXPORT_RESOURCES_CSV, 16 },
	{ "stacks-csv", export, KUTAP_EXPORT_STACKS_CSV, 16 },
	{ "perfetto", export, KUTAP_EXPORT_PERFETTO, 8 },
	{ "pprof", export, KUTAP_EXPORT_PPROF, 16 },
	{ "folded", export, KUTAP_EXPORT_FOLDED, 16 },
	{ "kutrace", export, KUTAP_EXPORT_KUTRACE, 16 },
	{ "kutrace-json", export, KUTAP_EXPORT_KUTRACE_JSON, 16 },
	{ "trim", trim, 0, 16 },
	{ "redact", trim, KUTAP_TRIM_REDACT, 16 },
	{ NULL },
};

static void run_stages(const struct stage *stage, struct pass *pass, uint64_t *random,
		       bool thorough)
{
	for (; stage->name; stage++) {
		pass->error = (struct kutap_error){ 0 };
		if (thorough || next_random(random) % stage->rarity == 0)
			require_explained(stage->run(pass, stage->variant), &pass->error);
	}
}

bool exercise_trace(const uint8_t *data, size_t bytes, bool thorough)
{
	struct pass pass = { .selection.size = sizeof(pass.selection) };
	uint64_t random = kt_checksum(data, bytes);
	bool windowed = next_random(&random) % 3 == 0;
	struct kutap_read_options reading = { sizeof(reading) };
	int64_t duration_ns;

	if (require_explained(kutap_trace_open_memory(data, bytes, &pass.trace, &pass.error),
			      &pass.error))
		return false;
	if (next_random(&random) % 4 == 0)
		reading.threads = 2 + next_random(&random) % 2;
	REQUIRE(kutap_trace_set_read_options(pass.trace, &reading, NULL) == 0);
	duration_ns = kutap_trace_info(pass.trace)->duration_ns;
	for (int window = 0; window < 2; window++) {
		if (!thorough && window != windowed)
			continue;
		pass.selection.from_ns = window * duration_ns / 3;
		pass.selection.to_ns = window * (duration_ns - duration_ns / 4);
		run_stages(library_stages, &pass, &random, thorough);
		run_stages(drawing_stages, &pass, &random, thorough);
	}
	kutap_trace_close(pass.trace);
	return true;
}

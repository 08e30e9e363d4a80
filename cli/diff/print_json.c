// SPDX-License-Identifier: MIT
#include "diff/print.h"
#include "present/stack.h"
#include "text.h"

static void add_text(struct json *json, const char *key, const char *text)
{
	if (*text)
		kt_json_string(json, key, text);
}

static void add_change(struct json *json, int64_t before_ns, int64_t after_ns, uint64_t flags)
{
	kt_json_int(json, "delta_ns", after_ns - before_ns);
	kt_json_int(json, "before_ns", before_ns);
	kt_json_int(json, "after_ns", after_ns);
	kt_json_bool(json, "new", flags & KUTAP_DIFF_IS_NEW);
	kt_json_bool(json, "gone", flags & KUTAP_DIFF_IS_GONE);
}

static void add_part(struct json *json, const struct kutap_diff_part *part, bool has_noise)
{
	kt_json_begin_object(json, NULL);
	kt_json_string(json, "cause", kutap_cause_name(part->cause));
	kt_json_string(json, "text", part->text);
	add_change(json, part->before_ns, part->after_ns, part->flags);
	if (has_noise)
		kt_json_int(json, "noise_ns", part->noise_ns);
	kt_json_begin_array(json, "details");
	for (size_t i = 0; i < part->detail_count; i++) {
		const struct kutap_diff_detail *detail = part->details[i];

		kt_json_begin_object(json, NULL);
		kt_json_string(json, "kind", kutap_diff_detail_kind_name(detail->kind));
		if (detail->kind == KUTAP_DIFF_DETAIL_RESOURCE)
			kt_json_string(json, "resource_kind",
				       kutap_resource_kind_name(detail->resource_kind));
		kt_json_string(json, "name", detail->name);
		kt_json_string(json, "text", detail->text);
		add_change(json, detail->before_ns, detail->after_ns, detail->flags);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static void add_stack(struct json *json, const struct kutap_diff_stack *stack)
{
	kt_json_begin_object(json, NULL);
	kt_json_string(json, "activity", kutap_activity_name(stack->activity));
	kt_json_string(json, "code", stack->code);
	add_change(json, stack->before_ns, stack->after_ns, stack->flags);
	kt_json_stack(json, "stack", stack->frames, stack->frame_count);
	kt_json_end_object(json);
}

static void add_latency(struct json *json, const char *key,
			const struct kutap_diff_latency *latency)
{
	kt_json_begin_object(json, key);
	add_text(json, "service", latency->name);
	kt_json_uint(json, "count", latency->count);
	kt_json_int(json, "mean_ns", latency->mean_ns);
	kt_json_int(json, "p50_ns", latency->p50_ns);
	kt_json_int(json, "p99_ns", latency->p99_ns);
	kt_json_int(json, "max_ns", latency->max_ns);
	kt_json_uint(json, "unfinished", latency->unfinished);
	kt_json_uint(json, "unsure", latency->unsure);
	kt_json_uint(json, "parked", latency->parked);
	kt_json_end_object(json);
}

static void add_service(struct json *json, const struct kutap_diff_service *service)
{
	bool has_noise = service->outcome < KUTAP_DIFF_TOO_FEW &&
			 (service->noise_ns || service->outcome != KUTAP_DIFF_STALLED_AFTER);

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "service", service->name);
	kt_json_string(json, "kind",
		       service->kind == KUTAP_BREAKDOWN_INTERVAL ? "mark"
		       : service->kind == KUTAP_BREAKDOWN_CALL	 ? "client"
								 : "server");
	add_text(json, "workload", service->workload);
	kt_json_bool(json, "changed",
		     service->outcome == KUTAP_DIFF_SLOWER ||
			     service->outcome == KUTAP_DIFF_FASTER);
	kt_json_string(json, "outcome", kutap_diff_outcome_name(service->outcome));
	kt_json_string(json, "title", service->title);
	kt_json_string(json, "verdict", service->verdict);
	add_text(json, "note", service->note);
	add_latency(json, "before", service->before);
	add_latency(json, "after", service->after);
	kt_json_int(json, "delta_ns", service->delta_ns);
	if (has_noise)
		kt_json_int(json, "noise_ns", service->noise_ns);
	if (service->slow_to_ns) {
		kt_json_int(json, "slow_from_ns", service->slow_from_ns);
		kt_json_int(json, "slow_to_ns", service->slow_to_ns);
	}
	kt_json_begin_array(json, "parts");
	for (size_t i = 0; i < service->part_count; i++)
		add_part(json, service->parts[i], has_noise);
	kt_json_end_array(json);
	kt_json_begin_array(json, "stacks");
	for (size_t i = 0; i < service->stack_count; i++)
		add_stack(json, service->stacks[i]);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static void add_window(struct json *json, const char *key, const struct kutap_diff_window *window,
		       const char *path)
{
	kt_json_begin_object(json, key);
	kt_json_string(json, "file", path);
	kt_json_string(json, "host", kutap_trace_info(window->trace)->host);
	kt_json_int(json, "from_ns", window->from_ns);
	kt_json_int(json, "to_ns", window->to_ns);
	kt_json_end_object(json);
}

void print_diff_json(const struct kutap_diff *diff, const char *const paths[2])
{
	const struct kutap_diff_service *service;
	const struct kutap_diff_part *part;
	struct json *json = &(struct json){ 0 };
	const char *note;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "summary", kutap_diff_summary(diff));
	kt_json_bool(json, "regressed", has_regression(diff));
	add_window(json, "before", kutap_diff_window(diff, KUTAP_DIFF_BEFORE), paths[0]);
	add_window(json, "after", kutap_diff_window(diff, KUTAP_DIFF_AFTER), paths[1]);
	kt_json_begin_array(json, "notes");
	for (size_t i = 0; (note = kutap_diff_note(diff, i)); i++)
		kt_json_string(json, NULL, note);
	kt_json_end_array(json);
	kt_json_begin_array(json, "services");
	for (size_t i = 0; (service = kutap_diff_service(diff, i)); i++)
		add_service(json, service);
	kt_json_end_array(json);
	kt_json_begin_array(json, "machine");
	for (size_t i = 0; (part = kutap_diff_machine_part(diff, i)); i++)
		add_part(json, part, false);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

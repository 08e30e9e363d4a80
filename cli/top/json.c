// SPDX-License-Identifier: MIT
#include "top.h"

static void add_text(struct json *json, const char *key, const char *text)
{
	if (*text)
		kt_json_string(json, key, text);
}

/* A row that sums several processes has only what they share. */
static void add_process(struct json *json, const struct kutap_process *process,
			enum grouping grouping)
{
	const struct kutap_cgroup_names *cgroup = process->cgroup;

	if (grouping == BY_PROCESS && process->pid)
		kt_json_uint(json, "pid", process->pid);
	if (grouping == BY_PROCESS || !*cgroup->name)
		kt_json_string(json, "process", process->name);
	if (grouping != BY_POD || !*cgroup->pod)
		add_text(json, "container", cgroup->container);
	add_text(json, "pod", cgroup->pod);
	add_text(json, "namespace", cgroup->pod_namespace);
	add_text(json, "unit", cgroup->unit);
}

static void add_cause(struct json *json, const struct kutap_delay *delay, enum grouping grouping)
{
	kt_json_string(json, "cause", kutap_cause_name(delay->cause));
	add_text(json, "resource", delay->resource);
	if (!delay->culprit)
		return;
	kt_json_begin_object(json, "culprit");
	kt_json_string(json, "name",
		       process_label(delay->culprit, grouping, (char[NAME_BYTES]){ 0 }));
	add_process(json, delay->culprit, grouping);
	kt_json_end_object(json);
}

static void add_service(struct json *json, const struct kutap_summary *summary,
			const struct kutap_service_summary *service, enum grouping grouping)
{
	kt_json_begin_object(json, NULL);
	kt_json_string(json, "service", service->name);
	if (service->process)
		add_process(json, service->process, BY_PROCESS);
	kt_json_uint(json, "count", service->count);
	kt_json_double(json, "per_second", service_rate(summary, service));
	if (service->count) {
		kt_json_int(json, "p50_ns", service->p50_ns);
		kt_json_int(json, "p99_ns", service->p99_ns);
		kt_json_int(json, "max_ns", service->max_ns);
	}
	kt_json_uint(json, "unsure", service->unsure);
	kt_json_uint(json, "open", service->open_count);
	kt_json_int(json, "oldest_open_ns", service->oldest_open_ns);
	kt_json_int(json, "delay_ns", service->delay_ns - service->provisional_ns);
	kt_json_int(json, "provisional_ns", service->provisional_ns);
	if (service->main_delay) {
		kt_json_begin_object(json, "main_cause");
		add_cause(json, service->main_delay, grouping);
		kt_json_end_object(json);
	}
	kt_json_end_object(json);
}

static void add_delay(struct json *json, const struct delay_row *row, enum grouping grouping)
{
	const struct kutap_delay *delay = row->largest;

	kt_json_begin_object(json, NULL);
	kt_json_int(json, "delay_ns", row->delay_ns);
	kt_json_begin_object(json, "victim");
	kt_json_string(json, "name", row->victim);
	if (grouping == BY_PROCESS)
		add_text(json, "service", delay->service);
	if (delay->victim)
		add_process(json, delay->victim, grouping);
	kt_json_end_object(json);
	add_cause(json, delay, grouping);
	kt_json_bool(json, "stall", row->flags & KUTAP_DELAY_STALL);
	kt_json_bool(json, "sampled", row->flags & KUTAP_DELAY_SAMPLED);
	kt_json_bool(json, "provisional", row->flags & KUTAP_DELAY_PROVISIONAL);
	add_text(json, "verdict", delay->verdict);
	kt_json_end_object(json);
}

static void add_cpu(struct json *json, const struct kutap_cpu_use *cpu)
{
	kt_json_begin_object(json, NULL);
	kt_json_uint(json, "cpu", cpu->cpu);
	kt_json_int(json, "busy_ns", cpu->busy_ns);
	kt_json_int(json, "idle_ns", cpu->idle_ns);
	kt_json_int(json, "lost_ns", cpu->lost_ns);
	kt_json_int(json, "interrupt_ns", cpu->interrupt_ns);
	kt_json_int(json, "steal_ns", cpu->steal_ns);
	kt_json_end_object(json);
}

void print_summary_json(const struct rows *rows, enum grouping grouping)
{
	const struct kutap_summary *summary = rows->summary;
	struct json *json = &(struct json){ 0 };

	kt_json_begin_object(json, NULL);
	kt_json_int(json, "start_ns", summary->start_ns);
	kt_json_int(json, "dur_ns", summary->dur_ns);
	if (summary->end_unix_ns)
		kt_json_id(json, "end_unix_ns", summary->end_unix_ns);
	kt_json_uint(json, "lost_events", summary->lost_events);
	kt_json_int(json, "lost_ns", summary_lost_ns(summary));
	kt_json_begin_array(json, "services");
	for (size_t i = 0; i < rows->service_count; i++)
		add_service(json, summary, rows->services[i], grouping);
	kt_json_end_array(json);
	kt_json_begin_array(json, "delays");
	for (size_t i = 0; i < rows->delay_count; i++)
		add_delay(json, &rows->delays[i], grouping);
	kt_json_end_array(json);
	kt_json_begin_array(json, "processes");
	for (size_t i = 0; i < summary->process_count; i++) {
		kt_json_begin_object(json, NULL);
		add_process(json, summary->processes[i], BY_PROCESS);
		kt_json_int(json, "cpu_ns", summary->processes[i]->cpu_ns);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
	kt_json_begin_array(json, "cpus");
	for (size_t i = 0; i < summary->cpu_count; i++)
		add_cpu(json, summary->cpus[i]);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

/* SPDX-License-Identifier: MIT */
#include "selectors.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

#define MAX_CPU_ID 65535

/* Beyond the keys of any command. */
enum {
	KEY_FROM = 0x1000,
	KEY_TO,
	KEY_CPU,
	KEY_TID,
	KEY_PID,
	KEY_COMM,
	KEY_CGROUP,
	KEY_POD,
	KEY_CONTAINER,
	KEY_PORT
};

const struct command_option selector_options[] = {
	{ "from", KEY_FROM, "TIME",
	  "Start this far into the trace (1.5s, 250ms), this far before its end (-80us), or at "
	  "a time of day (14:03:07.113, 2025-03-01T14:03:07Z)" },
	{ "to", KEY_TO, "TIME", "End at this time, written in the same ways" },
	{ "cpu", KEY_CPU, "LIST", "Only these CPUs, such as 0,4-7" },
	{ "tid", KEY_TID, "LIST", "Threads with these ids" },
	{ "pid", KEY_PID, "LIST", "All threads of these processes" },
	{ "comm", KEY_COMM, "LIST", "Threads or processes with these names, or shell patterns" },
	{ "cgroup", KEY_CGROUP, "LIST", "Threads in or below these cgroup paths" },
	{ "pod", KEY_POD, "LIST", "Threads of these pods, each as [NAMESPACE/]NAME or a pattern" },
	{ "container", KEY_CONTAINER, "LIST",
	  "Threads of these containers, by name, pattern or id; with --pod, only in those pods" },
	{ "port", KEY_PORT, "LIST",
	  "Requests to these TCP ports, or the threads that served them" },
	{ 0 },
};

static bool read_id(const char **text, uint32_t max, uint32_t *id)
{
	unsigned long long number;
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	number = strtoull(*text, &end, 10);
	*text = end;
	*id = number;
	return number <= max;
}

static bool add_ids(struct id_list *list, const char *text, uint32_t max, bool ranges)
{
	do {
		const char *slash = memrchr(text, '/', strcspn(text, ","));
		uint32_t first, last;

		/* Threads and processes are printed as NAME/ID. */
		if (slash && !ranges)
			text = slash + 1;
		if (!read_id(&text, max, &first))
			return false;
		last = first;
		if (ranges && *text == '-') {
			text++;
			if (!read_id(&text, max, &last) || last < first)
				return false;
		}
		list->ids = resize_array(list->ids, list->count + last - first + 1, sizeof(first));
		for (uint32_t id = first; id <= last; id++)
			list->ids[list->count++] = id;
	} while (*text++ == ',');
	return text[-1] == '\0';
}

static bool has_zero(const struct id_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		if (!list->ids[i])
			return true;
	return false;
}

/* A comma that belongs to a name is written "\,". */
static void add_texts(struct text_list *list, const char *option, const char *text)
{
	do {
		char *item = resize_array(NULL, strlen(text) + 1, 1);
		size_t bytes = 0;

		list->texts = resize_array(list->texts, list->count + 1, sizeof(char *));
		list->texts[list->count++] = item;
		while (*text && *text != ',') {
			text += text[0] == '\\' && text[1] == ',';
			item[bytes++] = *text++;
		}
		item[bytes] = '\0';
		if (!bytes)
			exit_misuse("--%s has an empty name in its list", option);
	} while (*text++);
}

bool selectors_take(struct selectors *selectors, int key, const char *value)
{
	switch (key) {
	case KEY_FROM:
		selectors->from = value;
		return true;
	case KEY_TO:
		selectors->to = value;
		return true;
	case KEY_CPU:
		if (!add_ids(&selectors->cpus, value, MAX_CPU_ID, true))
			exit_misuse("--cpu takes CPU numbers and ranges such as 0,4-7, not '%s'",
				    value);
		return true;
	case KEY_TID:
	case KEY_PID:
		if (!add_ids(key == KEY_TID ? &selectors->tids : &selectors->pids, value, INT32_MAX,
			     false))
			exit_misuse(
				"--%s takes ids such as 812,4312, not '%s'; for names use --comm",
				key == KEY_TID ? "tid" : "pid", value);
		return true;
	case KEY_COMM:
		add_texts(&selectors->comms, "comm", value);
		return true;
	case KEY_CGROUP:
		add_texts(&selectors->cgroups, "cgroup", value);
		return true;
	case KEY_POD:
		add_texts(&selectors->pods, "pod", value);
		return true;
	case KEY_CONTAINER:
		add_texts(&selectors->containers, "container", value);
		return true;
	case KEY_PORT:
		if (!add_ids(&selectors->ports, value, UINT16_MAX, true) ||
		    has_zero(&selectors->ports))
			exit_misuse("--port takes TCP ports such as 80,8000-8003, not '%s'", value);
		return true;
	default:
		return false;
	}
}

static void free_texts(struct text_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->texts[i]);
	free(list->texts);
}

void selectors_free(struct selectors *selectors)
{
	free(selectors->cpus.ids);
	free(selectors->tids.ids);
	free(selectors->pids.ids);
	free(selectors->ports.ids);
	free_texts(&selectors->comms);
	free_texts(&selectors->cgroups);
	free_texts(&selectors->pods);
	free_texts(&selectors->containers);
}

bool selectors_name_threads(const struct selectors *selectors)
{
	return selectors->tids.count || selectors->pids.count || selectors->comms.count ||
	       selectors->cgroups.count || selectors->pods.count || selectors->containers.count ||
	       selectors->ports.count;
}

bool selectors_given(const struct selectors *selectors)
{
	return selectors->from || selectors->to || selectors->cpus.count ||
	       selectors_name_threads(selectors);
}

char *format_id_ranges(const uint32_t *ids, size_t count, char *text, size_t text_bytes)
{
	size_t used = snprintf(text, text_bytes, "%s", count ? "" : "none");

	for (size_t first = 0, last; first < count; first = last + 1) {
		if (text_bytes - used < sizeof(",4294967295-4294967295,...")) {
			snprintf(text + used, text_bytes - used, ",...");
			break;
		}
		for (last = first; last + 1 < count && ids[last + 1] == ids[last] + 1; last++)
			;
		used += snprintf(text + used, text_bytes - used, "%s%u", first ? "," : "",
				 ids[first]);
		if (last > first)
			used += snprintf(text + used, text_bytes - used, "-%u", ids[last]);
	}
	return text;
}

int parse_time(const struct kutap_trace *trace, const char *option, const char *text,
	       int64_t *time_ns)
{
	struct kutap_error error;

	if (text && kutap_trace_parse_time(trace, text, time_ns, &error))
		return misuse("--%s: %s", option, error.message);
	return STATUS_OK;
}

static int resolve_window(const struct selectors *selectors, const struct kutap_trace *trace,
			  struct kutap_selection *selection)
{
	int64_t duration_ns = kutap_trace_info(trace)->duration_ns;
	int64_t from_ns = 0, to_ns = duration_ns;
	const char *extent =
		PHRASE("%s from %s", DURATION_TEXT(duration_ns), WALL_CLOCK_TEXT(trace, 0));

	if (parse_time(trace, "from", selectors->from, &from_ns) ||
	    parse_time(trace, "to", selectors->to, &to_ns))
		return STATUS_MISUSE;
	if (selectors->from && from_ns >= duration_ns)
		return misuse("--from %s is not before the end of the trace, which lasts %s",
			      selectors->from, extent);
	if (selectors->to && to_ns <= 0)
		return misuse("--to %s is not after the start of the trace, which lasts %s",
			      selectors->to, extent);
	if (selectors->from && selectors->to && from_ns >= to_ns)
		return misuse("the window is empty: --from %s must be before --to %s",
			      selectors->from, selectors->to);
	selection->from_ns = MAX(from_ns, 0);
	selection->to_ns = MIN(to_ns, duration_ns);
	return STATUS_OK;
}

/* A range may well include CPUs that were offline, so one recorded CPU is enough. */
static int check_cpus(const struct id_list *cpus, const struct kutap_info *info)
{
	char recorded[256];

	if (!cpus->count)
		return STATUS_OK;
	for (size_t i = 0; i < cpus->count; i++)
		for (uint32_t j = 0; j < info->cpu_count; j++)
			if (cpus->ids[i] == info->cpus[j])
				return STATUS_OK;
	return misuse("--cpu names no CPU of this trace, whose CPUs are %s",
		      format_id_ranges(info->cpus, info->cpu_count, recorded, sizeof(recorded)));
}

int selectors_resolve(const struct selectors *selectors, const struct kutap_trace *trace,
		      struct kutap_selection *selection)
{
	*selection = (struct kutap_selection){
		.size = sizeof(*selection),
		.cpus = selectors->cpus.ids,
		.cpu_count = selectors->cpus.count,
		.tids = selectors->tids.ids,
		.tid_count = selectors->tids.count,
		.pids = selectors->pids.ids,
		.pid_count = selectors->pids.count,
		.comms = (const char *const *)selectors->comms.texts,
		.comm_count = selectors->comms.count,
		.cgroups = (const char *const *)selectors->cgroups.texts,
		.cgroup_count = selectors->cgroups.count,
		.ports = selectors->ports.ids,
		.port_count = selectors->ports.count,
		.pods = (const char *const *)selectors->pods.texts,
		.pod_count = selectors->pods.count,
		.containers = (const char *const *)selectors->containers.texts,
		.container_count = selectors->containers.count,
	};
	return resolve_window(selectors, trace, selection)
		       ?: check_cpus(&selectors->cpus, kutap_trace_info(trace));
}

// SPDX-License-Identifier: MIT
/* The columns of each table. Loaders go by position, so new ones may only come last. */
#include <kutap/tables.h>

#include "base/util.h"

/* clang-format off */
#define TEXT(name) { #name, KUTAP_COLUMN_TEXT }
#define NUMBER(name) { #name, KUTAP_COLUMN_SIGNED }
#define TIMES TEXT(host), { "start_utc", KUTAP_COLUMN_TIME }, NUMBER(start_unix_ns), \
	NUMBER(start_ns), NUMBER(dur_ns)
#define THREAD NUMBER(tid), NUMBER(pid), TEXT(thread), TEXT(process), TEXT(cgroup)
#define RESOURCE TEXT(resource_kind), TEXT(resource), TEXT(device), TEXT(cgroup_limit)
#define TABLE(name) { #name, name, ARRAY_SIZE(name) }

static const struct kutap_column threads[] = {
	TIMES, THREAD, NUMBER(cpu_ns), NUMBER(kernel), TEXT(title), NUMBER(inner_pid),
	TEXT(container), TEXT(container_id), TEXT(pod), TEXT(namespace), TEXT(unit), TEXT(workload),
}, spans[] = {
	TIMES, NUMBER(cpu), THREAD, TEXT(kind), TEXT(name), NUMBER(estimated), NUMBER(arg),
	NUMBER(result), { "rpc_id", KUTAP_COLUMN_UNSIGNED }, TEXT(call), NUMBER(waker_tid),
	TEXT(waker_in), NUMBER(ipc_milli), NUMBER(llc_misses),
}, calls[] = {
	TIMES, NUMBER(cpu), THREAD, TEXT(kind), TEXT(name), NUMBER(cpu_ns), NUMBER(arg),
	NUMBER(result), TEXT(error), NUMBER(major), NUMBER(start_unseen),
}, waits[] = {
	TIMES, THREAD, TEXT(reason), RESOURCE, NUMBER(peer_pid), NUMBER(blocker_pid), TEXT(detail),
	TEXT(disk), NUMBER(queued_ns),
}, requests[] = {
	TIMES, THREAD, NUMBER(id), NUMBER(parent_id), TEXT(side), TEXT(service), TEXT(local),
	TEXT(peer), NUMBER(peer_pid), NUMBER(queued_ns), NUMBER(bytes_in), NUMBER(bytes_out),
	NUMBER(request_sequence), NUMBER(reply_sequence), NUMBER(finished), NUMBER(start_unseen),
	NUMBER(lost), NUMBER(overlapped), NUMBER(stream), NUMBER(measured),
}, causes[] = {
	TIMES, THREAD, NUMBER(request_id), NUMBER(request_dur_ns), NUMBER(measured), TEXT(service),
	TEXT(stage), TEXT(called), TEXT(cause), TEXT(name), TEXT(call), RESOURCE,
	NUMBER(culprit_tid), TEXT(culprit), TEXT(culprit_workload), NUMBER(delay), NUMBER(parked),
	NUMBER(inferred), NUMBER(root), NUMBER(stack_id), TEXT(text),
}, resources[] = {
	TEXT(host), RESOURCE, NUMBER(waits), NUMBER(wait_ns), NUMBER(max_wait_ns),
	NUMBER(request_ns),
}, samples[] = {
	TIMES, NUMBER(cpu), THREAD, TEXT(kind), NUMBER(woken_tid), NUMBER(stack_id),
}, stacks[] = {
	NUMBER(id), NUMBER(depth), TEXT(function), TEXT(object), NUMBER(kernel), NUMBER(inlined),
	TEXT(file), NUMBER(line),
};
/* clang-format on */

static const struct {
	const char *name;
	const struct kutap_column *columns;
	size_t count;
} tables[] = {
	[KUTAP_ROWS_THREADS] = TABLE(threads),	   [KUTAP_ROWS_SPANS] = TABLE(spans),
	[KUTAP_ROWS_CALLS] = TABLE(calls),	   [KUTAP_ROWS_WAITS] = TABLE(waits),
	[KUTAP_ROWS_REQUESTS] = TABLE(requests),   [KUTAP_ROWS_CAUSES] = TABLE(causes),
	[KUTAP_ROWS_RESOURCES] = TABLE(resources), [KUTAP_ROWS_SAMPLES] = TABLE(samples),
	[KUTAP_ROWS_STACKS] = TABLE(stacks),
};

const char *kutap_export_table_name(uint32_t table)
{
	return table < ARRAY_SIZE(tables) ? tables[table].name : NULL;
}

const struct kutap_column *kutap_export_column(uint32_t table, size_t index)
{
	return table < ARRAY_SIZE(tables) && index < tables[table].count
		       ? &tables[table].columns[index]
		       : NULL;
}

// SPDX-License-Identifier: MIT
/* The cells that several tables have, and the order in which tables are made. */
#include "interop/tables/rows.h"

#include <string.h>

#include "base/error.h"

#define FRACTION_DIGITS 9

static const char *utc_text(struct kt_rows *rows, int64_t unix_ns)
{
	time_t second = unix_ns / NS_PER_S;
	int64_t fraction = unix_ns % NS_PER_S;
	struct tm parts;
	char *digits;

	if (second != rows->second && gmtime_r(&second, &parts))
		rows->second_bytes =
			strftime(rows->utc_text, sizeof(rows->utc_text) - FRACTION_DIGITS - 1,
				 "%Y-%m-%dT%H:%M:%S.", &parts);
	rows->second = second;
	digits = rows->utc_text + rows->second_bytes;
	for (int i = FRACTION_DIGITS; i--; fraction /= 10)
		digits[i] = '0' + fraction % 10;
	memcpy(digits + FRACTION_DIGITS, "Z", 2);
	return rows->utc_text;
}

void kt_cells_times(struct kt_rows *rows, int64_t start_ns, int64_t dur_ns)
{
	const struct kutap_trace *trace = rows->export->trace;
	int64_t unix_ns = MAX(kutap_trace_unix_ns(trace, start_ns), 0);

	kt_cell_text(rows, trace->info.host);
	kt_cell_text(rows, utc_text(rows, unix_ns));
	kt_cell(rows, unix_ns);
	kt_cell(rows, start_ns);
	kt_cell(rows, dur_ns);
}

void kt_cells_thread(struct kt_rows *rows, const struct kutap_thread *thread)
{
	kt_cell_if(rows, thread ? thread->tid : 0, thread);
	kt_cell_if(rows, thread ? thread->pid : 0, thread);
	kt_cell_text(rows, thread ? thread->name : NULL);
	kt_cell_text(rows, thread ? thread->process_name : NULL);
	kt_cell_text(rows, thread ? kutap_trace_cgroup_path(rows->export->trace, thread->cgroup_id)
				  : NULL);
}

void kt_cells_resource(struct kt_rows *rows, const struct kutap_resource *resource)
{
	kt_cell_text(rows, resource ? kutap_resource_kind_name(resource->kind) : NULL);
	kt_cell_text(rows, resource ? resource->name : NULL);
	kt_cell_text(rows, resource ? resource->device : NULL);
	kt_cell_text(rows, resource ? resource->limit : NULL);
}

int kt_row_end(struct kt_rows *rows, enum kutap_export_table table)
{
	struct kutap_error *failure = &rows->export->failure;

	if (!failure->code && kt_rows_want(rows, table))
		rows->result = rows->on_row(table, rows->cells, rows->count, rows->context);
	rows->count = 0;
	if (rows->result && !failure->code)
		(void)kt_fail(failure, -ECANCELED, "the visit was ended by its callback");
	return failure->code;
}

int kt_export_rows(struct kt_export *export, uint64_t tables, kutap_cells_fn *on_row, void *context)
{
	struct kt_rows rows = { export, tables, on_row, context, .second = -1 };

	if (kt_rows_want(&rows, KUTAP_ROWS_RESOURCES) && !(rows.resources = kt_resources_new()))
		return kt_no_memory(&export->failure);
	kt_rows_of_activity(&rows);
	kt_rows_of_requests(&rows);
	kt_rows_of_samples(&rows);
	kt_rows_of_resources(&rows);
	kt_numbering_free(&rows.stack_ids);
	kt_table_free(&rows.resource_totals, free);
	kt_resources_free(rows.resources);
	return rows.result ?: export->failure.code;
}

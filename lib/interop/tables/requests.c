// SPDX-License-Identifier: MIT
/* The tables of requests and of their causes. */
#include <kutap/causes.h>
#include <kutap/containers.h>

#include "interop/tables/rows.h"

static int add_request(const struct kutap_request *request, void *context)
{
	struct kt_rows *rows = context;

	kt_cells_times(rows, request->start_ns, request->dur_ns);
	kt_cells_thread(rows, request->thread);
	kt_cell(rows, (int64_t)request->id);
	kt_cell_if(rows, (int64_t)request->parent_id, request->parent_id);
	kt_cell_text(rows, kutap_side_name(request->side));
	kt_cell_text(rows, request->service);
	kt_cell_text(rows, request->local);
	kt_cell_text(rows, request->peer);
	kt_cell_if(rows, request->peer_thread ? request->peer_thread->pid : 0,
		   request->peer_thread);
	kt_cell(rows, request->queued_ns);
	kt_cell(rows, (int64_t)request->bytes_in);
	kt_cell(rows, (int64_t)request->bytes_out);
	kt_cell_if(rows, request->request_sequence, request->request_sequence);
	kt_cell_if(rows, request->reply_sequence, request->reply_sequence);
	kt_cell(rows, !(request->flags & KUTAP_REQUEST_UNFINISHED));
	kt_cell(rows, !!(request->flags & KUTAP_REQUEST_START_UNSEEN));
	kt_cell(rows, !!(request->flags & KUTAP_REQUEST_LOST));
	kt_cell(rows, !!(request->flags & KUTAP_REQUEST_OVERLAPPED));
	kt_cell(rows, !!(request->flags & KUTAP_REQUEST_STREAM));
	kt_cell(rows, request->outcome == KUTAP_OUTCOME_MEASURED);
	return kt_row_end(rows, KUTAP_ROWS_REQUESTS);
}

static void add_culprit(struct kt_rows *rows, const struct kutap_thread *culprit)
{
	const struct kutap_trace *trace = rows->export->trace;

	kt_cell_if(rows, culprit ? culprit->tid : 0, culprit);
	kt_cell_text(rows, culprit ? culprit->process_name : NULL);
	kt_cell_text(rows,
		     culprit ? kutap_trace_cgroup_names(trace, culprit->cgroup_id)->stable_name
			     : NULL);
}

static void add_share(struct kt_rows *rows, const struct kutap_breakdown *breakdown,
		      const struct kutap_share *share)
{
	const struct kutap_request *request = breakdown->request;
	int64_t stack_id = kt_rows_add_stack(rows, share->frames, share->frame_count);

	kt_rows_count_share(rows, share->resource, share->dur_ns);
	if (!kt_rows_want(rows, KUTAP_ROWS_CAUSES))
		return;
	kt_cells_times(rows, request->start_ns, share->dur_ns);
	kt_cells_thread(rows, share->thread->tid ? share->thread : NULL);
	kt_cell(rows, (int64_t)request->id);
	kt_cell(rows, request->dur_ns);
	kt_cell(rows, request->outcome == KUTAP_OUTCOME_MEASURED);
	kt_cell_text(rows, request->service);
	kt_cell_text(rows, kutap_stage_name(share->stage));
	kt_cell_text(rows, share->service);
	kt_cell_text(rows, kutap_cause_name(share->cause));
	kt_cell_text(rows, share->name);
	kt_cell_text(rows, share->call_name);
	kt_cells_resource(rows, share->resource);
	add_culprit(rows, share->culprit);
	kt_cell(rows, !!(share->flags & KUTAP_SHARE_DELAY));
	kt_cell(rows, !!(share->flags & KUTAP_SHARE_PARKED));
	kt_cell(rows, !!(share->flags & KUTAP_SHARE_INFERRED));
	kt_cell(rows, share == breakdown->root_cause);
	kt_cell_if(rows, stack_id, stack_id);
	kt_cell_text(rows, kutap_share_text(share));
	kt_row_end(rows, KUTAP_ROWS_CAUSES);
}

static int add_shares(const struct kutap_breakdown *breakdown, void *context)
{
	struct kt_rows *rows = context;

	for (size_t i = 0; i < breakdown->share_count; i++)
		add_share(rows, breakdown, breakdown->shares[i]);
	return rows->export->failure.code;
}

static void add_causes(struct kt_rows *rows)
{
	struct kt_export *export = rows->export;
	struct kutap_causes_options options = { sizeof(options), export->options.selection,
						.on_breakdown = add_shares, .context = rows };
	struct kutap_causes *causes;

	if (export->failure.code ||
	    kutap_causes_open(export->trace, &options, &causes, &export->failure))
		return;
	kutap_causes_read(causes, &export->failure);
	kutap_causes_close(causes);
}

void kt_rows_of_requests(struct kt_rows *rows)
{
	if (kt_rows_want(rows, KUTAP_ROWS_REQUESTS))
		kt_export_requests(rows->export, add_request, rows);
	if (kt_rows_want(rows, KUTAP_ROWS_CAUSES) || kt_rows_want(rows, KUTAP_ROWS_RESOURCES) ||
	    (kt_rows_want(rows, KUTAP_ROWS_STACKS) && kutap_trace_stack_info(rows->export->trace)))
		add_causes(rows);
}

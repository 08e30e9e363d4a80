// SPDX-License-Identifier: MIT
/* The tables of threads, spans, calls and waits. */
#include <kutap/containers.h>

#include "base/error.h"
#include "interop/tables/rows.h"

struct seen_thread {
	const struct kutap_thread *thread; /* as it was last; NULL if it has no span */
	int64_t from_ns;
	int64_t to_ns;
	int64_t cpu_ns;
};

struct scan {
	struct kt_rows *rows;
	struct seen_thread *threads; /* by index */
	size_t capacity;
};

static void add_pid(struct kt_rows *rows, const struct kutap_thread *thread)
{
	kt_cell_if(rows, thread ? thread->pid : 0, thread);
}

static int add_span(struct kt_rows *rows, const struct kutap_span *span)
{
	kt_cells_times(rows, span->start_ns, span->dur_ns);
	kt_cell_if(rows, span->cpu, span->cpu != KUTAP_NO_CPU);
	kt_cells_thread(rows, span->thread);
	kt_cell_text(rows, kt_kind_name(span));
	kt_cell_text(rows, span->name);
	kt_cell(rows, !!(span->flags & KUTAP_FLAG_ESTIMATED));
	kt_cell_if(rows, span->arg, span->flags & KUTAP_FLAG_HAS_ARG);
	kt_cell_if(rows, span->result, span->flags & KUTAP_FLAG_HAS_RESULT);
	kt_cell_if(rows, (int64_t)span->rpc_id, span->rpc_id);
	kt_cell_text(rows, span->call_name);
	kt_cell_if(rows, span->waker ? span->waker->tid : 0, span->waker);
	kt_cell_text(rows, span->waker_name);
	kt_cell_if(rows, span->ipc_milli, span->flags & KUTAP_FLAG_HAS_IPC);
	kt_cell_if(rows, span->llc_misses, span->flags & KUTAP_FLAG_HAS_LLC);
	return kt_row_end(rows, KUTAP_ROWS_SPANS);
}

static bool see_thread(struct scan *scan, const struct kutap_span *span)
{
	const uint64_t not_its_own = KUTAP_BIT(KUTAP_SPAN_IRQ) | KUTAP_BIT(KUTAP_SPAN_SOFTIRQ) |
				     KUTAP_BIT(KUTAP_SPAN_WAIT);
	struct seen_thread *seen;

	if (!kt_reserve(scan->threads, scan->capacity, (size_t)span->thread->index + 1))
		return false;
	seen = &scan->threads[span->thread->index];
	seen->from_ns = seen->thread ? MIN(seen->from_ns, span->start_ns) : span->start_ns;
	seen->to_ns = MAX(seen->to_ns, span->start_ns + span->dur_ns);
	seen->thread = span->thread;
	if (!(KUTAP_BIT(span->kind) & not_its_own))
		kt_add(&seen->cpu_ns, span->dur_ns);
	return true;
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct scan *scan = context;

	if (kt_rows_want(scan->rows, KUTAP_ROWS_THREADS) && span->thread->tid &&
	    !see_thread(scan, span))
		return -ENOMEM;
	return kt_rows_want(scan->rows, KUTAP_ROWS_SPANS) ? add_span(scan->rows, span) : 0;
}

static void add_thread(struct kt_rows *rows, const struct seen_thread *seen)
{
	const struct kutap_trace *trace = rows->export->trace;
	const struct kutap_thread *thread = seen->thread;
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(trace, thread->cgroup_id);
	uint32_t inner_pid = kutap_trace_inner_pid(trace, thread);

	kt_cells_times(rows, seen->from_ns, seen->to_ns - seen->from_ns);
	kt_cells_thread(rows, thread);
	kt_cell(rows, seen->cpu_ns);
	kt_cell(rows, !!(thread->flags & KUTAP_THREAD_KERNEL));
	kt_cell_text(rows, kutap_trace_thread_title(trace, thread, -1));
	kt_cell_if(rows, inner_pid, inner_pid);
	kt_cell_text(rows, names->container);
	kt_cell_text(rows, names->container_id);
	kt_cell_text(rows, names->pod);
	kt_cell_text(rows, names->pod_namespace);
	kt_cell_text(rows, names->unit);
	kt_cell_text(rows, names->stable_name);
	kt_row_end(rows, KUTAP_ROWS_THREADS);
}

static void add_spans_and_threads(struct kt_rows *rows)
{
	struct scan scan = { rows };

	kt_export_pass(rows->export, &(struct kt_pass){ .on_span = take_span, .context = &scan });
	for (size_t i = 0; i < scan.capacity; i++)
		if (scan.threads[i].thread)
			add_thread(rows, &scan.threads[i]);
	free(scan.threads);
}

static int add_call(const struct kt_call *call, void *context)
{
	struct kt_rows *rows = context;

	kt_cells_times(rows, call->start_ns, call->end_ns - call->start_ns);
	kt_cell_if(rows, call->cpu, call->cpu != KUTAP_NO_CPU);
	kt_cells_thread(rows, call->thread);
	kt_cell_text(rows,
		     kutap_span_kind_name(call->is_fault ? KUTAP_SPAN_FAULT : KUTAP_SPAN_SYSCALL));
	kt_cell_text(rows, call->name);
	kt_cell(rows, call->cpu_ns);
	kt_cell_if(rows, call->arg, call->flags & KUTAP_FLAG_HAS_ARG);
	kt_cell_if(rows, call->result, call->flags & KUTAP_FLAG_HAS_RESULT);
	kt_cell_text(rows, kt_call_failed(call)
				   ? kutap_trace_errno_name(rows->export->trace, (int)-call->result)
				   : NULL);
	kt_cell(rows, !!(call->flags & KUTAP_FLAG_MAJOR));
	kt_cell(rows, call->began_unseen);
	return kt_row_end(rows, KUTAP_ROWS_CALLS);
}

/* A call may cross CPUs, so the selection chooses whole calls and not their spans. */
static void add_calls(struct kt_rows *rows)
{
	struct kt_export *export = rows->export;
	struct kt_pass pass = {
		.from_ns = export->selection.from_ns,
		.to_ns = export->selection.to_ns,
		.selection = &export->selection,
		.on_call = add_call,
		.context = rows,
	};

	if (!export->failure.code)
		kt_pass_run(&pass, export->trace, &export->failure);
	kt_pass_close(&pass);
}

static int add_wait(const struct kt_wait *wait, void *context)
{
	struct kt_rows *rows = context;

	kt_rows_count_wait(rows, wait->resource, wait->end_ns - wait->start_ns);
	kt_cells_times(rows, wait->start_ns, wait->end_ns - wait->start_ns);
	kt_cells_thread(rows, wait->thread);
	kt_cell_text(rows, kutap_wait_reason_name(wait->reason));
	kt_cells_resource(rows, wait->resource);
	add_pid(rows, wait->resource ? wait->resource->peer : NULL);
	add_pid(rows, wait->blocker);
	kt_cell_text(rows, kt_wait_detail_name(wait->detail));
	kt_cell_text(rows, wait->device ? wait->device->name : NULL);
	kt_cell_if(rows, wait->queued_ns, kt_wait_has_queue_time(wait));
	return kt_row_end(rows, KUTAP_ROWS_WAITS);
}

void kt_rows_of_activity(struct kt_rows *rows)
{
	if (kt_rows_want(rows, KUTAP_ROWS_THREADS) || kt_rows_want(rows, KUTAP_ROWS_SPANS))
		add_spans_and_threads(rows);
	if (kt_rows_want(rows, KUTAP_ROWS_CALLS))
		add_calls(rows);
	if (kt_rows_want(rows, KUTAP_ROWS_WAITS) || kt_rows_want(rows, KUTAP_ROWS_RESOURCES))
		kt_export_pass(rows->export,
			       &(struct kt_pass){ .on_wait = add_wait, .context = rows });
}

// SPDX-License-Identifier: MIT
/* The pass that fills the stats' tables. */
#include "analyze/stats/stats.h"

#include <stdlib.h>

#include "analyze/cgroups.h"
#include "base/abi.h"

#define WAIT_TABLES (KUTAP_BIT(KUTAP_TABLE_WAIT) | KUTAP_BIT(KUTAP_TABLE_RESOURCE))
#define EVENTS                                                                     \
	(KUTAP_BIT(KUTAP_EVENT_IRQ_ENTER) | KUTAP_BIT(KUTAP_EVENT_SOFTIRQ_ENTER) | \
	 KUTAP_BIT(KUTAP_EVENT_SWITCH) | KUTAP_BIT(KUTAP_EVENT_SAMPLE) |           \
	 KUTAP_BIT(KUTAP_EVENT_STEAL) | KUTAP_BIT(KUTAP_EVENT_SOCKET) | KT_THROTTLE_EVENTS)

struct thread {
	struct kt_aggregate *running;
	struct kt_aggregate *queued;
};

struct interrupt {
	struct kt_aggregate *agg; /* NULL for none */
	const struct kutap_thread *thread;
	int64_t start_ns;
	int64_t dur_ns;
};

struct cpu {
	/* The current time slice. */
	const struct kutap_thread *thread;
	bool selected;
	int64_t start_ns;
	int64_t kind_ns[KT_CPU_KINDS];

	struct interrupt irq;
	struct interrupt softirq;
	struct kt_aggregate *agg; /* NULL if it is not selected */
};

struct scan {
	struct kutap_stats *stats;
	struct kt_selection selection;
	struct kt_cgroups cgroups;
	struct thread *threads; /* by index */
	size_t thread_capacity;
	struct cpu *cpus;
	size_t cpu_count;
	struct kutap_span cpu_wait; /* held until the switch that tells its CPU */
	bool has_sockets;
};

static inline void record(struct scan *scan, struct kt_aggregate *agg, size_t exact_count,
			  int64_t start_ns, int64_t dur_ns, const struct kutap_thread *thread)
{
	if (agg && !kt_distribution_add(&agg->times, exact_count, start_ns, dur_ns,
					thread->tid ? thread : NULL))
		scan->stats->out_of_memory = true;
}

/* The thread's aggregate in the thread or runqueue table, under its latest name. */
static struct kt_aggregate *thread_agg(struct scan *scan, enum kutap_table table,
				       const struct kutap_thread *thread)
{
	struct kt_aggregate **agg;
	struct thread *state;

	if (!kt_reserve(scan->threads, scan->thread_capacity, (size_t)thread->index + 1)) {
		scan->stats->out_of_memory = true;
		return NULL;
	}
	state = &scan->threads[thread->index];
	agg = table == KUTAP_TABLE_THREAD ? &state->running : &state->queued;
	if (!*agg)
		*agg = kt_aggregate_add(scan->stats, table);
	if (*agg && (*agg)->thread != thread) {
		(*agg)->thread = thread;
		(*agg)->name = thread->name;
		(*agg)->id = thread->tid;
	}
	return *agg;
}

static struct kt_aggregate *cgroup_agg(struct scan *scan, uint64_t id)
{
	const struct kt_cgroup *cgroup = kt_cgroup_find(&scan->cgroups, id);

	return id ? kt_aggregate_get(scan->stats, KUTAP_TABLE_CGROUP, cgroup ? cgroup->path : "",
				     NULL, id)
		  : NULL;
}

static void end_slice(struct scan *scan, struct cpu *cpu)
{
	const struct kutap_thread *thread = cpu->thread;
	struct kt_aggregate *aggs[3] = { cpu->agg };
	int64_t own_ns = 0;

	if (!thread || !cpu->selected)
		return;
	for (size_t kind = 0; kind < KUTAP_SPAN_IDLE; kind++)
		if (kind != KUTAP_SPAN_IRQ && kind != KUTAP_SPAN_SOFTIRQ)
			own_ns += cpu->kind_ns[kind];
	if (cpu->kind_ns[KUTAP_SPAN_SOFTIRQ] && kt_serves_interrupts(thread))
		own_ns += cpu->kind_ns[KUTAP_SPAN_SOFTIRQ];
	if (thread->tid && own_ns) {
		aggs[1] = thread_agg(scan, KUTAP_TABLE_THREAD, thread);
		aggs[2] = cgroup_agg(scan, thread->cgroup_id);
	}
	for (size_t i = 0; i < ARRAY_SIZE(aggs); i++) {
		if (!aggs[i])
			continue;
		for (size_t kind = 0; kind < KT_CPU_KINDS; kind++)
			kt_add(&aggs[i]->use->kind_ns[kind], cpu->kind_ns[kind]);
		if (aggs[1])
			record(scan, aggs[i], i == 1 ? KT_EXACT_FOR_THREADS : KT_EXACT,
			       cpu->start_ns, own_ns, thread);
	}
}

static void begin_slice(struct scan *scan, struct cpu *cpu, const struct kutap_thread *thread,
			int64_t time_ns)
{
	end_slice(scan, cpu);
	memset(cpu->kind_ns, 0, sizeof(cpu->kind_ns));
	cpu->thread = thread;
	cpu->start_ns = time_ns;
	cpu->selected = cpu->agg && kt_selection_has_thread(&scan->selection, thread);
}

static void end_interrupt(struct scan *scan, struct interrupt *interrupt)
{
	record(scan, interrupt->agg, KT_EXACT, interrupt->start_ns, interrupt->dur_ns,
	       interrupt->thread);
	interrupt->agg = NULL;
}

static void begin_interrupt(struct scan *scan, struct cpu *cpu, bool soft, const char *name,
			    uint32_t code, uint32_t flags, int64_t time_ns)
{
	static const char softirq[] = "softirq", vector[] = "vector", irq[] = "irq";
	struct interrupt *interrupt = soft ? &cpu->softirq : &cpu->irq;
	const char *detail = soft ? softirq : flags & KUTAP_FLAG_VECTOR ? vector : irq;

	end_interrupt(scan, interrupt);
	*interrupt = (struct interrupt){
		.agg = kt_aggregate_get(scan->stats, KUTAP_TABLE_INTERRUPT, name, detail, code),
		.thread = cpu->thread,
		.start_ns = time_ns,
	};
}

static inline void record_call(struct scan *scan, struct kt_aggregate *agg,
			       const struct kt_call *call)
{
	if (!agg)
		return;
	kt_add(&agg->cpu_ns, call->cpu_ns);
	agg->errors += kt_call_failed(call);
	record(scan, agg, KT_EXACT, call->start_ns, call->end_ns - call->start_ns, call->thread);
}

static int handle_call(const struct kt_call *call, void *context)
{
	static const char *const page_faults[] = { "minor", "major" };
	struct scan *scan = context;
	struct kutap_stats *stats = scan->stats;
	enum kutap_table table = call->is_fault ? KUTAP_TABLE_FAULT : KUTAP_TABLE_SYSCALL;
	const char *name = call->name;

	if (call->is_fault && name == stats->trace->names.traps[KT_PAGE_FAULT])
		name = page_faults[!!(call->flags & KUTAP_FLAG_MAJOR)];
	if (!call->began_unseen)
		record_call(scan, kt_aggregate_get(stats, table, name, NULL, 0), call);
	if (kt_call_failed(call))
		record_call(scan,
			    kt_aggregate_get(stats, KUTAP_TABLE_ERRNO, NULL, name, -call->result),
			    call);
	return stats->out_of_memory;
}

static void end_cpu_wait(struct scan *scan, struct cpu *cpu)
{
	const struct kutap_span *wait = &scan->cpu_wait;
	const struct kutap_thread *thread = wait->thread;

	scan->cpu_wait.thread = NULL;
	if (cpu ? cpu->agg != NULL : !scan->selection.by_cpu) {
		struct kt_aggregate *aggs[] = {
			cpu ? cpu->agg : NULL,
			thread_agg(scan, KUTAP_TABLE_THREAD, thread),
			cgroup_agg(scan, thread->cgroup_id),
		};

		record(scan, thread_agg(scan, KUTAP_TABLE_RUNQUEUE, thread), KT_EXACT_FOR_THREADS,
		       wait->start_ns, wait->dur_ns, thread);
		for (size_t i = 0; i < ARRAY_SIZE(aggs); i++)
			if (aggs[i])
				kt_add(&aggs[i]->use->runqueue_ns, wait->dur_ns);
	}
}

static void handle_wait(struct scan *scan, const struct kutap_span *span)
{
	if (scan->cpu_wait.thread)
		end_cpu_wait(scan, NULL);
	if (span->code == KUTAP_WAIT_CPU && kt_cpu_wait_is_certain(span, &scan->selection) &&
	    kt_selection_has_thread(&scan->selection, span->thread))
		scan->cpu_wait = *span;
}

static __attribute__((noinline)) int handle_any_span(struct scan *scan,
						     const struct kutap_span *span)
{
	struct cpu *cpu;

	if (span->cpu >= scan->cpu_count) {
		if (span->kind == KUTAP_SPAN_WAIT)
			handle_wait(scan, span);
		return scan->stats->out_of_memory;
	}
	cpu = &scan->cpus[span->cpu];
	if (cpu->thread != span->thread)
		begin_slice(scan, cpu, span->thread, span->start_ns);
	if (!cpu->selected)
		return scan->stats->out_of_memory;
	cpu->start_ns = MIN(cpu->start_ns, span->start_ns);
	cpu->kind_ns[span->kind] += span->dur_ns;
	if (span->kind == KUTAP_SPAN_IRQ || span->kind == KUTAP_SPAN_SOFTIRQ) {
		bool soft = span->kind == KUTAP_SPAN_SOFTIRQ;
		struct interrupt *interrupt = soft ? &cpu->softirq : &cpu->irq;

		if (unlikely(!interrupt->agg || interrupt->agg->name != span->name))
			begin_interrupt(scan, cpu, soft, span->name, span->code, span->flags,
					span->start_ns);
		interrupt->dur_ns += span->dur_ns;
	}
	return scan->stats->out_of_memory;
}

/* Fast path: most spans only add to the current slice. */
static int handle_span(const struct kutap_span *span, void *context)
{
	struct scan *scan = context;
	struct cpu *cpu;

	if (span->kind > KUTAP_SPAN_SYSCALL || span->cpu >= scan->cpu_count)
		return handle_any_span(scan, span);
	cpu = &scan->cpus[span->cpu];
	if (cpu->thread != span->thread || span->start_ns < cpu->start_ns)
		return handle_any_span(scan, span);
	cpu->kind_ns[span->kind] += span->dur_ns;
	return 0;
}

static void handle_sample(struct scan *scan, const struct kutap_event *event)
{
	static const char kernel[] = "kernel", unnamed[] = "(no symbol)", idle[] = "(idle)";
	const char *name = *event->name ? event->name : event->thread->tid ? unnamed : idle;
	struct kt_aggregate *agg = kt_aggregate_get(
		scan->stats, KUTAP_TABLE_SYMBOL, name,
		event->flags & KUTAP_FLAG_USER ? event->thread->process_name : kernel, 0);

	record(scan, agg, 0, 0, 0, event->thread);
}

static int handle_event(const struct kutap_event *event, void *context)
{
	struct scan *scan = context;
	struct cpu *cpu;

	scan->has_sockets |= event->type == KUTAP_EVENT_SOCKET;
	if (unlikely(event->cpu >= scan->cpu_count) || event->type == KUTAP_EVENT_SOCKET)
		return 0;
	cpu = &scan->cpus[event->cpu];
	if (cpu->thread != event->thread)
		begin_slice(scan, cpu, event->thread, event->time_ns);
	if (event->type == KUTAP_EVENT_SWITCH) {
		if (scan->cpu_wait.thread)
			end_cpu_wait(scan, scan->cpu_wait.thread->index == event->other->index
						   ? cpu
						   : NULL);
	} else if (KUTAP_BIT(event->type) & KT_THROTTLE_EVENTS) {
		return kt_cgroups_add_event(&scan->cgroups, event);
	} else if (!cpu->selected) {
		return scan->stats->out_of_memory;
	} else if (event->type == KUTAP_EVENT_SAMPLE) {
		handle_sample(scan, event);
	} else if (event->type == KUTAP_EVENT_STEAL) {
		kt_add(&cpu->agg->use->steal_ns, event->value);
	} else {
		begin_interrupt(scan, cpu, event->type == KUTAP_EVENT_SOFTIRQ_ENTER, event->name,
				event->code, event->flags, event->time_ns);
	}
	return scan->stats->out_of_memory;
}

static int handle_interval(const struct kt_interval *interval, void *context)
{
	struct scan *scan = context;

	record(scan,
	       kt_aggregate_get(scan->stats,
				interval->kind == KT_INTERVAL_RPC ? KUTAP_TABLE_RPC
								  : KUTAP_TABLE_MARK,
				interval->label, NULL, 0),
	       KT_EXACT, interval->start_ns, interval->end_ns - interval->start_ns,
	       interval->thread);
	return scan->stats->out_of_memory;
}

/* The quota may be an ancestor's. Without the events, cpu.stat still tells of the whole trace. */
static void add_throttling(struct scan *scan)
{
	const struct kt_stats_table *table = &scan->stats->tables[KUTAP_TABLE_CGROUP];
	const struct kt_selection *selection = &scan->selection;
	bool whole = !selection->from_ns && !selection->by_cpu &&
		     selection->to_ns >= scan->stats->trace->info.duration_ns;

	kt_cgroups_finish(&scan->cgroups, scan->stats->trace->info.duration_ns);
	for (size_t i = 0, count = table->count; i < count; i++) {
		const struct kt_cgroup *cgroup = kt_cgroup_find(&scan->cgroups, table->aggs[i]->id);

		for (; cgroup; cgroup = cgroup->parent) {
			bool counted = whole && !cgroup->seen_throttled && !scan->cgroups.has_hook;
			int64_t dur_ns = counted ? cgroup->cpu_stat_ns : cgroup->throttled_ns;
			struct kt_aggregate *agg = dur_ns > 0 ? cgroup_agg(scan, cgroup->id) : NULL;

			if (agg)
				agg->use->throttled_ns = dur_ns;
		}
	}
}

static void finish(struct scan *scan)
{
	const struct kt_stats_table *failures = &scan->stats->tables[KUTAP_TABLE_ERRNO];

	if (scan->cpu_wait.thread)
		end_cpu_wait(scan, NULL);
	for (size_t i = 0; i < scan->cpu_count; i++) {
		end_slice(scan, &scan->cpus[i]);
		end_interrupt(scan, &scan->cpus[i].irq);
		end_interrupt(scan, &scan->cpus[i].softirq);
	}
	for (size_t i = 0; i < failures->count; i++)
		failures->aggs[i]->name =
			kutap_trace_errno_name(scan->stats->trace, (int)failures->aggs[i]->id);
	add_throttling(scan);
}

static int handle_sleep(const struct kt_wait *wait, void *context)
{
	struct scan *scan = context;

	return kt_stats_add_wait(scan->stats, &scan->selection, wait);
}

static bool set_up(struct scan *scan)
{
	struct kutap_stats *stats = scan->stats;
	const struct kutap_info *info = &stats->trace->info;
	size_t count = kt_trace_cpu_limit(stats->trace);

	scan->cpus = calloc(count + 1, sizeof(struct cpu));
	if (!scan->cpus || kt_cgroups_init(&scan->cgroups, stats->trace, &scan->selection))
		return false;
	scan->cpu_count = count;
	for (size_t i = 0; i < info->cpu_count; i++)
		if (kt_selection_has_cpu(&scan->selection, info->cpus[i]))
			scan->cpus[info->cpus[i]].agg =
				kt_aggregate_get(stats, KUTAP_TABLE_CPU, NULL, NULL, info->cpus[i]);
	return !stats->out_of_memory;
}

static int run_scan(struct scan *scan, const struct kutap_selection *selection, uint64_t tables,
		    struct kutap_error *error)
{
	struct kutap_trace *trace = scan->stats->trace;
	struct kt_pass pass;
	int err = kt_selection_init(&scan->selection, trace, selection, error);

	if (err)
		return err;
	if (!set_up(scan) ||
	    (tables & WAIT_TABLES && !(scan->stats->resources = kt_resources_new())))
		return kt_no_memory(error);
	pass = (struct kt_pass){
		.from_ns = scan->selection.from_ns,
		.to_ns = scan->selection.to_ns,
		.event_types = EVENTS,
		.flags = kt_trace_is_small(trace) ? KUTAP_CURSOR_WHOLE_TRACE : 0,
		.selection = &scan->selection,
		.on_event = handle_event,
		.on_span = handle_span,
		.on_interval = handle_interval,
		.on_call = handle_call,
		.on_wait = handle_sleep,
		.resources = scan->stats->resources,
		.min_named_ns = tables & KUTAP_BIT(KUTAP_TABLE_RESOURCE) ? 0 : INT64_MAX,
		.context = scan,
	};
	err = kt_pass_run(&pass, trace, error);
	scan->stats->intervals = pass.intervals;
	pass.intervals = NULL;
	kt_pass_close(&pass);
	if (!err)
		finish(scan);
	return err;
}

int kutap_stats_open(struct kutap_trace *trace, const struct kutap_stats_options *theirs,
		     struct kutap_stats **result, struct kutap_error *error)
{
	struct kutap_stats_options options;
	struct scan scan = { 0 };
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	if (options.order > KUTAP_ORDER_MAX || options.reserved)
		return kt_too_new(error, "order or option");
	scan.stats = calloc(1, sizeof(*scan.stats));
	if (!scan.stats)
		return kt_no_memory(error);
	scan.stats->trace = trace;
	options.tables = options.tables ?: UINT64_MAX;
	err = run_scan(&scan, options.selection, options.tables, error);
	if (!err && scan.has_sockets && options.tables & KUTAP_BIT(KUTAP_TABLE_SERVICE))
		err = kt_stats_add_services(scan.stats, &scan.selection, error);
	free(scan.threads);
	free(scan.cpus);
	kt_cgroups_free(&scan.cgroups);
	kt_selection_free(&scan.selection);
	if (!err)
		kt_stats_finish(scan.stats, options.tables, options.order);
	if (scan.stats->out_of_memory)
		err = kt_no_memory(error);
	if (err)
		kutap_stats_close(scan.stats);
	else
		*result = scan.stats;
	return err;
}

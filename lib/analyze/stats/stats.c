// SPDX-License-Identifier: MIT
/* The pass that fills the stats' tables. */
#include "analyze/stats/stats.h"

#include <stdlib.h>

#include "analyze/cgroups.h"
#include "base/abi.h"
#include "model/selection.h"

#define MAX_ERRNO 4095
#define PAGE_FAULT (KUTAP_ENTRY_FAULT & 0xff)

#define EVENTS                                                                        \
	(KUTAP_BIT(KUTAP_EVENT_SYSCALL_ENTER) | KUTAP_BIT(KUTAP_EVENT_SYSCALL_EXIT) | \
	 KUTAP_BIT(KUTAP_EVENT_FAULT_ENTER) | KUTAP_BIT(KUTAP_EVENT_FAULT_EXIT) |     \
	 KUTAP_BIT(KUTAP_EVENT_IRQ_ENTER) | KUTAP_BIT(KUTAP_EVENT_SOFTIRQ_ENTER) |    \
	 KUTAP_BIT(KUTAP_EVENT_SWITCH) | KUTAP_BIT(KUTAP_EVENT_SAMPLE) |              \
	 KUTAP_BIT(KUTAP_EVENT_STEAL) | KT_THROTTLE_EVENTS | KT_INTERVAL_EVENTS)

/* A system call or fault that a thread is in. */
struct call {
	const char *name; /* NULL for none */
	const struct kutap_thread *thread;
	int64_t start_ns;
	int64_t seen_ns; /* it lasted at least until then */
	int64_t cpu_ns;
	bool selected;
	bool start_unseen; /* counted only in the errno table */
};

struct thread {
	struct call syscall;
	struct call fault;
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

struct pass {
	struct kutap_stats *stats;
	struct kt_selection selection;
	struct kt_cgroups cgroups;
	struct thread *threads; /* by index */
	size_t thread_capacity;
	struct cpu *cpus;
	size_t cpu_count;
	struct kutap_span cpu_wait; /* held until the switch that tells its CPU */
};

static inline struct thread *thread_of(struct pass *pass, const struct kutap_thread *thread)
{
	if (kt_reserve(pass->threads, pass->thread_capacity, (size_t)thread->index + 1))
		return &pass->threads[thread->index];
	pass->stats->out_of_memory = true;
	return NULL;
}

static inline void record(struct pass *pass, struct kt_aggregate *agg, size_t exact_count,
			  int64_t start_ns, int64_t dur_ns, const struct kutap_thread *thread)
{
	if (agg && !kt_distribution_add(&agg->times, exact_count, start_ns, dur_ns,
					thread->tid ? thread : NULL))
		pass->stats->out_of_memory = true;
}

/* The thread's aggregate in the thread or runqueue table, under its latest name. */
static struct kt_aggregate *thread_agg(struct pass *pass, enum kutap_table table,
				       const struct kutap_thread *thread)
{
	struct thread *state = thread_of(pass, thread);
	struct kt_aggregate **agg;

	if (!state)
		return NULL;
	agg = table == KUTAP_TABLE_THREAD ? &state->running : &state->queued;
	if (!*agg)
		*agg = kt_aggregate_add(pass->stats, table);
	if (*agg && (*agg)->thread != thread) {
		(*agg)->thread = thread;
		(*agg)->name = thread->name;
		(*agg)->id = thread->tid;
	}
	return *agg;
}

static struct kt_aggregate *cgroup_agg(struct pass *pass, uint64_t id)
{
	const struct kt_cgroup *cgroup = kt_cgroup_find(&pass->cgroups, id);

	return id ? kt_aggregate_get(pass->stats, KUTAP_TABLE_CGROUP, cgroup ? cgroup->path : "",
				     NULL, id)
		  : NULL;
}

static void end_slice(struct pass *pass, struct cpu *cpu)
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
		aggs[1] = thread_agg(pass, KUTAP_TABLE_THREAD, thread);
		aggs[2] = cgroup_agg(pass, thread->cgroup_id);
	}
	for (size_t i = 0; i < ARRAY_SIZE(aggs); i++) {
		if (!aggs[i])
			continue;
		for (size_t kind = 0; kind < KT_CPU_KINDS; kind++)
			kt_add(&aggs[i]->use->kind_ns[kind], cpu->kind_ns[kind]);
		if (aggs[1])
			record(pass, aggs[i], i == 1 ? KT_EXACT_FOR_THREADS : KT_EXACT,
			       cpu->start_ns, own_ns, thread);
	}
}

static void begin_slice(struct pass *pass, struct cpu *cpu, const struct kutap_thread *thread,
			int64_t time_ns)
{
	end_slice(pass, cpu);
	memset(cpu->kind_ns, 0, sizeof(cpu->kind_ns));
	cpu->thread = thread;
	cpu->start_ns = time_ns;
	cpu->selected = cpu->agg && kt_selection_has_thread(&pass->selection, thread);
}

static void end_interrupt(struct pass *pass, struct interrupt *interrupt)
{
	record(pass, interrupt->agg, KT_EXACT, interrupt->start_ns, interrupt->dur_ns,
	       interrupt->thread);
	interrupt->agg = NULL;
}

static void begin_interrupt(struct pass *pass, struct cpu *cpu, bool soft, const char *name,
			    uint32_t code, uint32_t flags, int64_t time_ns)
{
	static const char softirq[] = "softirq", vector[] = "vector", irq[] = "irq";
	struct interrupt *interrupt = soft ? &cpu->softirq : &cpu->irq;
	const char *detail = soft ? softirq : flags & KUTAP_FLAG_VECTOR ? vector : irq;

	end_interrupt(pass, interrupt);
	*interrupt = (struct interrupt){
		.agg = kt_aggregate_get(pass->stats, KUTAP_TABLE_INTERRUPT, name, detail, code),
		.thread = cpu->thread,
		.start_ns = time_ns,
	};
}

static inline struct kt_aggregate *end_call(struct pass *pass, struct call *call,
					    enum kutap_table table, const char *name)
{
	struct kt_aggregate *agg = NULL;

	if (call->name && call->selected && !call->start_unseen) {
		agg = kt_aggregate_get(pass->stats, table, name, NULL, 0);
		record(pass, agg, KT_EXACT, call->start_ns, call->seen_ns - call->start_ns,
		       call->thread);
	}
	if (agg)
		kt_add(&agg->cpu_ns, call->cpu_ns);
	call->name = NULL;
	return agg;
}

static void end_fault(struct pass *pass, struct call *fault, bool major)
{
	static const char *const names[] = { "minor", "major" };
	bool is_page_fault = fault->name == pass->stats->trace->names.traps[PAGE_FAULT];

	end_call(pass, fault, KUTAP_TABLE_FAULT, is_page_fault ? names[major] : fault->name);
}

static inline void return_from_call(struct pass *pass, struct call *call,
				    const struct kutap_event *event, bool selected)
{
	bool failed = unlikely(event->value < 0) && event->value >= -MAX_ERRNO;
	struct kt_aggregate *agg, *failure;
	const char *name;

	if (failed && !call->name)
		*call = (struct call){ event->name, event->thread, event->time_ns,
				       .selected = selected,
				       .start_unseen = !(event->flags & KUTAP_FLAG_REFUSED) };
	name = call->name;
	call->seen_ns = event->time_ns;
	agg = end_call(pass, call, KUTAP_TABLE_SYSCALL, name);
	if (!failed || !call->selected)
		return;
	if (agg)
		agg->errors++;
	failure = kt_aggregate_get(pass->stats, KUTAP_TABLE_ERRNO, NULL, name, -event->value);
	record(pass, failure, KT_EXACT, call->start_ns, call->seen_ns - call->start_ns,
	       call->thread);
	if (failure) {
		failure->errors++;
		kt_add(&failure->cpu_ns, call->cpu_ns);
	}
}

/* A call in progress at the window's start counts from there. */
static inline void extend_call(struct pass *pass, struct call *call, const char *name,
			       const struct kutap_span *span, bool selected)
{
	if (unlikely(!call->name))
		*call = (struct call){ name, span->thread, span->start_ns, .selected = selected,
				       .start_unseen = span->start_ns != pass->selection.from_ns ||
						       !span->start_ns };
	if (call->name != name)
		return;
	call->seen_ns = span->start_ns + span->dur_ns;
	call->cpu_ns += span->kind == KUTAP_SPAN_WAIT ? 0 : span->dur_ns;
}

static void end_cpu_wait(struct pass *pass, struct cpu *cpu)
{
	const struct kutap_span *wait = &pass->cpu_wait;
	const struct kutap_thread *thread = wait->thread;

	pass->cpu_wait.thread = NULL;
	if (cpu ? cpu->agg != NULL : !pass->selection.by_cpu) {
		struct kt_aggregate *aggs[] = {
			cpu ? cpu->agg : NULL,
			thread_agg(pass, KUTAP_TABLE_THREAD, thread),
			cgroup_agg(pass, thread->cgroup_id),
		};

		record(pass, thread_agg(pass, KUTAP_TABLE_RUNQUEUE, thread), KT_EXACT_FOR_THREADS,
		       wait->start_ns, wait->dur_ns, thread);
		for (size_t i = 0; i < ARRAY_SIZE(aggs); i++)
			if (aggs[i])
				kt_add(&aggs[i]->use->runqueue_ns, wait->dur_ns);
	}
}

static void handle_wait(struct pass *pass, const struct kutap_span *span)
{
	const char *page_fault = pass->stats->trace->names.traps[PAGE_FAULT];
	struct thread *thread = thread_of(pass, span->thread);
	/* During an estimated wait the thread may have run, where events are missing. */
	bool certain =
		!(span->flags & KUTAP_FLAG_ESTIMATED) ||
		(span->start_ns == pass->selection.from_ns && span->waker_cpu == KUTAP_NO_CPU);

	if (pass->cpu_wait.thread)
		end_cpu_wait(pass, NULL);
	if (!thread || !kt_selection_has_thread(&pass->selection, span->thread))
		return;
	if (span->code == KUTAP_WAIT_CPU && certain)
		pass->cpu_wait = *span;
	if (span->code == KUTAP_WAIT_LOST) {
		end_call(pass, &thread->syscall, KUTAP_TABLE_SYSCALL, thread->syscall.name);
		end_fault(pass, &thread->fault, false);
	} else if (span->call_name) {
		extend_call(pass, span->call_name == page_fault ? &thread->fault : &thread->syscall,
			    span->call_name, span, !pass->selection.by_cpu);
	}
}

static int handle_span(const struct kutap_span *span, void *context)
{
	struct pass *pass = context;
	struct interrupt *interrupt;
	struct thread *thread;
	struct cpu *cpu;

	if (span->cpu >= pass->cpu_count) {
		if (span->kind == KUTAP_SPAN_WAIT)
			handle_wait(pass, span);
		return pass->stats->out_of_memory;
	}
	cpu = &pass->cpus[span->cpu];
	if (cpu->thread != span->thread)
		begin_slice(pass, cpu, span->thread, span->start_ns);
	if (!cpu->selected)
		return pass->stats->out_of_memory;
	cpu->start_ns = MIN(cpu->start_ns, span->start_ns);
	cpu->kind_ns[span->kind] += span->dur_ns;
	switch (span->kind) {
	case KUTAP_SPAN_SYSCALL:
	case KUTAP_SPAN_FAULT:
		thread = thread_of(pass, span->thread);
		if (thread)
			extend_call(pass,
				    span->kind == KUTAP_SPAN_FAULT ? &thread->fault
								   : &thread->syscall,
				    span->name, span, true);
		break;
	case KUTAP_SPAN_IRQ:
	case KUTAP_SPAN_SOFTIRQ:
		interrupt = span->kind == KUTAP_SPAN_IRQ ? &cpu->irq : &cpu->softirq;
		if (unlikely(!interrupt->agg || interrupt->agg->name != span->name))
			begin_interrupt(pass, cpu, span->kind == KUTAP_SPAN_SOFTIRQ, span->name,
					span->code, span->flags, span->start_ns);
		interrupt->dur_ns += span->dur_ns;
		break;
	}
	return pass->stats->out_of_memory;
}

static void handle_call_event(struct pass *pass, const struct kutap_event *event, bool selected)
{
	struct thread *thread = thread_of(pass, event->thread);
	struct call begun = { event->name, event->thread, event->time_ns, event->time_ns,
			      0,	   selected };

	if (!thread)
		return;
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
		if (unlikely(thread->syscall.name))
			end_call(pass, &thread->syscall, KUTAP_TABLE_SYSCALL, thread->syscall.name);
		thread->syscall = begun;
		return;
	case KUTAP_EVENT_SYSCALL_EXIT:
		return return_from_call(pass, &thread->syscall, event, selected);
	case KUTAP_EVENT_FAULT_ENTER:
		end_fault(pass, &thread->fault, false);
		thread->fault = begun;
		return;
	default:
		if (!(event->flags & KUTAP_FLAG_ESTIMATED))
			thread->fault.seen_ns = event->time_ns;
		return end_fault(pass, &thread->fault, event->flags & KUTAP_FLAG_MAJOR);
	}
}

static void handle_sample(struct pass *pass, const struct kutap_event *event)
{
	static const char kernel[] = "kernel", unnamed[] = "(no symbol)", idle[] = "(idle)";
	const char *name = *event->name ? event->name : event->thread->tid ? unnamed : idle;
	struct kt_aggregate *agg = kt_aggregate_get(
		pass->stats, KUTAP_TABLE_SYMBOL, name,
		event->flags & KUTAP_FLAG_USER ? event->thread->process_name : kernel, 0);

	record(pass, agg, 0, 0, 0, event->thread);
}

static int handle_event(const struct kutap_event *event, void *context)
{
	struct pass *pass = context;
	struct cpu *cpu;

	if (unlikely(event->cpu >= pass->cpu_count))
		return 0;
	cpu = &pass->cpus[event->cpu];
	if (cpu->thread != event->thread)
		begin_slice(pass, cpu, event->thread, event->time_ns);
	if (likely(event->type <= KUTAP_EVENT_FAULT_EXIT)) {
		handle_call_event(pass, event, cpu->selected);
	} else if (event->type == KUTAP_EVENT_SWITCH) {
		if (pass->cpu_wait.thread)
			end_cpu_wait(pass, pass->cpu_wait.thread->index == event->other->index
						   ? cpu
						   : NULL);
	} else if (KUTAP_BIT(event->type) & KT_INTERVAL_EVENTS) {
		return kt_intervals_take(pass->stats->intervals, event);
	} else if (KUTAP_BIT(event->type) & KT_THROTTLE_EVENTS) {
		return kt_cgroups_add_event(&pass->cgroups, event);
	} else if (!cpu->selected) {
		return pass->stats->out_of_memory;
	} else if (event->type == KUTAP_EVENT_SAMPLE) {
		handle_sample(pass, event);
	} else if (event->type == KUTAP_EVENT_STEAL) {
		kt_add(&cpu->agg->use->steal_ns, event->value);
	} else {
		begin_interrupt(pass, cpu, event->type == KUTAP_EVENT_SOFTIRQ_ENTER, event->name,
				event->code, event->flags, event->time_ns);
	}
	return pass->stats->out_of_memory;
}

static int handle_interval(const struct kt_interval *interval, void *context)
{
	struct pass *pass = context;

	if (kt_selection_has_thread(&pass->selection, interval->thread) &&
	    kt_selection_has_cpu(&pass->selection, interval->cpu))
		record(pass,
		       kt_aggregate_get(pass->stats,
					interval->is_rpc ? KUTAP_TABLE_RPC : KUTAP_TABLE_MARK,
					interval->label, NULL, 0),
		       KT_EXACT, interval->start_ns, interval->end_ns - interval->start_ns,
		       interval->thread);
	return pass->stats->out_of_memory;
}

/* The quota may be an ancestor's. Without the events, cpu.stat still tells of the whole trace. */
static void add_throttling(struct pass *pass)
{
	const struct kt_stats_table *table = &pass->stats->tables[KUTAP_TABLE_CGROUP];
	const struct kt_selection *selection = &pass->selection;
	bool whole = !selection->from_ns && !selection->by_cpu &&
		     selection->to_ns >= pass->stats->trace->info.duration_ns;

	kt_cgroups_finish(&pass->cgroups, pass->stats->trace->info.duration_ns);
	for (size_t i = 0, count = table->count; i < count; i++) {
		const struct kt_cgroup *cgroup = kt_cgroup_find(&pass->cgroups, table->aggs[i]->id);

		for (; cgroup; cgroup = cgroup->parent) {
			bool counted = whole && !cgroup->seen_throttled && !pass->cgroups.has_hook;
			int64_t dur_ns = counted ? cgroup->cpu_stat_ns : cgroup->throttled_ns;
			struct kt_aggregate *agg = dur_ns > 0 ? cgroup_agg(pass, cgroup->id) : NULL;

			if (agg)
				agg->use->throttled_ns = dur_ns;
		}
	}
}

static void finish(struct pass *pass)
{
	const struct kt_stats_table *failures = &pass->stats->tables[KUTAP_TABLE_ERRNO];

	if (pass->cpu_wait.thread)
		end_cpu_wait(pass, NULL);
	for (size_t i = 0; i < pass->cpu_count; i++) {
		end_slice(pass, &pass->cpus[i]);
		end_interrupt(pass, &pass->cpus[i].irq);
		end_interrupt(pass, &pass->cpus[i].softirq);
	}
	for (size_t i = 0; i < pass->thread_capacity; i++) {
		struct thread *thread = &pass->threads[i];

		end_call(pass, &thread->syscall, KUTAP_TABLE_SYSCALL, thread->syscall.name);
		end_fault(pass, &thread->fault, false);
	}
	for (size_t i = 0; i < failures->count; i++)
		failures->aggs[i]->name =
			kutap_trace_errno_name(pass->stats->trace, (int)failures->aggs[i]->id);
	pass->stats->out_of_memory |= kt_intervals_finish(pass->stats->intervals);
	add_throttling(pass);
}

static bool set_up(struct pass *pass)
{
	struct kutap_stats *stats = pass->stats;
	const struct kutap_info *info = &stats->trace->info;
	size_t count = info->cpu_count ? info->cpus[info->cpu_count - 1] + 1 : 0;

	pass->cpus = calloc(count + 1, sizeof(struct cpu));
	stats->intervals = kt_intervals_new(stats->trace, handle_interval, pass);
	if (!pass->cpus || !stats->intervals ||
	    kt_cgroups_init(&pass->cgroups, stats->trace, &pass->selection))
		return false;
	pass->cpu_count = count;
	for (size_t i = 0; i < info->cpu_count; i++)
		if (kt_selection_has_cpu(&pass->selection, info->cpus[i]))
			pass->cpus[info->cpus[i]].agg =
				kt_aggregate_get(stats, KUTAP_TABLE_CPU, NULL, NULL, info->cpus[i]);
	return !stats->out_of_memory;
}

static int run_pass(struct pass *pass, const struct kutap_selection *selection,
		    struct kutap_error *error)
{
	struct kutap_trace *trace = pass->stats->trace;
	struct kutap_selection window = { .size = sizeof(window) };
	struct kutap_cursor_options options = { sizeof(options), &window, EVENTS };
	struct kutap_cursor *cursor;
	int err = kt_selection_init(&pass->selection, trace, selection, error);

	if (err)
		return err;
	if (!set_up(pass))
		return kt_no_memory(error);
	/* The pass filters threads and CPUs itself: marks pair across threads, calls across CPUs. */
	window.from_ns = pass->selection.from_ns;
	window.to_ns = pass->selection.to_ns;
	options.flags = kt_trace_is_small(trace) ? KUTAP_CURSOR_WHOLE_TRACE : 0;
	err = kutap_cursor_open(trace, &options, &cursor, error)
		      ?: kt_visit(cursor, handle_event, handle_span, pass, error);
	kutap_cursor_close(cursor);
	if (!err)
		finish(pass);
	return err;
}

int kutap_stats_open(struct kutap_trace *trace, const struct kutap_stats_options *theirs,
		     struct kutap_stats **result, struct kutap_error *error)
{
	struct kutap_stats_options options;
	struct pass pass = { 0 };
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	if (options.order > KUTAP_ORDER_MAX || options.reserved)
		return kt_too_new(error, "order or option");
	pass.stats = calloc(1, sizeof(*pass.stats));
	if (!pass.stats)
		return kt_no_memory(error);
	pass.stats->trace = trace;
	err = run_pass(&pass, options.selection, error);
	free(pass.threads);
	free(pass.cpus);
	kt_cgroups_free(&pass.cgroups);
	kt_selection_free(&pass.selection);
	if (!err)
		kt_stats_finish(pass.stats, options.tables ?: UINT64_MAX, options.order);
	if (!err && pass.stats->out_of_memory)
		err = kt_no_memory(error);
	if (err)
		kutap_stats_close(pass.stats);
	else
		*result = pass.stats;
	return err;
}

// SPDX-License-Identifier: MIT
#include "interop/window.h"

#include <stdlib.h>

struct window_cpu {
	struct kt_cpu before; /* as the window begins; no thread if it has had no event by then */
	bool closed; /* its last span has ended */
};

struct window {
	struct kt_pass pass;
	const struct kt_selection *selection;
	kt_window_event_fn *take;
	void *context;
	bool opened;
	struct window_cpu *cpus; /* by id */
	size_t capacity;
};

struct kutap_event kt_cpu_call(const struct kt_cpu *cpu, enum kt_level level)
{
	const struct kt_frame *frame = &cpu->stack.frames[level];

	return (struct kutap_event){
		.type = 2 * (frame->kind - KUTAP_SPAN_SYSCALL),
		.name = frame->name,
		.thread = cpu->thread,
		.cpu = cpu->span.cpu,
		.code = frame->code,
		.flags = frame->flags,
		.value = frame->arg,
	};
}

static uint64_t stored_frame(const struct kt_cpu *cpu, enum kt_level level)
{
	struct kutap_event call;

	if (!kt_cpu_is_in(cpu, level))
		return 0;
	call = kt_cpu_call(cpu, level);
	if (level == KT_LEVEL_SYSCALL && !(call.flags & KUTAP_FLAG_HAS_ARG))
		return kt_event_frame(&call) | KUTAP_FRAME_RESUMED;
	return kt_event_frame(&call);
}

struct kutap_event kt_cpu_state(const struct kt_cpu *cpu, int64_t time_ns,
				struct kutap_frames *frames)
{
	*frames = (struct kutap_frames){
		.syscall = stored_frame(cpu, KT_LEVEL_SYSCALL),
		.fault = stored_frame(cpu, KT_LEVEL_FAULT),
		.softirq = stored_frame(cpu, KT_LEVEL_SOFTIRQ),
		.irq = stored_frame(cpu, KT_LEVEL_IRQ),
	};
	return (struct kutap_event){
		.time_ns = time_ns,
		.type = KT_EVENT_STATE,
		.name = frames->irq ? cpu->stack.frames[KT_LEVEL_IRQ].name : "",
		.thread = cpu->thread,
		.cpu = cpu->span.cpu,
		.flags = cpu->stack.unsure ? KT_FLAG_UNSURE : 0,
		.data = frames,
		.data_bytes = sizeof(*frames),
	};
}

static int emit(const struct window *window, const struct kt_cpu *cpu, struct kutap_event event,
		int64_t time_ns)
{
	event.time_ns = time_ns;
	event.cpu = cpu->span.cpu;
	event.thread = cpu->thread;
	event.name = event.name ?: "";
	return window->take(&event, cpu, window->context);
}

static int open_cpu(const struct window *window, const struct kt_cpu *cpu)
{
	struct kutap_event rpc = { .type = KUTAP_EVENT_RPC,
				   .code = KUTAP_RPC_SWITCH,
				   .detail = cpu->span.rpc_id };
	int64_t time_ns = window->selection->from_ns - 1;
	struct kutap_frames frames;
	int result;

	if (kt_cpu_is_lost(cpu))
		return emit(window, cpu, (struct kutap_event){ .type = KT_EVENT_GAP }, time_ns);
	if (!cpu->thread || kt_cpu_is_in(cpu, KT_LEVEL_GAP))
		return 0;
	result = emit(window, cpu, kt_cpu_state(cpu, time_ns, &frames), time_ns);
	if (!result && kt_cpu_is_in(cpu, KT_LEVEL_SCHED))
		result = emit(window, cpu, kt_cpu_call(cpu, KT_LEVEL_SCHED), time_ns);
	return result || !rpc.detail ? result : emit(window, cpu, rpc, time_ns);
}

static int open_window(struct window *window)
{
	int result = 0;

	for (size_t id = 0; id < window->capacity && !window->opened && !result; id++)
		result = open_cpu(window, &window->cpus[id].before);
	window->opened = true;
	return result;
}

static bool has_effect(const struct kutap_event *event, const struct kt_cpu *cpu)
{
	if (event->type == KT_EVENT_GAP)
		return kt_cpu_is_lost(cpu);
	return !kt_cpu_is_in(cpu, KT_LEVEL_GAP) || event->type == KT_EVENT_STOP ||
	       event->type == KUTAP_EVENT_LOST || event->type == KUTAP_EVENT_TRACEPOINT ||
	       event->type == KUTAP_EVENT_COUNTER;
}

static int close_cpu(struct window *window, const struct kutap_event *event,
		     const struct kt_cpu *cpu)
{
	struct window_cpu *own = &window->cpus[event->cpu];
	bool wanted = event->type <= KUTAP_EVENT_SCHED_EXIT || event->type == KT_EVENT_COUNTS ||
		      (event->type == KUTAP_EVENT_LOST && kt_cpu_is_lost(cpu));

	if (own->closed)
		return 0;
	own->closed = cpu->since_ns >= window->selection->to_ns;
	return wanted ? emit(window, cpu, *event, window->selection->to_ns + 1) : 0;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct window *window = context;
	const struct kt_selection *selection = window->selection;
	const struct kt_cpu *cpu = kt_pass_cpu(&window->pass, event->cpu);
	struct kutap_event copy = *event;
	int result;

	if (!kt_selection_has_cpu(selection, event->cpu))
		return 0;
	if (!kt_reserve(window->cpus, window->capacity, (size_t)event->cpu + 1))
		return -ENOMEM;
	if (event->time_ns < selection->from_ns && !window->opened) {
		window->cpus[event->cpu].before = *cpu;
		return 0;
	}
	result = open_window(window);
	if (result || !has_effect(event, cpu))
		return result;
	if (event->time_ns >= kt_window_limit_ns(selection))
		return close_cpu(window, event, cpu);
	copy.time_ns = MAX(event->time_ns, selection->from_ns - 1);
	return window->take(&copy, cpu, window->context);
}

/* In a file that was cut short, nothing is known of a CPU after its last event. */
static int stop_cut_cpus(const struct window *window)
{
	const struct kutap_trace *trace = window->selection->trace;
	const struct kt_selection *selection = window->selection;
	int result = 0;

	for (size_t i = 0; i < trace->info.cpu_count && !result; i++) {
		const struct kt_cpu *cpu = kt_pass_cpu(&window->pass, trace->cpus[i]);
		int64_t known_until_ns = MAX(trace->covered_ns, cpu->last_event_ns);

		if (known_until_ns < selection->to_ns &&
		    kt_selection_has_cpu(selection, trace->cpus[i]))
			result = emit(window, cpu, (struct kutap_event){ .type = KT_EVENT_STOP },
				      MAX(known_until_ns, selection->from_ns - 1));
	}
	return result;
}

static int skip_span(const struct kutap_span *span, void *context)
{
	return 0;
}

int kt_window_visit(struct kutap_trace *trace, const struct kt_selection *selection,
		    kt_window_event_fn *take, void *context, struct kutap_error *error)
{
	struct window window = {
		.pass = {
			.from_ns = selection->from_ns,
			.to_ns = selection->to_ns,
			.span_kinds = KUTAP_BIT(KUTAP_SPAN_LOST),
			.flags = KT_CURSOR_INTERNAL,
			.unclipped_start = true,
			.unclipped_end = true,
			.on_event = take_event,
			.on_span = skip_span, /* the cursor follows RPCs only if spans are wanted */
			.context = &window,
		},
		.selection = selection,
		.take = take,
		.context = context,
	};
	int result = kt_pass_run(&window.pass, trace, error);

	result = result ?: open_window(&window);
	result = result ?: stop_cut_cpus(&window);
	kt_pass_close(&window.pass);
	free(window.cpus);
	return result;
}

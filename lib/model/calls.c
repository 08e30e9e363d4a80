// SPDX-License-Identifier: MIT
#include "model/calls.h"

#include <stdlib.h>

static inline struct kt_call *open_call(struct kt_calls *calls, const struct kutap_thread *thread,
					bool is_fault)
{
	if (!kt_reserve(calls->open, calls->capacity, (size_t)thread->index + 1))
		return NULL;
	return &calls->open[thread->index][is_fault];
}

static inline int end_call(struct kt_calls *calls, struct kt_call *call)
{
	int result = call->name ? calls->on_call(call, calls->context) : 0;

	call->name = NULL;
	return result;
}

static inline void begin_at_event(struct kt_call *call, const struct kutap_event *event)
{
	*call = (struct kt_call){
		.name = event->name,
		.thread = event->thread,
		.start_ns = event->time_ns,
		.end_ns = event->time_ns,
		.cpu = event->cpu,
		.is_fault = event->type >= KUTAP_EVENT_FAULT_ENTER,
	};
}

int kt_calls_take_event(struct kt_calls *calls, const struct kutap_event *event)
{
	struct kt_call *call =
		open_call(calls, event->thread, event->type >= KUTAP_EVENT_FAULT_ENTER);
	int result;

	if (!call)
		return -ENOMEM;
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_EXIT:
		/* A failure counts even without its entry. A refused call never had one. */
		if (unlikely(!call->name) && event->value < 0 && event->value >= -KT_MAX_ERRNO) {
			begin_at_event(call, event);
			call->began_unseen = !(event->flags & KUTAP_FLAG_REFUSED);
		}
		call->end_ns = event->time_ns;
		call->result = event->value;
		call->flags |= event->flags & KUTAP_FLAG_NO_RESULT ? 0 : KUTAP_FLAG_HAS_RESULT;
		return end_call(calls, call);
	case KUTAP_EVENT_FAULT_EXIT:
		if (!(event->flags & KUTAP_FLAG_ESTIMATED))
			call->end_ns = event->time_ns;
		call->flags |= event->flags & KUTAP_FLAG_MAJOR;
		return end_call(calls, call);
	default:
		result = end_call(calls, call);
		begin_at_event(call, event);
		call->arg = event->value;
		call->flags = call->is_fault ? 0 : KUTAP_FLAG_HAS_ARG;
		return result;
	}
}

static void begin_at_span(struct kt_call *call, const char *name, const struct kutap_span *span)
{
	*call = (struct kt_call){
		.name = name,
		.thread = span->thread,
		.start_ns = span->start_ns,
		.cpu = span->cpu,
		.arg = span->arg,
		.flags = span->flags & KUTAP_FLAG_HAS_ARG,
	};
}

static inline int extend(struct kt_calls *calls, const struct kutap_span *span, const char *name,
			 bool is_fault)
{
	struct kt_call *call = open_call(calls, span->thread, is_fault);

	if (!call)
		return -ENOMEM;
	if (unlikely(!call->name)) {
		begin_at_span(call, name, span);
		call->is_fault = is_fault;
		call->began_unseen = span->start_ns != calls->from_ns || !span->start_ns;
	}
	if (call->name == name) {
		call->end_ns = span->start_ns + span->dur_ns;
		call->cpu_ns += span->kind == KUTAP_SPAN_WAIT ? 0 : span->dur_ns;
	}
	return 0;
}

static int end_thread_calls(struct kt_calls *calls, size_t index)
{
	if (index >= calls->capacity)
		return 0;
	return end_call(calls, &calls->open[index][true])
		       ?: end_call(calls, &calls->open[index][false]);
}

int kt_calls_take_span(struct kt_calls *calls, const struct kutap_span *span)
{
	if (span->kind == KUTAP_SPAN_SYSCALL || span->kind == KUTAP_SPAN_FAULT)
		return extend(calls, span, span->name, span->kind == KUTAP_SPAN_FAULT);
	if (span->kind != KUTAP_SPAN_WAIT)
		return 0;
	if (span->code == KUTAP_WAIT_LOST)
		return end_thread_calls(calls, span->thread->index);
	if (!span->call_name)
		return 0;
	if (calls->only_faults &&
	    (span->call_name != calls->page_fault || span->thread->index >= calls->capacity ||
	     !calls->open[span->thread->index][true].name))
		return 0;
	return extend(calls, span, span->call_name, span->call_name == calls->page_fault);
}

int kt_calls_finish(struct kt_calls *calls)
{
	int result = 0;

	for (size_t i = 0; i < calls->capacity && !result; i++)
		result = end_thread_calls(calls, i);
	return result;
}

void kt_calls_free(struct kt_calls *calls)
{
	free(calls->open);
}

const struct kutap_span *kt_call_join_span(struct kt_call *call, const struct kutap_span *span,
					   struct kutap_span *copy)
{
	bool is_syscall = span->kind == KUTAP_SPAN_SYSCALL;

	if (is_syscall && span->flags & KUTAP_FLAG_HAS_ARG) {
		begin_at_span(call, span->name, span);
	} else if (is_syscall && span->name == call->name) {
		*copy = *span;
		copy->flags |= KUTAP_FLAG_HAS_ARG;
		copy->arg = call->arg;
		span = copy;
	}
	if (span->kind == KUTAP_SPAN_USER ||
	    (is_syscall && span->flags & (KUTAP_FLAG_HAS_RESULT | KUTAP_FLAG_NO_RESULT)) ||
	    (span->kind == KUTAP_SPAN_WAIT && span->code == KUTAP_WAIT_LOST))
		call->name = NULL;
	return span;
}

/* SPDX-License-Identifier: MIT */
/*
 * Joins the spans of a system call or fault, which interrupts and sleeps split, into one call.
 *
 * libkutap-render compiles this too, so it may use only lib/base and the public headers.
 */
#ifndef KT_CALLS_H
#define KT_CALLS_H

#include <errno.h>

#include <kutap/cursor.h>

#include "base/util.h"

#define KT_MAX_ERRNO 4095
#define KT_CALL_EVENTS                                                                \
	(KUTAP_BIT(KUTAP_EVENT_SYSCALL_ENTER) | KUTAP_BIT(KUTAP_EVENT_SYSCALL_EXIT) | \
	 KUTAP_BIT(KUTAP_EVENT_FAULT_ENTER) | KUTAP_BIT(KUTAP_EVENT_FAULT_EXIT))

struct kt_call {
	const char *name; /* NULL while the thread is in none */
	const struct kutap_thread *thread;
	int64_t start_ns;
	int64_t end_ns; /* if its exit was not seen, it lasted at least until then */
	int64_t cpu_ns;
	int64_t result;
	uint32_t cpu; /* where it was first seen; KUTAP_NO_CPU if that was in a wait */
	uint32_t arg;
	uint32_t flags; /* KUTAP_FLAG_HAS_ARG, HAS_RESULT and MAJOR */
	bool is_fault;
	bool began_unseen; /* so its duration is only a lower bound */
};

static inline bool kt_call_failed(const struct kt_call *call)
{
	return unlikely(call->result < 0) && call->result >= -KT_MAX_ERRNO;
}

/* Gets each call as it ends. The functions below return its result if nonzero, or -ENOMEM. */
typedef int kt_call_fn(const struct kt_call *call, void *context);

/* Set the first five members, and zero the rest. */
struct kt_calls {
	kt_call_fn *on_call;
	void *context;
	const char *page_fault; /* its interned name, to tell a wait in one from a system call */
	int64_t from_ns; /* a call that was under way as a window began counts from there */
	bool only_faults; /* the trace has no system calls, though its waits name theirs */
	struct kt_call (*open)[2]; /* by thread index and is_fault */
	size_t capacity;
};

/* Takes those of KT_CALL_EVENTS. */
int kt_calls_take_event(struct kt_calls *calls, const struct kutap_event *event);
int kt_calls_take_span(struct kt_calls *calls, const struct kutap_span *span);

/* The usual case of kt_calls_take_span(), inline. False if the span needs that after all. */
static inline bool kt_calls_try_span(struct kt_calls *calls, const struct kutap_span *span)
{
	struct kt_call *call;

	if (span->kind != KUTAP_SPAN_SYSCALL || span->thread->index >= calls->capacity)
		return span->kind < KUTAP_SPAN_SYSCALL;
	call = &calls->open[span->thread->index][false];
	if (call->name != span->name)
		return false;
	call->end_ns = span->start_ns + span->dur_ns;
	call->cpu_ns += span->dur_ns;
	return true;
}

/* Reports the calls that are still open. */
int kt_calls_finish(struct kt_calls *calls);
void kt_calls_free(struct kt_calls *calls);

/*
 * For a reader of spans alone, which keeps a zeroed `call` for each thread and passes all of that
 * thread's spans. Returns the span, or a copy with the argument that the call's first span had.
 */
const struct kutap_span *kt_call_join_span(struct kt_call *call, const struct kutap_span *span,
					   struct kutap_span *copy);

#endif

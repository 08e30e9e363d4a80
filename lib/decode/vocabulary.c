// SPDX-License-Identifier: MIT
/* The words for the public enums. They appear in JSON, so they never change. */
#include <kutap/cursor.h>

#include "base/util.h"

#define WORD(words, index) ((index) < ARRAY_SIZE(words) ? (words)[index] : NULL)

const char *kutap_source_name(uint32_t source)
{
	static const char *const words[] = { "auto", "module", "tracefs", "kutrace" };

	return WORD(words, source) ?: "unknown";
}

const char *kutap_event_type_name(uint32_t type)
{
	static const char *const words[] = {
		[KUTAP_EVENT_SYSCALL_ENTER] = "syscall_enter",
		[KUTAP_EVENT_SYSCALL_EXIT] = "syscall_exit",
		[KUTAP_EVENT_FAULT_ENTER] = "fault_enter",
		[KUTAP_EVENT_FAULT_EXIT] = "fault_exit",
		[KUTAP_EVENT_IRQ_ENTER] = "irq_enter",
		[KUTAP_EVENT_IRQ_EXIT] = "irq_exit",
		[KUTAP_EVENT_SOFTIRQ_ENTER] = "softirq_enter",
		[KUTAP_EVENT_SOFTIRQ_EXIT] = "softirq_exit",
		[KUTAP_EVENT_SCHED_ENTER] = "sched_enter",
		[KUTAP_EVENT_SCHED_EXIT] = "sched_exit",
		[KUTAP_EVENT_SWITCH] = "switch",
		[KUTAP_EVENT_WAKEUP] = "wakeup",
		[KUTAP_EVENT_MIGRATE] = "migrate",
		[KUTAP_EVENT_FORK] = "fork",
		[KUTAP_EVENT_RENAME] = "rename",
		[KUTAP_EVENT_EXEC] = "exec",
		[KUTAP_EVENT_EXIT] = "exit",
		[KUTAP_EVENT_IDLE_ENTER] = "idle_enter",
		[KUTAP_EVENT_IDLE_EXIT] = "idle_exit",
		[KUTAP_EVENT_LOST] = "lost",
		[KUTAP_EVENT_MARK] = "mark",
		[KUTAP_EVENT_RPC] = "rpc",
		[KUTAP_EVENT_LOCK] = "lock",
		[KUTAP_EVENT_QUEUE] = "queue",
		[KUTAP_EVENT_MESSAGE] = "message",
		[KUTAP_EVENT_PACKET] = "packet",
		[KUTAP_EVENT_IPI] = "ipi",
		[KUTAP_EVENT_FREQUENCY] = "frequency",
		[KUTAP_EVENT_SAMPLE] = "sample",
		[KUTAP_EVENT_FUTEX] = "futex",
		[KUTAP_EVENT_RECLAIM_ENTER] = "reclaim_enter",
		[KUTAP_EVENT_RECLAIM_EXIT] = "reclaim_exit",
		[KUTAP_EVENT_THROTTLE] = "throttle",
		[KUTAP_EVENT_UNTHROTTLE] = "unthrottle",
		[KUTAP_EVENT_STEAL] = "steal",
		[KUTAP_EVENT_TRACEPOINT] = "tracepoint",
		[KUTAP_EVENT_COUNTER] = "counter",
		[KUTAP_EVENT_FREEZE] = "freeze",
		[KUTAP_EVENT_FROZEN] = "frozen",
	};

	return WORD(words, type);
}

const char *kutap_span_kind_name(uint32_t kind)
{
	static const char *const words[] = { "user", "kernel",	   "syscall", "fault",
					     "irq",  "softirq",	   "sched",   "idle",
					     "lost", "unrecorded", "wait" };

	return WORD(words, kind);
}

const char *kutap_thread_state_name(uint32_t state)
{
	static const char *const words[] = { "runnable", "sleeping", "blocked", "io",
					     "stopped",	 "dead",     "parked",	"unknown" };

	return WORD(words, state);
}

const char *kutap_wait_reason_name(uint32_t reason)
{
	static const char *const words[] = { "unknown", "cpu",	"lock",	   "disk",
					     "network", "pipe", "timer",   "memory",
					     "child",	"work", "stopped", "lost" };

	return WORD(words, reason);
}

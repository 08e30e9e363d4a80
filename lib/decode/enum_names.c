// SPDX-License-Identifier: MIT
/* The names of the public enums. They appear in JSON, so they never change. */
#include <kutap/cursor.h>

#include "base/util.h"

#define NAME(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : NULL)

const char *kutap_source_name(uint32_t source)
{
	static const char *const names[] = { "auto", "module", "tracefs", "kutrace" };

	return NAME(names, source) ?: "unknown";
}

const char *kutap_trigger_kind_name(uint32_t kind)
{
	static const char *const names[] = { "unknown", "runqueue", "syscall", "interval",
					     "mark",	"blocked",  "oncpu",   "request" };

	return NAME(names, kind) ?: "unknown";
}

const char *kutap_span_kind_name(uint32_t kind)
{
	static const char *const names[] = { "user", "kernel",	   "syscall", "fault",
					     "irq",  "softirq",	   "sched",   "idle",
					     "lost", "unrecorded", "wait" };

	return NAME(names, kind);
}

const char *kutap_thread_state_name(uint32_t state)
{
	static const char *const names[] = { "runnable", "sleeping", "blocked", "io",
					     "stopped",	 "dead",     "parked",	"unknown" };

	return NAME(names, state);
}

const char *kutap_wait_reason_name(uint32_t reason)
{
	static const char *const names[] = { "unknown", "cpu",	"lock",	   "disk",
					     "network", "pipe", "timer",   "memory",
					     "child",	"work", "stopped", "lost" };

	return NAME(names, reason);
}

const char *kutap_resource_kind_name(uint32_t kind)
{
	static const char *const names[] = { "file",  "device",	     "socket", "pipe",
					     "futex", "kernel_lock", "cgroup" };

	return NAME(names, kind);
}

const char *kutap_socket_step_name(uint32_t step)
{
	static const char *const names[] = { "connect", "establish", "accept", "arrive", "read",
					     "write",	"shutdown",  "hangup", "close" };

	return NAME(names, step);
}

const char *kutap_memory_limit_name(uint32_t limit)
{
	static const char *const names[] = { "memory.high", "memory.max", "memory.swap.high",
					     "memory.limit_in_bytes",
					     "memory.memsw.limit_in_bytes" };

	return NAME(names, limit);
}

const char *kutap_kernel_lock_type_name(uint32_t type)
{
	static const char *const names[] = { "semaphore", "mutex", "rwsem", "percpu_rwsem",
					     "rt_mutex" };

	return NAME(names, type);
}

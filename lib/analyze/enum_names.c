// SPDX-License-Identifier: MIT
#include <kutap/analysis.h>

#include "base/util.h"

const char *kutap_table_name(uint32_t table)
{
	static const char *const names[] = {
		"cpu",	   "process",	"thread",   "cgroup",	 "runqueue", "syscall",
		"errno",   "interrupt", "fault",    "mark",	 "rpc",	     "symbol",
		"service", "wait",	"resource", "container", "pod",
	};

	return table < ARRAY_SIZE(names) ? names[table] : NULL;
}

const char *kutap_cause_name(uint32_t cause)
{
	static const char *const names[] = {
		"unknown", "running", "cpu_wait", "throttled", "irq",	  "softirq", "fault",
		"reclaim", "steal",   "lost",	  "lock",      "disk",	  "network", "pipe",
		"timer",   "memory",  "child",	  "idle",      "stopped", "queued",
	};

	return cause < ARRAY_SIZE(names) ? names[cause] : NULL;
}

const char *kutap_stage_name(uint32_t stage)
{
	static const char *const names[] = {
		"none",	 "accept_queue", "unread",	"reply_unread", "connect",
		"reply", "next_request", "slow_client", "set_aside",	"idle",
	};

	return stage < ARRAY_SIZE(names) ? names[stage] : NULL;
}

const char *kutap_stall_kind_name(uint32_t kind)
{
	static const char *const names[] = { "thread", "interval", "found", "firing", "request" };

	return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

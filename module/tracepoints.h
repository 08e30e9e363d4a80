/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The prototypes that probes are checked against, wherever this kernel keeps them. A header that
 * is gone only takes its hook with it. The network's is slow to compile, so it is not here.
 */
#ifndef KUTAP_TRACEPOINTS_H
#define KUTAP_TRACEPOINTS_H

#include <linux/interrupt.h>
#include <linux/kernel_stat.h>

struct compact_control;
struct kernel_siginfo;
struct mem_cgroup;

#include <trace/events/sched.h>

#if __has_include(<trace/events/compaction.h>)
#include <trace/events/compaction.h>
#endif
#if __has_include(<trace/events/ipi.h>)
#include <trace/events/ipi.h>
#endif
#if __has_include(<trace/events/irq.h>)
#include <trace/events/irq.h>
#endif
#if __has_include(<trace/events/power.h>)
#include <trace/events/power.h>
#endif
#if __has_include(<trace/events/signal.h>)
#include <trace/events/signal.h>
#endif
#if __has_include(<trace/events/syscalls.h>)
#include <trace/events/syscalls.h>
#endif
#if __has_include(<trace/events/task.h>)
#include <trace/events/task.h>
#endif
#if __has_include(<trace/events/vmscan.h>)
#include <trace/events/vmscan.h>
#endif
#if __has_include(<asm/trace/irq_vectors.h>)
#include <asm/trace/irq_vectors.h>
#endif
#if __has_include(<trace/events/exceptions.h>)
#include <trace/events/exceptions.h>
#elif __has_include(<asm/trace/exceptions.h>)
#include <asm/trace/exceptions.h>
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The prototypes that probes are checked against, wherever this kernel keeps them. A header that
 * is gone only takes its hook with it. The network's is slow to compile, so it is not here.
 */
#ifndef KUTAP_TRACEPOINTS_H
#define KUTAP_TRACEPOINTS_H

#include <linux/cgroup.h>
#include <linux/interrupt.h>
#include <linux/kernel_stat.h>

struct cgroup;
struct compact_control;
struct kernel_siginfo;
struct mem_cgroup;

#include <trace/events/sched.h>

#if defined(KUTAP_HAVE_TRACE_EVENTS_CGROUP_H) && defined(CONFIG_CGROUPS)
#include <trace/events/cgroup.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_COMPACTION_H
#include <trace/events/compaction.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_IPI_H
#include <trace/events/ipi.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_IRQ_H
#include <trace/events/irq.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_POWER_H
#include <trace/events/power.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_SIGNAL_H
#include <trace/events/signal.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_SYSCALLS_H
#include <trace/events/syscalls.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_TASK_H
#include <trace/events/task.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_TIMER_H
#include <trace/events/timer.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_VMSCAN_H
#include <trace/events/vmscan.h>
#endif
/* In Linux 4.18 these two define TRACE_INCLUDE_FILE without undefining it first. */
#ifdef KUTAP_HAVE_ASM_TRACE_IRQ_VECTORS_H
#undef TRACE_INCLUDE_FILE
#include <asm/trace/irq_vectors.h>
#endif
#ifdef KUTAP_HAVE_TRACE_EVENTS_EXCEPTIONS_H
#include <trace/events/exceptions.h>
#elif defined(KUTAP_HAVE_ASM_TRACE_EXCEPTIONS_H)
#undef TRACE_INCLUDE_FILE
#include <asm/trace/exceptions.h>
#endif

#endif

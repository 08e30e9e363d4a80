/* SPDX-License-Identifier: MIT */
/*
 * Second names, in the words of perf, ftrace and the scheduler, for what the other headers declare.
 * Either name may be used, and both stay. They need no newer library.
 */
#ifndef KUTAP_ALIASES_H
#define KUTAP_ALIASES_H

#include <kutap/base.h>

#define kutap_trigger_event kutap_firing /* the struct */
#define kutap_recorder_next_trigger_event kutap_recorder_next_firing
#define kutap_replay_stats kutap_replay_figures /* the struct */
#define kutap_trace_warning kutap_trace_problem
#define kutap_module_query kutap_module_probe

#define KUTAP_RECORDER_OVERWRITE KUTAP_RECORDER_SNAPSHOTS

#define KUTAP_STATE_UNINTERRUPTIBLE KUTAP_STATE_BLOCKED
#define KUTAP_STATE_IOWAIT KUTAP_STATE_IO
#define KUTAP_WAIT_RUNQUEUE KUTAP_WAIT_CPU
#define KUTAP_WAIT_KTHREAD_IDLE KUTAP_WAIT_WORK

#define KUTAP_FLAG_IRQ_WAKEUP KUTAP_FLAG_INTERRUPT
#define KUTAP_FLAG_MARK_VALUE KUTAP_FLAG_NUMBER
#define KUTAP_FLAG_SYSCALL_DENIED KUTAP_FLAG_REFUSED
#define KUTAP_FLAG_FROM_THREAD_LIST KUTAP_FLAG_LISTED

#define KUTAP_CAUSE_RUNQUEUE KUTAP_CAUSE_CPU_WAIT
#define KUTAP_CAUSE_KTHREAD_IDLE KUTAP_CAUSE_IDLE
#define KUTAP_STALL_DETECTED KUTAP_STALL_FOUND
#define KUTAP_STALL_TRIGGER KUTAP_STALL_FIRING

#endif

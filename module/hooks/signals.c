// SPDX-License-Identifier: GPL-2.0-only
/* The signals that stop and continue a process. Any other wakes its target, which names the sender. */
#include "recording.h"
#include "tracepoints.h"

#ifdef KUTAP_HAVE_TRACE_EVENTS_SIGNAL_H

/* SIGCONT continues a process even if it is ignored. An interrupt is nobody's signal. */
static void on_signal(void *data, int signal, struct kernel_siginfo *info, struct task_struct *task,
		      int to_group, int result)
{
	u64 pid;

	if (signal != SIGCONT && (signal <= 0 || !sig_kernel_stop(signal) ||
				  result == TRACE_SIGNAL_IGNORED || !in_task()))
		return;
	pid = task->tgid;
	kutap_record_payload(data, KUTAP_RECORD_SIGNAL, signal, &pid, 1);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(signal_generate, on_signal),
	{},
};

const struct kutap_hook kutap_signal_hook = { .probes = probes };

#else

const struct kutap_hook kutap_signal_hook;

#endif

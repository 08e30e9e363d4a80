// SPDX-License-Identifier: GPL-2.0-only
/* Does on loading what no guest's hardware does: changes a frequency, and has time stolen. */
#include <linux/kernel_stat.h>
#include <linux/module.h>
#include <trace/events/power.h>

static int __init pretend(void)
{
	unsigned long flags;

	trace_cpu_frequency(2400000, 1);
	local_irq_save(flags);
	kcpustat_this_cpu->cpustat[CPUTIME_STEAL] += 7000000;
	local_irq_restore(flags);
	return 0;
}

static void __exit stop_pretending(void)
{
}

module_init(pretend);
module_exit(stop_pretending);

MODULE_DESCRIPTION("Stands in for hardware in kutap's tests");
MODULE_LICENSE("GPL v2");

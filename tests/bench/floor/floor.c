// SPDX-License-Identifier: GPL-2.0-only
/* Empty probes on the system call tracepoints: what any tracer of a stock kernel must pay. */
#include <linux/module.h>
#include <linux/tracepoint.h>

static void do_nothing(void *data, struct pt_regs *regs, long value)
{
}

static void visit(struct tracepoint *tracepoint, void *attaching)
{
	if (strcmp(tracepoint->name, "sys_enter") && strcmp(tracepoint->name, "sys_exit"))
		return;
	if (*(bool *)attaching)
		tracepoint_probe_register(tracepoint, do_nothing, NULL);
	else
		tracepoint_probe_unregister(tracepoint, do_nothing, NULL);
}

static int __init floor_init(void)
{
	for_each_kernel_tracepoint(visit, &(bool){ true });
	return 0;
}

static void __exit floor_exit(void)
{
	for_each_kernel_tracepoint(visit, &(bool){ false });
	tracepoint_synchronize_unregister();
}

module_init(floor_init);
module_exit(floor_exit);

MODULE_DESCRIPTION("Empty probes, for kutap's benchmark");
MODULE_LICENSE("GPL v2");

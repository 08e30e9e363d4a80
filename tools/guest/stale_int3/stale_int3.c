// SPDX-License-Identifier: GPL-2.0-only
/*
 * For guests whose emulated CPUs run at once. QEMU drops its translation of code just before a
 * store to that code, so another CPU can translate the old bytes again in between. The kernel
 * patches itself by way of an int3, and that CPU then traps on an int3 that is no longer there,
 * which no real processor does. This resumes it, and leaves every real int3 alone.
 */
#include <asm/processor-flags.h>
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/notifier.h>

#define INT3_OPCODE 0xcc

static unsigned int resumed;
module_param(resumed, uint, 0444);

/* A store that changes nothing still makes QEMU translate the code afresh. Interrupts are off. */
static void drop_translation(u8 *code)
{
	unsigned long cr0 = read_cr0();

	/* Not write_cr0(), which refuses to clear this bit. */
	asm volatile("mov %1, %%cr0; lock orb $0, %0; mov %2, %%cr0"
		     : "+m"(*code)
		     : "r"(cr0 & ~X86_CR0_WP), "r"(cr0)
		     : "cc");
}

static int on_trap(struct notifier_block *block, unsigned long reason, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	u8 *code;

	if (reason != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	code = (u8 *)regs->ip - 1;
	if (READ_ONCE(*code) == INT3_OPCODE)
		return NOTIFY_DONE;
	drop_translation(code);
	regs->ip = (unsigned long)code;
	resumed++;
	return NOTIFY_STOP;
}

static struct notifier_block notifier = { .notifier_call = on_trap };

static int __init stale_int3_init(void)
{
	return register_die_notifier(&notifier);
}
module_init(stale_int3_init);

MODULE_DESCRIPTION("Resumes a CPU that QEMU has trapped on an int3 that is gone");
MODULE_LICENSE("GPL");

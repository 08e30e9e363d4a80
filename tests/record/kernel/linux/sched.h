/* SPDX-License-Identifier: MIT */
#include <asm/barrier.h>
#include <linux/compiler.h>
#include <linux/string.h>

struct task_struct {
	int pid;
};

/* SPDX-License-Identifier: MIT */
#include "standard_names.h"

const struct standard_name standard_names[] = {
	{ KT_NAME_FACT, 0, KT_FACT_HOST, "testhost" },
	{ KT_NAME_FACT, 0, KT_FACT_KERNEL, "6.12.0-test" },
	{ KT_NAME_FACT, 0, KT_FACT_ARCHITECTURE, "x86_64" },
	{ KT_NAME_SYSCALL, 0, 0, "read" },
	{ KT_NAME_SYSCALL, 0, 1, "write" },
	{ KT_NAME_SYSCALL, 0, 3, "close" },
	{ KT_NAME_SYSCALL, 0, 7, "poll" },
	{ KT_NAME_SYSCALL, 0, 8, "lseek" },
	{ KT_NAME_SYSCALL, 0, 9, "mmap" },
	{ KT_NAME_SYSCALL, 0, 15, "rt_sigreturn" },
	{ KT_NAME_SYSCALL, 0, 16, "ioctl" },
	{ KT_NAME_SYSCALL, 0, 35, "nanosleep" },
	{ KT_NAME_SYSCALL, 0, 39, "getpid" },
	{ KT_NAME_SYSCALL, 0, 44, "sendto" },
	{ KT_NAME_SYSCALL, 0, 45, "recvfrom" },
	{ KT_NAME_SYSCALL, 0, 56, "clone" },
	{ KT_NAME_SYSCALL, 0, 59, "execve" },
	{ KT_NAME_SYSCALL, 0, 60, "exit" },
	{ KT_NAME_SYSCALL, 0, 61, "wait4" },
	{ KT_NAME_SYSCALL, 0, 74, "fsync" },
	{ KT_NAME_SYSCALL, 0, 110, "getppid" },
	{ KT_NAME_SYSCALL, 0, 157, "prctl" },
	{ KT_NAME_SYSCALL, 0, 202, "futex" },
	{ KT_NAME_SYSCALL, 0, 230, "clock_nanosleep" },
	{ KT_NAME_SYSCALL, 0, 231, "exit_group" },
	{ KT_NAME_SYSCALL, 0, 232, "epoll_wait" },
	{ KT_NAME_SYSCALL, 0, 257, "openat" },
	{ KT_NAME_SYSCALL, 0, 292, "dup3" },
	{ KT_NAME_SYSCALL, 0, 322, "execveat" },
	{ KT_NAME_SYSCALL, 1, 3, "read" },
	{ KT_NAME_SYSCALL, 1, 11, "execve" },
	{ KT_NAME_SYSCALL, 1, 20, "getpid" },
	{ KT_NAME_SYSCALL, 1, 292, "inotify_add_watch" },
	{ KT_NAME_TRAP, 0, 14, "page_fault" },
	{ KT_NAME_VECTOR, 0, 236, "local_timer" },
	{ KT_NAME_VECTOR, 0, 252, "call_function" },
	{ KT_NAME_VECTOR, 0, 253, "reschedule" },
	{ KT_NAME_SOFTIRQ, 0, 0, "HI" },
	{ KT_NAME_SOFTIRQ, 0, 1, "TIMER" },
	{ KT_NAME_SOFTIRQ, 0, 2, "NET_TX" },
	{ KT_NAME_SOFTIRQ, 0, 3, "NET_RX" },
	{ KT_NAME_SOFTIRQ, 0, 4, "BLOCK" },
	{ KT_NAME_SOFTIRQ, 0, 5, "IRQ_POLL" },
	{ KT_NAME_SOFTIRQ, 0, 6, "TASKLET" },
	{ KT_NAME_SOFTIRQ, 0, 7, "SCHED" },
	{ KT_NAME_SOFTIRQ, 0, 8, "HRTIMER" },
	{ KT_NAME_SOFTIRQ, 0, 9, "RCU" },
	{ KT_NAME_ERRNO, 0, 1, "EPERM" },
	{ KT_NAME_ERRNO, 0, 2, "ENOENT" },
	{ KT_NAME_ERRNO, 0, 4, "EINTR" },
	{ KT_NAME_ERRNO, 0, 11, "EAGAIN" },
	{ KT_NAME_ERRNO, 0, 38, "ENOSYS" },
	{ KT_NAME_ERRNO, 0, 110, "ETIMEDOUT" },
	{ KT_NAME_ERRNO, 0, 512, "ERESTARTSYS" },
	{ 0 },
};

const struct kt_file_header standard_header = {
	.source = KUTAP_SOURCE_MODULE,
	.clock_hz = 1000000000,
	.start = { .unix_ns = 1700000000000000000, .monotonic_ns = 1000000000000 },
};

int put_standard_names(struct kt_builder *builder, struct kutap_error *error)
{
	int result = 0;

	for (const struct standard_name *name = standard_names; name->text && !result; name++)
		result = kt_writer_name(kt_builder_writer(builder), name->kind, name->scope,
					name->id, name->text, error);
	return result;
}

/* SPDX-License-Identifier: MIT */
/*
 * Helper processes that share our memory. They have no thread-local storage of their own, so they
 * must not call the C library. They send no SIGCHLD, so the application's wait() never sees them.
 */
#ifndef KT_HELPER_PROCESS_H
#define KT_HELPER_PROCESS_H

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The stack protector reads its canary from thread-local storage. The attribute needs GCC 11. */
#if __has_attribute(no_stack_protector)
#define KT_NO_STACK_PROTECTOR no_stack_protector
#else
#define KT_NO_STACK_PROTECTOR optimize("no-stack-protector")
#endif
#define KT_UNINSTRUMENTED \
	__attribute__((no_sanitize("address", "undefined"), KT_NO_STACK_PROTECTOR))

/* Returns a negative errno, where syscall() would store it. */
static inline KT_UNINSTRUMENTED long kt_raw_syscall(long number, long first, long second,
						    long third)
{
#if defined(__x86_64__)
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = first;
	register long x1 __asm__("x1") = second;
	register long x2 __asm__("x2") = third;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
	return x0;
#else
	long result = syscall(number, first, second, third);

	return result < 0 ? -errno : result;
#endif
}

/* Returns its pid, or -1. The flags and `tid` are clone()'s. It runs with all signals blocked. */
static inline pid_t kt_helper_clone(int (*run)(void *), void *argument, void *stack_top, int flags,
				    pid_t *tid)
{
	sigset_t all, before;
	pid_t pid;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = clone(run, stack_top, CLONE_VM | flags, argument, tid, NULL, tid);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return pid;
}

#endif

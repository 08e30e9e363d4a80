/* SPDX-License-Identifier: MIT */
/* For helper processes that share our memory. They share errno too, so they avoid the C library. */
#ifndef KT_RAW_SYSCALL_H
#define KT_RAW_SYSCALL_H

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KT_UNINSTRUMENTED __attribute__((no_sanitize("address", "undefined"), no_stack_protector))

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

#endif

/* SPDX-License-Identifier: MIT */
#include <sys/param.h>

#define clamp_t(type, value, low, high) MIN(MAX((type)(value), low), high)
#define roundup_pow_of_two(value) (1U << (32 - __builtin_clz((value)-1)))

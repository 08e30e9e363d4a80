/* SPDX-License-Identifier: MIT */
#ifndef STAND_IN_COMPILER_H
#define STAND_IN_COMPILER_H

#include <linux/types.h>
#include <stdbool.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define likely(condition) __builtin_expect(!!(condition), 1)
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define WRITE_ONCE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

#endif

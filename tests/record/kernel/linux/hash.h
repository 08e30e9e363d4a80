/* SPDX-License-Identifier: MIT */
#define hash_ptr(pointer, bits) ((u32)((unsigned long)(pointer) >> 4))

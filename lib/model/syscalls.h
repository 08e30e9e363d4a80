/* SPDX-License-Identifier: MIT */
/*
 * What each system call does. It goes by name, since numbers differ between architectures.
 *
 * libkutap-render compiles this too, so it may use only lib/base and the public headers.
 */
#ifndef KT_SYSCALLS_H
#define KT_SYSCALLS_H

#include "base/util.h"

enum kt_syscall_trait {
	KT_SYSCALL_LOCK = 1 << 0,
	KT_SYSCALL_SLEEP = 1 << 1,
	KT_SYSCALL_CHILD = 1 << 2, /* may wait for a child */
	KT_SYSCALL_SYNC = 1 << 3,
	KT_SYSCALL_MEMORY = 1 << 4,
	KT_SYSCALL_MESSAGE_QUEUE = 1 << 5,
	KT_SYSCALL_SOCKET = 1 << 6,
	KT_SYSCALL_FD_IO = 1 << 7, /* reads, writes or polls descriptors of any type */
	KT_SYSCALL_AIO_SUBMIT = 1 << 8,
	KT_SYSCALL_AIO_COLLECT = 1 << 9,
	KT_SYSCALL_AIO_CANCEL = 1 << 10,
	KT_SYSCALL_AIO_DESTROY = 1 << 11,
	KT_SYSCALL_SIGNAL = 1 << 12, /* signals another thread */
	KT_SYSCALL_SIGRETURN = 1 << 13,
	KT_SYSCALL_EXIT = 1 << 14,
	KT_SYSCALL_EXEC = 1 << 15,
	KT_SYSCALL_LOOKUP = 1 << 16, /* opens, closes or examines a file */
	KT_SYSCALL_YIELD = 1 << 17,
	KT_SYSCALL_FUTEX = 1 << 18, /* futex(2) itself: its first argument is the address */
	KT_SYSCALL_TAKES_FD = 1 << 19, /* its first argument is a descriptor */
	KT_SYSCALL_POLL = 1 << 24, /* waits for any of many descriptors */
	KT_SYSCALL_SENDS = 1 << 25, /* may write to a socket */
};

/* The traits of a call; 0 for any other name, and for NULL. It searches the whole table. */
uint32_t kt_syscall_traits(const char *name);

/* The calls that have this one trait, as a list for kt_list_has_word(). */
const char *kt_syscall_names(enum kt_syscall_trait trait);

#define KT_SYSCALL_CACHE_BITS 9

/* Zero is an empty cache. */
struct kt_syscall_cache {
	struct kt_syscall_cache_slot {
		const char *name;
		uint32_t traits;
	} slots[1 << KT_SYSCALL_CACHE_BITS];
};

uint32_t kt_syscall_cache_miss(struct kt_syscall_cache *cache, size_t slot, const char *name);

/* The same, cheap enough for every span. The name must be interned, as those of spans are. */
static inline uint32_t kt_syscall_cached_traits(struct kt_syscall_cache *cache, const char *name)
{
	size_t slot =
		(uintptr_t)name * UINT64_C(0x9e3779b97f4a7c15) >> (64 - KT_SYSCALL_CACHE_BITS);

	return likely(cache->slots[slot].name == name) ? cache->slots[slot].traits
						       : kt_syscall_cache_miss(cache, slot, name);
}

/* Whether `word` is in a list that has a space before and after each word. */
bool kt_list_has_word(const char *list, const char *word);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Names files, pipes and stream sockets. Each block defines those that it refers to, in slots that
 * a key stands for. A key is made of what changes when the kernel reuses the object's memory.
 */
#ifndef KUTAP_RESOURCES_H
#define KUTAP_RESOURCES_H

#include <linux/tcp.h>
#include <net/af_unix.h>
#include <net/sock.h>

#include "writer.h"

struct kutap_description {
	u8 type; /* KUTAP_TYPE_* */
	u8 flags;
	u16 name_bytes;
	union kutap_resource_payload payload;
	char name[KUTAP_RESOURCE_NAME_BYTES] __aligned(8);
};

/* Not MPTCP, nor a raw socket for TCP's packets. */
static __always_inline bool kutap_is_tcp(const struct sock *sk)
{
	return sk->sk_protocol == IPPROTO_TCP && sk->sk_type == SOCK_STREAM &&
	       (sk->sk_family == AF_INET || sk->sk_family == AF_INET6);
}

static __always_inline bool kutap_is_unix_stream(const struct sock *sk)
{
	return sk->sk_family == AF_UNIX && sk->sk_type == SOCK_STREAM;
}

/* NULL until it is connected. From then on the socket keeps this peer, and a reference to it. */
static __always_inline struct sock *kutap_unix_peer(const struct sock *sk)
{
	/* Pairs with the barrier in unix_stream_connect(): both ends are set up. */
	return smp_load_acquire(&unix_sk(sk)->peer);
}

void kutap_resources_init(void);

/* KUTAP_RESOURCE_ACCEPTED, _CONNECTED or _LISTENING, or 0 if that is not known. */
u32 kutap_socket_side(const struct sock *sk);

/* `sk` is a TCP or Unix stream socket. `side` is 0 unless the caller knows it. */
void kutap_describe_socket(const struct sock *sk, u32 side, struct kutap_description *description);
/*
 * `sk` is the file's socket or NULL. False if it is none of the KUTAP_TYPE_*. This may spin on the
 * kernel's locks of renames and mounts, so call it with interrupts on.
 */
bool kutap_describe_file(const struct file *file, const struct sock *sk,
			 struct kutap_description *description);

/* This and the next two need room to have been reserved. */
void kutap_define_socket(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 side,
			 u32 slot, u64 key);

/* Gives the slot of a TCP socket that has both addresses, and defines it if need be. */
static __always_inline u32 kutap_tcp_slot(struct kutap_writer *writer, u64 now,
					  const struct sock *sk, u32 side)
{
	u64 hash = READ_ONCE(sk->sk_hash); /* of the addresses, ports and namespace */
	u64 key = writer->cache_salt + (unsigned long)sk + (hash << 32) + sk->sk_dport;
	u32 slot = hash % KUTAP_RESOURCE_SLOTS;

	if (unlikely(writer->resource_cache[slot] != key))
		kutap_define_socket(writer, now, sk, side, slot, key);
	return slot;
}

/* The same for a connected Unix socket, whose file the caller holds. */
static __always_inline u32 kutap_unix_slot(struct kutap_writer *writer, u64 now,
					   const struct sock *sk, u32 side)
{
	u64 inode = SOCK_INODE(sk->sk_socket)->i_ino; /* from a counter, so not soon reused */
	u64 key = writer->cache_salt + (unsigned long)sk + (inode << 32);
	u32 slot = inode % KUTAP_RESOURCE_SLOTS;

	if (unlikely(writer->resource_cache[slot] != key))
		kutap_define_socket(writer, now, sk, side, slot, key);
	return slot;
}

/*
 * Records that the current system call is on this file, unless it is of no kind that is named.
 * Only for the probes of system calls, since it may turn interrupts on for a while. So it returns
 * the time again.
 */
u64 kutap_record_use(struct kutap_writer *writer, u64 now, const struct file *file,
		     const struct sock *sk);

#endif

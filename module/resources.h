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

/*
 * `sk` is the file's socket or NULL. False if it is none of the KUTAP_TYPE_*. This may spin on the
 * kernel's locks of renames and mounts, so call it with interrupts on.
 */
bool kutap_describe_file(const struct file *file, const struct sock *sk,
			 struct kutap_description *description);

/* A key may be in its own slot or in the one beside it. False if it is in neither. */
static __always_inline bool kutap_find_slot(const struct kutap_writer *writer, u64 key, u32 *slot)
{
	return likely(writer->resource_cache[*slot] == key) ||
	       writer->resource_cache[*slot ^= 1] == key;
}

/* sk_hash is of the addresses, ports and namespace. */
static __always_inline u64 kutap_tcp_key(const struct sock *sk)
{
	return ((u64)(__force u32)sk->sk_portpair << 32 | sk->sk_hash) + (unsigned long)sk;
}

static __always_inline u32 kutap_tcp_slot(const struct sock *sk)
{
	return sk->sk_hash % KUTAP_RESOURCE_SLOTS;
}

/*
 * Gives a socket's slot, and defines it if need be, so room must have been reserved. The caller
 * holds the file of a Unix socket.
 */
u32 kutap_socket_slot(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 side);

/*
 * Records that the current system call is on this file, unless it is of no kind that is named.
 * It may turn interrupts on for a while, so the caller must hold no spinlock, and it returns the
 * time again.
 */
u64 kutap_record_use(struct kutap_writer *writer, u64 now, const struct file *file,
		     const struct sock *sk);

#endif

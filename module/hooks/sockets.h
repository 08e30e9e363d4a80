/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the steps of stream sockets, for the probes of both system calls and TCP. */
#ifndef KUTAP_SOCKETS_H
#define KUTAP_SOCKETS_H

#include "recording.h"
#include "resources.h"

/*
 * Needs interrupts off. `sk` is a TCP socket with both addresses, or a connected Unix stream socket
 * whose file the caller holds. `word` is a KUTAP_SOCKET_WORD().
 */
void kutap_record_step(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op,
		       u64 word);

/* A call has moved `bytes`, and left TCP at `next`. */
void kutap_record_transfer(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op,
			   u32 bytes, u32 next);
/* Also for a read of 0 bytes. It records the connection's end if that is what the read found. */
void kutap_record_read(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 bytes);

/* The first word of a SOCKET record, or 0 unless the block has defined this TCP socket. */
static __always_inline u64 kutap_tcp_step_entry(const struct kutap_writer *writer,
						const struct sock *sk, u32 op)
{
	u32 slot = kutap_tcp_slot(sk);

	if (unlikely(!kutap_find_slot(writer, kutap_tcp_key(sk), &slot)))
		return 0;
	return KUTAP_RECORD(KUTAP_RECORD_SOCKET, op << 8, 1) + slot;
}

#endif

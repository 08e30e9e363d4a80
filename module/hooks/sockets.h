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

/* The same, if the block has defined this TCP socket. Room must have been reserved. */
static __always_inline bool kutap_try_tcp_step(struct kutap_writer *writer, u64 now,
					       const struct sock *sk, u32 op, u64 word)
{
	u32 slot = kutap_tcp_slot(sk);

	if (unlikely(!kutap_find_slot(writer, kutap_tcp_key(sk), &slot)))
		return false;
	kutap_ring_put_pair(&writer->ring, now,
			    KUTAP_RECORD(KUTAP_RECORD_SOCKET, op << 8, 1) + slot, word);
	return true;
}

#endif

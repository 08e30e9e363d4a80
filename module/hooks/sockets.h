/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the steps of stream sockets, for the probes of both system calls and TCP. */
#ifndef KUTAP_SOCKETS_H
#define KUTAP_SOCKETS_H

#include "recording.h"
#include "resources.h"

#define KUTAP_TAKES_NO_DATA (MSG_PEEK | MSG_ERRQUEUE | MSG_OOB)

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

/* Ends a fast path that has written `entry`, the first word of a TCP socket's step. */
static __always_inline void kutap_end_step(struct kutap_writer *writer, const struct sock *sk,
					   u64 now, u32 op, u64 entry)
{
	if (likely(!writer->is_watched[entry % KUTAP_RESOURCE_SLOTS]))
		kutap_fast_irq_enable();
	else if (op == KUTAP_OP_ARRIVE)
		kutap_requests_see_arrival(writer->recording, sk, now);
	else if (op == KUTAP_OP_READ)
		kutap_requests_see_read(writer->recording, sk, now);
	else
		kutap_requests_see_write(writer->recording, sk, now);
}

static __always_inline bool kutap_is_established(const struct sock *sk)
{
	/* Not through the volatile member, which the compiler would load before it compares. */
	return *(const u8 *)&sk->sk_state == TCP_ESTABLISHED;
}

static __always_inline u32 kutap_next_sequence(const struct sock *sk, u32 op)
{
	return op == KUTAP_OP_READ ? READ_ONCE(tcp_sk(sk)->copied_seq)
				   : READ_ONCE(tcp_sk(sk)->write_seq);
}

/* Gives the first word of a SOCKET record. False unless the block has defined this TCP socket. */
static __always_inline bool kutap_find_tcp_step(const struct kutap_writer *writer,
						const struct sock *sk, u32 op, u64 *entry)
{
	u64 key = kutap_tcp_key(sk), slot = kutap_tcp_slot(sk);

	if (unlikely(writer->resource_cache[slot] != key)) {
		slot ^= 1;
		OPTIMIZER_HIDE_VAR(slot); /* or it is prepared for in the usual case too */
		if (writer->resource_cache[slot] != key)
			return false;
	}
	*entry = KUTAP_RECORD(KUTAP_RECORD_SOCKET, op << 8, 1) + slot;
	return true;
}

#endif

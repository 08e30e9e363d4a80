/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the steps of stream sockets, for the probes of both system calls and TCP. */
#ifndef KUTAP_SOCKETS_H
#define KUTAP_SOCKETS_H

#include "recording.h"
#include "resources.h"

/*
 * Every step passes through here, with interrupts off, even while events are being lost. `sk` is a
 * TCP socket with both addresses, or a connected Unix stream socket whose file the caller holds.
 */
static __always_inline void kutap_record_step(struct kutap_writer *writer, u64 now,
					      const struct sock *sk, bool is_tcp, u32 op, u64 word)
{
	u32 side = op == KUTAP_OP_CONNECT			       ? KUTAP_RESOURCE_CONNECTED
		   : op == KUTAP_OP_ESTABLISH || op == KUTAP_OP_ACCEPT ? KUTAP_RESOURCE_ACCEPTED
								       : 0;

	if (kutap_reserve(writer, now, KUTAP_CLASS_OTHER)) {
		u32 arg = op << 8 | (is_tcp ? kutap_tcp_slot(writer, now, sk, side)
					    : kutap_unix_slot(writer, now, sk, side));

		if (__builtin_constant_p(word) && !word)
			kutap_ring_put(&writer->ring, now,
				       KUTAP_RECORD(KUTAP_RECORD_SOCKET, arg, 0), 1);
		else
			kutap_ring_put_pair(&writer->ring, now,
					    KUTAP_RECORD(KUTAP_RECORD_SOCKET, arg, 1), word);
	}
	if (unlikely(writer->times_requests))
		kutap_requests_see(writer->recording, sk, op, word >> 32, now);
}

/* The same out of line, for the steps that come once in a connection. */
void kutap_record_rare_step(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op);

#endif

// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads and writes of sockets, from the socket layer's own tracepoints. Both fire as the transfer
 * ends, with interrupts on, while the caller holds the socket.
 */
#include "recording.h"

/* Until Linux 6.5 sendfile() went round those tracepoints, and its replies would go unseen. */
#if defined(KUTAP_HAVE_DESCRIPTORS) && !defined(KUTAP_HAVE_SENDPAGE)

#include <trace/events/sock.h>

#include "sockets.h"

/* A connected stream that a program made, even if it then gave it to a driver such as nbd. */
static bool is_followed(const struct sock *sk)
{
	if (sk->sk_kern_sock || !sk->sk_socket)
		return false;
	return kutap_is_tcp(sk) ? sk->sk_dport : kutap_is_unix_stream(sk) && kutap_unix_peer(sk);
}

static noinline void record_slowly(struct kutap_writer *writer, const struct sock *sk, int bytes,
				   u32 op)
{
	u64 now = kutap_ticks(writer);

	if (!is_followed(sk))
		goto out;
	if (op == KUTAP_OP_READ)
		kutap_record_read(writer, now, sk, bytes);
	else if (sk->sk_family == AF_UNIX)
		kutap_record_transfer(writer, now, sk, op, bytes, 0);
	/* A connection that was reset meanwhile has had its CLOSE. */
	else if (READ_ONCE(sk->sk_state) != TCP_CLOSE)
		kutap_record_transfer(writer, now, sk, op, bytes, READ_ONCE(tcp_sk(sk)->write_seq));
out:
	local_irq_enable();
}

/* Only a TCP socket that the block has defined has an entry, so its type needs no other test. */
static __always_inline void record(void *data, const struct sock *sk, int bytes, u32 op)
{
	struct kutap_writer *writer;
	u64 now, entry;
	u32 next;

	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	if (unlikely(!kutap_find_tcp_step(writer, sk, op, &entry) || !kutap_is_established(sk) ||
		     inet_csk(sk)->icsk_ulp_ops))
		return record_slowly(writer, sk, bytes, op);
	now = kutap_counter_ticks(writer->clock_shift);
	if (unlikely(!kutap_ring_has_room(&writer->ring, now)))
		return record_slowly(writer, sk, bytes, op);
	next = kutap_next_sequence(sk, op);
	kutap_ring_put_pair(&writer->ring, now, entry, KUTAP_SOCKET_WORD(next - bytes, (u32)bytes));
	kutap_end_step(writer, sk, now, op, entry);
}

static void on_slow_receive(void *data, struct sock *sk, int bytes, int flags)
{
	if (bytes < 0 || flags & KUTAP_TAKES_NO_DATA)
		return;
	local_irq_disable();
	record_slowly(kutap_this_writer(data), sk, bytes, KUTAP_OP_READ);
}

static void on_slow_send(void *data, struct sock *sk, int bytes, int flags)
{
	if (bytes <= 0)
		return;
	local_irq_disable();
	record_slowly(kutap_this_writer(data), sk, bytes, KUTAP_OP_WRITE);
}

static void on_receive(void *data, struct sock *sk, int bytes, int flags)
{
	if (bytes > 0 && likely(!(flags & KUTAP_TAKES_NO_DATA)))
		record(data, sk, bytes, KUTAP_OP_READ);
	else if (unlikely(!bytes))
		on_slow_receive(data, sk, bytes, flags);
}

static void on_send(void *data, struct sock *sk, int bytes, int flags)
{
	if (likely(bytes > 0))
		record(data, sk, bytes, KUTAP_OP_WRITE);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(sock_send_length, on_slow_send, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(sock_send_length, on_send),
	KUTAP_PROBE(sock_recv_length, on_slow_receive, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(sock_recv_length, on_receive),
	{},
};

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return recording->hooks & KUTAP_HOOK_BIT(SOCKET) ? 0 : -ENODEV;
}

const struct kutap_hook kutap_transfer_hook = { .probes = probes, .attach = attach };

#else

const struct kutap_hook kutap_transfer_hook;

#endif

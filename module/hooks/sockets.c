// SPDX-License-Identifier: GPL-2.0-only
/* What TCP does by itself: connections come and go, and data arrives. */
#include "recording.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <net/tcp.h>
#include <trace/events/sock.h>
#include <trace/events/tcp.h>

#include "sockets.h"

/* A request trigger sees the step even if its event is lost. */
void kutap_record_step(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op,
		       u64 word)
{
	u32 side = op == KUTAP_OP_CONNECT ? KUTAP_RESOURCE_CONNECTED : 0;

	if (op == KUTAP_OP_ESTABLISH || op == KUTAP_OP_ACCEPT)
		side = KUTAP_RESOURCE_ACCEPTED;
	if (kutap_reserve(writer, now, KUTAP_CLASS_OTHER)) {
		u32 arg = op << 8 | kutap_socket_slot(writer, now, sk, side);

		if (word)
			kutap_ring_put_pair(&writer->ring, now,
					    KUTAP_RECORD(KUTAP_RECORD_SOCKET, arg, 1), word);
		else
			kutap_ring_put(&writer->ring, now,
				       KUTAP_RECORD(KUTAP_RECORD_SOCKET, arg, 0), 1);
	}
	if (unlikely(writer->times_requests))
		kutap_requests_see(writer->recording, sk, op, op == KUTAP_OP_WRITE && word >> 32,
				   now);
}

void kutap_record_transfer(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op,
			   u32 bytes, u32 next)
{
	/* With kernel TLS, TCP has moved more than the call. */
	bool has_sequence = sk->sk_family != AF_UNIX && !inet_csk(sk)->icsk_ulp_ops;

	kutap_record_step(writer, now, sk, op,
			  KUTAP_SOCKET_WORD(has_sequence ? next - bytes : 0, bytes));
}

void kutap_record_read(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 bytes)
{
	u32 next, unread;
	bool has_fin;

	if (sk->sk_family == AF_UNIX) {
		if (bytes)
			kutap_record_transfer(writer, now, sk, KUTAP_OP_READ, bytes, 0);
		else if (READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN)
			kutap_record_step(writer, now, sk, KUTAP_OP_HANGUP, 0);
		return;
	}
	if (!bytes)
		return;
	next = READ_ONCE(tcp_sk(sk)->copied_seq);
	unread = READ_ONCE(tcp_sk(sk)->rcv_nxt) - next;
	has_fin = sock_flag(sk, SOCK_DONE);
	/* The FIN counts as a byte, and a read that reaches it takes it too. */
	kutap_record_transfer(writer, now, sk, KUTAP_OP_READ, bytes, next - (has_fin && !unread));
	/* TCP's own close was not recorded as one while data was unread. */
	if (has_fin && unread <= 1 && READ_ONCE(sk->sk_state) == TCP_CLOSE)
		kutap_record_step(writer, now, sk, KUTAP_OP_CLOSE, 0);
}

/* The kernel's own sockets, such as NFS's and MPTCP's subflows, are read by no system call. */
static noinline void record_arrival(struct kutap_writer *writer, const struct sock *sk, u64 word)
{
	if (!sk->sk_kern_sock)
		kutap_record_step(writer, kutap_ticks(writer), sk, KUTAP_OP_ARRIVE, word);
	local_irq_enable();
}

static __always_inline u32 data_bytes_from(const struct tcp_skb_cb *segment, u32 next)
{
	if (segment->tcp_flags & (TCPHDR_SYN | TCPHDR_RST) || after(segment->seq, next))
		return 0;
	return max_t(s32, segment->end_seq - (segment->tcp_flags & TCPHDR_FIN) - next, 0);
}

/* tcp_probe fires with interrupts on for each segment of an established connection, before TCP. */
static __always_inline void see_segment(void *data, const struct sock *sk,
					const struct sk_buff *skb, bool is_fast)
{
	const struct tcp_skb_cb *segment = TCP_SKB_CB(skb);
	u32 next = tcp_sk(sk)->rcv_nxt, bytes = segment->end_seq - next;
	struct kutap_writer *writer;
	u64 now, entry, word;

	/* Only the segment with the next byte gives a reader something to read. */
	if (unlikely(segment->seq != next ||
		     segment->tcp_flags & (TCPHDR_FIN | TCPHDR_SYN | TCPHDR_RST)))
		bytes = data_bytes_from(segment, next);
	if (!bytes || tcp_sk(sk)->copied_seq != next)
		return;
	word = KUTAP_SOCKET_WORD(next, bytes);
	if (!is_fast) {
		local_irq_disable();
		return record_arrival(kutap_this_writer(data), sk, word);
	}
	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	now = kutap_counter_ticks(writer->clock_shift);
	if (unlikely(!kutap_ring_has_room(&writer->ring, now) ||
		     !kutap_find_tcp_step(writer, sk, KUTAP_OP_ARRIVE, &entry)))
		return record_arrival(writer, sk, word);
	kutap_ring_put_pair(&writer->ring, now, entry, word);
	kutap_end_step(writer, sk, now, KUTAP_OP_ARRIVE, entry);
}

static void on_segment(void *data, struct sock *sk, const struct sk_buff *skb)
{
	see_segment(data, sk, skb, true);
}

static void on_older_segment(void *data, struct sock *sk, struct sk_buff *skb)
{
	see_segment(data, sk, skb, true);
}

static void on_slow_segment(void *data, struct sock *sk, const struct sk_buff *skb)
{
	see_segment(data, sk, skb, false);
}

static void on_slow_older_segment(void *data, struct sock *sk, struct sk_buff *skb)
{
	see_segment(data, sk, skb, false);
}

/* close() empties the queue before it changes the state. The peer's FIN counts as a byte. */
static bool has_unread_data(const struct sock *sk)
{
	const struct tcp_sock *tcp = tcp_sk(sk);

	return !skb_queue_empty(&sk->sk_receive_queue) &&
	       tcp->rcv_nxt - tcp->copied_seq > sock_flag(sk, SOCK_DONE);
}

/* A KUTAP_OP_*, or -1. shutdown() and close() set a state even if it is the same one. */
static int step_of_change(const struct sock *sk, int old_state, int new_state)
{
	if (new_state == TCP_ESTABLISHED)
		return old_state == TCP_SYN_RECV && !sk->sk_socket ? KUTAP_OP_ESTABLISH : -1;
	/* After a close in both directions the rest can still be read, and that read ends it. */
	if (new_state == TCP_CLOSE)
		return sock_flag(sk, SOCK_DONE) && has_unread_data(sk) ? KUTAP_OP_HANGUP
								       : KUTAP_OP_CLOSE;
	if (new_state == TCP_CLOSE_WAIT || (new_state == TCP_CLOSING && old_state != new_state))
		return KUTAP_OP_HANGUP;
	if (new_state != TCP_FIN_WAIT1 && new_state != TCP_LAST_ACK && new_state != old_state)
		return -1;
	return sk->sk_shutdown == SHUTDOWN_MASK && !has_unread_data(sk) ? KUTAP_OP_CLOSE
									: KUTAP_OP_SHUTDOWN;
}

static void on_state(void *data, const struct sock *sk, const int old_state, const int new_state)
{
	struct kutap_writer_ctx ctx;
	int op;

	/* A dead socket has had its CLOSE. */
	if (!kutap_is_tcp(sk) || sk->sk_kern_sock || sock_flag(sk, SOCK_DEAD) || !sk->sk_dport ||
	    !inet_sk(sk)->inet_sport)
		return;
	op = step_of_change(sk, old_state, new_state);
	if (op < 0)
		return;
	ctx = kutap_writer_begin(data);
	kutap_record_step(ctx.writer, ctx.now, sk, op, 0);
	kutap_writer_end(ctx);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(inet_sock_set_state, on_state),
	KUTAP_PROBE(tcp_probe, on_slow_segment, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(tcp_probe, on_slow_older_segment, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(tcp_probe, on_segment),
	KUTAP_PROBE(tcp_probe, on_older_segment),
	{},
};

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return recording->hooks & (KUTAP_HOOK_BIT(SYSCALL) | KUTAP_HOOK_BIT(TRANSFER)) ? 0
										       : -ENODEV;
}

const struct kutap_hook kutap_socket_hook = { .probes = probes, .attach = attach };

#else

const struct kutap_hook kutap_socket_hook;

#endif

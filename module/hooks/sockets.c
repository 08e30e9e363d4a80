// SPDX-License-Identifier: GPL-2.0-only
/* What TCP does by itself: connections come and go, and data arrives. descriptors.c has the rest. */
#include "recording.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <net/tcp.h>
#include <trace/events/sock.h>
#include <trace/events/tcp.h>

#include "sockets.h"

void kutap_record_rare_step(struct kutap_writer *writer, u64 now, const struct sock *sk, u32 op)
{
	kutap_record_step(writer, now, sk, sk->sk_family != AF_UNIX, op, 0);
}

/*
 * This fires for each segment of an established connection, before TCP takes it. The kernel's own
 * sockets, such as NFS's and the subflows of MPTCP, are left out, since no call will read them.
 */
static void on_segment(void *data, struct sock *sk, const struct sk_buff *skb)
{
	const struct tcp_skb_cb *segment = TCP_SKB_CB(skb);
	u32 next = tcp_sk(sk)->rcv_nxt, end = segment->end_seq;
	struct kutap_writer_ctx ctx;

	/* Only the segment with the next byte gives a reader something to read. */
	if (!after(end, next) || after(segment->seq, next) || tcp_sk(sk)->copied_seq != next)
		return;
	end -= segment->tcp_flags & TCPHDR_FIN;
	if (unlikely(end == next || segment->tcp_flags & (TCPHDR_SYN | TCPHDR_RST) ||
		     sk->sk_kern_sock))
		return;
	ctx = kutap_writer_begin(data);
	kutap_record_step(ctx.writer, ctx.now, sk, true, KUTAP_OP_ARRIVE,
			  KUTAP_SOCKET_WORD(next, end - next));
	kutap_writer_end(ctx);
}

static void on_older_segment(void *data, struct sock *sk, struct sk_buff *skb)
{
	on_segment(data, sk, skb);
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
	kutap_record_rare_step(ctx.writer, ctx.now, sk, op);
	kutap_writer_end(ctx);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(inet_sock_set_state, on_state),
	KUTAP_PROBE(tcp_probe, on_segment),
	KUTAP_PROBE(tcp_probe, on_older_segment),
	{},
};

const struct kutap_hook kutap_socket_hook = { .probes = probes, .attach = kutap_needs_syscalls };

#else

const struct kutap_hook kutap_socket_hook;

#endif

// SPDX-License-Identifier: GPL-2.0-only
/*
 * System calls on descriptors: the steps of sockets, and the files of slow calls.
 *
 * A descriptor is looked up on each use, so it does not matter how or when the process got it.
 * Another thread may replace it during the call. So the thread keeps a cookie of the files that the
 * call began on, and at the end nothing is said of different ones.
 */
#include "descriptors.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/fdtable.h>
#include <linux/file.h>
#include <net/compat.h>

#include "sockets.h"

/* In every cookie, so that 0 means that the call's start was not seen. */
#define COOKIE_SEEN 2
#define NOT_TAKEN_FLAGS (MSG_PEEK | MSG_ERRQUEUE | MSG_OOB)

static const struct file_operations *socket_operations __read_mostly;

/* The kernel does not export a socket's operations, so this takes them from one. */
int kutap_descriptors_init(void)
{
	struct socket *socket;
	struct file *file;
	int err = sock_create_lite(AF_UNIX, SOCK_STREAM, 0, &socket);

	if (err)
		return err;
	file = sock_alloc_file(socket, 0, KBUILD_MODNAME);
	if (IS_ERR(file))
		return PTR_ERR(file);
	socket_operations = file->f_op;
	fput(file);
	kutap_resources_init();
	return 0;
}

struct descriptor {
	struct file *file; /* or NULL */
	bool is_shared; /* its table is, so using the file takes a reference */
};

static __always_inline u32 argument(const struct pt_regs *regs, int index)
{
	return kutap_syscall_arg(regs, false, index);
}

/*
 * Takes no reference. If the table is shared, the file may be closed and its memory reused for
 * another file, so it may only be compared, or given to may_be_socket().
 */
static __always_inline struct descriptor peek(u32 fd)
{
	struct files_struct *files = current->files;
	/* As in fdget(): a thread that has dropped the table has finished changing it. */
	bool is_shared = atomic_read_acquire(&files->count) != 1;
	struct fdtable *table = rcu_dereference_raw(files->fdt);
	struct file *file = NULL;

	if (likely(fd < table->max_fds))
		file = rcu_dereference_raw(table->fd[array_index_nospec(fd, table->max_fds)]);
	return (struct descriptor){ file, is_shared };
}

static __always_inline bool may_be_socket(const struct file *file)
{
	return file && READ_ONCE(file->f_op) == socket_operations;
}

/* Makes what peek() gave safe to use, until put(). */
static __always_inline struct descriptor hold(struct descriptor descriptor, u32 fd)
{
	if (descriptor.is_shared)
		descriptor.file = fget_raw(fd);
	return descriptor;
}

static __always_inline struct descriptor get(u32 fd)
{
	return hold(peek(fd), fd);
}

static __always_inline void put(struct descriptor descriptor)
{
	if (descriptor.is_shared && descriptor.file)
		fput(descriptor.file);
}

static __always_inline struct sock *sock_of(const struct file *file)
{
	return may_be_socket(file) ? ((struct socket *)file->private_data)->sk : NULL;
}

static __always_inline bool records_steps(const struct kutap_writer *writer)
{
	return writer->hooks & KUTAP_HOOK_BIT(SOCKET);
}

/* The descriptor's socket if it is a connected stream, and steps are recorded. */
static struct sock *connection_of(const struct kutap_writer *writer, const struct file *file)
{
	struct sock *sk = records_steps(writer) ? sock_of(file) : NULL;

	if (sk && kutap_is_tcp(sk))
		return sk->sk_dport ? sk : NULL;
	return sk && kutap_is_unix_stream(sk) && kutap_unix_peer(sk) ? sk : NULL;
}

static __always_inline unsigned long cookie_of(const struct file *first, const struct file *second)
{
	return (unsigned long)first + 3 * (unsigned long)second + COOKIE_SEEN;
}

/*
 * Without a cookie, the sign of a close is that this thread has dropped the file's last reference,
 * and has yet to release it.
 */
static __always_inline bool began_on(const struct kutap_thread *thread, unsigned long cookie)
{
	return likely((thread->file_cookie & ~KUTAP_COOKIE_STEP) == cookie) ||
	       (!thread->file_cookie && !READ_ONCE(current->task_works));
}

/* Keeps the return from being merged into the call, and sends it to kutap_descriptor_exit(). */
static __always_inline void expect_step(struct kutap_writer *writer)
{
	writer->thread->file_cookie |= KUTAP_COOKIE_STEP;
	writer->ring.call_commit[KUTAP_LEVEL_SYSCALL] = 0;
}

static __always_inline bool can_send(const struct sock *sk)
{
	return BIT(READ_ONCE(sk->sk_state)) &
	       (TCPF_ESTABLISHED | TCPF_CLOSE_WAIT | TCPF_SYN_SENT | TCPF_SYN_RECV);
}

/* Before the data is sent, so that on loopback this comes before its arrival. */
static __always_inline void record_write(struct kutap_writer *writer, u64 now,
					 const struct sock *sk)
{
	if (likely(kutap_is_tcp(sk))) {
		if (likely(can_send(sk)))
			kutap_record_step(writer, now, sk, true, KUTAP_OP_WRITE,
					  READ_ONCE(tcp_sk(sk)->write_seq));
	} else if (kutap_is_unix_stream(sk) && kutap_unix_peer(sk)) {
		kutap_record_step(writer, now, sk, false, KUTAP_OP_WRITE, 0);
	}
}

/* A call has moved `bytes`, and left TCP at `next`. With kernel TLS, TCP moved more than that. */
static noinline void record_transfer(struct kutap_writer *writer, u64 now, const struct sock *sk,
				     u32 op, u32 next, u32 bytes)
{
	bool is_tcp = sk->sk_family != AF_UNIX;
	bool has_sequence = is_tcp && bytes && !inet_csk(sk)->icsk_ulp_ops;

	kutap_record_step(writer, now, sk, is_tcp, op,
			  KUTAP_SOCKET_WORD(has_sequence ? next - bytes : 0, bytes));
}

static noinline void record_unusual_read(struct kutap_writer *writer, u64 now,
					 const struct sock *sk, u32 bytes)
{
	const struct tcp_sock *tcp = tcp_sk(sk);
	u32 next = READ_ONCE(tcp->copied_seq);
	bool has_fin = sock_flag(sk, SOCK_DONE);
	u32 unread = READ_ONCE(tcp->rcv_nxt) - next;

	/* The FIN counts as a byte, and a read that reaches it takes it too. */
	record_transfer(writer, now, sk, KUTAP_OP_READ, next - (has_fin && !unread), bytes);
	/* TCP's own close was not recorded as one while data was unread. */
	if (has_fin && unread <= 1 && READ_ONCE(sk->sk_state) == TCP_CLOSE)
		kutap_record_rare_step(writer, now, sk, KUTAP_OP_CLOSE);
}

static __always_inline void record_read(struct kutap_writer *writer, u64 now, const struct sock *sk,
					u32 bytes)
{
	if (likely(kutap_is_tcp(sk))) {
		u32 next = READ_ONCE(tcp_sk(sk)->copied_seq);

		if (unlikely(!bytes || !sk->sk_dport))
			return;
		if (unlikely(sock_flag(sk, SOCK_DONE) || inet_csk(sk)->icsk_ulp_ops))
			return record_unusual_read(writer, now, sk, bytes);
		kutap_record_step(writer, now, sk, true, KUTAP_OP_READ,
				  KUTAP_SOCKET_WORD(next - bytes, bytes));
	} else if (kutap_is_unix_stream(sk) && kutap_unix_peer(sk)) {
		if (bytes)
			record_transfer(writer, now, sk, KUTAP_OP_READ, 0, bytes);
		else if (READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN)
			kutap_record_rare_step(writer, now, sk, KUTAP_OP_HANGUP);
	}
}

static u64 record_use(struct kutap_writer *writer, u64 now, const struct file *file)
{
	if (!file || !(writer->hooks & KUTAP_HOOK_BIT(FILE)))
		return now;
	return kutap_record_use(writer, now, file, sock_of(file));
}

static noinline void enter_write(struct kutap_writer *writer, u32 fd, struct descriptor descriptor,
				 u64 now)
{
	struct sock *sk;

	descriptor = hold(descriptor, fd);
	sk = sock_of(descriptor.file);
	if (likely(sk))
		record_write(writer, now, sk);
	put(descriptor);
	local_irq_enable();
}

static u32 input_of(const struct pt_regs *regs, u32 class)
{
	return class == KUTAP_CALL_SENDFILE ? argument(regs, 1) : argument(regs, 0);
}

static u32 output_of(const struct pt_regs *regs, u32 class)
{
	return class == KUTAP_CALL_SENDFILE ? argument(regs, 0) : argument(regs, 2);
}

static noinline void enter_copy(struct kutap_writer *writer, const struct pt_regs *regs, u32 class,
				u64 now)
{
	struct descriptor input = peek(input_of(regs, class));
	struct descriptor output = peek(output_of(regs, class));

	writer->thread->file_cookie = cookie_of(input.file, output.file);
	if (records_steps(writer)) {
		if (may_be_socket(input.file))
			expect_step(writer);
		if (may_be_socket(output.file))
			return enter_write(writer, output_of(regs, class), output, now);
	}
	local_irq_enable();
}

/* TCP reports these by its changes of state. They are recorded before the peer can see them. */
static void record_unix_end(struct kutap_writer *writer, u64 now, const struct pt_regs *regs,
			    u32 class, struct descriptor descriptor)
{
	struct sock *sk = connection_of(writer, descriptor.file);

	if (!sk || sk->sk_family != AF_UNIX)
		return;
	if (class == KUTAP_CALL_CLOSE) {
		if (file_count(descriptor.file) == 1 + descriptor.is_shared)
			kutap_record_rare_step(writer, now, sk, KUTAP_OP_CLOSE);
	} else if (argument(regs, 1) == SHUT_WR || argument(regs, 1) == SHUT_RDWR) {
		kutap_record_rare_step(writer, now, sk, KUTAP_OP_SHUTDOWN);
	}
}

static noinline void enter_other(struct kutap_writer *writer, const struct pt_regs *regs, u32 class,
				 u64 now)
{
	struct descriptor descriptor = get(argument(regs, 0));
	struct sock *sk = sock_of(descriptor.file);

	if (class == KUTAP_CALL_SYNC)
		record_use(writer, now, descriptor.file);
	else if (class != KUTAP_CALL_CONNECT)
		record_unix_end(writer, now, regs, class, descriptor);
	/* Some programs call it again, to learn whether the first call has finished. */
	else if (sk && READ_ONCE(sk->sk_socket->state) == SS_UNCONNECTED)
		expect_step(writer);
	put(descriptor);
	local_irq_enable();
}

void kutap_descriptor_enter(struct kutap_writer *writer, const struct pt_regs *regs, u32 class,
			    u64 now)
{
	struct descriptor descriptor = peek(argument(regs, 0));
	struct kutap_thread *thread = writer->thread;

	thread->slow_ticks = now + writer->slow_call_ticks;
	thread->file_cookie = cookie_of(descriptor.file, NULL);
	if (unlikely(class >= KUTAP_CALL_SYNC))
		return class == KUTAP_CALL_SYNC ? enter_other(writer, regs, class, now)
						: enter_copy(writer, regs, class, now);
	if (may_be_socket(descriptor.file) && records_steps(writer)) {
		if (class == KUTAP_CALL_WRITE)
			return enter_write(writer, argument(regs, 0), descriptor, now);
		if (class >= KUTAP_CALL_READ && class <= KUTAP_CALL_ACCEPT)
			expect_step(writer);
		else if (class >= KUTAP_CALL_CONNECT && class <= KUTAP_CALL_CLOSE)
			return enter_other(writer, regs, class, now);
	}
	local_irq_enable();
}

static __always_inline bool takes_data(const struct pt_regs *regs, u32 class)
{
	if (class == KUTAP_CALL_READ)
		return true;
	return !((class == KUTAP_CALL_RECVMSG ? argument(regs, 2) : argument(regs, 3)) &
		 NOT_TAKEN_FLAGS);
}

/* These calls return a number of messages, and leave the length of each in its header. */
static long message_bytes(const struct pt_regs *regs, long messages)
{
	bool compat = IS_ENABLED(CONFIG_COMPAT) && kutap_in_compat_syscall(current);
	size_t stride = compat ? sizeof(struct compat_mmsghdr) : sizeof(struct mmsghdr);
	u64 address = kutap_syscall_arg(regs, false, 1) +
		      (compat ? offsetof(struct compat_mmsghdr, msg_len)
			      : offsetof(struct mmsghdr, msg_len));
	long i, bytes = 0;
	u32 length;

	for (i = 0; i < min_t(long, messages, UIO_MAXIOV); i++, address += stride) {
		if (!kutap_read_user(&length, u64_to_user_ptr(address)))
			return -EFAULT;
		bytes += length;
	}
	return min_t(long, bytes, INT_MAX);
}

static u64 record_messages(struct kutap_writer *writer, const struct pt_regs *regs, long messages,
			   u32 class, const struct sock *sk)
{
	long bytes = message_bytes(regs, messages);
	u64 now = kutap_ticks(writer); /* a fault may have been recorded meanwhile */

	if (bytes > 0 && class == KUTAP_CALL_SENDMMSG)
		record_transfer(writer, now, sk, KUTAP_OP_WRITE,
				sk->sk_family == AF_UNIX ? 0 : READ_ONCE(tcp_sk(sk)->write_seq),
				bytes);
	else if (bytes >= 0 && class == KUTAP_CALL_RECVMMSG && takes_data(regs, class))
		record_read(writer, now, sk, bytes);
	return now;
}

static noinline u64 exit_copy(struct kutap_writer *writer, const struct pt_regs *regs, long result,
			      u32 class, u64 now)
{
	struct descriptor input = get(input_of(regs, class)), output = get(output_of(regs, class));
	struct sock *sk = connection_of(writer, input.file);

	if (began_on(writer->thread, cookie_of(input.file, output.file))) {
		if (sk && result >= 0)
			record_read(writer, now, sk, result);
		if (now >= writer->thread->slow_ticks)
			now = record_use(writer, record_use(writer, now, input.file), output.file);
	}
	put(input);
	put(output);
	return now;
}

/* For calls that return a new descriptor. */
static noinline u64 record_result(struct kutap_writer *writer, u32 fd, u32 class, u64 now)
{
	struct descriptor descriptor = get(fd);
	struct sock *sk = connection_of(writer, descriptor.file);

	if (class == KUTAP_CALL_OPEN)
		now = record_use(writer, now, descriptor.file);
	else if (sk)
		kutap_record_rare_step(writer, now, sk, KUTAP_OP_ACCEPT);
	put(descriptor);
	return now;
}

static bool has_connected(const struct kutap_thread *thread, const struct sock *sk, long result)
{
	return (!result || result == -EINPROGRESS) && READ_ONCE(sk->sk_state) != TCP_CLOSE &&
	       (!thread->file_cookie || thread->file_cookie & KUTAP_COOKIE_STEP);
}

static noinline u64 exit_other(struct kutap_writer *writer, const struct pt_regs *regs, long result,
			       u32 class, u64 now)
{
	struct descriptor descriptor;
	struct sock *sk;

	if (class == KUTAP_CALL_SENDFILE || class == KUTAP_CALL_SPLICE)
		return exit_copy(writer, regs, result, class, now);
	if ((class == KUTAP_CALL_ACCEPT || class == KUTAP_CALL_OPEN) && result >= 0)
		now = record_result(writer, result, class, now);
	if (class == KUTAP_CALL_OPEN || class == KUTAP_CALL_CLOSE)
		return now;
	descriptor = get(argument(regs, 0));
	sk = connection_of(writer, descriptor.file);
	if (began_on(writer->thread, cookie_of(descriptor.file, NULL))) {
		if (sk && class == KUTAP_CALL_CONNECT && has_connected(writer->thread, sk, result))
			kutap_record_rare_step(writer, now, sk, KUTAP_OP_CONNECT);
		else if (sk && result > 0 &&
			 (class == KUTAP_CALL_RECVMMSG || class == KUTAP_CALL_SENDMMSG))
			now = record_messages(writer, regs, result, class, sk);
		if (now >= writer->thread->slow_ticks)
			now = record_use(writer, now, descriptor.file);
	}
	put(descriptor);
	return now;
}

u64 kutap_descriptor_exit(struct kutap_writer *writer, const struct pt_regs *regs, long result,
			  u32 class, u64 now)
{
	struct descriptor descriptor;
	struct sock *sk;

	if (class < KUTAP_CALL_READ || class > KUTAP_CALL_RECVMSG || result < 0 ||
	    !takes_data(regs, class) || !records_steps(writer)) {
		if (class <= KUTAP_CALL_RECVMSG && now < writer->thread->slow_ticks)
			return now;
		return exit_other(writer, regs, result, class, now);
	}
	descriptor = get(argument(regs, 0));
	if (likely(began_on(writer->thread, cookie_of(descriptor.file, NULL)))) {
		sk = sock_of(descriptor.file);
		if (likely(sk))
			record_read(writer, now, sk, result);
		if (unlikely(now >= writer->thread->slow_ticks))
			now = record_use(writer, now, descriptor.file);
	}
	put(descriptor);
	return now;
}

const struct kutap_hook kutap_file_hook = { .attach = kutap_needs_syscalls };

#else

const struct kutap_hook kutap_file_hook;

#endif

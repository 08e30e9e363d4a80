/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The usual calls on descriptors, done without a function call or a reference: those on files, and
 * reads and writes of a TCP socket that the block has defined. descriptors.c does all the others.
 */
#ifndef KUTAP_DESCRIPTORS_FAST_H
#define KUTAP_DESCRIPTORS_FAST_H

#include "descriptors.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/fdtable.h>

#include "sockets.h"

/* In every cookie, so that 0 means that the call's start was not seen. */
#define KUTAP_COOKIE_SEEN 2

extern const struct file_operations *kutap_socket_operations;

/*
 * Takes no reference. If the table is shared, the file may be closed and its memory reused for
 * another file. So it may only be compared, or given to the next two functions.
 */
static __always_inline struct file *kutap_peek_file(struct files_struct *files, u32 fd)
{
	struct fdtable *table = rcu_dereference_raw(files->fdt);
	u32 count = table->max_fds;

	return likely(fd < count) ? rcu_dereference_raw(table->fd[array_index_nospec(fd, count)])
				  : NULL;
}

static __always_inline bool kutap_may_be_socket(const struct file *file)
{
	return likely(file) && READ_ONCE(file->f_op) == kutap_socket_operations;
}

/*
 * The TCP socket of a file that may be a socket, or NULL. With interrupts off, each step stays in
 * memory of the right type even if the file is being closed: the inode, which holds the socket,
 * is freed through RCU, and TCP's sockets are SLAB_TYPESAFE_BY_RCU.
 */
static __always_inline const struct sock *kutap_peek_tcp(const struct kutap_writer *writer,
							 const struct file *file)
{
	struct socket *socket = READ_ONCE(file->private_data);
	const struct proto_ops *operations;

	/* If the file was reused meanwhile, its private data could be anything. */
	if (!__is_defined(KUTAP_HAVE_RCU_SOCKETS) ||
	    unlikely(SOCK_INODE(socket) != READ_ONCE(file->f_inode)))
		return NULL;
	operations = READ_ONCE(socket->ops);
	if (unlikely(operations != writer->tcp_operations[0] &&
		     operations != writer->tcp_operations[1]))
		return NULL;
	return READ_ONCE(socket->sk);
}

static __always_inline unsigned long kutap_cookie(const struct file *first,
						  const struct file *second)
{
	return (unsigned long)first + 3 * (unsigned long)second + KUTAP_COOKIE_SEEN;
}

static __always_inline void kutap_begin_descriptor_call(struct kutap_writer *writer, u64 now,
							unsigned long cookie)
{
	struct kutap_thread *thread = writer->thread;

	thread->slow_ticks = now + writer->slow_call_ticks;
	thread->file_cookie = cookie;
}

/* Keeps the return from being merged into the call, and has the probe of its end look at it. */
static __always_inline void kutap_expect_step(struct kutap_writer *writer)
{
	writer->thread->file_cookie |= KUTAP_COOKIE_STEP;
	writer->ring.call_commit[KUTAP_LEVEL_SYSCALL] = 0;
}

static __always_inline bool kutap_takes_data(const struct pt_regs *regs, u32 class)
{
	return class == KUTAP_CALL_READ ||
	       !(kutap_syscall_arg(regs, false, class == KUTAP_CALL_RECVMSG ? 2 : 3) &
		 (MSG_PEEK | MSG_ERRQUEUE | MSG_OOB));
}

/* These two need room to have been reserved. If they fail, descriptors.c must do the work. */
static __always_inline bool kutap_try_descriptor_enter(struct kutap_writer *writer,
						       const struct pt_regs *regs, u32 class,
						       u64 now)
{
	struct file *file = kutap_peek_file(current->files, kutap_syscall_arg(regs, false, 0));
	const struct sock *sk;

	kutap_begin_descriptor_call(writer, now, kutap_cookie(file, NULL));
	if (!kutap_may_be_socket(file))
		return class < KUTAP_CALL_SYNC;
	if (kutap_call_reads(class)) {
		kutap_expect_step(writer);
		return true;
	}
	if (unlikely(class != KUTAP_CALL_WRITE))
		return false;
	sk = kutap_peek_tcp(writer, file);
	return likely(sk && READ_ONCE(sk->sk_state) == TCP_ESTABLISHED) &&
	       kutap_try_tcp_step(writer, now, sk, KUTAP_OP_WRITE,
				  READ_ONCE(tcp_sk(sk)->write_seq));
}

/* For a call that is not slow, and expects a step. */
static __always_inline bool kutap_try_descriptor_exit(struct kutap_writer *writer, int result,
						      u32 class, u64 now)
{
	const struct pt_regs *regs = task_pt_regs(current);
	const struct sock *sk;
	struct file *file;

	if (unlikely(!kutap_call_reads(class) || !kutap_takes_data(regs, class)))
		return false;
	if (result <= 0)
		return result;
	file = kutap_peek_file(current->files, kutap_syscall_arg(regs, false, 0));
	if (unlikely(writer->thread->file_cookie != kutap_cookie(file, NULL) + KUTAP_COOKIE_STEP ||
		     !kutap_may_be_socket(file)))
		return false;
	sk = kutap_peek_tcp(writer, file);
	return likely(sk && READ_ONCE(sk->sk_state) == TCP_ESTABLISHED &&
		      !inet_csk(sk)->icsk_ulp_ops) &&
	       kutap_try_tcp_step(
		       writer, now, sk, KUTAP_OP_READ,
		       KUTAP_SOCKET_WORD(READ_ONCE(tcp_sk(sk)->copied_seq) - result, (u32)result));
}

#else

#define kutap_try_descriptor_enter(writer, regs, class, now) true
#define kutap_try_descriptor_exit(writer, result, class, now) true

#endif

#endif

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

static __always_inline bool kutap_takes_data(const struct pt_regs *regs, u32 class)
{
	return class == KUTAP_CALL_READ ||
	       !(kutap_syscall_arg(regs, false, class == KUTAP_CALL_RECVMSG ? 2 : 3) &
		 (MSG_PEEK | MSG_ERRQUEUE | MSG_OOB));
}

/*
 * These two write the call's entry or its return, and any step. They need room to have been
 * reserved. If they fail they have written nothing, and descriptors.c must do the work.
 */
static __always_inline bool kutap_try_descriptor_enter(struct kutap_writer *writer,
						       const struct pt_regs *regs, u32 class,
						       u64 now, u64 call)
{
	struct file *file = kutap_peek_file(current->files, kutap_syscall_arg(regs, false, 0));
	u64 step, stamp = now << KUTAP_STAMP_SHIFT;
	const struct sock *sk;

	if (!kutap_may_be_socket(file)) {
		if (unlikely(class >= KUTAP_CALL_SYNC))
			return false;
		kutap_begin_descriptor_call(writer, now, kutap_cookie(file, NULL));
		kutap_ring_put_call(&writer->ring, now, KUTAP_LEVEL_SYSCALL, call);
		return true;
	}
	if (class != KUTAP_CALL_WRITE) {
		if (unlikely(!kutap_call_reads(class)))
			return false;
		/* Not put as a call, so that its return is not merged into it. */
		kutap_begin_descriptor_call(writer, now,
					    kutap_cookie(file, NULL) + KUTAP_COOKIE_STEP);
		kutap_ring_put(&writer->ring, now, call, 1);
		return true;
	}
	kutap_begin_descriptor_call(writer, now, kutap_cookie(file, NULL));
	sk = kutap_peek_tcp(writer, file);
	if (unlikely(!sk || sk->sk_state != TCP_ESTABLISHED))
		return false;
	step = kutap_tcp_step_entry(writer, sk, KUTAP_OP_WRITE);
	if (unlikely(!step))
		return false;
	kutap_ring_put_triple(&writer->ring, now, stamp | call, stamp | step,
			      READ_ONCE(tcp_sk(sk)->write_seq));
	return true;
}

/* For a native call that is not slow, and expects a step. */
static __always_inline bool kutap_try_descriptor_exit(struct kutap_writer *writer,
						      const struct pt_regs *regs, int result,
						      u32 class, u64 now, u64 entry)
{
	u64 step, stamp = now << KUTAP_STAMP_SHIFT;
	const struct sock *sk;
	struct file *file;

	if (class != KUTAP_CALL_READ &&
	    unlikely(!kutap_call_reads(class) || !kutap_takes_data(regs, class)))
		return false;
	if (unlikely(result <= 0)) {
		if (result)
			kutap_ring_put(&writer->ring, now, entry, 1);
		return result;
	}
	file = kutap_peek_file(current->files, kutap_syscall_arg(regs, false, 0));
	if (unlikely(writer->thread->file_cookie != kutap_cookie(file, NULL) + KUTAP_COOKIE_STEP ||
		     !kutap_may_be_socket(file)))
		return false;
	sk = kutap_peek_tcp(writer, file);
	if (unlikely(!sk || sk->sk_state != TCP_ESTABLISHED || inet_csk(sk)->icsk_ulp_ops))
		return false;
	step = kutap_tcp_step_entry(writer, sk, KUTAP_OP_READ);
	if (unlikely(!step))
		return false;
	kutap_ring_put_triple(
		&writer->ring, now, stamp | step,
		KUTAP_SOCKET_WORD(READ_ONCE(tcp_sk(sk)->copied_seq) - result, (u32)result),
		stamp | entry);
	return true;
}

#else

#define kutap_try_descriptor_enter(writer, regs, class, now, call) false
#define kutap_try_descriptor_exit(writer, regs, result, class, now, entry) false

#endif

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The usual calls on descriptors, done without a function call or a reference: those on files, and
 * reads and writes of a TCP socket that the block has defined. descriptors.c does all the others.
 */
#ifndef KUTAP_DESCRIPTORS_FAST_H
#define KUTAP_DESCRIPTORS_FAST_H

#include "descriptors.h"

enum kutap_lookup {
	KUTAP_NO_SOCKET,
	KUTAP_DEFINED_TCP,
	KUTAP_OTHER_SOCKET, /* descriptors.c must do the work */
};

struct kutap_tcp_step {
	const struct sock *sk;
	u64 entry; /* of its SOCKET record */
	u32 sequence; /* of the next byte to be written or read */
};

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/fdtable.h>

#include "sockets.h"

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
 * Whether the file's inode lies where a socket's would. Nearly no other file passes this, and one
 * that does has its private data in the same object as its inode.
 */
static __always_inline bool kutap_is_like_socket(const struct file *file,
						 const struct socket **socket)
{
	struct socket *private = READ_ONCE(file->private_data);

	*socket = private;
	return SOCK_INODE(private) == READ_ONCE(file->f_inode);
}

/*
 * NULL unless it is an established TCP socket. With interrupts off, each step stays in memory of the
 * right type even if the file is being closed: the inode, which holds the socket, is freed through
 * RCU, and TCP's sockets are SLAB_TYPESAFE_BY_RCU.
 */
static __always_inline const struct sock *kutap_peek_tcp(const struct kutap_writer *writer,
							 const struct socket *socket)
{
	const struct proto_ops *operations;
	const struct sock *sk;

	if (!__is_defined(KUTAP_HAVE_RCU_SOCKETS))
		return NULL;
	operations = READ_ONCE(socket->ops);
	if (unlikely(operations != writer->tcp_operations[0] &&
		     operations != writer->tcp_operations[1]))
		return NULL;
	sk = READ_ONCE(socket->sk);
	return likely(sk && kutap_is_established(sk)) ? sk : NULL;
}

/* Never 0. */
static __always_inline unsigned long kutap_cookie(const struct file *first,
						  const struct file *second)
{
	return (unsigned long)first + 3 * (unsigned long)second + 1;
}

static __always_inline bool kutap_takes_data(const struct pt_regs *regs, u32 class)
{
	return class == KUTAP_CALL_READ ||
	       !(kutap_syscall_arg(regs, false, class == KUTAP_CALL_RECVMSG ? 2 : 3) &
		 KUTAP_TAKES_NO_DATA);
}

static __always_inline struct file *kutap_peek_first_argument(const struct pt_regs *regs)
{
	return kutap_peek_file(current->files, kutap_syscall_arg(regs, false, 0));
}

static __always_inline bool kutap_may_be_on_socket(const struct pt_regs *regs)
{
	return kutap_may_be_socket(kutap_peek_first_argument(regs));
}

static __always_inline bool kutap_has_same_file(const struct kutap_writer *writer,
						const struct pt_regs *regs)
{
	return writer->thread->file_cookie == kutap_cookie(kutap_peek_first_argument(regs), NULL);
}

/* For a native read or write. */
static __always_inline enum kutap_lookup kutap_find_step(const struct kutap_writer *writer,
							 const struct pt_regs *regs, u32 op,
							 struct kutap_tcp_step *step)
{
	const struct file *file = kutap_peek_first_argument(regs);
	const struct socket *socket;
	const struct sock *sk;

	if (!file || !kutap_is_like_socket(file, &socket))
		return KUTAP_NO_SOCKET;
	sk = kutap_peek_tcp(writer, socket);
	if (unlikely(!sk || (op == KUTAP_OP_READ && inet_csk(sk)->icsk_ulp_ops) ||
		     !kutap_find_tcp_step(writer, sk, op, &step->entry)))
		return KUTAP_OTHER_SOCKET;
	step->sk = sk;
	step->sequence = kutap_next_sequence(sk, op);
	return KUTAP_DEFINED_TCP;
}

#else

#define kutap_may_be_on_socket(regs) false
#define kutap_takes_data(regs, class) false
#define kutap_has_same_file(writer, regs) true
#define kutap_end_step(writer, sk, now, op, entry) kutap_fast_irq_enable()
#define kutap_find_step(writer, regs, op, step) \
	(*(step) = (struct kutap_tcp_step){}, KUTAP_NO_SOCKET)

#endif

#endif

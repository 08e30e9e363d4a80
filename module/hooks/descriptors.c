// SPDX-License-Identifier: GPL-2.0-only
/*
 * System calls on descriptors: the steps of sockets, and the files of slow calls.
 *
 * A descriptor is looked up on each use, so it does not matter how or when the process got it.
 * Another thread may replace it while the call waits. So as a thread leaves the CPU it keeps a cookie
 * of its call's files, and at the end nothing is said of different ones. descriptors_fast.h has
 * shortcuts for the usual cases.
 */
#include "descriptors_fast.h"

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/file.h>
#include <net/compat.h>

const struct file_operations *kutap_socket_operations __read_mostly;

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
	kutap_socket_operations = file->f_op;
	fput(file);
	kutap_resources_init();
	return 0;
}

struct descriptor {
	struct file *file; /* or NULL */
	bool is_shared; /* its table is, so using the file takes a reference */
};

static u32 argument(const struct pt_regs *regs, int index)
{
	return kutap_syscall_arg(regs, false, index);
}

static struct descriptor get(u32 fd)
{
	/* As in fdget(): a thread that has dropped the table has finished changing it. */
	bool is_shared = atomic_read_acquire(&current->files->count) != 1;

	return (struct descriptor){ is_shared ? fget_raw(fd) : kutap_peek_file(current->files, fd),
				    is_shared };
}

static void put(struct descriptor descriptor)
{
	if (descriptor.is_shared && descriptor.file)
		fput(descriptor.file);
}

static struct sock *sock_of(const struct file *file)
{
	return kutap_may_be_socket(file) ? ((struct socket *)file->private_data)->sk : NULL;
}

/* The file's socket if it is a connected stream, and steps are recorded. */
static struct sock *connection_of(struct kutap_writer *writer, const struct file *file)
{
	struct sock *sk = writer->hooks & KUTAP_HOOK_BIT(SOCKET) ? sock_of(file) : NULL;

	if (!sk || !kutap_is_tcp(sk))
		return sk && kutap_is_unix_stream(sk) && kutap_unix_peer(sk) ? sk : NULL;
	/* From now on the fast paths know TCP's sockets. */
	if (!inet_csk(sk)->icsk_ulp_ops)
		writer->tcp_operations[sk->sk_family == AF_INET6] =
			READ_ONCE(((struct socket *)file->private_data)->ops);
	return sk->sk_dport ? sk : NULL;
}

/* The scheduler's own periodic work lies within the task. Any other may be a file's release. */
static bool may_have_file_to_release(void)
{
	struct callback_head *work = READ_ONCE(current->task_works);

	while ((unsigned long)work - (unsigned long)current < sizeof(*current))
		work = READ_ONCE(work->next) == work ? NULL : READ_ONCE(work->next);
	return work;
}

/*
 * Without a cookie, the sign of a close is that this thread has dropped the file's last reference,
 * and has yet to release it.
 */
static bool began_on(const struct kutap_writer *writer, u64 now, unsigned long cookie)
{
	if (kutap_call_was_resumed(writer) && writer->thread->file_cookie)
		return writer->thread->file_cookie == cookie;
	return !kutap_call_is_slow(writer, now) || !may_have_file_to_release();
}

static bool can_send(const struct sock *sk)
{
	return BIT(READ_ONCE(sk->sk_state)) &
	       (TCPF_ESTABLISHED | TCPF_CLOSE_WAIT | TCPF_SYN_SENT | TCPF_SYN_RECV);
}

static u64 record_use(struct kutap_writer *writer, u64 now, const struct file *file)
{
	if (!file || !(writer->hooks & KUTAP_HOOK_BIT(FILE)))
		return now;
	return kutap_record_use(writer, now, file, sock_of(file));
}

/* Before the data is sent, so that on loopback this comes before its arrival. */
static void enter_write(struct kutap_writer *writer, u32 fd, u64 now)
{
	struct descriptor descriptor = get(fd);
	struct sock *sk = connection_of(writer, descriptor.file);

	if (sk && sk->sk_family == AF_UNIX)
		kutap_record_step(writer, now, sk, KUTAP_OP_WRITE, 0);
	else if (sk && can_send(sk))
		kutap_record_step(writer, now, sk, KUTAP_OP_WRITE,
				  READ_ONCE(tcp_sk(sk)->write_seq));
	put(descriptor);
}

/* The numbers of the arguments of sendfile() and splice(). */
static int input_of(u32 class)
{
	return class == KUTAP_CALL_SENDFILE ? 1 : 0;
}

static int output_of(u32 class)
{
	return class == KUTAP_CALL_SENDFILE ? 0 : 2;
}

static bool copies(u32 class)
{
	return class == KUTAP_CALL_SENDFILE || class == KUTAP_CALL_SPLICE;
}

static bool is_socket(u32 fd)
{
	return kutap_may_be_socket(kutap_peek_file(current->files, fd));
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
			kutap_record_step(writer, now, sk, KUTAP_OP_CLOSE, 0);
	} else if (argument(regs, 1) == SHUT_WR || argument(regs, 1) == SHUT_RDWR) {
		kutap_record_step(writer, now, sk, KUTAP_OP_SHUTDOWN, 0);
	}
}

static void enter_other(struct kutap_writer *writer, const struct pt_regs *regs, u32 class, u64 now)
{
	struct descriptor descriptor = get(argument(regs, 0));
	struct sock *sk = sock_of(descriptor.file);

	if (class == KUTAP_CALL_SYNC)
		record_use(writer, now, descriptor.file);
	else if (class != KUTAP_CALL_CONNECT)
		record_unix_end(writer, now, regs, class, descriptor);
	else
		writer->thread->connects_again =
			sk && READ_ONCE(sk->sk_socket->state) != SS_UNCONNECTED;
	put(descriptor);
}

void kutap_descriptor_enter(struct kutap_writer *writer, const struct pt_regs *regs, u32 class,
			    u64 now)
{
	u32 fd = argument(regs, copies(class) ? output_of(class) : 0);

	if (class == KUTAP_CALL_WRITE || copies(class)) {
		if (is_socket(fd))
			enter_write(writer, fd, now);
	} else if (class == KUTAP_CALL_SYNC || class == KUTAP_CALL_CONNECT ||
		   ((class == KUTAP_CALL_SHUTDOWN || class == KUTAP_CALL_CLOSE) && is_socket(fd))) {
		enter_other(writer, regs, class, now);
	}
	local_irq_enable();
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
		kutap_record_transfer(writer, now, sk, KUTAP_OP_WRITE, bytes,
				      sk->sk_family == AF_UNIX ? 0
							       : READ_ONCE(tcp_sk(sk)->write_seq));
	else if (bytes >= 0 && class == KUTAP_CALL_RECVMMSG && kutap_takes_data(regs, class))
		kutap_record_read(writer, now, sk, bytes);
	return now;
}

static u64 exit_copy(struct kutap_writer *writer, const struct pt_regs *regs, long result,
		     u32 class, u64 now)
{
	struct descriptor input = get(argument(regs, input_of(class)));
	struct descriptor output = get(argument(regs, output_of(class)));
	struct sock *sk = connection_of(writer, input.file);

	if (began_on(writer, now, kutap_cookie(input.file, output.file))) {
		if (sk && result >= 0)
			kutap_record_read(writer, now, sk, result);
		if (kutap_call_is_slow(writer, now))
			now = record_use(writer, record_use(writer, now, input.file), output.file);
	}
	put(input);
	put(output);
	return now;
}

/* For calls that return a new descriptor. */
static u64 record_result(struct kutap_writer *writer, u32 fd, u32 class, u64 now)
{
	struct descriptor descriptor = get(fd);
	struct sock *sk = connection_of(writer, descriptor.file);

	if (class == KUTAP_CALL_OPEN)
		now = record_use(writer, now, descriptor.file);
	else if (sk)
		kutap_record_step(writer, now, sk, KUTAP_OP_ACCEPT, 0);
	put(descriptor);
	return now;
}

static bool has_connected(const struct kutap_thread *thread, const struct sock *sk, long result)
{
	return (!result || result == -EINPROGRESS) && READ_ONCE(sk->sk_state) != TCP_CLOSE &&
	       !thread->connects_again;
}

u64 kutap_descriptor_exit(struct kutap_writer *writer, const struct pt_regs *regs, long result,
			  u32 class, u64 now)
{
	struct descriptor descriptor;
	struct sock *sk;

	if (copies(class))
		return is_socket(argument(regs, input_of(class))) || kutap_call_is_slow(writer, now)
			       ? exit_copy(writer, regs, result, class, now)
			       : now;
	if ((class == KUTAP_CALL_ACCEPT || class == KUTAP_CALL_OPEN) && result >= 0)
		now = record_result(writer, result, class, now);
	if (class == KUTAP_CALL_OPEN || class == KUTAP_CALL_CLOSE)
		return now;
	descriptor = get(argument(regs, 0));
	if (!began_on(writer, now, kutap_cookie(descriptor.file, NULL)))
		goto out;
	sk = connection_of(writer, descriptor.file);
	if (sk && kutap_call_reads(class) && result >= 0 && kutap_takes_data(regs, class))
		kutap_record_read(writer, now, sk, result);
	else if (sk && class == KUTAP_CALL_CONNECT && has_connected(writer->thread, sk, result))
		kutap_record_step(writer, now, sk, KUTAP_OP_CONNECT, 0);
	else if (sk && (class == KUTAP_CALL_RECVMMSG || class == KUTAP_CALL_SENDMMSG) && result > 0)
		now = record_messages(writer, regs, result, class, sk);
	if (kutap_call_is_slow(writer, now))
		now = record_use(writer, now, descriptor.file);
out:
	put(descriptor);
	return now;
}

/* close() and open() are on no file throughout, and socketcall() has its own in user memory. */
static bool is_on_files(u32 class)
{
	return class && class != KUTAP_CALL_CLOSE && class != KUTAP_CALL_OPEN &&
	       class != KUTAP_CALL_MARK && class != KUTAP_CALL_SOCKETCALL;
}

/* Which end a splice waits for cannot be told. */
static bool sleeps_on_file(u32 class)
{
	return is_on_files(class) && class != KUTAP_CALL_SPLICE;
}

static unsigned long cookie_of_call(struct files_struct *files, const struct pt_regs *regs,
				    u32 class, bool compat)
{
	if (!copies(class))
		return kutap_cookie(kutap_peek_file(files, kutap_syscall_arg(regs, compat, 0)),
				    NULL);
	return kutap_cookie(
		kutap_peek_file(files, kutap_syscall_arg(regs, compat, input_of(class))),
		kutap_peek_file(files, kutap_syscall_arg(regs, compat, output_of(class))));
}

/* sendfile() waits uninterruptibly for its input, and otherwise for its output. */
static u32 descriptor_of_sleep(const struct pt_regs *regs, u32 class, bool compat, bool is_blocked)
{
	return kutap_syscall_arg(regs, compat, class == KUTAP_CALL_SENDFILE && is_blocked);
}

bool kutap_sleep_is_on_file(const struct kutap_writer *writer, u32 slot)
{
	return sleeps_on_file(kutap_call_class(writer, kutap_slot_event(slot))) && current->files;
}

unsigned long kutap_call_cookie(const struct kutap_writer *writer, u32 slot)
{
	u32 class = kutap_call_class(writer, kutap_slot_event(slot));

	/* A thread that is killed in a call gives up its table while that call is still open. */
	if (!is_on_files(class) || !current->files)
		return 0;
	return cookie_of_call(current->files, task_pt_regs(current), class,
			      slot >= KUTAP_SLOT_COMPAT);
}

void kutap_record_sleep_use(struct kutap_writer *writer, u64 now, u32 slot)
{
	u32 class = kutap_call_class(writer, kutap_slot_event(slot));
	const struct kutap_thread *thread = writer->thread;
	struct descriptor descriptor = get(descriptor_of_sleep(
		task_pt_regs(current), class, slot >= KUTAP_SLOT_COMPAT, !thread->slow_ticks));

	/* As in is_in_use(): the call has a reference, besides ours and the table's. */
	if (descriptor.file && (!descriptor.is_shared || file_count(descriptor.file) > 2) &&
	    (thread->file_cookie ? thread->file_cookie == kutap_call_cookie(writer, slot)
				 : class != KUTAP_CALL_SENDFILE))
		record_use(writer, now, descriptor.file);
	put(descriptor);
}

/* A call on a shared table holds a reference to its file, besides the table's. */
static bool is_in_use(const struct files_struct *files, struct file *file,
		      const struct kutap_thread *thread, unsigned long cookie)
{
	unsigned long known = thread ? READ_ONCE(thread->file_cookie) : 0;

	return (!known || known == cookie) &&
	       (atomic_read(&files->count) == 1 || file_count(file) > 1);
}

bool kutap_describe_call(struct kutap_recording *recording, struct task_struct *task,
			 const struct pt_regs *regs, u32 slot, bool is_blocked,
			 struct kutap_description *description)
{
	u32 class = kutap_call_class(raw_cpu_ptr(recording->writers), kutap_slot_event(slot));
	bool compat = slot >= KUTAP_SLOT_COMPAT, found = false;
	struct files_struct *files;
	struct file *file;

	if (!sleeps_on_file(class))
		return false;
	/* Locks and no references, lest the caller be left to release a file on a hung mount. */
	task_lock(task);
	files = task->files;
	if (files) {
		spin_lock(&files->file_lock);
		file = kutap_peek_file(files, descriptor_of_sleep(regs, class, compat, is_blocked));
		found = file &&
			is_in_use(files, file, kutap_threads_find(&recording->threads, task),
				  cookie_of_call(files, regs, class, compat)) &&
			kutap_describe_file(file, sock_of(file), description);
		spin_unlock(&files->file_lock);
	}
	task_unlock(task);
	return found;
}

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return recording->hooks & KUTAP_HOOK_BIT(SYSCALL) ||
			       (recording->hooks & KUTAP_HOOK_BIT(WAIT_CALL) &&
				__is_defined(KUTAP_HAVE_PREEMPT_NOTIFIERS))
		       ? 0
		       : -ENODEV;
}

const struct kutap_hook kutap_file_hook = { .attach = attach };

#else

const struct kutap_hook kutap_file_hook;

#endif

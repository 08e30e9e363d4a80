// SPDX-License-Identifier: GPL-2.0-only
/* Which system calls are on descriptors, natively and in 32-bit programs. */
#include <linux/net.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "descriptors.h"

#define NONE (-1)

/* The kernel gives modules no names for the 32-bit numbers. */
#ifdef CONFIG_X86
#define COMPAT(i386, arm) i386
#define X86_ONLY(number) number
#else
#define COMPAT(i386, arm) arm
#define X86_ONLY(number) NONE
#endif

static const struct {
	s16 native;
	s16 compat;
	u8 class;
} calls[] = {
	{ __NR_read, 3, KUTAP_CALL_READ },
	{ __NR_readv, 145, KUTAP_CALL_READ },
	{ __NR_preadv2, COMPAT(378, 392), KUTAP_CALL_READ },
	{ __NR_recvfrom, COMPAT(371, 292), KUTAP_CALL_RECV },
	{ NONE, COMPAT(NONE, 291), KUTAP_CALL_RECV }, /* recv */
	{ __NR_recvmsg, COMPAT(372, 297), KUTAP_CALL_RECVMSG },
	{ __NR_recvmmsg, COMPAT(337, 365), KUTAP_CALL_RECVMMSG },
	{ NONE, 417, KUTAP_CALL_RECVMMSG }, /* recvmmsg_time64 */
	{ __NR_write, 4, KUTAP_CALL_WRITE },
	{ __NR_writev, 146, KUTAP_CALL_WRITE },
	{ __NR_pwritev2, COMPAT(379, 393), KUTAP_CALL_WRITE },
	{ __NR_sendto, COMPAT(369, 290), KUTAP_CALL_WRITE },
	{ NONE, COMPAT(NONE, 289), KUTAP_CALL_WRITE }, /* send */
	{ __NR_sendmsg, COMPAT(370, 296), KUTAP_CALL_WRITE },
	{ __NR_sendmmsg, COMPAT(345, 374), KUTAP_CALL_SENDMMSG },
	{ __NR_sendfile, 187, KUTAP_CALL_SENDFILE },
	{ NONE, 239, KUTAP_CALL_SENDFILE }, /* sendfile64 */
	{ __NR_splice, COMPAT(313, 340), KUTAP_CALL_SPLICE },
	{ __NR_copy_file_range, COMPAT(377, 391), KUTAP_CALL_SPLICE },
	{ __NR_accept, COMPAT(NONE, 285), KUTAP_CALL_ACCEPT },
	{ __NR_accept4, COMPAT(364, 366), KUTAP_CALL_ACCEPT },
	{ __NR_connect, COMPAT(362, 283), KUTAP_CALL_CONNECT },
	{ __NR_shutdown, COMPAT(373, 293), KUTAP_CALL_SHUTDOWN },
	{ __NR_close, 6, KUTAP_CALL_CLOSE },
	{ NONE, X86_ONLY(102), KUTAP_CALL_SOCKETCALL },
	{ X86_ONLY(__NR_open), 5, KUTAP_CALL_OPEN },
	{ X86_ONLY(__NR_creat), 8, KUTAP_CALL_OPEN },
	{ __NR_openat, COMPAT(295, 322), KUTAP_CALL_OPEN },
	{ 437, 437, KUTAP_CALL_OPEN }, /* openat2, which older kernels have no name for */
	{ __NR_fsync, 118, KUTAP_CALL_SYNC },
	{ __NR_fdatasync, 148, KUTAP_CALL_SYNC },
	{ __NR_sync_file_range, COMPAT(314, 341), KUTAP_CALL_SYNC },
	{ __NR_syncfs, COMPAT(344, 373), KUTAP_CALL_SYNC },
	{ __NR_pread64, 180, KUTAP_CALL_USE },
	{ __NR_pwrite64, 181, KUTAP_CALL_USE },
	{ __NR_preadv, COMPAT(333, 361), KUTAP_CALL_USE },
	{ __NR_pwritev, COMPAT(334, 362), KUTAP_CALL_USE },
	{ __NR_vmsplice, COMPAT(316, 343), KUTAP_CALL_USE },
	{ __NR_readahead, 225, KUTAP_CALL_USE },
	{ __NR_fallocate, COMPAT(324, 352), KUTAP_CALL_USE },
	{ __NR_ftruncate, 93, KUTAP_CALL_USE },
	{ NONE, 194, KUTAP_CALL_USE }, /* ftruncate64 */
	{ X86_ONLY(__NR_getdents), 141, KUTAP_CALL_USE },
	{ __NR_getdents64, COMPAT(220, 217), KUTAP_CALL_USE },
	{ __NR_flock, 143, KUTAP_CALL_USE },
	{ __NR_fcntl, 55, KUTAP_CALL_USE },
	{ NONE, 221, KUTAP_CALL_USE }, /* fcntl64 */
	{ __NR_ioctl, 54, KUTAP_CALL_USE },
};

static void set_class(struct kutap_writer *writer, int number, bool compat, u32 class)
{
	if (number != NONE)
		writer->call_classes[kutap_slot_event(kutap_syscall_slot(number, compat)) -
				     KUTAP_ENTRY_SYSCALL] = class;
}

void kutap_classify_calls(struct kutap_recording *recording, u32 slow_us)
{
	bool follows = recording->hooks & (KUTAP_HOOK_BIT(SOCKET) | KUTAP_HOOK_BIT(FILE));
	u64 tick_hz = recording->config.clock_hz >> recording->config.clock_shift;
	unsigned int cpu, i;

	for_each_possible_cpu(cpu) {
		struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);

		writer->slow_call_ticks = tick_hz * slow_us / USEC_PER_SEC;
		/* Not NULL, which a socket has as it is released. */
		writer->tcp_operations[0] = writer->tcp_operations[1] = ERR_PTR(-ENOENT);
		set_class(writer, __NR_gettid, false, KUTAP_CALL_MARK);
		for (i = 0; follows && i < ARRAY_SIZE(calls); i++) {
			set_class(writer, calls[i].native, false, calls[i].class);
			set_class(writer, calls[i].compat, true, calls[i].class);
		}
	}
}

static const struct {
	u8 class;
	u8 arguments; /* that matter here */
} socket_calls[] = {
	[SYS_CONNECT] = { KUTAP_CALL_CONNECT, 1 },   [SYS_ACCEPT] = { KUTAP_CALL_ACCEPT, 1 },
	[SYS_ACCEPT4] = { KUTAP_CALL_ACCEPT, 1 },    [SYS_SEND] = { KUTAP_CALL_WRITE, 1 },
	[SYS_SENDTO] = { KUTAP_CALL_WRITE, 1 },	     [SYS_SENDMSG] = { KUTAP_CALL_WRITE, 1 },
	[SYS_SENDMMSG] = { KUTAP_CALL_SENDMMSG, 2 }, [SYS_RECV] = { KUTAP_CALL_RECV, 4 },
	[SYS_RECVFROM] = { KUTAP_CALL_RECV, 4 },     [SYS_RECVMSG] = { KUTAP_CALL_RECVMSG, 3 },
	[SYS_RECVMMSG] = { KUTAP_CALL_RECVMMSG, 4 }, [SYS_SHUTDOWN] = { KUTAP_CALL_SHUTDOWN, 2 },
};

/* socketcall() has the call's number, and the address of its arguments. */
static u32 read_socket_call(u32 arguments[KUTAP_CALL_ARGUMENTS])
{
	const u32 __user *user = u64_to_user_ptr((u64)arguments[1]);
	u32 i, number = arguments[0];

	if (number >= ARRAY_SIZE(socket_calls))
		return KUTAP_CALL_PLAIN;
	number = array_index_nospec(number, ARRAY_SIZE(socket_calls));
	for (i = 0; i < socket_calls[number].arguments; i++)
		if (!kutap_read_user(&arguments[i], user + i))
			return KUTAP_CALL_PLAIN;
	return socket_calls[number].class;
}

u32 kutap_translate_call(u32 class, const struct pt_regs *regs, struct pt_regs *native)
{
	u32 i, arguments[KUTAP_CALL_ARGUMENTS];

	for (i = 0; i < ARRAY_SIZE(arguments); i++)
		arguments[i] = kutap_syscall_arg(regs, true, i);
	if (class == KUTAP_CALL_SOCKETCALL)
		class = read_socket_call(arguments);
	kutap_set_syscall_args(native, arguments);
	return class;
}

// SPDX-License-Identifier: MIT
/* Infers why a thread slept, from the call that it was in and from what woke it. */
#include "model/wait_reason.h"

#include "model/cursor.h"

/* Beyond the reasons themselves: calls whose reason depends on the waker. */
enum {
	HINT_SOCKET = 64,
	HINT_DESCRIPTOR,
	HINT_AIO,
	HINT_NO_IO, /* wakes a thread that waits for AIO, though no device has answered */
};

static const struct {
	uint32_t hint;
	const char *names; /* each between spaces */
} hints[] = {
	{ KUTAP_WAIT_LOCK, " futex futex_time64 futex_wait futex_waitv flock fcntl fcntl64 semop"
			   " semtimedop " },
	{ KUTAP_WAIT_TIMER, " nanosleep clock_nanosleep clock_nanosleep_time64 TIMER HRTIMER"
			    " hrtimer local_timer local_timer_vector arch_timer riscv-timer " },
	{ KUTAP_WAIT_CHILD, " wait4 waitid waitpid vfork clone clone3 " },
	{ KUTAP_WAIT_DISK, " fsync fdatasync sync syncfs sync_file_range msync BLOCK IRQ_POLL " },
	{ KUTAP_WAIT_MEMORY, " mmap mmap2 munmap mremap mprotect madvise brk mlock mlockall " },
	{ KUTAP_WAIT_NETWORK, " NET_RX NET_TX " },
	{ KUTAP_WAIT_PIPE, " msgrcv msgsnd mq_timedreceive mq_timedsend " },
	{ HINT_SOCKET, " accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto sendmsg"
		       " sendmmsg socketcall " },
	{ HINT_DESCRIPTOR,
	  " read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2"
	  " splice tee vmsplice sendfile poll ppoll select _newselect pselect6"
	  " epoll_wait epoll_pwait epoll_pwait2 " },
	{ HINT_AIO, " io_getevents io_pgetevents io_pgetevents_time64 " },
	{ HINT_NO_IO, " io_submit io_cancel io_destroy kill tkill tgkill rt_sigqueueinfo"
		      " rt_tgsigqueueinfo pidfd_send_signal ptrace exit exit_group execve " },
};

static uint32_t search_hints(const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; length && i < ARRAY_SIZE(hints); i++)
		for (const char *at = hints[i].names + 1; (at = strstr(at, name)); at++)
			if (at[-1] == ' ' && at[length] == ' ')
				return hints[i].hint;
	return KUTAP_WAIT_UNKNOWN;
}

/* Names are interned, so a pointer stands for one. */
static uint32_t hint_of(struct kt_waits *waits, const char *name)
{
	size_t seat = ((uintptr_t)name >> 4) % ARRAY_SIZE(waits->hints);

	if (!name)
		return KUTAP_WAIT_UNKNOWN;
	if (waits->hints[seat].name != name) {
		waits->hints[seat].name = name;
		waits->hints[seat].hint = search_hints(name);
	}
	return waits->hints[seat].hint;
}

static bool is_descriptor_call(uint32_t hint)
{
	return hint == HINT_SOCKET || hint == HINT_DESCRIPTOR;
}

/* An idle thread waits for AIO too, so only a completion shows that it was for the disk. */
static enum kutap_wait_reason aio_reason(const struct kt_sleep *sleep, uint32_t waker)
{
	if (is_descriptor_call(waker))
		return KUTAP_WAIT_PIPE;
	return sleep->waker_name && waker != HINT_NO_IO ? KUTAP_WAIT_DISK : KUTAP_WAIT_UNKNOWN;
}

enum kutap_wait_reason kt_wait_reason(struct kt_waits *waits, const struct kt_sleep *sleep)
{
	uint32_t call = hint_of(waits, sleep->call_name);
	uint32_t waker = hint_of(waits, sleep->waker_name);
	/* With PREEMPT_RT, threads do what interrupts otherwise would. */
	bool woken_by_thread = sleep->waker_name && !sleep->woken_by_interrupt &&
			       !kt_is_interrupt_thread(sleep->waker_name);
	bool blocked = sleep->state == KUTAP_STATE_BLOCKED;

	if (sleep->state == KUTAP_STATE_STOPPED)
		return KUTAP_WAIT_STOPPED;
	if (sleep->state == KUTAP_STATE_IO)
		return KUTAP_WAIT_DISK;
	if (sleep->state == KUTAP_STATE_PARKED || (sleep->kernel_thread && !blocked))
		return KUTAP_WAIT_WORK;
	if (sleep->woken_by_interrupt && waker != KUTAP_WAIT_UNKNOWN && waker < HINT_SOCKET)
		return waker;
	if (sleep->in_fault)
		return KUTAP_WAIT_MEMORY;
	if (call != KUTAP_WAIT_UNKNOWN && call < HINT_SOCKET)
		return call;
	/* An uninterruptible sleep that another thread ends is mostly for a lock in the kernel. */
	if (blocked)
		return woken_by_thread ? KUTAP_WAIT_LOCK : KUTAP_WAIT_UNKNOWN;
	if (call == HINT_AIO)
		return aio_reason(sleep, waker);
	if (call == HINT_SOCKET)
		return woken_by_thread ? KUTAP_WAIT_PIPE : KUTAP_WAIT_NETWORK;
	if (woken_by_thread && (call == HINT_DESCRIPTOR || is_descriptor_call(waker)))
		return KUTAP_WAIT_PIPE;
	return woken_by_thread && waker == KUTAP_WAIT_LOCK ? KUTAP_WAIT_LOCK : KUTAP_WAIT_UNKNOWN;
}

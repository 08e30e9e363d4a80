// SPDX-License-Identifier: MIT
#include "model/syscalls.h"

#include <string.h>

#define MAX_PROBES 8

static const struct {
	uint32_t trait;
	const char *names;
} table[] = {
	{ KT_SYSCALL_LOCK,
	  " futex futex_time64 futex_wait futex_waitv flock fcntl fcntl64 semop semtimedop " },
	{ KT_SYSCALL_SLEEP, " nanosleep clock_nanosleep clock_nanosleep_time64 " },
	{ KT_SYSCALL_CHILD, " wait4 waitid waitpid vfork clone clone3 " },
	{ KT_SYSCALL_SYNC, " fsync fdatasync sync syncfs sync_file_range msync " },
	{ KT_SYSCALL_MEMORY, " mmap mmap2 munmap mremap mprotect madvise brk mlock mlockall " },
	{ KT_SYSCALL_MESSAGE_QUEUE, " msgrcv msgsnd mq_timedreceive mq_timedsend " },
	{ KT_SYSCALL_SOCKET, " accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto"
			     " sendmsg sendmmsg socketcall " },
	{ KT_SYSCALL_FD_IO,
	  " read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 splice tee"
	  " vmsplice sendfile poll ppoll select _newselect pselect6 epoll_wait epoll_pwait"
	  " epoll_pwait2 " },
	{ KT_SYSCALL_POLL,
	  " poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_wait"
	  " epoll_pwait epoll_pwait2 io_uring_enter " },
	{ KT_SYSCALL_SENDS, " write writev pwritev2 send sendto sendmsg sendmmsg sendfile " },
	{ KT_SYSCALL_AIO_SUBMIT, " io_submit " },
	{ KT_SYSCALL_AIO_COLLECT, " io_getevents io_pgetevents io_pgetevents_time64 " },
	{ KT_SYSCALL_AIO_CANCEL, " io_cancel " },
	{ KT_SYSCALL_AIO_DESTROY, " io_destroy " },
	{ KT_SYSCALL_SIGNAL,
	  " kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal ptrace " },
	{ KT_SYSCALL_SIGRETURN, " rt_sigreturn sigreturn " },
	{ KT_SYSCALL_EXIT, " exit exit_group " },
	{ KT_SYSCALL_EXEC, " execve execveat " },
	{ KT_SYSCALL_LOOKUP,
	  " open openat openat2 open_by_handle_at open_tree open_tree_attr close access faccessat"
	  " faccessat2 stat lstat fstat fstatat statx stat64 lstat64 fstat64 fstatat64 newstat"
	  " newlstat newfstat newfstatat oldstat oldlstat oldfstat statfs fstatfs statfs64"
	  " fstatfs64 ustat statmount " },
	{ KT_SYSCALL_YIELD, " sched_yield " },
	{ KT_SYSCALL_FUTEX, " futex " },
	{ KT_SYSCALL_TAKES_FD,
	  " accept accept4 bind close connect copy_file_range dup dup2 dup3 epoll_ctl epoll_pwait"
	  " epoll_pwait2 epoll_wait fadvise64 fallocate fchmod fchown fcntl fdatasync flock fstat"
	  " fsync ftruncate getdents64 getpeername getsockname getsockopt io_uring_enter ioctl"
	  " listen lseek pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readv recvfrom"
	  " recvmmsg recvmsg sendfile sendmmsg sendmsg sendto setsockopt shutdown splice"
	  " sync_file_range syncfs write writev " },
};

bool kt_list_has_word(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = list + 1; length && (at = strstr(at, word)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

uint32_t kt_syscall_traits(const char *name)
{
	uint32_t traits = 0;

	for (size_t i = 0; name && i < ARRAY_SIZE(table); i++)
		if (kt_list_has_word(table[i].names, name))
			traits |= table[i].trait;
	return traits;
}

const char *kt_syscall_names(enum kt_syscall_trait trait)
{
	size_t i = 0;

	while (table[i].trait != trait)
		i++;
	return table[i].names;
}

/* Probing keeps two frequent calls that share a slot from evicting each other. */
uint32_t kt_syscall_cache_miss(struct kt_syscall_cache *cache, size_t slot, const char *name)
{
	struct kt_syscall_cache_slot *at;

	if (!name)
		return 0;
	for (size_t i = 0; i < MAX_PROBES; i++) {
		at = &cache->slots[(slot + i) % ARRAY_SIZE(cache->slots)];
		if (at->name == name)
			return at->traits;
		if (!at->name)
			break;
	}
	*at = (struct kt_syscall_cache_slot){ name, kt_syscall_traits(name) };
	return at->traits;
}

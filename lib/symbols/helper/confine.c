// SPDX-License-Identifier: MIT
/* Leaves the parser able to do little but read the descriptors that it is given. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/helper/helper.h"

#define NOBODY 65534

void kt_close_all_but(int first, int last)
{
	DIR *open_files = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!open_files)
		_exit(1);
	while ((entry = readdir(open_files))) {
		int fd = strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && (fd < first || fd > last) && fd != dirfd(open_files))
			close(fd);
	}
	closedir(open_files);
}

static void die_first_when_memory_is_short(void)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY);

	if (fd >= 0) {
		kt_write_all(fd, "1000", 4);
		close(fd);
	}
}

/* Without CAP_SETUID the user stays. The filter leaves no call for which that matters much. */
static bool drop_privileges(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	(void)!setgroups(0, NULL);
	(void)!setresgid(NOBODY, NOBODY, NOBODY);
	(void)!setresuid(NOBODY, NOBODY, NOBODY);
	return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_DUMPABLE, 0);
}

static bool filter_calls(void)
{
	static const int allowed[] = {
		SCMP_SYS(brk),	      SCMP_SYS(clock_gettime), SCMP_SYS(close),
		SCMP_SYS(exit_group), SCMP_SYS(fstat),	       SCMP_SYS(getppid),
		SCMP_SYS(lseek),      SCMP_SYS(madvise),       SCMP_SYS(mprotect),
		SCMP_SYS(mremap),     SCMP_SYS(munmap),	       SCMP_SYS(ppoll),
		SCMP_SYS(pread64),    SCMP_SYS(read),	       SCMP_SYS(recvfrom),
		SCMP_SYS(recvmsg),    SCMP_SYS(sendto),	       SCMP_SYS(restart_syscall),
	};
	const struct {
		int call;
		struct scmp_arg_cmp condition;
	} conditional[] = {
		/* Shared anonymous memory would escape the limit. */
		{ SCMP_SYS(mmap), SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFL) },
		{ SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH) },
		{ SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, PR_SET_PDEATHSIG) },
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int err = !filter;

	for (size_t i = 0; !err && i < ARRAY_SIZE(allowed); i++)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; !err && i < ARRAY_SIZE(conditional); i++)
		err = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
					     &conditional[i].condition);
	err = err ?: seccomp_load(filter);
	seccomp_release(filter);
	return !err;
}

bool kt_confine(uint64_t memory_bytes)
{
	struct rlimit memory;

	die_first_when_memory_is_short();
	if (getrlimit(RLIMIT_DATA, &memory))
		return false;
	memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_cur, memory_bytes);
	if (setrlimit(RLIMIT_DATA, &memory))
		return false;
	return drop_privileges() && filter_calls();
}

bool kt_memory_is_spare(uint64_t bytes)
{
	void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return trial != MAP_FAILED && !munmap(trial, bytes);
}

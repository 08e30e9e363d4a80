// SPDX-License-Identifier: MIT
/* This machine's system calls by name, from libseccomp's tables. */
#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "format/events.h"
#include "record/recorder.h"

#ifdef __aarch64__
#define COMPAT_ARCH SCMP_ARCH_ARM
#else
#define COMPAT_ARCH SCMP_ARCH_X86
#endif

#define X32_BIT 0x40000000
#define X32_NUMBERS 548

/* For a kernel newer than libseccomp. These have the same numbers on every architecture. */
#define FIRST_RECENT 440
static const char *const recent[] = {
	"process_madvise",
	"epoll_pwait2",
	"mount_setattr",
	"quotactl_fd",
	"landlock_create_ruleset",
	"landlock_add_rule",
	"landlock_restrict_self",
	"memfd_secret",
	"process_mrelease",
	"futex_waitv",
	"set_mempolicy_home_node",
	"cachestat",
	"fchmodat2",
	"map_shadow_stack",
	"futex_wake",
	"futex_wait",
	"futex_requeue",
	"statmount",
	"listmount",
	"lsm_get_self_attr",
	"lsm_set_self_attr",
	"lsm_list_modules",
	"mseal",
	"setxattrat",
	"getxattrat",
	"listxattrat",
	"removexattrat",
	"open_tree_attr",
	"file_getattr",
	"file_setattr",
	"listns",
	"rseq_slice_yield",
};

static const char *recent_name(uint32_t number)
{
	return number - FIRST_RECENT < ARRAY_SIZE(recent) ? recent[number - FIRST_RECENT] : NULL;
}

static int put_name(const struct kt_name_sink *sink, uint32_t arch, uint32_t number,
		    struct kutap_error *error)
{
	const char *name;
	char *known;
	int err = 0;

	errno = 0;
	known = seccomp_syscall_resolve_num_arch(arch, number);
	if (!known && errno == ENOMEM)
		return kt_no_memory(error);
	name = known ?: recent_name(number & ~X32_BIT);
	if (name)
		err = kt_put_name(sink, KT_NAME_SYSCALL, arch == COMPAT_ARCH, number, name, error);
	free(known);
	return err;
}

int kt_syscalls_put_names(const struct kt_name_sink *sink, struct kutap_error *error)
{
	int err = 0;

	for (uint32_t number = 0; number < KUTAP_SLOT_COMPAT && !err; number++)
		err = put_name(sink, SCMP_ARCH_NATIVE, number, error)
			      ?: put_name(sink, COMPAT_ARCH, number, error);
#ifdef __x86_64__
	for (uint32_t number = 0; number < X32_NUMBERS && !err; number++)
		err = put_name(sink, SCMP_ARCH_X32, X32_BIT | number, error);
#endif
	return err;
}

uint32_t kt_syscall_slot_named(const char *name, bool compat)
{
	int number =
		seccomp_syscall_resolve_name_arch(compat ? COMPAT_ARCH : SCMP_ARCH_NATIVE, name);
	uint32_t slot;

	for (size_t i = 0; number < 0 && i < ARRAY_SIZE(recent); i++)
		if (strcmp(recent[i], name) == 0)
			number = FIRST_RECENT + i;
	slot = kt_syscall_slot(number, compat ? KUTAP_FLAG_COMPAT : 0);
	return slot == KUTAP_SLOT_OTHER ? KUTAP_SLOT_NONE : slot;
}

// SPDX-License-Identifier: GPL-2.0-only
/* Names for the kernel frames of raw stacks, and whether the caller may see those at all. */
#include <linux/kallsyms.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "recording.h"

/* kptr_restrict is not exported, but it makes %pK print zeros. */
bool kutap_kernel_is_hidden(void)
{
	char text[32];

	snprintf(text, sizeof(text), "%pK", text);
	return !text[strspn(text, "0")] || kutap_is_locked_down();
}

int kutap_name_address(struct kutap_ioc_name_address __user *user)
{
	char *text;
	u64 address;
	int err = 0;

	if (!capable(CAP_SYS_PTRACE) || kutap_kernel_is_hidden())
		return -EPERM;
	if (get_user(address, &user->address))
		return -EFAULT;
	text = kzalloc(KSYM_SYMBOL_LEN + sizeof(user->name), GFP_KERNEL);
	if (!text)
		return -ENOMEM;
	sprint_symbol_no_offset(text, address);
	text[sizeof(user->name) - 1] = '\0';
	if (!strncmp(text, "0x", 2))
		err = -ENOENT;
	else if (copy_to_user(user->name, text, sizeof(user->name)))
		err = -EFAULT;
	kfree(text);
	return err;
}

// SPDX-License-Identifier: GPL-2.0-only
/* /dev/kutap. Arguments are copied outside the recording's lock, so a fault cannot delay STOP. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/uaccess.h>

#include "hooks/descriptors.h"
#include "recording.h"
#include "task_state.h"
#include "version.h"

union argument {
	struct kutap_ioc_query query;
	struct kutap_ioc_configure configure;
	struct kutap_ioc_clock_sample sample;
	struct kutap_ioc_release release;
	struct kutap_ioc_hold hold;
	struct kutap_ioc_trigger trigger;
	struct kutap_ioc_firing firing;
	struct kutap_ioc_list_cgroup list_cgroup;
};

static bool is_configured(const struct kutap_recording *recording)
{
	/* Pairs with kutap_recording_configure(). */
	return smp_load_acquire(&recording->configured);
}

static int device_open(struct inode *inode, struct file *file)
{
	if (!kutap_may_record())
		return -EPERM;
	file->private_data = kutap_recording_create();
	return file->private_data ? nonseekable_open(inode, file) : -ENOMEM;
}

static int device_release(struct inode *inode, struct file *file)
{
	kutap_recording_destroy(file->private_data);
	return 0;
}

static int query(struct kutap_ioc_query *answer)
{
	*answer = (struct kutap_ioc_query){
		.version = KUTAP_MODULE_VERSION,
		.features = KUTAP_FEATURES,
		.known_hooks = kutap_known_hooks(),
		.usable_hooks = kutap_usable_hooks(),
		.memory_cap_bytes = kutap_memory_cap_bytes(),
		.memory_used_bytes = kutap_memory_used_bytes(),
		.cpu_ids = nr_cpu_ids,
		.recordings = kutap_recordings_count(),
	};
	return 0;
}

/* By a CPU's id or a KUTAP_STACK_RING_ID(). NULL if there is none. */
static struct kutap_ring *find_ring(struct kutap_recording *recording, u32 id)
{
	if (id < nr_cpu_ids && cpu_possible(id))
		return &per_cpu_ptr(recording->writers, id)->ring;
	return kutap_stacks_ring(recording, id);
}

static int release_blocks(struct kutap_recording *recording,
			  const struct kutap_ioc_release *release)
{
	struct kutap_ring *ring = find_ring(recording, release->cpu);

	if (release->padding || !ring)
		return -EINVAL;
	kutap_ring_release(ring, release->sequence);
	return 0;
}

static int hold_blocks(struct kutap_recording *recording, const struct kutap_ioc_hold *hold)
{
	struct kutap_ring *ring = find_ring(recording, hold->cpu);

	if (hold->padding || !ring)
		return -EINVAL;
	kutap_ring_hold(ring, hold->sequence);
	return 0;
}

static int run_command(struct kutap_recording *recording, unsigned int command,
		       union argument *argument)
{
	if (command == KUTAP_IOC_QUERY)
		return query(&argument->query);
	if (command == KUTAP_IOC_CONFIGURE)
		return kutap_recording_configure(recording, &argument->configure);
	if (!recording->configured)
		return -EINVAL;
	switch (command) {
	case KUTAP_IOC_START:
		return kutap_recording_start(recording, &argument->sample);
	case KUTAP_IOC_STOP:
		return kutap_recording_stop(recording, &argument->sample);
	case KUTAP_IOC_NOW:
		kutap_recording_now(recording, &argument->sample);
		return 0;
	case KUTAP_IOC_RELEASE:
		return release_blocks(recording, &argument->release);
	case KUTAP_IOC_HOLD:
		return hold_blocks(recording, &argument->hold);
	case KUTAP_IOC_ADD_TRIGGER:
		return kutap_triggers_add(recording, &argument->trigger);
	case KUTAP_IOC_LIST_CGROUP:
		return kutap_triggers_list_cgroup(&recording->triggers, &argument->list_cgroup);
	case KUTAP_IOC_TAKE_FIRING:
		return kutap_triggers_take(&recording->triggers, &argument->firing);
	}
	return -ENOTTY;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	struct kutap_recording *recording = file->private_data;
	void __user *user = (void __user *)address;
	size_t bytes = _IOC_SIZE(command);
	union argument argument;
	int err;

	if (command == KUTAP_IOC_THREAD_STATES)
		return kutap_list_thread_states(
			is_configured(recording) && kutap_has_v1_ids(recording), user);
	if (command == KUTAP_IOC_THREAD_STACKS)
		return kutap_get_thread_stacks(recording, user);
	if (command == KUTAP_IOC_THREAD_RESOURCES)
		return is_configured(recording) ? kutap_list_thread_resources(recording, user)
						: -EINVAL;
	if (command == KUTAP_IOC_NAME_ADDRESS)
		return kutap_name_address(user);
	if (_IOC_TYPE(command) != KUTAP_IOC_TYPE || bytes > sizeof(argument))
		return -ENOTTY;
	memset(&argument, 0, sizeof(argument));
	if (_IOC_DIR(command) & _IOC_WRITE && copy_from_user(&argument, user, bytes))
		return -EFAULT;
	if (mutex_lock_killable(&recording->lock))
		return -EINTR;
	err = run_command(recording, command, &argument);
	mutex_unlock(&recording->lock);
	if (!err && _IOC_DIR(command) & _IOC_READ && copy_to_user(user, &argument, bytes))
		return -EFAULT;
	return err;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	const unsigned long pages_apart = KUTAP_RING_OFFSET(0) >> PAGE_SHIFT;
	struct kutap_recording *recording = file->private_data;
	unsigned long index = vma->vm_pgoff / pages_apart;

	if (!is_configured(recording))
		return -EINVAL;
	if (vma->vm_pgoff == KUTAP_STACK_STATUS_OFFSET >> PAGE_SHIFT)
		return kutap_area_map(&recording->stacks.status, vma);
	if (vma->vm_pgoff % pages_apart)
		return -EINVAL;
	if (index > nr_cpu_ids)
		return kutap_stacks_map_ring(recording, index - 1, vma);
	return kutap_area_map(index ? &recording->rings[index - 1] : &recording->status, vma);
}

static __poll_t device_poll(struct file *file, poll_table *wait)
{
	struct kutap_recording *recording = file->private_data;
	unsigned int cpu;

	poll_wait(file, &recording->readers, wait);
	if (!is_configured(recording))
		return 0;
	if (kutap_triggers_have_fired(&recording->triggers))
		return EPOLLIN | EPOLLRDNORM;
	for_each_possible_cpu(cpu)
		if (kutap_ring_wants_reader(&per_cpu_ptr(recording->writers, cpu)->ring))
			return EPOLLIN | EPOLLRDNORM;
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.mmap = device_mmap,
	.poll = device_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "kutap",
	.fops = &device_operations,
	.mode = 0600,
};

static int __init kutap_init(void)
{
	int err;

	BUILD_BUG_ON(sizeof(struct kutap_block) != KUTAP_BLOCK_BYTES);
	BUILD_BUG_ON(sizeof(struct kutap_ring_status) != 128);
	BUILD_BUG_ON(IS_ENABLED(CONFIG_CPU_BIG_ENDIAN));
	if (!(kutap_usable_hooks() & KUTAP_HOOK_BIT(SWITCH))) {
		pr_err("kutap: this kernel's sched_switch does not fit; a newer kutap is needed\n");
		return -ENODEV;
	}
	err = kutap_descriptors_init() ?: kutap_recordings_init();
	if (err)
		return err;
	err = misc_register(&device);
	if (err)
		kutap_recordings_exit();
	return err;
}

static void __exit kutap_exit(void)
{
	misc_deregister(&device);
	kutap_recordings_exit();
}

module_init(kutap_init);
module_exit(kutap_exit);

MODULE_DESCRIPTION("Records every transition between user code, kernel and idle");
MODULE_LICENSE("GPL v2");
MODULE_VERSION(KUTAP_MODULE_VERSION);

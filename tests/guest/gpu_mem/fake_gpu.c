// SPDX-License-Identifier: GPL-2.0-only
/*
 * For tests only: fires gpu_mem:gpu_mem_total, which Debian's amd64 kernels leave out, for each
 * "GPU PID BYTES" written to /sys/module/fake_gpu/parameters/total.
 */
#include <linux/module.h>

#ifndef CONFIG_TRACE_GPU_MEM
#define CREATE_TRACE_POINTS
#endif
#include <trace/events/gpu_mem.h>

static int fire(const char *text, const struct kernel_param *parameter)
{
	u32 gpu, pid;
	u64 bytes;

	if (sscanf(text, "%u %u %llu", &gpu, &pid, &bytes) != 3)
		return -EINVAL;
	trace_gpu_mem_total(gpu, pid, bytes);
	return 0;
}

static const struct kernel_param_ops operations = { .set = fire };
module_param_cb(total, &operations, NULL, 0200);

MODULE_DESCRIPTION("Reports the memory of GPUs that are not there");
MODULE_LICENSE("GPL");

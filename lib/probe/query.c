// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <kutap/probe.h>

#include "base/abi.h"
#include "base/error.h"
#include "uapi/kutap.h"

static int ask(struct kutap_ioc_query *answer, struct kutap_error *error)
{
	int fd = open(KUTAP_DEVICE_PATH, O_RDONLY | O_CLOEXEC), err = 0;

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return kt_fail(error, -EACCES, "asking the module needs root: run it with sudo");
	if (fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
		return kt_fail(error, -ENODEV, "there is no kutap module at " KUTAP_DEVICE_PATH);
	if (fd < 0)
		return kt_fail_errno(error, "cannot open " KUTAP_DEVICE_PATH);
	if (ioctl(fd, KUTAP_IOC_QUERY, answer))
		err = kt_fail_errno(error, KUTAP_DEVICE_PATH " is not kutap's device");
	close(fd);
	return err;
}

int kutap_module_probe(struct kutap_module_info *info, struct kutap_error *error)
{
	struct kutap_ioc_query answer = { 0 };
	struct kutap_module_info ours;
	int err = ask(&answer, error);

	if (err)
		return err;
	ours = (struct kutap_module_info){
		.known_hooks = answer.known_hooks,
		.usable_hooks = answer.usable_hooks,
		.memory_cap_bytes = answer.memory_cap_bytes,
		.memory_used_bytes = answer.memory_used_bytes,
		.recordings = answer.recordings,
		.max_recordings = KUTAP_MAX_RECORDINGS,
		.knows_cgroup_v1 = !!(answer.features & KUTAP_FEATURE_CGROUP_V1),
	};
	memcpy(ours.version, answer.version, sizeof(ours.version) - 1);
	return kt_struct_export(info, &ours, sizeof(ours), error);
}

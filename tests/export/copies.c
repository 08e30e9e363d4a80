/* SPDX-License-Identifier: MIT */
#include "copies.h"

#include <sys/mman.h>
#include <unistd.h>

int trimmed(struct kutap_trace *trace, const struct kutap_selection *selection, uint64_t flags)
{
	struct kutap_trim_options options = { sizeof(options), selection, .flags = flags };
	int fd = memfd_create("trimmed", 0);
	struct kutap_error error;

	if (kutap_trace_trim(trace, &options, fd, NULL, &error))
		fail_msg("%s", error.message);
	return fd;
}

int exported(struct kutap_trace *trace, const struct kutap_selection *selection, uint32_t format)
{
	struct kutap_export_options options = { sizeof(options), selection, .format = format };
	int fd = memfd_create("exported", 0);
	struct kutap_error error;

	if (kutap_trace_export(trace, &options, fd, &error))
		fail_msg("%s", error.message);
	return fd;
}

struct kutap_trace *open_copy(int fd)
{
	struct kutap_trace *trace;
	struct kutap_error error;

	if (kutap_trace_open_fd(fd, &trace, &error))
		fail_msg("%s", error.message);
	close(fd);
	return trace;
}

// SPDX-License-Identifier: MIT
/* What a recorder can see of the host, and what its traces lack if that is not all. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/probe.h>

#include "base/abi.h"
#include "base/util.h"
#include "record/host.h"
#include "record/recorder.h"

#define DEVICE_BYTES 32
#define REACH_THE_HOST \
	"run it with --pid=host and --privileged (in a pod: hostPID and privileged), or mount the host's / at /host"

/* Any user may read mountinfo, though it takes CAP_SYS_PTRACE to look into a process's root. */
static bool read_root_device(const char *mountinfo, char device[DEVICE_BYTES])
{
	char *line = NULL, numbers[DEVICE_BYTES], mount_point[3];
	FILE *mounts = fopen(mountinfo, "re");
	size_t capacity = 0;

	*device = '\0';
	if (!mounts)
		return false;
	while (getline(&line, &capacity, mounts) > 0)
		if (sscanf(line, "%*s %*s %31s %*s %2s", numbers, mount_point) == 2 &&
		    !strcmp(mount_point, "/"))
			memcpy(device, numbers, sizeof(numbers));
	free(line);
	fclose(mounts);
	return *device;
}

static bool has_own_root(void)
{
	char ours[DEVICE_BYTES], hosts[DEVICE_BYTES];

	return read_root_device("/proc/self/mountinfo", ours) &&
	       read_root_device("/proc/1/mountinfo", hosts) && strcmp(ours, hosts) != 0;
}

static void describe_cgroups(struct kutap_host_info *host, const struct kt_cgroup_layout *layout)
{
	const struct kt_hierarchy *v2 = kt_hierarchy_find(layout, 0);
	bool has_v1 = kt_cgroup_layout_has_v1(layout), is_mounted = false;

	for (size_t i = 0; i < layout->count; i++) {
		const struct kt_hierarchy *hierarchy = &layout->all[i];

		is_mounted |= *hierarchy->mount;
		/* Beside v1, the host need not have mounted v2. */
		if (!hierarchy->is_whole && (hierarchy->number || !has_v1 || *hierarchy->mount))
			host->flags |= KUTAP_HOST_CGROUPS_HIDDEN;
	}
	host->cgroups = !is_mounted  ? KUTAP_CGROUPS_NONE
			: !has_v1    ? KUTAP_CGROUPS_V2
			: *v2->mount ? KUTAP_CGROUPS_HYBRID
				     : KUTAP_CGROUPS_V1;
}

static void describe(struct kutap_host_info *host, const struct kt_cgroup_layout *layout,
		     const char *root)
{
	*host = (struct kutap_host_info){ .size = sizeof(*host), .root = root };
	if (!kt_in_host_namespace(KT_NAMESPACE_PID))
		host->flags |= KUTAP_HOST_IN_CONTAINER | KUTAP_HOST_OWN_PIDS;
	else if (has_own_root())
		host->flags |= KUTAP_HOST_IN_CONTAINER;
	if (!kt_in_host_namespace(KT_NAMESPACE_USER))
		host->flags |= KUTAP_HOST_OWN_USERS;
	if (host->flags & KUTAP_HOST_IN_CONTAINER && !*root)
		host->flags |= KUTAP_HOST_FILES_HIDDEN;
	describe_cgroups(host, layout);
}

int kutap_host_probe(struct kutap_host_info *info, struct kutap_error *error)
{
	const char *root = kt_host_root();
	struct kt_cgroup_layout layout;
	struct kutap_host_info host;

	kt_cgroup_layout_read(&layout, root);
	describe(&host, &layout, root);
	return kt_struct_export(info, &host, sizeof(host), error);
}

static const char *pid_limit(const struct kutap_host_info *host, const struct kt_source *source)
{
	if (!(host->flags & KUTAP_HOST_OWN_PIDS))
		return NULL;
	if (source->kind == KUTAP_SOURCE_TRACEFS)
		return "the trace lacks the processes and cgroups of older threads, threads that never "
		       "ran, titles and files, because the recorder had its own pid namespace; run it "
		       "with --pid=host (in a pod: hostPID)";
	return "the trace lacks user code, titles, and where threads that never ran were waiting, "
	       "because the recorder had its own pid namespace; run it with --pid=host (in a pod: "
	       "hostPID)";
}

static const char *mount_limit(const struct kutap_host_info *host)
{
	bool lacks_cgroups = host->flags & KUTAP_HOST_CGROUPS_HIDDEN;

	if (lacks_cgroups && (host->cgroups == KUTAP_CGROUPS_NONE || *host->root) &&
	    !(host->flags & KUTAP_HOST_FILES_HIDDEN))
		return "the trace cannot name cgroups, containers or quotas, because the recorder found "
		       "no hierarchy in the host's /sys/fs/cgroup; mount it there, and give a container "
		       "the mounts below it too";
	if (lacks_cgroups)
		return "the trace cannot name cgroups, containers or quotas, because the recorder did "
		       "not see the host's /sys/fs/cgroup; " REACH_THE_HOST;
	if (host->flags & KUTAP_HOST_FILES_HIDDEN)
		return "the trace may lack the names of containers, pods and the host, because the "
		       "recorder did not see the host's /run and /var; " REACH_THE_HOST;
	return NULL;
}

static const char *module_limit(const struct kt_source *source)
{
	return source->lacks_v1_ids
		       ? "the trace cannot tell which v1 cgroup a thread was in, nor whose limit held it "
			 "up, because the loaded module was older than the recorder; upgrade kutap-dkms "
			 "and run 'sudo modprobe -r kutap'"
		       : NULL;
}

/* A container's UTS namespace has a name of its own, such as its id or its pod's name. */
static void read_host_name(struct kutap_recorder *recorder, const struct kutap_host_info *host)
{
	char path[64];

	if (!(host->flags & KUTAP_HOST_IN_CONTAINER) || !*host->root ||
	    kt_in_host_namespace(KT_NAMESPACE_UTS))
		return;
	snprintf(path, sizeof(path), "%s/etc/hostname", host->root);
	kt_read_text(path, recorder->host_name, sizeof(recorder->host_name));
	recorder->host_name[strcspn(recorder->host_name, " \t\n#")] = '\0';
}

void kt_recorder_probe_host(struct kutap_recorder *recorder)
{
	const char **next = recorder->status.name_limits;
	struct kutap_host_info host;

	describe(&host, &recorder->options.cgroups, kt_host_root());
	read_host_name(recorder, &host);
	if ((*next = pid_limit(&host, recorder->source)))
		next++;
	if ((*next = mount_limit(&host)))
		next++;
	*next = module_limit(recorder->source);
}

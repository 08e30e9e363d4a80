// SPDX-License-Identifier: MIT
/* What can be seen of the host from here: its namespaces, its files and its cgroups. */
#include "doctor.h"

#define RUN_ON_HOST_PIDS "sudo podman run --pid=host --privileged kutap doctor"

void probe_host(struct checks *checks)
{
	checks->host = (struct kutap_host_info){ .size = sizeof(checks->host), .root = "" };
	kutap_host_probe(&checks->host, NULL);
}

static void check_namespaces(struct checks *checks)
{
	const struct kutap_host_info *host = &checks->host;

	if (host->flags & KUTAP_HOST_OWN_USERS)
		FAIL(checks, "namespaces", RUN_ON_HOST_PIDS,
		     "this is a user namespace, as in a rootless container, and recording takes the "
		     "host's root");
	else if (host->flags & KUTAP_HOST_OWN_PIDS)
		WARN(checks, "namespaces", RUN_ON_HOST_PIDS,
		     "this is a pid namespace, so traces will lack user code and titles, and through "
		     "tracefs also older threads' processes, cgroups and files%s. A pod needs hostPID",
		     host->flags & KUTAP_HOST_FILES_HIDDEN ? ". Containers may go unnamed" : "");
	else if (host->flags & KUTAP_HOST_FILES_HIDDEN)
		WARN(checks, "namespaces", RUN_ON_HOST_PIDS,
		     "this container may not look into /proc/1/root, so containers and pods may go "
		     "unnamed. Make it privileged, or mount the host's / at /host");
	else if (host->flags & KUTAP_HOST_IN_CONTAINER)
		OK(checks, "namespaces", "a container with the host's pids, and its files in %s",
		   host->root);
	else
		OK(checks, "namespaces", "the host's pids and files");
}

static void check_cgroups(struct checks *checks)
{
	static const char *const layouts[] = {
		[KUTAP_CGROUPS_V2] = "v2",
		[KUTAP_CGROUPS_V1] = "v1",
		[KUTAP_CGROUPS_HYBRID] = "v1 with v2 beside it",
	};
	const struct kutap_host_info *host = &checks->host;
	const char *layout = host->cgroups < ARRAY_SIZE(layouts) ? layouts[host->cgroups] : "new";
	bool has_v1 = host->cgroups == KUTAP_CGROUPS_V1 || host->cgroups == KUTAP_CGROUPS_HYBRID;

	if (!layout)
		WARN(checks, "cgroups",
		     host->flags & KUTAP_HOST_IN_CONTAINER
			     ? RUN_ON_HOST_PIDS
			     : "sudo mount -t cgroup2 cgroup2 /sys/fs/cgroup",
		     "no hierarchy is mounted in /sys/fs/cgroup, so traces will name no cgroup, "
		     "container or quota");
	else if (host->flags & KUTAP_HOST_CGROUPS_HIDDEN)
		WARN(checks, "cgroups", RUN_ON_HOST_PIDS,
		     "%s, but only a part of it is mounted here, so traces will name no cgroup, "
		     "container or quota. Mounting the host's / at /host also mends that",
		     layout);
	else if (has_v1 && checks->has_module_info && !checks->module.knows_cgroup_v1)
		WARN(checks, "cgroups", PHRASE("%s kutap-dkms && " RELOAD, packages()->upgrade),
		     "%s, which the loaded module does not know, so a throttled container may be "
		     "blamed on its neighbour",
		     layout);
	else
		OK(checks, "cgroups", "%s, all in view", layout);
}

void check_host(struct checks *checks)
{
	check_namespaces(checks);
	check_cgroups(checks);
}

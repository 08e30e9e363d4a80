// SPDX-License-Identifier: MIT
#include "record/tracefs/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "format/tracepoint_format.h"
#include "record/system.h"

#define PATH_BYTES 320
#define CREATION_ATTEMPTS 8
#define WAKE_PERCENT "25"

static bool set(struct kt_instance *instance, const char *file, const char *text)
{
	return kt_tracefs_file_write(instance->files, file, text);
}

/* Only a name exactly like those that create() makes: somebody may have a kutap_test. */
static bool is_our_name(const char *name)
{
	size_t prefix = strlen(KT_TRACEFS_PREFIX);

	if (strncmp(name, KT_TRACEFS_PREFIX, prefix) != 0)
		return false;
	name += prefix + strspn(name + prefix, "0123456789");
	return *name == '_' && strspn(name + 1, "0123456789abcdef") == 8 && !name[9];
}

static int sweep_probes(const char *mount, int instances_fd)
{
	char command[PATH_BYTES];
	char system[KT_INSTANCE_NAME_BYTES], event[KT_INSTANCE_NAME_BYTES];
	char *text = kt_tracefs_file_read(mount, "kprobe_events");
	char *rest = text;

	if (!text && errno == ENOMEM)
		return -ENOMEM;
	while (rest) {
		if (sscanf(strsep(&rest, "\n"), "%*[^:]:%47[^/]/%47s", system, event) != 2 ||
		    !is_our_name(system) || !faccessat(instances_fd, system, F_OK, 0))
			continue;
		snprintf(command, sizeof(command), "-:%s/%s\n", system, event);
		kt_tracefs_file_append(mount, "kprobe_events", command);
	}
	free(text);
	return 0;
}

/* The kernel refuses to remove an instance that a living recorder holds open. */
int kt_instances_sweep(struct kutap_error *error)
{
	const struct dirent *entry;
	char path[PATH_BYTES];
	const char *mount;
	DIR *instances;
	int err;

	if (kt_tracefs_find(&mount, NULL))
		return 0;
	snprintf(path, sizeof(path), "%s/instances", mount);
	instances = opendir(path);
	if (!instances)
		return 0;
	while ((entry = readdir(instances)))
		if (is_our_name(entry->d_name))
			unlinkat(dirfd(instances), entry->d_name, AT_REMOVEDIR);
	err = sweep_probes(mount, dirfd(instances));
	closedir(instances);
	return err ? kt_no_memory(error) : 0;
}

static int explain_refusal(const char *mount, struct kutap_error *error)
{
	if ((errno == EACCES || errno == EPERM) && geteuid())
		return kt_fail(error, -EACCES, "recording needs root: run it with sudo");
	if (errno == EROFS)
		return kt_fail(error, -EROFS,
			       "tracefs is read-only here: record on the host, or run "
			       "'sudo mount -o remount,rw %s'",
			       mount);
	if (errno == EACCES || errno == EPERM)
		return kt_fail(
			error, -EPERM,
			"tracefs is forbidden even to root: record outside any container, "
			"without lockdown=confidentiality, and allow it in the security policy");
	return kt_fail_errno(error, "cannot make an instance in %s", mount);
}

/* Retries, because another recorder's sweep can remove the instance until hold_fd is open. */
static int create(struct kt_instance *instance, const char *mount, struct kutap_error *error)
{
	struct kt_cleanup *cleanup = &instance->cleanup;
	char path[PATH_BYTES];

	snprintf(instance->name, sizeof(instance->name), KT_TRACEFS_PREFIX "%d_%08x", getpid(),
		 (uint32_t)kt_monotonic_ns());
	snprintf(cleanup->directory, sizeof(cleanup->directory), "%s/instances/%s", mount,
		 instance->name);
	snprintf(cleanup->probe_file, sizeof(cleanup->probe_file), "%s/kprobe_events", mount);
	snprintf(path, sizeof(path), "%s/free_buffer", cleanup->directory);
	instance->helper = kt_cleanup_helper_start(cleanup);
	if (!instance->helper && errno == ENOMEM)
		return kt_no_memory(error);
	for (int i = 0; i < CREATION_ATTEMPTS && instance->hold_fd < 0; i++) {
		if (mkdir(cleanup->directory, 0700) && errno != EEXIST)
			break;
		instance->hold_fd = open(path, O_WRONLY | O_CLOEXEC);
	}
	if (instance->hold_fd < 0)
		return explain_refusal(mount, error);
	instance->files = cleanup->directory;
	instance->mount = mount;
	return 0;
}

/*
 * An instance starts with the options of the top level. Those that record names (record-cmd and
 * record-tgid) are left alone, because changing them acts on every instance's events.
 */
static int configure(struct kt_instance *instance, const char *clock, uint64_t buffer_bytes,
		     struct kutap_error *error)
{
	char kib[32];
	int err;

	instance->switch_fd = kt_tracefs_file_open(instance->files, "tracing_on", O_WRONLY);
	err = kt_instance_switch(instance, false, error);
	if (err)
		return err;
	set(instance, "options/stacktrace", "0");
	set(instance, "options/userstacktrace", "0");
	set(instance, "options/disable_on_free", "1");
	set(instance, "buffer_percent", WAKE_PERCENT);
	/* Only when it overwrites does the kernel say where in the stream a loss lies. */
	if (!set(instance, "options/overwrite", "1") || !set(instance, "trace_clock", clock))
		return kt_fail_errno(error, "tracefs cannot record with the clock %s", clock);
	snprintf(kib, sizeof(kib), "%" PRIu64, buffer_bytes >> 10);
	if (set(instance, "buffer_size_kb", kib))
		return 0;
	if (errno != ENOMEM)
		return kt_fail_errno(error, "cannot size tracefs's buffers");
	return kt_fail(error, -ENOMEM,
		       "the buffer is too large for this machine: it cannot spare %s KiB for each "
		       "CPU now. Use a smaller buffer",
		       kib);
}

int kt_instance_open(struct kt_instance *instance, const char *clock, uint64_t buffer_bytes,
		     struct kutap_error *error)
{
	const char *mount;

	*instance = (struct kt_instance){ .hold_fd = -1, .switch_fd = -1 };
	return kt_tracefs_find(&mount, error)
		?: create(instance, mount, error)
		?: configure(instance, clock, buffer_bytes, error);
}

void kt_instance_close(struct kt_instance *instance)
{
	if (!*instance->name)
		return;
	kt_close_if_open(instance->switch_fd);
	kt_close_if_open(instance->hold_fd);
	kt_cleanup_run(&instance->cleanup);
	kt_cleanup_helper_stop(instance->helper);
}

bool kt_instance_add_probe(struct kt_instance *instance, const char *kind, const char *event,
			   const char *definition)
{
	struct kt_cleanup *cleanup = &instance->cleanup;
	char command[PATH_BYTES + KT_PROBE_BYTES];

	if (instance->probe_count == KT_MAX_PROBES)
		return false;
	snprintf(cleanup->probe_removals[instance->probe_count++], sizeof(*cleanup->probe_removals),
		 "-:%s/%s\n", instance->name, event);
	snprintf(command, sizeof(command), "%s:%s/%s %s\n", kind, instance->name, event,
		 definition);
	return kt_tracefs_file_append(instance->mount, "kprobe_events", command);
}

/* After an error the filter file holds the filter, a line with a caret, and the reason. */
static int explain_filter(struct kt_instance *instance, const char *tracepoint, const char *path,
			  const char *filter, struct kutap_error *error)
{
	static const char label[] = "\nparse_error: ";
	char *answer = kt_tracefs_file_read(instance->files, path);
	char *format = kt_tracefs_format(instance->files, tracepoint);
	char *reason = answer ? strstr(answer, label) : NULL;
	char fields[200], place[48] = "";

	if (reason) {
		*reason = '\0';
		reason += strlen(label);
		reason[strcspn(reason, "\n")] = '\0';
		if (strrchr(answer, '\n'))
			snprintf(place, sizeof(place), ", near character %zu",
				 strlen(strrchr(answer, '\n') + 1));
	}
	kt_error_set(error, -EINVAL, 0,
		     "the kernel refuses the filter '%.100s' of %s: %s%s. Its fields are %s",
		     filter, tracepoint, reason ?: "it gives no reason", place,
		     kt_format_list(format ?: "", fields, sizeof(fields)));
	free(answer);
	free(format);
	return -EINVAL;
}

int kt_instance_filter(struct kt_instance *instance, const char *tracepoint, const char *filter,
		       struct kutap_error *error)
{
	char path[PATH_BYTES];

	if (set(instance, kt_tracefs_event_path(tracepoint, "filter", path, sizeof(path)), filter))
		return 0;
	if (errno != EINVAL)
		return kt_fail_errno(error, "cannot set the filter of %s", tracepoint);
	return explain_filter(instance, tracepoint, path, filter, error);
}

bool kt_instance_enable(struct kt_instance *instance, const char *tracepoint)
{
	char path[PATH_BYTES];

	return set(instance, kt_tracefs_event_path(tracepoint, "enable", path, sizeof(path)), "1");
}

bool kt_instance_trigger(struct kt_instance *instance, const char *tracepoint, const char *trigger)
{
	char path[PATH_BYTES];

	kt_tracefs_event_path(tracepoint, "trigger", path, sizeof(path));
	return kt_tracefs_file_append(instance->files, path, trigger);
}

int kt_instance_switch(struct kt_instance *instance, bool on, struct kutap_error *error)
{
	if (write(instance->switch_fd, on ? "1" : "0", 1) != 1)
		return kt_fail_errno(error, "cannot switch tracefs %s", on ? "on" : "off");
	return 0;
}

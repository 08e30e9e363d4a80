// SPDX-License-Identifier: MIT
#include "record/tracefs/catalog.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "format/tracepoint_format.h"
#include "record/tracefs/control_files.h"

#define USUAL_MOUNT "/sys/kernel/tracing"
#define NAME_BYTES 160
#define SUGGESTIONS 3

static int check_access(const char *mount, struct kutap_error *error)
{
	char path[NAME_BYTES];

	snprintf(path, sizeof(path), "%s/events", mount);
	if (!faccessat(AT_FDCWD, path, R_OK, AT_EACCESS))
		return 0;
	if (errno == EACCES && geteuid())
		return kt_fail(error, -EACCES, "using tracefs needs root: run it with sudo");
	if (errno == ENOENT || errno == EPERM)
		return kt_fail(error, -EPERM,
			       "the kernel has switched tracefs off, as it does with "
			       "lockdown=confidentiality: boot with lockdown=integrity instead");
	return kt_fail_errno(error, "cannot use %s; allow it in the security policy", mount);
}

int kt_tracefs_find(const char **mount, struct kutap_error *error)
{
	static const char *const mounts[] = { USUAL_MOUNT, "/sys/kernel/debug/tracing" };

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		struct statfs system;

		*mount = mounts[i];
		if (!statfs(*mount, &system) && system.f_type == TRACEFS_MAGIC)
			return check_access(*mount, error);
	}
	return kt_fail(error, -ENOENT,
		       "tracefs is not mounted: run 'sudo mount -t tracefs nodev " USUAL_MOUNT
		       "', or give a container the host's");
}

char *kt_tracefs_event_path(const char *tracepoint, const char *file, char *path, size_t capacity)
{
	snprintf(path, capacity, "events/%s/%s", tracepoint, file);
	if (strchr(path, ':'))
		*strchr(path, ':') = '/';
	return path;
}

char *kt_tracefs_format(const char *directory, const char *tracepoint)
{
	char path[2 * NAME_BYTES];

	return kt_tracefs_file_read(
		directory, kt_tracefs_event_path(tracepoint, "format", path, sizeof(path)));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int kt_catalog_open(struct kt_catalog *catalog, struct kutap_error *error)
{
	const char *mount, *name;
	char *rest;
	int err = kt_tracefs_find(&mount, error);

	*catalog = (struct kt_catalog){ 0 };
	if (err)
		return err;
	catalog->top = mount;
	rest = catalog->text = kt_tracefs_file_read(mount, "available_events");
	if (!rest)
		return kt_fail_errno(error, "cannot read %s/available_events", mount);
	while ((name = strsep(&rest, "\n"))) {
		if (!strchr(name, ':') || strlen(name) >= NAME_BYTES ||
		    strncmp(name, KT_TRACEFS_PREFIX, strlen(KT_TRACEFS_PREFIX)) == 0)
			continue;
		if (!kt_reserve(catalog->names, catalog->capacity, catalog->count + 1))
			return kt_no_memory(error);
		catalog->names[catalog->count++] = name;
	}
	if (catalog->count)
		qsort(catalog->names, catalog->count, sizeof(*catalog->names), compare_names);
	return 0;
}

void kt_catalog_close(struct kt_catalog *catalog)
{
	free(catalog->names);
	free(catalog->text);
}

bool kt_tracepoint_matches(const char *pattern, const char *tracepoint)
{
	const char *colon = strchrnul(tracepoint, ':');
	char system[NAME_BYTES];

	if (strchr(pattern, ':'))
		return !fnmatch(pattern, tracepoint, 0);
	snprintf(system, sizeof(system), "%.*s", (int)(colon - tracepoint), tracepoint);
	return !fnmatch(pattern, system, 0) || !fnmatch(pattern, colon + !!*colon, 0);
}

static size_t edits_between(const char *typed, const char *name)
{
	size_t row[NAME_BYTES], length = strnlen(name, NAME_BYTES - 1);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; typed[i] && i < NAME_BYTES; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t changed =
				diagonal + (tolower((unsigned char)typed[i]) != name[j - 1]);

			diagonal = row[j];
			row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

/* The right event under the wrong system counts as near, and so does part of a name. */
static size_t distance_to(const char *pattern, const char *name)
{
	const char *typed_event = strchr(pattern, ':') ? strchr(pattern, ':') + 1 : pattern;
	const char *event = strchrnul(name, ':') + 1;
	size_t distance = MIN(edits_between(pattern, name), edits_between(typed_event, event) + 1);

	return *typed_event && strstr(event, typed_event) ? MIN(distance, 3) : distance;
}

int kt_catalog_expect(const struct kt_catalog *catalog, const char *pattern,
		      struct kutap_error *error)
{
	struct {
		const char *name;
		size_t distance;
	} nearest[SUGGESTIONS + 1] = { 0 };

	for (size_t i = 0; i < catalog->count; i++)
		if (kt_tracepoint_matches(pattern, catalog->names[i]))
			return 0;
	for (size_t i = 0; i < catalog->count; i++) {
		size_t distance = distance_to(pattern, catalog->names[i]), at = SUGGESTIONS;

		for (; at && (!nearest[at - 1].name || nearest[at - 1].distance > distance); at--)
			nearest[at] = nearest[at - 1];
		nearest[at].name = catalog->names[i];
		nearest[at].distance = distance;
	}
	return kt_fail(error, -EINVAL,
		       "this kernel has no tracepoint '%.100s'; the nearest are %s, %s and %s. "
		       "'kutap record --list' lists all; a module's appear once it is loaded",
		       pattern, nearest[0].name ?: "none", nearest[1].name ?: "none",
		       nearest[2].name ?: "none");
}

int kutap_tracepoints_visit(const char *pattern, kutap_tracepoint_fn *on_tracepoint, void *context,
			    struct kutap_error *error)
{
	struct kt_catalog catalog;
	int result = kt_catalog_open(&catalog, error);

	if (!result && pattern)
		result = kt_catalog_expect(&catalog, pattern, error);
	for (size_t i = 0; !result && i < catalog.count; i++) {
		char fields[2048], *format;

		if (pattern && !kt_tracepoint_matches(pattern, catalog.names[i]))
			continue;
		format = kt_tracefs_format(catalog.top, catalog.names[i]);
		kt_format_list(format ?: "", fields, sizeof(fields));
		free(format);
		result = on_tracepoint(&(struct kutap_tracepoint){ catalog.names[i], fields },
				       context);
	}
	kt_catalog_close(&catalog);
	return result;
}

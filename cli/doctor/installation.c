// SPDX-License-Identifier: MIT
/* What is on the disk: headers, DKMS's state, the modules that it built, and the renderer. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <kutap/render.h>

#include "doctor.h"

#define OLDEST_TESTED_KERNEL "5.10"

static bool has_headers(const char *release)
{
	return path_exists(PHRASE("/lib/modules/%s/build/Makefile", release));
}

static void check_kernel(struct checks *checks)
{
	if (strverscmp(checks->release, OLDEST_TESTED_KERNEL) < 0)
		WARN(checks, "kernel", NULL,
		     "Linux %s is older than " OLDEST_TESTED_KERNEL ", so kutap is untested on it",
		     checks->release);
	else
		OK(checks, "kernel", "Linux %s", checks->release);
}

/* Without the tools to build it, a module that is there already still works. */
static bool needs_building(const struct checks *checks)
{
	return !*checks->installed_version && !module_is_loaded();
}

static void check_headers(struct checks *checks)
{
	if (has_headers(checks->release))
		OK(checks, "headers", "in /lib/modules/%s/build", checks->release);
	else if (needs_building(checks))
		FAIL(checks, "headers", headers_fix(checks->release, checks->install_fix),
		     "this kernel's headers are missing, so the module cannot be built");
	else
		SKIP(checks, "headers", "not installed, and not needed by a prebuilt module");
}

/* Lines begin "kutap/1.0.0, RELEASE, ARCH: installed" or "kutap/1.0.0: added"; DKMS 2 has ", ". */
static bool parse_dkms_status(char *output, const char *release, char version[64], bool *installed)
{
	char *line, *rest;

	*version = '\0';
	*installed = false;
	for (line = strtok_r(output, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (*installed || sscanf(line, "kutap%*[/, ]%63[^,:]", version) != 1)
			continue;
		*installed = strstr(line, PHRASE(" %s,", release)) && strstr(line, ": installed");
	}
	return *version;
}

/* Stores the version that DKMS has the source of, or nothing. */
static void check_dkms(struct checks *checks, char version[64])
{
	char output[LINE_BYTES], fix[LINE_BYTES];
	int status = run_tool((const char *[]){ "dkms", "status", "-m", "kutap", NULL }, output);
	const char *log;
	bool installed;

	if (!parse_dkms_status(output, checks->release, version, &installed)) {
		const char *cause = status == NO_SUCH_PROGRAM ? "DKMS is not installed"
							      : "DKMS does not have kutap's source";

		format_phrase(fix, "%s kutap-dkms", packages()->install);
		if (needs_building(checks))
			FAIL(checks, "dkms", fix, "%s", cause);
		else
			WARN(checks, "dkms", fix, "%s, so a new kernel will lack the module",
			     cause);
	} else if (installed) {
		OK(checks, "dkms", "has installed kutap %s for this kernel", version);
		format_phrase(fix, "sudo dkms install --force kutap/%s -k %s", version,
			      checks->release);
	} else {
		format_phrase(fix, "sudo dkms install kutap/%s -k %s", version, checks->release);
		log = PHRASE("/var/lib/dkms/kutap/%s/build/make.log", version);
		add_finding(checks, "dkms",
			    needs_building(checks) ? VERDICT_FAILURE : VERDICT_WARNING,
			    strstr(FILE_TEXT(log), PHRASE(" %s ", checks->release))
				    ? PHRASE("the build for this kernel failed; see %s", log)
				    : PHRASE("kutap %s is not built for this kernel", version),
			    fix);
	}
	if (!*checks->install_fix)
		format_phrase(checks->install_fix, "%s", fix);
}

/* The commonest way to lose the module is a reboot into a kernel that came without headers. */
static void check_next_kernel(struct checks *checks, const char *dkms_version)
{
	DIR *kernels = opendir("/lib/modules");
	char newest[LINE_BYTES], fix[LINE_BYTES];
	const struct dirent *entry;

	format_phrase(newest, "%s", checks->release);
	while (kernels && (entry = readdir(kernels)))
		if (strverscmp(entry->d_name, newest) > 0 &&
		    path_exists(PHRASE("/lib/modules/%s/kernel", entry->d_name)))
			format_phrase(newest, "%s", entry->d_name);
	if (kernels)
		closedir(kernels);

	if (strcmp(newest, checks->release) == 0) {
		OK(checks, "next_kernel", "no newer kernel is installed");
		return;
	}
	if (*MODULE_FIELD(newest, "version")) {
		OK(checks, "next_kernel", "Linux %s has the module too", newest);
		return;
	}
	if (!has_headers(newest))
		headers_fix(newest, fix);
	else if (*dkms_version)
		format_phrase(fix, "sudo dkms install kutap/%s -k %s", dkms_version, newest);
	else
		format_phrase(fix, "%s kutap-dkms", packages()->install);
	WARN(checks, "next_kernel", fix, "Linux %s is installed, but has no kutap module", newest);
}

static void check_renderer(struct checks *checks)
{
	void *library = dlopen(RENDER_LIBRARY, RTLD_LAZY);
	__typeof__(kutap_render_probe) *probe;
	struct kutap_error error;

	if (!library) {
		add_finding(checks, "render", VERDICT_SKIPPED,
			    "no " RENDER_LIBRARY ", which only drawing needs",
			    PHRASE("%s %s", packages()->install, packages()->renderer));
		return;
	}
	probe = dlsym(library, "kutap_render_probe");
	if (!probe)
		WARN(checks, "render", PHRASE("%s %s", packages()->upgrade, packages()->renderer),
		     RENDER_LIBRARY " is older than this command");
	else if (!probe(&error))
		OK(checks, "render", "this machine can draw traces");
	else if (error.code == -ENOENT)
		WARN(checks, "render", PHRASE("%s %s", packages()->install, packages()->fonts),
		     "no font is installed, which only pictures and reports need");
	else
		WARN(checks, "render", NULL, "%s", error.message);
	dlclose(library);
}

static void skip_building(struct checks *checks)
{
	static const char *const names[] = { "headers", "dkms", "next_kernel" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		SKIP(checks, names[i], "the module is built on the host, not in a container");
	format_phrase(checks->install_fix, "sudo modprobe kutap # on the host, with kutap-dkms");
}

void check_installation(struct checks *checks)
{
	char dkms_version[64];

	read_module_field(checks->release, "version", checks->installed_version);
	check_kernel(checks);
	if (checks->host.flags & KUTAP_HOST_IN_CONTAINER) {
		skip_building(checks);
	} else {
		check_headers(checks);
		check_dkms(checks, dkms_version);
		check_next_kernel(checks, dkms_version);
	}
	check_renderer(checks);
}

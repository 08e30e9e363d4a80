// SPDX-License-Identifier: MIT
#include "packages.h"

#include <string.h>

#include "system.h"

static char *debian_headers(const char *release, char name[PHRASE_BYTES])
{
	return format_phrase(name, "linux-headers-%s", release);
}

/* Each flavour of kernel has a package of another name, but all of those provide this one. */
static char *fedora_headers(const char *release, char name[PHRASE_BYTES])
{
	return format_phrase(name, "'kernel-devel-uname-r = %s'", release);
}

static char *azure_headers(const char *release, char name[PHRASE_BYTES])
{
	return format_phrase(name, "kernel-devel-%s", release);
}

/* A release is VERSION-FLAVOUR, as in 6.4.0-150600.23.7-default. */
static char *suse_headers(const char *release, char name[PHRASE_BYTES])
{
	const char *dash = strrchr(release, '-');

	if (!dash)
		return format_phrase(name, "kernel-default-devel");
	return format_phrase(name, "kernel-%s-devel=%.*s", dash + 1, (int)(dash - release),
			     release);
}

static char *unknown_headers(const char *release, char name[PHRASE_BYTES])
{
	return format_phrase(name, "the headers of Linux %s", release);
}

static const struct packages apt = { "sudo apt install", "sudo apt install", "libkutap-render1",
				     "fonts-dejavu-core", debian_headers };
static const struct packages dnf = { "sudo dnf install", "sudo dnf upgrade", "libkutap-render",
				     "dejavu-sans-fonts", fedora_headers };
static const struct packages yum = { "sudo yum install", "sudo yum upgrade", "libkutap-render",
				     "dejavu-sans-fonts", fedora_headers };
static const struct packages tdnf = { "sudo tdnf install", "sudo tdnf upgrade", "libkutap-render",
				      "dejavu-sans-fonts", azure_headers };
static const struct packages zypper = { "sudo zypper install", "sudo zypper update",
					"libkutap-render", "dejavu-fonts", suse_headers };
static const struct packages unknown = { "install", "upgrade", "libkutap-render", "DejaVu Sans",
					 unknown_headers };

/* A distribution may offer another's package manager too, so its own name is asked first. */
const struct packages *packages(void)
{
	if (path_exists("/etc/debian_version"))
		return &apt;
	if (strcasestr(FILE_TEXT("/etc/os-release"), "suse"))
		return &zypper;
	if (path_exists("/usr/bin/tdnf"))
		return &tdnf;
	if (path_exists("/usr/bin/dnf"))
		return &dnf;
	if (path_exists("/usr/bin/yum"))
		return &yum;
	if (path_exists("/usr/bin/zypper"))
		return &zypper;
	return path_exists("/usr/bin/rpm") ? &dnf : &unknown;
}

// SPDX-License-Identifier: MIT
#include "system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not the caller's, which may lack sbin or be an ordinary user's under sudo. */
#define SYSTEM_PATH "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin"

bool path_exists(const char *path)
{
	return !access(path, F_OK);
}

bool module_is_loaded(void)
{
	return path_exists("/sys/module/kutap");
}

/* Reads to the end, so that a writer is never left blocked, and closes the descriptor. */
static void read_start(int fd, char text[LINE_BYTES])
{
	char excess[LINE_BYTES];
	size_t used = 0;
	ssize_t got;

	while (used < LINE_BYTES - 1 && (got = read(fd, text + used, LINE_BYTES - 1 - used)) > 0)
		used += got;
	while (read(fd, excess, sizeof(excess)) > 0)
		;
	close(fd);
	while (used && text[used - 1] == '\n')
		used--;
	text[used] = '\0';
}

char *read_file_text(const char *path, char text[LINE_BYTES])
{
	kt_read_text(path, text, LINE_BYTES);
	return text;
}

static _Noreturn void exec_tool(const char *const *words, int fd)
{
	dup2(fd, STDOUT_FILENO);
	dup2(fd, STDERR_FILENO);
	clearenv();
	setenv("PATH", SYSTEM_PATH, 1);
	execvp(words[0], (char *const *)words);
	_exit(NO_SUCH_PROGRAM);
}

int run_tool(const char *const *words, char output[LINE_BYTES])
{
	int ends[2], status;
	pid_t pid;

	*output = '\0';
	if (pipe2(ends, O_CLOEXEC))
		return NO_SUCH_PROGRAM;
	pid = fork();
	if (!pid)
		exec_tool(words, ends[1]);
	close(ends[1]);
	read_start(ends[0], output);
	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		return NO_SUCH_PROGRAM;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

char *read_module_field(const char *release, const char *field, char text[LINE_BYTES])
{
	if (run_tool((const char *[]){ "modinfo", "-k", release, "-F", field, "kutap", NULL },
		     text))
		*text = '\0';
	return text;
}

static const struct packages apt = { "sudo apt install",  "sudo apt install", "libkutap-render1",
				     "fonts-dejavu-core", "linux-headers-",   "" };
/* Each flavour of kernel has its own package of headers, but all of those provide this name. */
static const struct packages dnf = { "sudo dnf install",	 "sudo dnf upgrade",
				     "libkutap-render",		 "dejavu-sans-fonts",
				     "'kernel-devel-uname-r = ", "'" };
static const struct packages yum = { "sudo yum install",	 "sudo yum upgrade",
				     "libkutap-render",		 "dejavu-sans-fonts",
				     "'kernel-devel-uname-r = ", "'" };
static const struct packages tdnf = { "sudo tdnf install", "sudo tdnf upgrade", "libkutap-render",
				      "dejavu-sans-fonts", "kernel-devel-",	"" };
static const struct packages zypper = { "sudo zypper install", "sudo zypper update",
					"libkutap-render", "dejavu-fonts" };
static const struct packages unknown = {
	"install", "upgrade", "libkutap-render", "DejaVu Sans", "the headers of Linux ", ""
};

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

char *headers_fix(const char *release, char fix[LINE_BYTES])
{
	const struct packages *manager = packages();
	const char *dash = strrchr(release, '-');

	if (manager != &zypper)
		return format_phrase(fix, "%s %s%s%s", manager->install, manager->before_release,
				     release, manager->after_release);
	/* SUSE's releases are VERSION-FLAVOUR, as in 6.4.0-150600.23.7-default. */
	if (!dash)
		return format_phrase(fix, "%s kernel-default-devel", manager->install);
	return format_phrase(fix, "%s kernel-%s-devel=%.*s", manager->install, dash + 1,
			     (int)(dash - release), release);
}

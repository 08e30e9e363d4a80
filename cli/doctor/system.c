// SPDX-License-Identifier: MIT
#include "system.h"

#include <fcntl.h>
#include <stdio.h>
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

/* Reads to the end, so that a writer is never left blocked, and closes the descriptor. */
static char *read_start(int fd, char text[PHRASE_BYTES])
{
	char excess[PHRASE_BYTES];
	size_t used = 0;
	ssize_t got;

	while (used < PHRASE_BYTES - 1 &&
	       (got = read(fd, text + used, PHRASE_BYTES - 1 - used)) > 0)
		used += got;
	while (read(fd, excess, sizeof(excess)) > 0)
		;
	close(fd);
	while (used && text[used - 1] == '\n')
		used--;
	text[used] = '\0';
	return text;
}

char *read_file_text(const char *path, char text[PHRASE_BYTES])
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	*text = '\0';
	return fd < 0 ? text : read_start(fd, text);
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

int run_tool(const char *const *words, char output[PHRASE_BYTES])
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

char *read_module_field(const char *release, const char *field, char text[PHRASE_BYTES])
{
	if (run_tool((const char *[]){ "modinfo", "-k", release, "-F", field, "kutap", NULL },
		     text))
		*text = '\0';
	return text;
}

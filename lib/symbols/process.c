// SPDX-License-Identifier: MIT
#include "symbols/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/helper_name.h"
#include "base/util.h"
#include "symbols/config.h"
#include "symbols/protocol.h"

#define EXIT_TIMEOUT_MS 500
#define SOCKET_BYTES (1 << 20)

/* A program beside the library is as trusted as the library, if it has the same owner. */
static bool find_beside_library(char path[PATH_MAX])
{
	static const char *const places[] = { "kutap/" KT_HELPER_NAME, KT_HELPER_NAME };
	struct stat library, program;
	const char *name;
	Dl_info info;

	if (!dladdr(places, &info) || !info.dli_fname || info.dli_fname[0] != '/' ||
	    stat(info.dli_fname, &library))
		return false;
	name = basename(info.dli_fname);
	for (size_t i = 0; strstr(name, "libkutap.so") == name && i < ARRAY_SIZE(places); i++) {
		snprintf(path, PATH_MAX, "%.*s%s", (int)(name - info.dli_fname), info.dli_fname,
			 places[i]);
		if (!lstat(path, &program) && program.st_uid == library.st_uid)
			return true;
	}
	return false;
}

static const char *find_program(char path[PATH_MAX])
{
	const char *chosen = secure_getenv("KUTAP_SYMBOLS_HELPER");

	return chosen ?: find_beside_library(path) ? path : KT_HELPER_DIR "/" KT_HELPER_NAME;
}

/* The helper's end is moved clear of the numbers that it is to have there. */
static int open_socket(int *ours, int *theirs)
{
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BYTES }, sizeof(int));
	*ours = ends[0];
	*theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, KT_WORK_FD + 1);
	err = *theirs < 0 ? -errno : 0;
	close(ends[1]);
	return err;
}

static int spawn(pid_t *pid, int control_fd, int work_fd, bool with_environment)
{
	char path[PATH_MAX], *arguments[] = { KT_HELPER_NAME, KT_PROTOCOL, NULL },
			     *few[2] = { NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all, none;
	int err;

	for (char **entry = environ; entry && *entry; entry++)
		if (strstr(*entry, "LD_LIBRARY_PATH=") == *entry)
			few[0] = *entry;
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* In its own group, since it is still needed after a Ctrl-C. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&actions);
	err = posix_spawn_file_actions_adddup2(&actions, control_fd, KT_CONTROL_FD);
	if (!err)
		err = posix_spawn_file_actions_adddup2(&actions, work_fd, KT_WORK_FD);
	if (!err)
		err = posix_spawn(pid, find_program(path), &actions, &attributes, arguments,
				  with_environment ? environ : few);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -err;
}

static void reap(struct kt_helper_process *helper)
{
	if (helper->unreaped && waitpid(helper->unreaped, NULL, WNOHANG))
		helper->unreaped = 0;
}

int kt_helper_start(struct kt_helper_process *helper, bool with_environment)
{
	int fds[4] = { -1, -1, -1, -1 };
	int err = open_socket(&fds[0], &fds[2]) ?: open_socket(&fds[1], &fds[3]);
	pid_t pid = 0;

	reap(helper);
	if (!err)
		err = spawn(&pid, fds[2], fds[3], with_environment);
	for (size_t i = err ? 0 : 2; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	if (!err)
		*helper = (struct kt_helper_process){ pid, helper->unreaped, fds[0], fds[1] };
	return err;
}

/* It is asked to end rather than killed: the host program may have reaped it, and freed its id. */
void kt_helper_stop(struct kt_helper_process *helper, bool waits)
{
	reap(helper);
	if (helper->pid) {
		/* A child that the host program forked may have these sockets too. */
		shutdown(helper->control_fd, SHUT_RDWR);
		shutdown(helper->work_fd, SHUT_RDWR);
		close(helper->control_fd);
		close(helper->work_fd);
		helper->unreaped = helper->pid;
		helper->pid = 0;
	}
	for (int ms = 0; waits && helper->unreaped && ms < EXIT_TIMEOUT_MS; ms++) {
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
		reap(helper);
	}
}

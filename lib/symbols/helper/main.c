// SPDX-License-Identifier: MIT
/* The supervisor's main loop. It never waits for a file. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/helper/helper.h"

#define RESTART_INTERVAL_NS (50 * NS_PER_MS)
/* A parser that a hung file system holds cannot always be killed. */
#define MAX_UNREAPED 8
/* So that libkutap answers requests itself, if no parser can be started or confined. */
#define MAX_FAILED_STARTS 3
#define EXIT_TIMEOUT_MS 200

static struct kt_control options;
static struct kt_shared *shared;
static pid_t parser;
static int fetch_fd = -1;
static int unreaped, failed_starts;
static int64_t started_ns;

static void stop_parser(void)
{
	kill(parser, SIGKILL);
	close(fetch_fd);
	fetch_fd = -1;
	parser = 0;
	unreaped++;
}

static void reap(void)
{
	while (unreaped && waitpid(-1, NULL, WNOHANG) > 0)
		unreaped--;
}

static _Noreturn void leave(int status)
{
	if (parser)
		stop_parser();
	for (int ms = 0; reap(), unreaped && ms < EXIT_TIMEOUT_MS; ms++)
		usleep(1000);
	_exit(status);
}

static void start_parser(void)
{
	pid_t supervisor = getpid();
	int ends[2];

	if (failed_starts++ == MAX_FAILED_STARTS ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		leave(1);
	started_ns = kt_monotonic_ns();
	shared->busy_since_ns = started_ns;
	shared->part = 0;
	parser = fork();
	if (!parser) {
		dup2(ends[1], KT_FETCH_FD);
		kt_close_all_but(KT_FETCH_FD, KT_WORK_FD);
		/* A change of user clears the signal. */
		if (!kt_confine(options.memory_bytes) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
		    getppid() != supervisor)
			_exit(1);
		kt_parser_run(&options, shared);
	}
	close(ends[1]);
	fetch_fd = ends[0];
	if (parser < 0) {
		parser = 0;
		leave(1);
	}
}

static void parser_failed(void)
{
	stop_parser();
	if (shared->busy_since_ns)
		kt_opener_ban(shared->object, shared->part);
	if (shared->busy_since_ns != started_ns)
		failed_starts = 0;
}

static void read_controls(void)
{
	struct kt_control control;
	ssize_t bytes;

	while ((bytes = recv(KT_CONTROL_FD, &control, sizeof(control), MSG_DONTWAIT)) > 0)
		kt_opener_control(&options, shared, &control);
	if (!bytes)
		leave(0);
}

static void read_fetch(void)
{
	struct kt_fetch fetch;

	if (recv(fetch_fd, &fetch, sizeof(fetch), MSG_DONTWAIT) != sizeof(fetch)) {
		parser_failed();
		return;
	}
	/* The object was announced before the request that needs it. */
	read_controls();
	fetch.build_id[sizeof(fetch.build_id) - 1] = '\0';
	fetch.link[sizeof(fetch.link) - 1] = '\0';
	kt_opener_fetch(&options, &fetch, fetch_fd);
}

/* Any process of the user that it runs as can stop it. */
static bool parser_is_stuck(void)
{
	int64_t since_ns = shared->busy_since_ns;
	siginfo_t stopped = { 0 };

	waitid(P_PID, parser, &stopped, WSTOPPED | WNOHANG);
	return stopped.si_pid || (since_ns && since_ns < kt_monotonic_ns() - options.timeout_ns);
}

static _Noreturn void supervise(void)
{
	for (;;) {
		int64_t tick_ns = parser ? options.timeout_ns / 4 : RESTART_INTERVAL_NS;
		struct pollfd fds[] = { { KT_CONTROL_FD, POLLIN }, { fetch_fd, POLLIN } };

		poll(fds, ARRAY_SIZE(fds), MIN(tick_ns / NS_PER_MS + 1, INT_MAX));
		if (fds[0].revents)
			read_controls();
		if (fds[1].revents)
			read_fetch();
		if (parser && parser_is_stuck())
			parser_failed();
		reap();
		if (!parser && unreaped < MAX_UNREAPED &&
		    kt_monotonic_ns() - started_ns >= RESTART_INTERVAL_NS)
			start_parser();
	}
}

int main(int argc, char **argv)
{
	struct rlimit files;

	if (argc != 2 || strcmp(argv[1], KT_PROTOCOL) != 0) {
		fputs("kutap-symbols is run by libkutap, and must be of the same release\n",
		      stderr);
		return 2;
	}
	kt_close_all_but(KT_CONTROL_FD, KT_WORK_FD);
	/* So that what a library prints goes to no file or socket of ours. */
	for (int fd = 0; fd < KT_CONTROL_FD; fd++)
		if (open("/", O_PATH) != fd)
			return 1;
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	/* A request then preempts nobody, and several are answered in one turn. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	/* Its memory has other programs' stacks. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED || recv(KT_CONTROL_FD, &options, sizeof(options), 0) <= 0)
		return 1;
	start_parser();
	supervise();
}

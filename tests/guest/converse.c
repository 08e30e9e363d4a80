// SPDX-License-Identifier: MIT
/*
 * converse [ADDRESS NAME SERVER CLIENT]...
 *
 * Plays each pair of scripts in turn: a server with that name, and its client. An address is a port
 * on loopback, "[port]" for IPv6, or else an abstract Unix socket. A script's words are:
 *
 *	N	sleep N ms
 *	a, c	accept, connect
 *	r, w	read a byte or the end, write a byte
 *	x, q	close, exit without closing
 *	s, k	stop this process, let the server continue
 *	pN, bN	spin for N ms of CPU time, sleep uninterruptibly for N ms
 *	h	take a real-time priority
 *	l, u	lock and unlock a file that both have open
 *	e	wait 300 ms each in poll, epoll, futex, a read and for a child
 *	fN	open N connections to listeners of its own, which never accept, and write to each
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define IDLE_MS 300
#define FLOOD_BACKLOG 1000
#define LOCK_PATH "/tmp/converse.lock"

union address {
	struct sockaddr any;
	struct sockaddr_in tcp4;
	struct sockaddr_in6 tcp6;
	struct sockaddr_un local;
};

struct stage {
	union address address;
	pid_t server;
	int listener;
	int fd;
	int lock;
};

static long check(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		_exit(EXIT_FAILURE);
	}
	return result;
}

static union address address_of(const char *text)
{
	uint16_t port = htons(strtol(text + (*text == '['), NULL, 10));
	union address address = { .local = { AF_UNIX } };

	if (*text == '[')
		address.tcp6 = (struct sockaddr_in6){ AF_INET6, port, 0, in6addr_loopback };
	else if (port)
		address.tcp4 = (struct sockaddr_in){ AF_INET, port, { htonl(INADDR_LOOPBACK) } };
	else
		snprintf(address.local.sun_path + 1, sizeof(address.local.sun_path) - 1, "%s",
			 text);
	return address;
}

static int listen_at(const union address *address)
{
	int fd = (int)check(socket(address->any.sa_family, SOCK_STREAM, 0), "socket");

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	check(bind(fd, &address->any, sizeof(address->local)), "bind");
	check(listen(fd, FLOOD_BACKLOG), "listen");
	return fd;
}

static int connect_to(const union address *address)
{
	int fd = (int)check(socket(address->any.sa_family, SOCK_STREAM, 0), "socket");

	check(connect(fd, &address->any, sizeof(address->local)), "connect");
	return fd;
}

static void spin(long ms)
{
	clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static int nap(void *ms)
{
	return usleep(*(long *)ms * 1000);
}

/* The parent of a vfork waits uninterruptibly. */
static void block(long ms)
{
	static char stack[65536] __attribute__((aligned(16)));

	check(clone(nap, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, &ms), "clone");
	wait(NULL);
}

static void idle(void)
{
	struct timespec timeout = { 0, IDLE_MS * 1000000L };
	int ends[2], word = 0;

	poll(NULL, 0, IDLE_MS);
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, IDLE_MS);
	syscall(SYS_futex, &word, FUTEX_WAIT, 0, &timeout);
	check(pipe(ends), "pipe");
	if (!fork())
		_exit(nanosleep(&timeout, NULL) || close(ends[1]) || nanosleep(&timeout, NULL));
	close(ends[1]);
	check(read(ends[0], &word, 1), "read");
	wait(NULL);
}

static void flood(long count)
{
	union address address;

	check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 2 * count, 2 * count }), "setrlimit");
	for (long i = 0; i < count; i++) {
		if (i % FLOOD_BACKLOG == 0) {
			char name[32];

			snprintf(name, sizeof(name), "flood%ld", i);
			address = address_of(name);
			listen_at(&address);
		}
		check(write(connect_to(&address), "", 1), "write");
	}
}

static long act(struct stage *stage, const char *word)
{
	long number = strtol(word + 1, NULL, 10);
	char byte = 0;

	switch (*word) {
	case 'a':
		return stage->fd = accept(stage->listener, NULL, NULL);
	case 'c':
		return stage->fd = connect_to(&stage->address);
	case 'r':
		return read(stage->fd, &byte, 1);
	case 'w':
		/* The peer may have gone. */
		send(stage->fd, &byte, 1, MSG_NOSIGNAL);
		return 0;
	case 'x':
		return close(stage->fd);
	case 'q':
		_exit(EXIT_SUCCESS);
	case 's':
		return raise(SIGSTOP);
	case 'k':
		return kill(stage->server, SIGCONT);
	case 'h':
		return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
	case 'l':
	case 'u':
		return flock(stage->lock, *word == 'l' ? LOCK_EX : LOCK_UN);
	case 'p':
		spin(number);
		return 0;
	case 'b':
		block(number);
		return 0;
	case 'e':
		idle();
		return 0;
	case 'f':
		flood(number);
		return 0;
	default:
		return usleep(strtol(word, NULL, 10) * 1000);
	}
}

static pid_t play(struct stage *stage, const char *name, char *script)
{
	pid_t child = (pid_t)check(fork(), "fork");

	if (child)
		return child;
	stage->lock = (int)check(open(LOCK_PATH, O_RDONLY | O_CREAT, 0666), "open");
	prctl(PR_SET_NAME, name);
	for (const char *word; (word = strtok_r(script, " ", &script));)
		check(act(stage, word), word);
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	int failures = 0;

	for (char **words = argv + 1; words + 3 < argv + argc; words += 4) {
		struct stage stage = { address_of(words[0]) };

		stage.listener = listen_at(&stage.address);
		stage.server = play(&stage, words[1], words[2]);
		close(stage.listener);
		play(&stage, "client", words[3]);
		for (int status; wait(&status) > 0;)
			failures += status != 0;
		/* So that the recorder takes one firing before the next. */
		usleep(800000);
	}
	return failures != 0;
}

// SPDX-License-Identifier: MIT
/*
 * talk all RECORDER...: uses sockets and files in many ways while that command records. The command
 * must print a line once it records, and end when it reads one. Prints what the trace should hold:
 *
 *	step LOCAL PEER STEP BYTES	where a Unix socket's two addresses are its path and its side
 *	unseen LOCAL PEER BYTES		for a read that has no step
 *	asleep TID KIND NAME		for a thread that is left in a call
 *
 * talk light RECORDER...: the same, for a recorder with the hook transfer in place of syscall.
 *
 * talk sizes COUNT: sends 1, 2, ... bytes on one connection, and prints its addresses.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "streams.h"

#define NAME_BYTES 128
#define PAUSE_US 20000

struct end {
	int fd;
	bool is_tcp;
	char local[NAME_BYTES];
	char peer[NAME_BYTES];
};

struct link {
	struct end client;
	struct end server;
};

struct sleeper {
	pthread_t thread;
	void (*call)(int fd);
	int fd;
	_Atomic pid_t tid;
};

static char buffer[65536];
static bool is_light;

static void format_address(int fd, bool of_peer, char text[NAME_BYTES])
{
	union address address = { 0 };
	socklen_t bytes = sizeof(address);
	char host[INET6_ADDRSTRLEN];

	CHECK((of_peer ? getpeername : getsockname)(fd, &address.any, &bytes) == 0);
	if (address.any.sa_family == AF_UNIX)
		snprintf(text, NAME_BYTES, "%c%s", address.un.sun_path[0] ?: '@',
			 address.un.sun_path + 1);
	else if (address.any.sa_family == AF_INET || IN6_IS_ADDR_V4MAPPED(&address.in6.sin6_addr))
		snprintf(text, NAME_BYTES, "127.0.0.1:%u", ntohs(address.in.sin_port));
	else
		snprintf(text, NAME_BYTES, "[%s]:%u",
			 inet_ntop(AF_INET6, &address.in6.sin6_addr, host, sizeof(host)),
			 ntohs(address.in6.sin6_port));
}

static struct link make_link(enum stream_kind kind, int backlog)
{
	struct link link = { { .is_tcp = kind < UNIX_PATH, .peer = "connected" },
			     { .is_tcp = kind < UNIX_PATH, .peer = "accepted" } };

	connect_stream(kind, backlog, &link.client.fd, &link.server.fd);
	format_address(link.server.fd, false, link.server.local);
	format_address(link.client.fd, !link.client.is_tcp, link.client.local);
	if (link.client.is_tcp) {
		format_address(link.server.fd, true, link.server.peer);
		format_address(link.client.fd, true, link.client.peer);
	}
	return link;
}

static void expect(const struct end *end, const char *step, long bytes)
{
	printf("step %s %s %s %ld\n", end->local, end->peer, step, bytes);
}

/* A step that only the system call shows. */
static void expect_call(const struct end *end, const char *step)
{
	if (!is_light)
		expect(end, step, 0);
}

/* TCP's own states show this step, but a Unix socket has only the system call. */
static void expect_end(const struct end *end, const char *step)
{
	if (end->is_tcp || !is_light)
		expect(end, step, 0);
}

static void expect_write(const struct end *end, long bytes)
{
	expect(end, "write", is_light ? bytes : 0);
}

/* TCP may hand a segment to a thread of its own, which is waited for. */
static void await_data(const struct end *end)
{
	CHECK(recv(end->fd, buffer, 1, MSG_PEEK) >= 0);
}

static void wrote(const struct end *from, const struct end *to, long result)
{
	CHECK(result > 0);
	expect_write(from, result);
	if (to->is_tcp)
		expect(to, "arrive", result);
	await_data(to);
}

static void took(const struct end *end, long result)
{
	CHECK(result > 0);
	expect(end, "read", result);
}

static struct link open_link(enum stream_kind kind)
{
	struct link link = make_link(kind, 8);

	expect_call(&link.client, "connect");
	if (link.server.is_tcp)
		expect(&link.server, "establish", 0);
	expect_call(&link.server, "accept");
	return link;
}

/* The request's last bytes come with its end, and the reply is read after TCP has closed. */
static void close_link(struct link *link)
{
	struct end *client = &link->client, *server = &link->server;

	wrote(client, server, write(client->fd, buffer, 9));
	CHECK(shutdown(client->fd, SHUT_WR) == 0);
	expect_end(client, "shutdown");
	usleep(PAUSE_US);
	if (server->is_tcp)
		expect(server, "hangup", 0);
	took(server, read(server->fd, buffer, 99));
	CHECK(read(server->fd, buffer, 99) == 0);
	if (!server->is_tcp)
		expect(server, "hangup", 0);
	CHECK(write(server->fd, buffer, 2) == 2 && close(server->fd) == 0);
	expect_write(server, 2);
	expect_end(server, "close");
	usleep(PAUSE_US);
	if (client->is_tcp)
		expect(client, "hangup", 0);
	took(client, read(client->fd, buffer, 99));
	close(client->fd);
	expect_end(client, "close");
}

static void replace(struct end *end, int fd)
{
	CHECK(fd >= 0 && close(end->fd) == 0);
	end->fd = fd;
}

static int pass_on(int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int channel[2];

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, channel) == 0);
	CHECK(sendmsg(channel[0], &message, 0) == 1 && recvmsg(channel[1], &message, 0) == 1);
	close(channel[0]);
	close(channel[1]);
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

#ifdef __x86_64__
static long call_32(long number, long a, long b, long c, long d)
{
	asm volatile("int $0x80"
		     : "+a"(number)
		     : "b"(a), "c"(b), "d"(c), "S"(d), "D"(0)
		     : "memory", "r8", "r9", "r10", "r11");
	return (int)number;
}

static void converse_in_32_bits(struct end *client, struct end *server)
{
	enum {
		READ = 3,
		WRITE = 4,
		SOCKETCALL = 102,
		RECVFROM = 371,
		SYS_SEND = 9,
		SYS_RECV = 10
	};
	uint32_t *low = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	long arguments = (long)low, data = arguments + 64;

	wrote(client, server, call_32(WRITE, client->fd, data, 21, 0));
	CHECK(call_32(RECVFROM, server->fd, data, 99, MSG_PEEK) == 21);
	took(server, call_32(READ, server->fd, data, 99, 0));
	memcpy(low, (uint32_t[]){ server->fd, data, 22, 0 }, 16);
	wrote(server, client, call_32(SOCKETCALL, SYS_SEND, arguments, 0, 0));
	memcpy(low, (uint32_t[]){ client->fd, data, 99, MSG_PEEK }, 16);
	CHECK(call_32(SOCKETCALL, SYS_RECV, arguments, 0, 0) == 22);
	low[3] = 0;
	took(client, call_32(SOCKETCALL, SYS_RECV, arguments, 0, 0));
	munmap(low, 4096);
}
#else
#define converse_in_32_bits(client, server)
#endif

static void converse(struct link *link, int file)
{
	struct end *client = &link->client, *server = &link->server;
	struct iovec vector = { buffer, 7 };
	struct mmsghdr messages[] = { { { .msg_iov = &vector, .msg_iovlen = 1 } },
				      { { .msg_iov = &vector, .msg_iovlen = 1 } } };
	struct msghdr *message = &messages[0].msg_hdr;
	int steps = is_light ? 2 : 1; /* for those two messages */
	int through[2];

	wrote(client, server, send(client->fd, buffer, 10, 0));
	CHECK(recvmsg(server->fd, message, MSG_PEEK) == 7 && read(server->fd, buffer, 0) == 0);
	took(server, read(server->fd, buffer, 3));
	took(server, recvmsg(server->fd, message, 0));
	CHECK(recv(server->fd, buffer, 1, MSG_DONTWAIT) < 0);
	wrote(server, client, sendfile(server->fd, file, &(off_t){ 0 }, 3000));
	took(client, recv(client->fd, buffer, sizeof(buffer), 0));

	replace(client, dup(client->fd));
	replace(server, pass_on(server->fd));
	wrote(client, server, writev(client->fd, &vector, 1));
	CHECK(pipe(through) == 0);
	CHECK(splice(server->fd, NULL, through[1], NULL, 99, 0) == 7);
	if (is_light)
		printf("unseen %s %s 7\n", server->local, server->peer);
	else
		took(server, 7);
	wrote(server, client, splice(through[0], NULL, server->fd, NULL, 7, 0));
	took(client, readv(client->fd, &vector, 1));
	close(through[0]);
	close(through[1]);

	CHECK(sendmmsg(client->fd, messages, 2, 0) == 2);
	for (int i = 0; i < steps; i++)
		expect(client, "write", 14 / steps);
	if (server->is_tcp)
		expect(server, "arrive", 7);
	usleep(PAUSE_US);
	CHECK(recvmmsg(server->fd, messages, 2, 0, NULL) == 2);
	for (int i = 0; i < steps; i++)
		took(server, 14 / steps);
	converse_in_32_bits(client, server);
}

/* These are no streams, so they have no steps. */
static void send_datagrams(void)
{
	union address address = { .in = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } } };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t bytes = sizeof(address.in);

	CHECK(bind(fd, &address.any, bytes) == 0 && getsockname(fd, &address.any, &bytes) == 0);
	CHECK(connect(fd, &address.any, bytes) == 0);
	CHECK(send(fd, buffer, 11, 0) == 11 && recv(fd, buffer, 99, 0) == 11 && close(fd) == 0);
}

static void read_once(int fd)
{
	CHECK(read(fd, buffer, 99) > 0);
}

static void lock(int fd)
{
	CHECK(flock(fd, LOCK_EX) == 0);
}

static void *run_sleeper(void *argument)
{
	struct sleeper *sleeper = argument;

	sleeper->tid = syscall(SYS_gettid);
	sleeper->call(sleeper->fd);
	return NULL;
}

/* Returns once the thread sleeps in a call on the descriptor. */
static struct sleeper *start_sleeper(void (*call)(int fd), int fd)
{
	struct sleeper *sleeper = malloc(sizeof(*sleeper));
	char path[64], text[64] = "";

	CHECK(sleeper);
	*sleeper = (struct sleeper){ .call = call, .fd = fd };
	CHECK(pthread_create(&sleeper->thread, NULL, run_sleeper, sleeper) == 0);
	while (!strchr(text, ' ') || strtol(strchr(text, ' '), NULL, 16) != fd) {
		int status;

		usleep(PAUSE_US);
		snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", sleeper->tid);
		status = open(path, O_RDONLY);
		if (status >= 0 && read(status, text, sizeof(text) - 1) >= 0)
			close(status);
	}
	return sleeper;
}

static void wake(struct sleeper *sleeper, struct link *link)
{
	CHECK(write(link->client.fd, buffer, 5) == 5 && pthread_join(sleeper->thread, NULL) == 0);
	expect_write(&link->client, 5);
	expect(&link->server, "arrive", 5);
}

/* The other socket may not be said to have been read. Only the hook transfer knows which was. */
static void replace_under(struct sleeper *sleeper, struct link *link, int other)
{
	CHECK(dup2(other, link->server.fd) >= 0);
	wake(sleeper, link);
	if (is_light) {
		took(&link->server, 5);
		printf("overtaken %s %s\n", link->client.local, link->client.peer);
	}
	expect(&link->server, "close", 0);
	expect(&link->client, "hangup", 0);
}

static int create(const char *path)
{
	int fd = open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);

	CHECK(fd >= 0);
	return fd;
}

/* The test knows these names. One descriptor is each of them in turn. */
static void sync_files(void)
{
	char name[201] = "";
	int fd = create("plain");

	CHECK(fsync(fd) == 0 && rename("plain", "renamed") == 0 && fsync(fd) == 0);
	CHECK(unlink("renamed") == 0 && fsync(fd) == 0 && close(fd) == 0);
	CHECK(create("new\nline\xff") == fd && fsync(fd) == 0 && close(fd) == 0);
	memset(name, 'x', sizeof(name) - 1);
	CHECK(mkdir(name, 0700) == 0 && chdir(name) == 0);
	CHECK(create(name) == fd && fsync(fd) == 0 && close(fd) == 0 && chdir("..") == 0);
	CHECK(eventfd(0, 0) == fd && fsync(fd) < 0 && close(fd) == 0);
}

static void leave_sleepers(const char *folder, const struct link *link)
{
	int through[2];
	struct stat status;

	lock(create("locked"));
	printf("asleep %d file %s/locked\n", start_sleeper(lock, create("locked"))->tid, folder);
	CHECK(pipe2(through, O_CLOEXEC) == 0 && fstat(through[0], &status) == 0);
	printf("asleep %d pipe %lu\n", start_sleeper(read_once, through[0])->tid, status.st_ino);
	printf("asleep %d socket %s <- %s\n", start_sleeper(read_once, link->server.fd)->tid,
	       link->server.local, link->server.peer);
}

static pid_t start_recorder(char **command, int *control)
{
	int in[2], out[2];
	pid_t child;

	CHECK(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0);
	child = fork();
	if (!child) {
		dup2(in[0], STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		execvp(command[0], command);
		_exit(EXIT_FAILURE);
	}
	CHECK(close(out[1]) == 0 && read(out[0], buffer, 1) == 1);
	*control = in[1];
	return child;
}

static void talk_in_all_ways(char **command)
{
	struct link old[STREAM_KINDS], early = make_link(TCP4, 8), lost = make_link(TCP4, 8);
	struct link no_backlog = make_link(TCP4, 0), idle = make_link(TCP6, 8), link;
	struct sleeper *early_reader = start_sleeper(read_once, early.server.fd);
	struct sleeper *lost_reader = start_sleeper(read_once, lost.server.fd);
	char folder[] = "/tmp/talk-XXXXXX";
	int file = memfd_create("reply", MFD_CLOEXEC), control, status;
	pid_t recorder;

	for (int kind = 0; kind < STREAM_KINDS; kind++)
		old[kind] = make_link(kind, 8);
	CHECK(write(file, buffer, 3000) == 3000);
	recorder = start_recorder(command, &control);
	CHECK(mkdtemp(folder) && chdir(folder) == 0);

	/* While there are other threads, the table of descriptors is shared. */
	for (int kind = 0; kind < STREAM_KINDS; kind++) {
		converse(&old[kind], file);
		close_link(&old[kind]);
	}
	wake(early_reader, &early);
	took(&early.server, 5);
	replace_under(lost_reader, &lost, early.server.fd);
	for (int kind = 0; kind < STREAM_KINDS; kind++) {
		link = open_link(kind);
		converse(&link, file);
		close_link(&link);
	}
	link = open_link(TCP4);
	replace_under(start_sleeper(read_once, link.server.fd), &link, early.server.fd);
	converse(&no_backlog, file);
	printf("no_backlog %s\n", no_backlog.server.local);

	send_datagrams();
	sync_files();
	leave_sleepers(folder, &idle);
	CHECK(write(control, "\n", 1) == 1 && waitpid(recorder, &status, 0) == recorder && !status);
	printf("folder %s\npid %d\n", folder, getpid());
}

static void send_sizes(int count)
{
	struct link link = make_link(TCP4, 8);
	cpu_set_t cpus = { 0 };

	CPU_SET(0, &cpus);
	CHECK(count <= (int)sizeof(buffer) && sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	for (int size = 1; size <= count; size++)
		CHECK(write(link.client.fd, buffer, size) == size &&
		      recv(link.server.fd, buffer, size, MSG_WAITALL) == size);
	printf("%s %s\n", link.server.local, link.server.peer);
}

int main(int count, char **words)
{
	CHECK(count >= 3);
	is_light = !strcmp(words[1], "light");
	if (!strcmp(words[1], "sizes"))
		send_sizes(strtol(words[2], NULL, 10));
	else
		talk_in_all_ways(words + 2);
	return 0;
}

// SPDX-License-Identifier: MIT
/*
 * churn SEED: until it is killed, threads use a few descriptors while others replace and close them,
 * rename and delete their files, and processes die in the middle of requests. Calls may fail.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "streams.h"

#define FOLDER "/tmp/churn"
#define FIRST_FD 100
#define FD_COUNT 8
#define DEPTH 20
#define NAMES 4

static int deep_folder;

static int random_fd(void)
{
	return FIRST_FD + random_below(FD_COUNT);
}

static const char *random_name(char name[256])
{
	static const char fillings[NAMES] = { '\n', '\xff', '\\', 'x' };
	size_t length = random_below(2) ? 255 : 3;

	memset(name, fillings[random_below(NAMES)], length);
	name[length] = '\0';
	return name;
}

static enum stream_kind random_kind(void)
{
	enum stream_kind kind = random_below(STREAM_KINDS);

	return kind < UNIX_PATH && access("/proc/net/tcp6", F_OK) ? TCP4 : kind;
}

static int random_folder(void)
{
	return random_below(2) ? deep_folder : AT_FDCWD;
}

/* Blocking calls end soon, since a thread that waits on a closed socket tests nothing more. */
static void install(int fd)
{
	const struct timeval timeout = { .tv_usec = 5000 };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	dup2(fd, random_fd());
	close(fd);
}

static void *use(void *unused)
{
	char data[512] = "";

	for (;;) {
		int fd = random_fd();
		long ignored;

		switch (random_below(16)) {
		case 0:
			ignored = sendfile(fd, random_fd(), &(off_t){ 0 }, sizeof(data));
			break;
		case 1:
			ignored = splice(fd, NULL, random_fd(), NULL, 99, SPLICE_F_NONBLOCK);
			break;
		case 2:
		case 3:
			ignored = fsync(fd);
			break;
		case 4:
			ignored = random_below(4) ? accept(fd, NULL, NULL)
						  : shutdown(fd, random_below(3));
			break;
		case 5:
			ignored = connect(
				fd, &(struct sockaddr){ random_below(8) ? AF_MAX : AF_UNSPEC },
				sizeof(struct sockaddr));
			break;
		default:
			ignored = random_below(2) ? read(fd, data, sizeof(data))
						  : write(fd, data, 99);
		}
		(void)ignored;
	}
	return NULL;
}

static void replace_some(void)
{
	char name[256], other[256];
	int ends[2];

	switch (random_below(8)) {
	case 0:
		close(random_fd());
		return;
	case 1:
		return install(eventfd(1, EFD_NONBLOCK));
	case 2:
		install(openat(random_folder(), random_name(name), O_CREAT | O_RDWR | O_TRUNC,
			       0600));
		renameat(random_folder(), name, random_folder(), random_name(other));
		unlinkat(random_folder(), random_name(name), 0);
		return;
	case 3:
		CHECK(random_below(2) ? pipe2(ends, O_NONBLOCK) == 0
				      : socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
		break;
	default:
		connect_stream(random_kind(), -1, &ends[0], &ends[1]);
	}
	install(ends[0]);
	install(ends[1]);
}

static void *rename_files(void *unused)
{
	char from[256], to[256];

	for (;;) {
		renameat(random_folder(), random_name(from), random_folder(), random_name(to));
		usleep(1000);
	}
	return NULL;
}

static void run_process(void)
{
	void *(*const jobs[])(void *) = { use, use, rename_files };
	pthread_t thread;

	for (size_t i = 0; i < COUNT_OF(jobs); i++)
		CHECK(pthread_create(&thread, NULL, jobs[i], NULL) == 0);
	for (int left = random_below(200); left; left--) {
		replace_some();
		usleep(random_below(1000));
	}
	/* The other threads die wherever they are. */
	_exit(0);
}

int main(int count, char **words)
{
	char name[256] = "";

	require_guest();
	CHECK(count == 2);
	srand48(strtol(words[1], NULL, 0));
	signal(SIGPIPE, SIG_IGN);
	mkdir(FOLDER, 0700);
	CHECK(chdir(FOLDER) == 0);
	memset(name, 'd', sizeof(name) - 1);
	for (int i = 0; i < DEPTH; i++) {
		mkdir(name, 0700);
		CHECK(chdir(name) == 0);
	}
	deep_folder = open(".", O_RDONLY);
	CHECK(deep_folder >= 0 && chdir(FOLDER) == 0);
	for (;;) {
		long seed = lrand48();
		int status;

		if (!fork()) {
			srand48(seed);
			run_process();
		}
		CHECK(wait(&status) > 0 && status == 0);
	}
}

// SPDX-License-Identifier: MIT
#include "service.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../output.h"
#include "record.h"

#define BACKLOG 64
/* Whoever is removing the folder, or making it again, gets this long to finish. */
#define REBIND_DELAY_S 1
#define REBIND_RETRY_S 10

void answer_text(struct answer *answer, const char *key, const char *text)
{
	size_t room = sizeof(answer->text) - answer->bytes;
	size_t bytes = snprintf(answer->text + answer->bytes, room, "%s=%s", key, text) + 1;

	if (bytes <= room)
		answer->bytes += bytes;
}

void answer_number(struct answer *answer, const char *key, uint64_t number)
{
	answer_text(answer, key, PHRASE("%" PRIu64, number));
}

void service_init(struct service *service)
{
	const char *manager = getenv("NOTIFY_SOCKET");

	*service = (struct service){ .address = { AF_UNIX }, .manager = { AF_UNIX } };
	for (size_t i = 0; i < SERVICE_FDS; i++)
		service->fds[i] = -1;
	if (manager)
		snprintf(service->manager.sun_path, sizeof(service->manager.sun_path), "%s",
			 manager);
}

static int open_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Recorders that were killed leave their sockets behind. */
static void remove_dead_sockets(void)
{
	glob_t found = { 0 };

	glob(SERVICE_FOLDER "/*" SOCKET_SUFFIX, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct sockaddr_un address = { AF_UNIX };
		int fd = open_socket();
		struct stat status;

		snprintf(address.sun_path, sizeof(address.sun_path), "%s", found.gl_pathv[i]);
		if (fd < 0)
			break;
		if (!lstat(address.sun_path, &status) && S_ISSOCK(status.st_mode) &&
		    connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
		    errno == ECONNREFUSED)
			unlink(address.sun_path);
		close(fd);
	}
	globfree(&found);
}

static int rename_socket(struct service *service, const char *draft, const char *name)
{
	char *path = service->address.sun_path;

	snprintf(path, sizeof(service->address.sun_path), SERVICE_FOLDER "/%s", name);
	return renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE);
}

/* Containers that share the folder may have the same pids, but not the same `unique` names. */
static int publish_socket(struct service *service, const char *draft, const char *unique)
{
	if (service->manager.sun_path[0] && !rename_socket(service, draft, SERVICE_SOCKET))
		return 0;
	if (!rename_socket(service, draft, PHRASE("%d" SOCKET_SUFFIX, getpid())))
		return 0;
	return rename_socket(service, draft, PHRASE("%s" SOCKET_SUFFIX, unique));
}

/* A socket gets its name only once it listens, or another recorder could remove it as dead. */
static int listen_on_socket(struct service *service, int fd)
{
	struct sockaddr_un draft = { AF_UNIX };
	struct stat namespace = { 0 };
	char unique[40];
	int error;

	stat("/proc/self/ns/pid", &namespace);
	snprintf(unique, sizeof(unique), "%d-%" PRIu64, getpid(), (uint64_t) namespace.st_ino);
	snprintf(draft.sun_path, sizeof(draft.sun_path), SERVICE_FOLDER "/.%s", unique);
	unlink(draft.sun_path);
	if (!bind(fd, (struct sockaddr *)&draft, sizeof(draft)) && !listen(fd, BACKLOG) &&
	    !lchown(draft.sun_path, invoking_user(), service->group) &&
	    !lstat(draft.sun_path, &service->socket_status) &&
	    !publish_socket(service, draft.sun_path, unique))
		return 0;
	error = errno;
	unlink(draft.sun_path);
	return error;
}

static void close_fd(struct service *service, size_t index)
{
	if (service->fds[index] >= 0)
		close(service->fds[index]);
	service->fds[index] = -1;
}

static bool socket_is_in_place(const struct service *service)
{
	struct stat status;

	return service->fds[SERVICE_LISTENER] >= 0 && !lstat(service->address.sun_path, &status) &&
	       kt_same_file(&status, &service->socket_status);
}

static void stop_listening(struct service *service)
{
	if (socket_is_in_place(service))
		unlink(service->address.sun_path);
	close_fd(service, SERVICE_LISTENER);
}

static bool start_listening(struct service *service)
{
	mode_t old_mask = umask(0022);
	int fd = service->fds[SERVICE_LISTENER] = open_socket();
	int error = fd < 0 ? errno : 0;

	mkdir(SERVICE_FOLDER, 0755);
	remove_dead_sockets();
	inotify_add_watch(service->fds[SERVICE_INOTIFY], SERVICE_FOLDER,
			  IN_DELETE | IN_MOVE | IN_MOVE_SELF);
	umask(service->group == NO_GROUP ? 0177 : 0117);
	error = error ?: listen_on_socket(service, fd);
	umask(old_mask);
	if (!error) {
		service->has_warned = false;
		return true;
	}
	if (!service->has_warned)
		warning("'kutap status' and 'kutap snapshot' will not find this recorder: %s: %s",
			SERVICE_FOLDER, strerror(error));
	service->has_warned = true;
	stop_listening(service);
	return false;
}

static void notify_ready(const struct service *service)
{
	struct sockaddr_un address = service->manager;
	size_t bytes = offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path);
	int fd = address.sun_path[0] ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

	if (fd < 0)
		return;
	if (address.sun_path[0] == '@')
		address.sun_path[0] = '\0';
	sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address, bytes);
	close(fd);
}

void service_listen(struct service *service, gid_t group)
{
	service->group = group;
	service->fds[SERVICE_INOTIFY] = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	service->fds[SERVICE_TIMER] = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	start_listening(service);
	notify_ready(service);
}

static void check_socket_after(const struct service *service, time_t delay_s)
{
	timerfd_settime(service->fds[SERVICE_TIMER], 0,
			&(struct itimerspec){ .it_value.tv_sec = delay_s }, NULL);
}

static void rebind_if_removed(struct service *service, const struct pollfd watched[SERVICE_FDS])
{
	char events[4096];

	if (watched[SERVICE_INOTIFY].revents &&
	    read(service->fds[SERVICE_INOTIFY], events, sizeof(events)) > 0 &&
	    !socket_is_in_place(service))
		check_socket_after(service, REBIND_DELAY_S);
	if (!watched[SERVICE_TIMER].revents ||
	    read(service->fds[SERVICE_TIMER], events, sizeof(events)) <= 0 ||
	    socket_is_in_place(service))
		return;
	stop_listening(service);
	if (!start_listening(service))
		check_socket_after(service, REBIND_RETRY_S);
}

void service_close(struct service *service)
{
	stop_listening(service);
	for (size_t i = 0; i < SERVICE_FDS; i++)
		close_fd(service, i);
}

void service_watch(const struct service *service, struct pollfd watched[SERVICE_FDS])
{
	for (size_t i = 0; i < SERVICE_FDS; i++)
		watched[i] = (struct pollfd){ service->fds[i], POLLIN };
}

/* When all slots hold clients that have sent no request, those are dropped in turn. */
static void accept_client(struct service *service)
{
	int fd = accept4(service->fds[SERVICE_LISTENER], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	size_t place = SERVICE_FIRST_CLIENT;

	if (fd < 0)
		return;
	while (place < SERVICE_FDS && service->fds[place] >= 0)
		place++;
	if (place == SERVICE_FDS) {
		place = SERVICE_FIRST_CLIENT +
			service->dropped_clients++ % (SERVICE_FDS - SERVICE_FIRST_CLIENT);
		close(service->fds[place]);
	}
	service->fds[place] = fd;
}

int service_next(struct service *service, const struct pollfd watched[SERVICE_FDS],
		 char request[REQUEST_BYTES])
{
	for (size_t i = SERVICE_FIRST_CLIENT; i < SERVICE_FDS; i++) {
		int fd = service->fds[i];
		ssize_t bytes;

		if (!watched[i].revents)
			continue;
		service->fds[i] = -1;
		bytes = recv(fd, request, REQUEST_BYTES - 1, 0);
		if (bytes > 0) {
			request[bytes] = '\0';
			return fd;
		}
		close(fd);
	}
	if (watched[SERVICE_LISTENER].revents)
		accept_client(service);
	rebind_if_removed(service, watched);
	return -1;
}

void service_answer(int fd, const struct answer *answer)
{
	send(fd, answer->text, answer->bytes, MSG_NOSIGNAL);
	close(fd);
}

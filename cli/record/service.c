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
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../message.h"
#include "../output.h"
#include "folder.h"

#define BACKLOG 64

void answer_text(struct answer *answer, const char *key, const char *text)
{
	size_t room = sizeof(answer->text) - answer->bytes;
	size_t bytes = snprintf(answer->text + answer->bytes, room, "%s=%s", key, text) + 1;

	if (bytes <= room)
		answer->bytes += bytes;
}

void answer_number(struct answer *answer, const char *key, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	answer_text(answer, key, text);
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

/* Those of recorders that were killed. */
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

static int bind_socket(struct service *service, int fd)
{
	struct sockaddr_un *address = &service->address;

	strcpy(address->sun_path, SERVICE_FOLDER "/" SERVICE_SOCKET);
	if (service->manager.sun_path[0] && !bind(fd, (struct sockaddr *)address, sizeof(*address)))
		return 0;
	snprintf(address->sun_path, sizeof(address->sun_path), SERVICE_FOLDER "/%d" SOCKET_SUFFIX,
		 getpid());
	return bind(fd, (struct sockaddr *)address, sizeof(*address));
}

void service_listen(struct service *service, gid_t group)
{
	const char *path = service->address.sun_path;
	mode_t old_mask = umask(0022);
	int fd = open_socket();

	mkdir(SERVICE_FOLDER, 0755);
	remove_dead_sockets();
	umask(group == NO_GROUP ? 0177 : 0117);
	if (fd >= 0 && !bind_socket(service, fd))
		service->fds[0] = fd;
	umask(old_mask);
	if (service->fds[0] >= 0 && !listen(fd, BACKLOG) && !lchown(path, invoking_user(), group))
		return;
	warning("'kutap status' and 'kutap snapshot' will not find this recorder: %s: %s", path,
		strerror(errno));
	if (service->fds[0] < 0 && fd >= 0)
		close(fd);
	service_close(service);
}

void service_say_ready(const struct service *service)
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

void service_close(struct service *service)
{
	if (service->fds[0] >= 0)
		unlink(service->address.sun_path);
	for (size_t i = 0; i < SERVICE_FDS; i++) {
		if (service->fds[i] >= 0)
			close(service->fds[i]);
		service->fds[i] = -1;
	}
}

void service_watch(const struct service *service, struct pollfd watched[SERVICE_FDS])
{
	for (size_t i = 0; i < SERVICE_FDS; i++)
		watched[i] = (struct pollfd){ service->fds[i], POLLIN };
}

/* Callers who never ask lose their places in turn. */
static void admit(struct service *service)
{
	int fd = accept4(service->fds[0], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	size_t place = 1;

	if (fd < 0)
		return;
	while (place < SERVICE_FDS && service->fds[place] >= 0)
		place++;
	if (place == SERVICE_FDS) {
		place = 1 + service->arrivals++ % (SERVICE_FDS - 1);
		close(service->fds[place]);
	}
	service->fds[place] = fd;
}

int service_next(struct service *service, const struct pollfd watched[SERVICE_FDS],
		 char request[REQUEST_BYTES])
{
	for (size_t i = 1; i < SERVICE_FDS; i++) {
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
	if (watched[0].revents)
		admit(service);
	return -1;
}

void service_answer(int fd, const struct answer *answer)
{
	send(fd, answer->text, answer->bytes, MSG_NOSIGNAL);
	close(fd);
}

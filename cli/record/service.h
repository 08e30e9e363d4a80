/* SPDX-License-Identifier: MIT */
/*
 * How `kutap status` and `kutap snapshot` reach flight recorders. Each listens on a socket in
 * SERVICE_FOLDER, named after its process or else SERVICE_SOCKET. A connection carries one request
 * and one answer, which is a run of KEY=VALUE, each ended by a zero. Unknown keys are skipped.
 */
#ifndef CLI_RECORD_SERVICE_H
#define CLI_RECORD_SERVICE_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/un.h>

#define SERVICE_FOLDER "/run/kutap"
#define SOCKET_SUFFIX ".sock"
#define SERVICE_SOCKET "service" SOCKET_SUFFIX /* of the one that systemd runs */

#define REQUEST_STATUS "status"
#define REQUEST_SNAPSHOT "snapshot"
#define REQUEST_BYTES 32

/* For the recorder's log and for whoever asked. It takes a size. */
#define LEFT_OUT_MESSAGE "memory was short, so %s of the rings were left out of the snapshot"

struct answer {
	char text[32768];
	size_t bytes;
};

/* What does not fit is left out. */
void answer_text(struct answer *answer, const char *key, const char *text);
void answer_number(struct answer *answer, const char *key, uint64_t number);

enum {
	SERVICE_LISTENER,
	SERVICE_INOTIFY, /* says when the socket may have been removed */
	SERVICE_TIMER, /* delays binding it again */
	SERVICE_FIRST_CLIENT, /* of those whose request has yet to come */
	SERVICE_FDS = SERVICE_FIRST_CLIENT + 8,
};

struct service {
	int fds[SERVICE_FDS];
	gid_t group;
	struct stat socket_status;
	bool has_warned;
	size_t dropped_clients;
	struct sockaddr_un address;
	struct sockaddr_un manager; /* systemd's NOTIFY_SOCKET, if any */
};

void service_init(struct service *service);
/*
 * Listens, and tells systemd that the recorder is ready. A failure is only warned of. `group` may
 * ask too. A socket that is removed comes back.
 */
void service_listen(struct service *service, gid_t group);
void service_close(struct service *service);

void service_watch(const struct service *service, struct pollfd watched[SERVICE_FDS]);
/* Returns a descriptor for service_answer(), or -1 if nobody has asked. It never blocks. */
int service_next(struct service *service, const struct pollfd watched[SERVICE_FDS],
		 char request[REQUEST_BYTES]);
void service_answer(int fd, const struct answer *answer);

#endif

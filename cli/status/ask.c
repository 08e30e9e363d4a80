// SPDX-License-Identifier: MIT
#include "ask.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_S 60

int connect_to(const char *path, struct recorder *recorder)
{
	struct timeval timeout = { CONNECT_TIMEOUT_S };
	struct sockaddr_un address = { AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), number;
	struct ucred peer;

	if (fd < 0)
		return errno;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) })) {
		number = errno;
		close(fd);
		return number;
	}
	*recorder = (struct recorder){ fd, peer.pid, strcmp(basename(path), SERVICE_SOCKET) == 0 };
	return 0;
}

static void add(struct recorders *recorders, struct recorder recorder)
{
	struct recorder *place = &recorders->all[recorders->count++];

	if (recorder.is_service) {
		*place = recorders->all[0];
		place = recorders->all;
	}
	*place = recorder;
}

int find_recorders(struct recorders *recorders, struct arguments *arguments)
{
	glob_t found = { 0 };
	int last_errno = 0;
	pid_t pid = 0;

	while (next_option(arguments))
		pid = option_number(arguments, 1, INT32_MAX);
	no_operands(arguments);
	*recorders = (struct recorders){ 0 };
	glob(SERVICE_FOLDER "/*" SOCKET_SUFFIX, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && recorders->count < MAX_RECORDERS; i++) {
		struct recorder recorder = { .fd = -1 };
		int number = connect_to(found.gl_pathv[i], &recorder);

		if (!number && (!pid || recorder.pid == pid))
			add(recorders, recorder);
		else if (!number)
			close(recorder.fd);
		else if (number != ECONNREFUSED && number != ENOENT)
			last_errno = number;
	}
	globfree(&found);
	find_contained_recorders(recorders, pid);
	if (recorders->count)
		return STATUS_OK;
	if (last_errno == EACCES)
		return fail("you may not ask the flight recorder: use sudo, or join its --group, "
			    "which for the service is 'kutap'");
	if (last_errno)
		return fail("cannot reach the flight recorder: %s", strerror(last_errno));
	if (pid)
		return fail("process %d is no flight recorder; 'kutap status' lists them", pid);
	return fail("no flight recorder is running: start one with 'sudo systemctl start kutap' or "
		    "'sudo kutap record --snapshot'%s",
		    geteuid() ? ". Only root finds one in a container" : "");
}

int ask(const struct recorder *recorder, const char *request, int timeout_s, struct answer *answer)
{
	struct timeval timeout = { timeout_s };
	ssize_t bytes = send(recorder->fd, request, strlen(request), MSG_NOSIGNAL);
	const char *error;

	setsockopt(recorder->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (bytes > 0)
		bytes = recv(recorder->fd, answer->text, sizeof(answer->text), 0);
	if (bytes < 0 && errno == EAGAIN)
		return fail("the recorder, process %d, has not answered in %d s: it may be "
			    "suspended, or waiting for its disk",
			    recorder->pid, timeout_s);
	if (bytes <= 0 || answer->text[bytes - 1])
		return fail("the recorder, process %d, hung up without an answer: see its log",
			    recorder->pid);
	answer->bytes = bytes;
	translate_answer(recorder, answer);
	error = answer_get_text(answer, "error", NULL);
	return error ? fail("%s", error) : STATUS_OK;
}

const char *answer_get_text(const struct answer *answer, const char *key, const char *previous)
{
	const char *item = previous ? strchr(previous, '\0') + 1 : answer->text;
	size_t length = strlen(key);

	for (; item < answer->text + answer->bytes; item += strlen(item) + 1)
		if (strncmp(item, key, length) == 0 && item[length] == '=')
			return item + length + 1;
	return NULL;
}

uint64_t answer_get_number(const struct answer *answer, const char *key)
{
	return strtoull(answer_get_text(answer, key, NULL) ?: "0", NULL, 10);
}

/* SPDX-License-Identifier: MIT */
/* Finds running flight recorders, and asks them. Calls that return an int return an exit status. */
#ifndef CLI_STATUS_ASK_H
#define CLI_STATUS_ASK_H

#include "../command.h"
#include "../record/service.h"

#define KEY_PID FIRST_LONG_KEY
#define MAX_RECORDERS 64

struct recorder {
	int fd;
	pid_t pid;
	bool is_service;
};

struct recorders {
	struct recorder all[MAX_RECORDERS]; /* the service is first */
	size_t count;
};

/* Reads the options, and connects to --pid or to every recorder. Fails if there is none. */
int find_recorders(struct recorders *recorders, struct arguments *arguments);

/* Once for each recorder. With a timeout of 0 it waits for as long as it takes. */
int ask(const struct recorder *recorder, const char *request, int timeout_s, struct answer *answer);

/* The key's first value, or the next after `previous`; NULL if there is none. */
const char *answer_get_text(const struct answer *answer, const char *key, const char *previous);
uint64_t answer_get_number(const struct answer *answer, const char *key);

/* Returns 0 or an errno. */
int connect_to(const char *path, struct recorder *recorder);

/* containers.c. The first adds those that have a folder of their own; only_pid may be 0. */
void find_contained_recorders(struct recorders *recorders, pid_t only_pid);
/* Makes the recorder's pid and paths into those that hold here. */
void translate_answer(const struct recorder *recorder, struct answer *answer);

#endif

/* SPDX-License-Identifier: MIT */
/* The descriptors over which perf's control protocol runs. No call here blocks. */
#ifndef CLI_RECORD_CONTROL_H
#define CLI_RECORD_CONTROL_H

#include "protocol.h"

struct control {
	int fd; /* -1 if there is none, or no longer */
	int ack_fd;
	struct control_parser parser;
	char bytes[512];
	size_t taken;
	size_t count;
	bool has_backlog; /* call control_next() again without polling */
	bool drops_acks;
};

/* `form` is as --control takes it, or NULL. Returns an exit status. */
int control_open(struct control *control, const char *form);
/* Whether the file is one of its two FIFOs. */
bool control_uses(const struct control *control, const char *path);
/* Gives one command at most, so that a flood of them holds nothing else up. */
void control_next(struct control *control, struct control_command *command);
void control_acknowledge(struct control *control);

#endif

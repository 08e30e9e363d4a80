/* SPDX-License-Identifier: MIT */
/* Recording into a pipe or a socket, whose reader must not be able to keep the recorder running. */
#ifndef CLI_RECORD_PIPE_H
#define CLI_RECORD_PIPE_H

#include "../output.h"
#include "record.h"

/* Opens the plan's output. A pipe or socket becomes nonblocking. Returns an exit status. */
int pipe_open_output(struct output *output, const struct plan *plan);

/* Like kutap_recorder_finish(), but a signal that comes meanwhile ends the wait for the reader. */
int pipe_finish(struct kutap_recorder *recorder, int fd, struct kutap_error *error);

#endif

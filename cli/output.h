/* SPDX-License-Identifier: MIT */
/*
 * A file that a command writes. It takes its name only when whole, so a failure leaves what was
 * there before. A symbolic link at the path is replaced, never followed. Devices, FIFOs, /dev/fd/N
 * and "-" are written directly. Under sudo the file belongs to the invoking user. A path that a
 * recording is using is refused.
 *
 * Calls return an exit status, having said what is wrong.
 */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include <kutap/base.h>

/* For a trace and all that is made from one, since they show what every user's programs did. */
#define PRIVATE_FILE_MODE 0600
#define PRIVATE_FOLDER_MODE 0700

struct output {
	int fd;
	const char *name; /* for messages */
	bool direct; /* a device, FIFO or descriptor, written in place */

	const char *path;
	char temp[PATH_MAX]; /* the file's name until it is whole; empty while it has none */

	bool growing;
	int old_fd; /* of a growing output: what was at the path, kept open and locked; or -1 */
};

/*
 * Refuses an output that is the input, by any name or descriptor. As an input, "-" is standard
 * input. Either may be NULL.
 */
int output_check_input(const char *path, const char *input_path);
/* For a copy of a trace, given with -o. One name given twice asks to replace the trace with it. */
int output_check_copy(const char *path, const char *input_path);

/* The umask applies to the mode. The path must outlive the output. */
int output_open(struct output *output, const char *path, mode_t mode);

/*
 * For a file that is worth having even if the program is killed. If the path is free it is used
 * from the start; otherwise the file grows beside it, as PATH.partial-XXXXXXXX.
 *
 * Its commit writes it again if it has been deleted, leaves it alone if it has been moved, and
 * replaces no file that has taken the path since. `name` then says where it is.
 */
int output_open_growing(struct output *output, const char *path, mode_t mode);

int output_write(struct output *output, const void *data, size_t bytes);

/* An open output ends with one of these. A failed commit removes the file, unless it is growing. */
int output_commit(struct output *output);
void output_discard(struct output *output);
/* Commits or discards it, by the result of the library's call that wrote it. */
int output_finish(struct output *output, int result, const struct kutap_error *error);
/* Leaves an unfinished growing file where it is, and returns that name, or NULL if it is gone. */
const char *output_keep_temp(struct output *output);

/* Whether the path would get a new file, rather than be written directly. */
bool output_is_file(const char *path);
bool output_is_stdout(const char *path);

#define NO_USER ((uid_t)-1)

/* Who ran sudo, if that is why we are root. */
uid_t invoking_user(void);

#endif

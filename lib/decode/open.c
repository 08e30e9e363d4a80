// SPDX-License-Identifier: MIT
/* Tells the kinds of input apart, by content. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"

static int read_input(struct kutap_trace *trace, struct kutap_error *error)
{
	uint8_t start[128];
	size_t bytes = MIN(trace->input.bytes, sizeof(start));
	int err;

	trace->info.file_bytes = trace->input.bytes;
	if (!bytes)
		return kt_fail(error, -EBADMSG,
			       "the file is empty: record again with 'kutap record'");
	err = kt_input_read(&trace->input, 0, start, bytes, error);
	if (err)
		return err;
	if (!memcmp(start, KT_FILE_MAGIC, MIN(bytes, KT_FILE_MAGIC_BYTES)))
		return kt_kutap_file_open(trace, error);
	if (kt_kutrace_file_matches(start, bytes))
		return kt_kutrace_file_open(trace, error);
	return kt_fail(error, -EBADMSG,
		       "this is not a kutap or KUtrace trace: make one with 'kutap record'");
}

static int finish_opening(struct kutap_trace *trace, int err, struct kutap_trace **result,
			  struct kutap_error *error)
{
	if (!err)
		err = read_input(trace, error);
	if (err)
		kutap_trace_close(trace);
	*result = err ? NULL : trace;
	return err;
}

int kutap_trace_open_fd(int fd, struct kutap_trace **result, struct kutap_error *error)
{
	struct kutap_trace *trace = NULL;
	int err = kt_trace_create(&trace, error);

	if (!err)
		err = kt_input_open(&trace->input, fd, error);
	return finish_opening(trace, err, result, error);
}

int kutap_trace_open_memory(const void *data, size_t bytes, struct kutap_trace **result,
			    struct kutap_error *error)
{
	struct kutap_trace *trace = NULL;
	int err = kt_trace_create(&trace, error);

	if (!err)
		trace->input = (struct kt_input){ .fd = -1, .memory = data, .bytes = bytes };
	return finish_opening(trace, err, result, error);
}

int kutap_trace_open(const char *path, struct kutap_trace **trace, struct kutap_error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct kutap_error inner;
	int err;

	*trace = NULL;
	if (fd < 0 && errno == EACCES)
		return kt_fail(error, -EACCES,
			       "%s: permission denied: traces are private, so read it as its owner",
			       path);
	if (fd < 0)
		return kt_fail_errno(error, "%s", path);
	err = kutap_trace_open_fd(fd, trace, &inner);
	close(fd);
	return err ? kt_fail(error, err, "%s: %s", path, inner.message) : 0;
}

// SPDX-License-Identifier: MIT
/* Tells the kinds of input apart, by content. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "interop/import.h"

#define START_BYTES 4096

/* Returns how many bytes it read. */
static int read_start(struct kutap_trace *trace, uint8_t *start, struct kutap_error *error)
{
	size_t bytes = MIN(trace->input.bytes, START_BYTES);

	if (!bytes)
		return kt_fail(error, -EBADMSG,
			       "the file is empty: record again with 'kutap record'");
	return kt_input_read(&trace->input, 0, start, bytes, error) ?: (int)bytes;
}

static int read_input(struct kutap_trace *trace, struct kutap_error *error)
{
	uint8_t start[START_BYTES];
	int bytes = read_start(trace, start, error);
	int err;

	trace->info.file_bytes = trace->input.bytes;
	/* A KUtrace file begins with a counter, whose low bytes may look like anything. */
	if (bytes > 0 && !kt_kutrace_file_matches(start, bytes) &&
	    kt_packed_file_matches(start, bytes))
		bytes = kt_packed_file_unpack(trace, error) ?: read_start(trace, start, error);
	if (bytes < 0)
		return bytes;
	if (!memcmp(start, KT_FILE_MAGIC, MIN(bytes, KT_FILE_MAGIC_BYTES)))
		return kt_kutap_file_open(trace, error);
	if (kt_kutrace_file_matches(start, bytes))
		return kt_kutrace_file_open(trace, error);
	err = kt_foreign_file_refuse(start, bytes, error);
	if (err)
		return err;
	if (kt_json_file_matches(start, bytes))
		return kt_json_file_convert(trace, error) ?: kt_kutap_file_open(trace, error);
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

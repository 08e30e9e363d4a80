/* SPDX-License-Identifier: MIT */
/* A trace's bytes, in a file or in memory. They are read, not mapped, so a file may shrink. */
#ifndef KT_INPUT_H
#define KT_INPUT_H

#include <stdbool.h>

#include <kutap/base.h>

struct kt_input {
	int fd; /* ours, or -1 */
	const uint8_t *memory;
	uint64_t bytes;
};

/* Leaves the caller's descriptor open. What cannot seek is copied to a temporary file. */
int kt_input_open(struct kt_input *input, int fd, struct kutap_error *error);
void kt_input_close(struct kt_input *input);

/* An empty input in an unnamed file in TMPDIR, and a way to fill it. */
int kt_input_create(struct kt_input *input, struct kutap_error *error);
int kt_input_append(struct kt_input *input, const void *data, size_t bytes,
		    struct kutap_error *error);

/* Reads exactly that much. */
int kt_input_read(const struct kt_input *input, uint64_t offset, void *data, size_t bytes,
		  struct kutap_error *error);

#endif

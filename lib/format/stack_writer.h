/* SPDX-License-Identifier: MIT */
/*
 * Puts call stacks into a file, at any point between its other chunks and in any order of time.
 * Ids belong to one file. Texts may hold any bytes, are cut if very long, and may be NULL.
 *
 * A function that gives an id returns it, or a negative errno. -E2BIG says that the file has as many
 * of those as it can hold; the writer still works, as it does after -ENOMEM.
 */
#ifndef KT_STACK_WRITER_H
#define KT_STACK_WRITER_H

#include "format/stacks.h"
#include "format/writer.h"
#include "uapi/kutap.h"

struct kt_stack_writer;

/* The payload must be what the thread's records in the blocks say: at least the same start_ns. */
struct kt_stack_thread {
	uint32_t tid;
	struct kutap_thread_payload payload;
};

/* See struct kutap_stack_sample. */
struct kt_stack_sample {
	enum kutap_stack_kind kind;
	uint32_t cpu; /* or KUTAP_NO_CPU */
	uint32_t stack;
	uint64_t start_ticks; /* may be before the file's start */
	uint64_t end_ticks; /* of a SAMPLE: a period later */
	struct kt_stack_thread thread;
	struct kt_stack_thread woken; /* only for a WAKER */
};

int kt_stack_writer_open(struct kt_writer *file, struct kt_stack_writer **writer,
			 struct kutap_error *error);
/* Does not flush. Takes NULL. */
void kt_stack_writer_close(struct kt_stack_writer *writer);

/*
 * Gives an object's id, from 1. The key is not stored: it tells apart objects that are otherwise
 * equal, such as two containers' files of one path, or two processes' JIT code.
 */
int kt_stack_writer_object(struct kt_stack_writer *writer, const struct kt_stack_object *object,
			   uint64_t key, struct kutap_error *error);
/* For a build id that is learned later. */
int kt_stack_writer_build_id(struct kt_stack_writer *writer, uint32_t object, const char *build_id,
			     struct kutap_error *error);

/*
 * Gives the id, from 1, of an instruction. In the kernel and JIT code, the offset is an address: it
 * tells locations apart, and is not stored. `is_new` may be NULL.
 */
int kt_stack_writer_location(struct kt_stack_writer *writer, uint32_t object, uint64_t offset,
			     bool *is_new, struct kutap_error *error);
/*
 * Names a location, at any time or never; the last name wins. Functions go innermost first, and all
 * but the last are inlined. Unless `object` is 0, the location moves to it, as to a kernel module.
 */
int kt_stack_writer_name(struct kt_stack_writer *writer, uint32_t location, uint32_t object,
			 const struct kt_stack_function *functions, size_t count,
			 struct kutap_error *error);

/* Gives a stack's id, from 0. Locations go innermost first; the flags are KUTAP_STACK_. */
int kt_stack_writer_stack(struct kt_stack_writer *writer, const uint32_t *locations, size_t count,
			  uint32_t flags, struct kutap_error *error);
/* Does all of the above for frames whose names are known. Their indexes are ignored. */
int kt_stack_writer_frames(struct kt_stack_writer *writer, const struct kutap_frame *frames,
			   size_t count, uint32_t flags, struct kutap_error *error);

int kt_stack_writer_sample(struct kt_stack_writer *writer, const struct kt_stack_sample *sample,
			   struct kutap_error *error);

/* Hands what is gathered to the file's writer. Call it before a watermark, and before the end. */
int kt_stack_writer_flush(struct kt_stack_writer *writer, struct kutap_error *error);
/* The most that a flush would now add to kt_writer_bound_bytes(). */
size_t kt_stack_writer_pending_bytes(const struct kt_stack_writer *writer);

#endif

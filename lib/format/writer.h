/* SPDX-License-Identifier: MIT */
/*
 * Writes the chunks of a .kutap file, only ever appending. After a failed write every call fails
 * the same way, and what was written reads as a file that was cut short.
 */
#ifndef KT_WRITER_H
#define KT_WRITER_H

#include <kutap/base.h>

#include "format/file.h"

struct kt_writer;

/* The next part of a block of one CPU's stream. Entries are in this machine's byte order. */
struct kt_fragment {
	uint32_t cpu;
	uint16_t stream;
	bool continues;
	uint64_t ticks;
	const void *data;
	size_t bytes;
};

/* Opening is the first two in one. A recorder has its memory before it knows its header. */
int kt_writer_new(int fd, bool compress, struct kt_writer **writer, struct kutap_error *error);
void kt_writer_begin(struct kt_writer *writer, const struct kt_file_header *header);
int kt_writer_open(int fd, const struct kt_file_header *header, bool compress,
		   struct kt_writer **writer, struct kutap_error *error);
void kt_writer_close(struct kt_writer *writer);

/*
 * Has up to that many other threads compress fragments. The file comes out the same, but until a
 * join, or any other chunk, its size leaves out the last few fragments and its bound overstates them.
 */
void kt_writer_use_threads(struct kt_writer *writer, size_t threads);
void kt_writer_join(struct kt_writer *writer);

/*
 * A nonblocking descriptor is waited for without limit, unless one of these was called last. With
 * the first, what it has not taken within that time from now is queued in memory. With the second,
 * writing fails with -ETIMEDOUT once it has taken nothing for that long.
 */
void kt_writer_queue_after(struct kt_writer *writer, int wait_ms);
void kt_writer_fail_after(struct kt_writer *writer, int stall_ms);
/* Tries again to write what is queued. Returns whether some still is. */
bool kt_writer_is_behind(struct kt_writer *writer);

/* Names are gathered, and written before the next chunk of another type. */
int kt_writer_name(struct kt_writer *writer, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		   const char *text, struct kutap_error *error);
int kt_writer_fragment(struct kt_writer *writer, const struct kt_fragment *fragment,
		       struct kutap_error *error);
/*
 * Appends a chunk of at most 128 KiB with the given header, whose codec is used if the file is
 * compressed. Its sizes and checksums are set here.
 */
int kt_writer_chunk(struct kt_writer *writer, const struct kt_chunk *chunk, const void *data,
		    size_t bytes, struct kutap_error *error);
/* Also hands all that is buffered to the kernel. */
int kt_writer_watermark(struct kt_writer *writer, const struct kt_clock_sample *sample,
			struct kutap_error *error);
int kt_writer_finish(struct kt_writer *writer, const struct kt_clock_sample *end,
		     struct kutap_error *error);

uint64_t kt_writer_bytes(const struct kt_writer *writer);
/* The most that the file would hold if it were finished after one more fragment and watermark. */
uint64_t kt_writer_bound_bytes(const struct kt_writer *writer, size_t fragment_bytes);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * kutap-symbols is two processes. The supervisor keeps the caller's privileges, and opens files on
 * threads that may hang. It reads none of them. Its child, the parser, can open nothing: it asks the
 * supervisor for each file, and answers libkutap's requests. When the parser crashes or overruns its
 * time, the supervisor bans the part of the object that it was reading, and starts another.
 */
#ifndef KT_HELPER_H
#define KT_HELPER_H

#include <stdatomic.h>

#include "symbols/protocol.h"

/* The parser's socket to the supervisor. It has no control socket. */
#define KT_FETCH_FD KT_CONTROL_FD

#define KT_PART_FILE 0x1 /* headers, and what unwinding needs */
#define KT_PART_SYMBOLS 0x2
#define KT_PART_DWARF 0x4

/* Shared by the supervisor and each parser in turn. The supervisor does not trust it. */
struct kt_shared {
	_Atomic uint64_t
		opened_count; /* when it changes, a missing file is worth asking for again */
	_Atomic int64_t busy_since_ns; /* or 0 */
	_Atomic uint64_t object;
	_Atomic uint32_t part;
	/* The last request, so that the next parser can finish it. */
	uint32_t attempts;
	uint64_t answered_serial;
	union {
		struct kt_request request;
		char request_bytes[KT_MAX_REQUEST_BYTES];
	};
};

enum kt_fetch_type {
	KT_FETCH_OBJECT,
	KT_FETCH_DEBUG_FILE,
	KT_FETCH_MODULE_LIST,
};

/* A file may be in several places. The parser checks each that exists, and asks for the next. */
struct kt_fetch {
	uint64_t serial;
	uint64_t object;
	uint32_t type;
	uint32_t first_place;
	char build_id[KT_BUILD_ID_TEXT_BYTES]; /* of the debug file */
	char link[NAME_MAX + 1]; /* its name, or a path that begins with ".dwz/" */
};

/* With a descriptor, if the file was found. */
struct kt_fetched {
	uint64_t serial;
	int64_t changed_ns; /* when it last changed, on CLOCK_MONOTONIC */
	uint32_t kind;
	uint32_t banned_parts;
	uint32_t place;
	char build_id[KT_BUILD_ID_TEXT_BYTES]; /* that it must have, or empty */
};

static inline int64_t kt_open_timeout_ns(const struct kt_control *options)
{
	return options->debuginfod ? INT64_MAX / 2 : options->timeout_ns / 5;
}

/* opener.c. Neither blocks. */
void kt_opener_control(const struct kt_control *options, struct kt_shared *shared,
		       const struct kt_control *control);
/* Answers on the socket, which it may still use after the caller has closed it. */
void kt_opener_fetch(const struct kt_control *options, const struct kt_fetch *fetch, int socket);
void kt_opener_ban(uint64_t object, uint32_t parts);

/* confine.c */
void kt_close_all_but(int first, int last);
bool kt_confine(uint64_t memory_bytes);
/* Whether the limit on memory leaves this much. */
bool kt_memory_is_spare(uint64_t bytes);

/* parser.c */
_Noreturn void kt_parser_run(const struct kt_control *options, struct kt_shared *shared);

#endif

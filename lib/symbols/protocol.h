/* SPDX-License-Identifier: MIT */
/*
 * Messages between libkutap and kutap-symbols, over two SOCK_SEQPACKET sockets. The control socket
 * tells its supervisor which objects exist. The work socket carries requests to its parser, and
 * answers back. The parser reads hostile files, so its answers are hostile input too.
 */
#ifndef KT_SYMBOLS_PROTOCOL_H
#define KT_SYMBOLS_PROTOCOL_H

#include <limits.h>

#include "symbols/symbolizer.h"

/* The helper's first argument. Change it with any message: an upgrade can replace the helper. */
#define KT_PROTOCOL "protocol-1"
#define KT_CONTROL_FD 3
#define KT_WORK_FD 4

enum kt_control_type {
	KT_CONTROL_OPTIONS, /* always the first */
	KT_CONTROL_OPEN,
	KT_CONTROL_CLOSE,
};

/* It is sent only up to the NUL of its path. */
struct kt_control {
	uint32_t type;
	uint32_t kind;
	uint64_t object;
	uint64_t start, end;
	uint64_t device, inode;
	int64_t timeout_ns;
	uint64_t memory_bytes;
	uint32_t pid;
	bool debuginfod, without_dwarf;
	char build_id[KT_BUILD_ID_TEXT_BYTES];
	char path[PATH_MAX]; /* the object's, or the debug directory */
};

enum kt_request_type {
	KT_REQUEST_UNWIND,
	KT_REQUEST_NAME,
	KT_REQUEST_FORGET,
};

struct kt_object_ref {
	uint64_t id; /* or 0 */
	int64_t mapped_ns; /* the earliest that is known, or 0 */
};

struct kt_wire_range {
	uint64_t start, end, offset;
	struct kt_object_ref object;
};

/* For UNWIND, the ranges follow, then the chain, and then the stack. */
struct kt_request {
	uint64_t serial; /* ascends from 1 */
	uint32_t type;
	uint32_t known_registers;
	int64_t time_ns;
	struct kt_object_ref object;
	uint64_t offset;
	uint64_t pc;
	uint64_t registers[KT_REGISTERS];
	uint64_t pac_mask;
	uint64_t stack_address;
	uint64_t chain_fp;
	uint32_t range_count;
	uint32_t chain_count;
	uint64_t stack_bytes;
};

#define KT_MAX_REQUEST_BYTES                                                             \
	(sizeof(struct kt_request) + KT_MAX_CODE_RANGES * sizeof(struct kt_wire_range) + \
	 KT_MAX_USER_FRAMES * sizeof(uint64_t) + KT_MAX_STACK_BYTES)

/*
 * For UNWIND, `count` frames follow. For NAME, the build id and the module follow, and then `count`
 * times a line of four bytes, a name and a file. Each text ends in a NUL.
 */
struct kt_answer {
	uint64_t serial;
	uint32_t count;
	uint32_t is_complete;
};

struct kt_wire_frame {
	uint64_t object, offset;
};

#define KT_MAX_ANSWER_BYTES \
	(sizeof(struct kt_answer) + (KT_MAX_INLINED + 1) * (4 + 2 * (size_t)KT_MAX_NAME_BYTES))

#endif

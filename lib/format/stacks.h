/* SPDX-License-Identifier: MIT */
/*
 * Call stacks in a .kutap file, as kutap(5) describes them. FRAMES and SAMPLES chunks are runs of
 * records: a type, a length and that many bytes. Numbers are varints, and a text is a length and
 * its bytes. Readers skip types that they do not know, and what follows the fields that they do.
 */
#ifndef KT_FORMAT_STACKS_H
#define KT_FORMAT_STACKS_H

#include <stdbool.h>

#include <kutap/stacks.h>

enum kt_stack_record {
	/* In FRAMES chunks. Ids count from 1 through the file, and a later record wins. */
	KT_STACK_OBJECT = 1, /* id, flags, path, build id */
	KT_STACK_BUILD_ID, /* object, build id */
	KT_STACK_LOCATION, /* id, object, offset */
	KT_STACK_NAME, /* location, object or 0, count; then for each: function, source file, line */
	KT_STACK_NODE, /* id, how far below it its caller's id is, location */
	/* In SAMPLES chunks, each of which numbers its own threads from 1. */
	KT_STACK_THREAD, /* tid; then a struct kutap_thread_payload as it is */
	KT_STACK_SAMPLE, /* kind, CPU + 1, thread, woken or 0, stack, start, ticks that it lasts */
};

/* A stack's id is its innermost node's, or 0, with its flags in these low bits. */
#define KT_STACK_FLAG_BITS 4
#define KT_STACK_FLAGS (KUTAP_STACK_TRUNCATED | KUTAP_STACK_NO_USER)
#define KT_STACK_OBJECT_FLAGS (KUTAP_FRAME_IN_KERNEL | KUTAP_FRAME_JIT)

/* A SAMPLES chunk's `ticks` is its earliest start. Its `cpu` is how long it lasts, in these. */
#define KT_SAMPLES_UNIT_TICKS (UINT64_C(1) << 16)

/* Ids are below these. */
#define KT_MAX_STACK_OBJECTS (1 << 18)
#define KT_MAX_STACK_LOCATIONS (1 << 21)
#define KT_MAX_STACK_NODES (1 << 24)

/* What is beyond these is cut off. */
#define KT_MAX_STACK_FRAMES 1024
#define KT_MAX_STACK_FUNCTIONS 16 /* at one location */
#define KT_MAX_STACK_TEXT_BYTES 2048

struct kt_stack_object {
	const char *path; /* as struct kutap_frame's `object` */
	const char *build_id;
	uint32_t flags; /* KUTAP_FRAME_IN_KERNEL, KUTAP_FRAME_JIT or 0 */
};

struct kt_stack_function {
	const char *name;
	const char *source_file;
	uint32_t line;
};

/* The text of the name of kind KT_NAME_STACKS, scope 0 and id 0. It may be written again. */
#define KT_STACK_INFO_BYTES 160
const char *kt_stack_info_format(const struct kutap_stack_info *info,
				 char text[KT_STACK_INFO_BYTES]);
bool kt_stack_info_parse(const char *text, struct kutap_stack_info *info);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef KT_FRAME_NAME_H
#define KT_FRAME_NAME_H

#include <stdio.h>
#include <string.h>

#include <kutap/stacks.h>

#define KT_FRAME_NAME_BYTES 256

/* The frame's function; if that is not known, its object, as in "[libc.so.6]", or "[unknown]". */
static inline const char *kt_frame_name(const struct kutap_frame *frame,
					char room[KT_FRAME_NAME_BYTES])
{
	const char *slash = strrchr(frame->object, '/');
	const char *file = slash ? slash + 1 : frame->object;

	if (*frame->function)
		return frame->function;
	if (*file == '[')
		return file;
	/* It is not cut, which could split a character. */
	if (!*file || snprintf(room, KT_FRAME_NAME_BYTES, "[%s]", file) >= KT_FRAME_NAME_BYTES)
		return "[unknown]";
	return room;
}

#endif

/* SPDX-License-Identifier: MIT */
/* Checks and unpacks the parser's answers. A malformed one reads as empty. */
#ifndef KT_SYMBOLS_ANSWERS_H
#define KT_SYMBOLS_ANSWERS_H

#include "base/table.h"
#include "symbols/protocol.h"

/* `objects` holds each struct kt_object under kt_mix(0, id). */
struct kt_unwound kt_answer_unwound(const void *answer, size_t bytes,
				    const struct kt_table *objects,
				    struct kt_user_frame frames[KT_MAX_USER_FRAMES]);
/* The texts point into the answer. */
struct kt_named kt_answer_named(const void *answer, size_t bytes,
				struct kt_function functions[KT_MAX_INLINED]);

#endif

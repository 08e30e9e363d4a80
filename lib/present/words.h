/* SPDX-License-Identifier: MIT */
/* Where a line of text may break. */
#ifndef KT_PRESENT_WORDS_H
#define KT_PRESENT_WORDS_H

#include <stddef.h>

/* The length of the text's first word. A number stays with its unit, and a port with its program. */
size_t kt_word_bytes(const char *text);

#endif

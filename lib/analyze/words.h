/* SPDX-License-Identifier: MIT */
/* The words for causes and for code, which explanations and comparisons share. */
#ifndef KT_ANALYZE_WORDS_H
#define KT_ANALYZE_WORDS_H

#include <stdbool.h>

#include <kutap/stacks.h>

#define KT_CODE_BYTES 512

/* These complete "the thread was". The second is for a cause's time that is not listed by itself. */
const char *kt_cause_text(uint32_t cause);
const char *kt_other_cause_text(uint32_t cause);

/* The few frames that tell an operator where a thread was, as "inner < outer". May be empty. */
const char *kt_code_text(const struct kutap_frame *const *frames, size_t count, bool with_kernel,
			 char text[KT_CODE_BYTES]);

#endif

/* SPDX-License-Identifier: MIT */
/* Counts and durations as people read them. The macros' results last to the end of the block. */
#ifndef KT_COUNT_H
#define KT_COUNT_H

#include <kutap/base.h>

#define KT_COUNT_BYTES sizeof("18,446,744,073,709,551,615")

#define COUNT_TEXT(count) kt_format_count(count, (char[KT_COUNT_BYTES]){ 0 })
#define DURATION_TEXT(ns) kutap_format_duration(ns, (char[KUTAP_DURATION_TEXT_BYTES]){ 0 })

/* "1,234,567", whatever the locale. */
char *kt_format_count(uint64_t count, char text[KT_COUNT_BYTES]);

#endif

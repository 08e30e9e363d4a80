/* SPDX-License-Identifier: MIT */
#ifndef KT_PRESENT_ROW_H
#define KT_PRESENT_ROW_H

#include <kutap/analysis.h>

#define KT_ROW_NAME_BYTES 512

/* What `kutap stats` and the report call a row, such as "api/4312". Need not return `name`. */
const char *kt_row_name(const struct kutap_row *row, enum kutap_table table,
			char name[KT_ROW_NAME_BYTES]);

#endif

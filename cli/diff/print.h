/* SPDX-License-Identifier: MIT */
#ifndef CLI_DIFF_PRINT_H
#define CLI_DIFF_PRINT_H

#include "present/diff.h"

/* The paths are as typed, for the commands that it suggests. */
void print_diff_text(const struct kutap_diff *diff, const char *const paths[2], bool all);
void print_diff_json(const struct kutap_diff *diff, const char *const paths[2]);

static inline bool has_regression(const struct kutap_diff *diff)
{
	const struct kutap_diff_service *first = kutap_diff_service(diff, 0);

	return first && first->outcome == KUTAP_DIFF_SLOWER;
}

#endif

/* SPDX-License-Identifier: MIT */
/* Thread selectors that match nothing, whose empty result would pass for an idle thread. */
#ifndef CLI_UNMATCHED_H
#define CLI_UNMATCHED_H

#include "input.h"

/* Warns of each that matches in no input, or fails if none matches. Returns an exit status. */
int report_unmatched(const struct selectors *selectors, const struct input *inputs, size_t count);

#endif

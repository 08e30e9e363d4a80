/* SPDX-License-Identifier: MIT */
#ifndef KT_PRESENT_STACK_H
#define KT_PRESENT_STACK_H

#include <kutap/stacks.h>

#include "base/json.h"

/* An array of frames, which is left out if there are none. */
void kt_json_stack(struct json *json, const char *key, const struct kutap_frame *const *frames,
		   size_t count);

#endif

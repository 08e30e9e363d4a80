// SPDX-License-Identifier: MIT
#include "format/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"

const char *kt_stack_info_format(const struct kutap_stack_info *info,
				 char text[KT_STACK_INFO_BYTES])
{
	snprintf(text, KT_STACK_INFO_BYTES,
		 "%" PRIu64 " %" PRId64 " %" PRId64 " %" PRIu64 " %" PRId64 " %" PRIu64 " %" PRIu64,
		 info->flags, info->min_wait_ns, info->sample_period_ns, info->skipped,
		 info->skipped_wait_ns, info->overwritten, info->not_unwound);
	return text;
}

bool kt_stack_info_parse(const char *text, struct kutap_stack_info *info)
{
	int64_t numbers[7];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		char *end;

		numbers[i] = strtoll(text, &end, 10);
		if (end == text || numbers[i] < 0)
			return false;
		text = end;
	}
	*info = (struct kutap_stack_info){
		.flags = numbers[0],
		.min_wait_ns = numbers[1],
		.sample_period_ns = numbers[2],
		.skipped = numbers[3],
		.skipped_wait_ns = numbers[4],
		.overwritten = numbers[5],
		.not_unwound = numbers[6],
	};
	return true;
}

// SPDX-License-Identifier: MIT
#include "base/count.h"

#include <inttypes.h>
#include <stdio.h>

char *kt_format_count(uint64_t count, char text[KT_COUNT_BYTES])
{
	char digits[24], *out = text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return text;
}

// SPDX-License-Identifier: MIT
#include "format/edges.h"

#include <string.h>

_Static_assert(sizeof(struct kt_edge_request) == 240, "as kutap(5) has it");
_Static_assert(sizeof(struct kt_edge_wait) == 144, "likewise");

static const char digits[] = "0123456789abcdef";

char *kt_edge_pack(const void *edge, size_t bytes, char text[KT_EDGE_TEXT_BYTES])
{
	const uint8_t *in = edge;

	for (size_t i = 0; i < bytes; i++) {
		text[2 * i] = digits[in[i] >> 4];
		text[2 * i + 1] = digits[in[i] & 0xf];
	}
	text[2 * bytes] = '\0';
	return text;
}

static uint8_t digit_value(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool kt_edge_unpack(const char *text, void *edge, size_t bytes)
{
	uint8_t *out = edge;

	if (!text || strspn(text, digits) < 2 * bytes)
		return false;
	for (size_t i = 0; i < bytes; i++)
		out[i] = digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]);
	return true;
}

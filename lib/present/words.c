// SPDX-License-Identifier: MIT
#include "present/words.h"

#include <string.h>

#include "base/util.h"

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* `rest` begins with the space after a word whose last character is `last`. */
static bool continues_word(char last, const char *rest)
{
	static const char *const units[] = { " ns", " µs", " ms", " s" };

	for (size_t i = 0; is_digit(last) && i < ARRAY_SIZE(units); i++) {
		size_t length = strlen(units[i]);

		if (!strncmp(rest, units[i], length) && strchr(" ,.;:)", rest[length]))
			return true;
	}
	return rest[1] == ':' && is_digit(rest[2]);
}

size_t kt_word_bytes(const char *text)
{
	size_t bytes = strcspn(text, " ");

	if (bytes && text[bytes] && continues_word(text[bytes - 1], text + bytes))
		bytes += 1 + strcspn(text + bytes + 1, " ");
	return bytes;
}

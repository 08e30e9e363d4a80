// SPDX-License-Identifier: MIT
/*
 * A server sets its title by writing over its arguments, and some repeat them in it. So only the
 * first word is kept, and after "NAME:" a few plain words: no option, path, address or number.
 */
#include "record/containers/title.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define MAX_PLAIN_WORDS 3
#define MAX_WORD_BYTES 24

/* The length of the word at the start, if it has only those letters and then that ending. */
static size_t word_of(const char *text, const char *letters, const char *ending)
{
	size_t length = strspn(text, letters);

	if (!length || length > MAX_WORD_BYTES || *text == '-' || *text == '/' ||
	    strncmp(text + length, ending, strlen(ending)) != 0)
		return 0;
	length += strlen(ending);
	return text[length] && text[length] != ' ' ? 0 : length;
}

static bool announces_a_secret(const char *word, size_t length)
{
	static const char *const parts[] = { "pass", "pwd", "secret", "token", "key", "auth" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		for (size_t at = 0; at + strlen(parts[i]) <= length; at++)
			if (!strncasecmp(word + at, parts[i], strlen(parts[i])))
				return true;
	return false;
}

/* Returns the length with the next word, or the same length if that word is not to be kept. */
static size_t with_word(const char *text, size_t length, const char *letters, const char *ending)
{
	size_t word = text[length] == ' ' ? word_of(text + length + 1, letters, ending) : 0;

	if (!word || length + 1 + word >= KT_TITLE_BYTES ||
	    announces_a_secret(text + length + 1, word))
		return length;
	return length + 1 + word;
}

void kt_process_title(const char *text, const char *name, char title[KT_TITLE_BYTES])
{
	static const char name_letters[] = LOWER UPPER DIGITS "-_.";
	size_t length = word_of(text, name_letters, ":");

	if (length) {
		size_t first = length;

		/* A second label tells instances apart, as in "postgres: 15/main: walwriter". */
		length = with_word(text, length, LOWER UPPER DIGITS "-_./", ":");
		for (int i = 0; i < MAX_PLAIN_WORDS; i++)
			length = with_word(text, length, LOWER "-_", "");
		length = length == first ? 0 : length - (text[length - 1] == ':');
	} else {
		length = word_of(text, name_letters, "");
		/* A word alone is a program's name, as it was run. */
		if (!text[length] || !strncmp(name, text, length))
			length = 0;
	}
	memcpy(title, text, length);
	title[length] = '\0';
}

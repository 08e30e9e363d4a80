// SPDX-License-Identifier: MIT
/* Options from a file: a line is NAME = VALUE, a switch's NAME, a # comment, or blank. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../command.h"
#include "record.h"

#define MAX_FILE_BYTES (1 << 20)
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *read_file(const char *path)
{
	static char text[MAX_FILE_BYTES];
	FILE *file = fopen(path, "re");
	size_t bytes = file ? fread(text, 1, MAX_FILE_BYTES, file) : 0;

	if (!file || ferror(file))
		exit(fail("cannot read the config file %s: %s", path, strerror(errno)));
	fclose(file);
	if (bytes == MAX_FILE_BYTES || memchr(text, '\0', bytes))
		exit_misuse("%s is no config file: that is UTF-8 text, of less than 1 MiB", path);
	text[bytes] = '\0';
	return text;
}

static char *trimmed(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && strchr(BLANKS, end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

static char *unquoted(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static const struct command_option *find_option(const struct command_option *options,
						const char *name, const char *place)
{
	struct guess guess = { .typed = name };

	for (const struct command_option *option = options; option->name; option++) {
		if (strcmp(option->name, name) == 0)
			return option;
		guess_offer(&guess, option->name);
	}
	if (guess.nearest)
		exit_misuse("%s: there is no setting '%s'; did you mean '%s'?", place, name,
			    guess.nearest);
	exit_misuse("%s: there is no setting '%s'; write NAME = VALUE, with an option's long name",
		    place, name);
}

static bool is_switched_on(const char *value, const char *name, const char *place)
{
	if (!value || strcmp(value, "yes") == 0 || strcmp(value, "true") == 0)
		return true;
	if (strcmp(value, "no") == 0 || strcmp(value, "false") == 0)
		return false;
	exit_misuse("%s: %s is yes or no, not '%s'", place, name, value);
}

void read_config(const char *path, const struct command_option *options,
		 void (*take)(void *context, int key, const struct arguments *arguments),
		 void *context)
{
	char *rest = read_file(path);

	if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned int number = 1; rest; number++) {
		char *value = trimmed(strsep(&rest, "\n"));
		char place[PATH_MAX], label[PATH_MAX];
		const struct command_option *option;

		if (!*value || *value == '#')
			continue;
		snprintf(place, sizeof(place), "%s, line %u", path, number);
		option = find_option(options, trimmed(strsep(&value, "=")), place);
		value = value ? unquoted(trimmed(value)) : NULL;
		if (option->value && (!value || !*value))
			exit_misuse("%s: write %s = %s", place, option->name, option->value);
		snprintf(label, sizeof(label), "%s (%s)", option->name, place);
		if (option->value || is_switched_on(value, option->name, place))
			take(context, option->key,
			     &(struct arguments){ .value = value, .option = label });
	}
}

// SPDX-License-Identifier: MIT
/* Options from a file: a line is NAME = VALUE, a switch's NAME, or blank. Comments may follow. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record.h"

#define MAX_FILE_BYTES (1 << 20)
#define BLANKS " \t"
#define QUOTES "\"'"
#define NO_BREAK_SPACE "\xc2\xa0"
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

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* A line ends with LF, CR and LF, or CR. Files that were joined have byte order marks within. */
static char *next_line(char **rest)
{
	char *line = *rest, *end = line + strcspn(line, "\r\n");

	*rest = *end ? end + 1 + starts_with(end, "\r\n") : NULL;
	*end = '\0';
	return starts_with(line, BYTE_ORDER_MARK) ? line + strlen(BYTE_ORDER_MARK) : line;
}

/* Within a word, as in the thread name "GC Thread#0" or in a path, these signs are text. */
static bool begins_comment(const char *at, bool follows_blank)
{
	if (*at == '#')
		return follows_blank || strchr(BLANKS, at[1]);
	return follows_blank && (*at == ';' || (starts_with(at, "//") && strchr(BLANKS, at[2])));
}

/* A quote counts only where a word begins, so that an apostrophe hides no comment. */
static void cut_comment(char *line, const char *place)
{
	for (char *at = line; *at; at++) {
		char before = at > line ? at[-1] : ' ';

		/* As in a line that was copied from a web page. */
		if (starts_with(at, NO_BREAK_SPACE)) {
			memmove(at, at + 1, strlen(at));
			*at = ' ';
		}
		if (begins_comment(at, strchr(BLANKS, before))) {
			*at = '\0';
			return;
		}
		if (*at == '#' && isalpha((unsigned char)at[1]))
			warning("%s: '%s' is taken as part of the value; put a space before a comment, or the value in quotes",
				place, at);
		if (strchr(QUOTES, *at) && strchr(BLANKS "=:(~", before))
			at = strchr(at + 1, *at) ?: at;
	}
}

static char *unquoted(char *text, const char *place)
{
	size_t length = strlen(text);

	if (starts_with(text, "\u201c") || starts_with(text, "\u2018"))
		exit_misuse("%s: %.3s is no quote here; use \" or '", place, text);
	if (*text == '=')
		exit_misuse("%s: write one = after the name", place);
	if (!*text || !strchr(QUOTES, *text))
		return text;
	if (length < 2 || text[length - 1] != text[0])
		exit_misuse("%s: the quotes must enclose the whole value", place);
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
	static const char *const words[][2] = {
		{ "no", "yes" },
		{ "false", "true" },
		{ "off", "on" },
		{ "0", "1" },
	};

	if (!value)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		for (int on = 0; on < 2; on++)
			if (strcasecmp(value, words[i][on]) == 0)
				return on;
	exit_misuse("%s: %s is yes or no, not '%s'", place, name, value);
}

void read_config(struct plan *plan, const struct command_option *options, take_option_fn *take)
{
	char *rest = read_file(plan->config_path);

	for (unsigned int number = 1; rest; number++) {
		char *value = next_line(&rest);
		char place[PATH_MAX], label[PATH_MAX];
		const struct command_option *option;

		snprintf(place, sizeof(place), "%s, line %u", plan->config_path, number);
		cut_comment(value, place);
		value = trimmed(value);
		if (!*value)
			continue;
		option = find_option(options, trimmed(strsep(&value, "=")), place);
		value = value ? unquoted(trimmed(value), place) : NULL;
		if (option->value && (!value || !*value))
			exit_misuse("%s: write %s = %s", place, option->name, option->value);
		snprintf(label, sizeof(label), "%s (%s)", option->name, place);
		if (option->value || is_switched_on(value, option->name, place))
			take(plan, option->key,
			     &(struct arguments){ .value = value, .option = label });
	}
}

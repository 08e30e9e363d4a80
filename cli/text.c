/* SPDX-License-Identifier: MIT */
#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "present/words.h"

/* Nothing is readable in less, so a narrower terminal is left to wrap lines itself. */
#define MIN_PAGE_COLUMNS 40

char *format_phrase(char text[LINE_BYTES], const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(text, LINE_BYTES, format, values);
	va_end(values);
	return text;
}

void append_text(char line[LINE_BYTES], const char *format, ...)
{
	size_t used = strlen(line);
	va_list values;

	va_start(values, format);
	vsnprintf(line + used, LINE_BYTES - used, format, values);
	va_end(values);
}

char *format_percent(double part, double whole, char text[TEXT_BYTES])
{
	double percent = whole > 0 ? 100 * part / whole : 0;

	if (percent > 0 && percent < 0.05)
		snprintf(text, TEXT_BYTES, "<0.1%%");
	else
		snprintf(text, TEXT_BYTES, "%.*f%%", percent > 0 && percent < 9.95, percent);
	return text;
}

int page_columns(int most)
{
	static int columns;
	struct winsize size;

	if (!columns)
		columns = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_col
				  ? INT_MAX
				  : MAX(size.ws_col, MIN_PAGE_COLUMNS);
	return MIN(columns, most);
}

int count_columns(const char *text, size_t bytes)
{
	int columns = 0;

	while (bytes--)
		columns += (*text++ & 0xc0) != 0x80;
	return columns;
}

int text_columns(const char *text)
{
	return count_columns(text, strlen(text));
}

static void print_folded(const char *text, int indent)
{
	int page = page_columns(INT_MAX), column = 0;

	for (bool first = true; *text; first = false) {
		int spaces = (int)strspn(text, " "), bytes = (int)strcspn(text + spaces, " ,");
		int columns;

		text += spaces;
		/* A comma within a number is no place to break. */
		while (text[bytes] == ',' && isdigit((unsigned char)text[++bytes]))
			bytes += (int)strcspn(text + bytes, " ,");
		columns = count_columns(text, bytes);
		if (!first && column + spaces + columns > page) {
			putchar('\n');
			column = 0;
			spaces = MAX(MIN(indent, page - columns), 0);
		}
		printf("%*s%.*s", spaces, "", bytes, text);
		column += spaces + columns;
		text += bytes;
	}
	putchar('\n');
}

void print_line(int indent, const char *format, ...)
{
	va_list values;
	char *text;
	int length;

	va_start(values, format);
	length = vasprintf(&text, format, values);
	va_end(values);
	if (length < 0)
		exit(fail("out of memory"));
	print_folded(text, indent);
	free(text);
}

void print_words(const char *text, int *column, int indent)
{
	while (*(text += strspn(text, " "))) {
		size_t bytes = kt_word_bytes(text);
		int columns = count_columns(text, bytes);

		if (*column > indent && *column + 1 + columns > PROSE_COLUMNS) {
			putchar('\n');
			*column = 0;
		}
		*column += printf("%*s", *column > indent ? 1 : indent - *column, "") + columns;
		fwrite(text, 1, bytes, stdout);
		text += bytes;
	}
}

void print_paragraph(const char *text, int indent)
{
	int column = 0;

	print_words(text, &column, indent);
	if (*text)
		putchar('\n');
}

void print_left(const char *text, int columns)
{
	printf("%s%*s", text, MAX(columns - text_columns(text), 0), "");
}

void print_right(const char *text, int columns)
{
	printf("%*s%s", MAX(columns - text_columns(text), 1), "", text);
}

void add_json_list(struct json *json, const char *key, const char *list)
{
	kt_json_begin_array(json, key);
	while (*list) {
		size_t bytes = strcspn(list, ",");

		kt_json_text(json, NULL, list, bytes);
		list += bytes + (list[bytes] == ',');
	}
	kt_json_end_array(json);
}

bool is_listed(const char *list, const char *name)
{
	for (; list && *list; list += strcspn(list, ", "), list += strspn(list, ", "))
		if (strcspn(list, ", ") == strlen(name) && strncmp(list, name, strlen(name)) == 0)
			return true;
	return false;
}

/* SPDX-License-Identifier: MIT */
#include "columns.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

/* Nothing is readable in less, so a narrower terminal is left to wrap lines itself. */
#define MIN_PAGE_COLUMNS 40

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

static int count_columns(const char *text, size_t bytes)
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

void print_left(const char *text, int columns)
{
	printf("%s%*s", text, MAX(columns - text_columns(text), 0), "");
}

void print_right(const char *text, int columns)
{
	printf("%*s%s", MAX(columns - text_columns(text), 1), "", text);
}

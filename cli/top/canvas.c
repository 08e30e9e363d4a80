// SPDX-License-Identifier: MIT
#include "canvas.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "../message.h"
#include "base/text.h"

#define MICRO_SIGN 0xb5
#define CUT_MARK "~"

static bool has_utf8;

struct glyph {
	const char *text; /* what to show */
	size_t bytes;
	size_t source_bytes;
	int columns;
};

void canvas_set_locale(void)
{
	setlocale(LC_CTYPE, "");
	has_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static struct glyph glyph_at(const char *text)
{
	uint32_t code;
	size_t bytes = kt_utf8_decode((const uint8_t *)text, strnlen(text, 4), &code);
	int columns = bytes && (has_utf8 || code < 0x80) ? wcwidth((wchar_t)code) : -1;

	if (columns >= 0)
		return (struct glyph){ text, bytes, bytes, columns };
	return (struct glyph){ bytes && code == MICRO_SIGN ? "u" : "?", 1, MAX(bytes, 1), 1 };
}

/* How many bytes fit in *columns, which it sets to what they take. */
static size_t fit(const char *text, size_t bytes, int *columns)
{
	size_t taken = 0;
	int used = 0;

	while (taken < bytes) {
		struct glyph glyph = glyph_at(text + taken);

		if (glyph.columns > *columns - used)
			break;
		used += glyph.columns;
		taken += glyph.source_bytes;
	}
	*columns = used;
	return taken;
}

int canvas_width(const char *text)
{
	int columns = INT_MAX;

	fit(text, strlen(text), &columns);
	return columns;
}

static void put(struct canvas *canvas, const char *text, size_t bytes, int columns)
{
	if (bytes && canvas->row >= 0 && canvas->row < canvas->rows)
		canvas->put(canvas, canvas->row, canvas->column, text, bytes);
	canvas->column += columns;
}

/* In runs, so that a combining character reaches the terminal with its base. */
static void put_text(struct canvas *canvas, const char *text, size_t bytes)
{
	const char *run = text, *end = text + bytes;
	int columns = 0;

	while (text < end) {
		struct glyph glyph = glyph_at(text);

		if (glyph.text == text) {
			columns += glyph.columns;
		} else {
			put(canvas, run, text - run, columns);
			put(canvas, glyph.text, glyph.bytes, glyph.columns);
			run = text + glyph.source_bytes;
			columns = 0;
		}
		text += glyph.source_bytes;
	}
	put(canvas, run, text - run, columns);
}

static void pad_to(struct canvas *canvas, int column)
{
	while (canvas->column < MIN(column, canvas->columns))
		put(canvas, " ", 1, 1);
}

static void put_cut(struct canvas *canvas, const char *text, int columns)
{
	int room = MIN(columns, canvas->columns - canvas->column);
	bool is_cut = canvas_width(text) > room;

	if (room <= 0)
		return;
	room -= is_cut;
	put_text(canvas, text, fit(text, strlen(text), &room));
	if (is_cut)
		put(canvas, CUT_MARK, strlen(CUT_MARK), 1);
}

void canvas_text(struct canvas *canvas, const char *text)
{
	put_cut(canvas, text, canvas->columns);
}

void canvas_left(struct canvas *canvas, const char *text, int columns)
{
	int end = canvas->column + columns;

	put_cut(canvas, text, columns);
	pad_to(canvas, end);
}

void canvas_right(struct canvas *canvas, const char *text, int columns)
{
	int end = canvas->column + columns;

	pad_to(canvas, end - canvas_width(text));
	put_cut(canvas, text, end - canvas->column);
}

void canvas_end_line(struct canvas *canvas)
{
	if (canvas->style == STYLE_SELECTED || canvas->style == STYLE_HEADING)
		pad_to(canvas, canvas->columns);
	canvas->row++;
	canvas->column = 0;
	canvas->style = STYLE_PLAIN;
}

static void wrap(struct canvas *canvas, const char *text, const char *end, int indent,
		 int max_lines)
{
	enum style style = canvas->style;

	indent = indent > canvas->columns / 2 ? canvas->columns / 8 : indent;
	do {
		int room = canvas->columns - canvas->column;
		size_t all = end - text, bytes = fit(text, all, &room);
		const char *space = bytes < all ? memrchr(text, ' ', bytes + 1) : NULL;

		canvas->style = style;
		if (!--max_lines) {
			canvas_text(canvas, text);
			bytes = all;
		} else {
			bytes = space && space > text ? (size_t)(space - text) : bytes;
			put_text(canvas, text, bytes);
		}
		/* A wide character may fit in no line. */
		text += bytes || !all || canvas->column > indent ? bytes
								 : glyph_at(text).source_bytes;
		while (text < end && *text == ' ')
			text++;
		canvas_end_line(canvas);
		if (text < end)
			pad_to(canvas, indent);
	} while (text < end);
}

void canvas_paragraph(struct canvas *canvas, const char *text, int indent, int max_lines)
{
	wrap(canvas, text, strchr(text, '\0'), indent, max_lines);
}

void canvas_page(struct canvas *canvas, const char *text)
{
	while (*text) {
		const char *end = strchrnul(text, '\n'), *tab = memchr(text, '\t', end - text);
		int indent = canvas->columns;

		if (tab) {
			put_text(canvas, text, fit(text, tab - text, &indent));
			text = tab + 1;
		}
		wrap(canvas, text, end, canvas->column, INT_MAX);
		text = end + !!*end;
	}
}

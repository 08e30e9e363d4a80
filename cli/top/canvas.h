/* SPDX-License-Identifier: MIT */
/* Lines of a fixed width, for a terminal or a pipe. What does not fit is cut, and never wraps. */
#ifndef CLI_TOP_CANVAS_H
#define CLI_TOP_CANVAS_H

#include <stdbool.h>
#include <stddef.h>

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_HEADING,
	STYLE_ALERT,
	STYLE_SELECTED,
	STYLES,
};

struct canvas {
	/* Is given each run of text in order, with the place where it begins. */
	void (*put)(struct canvas *canvas, int row, int column, const char *text, size_t bytes);
	int columns;
	int rows; /* INT_MAX for no limit */
	int row; /* lines above 0 are left out, which scrolls */
	int column;
	enum style style;
};

/* Takes the character set from the environment. Without UTF-8, all is shown in ASCII. */
void canvas_set_locale(void);
int canvas_width(const char *text);

/* In what is left of the line. */
void canvas_text(struct canvas *canvas, const char *text);
/* These fill that many columns. */
void canvas_left(struct canvas *canvas, const char *text, int columns);
void canvas_right(struct canvas *canvas, const char *text, int columns);
/* Also goes back to the plain style. */
void canvas_end_line(struct canvas *canvas);

/* Wraps one paragraph into at most that many lines, the later ones with an indent. */
void canvas_paragraph(struct canvas *canvas, const char *text, int indent, int max_lines);
/* Wraps each line. A tab in one is no space, but marks its indent. */
void canvas_page(struct canvas *canvas, const char *text);

#endif

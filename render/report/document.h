/* SPDX-License-Identifier: MIT */
/*
 * A report is a list of elements: plain text, table rows and pictures. The files in outline.h
 * build it once, and html.c, markdown.c and pdf.c each write it in their format.
 */
#ifndef KR_DOCUMENT_H
#define KR_DOCUMENT_H

#include <kutap/report.h>

#include "picture/markup.h"
#include "picture/words.h"

#define KR_MAX_COLUMNS 6
/* Narrower than a picture on its own, so that its text can be read on a page or in a ticket. */
#define KR_REPORT_PICTURE_WIDTH 900
/* Twice the pixels, for dense screens. */
#define KR_REPORT_PICTURE_SCALE 2
/* How much of its tone's colour is behind a lead. */
#define KR_LEAD_TINT 0.06

enum kr_element_kind {
	ELEMENT_TITLE,
	ELEMENT_SECTION,
	ELEMENT_HEADING,
	ELEMENT_PARAGRAPH,
	ELEMENT_ASIDE, /* in faint print */
	ELEMENT_WARNING,
	ELEMENT_LEAD, /* a headline, and then pairs of a label and a sentence */
	ELEMENT_FINDING, /* a line in bold, and a second */
	ELEMENT_COMMAND,
	ELEMENT_PICTURE, /* what it shows, and its file's name */
	ELEMENT_TABLE_HEAD, /* the rows of a table follow their head */
	ELEMENT_TABLE_ROW,
};

enum kr_tone {
	TONE_PLAIN,
	TONE_HEALTHY,
	TONE_TROUBLE,
};

/* A table's first column is words, and the others are figures. */
struct kr_element {
	enum kr_element_kind kind;
	char *texts[KR_MAX_COLUMNS];
	int text_count;
	struct kutap_picture *picture;
	/* A row's bar, from 0 to 1, and whether the row is a share of one above it. */
	double share;
	enum kr_colour_class cls;
	bool indented;
	enum kr_tone tone; /* of a lead */
};

struct kutap_report {
	struct kr_element *elements; /* the title first */
	size_t count;
	size_t capacity;
	const struct kr_palette *palette;

	/* Only while it is being opened. */
	struct kutap_trace *trace;
	struct kutap_report_options options;
	struct kutap_selection selection;
	struct kr_element spare; /* returned in place of a new element when memory runs out */
	bool out_of_memory;
};

/*
 * document.c. These set out_of_memory, and never fail otherwise. An element is valid until the next
 * is added.
 */
struct kr_element *kr_add_element(struct kutap_report *report, enum kr_element_kind kind,
				  const char *format, ...) KR_PRINTF(3);
/* Another text for the last element, such as a row's next cell. */
void kr_add_text(struct kutap_report *report, const char *format, ...) KR_PRINTF(2);
/* The box on the first screen. It takes up to two lines, each with a label such as "Why". */
void kr_add_lead(struct kutap_report *report, enum kr_tone tone, const char *format, ...)
	KR_PRINTF(3);
void kr_add_lead_line(struct kutap_report *report, const char *label, const char *format, ...)
	KR_PRINTF(3);
/* Begins a table with these titles, which end with NULL. */
void kr_add_table(struct kutap_report *report, const char *const *titles);
enum kr_colour_class kr_cause_class(uint32_t cause);
void kr_set_bar(struct kr_element *row, int64_t part, int64_t whole, enum kr_colour_class cls);
/* Takes ownership of a picture and adds it. It is built first, unless it has a height. */
int kr_add_picture(struct kutap_report *report, struct kutap_picture *picture,
		   const char *file_name, struct kutap_error *error);
int kr_begin_report_picture(struct kutap_report *report, struct kutap_picture_options options,
			    struct kutap_picture **picture, struct kutap_error *error);

uint32_t kr_tone_colour(const struct kr_palette *palette, enum kr_tone tone);
/* On paper a heading stays with what follows, words with their picture, and a table in one piece. */
bool kr_keeps_with_next(const struct kutap_report *report, const struct kr_element *element);

/* The writers leave failures to write in the stream. */
cairo_status_t kr_write_report_html(const struct kutap_report *report, FILE *file);
void kr_write_report_markdown(const struct kutap_report *report, FILE *file);
cairo_status_t kr_write_report_pdf(const struct kutap_report *report, FILE *file);

static inline bool kr_ends_table(const struct kutap_report *report, const struct kr_element *row)
{
	return row + 1 == report->elements + report->count || row[1].kind != ELEMENT_TABLE_ROW;
}

#endif

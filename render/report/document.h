/* SPDX-License-Identifier: MIT */
/*
 * A report is a list of elements: plain text, table rows and pictures. report.c, findings.c and
 * tables.c build it once, and html.c, markdown.c and pdf.c each write it in their format.
 */
#ifndef KR_DOCUMENT_H
#define KR_DOCUMENT_H

#include <kutap/report.h>

#include "picture/markup.h"
#include "picture/words.h"

#define KR_MAX_COLUMNS 6
/* Narrower than a picture on its own, so that its text can be read on a page or in a ticket. */
#define KR_REPORT_PICTURE_WIDTH 1100
/* Twice the pixels, for dense screens. */
#define KR_REPORT_PICTURE_SCALE 2

enum kr_element_kind {
	ELEMENT_TITLE,
	ELEMENT_SECTION,
	ELEMENT_HEADING,
	ELEMENT_PARAGRAPH,
	ELEMENT_ASIDE, /* in faint print */
	ELEMENT_WARNING,
	ELEMENT_FINDING, /* a line in bold, and a second */
	ELEMENT_COMMAND,
	ELEMENT_PICTURE, /* what it shows, and its file's name */
	ELEMENT_TABLE_HEAD, /* the rows of a table follow their head */
	ELEMENT_TABLE_ROW,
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
/* Begins a table with these titles, which end with NULL. */
void kr_add_table(struct kutap_report *report, const char *const *titles);
void kr_set_bar(struct kr_element *row, int64_t part, int64_t whole, enum kr_colour_class cls);
/* Takes ownership of a picture and adds it. One from kr_begin_report_picture() is built. */
int kr_add_picture(struct kutap_report *report, struct kutap_picture *picture,
		   const char *file_name, struct kutap_error *error);
int kr_begin_report_picture(struct kutap_report *report, struct kutap_picture_options options,
			    struct kutap_picture **picture, struct kutap_error *error);

struct kutap_explanation;
struct kutap_stats;

/* findings.c */
int kr_list_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error);
int kr_add_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		    struct kutap_error *error);

/* tables.c */
void kr_add_load(struct kutap_report *report, struct kutap_stats *stats, bool selects_threads);
void kr_add_tables(struct kutap_report *report, struct kutap_stats *stats);

/* The writers leave failures to write in the stream. */
cairo_status_t kr_write_report_html(const struct kutap_report *report, FILE *file);
void kr_write_report_markdown(const struct kutap_report *report, FILE *file);
cairo_status_t kr_write_report_pdf(const struct kutap_report *report, FILE *file);

static inline bool kr_ends_table(const struct kutap_report *report, const struct kr_element *row)
{
	return row + 1 == report->elements + report->count || row[1].kind != ELEMENT_TABLE_ROW;
}

#endif

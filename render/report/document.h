/* SPDX-License-Identifier: MIT */
/*
 * A report is a list of blocks of plain text and pictures. report.c, findings.c and tables.c word
 * it once, and html.c, markdown.c and pdf.c each set it in their own way.
 */
#ifndef KR_DOCUMENT_H
#define KR_DOCUMENT_H

#include <kutap/report.h>

#include "picture/markup.h"
#include "picture/picture.h"

#define KR_MAX_COLUMNS 6
/* Narrower than a picture on its own, so that its text can be read on a page or in a ticket. */
#define KR_REPORT_PICTURE_WIDTH 1100

enum kr_passage_kind {
	PASSAGE_TITLE,
	PASSAGE_SECTION,
	PASSAGE_HEADING,
	PASSAGE_PARAGRAPH,
	PASSAGE_ASIDE, /* in faint print */
	PASSAGE_WARNING,
	PASSAGE_FINDING, /* a line in bold, and a second */
	PASSAGE_COMMAND,
	PASSAGE_PICTURE, /* what it shows, and its file's name */
	PASSAGE_TABLE_HEAD, /* the rows of a table follow their head */
	PASSAGE_TABLE_ROW,
};

/* A table's first column is words, and the others are figures. */
struct kr_passage {
	enum kr_passage_kind kind;
	char *texts[KR_MAX_COLUMNS];
	int text_count;
	struct kutap_picture *picture;
	/* A row's bar, from 0 to 1, and whether the row is a share of one above it. */
	double share;
	enum kr_ink ink;
	bool indented;
};

struct kutap_report {
	struct kr_passage *passages; /* the title first */
	size_t count;
	size_t capacity;
	const struct kr_palette *palette;

	/* Only while it is being opened. */
	struct kutap_trace *trace;
	struct kutap_report_options options;
	struct kutap_selection selection;
	struct kr_passage spare; /* takes what there was no memory for */
	bool out_of_memory;
};

/*
 * document.c. These set out_of_memory, and never fail otherwise. A passage is valid until the next
 * is added.
 */
struct kr_passage *kr_say(struct kutap_report *report, enum kr_passage_kind kind,
			  const char *format, ...) KR_PRINTF(3);
/* Another text for the last passage, such as a row's next cell. */
void kr_say_more(struct kutap_report *report, const char *format, ...) KR_PRINTF(2);
/* Begins a table with these titles, which end with NULL. */
void kr_say_table(struct kutap_report *report, const char *const *titles);
void kr_set_bar(struct kr_passage *row, int64_t part, int64_t whole, enum kr_ink ink);
/* Makes a picture from kr_picture_begin() the report's, builds it, and adds it. */
int kr_say_picture(struct kutap_report *report, struct kutap_picture *picture,
		   const char *file_name, struct kutap_error *error);
int kr_begin_report_picture(struct kutap_report *report, struct kutap_picture_options options,
			    struct kutap_picture **picture, struct kutap_error *error);

/* As in "12.5%". */
#define KR_PERCENT(part, whole) kr_format_percent(part, whole, (char[16]){ 0 })
char *kr_format_percent(int64_t part, int64_t whole, char text[16]);

struct kutap_explanation;
struct kutap_stats;

/* findings.c */
int kr_list_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error);
int kr_tell_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error);

/* tables.c */
void kr_tell_load(struct kutap_report *report, struct kutap_stats *stats);
void kr_tell_tables(struct kutap_report *report, struct kutap_stats *stats);

/* The writers leave failures to write in the sink. */
cairo_status_t kr_write_report_html(const struct kutap_report *report, FILE *file);
void kr_write_report_markdown(const struct kutap_report *report, FILE *file);
cairo_status_t kr_write_report_pdf(const struct kutap_report *report, struct kr_sink *sink);

static inline bool kr_ends_table(const struct kutap_report *report, const struct kr_passage *row)
{
	return row + 1 == report->passages + report->count || row[1].kind != PASSAGE_TABLE_ROW;
}

#endif

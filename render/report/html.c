// SPDX-License-Identifier: MIT
/* The report as one HTML file. It has no script, so that a ticket system need not distrust it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "present/words.h"
#include "report/document.h"

/* Below this a table's figures stand under its words, and a picture is drawn anew or scrolls. */
#define NARROW_SCREEN "600px"
#define NARROW_PICTURE_WIDTH 356
#define MAX_KEPT_BYTES 36

static const char style[] =
	"body { max-width: 900px; margin: 24px auto 48px; padding: 0 16px; color: var(--text);\n"
	"  background: var(--paper); font: 15px/1.5 system-ui, sans-serif;\n"
	"  overflow-wrap: break-word; print-color-adjust: exact; }\n"
	"h1 { margin: 0; font-size: 19px; }\n"
	"h2 { margin: 28px 0 8px; font-size: 19px; border-bottom: 1px solid var(--grid); }\n"
	"h3 { margin: 24px 0 4px; font-size: 16px; }\n"
	"p { margin: 8px 0; }\n"
	"h1 + .aside { margin-top: 0; }\n"
	"span { display: inline-block; max-width: 100%; text-decoration: inherit; }\n"
	"a { color: var(--link); }\n"
	".aside { margin-top: 6px; color: var(--faint); font-size: 13px; }\n"
	".warning, .finding { margin: 8px 0; padding: 2px 12px; border-left: 3px solid var(--grid); }\n"
	".warning { color: var(--alarm); border-color: var(--alarm); }\n"
	".lead { margin: 14px 0; padding: 14px 20px 16px; border-left: 5px solid; border-radius: 4px; }\n"
	".lead p { margin: 0; font-size: 22px; line-height: 1.3; font-weight: bold; }\n"
	"dl { display: grid; grid-template-columns: 6.5em minmax(0, 1fr); gap: 6px 12px;\n"
	"  margin: 10px 0 0; font-size: 16px; }\n"
	"dt { color: var(--faint); font-weight: bold; }\n"
	"dd { margin: 0; }\n"
	"figure { margin: 12px 0; overflow-x: auto; border: 1px solid var(--grid); }\n"
	"img { display: block; width: 100%; height: auto; }\n"
	"pre { padding: 8px 12px; white-space: pre-wrap; font-size: 13px; background: var(--idle); }\n"
	"table { width: 100%; margin: 18px 0 4px; border-collapse: collapse; table-layout: fixed;\n"
	"  font-size: 14px; }\n"
	"tr { border-bottom: 1px solid var(--grid); }\n"
	"th, td { padding: 3px 8px 3px 0; text-align: left; }\n"
	":is(th, td):nth-child(2) { width: 10%; }\n"
	":is(th, td):nth-child(n+3) { width: 5.5em; padding-right: 0; text-align: right;\n"
	"  white-space: nowrap; }\n"
	".indented { padding-left: 24px; }\n"
	"td div { height: 12px; min-width: 2px; box-shadow: inset 0 0 0 1px #8884; }\n"
	".together, figure, table, .finding, .lead { break-inside: avoid; }\n"
	"h2, h3 { break-after: avoid; }\n"
	"@page { margin: 15mm; }\n"
	"@media print { body { margin: 0; padding: 0; font-size: 13px; } table { font-size: 12px; }\n"
	"  img { max-height: 190mm; object-fit: contain; } }\n"
	"@media screen and (max-width: " NARROW_SCREEN ") {\n"
	"  .lead { padding: 12px 14px; }\n"
	"  .lead p { font-size: 19px; }\n"
	"  dl { display: block; font-size: 15px; }\n"
	"  dt { margin-top: 8px; }\n"
	"  figure > img { min-width: 800px; }\n"
	"  table, tbody { display: block; }\n"
	"  tr { display: flex; flex-wrap: wrap; align-items: center; padding: 3px 0; }\n"
	"  th, td { box-sizing: border-box; min-width: 0; padding-top: 0; padding-bottom: 0; }\n"
	"  :is(th, td):first-child { flex: 0 0 100%; }\n"
	"  :is(th, td):nth-child(2) { flex: 1 1 0; }\n"
	"  :is(th, td):nth-child(n+3) { flex: 0 0 auto; width: 18.5%; font-size: 12px; }\n"
	"}\n";

/* Keeps "redis-server/184" and "1.20 s" on one line each, where a browser would break them. */
static void write_words(FILE *file, const char *text)
{
	while (*text) {
		size_t bytes = kt_word_bytes(text) ?: 1;
		bool is_kept = bytes > 1 && bytes <= MAX_KEPT_BYTES && strcspn(text, " -") < bytes;

		fputs(is_kept ? "<span>" : "", file);
		kr_write_html_bytes(file, text, bytes);
		fputs(is_kept ? "</span>" : "", file);
		text += bytes;
	}
}

static void write_element(FILE *file, const char *tag, const char *attributes, const char *text)
{
	fprintf(file, "<%s%s>", tag, attributes);
	if (!strcmp(tag, "title"))
		kr_write_html(file, text);
	else
		write_words(file, text);
	fprintf(file, "</%s>\n", tag);
}

static void write_head(FILE *file, const struct kutap_report *report)
{
	const struct kr_palette *palette = report->palette;

	fputs(KR_HTML_START
	      "<meta http-equiv=\"Content-Security-Policy\" "
	      "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n",
	      file);
	write_element(file, "title", "", report->elements->texts[0]);
	fprintf(file,
		"<style>\n:root { --paper: #%06x; --text: #%06x; --faint: #%06x; --grid: #%06x;\n"
		"  --alarm: #%06x; --link: #%06x; --idle: #%06x; }\n%s</style>\n</head>\n<body>\n",
		palette->paper, palette->text, palette->faint_text, palette->grid, palette->alarm,
		kr_blend(kr_class_colour(palette, CLASS_USER), palette->text, 0.2),
		kr_class_colour(palette, CLASS_IDLE), style);
}

/* Ends an <img> or <source> with the picture's size, and the picture as that attribute. */
static cairo_status_t write_image(FILE *file, const char *attribute,
				  const struct kutap_picture *picture)
{
	char *png = NULL;
	size_t bytes;
	FILE *memory = open_memstream(&png, &bytes);
	cairo_status_t status;

	if (!memory)
		return CAIRO_STATUS_NO_MEMORY;
	status = kr_write_png(picture, memory);
	if (ferror(memory))
		status = CAIRO_STATUS_NO_MEMORY;
	if (fclose(memory) || !png)
		status = CAIRO_STATUS_NO_MEMORY;
	if (!status) {
		fprintf(file, " width=\"%u\" height=\"%d\" %s=\"data:image/png;base64,",
			picture->options.width, picture->height, attribute);
		kr_write_base64(file, png, bytes);
		fputs("\">\n", file);
	}
	free(png);
	return status;
}

static cairo_status_t write_picture(FILE *file, const struct kr_element *element)
{
	struct kutap_picture copy;
	bool reflows = kr_picture_reflow(element->picture, NARROW_PICTURE_WIDTH, &copy) == &copy;
	cairo_status_t status = CAIRO_STATUS_SUCCESS;

	fputs("<figure>", file);
	if (reflows) {
		fputs("<picture><source media=\"screen and (max-width: " NARROW_SCREEN ")\"", file);
		status = write_image(file, "srcset", &copy);
	}
	fputs("<img alt=\"", file);
	kr_write_html(file, element->texts[0]);
	fputc('"', file);
	status = status ?: write_image(file, "src", element->picture);
	fputs(reflows ? "</picture></figure>\n" : "</figure>\n", file);
	return status;
}

static void write_lead(FILE *file, const struct kr_palette *palette, const struct kr_element *lead)
{
	uint32_t colour = kr_tone_colour(palette, lead->tone);

	fprintf(file, "<section class=\"lead\" style=\"border-color: #%06x; background: #%06x\">\n",
		colour, kr_blend(palette->paper, colour, KR_LEAD_TINT));
	write_element(file, "p", "", lead->texts[0]);
	for (int i = 1; i < lead->text_count; i++) {
		fputs(i == 1 ? "<dl>\n" : "", file);
		write_element(file, i % 2 ? "dt" : "dd", "", lead->texts[i]);
	}
	fputs(lead->text_count > 1 ? "</dl>\n</section>\n" : "</section>\n", file);
}

static void write_row(FILE *file, const struct kutap_report *report, const struct kr_element *row)
{
	bool is_head = row->kind == ELEMENT_TABLE_HEAD;
	const char *cell = is_head ? "th" : "td";

	fputs(is_head ? "<table>\n<tr>" : "<tr>", file);
	write_element(file, cell, row->indented ? " class=\"indented\"" : "", row->texts[0]);
	if (is_head)
		fputs("<th></th>", file);
	else
		fprintf(file, "<td><div style=\"width: %ld%%; background: #%06x\"></div></td>",
			lround(100 * row->share), kr_class_colour(report->palette, row->cls));
	for (int i = 1; i < row->text_count; i++)
		write_element(file, cell, "", row->texts[i]);
	fputs(kr_ends_table(report, row) ? "</tr>\n</table>\n" : "</tr>\n", file);
}

/* The summary's findings and the headings come in the same order, so each links to its own. */
static void write_text(FILE *file, const struct kr_element *element, int *findings, int *headings)
{
	static const char *const elements[][2] = {
		[ELEMENT_TITLE] = { "h1", "" },
		[ELEMENT_SECTION] = { "h2", "" },
		[ELEMENT_PARAGRAPH] = { "p", "" },
		[ELEMENT_ASIDE] = { "p", " class=\"aside\"" },
		[ELEMENT_WARNING] = { "p", " class=\"warning\"" },
		[ELEMENT_COMMAND] = { "pre", "" },
	};
	char attributes[48];

	if (element->kind == ELEMENT_HEADING) {
		snprintf(attributes, sizeof(attributes), " id=\"stall-%d\"", ++*headings);
		write_element(file, "h3", attributes, element->texts[0]);
	} else if (element->kind == ELEMENT_FINDING) {
		snprintf(attributes, sizeof(attributes), " href=\"#stall-%d\"", ++*findings);
		fputs("<div class=\"finding\">", file);
		write_element(file, "a", attributes, element->texts[0]);
		write_element(file, "div", "", element->texts[1]);
		fputs("</div>\n", file);
	} else {
		write_element(file, elements[element->kind][0], elements[element->kind][1],
			      element->texts[0]);
	}
}

cairo_status_t kr_write_report_html(const struct kutap_report *report, FILE *file)
{
	cairo_status_t status = CAIRO_STATUS_SUCCESS;
	int findings = 0, headings = 0;
	bool in_group = false;

	write_head(file, report);
	for (size_t i = 0; i < report->count && !status; i++) {
		const struct kr_element *element = &report->elements[i];
		bool continues = kr_keeps_with_next(report, element);

		if (continues && !in_group)
			fputs("<div class=\"together\">\n", file);
		if (element->kind == ELEMENT_LEAD)
			write_lead(file, report->palette, element);
		else if (element->kind == ELEMENT_PICTURE)
			status = write_picture(file, element);
		else if (element->kind >= ELEMENT_TABLE_HEAD)
			write_row(file, report, element);
		else
			write_text(file, element, &findings, &headings);
		if (in_group && !continues)
			fputs("</div>\n", file);
		in_group = continues;
	}
	fputs("</body>\n</html>\n", file);
	return status;
}

// SPDX-License-Identifier: MIT
/* The report as one HTML file. It has no script, so that a ticket system need not distrust it. */
#include <math.h>
#include <stdlib.h>

#include "report/document.h"

static const char style[] =
	"body { max-width: 1100px; margin: 32px auto; padding: 0 20px; color: var(--text);\n"
	"  background: var(--paper); font: 15px/1.5 system-ui, sans-serif;\n"
	"  overflow-wrap: anywhere; print-color-adjust: exact; }\n"
	"h1 { margin: 0; font-size: 28px; }\n"
	"h2 { margin: 36px 0 10px; font-size: 21px; border-bottom: 1px solid var(--grid); }\n"
	"h3 { margin: 32px 0 4px; font-size: 17px; }\n"
	"h2 + h3 { margin-top: 16px; }\n"
	"h2, h3 { break-after: avoid; }\n"
	"p { margin: 8px 0; }\n"
	"a { color: inherit; font-weight: bold; text-decoration: none; }\n"
	"a:hover { text-decoration: underline; }\n"
	".aside { margin-top: 4px; color: var(--faint); font-size: 13px; }\n"
	".warning, .finding { margin: 8px 0; padding: 2px 12px; border-left: 3px solid var(--accent); }\n"
	".warning { color: var(--alarm); border-color: var(--alarm); }\n"
	"img { display: block; max-width: 100%; height: auto; margin: 12px 0;\n"
	"  outline: 1px solid var(--grid); }\n"
	"pre { padding: 8px 12px; white-space: pre-wrap; font-size: 13px; background: var(--idle); }\n"
	"table { width: 100%; margin: 18px 0 4px; border-collapse: collapse; font-size: 14px;\n"
	"  break-inside: avoid; }\n"
	"th, td { padding: 3px 8px 3px 0; text-align: left; border-bottom: 1px solid var(--grid); }\n"
	"th:nth-child(n+3), td:nth-child(n+3) { width: 84px; text-align: right; white-space: nowrap; }\n"
	"th:nth-child(2), td:nth-child(2) { width: 18%; }\n"
	".indented { padding-left: 24px; }\n"
	"td div { height: 12px; min-width: 2px; box-shadow: inset 0 0 0 1px #8884; }\n";

static void write_element(FILE *file, const char *tag, const char *attributes, const char *text)
{
	fprintf(file, "<%s%s>", tag, attributes);
	kr_write_html(file, text);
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
		"  --alarm: #%06x; --accent: #%06x; --idle: #%06x; }\n%s</style>\n</head>\n<body>\n",
		palette->paper, palette->text, palette->faint_text, palette->grid, palette->alarm,
		palette->accent, kr_class_colour(palette, CLASS_IDLE), style);
}

static cairo_status_t write_picture(FILE *file, const struct kr_element *element)
{
	char *png = NULL;
	size_t bytes;
	FILE *memory = open_memstream(&png, &bytes);
	cairo_status_t status;

	if (!memory)
		return CAIRO_STATUS_NO_MEMORY;
	status = kr_write_png(element->picture, memory);
	if (ferror(memory))
		status = CAIRO_STATUS_NO_MEMORY;
	if (fclose(memory) || !png)
		status = CAIRO_STATUS_NO_MEMORY;
	if (!status) {
		fprintf(file, "<img width=\"%u\" height=\"%d\" alt=\"",
			element->picture->options.width, element->picture->height);
		kr_write_html(file, element->texts[0]);
		fputs("\" src=\"data:image/png;base64,", file);
		kr_write_base64(file, png, bytes);
		fputs("\">\n", file);
	}
	free(png);
	return status;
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

	write_head(file, report);
	for (size_t i = 0; i < report->count && !status; i++) {
		const struct kr_element *element = &report->elements[i];

		if (element->kind == ELEMENT_PICTURE)
			status = write_picture(file, element);
		else if (element->kind >= ELEMENT_TABLE_HEAD)
			write_row(file, report, element);
		else
			write_text(file, element, &findings, &headings);
	}
	fputs("</body>\n</html>\n", file);
	return status;
}

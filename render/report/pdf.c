// SPDX-License-Identifier: MIT
/* The report on A4 pages. Its text stays text, and its pictures stay outlines. */
#include <cairo-pdf.h>
#include <math.h>

#include "report/document.h"

#define A4_WIDTH_POINTS 595.276
/* In units of which body text is 12. */
#define PAGE_WIDTH 760.0
#define PAGE_HEIGHT (PAGE_WIDTH * M_SQRT2)
#define MARGIN 44.0
#define TEXT_WIDTH (PAGE_WIDTH - 2 * MARGIN)
#define PAGE_BOTTOM (PAGE_HEIGHT - MARGIN - 10)
#define LINE 17.0
#define FIGURE_WIDTH 66.0
#define BAR_WIDTH 80.0
#define LEAD_PADDING 14.0
#define LEAD_LABEL_WIDTH 92.0
/* So that a heading and a few lines still fit above the tallest. */
#define MAX_PICTURE_HEIGHT (PAGE_BOTTOM - MARGIN - 240)

struct typesetter {
	const struct kutap_report *report;
	const struct kr_palette *palette;
	cairo_t *cairo;
	/* While measuring, both are of PASS_MEASURE. */
	struct kr_painter shapes, text;
};

static double set_lines(const struct typesetter *setter, struct kr_pen pen, double size, double x,
			double top, double room, const char *text)
{
	int lines;

	cairo_save(setter->cairo);
	cairo_translate(setter->cairo, x, top);
	cairo_scale(setter->cairo, size, size);
	lines = kr_paragraph(&setter->text, pen, 0, LINE / 2, room / size, LINE, text);
	cairo_restore(setter->cairo);
	return lines * LINE * size;
}

/* Each of the set_ functions returns the height that it takes, with the space around. */
static double set_prose(const struct typesetter *setter, const struct kr_element *element,
			double top)
{
	static const struct {
		enum kr_font font;
		double size, above, indent;
	} styles[] = {
		[ELEMENT_TITLE] = { FONT_BOLD, 1.45, 0, 0 },
		[ELEMENT_SECTION] = { FONT_BOLD, 1.3, 20, 0 },
		[ELEMENT_HEADING] = { FONT_BOLD, 1.1, 14, 0 },
		[ELEMENT_PARAGRAPH] = { FONT_BODY, 1, 5, 0 },
		[ELEMENT_ASIDE] = { FONT_SMALL, 1, 3, 0 },
		[ELEMENT_WARNING] = { FONT_BODY, 1, 6, 12 },
		[ELEMENT_FINDING] = { FONT_BOLD, 1, 8, 12 },
		[ELEMENT_COMMAND] = { FONT_SMALL, 1, 10, 12 },
	};
	const struct kr_palette *palette = setter->palette;
	enum kr_element_kind kind = element->kind;
	struct kr_pen pen = { styles[kind].font, kind == ELEMENT_WARNING ? palette->alarm
						 : kind == ELEMENT_ASIDE ? palette->faint_text
									 : palette->text };
	uint32_t rule = kind == ELEMENT_WARNING	  ? palette->alarm
			: kind == ELEMENT_FINDING ? palette->accent
						  : palette->grid;
	double indent = styles[kind].indent, y = top + styles[kind].above, height = 0;

	for (int i = 0; i < element->text_count; i++, pen.font = FONT_BODY)
		height += set_lines(setter, pen, styles[kind].size, MARGIN + indent, y + height,
				    TEXT_WIDTH - indent, element->texts[i]);
	if (indent > 0)
		kr_box(&setter->shapes, MARGIN, y, 3, height, rule);
	if (kind == ELEMENT_SECTION)
		kr_box(&setter->shapes, MARGIN, y + height, TEXT_WIDTH, 0.7, rule);
	return styles[kind].above + height + (kind == ELEMENT_SECTION ? 4 : 0);
}

static double set_lead_text(const struct typesetter *setter, const struct kr_element *lead,
			    double top)
{
	const struct kr_palette *palette = setter->palette;
	double x = MARGIN + 4 + LEAD_PADDING, room = TEXT_WIDTH - 4 - 2 * LEAD_PADDING;
	double y = top + LEAD_PADDING - 3;

	y += set_lines(setter, (struct kr_pen){ FONT_BOLD, palette->text }, 1.5, x, y, room,
		       lead->texts[0]);
	for (int i = 1; i + 1 < lead->text_count; i += 2) {
		y += 7;
		set_lines(setter, (struct kr_pen){ FONT_BOLD, palette->faint_text }, 1.05, x, y,
			  LEAD_LABEL_WIDTH, lead->texts[i]);
		y += set_lines(setter, (struct kr_pen){ FONT_BODY, palette->text }, 1.05,
			       x + LEAD_LABEL_WIDTH, y, room - LEAD_LABEL_WIDTH,
			       lead->texts[i + 1]);
	}
	return y + LEAD_PADDING - top;
}

static double set_lead(const struct typesetter *setter, const struct kr_element *lead, double top)
{
	uint32_t colour = kr_tone_colour(setter->palette, lead->tone);
	struct typesetter measurer = *setter;
	double height;

	measurer.text.pass = PASS_MEASURE;
	height = set_lead_text(&measurer, lead, 0);
	top += LEAD_PADDING;
	kr_box(&setter->shapes, MARGIN, top, TEXT_WIDTH, height,
	       kr_blend(setter->palette->paper, colour, KR_LEAD_TINT));
	kr_box(&setter->shapes, MARGIN, top, 4, height, colour);
	return LEAD_PADDING + set_lead_text(setter, lead, top);
}

/* A picture that can be is drawn as wide as the text, so that its letters are as large. */
static double set_picture(const struct typesetter *setter, struct kutap_picture *original,
			  double top)
{
	struct kutap_picture copy, *picture = kr_picture_reflow(original, TEXT_WIDTH, &copy);
	double scale =
		fmin(TEXT_WIDTH / picture->options.width, MAX_PICTURE_HEIGHT / picture->height);
	double width = picture->options.width * scale, height = picture->height * scale;

	kr_box(&setter->shapes, MARGIN - 1, top + 7, width + 2, height + 2, setter->palette->grid);
	if (setter->shapes.pass == PASS_SHAPES) {
		cairo_save(setter->cairo);
		cairo_translate(setter->cairo, MARGIN, top + 8);
		cairo_scale(setter->cairo, scale, scale);
		/* The context keeps a failure, and is asked at the end. */
		kutap_picture_draw(picture, setter->cairo, NULL);
		cairo_restore(setter->cairo);
	}
	return height + 10;
}

static double set_row(const struct typesetter *setter, const struct kr_element *row, double top)
{
	const struct kr_palette *palette = setter->palette;
	bool is_head = row->kind == ELEMENT_TABLE_HEAD;
	struct kr_pen pen = { is_head ? FONT_BOLD : FONT_BODY, palette->text };
	double bar_x = MARGIN + TEXT_WIDTH - (row->text_count - 1) * FIGURE_WIDTH - BAR_WIDTH;
	double x = MARGIN + (row->indented ? 18 : 0), y = top + (is_head ? 14 : 2);
	double room = (is_head ? bar_x + BAR_WIDTH : bar_x) - x - 10;
	double bottom = y + set_lines(setter, pen, 1, x, y, room, row->texts[0]) + 2;
	double bar_width = fmax(row->share * BAR_WIDTH, 1.5);
	uint32_t colour = kr_class_colour(palette, row->cls);

	if (!is_head) {
		kr_box(&setter->shapes, bar_x, y + 3, bar_width, 11,
		       kr_blend(colour, palette->text, 0.2));
		kr_box(&setter->shapes, bar_x + 0.5, y + 3.5, bar_width - 1, 10, colour);
	}
	pen.align = ALIGN_RIGHT;
	for (int i = 1; i < row->text_count; i++)
		kr_text(&setter->text, pen, bar_x + BAR_WIDTH + i * FIGURE_WIDTH, y + LINE / 2,
			row->texts[i]);
	kr_box(&setter->shapes, MARGIN, bottom, TEXT_WIDTH, 0.5, palette->grid);
	return bottom - top;
}

static double set_element(const struct typesetter *setter, const struct kr_element *element,
			  double top)
{
	if (element->kind == ELEMENT_LEAD)
		return set_lead(setter, element, top);
	if (element->kind == ELEMENT_PICTURE)
		return set_picture(setter, element->picture, top);
	if (element->kind >= ELEMENT_TABLE_HEAD)
		return set_row(setter, element, top);
	return set_prose(setter, element, top);
}

static double measure(struct typesetter setter, const struct kr_element *element, bool with_group)
{
	double height = 0;

	setter.shapes.pass = setter.text.pass = PASS_MEASURE;
	do
		height += set_element(&setter, element, 0);
	while (with_group && kr_keeps_with_next(setter.report, element++));
	return height;
}

static void begin_page(const struct typesetter *setter, int number)
{
	struct kr_pen pen = { FONT_SMALL, setter->palette->faint_text, ALIGN_RIGHT };
	char text[16];

	if (number > 1)
		cairo_show_page(setter->cairo);
	kr_box(&setter->shapes, 0, 0, PAGE_WIDTH, PAGE_HEIGHT, setter->palette->paper);
	snprintf(text, sizeof(text), "%d", number);
	kr_text(&setter->text, pen, PAGE_WIDTH - MARGIN, PAGE_HEIGHT - MARGIN + 10, text);
}

static void set_pages(const struct typesetter *setter)
{
	const struct kutap_report *report = setter->report;
	double y = MARGIN;
	int page = 1;

	begin_page(setter, page);
	for (size_t i = 0; i < report->count; i++) {
		const struct kr_element *element = &report->elements[i];
		/* Within a group, only one that no page can hold needs a break. */
		bool continues = i && kr_keeps_with_next(report, element - 1);

		if (y > MARGIN && y + measure(*setter, element, !continues) > PAGE_BOTTOM) {
			begin_page(setter, ++page);
			y = MARGIN;
		}
		y += set_element(setter, element, y);
	}
}

cairo_status_t kr_write_report_pdf(const struct kutap_report *report, FILE *file)
{
	struct kr_fonts *fonts;
	cairo_surface_t *surface;
	cairo_status_t status;
	cairo_t *cairo;

	/* Opening the report has shown that there are fonts. */
	if (kr_fonts_new(&fonts, NULL))
		return CAIRO_STATUS_NO_MEMORY;
	surface = cairo_pdf_surface_create_for_stream(kr_cairo_write, file, A4_WIDTH_POINTS,
						      A4_WIDTH_POINTS * M_SQRT2);
	cairo = cairo_create(surface);
	cairo_scale(cairo, A4_WIDTH_POINTS / PAGE_WIDTH, A4_WIDTH_POINTS / PAGE_WIDTH);
	set_pages(&(struct typesetter){ report,
					report->palette,
					cairo,
					{ PASS_SHAPES, fonts, cairo },
					{ PASS_TEXT, fonts, cairo } });
	status = cairo_status(cairo);
	cairo_destroy(cairo);
	status = kr_finish_surface(surface, status);
	kr_fonts_free(fonts);
	return status;
}

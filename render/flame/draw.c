// SPDX-License-Identifier: MIT
/* A flame graph as shapes and text. */
#include <glib.h>
#include <math.h>
#include <string.h>

#include "flame/flame.h"
#include "picture/draw.h"
#include "picture/markup.h"
#include "picture/words.h"

#define ROW_HEIGHT 19
#define BAR_HEIGHT 2
#define PADDING 4
#define MIN_LABEL_ROOM 26
#define MIN_CHARACTER_WIDTH 3
#define FIGURES_GAP 14

struct rectangle {
	double x, y, width, height;
};

static bool has_bars(const struct kr_flame *flame)
{
	return flame->options.kind == KUTAP_PROFILE_WALL && !kr_flame_is_differential(flame);
}

static void add_swatch(struct kr_legend *legend, const char *meaning, uint32_t colour)
{
	double x = kr_add_to_legend(legend, meaning);

	kr_box(legend->scene->painter, x, legend->middle - KR_SWATCH / 2.0, KR_SWATCH, KR_SWATCH,
	       colour);
}

/* Returns the height at which it ends. */
static int draw_header(const struct kr_scene *scene)
{
	const struct kr_flame *flame = kr_flame_of(scene->picture);
	struct kr_legend legend = { scene, KR_MARGIN, KR_MARGIN, kr_draw_titles(scene) + KR_LINE };
	double x;

	if (kr_flame_is_differential(flame)) {
		static const char *const meanings[] = { "gone", "halved", "the same", "doubled",
							"new" };

		for (int step = 0; step < (int)ARRAY_SIZE(meanings); step++)
			add_swatch(&legend, meanings[step],
				   kr_flame_change_colour(scene->palette, step / 2.0 - 1));
	} else {
		for (int cls = 0; cls < FRAME_CLASS_COUNT; cls++)
			if (flame->tree.classes_used & 1U << cls && kr_frame_meaning(cls))
				add_swatch(
					&legend, kr_frame_meaning(cls),
					kr_frame_colour(scene->palette, cls, KR_FRAME_SHADES / 2));
	}
	if (has_bars(flame)) {
		x = kr_add_to_legend(&legend, KR_FLAME_BAR_MEANING);
		kr_box(scene->painter, x, legend.middle, KR_SWATCH, BAR_HEIGHT,
		       scene->palette->running_bar);
	}
	return legend.middle + KR_LINE + 2;
}

static int draw_notes(const struct kr_scene *scene)
{
	return kr_draw_notes_with(scene, scene->picture->plot_bottom + 2,
				  kr_flame_explanation(kr_flame_of(scene->picture)));
}

/* Measuring is slow, so a name is first cut to more characters than could ever fit. */
static void cut_for(double room, const char *name, char text[KR_CLEAN_BYTES])
{
	long most = lround(room / MIN_CHARACTER_WIDTH) + 1;

	kr_clean_text(name, text);
	if (g_utf8_strlen(text, -1) > most)
		memcpy(g_utf8_offset_to_pointer(text, most), "…", sizeof("…"));
}

/* The longest of its names that fits, or else the start of the shortest. Returns its width. */
static double draw_name(const struct kr_painter *painter, struct kr_pen pen, struct rectangle room,
			const struct kr_flame_label *label)
{
	char names[KR_FLAME_NAMES][KR_TEXT_BYTES], text[KR_CLEAN_BYTES];
	int count = 1 + kr_flame_short_names(label, names + 1);

	cut_for(room.width, kr_flame_name(label, names[0]), text);
	for (int i = 1; i < count && kr_text_width(painter, pen.font, text) > room.width; i++)
		cut_for(room.width, names[i], text);
	return kr_text_within(painter, pen, room.x, room.y + room.height / 2, room.width, text);
}

static void word_figures(const struct kr_flame *flame, const struct kr_flame_box *box,
			 bool in_short, char text[KR_TEXT_BYTES])
{
	*text = '\0';
	if (kr_flame_is_differential(flame)) {
		kr_flame_change_text(flame, box, in_short, text);
		return;
	}
	if (!in_short)
		kr_append(text, "%s", DURATION_TEXT(box->dur_ns));
	kr_append(text, "%s", KR_PERCENT(box->dur_ns, flame->tree.boxes->dur_ns));
}

static void draw_words(const struct kr_scene *scene, const struct kr_flame_box *box,
		       struct rectangle room, uint32_t ground)
{
	const struct kr_painter *painter = scene->painter;
	struct kr_pen pen = { FONT_SMALL, kr_text_colour_on(ground) };
	const struct kr_flame *flame = kr_flame_of(scene->picture);
	double left = room.width - draw_name(painter, pen, room, box->label) - FIGURES_GAP;
	char figures[KR_TEXT_BYTES];

	if (!box->states_time || left < MIN_LABEL_ROOM)
		return;
	word_figures(flame, box, false, figures);
	if (kr_text_width(painter, pen.font, figures) > left)
		word_figures(flame, box, true, figures);
	pen = (struct kr_pen){ FONT_SMALL, kr_blend(pen.colour, ground, 0.2), ALIGN_RIGHT };
	if (kr_text_width(painter, pen.font, figures) <= left)
		kr_text(painter, pen, room.x + room.width, room.y + room.height / 2, figures);
}

static void draw_box(const struct kr_scene *scene, const struct kr_flame_box *box)
{
	const struct kutap_picture *picture = scene->picture;
	const struct kr_flame *flame = kr_flame_of(picture);
	/* Each box leaves its last pixel as a gap, and the last gap lies in the margin. */
	double scale =
		(picture->options.width - 2 * KR_MARGIN + 1) / (double)flame->tree.boxes->dur_ns;
	double left = round((double)box->start_ns * scale);
	double right = round(((double)box->start_ns + (double)box->dur_ns) * scale);
	struct rectangle shape = { KR_MARGIN + left,
				   picture->plot_bottom - (int)(box->depth + 1) * ROW_HEIGHT,
				   right - left - 1, ROW_HEIGHT - 1 };
	uint32_t colour =
		kr_flame_is_differential(flame)
			? kr_flame_change_colour(scene->palette, kr_flame_change(flame, box))
			: kr_frame_colour(scene->palette, box->label->cls,
					  kr_flame_shade(box->label));

	if (shape.width < 1)
		return;
	kr_box(scene->painter, shape.x, shape.y, shape.width, shape.height, colour);
	if (has_bars(flame) && box->running_ns)
		kr_box(scene->painter, shape.x, shape.y + shape.height - BAR_HEIGHT,
		       round(shape.width * (double)box->running_ns / (double)box->dur_ns),
		       BAR_HEIGHT, scene->palette->running_bar);
	shape.x += PADDING;
	shape.width -= 2 * PADDING;
	shape.height -= has_bars(flame) ? BAR_HEIGHT : 0;
	if (scene->painter->pass != PASS_SHAPES && shape.width >= MIN_LABEL_ROOM)
		draw_words(scene, box, shape, colour);
}

void kr_flame_lay_out(struct kutap_picture *picture)
{
	const struct kr_painter painter = { .pass = PASS_MEASURE, .fonts = picture->fonts };
	const struct kr_scene scene = { picture, picture->palette, &painter };

	picture->plot_top = draw_header(&scene);
	picture->plot_bottom =
		picture->plot_top + (int)kr_flame_of(picture)->tree.depth_count * ROW_HEIGHT;
	picture->height = draw_notes(&scene) + 12;
}

void kr_flame_draw(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	const struct kr_flame_tree *tree = &kr_flame_of(picture)->tree;
	const struct kr_scene scene = { picture, picture->palette, painter };

	kr_box(painter, 0, 0, picture->options.width, picture->height, scene.palette->paper);
	draw_header(&scene);
	for (size_t i = 0; i < tree->box_count; i++)
		draw_box(&scene, &tree->boxes[i]);
	draw_notes(&scene);
}

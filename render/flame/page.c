// SPDX-License-Identifier: MIT
/* A flame graph as a page. viewer/flame/graph.js describes each member of its JSON. */
#include "flame/flame.h"
#include "picture/web.h"

/* From the build: the files in viewer/flame/, the scripts joined into one. */
extern const char kr_flame_html[], kr_flame_css[], kr_flame_js[];

static void write_palette(struct json *json, const char *key, const struct kr_palette *palette)
{
	kt_json_begin_object(json, key);
	kr_json_palette_members(json, palette);
	kt_json_int(json, "bar", palette->running_bar);
	kt_json_begin_array(json, "shades");
	for (int shade = 0; shade < FRAME_CLASS_COUNT * KR_FRAME_SHADES; shade++) {
		uint32_t fill =
			kr_frame_colour(palette, shade / KR_FRAME_SHADES, shade % KR_FRAME_SHADES);

		kt_json_begin_object(json, NULL);
		kt_json_int(json, "fill", fill);
		kt_json_int(json, "text", kr_text_colour_on(fill));
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static void write_classes(struct json *json, const struct kr_flame_tree *tree)
{
	kt_json_begin_array(json, "classes");
	for (int cls = 0; cls < FRAME_CLASS_COUNT; cls++) {
		kt_json_begin_object(json, NULL);
		kr_json_text(json, "meaning",
			     tree->classes_used & 1U << cls ? kr_frame_meaning(cls) : NULL);
		kt_json_int(json, "shade", cls * KR_FRAME_SHADES + KR_FRAME_SHADES / 2);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
	kt_json_int(json, "narrowClass", FRAME_NARROW);
}

static void write_label(struct json *json, const struct kr_flame_label *label)
{
	char names[KR_FLAME_NAMES][KR_TEXT_BYTES];
	int count = 1 + kr_flame_short_names(label, names + 1);

	kt_json_begin_object(json, NULL);
	kt_json_begin_array(json, "names");
	for (int i = 0; i < count; i++)
		kr_json_text(json, NULL, i ? names[i] : kr_flame_name(label, names[0]));
	kt_json_end_array(json);
	kr_json_text(json, "object", label->object);
	kt_json_int(json, "cls", label->cls);
	kt_json_int(json, "shade", label->cls * KR_FRAME_SHADES + kr_flame_shade(label));
	kt_json_end_object(json);
}

static void write_tree(struct json *json, const struct kr_flame_tree *tree)
{
	kt_json_bool(json, "cutsStacks", tree->cuts_stacks);
	kt_json_begin_array(json, "labels");
	for (size_t i = 0; i < tree->label_count; i++)
		write_label(json, tree->labels[i]);
	kt_json_end_array(json);
	kt_json_begin_array(json, "boxes");
	for (size_t i = 0; i < tree->box_count; i++) {
		const struct kr_flame_box *box = &tree->boxes[i];

		kt_json_begin_array(json, NULL);
		kt_json_int(json, NULL, box->label->number - 1);
		kt_json_int(json, NULL, box->depth);
		kt_json_int(json, NULL, box->start_ns);
		kt_json_int(json, NULL, box->dur_ns);
		kt_json_int(json, NULL, box->running_ns);
		kt_json_end_array(json);
	}
	kt_json_end_array(json);
}

static void write_facts(FILE *file, const struct kutap_picture *picture)
{
	const struct kr_flame *flame = kr_flame_of(picture);
	struct json *json = &(struct json){ .file = file, .in_html = true };

	fputs("<script type=\"application/json\" id=\"facts\">", file);
	kt_json_begin_object(json, NULL);
	kr_json_heading_members(json, picture);
	kr_json_text(json, "summary", picture->summary);
	kr_json_text(json, "explanation", kr_flame_explanation(flame));
	kr_json_text(json, "barMeaning",
		     flame->options.kind == KUTAP_PROFILE_WALL ? KR_FLAME_BAR_MEANING : NULL);
	write_palette(json, "light", kr_palette(KUTAP_THEME_LIGHT));
	write_palette(json, "dark", kr_palette(KUTAP_THEME_DARK));
	write_classes(json, &flame->tree);
	write_tree(json, &flame->tree);
	kt_json_end_object(json);
	fputs("</script>\n", file);
}

int kutap_flame_page_write(struct kutap_trace *trace, const struct kutap_flame_options *options,
			   int fd, struct kutap_error *error)
{
	static const struct kr_web_files files = { kr_flame_html, kr_flame_css, kr_flame_js };
	struct kr_sink sink = { .fd = fd };
	struct kutap_picture *picture;
	int result = kr_flame_read(trace, options, true, &picture, error);
	FILE *file;

	if (result)
		return result;
	file = kr_sink_stream(&sink);
	if (file) {
		kr_web_begin(file, &files, picture->title);
		write_facts(file, picture);
		kr_web_end(file, &files);
		fclose(file);
	}
	kutap_picture_close(picture);
	return file ? kr_sink_check(&sink, "the page", error) : kt_no_memory(error);
}

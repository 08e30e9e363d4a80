// SPDX-License-Identifier: MIT
#include "picture/web.h"

#include <glib.h>
#include <string.h>

/* The browser is told to run only our script, and to fetch nothing at all. */
static void write_policy(FILE *file, const char *script)
{
	GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t digest[32];
	gsize bytes = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)script, -1);
	g_checksum_get_digest(checksum, digest, &bytes);
	g_checksum_free(checksum);
	fputs("<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "img-src data:; style-src 'unsafe-inline'; script-src 'sha256-",
	      file);
	kr_write_base64(file, digest, bytes);
	fputs("'\">\n", file);
}

void kr_web_begin(FILE *file, const struct kr_web_files *files, const char *title)
{
	fputs(KR_HTML_START, file);
	write_policy(file, files->script);
	fputs("<title>", file);
	kr_write_html(file, title);
	fprintf(file, "</title>\n<style>\n%s</style>\n</head>\n<body>\n%s", files->css,
		files->html);
}

void kr_web_end(FILE *file, const struct kr_web_files *files)
{
	fprintf(file, "<script type=\"module\">%s</script>\n</body>\n</html>\n", files->script);
}

/* A text too long to clean is only escaped, which is just as safe. */
void kr_json_text(struct json *json, const char *key, const char *value)
{
	char cleaned[KR_CLEAN_BYTES];

	kr_clean_text(value ?: "", cleaned);
	kt_json_string(json, key, value && strlen(value) > KR_TEXT_BYTES ? value : cleaned);
}

void kr_json_palette_members(struct json *json, const struct kr_palette *palette)
{
	kt_json_int(json, "paper", palette->paper);
	kt_json_int(json, "text", palette->text);
	kt_json_int(json, "faint", palette->faint_text);
	kt_json_int(json, "grid", palette->grid);
	kt_json_int(json, "alarm", palette->alarm);
	kt_json_int(json, "stripes", palette->stripes);
	kt_json_int(json, "accent", palette->accent);
}

void kr_json_heading_members(struct json *json, const struct kutap_picture *picture)
{
	kr_json_text(json, "title", picture->title);
	kr_json_text(json, "subtitle", picture->subtitle);
	kr_json_text(json, "theme", picture->options.theme == KUTAP_THEME_DARK ? "dark" : "light");
	kt_json_begin_array(json, "remarks");
	for (size_t i = 0; i < picture->note_count; i++) {
		kt_json_begin_object(json, NULL);
		kr_json_text(json, "text", picture->notes[i].text);
		kt_json_bool(json, "isWarning", picture->notes[i].is_warning);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

/* SPDX-License-Identifier: MIT */
/* What the pages with scripts share: the timeline viewer and the flame graph. */
#ifndef KR_WEB_H
#define KR_WEB_H

#include "base/json.h"
#include "picture/markup.h"
#include "picture/picture.h"

/* As viewer/embed.py makes them. */
struct kr_web_files {
	const char *html, *css, *script;
};

/* The page's data goes between these two. */
void kr_web_begin(FILE *file, const struct kr_web_files *files, const char *title);
void kr_web_end(FILE *file, const struct kr_web_files *files);

/* Text from a trace. NULL becomes "". */
void kr_json_text(struct json *json, const char *key, const char *value);
/* The colours that a page's style sheet uses. */
void kr_json_palette_members(struct json *json, const struct kr_palette *palette);
/* "title", "subtitle", "theme", and the notes as "remarks". */
void kr_json_heading_members(struct json *json, const struct kutap_picture *picture);

#endif

// SPDX-License-Identifier: MIT
/* The words on a flame graph's boxes. */
#include <string.h>

#include "base/count.h"
#include "base/frame_name.h"
#include "flame/tree.h"

const char *kr_flame_name(const struct kr_flame_label *label, char text[KR_TEXT_BYTES])
{
	if (label->frame)
		return kt_frame_name(label->frame, text);
	if (label->cls == FRAME_NARROW)
		snprintf(text, KR_TEXT_BYTES, "[%s narrow frame%s]", COUNT_TEXT(label->id),
			 label->id == 1 ? "" : "s");
	else if (label->process_count > 1)
		snprintf(text, KR_TEXT_BYTES, "%s (%s processes)", label->name,
			 COUNT_TEXT(label->process_count));
	else if (label->id || label->first_pid)
		snprintf(text, KR_TEXT_BYTES, "%s/%u", label->name, label->id ?: label->first_pid);
	else
		return label->name;
	return text;
}

/*
 * Drops template arguments and parameters, which follow a word directly. That spares Go's
 * "(*T).Method" and Rust's "<T as Trait>::method". False if brackets do not pair, as in "operator<".
 */
static bool drop_arguments(const char *name, char text[KR_TEXT_BYTES])
{
	size_t used = 0, depth = 0;

	for (const char *at = name; *at && used < KR_TEXT_BYTES - 1; at++) {
		if (strchr("<(", *at) && (depth || (at > name && !strchr(" .:", at[-1]))))
			depth++;
		else if (!depth)
			text[used++] = *at;
		else if (strchr(">)", *at))
			depth--;
	}
	text[used] = '\0';
	return !depth && used < KR_TEXT_BYTES - 1 && !strstr(name, "operator");
}

/* What follows the last "::", or else the last "/" or "." of a name that is one word. */
static const char *last_component(const char *name)
{
	const char *last = NULL;

	for (const char *at = name; (at = strstr(at, "::")); at += 2)
		last = at + 2;
	if (last || strchr(name, ' '))
		return last;
	last = strrchr(name, '/');
	/* Compilers name their copies of a function as in "parse.isra.0" and "parse.cold". */
	if (!last && (last = strrchr(name, '.')) && last == strchr(name, '.'))
		return NULL;
	return last && !strchr("0123456789", last[1]) ? last + 1 : NULL;
}

int kr_flame_short_names(const struct kr_flame_label *label,
			 char names[KR_FLAME_NAMES - 1][KR_TEXT_BYTES])
{
	const char *last;
	char plain[KR_TEXT_BYTES];
	int count = 0;

	if (!label->frame || label->cls == FRAME_SYNTHETIC)
		return 0;
	if (!drop_arguments(label->name, plain))
		return 0;
	if (strcmp(plain, label->name) != 0)
		memcpy(names[count++], plain, sizeof(plain));
	last = last_component(plain);
	if (last && *last)
		snprintf(names[count++], KR_TEXT_BYTES, "…%s", last);
	return count;
}

uint32_t kr_flame_shade(const struct kr_flame_label *label)
{
	const char *text = *label->name ? label->name : label->object;

	return kt_hash(text, strlen(text), 0) % KR_FRAME_SHADES;
}

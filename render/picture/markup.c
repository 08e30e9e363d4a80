// SPDX-License-Identifier: MIT
#include "picture/markup.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

#define REPLACEMENT 0xfffd
#define BASE64_STEP 3072

static ssize_t write_stream(void *context, const char *data, size_t bytes)
{
	struct kr_sink *sink = context;

	if (!sink->error && kt_write_all(sink->fd, data, bytes))
		sink->error = errno;
	return sink->error ? 0 : (ssize_t)bytes;
}

FILE *kr_sink_stream(struct kr_sink *sink)
{
	return fopencookie(sink, "w", (cookie_io_functions_t){ .write = write_stream });
}

int kr_sink_check(const struct kr_sink *sink, const char *what, struct kutap_error *error)
{
	char reason[128];

	if (!sink->error)
		return 0;
	return kt_fail(error, -sink->error, "cannot write %s: %s", what,
		       strerror_r(sink->error, reason, sizeof(reason)));
}

int kr_check_cairo(cairo_status_t status, struct kutap_error *error)
{
	if (!status)
		return 0;
	return kt_fail(error, status == CAIRO_STATUS_NO_MEMORY ? -ENOMEM : -EINVAL,
		       "Cairo could not draw the picture: %s", cairo_status_to_string(status));
}

cairo_status_t kr_cairo_write(void *file, const unsigned char *data, unsigned int bytes)
{
	fwrite(data, 1, bytes, file);
	return CAIRO_STATUS_SUCCESS;
}

/* What XML forbids, breaks the line, or reorders the text around it. */
static bool is_unsafe(gunichar c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069) || (c & 0xfffe) == 0xfffe;
}

/* Steps over a character. One that is invalid or unsafe gives U+FFFD. */
static uint32_t next_character(const char **text)
{
	gunichar c = g_utf8_get_char_validated(*text, -1);
	bool valid = c <= 0x10ffff;

	*text = valid ? g_utf8_next_char(*text) : *text + 1;
	return valid && !is_unsafe(c) ? c : REPLACEMENT;
}

void kr_clean_text(const char *text, char cleaned[KR_CLEAN_BYTES])
{
	const char *end = text + strnlen(text, KR_TEXT_BYTES);

	while (text < end)
		cleaned += g_unichar_to_utf8(next_character(&text), cleaned);
	*cleaned = '\0';
}

/* Writes the character that it steps over, unless that is among `specials`: then it returns it. */
static int copy_character(FILE *file, const char **text, const char *specials)
{
	uint32_t c = next_character(text);
	char bytes[6];

	if (c < 0x80 && strchr(specials, (int)c))
		return (int)c;
	fwrite(bytes, 1, g_unichar_to_utf8(c, bytes), file);
	return 0;
}

void kr_write_plain(FILE *file, const char *text)
{
	while (*text)
		copy_character(file, &text, "");
}

void kr_write_html_bytes(FILE *file, const char *text, size_t bytes)
{
	for (const char *end = text + bytes; text < end;) {
		int special = copy_character(file, &text, "<>&\"'");

		if (special)
			fprintf(file, "&#%d;", special);
	}
}

void kr_write_html(FILE *file, const char *text)
{
	kr_write_html_bytes(file, text, strlen(text));
}

void kr_write_markdown(FILE *file, const char *text)
{
	for (const char *start = text; *text;) {
		/* A bare address would become a link. */
		bool links = !strncmp(text, "://", 3) ||
			     (text - start >= 3 && !strncasecmp(text - 3, "www.", 4));
		int special = copy_character(file, &text, links ? ":." : "\\`*_[]<>&|~#$!@");

		if (special)
			fprintf(file, "\\%c", special);
	}
}

void kr_write_base64(FILE *file, const void *data, size_t bytes)
{
	char text[BASE64_STEP / 3 * 4 + 8];
	int state = 0, saved = 0;

	for (size_t at = 0; at < bytes; at += BASE64_STEP)
		fwrite(text, 1,
		       g_base64_encode_step((const guchar *)data + at, MIN(bytes - at, BASE64_STEP),
					    FALSE, text, &state, &saved),
		       file);
	fwrite(text, 1, g_base64_encode_close(FALSE, text, &state, &saved), file);
}

// SPDX-License-Identifier: MIT
#include "viewer/page/page.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "picture/markup.h"

/* A page reads all that it may show, since the reader can switch any layer on. */
static void choose_layers(struct kr_page *page)
{
	struct kutap_picture *picture = page->picture;
	struct kutap_picture_options *options = &picture->options;
	uint64_t quiet = KUTAP_BIT(KUTAP_LAYER_FREQUENCY) | KUTAP_BIT(KUTAP_LAYER_SAMPLES);

	page->first_layers = picture->panels->layers & (~quiet | options->show_layers);
	options->show_layers = ~options->hide_layers & (KUTAP_BIT(KR_LAYER_COUNT) - 1);
	for (size_t i = 0; i < picture->panel_count; i++)
		picture->panels[i].layers = options->show_layers;
	/* --focus and --highlight do not narrow what is read: they only set the first view. */
	page->pinned_count = options->row_tid_count;
	options->row_tid_count = 0;
	if (picture->highlights)
		regfree(&picture->highlight);
	picture->highlights = false;
}

static int gather(struct kr_page *page, struct kutap_error *error)
{
	struct kutap_picture *picture = page->picture;
	int result = kr_items_begin(&page->items);

	choose_layers(page);
	for (size_t i = 0; i < picture->panel_count && !result; i++)
		result = kr_page_gather(page, &picture->panels[i], error);
	if (result)
		return result;
	kr_compose_header(picture);
	return kr_check_something_shows(picture, error) ?: kr_items_finish(&page->items);
}

/* The browser is told to run only our script, and to fetch nothing at all. */
static void write_policy(FILE *file)
{
	GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t digest[32];
	gsize bytes = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)kr_viewer_js, -1);
	g_checksum_get_digest(checksum, digest, &bytes);
	g_checksum_free(checksum);
	fputs("<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "img-src data:; style-src 'unsafe-inline'; script-src 'sha256-",
	      file);
	kr_write_base64(file, digest, bytes);
	fputs("'\">\n", file);
}

static int write_page(const struct kr_page *page, const char *facts, int fd,
		      struct kutap_error *error)
{
	struct kr_sink sink = { .fd = fd };
	FILE *file = kr_sink_stream(&sink);

	if (!file)
		return -ENOMEM;
	fputs(KR_HTML_START, file);
	write_policy(file);
	fputs("<title>", file);
	kr_write_html(file, page->picture->title);
	fprintf(file, "</title>\n<style>\n%s</style>\n</head>\n<body>\n%s", kr_viewer_css,
		kr_viewer_html);
	fprintf(file, "<script type=\"application/json\" id=\"facts\">%s</script>\n", facts);
	fputs("<script type=\"application/octet-stream\" id=\"items\">", file);
	kr_write_base64(file, page->items.packed, page->items.deflater.total_out);
	fprintf(file, "</script>\n<script type=\"module\">%s</script>\n</body>\n</html>\n",
		kr_viewer_js);
	fclose(file);
	return kr_sink_check(&sink, "the page", error);
}

/* The facts are made first, so that a failure to make them leaves nothing written. */
static int build_and_write(struct kr_page *page, int fd, struct kutap_error *error)
{
	char *facts = NULL;
	size_t bytes;
	FILE *file = open_memstream(&facts, &bytes);
	int result;

	if (!file)
		return -ENOMEM;
	result = kr_page_write_facts(page, file, error);
	if (ferror(file) && !result)
		result = -ENOMEM;
	if ((fclose(file) || !facts) && !result)
		result = -ENOMEM;
	if (!result)
		result = write_page(page, facts, fd, error);
	free(facts);
	return result;
}

static void free_page(struct kr_page *page)
{
	kr_items_free(&page->items);
	kr_dictionary_free(&page->texts);
	kr_dictionary_free(&page->shapes);
	kr_dictionary_free(&page->templates);
	kr_dictionary_free(&page->places);
	kr_dictionary_free(&page->threads);
	kr_dictionary_free(&page->rpcs);
	kr_dictionary_free(&page->payloads);
	kutap_picture_close(page->picture);
	free(page);
}

int kutap_viewer_write(struct kutap_trace *const *traces, size_t trace_count,
		       const struct kutap_picture_options *options, int fd,
		       struct kutap_error *error)
{
	struct kr_page *page = calloc(1, sizeof(*page));
	int result = -ENOMEM;

	if (page) {
		result = kr_picture_begin(traces, trace_count, options, &page->picture, error);
		if (!result)
			result = gather(page, error) ?: build_and_write(page, fd, error);
		free_page(page);
	}
	if (result == -ENOMEM)
		kt_error_set(error, result, 0, "out of memory; select less with --from and --to");
	return result;
}

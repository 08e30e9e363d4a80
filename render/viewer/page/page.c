// SPDX-License-Identifier: MIT
#include "viewer/page/page.h"

#include <errno.h>
#include <stdlib.h>

#include "picture/web.h"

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
	page->wants_timeline = options->row_tid_count || picture->highlights ||
			       options->shade_to_ns > options->shade_from_ns;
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
		result = kr_page_gather(page, &picture->panels[i], error)
				 ?: kr_page_add_resources(page, &picture->panels[i], error)
				 ?: kr_page_add_requests(page, &picture->panels[i], error);
	if (result)
		return result;
	kr_compose_header(picture);
	return kr_check_something_shows(picture, error) ?: kr_items_finish(&page->items);
}

static int write_page(const struct kr_page *page, const char *data, int fd,
		      struct kutap_error *error)
{
	static const struct kr_web_files files = { kr_viewer_html, kr_viewer_css, kr_viewer_js };
	struct kr_sink sink = { .fd = fd };
	FILE *file = kr_sink_stream(&sink);

	if (!file)
		return -ENOMEM;
	kr_web_begin(file, &files, page->picture->title);
	fputs(data, file);
	fputs("<script type=\"application/octet-stream\" id=\"items\">", file);
	kr_write_base64(file, page->items.packed, page->items.deflater.total_out);
	fputs("</script>\n", file);
	kr_web_end(file, &files);
	fclose(file);
	return kr_sink_check(&sink, "the page", error);
}

/* The JSON is made first, so that a failure to make it leaves nothing written. */
static int build_and_write(struct kr_page *page, int fd, struct kutap_error *error)
{
	char *data = NULL;
	size_t bytes;
	FILE *file = open_memstream(&data, &bytes);
	int result;

	if (!file)
		return -ENOMEM;
	fputs("<script type=\"application/json\" id=\"paths\">", file);
	result = kr_page_write_paths(page, file, error);
	fputs("</script>\n<script type=\"application/json\" id=\"stacks\">", file);
	result = result ?: kr_page_write_stacks(page, file, error);
	fputs("</script>\n<script type=\"application/json\" id=\"facts\">", file);
	result = result ?: kr_page_write_facts(page, file);
	fputs("</script>\n", file);
	if ((ferror(file) || page->out_of_memory) && !result)
		result = -ENOMEM;
	if ((fclose(file) || !data) && !result)
		result = -ENOMEM;
	if (!result)
		result = write_page(page, data, fd, error);
	free(data);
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
	kr_dictionary_free(&page->words);
	kr_dictionary_free(&page->frames);
	kr_dictionary_free(&page->calls);
	free(page->requests);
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

// SPDX-License-Identifier: MIT
/* The stages that libkutap-render provides. */
#include <errno.h>
#include <sys/mman.h>

#include <kutap/flame.h>
#include <kutap/report.h>

#include "stages.h"

#define ONLY_LAYOUT UINT32_MAX

static int draw(struct pass *pass, uint32_t format)
{
	struct kutap_picture_options options = {
		.size = sizeof(options),
		.selection = &pass->selection,
		.show_layers = KUTAP_BIT(KUTAP_LAYER_IPC) | KUTAP_BIT(KUTAP_LAYER_IDLE_STATES),
		.width = 640,
		.scale = 0.25,
	};
	struct kutap_picture *picture;
	int fd, err = kutap_picture_open(&pass->trace, 1, &options, &picture, &pass->error);

	if (err)
		return err;
	for (size_t i = 0; kutap_picture_note(picture, i); i++)
		note_text(pass, kutap_picture_note(picture, i));
	if (format != ONLY_LAYOUT) {
		fd = memfd_create("picture", 0);
		err = note_output(pass, fd, kutap_picture_write(picture, format, fd, &pass->error));
	}
	kutap_picture_close(picture);
	return err;
}

static int write_page(struct pass *pass, uint32_t unused)
{
	struct kutap_picture_options options = { sizeof(options), &pass->selection };
	int fd = memfd_create("page", 0);

	return note_output(pass, fd,
			   kutap_viewer_write(&pass->trace, 1, &options, fd, &pass->error));
}

static int draw_flame(struct pass *pass, uint32_t as_page)
{
	struct kutap_flame_options options = { sizeof(options), &pass->selection, .scale = 0.25,
					       .width = 640, .kind = KUTAP_PROFILE_WALL };
	struct kutap_picture *picture = NULL;
	int fd = memfd_create("flame", 0), err;

	if (as_page)
		err = kutap_flame_page_write(pass->trace, &options, fd, &pass->error);
	else
		err = kutap_flame_open(pass->trace, &options, &picture, &pass->error)
			      ?: kutap_picture_write(picture, KUTAP_PICTURE_SVG, fd, &pass->error);
	kutap_picture_close(picture);
	return note_output(pass, fd, err == -ENODATA ? 0 : err);
}

static int write_report(struct pass *pass, uint32_t format)
{
	struct kutap_report_options options = { sizeof(options), &pass->selection,
						.min_delay_ns = 1000, .max_stalls = 1 };
	struct kutap_report *report;
	int fd, err = kutap_report_open(pass->trace, &options, &report, &pass->error);

	if (err)
		return err;
	fd = memfd_create("report", 0);
	err = note_output(pass, fd, kutap_report_write(report, format, fd, &pass->error));
	kutap_report_close(report);
	return err;
}

const struct stage drawing_stages[] = {
	{ "layout", draw, ONLY_LAYOUT, 16 },
	{ "png", draw, KUTAP_PICTURE_PNG, 64 },
	{ "svg", draw, KUTAP_PICTURE_SVG, 32 },
	{ "viewer", write_page, 0, 32 },
	{ "flame", draw_flame, 0, 64 },
	{ "flame page", draw_flame, 1, 32 },
	{ "report", write_report, KUTAP_REPORT_MARKDOWN, 64 },
	{ "html report", write_report, KUTAP_REPORT_HTML, 512 },
	{ "pdf report", write_report, KUTAP_REPORT_PDF, 512 },
	{ NULL },
};

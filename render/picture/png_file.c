// SPDX-License-Identifier: MIT
/* Cairo's own writer tries five filters on each row, which takes longer than drawing a window. */
#include <png.h>

#include "picture/markup.h"

#define DEFLATE_LEVEL 3

/* libpng's defaults for these two would print to stderr. */
static void ignore_warning(png_struct *png, const char *message)
{
}

static void give_up(png_struct *png, const char *message)
{
	png_longjmp(png, 1);
}

static void encode(png_struct *png, png_info *info, cairo_surface_t *image)
{
	const png_byte *pixels = cairo_image_surface_get_data(image);
	size_t stride = cairo_image_surface_get_stride(image);
	png_uint_32 height = cairo_image_surface_get_height(image);

	png_set_IHDR(png, info, cairo_image_surface_get_width(image), height, 8, PNG_COLOR_TYPE_RGB,
		     PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
	png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
	png_set_compression_level(png, DEFLATE_LEVEL);
	png_write_info(png, info);
	png_set_filler(png, 0, PNG_FILLER_AFTER);
	png_set_bgr(png);
	for (png_uint_32 row = 0; row < height; row++)
		png_write_row(png, pixels + row * stride);
	png_write_end(png, info);
}

/* With a sound image, only an allocation or a write can fail, and a sink reports the latter. */
static cairo_status_t try_encoding(png_struct *png, png_info *info, cairo_surface_t *image)
{
	if (setjmp(png_jmpbuf(png)))
		return CAIRO_STATUS_NO_MEMORY;
	encode(png, info, image);
	return CAIRO_STATUS_SUCCESS;
}

cairo_status_t kr_encode_png(cairo_surface_t *image, FILE *file)
{
	png_struct *png =
		png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, give_up, ignore_warning);
	png_info *info = png ? png_create_info_struct(png) : NULL;
	cairo_status_t status = CAIRO_STATUS_NO_MEMORY;

	if (info) {
		cairo_surface_flush(image);
		png_init_io(png, file);
		status = try_encoding(png, info, image);
	}
	png_destroy_write_struct(&png, &info);
	return status;
}

// SPDX-License-Identifier: MIT
/* Opening a flame graph: its options, its profile, and why there may be nothing to draw. */
#include "flame/flame.h"

#include <string.h>

#include "base/abi.h"
#include "base/count.h"

#define MIN_FRAMES 8
#define MAX_FRAMES 1000
#define PICTURE_FRAMES 80
#define NARROWEST_BOX_PIXELS 2
/* Enough for a page to be magnified some fifty times. */
#define PAGE_COLUMNS 50000

static void free_flame(struct kr_figure *figure)
{
	kr_flame_tree_free(&((struct kr_flame *)figure)->tree);
	free(figure);
}

static int check_options(const struct kutap_flame_options *options, struct kutap_error *error)
{
	if (options->flags & ~(uint64_t)(KUTAP_FLAME_THREADS | KUTAP_FLAME_WITH_IDLE) ||
	    options->kind > KUTAP_PROFILE_WALL)
		return kt_too_new(error, "kind of flame graph or flag");
	if (options->max_frames &&
	    (options->max_frames < MIN_FRAMES || options->max_frames > MAX_FRAMES))
		return kt_fail(error, -EINVAL, "a depth of %u is out of range; use %d to %d frames",
			       options->max_frames, MIN_FRAMES, MAX_FRAMES);
	return 0;
}

static int check_stacks(const struct kutap_trace *trace, uint32_t kind, struct kutap_error *error)
{
	const struct kutap_stack_info *info = kutap_trace_stack_info(trace);
	const char *limitation;

	if (info && kind == KUTAP_PROFILE_CPU && !info->sample_period_ns)
		return kt_fail(
			error, -ENODATA,
			"running threads were not sampled, so their stacks are not known; record with a --stack-rate above 0, or draw --kind wait");
	if (info)
		return 0;
	for (size_t i = 0; (limitation = kutap_trace_limitation(trace, i)); i++)
		if (strstr(limitation, "stack"))
			return kt_fail(error, -ENODATA, "no stacks to draw: %s", limitation);
	return kt_fail(
		error, -ENODATA,
		"no stacks to draw: the trace has none, and does not say why; 'kutap record' takes them by default");
}

static int fail_empty(const struct kr_flame *flame, struct kutap_error *error)
{
	if (flame->options.kind == KUTAP_PROFILE_CPU)
		return kt_fail(
			error, -ENOENT,
			"nothing that is selected ran on a CPU; widen the selection, or draw --kind wait");
	if (flame->totals.idle_ns)
		return kt_fail(error, -ENOENT,
			       "the selected threads only waited idly, for %s; --idle draws that",
			       DURATION_TEXT(flame->totals.idle_ns));
	return kt_fail(error, -ENOENT,
		       "nothing that is selected waited; widen the selection, or draw --kind cpu");
}

static int read_tree(struct kutap_trace *trace, struct kr_flame *flame, struct kutap_error *error)
{
	const struct kutap_flame_options *options = &flame->options;
	struct kutap_profile_options profile_options = {
		.size = sizeof(profile_options),
		.selection = options->selection,
		.request_id = options->request_id,
		.flags = options->flags & KUTAP_FLAME_WITH_IDLE ? 0 : KUTAP_PROFILE_WITHOUT_IDLE,
		.kind = options->kind,
	};
	struct kutap_profile *profile;
	int result = check_stacks(trace, options->kind, error)
			     ?: kutap_profile_open(trace, &profile_options, &profile, error);

	if (result)
		return result;
	flame->totals = *kutap_profile_totals(profile);
	result = kutap_profile_row(profile, 0)
			 ? kr_flame_tree_build(&flame->tree,
					       &(struct kr_flame_source){ { profile } },
					       &flame->limits)
			 : fail_empty(flame, error);
	kutap_profile_close(profile);
	return result;
}

static int begin(struct kutap_trace *trace, const struct kutap_flame_options *options,
		 bool for_page, struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_picture_options picture_options = {
		.size = sizeof(picture_options),
		.selection = options->selection,
		.scale = options->scale,
		.width = options->width,
		.theme = options->theme,
	};
	int result = kr_picture_begin(&trace, 1, &picture_options, picture, error);
	struct kr_flame *flame;

	if (result)
		return result;
	flame = calloc(1, sizeof(*flame));
	if (!flame)
		return -ENOMEM;
	(*picture)->figure = &flame->figure;
	flame->figure = (struct kr_figure){ kr_flame_draw, free_flame };
	flame->options = *options;
	flame->limits = (struct kr_flame_limits){
		.columns = for_page ? PAGE_COLUMNS
				    : ((*picture)->options.width - 2 * KR_MARGIN) /
					      NARROWEST_BOX_PIXELS,
		.max_frames = options->max_frames
				      ?: for_page ? MAX_FRAMES
						  : PICTURE_FRAMES,
		.by_thread = options->flags & KUTAP_FLAME_THREADS,
	};
	return 0;
}

int kr_flame_begin(struct kutap_trace *trace, const struct kutap_flame_options *given,
		   bool for_page, struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_flame_options options;

	*picture = NULL;
	return kt_struct_import(&options, sizeof(options), given, error) ?: check_options(&options, error) ?: begin(trace, &options, for_page, picture, error);
}

int kr_flame_finish(struct kutap_picture **picture, int result, bool for_page,
		    struct kutap_error *error)
{
	if (result == -ENOMEM)
		kt_error_set(error, result, 0, "out of memory; select less with --from and --to");
	if (!result && !for_page && !(result = kr_fonts_new(&(*picture)->fonts, error)))
		kr_flame_lay_out(*picture);
	if (result) {
		kutap_picture_close(*picture);
		*picture = NULL;
	}
	return result;
}

int kr_flame_read(struct kutap_trace *trace, const struct kutap_flame_options *options,
		  bool for_page, struct kutap_picture **picture, struct kutap_error *error)
{
	int result = kr_flame_begin(trace, options, for_page, picture, error);

	if (!result)
		result = read_tree(trace, kr_flame_of(*picture), error);
	if (!result)
		kr_flame_compose_caption(*picture);
	return kr_flame_finish(picture, result, for_page, error);
}

int kutap_flame_open(struct kutap_trace *trace, const struct kutap_flame_options *options,
		     struct kutap_picture **picture, struct kutap_error *error)
{
	return kr_flame_read(trace, options, false, picture, error);
}

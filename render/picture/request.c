// SPDX-License-Identifier: MIT
/* Opening a request's picture: its two paths, and its words. */
#include "picture/request.h"

#include <errno.h>
#include <string.h>

#include "base/abi.h"
#include "picture/words.h"
#include "present/stall.h"

static void free_figure(struct kr_figure *base)
{
	struct kr_request_figure *figure = (struct kr_request_figure *)base;

	kt_waterfall_free(&figure->own);
	kt_waterfall_free(&figure->usual);
	free(figure->reason);
	free(figure->advice);
	free(figure);
}

/* Then the culprit and its code, under their bar, say all that the advice would. */
static bool is_about_code(const struct kutap_stall *stall)
{
	const struct kutap_part *root = stall->root_cause;

	return root && stall->culprit && *root->code &&
	       (root->cause == KUTAP_CAUSE_RUNNING || root->cause == KUTAP_CAUSE_TIMER);
}

static int add_words(struct kutap_picture *picture, struct kr_request_figure *figure,
		     const struct kutap_stall *stall)
{
	struct kr_panel *panel = picture->panels;
	char *origin = kt_stall_origin(panel->trace, stall);

	figure->reason = strdup(stall->reason);
	figure->advice = strdup(is_about_code(stall) ? "" : stall->advice);
	kr_append(picture->subtitle, "%s", panel->info->host);
	kr_describe_window(panel, picture->subtitle);
	if (*stall->note)
		kr_note(panel, false, "%s", stall->note);
	if (origin)
		kr_note(panel, false, "%s", origin);
	free(origin);
	return origin && figure->reason && figure->advice ? 0 : -ENOMEM;
}

int kr_picture_build_request(struct kutap_picture *picture, struct kutap_explanation *explanation,
			     size_t index, bool stands_alone, struct kutap_error *error)
{
	struct kr_request_figure *figure = calloc(1, sizeof(*figure));
	const struct kutap_trace *trace = picture->panels->trace;
	const struct kutap_path *path;
	int result;

	if (!figure)
		return -ENOMEM;
	figure->figure = (struct kr_figure){ kr_draw_request, free_figure, kr_measure_request };
	picture->figure = &figure->figure;
	result = kutap_explanation_path(explanation, index, &path, error);
	if (result < 0)
		return result;
	if (!result || !path->step_count || !path->stall->request)
		return kt_fail(error, -ENOENT, "none of that request's time is in the trace");
	figure->is_open_ended = path->stall->request->flags &
				(KUTAP_REQUEST_UNFINISHED | KUTAP_REQUEST_START_UNSEEN);
	kr_append(picture->title, "%s", picture->options.title ?: path->stall->title);
	result = kt_waterfall_build(&figure->own, trace, path, true);
	if (!result && stands_alone)
		result = add_words(picture, figure, path->stall);
	if (!result)
		result = kutap_explanation_usual_path(explanation, index, &path, error);
	if (result > 0)
		result = kt_waterfall_build(&figure->usual, trace, path, false);
	if (!result)
		result = kr_fonts_new(&picture->fonts, error);
	if (!result)
		picture->height = kr_measure_request(picture);
	return result;
}

static int open_request(struct kutap_trace *trace,
			const struct kutap_request_picture_options *options,
			struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_picture_options frame = {
		.size = sizeof(frame),
		.title = options->title,
		.scale = options->scale,
		.width = options->width ?: KR_REQUEST_WIDTH,
		.theme = options->theme,
	};
	struct kutap_explanation_options explain = { sizeof(explain), options->selection,
						     .request_id = options->request_id };
	struct kutap_explanation *explanation;
	int result;

	if (!options->request_id)
		return kt_fail(error, -EINVAL, "a request's picture needs the request's id");
	result = kr_picture_begin(&trace, 1, &frame, picture, error)
			 ?: kutap_explanation_open(trace, &explain, &explanation, error);
	if (result)
		return result;
	result = kr_picture_build_request(*picture, explanation, 0, true, error);
	kutap_explanation_close(explanation);
	return result;
}

int kutap_request_picture_open(struct kutap_trace *trace,
			       const struct kutap_request_picture_options *given,
			       struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_request_picture_options options;
	int result;

	*picture = NULL;
	result = kt_struct_import(&options, sizeof(options), given, error)
			 ?: open_request(trace, &options, picture, error);
	if (result == -ENOMEM)
		result = kt_no_memory(error);
	if (result) {
		kutap_picture_close(*picture);
		*picture = NULL;
	}
	return result;
}

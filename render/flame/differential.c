// SPDX-License-Identifier: MIT
/* A flame graph of the slower of two traces, coloured by how each box's time changed. */
#include <math.h>

#include "base/change.h"
#include "flame/flame.h"
#include "picture/words.h"

/* With fewer samples, chance alone doubles or halves many a box. */
#define FEW_SAMPLES 200

static void get_times(const struct kr_flame *flame, const struct kr_flame_box *box, double ns[2])
{
	ns[flame->shows_before ? KUTAP_DIFF_BEFORE : KUTAP_DIFF_AFTER] = (double)box->dur_ns;
	ns[flame->shows_before ? KUTAP_DIFF_AFTER : KUTAP_DIFF_BEFORE] = (double)box->other_ns;
}

double kr_flame_change(const struct kr_flame *flame, const struct kr_flame_box *box)
{
	double ns[2];

	get_times(flame, box, ns);
	return (ns[1] - ns[0]) / fmax(fmax(ns[0], ns[1]), 1);
}

/* Red and blue, which those who confuse red with green can tell apart too. */
uint32_t kr_flame_change_colour(const struct kr_palette *palette, double change)
{
	static const struct {
		uint32_t less, same, more;
	} themes[] = {
		[KUTAP_THEME_LIGHT] = { 0x5b9be6, 0xe4e7eb, 0xf2705f },
		[KUTAP_THEME_DARK] = { 0x2767c0, 0x3a414c, 0xbb3526 },
	};

	return kr_blend(themes[palette->theme].same,
			change < 0 ? themes[palette->theme].less : themes[palette->theme].more,
			fabs(change));
}

static int64_t for_each_unit(const struct kr_flame *flame, double ns)
{
	return llround(fmax(fmin(ns / flame->unit_count, 0x1p62), -0x1p62));
}

void kr_flame_change_text(const struct kr_flame *flame, const struct kr_flame_box *box,
			  bool in_short, char text[KR_TEXT_BYTES])
{
	double ns[2];

	get_times(flame, box, ns);
	if (in_short)
		kr_append(text, "%s", DELTA_TEXT(for_each_unit(flame, ns[1] - ns[0])));
	else
		kr_append(text, "%s → %s", DURATION_TEXT(for_each_unit(flame, ns[0])),
			  DURATION_TEXT(for_each_unit(flame, ns[1])));
}

static double count_units(const struct kutap_diff *diff, const struct kutap_diff_service *service,
			  uint32_t side)
{
	const struct kutap_diff_window *window = kutap_diff_window(diff, side);

	if (service)
		return (double)(side == KUTAP_DIFF_BEFORE ? service->before : service->after)
			->count;
	return (double)MAX(window->to_ns - window->from_ns, 1) / NS_PER_S;
}

static uint64_t count_samples(const struct kutap_profile *profile)
{
	const struct kutap_profile_row *row;
	uint64_t count = 0;

	for (size_t i = 0; (row = kutap_profile_row(profile, i)); i++)
		if (row->activity == KUTAP_ACTIVITY_RUNNING)
			count += row->count;
	return count;
}

static void compose_caption(struct kutap_picture *picture, const struct kutap_diff_service *service,
			    struct kutap_profile *const profiles[2])
{
	const struct kr_flame *flame = kr_flame_of(picture);
	uint64_t samples[2] = { count_samples(profiles[0]), count_samples(profiles[1]) };
	char *heading = flame->options.title ? picture->summary : picture->title;
	const struct kutap_profile_totals *totals[2] = { kutap_profile_totals(profiles[0]),
							 kutap_profile_totals(profiles[1]) };

	if (!service)
		kr_append(heading, "How the CPU time in each second changed");
	else
		kr_append(heading, "How the time for each %s %s changed",
			  service->kind == KUTAP_BREAKDOWN_INTERVAL ? "interval of" : "request to",
			  service->name);
	kr_append(picture->title, "%s", flame->options.title ?: "");
	kr_append(picture->subtitle, "%s and %s samples of running code", COUNT_TEXT(samples[0]),
		  COUNT_TEXT(samples[1]));
	if (MIN(samples[0], samples[1]) < FEW_SAMPLES)
		kr_note(picture->panels, false,
			"With so few samples, a narrow box of running code may look new or gone by chance.");
	if (totals[0]->stackless_ns || totals[1]->stackless_ns)
		kr_note(picture->panels, false,
			"Time without a stack is named in brackets: %s of the first trace's, and %s of the second's. A wait that grew long enough to get a stack looks new.",
			KR_PERCENT(totals[0]->stackless_ns, MAX(totals[0]->dur_ns, 1)),
			KR_PERCENT(totals[1]->stackless_ns, MAX(totals[1]->dur_ns, 1)));
	if (service && service->kind == KUTAP_BREAKDOWN_REQUEST)
		kr_note(picture->panels, false,
			"This is the time of the service's own threads. It counts once however many requests waited, so it may be less than their latency.");
}

static int build_tree(const struct kutap_diff *diff, const struct kutap_diff_service *service,
		      struct kr_flame *flame, struct kutap_profile *const profiles[2],
		      struct kutap_error *error)
{
	double units[2] = { count_units(diff, service, 0), count_units(diff, service, 1) };
	uint32_t shown;

	flame->shows_before = service && service->delta_ns < 0;
	shown = flame->shows_before ? KUTAP_DIFF_BEFORE : KUTAP_DIFF_AFTER;
	if (!kutap_profile_row(profiles[shown], 0))
		return kt_fail(error, -ENOENT, "nothing that is selected ran or waited");
	flame->unit_count = units[shown];
	flame->limits.by_thread = false;
	return kr_flame_tree_build(&flame->tree,
				   &(struct kr_flame_source){ { profiles[shown], profiles[!shown] },
							      units[shown] / units[!shown] },
				   &flame->limits);
}

static int open_profile(const struct kutap_diff *diff, const struct kutap_diff_service *service,
			uint32_t side, struct kutap_profile **profile, struct kutap_error *error)
{
	const struct kutap_stack_info *info =
		kutap_trace_stack_info(kutap_diff_window(diff, side)->trace);

	if (!info || (!service && !info->sample_period_ns))
		return kt_fail(error, -ENODATA, "the %s trace has no stacks%s",
			       side == KUTAP_DIFF_BEFORE ? "first" : "second",
			       info ? " of running threads" : "");
	return kutap_diff_profile_open(diff, service, side, profile, error);
}

int kutap_diff_flame_open(const struct kutap_diff *diff, const struct kutap_diff_service *service,
			  const struct kutap_flame_options *options, struct kutap_picture **picture,
			  struct kutap_error *error)
{
	struct kutap_trace *trace = kutap_diff_window(diff, KUTAP_DIFF_AFTER)->trace;
	struct kutap_profile *profiles[2] = { NULL };
	int result;

	*picture = NULL;
	result = open_profile(diff, service, KUTAP_DIFF_BEFORE, &profiles[0], error)
		?: open_profile(diff, service, KUTAP_DIFF_AFTER, &profiles[1], error)
		?: kr_flame_begin(trace, options, false, picture, error);
	if (!result)
		result = build_tree(diff, service, kr_flame_of(*picture), profiles, error);
	if (!result)
		compose_caption(*picture, service, profiles);
	kutap_profile_close(profiles[0]);
	kutap_profile_close(profiles[1]);
	return kr_flame_finish(picture, result, false, error);
}

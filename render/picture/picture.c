// SPDX-License-Identifier: MIT
/* Opening a picture: its options, its window, and the order of the steps. */
#include "picture/picture.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/abi.h"
#include "picture/words.h"

#define MIN_WIDTH 640
#define MAX_WIDTH 16000
#define MAX_ROWS 1000
#define MAX_TRACES 16
#define MAX_COLUMNS_IN_ALL_ROWS 2000000
/* Some 36 years. Sums of a few such times cannot overflow. */
#define MAX_TIME_NS (INT64_C(1) << 60)
/* The ordered passes take a few seconds at this size. */
#define MAX_SPANS_FOR_DETAIL 12000000

void kr_note(struct kr_panel *panel, bool is_warning, const char *format, ...)
{
	struct kutap_picture *picture = panel->picture;
	struct kr_note *note;
	va_list arguments;
	int used = 0;

	if (picture->note_count == KR_MAX_NOTES)
		return;
	note = &picture->notes[picture->note_count++];
	note->is_warning = is_warning;
	if (picture->panel_count > 1)
		used = snprintf(note->text, sizeof(note->text), "%s: ", panel->name);
	va_start(arguments, format);
	vsnprintf(note->text + used, sizeof(note->text) - used, format, arguments);
	va_end(arguments);
}

static int check_sizes(struct kutap_picture_options *options, struct kutap_error *error)
{
	if (!options->width)
		options->width = KR_DEFAULT_WIDTH;
	if (options->scale == 0)
		options->scale = 1;
	if (options->width < MIN_WIDTH || options->width > MAX_WIDTH)
		return kt_fail(error, -EINVAL, "a width of %u is out of range; use %d to %d pixels",
			       options->width, MIN_WIDTH, MAX_WIDTH);
	if (!(options->scale >= 0.25 && options->scale <= 8))
		return kt_fail(error, -EINVAL, "a scale of %g is out of range; use 0.25 to 8",
			       options->scale);
	if (options->max_rows > MAX_ROWS || options->row_tid_count > MAX_ROWS)
		return kt_fail(error, -EINVAL,
			       "a picture has at most %d rows of a kind; select fewer threads",
			       MAX_ROWS);
	if ((options->max_rows + options->row_tid_count) * options->width > MAX_COLUMNS_IN_ALL_ROWS)
		return kt_fail(
			error, -EINVAL,
			"at a width of %u there is room for %u rows; ask for fewer, or for a narrower picture",
			options->width, MAX_COLUMNS_IN_ALL_ROWS / options->width);
	return 0;
}

static int take_options(struct kutap_picture *picture, const struct kutap_picture_options *given,
			struct kutap_error *error)
{
	struct kutap_picture_options *options = &picture->options;
	struct kutap_selection *selection = &picture->selection;
	char reason[128];
	int result;

	result = kt_struct_import(options, sizeof(*options), given, error)
		?: kt_struct_import(selection, sizeof(*selection), options->selection, error)
		?: check_sizes(options, error);
	if (result)
		return result;
	selection->size = sizeof(*selection);
	picture->selects_threads = selection->tid_count || selection->pid_count ||
				   selection->comm_count || selection->cgroup_count ||
				   selection->pod_count || selection->container_count;
	picture->palette = kr_palette(options->theme);
	if (!picture->palette || options->reserved)
		return kt_too_new(error, "theme or option");
	if (!options->highlight)
		return 0;
	result = regcomp(&picture->highlight, options->highlight, REG_EXTENDED | REG_NOSUB);
	if (result) {
		regerror(result, &picture->highlight, reason, sizeof(reason));
		return kt_fail(
			error, result == REG_ESPACE ? -ENOMEM : -EINVAL,
			"cannot highlight '%s': %s; write an extended regular expression, such as 'read|write'",
			options->highlight, reason);
	}
	picture->highlights = true;
	return 0;
}

static bool is_sane(int64_t time_ns)
{
	return time_ns > -MAX_TIME_NS && time_ns < MAX_TIME_NS;
}

/* A part of a trace between two steps of its wall clock. */
struct clock_period {
	size_t steps; /* before it */
	int64_t from_ns;
	int64_t to_ns;
	__int128 origin_ns; /* what its corrected clock would have read at the trace's start */
};

/* Iterates over the periods. Begin with a zeroed one. */
static bool next_period(const struct kr_panel *panel, struct clock_period *period)
{
	const struct kutap_clock_step *opening = NULL, *closing;

	if (!period->steps)
		period->origin_ns = (__int128)panel->info->start_unix_ns + panel->offset_ns;
	else if ((opening = kutap_trace_clock_step(panel->trace, period->steps - 1)))
		period->origin_ns += opening->step_ns;
	else
		return false;
	closing = kutap_trace_clock_step(panel->trace, period->steps++);
	period->from_ns = opening ? opening->time_ns : 0;
	period->to_ns = closing ? closing->time_ns : panel->info->duration_ns;
	return true;
}

/*
 * When the panel's trace starts, in the first trace's time. If a wall clock was stepped, the
 * traces are aligned by the two periods that overlap most, or else lie nearest.
 */
static bool find_start(const struct kr_panel *panel, int64_t *start_ns)
{
	const struct kr_panel *first = panel->picture->panels;
	__int128 best_ns = 0, most_overlap_ns = INT64_MIN;

	if (!is_sane(panel->offset_ns) || !is_sane(panel->info->duration_ns))
		return false;
	for (struct clock_period a = { 0 }; panel != first && next_period(first, &a);) {
		for (struct clock_period b = { 0 }; next_period(panel, &b);) {
			__int128 shift_ns = b.origin_ns - a.origin_ns;
			__int128 overlap_ns = MIN(a.to_ns, b.to_ns + shift_ns) -
					      MAX(a.from_ns, b.from_ns + shift_ns);

			if (overlap_ns > most_overlap_ns || (a.steps == 1 && b.steps == 1)) {
				most_overlap_ns = overlap_ns;
				best_ns = shift_ns;
			}
		}
	}
	*start_ns = (int64_t)best_ns;
	return best_ns > -MAX_TIME_NS && best_ns < MAX_TIME_NS;
}

int64_t kr_wall_ns(const struct kr_panel *panel, int64_t time_ns)
{
	struct clock_period period = { 0 };

	while (next_period(panel, &period) && period.to_ns <= time_ns)
		;
	return (int64_t)(period.origin_ns + time_ns);
}

static int set_rulers(struct kutap_picture *picture, struct kutap_error *error)
{
	int64_t starts_ns[MAX_TRACES] = { 0 }, first_ns = 0, last_ns = 0, from_ns, to_ns;
	int columns = picture->options.width - KR_PLOT_LEFT - KR_PLOT_RIGHT_MARGIN;

	for (size_t i = 0; i < picture->panel_count; i++) {
		const struct kr_panel *panel = &picture->panels[i];

		if (!find_start(panel, &starts_ns[i]))
			return kt_fail(error, -ERANGE,
				       "the times of %s are decades from the others; draw it alone",
				       panel->name);
		first_ns = MIN(first_ns, starts_ns[i]);
		last_ns = MAX(last_ns, starts_ns[i] + panel->info->duration_ns);
	}
	from_ns = MAX(picture->selection.from_ns ?: first_ns, first_ns);
	to_ns = MIN(picture->selection.to_ns ?: last_ns, last_ns);
	if (from_ns >= to_ns)
		return kt_fail(
			error, -ERANGE,
			"the window is empty; choose a start before its end, within the %s that were recorded",
			DURATION_TEXT(last_ns - first_ns));
	for (size_t i = 0; i < picture->panel_count; i++)
		kr_ruler_init(&picture->panels[i].ruler, from_ns - starts_ns[i],
			      to_ns - starts_ns[i], columns);
	return 0;
}

static void init_panel(struct kutap_picture *picture, size_t index, struct kutap_trace *trace)
{
	const struct kutap_picture_options *options = &picture->options;
	uint64_t on_request = KUTAP_BIT(KUTAP_LAYER_IPC) | KUTAP_BIT(KUTAP_LAYER_IDLE_STATES);
	struct kr_panel *panel = &picture->panels[index];

	panel->picture = picture;
	panel->trace = trace;
	panel->info = kutap_trace_info(trace);
	panel->offset_ns = options->offsets_ns ? options->offsets_ns[index] : 0;
	panel->layers = (~on_request | options->show_layers) & ~options->hide_layers &
			(KUTAP_BIT(KR_LAYER_COUNT) - 1);
	if (options->trace_names && options->trace_names[index])
		snprintf(panel->name, sizeof(panel->name), "%s", options->trace_names[index]);
	else if (*panel->info->host)
		snprintf(panel->name, sizeof(panel->name), "%s", panel->info->host);
	else
		snprintf(panel->name, sizeof(panel->name), "Trace %zu", index + 1);
}

static int read_panel(struct kr_panel *panel, struct kutap_error *error)
{
	const struct kutap_picture_options *options = &panel->picture->options;
	const uint64_t detail = ~KUTAP_BIT(KUTAP_LAYER_CPUS);
	bool asked = (options->show_layers & detail) || options->row_tid_count ||
		     options->max_rows || panel->picture->selects_threads ||
		     !kr_shows(panel, KUTAP_LAYER_CPUS);
	int result = kr_read_cpus(panel, error);

	if (result || !(panel->layers & detail))
		return result;
	if (panel->span_count > MAX_SPANS_FOR_DETAIL && !asked) {
		kr_note(panel, false,
			"Only CPUs are drawn, as the window has %s spans. For threads and events, zoom in with --from and --to, or add --show threads.",
			COUNT_TEXT(panel->span_count));
		return 0;
	}
	result = kr_choose_rows(panel, error);
	return result ? result : kr_read_detail(panel, error);
}

int kr_check_something_shows(const struct kutap_picture *picture, struct kutap_error *error)
{
	bool any_row = false, any_thread = false;

	for (size_t i = 0; i < picture->panel_count; i++) {
		const struct kr_panel *panel = &picture->panels[i];

		for (int layer = 0; layer < KR_LAYER_COUNT; layer++)
			any_row |= kr_shows(panel, layer) && panel->groups[layer].count;
		for (size_t index = 0; index < panel->thread_count; index++)
			any_thread |= panel->threads[index].selected || panel->threads[index].row;
	}
	if ((picture->selects_threads || picture->options.row_tid_count) && !any_thread)
		return kt_fail(error, -ENOENT,
			       "no thread in the window matches the selection; widen either");
	if (!any_row)
		return kt_fail(
			error, -ENOENT,
			"there is no row to draw; select a CPU that was recorded, or hide less");
	return 0;
}

int kr_picture_begin(struct kutap_trace *const *traces, size_t trace_count,
		     const struct kutap_picture_options *options, struct kutap_picture **begun,
		     struct kutap_error *error)
{
	struct kutap_picture *picture;
	int result;

	*begun = NULL;
	if (trace_count < 1 || trace_count > MAX_TRACES)
		return kt_fail(error, -EINVAL, "a picture takes 1 to %d traces, not %zu",
			       MAX_TRACES, trace_count);
	picture = *begun = calloc(1, sizeof(*picture));
	result = picture ? take_options(picture, options, error) : -ENOMEM;
	if (result)
		return result;
	picture->panels = calloc(trace_count, sizeof(*picture->panels));
	if (!picture->panels)
		return -ENOMEM;
	picture->panel_count = trace_count;
	for (size_t i = 0; i < trace_count; i++)
		init_panel(picture, i, traces[i]);
	return set_rulers(picture, error);
}

int kr_picture_build(struct kutap_picture *picture, struct kutap_error *error)
{
	int result = 0;

	for (size_t i = 0; !result && i < picture->panel_count; i++)
		result = read_panel(&picture->panels[i], error);
	if (!result)
		result = kr_check_something_shows(picture, error)
				 ?: kr_fonts_new(&picture->fonts, error);
	if (!result)
		kr_lay_out(picture);
	return result;
}

int kutap_picture_open(struct kutap_trace *const *traces, size_t trace_count,
		       const struct kutap_picture_options *options, struct kutap_picture **picture,
		       struct kutap_error *error)
{
	int result = kr_picture_begin(traces, trace_count, options, picture, error);

	if (!result)
		result = kr_picture_build(*picture, error);
	if (result == -ENOMEM)
		kt_error_set(error, result, 0,
			     "out of memory; draw a narrower picture, or fewer rows");
	if (result) {
		kutap_picture_close(*picture);
		*picture = NULL;
	}
	return result;
}

struct kutap_picture *kr_picture_reflow(struct kutap_picture *picture, uint32_t width,
					struct kutap_picture *copy)
{
	if (!picture->figure || !picture->figure->measure)
		return picture;
	*copy = *picture;
	copy->options.width = width;
	copy->height = copy->figure->measure(copy);
	return copy;
}

void kutap_picture_close(struct kutap_picture *picture)
{
	if (!picture)
		return;
	for (size_t i = 0; i < picture->panel_count; i++)
		kr_panel_clear(&picture->panels[i]);
	if (picture->highlights)
		regfree(&picture->highlight);
	if (picture->figure)
		picture->figure->free(picture->figure);
	kr_fonts_free(picture->fonts);
	free(picture->panels);
	free(picture);
}

void kutap_picture_size(const struct kutap_picture *picture, uint32_t *width, uint32_t *height)
{
	*width = picture->options.width;
	*height = picture->height;
}

const char *kutap_picture_note(const struct kutap_picture *picture, size_t index)
{
	return index < picture->note_count ? picture->notes[index].text : NULL;
}

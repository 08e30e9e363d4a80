// SPDX-License-Identifier: MIT
/* The report's outline, its overview, and its statement of what is missing. */
#include <errno.h>
#include <kutap/flame.h>
#include <stdlib.h>

#include "base/abi.h"
#include "report/latency.h"
#include "report/outline.h"

#define DEFAULT_STALLS 5
#define MAX_STALLS 100
#define MAX_PROBLEMS 10
/* So that the flame graph can be read on one page. */
#define MAX_FLAME_FRAMES 48

static int take_options(struct kutap_report *report, const struct kutap_report_options *given,
			struct kutap_error *error)
{
	struct kutap_report_options *options = &report->options;
	int result = kt_struct_import(options, sizeof(*options), given, error)
			     ?: kt_struct_import(&report->selection, sizeof(report->selection),
						 options->selection, error);

	report->selection.size = sizeof(report->selection);
	if (!options->max_stalls)
		options->max_stalls = DEFAULT_STALLS;
	if (!result && options->max_stalls > MAX_STALLS)
		return kt_fail(error, -EINVAL, "a report tells of at most %d stalls, not %u",
			       MAX_STALLS, options->max_stalls);
	return result;
}

static int run_analyses(struct kutap_report *report, struct kr_outline *outline,
			struct kutap_error *error)
{
	const struct kutap_selection *selection = &report->selection;
	struct kutap_picture_options timeline = { .selection = selection };
	struct kutap_stats_options stats = { sizeof(stats), selection };
	struct kutap_explanation_options explain = {
		.size = sizeof(explain),
		.selection = selection,
		.label = report->options.label,
		.max_stalls = report->options.max_stalls,
		.min_delay_ns = report->options.min_delay_ns,
	};
	/* Losses are no thread's, so they are counted whichever threads are selected. */
	struct kutap_selection window = { sizeof(window), selection->from_ns, selection->to_ns,
					  selection->cpus, selection->cpu_count };
	int result = kr_begin_report_picture(report, timeline, &outline->timeline, error);

	if (result)
		return result;
	report->palette = outline->timeline->palette;
	outline->selects_threads = outline->timeline->selects_threads;
	outline->totals.size = sizeof(outline->totals);
	return kutap_explanation_open(report->trace, &explain, &outline->explanation, error)	?:
	       kutap_stats_open(report->trace, &stats, &outline->stats, error) ?:
	       kutap_trace_count(report->trace, &window, &outline->totals, error);
}

static void add_title(struct kutap_report *report, const struct kr_outline *outline)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const struct kr_panel *panel = outline->timeline->panels;
	const char *host = *info->host ? info->host : "an unnamed host";
	char facts[KR_TEXT_BYTES] = "";

	if (report->options.title) {
		kr_add_element(report, ELEMENT_TITLE, "%s", report->options.title);
		kr_append(facts, "On %s", host);
	} else {
		kr_add_element(report, ELEMENT_TITLE, "What happened on %s in %s", host,
			       DURATION_TEXT(panel->ruler.to_ns - panel->ruler.from_ns));
	}
	kr_describe_window(panel, facts);
	kr_append(facts, "%s", info->cpu_model);
	kr_append(facts, "%s", report->options.trace_name ?: "");
	kr_add_element(report, ELEMENT_ASIDE, "%s", facts);
}

/* The first screen needs the CPUs' load, so this comes first, wherever it is then shown. */
static int build_timeline(struct kutap_report *report, struct kr_outline *outline,
			  struct kutap_error *error)
{
	struct kutap_picture *picture = outline->timeline;
	bool has_requests = kutap_explanation_totals(outline->explanation)->requests;
	const struct kutap_stall *stall;
	int result = 0;

	picture->panels->knows_lock_waits = true;
	for (size_t i = 0; i < report->options.max_stalls && !result; i++) {
		result = kutap_explanation_stall(outline->explanation, i, &stall, error);
		if (result <= 0)
			break;
		if (!i && (stall->kind != KUTAP_STALL_FOUND || !has_requests)) {
			picture->options.shade_label = "Stall 1";
			picture->options.shade_from_ns = stall->shade_from_ns;
			picture->options.shade_to_ns = stall->shade_to_ns;
		}
		result = kr_add_lock_waits(picture->panels, stall);
	}
	result = result ?: kr_picture_build(picture, error);
	if (!result)
		kr_load_read(&outline->load, picture->panels);
	return result;
}

static int add_timeline(struct kutap_report *report, struct kr_outline *outline,
			const char *file_name, struct kutap_error *error)
{
	struct kutap_picture *picture = outline->timeline;

	kr_add_element(
		report, ELEMENT_PARAGRAPH,
		"Time runs from left to right. Strong colours are work on a CPU, and pale ones are a thread waiting.");
	outline->timeline = NULL;
	return kr_add_picture(report, picture, file_name, error);
}

/* Of a server, its requests; otherwise the timeline. */
static int add_overview(struct kutap_report *report, struct kr_outline *outline,
			struct kutap_error *error)
{
	int result;

	if (kutap_stats_row_count(outline->stats, KUTAP_TABLE_SERVICE) && !report->options.label) {
		kr_add_element(report, ELEMENT_SECTION, "How long requests took");
		result = kr_add_latency_chart(report, &outline->load, outline->stats,
					      outline->explanation, outline->main_count, error);
	} else {
		kr_add_element(report, ELEMENT_SECTION, "Overview");
		result = add_timeline(report, outline, "overview.png", error);
	}
	kr_add_load(report, outline);
	return result;
}

/* What could not be told of the requests belongs beside their chart, and not with the rest. */
static void add_notes(struct kutap_report *report, const struct kr_outline *outline,
		      bool of_recording)
{
	size_t count = 0, limitations = 0, first;

	while (kutap_explanation_note(outline->explanation, count))
		count++;
	while (limitations < count && kutap_trace_limitation(report->trace, limitations))
		limitations++;
	first = of_recording ? count - limitations : 0;
	for (size_t i = first; i < (of_recording ? count : count - limitations); i++)
		kr_add_element(report, ELEMENT_PARAGRAPH, "%s",
			       kutap_explanation_note(outline->explanation, i));
}

static int stop_at_sample(const struct kutap_stack_sample *sample, void *context)
{
	return 1;
}

static int add_flame_graph(struct kutap_report *report, struct kutap_error *error)
{
	struct kutap_selection selection = report->selection;
	struct kutap_stack_options samples = { sizeof(samples), &selection,
					       KUTAP_BIT(KUTAP_STACK_SAMPLE) };
	struct kutap_flame_options options = {
		.size = sizeof(options),
		.selection = &selection,
		.scale = KR_REPORT_PICTURE_SCALE,
		.width = KR_REPORT_PICTURE_WIDTH,
		.theme = report->options.theme,
		.kind = KUTAP_PROFILE_CPU,
		.max_frames = MAX_FLAME_FRAMES,
	};
	struct kutap_picture *picture;
	int result = kutap_stacks_visit(report->trace, &samples, stop_at_sample, NULL, error);

	if (result <= 0)
		return result;
	result = kutap_flame_open(report->trace, &options, &picture, error);
	if (result == -E2BIG)
		kr_add_element(report, ELEMENT_ASIDE,
			       "There are too many different call stacks for a flame graph.");
	/* The samples may all lie in time whose events were lost. */
	if (result)
		return result == -E2BIG || result == -ENOENT || result == -ENODATA ? 0 : result;
	kr_add_element(report, ELEMENT_SECTION, "The code that ran");
	kr_add_element(
		report, ELEMENT_PARAGRAPH,
		"This flame graph divides the time on CPUs by samples of call stacks. Look for wide boxes with nothing above them. 'kutap flame' also draws waits, and a page that zooms and searches.");
	return kr_add_picture(report, picture, "flame.png", error);
}

static void add_gaps(struct kutap_report *report, const struct kutap_totals *totals)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const char *problem;

	if (totals->lost_events || totals->lost_ns)
		kr_add_element(
			report, ELEMENT_WARNING,
			"%s events were kept and %s were lost. What ran is not known for %s of CPU time, which is hatched in red. A larger --buffer would lose less.",
			COUNT_TEXT(totals->events), COUNT_TEXT(totals->lost_events),
			DURATION_TEXT(totals->lost_ns));
	else
		kr_add_element(report, ELEMENT_PARAGRAPH,
			       "%s events were recorded, and none was lost.",
			       COUNT_TEXT(totals->events));
	for (size_t i = 0; i < MAX_PROBLEMS && (problem = kutap_trace_problem(report->trace, i));
	     i++)
		kr_add_element(report, ELEMENT_WARNING, "About the file: %s", problem);
	if (kutap_trace_problem(report->trace, MAX_PROBLEMS))
		kr_add_element(report, ELEMENT_WARNING,
			       "It has more problems, which kutap info lists.");
	if (*info->missing_hooks)
		kr_add_element(
			report, ELEMENT_WARNING,
			"These hooks did not fit the kernel, so their events are missing: %s.",
			info->missing_hooks);
	if (totals->unrecorded_ns)
		kr_add_element(
			report, ELEMENT_PARAGRAPH,
			"%s of CPU time was not recorded. It is hatched in grey, and never counted as idle.",
			DURATION_TEXT(totals->unrecorded_ns));
}

static void add_estimates(struct kutap_report *report, const struct kutap_totals *totals)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);

	if (totals->estimated_ns)
		kr_add_element(report, ELEMENT_PARAGRAPH,
			       "%s of CPU time is estimated, not observed; its labels say ≈.",
			       DURATION_TEXT(totals->estimated_ns));
	else
		kr_add_element(report, ELEMENT_PARAGRAPH, "No time on a CPU had to be estimated.");
	if (totals->clock_skew_ns)
		kr_add_element(report, ELEMENT_PARAGRAPH, "The CPUs' clocks disagreed by up to %s.",
			       DURATION_TEXT(totals->clock_skew_ns));
	kr_add_element(
		report, ELEMENT_PARAGRAPH,
		"Why a thread slept is inferred, from its system call and from what woke it. A thread that ends a wait for a lock need not have held it. Of large counts, the median and p99 are within about 3%%.");
	kr_add_element(report, ELEMENT_ASIDE, "Source: %s. Written by kutap %s.",
		       kutap_source_name(info->source), kutap_version());
}

static int add_first_screen(struct kutap_report *report, struct kr_outline *outline,
			    struct kutap_error *error)
{
	int result;

	outline->is_incomplete =
		outline->totals.lost_events || outline->totals.lost_ns ||
		!__atomic_load_n(&kutap_trace_info(report->trace)->complete, __ATOMIC_ACQUIRE);
	add_title(report, outline);
	result = kr_sum_up(report, outline, error);
	if (outline->is_incomplete)
		kr_add_element(
			report, ELEMENT_WARNING,
			"Some of the recording is missing, so this may not be the whole story. The last section says how much.");
	result = result ?: add_overview(report, outline, error);
	add_notes(report, outline, false);
	return result ?: kr_list_findings(report, outline, error);
}

static int compose(struct kutap_report *report, struct kr_outline *outline,
		   struct kutap_error *error)
{
	int result = build_timeline(report, outline, error) ?: add_first_screen(report, outline, error)
		?: kr_add_findings(report, outline, error);

	if (result)
		return result;
	kr_add_element(report, ELEMENT_SECTION, "Where the time went");
	if (outline->timeline)
		result = add_timeline(report, outline, "timeline.png", error);
	kr_add_tables(report, outline->stats);
	result = result ?: add_flame_graph(report, error);
	if (result)
		return result;
	kr_add_element(report, ELEMENT_SECTION, "Losses and estimates");
	add_gaps(report, &outline->totals);
	add_notes(report, outline, true);
	add_estimates(report, &outline->totals);
	return report->out_of_memory ? -ENOMEM : 0;
}

int kutap_report_open(struct kutap_trace *trace, const struct kutap_report_options *options,
		      struct kutap_report **report, struct kutap_error *error)
{
	struct kr_outline outline = { 0 };
	int result = -ENOMEM;

	*report = calloc(1, sizeof(**report));
	if (*report) {
		(*report)->trace = trace;
		result = take_options(*report, options, error);
	}
	if (!result)
		result = run_analyses(*report, &outline, error);
	if (!result)
		result = compose(*report, &outline, error);
	kutap_picture_close(outline.timeline);
	kutap_stats_close(outline.stats);
	kutap_explanation_close(outline.explanation);
	if (result == -ENOMEM)
		kt_error_set(error, result, 0, "out of memory; select less with --from and --to");
	if (result) {
		kutap_report_close(*report);
		*report = NULL;
	}
	return result;
}

void kutap_report_close(struct kutap_report *report)
{
	if (!report)
		return;
	for (size_t i = 0; i < report->count; i++) {
		for (int j = 0; j < report->elements[i].text_count; j++)
			free(report->elements[i].texts[j]);
		kutap_picture_close(report->elements[i].picture);
	}
	free(report->elements);
	free(report);
}

struct kutap_picture *kutap_report_picture(struct kutap_report *report, size_t index,
					   const char **file_name)
{
	for (size_t i = 0; i < report->count; i++) {
		if (report->elements[i].picture && !index--) {
			*file_name = report->elements[i].texts[1];
			return report->elements[i].picture;
		}
	}
	return NULL;
}

int kutap_report_write(struct kutap_report *report, uint32_t format, int fd,
		       struct kutap_error *error)
{
	struct kr_sink sink = { .fd = fd };
	cairo_status_t status = CAIRO_STATUS_SUCCESS;
	FILE *file;

	if (format > KUTAP_REPORT_MARKDOWN)
		return kt_too_new(error, "report format");
	file = kr_sink_stream(&sink);
	if (!file)
		return kr_check_cairo(CAIRO_STATUS_NO_MEMORY, error);
	if (format == KUTAP_REPORT_PDF)
		status = kr_write_report_pdf(report, file);
	else if (format == KUTAP_REPORT_HTML)
		status = kr_write_report_html(report, file);
	else
		kr_write_report_markdown(report, file);
	fclose(file);
	return kr_sink_check(&sink, "the report", error) ?: kr_check_cairo(status, error);
}

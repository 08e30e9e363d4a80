// SPDX-License-Identifier: MIT
/* The report's outline, its overview, and its statement of what is missing. */
#include <errno.h>
#include <kutap/analysis.h>
#include <kutap/flame.h>
#include <stdlib.h>

#include "base/abi.h"
#include "report/document.h"
#include "picture/words.h"

#define DEFAULT_STALLS 5
#define MAX_STALLS 100
#define MAX_PROBLEMS 10
/* So that the flame graph can be read on one page. */
#define MAX_FLAME_FRAMES 48

/* What the report is made from. */
struct analyses {
	struct kutap_explanation *explanation;
	struct kutap_stats *stats;
	struct kutap_totals totals;
	struct kutap_picture *overview; /* not yet built; NULL once the report owns it */
};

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

static int run_analyses(struct kutap_report *report, struct analyses *analyses,
			struct kutap_error *error)
{
	const struct kutap_selection *selection = &report->selection;
	struct kutap_picture_options overview = { .selection = selection };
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
	struct kutap_picture *picture;
	int result = kr_begin_report_picture(report, overview, &picture, error);

	if (result)
		return result;
	analyses->overview = picture;
	report->palette = picture->palette;
	analyses->totals.size = sizeof(analyses->totals);
	return kutap_explanation_open(report->trace, &explain, &analyses->explanation, error)	?:
	       kutap_stats_open(report->trace, &stats, &analyses->stats, error) ?:
	       kutap_trace_count(report->trace, &window, &analyses->totals, error);
}

static void add_title(struct kutap_report *report, const struct analyses *analyses)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const struct kr_panel *panel = analyses->overview->panels;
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

static int add_overview(struct kutap_report *report, struct analyses *analyses,
			struct kutap_error *error)
{
	struct kutap_picture *picture = analyses->overview;
	const struct kutap_stall *first;
	int result = kutap_explanation_stall(analyses->explanation, 0, &first, error);

	if (result < 0)
		return result;
	if (result) {
		picture->options.shade_label = "See 1, below";
		picture->options.shade_from_ns = first->shade_from_ns;
		picture->options.shade_to_ns = first->shade_to_ns;
	}
	kr_add_element(report, ELEMENT_SECTION, "Overview");
	kr_add_element(
		report, ELEMENT_PARAGRAPH,
		"Time runs from left to right. Strong colours are work on a CPU, and weak ones are a thread waiting. Yellow is the one to look for: the thread was ready, and had no CPU.");
	analyses->overview = NULL;
	return kr_add_picture(report, picture, "overview.png", error);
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
		"Why a thread slept is inferred, from its system call and from what woke it. A thread that ends a wait for a lock need not have held it. A system call's median, p99 and longest include its time asleep. Of large counts, the first two are within about 3%%.");
	kr_add_element(report, ELEMENT_ASIDE, "Source: %s. Written by kutap %s.",
		       kutap_source_name(info->source), kutap_version());
}

static int compose(struct kutap_report *report, struct analyses *analyses,
		   struct kutap_error *error)
{
	const struct kutap_totals *totals = &analyses->totals;
	int result;

	add_title(report, analyses);
	kr_add_element(report, ELEMENT_SECTION, "Summary");
	if (totals->lost_events || totals->lost_ns ||
	    !__atomic_load_n(&kutap_trace_info(report->trace)->complete, __ATOMIC_ACQUIRE))
		kr_add_element(
			report, ELEMENT_WARNING,
			"Some of the recording is missing, so this may not be the whole story. The last section says how much.");
	result = kr_list_findings(report, analyses->explanation, error);
	kr_add_load(report, analyses->stats, analyses->overview->selects_threads);
	if (!result)
		result = add_overview(report, analyses, error);
	if (!result)
		result = kr_add_findings(report, analyses->explanation, error);
	if (result)
		return result;
	kr_add_tables(report, analyses->stats);
	result = add_flame_graph(report, error);
	if (result)
		return result;
	kr_add_element(report, ELEMENT_SECTION, "Losses and estimates");
	add_gaps(report, totals);
	add_estimates(report, totals);
	return report->out_of_memory ? -ENOMEM : 0;
}

int kutap_report_open(struct kutap_trace *trace, const struct kutap_report_options *options,
		      struct kutap_report **report, struct kutap_error *error)
{
	struct analyses analyses = { 0 };
	int result = -ENOMEM;

	*report = calloc(1, sizeof(**report));
	if (*report) {
		(*report)->trace = trace;
		result = take_options(*report, options, error);
	}
	if (!result)
		result = run_analyses(*report, &analyses, error);
	if (!result)
		result = compose(*report, &analyses, error);
	kutap_picture_close(analyses.overview);
	kutap_stats_close(analyses.stats);
	kutap_explanation_close(analyses.explanation);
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

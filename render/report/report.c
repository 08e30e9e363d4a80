// SPDX-License-Identifier: MIT
/* The report's outline, its overview, and its statement of what is missing. */
#include <errno.h>
#include <kutap/analysis.h>
#include <stdlib.h>

#include "base/abi.h"
#include "report/document.h"
#include "picture/words.h"

#define DEFAULT_STALLS 5
#define MAX_STALLS 100
#define MAX_PROBLEMS 10

/* What the report is made from. */
struct readings {
	struct kutap_explanation *explanation;
	struct kutap_stats *stats;
	struct kutap_totals totals;
	struct kutap_picture *overview; /* begun, until the report takes it */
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

static int take_readings(struct kutap_report *report, struct readings *readings,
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
	readings->overview = picture;
	report->palette = picture->palette;
	readings->totals.size = sizeof(readings->totals);
	return kutap_explanation_open(report->trace, &explain, &readings->explanation, error)	?:
	       kutap_stats_open(report->trace, &stats, &readings->stats, error) ?:
	       kutap_trace_count(report->trace, &window, &readings->totals, error);
}

static void tell_title(struct kutap_report *report, const struct readings *readings)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const struct kr_panel *panel = readings->overview->panels;
	const char *host = *info->host ? info->host : "an unnamed host";
	char facts[KR_TEXT_BYTES] = "";

	if (report->options.title)
		kr_say(report, PASSAGE_TITLE, "%s", report->options.title);
	else
		kr_say(report, PASSAGE_TITLE, "What happened on %s in %s", host,
		       DURATION_TEXT(panel->ruler.to_ns - panel->ruler.from_ns));
	if (report->options.title)
		kr_add_part(facts, "On %s", host);
	kr_describe_window(panel, facts);
	kr_add_part(facts, "%s", info->cpu_model);
	kr_add_part(facts, "%s", report->options.trace_name ?: "");
	kr_say(report, PASSAGE_ASIDE, "%s", facts);
}

static int tell_overview(struct kutap_report *report, struct readings *readings,
			 struct kutap_error *error)
{
	struct kutap_picture *picture = readings->overview;
	const struct kutap_stall *first;
	int result = kutap_explanation_stall(readings->explanation, 0, &first, error);

	if (result < 0)
		return result;
	if (result) {
		picture->options.shade_label = "See 1, below";
		picture->options.shade_from_ns = first->shade_from_ns;
		picture->options.shade_to_ns = first->shade_to_ns;
	}
	kr_say(report, PASSAGE_SECTION, "Overview");
	kr_say(report, PASSAGE_PARAGRAPH,
	       "Time runs from left to right. Strong colours are work on a CPU, and weak ones are a thread waiting. Yellow is the one to look for: the thread was ready, and had no CPU.");
	readings->overview = NULL;
	return kr_say_picture(report, picture, "overview.png", error);
}

static void tell_gaps(struct kutap_report *report, const struct kutap_totals *totals)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const char *problem;

	if (totals->lost_events || totals->lost_ns)
		kr_say(report, PASSAGE_WARNING,
		       "%s events were kept and %s were lost. What ran is not known for %s of CPU time, which is hatched in red. A larger --buffer would lose less.",
		       COUNT_TEXT(totals->events), COUNT_TEXT(totals->lost_events),
		       DURATION_TEXT(totals->lost_ns));
	else
		kr_say(report, PASSAGE_PARAGRAPH, "%s events were recorded, and none was lost.",
		       COUNT_TEXT(totals->events));
	for (size_t i = 0; i < MAX_PROBLEMS && (problem = kutap_trace_problem(report->trace, i));
	     i++)
		kr_say(report, PASSAGE_WARNING, "About the file: %s", problem);
	if (kutap_trace_problem(report->trace, MAX_PROBLEMS))
		kr_say(report, PASSAGE_WARNING, "It has more problems, which kutap info lists.");
	if (*info->missing_hooks)
		kr_say(report, PASSAGE_WARNING,
		       "These hooks did not fit the kernel, so their events are missing: %s.",
		       info->missing_hooks);
	if (totals->unrecorded_ns)
		kr_say(report, PASSAGE_PARAGRAPH,
		       "%s of CPU time was not recorded. It is hatched in grey, and never counted as idle.",
		       DURATION_TEXT(totals->unrecorded_ns));
}

static void tell_estimates(struct kutap_report *report, const struct kutap_totals *totals)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);

	if (totals->estimated_ns)
		kr_say(report, PASSAGE_PARAGRAPH,
		       "%s of CPU time is estimated, not observed; its labels say ≈.",
		       DURATION_TEXT(totals->estimated_ns));
	else
		kr_say(report, PASSAGE_PARAGRAPH, "No time on a CPU had to be estimated.");
	if (totals->clock_skew_ns)
		kr_say(report, PASSAGE_PARAGRAPH, "The CPUs' clocks disagreed by up to %s.",
		       DURATION_TEXT(totals->clock_skew_ns));
	kr_say(report, PASSAGE_PARAGRAPH,
	       "Why a thread slept is inferred, from its system call and from what woke it. A thread that ends a wait for a lock need not have held it. A system call's median, p99 and longest include its time asleep. Of large counts, the first two are within about 3%%.");
	kr_say(report, PASSAGE_ASIDE, "Source: %s. Written by kutap %s.",
	       kutap_source_name(info->source), kutap_version());
}

static int compose(struct kutap_report *report, struct readings *readings,
		   struct kutap_error *error)
{
	const struct kutap_totals *totals = &readings->totals;
	int result;

	tell_title(report, readings);
	kr_say(report, PASSAGE_SECTION, "Summary");
	if (totals->lost_events || totals->lost_ns || !kutap_trace_info(report->trace)->complete)
		kr_say(report, PASSAGE_WARNING,
		       "Some of the recording is missing, so this may not be the whole story. The last section says how much.");
	result = kr_list_findings(report, readings->explanation, error);
	kr_tell_load(report, readings->stats);
	if (!result)
		result = tell_overview(report, readings, error);
	if (!result)
		result = kr_tell_findings(report, readings->explanation, error);
	if (result)
		return result;
	kr_tell_tables(report, readings->stats);
	kr_say(report, PASSAGE_SECTION, "Losses and estimates");
	tell_gaps(report, totals);
	tell_estimates(report, totals);
	return report->out_of_memory ? -ENOMEM : 0;
}

int kutap_report_open(struct kutap_trace *trace, const struct kutap_report_options *options,
		      struct kutap_report **report, struct kutap_error *error)
{
	struct readings readings = { 0 };
	int result = -ENOMEM;

	*report = calloc(1, sizeof(**report));
	if (*report) {
		(*report)->trace = trace;
		result = take_options(*report, options, error);
	}
	if (!result)
		result = take_readings(*report, &readings, error);
	if (!result)
		result = compose(*report, &readings, error);
	kutap_picture_close(readings.overview);
	kutap_stats_close(readings.stats);
	kutap_explanation_close(readings.explanation);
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
		for (int j = 0; j < report->passages[i].text_count; j++)
			free(report->passages[i].texts[j]);
		kutap_picture_close(report->passages[i].picture);
	}
	free(report->passages);
	free(report);
}

struct kutap_picture *kutap_report_picture(struct kutap_report *report, size_t index,
					   const char **file_name)
{
	for (size_t i = 0; i < report->count; i++) {
		if (report->passages[i].picture && !index--) {
			*file_name = report->passages[i].texts[1];
			return report->passages[i].picture;
		}
	}
	return NULL;
}

static cairo_status_t write_as_text(const struct kutap_report *report, uint32_t format,
				    struct kr_sink *sink)
{
	cairo_status_t status = CAIRO_STATUS_SUCCESS;
	FILE *file = kr_sink_stream(sink);

	if (!file)
		return CAIRO_STATUS_NO_MEMORY;
	if (format == KUTAP_REPORT_HTML)
		status = kr_write_report_html(report, file);
	else
		kr_write_report_markdown(report, file);
	fclose(file);
	return status;
}

int kutap_report_write(struct kutap_report *report, uint32_t format, int fd,
		       struct kutap_error *error)
{
	struct kr_sink sink = { .fd = fd };
	cairo_status_t status;

	if (format > KUTAP_REPORT_MARKDOWN)
		return kt_too_new(error, "report format");
	status = format == KUTAP_REPORT_PDF ? kr_write_report_pdf(report, &sink)
					    : write_as_text(report, format, &sink);
	return kr_sink_check(&sink, "the report", error) ?: kr_check_cairo(status, error);
}

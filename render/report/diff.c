// SPDX-License-Identifier: MIT
/* The report of a comparison: its verdict, and the tables and flame graph of what changed. */
#include "present/diff.h"

#include <kutap/flame.h>

#include "base/abi.h"
#include "base/change.h"
#include "report/document.h"

#define MAX_IN_FULL 5
#define MAX_LISTED 50
/* So that a flame graph can be read on one page. */
#define MAX_FLAME_FRAMES 40

struct table {
	struct kutap_report *report;
	int64_t whole_ns; /* the change that has a full bar */
};

static void find_largest(const struct kt_diff_line *line, void *context)
{
	struct table *table = context;

	table->whole_ns = MAX(table->whole_ns, llabs(line->after_ns - line->before_ns));
}

static void add_row(const struct kt_diff_line *line, void *context)
{
	const struct table *table = context;
	int64_t delta_ns = line->after_ns - line->before_ns;
	struct kr_element *row =
		kr_add_element(table->report, ELEMENT_TABLE_ROW, "%s%s", line->text, line->remark);

	row->indented = line->is_detail;
	kr_set_bar(row, llabs(delta_ns), table->whole_ns, kr_cause_class(line->cause));
	kr_add_text(table->report, "%s", DELTA_TEXT(delta_ns));
	kr_add_text(table->report, "%s", DURATION_TEXT(line->before_ns));
	kr_add_text(table->report, "%s", DURATION_TEXT(line->after_ns));
}

static void begin_changes(struct kutap_report *report, const char *title)
{
	kr_add_table(report, (const char *[]){ title, "Change", "Before", "After", NULL });
}

static void add_latency(struct kutap_report *report, const char *name,
			const struct kutap_diff_latency *latency, int64_t whole_ns)
{
	const int64_t times_ns[] = { latency->mean_ns, latency->p50_ns, latency->p99_ns };

	kr_set_bar(kr_add_element(report, ELEMENT_TABLE_ROW, "%s", name), latency->mean_ns,
		   whole_ns, CLASS_INTERVAL);
	for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
		kr_add_text(report, "%s", latency->count ? DURATION_TEXT(times_ns[i]) : "-");
	kr_add_text(report, "%s", COUNT_TEXT(latency->count));
}

/* Of the machine if the service is NULL. */
static int add_flame_graph(struct kutap_report *report, const struct kutap_diff *diff,
			   const struct kutap_diff_service *service, const char *file_name,
			   struct kutap_error *error)
{
	struct kutap_flame_options options = {
		.size = sizeof(options),
		.scale = KR_REPORT_PICTURE_SCALE,
		.width = KR_REPORT_PICTURE_WIDTH,
		.theme = report->palette->theme,
		.max_frames = MAX_FLAME_FRAMES,
	};
	struct kutap_picture *picture;
	struct kutap_error why;
	int result = kutap_diff_flame_open(diff, service, &options, &picture, &why);

	if (!result)
		return kr_add_picture(report, picture, file_name, error);
	if (result != -ENODATA && result != -ENOENT && result != -E2BIG)
		return kt_error_copy(error, &why);
	kr_add_element(report, ELEMENT_ASIDE, "There is no flame graph: %s.", why.message);
	return 0;
}

static int add_service(struct kutap_report *report, const struct kutap_diff *diff, size_t index,
		       struct kutap_error *error)
{
	const struct kutap_diff_service *service = kutap_diff_service(diff, index);
	int64_t longer_ns = MAX(service->before->mean_ns, service->after->mean_ns);
	struct table table = { report };
	char file_name[48];

	kr_add_element(report, ELEMENT_HEADING, "%zu. %s", index + 1, service->title);
	kr_add_element(report, ELEMENT_PARAGRAPH, "%s %s", service->verdict, service->note);
	kr_add_table(report, (const char *[]){ "Latency", "Mean", "Median", "p99", "Count", NULL });
	add_latency(report, "Before", service->before, longer_ns);
	add_latency(report, "After", service->after, longer_ns);
	if (!service->before->count || !service->after->count)
		return 0;
	kt_diff_visit_parts(service, false, find_largest, &table);
	begin_changes(report, "Causes, which add up to the mean");
	kt_diff_visit_parts(service, false, add_row, &table);
	if (service->stack_count) {
		begin_changes(report, "Code, in its own threads");
		kt_diff_visit_stacks(service, add_row, &table);
	}
	snprintf(file_name, sizeof(file_name), "flame-%zu.png", index + 1);
	return service->kind == KUTAP_BREAKDOWN_CALL
		       ? 0
		       : add_flame_graph(report, diff, service, file_name, error);
}

/* The first is shown in full even if it is unchanged, so that the report shows what was compared. */
static int add_services(struct kutap_report *report, const struct kutap_diff *diff,
			struct kutap_error *error)
{
	const struct kutap_diff_service *service;
	int result = 0;

	if (kutap_diff_service(diff, 0))
		kr_add_element(report, ELEMENT_SECTION, "Services and labels");
	for (size_t i = 0; !result && (service = kutap_diff_service(diff, i)); i++) {
		if (i == MAX_LISTED) {
			kr_add_element(report, ELEMENT_ASIDE, "'kutap diff --all' lists the rest.");
			break;
		}
		if (!i || (i < MAX_IN_FULL && kt_diff_stands_out(service)))
			result = add_service(report, diff, i, error);
		else
			kr_add_element(report, ELEMENT_PARAGRAPH, "%zu. %s. %s %s", i + 1,
				       service->title, service->verdict, service->note);
	}
	return result;
}

static int add_machine(struct kutap_report *report, const struct kutap_diff *diff,
		       struct kutap_error *error)
{
	struct table table = { report };

	if (!kutap_diff_machine_part(diff, 0))
		return 0;
	kr_add_element(report, ELEMENT_SECTION, "The machine");
	kr_add_element(
		report, ELEMENT_PARAGRAPH,
		"These times are summed over all threads, and change with the load. Their noise is not known.");
	kt_diff_visit_machine(diff, find_largest, &table);
	begin_changes(report, "In each second");
	kt_diff_visit_machine(diff, add_row, &table);
	return kt_diff_has_verdict(diff) ? 0
					 : add_flame_graph(report, diff, NULL, "flame.png", error);
}

static void add_opening(struct kutap_report *report, const struct kutap_diff *diff,
			const struct kutap_diff_report_options *options)
{
	const struct kutap_diff_service *first = kutap_diff_service(diff, 0);
	const char *names[] = { options->before_name, options->after_name };
	char window[KT_DIFF_WINDOW_BYTES];
	const char *note;

	kr_add_element(report, ELEMENT_TITLE, "%s", options->title ?: "What changed");
	for (uint32_t side = 0; side < 2; side++)
		kr_add_element(report, ELEMENT_ASIDE, "%s: %s%s%s", side ? "After" : "Before",
			       kt_diff_window_text(diff, side, window), names[side] ? " · " : "",
			       names[side] ?: "");
	if (first && kt_diff_stands_out(first)) {
		kr_add_lead(report,
			    first->outcome < KUTAP_DIFF_FASTER ? TONE_TROUBLE : TONE_HEALTHY, "%s.",
			    first->title);
		kr_add_lead_line(report, "Why", "%s", first->verdict);
		kr_add_lead_line(report, "In all", "%s", kutap_diff_summary(diff));
	} else {
		kr_add_lead(report, kt_diff_has_verdict(diff) ? TONE_HEALTHY : TONE_PLAIN, "%s",
			    kutap_diff_summary(diff));
	}
	for (size_t i = 0; (note = kutap_diff_note(diff, i)); i++)
		kr_add_element(report, ELEMENT_WARNING, "%s", note);
}

static int compose(struct kutap_report *report, const struct kutap_diff *diff,
		   const struct kutap_diff_report_options *options, struct kutap_error *error)
{
	int result;

	report->palette = kr_palette(options->theme);
	if (!report->palette || options->reserved)
		return kt_too_new(error, "theme or option");
	add_opening(report, diff, options);
	result = add_services(report, diff, error) ?: add_machine(report, diff, error);
	kr_add_element(
		report, ELEMENT_ASIDE,
		"The noise is judged by how the mean varies within each trace, and cannot show how two runs differ by chance. Written by kutap %s.",
		kutap_version());
	return result ?: report->out_of_memory ? -ENOMEM : 0;
}

int kutap_diff_report_open(const struct kutap_diff *diff,
			   const struct kutap_diff_report_options *given,
			   struct kutap_report **report, struct kutap_error *error)
{
	struct kutap_diff_report_options options;
	int result = kt_struct_import(&options, sizeof(options), given, error);

	*report = result ? NULL : calloc(1, sizeof(**report));
	if (!result)
		result = *report ? compose(*report, diff, &options, error) : -ENOMEM;
	if (result == -ENOMEM)
		kt_error_set(error, result, 0, "out of memory; select less with --from and --to");
	if (result) {
		kutap_report_close(*report);
		*report = NULL;
	}
	return result;
}

// SPDX-License-Identifier: MIT
/* The report's stalls: each in words, as a picture of victim and culprit, and part by part. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/shell.h"
#include "base/util.h"
#include "report/document.h"
#include "picture/stalls.h"
#include "picture/words.h"

/* With more CPUs than this, a stall's picture has only those that had a part in it. */
#define MAX_CPUS 4
#define MAX_FOCUSED 16
#define SECOND_NS INT64_C(1000000000)

struct cast {
	uint32_t cpus[MAX_CPUS];
	size_t cpu_count;
};

static void add_cpu(struct cast *cast, const struct kutap_part *part)
{
	for (size_t i = 0; i < cast->cpu_count; i++)
		if (cast->cpus[i] == part->cpu)
			return;
	if (part->cpu != KUTAP_NO_CPU && cast->cpu_count < MAX_CPUS)
		cast->cpus[cast->cpu_count++] = part->cpu;
}

static struct cast cpus_involved(const struct kutap_stall *stall)
{
	struct cast cast = { 0 };

	if (stall->root_cause)
		add_cpu(&cast, stall->root_cause);
	for (size_t i = 0; i < stall->part_count; i++) {
		add_cpu(&cast, stall->parts[i]);
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			add_cpu(&cast, stall->parts[i]->roots[j]);
	}
	return cast;
}

/* Says above their rows who is who. */
static void cast_roles(struct kutap_picture *picture, const struct kutap_stall *stall)
{
	const struct kutap_part *cause = stall->root_cause;
	struct kr_role *role = picture->roles;

	*role++ = (struct kr_role){ stall->thread->index,
				    stall->delay_ns ? "Held up" : "The thread in question" };
	if (!cause || !(cause->flags & KUTAP_PART_DELAY || cause->thread != stall->thread))
		return;
	if (cause->thread->index != stall->thread->index)
		*role++ = (struct kr_role){ cause->thread->index, "What it waited for" };
	if (cause->culprit && cause->culprit->index)
		*role = (struct kr_role){ cause->culprit->index,
					  cause->cause == KUTAP_CAUSE_CPU_WAIT ? "Had the CPU"
									       : "Ended the wait" };
}

static const char *name_shade(const struct kutap_stall *stall)
{
	if (stall->shade_to_ns - stall->shade_from_ns < stall->dur_ns)
		return "Its worst stretch";
	return stall->kind == KUTAP_STALL_INTERVAL ? stall->label : "The stall";
}

static int draw_stall(struct kutap_report *report, const struct kutap_stall *stall, size_t number,
		      struct kutap_error *error)
{
	struct kutap_selection selection = { sizeof(selection), stall->view_from_ns,
					     stall->view_to_ns };
	struct kutap_picture_options options = {
		.selection = &selection,
		.row_tids = stall->focus_tids,
		.row_tid_count = MIN(stall->focus_count, MAX_FOCUSED),
		.title = stall->title,
		.shade_label = name_shade(stall),
		.shade_from_ns = stall->shade_from_ns,
		.shade_to_ns = stall->shade_to_ns,
		.hide_layers = KUTAP_BIT(KUTAP_LAYER_COUNTERS) | KUTAP_BIT(KUTAP_LAYER_FREQUENCY) |
			       KUTAP_BIT(KUTAP_LAYER_SAMPLES) | KUTAP_BIT(KUTAP_LAYER_PACKETS) |
			       KUTAP_BIT(KUTAP_LAYER_QUEUES) | KUTAP_BIT(KUTAP_LAYER_RPCS),
	};
	struct cast cast = cpus_involved(stall);
	struct kutap_picture *picture;
	char file_name[32];
	int result;

	if (kutap_trace_info(report->trace)->cpu_count > MAX_CPUS) {
		selection.cpus = cast.cpus;
		selection.cpu_count = cast.cpu_count;
		if (!cast.cpu_count)
			options.hide_layers |= KUTAP_BIT(KUTAP_LAYER_CPUS);
	}
	snprintf(file_name, sizeof(file_name), "stall-%zu.png", number);
	result = kr_begin_report_picture(report, options, &picture, error);
	if (!result) {
		cast_roles(picture, stall);
		kr_add_part(picture->lede, "%s", stall->verdict);
		result = kr_say_picture(report, picture, file_name, error);
	}
	/* What fired may lie before a snapshot begins. The words still stand. */
	return result == -ERANGE || result == -ENOENT ? 0 : result;
}

static void tell_parts(struct kutap_report *report, const struct kutap_stall *stall)
{
	static const char *const titles[] = { "What it was doing", "Time", "Share", NULL };
	struct kr_stall_line lines[KR_MAX_STALL_LINES];
	size_t count = kr_stall_lines(stall, lines);

	if (count)
		kr_say_table(report, titles);
	for (const struct kr_stall_line *line = lines; line < lines + count; line++) {
		struct kr_passage *row = kr_say(report, PASSAGE_TABLE_ROW, "%s%s",
						line->is_root ? "meanwhile, " : "", line->text);

		row->indented = line->is_root;
		kr_set_bar(row, line->dur_ns, stall->dur_ns, line->ink);
		kr_say_more(report, "%s", DURATION_TEXT(line->dur_ns));
		kr_say_more(report, "%s", KR_PERCENT(line->dur_ns, stall->dur_ns));
	}
}

/* Exactly, and as the command line takes it. */
static void print_time(FILE *file, const char *before, int64_t time_ns)
{
	int64_t fraction = MAX(time_ns, 0) % SECOND_NS;
	int digits = 9;

	for (; digits > 1 && fraction % 10 == 0; digits--)
		fraction /= 10;
	fprintf(file, "%s%" PRId64 ".%0*" PRId64 "s", before, MAX(time_ns, 0) / SECOND_NS, digits,
		fraction);
}

static void suggest_command(struct kutap_report *report, const struct kutap_stall *stall)
{
	char *command = NULL;
	size_t bytes;
	FILE *file = open_memstream(&command, &bytes);

	if (!file) {
		report->out_of_memory = true;
		return;
	}
	fputs("kutap render ", file);
	kt_shell_quote_path(file, report->options.trace_name ?: "FILE");
	print_time(file, " --from ", stall->view_from_ns);
	print_time(file, " --to ", stall->view_to_ns);
	for (size_t i = 0; i < MIN(stall->focus_count, MAX_FOCUSED); i++)
		fprintf(file, "%s%u", i ? "," : " --focus ", stall->focus_tids[i]);
	report->out_of_memory |= ferror(file);
	report->out_of_memory |= fclose(file) || !command;
	kr_say(report, PASSAGE_COMMAND, "%s -o stall.html", command ?: "");
	free(command);
}

static void tell_time(struct kutap_report *report, const struct kutap_stall *stall)
{
	const struct kutap_info *info = kutap_trace_info(report->trace);
	const char *cgroup = kutap_trace_cgroup_path(report->trace, stall->thread->cgroup_id);
	char text[KR_TEXT_BYTES] = "", word[KR_WORD_BYTES];

	kr_add_part(text, "Began %s into the recording", DURATION_TEXT(stall->start_ns));
	if (info->start_unix_ns)
		kr_add_part(text, "%s",
			    kr_format_date(info,
					   kutap_trace_unix_ns(report->trace, stall->start_ns),
					   word));
	kr_add_part(text, "process %s/%u", stall->thread->process_name, stall->thread->pid);
	if (cgroup && strcmp(cgroup, "/") != 0)
		kr_add_part(text, "cgroup %s", cgroup);
	kr_say(report, PASSAGE_ASIDE, "%s", text);
}

static int tell_stall(struct kutap_report *report, const struct kutap_stall *stall, size_t number,
		      struct kutap_error *error)
{
	int result;

	kr_say(report, PASSAGE_HEADING, "%zu. %s", number, stall->title);
	kr_say(report, PASSAGE_PARAGRAPH, "%s%s%s", stall->verdict, *stall->note ? " " : "",
	       stall->note);
	tell_time(report, stall);
	result = stall->dur_ns > 0 ? draw_stall(report, stall, number, error) : 0;
	tell_parts(report, stall);
	if (stall->view_to_ns > stall->view_from_ns)
		suggest_command(report, stall);
	return result;
}

/* Like kutap_explanation_stall(), but only as far as the report goes. */
static int get_stall(struct kutap_report *report, struct kutap_explanation *explanation,
		     size_t index, const struct kutap_stall **stall, struct kutap_error *error)
{
	if (index >= report->options.max_stalls)
		return 0;
	return kutap_explanation_stall(explanation, index, stall, error);
}

int kr_list_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	kr_say(report, PASSAGE_PARAGRAPH, "%s", kutap_explanation_summary(explanation));
	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		kr_say(report, PASSAGE_FINDING, "%zu. %s", i + 1, stall->title);
		kr_say_more(report, "%s", stall->verdict);
	}
	return result;
}

int kr_tell_findings(struct kutap_report *report, struct kutap_explanation *explanation,
		     struct kutap_error *error)
{
	const struct kutap_stall *stall;
	int result;

	for (size_t i = 0; (result = get_stall(report, explanation, i, &stall, error)) > 0; i++) {
		if (!i)
			kr_say(report, PASSAGE_SECTION, "%s",
			       report->options.label ? "The slowest intervals"
						     : "The worst stalls");
		result = tell_stall(report, stall, i + 1, error);
		if (result)
			return result;
	}
	if (!result)
		result = kutap_explanation_median(explanation, &stall, error);
	if (result <= 0)
		return result;
	kr_say(report, PASSAGE_HEADING, "For comparison, the median: %s", stall->title);
	tell_parts(report, stall);
	return 0;
}

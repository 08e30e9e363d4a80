// SPDX-License-Identifier: MIT
/* The first screen, in three sentences or fewer: what was slow, why, and what to do about it. */
#include "report/outline.h"

/* Every busy machine holds some thread up for less. */
#define SERIOUS_DELAY_NS (200 * NS_PER_MS)
/* With no stalled request, the CPUs were the limit only if saturated for 1/N of the time. */
#define LIMITING_SHARE 4

#define WHY "Why"
#define WHAT_TO_DO "What to do"
#define REQUESTS "Requests"
#define THREADS "Threads"

static int64_t window_ns(const struct kr_outline *outline)
{
	return outline->load.to_ns - outline->load.from_ns;
}

/* A stall that was sampled has its whole delay only in its victim. */
static int64_t whole_delay_ns(const struct kutap_stall *stall)
{
	return MAX(stall->delay_ns, stall->victim_count ? stall->victims[0]->delay_ns : 0);
}

bool kr_is_serious(const struct kutap_report *report, const struct kutap_stall *stall)
{
	return whole_delay_ns(stall) >= (report->options.min_delay_ns ?: SERIOUS_DELAY_NS);
}

/*
 * Whether the stall only shows that there was too much work. One holder of the CPU says more, and so
 * does another thread that the victim waited for.
 */
static bool is_for_want_of_cpus(const struct kr_outline *outline, const struct kutap_stall *stall)
{
	const struct kutap_part *root = stall->root_cause;
	const struct kr_load *load = &outline->load;
	bool is_beside_requests =
		!stall->request && kutap_explanation_totals(outline->explanation)->requests;

	if ((stall->kind != KUTAP_STALL_FOUND && stall->kind != KUTAP_STALL_REQUEST) || !root ||
	    root->cause != KUTAP_CAUSE_CPU_WAIT ||
	    (stall->request && root->thread->index != stall->thread->index) ||
	    !kr_load_was_saturated(load) ||
	    kr_load_saturated_ns(load, stall->start_ns, stall->start_ns + stall->dur_ns) <
		    stall->dur_ns / 2)
		return false;
	if (!stall->request && kr_load_saturated_ns(load, load->from_ns, load->to_ns) <
				       window_ns(outline) / LIMITING_SHARE)
		return false;
	return is_beside_requests || root->dur_ns < stall->delay_ns / 2;
}

static void advise_on_load(struct kutap_report *report, struct kutap_stats *stats)
{
	int64_t all_ns = kutap_stats_sum(stats, KUTAP_TABLE_PROCESS)->total_ns;
	struct kr_program busiest[2];
	size_t count = kr_busiest_programs(stats, busiest, ARRAY_SIZE(busiest));
	char second[KR_TEXT_BYTES] = "";

	if (count > 1)
		snprintf(second, sizeof(second), ", and %s %s", busiest[1].name,
			 KR_PERCENT(busiest[1].cpu_ns, all_ns));
	if (count)
		kr_add_lead_line(
			report, WHAT_TO_DO,
			"Add CPUs, or give them less work: %s used %s of the programs' CPU time%s.",
			busiest[0].name, KR_PERCENT(busiest[0].cpu_ns, all_ns), second);
}

static void lead_with_load(struct kutap_report *report, const struct kr_outline *outline,
			   const struct kutap_stall *stall)
{
	const char *services = kutap_explanation_totals(outline->explanation)->services;
	char saturation[KR_TEXT_BYTES];

	kr_load_saturation_text(&outline->load, saturation);
	if (stall->request) {
		kr_add_lead(report, TONE_TROUBLE, "%s.", stall->title);
		kr_add_lead_line(report, WHY, "The time went in waiting for a CPU, as %s.",
				 saturation);
	} else {
		kr_add_lead(report, TONE_TROUBLE, "The CPUs were the limit: %s.", saturation);
		if (*services)
			kr_add_lead_line(report, REQUESTS, "%s", services);
		else
			kr_add_lead_line(report, THREADS, "%s, waiting its turn.", stall->title);
	}
	advise_on_load(report, outline->stats);
}

static void lead_with_stall(struct kutap_report *report, const struct kr_outline *outline,
			    const struct kutap_stall *stall)
{
	bool spared_requests = stall->kind == KUTAP_STALL_FOUND &&
			       kutap_explanation_totals(outline->explanation)->requests;
	/* A thread or interval that was only asked about may have had nothing wrong. */
	bool was_asked = stall->kind == KUTAP_STALL_THREAD || stall->kind == KUTAP_STALL_INTERVAL;

	kr_add_lead(report, was_asked && !*stall->advice ? TONE_PLAIN : TONE_TROUBLE, "%s%s.",
		    stall->title,
		    spared_requests ? ", but no request is known to have stalled" : "");
	kr_add_lead_line(report, WHY, "%s", stall->reason);
	if (*stall->advice)
		kr_add_lead_line(report, WHAT_TO_DO, "%s", stall->advice);
}

/* `stall` is the worst of the minor ones, or NULL. */
static void lead_with_health(struct kutap_report *report, const struct kr_outline *outline,
			     const struct kutap_stall *stall)
{
	const struct kutap_explanation_totals *totals =
		kutap_explanation_totals(outline->explanation);
	const char *subject = totals->requests ? "no request" : "no thread";
	const char *window = DURATION_TEXT(window_ns(outline));

	if (outline->selects_threads && !report->selection.port_count) {
		kr_add_lead(report, TONE_PLAIN, "%s",
			    kutap_explanation_summary(outline->explanation));
		return;
	}
	if (outline->is_incomplete)
		kr_add_lead(report, TONE_PLAIN,
			    "Part of the recording is missing, and %s is known to have stalled.",
			    subject);
	else if (totals->has_doubts)
		kr_add_lead(
			report, TONE_PLAIN,
			"No request is known to have stalled, but some were slow for reasons that cannot be told.");
	else if (totals->behind_recorder)
		kr_add_lead(report, TONE_PLAIN,
			    "Except behind kutap itself, %s stalled in these %s.", subject, window);
	else
		kr_add_lead(report, TONE_HEALTHY, "Healthy: %s stalled in these %s.", subject,
			    window);
	kr_add_lead_line(report, REQUESTS, "%s",
			 *totals->services ? totals->services : "None was seen in this recording.");
	if (stall)
		kr_add_lead_line(
			report, THREADS,
			"The longest that any was held up was %s; such delays are listed below.",
			DURATION_TEXT(whole_delay_ns(stall)));
}

static int count_stalls(const struct kutap_report *report, struct kr_outline *outline,
			struct kutap_error *error)
{
	const struct kutap_explanation_totals *totals =
		kutap_explanation_totals(outline->explanation);
	const struct kutap_stall *stall;

	for (; outline->stall_count < report->options.max_stalls; outline->stall_count++) {
		int result = kutap_explanation_stall(outline->explanation, outline->stall_count,
						     &stall, error);

		if (result <= 0)
			return result;
		if (outline->main_count == outline->stall_count &&
		    (stall->kind != KUTAP_STALL_FOUND || !totals->requests ||
		     (!totals->stalled_requests && kr_is_serious(report, stall) &&
		      !is_for_want_of_cpus(outline, stall))))
			outline->main_count++;
	}
	return 0;
}

int kr_sum_up(struct kutap_report *report, struct kr_outline *outline, struct kutap_error *error)
{
	const struct kutap_stall *first = NULL;
	int result = count_stalls(report, outline, error)
			     ?: kutap_explanation_stall(outline->explanation, 0, &first, error);

	if (result < 0)
		return result;
	if (first && is_for_want_of_cpus(outline, first))
		lead_with_load(report, outline, first);
	else if (first && outline->main_count)
		lead_with_stall(report, outline, first);
	else
		lead_with_health(report, outline, first);
	return 0;
}

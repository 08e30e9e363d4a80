// SPDX-License-Identifier: MIT
/* A comparison in words: each service's title, verdict and note, and the summary of them all. */
#include <stdarg.h>
#include <stdio.h>

#include "analyze/diff/diff.h"
#include "base/change.h"

/* Rates that differ by less are the same load. */
#define OTHER_LOAD_RATIO 1.5
/* With more noise than this share of the mean, "within noise" says little. */
#define WIDE_NOISE_SHARE 0.25

static const char *format_text(struct kutap_diff *diff, const char *format, va_list values)
{
	const char *kept = "";
	char *text;
	int length = vasprintf(&text, format, values);

	if (length < 0 || kt_strings_add_raw(&diff->strings, text, length, &kept, NULL)) {
		diff->out_of_memory = true;
		kept = "";
	}
	if (length >= 0)
		free(text);
	return kept;
}

const char *kt_diff_text(struct kutap_diff *diff, const char *format, ...)
{
	const char *text;
	va_list values;

	va_start(values, format);
	text = format_text(diff, format, values);
	va_end(values);
	return text;
}

void kt_diff_note(struct kutap_diff *diff, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	if (diff->note_count < KT_DIFF_MAX_NOTES)
		diff->notes[diff->note_count++] = format_text(diff, format, values);
	va_end(values);
}

static void add_sentence(struct kutap_diff *diff, const char **text, const char *sentence)
{
	*text = kt_diff_text(diff, "%s%s%s", *text, **text ? " " : "", sentence);
}

/* "3 requests" */
static const char *count_text(struct kutap_diff *diff, const struct kutap_diff_service *service,
			      uint64_t count)
{
	return kt_diff_text(diff, "%s %s%s", COUNT_TEXT(count),
			    service->kind == KUTAP_BREAKDOWN_INTERVAL ? "interval"
			    : service->kind == KUTAP_BREAKDOWN_CALL   ? "call"
								      : "request",
			    count == 1 ? "" : "s");
}

static const char *subject(struct kutap_diff *diff, const struct kutap_diff_service *service)
{
	if (service->kind == KUTAP_BREAKDOWN_INTERVAL)
		return kt_diff_text(diff, "The interval '%s'", service->name);
	if (service->kind == KUTAP_BREAKDOWN_CALL)
		return kt_diff_text(diff, "%s, as its callers see it,", service->name);
	return kt_diff_text(diff, *service->workload ? "%s in %s" : "%s%s", service->name,
			    service->workload);
}

static const char *title(struct kutap_diff *diff, const struct kt_diff_service *compared)
{
	static const char *const phrases[] = {
		[KUTAP_DIFF_SLOWER] = "is slower",
		[KUTAP_DIFF_STALLED_AFTER] = "stalled in the second trace",
		[KUTAP_DIFF_FASTER] = "is faster",
		[KUTAP_DIFF_STALLED_BEFORE] = "stalled in the first trace",
		[KUTAP_DIFF_SMALL] = "changed, but not enough to count",
		[KUTAP_DIFF_WITHIN_NOISE] = "is within noise",
		[KUTAP_DIFF_TOO_FEW] = "has too small a sample",
		[KUTAP_DIFF_NEW] = "is only in the second trace",
		[KUTAP_DIFF_GONE] = "is only in the first trace",
	};
	const struct kutap_diff_service *service = &compared->public;
	const struct kutap_diff_latency *before = service->before, *after = service->after;

	if (compared->hangs)
		return kt_diff_text(diff, "%s left %s unanswered in the second trace, for up to %s",
				    subject(diff, service),
				    count_text(diff, service, after->unfinished),
				    DURATION_TEXT(compared->sides[1]->longest_unfinished_ns));
	if (!before->count || !after->count)
		return kt_diff_text(diff, "%s %s", subject(diff, service),
				    phrases[service->outcome]);
	return kt_diff_text(diff, "%s %s: its mean went from %s to %s (%s)", subject(diff, service),
			    phrases[service->outcome], DURATION_TEXT(before->mean_ns),
			    DURATION_TEXT(after->mean_ns),
			    RATIO_TEXT(before->mean_ns, after->mean_ns));
}

/* More load makes requests wait behind each other, and that time is the server's running too. */
static bool only_queued_longer(const struct kt_diff_service *service,
			       const struct kutap_diff_part *part)
{
	int64_t own_ns[2];

	for (int side = 0; side < 2; side++) {
		const struct kt_series *series = service->sides[side];

		own_ns[side] = kt_series_share(series, series->cause_ns[part->cause] -
							       series->unread_ns[part->cause]);
	}
	return part->cause == KUTAP_CAUSE_RUNNING &&
	       llabs(own_ns[1] - own_ns[0]) < MIN(own_ns[0], llabs(part->delta_ns)) / 4;
}

static const char *cause_sentence(struct kutap_diff *diff, const struct kt_diff_service *compared)
{
	const struct kutap_diff_service *service = &compared->public;
	const struct kutap_diff_part *part = service->parts[0];
	const char *text = kt_diff_text(
		diff, "%s is %s %s time %s%s.",
		llabs(part->delta_ns) > llabs(service->delta_ns) / 2 ? "Most of that"
								     : "The largest part of that",
		DURATION_TEXT(llabs(part->delta_ns)), part->delta_ns < 0 ? "less" : "more",
		part->text,
		only_queued_longer(compared, part) ? ", on other work while it lay unread" : "");

	for (size_t i = 0; i < service->stack_count; i++) {
		const struct kutap_diff_stack *stack = service->stacks[i];

		if (part->cause == KUTAP_CAUSE_RUNNING && stack->activity == KUTAP_ACTIVITY_RUNNING)
			return kt_diff_text(diff, "%s The code that %s is %s.", text,
					    part->delta_ns < 0 ? "shrank" : "grew", stack->code);
	}
	return text;
}

static const char *least_change_text(struct kutap_diff *diff,
				     const struct kutap_diff_service *service)
{
	const struct kutap_diff_options *options = &diff->options;

	if ((double)options->min_change_ns > options->min_change * (double)service->before->mean_ns)
		return kt_diff_text(diff, "%s", DURATION_TEXT(options->min_change_ns));
	return kt_diff_text(diff, "%g%%", 100 * options->min_change);
}

static const char *verdict(struct kutap_diff *diff, const struct kt_diff_service *compared)
{
	const struct kutap_diff_service *service = &compared->public;
	const struct kutap_diff_latency *before = service->before, *after = service->after;
	const struct kutap_diff_latency *only = *before->name ? before : after;

	if (compared->hangs)
		return kt_diff_text(diff, "In the first trace none took over %s.",
				    DURATION_TEXT(before->max_ns));
	switch (service->outcome) {
	case KUTAP_DIFF_SMALL:
		return kt_diff_text(
			diff, "That is beyond the noise of %s, but not by a further %s.",
			DURATION_TEXT(service->noise_ns), least_change_text(diff, service));
	case KUTAP_DIFF_WITHIN_NOISE:
		return kt_diff_text(diff, "Chance could make a difference of %s%s.",
				    DURATION_TEXT(service->noise_ns),
				    (double)service->noise_ns >
						    WIDE_NOISE_SHARE * (double)before->mean_ns
					    ? "; longer traces would show a smaller change"
					    : "");
	case KUTAP_DIFF_TOO_FEW:
		return kt_diff_text(
			diff,
			"The traces have %s and %s that count. Each needs %d, at different times.",
			COUNT_TEXT(before->count), count_text(diff, service, after->count),
			KT_DIFF_MIN_REQUESTS);
	case KUTAP_DIFF_NEW:
	case KUTAP_DIFF_GONE:
		return only->count ? kt_diff_text(diff, "It has %s there, with a mean of %s.",
						  count_text(diff, service, only->count),
						  DURATION_TEXT(only->mean_ns))
				   : "Nothing of it could be timed.";
	default:
		return service->part_count ? cause_sentence(diff, compared) : "";
	}
}

static void note_unevenness(struct kutap_diff *diff, struct kutap_diff_service *service)
{
	bool lasted =
		service->outcome == KUTAP_DIFF_SLOWER || service->outcome == KUTAP_DIFF_FASTER;

	if (service->slow_to_ns)
		add_sentence(diff, &service->note,
			     kt_diff_text(diff, "The slowest stretch is from %s to %s into %s.",
					  DURATION_TEXT(service->slow_from_ns),
					  DURATION_TEXT(service->slow_to_ns),
					  kt_diff_side_name(service->delta_ns > 0)));
	if (service->slow_to_ns && !lasted)
		add_sentence(diff, &service->note,
			     "The difference is too uneven to count as a lasting change.");
	else if (lasted && !service->slow_to_ns && llabs(service->delta_ns) <= service->noise_ns)
		add_sentence(
			diff, &service->note,
			"A stall or another cause widens the noise, but the change holds without it.");
}

static void note_load(struct kutap_diff *diff, struct kutap_diff_service *service)
{
	double rates[2];

	for (int side = 0; side < 2; side++)
		rates[side] = (double)(side ? service->after : service->before)->count * NS_PER_S /
			      (double)diff->sides[side].machine.window_ns;
	if (service->outcome <= KUTAP_DIFF_SMALL && MIN(rates[0], rates[1]) >= 1 &&
	    MAX(rates[0], rates[1]) >= OTHER_LOAD_RATIO * MIN(rates[0], rates[1]))
		add_sentence(diff, &service->note,
			     kt_diff_text(diff, "Its rate went from %s to %s a second.",
					  COUNT_TEXT((uint64_t)(rates[0] + 0.5)),
					  COUNT_TEXT((uint64_t)(rates[1] + 0.5))));
}

static void note_left_out(struct kutap_diff *diff, struct kutap_diff_service *service,
			  uint64_t before, uint64_t after, const char *why)
{
	if (before || after)
		add_sentence(diff, &service->note,
			     kt_diff_text(diff, "Left out: %s and %s %s.", COUNT_TEXT(before),
					  count_text(diff, service, after), why));
}

/* A few are always cut off by a trace's ends. */
static bool are_many(uint64_t some, const struct kutap_diff_latency *latency)
{
	return some > latency->count / 10;
}

void kt_diff_describe(struct kutap_diff *diff, struct kt_diff_service *compared)
{
	struct kutap_diff_service *service = &compared->public;
	const struct kutap_diff_latency *before = service->before, *after = service->after;

	service->title = title(diff, compared);
	service->verdict = verdict(diff, compared);
	service->note = "";
	if (*before->name && *after->name && strcmp(before->name, after->name) != 0)
		service->note = kt_diff_text(diff, "In the first trace it is %s.", before->name);
	note_unevenness(diff, service);
	if (compared->hides_change)
		add_sentence(
			diff, &service->note,
			kt_diff_text(
				diff,
				"Outside the slowest stretch of %s, it is %s that is slower; compare again without that stretch.",
				kt_diff_side_name(service->delta_ns > 0),
				kt_diff_side_name(service->delta_ns <= 0)));
	note_load(diff, service);
	note_left_out(diff, service, before->parked, after->parked,
		      "that waited by design, as long polls do");
	if (are_many(before->unsure, before) || are_many(after->unsure, after))
		note_left_out(diff, service, before->unsure, after->unsure,
			      "that overlapped, were streams or were not seen whole");
	if (!compared->hangs &&
	    (are_many(before->unfinished, before) || are_many(after->unfinished, after)))
		note_left_out(diff, service, before->unfinished, after->unfinished,
			      "that got no reply");
}

static const char *why_none_is_judged(const struct kutap_diff *diff, size_t common_count)
{
	if (common_count)
		return "Too few requests or intervals could be timed to tell a change from noise.";
	if (diff->sides[0].series_count && diff->sides[1].series_count)
		return "The traces have no service or marked label in common, so only the machine is compared.";
	if (diff->sides[0].series_count)
		return "The second trace has no requests or marked intervals, so only the machine is compared.";
	if (diff->sides[1].series_count)
		return "The first trace has no requests or marked intervals, so only the machine is compared.";
	return "Neither trace has requests or marked intervals, so only the machine is compared.";
}

void kt_diff_sum_up(struct kutap_diff *diff)
{
	static const char *const phrases[] = {
		"slower",
		"stalled in the second trace",
		"faster",
		"stalled in the first trace",
		"not changed enough to count",
		"within noise",
		"with too small a sample",
		"only in the second trace",
		"only in the first trace",
	};
	size_t counts[ARRAY_SIZE(phrases)] = { 0 };
	const char *list = "", *lead;
	bool has_kind[2] = { false };

	for (size_t i = 0; i < diff->service_count; i++) {
		counts[diff->services[i]->public.outcome]++;
		has_kind[diff->services[i]->public.kind == KUTAP_BREAKDOWN_INTERVAL] = true;
	}
	if (!diff->judged_count && !counts[KUTAP_DIFF_STALLED_AFTER]) {
		diff->summary = why_none_is_judged(diff, counts[KUTAP_DIFF_TOO_FEW]);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (counts[i])
			list = kt_diff_text(diff, "%s%s%s %s", list, *list ? ", " : "",
					    COUNT_TEXT(counts[i]), phrases[i]);
	if (counts[KUTAP_DIFF_SLOWER])
		lead = "Latency got worse.";
	else if (counts[KUTAP_DIFF_STALLED_AFTER])
		lead = "The second trace has a stall, but no lasting change for the worse.";
	else if (counts[KUTAP_DIFF_FASTER])
		lead = "Latency got better.";
	else
		lead = "No lasting change was found.";
	diff->summary = kt_diff_text(diff, "%s %s: %s.", lead,
				     !has_kind[1]  ? "Services"
				     : has_kind[0] ? "Services and labels"
						   : "Labels",
				     list);
}

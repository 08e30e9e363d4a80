// SPDX-License-Identifier: MIT
/* Between a trace's own times and the recording machine's wall clock. */
#include "decode/wall_clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/date.h"
#include "base/error.h"
#include "base/search.h"
#include "decode/trace.h"

/* Time services slew a clock by less than this part. */
#define MAX_DRIFT_DIVISOR 1000
/* A sample's clocks are read in turn, so preemption between the reads looks like a small step. */
#define MIN_INFERRED_STEP_NS (100 * NS_PER_MS)
#define MAX_OFFSET_NS (4 * KT_TIME_LIMIT_NS)
#define MAX_STEPS 4096
#define MAX_NOTED_STEPS 3
#define UNIX_NS_DIGITS 19
#define CLOCK_TEXT_BYTES 32

static bool is_sane_monotonic(int64_t monotonic_ns)
{
	return monotonic_ns >= 0 && monotonic_ns <= KT_TIME_LIMIT_NS;
}

static bool is_sane_offset(int64_t offset_ns)
{
	return offset_ns >= -KT_TIME_LIMIT_NS && offset_ns <= MAX_OFFSET_NS;
}

static int64_t offset_at(const struct kt_clock_sample *sample)
{
	return (int64_t)((uint64_t)sample->unix_ns - sample->monotonic_ns);
}

/* How far the monotonic clock has run ahead of the trace's clock by that time. */
static int64_t drift_ns(const struct kutap_trace *trace, int64_t time_ns)
{
	int64_t end_ns = kt_trace_clamped_ns(trace, trace->end.ticks);
	__int128 total =
		(__int128)trace->end.monotonic_ns - trace->header.start.monotonic_ns - end_ns;

	if (end_ns <= 0 || MAX(total, -total) > end_ns / MAX_DRIFT_DIVISOR)
		return 0;
	return total * time_ns / end_ns;
}

bool kt_clock_samples_show_step(const struct kt_clock_sample *before,
				const struct kt_clock_sample *after)
{
	return is_sane_offset(offset_at(before)) && is_sane_offset(offset_at(after)) &&
	       llabs(offset_at(after) - offset_at(before)) >= MIN_INFERRED_STEP_NS;
}

int kt_wall_clock_add_fact(struct kutap_trace *trace, uint32_t scope,
			   const struct kt_clock_sample *before,
			   const struct kt_clock_sample *after, struct kutap_error *error)
{
	char text[96];

	snprintf(text, sizeof(text), "%" PRId64 " %" PRId64 " %" PRId64, after->monotonic_ns,
		 offset_at(before), offset_at(after));
	return kt_names_set(&trace->names, KT_NAME_FACT, scope, KT_FACT_CLOCK_STEP, text,
			    strlen(text), error);
}

static int64_t within_day(int64_t ns)
{
	return (ns % NS_PER_DAY + NS_PER_DAY) % NS_PER_DAY;
}

static const char *time_of_day(const struct kutap_trace *trace, int64_t unix_ns,
			       char text[CLOCK_TEXT_BYTES])
{
	int ms = (int)(within_day(unix_ns + trace->info.utc_offset_s * NS_PER_S) / NS_PER_MS);

	snprintf(text, CLOCK_TEXT_BYTES, "%02d:%02d:%02d.%03d", ms / 3600000, ms / 60000 % 60,
		 ms / 1000 % 60, ms % 1000);
	return text;
}

/* The sentence gives no time within the trace, so that it stays true of a trimmed copy. */
static void note_step(struct kutap_trace *trace, int64_t from_unix_ns, int64_t to_unix_ns)
{
	char size[KUTAP_DURATION_TEXT_BYTES], from[CLOCK_TEXT_BYTES], to[CLOCK_TEXT_BYTES];

	if (trace->wall_clock.count > MAX_NOTED_STEPS)
		return kt_trace_note(trace, "the wall clock was set more than %d times",
				     MAX_NOTED_STEPS);
	kt_trace_note(trace,
		      "the wall clock was set %s by %s, from %s to %s: times of day follow it, "
		      "and durations are not affected",
		      to_unix_ns > from_unix_ns ? "forward" : "back",
		      kutap_format_duration(llabs(to_unix_ns - from_unix_ns), size),
		      time_of_day(trace, from_unix_ns, from), time_of_day(trace, to_unix_ns, to));
}

static int add_step(struct kutap_trace *trace, const char *fact, struct kutap_error *error)
{
	struct kt_wall_clock *clock = &trace->wall_clock;
	struct kt_clock_sample *start = &trace->header.start;
	struct kt_clock_step last = { 0 };
	int64_t numbers[3], time_ns, total_ns;

	if (!kt_fact_numbers(fact, numbers, ARRAY_SIZE(numbers)) ||
	    !is_sane_monotonic(numbers[0]) || !is_sane_monotonic(start->monotonic_ns) ||
	    !is_sane_offset(numbers[1]) || !is_sane_offset(numbers[2]))
		return 0;
	time_ns = numbers[0] - start->monotonic_ns;
	time_ns -= drift_ns(trace, time_ns);
	if (clock->count)
		last = clock->steps[clock->count - 1];
	/* The drift's rounding must not lose a step that only the last sample shows. */
	if (time_ns <= last.public.time_ns || time_ns > trace->info.duration_ns + NS_PER_US)
		return 0;
	if (clock->count == MAX_STEPS) {
		kt_trace_note(trace, "times of day follow only the first %d steps of the clock",
			      MAX_STEPS);
		return 0;
	}
	if (!kt_reserve(clock->steps, clock->capacity, clock->count + 1))
		return kt_no_memory(error);
	/* A snapshot works its start out from its end, and so has the later offset in its header. */
	if (!clock->count) {
		clock->start_offset_ns = numbers[1];
		start->unix_ns = MAX(start->monotonic_ns + numbers[1], 0);
		trace->info.start_unix_ns = start->unix_ns;
	}
	total_ns = numbers[2] - clock->start_offset_ns;
	clock->steps[clock->count++] = (struct kt_clock_step){
		.public = { MIN(time_ns, trace->info.duration_ns), total_ns - last.total_ns },
		.total_ns = total_ns,
	};
	note_step(trace, numbers[0] + numbers[1], numbers[0] + numbers[2]);
	return 0;
}

int kt_wall_clock_update(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kt_wall_clock *clock = &trace->wall_clock;
	const char *fact;

	while ((fact = kt_names_get(&trace->names, KT_NAME_FACT, clock->facts_read,
				    KT_FACT_CLOCK_STEP))) {
		int err = add_step(trace, fact, error);

		if (err)
			return err;
		clock->facts_read++;
	}
	return 0;
}

const struct kutap_clock_step *kutap_trace_clock_step(const struct kutap_trace *trace, size_t index)
{
	return index < trace->wall_clock.count ? &trace->wall_clock.steps[index].public : NULL;
}

/* What the wall clock, as it was after that many steps, would have read at the trace's start. */
static int64_t origin_unix_ns(const struct kutap_trace *trace, size_t steps)
{
	return trace->header.start.unix_ns +
	       (steps ? trace->wall_clock.steps[steps - 1].total_ns : 0);
}

int64_t kutap_trace_unix_ns(const struct kutap_trace *trace, int64_t time_ns)
{
	size_t steps = kt_partition_point(trace->wall_clock.count, i,
					  trace->wall_clock.steps[i].public.time_ns <= time_ns);

	time_ns = MAX(MIN(time_ns, KT_TIME_LIMIT_NS), -KT_TIME_LIMIT_NS);
	return origin_unix_ns(trace, steps) + time_ns + drift_ns(trace, time_ns);
}

/*
 * Finds a date in the part of the trace that follows that many steps, and returns how far outside
 * the part it lies. The result stays within the part, except beyond the ends of the trace.
 */
static int64_t find_after_steps(const struct kutap_trace *trace, size_t steps,
				const struct kt_date *date, int64_t *time_ns)
{
	const struct kt_wall_clock *clock = &trace->wall_clock;
	bool is_last = steps == clock->count;
	int64_t first_ns = steps ? clock->steps[steps - 1].public.time_ns : 0;
	int64_t last_ns = is_last ? trace->info.duration_ns : clock->steps[steps].public.time_ns;
	__int128 wide_ns = (__int128)date->unix_ns - origin_unix_ns(trace, steps);
	int64_t ns = MAX(MIN(wide_ns, KT_TIME_LIMIT_NS), -KT_TIME_LIMIT_NS), nearest_ns;

	if (!date->has_day) {
		ns = first_ns + within_day((wide_ns - first_ns) % NS_PER_DAY);
		/* Outside the part, take the day that lies nearer to it. */
		if (ns > last_ns && first_ns + NS_PER_DAY - ns < ns - last_ns)
			ns -= NS_PER_DAY;
	}
	/* The drift belongs to the result, so the first estimate of that is refined once. */
	ns -= drift_ns(trace, ns - drift_ns(trace, ns));
	nearest_ns = MAX(MIN(ns, last_ns), first_ns);
	*time_ns = (ns < first_ns && !steps) || (ns > last_ns && is_last) ? ns : nearest_ns;
	return llabs(ns - nearest_ns);
}

static int find_date(const struct kutap_trace *trace, const char *text, const struct kt_date *date,
		     int64_t *result_ns, struct kutap_error *error)
{
	int64_t least_miss_ns = INT64_MAX, best_ns = 0;

	for (size_t steps = 0; steps <= trace->wall_clock.count; steps++) {
		int64_t time_ns, miss_ns = find_after_steps(trace, steps, date, &time_ns);

		if (!miss_ns && !least_miss_ns && time_ns != best_ns)
			return kt_fail(error, -EINVAL,
				       "'%s' came twice, because the wall clock was set: write "
				       "%" PRId64 ".%09" PRId64 "s or %" PRId64 ".%09" PRId64 "s",
				       text, best_ns / NS_PER_S, best_ns % NS_PER_S,
				       time_ns / NS_PER_S, time_ns % NS_PER_S);
		if (miss_ns < least_miss_ns) {
			least_miss_ns = miss_ns;
			best_ns = time_ns;
		}
	}
	*result_ns = best_ns;
	return 0;
}

int kutap_trace_parse_time(const struct kutap_trace *trace, const char *text, int64_t *time_ns,
			   struct kutap_error *error)
{
	size_t digits = strspn(text, "0123456789");
	struct kt_date date;
	int64_t ns;
	int err;

	/* As seconds, this would be far too long a duration. */
	if (digits == UNIX_NS_DIGITS && !text[digits] && *text != '0') {
		date = (struct kt_date){ .has_day = true, .unix_ns = strtoll(text, NULL, 10) };
		return find_date(trace, text, &date, time_ns, error);
	}
	if (!strchr(text, ':')) {
		err = kutap_parse_duration(text + ((*text == '-' || *text == '+') && text[1]), &ns,
					   error);
		if (!err)
			*time_ns = *text == '-' ? trace->info.duration_ns - ns : ns;
		return err;
	}
	if (!kt_date_parse(text, trace->info.utc_offset_s, &date))
		return kt_fail(error, -EINVAL,
			       "'%s' is not a time of day: write it like 14:03:07.113 or "
			       "2025-03-01T14:03:07.113+01:00",
			       text);
	return find_date(trace, text, &date, time_ns, error);
}

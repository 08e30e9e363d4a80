// SPDX-License-Identifier: MIT
/* Between a trace's own times and the recording machine's wall clock. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"

#define NS_PER_DAY (86400 * NS_PER_S)
/* Time services slew a clock by less than this part. More means that it was set. */
#define MAX_DRIFT_DIVISOR 1000

/* How far the wall clock has run ahead of the trace's clock by that time. */
static int64_t drift_ns(const struct kutap_trace *trace, int64_t time_ns)
{
	int64_t end_ns = kt_trace_clamped_ns(trace, trace->end.ticks);
	int64_t total = trace->end.unix_ns - trace->header.start.unix_ns - end_ns;

	if (end_ns <= 0 || llabs(total) > end_ns / MAX_DRIFT_DIVISOR)
		return 0;
	return (__int128)total * time_ns / end_ns;
}

int64_t kutap_trace_unix_ns(const struct kutap_trace *trace, int64_t time_ns)
{
	time_ns = MAX(MIN(time_ns, KT_TIME_LIMIT_NS), -KT_TIME_LIMIT_NS);
	return trace->header.start.unix_ns + time_ns + drift_ns(trace, time_ns);
}

static bool parse_time_of_day(const char *text, int64_t *ns)
{
	long fields[2];
	int64_t seconds_ns = 0;

	for (int i = 0; i < 2; i++) {
		char *end;

		if (!isdigit((uint8_t)*text))
			return false;
		fields[i] = strtol(text, &end, 10);
		if (*end != ':' && (*end || !i))
			return false;
		text = *end ? end + 1 : NULL;
		if (!text)
			break;
	}
	if (text &&
	    (text[strspn(text, "0123456789.")] || kutap_parse_duration(text, &seconds_ns, NULL)))
		return false;
	if (fields[0] > 23 || fields[1] > 59 || seconds_ns >= 61 * NS_PER_S)
		return false;
	*ns = (fields[0] * 60 + fields[1]) * 60 * NS_PER_S + seconds_ns;
	return true;
}

int kutap_trace_parse_time(const struct kutap_trace *trace, const char *text, int64_t *time_ns,
			   struct kutap_error *error)
{
	int64_t ns, start_ns, duration_ns = trace->info.duration_ns;
	int err;

	if (!strchr(text, ':')) {
		err = kutap_parse_duration(text + ((*text == '-' || *text == '+') && text[1]), &ns,
					   error);
		if (!err)
			*time_ns = *text == '-' ? duration_ns - ns : ns;
		return err;
	}
	if (!parse_time_of_day(text, &ns))
		return kt_fail(error, -EINVAL,
			       "'%s' is not a time of day: write it like 14:03:07.113", text);
	start_ns = trace->header.start.unix_ns + trace->info.utc_offset_s * NS_PER_S;
	ns = ((ns - start_ns) % NS_PER_DAY + NS_PER_DAY) % NS_PER_DAY;
	/* Outside the trace, take the day that lies nearer to it. */
	if (ns > duration_ns && NS_PER_DAY - ns < ns - duration_ns)
		ns -= NS_PER_DAY;
	*time_ns = ns - drift_ns(trace, ns);
	return 0;
}

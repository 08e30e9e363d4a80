// SPDX-License-Identifier: MIT
#include "picture/words.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *format_scaled(double value, double base, const char *const *units, char *text)
{
	for (; fabs(value) >= 999.5 && units[1]; units++)
		value /= base;
	snprintf(text, KR_WORD_BYTES, "%.3g %s", value, *units);
	return text;
}

char *kr_format_value(int64_t value, enum kr_unit unit, char text[KR_WORD_BYTES])
{
	static const char *const bytes[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL };
	static const char *const hertz[] = { "kHz", "MHz", "GHz", NULL };

	if (unit == UNIT_BYTES)
		return format_scaled((double)value, 1024, bytes, text);
	if (unit == UNIT_KILOHERTZ)
		return format_scaled((double)value, 1000, hertz, text);
	if (unit == UNIT_THOUSANDTHS)
		snprintf(text, KR_WORD_BYTES, "%.2f", (double)value / 1000);
	else if (value > 99999999 || value < -9999999)
		snprintf(text, KR_WORD_BYTES, "%.4g", (double)value);
	else
		snprintf(text, KR_WORD_BYTES, "%s%s", value < 0 ? "-" : "",
			 COUNT_TEXT(llabs(value)));
	return text;
}

/* Formats only integers, since %f depends on the locale. */
char *kr_format_percent(int64_t part, int64_t whole, char text[16])
{
	long tenths = whole > 0 ? lround(fmin(1000 * (double)part / (double)whole, 1e8)) : 0;

	if (part > 0 && !tenths)
		snprintf(text, 16, "<0.1%%");
	else
		snprintf(text, 16, "%ld.%ld%%", tenths / 10, tenths % 10);
	return text;
}

/* The point and as many digits as steps of this size need. */
static void format_fraction(int64_t rest_ns, int64_t unit_ns, int64_t step_ns, char text[12])
{
	if (step_ns % unit_ns)
		*text++ = '.';
	while (step_ns % unit_ns) {
		unit_ns /= 10;
		*text++ = (char)('0' + rest_ns / unit_ns % 10);
	}
	*text = '\0';
}

char *kr_format_time(int64_t time_ns, int64_t step_ns, int64_t largest_ns, char text[KR_WORD_BYTES])
{
	static const char *const units[] = { "ns", "µs", "ms", "s" };
	int64_t unit_ns = 1;
	char fraction[12];
	size_t unit = 0;

	for (; unit < ARRAY_SIZE(units) - 1 && largest_ns >= unit_ns * 1000; unit++)
		unit_ns *= 1000;
	format_fraction(llabs(time_ns) % unit_ns, unit_ns, step_ns, fraction);
	snprintf(text, KR_WORD_BYTES, "%s%lld%s %s", time_ns < 0 ? "−" : "",
		 llabs(time_ns) / unit_ns, fraction, units[unit]);
	return text;
}

static struct tm local_time(const struct kutap_info *info, int64_t unix_ns)
{
	time_t seconds = unix_ns / NS_PER_S + info->utc_offset_s;
	struct tm fields = { 0 };

	gmtime_r(&seconds, &fields);
	return fields;
}

char *kr_format_clock(const struct kutap_info *info, int64_t unix_ns, int64_t step_ns,
		      char text[KR_WORD_BYTES])
{
	struct tm fields = local_time(info, unix_ns);
	char fraction[12];

	format_fraction(llabs(unix_ns % NS_PER_S), NS_PER_S, step_ns, fraction);
	snprintf(text, KR_WORD_BYTES, "%02d:%02d:%02d%s", fields.tm_hour, fields.tm_min,
		 fields.tm_sec, fraction);
	return text;
}

static char *format_date(const struct kutap_info *info, int64_t unix_ns, char text[KR_WORD_BYTES])
{
	struct tm fields = local_time(info, unix_ns);
	int minutes = abs(info->utc_offset_s / 60);
	char clock[KR_WORD_BYTES], zone[24] = "";

	if (minutes)
		snprintf(zone, sizeof(zone), "%c%02d:%02d", info->utc_offset_s < 0 ? '-' : '+',
			 minutes / 60, minutes % 60);
	snprintf(text, KR_WORD_BYTES, "%d-%02d-%02d %s UTC%s", fields.tm_year + 1900,
		 fields.tm_mon + 1, fields.tm_mday, kr_format_clock(info, unix_ns, 1000000, clock),
		 zone);
	return text;
}

void kr_append(char text[KR_TEXT_BYTES], const char *format, ...)
{
	char part[KR_TEXT_BYTES];
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(part, sizeof(part), format, arguments);
	va_end(arguments);
	if (*part)
		snprintf(text + used, KR_TEXT_BYTES - used, "%s%s", used ? " · " : "", part);
}

void kr_describe_window(const struct kr_panel *panel, char facts[KR_TEXT_BYTES])
{
	const struct kutap_info *info = panel->info;
	bool alone = panel->picture->panel_count == 1;
	char date[KR_WORD_BYTES];

	if (alone) {
		kr_append(facts, "%s%s", *info->kernel ? "Linux " : "", info->kernel);
		kr_append(facts, "%u CPU%s", info->cpu_count, info->cpu_count == 1 ? "" : "s");
	}
	if (info->start_unix_ns)
		kr_append(facts, "%s",
			  format_date(info, kr_wall_ns(panel, panel->ruler.from_ns), date));
	if (alone && panel->ruler.to_ns - panel->ruler.from_ns < info->duration_ns)
		kr_append(facts, "part of a recording of %s", DURATION_TEXT(info->duration_ns));
}

void kr_describe_panel(const struct kr_panel *panel, char facts[KR_TEXT_BYTES])
{
	const struct kutap_info *info = panel->info;

	*facts = '\0';
	kr_append(facts, "%s", info->host);
	kr_append(facts, "%s%s", *info->kernel ? "Linux " : "", info->kernel);
	if (panel->offset_ns)
		kr_append(facts, "clock moved %s by %s", panel->offset_ns > 0 ? "on" : "back",
			  DURATION_TEXT(llabs(panel->offset_ns)));
}

const struct kr_layer_words kr_layers[KR_LAYER_COUNT] = {
	[KUTAP_LAYER_CPUS] = { "cpus", "CPUs", "what each was doing" },
	[KUTAP_LAYER_THREADS] = { "threads", "Threads", "when each ran, and what it waited for" },
	[KUTAP_LAYER_RPCS] = { "rpcs", "Requests",
			       "the work and the waiting in each RPC, longest first" },
	[KUTAP_LAYER_MARKS] = { "marks", "Marked intervals", "as the program named them" },
	[KUTAP_LAYER_LOCKS] = { "locks", "Locks",
				"who held each (strong colour) and who waited (weak)" },
	[KUTAP_LAYER_QUEUES] = { "queues", "Queues", "how long each item stood in line" },
	[KUTAP_LAYER_THROTTLING] = { "throttling", "Throttling",
				     "when a cgroup had used up its CPU quota" },
	[KUTAP_LAYER_COUNTERS] = { "counters", "Counters", "each scaled to its own peak" },
	[KUTAP_LAYER_FREQUENCY] = { "frequency", "CPU frequency", "all on one scale, from zero" },
	[KUTAP_LAYER_IPC] = { "ipc", "Instructions a cycle", "all on one scale, from zero" },
	[KUTAP_LAYER_IDLE_STATES] = { "idle-states", "Idle states",
				      "a higher number is a deeper sleep" },
	[KUTAP_LAYER_WAKEUPS] = { "wakeups", "Wakeups", "wakeup, from the waker to the woken" },
	[KUTAP_LAYER_SAMPLES] = { "samples", "PC samples", "PC sample" },
	[KUTAP_LAYER_PACKETS] = { "packets", "Packets and messages", "packet or message" },
	[KUTAP_LAYER_TRACEPOINTS] = { "tracepoints", "Tracepoints", "tracepoint" },
};

const char *kutap_layer_name(uint32_t layer)
{
	return layer < KR_LAYER_COUNT ? kr_layers[layer].name : NULL;
}

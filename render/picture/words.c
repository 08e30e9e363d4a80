// SPDX-License-Identifier: MIT
#include "picture/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECOND_NS INT64_C(1000000000)
#define MAX_ERRNO 4095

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
	time_t seconds = unix_ns / SECOND_NS + info->utc_offset_s;
	struct tm fields = { 0 };

	gmtime_r(&seconds, &fields);
	return fields;
}

char *kr_format_clock(const struct kutap_info *info, int64_t unix_ns, int64_t step_ns,
		      char text[KR_WORD_BYTES])
{
	struct tm fields = local_time(info, unix_ns);
	char fraction[12];

	format_fraction(llabs(unix_ns % SECOND_NS), SECOND_NS, step_ns, fraction);
	snprintf(text, KR_WORD_BYTES, "%02d:%02d:%02d%s", fields.tm_hour, fields.tm_min,
		 fields.tm_sec, fraction);
	return text;
}

char *kr_format_date(const struct kutap_info *info, int64_t unix_ns, char text[KR_WORD_BYTES])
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

void kr_add_part(char text[KR_TEXT_BYTES], const char *format, ...)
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
		kr_add_part(facts, "%s%s", *info->kernel ? "Linux " : "", info->kernel);
		kr_add_part(facts, "%u CPU%s", info->cpu_count, info->cpu_count == 1 ? "" : "s");
	}
	if (info->start_unix_ns)
		kr_add_part(facts, "%s",
			    kr_format_date(info, kr_wall_ns(panel, panel->ruler.from_ns), date));
	if (alone && panel->ruler.to_ns - panel->ruler.from_ns < info->duration_ns)
		kr_add_part(facts, "part of a recording of %s", DURATION_TEXT(info->duration_ns));
}

void kr_describe_panel(const struct kr_panel *panel, char facts[KR_TEXT_BYTES])
{
	const struct kutap_info *info = panel->info;

	*facts = '\0';
	kr_add_part(facts, "%s", info->host);
	kr_add_part(facts, "%s%s", *info->kernel ? "Linux " : "", info->kernel);
	if (panel->offset_ns)
		kr_add_part(
			facts, "clock moved %s by %s", panel->offset_ns > 0 ? "on" : "back",
			DURATION_TEXT(panel->offset_ns > 0 ? panel->offset_ns : -panel->offset_ns));
}

/* A trace keeps 16 bits of the first argument. They mean something only if it is a descriptor. */
bool kr_takes_descriptor(const char *name)
{
	static const char names[] =
		" accept accept4 bind close connect copy_file_range dup dup2 dup3 epoll_ctl"
		" epoll_pwait epoll_pwait2 epoll_wait fadvise64 fallocate fchmod fchown fcntl"
		" fdatasync flock fstat fsync ftruncate getdents64 getpeername getsockname"
		" getsockopt io_uring_enter ioctl listen lseek pread64 preadv preadv2 pwrite64"
		" pwritev pwritev2 read readv recvfrom recvmmsg recvmsg sendfile sendmmsg sendmsg"
		" sendto setsockopt shutdown splice sync_file_range syncfs write writev ";
	char word[KR_WORD_BYTES];

	snprintf(word, sizeof(word), " %s ", name);
	return strstr(names, word);
}

static void describe_call(const struct kr_panel *panel, const struct kutap_span *span, char *text)
{
	char argument[16] = "", result[KR_WORD_BYTES] = "";
	const char *error = NULL;

	if (span->flags & KUTAP_FLAG_HAS_ARG && kr_takes_descriptor(span->name))
		snprintf(argument, sizeof(argument), "%u", span->arg);
	else if (kr_takes_descriptor(span->name))
		snprintf(argument, sizeof(argument), "…");
	if (span->result < 0 && span->result >= -MAX_ERRNO)
		error = kutap_trace_errno_name(panel->trace, (int)-span->result);
	if (error)
		snprintf(result, sizeof(result), " = -%s", error);
	else if (span->result > UINT32_MAX)
		snprintf(result, sizeof(result), " = %#" PRIx64, (uint64_t)span->result);
	else
		snprintf(result, sizeof(result), " = %" PRId64, span->result);
	snprintf(text, KR_LABEL_BYTES, "%s(%s)%s", span->name, argument,
		 span->flags & KUTAP_FLAG_HAS_RESULT ? result : "");
}

struct kr_words kr_layer_words(enum kutap_layer layer)
{
	static const struct kr_words layers[KR_LAYER_COUNT] = {
		[KUTAP_LAYER_CPUS] = { "what each was doing", "CPUs" },
		[KUTAP_LAYER_THREADS] = { "when each ran, and what it waited for", "Threads" },
		[KUTAP_LAYER_RPCS] = { "the work and the waiting in each RPC, longest first",
				       "Requests" },
		[KUTAP_LAYER_MARKS] = { "as the program named them", "Marked intervals" },
		[KUTAP_LAYER_LOCKS] = { "who held each (strong colour) and who waited (weak)",
					"Locks" },
		[KUTAP_LAYER_QUEUES] = { "how long each item stood in line", "Queues" },
		[KUTAP_LAYER_THROTTLING] = { "when a cgroup had used up its CPU quota",
					     "Throttling" },
		[KUTAP_LAYER_COUNTERS] = { "each scaled to its own peak", "Counters" },
		[KUTAP_LAYER_FREQUENCY] = { "all on one scale, from zero", "CPU frequency" },
		[KUTAP_LAYER_IPC] = { "all on one scale, from zero", "Instructions a cycle" },
		[KUTAP_LAYER_IDLE_STATES] = { "a higher number is a deeper sleep", "Idle states" },
		[KUTAP_LAYER_WAKEUPS] = { "wakeup, from the waker to the woken", "Wakeups" },
		[KUTAP_LAYER_SAMPLES] = { "PC sample", "PC samples" },
		[KUTAP_LAYER_PACKETS] = { "packet or message", "Packets and messages" },
		[KUTAP_LAYER_TRACEPOINTS] = { "tracepoint", "Tracepoints" },
	};

	return layers[layer];
}

struct kr_words kr_wait_words(uint32_t reason)
{
	static const struct kr_words reasons[] = {
		[KUTAP_WAIT_UNKNOWN] = { "asleep", "asleep" },
		[KUTAP_WAIT_CPU] = { "waiting for a CPU", "no CPU" },
		[KUTAP_WAIT_LOCK] = { "waiting for a lock", "lock" },
		[KUTAP_WAIT_DISK] = { "waiting for disk", "disk" },
		[KUTAP_WAIT_NETWORK] = { "waiting for the network", "network" },
		[KUTAP_WAIT_PIPE] = { "waiting for a pipe", "pipe" },
		[KUTAP_WAIT_TIMER] = { "waiting for a timer", "timer" },
		[KUTAP_WAIT_MEMORY] = { "waiting for memory", "memory" },
		[KUTAP_WAIT_CHILD] = { "waiting for a child", "child" },
		[KUTAP_WAIT_WORK] = { "waiting for work", "no work" },
		[KUTAP_WAIT_STOPPED] = { "stopped", "stopped" },
		[KUTAP_WAIT_LOST] = { "not known", "not known" },
	};

	return reasons[reason < ARRAY_SIZE(reasons) ? reason : KUTAP_WAIT_UNKNOWN];
}

static void label_wait(const struct kutap_span *span, const char *duration,
		       char labels[KR_LABEL_CHOICES][KR_LABEL_BYTES])
{
	struct kr_words reason = kr_wait_words(span->code);

	*labels[0] = '\0';
	if (span->call_name && span->code != KUTAP_WAIT_CPU)
		snprintf(labels[0], KR_LABEL_BYTES, "%s in %.100s · %s", reason.phrase,
			 span->call_name, duration);
	snprintf(labels[1], KR_LABEL_BYTES, "%s · %s", reason.phrase, duration);
	snprintf(labels[2], KR_LABEL_BYTES, "%s · %s", reason.word, duration);
	snprintf(labels[3], KR_LABEL_BYTES, "%s", reason.word);
}

static void describe_interval(enum kutap_layer layer, const struct kr_block *block, char *text)
{
	const struct kutap_span *span = &block->span;

	if (layer == KUTAP_LAYER_LOCKS)
		snprintf(text, KR_LABEL_BYTES, "%s %s", span->thread->name,
			 block->ink == INK_INTERVAL ? "holds it" : "waits");
	else if (layer == KUTAP_LAYER_THROTTLING)
		snprintf(text, KR_LABEL_BYTES, "on CPU %" PRId64, span->result);
	else if (layer == KUTAP_LAYER_IDLE_STATES)
		snprintf(text, KR_LABEL_BYTES, "state %" PRId64, span->result);
	else if (span->result)
		snprintf(text, KR_LABEL_BYTES, "#%" PRIu64, (uint64_t)span->result);
	else
		snprintf(text, KR_LABEL_BYTES, "%s", span->name);
}

/* Returns a shorter form, or NULL if the duration says more than that would. */
static const char *describe(const struct kr_panel *panel, enum kutap_layer layer,
			    const struct kutap_span *span, char *text)
{
	bool row_names_thread = layer == KUTAP_LAYER_THREADS ||
				(layer == KUTAP_LAYER_CPUS && panel->cpu_style == CPUS_FULL);

	snprintf(text, KR_LABEL_BYTES, "%s", span->name);
	switch (span->kind) {
	case KUTAP_SPAN_USER:
	case KUTAP_SPAN_KERNEL:
		if (!row_names_thread)
			return span->name;
		snprintf(text, KR_LABEL_BYTES, "%s",
			 span->kind == KUTAP_SPAN_USER ? "user code" : "kernel");
		return NULL;
	case KUTAP_SPAN_SYSCALL:
		describe_call(panel, span, text);
		return span->name;
	case KUTAP_SPAN_LOST:
		snprintf(text, KR_LABEL_BYTES, "%s%sevents lost",
			 span->result > 0 ? COUNT_TEXT(span->result) : "",
			 span->result > 0 ? " " : "");
		return "lost";
	case KUTAP_SPAN_UNRECORDED:
		snprintf(text, KR_LABEL_BYTES, "not recorded");
		return "";
	case KUTAP_SPAN_IDLE:
		snprintf(text, KR_LABEL_BYTES, "idle");
		return "";
	default:
		return span->name;
	}
}

void kr_label_block(const struct kr_panel *panel, enum kutap_layer layer,
		    const struct kr_block *block, char labels[KR_LABEL_CHOICES][KR_LABEL_BYTES])
{
	const struct kutap_span *span = &block->span;
	int64_t end_ns = span->start_ns + span->dur_ns;
	char duration[KR_WORD_BYTES];
	const char *brief = NULL, *sign = "";

	/* It was cut off by the window or the trace, so its true length is not known. */
	if (!span->start_ns || span->start_ns == panel->ruler.from_ns ||
	    end_ns == panel->ruler.to_ns || end_ns == panel->info->duration_ns)
		sign = "≥ ";
	else if (span->flags & KUTAP_FLAG_ESTIMATED)
		sign = "≈ ";
	snprintf(duration, sizeof(duration), "%s%s", sign, DURATION_TEXT(span->dur_ns));
	if (layer >= KUTAP_LAYER_MARKS) {
		describe_interval(layer, block, labels[1]);
	} else if (span->kind == KUTAP_SPAN_WAIT) {
		label_wait(span, duration, labels);
		return;
	} else {
		brief = describe(panel, layer, span, labels[1]);
	}
	snprintf(labels[0], KR_LABEL_BYTES, "%.140s · %s", labels[1], duration);
	snprintf(labels[2], KR_LABEL_BYTES, "%s", brief ? brief : duration);
	*labels[3] = '\0';
	if (!brief && layer < KUTAP_LAYER_MARKS)
		*labels[1] = '\0';
}

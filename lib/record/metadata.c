// SPDX-License-Identifier: MIT
/* A recording's header, facts, names and warnings, for streams, snapshots and live traces. */
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/errno_names.h"
#include "base/error.h"
#include "base/util.h"
#include "record/recorder.h"

/* After the source's limitations, and before that of the stacks. */
#define FIRST_NAME_LIMIT_SCOPE (KT_MAX_STORED_LIMITATIONS - 4)

static const struct {
	enum kt_name_kind kind;
	uint32_t id;
	const char *name;
} fixed_names[] = {
#ifdef __x86_64__
	{ KT_NAME_VECTOR, KUTAP_SPURIOUS_VECTOR, "spurious_apic" },
	{ KT_NAME_VECTOR, 0xec, "local_timer" },
	{ KT_NAME_VECTOR, 0xf4, "deferred_error_apic" },
	{ KT_NAME_VECTOR, 0xf6, "irq_work" },
	{ KT_NAME_VECTOR, 0xf7, "x86_platform_ipi" },
	{ KT_NAME_VECTOR, 0xf9, "threshold_apic" },
	{ KT_NAME_VECTOR, 0xfa, "thermal_apic" },
	{ KT_NAME_VECTOR, 0xfb, "call_function_single" },
	{ KT_NAME_VECTOR, 0xfc, "call_function" },
	{ KT_NAME_VECTOR, 0xfd, "reschedule" },
	{ KT_NAME_VECTOR, 0xfe, "error_apic" },
#endif
	{ KT_NAME_SOFTIRQ, 0, "HI" },
	{ KT_NAME_SOFTIRQ, 1, "TIMER" },
	{ KT_NAME_SOFTIRQ, 2, "NET_TX" },
	{ KT_NAME_SOFTIRQ, 3, "NET_RX" },
	{ KT_NAME_SOFTIRQ, 4, "BLOCK" },
	{ KT_NAME_SOFTIRQ, 5, "IRQ_POLL" },
	{ KT_NAME_SOFTIRQ, 6, "TASKLET" },
	{ KT_NAME_SOFTIRQ, 7, "SCHED" },
	{ KT_NAME_SOFTIRQ, 8, "HRTIMER" },
	{ KT_NAME_SOFTIRQ, 9, "RCU" },
};

/* arm64 gives no name, only the numbers of the maker and the part. */
static const char *cpu_model(char *text, size_t capacity)
{
	char *line =
		kt_read_text("/proc/cpuinfo", text, capacity) ? strstr(text, "model name") : NULL;

	if (!line || !(line = strchr(line, ':')))
		return "";
	line[strcspn(line, "\n")] = '\0';
	return line + strspn(line, ": ");
}

struct kt_file_header kt_recorder_header(const struct kutap_recorder *recorder,
					 struct kt_clock_sample start)
{
	time_t seconds = start.unix_ns / NS_PER_S;
	struct tm local;

	return (struct kt_file_header){
		.source = recorder->source->kind,
		.clock_shift = recorder->source->clock_shift,
		.clock_hz = recorder->source->clock_hz,
		.start = start,
		.utc_offset_s = localtime_r(&seconds, &local) ? local.tm_gmtoff : 0,
	};
}

int kt_recorder_put_facts(struct kutap_recorder *recorder, const struct kt_name_sink *sink,
			  struct kutap_error *error)
{
	struct kt_source *source = recorder->source;
	struct utsname system = { 0 };
	char cpuinfo[1024], known_hooks[KT_HOOK_LIST_BYTES];
	const char *facts[] = {
		[KT_FACT_HOST] = *recorder->host_name ? recorder->host_name : system.nodename,
		[KT_FACT_KERNEL] = system.release,
		[KT_FACT_ARCHITECTURE] = system.machine,
		[KT_FACT_CPU_MODEL] = cpu_model(cpuinfo, sizeof(cpuinfo)),
		[KT_FACT_RECORDER_VERSION] = KUTAP_VERSION,
		[KT_FACT_CLOCK] = source->clock_name,
		[KT_FACT_HOOKS] = recorder->hooks,
		[KT_FACT_MISSING_HOOKS] = recorder->missing_hooks,
		[KT_FACT_KNOWN_HOOKS] = kt_hooks_list(~source->unknown_hooks, known_hooks),
	};
	int err = 0;

	uname(&system);
	for (size_t i = 0; i < ARRAY_SIZE(facts) && !err; i++)
		if (facts[i])
			err = kt_put_name(sink, KT_NAME_FACT, 0, i, facts[i], error);
	for (size_t i = 0; recorder->status.name_limits[i] && !err; i++)
		err = kt_put_name(sink, KT_NAME_FACT, FIRST_NAME_LIMIT_SCOPE + i,
				  KT_FACT_LIMITATION, recorder->status.name_limits[i], error);
	err = err ?: kt_syscalls_put_names(sink, error);
	for (size_t i = 0; i < ARRAY_SIZE(fixed_names) && !err; i++)
		err = kt_put_name(sink, fixed_names[i].kind, 0, fixed_names[i].id,
				  fixed_names[i].name, error);
	for (int number = 1; number <= KT_LAST_ERRNO && !err; number++)
		if (kt_errno_name(number))
			err = kt_put_name(sink, KT_NAME_ERRNO, 0, number, kt_errno_name(number),
					  error);
	if (!err && source->operations->put_names)
		err = source->operations->put_names(source, sink, error);
	return err;
}

void kt_recorder_scan_fragment(struct kutap_recorder *recorder, const struct kt_fragment *fragment)
{
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++)
		if ((*provider)->scan)
			(*provider)->scan(*provider, fragment);
}

static int put_warnings(uint64_t flags, const struct kt_name_sink *sink, struct kutap_error *error)
{
	static const struct {
		uint64_t flag;
		const char *text;
	} warnings[] = {
		{ KUTAP_WARNING_CLOCK_UNSTABLE,
		  "the clock became unstable during the recording, so times may be wrong" },
		{ KUTAP_WARNING_CPU_LEFT_OUT,
		  "a CPU came online, and was not recorded for want of memory" },
	};
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(warnings) && !err; i++)
		if (flags & warnings[i].flag)
			err = kt_put_name(sink, KT_NAME_FACT, i, KT_FACT_WARNING, warnings[i].text,
					  error);
	return err;
}

int kt_recorder_defer_no_memory(struct kutap_recorder *recorder, int err)
{
	if (err != -ENOMEM)
		return err;
	recorder->has_lacked_memory = recorder->has_unreported_enomem = true;
	return 0;
}

static void take_providers_failures(struct kutap_recorder *recorder)
{
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++) {
		if ((*provider)->out_of_memory)
			kt_recorder_defer_no_memory(recorder, -ENOMEM);
		(*provider)->out_of_memory = false;
	}
}

int kt_recorder_check_memory(struct kutap_recorder *recorder, struct kutap_error *error)
{
	take_providers_failures(recorder);
	if (!recorder->has_unreported_enomem)
		return 0;
	recorder->has_unreported_enomem = false;
	return kt_fail(error, -ENOMEM, "out of memory for names or call stacks");
}

int kt_recorder_put_names(struct kutap_recorder *recorder, enum kt_name_set which,
			  const struct kt_name_sink *sink, struct kutap_error *error)
{
	int err = which == KT_NAMES_NEW ? 0 : put_warnings(recorder->source->warnings, sink, error);

	for (struct kt_name_provider **provider = recorder->providers; *provider && !err;
	     provider++)
		err = kt_recorder_defer_no_memory(
			recorder, (*provider)->put_names(*provider, which, sink, error));
	take_providers_failures(recorder);
	if (!err && which != KT_NAMES_NEW && recorder->has_lacked_memory)
		err = kt_put_name(
			sink, KT_NAME_FACT, KT_WARNING_NO_MEMORY, KT_FACT_WARNING,
			"the recorder ran out of memory, so names or call stacks may be missing",
			error);
	return err ?: kt_recorder_check_memory(recorder, error);
}

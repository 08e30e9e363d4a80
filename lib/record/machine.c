// SPDX-License-Identifier: MIT
#include "record/machine.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/errno_names.h"
#include "base/util.h"

struct numbered {
	enum kt_name_kind kind;
	uint32_t id;
	const char *name;
};

static const struct numbered fixed_names[] = {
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

static int put_facts(const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct utsname system = { 0 };
	char cpuinfo[1024];
	const char *facts[] = {
		[KT_FACT_HOST] = system.nodename,
		[KT_FACT_KERNEL] = system.release,
		[KT_FACT_ARCHITECTURE] = system.machine,
		[KT_FACT_CPU_MODEL] = cpu_model(cpuinfo, sizeof(cpuinfo)),
		[KT_FACT_RECORDER_VERSION] = KUTAP_VERSION,
	};
	int err = 0;

	uname(&system);
	for (size_t i = 0; i < ARRAY_SIZE(facts) && !err; i++)
		if (facts[i])
			err = kt_put_name(sink, KT_NAME_FACT, 0, i, facts[i], error);
	return err;
}

int kt_machine_put_names(const struct kt_name_sink *sink, struct kutap_error *error)
{
	int err = put_facts(sink, error) ?: kt_syscalls_put_names(sink, error);

	for (size_t i = 0; i < ARRAY_SIZE(fixed_names) && !err; i++)
		err = kt_put_name(sink, fixed_names[i].kind, 0, fixed_names[i].id,
				  fixed_names[i].name, error);
	for (int number = 1; number <= KT_LAST_ERRNO && !err; number++)
		if (kt_errno_name(number))
			err = kt_put_name(sink, KT_NAME_ERRNO, 0, number, kt_errno_name(number),
					  error);
	return err;
}

int32_t kt_machine_utc_offset_s(int64_t unix_ns)
{
	time_t seconds = unix_ns / NS_PER_S;
	struct tm local;

	return localtime_r(&seconds, &local) ? local.tm_gmtoff : 0;
}

// SPDX-License-Identifier: MIT
/* The clock and the timers that a hypervisor provides, and whether it reports the time it takes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "doctor.h"

#define CLOCK_READS 200
#define ROUNDS 15
#define SLEEP_NS (200 * NS_PER_US)
/* `kutap explain` takes an idle CPU that is slower than this to wake for a delay. */
#define LATE_NS (2 * NS_PER_MS)

/* NULL on bare metal, and under an arm64 hypervisor that does not announce itself. */
static const char *find_hypervisor(char name[LINE_BYTES])
{
#ifdef __x86_64__
	static const char *const known[][2] = {
		{ "KVMKVMKVM", "KVM" },
		{ "Microsoft Hv", "Hyper-V" },
		{ "VMwareVMware", "VMware" },
		{ "XenVMMXenVMM", "Xen" },
		{ "TCGTCGTCGTCG", "QEMU's emulator" },
	};
	unsigned int unused, features, words[4] = { 0 };

	__cpuid(1, unused, unused, features, unused);
	if (features >> 31) {
		__cpuid(0x40000000, unused, words[0], words[1], words[2]);
		for (size_t i = 0; i < ARRAY_SIZE(known); i++)
			if (!strcmp((char *)words, known[i][0]))
				return known[i][1];
		return "a hypervisor";
	}
#endif
	return *read_file_text("/sys/hypervisor/type", name) ? name : NULL;
}

static bool has_stolen_time(void)
{
	char steal[32];

	return sscanf(FILE_TEXT("/proc/stat"), "cpu %*s %*s %*s %*s %*s %*s %*s %31s", steal) ==
		       1 &&
	       strcmp(steal, "0") != 0;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t median_ns(int64_t (*measure)(void))
{
	int64_t times[ROUNDS];

	for (size_t i = 0; i < ROUNDS; i++)
		times[i] = measure();
	qsort(times, ROUNDS, sizeof(*times), compare_times);
	return times[ROUNDS / 2];
}

static int64_t clock_read_ns(void)
{
	int64_t start_ns = kt_monotonic_ns(), end_ns = start_ns;

	for (int i = 0; i < CLOCK_READS; i++)
		end_ns = kt_monotonic_ns();
	return (end_ns - start_ns) / CLOCK_READS;
}

static int64_t timer_lateness_ns(void)
{
	int64_t due_ns = kt_monotonic_ns() + SLEEP_NS;

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ due_ns / NS_PER_S, due_ns % NS_PER_S }, NULL);
	return MAX(kt_monotonic_ns() - due_ns, 0);
}

/* The kernel lists them best first. */
static char *clock_fix(char fix[LINE_BYTES])
{
	const char *best = FILE_TEXT(CLOCK_SOURCES "available_clocksource");
	int length = strcspn(best, " ");

	if (!length || is_listed(FILE_TEXT(CLOCK_SOURCE), PHRASE("%.*s", length, best)))
		return format_phrase(fix, CLOCK_LOG);
	return format_phrase(fix, "echo %.*s | sudo tee " CLOCK_SOURCE, length, best);
}

void check_timer(struct checks *checks)
{
	const char *hypervisor = find_hypervisor((char[LINE_BYTES]){ 0 });
	const char *source = FILE_TEXT(CLOCK_SOURCE);
	bool has_steal = has_stolen_time();
	struct timespec resolution = { 0 };
	int64_t read_ns, late_ns;
	char facts[LINE_BYTES];

	prctl(PR_SET_TIMERSLACK, 1);
	read_ns = median_ns(clock_read_ns);
	late_ns = median_ns(timer_lateness_ns);
	prctl(PR_SET_TIMERSLACK, 0);
	clock_getres(CLOCK_MONOTONIC, &resolution);
	if (!hypervisor && has_steal)
		hypervisor = "a hypervisor";
	format_phrase(facts, "%s%s%sreading %s takes %s, and a timer is %s late",
		      hypervisor ? "under " : "", hypervisor ?: "", hypervisor ? ", " : "", source,
		      DURATION_TEXT(read_ns), DURATION_TEXT(late_ns));

	if (is_listed("hpet,acpi_pm,pit", source))
		WARN(checks, "timer", clock_fix((char[LINE_BYTES]){ 0 }),
		     "%s. That clock is %s, so every program pays for each reading, as does each "
		     "event through tracefs",
		     facts, hypervisor ? "a device that the hypervisor emulates" : "a slow device");
	else if (resolution.tv_nsec > NS_PER_US)
		WARN(checks, "timer", "grep -oE 'highres=[a-z]*' /proc/cmdline; " CLOCK_LOG,
		     "%s. Timers fire only every %s, so sleeps will look longer than was asked for, "
		     "and samples follow the tick",
		     facts, DURATION_TEXT(resolution.tv_nsec));
	else if (late_ns >= LATE_NS)
		WARN(checks, "timer", "vmstat 1 5",
		     "%s. %s, so expect delays that no thread caused", facts,
		     hypervisor ? "This machine or the hypervisor's is short of CPU"
				: "The CPUs are busy or slow to wake");
	else if (hypervisor && !has_steal)
		OK(checks, "timer",
		   "%s. No stolen time has been reported; a hypervisor that never reports it makes "
		   "its pauses look like running code",
		   facts);
	else
		OK(checks, "timer", "%s%s", facts, has_steal ? ". Stolen time is reported" : "");
}

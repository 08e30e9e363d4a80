// SPDX-License-Identifier: GPL-2.0-only
/* Idle states and CPU frequency. */
#include <linux/cpufreq.h>

#include "recording.h"
#include "tracepoints.h"

static void on_idle(void *data, unsigned int state, unsigned int cpu)
{
	if (state == UINT_MAX)
		kutap_record_word(data, KUTAP_ENTRY_IDLE_EXIT, 0);
	else
		kutap_record_word(data, KUTAP_ENTRY_IDLE_ENTER, state);
}

static void on_frequency(void *data, unsigned int khz, unsigned int cpu)
{
	u64 payload = khz;

	if (khz)
		kutap_record_payload(data, KUTAP_RECORD_FREQUENCY, cpu, &payload, 1);
}

/* The tracepoint gives only changes. */
static void record_first_frequencies(struct kutap_recording *recording)
{
#ifdef KUTAP_HAVE_CPUFREQ
	unsigned int cpu;

	for_each_online_cpu(cpu)
		on_frequency(kutap_recording_probe_data(recording), cpufreq_quick_get(cpu), cpu);
#endif
}

static const struct kutap_probe idle_probes[] = {
	KUTAP_PROBE(cpu_idle, on_idle),
	{},
};

static const struct kutap_probe frequency_probes[] = {
	KUTAP_PROBE(cpu_frequency, on_frequency),
	{},
};

const struct kutap_hook kutap_idle_hook = { .probes = idle_probes };
const struct kutap_hook kutap_frequency_hook = {
	.probes = frequency_probes,
	.started = record_first_frequencies,
};

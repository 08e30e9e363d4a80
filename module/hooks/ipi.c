// SPDX-License-Identifier: GPL-2.0-only
/* Interrupts that one CPU sends to another. */
#include "recording.h"
#include "tracepoints.h"

static void on_send(void *data, const unsigned int cpu, unsigned long site, void *callback)
{
	/* A sender cannot be preempted. */
	struct kutap_writer *writer = kutap_this_writer(data);

	/* Skip our own wakeup IPI, sent in mid-event, and any in mid-switch: current is stale. */
	if (!writer->waking_reader && writer->task == current)
		kutap_record_word(data, KUTAP_ENTRY_IPI, cpu);
}

static void on_send_mask(void *data, const struct cpumask *cpus, unsigned long site, void *callback)
{
	unsigned int cpu;

	for_each_cpu(cpu, cpus)
		on_send(data, cpu, site, callback);
}

static void on_raise(void *data, const struct cpumask *cpus, const char *reason)
{
	on_send_mask(data, cpus, 0, NULL);
}

/* Older arm64 kernels have only ipi_raise. On x86 that exists but never fires. */
static const struct kutap_probe probes[] = {
	KUTAP_PROBE(ipi_send_cpu, on_send),
	KUTAP_PROBE(ipi_send_cpumask, on_send_mask),
	{},
};

static const struct kutap_probe older_probes[] = {
	KUTAP_PROBE(ipi_raise, on_raise),
	{},
};

const struct kutap_hook kutap_ipi_hook = {
	.probes = IS_ENABLED(CONFIG_X86) || KUTAP_TYPE_MATCHES(ipi_send_cpu, on_send)
			  ? probes
			  : older_probes,
};

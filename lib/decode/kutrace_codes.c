// SPDX-License-Identifier: MIT
/* KUtrace's fixed names, and its small encodings in both directions. */
#include <string.h>

#include "base/errno_names.h"
#include "decode/kutrace.h"

#define LABEL_CHARACTERS 6

static const char base40_digits[] = "_abcdefghijklmnopqrstuvwxyz0123456789-./";
static const uint16_t ipc_steps_milli[16] = { 0,    125,  250,	375,  500,  625,  750,	875,
					      1000, 1250, 1500, 1750, 2000, 2500, 3000, 3500 };

const struct kutrace_softirq kt_kutrace_softirqs[KUTRACE_SOFTIRQS] = {
	{ "HI", "hi" },		{ "TIMER", "timer" }, { "NET_TX", "tx" },
	{ "NET_RX", "rx" },	{ "BLOCK", "block" }, { "IRQ_POLL", "irq_p" },
	{ "TASKLET", "taskl" }, { "SCHED", "sched" }, { "HRTIMER", "hrtim" },
	{ "RCU", "rcu" },
};

static int add_unless_named(struct kutap_trace *trace, uint32_t kind, uint32_t id, const char *name,
			    struct kutap_error *error)
{
	if (!name || kt_names_get(&trace->names, kind, 0, id))
		return 0;
	return kt_names_set(&trace->names, kind, 0, id, name, strlen(name), error);
}

int kt_kutrace_add_fixed_names(struct kutap_trace *trace, const char *kernel,
			       struct kutap_error *error)
{
	int err = 0;

	for (uint32_t i = 0; i < KUTRACE_SOFTIRQS && !err; i++)
		err = add_unless_named(trace, KT_NAME_SOFTIRQ, i, kt_kutrace_softirqs[i].name,
				       error);
	for (int i = 1; i <= KT_LAST_ERRNO && !err && !strstr(kernel, "FreeBSD"); i++)
		err = add_unless_named(trace, KT_NAME_ERRNO, i, kt_errno_name(i), error);
	return err;
}

const char *kt_kutrace_label(uint32_t packed, char label[KUTRACE_LABEL_BYTES])
{
	char *out = label;

	for (; packed; packed /= 40)
		*out++ = base40_digits[packed % 40];
	*out = '\0';
	return label;
}

uint32_t kt_kutrace_pack_label(const char *label)
{
	uint32_t packed = 0;

	for (size_t i = strnlen(label, LABEL_CHARACTERS); i--;) {
		char lower = label[i] >= 'A' && label[i] <= 'Z' ? label[i] - 'A' + 'a' : label[i];
		const char *digit = strchr(base40_digits + 1, lower) ?: strchr(base40_digits, '.');

		packed = packed * 40 + (digit - base40_digits);
	}
	return packed;
}

void kt_kutrace_side_code(uint32_t side_flags, uint8_t code, struct kutap_event *counts)
{
	code &= 0xf;
	if (side_flags == KUTRACE_FLAG_IPC) {
		counts->flags = KUTAP_FLAG_HAS_IPC;
		counts->value = ipc_steps_milli[code];
	} else if (side_flags == KUTRACE_FLAG_LLC) {
		counts->flags = KUTAP_FLAG_HAS_LLC;
		counts->detail = code < 2 ? code : 2U << code;
	} else {
		counts->flags = KUTAP_FLAG_HAS_IPC | KUTAP_FLAG_HAS_LLC;
		counts->value = ipc_steps_milli[code & 0xc];
		counts->detail = code & 3 ? 1U << 3 * (code & 3) : 0;
	}
}

uint8_t kt_kutrace_pack_counts(uint32_t ipc_milli, uint32_t llc_misses)
{
	uint8_t ipc = 15, llc = !!llc_misses;

	while (ipc_steps_milli[ipc] > ipc_milli)
		ipc--;
	while (llc < 15 && llc_misses >= 4U << llc)
		llc++;
	return llc << 4 | ipc;
}

uint8_t kt_kutrace_side_nibble(uint32_t side_flags, uint8_t packed_counts)
{
	uint8_t ipc = packed_counts & 0xf, llc = packed_counts >> 4;

	if (side_flags != (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC))
		return side_flags == KUTRACE_FLAG_LLC ? llc : ipc;
	return (ipc & 0xc) | MIN((llc + 1) / 3, 3);
}

/* SPDX-License-Identifier: MIT */
/* Which tracepoints and kprobes stand in for each of the module's hooks. */
#ifndef KT_TRACEFS_WIRING_H
#define KT_TRACEFS_WIRING_H

#include "record/tracefs/instance.h"
#include "record/tracefs/translator.h"

/* On any kernel. */
#define KT_HOOKS_BEYOND_TRACEFS                                               \
	(KUTAP_HOOK_BIT(SAMPLE) | KUTAP_HOOK_BIT(IPC) | KUTAP_HOOK_BIT(LLC) | \
	 KUTAP_HOOK_BIT(PACKET) | KUTAP_HOOK_BIT(STEAL))

struct kt_wiring {
	uint64_t hooks; /* of those that are wanted, the ones that this kernel can give */
	size_t count;
	struct {
		uint64_t hook;
		bool is_needed;
		char name[2 * KT_INSTANCE_NAME_BYTES];
	} events[KT_MAX_BINDINGS];
};

/* Makes the kprobes, and tells the translator the formats, but switches nothing on. 0 or -ENOMEM. */
int kt_wiring_prepare(struct kt_wiring *wiring, struct kt_instance *instance,
		      struct kt_translator *translator);

/* Returns the hooks that it could switch on. */
uint64_t kt_wiring_connect(const struct kt_wiring *wiring, struct kt_instance *instance);

#endif

/* SPDX-License-Identifier: MIT */
/* Which tracepoints and kprobes stand in for each of the module's hooks. */
#ifndef KT_TRACEFS_HOOK_EVENTS_H
#define KT_TRACEFS_HOOK_EVENTS_H

#include "record/tracefs/instance.h"
#include "record/tracefs/translator.h"

/* Hooks that tracefs cannot provide on any kernel. */
#define KT_MODULE_ONLY_HOOKS                                                  \
	(KUTAP_HOOK_BIT(SAMPLE) | KUTAP_HOOK_BIT(IPC) | KUTAP_HOOK_BIT(LLC) | \
	 KUTAP_HOOK_BIT(PACKET) | KUTAP_HOOK_BIT(STEAL))

struct kt_hook_events {
	struct kt_instance *instance;
	struct kt_translator *translator;
	uint64_t hooks; /* of those that are wanted, the ones that this kernel can give */
	size_t count;
	struct {
		uint64_t hook;
		bool is_needed;
		char name[2 * KT_INSTANCE_NAME_BYTES];
	} all[KT_MAX_BINDINGS];
};

/* Makes the kprobes, and tells the translator the formats, but switches nothing on. 0 or -ENOMEM. */
int kt_hook_events_prepare(struct kt_hook_events *events, struct kt_instance *instance,
			   struct kt_translator *translator);

/* Returns the hooks that it could switch on. */
uint64_t kt_hook_events_enable(const struct kt_hook_events *events);

/* btf.c */

struct kt_member {
	const char *type;
	const char *name;
	long offset; /* out */
};

/* Returns 0 if all were found, and otherwise -ENOENT or -ENOMEM. */
int kt_btf_find_members(struct kt_member *members, size_t count);

#endif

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

#define KT_MAX_SOURCE_LIMITATIONS 12
#define KT_OPTIONAL (UINT64_C(1) << 63)

struct kt_event_def {
	uint64_t hook; /* with KT_OPTIONAL if the hook can do without it */
	const char *name; /* without a system for a kprobe */
	kt_handler_fn *handle;
	uint32_t detail;
	const char *fields[KT_BINDING_FIELDS];
	const char *filter;
	const char *probe_kind;
	const char *probe;
};

struct kt_hook_events {
	struct kt_instance *instance;
	struct kt_translator *translator;
	uint64_t hooks; /* of those that are wanted, the ones that this kernel can give */
	bool out_of_memory; /* which is why some event seemed to be missing */
	size_t count;
	struct {
		uint64_t hook;
		bool is_needed;
		char name[2 * KT_INSTANCE_NAME_BYTES];
	} all[KT_MAX_BINDINGS];
	/* What the hooks that it does give cannot tell. */
	size_t limitation_count;
	struct {
		uint64_t hook;
		const char *sentence;
	} limitations[KT_MAX_SOURCE_LIMITATIONS];
};

/* Makes the kprobes, and tells the translator the formats, but switches nothing on. 0 or -ENOMEM. */
int kt_hook_events_prepare(struct kt_hook_events *events, struct kt_instance *instance,
			   struct kt_translator *translator);

/* For preparing. The event's format, to be freed, or NULL. */
char *kt_hook_events_format(struct kt_hook_events *events, const char *name);
/* False if this kernel lacks the event. */
bool kt_hook_events_try(struct kt_hook_events *events, const struct kt_event_def *def);
/* Tries it if its hook is wanted, and drops a hook that cannot do without it. */
void kt_hook_events_add(struct kt_hook_events *events, const struct kt_event_def *def);

/* Keeps a constant sentence, as kutap_trace_limitation() gives them, for a trace with that hook. */
void kt_hook_events_limit(struct kt_hook_events *events, uint64_t hook, const char *sentence);

/* Returns the hooks that it could switch on. */
uint64_t kt_hook_events_enable(const struct kt_hook_events *events);

/* socket_probes.c. Returns 0 or -ENOMEM. */
int kt_socket_probes_add(struct kt_hook_events *events);

/* kernel_stacks.c. The first returns 0 or -ENOMEM. */
int kt_kernel_stacks_add(struct kt_hook_events *events);
bool kt_kernel_stacks_switch(const struct kt_hook_events *events, bool on);

/* block.c */
void kt_block_events_add(struct kt_hook_events *events);
/* blocked.c. Returns 0 or -ENOMEM. */
int kt_blocked_events_add(struct kt_hook_events *events);

/* btf.c */

struct kt_member {
	const char *type;
	const char *name; /* it may lie within anonymous structs and unions */
	long offset; /* out: -1 if it was not found */
	unsigned int bit; /* out: where in that byte a bit field begins */
};

/* Returns 0 if all were found, and otherwise -ENOENT or -ENOMEM. */
int kt_btf_find_members(struct kt_member *members, size_t count);

#endif

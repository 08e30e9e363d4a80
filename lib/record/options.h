/* SPDX-License-Identifier: MIT */
/* A recorder's options, checked and with their defaults filled in. */
#ifndef KT_OPTIONS_H
#define KT_OPTIONS_H

#include <stdbool.h>

#include <kutap/recorder.h>

#include "record/cgroup_layout.h"
#include "uapi/kutap.h"

#define KT_HOOK_LIST_BYTES 320
#define KT_SYSCALL_SUBSTITUTES (KUTAP_HOOK_BIT(WAIT_CALL) | KUTAP_HOOK_BIT(TRANSFER))

struct kt_rule {
	char *text;
	int64_t threshold_ns;
	uint64_t hooks; /* that it needs */
	char *cgroup_path; /* from the hierarchy's root, such as "a/b"; NULL without that filter */
	char *pod; /* patterns; NULL without those filters */
	char *container;
	bool is_any_call; /* syscall:* */
	const char *warning; /* about a likely mistake in the rule, or NULL */
	struct kutap_ioc_trigger trigger; /* without its times, which are in a source's ticks */
};

/* As kutap_ioc_configure's stack_* fields. */
struct kt_stack_options {
	uint32_t ring_blocks;
	uint32_t bytes;
	int64_t wait_ns;
	uint32_t sample_hz;
	uint32_t budget;
};

struct kt_options {
	struct kutap_recorder_options given; /* its pointers last only while the recorder opens */
	uint64_t asked_hooks; /* by name, rather than by default */
	uint64_t refused_hooks; /* by name */
	uint64_t chosen_hooks; /* whatever the source */
	uint64_t hooks; /* that the source is to attach */
	uint64_t unfit_hooks; /* chosen, but of no use with this source */
	char hook_notes[768]; /* for kutap_status; there is room for all four lines */
	size_t chosen_notes_length; /* of the lines that hold whatever the source */
	uint32_t ring_blocks;
	uint32_t packet_match;
	uint8_t packet_mask[KUTAP_PACKET_FILTER_BYTES];
	int64_t cooldown_ns;
	struct kt_stack_options stacks;
	struct kt_cgroup_layout cgroups;
	size_t rule_count;
	struct kt_rule rules[KUTAP_MAX_TRIGGERS];
};

/* Free them also after a failure. */
int kt_options_read(struct kt_options *options, const struct kutap_recorder_options *theirs,
		    struct kutap_error *error);
/*
 * For rings in the recorder's own memory. Lowers their default size to fit the spare memory, and
 * refuses a larger size that was asked for.
 */
int kt_options_fit_rings(struct kt_options *options, unsigned int rings_per_cpu,
			 struct kutap_error *error);
void kt_options_free(struct kt_options *options);

/* Free it also after a failure. Its cgroup_id is 0 if that cgroup does not exist yet. */
int kt_rule_parse(const char *text, struct kt_rule *rule, struct kutap_error *error);
void kt_rule_free(struct kt_rule *rule);

/* With pod= or container=, the source is told which cgroups pass those and cgroup=. */
static inline bool kt_rule_has_names(const struct kt_rule *rule)
{
	return rule->pod || rule->container;
}

bool kt_rule_has_pattern(const struct kt_rule *rule);
bool kt_comm_matches(const char *pattern, const char *name);
/* Whether the cgroup at this path, as in /proc/PID/cgroup, passes the rule's filter. */
bool kt_rule_covers_cgroup(const struct kt_rule *rule, const char *path);
/* Why some rules may never fire, a line for each reason. The caller frees it; NULL if none. */
char *kt_rules_warnings(const struct kt_options *options, bool pins_cgroup_ids,
			uint32_t unmatched_names);

/* A bit for each system call's slot, as kutap_ioc_trigger's waiting_calls has them. */
struct kt_call_set {
	uint64_t words[(KUTAP_SLOT_NONE + 1) / 64];
};

static inline bool kt_call_set_has(const struct kt_call_set *set, uint32_t slot)
{
	return set->words[slot / 64] >> slot % 64 & 1;
}

/* The calls whose interruptible sleeps are no stall to `syscall:*`. */
void kt_waiting_calls_get(struct kt_call_set *set);

/* KUTAP_SLOT_NONE if this machine has no such call. */
uint32_t kt_syscall_slot_named(const char *name, bool compat);

int kt_hooks_choose(struct kt_options *options, struct kutap_error *error);
/*
 * Puts syscall in place of its substitutes if one of them is not usable. `lacker` is who lacks it,
 * such as "tracefs". It may be called again for another source.
 */
int kt_hooks_fit(struct kt_options *options, uint64_t usable, const char *lacker,
		 struct kutap_error *error);
/* Removes each hook that depends on one which is not in the set. */
uint64_t kt_hooks_drop_dependents(uint64_t set);
/* Those that the running kernel has only if they were backported. */
uint64_t kt_hooks_of_later_kernels(void);
/* Writes the hooks' names, separated by commas, and returns `list`. */
char *kt_hooks_list(uint64_t hooks, char list[KT_HOOK_LIST_BYTES]);

#endif

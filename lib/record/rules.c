// SPDX-License-Identifier: MIT
/* Trigger rules: KIND[:NAME][>DURATION][,comm=NAME][,cgroup=PATH] */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "record/cgroups.h"
#include "record/machine.h"
#include "record/options.h"

#define MAX_THRESHOLD_NS (INT64_C(24) * 3600 * NS_PER_S)

static const struct kind {
	const char *word;
	const char *example;
	uint32_t watch;
} kinds[] = {
	{ "runqueue", "runqueue>20ms", KUTAP_WATCH_RUNQUEUE },
	{ "syscall", "syscall:fsync>50ms", KUTAP_WATCH_SYSCALL },
	{ "interval", "interval:request>100ms", KUTAP_WATCH_INTERVAL },
	{ "mark", "mark:timeout", KUTAP_WATCH_MARK },
};

#define refuse(rule, error, format, ...) \
	kt_fail(error, -EINVAL, "in the trigger '%.120s': " format, (rule)->text, ##__VA_ARGS__)

static char *trimmed(char *text)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	for (length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

/* Ends the text at `at`, if that is not NULL, and returns what followed. */
static char *cut(char *at)
{
	if (!at)
		return NULL;
	*at = '\0';
	return trimmed(at + 1);
}

static int parse_name(struct kt_rule *rule, const char *name, struct kutap_error *error)
{
	struct kutap_ioc_trigger *trigger = &rule->trigger;

	if (trigger->watch == KUTAP_WATCH_SYSCALL) {
		trigger->slots[0] = kt_syscall_slot_named(name, false);
		trigger->slots[1] = kt_syscall_slot_named(name, true);
		if (trigger->slots[0] == KUTAP_SLOT_NONE && trigger->slots[1] == KUTAP_SLOT_NONE)
			return refuse(rule, error, "this machine has no system call '%.64s'", name);
		return 0;
	}
	if (name[0] == '/')
		return refuse(rule, error, "give the label without its '/'");
	if (strlen(name) > sizeof(trigger->label))
		return refuse(rule, error, "a label has at most %zu bytes", sizeof(trigger->label));
	memcpy(trigger->label, name, strlen(name));
	return 0;
}

static int parse_threshold(struct kt_rule *rule, const char *text, struct kutap_error *error)
{
	struct kutap_error cause;

	if (kutap_parse_duration(text, &rule->threshold_ns, &cause))
		return refuse(rule, error, "%.300s", cause.message);
	if (rule->threshold_ns <= 0 || rule->threshold_ns > MAX_THRESHOLD_NS)
		return refuse(rule, error, "the threshold must be above zero, and at most 24h");
	return 0;
}

static int parse_condition(struct kt_rule *rule, char *text, struct kutap_error *error)
{
	const char *threshold = cut(strrchr(text, '>'));
	const char *name = cut(strchr(text, ':'));
	const struct kind *kind = kinds;
	int err;

	text = trimmed(text);
	while (strcmp(kind->word, text) != 0)
		if (++kind == kinds + ARRAY_SIZE(kinds))
			return refuse(rule, error, "write it like %s, %s, %s or %s",
				      kinds[0].example, kinds[1].example, kinds[2].example,
				      kinds[3].example);
	rule->trigger.watch = kind->watch;
	if ((kind->watch == KUTAP_WATCH_RUNQUEUE ? name != NULL : !name || !*name) ||
	    (kind->watch == KUTAP_WATCH_MARK) != !threshold)
		return refuse(rule, error, "write it like '%s', in quotes for the shell's sake",
			      kind->example);
	err = name ? parse_name(rule, name, error) : 0;
	return err || !threshold ? err : parse_threshold(rule, threshold, error);
}

static int parse_filter(struct kt_rule *rule, char *text, struct kutap_error *error)
{
	struct kutap_ioc_trigger *trigger = &rule->trigger;
	const char *value = cut(strchr(text, '=')) ?: "";
	const char *key = trimmed(text);

	if (*value && strcmp(key, "comm") == 0 && !*trigger->comm) {
		/* The kernel cuts names short in the same way. */
		memcpy(trigger->comm, value, strnlen(value, sizeof(trigger->comm) - 1));
		return 0;
	}
	if (*value && strcmp(key, "cgroup") == 0 && !trigger->cgroup_id) {
		trigger->cgroup_id = kt_cgroup_id(value);
		if (!trigger->cgroup_id)
			return refuse(rule, error,
				      "there is no cgroup '%.120s': give a cgroup v2 path, as in "
				      "/proc/PID/cgroup",
				      value);
		return 0;
	}
	return refuse(rule, error, "only comm=NAME and cgroup=PATH may follow, once each");
}

int kt_rule_parse(const char *text, struct kt_rule *rule, struct kutap_error *error)
{
	char *copy = strdup(text), *rest = copy;
	int err;

	*rule = (struct kt_rule){ .text = strdup(text) };
	if (copy && rule->text)
		err = parse_condition(rule, strsep(&rest, ","), error);
	else
		err = kt_no_memory(error);
	while (!err && rest)
		err = parse_filter(rule, strsep(&rest, ","), error);
	free(copy);
	return err;
}

uint64_t kt_rule_hooks(const struct kt_rule *rule)
{
	switch (rule->trigger.watch) {
	case KUTAP_WATCH_RUNQUEUE:
		return KUTAP_HOOK_BIT(WAKEUP);
	case KUTAP_WATCH_SYSCALL:
		return KUTAP_HOOK_BIT(SYSCALL);
	default:
		return KUTAP_HOOK_BIT(MARK);
	}
}

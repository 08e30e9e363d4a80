// SPDX-License-Identifier: MIT
/*
 * Trigger rules:
 * KIND[:NAME][>DURATION][,comm=NAME][,cgroup=PATH][,pod=NAME][,container=NAME][,port=N[,N]...]
 */
#include <ctype.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "record/system.h"
#include "record/options.h"
#include "record/procfs.h"

#define MAX_THRESHOLD_NS (INT64_C(24) * 3600 * NS_PER_S)
#define BLANKS " \t"
#define DIGITS "0123456789"
#define WILDCARDS "*?["
#define COMM_LENGTH (KUTAP_COMM_BYTES - 1)

static const struct kind {
	const char *word;
	const char *example;
	uint64_t hooks;
	uint32_t watch;
	bool has_name;
} kinds[] = {
	{ "runqueue", "runqueue>20ms", KUTAP_HOOK_BIT(WAKEUP), KUTAP_WATCH_RUNQUEUE },
	{ "request", "request>100ms,port=80", KUTAP_HOOK_BIT(SOCKET), KUTAP_WATCH_REQUEST },
	{ "blocked", "blocked>200ms", KUTAP_HOOK_BIT(WAKEUP), KUTAP_WATCH_BLOCKED },
	{ "oncpu", "oncpu>500ms", KUTAP_HOOK_BIT(SWITCH), KUTAP_WATCH_ONCPU },
	{ "syscall", "syscall:fsync>50ms", KUTAP_HOOK_BIT(SYSCALL), KUTAP_WATCH_SYSCALL, true },
	{ "interval", "interval:request>100ms", KUTAP_HOOK_BIT(MARK), KUTAP_WATCH_INTERVAL, true },
	{ "mark", "mark:timeout", KUTAP_HOOK_BIT(MARK), KUTAP_WATCH_MARK, true },
};

/*
 * The calls in which a thread waits for work, for input or for time to pass. `syscall:*` ignores one
 * once it has slept interruptibly. docs/triggers.md lists them.
 */
static const char waiting_calls[] =
	"select _newselect pselect6 pselect6_time64 poll ppoll ppoll_time64 "
	"epoll_wait epoll_pwait epoll_pwait2 io_getevents io_pgetevents io_pgetevents_time64 "
	"io_uring_enter accept accept4 read readv preadv2 recv recvfrom recvmsg recvmmsg "
	"recvmmsg_time64 socketcall splice tee vmsplice ioctl syslog "
	"futex futex_time64 futex_wait futex_waitv ipc semop semtimedop semtimedop_time64 msgrcv "
	"mq_timedreceive mq_timedreceive_time64 "
	"nanosleep clock_nanosleep clock_nanosleep_time64 restart_syscall pause sigsuspend "
	"rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 wait4 waitid waitpid";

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

/* Skips to the end of a quoted name after the first ':' or '='. Without one, returns `text`. */
static char *past_quotes(char *text)
{
	char *name = text + strcspn(text, ":=,"), *end;

	if (!*name || *name == ',')
		return text;
	name += 1 + strspn(name + 1, BLANKS);
	end = *name == '"' || *name == '\'' ? strchr(name + 1, *name) : NULL;
	return end ? end + 1 : text;
}

/* Like strsep() at a comma, but not at one in quotes. */
static char *next_part(char **rest)
{
	char *part = *rest;

	*rest = cut(strchr(past_quotes(part), ','));
	return part;
}

/* Rejects the curly quotes and invisible characters that text pasted from a document has. */
static int check_characters(struct kt_rule *rule, const char *name, struct kutap_error *error)
{
	static const char *const quotes[] = { "\u201c", "\u2018", "\u201e", "`" };
	static const char *const blanks[] = { "\u00a0", "\u200b", "\ufeff", "\r", "\n" };

	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
		if (strncmp(name, quotes[i], strlen(quotes[i])) == 0)
			return refuse(rule, error, "%s is no quote here: use \" or '", quotes[i]);
	for (size_t i = 0; i < ARRAY_SIZE(blanks); i++)
		if (strstr(name, blanks[i]))
			return refuse(rule, error, "it holds an invisible character: type it anew");
	return 0;
}

static bool has_later_word(const char *text, const char *word, char end)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if (at > text && strchr(BLANKS ";&|\"'", at[-1]) &&
		    at[strlen(word) + strspn(at + strlen(word), BLANKS)] == end)
			return true;
	return false;
}

static int check_commas(struct kt_rule *rule, const char *text, struct kutap_error *error)
{
	if (has_later_word(text, "comm", '=') || has_later_word(text, "cgroup", '='))
		return refuse(rule, error, "put a comma before each comm= and cgroup=");
	if (has_later_word(text, "pod", '=') || has_later_word(text, "container", '='))
		return refuse(rule, error, "put a comma before each pod= and container=");
	if (rule->trigger.watch == KUTAP_WATCH_REQUEST && has_later_word(text, "port", '='))
		return refuse(rule, error, "put a comma before port=");
	return 0;
}

/* Strips a name's quotes. An unquoted name must not contain what looks like more of the rule. */
static int unquote(struct kt_rule *rule, char **text, struct kutap_error *error)
{
	char *name = *text;

	if (*name == '"' || *name == '\'') {
		char *end = strchr(name + 1, *name);

		if (!end || end[1])
			return refuse(rule, error, "the quotes must enclose the whole name");
		if (end == name + 1)
			return refuse(rule, error, "there is nothing between the quotes");
		*end = '\0';
		*text = name + 1;
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].has_name && has_later_word(name, kinds[i].word, ':'))
			return refuse(rule, error, "give each rule as a trigger of its own");
	return check_commas(rule, name, error) ?: check_characters(rule, name, error);
}

static const char *label_warning(const char *label)
{
	if (strpbrk(label, "*?|"))
		return "a label is no pattern, and must match exactly; quote it if that is meant";
	if (strstr(label, " #") || strchr(";\"'", label[strlen(label) - 1]))
		return "all that follows the colon is the label; quote it if that is meant";
	return NULL;
}

static int parse_call(struct kt_rule *rule, const char *name, struct kutap_error *error)
{
	struct kutap_ioc_trigger *trigger = &rule->trigger;

	rule->is_any_call = strcmp(name, "*") == 0;
	trigger->slots[0] = kt_syscall_slot_named(name, false);
	trigger->slots[1] = kt_syscall_slot_named(name, true);
	if (rule->is_any_call || trigger->slots[0] != KUTAP_SLOT_NONE ||
	    trigger->slots[1] != KUTAP_SLOT_NONE)
		return 0;
	return refuse(rule, error, "this machine has no system call '%.64s'%s", name,
		      strpbrk(name, WILDCARDS "|") ? "; give one name, or * alone for any" : "");
}

static int parse_name(struct kt_rule *rule, char *text, struct kutap_error *error)
{
	struct kutap_ioc_trigger *trigger = &rule->trigger;
	char *name = text;
	int err = unquote(rule, &name, error);

	if (err)
		return err;
	if (trigger->watch == KUTAP_WATCH_SYSCALL)
		return parse_call(rule, name, error);
	if (name[0] == '/')
		return refuse(rule, error, "give the label without its '/'");
	if (strlen(name) > sizeof(trigger->label))
		return refuse(rule, error, "a label has at most %zu bytes", sizeof(trigger->label));
	memcpy(trigger->label, name, strlen(name));
	if (name == text)
		rule->warning = label_warning(name);
	return 0;
}

static int parse_threshold(struct kt_rule *rule, const char *text, struct kutap_error *error)
{
	const char *unit = text + strspn(text, DIGITS "." BLANKS);
	struct kutap_error cause;
	int err = check_commas(rule, text, error);

	if (err)
		return err;
	if (kutap_parse_duration(text, &rule->threshold_ns, &cause))
		return refuse(rule, error, "%.300s", cause.message);
	if (rule->threshold_ns <= 0 || rule->threshold_ns > MAX_THRESHOLD_NS)
		return refuse(rule, error, "the threshold must be above zero, and at most 24h");
	if (!*unit)
		rule->warning = "a number without a unit means seconds; write s, ms or us after it";
	else if (strcasecmp(unit, "m") == 0)
		rule->warning = "m means minutes; write min or ms";
	return 0;
}

static int parse_condition(struct kt_rule *rule, char *text, struct kutap_error *error)
{
	const char *threshold = cut(strrchr(past_quotes(text), '>'));
	char *name = cut(strchr(text, ':'));
	const struct kind *kind = kinds;
	int err;

	text = trimmed(text);
	while (strcmp(kind->word, text) != 0)
		if (++kind == kinds + ARRAY_SIZE(kinds))
			return refuse(rule, error, "write it like %s, %s, %s, %s, %s, %s or %s",
				      kinds[0].example, kinds[1].example, kinds[2].example,
				      kinds[3].example, kinds[4].example, kinds[5].example,
				      kinds[6].example);
	rule->trigger.watch = kind->watch;
	rule->hooks = kind->hooks;
	if ((kind->has_name ? !name || !*name : name != NULL) ||
	    (kind->watch == KUTAP_WATCH_MARK) != !threshold)
		return refuse(rule, error, "write it like '%s', in quotes for the shell's sake",
			      kind->example);
	err = name ? parse_name(rule, name, error) : 0;
	return err || !threshold ? err : parse_threshold(rule, threshold, error);
}

static int parse_comm(struct kt_rule *rule, const char *name, struct kutap_error *error)
{
	if (*name == '/')
		return refuse(rule, error,
			      "comm= takes a thread's name, not a path: try comm=%.64s",
			      strrchr(name, '/') + 1);
	if (*name == '=' || *name == '^' || strchr(name, '|'))
		return refuse(
			rule, error,
			"comm= takes one name, or a pattern with *, ? and [...], as a shell does");
	/* The kernel's glob_match() supports neither [^...] nor [:class:]. */
	if (strstr(name, "[^") || strstr(name, "[:"))
		return refuse(rule, error, "write a set of characters like [0-9] or [!0-9]");
	if (strlen(name) > COMM_LENGTH && strcspn(name, WILDCARDS) < COMM_LENGTH)
		return refuse(
			rule, error,
			"a pattern has at most %d bytes, which is all that the kernel keeps of a name",
			COMM_LENGTH);
	/* The kernel cuts names short in the same way. */
	memcpy(rule->trigger.comm, name, strnlen(name, COMM_LENGTH));
	return 0;
}

/* Makes "a/b" of "/sys/fs/cgroup//a/./b/", in place. Returns false if it has "..". */
static bool normalize_cgroup_path(char *path)
{
	const char *next = kt_cgroup_skip_mount(path);
	char *end = path;

	while (*(next += strspn(next, "/"))) {
		size_t length = strcspn(next, "/");

		if (length == 2 && strncmp(next, "..", 2) == 0)
			return false;
		if (length > 1 || *next != '.') {
			if (end > path)
				*end++ = '/';
			end = (char *)memmove(end, next, length) + length;
		}
		next += length;
	}
	*end = '\0';
	return true;
}

/* A service's cgroup is missing while the service is down, but its slice is there. */
static bool may_be_made_later(const char *path)
{
	char parent[PATH_MAX];

	return strchr(path, '/') && !strpbrk(path, WILDCARDS) &&
	       snprintf(parent, sizeof(parent), "%s", path) < PATH_MAX &&
	       kt_cgroup_id(dirname(parent));
}

static int parse_cgroup(struct kt_rule *rule, const char *path, struct kutap_error *error)
{
	rule->cgroup_path = strdup(path);
	if (!rule->cgroup_path)
		return kt_no_memory(error);
	if (!normalize_cgroup_path(rule->cgroup_path))
		return refuse(rule, error, "give the cgroup's path without '..'");
	rule->trigger.cgroup_id = kt_cgroup_id(rule->cgroup_path);
	if (rule->trigger.cgroup_id || may_be_made_later(rule->cgroup_path))
		return 0;
	return refuse(rule, error, "there is no cgroup '%.120s': %s", path,
		      strpbrk(path, WILDCARDS) ? "cgroup= takes no pattern, but covers all below it"
					       : "give its path as in /proc/PID/cgroup");
}

static int parse_names(struct kt_rule *rule, char *text, size_t max_slashes, char **pattern,
		       struct kutap_error *error)
{
	int err = unquote(rule, &text, error);
	size_t slashes = 0;

	if (err)
		return err;
	for (const char *at = text; *at; at++)
		slashes += *at == '/';
	if (slashes > max_slashes || *text == '/' || text[strlen(text) - 1] == '/' ||
	    strchr(text, '|'))
		return refuse(rule, error,
			      "write one name or pattern, as pod=[NAMESPACE/]POD or "
			      "container=[[NAMESPACE/]POD/]NAME");
	*pattern = strdup(text);
	return *pattern ? 0 : kt_no_memory(error);
}

static int parse_port(struct kt_rule *rule, char *text, struct kutap_error *error)
{
	__u16 *ports = rule->trigger.ports;
	unsigned long port = strtoul(text, NULL, 10);
	size_t count = 0;

	if (rule->trigger.watch != KUTAP_WATCH_REQUEST)
		return refuse(rule, error, "only a request> rule takes port=");
	if (text[strspn(text, DIGITS)] || !port || port > UINT16_MAX)
		return refuse(rule, error,
			      "'%.64s' is no port: give numbers from 1 to 65535, like port=80,443",
			      text);
	while (count < KUTAP_TRIGGER_PORTS && ports[count] && ports[count] != port)
		count++;
	if (count == KUTAP_TRIGGER_PORTS)
		return refuse(rule, error, "a rule has at most %d ports: add another rule",
			      KUTAP_TRIGGER_PORTS);
	ports[count] = port;
	return 0;
}

/* In `port=80,443`, the second number is a part of its own. */
static int parse_ports(struct kt_rule *rule, char *first, char **rest, struct kutap_error *error)
{
	int err = unquote(rule, &first, error);

	while (!err && first)
		err = parse_port(rule, trimmed(strsep(&first, ",")), error);
	while (!err && *rest && isdigit((unsigned char)**rest)) {
		char *next = next_part(rest);

		err = check_commas(rule, next, error) ?: parse_port(rule, trimmed(next), error);
	}
	return err;
}

static int parse_filter(struct kt_rule *rule, char **rest, struct kutap_error *error)
{
	char *text = next_part(rest), *value = cut(strchr(text, '='));
	const char *key = value && *value ? trimmed(text) : "";

	if (strcmp(key, "comm") == 0 && !*rule->trigger.comm)
		return unquote(rule, &value, error) ?: parse_comm(rule, value, error);
	if (strcmp(key, "cgroup") == 0 && !rule->cgroup_path)
		return unquote(rule, &value, error) ?: parse_cgroup(rule, value, error);
	if (strcmp(key, "pod") == 0 && !rule->pod)
		return parse_names(rule, value, 1, &rule->pod, error);
	if (strcmp(key, "container") == 0 && !rule->container)
		return parse_names(rule, value, 2, &rule->container, error);
	if (strcmp(key, "namespace") == 0)
		return refuse(rule, error, "give a namespace as pod=%.64s/*", value);
	if (strcmp(key, "port") == 0)
		return parse_ports(rule, value, rest, error);
	return refuse(
		rule, error,
		"only %scomm=NAME, cgroup=PATH, pod=NAME and container=NAME may follow, once each",
		rule->trigger.watch == KUTAP_WATCH_REQUEST ? "port=N, " : "");
}

int kt_rule_parse(const char *text, struct kt_rule *rule, struct kutap_error *error)
{
	char *copy = strdup(text), *rest = copy;
	int err;

	*rule = (struct kt_rule){ .text = strdup(text) };
	if (copy && rule->text)
		err = parse_condition(rule, next_part(&rest), error);
	else
		err = kt_no_memory(error);
	while (!err && rest)
		err = parse_filter(rule, &rest, error);
	free(copy);
	return err;
}

void kt_rule_free(struct kt_rule *rule)
{
	free(rule->text);
	free(rule->cgroup_path);
	free(rule->pod);
	free(rule->container);
}

void kt_waiting_calls_get(struct kt_call_set *set)
{
	char names[sizeof(waiting_calls)], *rest = memcpy(names, waiting_calls, sizeof(names));

	*set = (struct kt_call_set){ 0 };
	for (const char *name; (name = strsep(&rest, " "));) {
		for (int compat = 0; compat < 2; compat++) {
			uint32_t slot = kt_syscall_slot_named(name, compat);

			if (slot != KUTAP_SLOT_NONE)
				set->words[slot / 64] |= KUTAP_BIT(slot % 64);
		}
	}
}

bool kt_rule_has_pattern(const struct kt_rule *rule)
{
	return strpbrk(rule->trigger.comm, WILDCARDS);
}

bool kt_comm_matches(const char *pattern, const char *name)
{
	return !strcmp(pattern, name) ||
	       (strpbrk(pattern, WILDCARDS) && !fnmatch(pattern, name, 0));
}

bool kt_rule_covers_cgroup(const struct kt_rule *rule, const char *path)
{
	size_t length = rule->cgroup_path ? strlen(rule->cgroup_path) : 0;

	path += *path == '/';
	return !length || (strncmp(path, rule->cgroup_path, length) == 0 &&
			   (!path[length] || path[length] == '/'));
}

struct comm_search {
	const struct kt_options *options;
	uint32_t unmatched; /* a bit for each rule */
};

static int match_thread(uint32_t pid, uint32_t tid, void *context)
{
	struct comm_search *search = context;
	struct kt_proc_status status;

	if (!kt_proc_status(tid, &status))
		return 0;
	for (size_t i = 0; i < search->options->rule_count; i++)
		if (kt_comm_matches(search->options->rules[i].trigger.comm, status.name))
			search->unmatched &= ~(1U << i);
	return !search->unmatched;
}

/* A bit for each rule whose comm= matches no thread now, as far as that can be told. */
static uint32_t find_unmatched_comms(const struct kt_options *options)
{
	struct comm_search search = { options };

	for (size_t i = 0; i < options->rule_count; i++)
		if (*options->rules[i].trigger.comm)
			search.unmatched |= 1U << i;
	if (!search.unmatched || !kt_proc_in_init_pidns() || kt_proc_walk(match_thread, &search))
		return 0;
	return search.unmatched;
}

char *kt_rules_warnings(const struct kt_options *options, bool pins_cgroup_ids,
			uint32_t unmatched_names)
{
	uint32_t unmatched = find_unmatched_comms(options);
	char text[KUTAP_MAX_TRIGGERS * 1400];
	size_t bytes = 0;

	for (size_t i = 0; i < options->rule_count; i++) {
		const struct kt_rule *rule = &options->rules[i];
		const char *reasons[4] = { rule->warning };

		if (unmatched & 1U << i)
			reasons[1] =
				"no thread has such a name yet; 'ps -eLo comm' lists the names";
		if (rule->cgroup_path && !rule->trigger.cgroup_id)
			reasons[2] = "there is no such cgroup yet";
		else if (rule->cgroup_path && *rule->cgroup_path && pins_cgroup_ids)
			reasons[2] =
				"the loaded module will not follow the cgroup if its service "
				"restarts; upgrade kutap-dkms and run 'sudo modprobe -r kutap'";
		if (unmatched_names & 1U << i)
			reasons[3] = rule->container ? "there is no such container yet"
						     : "there is no such pod yet";
		for (size_t j = 0; j < ARRAY_SIZE(reasons); j++)
			if (reasons[j])
				bytes += snprintf(text + bytes, sizeof(text) - bytes,
						  "in the trigger '%.120s': %.180s\n", rule->text,
						  reasons[j]);
	}
	return bytes ? strdup(text) : NULL;
}

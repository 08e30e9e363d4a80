// SPDX-License-Identifier: MIT
/*
 * Runtimes name a container's cgroup after its id, and the kubelet a pod's after its UID:
 *
 *   systemd driver   kubepods-burstable-podUID.slice/cri-containerd-ID.scope, or crio-ID.scope
 *                    kubepods-burstable-podUID.slice:cri-containerd:ID
 *                    docker-ID.scope, libpod-ID.scope
 *   cgroupfs driver  kubepods/burstable/podUID/ID, or crio-ID
 *                    docker/ID, libpod_parent/libpod-ID
 */
#include "format/cgroup_path.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "base/util.h"

#define HEX_DIGITS "0123456789abcdef"
#define UUID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32
#define LEAST_ID_PREFIX 4

/* Kubernetes draws suffixes from these, and spells a template's hash with ten of them. */
#define SUFFIX_LETTERS "bcdfghjklmnpqrstvwxz2456789"
#define HASH_LETTERS "bcdf456789"
#define SUFFIX_LENGTH 5
#define MAX_GENERATED_LENGTH 63

struct text {
	const char *start;
	size_t length;
};

static bool consists_of(const char *text, size_t length, const char *letters)
{
	for (size_t i = 0; i < length; i++)
		if (!strchr(letters, text[i]))
			return false;
	return true;
}

static bool ends_with(struct text text, const char *suffix)
{
	size_t length = strlen(suffix);

	return text.length >= length && !memcmp(text.start + text.length - length, suffix, length);
}

static struct text without_suffix(struct text text, const char *suffix)
{
	if (ends_with(text, suffix))
		text.length -= strlen(suffix);
	return text;
}

static void read_container_id(struct text part, char *id)
{
	struct text prefix;

	part = without_suffix(part, ".scope");
	if (part.length < KT_CONTAINER_ID_DIGITS)
		return;
	prefix = (struct text){ part.start, part.length - KT_CONTAINER_ID_DIGITS };
	if (!consists_of(part.start + prefix.length, KT_CONTAINER_ID_DIGITS, HEX_DIGITS) ||
	    (prefix.length && !ends_with(prefix, "-") && !ends_with(prefix, ":")))
		return;
	/* conmon watches a container from outside it. */
	if (ends_with(prefix, "conmon-"))
		return;
	memcpy(id, part.start + prefix.length, KT_CONTAINER_ID_DIGITS);
	id[KT_CONTAINER_ID_DIGITS] = '\0';
}

static bool read_pod_uid(struct text part, char uid[KT_POD_UID_BYTES])
{
	static const size_t lengths[] = { UUID_LENGTH, STATIC_POD_UID_LENGTH };
	const char *colon = memchr(part.start, ':', part.length);

	if (colon)
		part.length = colon - part.start;
	part = without_suffix(part, ".slice");
	for (size_t i = 0; i < ARRAY_SIZE(lengths) && part.length; i++) {
		struct text prefix = { part.start, part.length - MIN(lengths[i], part.length) };
		const char *digits = part.start + prefix.length;

		if (!ends_with(prefix, prefix.length > strlen("pod") ? "-pod" : "pod") ||
		    !consists_of(digits, lengths[i], HEX_DIGITS "-_"))
			continue;
		/* A dash in a slice's name would begin another slice. */
		for (size_t j = 0; j < lengths[i]; j++)
			uid[j] = digits[j] == '_' ? '-' : digits[j];
		uid[lengths[i]] = '\0';
		return true;
	}
	return false;
}

/* Podman's pods have ids like a container's, without the prefix "libpod-". */
static bool is_podman_pod(const char *path, struct text part)
{
	return part.length == KT_CONTAINER_ID_DIGITS &&
	       ends_with((struct text){ path, part.start - path }, "/libpod_parent/");
}

static bool is_unit(struct text part)
{
	return ends_with(part, ".service") || ends_with(part, ".scope") ||
	       ends_with(part, ".slice") || ends_with(part, ".socket") ||
	       ends_with(part, ".mount") || ends_with(part, ".swap");
}

/* containerd's own clients choose any id, and by default get the cgroup /NAMESPACE/ID. */
static void guess_id(const char *path, struct kt_cgroup_path *parsed)
{
	const char *slash = *path == '/' ? strchr(path + 1, '/') : NULL;
	size_t end = slash ? (size_t)(strchrnul(slash + 1, '/') - path) : 0;

	if (!end || end > sizeof(parsed->id) || path + end == slash + 1)
		return;
	memcpy(parsed->id, path + 1, end - 1);
	parsed->id[end - 1] = '\0';
	parsed->id_is_guess = true;
}

void kt_cgroup_path_parse(const char *path, struct kt_cgroup_path *parsed)
{
	*parsed = (struct kt_cgroup_path){ 0 };
	for (const char *next = path + strspn(path, "/"); *next; next += strspn(next, "/")) {
		struct text part = { next, strcspn(next, "/") };

		next += part.length;
		/* A whole node may run in a container, which is then not the pod's. */
		if (read_pod_uid(part, parsed->pod_uid))
			*parsed->id = '\0';
		if (!is_podman_pod(path, part))
			read_container_id(part, parsed->id);
		if (is_unit(part)) {
			parsed->unit_start = part.start - path;
			parsed->unit_end = next - path;
		}
	}
	if (*parsed->id || *parsed->pod_uid)
		parsed->unit_start = parsed->unit_end = 0;
	else if (!parsed->unit_end)
		guess_id(path, parsed);
}

uint64_t kt_container_key(const char *id)
{
	return kt_hash(id, strlen(id), 0);
}

/* Drops a last word of that many such letters, with the dash before it. */
static size_t without_word(const char *name, size_t length, size_t least, size_t most,
			   const char *letters)
{
	const char *dash = memrchr(name, '-', length);
	size_t word = dash ? length - (dash + 1 - name) : 0;

	if (!dash || dash == name || word < least || word > most ||
	    !consists_of(dash + 1, word, letters))
		return length;
	return dash - name;
}

size_t kt_pod_workload_length(const char *pod)
{
	size_t whole = strlen(pod), length, shorter;

	length = without_word(pod, whole, SUFFIX_LENGTH, SUFFIX_LENGTH, SUFFIX_LETTERS);
	/* A long name is cut to make room for the suffix, perhaps within the hash. */
	if (length == whole && whole == MAX_GENERATED_LENGTH &&
	    consists_of(pod + whole - SUFFIX_LENGTH, SUFFIX_LENGTH, SUFFIX_LETTERS))
		return without_word(pod, whole - SUFFIX_LENGTH, 1, 10, HASH_LETTERS);
	if (length == whole)
		return whole;
	/* A Deployment adds its template's hash, and a CronJob the minute. */
	shorter = without_word(pod, length, 6, 10, HASH_LETTERS);
	return shorter < length ? shorter : without_word(pod, length, 8, 8, "0123456789");
}

static bool word_matches(struct text pattern, const char *name, size_t name_length)
{
	char wanted[KT_CONTAINER_NAME_BYTES], given[KT_CONTAINER_NAME_BYTES];

	if (!name_length || pattern.length >= sizeof(wanted))
		return false;
	snprintf(wanted, sizeof(wanted), "%.*s", (int)pattern.length, pattern.start);
	snprintf(given, sizeof(given), "%.*s", (int)MIN(name_length, sizeof(given)), name);
	return !strcmp(wanted, given) || !fnmatch(wanted, given, 0);
}

/* Splits off what follows the last slash. `start` becomes NULL if there was none. */
static struct text take_last_word(struct text *pattern)
{
	const char *slash = memrchr(pattern->start, '/', pattern->length);
	const char *first = slash ? slash + 1 : pattern->start;
	struct text word = { first, pattern->length - (first - pattern->start) };

	*pattern = slash ? (struct text){ pattern->start, slash - pattern->start }
			 : (struct text){ 0 };
	return word;
}

static bool pod_matches(struct text pattern, const char *namespace, const char *pod)
{
	struct text name = take_last_word(&pattern);

	if (pattern.start && !word_matches(pattern, namespace, strlen(namespace)))
		return false;
	return word_matches(name, pod, strlen(pod)) ||
	       word_matches(name, pod, kt_pod_workload_length(pod));
}

bool kt_pod_matches(const char *pattern, const char *namespace, const char *pod)
{
	return pod_matches((struct text){ pattern, strlen(pattern) }, namespace, pod);
}

bool kt_container_matches(const char *pattern, const char *namespace, const char *pod,
			  const char *container, const char *id)
{
	struct text rest = { pattern, strlen(pattern) }, name;
	/* As `kubectl describe` prints it: "containerd://ID". */
	const char *scheme = strstr(pattern, "://"), *digits = scheme ? scheme + 3 : pattern;
	size_t length = strlen(digits);

	if (*id && (!strcmp(digits, id) ||
		    (length >= LEAST_ID_PREFIX && consists_of(digits, length, HEX_DIGITS) &&
		     !strncmp(digits, id, length))))
		return true;
	name = take_last_word(&rest);
	return word_matches(name, container, strlen(container)) &&
	       (!rest.start || pod_matches(rest, namespace, pod));
}

// SPDX-License-Identifier: MIT
/*
 * Keeps the names of the containers and pods that have cgroups, and of those that lately had.
 * Each is looked for as soon as its cgroup appears, because its files vanish with it.
 */
#include "record/containers/containers.h"

#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/timerfd.h>

#include "base/error.h"
#include "base/table.h"
#include "record/containers/lookup.h"
#include "record/system.h"

/* As many as the cgroups whose paths are kept after their deletion. */
#define MAX_DELETED 4096
#define POLL_NS (10 * NS_PER_MS)
#define HUNG_NS (500 * NS_PER_MS)
/* Two threads that hang in one store's files close it, so this many are never all taken. */
#define MAX_HUNG (2 * KT_NAME_STORES)
/* The kubelet writes some files after it makes the cgroup. Each retry waits four times longer. */
#define MAX_TRIES 6
#define FIRST_RETRY_NS (100 * NS_PER_MS)
/* Anyone with a delegated cgroup can cause lookups, so each batch is followed by a rest. */
#define REST_FACTOR 4
#define MAX_REST_NS (250 * NS_PER_MS)
/* How long the end of a trace, and the check of a rule, wait for first tries. */
#define LAST_WAIT_NS (100 * NS_PER_MS)
#define RULE_WAIT_NS NS_PER_S

/* A container or a pod. */
struct entry {
	char *names[KT_CONTAINER_FIELDS]; /* each may be NULL */
	enum kt_lookup_kind kind;
	uint32_t owner_uid;
	uint32_t skipped_stores;
	uint32_t tries;
	int64_t due_ns; /* of the next try */
	size_t cgroup_count;
	bool is_found;
	bool is_dirty;
	char pod_uid[KT_POD_UID_BYTES]; /* of a container's pod, or empty */
	TAILQ_ENTRY(entry) link; /* among the deleted, once it has no cgroup */
	char id[];
};

/* A cgroup that exists, and belongs to a container or a pod. */
struct member {
	uint64_t id;
	struct entry *container; /* either may be NULL */
	struct entry *pod;
	uint32_t covered_rules; /* a bit for each whose cgroup= it passes */
	uint32_t listed_rules; /* for which the source has it */
};

struct kt_containers {
	struct kt_name_provider provider;
	const char *root;
	const struct kt_options *options;
	struct kt_source *source;
	uint32_t named_rules; /* a bit for each with pod= or container= */
	bool rules_are_stale;
	bool has_dirty;

	struct kt_table entries;
	struct kt_table members;
	TAILQ_HEAD(, entry) deleted;
	size_t deleted_count;

	struct kt_lookup_batch *batch; /* or NULL */
	bool batch_has_first_tries;
	int64_t batch_start_ns;
	uint32_t step; /* that the batch was last seen at, and since when */
	int64_t step_ns;
	struct kt_lookup_batch *hung[MAX_HUNG];

	int64_t due_ns; /* no entry's try is earlier; INT64_MAX if none is to come */
	int64_t rest_until_ns;
};

/* The first item from that slot on, or NULL. It moves the slot past the item. */
static void *next_item(const struct kt_table *table, size_t *slot)
{
	while (*slot < table->capacity)
		if (table->slots[(*slot)++].item)
			return table->slots[*slot - 1].item;
	return NULL;
}

static struct entry *find_entry(const struct kt_containers *containers, const char *id)
{
	return kt_table_find(&containers->entries, kt_container_key(id), NULL, NULL);
}

static void free_entry(void *item)
{
	struct entry *entry = item;

	for (size_t i = 0; i < KT_CONTAINER_FIELDS; i++)
		free(entry->names[i]);
	free(entry);
}

/* A new cgroup makes it worth looking again. */
static struct entry *hold_entry(struct kt_containers *containers, const char *id,
				enum kt_lookup_kind kind)
{
	struct entry *entry = find_entry(containers, id);

	if (!entry) {
		entry = kt_table_add_new(&containers->entries, kt_container_key(id),
					 sizeof(*entry) + strlen(id) + 1);
		containers->provider.out_of_memory |= !entry;
		if (!entry)
			return NULL;
		memcpy(entry->id, id, strlen(id));
		entry->kind = kind;
	} else if (!entry->cgroup_count) {
		TAILQ_REMOVE(&containers->deleted, entry, link);
		containers->deleted_count--;
	}
	entry->cgroup_count++;
	if (!entry->is_found)
		entry->tries = entry->due_ns = containers->due_ns = 0;
	return entry;
}

static void release_entry(struct kt_containers *containers, struct entry *entry)
{
	if (!entry || --entry->cgroup_count)
		return;
	TAILQ_INSERT_TAIL(&containers->deleted, entry, link);
	if (++containers->deleted_count <= MAX_DELETED)
		return;
	entry = TAILQ_FIRST(&containers->deleted);
	TAILQ_REMOVE(&containers->deleted, entry, link);
	containers->deleted_count--;
	kt_table_remove(&containers->entries, kt_container_key(entry->id), entry);
	free_entry(entry);
}

static const char *name_of(const struct entry *entry, enum kt_container_field field)
{
	return entry && entry->names[field] ? entry->names[field] : "";
}

static bool passes(const struct member *member, const struct kt_rule *rule)
{
	const struct entry *container = member->container;
	const struct entry *pod = member->pod && member->pod->is_found ? member->pod : container;
	const char *namespace = name_of(pod, KT_FIELD_NAMESPACE);

	return (!rule->pod || kt_pod_matches(rule->pod, namespace, name_of(pod, KT_FIELD_POD))) &&
	       (!rule->container ||
		kt_container_matches(
			rule->container, namespace, name_of(pod, KT_FIELD_POD),
			name_of(container, KT_FIELD_CONTAINER),
			container && container->kind == KT_LOOKUP_CONTAINER ? container->id : ""));
}

static void list_member(struct kt_containers *containers, struct member *member, bool exists)
{
	struct kt_source *source = containers->source;

	for (size_t i = 0; i < containers->options->rule_count; i++) {
		bool is_wanted = exists && member->covered_rules & 1U << i &&
				 passes(member, &containers->options->rules[i]);
		int err;

		if (is_wanted == !!(member->listed_rules & 1U << i))
			continue;
		err = source ? source->operations->list_cgroup(source, i, member->id, is_wanted)
			     : 0;
		containers->provider.out_of_memory |= err == -ENOMEM;
		if (!err)
			member->listed_rules ^= 1U << i;
	}
}

void kt_containers_add_cgroup(struct kt_containers *containers, uint64_t id, const char *path)
{
	const char *user = kt_text_after(path, "/user.slice/user-");
	struct kt_cgroup_path parsed;
	struct member *member;

	kt_cgroup_path_parse(path, &parsed);
	if ((!*parsed.id && !*parsed.pod_uid) ||
	    kt_table_find(&containers->members, kt_mix(0, id), NULL, NULL))
		return;
	member = kt_table_add_new(&containers->members, kt_mix(0, id), sizeof(*member));
	containers->provider.out_of_memory |= !member;
	if (!member)
		return;
	member->id = id;
	if (*parsed.pod_uid)
		member->pod = hold_entry(containers, parsed.pod_uid, KT_LOOKUP_POD);
	if (*parsed.id)
		member->container =
			hold_entry(containers, parsed.id,
				   parsed.id_is_guess ? KT_LOOKUP_TASK : KT_LOOKUP_CONTAINER);
	/* A user's cgroup changes nothing of a container that another cgroup already holds. */
	if (member->container && (!user || member->container->cgroup_count == 1)) {
		member->container->owner_uid = user ? strtoul(user, NULL, 10) : 0;
		memcpy(member->container->pod_uid, parsed.pod_uid, sizeof(parsed.pod_uid));
	}
	for (size_t i = 0; i < containers->options->rule_count; i++)
		if (kt_rule_covers_cgroup(&containers->options->rules[i], path))
			member->covered_rules |= containers->named_rules & 1U << i;
	list_member(containers, member, true);
}

void kt_containers_remove_cgroup(struct kt_containers *containers, uint64_t id)
{
	struct member *member = kt_table_find(&containers->members, kt_mix(0, id), NULL, NULL);

	if (!member)
		return;
	list_member(containers, member, false);
	release_entry(containers, member->container);
	release_entry(containers, member->pod);
	kt_table_remove(&containers->members, kt_mix(0, id), member);
	free(member);
}

static void set_names(struct kt_containers *containers, struct entry *entry,
		      const struct kt_container_names *names)
{
	if (!entry || entry->is_found)
		return;
	for (size_t i = entry->kind == KT_LOOKUP_POD ? KT_FIELD_POD : 0; i < KT_CONTAINER_FIELDS;
	     i++) {
		if (!*names->fields[i])
			continue;
		entry->names[i] = strdup(names->fields[i]);
		containers->provider.out_of_memory |= !entry->names[i];
	}
	entry->is_found = entry->is_dirty = true;
	containers->has_dirty = containers->rules_are_stale = true;
}

static void take_results(struct kt_containers *containers, const struct kt_lookup_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const struct kt_lookup *lookup = &batch->lookups[i];
		struct entry *entry = lookup->is_found ? find_entry(containers, lookup->id) : NULL;

		if (!entry)
			continue;
		set_names(containers, entry, &lookup->names);
		if (*entry->pod_uid && *lookup->names.fields[KT_FIELD_POD])
			set_names(containers, find_entry(containers, entry->pod_uid),
				  &lookup->names);
	}
}

/* The batch's other lookups get their try again, without the file that hangs. */
static void leave_behind(struct kt_containers *containers, struct kt_lookup_batch *batch)
{
	uint32_t hung_at = batch->lookup;

	batch->is_cancelled = true;
	for (size_t i = 0; i < batch->count; i++) {
		struct entry *entry = find_entry(containers, batch->lookups[i].id);

		if (!entry)
			continue;
		if (i == hung_at)
			entry->skipped_stores |= 1U << batch->store;
		entry->tries -= !!entry->tries;
		entry->due_ns = containers->due_ns = 0;
	}
	for (size_t i = 0; i < MAX_HUNG; i++) {
		if (!containers->hung[i]) {
			containers->hung[i] = batch;
			return;
		}
	}
	kt_lookup_batch_free(batch);
}

static void check_batch(struct kt_containers *containers, int64_t now_ns)
{
	struct kt_lookup_batch *batch = containers->batch;
	bool is_done = batch->is_done;
	uint32_t step = batch->step;

	take_results(containers, batch);
	if (step != containers->step) {
		containers->step = step;
		containers->step_ns = now_ns;
	}
	/* A thread that has made no step yet is only waiting for a CPU. */
	if (!is_done && (!step || now_ns - containers->step_ns < HUNG_NS))
		return;
	containers->batch = NULL;
	if (!is_done) {
		leave_behind(containers, batch);
		return;
	}
	containers->rest_until_ns =
		now_ns + MIN(REST_FACTOR * (now_ns - containers->batch_start_ns), MAX_REST_NS);
	kt_lookup_batch_free(batch);
}

/* A bit for each store in which a shared file hangs, or the files of two containers. */
static uint32_t find_hung_stores(struct kt_containers *containers)
{
	uint32_t once = 0, stores = 0;

	for (size_t i = 0; i < MAX_HUNG; i++) {
		struct kt_lookup_batch *batch = containers->hung[i];

		if (batch && batch->is_done) {
			take_results(containers, batch);
			kt_lookup_batch_free(batch);
			containers->hung[i] = NULL;
		} else if (batch) {
			stores |= (batch->lookup == KT_NO_LOOKUP ? UINT32_MAX : once) &
				  1U << batch->store;
			once |= 1U << batch->store;
		}
	}
	return stores;
}

static bool has_try_left(const struct entry *entry)
{
	bool is_worth_retrying = entry->cgroup_count && entry->kind != KT_LOOKUP_TASK;

	return !entry->is_found && entry->tries < (is_worth_retrying ? MAX_TRIES : 1);
}

static void start_batch(struct kt_containers *containers, int64_t now_ns)
{
	uint32_t hung_stores = find_hung_stores(containers);
	struct kt_lookup_batch *batch = NULL;
	struct entry *entry;
	size_t count = 0;

	for (size_t at = 0; (entry = next_item(&containers->entries, &at));)
		count += has_try_left(entry) && entry->due_ns <= now_ns;
	count = MIN(count, KT_MAX_LOOKUPS);
	if (count && !(batch = kt_lookup_batch_new(containers->root, count)))
		containers->provider.out_of_memory = true;
	containers->due_ns = INT64_MAX;
	containers->batch_has_first_tries = false;
	for (size_t at = 0; (entry = next_item(&containers->entries, &at));) {

		if (has_try_left(entry) && entry->due_ns <= now_ns && batch &&
		    batch->count < count) {
			struct kt_lookup *lookup = &batch->lookups[batch->count++];

			memcpy(lookup->id, entry->id, strlen(entry->id));
			lookup->kind = entry->kind;
			lookup->owner_uid = entry->owner_uid;
			lookup->skipped_stores = entry->skipped_stores | hung_stores;
			containers->batch_has_first_tries |= !entry->tries;
			entry->due_ns = now_ns + (FIRST_RETRY_NS << 2 * entry->tries++);
		}
		if (has_try_left(entry))
			containers->due_ns = MIN(containers->due_ns, entry->due_ns);
	}
	if (!batch || !kt_lookup_batch_start(batch)) {
		containers->rest_until_ns = now_ns + POLL_NS;
		kt_lookup_batch_free(batch);
		return;
	}
	containers->batch = batch;
	containers->batch_start_ns = containers->step_ns = now_ns;
	containers->step = 0;
}

static void update(struct kt_name_provider *provider)
{
	struct kt_containers *containers = (struct kt_containers *)provider;
	int64_t now_ns, next_ns;
	struct member *member;

	if (!containers->batch && containers->due_ns == INT64_MAX)
		return;
	now_ns = kt_monotonic_ns();
	if (containers->batch)
		check_batch(containers, now_ns);
	if (!containers->batch && now_ns >= MAX(containers->due_ns, containers->rest_until_ns))
		start_batch(containers, now_ns);
	if (containers->rules_are_stale && containers->named_rules)
		for (size_t at = 0; (member = next_item(&containers->members, &at));)
			list_member(containers, member, true);
	containers->rules_are_stale = false;

	next_ns = containers->batch ? now_ns + POLL_NS
				    : MAX(containers->due_ns, containers->rest_until_ns);
	if (next_ns == INT64_MAX)
		next_ns = 0;
	/* Setting the timer also clears its expiry. */
	timerfd_settime(
		provider->fd, TFD_TIMER_ABSTIME,
		&(struct itimerspec){ .it_value = { next_ns / NS_PER_S, next_ns % NS_PER_S } },
		NULL);
}

static void await_first_tries(struct kt_containers *containers, int64_t timeout_ns)
{
	int64_t until_ns = kt_monotonic_ns() + timeout_ns;

	for (;;) {
		containers->rest_until_ns = 0;
		update(&containers->provider);
		if ((containers->due_ns &&
		     !(containers->batch && containers->batch_has_first_tries)) ||
		    kt_monotonic_ns() >= until_ns)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
}

uint32_t kt_containers_unmatched_rules(struct kt_containers *containers)
{
	uint32_t unmatched = containers->named_rules;
	const struct member *member;

	if (unmatched)
		await_first_tries(containers, RULE_WAIT_NS);
	for (size_t at = 0; (member = next_item(&containers->members, &at));)
		unmatched &= ~member->listed_rules;
	return unmatched;
}

static int put_entry(const struct entry *entry, const struct kt_name_sink *sink,
		     struct kutap_error *error)
{
	int err = 0;

	for (uint32_t i = 0; i < KT_CONTAINER_FIELDS && !err; i++)
		if (entry->names[i])
			err = kt_put_name(sink,
					  entry->kind == KT_LOOKUP_POD ? KT_NAME_POD
								       : KT_NAME_CONTAINER,
					  i, kt_container_key(entry->id), entry->names[i], error);
	return err;
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set which,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct kt_containers *containers = (struct kt_containers *)provider;
	struct entry *entry;

	if (which == KT_NAMES_NEW)
		update(provider);
	else
		await_first_tries(containers, LAST_WAIT_NS);
	if (which != KT_NAMES_ALL && !containers->has_dirty)
		return 0;
	for (size_t at = 0; (entry = next_item(&containers->entries, &at));) {

		int err = entry->is_dirty || which == KT_NAMES_ALL ? put_entry(entry, sink, error)
								   : 0;

		if (err)
			return err;
		entry->is_dirty &= which == KT_NAMES_ALL;
	}
	containers->has_dirty &= which == KT_NAMES_ALL;
	return 0;
}

static void close_containers(struct kt_name_provider *provider)
{
	struct kt_containers *containers = (struct kt_containers *)provider;

	kt_lookup_batch_free(containers->batch);
	for (size_t i = 0; i < MAX_HUNG; i++)
		kt_lookup_batch_free(containers->hung[i]);
	kt_table_free(&containers->entries, free_entry);
	kt_table_free(&containers->members, free);
	close(provider->fd);
	free(containers);
}

int kt_containers_open(const char *root, const struct kt_options *options, struct kt_source *source,
		       struct kt_containers **result, struct kt_name_provider **provider,
		       struct kutap_error *error)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	struct kt_containers *containers;

	if (fd < 0)
		return kt_fail_errno(error, "cannot make the recorder's descriptors");
	containers = calloc(1, sizeof(*containers));
	if (!containers) {
		close(fd);
		return kt_no_memory(error);
	}
	containers->provider = (struct kt_name_provider){
		.fd = fd,
		.update = update,
		.put_names = put_names,
		.close = close_containers,
	};
	containers->root = root;
	containers->options = options;
	containers->source = source;
	containers->due_ns = INT64_MAX;
	TAILQ_INIT(&containers->deleted);
	for (size_t i = 0; i < options->rule_count; i++)
		containers->named_rules |= kt_rule_has_names(&options->rules[i]) << i;
	*result = containers;
	*provider = &containers->provider;
	return 0;
}

// SPDX-License-Identifier: MIT
#include "analyze/explain/breakdown.h"

#include <stdlib.h>

#include "analyze/explain/steps.h"
#include "analyze/explain/transfers.h"

#define MIN_ENTRIES 4

static void use_bytes(struct kt_budget *budget, size_t bytes)
{
	budget->free_bytes -= MIN(bytes, budget->free_bytes);
}

static inline uint32_t index_of(const struct kutap_thread *thread)
{
	return thread ? thread->index + 1 : 0;
}

/* What tells entries apart, beside their threads. Calls to one service share an entry. */
static inline uintptr_t object_of(const struct kt_cause_key *key)
{
	if (key->stage >= KUTAP_STAGE_REPLY_UNREAD && key->stage <= KUTAP_STAGE_REPLY)
		return (uintptr_t)key->connection->service;
	/* A futex is named only in its longer sleeps. */
	return (uintptr_t)key->connection ^ (key->futex ? 0 : (uintptr_t)key->resource << 1);
}

static inline uint32_t hash_of(const struct kt_cause_key *key)
{
	uint64_t threads = (uint64_t)index_of(key->thread) << 32 | index_of(key->culprit);

	return kt_mix(threads + key->futex + object_of(key),
		      (uintptr_t)key->name << 8 | key->cause);
}

static inline bool is_same(const struct kt_cause_key *a, const struct kt_cause_key *b)
{
	/*
	 * A minor fault seldom sleeps, so those that do get their own entry. Sleeps on one futex
	 * share an entry, since a later one can show that all were for a lock.
	 */
	int key_flags = KT_SEGMENT_INFERRED | KT_SEGMENT_LISTED | KT_SEGMENT_FROZEN |
			KT_SEGMENT_QUEUED | (a->name ? 0 : KT_SEGMENT_UNFINISHED) |
			(a->name == kt_minor_fault ? KT_SEGMENT_ASLEEP : 0) |
			(a->futex ? 0 : KT_SEGMENT_DELAY);

	return a->cause == b->cause && a->name == b->name && a->futex == b->futex &&
	       a->stage == b->stage && a->detail == b->detail && object_of(a) == object_of(b) &&
	       !((a->flags ^ b->flags) & key_flags) && a->thread->index == b->thread->index &&
	       index_of(a->culprit) == index_of(b->culprit);
}

bool kt_is_same_key(const struct kt_cause_key *a, const struct kt_cause_key *b)
{
	return is_same(a, b);
}

void kt_breakdown_add_other(struct kt_breakdown *breakdown, struct kt_budget *budget, uint8_t cause,
			    bool is_delay, int64_t dur_ns)
{
	if (!breakdown->other_ns) {
		breakdown->other_ns = calloc(KT_CAUSES, sizeof(*breakdown->other_ns));
		use_bytes(budget, KT_CAUSES * sizeof(*breakdown->other_ns));
	}
	if (breakdown->other_ns)
		breakdown->other_ns[cause][is_delay] += dur_ns;
	else
		budget->out_of_memory = true;
}

static void free_detail(struct kt_detail *detail)
{
	if (!detail)
		return;
	kt_breakdown_free(&detail->roots);
	free(detail->hops);
	free(detail);
}

static int by_duration(const void *a, const void *b)
{
	return KT_DESCENDING(((const struct kt_breakdown_entry *)a)->dur_ns,
			     ((const struct kt_breakdown_entry *)b)->dur_ns);
}

/* Evicts half at once: one at a time, new entries would only ever evict each other. */
static void fold_smallest(struct kt_breakdown *breakdown, struct kt_budget *budget)
{
	uint32_t kept = breakdown->count / 2;

	qsort(breakdown->entries, breakdown->count, sizeof(struct kt_breakdown_entry), by_duration);
	for (size_t i = kept; i < breakdown->count; i++) {
		const struct kt_breakdown_entry *entry = &breakdown->entries[i];

		kt_breakdown_add_other(breakdown, budget, entry->key.cause, true, entry->delay_ns);
		kt_breakdown_add_other(breakdown, budget, entry->key.cause, false,
				       entry->dur_ns - entry->delay_ns);
		if (entry->detail)
			budget->free_bytes += sizeof(struct kt_detail) +
					      entry->detail->roots.capacity * KT_ENTRY_BYTES;
		free_detail(entry->detail);
	}
	breakdown->count = kept;
}

/* A hash index follows the entries: twice as many slots, each 0 or an entry's number plus 1. */
static inline uint16_t *slot_of(const struct kt_breakdown *breakdown, size_t position)
{
	return (uint16_t *)(breakdown->entries + breakdown->capacity) +
	       (position & (2 * breakdown->capacity - 1));
}

static void index_entry(struct kt_breakdown *breakdown, size_t number)
{
	size_t position = breakdown->entries[number].hash;

	while (*slot_of(breakdown, position))
		position++;
	*slot_of(breakdown, position) = number + 1;
}

static bool make_room(struct kt_breakdown *breakdown, struct kt_budget *budget)
{
	uint32_t capacity = breakdown->capacity ? breakdown->capacity * 2 : MIN_ENTRIES;

	if (breakdown->capacity && (capacity > budget->max_entries || !budget->free_bytes)) {
		budget->exceeded |= capacity <= KT_MAX_ENTRIES;
		fold_smallest(breakdown, budget);
	} else {
		struct kt_breakdown_entry *entries =
			reallocarray(breakdown->entries, capacity, KT_ENTRY_BYTES);

		if (!entries) {
			budget->out_of_memory = true;
			return false;
		}
		use_bytes(budget, (capacity - breakdown->capacity) * KT_ENTRY_BYTES);
		breakdown->entries = entries;
		breakdown->capacity = capacity;
	}
	memset(slot_of(breakdown, 0), 0, 2 * breakdown->capacity * sizeof(uint16_t));
	for (size_t i = 0; i < breakdown->count; i++)
		index_entry(breakdown, i);
	return true;
}

static inline struct kt_breakdown_entry *
find_entry(struct kt_breakdown *breakdown, struct kt_budget *budget, const struct kt_cause_key *key)
{
	uint32_t hash = hash_of(key);
	struct kt_breakdown_entry *entry;

	for (size_t position = hash; breakdown->count && *slot_of(breakdown, position);
	     position++) {
		entry = &breakdown->entries[*slot_of(breakdown, position) - 1];
		if (entry->hash == hash && is_same(&entry->key, key))
			return entry;
	}
	if (breakdown->count == breakdown->capacity && !make_room(breakdown, budget))
		return NULL;
	entry = &breakdown->entries[breakdown->count];
	*entry = (struct kt_breakdown_entry){
		.key = *key, .hash = hash, .from_ns = INT64_MAX, .to_ns = INT64_MIN
	};
	index_entry(breakdown, breakdown->count++);
	return entry;
}

struct kt_breakdown_entry *kt_breakdown_add(struct kt_breakdown *breakdown,
					    struct kt_budget *budget,
					    const struct kt_cause_key *key, int64_t start_ns,
					    int64_t end_ns)
{
	struct kt_breakdown_entry *entry;
	int64_t dur_ns;

	if (unlikely(budget->from_ns)) {
		if (end_ns <= budget->from_ns)
			return NULL;
		start_ns = MAX(start_ns, budget->from_ns);
	}
	if (unlikely(budget->steps))
		kt_steps_log(budget, key, start_ns, end_ns);
	entry = find_entry(breakdown, budget, key);
	if (!entry)
		return NULL;
	dur_ns = end_ns - start_ns;
	if (!entry->count || entry->key.began_ns != key->began_ns) {
		entry->count += entry->count < UINT32_MAX;
		entry->latest_ns = 0;
	}
	entry->dur_ns += dur_ns;
	entry->from_ns = MIN(entry->from_ns, start_ns);
	entry->to_ns = MAX(entry->to_ns, end_ns);
	entry->delay_ns += key->flags & KT_SEGMENT_DELAY ? dur_ns : 0;
	entry->latest_ns += dur_ns;
	if (entry->latest_ns > entry->longest_ns) {
		if (entry->latest_ns - dur_ns < entry->longest_ns || !entry->longest_ns)
			entry->longest_start_ns = key->began_ns;
		entry->longest_ns = entry->latest_ns;
	}
	/* Boyer-Moore majority vote, weighted by time, which needs no list of the calls. */
	entry->call_lead_ns += key->call_name == entry->key.call_name ? dur_ns : -dur_ns;
	if (entry->call_lead_ns < 0) {
		entry->call_lead_ns = -entry->call_lead_ns;
		entry->key.call_name = key->call_name;
	}
	if (entry->key.cpu != key->cpu)
		entry->key.cpu = KT_SEGMENT_NO_CPU;
	entry->key.flags |= key->flags;
	entry->key.began_ns = key->began_ns;
	entry->key.thread = key->thread;
	entry->key.culprit = key->culprit;
	entry->key.resource = key->resource ?: entry->key.resource;
	return entry;
}

void *kt_budget_alloc(struct kt_budget *budget, size_t bytes)
{
	void *block;

	if (!budget->free_bytes || budget->max_entries <= MIN_ENTRIES) {
		budget->exceeded = true;
		return NULL;
	}
	block = calloc(1, bytes);
	budget->out_of_memory |= !block;
	use_bytes(budget, bytes);
	return block;
}

struct kt_detail *kt_entry_detail(struct kt_breakdown_entry *entry, struct kt_budget *budget)
{
	if (entry && !entry->detail)
		entry->detail = kt_budget_alloc(budget, sizeof(struct kt_detail));
	return entry ? entry->detail : NULL;
}

size_t kt_breakdown_bytes(const struct kt_breakdown *breakdown)
{
	size_t bytes = breakdown->capacity * KT_ENTRY_BYTES +
		       (breakdown->other_ns ? KT_CAUSES * sizeof(*breakdown->other_ns) : 0);

	for (size_t i = 0; i < breakdown->count; i++) {
		const struct kt_detail *detail = breakdown->entries[i].detail;

		if (detail)
			bytes += sizeof(*detail) + kt_breakdown_bytes(&detail->roots) +
				 (detail->hops ? KT_MAX_HOPS * sizeof(*detail->hops) : 0);
	}
	return bytes;
}

void kt_breakdown_free(struct kt_breakdown *breakdown)
{
	for (size_t i = 0; i < breakdown->count; i++)
		free_detail(breakdown->entries[i].detail);
	free(breakdown->entries);
	free(breakdown->other_ns);
	*breakdown = (struct kt_breakdown){ 0 };
}

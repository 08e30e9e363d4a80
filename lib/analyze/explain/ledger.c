// SPDX-License-Identifier: MIT
#include "analyze/explain/ledger.h"

#include <stdlib.h>

#define MIN_ENTRIES 4

static void use_bytes(struct kt_allowance *allowance, size_t bytes)
{
	allowance->spare_bytes -= MIN(bytes, allowance->spare_bytes);
}

static inline uint32_t index_of(const struct kutap_thread *thread)
{
	return thread ? thread->index + 1 : 0;
}

static inline uint32_t hash_of(const struct kt_claim *claim)
{
	uint64_t threads = (uint64_t)index_of(claim->thread) << 32 | index_of(claim->culprit);

	return kt_mix(threads + claim->futex, (uintptr_t)claim->name << 8 | claim->cause);
}

static inline bool is_same(const struct kt_claim *a, const struct kt_claim *b)
{
	/*
	 * A minor fault seldom sleeps, so one that does is worth telling from the many others. Sleeps
	 * on one futex stay together, since a later one can show that all were for a lock.
	 */
	int key_flags = KT_SEGMENT_INFERRED | KT_SEGMENT_LISTED | KT_SEGMENT_FROZEN |
			(a->name ? 0 : KT_SEGMENT_UNFINISHED) |
			(a->name == kt_minor_fault ? KT_SEGMENT_ASLEEP : 0) |
			(a->futex ? 0 : KT_SEGMENT_DELAY);

	return a->cause == b->cause && a->name == b->name && a->futex == b->futex &&
	       !((a->flags ^ b->flags) & key_flags) && a->thread->index == b->thread->index &&
	       index_of(a->culprit) == index_of(b->culprit);
}

void kt_ledger_add_rest(struct kt_ledger *ledger, struct kt_allowance *allowance, uint8_t cause,
			bool is_delay, int64_t dur_ns)
{
	if (!ledger->rest_ns) {
		ledger->rest_ns = calloc(KT_CAUSES, sizeof(*ledger->rest_ns));
		use_bytes(allowance, KT_CAUSES * sizeof(*ledger->rest_ns));
	}
	if (ledger->rest_ns)
		ledger->rest_ns[cause][is_delay] += dur_ns;
	else
		allowance->out_of_memory = true;
}

/* Roots have no roots of their own. */
static void free_detail(struct kt_detail *detail)
{
	if (!detail)
		return;
	for (size_t i = 0; i < detail->roots.count; i++)
		free(detail->roots.entries[i].detail);
	free(detail->roots.entries);
	free(detail->roots.rest_ns);
	free(detail);
}

static int by_duration(const void *a, const void *b)
{
	return KT_DESCENDING(((const struct kt_entry *)a)->dur_ns,
			     ((const struct kt_entry *)b)->dur_ns);
}

/* Half go at once. Were it one at a time, newcomers would only ever push out each other. */
static void fold_smallest(struct kt_ledger *ledger, struct kt_allowance *allowance)
{
	uint32_t kept = ledger->count / 2;

	qsort(ledger->entries, ledger->count, sizeof(struct kt_entry), by_duration);
	for (size_t i = kept; i < ledger->count; i++) {
		const struct kt_entry *entry = &ledger->entries[i];

		kt_ledger_add_rest(ledger, allowance, entry->claim.cause, true, entry->delay_ns);
		kt_ledger_add_rest(ledger, allowance, entry->claim.cause, false,
				   entry->dur_ns - entry->delay_ns);
		if (entry->detail)
			allowance->spare_bytes += sizeof(struct kt_detail) +
						  entry->detail->roots.capacity * KT_ENTRY_BYTES;
		free_detail(entry->detail);
	}
	ledger->count = kept;
}

/* After the entries lies their index: twice as many slots, each 0 or an entry's number plus 1. */
static inline uint16_t *slot_of(const struct kt_ledger *ledger, size_t position)
{
	return (uint16_t *)(ledger->entries + ledger->capacity) +
	       (position & (2 * ledger->capacity - 1));
}

static void index_entry(struct kt_ledger *ledger, size_t number)
{
	size_t position = ledger->entries[number].hash;

	while (*slot_of(ledger, position))
		position++;
	*slot_of(ledger, position) = number + 1;
}

static bool make_room(struct kt_ledger *ledger, struct kt_allowance *allowance)
{
	uint32_t capacity = ledger->capacity ? ledger->capacity * 2 : MIN_ENTRIES;

	if (ledger->capacity && (capacity > allowance->max_entries || !allowance->spare_bytes)) {
		allowance->fell_short |= capacity <= KT_MAX_ENTRIES;
		fold_smallest(ledger, allowance);
	} else {
		struct kt_entry *entries = reallocarray(ledger->entries, capacity, KT_ENTRY_BYTES);

		if (!entries) {
			allowance->out_of_memory = true;
			return false;
		}
		use_bytes(allowance, (capacity - ledger->capacity) * KT_ENTRY_BYTES);
		ledger->entries = entries;
		ledger->capacity = capacity;
	}
	memset(slot_of(ledger, 0), 0, 2 * ledger->capacity * sizeof(uint16_t));
	for (size_t i = 0; i < ledger->count; i++)
		index_entry(ledger, i);
	return true;
}

static inline struct kt_entry *find_entry(struct kt_ledger *ledger, struct kt_allowance *allowance,
					  const struct kt_claim *claim)
{
	uint32_t hash = hash_of(claim);
	struct kt_entry *entry;

	for (size_t position = hash; ledger->count && *slot_of(ledger, position); position++) {
		entry = &ledger->entries[*slot_of(ledger, position) - 1];
		if (entry->hash == hash && is_same(&entry->claim, claim))
			return entry;
	}
	if (ledger->count == ledger->capacity && !make_room(ledger, allowance))
		return NULL;
	entry = &ledger->entries[ledger->count];
	*entry = (struct kt_entry){ .claim = *claim, .hash = hash };
	index_entry(ledger, ledger->count++);
	return entry;
}

struct kt_entry *kt_ledger_add(struct kt_ledger *ledger, struct kt_allowance *allowance,
			       const struct kt_claim *claim, int64_t start_ns, int64_t end_ns)
{
	struct kt_entry *entry = find_entry(ledger, allowance, claim);
	int64_t dur_ns = end_ns - start_ns;

	if (!entry)
		return NULL;
	if (!entry->count || entry->claim.began_ns != claim->began_ns) {
		entry->count += entry->count < UINT32_MAX;
		entry->latest_ns = 0;
	}
	entry->dur_ns += dur_ns;
	entry->delay_ns += claim->flags & KT_SEGMENT_DELAY ? dur_ns : 0;
	entry->latest_ns += dur_ns;
	if (entry->latest_ns > entry->longest_ns) {
		if (entry->latest_ns - dur_ns < entry->longest_ns || !entry->longest_ns)
			entry->longest_start_ns = claim->began_ns;
		entry->longest_ns = entry->latest_ns;
	}
	/* A majority vote, which needs no list of the calls. */
	entry->call_lead_ns += claim->call_name == entry->claim.call_name ? dur_ns : -dur_ns;
	if (entry->call_lead_ns < 0) {
		entry->call_lead_ns = -entry->call_lead_ns;
		entry->claim.call_name = claim->call_name;
	}
	if (entry->claim.cpu != claim->cpu)
		entry->claim.cpu = KT_SEGMENT_NO_CPU;
	entry->claim.flags |= claim->flags;
	entry->claim.began_ns = claim->began_ns;
	entry->claim.thread = claim->thread;
	entry->claim.culprit = claim->culprit;
	return entry;
}

struct kt_detail *kt_entry_detail(struct kt_entry *entry, struct kt_allowance *allowance)
{
	if (!entry || entry->detail)
		return entry ? entry->detail : NULL;
	if (!allowance->spare_bytes || allowance->max_entries <= MIN_ENTRIES) {
		allowance->fell_short = true;
		return NULL;
	}
	entry->detail = calloc(1, sizeof(struct kt_detail));
	allowance->out_of_memory |= !entry->detail;
	use_bytes(allowance, sizeof(struct kt_detail));
	return entry->detail;
}

void kt_ledger_free(struct kt_ledger *ledger)
{
	for (size_t i = 0; i < ledger->count; i++)
		free_detail(ledger->entries[i].detail);
	free(ledger->entries);
	free(ledger->rest_ns);
	*ledger = (struct kt_ledger){ 0 };
}

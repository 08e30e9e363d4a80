// SPDX-License-Identifier: MIT
/* The module's ring writer and the library's reader, racing each other natively. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "format/entries.h"
#include "reading.h"
#include "record/source.h"
#include "ring.h"

#define CALLS 3000000
#define CALL_EVENT (KUTAP_ENTRY_SYSCALL + 110)
#define MANY_RINGS 512

struct pair {
	struct kt_source source;
	struct kutap_ring writer;
	struct kutap_ring_status status;
	struct kt_rings rings;
	u64 now;
	bool is_written;
	uint64_t words[KT_FRAGMENT_WORDS];

	/* What the reader has made of it. */
	uint64_t ticks;
	uint64_t events;
	uint64_t lost;
	uint64_t call; /* the number of the last one */
	uint64_t gaps;
	bool follows; /* nothing has been lost since that call */
	bool is_open;
};

static void release(struct kt_source *source, const struct kt_ring *ring, uint64_t sequence)
{
	kutap_ring_release(&((struct pair *)source)->writer, sequence);
}

static const struct kt_source_operations operations = { .release = release };

static struct pair *pair_open(uint32_t blocks, bool overwrites, uint32_t cpu,
			      struct kt_rings *rings)
{
	struct pair *pair = calloc(1, sizeof(*pair));
	struct kutap_block *memory = calloc(blocks, sizeof(*memory));
	struct kt_ring ring = { &pair->source,
				memory,
				&pair->status,
				blocks,
				cpu,
				.stream = KT_STREAM_ENTRIES,
				.waits_for_release = !overwrites };

	pair->source.operations = &operations;
	kutap_ring_init(&pair->writer, memory, blocks, &pair->status, cpu, overwrites);
	assert_int_equal(kutap_ring_start(&pair->writer, 0), KUTAP_RESERVE_NEEDS_STATE);
	assert_int_equal(kt_rings_add(rings ?: &pair->rings, &ring, NULL), 0);
	return pair;
}

static void pair_close(struct pair *pair)
{
	free(pair->writer.blocks);
	free(pair->rings.all);
	free(pair);
}

/* A call's time, argument and result all follow from its number, so that any tearing shows. */
static uint64_t start_of(uint64_t call)
{
	return call * 1000 + (call / 50000 << 24);
}

static uint64_t length_of(uint64_t call)
{
	return call % 7 ? 1 + call % 200 : 600;
}

static uint64_t call_at(uint64_t ticks)
{
	const uint64_t lap = start_of(50000);

	return ticks / lap * 50000 + ticks % lap / 1000;
}

static bool has_room(struct kutap_ring *ring, u64 now)
{
	return kutap_ring_ready(ring, now) ||
	       kutap_ring_reserve_slow(ring, now, KUTAP_CLASS_SYSCALL) != KUTAP_RESERVE_FAILED;
}

static void write_call(struct pair *pair, uint64_t call)
{
	pair->now = start_of(call);
	if (has_room(&pair->writer, pair->now))
		kutap_ring_put_call(&pair->writer, pair->now, KUTAP_LEVEL_SYSCALL,
				    KUTAP_ENTRY(CALL_EVENT, (uint16_t)call));
}

static void write_return(struct pair *pair, uint64_t call)
{
	pair->now = start_of(call) + length_of(call);
	if (kutap_ring_may_merge(&pair->writer, pair->now, KUTAP_LEVEL_SYSCALL))
		kutap_ring_merge(&pair->writer, pair->now, KUTAP_LEVEL_SYSCALL, call % 100);
	else if (has_room(&pair->writer, pair->now))
		kutap_ring_put(&pair->writer, pair->now,
			       KUTAP_ENTRY(CALL_EVENT + KUTAP_ENTRY_RETURN, call % 100), 1);
}

static void write_calls(struct pair *pair, uint64_t first, uint64_t count)
{
	for (uint64_t call = first; call < first + count; call++) {
		write_call(pair, call);
		write_return(pair, call);
	}
}

static void *run_writer(void *context)
{
	struct pair *pair = context;

	for (uint64_t call = 1; call <= CALLS; call++) {
		write_call(pair, call);
		/* With one CPU to share, this is what lets the reader in between the two halves. */
		if (call % 65521 == 0)
			sched_yield();
		write_return(pair, call);
	}
	kutap_ring_stop(&pair->writer, pair->now);
	__atomic_store_n(&pair->is_written, true, __ATOMIC_RELEASE);
	return NULL;
}

static void check_return(struct pair *pair, uint64_t ticks, int32_t result)
{
	uint64_t call = call_at(ticks);

	assert_int_equal(ticks, start_of(call) + length_of(call));
	assert_int_equal(result, call % 100);
	assert_true(!pair->follows || (pair->is_open && call == pair->call));
	pair->call = call;
	pair->follows = true;
	pair->is_open = false;
	pair->events++;
}

static void check_call(struct pair *pair, uint64_t word)
{
	uint64_t call = call_at(pair->ticks);
	uint8_t delta = word >> 24;

	assert_int_equal(pair->ticks, start_of(call));
	assert_int_equal((uint16_t)word, (uint16_t)call);
	assert_true(call > pair->call);
	assert_true(!pair->follows || (!pair->is_open && call == pair->call + 1));
	pair->call = call;
	pair->follows = pair->is_open = true;
	pair->events++;
	if (delta)
		check_return(pair, pair->ticks + delta, kutap_merged_result(word >> 16));
}

static int check_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			  void *context, struct kutap_error *error)
{
	struct pair *pair = (struct pair *)ring->source;
	const uint64_t *word = fragment->data, *end = word + fragment->bytes / 8;

	pair->gaps += after_gap;
	pair->follows &= !after_gap;
	assert_false(after_gap && fragment->continues);
	if (!fragment->continues)
		pair->ticks = fragment->ticks;
	for (; word < end; word += kt_entry_words(kt_entry_event(*word))) {
		uint32_t event = kt_entry_event(*word);

		pair->ticks = kt_entry_ticks(pair->ticks, *word);
		if (event == CALL_EVENT)
			check_call(pair, *word);
		else if (event == CALL_EVENT + KUTAP_ENTRY_RETURN)
			check_return(pair, pair->ticks, *word);
		else if (event == KUTAP_ENTRY_GAP)
			pair->follows = false;
		else if (event < 0x200)
			pair->lost += word[1 + KUTAP_CLASS_SYSCALL];
		else
			assert_true(event == KUTAP_ENTRY_TIME || event == KUTAP_ENTRY_STOP);
	}
	return 0;
}

static void drain(struct pair *pair)
{
	assert_int_equal(kt_rings_drain(&pair->rings, pair->words, check_fragment, NULL, NULL), 0);
}

static struct pair *race(uint32_t blocks, bool overwrites)
{
	struct pair *pair = pair_open(blocks, overwrites, 0, NULL);
	pthread_t writer;

	assert_int_equal(pthread_create(&writer, NULL, run_writer, pair), 0);
	while (!__atomic_load_n(&pair->is_written, __ATOMIC_ACQUIRE))
		drain(pair);
	pthread_join(writer, NULL);
	drain(pair);
	return pair;
}

static void a_roomy_ring_loses_nothing(void **state)
{
	struct pair *pair = race(512, false);

	assert_int_equal(pair->events, 2 * CALLS);
	assert_int_equal(pair->rings.all->position.events, 2 * CALLS);
	assert_int_equal(kt_ring_events(pair->rings.all), 2 * CALLS);
	pair_close(pair);
}

static void a_tiny_ring_counts_what_it_drops(void **state)
{
	struct pair *pair = race(2, false);

	assert_int_equal(pair->events + pair->lost, 2 * CALLS);
	assert_int_equal(kt_ring_lost_events(pair->rings.all), pair->lost);
	assert_int_equal(pair->gaps, 0);
	pair_close(pair);
}

static void an_overwriting_ring_gives_no_torn_block(void **state)
{
	struct pair *pair = race(2, true);

	assert_int_equal(pair->call, CALLS);
	assert_int_equal(pair->lost, 0);
	assert_true(pair->gaps || pair->events == 2 * (uint64_t)CALLS);
	pair_close(pair);
}

static void a_return_merged_after_its_call_was_taken_is_not_lost(void **state)
{
	struct pair *pair = pair_open(2, false, 0, NULL);

	write_call(pair, 1);
	drain(pair);
	assert_true(pair->is_open);
	write_return(pair, 1);
	assert_int_equal(KUTAP_COMMIT_WORDS(pair->writer.commit), 1);
	drain(pair);
	assert_int_equal(pair->events, 2);
	pair_close(pair);
}

static void a_full_ring_survives_any_number_of_restarts(void **state)
{
	struct pair *pair = pair_open(2, false, 0, NULL);

	write_calls(pair, 1, 20000);
	for (uint64_t call = 20001; call <= 21000; call++) {
		kutap_ring_stop(&pair->writer, pair->now);
		kutap_ring_start(&pair->writer, pair->now);
		write_calls(pair, call, 1);
	}
	drain(pair);
	write_calls(pair, 21001, 1);
	drain(pair);
	assert_int_equal(pair->events + pair->lost, 2 * 21001);
	pair_close(pair);
}

static void held_blocks_stay_while_the_writer_runs(void **state)
{
	struct pair *pair = pair_open(4, true, 0, NULL);
	const struct kt_ring *ring = pair->rings.all;
	struct kt_block_info info;
	pthread_t writer;

	assert_int_equal(pthread_create(&writer, NULL, run_writer, pair), 0);
	while (!__atomic_load_n(&pair->is_written, __ATOMIC_ACQUIRE)) {
		uint64_t head = kt_ring_head(ring), first = kt_ring_oldest(ring, head);

		kutap_ring_hold(&pair->writer, first);
		first = kt_ring_oldest(ring, kt_ring_head(ring) + 1);
		for (; first <= head; first++) {
			assert_true(kt_ring_describe(ring, first, head, &info));
			assert_true(kt_ring_copy(ring, &info, pair->words));
		}
		kutap_ring_hold(&pair->writer, 0);
	}
	pthread_join(writer, NULL);
	assert_int_equal(kt_ring_events(ring) + kt_ring_lost_events(ring), 2 * CALLS);
	pair_close(pair);
}

static void a_held_ring_loses_new_events_until_the_hold_moves(void **state)
{
	struct pair *pair = pair_open(4, true, 0, NULL);

	kutap_ring_hold(&pair->writer, 3);
	write_calls(pair, 1, 100000);
	assert_int_equal(kt_ring_head(pair->rings.all), 6);
	kutap_ring_hold(&pair->writer, 4);
	write_calls(pair, 100001, 100000);
	assert_int_equal(kt_ring_head(pair->rings.all), 7);
	assert_int_equal(kt_ring_events(pair->rings.all) + kt_ring_lost_events(pair->rings.all),
			 2 * 200000);
	pair_close(pair);
}

struct turns {
	size_t fragments;
	size_t last_quiet_turn;
};

static int count_turn(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
		      void *context, struct kutap_error *error)
{
	struct turns *turns = context;

	turns->fragments++;
	if (ring->cpu)
		turns->last_quiet_turn = turns->fragments;
	/* The hot ring fills as fast as it is drained. */
	else
		write_calls((struct pair *)ring->source, 1000000 + turns->fragments * 10000, 10000);
	return 0;
}

static void a_hot_ring_starves_none_of_512(void **state)
{
	static struct pair *pairs[MANY_RINGS];
	struct kt_rings rings = { 0 };
	struct turns turns = { 0 };

	for (uint32_t cpu = 0; cpu < MANY_RINGS; cpu++) {
		pairs[cpu] = pair_open(cpu ? 2 : 32, false, cpu, &rings);
		write_calls(pairs[cpu], 1, cpu ? 10 : 100000);
	}
	assert_int_equal(kt_rings_drain(&rings, pairs[0]->words, count_turn, &turns, NULL), 0);
	assert_int_equal(turns.last_quiet_turn, MANY_RINGS);
	assert_in_range(turns.fragments, MANY_RINGS, MANY_RINGS + 32);
	for (uint32_t cpu = 0; cpu < MANY_RINGS; cpu++)
		pair_close(pairs[cpu]);
	free(rings.all);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_roomy_ring_loses_nothing),
		cmocka_unit_test(a_tiny_ring_counts_what_it_drops),
		cmocka_unit_test(an_overwriting_ring_gives_no_torn_block),
		cmocka_unit_test(a_return_merged_after_its_call_was_taken_is_not_lost),
		cmocka_unit_test(a_full_ring_survives_any_number_of_restarts),
		cmocka_unit_test(held_blocks_stay_while_the_writer_runs),
		cmocka_unit_test(a_held_ring_loses_new_events_until_the_hold_moves),
		cmocka_unit_test(a_hot_ring_starves_none_of_512),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

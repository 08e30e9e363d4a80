/* SPDX-License-Identifier: MIT */
/* The history of mappings against a simulated machine: right or silent, and never wrong. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "reading.h"
#include "record/symbols/mappings.h"
#include "workload.h"

#define PIDS 8
#define PAGES 12
#define PAGE_BYTES 4096
#define QUERIES_BACK 3000

/* Each page holds its file's inode and its offset in pages, or 0. */
struct machine {
	bool lives[PIDS];
	uint32_t inodes[PIDS][PAGES];
	uint32_t offsets[PIDS][PAGES];
};

struct run {
	struct kt_mappings mappings;
	struct machine past[QUERIES_BACK];
	struct machine now;
	uint64_t seed;
	int64_t time_ns;
	bool is_losing;
};

static uint32_t below(struct run *run, uint32_t limit)
{
	return next_random(&run->seed) % limit;
}

static void report(struct run *run, uint32_t pid, struct kt_change change)
{
	change.time_ns = run->time_ns;
	if (!run->is_losing)
		kt_mappings_add(&run->mappings, pid, &change);
	else if (change.type == KT_CHANGE_MAP)
		kt_file_put(&run->mappings.layouts, change.mapping.file);
}

static void map(struct run *run, uint32_t pid)
{
	uint64_t first = below(run, PAGES), end = first + 1 + below(run, PAGES - first);
	uint32_t inode = 1 + below(run, 50);
	uint64_t offset = below(run, 9);

	for (uint64_t page = first; page < end; page++) {
		run->now.inodes[pid][page] = inode;
		run->now.offsets[pid][page] = offset + page - first;
	}
	report(run, pid,
	       (struct kt_change){
		       KT_CHANGE_MAP,
		       .mapping = { first * PAGE_BYTES, end * PAGE_BYTES, offset * PAGE_BYTES, 0,
				    kt_file_get(&run->mappings.layouts, 0, inode, 0, "/a b") } });
}

static void list(struct run *run, uint32_t pid)
{
	char text[PAGES * 80 + 80] = "100000-101000 rw-p 0 00:00 0 [stack]\n";
	struct kt_change change = { KT_CHANGE_LISTING, .time_ns = run->time_ns };

	for (uint32_t page = 0; page < PAGES; page++)
		if (run->now.inodes[pid][page])
			sprintf(strchr(text, '\0'), "%x-%x r-xp %x 00:00 %u    /a b (deleted)\n",
				page * PAGE_BYTES, (page + 1) * PAGE_BYTES,
				run->now.offsets[pid][page] * PAGE_BYTES,
				run->now.inodes[pid][page]);
	change.listing.layout = kt_layout_parse(&run->mappings.layouts, text, run->time_ns);
	change.listing.until_ns = run->time_ns;
	kt_mappings_add(&run->mappings, pid, &change);
}

static void step(struct run *run)
{
	uint32_t pid = below(run, PIDS), other = below(run, PIDS), choice = below(run, 100);
	struct machine *now = &run->now;

	if (!now->lives[pid] && now->lives[other]) {
		now->lives[pid] = true;
		memcpy(now->inodes[pid], now->inodes[other], sizeof(now->inodes[pid]));
		memcpy(now->offsets[pid], now->offsets[other], sizeof(now->offsets[pid]));
		report(run, pid, (struct kt_change){ KT_CHANGE_FORK, other });
	} else if (!now->lives[pid]) {
		return;
	} else if (choice < 10 && pid) {
		now->lives[pid] = false;
		if (!run->is_losing)
			kt_mappings_exit(&run->mappings, pid, run->time_ns);
	} else if (choice < 20 && pid) {
		memset(now->inodes[pid], 0, sizeof(now->inodes[pid]));
		report(run, pid, (struct kt_change){ KT_CHANGE_EXEC });
	} else if (choice < 23) {
		list(run, pid);
	} else {
		map(run, pid);
	}
}

/* Returns whether the layout was whole. */
static bool check(struct run *run, uint32_t pid, int64_t time_ns)
{
	const struct machine *then = &run->past[time_ns % QUERIES_BACK];
	struct kt_layout *layout = kt_mappings_at(&run->mappings, pid, time_ns);
	bool is_whole = layout && layout->is_whole;

	for (uint64_t page = 0; layout && page < PAGES; page++) {
		const struct kt_mapping *found = kt_layout_find(layout, page * PAGE_BYTES + 5);

		if (!found)
			continue;
		assert_string_equal(found->file->path, "/a b");
		assert_int_equal(found->file->inode, then->inodes[pid][page]);
		assert_int_equal((found->offset - found->start) / PAGE_BYTES % 1024,
				 (then->offsets[pid][page] - page) % 1024);
	}
	kt_layout_put(&run->mappings.layouts, layout);
	return is_whole;
}

/* Returns the percentage of layouts that were whole. */
static unsigned int simulate(uint64_t seed, bool loses, int64_t steps)
{
	struct run *run = calloc(1, sizeof(*run));
	unsigned int asked = 0, whole = 0;
	int64_t lost_ns = 0;

	run->seed = seed;
	run->now.lives[0] = true;
	run->now.inodes[0][3] = 77;
	for (run->time_ns = 1; run->time_ns < steps; run->time_ns++) {
		int64_t time_ns = run->time_ns - below(run, MIN(run->time_ns, QUERIES_BACK));
		uint32_t pid = below(run, PIDS);

		if (loses && !run->is_losing && !below(run, 500)) {
			run->is_losing = true;
			lost_ns = run->time_ns;
		} else if (run->is_losing && !below(run, 20)) {
			run->is_losing = false;
			kt_mappings_lose(&run->mappings, lost_ns, run->time_ns);
		}
		step(run);
		run->past[run->time_ns % QUERIES_BACK] = run->now;
		if (run->is_losing)
			continue;
		kt_mappings_trim(&run->mappings, run->time_ns);
		if (run->past[time_ns % QUERIES_BACK].lives[pid]) {
			asked++;
			whole += check(run, pid, time_ns);
		}
	}
	kt_mappings_free(&run->mappings);
	assert_int_equal(run->mappings.layouts.mapping_count, 0);
	free(run);
	return asked ? whole * 100 / asked : 0;
}

static void without_losses_nearly_all_is_known(void **state)
{
	assert_in_range(simulate(1, false, 80000), 97, 100);
}

static void nothing_is_carried_across_a_loss(void **state)
{
	for (uint64_t seed = 2; seed < 5; seed++)
		assert_in_range(simulate(seed, true, 20000), 50, 99);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_losses_nearly_all_is_known),
		cmocka_unit_test(nothing_is_carried_across_a_loss),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/*
 * Captures what the rings hold, without touching the disk. The oldest blocks are copied, as many as
 * spare memory allows, so that writers can go on. The rest are held (KUTAP_IOC_HOLD) in place.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/worker.h"
#include "record/system.h"
#include "record/snapshot.h"

/* Copies take a quarter of the spare memory at most, since its other users may be growing. */
#define SPARE_SHARE 4
/* Memory for the file writer, zstd's state and a few dirty pages. */
#define WRITING_BYTES (UINT64_C(2) << 20)
/* The capture is retried if a writer laps a whole ring during the copy. */
#define ATTEMPTS 3
#define COPIER_STACK_BYTES (128 << 10)

void kt_snapshot_hold(struct kutap_snapshot *snapshot, struct kt_snapshot_ring *ring,
		      uint64_t sequence)
{
	struct kutap_recorder *recorder = snapshot->recorder;
	size_t index = ring - snapshot->rings;
	uint64_t lost_events = kt_ring_lost_events(&ring->ring), oldest = sequence;

	if (sequence == ring->held)
		return;
	if (ring->held)
		snapshot->result.lost_events += lost_events - ring->lost_events;
	ring->lost_events = lost_events;

	pthread_mutex_lock(&recorder->snapshots_lock);
	ring->held = sequence;
	for (const struct kutap_snapshot *other = recorder->snapshots; other; other = other->next) {
		uint64_t held = index < other->ring_count ? other->rings[index].held : 0;

		if (held && (!oldest || held < oldest))
			oldest = held;
	}
	ring->ring.hold(&ring->ring, oldest);
	pthread_mutex_unlock(&recorder->snapshots_lock);
}

bool kt_snapshot_fragment(struct kutap_snapshot *snapshot, const struct kt_snapshot_block *block,
			  struct kt_fragment *fragment)
{
	const struct kt_ring *ring = &block->ring->ring;

	*fragment = (struct kt_fragment){
		.cpu = ring->cpu,
		.stream = ring->stream,
		.ticks = block->info.start_ticks,
		.data = block->copy ?: snapshot->words,
		.bytes = block->info.bytes,
	};
	return block->copy || kt_ring_copy(ring, &block->info, snapshot->words);
}

void kt_snapshot_free_copy(struct kt_snapshot_block *block)
{
	if (block->copy)
		madvise(block->copy, KUTAP_BLOCK_BYTES, MADV_DONTNEED);
	block->copy = NULL;
}

struct window {
	uint64_t from_ticks;
	uint64_t to_ticks;
};

/* As the radius grows, the window covers the stall from its end, then both sides of it. */
static struct window window_of(const struct kutap_snapshot *snapshot, uint64_t radius_ticks)
{
	uint64_t end = snapshot->stall_end_ticks, length = end - snapshot->stall_start_ticks;

	return (struct window){ end - MIN(end, radius_ticks),
				end + radius_ticks - MIN(radius_ticks, length) };
}

static bool is_in(const struct kt_snapshot_block *block, struct window window)
{
	return block->info.end_ticks >= window.from_ticks &&
	       block->info.start_ticks <= window.to_ticks;
}

static uint64_t cost_of(const struct kutap_snapshot *snapshot, struct window window)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < snapshot->block_count; i++)
		if (is_in(&snapshot->blocks[i], window))
			bytes += snapshot->blocks[i].cost_bytes;
	return bytes;
}

bool kt_snapshot_cut(struct kutap_snapshot *snapshot, uint64_t most_bytes)
{
	uint64_t radius_ticks = 0;
	struct window window;
	size_t kept = 0;

	if (cost_of(snapshot, window_of(snapshot, 0)) > most_bytes)
		return false;
	for (uint64_t bit = UINT64_C(1) << 62; bit; bit >>= 1)
		if (cost_of(snapshot, window_of(snapshot, radius_ticks | bit)) <= most_bytes)
			radius_ticks |= bit;
	window = window_of(snapshot, radius_ticks);
	for (size_t i = 0; i < snapshot->block_count; i++) {
		struct kt_snapshot_block *block = &snapshot->blocks[i];

		if (is_in(block, window)) {
			snapshot->blocks[kept++] = *block;
			continue;
		}
		if (block->info.start_ticks > window.to_ticks)
			snapshot->cut_ticks = MIN(snapshot->cut_ticks, window.to_ticks);
		snapshot->result.left_out_bytes += block->info.bytes;
		kt_snapshot_free_copy(block);
	}
	snapshot->block_count = kept;
	return true;
}

/* Drops a ring's blocks up to `sequence`: they, or a block after them, were overwritten. */
static void mark_overwritten(struct kutap_snapshot *snapshot, struct kt_snapshot_ring *ring,
			     uint64_t sequence)
{
	sequence = MIN(sequence, ring->head);
	if (sequence < ring->first)
		return;
	snapshot->result.overwritten_bytes += (sequence + 1 - ring->first) * KUTAP_BLOCK_BYTES;
	ring->first = sequence + 1;
}

static void drop_lost_blocks(struct kutap_snapshot *snapshot)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->block_count; i++)
		if (snapshot->blocks[i].info.sequence >= snapshot->blocks[i].ring->first)
			snapshot->blocks[kept++] = snapshot->blocks[i];
	snapshot->block_count = kept;
}

/* A block from each ring in turn, oldest first, which is the order that outruns the writers. */
static int list_blocks(struct kutap_snapshot *snapshot, struct kutap_error *error)
{
	struct kt_snapshot_ring *end = snapshot->rings + snapshot->ring_count;
	size_t count = 0, longest = 0, listed = 0;

	for (struct kt_snapshot_ring *ring = snapshot->rings; ring < end; ring++) {
		ring->head = kt_ring_head(&ring->ring);
		ring->first = kt_ring_oldest(&ring->ring, ring->head);
		ring->first_uncopied = ring->head + 1;
		count += ring->head + 1 - ring->first;
		longest = MAX(longest, ring->head + 1 - ring->first);
	}
	snapshot->blocks = calloc(count + 1, sizeof(*snapshot->blocks));
	if (!snapshot->blocks)
		return kt_no_memory(error);
	for (size_t age = longest; age--;) {
		for (struct kt_snapshot_ring *ring = snapshot->rings; ring < end; ring++) {
			struct kt_snapshot_block block = { .ring = ring,
							   .cost_bytes = KUTAP_BLOCK_BYTES };

			if (ring->first + age > ring->head)
				continue;
			if (!kt_ring_describe(&ring->ring, ring->head - age, ring->head,
					      &block.info))
				mark_overwritten(snapshot, ring, ring->head - age);
			else if (block.info.bytes)
				snapshot->blocks[listed++] = block;
		}
	}
	snapshot->block_count = listed;
	drop_lost_blocks(snapshot);
	return 0;
}

/* All open snapshots share one budget. */
static uint64_t copy_budget_bytes(const struct kutap_snapshot *snapshot, uint64_t spare_bytes)
{
	struct kutap_recorder *recorder = snapshot->recorder;
	uint64_t taken_bytes = 0, bytes = spare_bytes - MIN(spare_bytes, snapshot->reserved_bytes);

	pthread_mutex_lock(&recorder->snapshots_lock);
	for (const struct kutap_snapshot *other = recorder->snapshots; other; other = other->next)
		taken_bytes += other->copies_bytes;
	pthread_mutex_unlock(&recorder->snapshots_lock);
	bytes = bytes / SPARE_SHARE + taken_bytes / SPARE_SHARE;
	return bytes - MIN(bytes, taken_bytes);
}

/* Returns how many blocks can be copied. Not from the heap, which might keep the memory. */
static size_t map_copies(struct kutap_snapshot *snapshot, uint64_t spare_bytes)
{
	uint64_t bytes = copy_budget_bytes(snapshot, spare_bytes);

	for (size_t count = MIN(snapshot->block_count, bytes / KUTAP_BLOCK_BYTES); count;
	     count /= 2) {
		snapshot->copies = mmap(NULL, count * KUTAP_BLOCK_BYTES, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (snapshot->copies != MAP_FAILED) {
			snapshot->copies_bytes = count * KUTAP_BLOCK_BYTES;
			return count;
		}
	}
	return 0;
}

static bool can_hold(const struct kutap_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->ring_count; i++)
		if (!snapshot->rings[i].ring.hold)
			return false;
	return true;
}

/*
 * Copying can itself be slow, so a stall's blocks are held meanwhile. Not those that are next to be
 * overwritten, though: that would cost new events in every snapshot of a long stall.
 */
static bool needs_hold_while_copying(const struct kutap_snapshot *snapshot,
				     const struct kt_snapshot_block *block)
{
	return snapshot->has_firing && block->info.end_ticks >= snapshot->stall_start_ticks &&
	       block->ring->head - block->info.sequence < block->ring->ring.length * 3 / 4;
}

static void hold_rings(struct kutap_snapshot *snapshot, size_t copy_count)
{
	for (size_t i = 0; i < snapshot->block_count; i++) {
		const struct kt_snapshot_block *block = &snapshot->blocks[i];
		struct kt_snapshot_ring *ring = block->ring;

		if (i >= copy_count)
			ring->first_uncopied = MIN(ring->first_uncopied, block->info.sequence);
		if (!ring->held && (i >= copy_count || needs_hold_while_copying(snapshot, block)))
			kt_snapshot_hold(snapshot, ring, block->info.sequence);
	}
	for (size_t i = 0; i < snapshot->ring_count; i++) {
		struct kt_snapshot_ring *ring = &snapshot->rings[i];
		/* The writer may be opening its next block without having seen the hold. */
		uint64_t first_safe = kt_ring_oldest(&ring->ring, kt_ring_head(&ring->ring) + 1);

		if (ring->first_uncopied <= ring->head && ring->first_uncopied < first_safe)
			mark_overwritten(snapshot, ring, first_safe - 1);
	}
}

struct copying {
	struct kutap_snapshot *snapshot;
	size_t count;
	size_t next; /* shared by the threads, so that together they go from the oldest on */
};

static void *copy_next_blocks(void *context)
{
	struct copying *copying = context;
	size_t i;

	while ((i = __atomic_fetch_add(&copying->next, 1, __ATOMIC_RELAXED)) < copying->count) {
		struct kt_snapshot_block *block = &copying->snapshot->blocks[i];

		block->copy =
			(uint64_t *)((char *)copying->snapshot->copies + i * KUTAP_BLOCK_BYTES);
		block->is_torn = !kt_ring_copy(&block->ring->ring, &block->info, block->copy);
	}
	return NULL;
}

static void copy_blocks(struct kutap_snapshot *snapshot, size_t count)
{
	struct copying copying = { snapshot, MIN(count, snapshot->block_count) };
	pthread_t threads[KT_MAX_RECORDER_THREADS];
	size_t started = 0;

	while (started < snapshot->threads &&
	       kt_worker_start(&threads[started], COPIER_STACK_BYTES, copy_next_blocks, &copying))
		started++;
	copy_next_blocks(&copying);
	while (started)
		pthread_join(threads[--started], NULL);
	for (struct kt_snapshot_block *block = snapshot->blocks;
	     block < snapshot->blocks + copying.count; block++)
		if (block->is_torn)
			mark_overwritten(snapshot, block->ring, block->info.sequence);
	drop_lost_blocks(snapshot);
	for (size_t i = 0; i < snapshot->ring_count; i++) {
		struct kt_snapshot_ring *ring = &snapshot->rings[i];
		uint64_t first_held = MAX(ring->first, ring->first_uncopied);

		kt_snapshot_hold(snapshot, ring, first_held <= ring->head ? first_held : 0);
	}
}

static int compare_blocks(const void *left, const void *right)
{
	const struct kt_snapshot_block *a = left, *b = right;

	if (a->info.start_ticks != b->info.start_ticks)
		return a->info.start_ticks < b->info.start_ticks ? -1 : 1;
	if (a->ring != b->ring)
		return a->ring < b->ring ? -1 : 1;
	return a->info.sequence < b->info.sequence ? -1 : 1;
}

static int copy_or_hold_blocks(struct kutap_snapshot *snapshot, const struct kt_spare_memory *spare,
			       struct kutap_error *error)
{
	size_t copy_count = map_copies(snapshot, spare->bytes);

	/* A stream's rings are not held, nor can an older module's be. */
	if (can_hold(snapshot))
		hold_rings(snapshot, copy_count);
	else if (copy_count < snapshot->block_count &&
		 !kt_snapshot_cut(snapshot, snapshot->copies_bytes))
		return kt_fail(error, -ENOMEM, "%s leaves too little memory to copy the rings",
			       spare->limit);
	copy_blocks(snapshot, copy_count);
	qsort(snapshot->blocks, snapshot->block_count, sizeof(*snapshot->blocks), compare_blocks);
	return 0;
}

static uint64_t ticks_at(const struct kutap_snapshot *snapshot, int64_t time_ns)
{
	const struct kutap_recorder *recorder = snapshot->recorder;

	return MIN(recorder->start.ticks + kt_source_ticks(recorder->source, MAX(time_ns, 0)),
		   snapshot->end.ticks);
}

static int open_snapshot(struct kutap_recorder *recorder, const struct kutap_firing *firing,
			 struct kutap_snapshot **result, struct kutap_error *error)
{
	struct kutap_snapshot *snapshot =
		calloc(1, sizeof(*snapshot) + recorder->rings.count * sizeof(*snapshot->rings));

	if (!snapshot)
		return kt_no_memory(error);
	snapshot->recorder = recorder;
	snapshot->ring_count = recorder->rings.count;
	for (size_t i = 0; i < snapshot->ring_count; i++)
		snapshot->rings[i].ring = recorder->rings.all[i];
	snapshot->threads = kt_recorder_threads(recorder);
	snapshot->reserved_bytes =
		(1 + snapshot->threads) * WRITING_BYTES + kt_rings_growth_bytes(&recorder->rings);
	snapshot->end = recorder->latest;
	snapshot->cut_ticks = snapshot->end.ticks;
	snapshot->stall_start_ticks = snapshot->stall_end_ticks = snapshot->end.ticks;
	if (firing) {
		snapshot->has_firing = true;
		snapshot->firing = *firing;
		snapshot->firing.rule = snapshot->firing.thread_name = NULL;
		snapshot->stall_start_ticks = ticks_at(snapshot, firing->start_ns);
		snapshot->stall_end_ticks =
			ticks_at(snapshot, firing->start_ns + MAX(kutap_firing_dur_ns(firing), 0));
	}
	pthread_mutex_lock(&recorder->snapshots_lock);
	snapshot->next = recorder->snapshots;
	recorder->snapshots = snapshot;
	pthread_mutex_unlock(&recorder->snapshots_lock);
	*result = snapshot;
	return 0;
}

void kutap_snapshot_close(struct kutap_snapshot *snapshot)
{
	struct kutap_snapshot **link;

	if (!snapshot)
		return;
	for (size_t i = 0; i < snapshot->ring_count; i++)
		kt_snapshot_hold(snapshot, &snapshot->rings[i], 0);
	pthread_mutex_lock(&snapshot->recorder->snapshots_lock);
	for (link = &snapshot->recorder->snapshots; *link != snapshot;)
		link = &(*link)->next;
	*link = snapshot->next;
	pthread_mutex_unlock(&snapshot->recorder->snapshots_lock);

	if (snapshot->copies_bytes)
		munmap(snapshot->copies, snapshot->copies_bytes);
	for (size_t i = 0; i < snapshot->name_count; i++)
		free(snapshot->names[i].text);
	kt_snapshot_stacks_free(snapshot->stacks);
	free(snapshot->names);
	free(snapshot->blocks);
	free(snapshot);
}

static bool lost_a_whole_cpu(const struct kutap_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->ring_count; i++) {
		const struct kt_snapshot_ring *ring = &snapshot->rings[i];

		if (ring->head && ring->first > ring->head &&
		    ring->ring.stream == KT_STREAM_ENTRIES)
			return true;
	}
	return false;
}

static int capture_rings(struct kutap_recorder *recorder, const struct kutap_firing *firing,
			 struct kutap_snapshot **snapshot, struct kutap_error *error)
{
	uint64_t overwritten_bytes = 0;
	struct kt_spare_memory spare;

	kt_spare_memory_read(&spare);
	for (int attempt = 1;; attempt++) {
		int err = kt_recorder_collect(recorder, error)
			?: open_snapshot(recorder, firing, snapshot, error)
			?: list_blocks(*snapshot, error)
			?: copy_or_hold_blocks(*snapshot, &spare, error);

		if (err)
			return err;
		overwritten_bytes = (*snapshot)->result.overwritten_bytes += overwritten_bytes;
		if (!lost_a_whole_cpu(*snapshot) || attempt == ATTEMPTS)
			return 0;
		kutap_snapshot_close(*snapshot);
		*snapshot = NULL;
	}
}

static int keep_name(void *context, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		     const char *text, struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = context;
	char *copy;

	if (!kt_reserve(snapshot->names, snapshot->name_capacity, snapshot->name_count + 1) ||
	    !(copy = strdup(text)))
		return kt_no_memory(error);
	snapshot->names[snapshot->name_count++] =
		(struct kt_snapshot_name){ kind, scope, id, copy };
	return 0;
}

/* Names are saved at the capture, while the cgroups and processes still exist. */
static int capture_names(struct kutap_snapshot *snapshot, const struct kutap_firing *firing,
			 struct kutap_error *error)
{
	struct kutap_recorder *recorder = snapshot->recorder;
	struct kt_name_sink sink = { keep_name, snapshot };
	struct kt_fragment fragment;
	int err;

	for (size_t i = 0; i < snapshot->block_count; i++)
		if (kt_snapshot_fragment(snapshot, &snapshot->blocks[i], &fragment))
			kt_recorder_scan_fragment(recorder, &fragment);
	err = kt_recorder_put_facts(recorder, &sink, error)
		      ?: kt_recorder_put_names(recorder, KT_NAMES_ALL, &sink, error);
	if (err || !firing)
		return err;
	return kt_put_name(&sink, KT_NAME_FACT, 0, KT_FACT_FIRING_RULE, firing->rule ?: "", error)
		       ?: kt_put_name(&sink, KT_NAME_FACT, 0, KT_FACT_FIRING_THREAD,
				      firing->thread_name ?: "", error);
}

int kutap_recorder_capture(struct kutap_recorder *recorder, const struct kutap_firing *firing,
			   struct kutap_snapshot **snapshot, struct kutap_error *error)
{
	struct kt_thread_list threads = { 0 };
	struct kt_resource_list resources = { 0 };
	int err;

	*snapshot = NULL;
	if (!recorder->starts)
		return kt_fail(error, -ENODATA, "nothing has been recorded yet: start first");
	err = kt_thread_list_make(recorder, &threads, UINT64_MAX, error)
		?: kt_resource_list_make(recorder, &resources, UINT64_MAX, error)
		      ?: capture_rings(recorder, firing, snapshot, error);
	if (!err)
		kt_snapshot_stacks_capture(*snapshot, &threads);
	err = err ?: kt_thread_list_describe(recorder, &threads, error)
		?: kt_thread_list_put(&threads, &(struct kt_name_sink){ keep_name, *snapshot }, error)
		?: kt_resource_list_put(&resources, &(struct kt_name_sink){ keep_name, *snapshot }, error)
		?: capture_names(*snapshot, firing, error);
	kt_thread_list_free(&threads);
	kt_resource_list_free(&resources);
	if (err) {
		kutap_snapshot_close(*snapshot);
		*snapshot = NULL;
	}
	return err;
}

// SPDX-License-Identifier: MIT
#include "record/symbols/mappings.h"

#include <string.h>

#include "base/util.h"

/* Between this many changes and twice as many are kept. */
#define KEPT_CHANGES 32768
/* So that a process which maps in a loop is quick to look up. */
#define MAX_PROCESS_CHANGES 2048
#define MAX_ANCESTORS 16

/* All that have had one pid. */
struct process {
	uint32_t pid;
	uint32_t parent; /* of the latest */
	int64_t alive_ns; /* its latest fork, exec or listing */
	int64_t exit_ns;
	int64_t horizon_ns;
	int64_t next_listing_ns;
	struct kt_change *changes; /* by time */
	size_t count;
	size_t capacity;
	struct kt_layout *cached;
	struct kt_time_range cached_for;
	struct kt_layout *summary; /* while the horizon moves */
};

static struct process *find_process(const struct kt_mappings *mappings, uint32_t pid)
{
	return kt_table_find(&mappings->processes, kt_mix(0, pid), NULL, NULL);
}

static struct process *get_process(struct kt_mappings *mappings, uint32_t pid)
{
	struct process *process = find_process(mappings, pid);

	if (process)
		return process;
	process = kt_table_add_new(&mappings->processes, kt_mix(0, pid), sizeof(*process));
	if (process)
		*process = (struct process){ .pid = pid, .horizon_ns = mappings->horizon_ns };
	mappings->out_of_memory |= !process;
	mappings->added_count++;
	return process;
}

static bool has_exited(const struct process *process)
{
	return process->exit_ns > process->alive_ns;
}

static void drop_cache(struct kt_mappings *mappings, struct process *process)
{
	kt_layout_put(&mappings->layouts, process->cached);
	process->cached = NULL;
}

static void put_change(struct kt_mappings *mappings, const struct kt_change *change)
{
	if (change->type == KT_CHANGE_MAP)
		kt_file_put(&mappings->layouts, change->mapping.file);
	else if (change->type == KT_CHANGE_LISTING)
		kt_layout_put(&mappings->layouts, change->listing.layout);
}

static size_t first_change_after(const struct process *process, int64_t time_ns)
{
	size_t index = process->count;

	while (index && process->changes[index - 1].time_ns > time_ns)
		index--;
	return index;
}

void kt_mappings_add(struct kt_mappings *mappings, uint32_t pid, const struct kt_change *change)
{
	struct process *process = get_process(mappings, pid);
	size_t index;

	if (!process || !kt_reserve(process->changes, process->capacity, process->count + 1)) {
		mappings->out_of_memory = true;
		kt_mappings_lose(mappings, change->time_ns, change->time_ns + 1);
		put_change(mappings, change);
		return;
	}
	index = first_change_after(process, change->time_ns);
	memmove(&process->changes[index + 1], &process->changes[index],
		(process->count++ - index) * sizeof(*change));
	process->changes[index] = *change;
	mappings->added_count++;
	drop_cache(mappings, process);
	if (change->type == KT_CHANGE_FORK)
		process->parent = change->parent;
	if (change->type != KT_CHANGE_MAP)
		process->alive_ns = MAX(process->alive_ns, change->time_ns);
}

void kt_mappings_exit(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns)
{
	struct process *process = get_process(mappings, pid);

	if (process)
		process->exit_ns = MAX(process->exit_ns, time_ns);
}

void kt_mappings_lose(struct kt_mappings *mappings, int64_t from_ns, int64_t to_ns)
{
	struct kt_time_range *losses = mappings->losses;

	while (mappings->loss_count && losses[mappings->loss_count - 1].to_ns >= from_ns) {
		const struct kt_time_range *last = &losses[--mappings->loss_count];

		from_ns = MIN(from_ns, last->from_ns);
		to_ns = MAX(to_ns, last->to_ns);
	}
	if (mappings->loss_count == KT_MAX_LOSSES) {
		losses[1].from_ns = losses[0].from_ns;
		memmove(losses, losses + 1, --mappings->loss_count * sizeof(*losses));
	}
	losses[mappings->loss_count++] = (struct kt_time_range){ from_ns, to_ns };
	for (size_t i = 0; i < mappings->processes.capacity; i++)
		if (mappings->processes.slots[i].item)
			drop_cache(mappings, mappings->processes.slots[i].item);
}

static bool is_within(struct kt_time_range range, int64_t time_ns)
{
	return time_ns >= range.from_ns && time_ns < range.to_ns;
}

/* The times around that one of which every change is known. It may not include that one. */
static struct kt_time_range known_around(const struct kt_mappings *mappings,
					 const struct process *process, int64_t time_ns)
{
	struct kt_time_range known = { process->horizon_ns, INT64_MAX };

	for (size_t i = 0; i < mappings->loss_count; i++) {
		if (mappings->losses[i].from_ns <= time_ns)
			known.from_ns = MAX(known.from_ns, mappings->losses[i].to_ns);
		else
			known.to_ns = MIN(known.to_ns, mappings->losses[i].from_ns);
	}
	return known;
}

/* The first listing from that change on, unless another program or process comes before it. */
static const struct kt_change *next_listing(const struct process *process, size_t index,
					    struct kt_time_range known)
{
	for (; index < process->count; index++) {
		const struct kt_change *change = &process->changes[index];

		if (change->type == KT_CHANGE_LISTING)
			return change->listing.until_ns < known.to_ns ? change : NULL;
		if (change->type != KT_CHANGE_MAP)
			break;
	}
	return NULL;
}

/* Applies changes [first, after), having taken out what was mapped later but before until_ns. */
static struct kt_layout *replay(struct kt_mappings *mappings, const struct process *process,
				const struct kt_layout *base, size_t first, size_t after,
				int64_t until_ns)
{
	struct kt_layout *layout = kt_layout_begin(base);
	bool has_memory = layout;

	for (size_t i = after;
	     has_memory && i < process->count && process->changes[i].time_ns <= until_ns; i++) {
		const struct kt_change *change = &process->changes[i];

		if (change->type == KT_CHANGE_MAP)
			has_memory = kt_layout_map(layout, &(struct kt_mapping){
								   change->mapping.start,
								   change->mapping.end,
							   });
		else if (change->type != KT_CHANGE_LISTING)
			layout->count = 0;
	}
	for (size_t i = first; has_memory && i < after; i++)
		has_memory = kt_layout_map(layout, &process->changes[i].mapping);
	if (layout)
		kt_layout_finish(&mappings->layouts, layout);
	if (has_memory)
		return layout;
	kt_layout_put(&mappings->layouts, layout);
	mappings->out_of_memory = true;
	return NULL;
}

static struct kt_layout *layout_at(struct kt_mappings *mappings, struct process *process,
				   int64_t time_ns, int depth);

static struct kt_layout *work_out(struct kt_mappings *mappings, const struct process *process,
				  struct kt_time_range known, size_t after, int depth)
{
	const struct kt_change *origin = NULL, *listing = NULL;
	struct kt_layout *inherited = NULL, *layout;
	size_t first = after;
	bool is_whole;

	for (; first && process->changes[first - 1].time_ns >= known.from_ns; first--) {
		if (process->changes[first - 1].type != KT_CHANGE_MAP) {
			origin = &process->changes[first - 1];
			break;
		}
	}
	if (origin && origin->type == KT_CHANGE_FORK && depth < MAX_ANCESTORS)
		inherited = layout_at(mappings, find_process(mappings, origin->parent),
				      origin->time_ns, depth + 1);
	is_whole = inherited ? inherited->is_whole : origin && origin->type == KT_CHANGE_EXEC;
	if (origin && origin->type == KT_CHANGE_LISTING)
		listing = origin;
	else if (!is_whole)
		listing = next_listing(process, after, known);
	layout = replay(mappings, process, listing ? listing->listing.layout : inherited, first,
			after, listing ? listing->listing.until_ns : INT64_MIN);
	if (layout)
		layout->is_whole = is_whole || listing;
	kt_layout_put(&mappings->layouts, inherited);
	return layout;
}

static struct kt_layout *layout_at(struct kt_mappings *mappings, struct process *process,
				   int64_t time_ns, int depth)
{
	struct kt_time_range known;
	struct kt_layout *layout;
	size_t after;

	if (!process)
		return NULL;
	if (process->cached && is_within(process->cached_for, time_ns)) {
		process->cached->references++;
		return process->cached;
	}
	known = known_around(mappings, process, time_ns);
	if (!is_within(known, time_ns))
		return NULL;
	after = first_change_after(process, time_ns);
	layout = work_out(mappings, process, known, after, depth);
	if (!layout || !layout->is_whole)
		return layout;
	if (after)
		known.from_ns = MAX(known.from_ns, process->changes[after - 1].time_ns);
	if (after < process->count)
		known.to_ns = MIN(known.to_ns, process->changes[after].time_ns);
	drop_cache(mappings, process);
	process->cached = layout;
	process->cached_for = known;
	layout->references++;
	return layout;
}

struct kt_layout *kt_mappings_at(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns)
{
	return layout_at(mappings, find_process(mappings, pid), time_ns, 0);
}

/* Replaces the changes until that time by the layout that they led to, whose reference it takes. */
static void summarize(struct kt_mappings *mappings, struct process *process, int64_t time_ns,
		      struct kt_layout *layout)
{
	size_t old = first_change_after(process, time_ns), kept = layout && layout->is_whole && old;

	drop_cache(mappings, process);
	process->horizon_ns = MAX(process->horizon_ns, time_ns);
	for (size_t i = 0; i < old; i++)
		put_change(mappings, &process->changes[i]);
	if (kept)
		process->changes[0] = (struct kt_change){ KT_CHANGE_LISTING, .time_ns = time_ns,
							  .listing = { layout, time_ns } };
	else
		kt_layout_put(&mappings->layouts, layout);
	if (!old)
		return;
	memmove(&process->changes[kept], &process->changes[old],
		(process->count - old) * sizeof(*process->changes));
	process->count -= old - kept;
}

static void free_process(void *item)
{
	free(((struct process *)item)->changes);
	free(item);
}

/* In two passes, since a child's layout is worked out from its parent's history. */
static void move_horizon(struct kt_mappings *mappings, int64_t horizon_ns, bool keeps_layouts)
{
	struct kt_table *table = &mappings->processes;

	for (size_t i = 0; keeps_layouts && i < table->capacity; i++) {
		struct process *process = table->slots[i].item;

		if (process && !(has_exited(process) && process->exit_ns < horizon_ns))
			process->summary = layout_at(mappings, process, horizon_ns, 0);
	}
	for (size_t i = 0; i < table->capacity; i++) {
		struct process *process = table->slots[i].item;

		if (!process)
			continue;
		summarize(mappings, process, horizon_ns, process->summary);
		process->summary = NULL;
	}
	/* A removal can move another process into the slot. */
	for (size_t i = 0; i < table->capacity; i++) {
		struct process *process;

		while ((process = table->slots[i].item) && !process->count) {
			kt_table_remove(table, kt_mix(0, process->pid), process);
			free_process(process);
		}
	}
	mappings->horizon_ns = horizon_ns;
}

static bool changes_nothing(const struct kt_layout *layout, const struct kt_mapping *mapping)
{
	const struct kt_mapping *old = kt_layout_find(layout, mapping->start);

	return old && old->end >= mapping->end && old->file == mapping->file &&
	       (!mapping->file->inode ||
		old->offset - old->start == mapping->offset - mapping->start);
}

/* A JIT compiler may make the same memory executable again and again. */
static void drop_repeats(struct kt_mappings *mappings, struct process *process, int64_t now_ns)
{
	struct kt_layout seen = { 0 };
	struct kt_time_range known = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < process->count; i++) {
		const struct kt_change *change = &process->changes[i];
		bool is_map = change->type == KT_CHANGE_MAP && change->time_ns <= now_ns;

		if (!is_map || !is_within(known, change->time_ns)) {
			known = known_around(mappings, process, change->time_ns);
			seen.count = 0;
		}
		if (is_map && changes_nothing(&seen, &change->mapping)) {
			put_change(mappings, change);
			continue;
		}
		if (is_map &&
		    (!is_within(known, change->time_ns) || !kt_layout_map(&seen, &change->mapping)))
			seen.count = 0;
		process->changes[kept++] = *change;
	}
	process->count = kept;
	free(seen.mappings);
}

static void trim_process(struct kt_mappings *mappings, struct process *process, int64_t now_ns)
{
	int64_t time_ns;

	drop_repeats(mappings, process, now_ns);
	if (process->count <= MAX_PROCESS_CHANGES)
		return;
	time_ns = MIN(process->changes[process->count - MAX_PROCESS_CHANGES / 2].time_ns, now_ns);
	summarize(mappings, process, time_ns, layout_at(mappings, process, time_ns, 0));
}

void kt_mappings_trim(struct kt_mappings *mappings, int64_t now_ns)
{
	if (mappings->layouts.mapping_count > KT_MAX_LAYOUT_MAPPINGS) {
		move_horizon(mappings, now_ns, false);
		mappings->next_horizon_ns = now_ns;
	}
	if (mappings->added_count < mappings->checked_count + MAX_PROCESS_CHANGES / 2)
		return;
	for (size_t i = 0; i < mappings->processes.capacity; i++) {
		struct process *process = mappings->processes.slots[i].item;

		if (process && process->count > MAX_PROCESS_CHANGES)
			trim_process(mappings, process, now_ns);
	}
	if (mappings->added_count >= KEPT_CHANGES) {
		if (mappings->next_horizon_ns > mappings->horizon_ns)
			move_horizon(mappings, mappings->next_horizon_ns, true);
		mappings->next_horizon_ns = now_ns;
		mappings->added_count = 0;
	}
	mappings->checked_count = mappings->added_count;
}

bool kt_mappings_wants_listing(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns,
			       int64_t now_ns)
{
	struct process *process = get_process(mappings, pid);
	struct kt_time_range known;

	if (!process || now_ns < process->next_listing_ns)
		return false;
	known = known_around(mappings, process, time_ns);
	if (!is_within(known, time_ns) || !is_within(known, now_ns))
		return false;
	process->next_listing_ns = now_ns + NS_PER_S;
	return true;
}

uint32_t kt_mappings_living_relative(const struct kt_mappings *mappings, uint32_t pid)
{
	const struct process *process;

	for (int i = 0; i < MAX_ANCESTORS && (process = find_process(mappings, pid)) &&
			has_exited(process) && process->parent;
	     i++)
		pid = process->parent;
	return pid;
}

void kt_mappings_free(struct kt_mappings *mappings)
{
	move_horizon(mappings, INT64_MAX, false);
	kt_table_free(&mappings->processes, NULL);
	kt_table_free(&mappings->layouts.files, free);
}

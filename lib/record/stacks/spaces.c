// SPDX-License-Identifier: MIT
#include "record/stacks/spaces.h"

#include <errno.h>

#include "base/util.h"

#define MAX_RANGES (1 << 17)
#define KEPT_USES 32

static void free_space(struct kt_spaces *spaces, struct kt_space *space)
{
	for (size_t i = 0; i < space->count; i++)
		kt_object_put(spaces->symbolizer, space->ranges[i].object);
	spaces->range_count -= space->count;
	kt_table_remove(&spaces->table, space->key, space);
	free(space);
}

void kt_spaces_drop(struct kt_spaces *spaces, uint64_t uses)
{
	for (size_t i = 0; i < spaces->table.capacity; i++) {
		struct kt_space *space;

		/* A removal can move another into the slot. */
		while ((space = spaces->table.slots[i].item) && space->last_use <= uses)
			free_space(spaces, space);
	}
}

static struct kt_space *add_space(struct kt_spaces *spaces, const struct kt_process_code *code,
				  uint64_t image, uint64_t key)
{
	const struct kt_layout *layout = code->layout;
	struct kt_space *space;
	int err = 0;

	space = kt_table_add_new(&spaces->table, key,
				 sizeof(*space) + layout->count * sizeof(*space->ranges));
	if (!space)
		return NULL;
	space->key = key;
	for (; space->count < layout->count && !err; space->count++)
		err = kt_code_range_get(spaces->symbolizer, code, &layout->mappings[space->count],
					image, &space->ranges[space->count]);
	spaces->range_count += space->count;
	if (err)
		free_space(spaces, space);
	if (err == -ENOSPC || spaces->range_count > MAX_RANGES) {
		if (!err)
			space->last_use = spaces->uses + 1;
		kt_spaces_drop(spaces, spaces->uses - MIN(spaces->uses, KEPT_USES));
	}
	return err ? NULL : space;
}

const struct kt_space *kt_spaces_find(struct kt_spaces *spaces,
				      const struct kutap_raw_stack *record, int64_t time_ns)
{
	uint64_t image = kt_mix(kt_mix(0, record->process_start_ns), record->exec_id), key;
	struct kt_process_code code;
	struct kt_space *space;

	if (!kt_tracker_get(spaces->tracker, record->thread.pid, record->tid, time_ns, &code))
		return NULL;
	key = kt_mix(kt_mix(image, code.pid), code.layout->hash);
	space = kt_table_find(&spaces->table, key, NULL, NULL);
	if (!space && code.layout->count)
		space = add_space(spaces, &code, image, key);
	kt_tracker_put(spaces->tracker, &code);
	if (space)
		space->last_use = ++spaces->uses;
	return space;
}

// SPDX-License-Identifier: MIT
/* The table of resources: the time that threads slept for each, and that requests spent on it. */
#include <string.h>

#include "base/error.h"
#include "interop/tables/rows.h"

struct totals {
	const struct kutap_resource *resource;
	int64_t waits;
	int64_t wait_ns;
	int64_t max_wait_ns;
	int64_t request_ns;
};

/* NULL if there is no resource, it is one too many, or the table is not wanted. */
static struct totals *totals_of(struct kt_rows *rows, const struct kutap_resource *given)
{
	const struct kutap_resource *resource;
	struct kutap_resource key;
	struct totals *totals;

	if (!given || !rows->resources)
		return NULL;
	key = *given;
	key.peer = NULL;
	resource = kt_resources_add(rows->resources, &key);
	if (!resource && !kt_resources_out_of_memory(rows->resources))
		return NULL;
	totals = kt_table_find(&rows->resource_totals, kt_mix(0, (uintptr_t)resource), NULL, NULL);
	if (resource && !totals)
		totals = kt_table_add_new(&rows->resource_totals, kt_mix(0, (uintptr_t)resource),
					  sizeof(*totals));
	if (totals)
		totals->resource = resource;
	else
		(void)kt_no_memory(&rows->export->failure);
	return totals;
}

void kt_rows_count_wait(struct kt_rows *rows, const struct kutap_resource *resource, int64_t dur_ns)
{
	struct totals *totals = totals_of(rows, resource);

	if (!totals)
		return;
	totals->waits++;
	kt_add(&totals->wait_ns, dur_ns);
	totals->max_wait_ns = MAX(totals->max_wait_ns, dur_ns);
}

void kt_rows_count_share(struct kt_rows *rows, const struct kutap_resource *resource,
			 int64_t dur_ns)
{
	struct totals *totals = totals_of(rows, resource);

	if (totals)
		kt_add(&totals->request_ns, dur_ns);
}

static int by_name(const void *left, const void *right)
{
	const struct kutap_resource *a = ((const struct totals *)left)->resource;
	const struct kutap_resource *b = ((const struct totals *)right)->resource;

	return KT_ASCENDING(a->kind, b->kind) ?: strcmp(a->name, b->name)
					      ?: strcmp(a->device, b->device)
					      ?: strcmp(a->limit, b->limit);
}

void kt_rows_of_resources(struct kt_rows *rows)
{
	const struct kt_table *table = &rows->resource_totals;
	struct totals *all = table->count ? calloc(table->count, sizeof(*all)) : NULL;
	size_t count = 0;

	if (table->count && !all)
		(void)kt_no_memory(&rows->export->failure);
	for (size_t i = 0; all && i < table->capacity; i++)
		if (table->slots[i].item)
			all[count++] = *(const struct totals *)table->slots[i].item;
	kt_sort(all, count, by_name);
	for (size_t i = 0; i < count; i++) {
		kt_cell_text(rows, rows->export->trace->info.host);
		kt_cells_resource(rows, all[i].resource);
		kt_cell(rows, all[i].waits);
		kt_cell(rows, all[i].wait_ns);
		kt_cell(rows, all[i].max_wait_ns);
		kt_cell(rows, all[i].request_ns);
		kt_row_end(rows, KUTAP_ROWS_RESOURCES);
	}
	free(all);
}

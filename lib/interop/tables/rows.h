/* SPDX-License-Identifier: MIT */
/*
 * The tables that the CSV and database exports share. schema.c lists their columns, and activity.c,
 * requests.c, resources.c and stacks.c add a cell for each, in the same order.
 */
#ifndef KT_ROWS_H
#define KT_ROWS_H

#include <time.h>

#include "interop/export.h"

#define KT_MAX_COLUMNS 32

struct kt_rows {
	struct kt_export *export;
	uint64_t tables;
	kutap_cells_fn *on_row;
	void *context;
	int result; /* of on_row */

	struct kutap_cell cells[KT_MAX_COLUMNS];
	size_t count;
	time_t second; /* that utc_text begins with */
	size_t second_bytes;
	char utc_text[48];

	struct kt_resources *resources;
	struct kt_table resource_totals;
	struct kt_numbering stack_ids; /* that have their rows */
};

static inline bool kt_rows_want(const struct kt_rows *rows, enum kutap_export_table table)
{
	return rows->tables & KUTAP_BIT(table);
}

/* rows.c. Each adds the next cell, or several. Text may be NULL. */
static inline void kt_cell_text(struct kt_rows *rows, const char *text)
{
	rows->cells[rows->count++] = (struct kutap_cell){ .text = text ?: "" };
}

static inline void kt_cell_if(struct kt_rows *rows, int64_t number, bool is_known)
{
	rows->cells[rows->count++] = (struct kutap_cell){ NULL, is_known ? number : 0, is_known };
}

static inline void kt_cell(struct kt_rows *rows, int64_t number)
{
	kt_cell_if(rows, number, true);
}

void kt_cells_times(struct kt_rows *rows, int64_t start_ns, int64_t dur_ns);
/* These two take NULL. */
void kt_cells_thread(struct kt_rows *rows, const struct kutap_thread *thread);
void kt_cells_resource(struct kt_rows *rows, const struct kutap_resource *resource);
/* Hands the row over. Returns nonzero once the export has failed. */
int kt_row_end(struct kt_rows *rows, enum kutap_export_table table);

/* Each makes the rows of those of its tables that are wanted. Failures go to the export. */
void kt_rows_of_activity(struct kt_rows *rows);
void kt_rows_of_requests(struct kt_rows *rows);
void kt_rows_of_samples(struct kt_rows *rows);

/* resources.c sums the sleeps for a resource, and the time of requests, and then makes the rows. */
void kt_rows_count_wait(struct kt_rows *rows, const struct kutap_resource *resource,
			int64_t dur_ns);
void kt_rows_count_share(struct kt_rows *rows, const struct kutap_resource *resource,
			 int64_t dur_ns);
void kt_rows_of_resources(struct kt_rows *rows);

/* stacks.c. Returns its id, or 0 without frames. A new one gets its rows, so call it between rows. */
int64_t kt_rows_add_stack(struct kt_rows *rows, const struct kutap_frame *const *frames,
			  size_t count);

#endif

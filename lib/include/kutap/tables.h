/* SPDX-License-Identifier: MIT */
/* A trace as rows of tables, for a database. kutap-export(1) describes the columns. */
#ifndef KUTAP_TABLES_H
#define KUTAP_TABLES_H

#include <kutap/export.h>

enum kutap_export_table {
	KUTAP_ROWS_THREADS,
	KUTAP_ROWS_SPANS,
	KUTAP_ROWS_CALLS,
	KUTAP_ROWS_WAITS,
	KUTAP_ROWS_REQUESTS,
	KUTAP_ROWS_CAUSES,
	KUTAP_ROWS_RESOURCES,
	KUTAP_ROWS_SAMPLES,
	KUTAP_ROWS_STACKS,
};

enum kutap_column_type {
	KUTAP_COLUMN_TEXT,
	KUTAP_COLUMN_TIME, /* text, as "2025-03-01T13:03:07.113000000Z" */
	KUTAP_COLUMN_SIGNED,
	KUTAP_COLUMN_UNSIGNED, /* its number is a uint64_t's bits */
};

struct kutap_column {
	const char *name;
	uint32_t type; /* enum kutap_column_type */
	uint32_t reserved;
};

/* These two give NULL past the last. Later releases add tables and columns only at the end. */
KUTAP_API const char *kutap_export_table_name(uint32_t table);
KUTAP_API const struct kutap_column *kutap_export_column(uint32_t table, size_t index);

/* It never grows. */
struct kutap_cell {
	const char *text; /* NULL in a column of numbers, and only there */
	int64_t number;
	uint32_t has_number;
	uint32_t reserved;
};

/* The cells are valid until this returns. A nonzero result ends the visit, which returns it. */
typedef int kutap_cells_fn(uint32_t table, const struct kutap_cell *cells, size_t count,
			   void *context);

/*
 * `tables` has KUTAP_BIT() of each that is wanted, or is 0 for all. Rows of different tables may
 * alternate. Of the options, only the selection and on_note apply.
 */
KUTAP_API int kutap_rows_visit(struct kutap_trace *trace,
			       const struct kutap_export_options *options, uint64_t tables,
			       kutap_cells_fn *on_row, void *context, struct kutap_error *error);

#endif

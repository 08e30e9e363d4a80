// SPDX-License-Identifier: MIT
/* One of the tables of <kutap/tables.h>, with a header. */
#include <string.h>

#include "base/util.h"
#include "interop/export.h"

static const enum kutap_export_table tables[] = {
	[KUTAP_EXPORT_CSV] = KUTAP_ROWS_SPANS,
	[KUTAP_EXPORT_REQUESTS_CSV] = KUTAP_ROWS_REQUESTS,
	[KUTAP_EXPORT_WAITS_CSV] = KUTAP_ROWS_WAITS,
	[KUTAP_EXPORT_THREADS_CSV] = KUTAP_ROWS_THREADS,
	[KUTAP_EXPORT_CALLS_CSV] = KUTAP_ROWS_CALLS,
	[KUTAP_EXPORT_CAUSES_CSV] = KUTAP_ROWS_CAUSES,
	[KUTAP_EXPORT_RESOURCES_CSV] = KUTAP_ROWS_RESOURCES,
	[KUTAP_EXPORT_SAMPLES_CSV] = KUTAP_ROWS_SAMPLES,
	[KUTAP_EXPORT_STACKS_CSV] = KUTAP_ROWS_STACKS,
};

static void put(struct kt_export *export, const char *text)
{
	kt_export_write(export, text, strlen(text));
}

/* Spreadsheets trim spaces and quotes first, and some take the full-width signs too. */
static bool starts_formula(const char *text)
{
	static const char *const signs[] = { "=", "+", "-", "@", "＝", "＋", "－", "＠" };

	text += strspn(text, " \"");
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (*text == *signs[i] && strncmp(text, signs[i], strlen(signs[i])) == 0)
			return true;
	return false;
}

/* Where the list separator is a semicolon, a cell begins after each of those as well. */
static void put_text(struct kt_export *export, const char *text)
{
	bool begins_cell = true;

	put(export, "\"");
	while (*text) {
		size_t length = strcspn(text, "\";");
		char special = text[length];

		if (begins_cell && starts_formula(text))
			put(export, "'");
		kt_export_write(export, text, length + !!special);
		if (special == '"')
			put(export, "\"");
		begins_cell = special == ';';
		text += length + !!special;
	}
	put(export, "\"");
}

static void put_number(struct kt_export *export, int64_t number, bool is_signed)
{
	char digits[21], *end = digits + sizeof(digits), *first = end;
	bool is_negative = is_signed && number < 0;

	for (uint64_t rest = is_negative ? -(uint64_t)number : (uint64_t)number;
	     rest || first == end; rest /= 10)
		*--first = '0' + rest % 10;
	if (is_negative)
		*--first = '-';
	kt_export_write(export, first, end - first);
}

static int put_row(uint32_t table, const struct kutap_cell *cells, size_t count, void *context)
{
	const struct kutap_column *columns = kutap_export_column(table, 0);
	struct kt_export *export = context;

	for (size_t i = 0; i < count; i++) {
		/* A time is not quoted, so that spreadsheets take it for one. */
		if (columns[i].type == KUTAP_COLUMN_TIME)
			put(export, cells[i].text);
		else if (cells[i].text)
			put_text(export, cells[i].text);
		else if (cells[i].has_number)
			put_number(export, cells[i].number, columns[i].type == KUTAP_COLUMN_SIGNED);
		put(export, i + 1 < count ? "," : "\n");
	}
	return export->failure.code;
}

int kt_export_csv(struct kt_export *export)
{
	enum kutap_export_table table = tables[export->options.format];
	const struct kutap_column *column;

	for (size_t i = 0; (column = kutap_export_column(table, i)); i++)
		kt_export_print(export, "%s%s", i ? "," : "", column->name);
	put(export, "\n");
	return kt_export_rows(export, KUTAP_BIT(table), put_row, export);
}

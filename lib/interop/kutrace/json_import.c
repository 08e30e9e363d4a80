// SPDX-License-Identifier: MIT
/* Converts span JSON to a .kutap file, so that all that follows has one kind of input. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "interop/import.h"
#include "interop/kutrace/json_parser.h"
#include "interop/kutrace/row_events.h"
#include "base/sorter.h"

#define ROW_LABEL 0x20e
#define LAST_YEAR 2200

struct conversion {
	struct kt_json_header header;
	struct kt_sorter sorter;
	struct kt_importer importer;
	int64_t start;
	int64_t end;
};

static int compare_numbers(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

/* An instant belongs to the span that starts with it, and so comes after. */
static int compare_rows(const void *left, const void *right)
{
	const struct kt_row *a = left, *b = right;

	return compare_numbers(a->start, b->start) ?: kt_row_is_execution(b) - kt_row_is_execution(a) ?:
	       compare_numbers(!!a->dur, !!b->dur) ?: compare_numbers(a->serial, b->serial);
}

static bool is_wanted(const struct kt_row *row)
{
	if (row->cpu < 0 || row->dur < 0 || row->event == ROW_LABEL)
		return false;
	return kt_row_is_execution(row) || kt_row_is_sample(row) ||
	       (row->event > KUTRACE_SWITCH && row->event <= KUTAP_ENTRY_IDLE_EXIT);
}

static int take_row(struct kt_row *row, void *context, struct kutap_error *error)
{
	struct conversion *conversion = context;

	if (!is_wanted(row))
		return 0;
	/* A sample's row begins at the sample before. */
	if (kt_row_is_sample(row)) {
		row->start += row->dur;
		row->dur = 0;
	}
	if (row->event != KUTRACE_FREQUENCY_BEFORE) {
		conversion->start = MIN(conversion->start, row->start);
		conversion->end = MAX(conversion->end, row->start + row->dur);
	}
	return kt_importer_prescan(&conversion->importer, row, error)
		       ?: kt_sorter_add(&conversion->sorter, row, error);
}

/* The file does not say in which time zone its minute is, unless kutap wrote it. */
static int64_t base_unix_ns(const struct kt_json_header *header)
{
	struct tm minute = { 0 };

	if (!strptime(header->base_minute, "%Y-%m-%d_%H:%M:%S", &minute) || minute.tm_year < 70 ||
	    minute.tm_year > LAST_YEAR - 1900)
		return 0;
	return (timegm(&minute) - header->utc_offset_s % 86400) * NS_PER_S;
}

static void put_names(struct kt_importer *importer, const struct kt_json_header *header)
{
	kt_importer_name(importer, KT_NAME_FACT, 0, KT_FACT_HOST, header->host);
	kt_importer_name(importer, KT_NAME_FACT, 0, KT_FACT_KERNEL, header->kernel);
	kt_importer_name(importer, KT_NAME_FACT, 0, KT_FACT_CPU_MODEL, header->cpu_model);
}

static int write_events(struct conversion *conversion, int fd, struct kutap_error *error)
{
	struct kt_importer *importer = &conversion->importer;
	struct kt_file_header header = {
		.source = KUTAP_SOURCE_KUTRACE,
		.clock_hz = KT_ROW_TICKS_PER_S,
		.start.ticks = conversion->start,
		.start.unix_ns =
			base_unix_ns(&conversion->header) + conversion->start * KT_ROW_TICK_NS,
		.utc_offset_s = conversion->header.utc_offset_s,
	};
	int err = kt_builder_open(fd, &header, false, &importer->builder, error);

	if (err)
		return err;
	importer->side_flags = conversion->header.flags & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC);
	importer->earliest_end = INT64_MAX;
	put_names(importer, &conversion->header);
	err = kt_sorter_drain(&conversion->sorter, kt_importer_put, importer, error);
	return err ?: kt_importer_finish(importer, conversion->end, error);
}

static int convert(struct conversion *conversion, struct kutap_trace *trace,
		   struct kutap_error *error)
{
	int err = kt_json_parse(trace, &conversion->header, take_row, conversion, error);

	if (err)
		return err;
	if (conversion->end < conversion->start)
		return kt_fail(error, -EBADMSG,
			       "the JSON holds no span of any CPU: make it again from the .trace "
			       "file, or name that file instead");
	kt_input_close(&trace->input);
	err = kt_input_create(&trace->input, error);
	err = err ?: kt_kutrace_add_fixed_names(trace, conversion->header.kernel, error);
	err = err ?: write_events(conversion, trace->input.fd, error);
	if (!err)
		trace->input.bytes =
			kt_writer_bytes(kt_builder_writer(conversion->importer.builder));
	return err;
}

int kt_json_file_convert(struct kutap_trace *trace, struct kutap_error *error)
{
	struct conversion *conversion = calloc(1, sizeof(*conversion));
	int err;

	if (!conversion)
		return kt_no_memory(error);
	conversion->sorter =
		(struct kt_sorter){ sizeof(struct kt_row), KT_ROWS_IN_MEMORY, compare_rows };
	conversion->start = INT64_MAX;
	conversion->end = INT64_MIN;
	err = convert(conversion, trace, error);
	kt_sorter_free(&conversion->sorter);
	kt_importer_free(&conversion->importer);
	free(conversion);
	return err;
}

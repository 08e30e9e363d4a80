// SPDX-License-Identifier: MIT
/* Reading recorded tracepoints by their stored formats, sound and malformed. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kutap/tracepoints.h>

#include "format/builder.h"
#include "reading.h"

#define FORMAT_ID 7
#define TID 42

#define FIELD(declaration, offset, size, is_signed) \
	"\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"

/* clang-format off */
static const char every_kind[] =
	"name: demo\nID: 7\nformat:\n"
	FIELD("unsigned short common_type", 0, 2, 0)
	FIELD("int common_pid", 4, 4, 1) "\n"
	FIELD("short level", 8, 2, 1)
	FIELD("u8 mac[2]", 10, 2, 0)
	FIELD("char comm[4]", 12, 4, 1)
	FIELD("u64 size", 16, 8, 0)
	FIELD("const char * where", 24, 8, 0)
	FIELD("int pair[2]", 32, 8, 1)
	FIELD("__data_loc char[] path", 40, 4, 1)
	FIELD("__rel_loc u8[] blob", 44, 4, 0)
	FIELD("char rest[]", 52, 0, 0)
	"\nprint fmt: \"field:int bogus; offset:0; size:4;\"\n";
/* clang-format on */

static const struct {
	uint64_t common;
	int16_t level;
	uint8_t mac[2];
	char comm[4];
	uint64_t size;
	uint64_t where;
	int32_t pair[2];
	uint32_t path;
	uint32_t blob;
	char tail[8];
} sample = {
	.level = -3,
	.mac = { 0xab, 1 },
	.comm = { 'f', 'u', 'l', 'l' },
	.size = UINT64_C(5) << 32,
	.where = 0xffff0010,
	.pair = { -1, 2 },
	.path = 3 << 16 | 48,
	.blob = 2 << 16 | 1,
	.tail = "/\x1b\0\0end",
};

struct telling {
	struct kutap_trace *trace;
	FILE *out;
};

static int tell_field(const struct kutap_field *field, void *out)
{
	fprintf(out, " %s=%s", field->name, field->text ?: "");
	for (size_t i = 0; i < field->number_count; i++)
		fprintf(out, field->kind == KUTAP_FIELD_ADDRESS ? "%s@%" PRIx64 : "%s%" PRId64,
			i ? "," : "", field->numbers[i]);
	for (size_t i = 0; field->kind == KUTAP_FIELD_BYTES && i < field->data_bytes; i++)
		fprintf(out, "%02x", ((const uint8_t *)field->data)[i]);
	return 0;
}

/* The data is copied, so that the sanitizer sees any read beyond it. */
static int tell_event(const struct kutap_event *event, void *context)
{
	const struct telling *telling = context;
	struct kutap_event copy = *event;
	void *data = malloc(event->data_bytes + !event->data_bytes);

	assert_int_equal(event->thread->tid, TID);
	fprintf(telling->out, "[%s]", event->name);
	if (event->data)
		copy.data = memcpy(data, event->data, event->data_bytes);
	if (event->type == KUTAP_EVENT_COUNTER)
		fprintf(telling->out, " %" PRId64, event->value);
	kutap_event_visit_fields(telling->trace, &copy, tell_field, telling->out);
	free(data);
	return 0;
}

static void write_trace(int fd, const char *name, const char *format, const char *counter,
			const void *data, size_t bytes)
{
	struct kutap_thread thread = { .tid = TID };
	struct kutap_event event = {
		.type = KUTAP_EVENT_TRACEPOINT,
		.thread = &thread,
		.code = FORMAT_ID,
		.data = data,
		.data_bytes = bytes,
	};
	struct kt_builder *builder;
	struct kt_writer *writer;

	assert_int_equal(kt_builder_open(fd, &(struct kt_file_header){ .clock_hz = 1000000000 },
					 false, &builder, NULL),
			 0);
	writer = kt_builder_writer(builder);
	kt_writer_name(writer, KT_NAME_TRACEPOINT, 0, FORMAT_ID, name, NULL);
	kt_writer_name(writer, KT_NAME_TRACEPOINT, 1, FORMAT_ID, format, NULL);
	kt_writer_name(writer, KT_NAME_COUNTER, 0, 0, counter, NULL);
	assert_int_equal(kt_builder_put(builder, 10, &event, NULL), 0);
	assert_int_equal(kt_builder_finish(builder, 20, NULL), 0);
	kt_builder_close(builder);
}

/* What a reader makes of one record. It lasts until the next call. */
static const char *read_back(const char *name, const char *format, const char *counter,
			     const void *data, size_t bytes)
{
	static char told[1 << 16];
	struct telling telling = { .out = fmemopen(told, sizeof(told), "w") };
	int fd = memfd_create("trace", 0);
	struct kutap_cursor *cursor;

	write_trace(fd, name, format, counter, data, bytes);
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(kutap_trace_open_fd(fd, &telling.trace, NULL), 0);
	assert_int_equal(kutap_cursor_open(telling.trace, NULL, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, tell_event, NULL, &telling, NULL), 0);
	kutap_cursor_close(cursor);
	kutap_trace_close(telling.trace);
	fclose(telling.out);
	close(fd);
	return told;
}

static void every_kind_of_field_reads_back(void **state)
{
	assert_string_equal(
		read_back("a:demo", every_kind, "a:demo.size/level,path", &sample, sizeof(sample)),
		"[a:demo] level=-3 mac=ab01 comm=full size=21474836480 where=@ffff0010 pair=-1,2 "
		"path=/\\x1b blob=1b00 rest=end[demo.size level=-3 path=/\\x1b] 21474836480");
}

static void cpu_frequency_gives_a_track_for_each_cpu(void **state)
{
	static const uint32_t record[] = { 0, 0, 2400000, 3 };

	assert_string_equal(read_back("power:cpu_frequency",
				      FIELD("u32 state", 8, 4, 0) FIELD("u32 cpu_id", 12, 4, 0), "",
				      record, sizeof(record)),
			    "[power:cpu_frequency] state=2400000 cpu_id=3"
			    "[CPU 3 frequency (kHz)] 2400000");
}

static void what_lies_outside_the_record_is_left_out(void **state)
{
	assert_string_equal(read_back("a:demo", every_kind, "a:demo.size/path", &sample, 48),
			    "[a:demo] level=-3 mac=ab01 comm=full size=21474836480 "
			    "where=@ffff0010 pair=-1,2");
	assert_string_equal(read_back("a:demo", every_kind, "a:demo.size", NULL, 0), "[a:demo]");
}

static void nonsense_is_left_out(void **state)
{
	/* clang-format off */
	static const char format[] =
		FIELD("int far", 65535, 8, 0)
		FIELD("int before", -4, 4, 0)
		FIELD("int huge", 8, 99999999999999999999, 0)
		FIELD("", 8, 2, 0)
		FIELD("]", 8, 2, 0)
		FIELD("int \"quoted\"", 8, 2, 0)
		FIELD("__data_loc char[] narrow", 40, 1, 0)
		FIELD("int odd", 8, 3, 0)
		FIELD("int none[0]", 8, 2, 0)
		"field:int unfinished";
	/* clang-format on */

	assert_string_equal(read_back("a:demo", format, "a:demo.odd", &sample, sizeof(sample)),
			    "[a:demo] odd=fdffab none=fdff");
}

static void no_mangled_format_harms_the_reader(void **state)
{
	static const char likely_bytes[] = "0123456789[];:*\n \xff";
	unsigned int seed = 1;

	for (int round = 0; round < 600; round++) {
		char format[sizeof(every_kind)];
		uint8_t data[sizeof(sample)];

		memcpy(format, every_kind, sizeof(format));
		memcpy(data, &sample, sizeof(data));
		for (int i = 0; i < round % 40; i++)
			format[rand_r(&seed) % (sizeof(format) - 1)] =
				likely_bytes[rand_r(&seed) % (sizeof(likely_bytes) - 1)];
		data[rand_r(&seed) % sizeof(data)] = rand_r(&seed);
		assert_memory_equal(read_back("a:demo", format, "a:demo.size/level,path,comm,where",
					      data, sizeof(data) - round % 3),
				    "[a:demo]", 8);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_field_reads_back),
		cmocka_unit_test(cpu_frequency_gives_a_track_for_each_cpu),
		cmocka_unit_test(what_lies_outside_the_record_is_left_out),
		cmocka_unit_test(nonsense_is_left_out),
		cmocka_unit_test(no_mangled_format_harms_the_reader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

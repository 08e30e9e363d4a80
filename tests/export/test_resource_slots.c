/* SPDX-License-Identifier: MIT */
/* The records of files and sockets, word by word as the module writes them. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "copies.h"
#include "standard_names.h"

#define STATE KUTAP_RECORD(KUTAP_RECORD_STATE, 0, 0)
#define TEXT(words) KUTAP_RECORD(KUTAP_RECORD_TEXT, 0, words)
#define RESOURCE(slot, type, flags, words) \
	KUTAP_RECORD(KUTAP_RECORD_RESOURCE, KUTAP_RESOURCE_ARG(slot, type, flags), words)
#define USE(slot) KUTAP_RECORD(KUTAP_RECORD_USE, slot, 0)
#define SOCKET(slot, op, words) KUTAP_RECORD(KUTAP_RECORD_SOCKET, (slot) | (op) << 8, words)
#define FRAGMENT(is_continued, ...)                                               \
	{                                                                         \
		.continues = (is_continued), .data = (uint64_t[]){ __VA_ARGS__ }, \
		.bytes = sizeof((uint64_t[]){ __VA_ARGS__ })                      \
	}
#define OPEN(...)                                             \
	open_fragments((struct kt_fragment[]){ __VA_ARGS__ }, \
		       sizeof((struct kt_fragment[]){ __VA_ARGS__ }) / sizeof(struct kt_fragment))
#define ONES UINT64_C(0x0101010101010101)
#define FULL_TEXT(byte)                                                                \
	TEXT(7), ONES *(byte), ONES *(byte), ONES *(byte), ONES *(byte), ONES *(byte), \
		ONES *(byte), ONES *(byte)

static struct kutap_trace *open_fragments(const struct kt_fragment *fragments, size_t count)
{
	int fd = memfd_create("fragments", 0);
	struct kt_writer *writer;

	assert_int_equal(kt_writer_open(fd, &standard_header, false, &writer, NULL), 0);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(kt_writer_fragment(writer, &fragments[i], NULL), 0);
	assert_int_equal(kt_writer_finish(writer, &(struct kt_clock_sample){ .ticks = 10 }, NULL),
			 0);
	kt_writer_close(writer);
	return open_copy(fd);
}

static void assert_names_once(struct kutap_trace *trace, const char *const *names)
{
	struct reading reading = read_trace(trace, NULL, 0);
	struct kutap_event batch[16];
	struct kutap_cursor *cursor;
	size_t count = 0;

	while (names[count])
		count++;
	assert_int_equal(reading.event_count, count);
	assert_int_equal(kutap_cursor_open(trace, NULL, &cursor, NULL), 0);
	assert_int_equal(
		kutap_cursor_read_events(cursor, batch, ARRAY_SIZE(batch), sizeof(*batch), NULL),
		count);
	for (size_t i = 0; i < count; i++) {
		assert_string_equal(reading.events[i].name, names[i]);
		assert_string_equal(batch[i].name, names[i]);
	}
	kutap_cursor_close(cursor);
	reading_free(&reading);
}

/* In a visit, in a batch, and after being encoded again. It closes the trace. */
static void assert_names(struct kutap_trace *trace, const char *const *names)
{
	struct kutap_trace *copy = open_copy(trimmed(trace, NULL, 0));

	assert_names_once(trace, names);
	assert_names_once(copy, names);
	kutap_trace_close(copy);
	kutap_trace_close(trace);
}

static void a_socket_has_its_addresses_and_counts(void **state)
{
	struct kutap_trace *trace = OPEN(
		FRAGMENT(false, STATE, RESOURCE(7, KUTAP_TYPE_TCP4, KUTAP_RESOURCE_ACCEPTED, 2),
			 UINT64_C(0x0000000413880050), UINT64_C(0x0200000a0100007f),
			 SOCKET(7, KUTAP_OP_READ, 1), KUTAP_SOCKET_WORD(1000, 12),
			 SOCKET(7, KUTAP_OP_CLOSE, 0)));
	const struct kutap_socket wanted = {
		.local_address = { 127, 0, 0, 1 },
		.remote_address = { 10, 0, 0, 2 },
		.network_namespace = 4,
		.local_port = 80,
		.remote_port = 5000,
		.flags = KUTAP_SOCKET_ACCEPTED,
	};
	struct reading reading = read_trace(trace, NULL, 0);

	assert_int_equal(reading.event_count, 2);
	assert_memory_equal(reading.events[0].data, &wanted, sizeof(wanted));
	assert_int_equal(reading.events[0].code, KUTAP_STEP_READ);
	assert_int_equal(reading.events[0].value, 12);
	assert_int_equal(reading.events[0].detail, 1000);
	assert_int_equal(reading.events[1].code, KUTAP_STEP_CLOSE);
	assert_int_equal(reading.events[1].value | reading.events[1].detail, 0);
	reading_free(&reading);
	kutap_trace_close(trace);
}

static void an_event_keeps_its_name_when_the_slot_is_defined_again(void **state)
{
	assert_names(
		OPEN(FRAGMENT(false, STATE, TEXT(1), 'a', RESOURCE(1, KUTAP_TYPE_FILE, 0, 0),
			      USE(1), TEXT(1), 'b', RESOURCE(1, KUTAP_TYPE_UNIX, 0, 0),
			      SOCKET(1, 0, 0), USE(1), RESOURCE(1, KUTAP_TYPE_PIPE, 0, 0), USE(1))),
		(const char *[]){ "a", "b", "b", "", NULL });
}

static void slots_and_text_last_for_a_block_and_no_longer(void **state)
{
	assert_names(
		OPEN(FRAGMENT(false, STATE, TEXT(1), 'a'),
		     FRAGMENT(true, RESOURCE(1, KUTAP_TYPE_FILE, 0, 0)),
		     FRAGMENT(true, USE(1), TEXT(1), 'b'),
		     FRAGMENT(false, STATE, USE(1), RESOURCE(2, KUTAP_TYPE_FILE, 0, 0), USE(2))),
		(const char *[]){ "a", "", NULL });
}

static void what_is_undefined_or_unknown_is_skipped(void **state)
{
	assert_names(OPEN(FRAGMENT(false, STATE, USE(1), SOCKET(1, 0, 0), TEXT(1), 'a',
				   RESOURCE(1, KUTAP_TYPE_FILE, 0, 0), SOCKET(1, 0, 0), USE(1),
				   TEXT(1), 'b', RESOURCE(1, 99, 0, 0), USE(1),
				   RESOURCE(2, KUTAP_TYPE_UNIX, 0, 0), SOCKET(2, 99, 0), USE(2))),
		     (const char *[]){ "a", "", NULL });
}

static void the_longest_name_is_whole_and_plain(void **state)
{
	char name[KT_RESOURCE_TEXT_BYTES], *end = stpcpy(name, "...");

	for (size_t i = 0; i < KUTAP_RESOURCE_NAME_BYTES; i++)
		end = stpcpy(end, "\\x01");
	assert_names(
		OPEN(FRAGMENT(false, STATE, FULL_TEXT(1), FULL_TEXT(1), FULL_TEXT(1), FULL_TEXT(1),
			      FULL_TEXT('x'),
			      RESOURCE(0, KUTAP_TYPE_FILE, KUTAP_RESOURCE_NAME_CUT, 0), USE(0))),
		(const char *[]){ name, NULL });
}

static void a_longer_name_loses_its_start(void **state)
{
	char script[1024], name[256];

	snprintf(script, sizeof(script),
		 "file long /%0300d\nfile odd caf\\\\xc3\\\\xa9\nfile dots ...a\n"
		 "0 0 resource long\n0 0 resource odd\n0 0 resource dots\nend 1us",
		 7);
	snprintf(name, sizeof(name), "...%0*d", KUTAP_RESOURCE_NAME_BYTES, 7);
	assert_names(open_script(script), (const char *[]){ name, "caf\\xc3\\xa9", "...a", NULL });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_socket_has_its_addresses_and_counts),
		cmocka_unit_test(an_event_keeps_its_name_when_the_slot_is_defined_again),
		cmocka_unit_test(slots_and_text_last_for_a_block_and_no_longer),
		cmocka_unit_test(what_is_undefined_or_unknown_is_skipped),
		cmocka_unit_test(the_longest_name_is_whole_and_plain),
		cmocka_unit_test(a_longer_name_loses_its_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: MIT */
/* Files that are cut, damaged, from a later release, or sound but full of nonsense. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/resource_record.h"
#include "reading.h"
#include "standard_names.h"

struct file {
	uint8_t *data;
	size_t bytes;
	uint64_t events;
};

/* Gives -1 if the bytes are refused. A copy of the exact size lets the sanitizer see overruns. */
static int64_t events_in(const uint8_t *data, size_t bytes, bool *complete)
{
	uint8_t *copy = malloc(bytes ? bytes : 1);
	struct kutap_trace *trace;
	struct kutap_error error;
	struct reading reading;

	if (!copy)
		abort();
	memcpy(copy, data, bytes);
	if (kutap_trace_open_memory(copy, bytes, &trace, &error)) {
		assert_true(error.message[0]);
		free(copy);
		return -1;
	}
	reading = read_trace(trace, NULL, 0);
	assert_tiled(trace, &reading, 0, kutap_trace_info(trace)->duration_ns);
	*complete = kutap_trace_info(trace)->complete;
	assert_int_equal(*complete, !kutap_trace_problem(trace, 0));
	reading_free(&reading);
	kutap_trace_close(trace);
	free(copy);
	return reading.event_count;
}

static struct file make_file(bool compress)
{
	struct workload workload = {
		.seed = 1,
		.events = 100,
		.cpus = 3,
		.threads = 4,
		.compress = compress,
	};
	int fd = memfd_create("trace", 0);
	bool complete = false;
	struct file file;

	assert_int_equal(workload_write(&workload, fd, NULL), 0);
	file.bytes = lseek(fd, 0, SEEK_END);
	file.data = mmap(NULL, file.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	assert_true(file.data != MAP_FAILED);
	close(fd);
	file.events = events_in(file.data, file.bytes, &complete);
	assert_true(complete);
	return file;
}

static void a_file_cut_anywhere_opens_up_to_the_cut(void **state)
{
	const size_t header_end =
		KT_FILE_PREAMBLE_BYTES + KT_CHUNK_HEADER_BYTES + KT_FILE_HEADER_BYTES;

	for (int compress = 0; compress < 2; compress++) {
		struct file file = make_file(compress);
		int64_t most = -1;

		for (size_t bytes = 0; bytes < file.bytes; bytes++) {
			bool complete = false;
			int64_t events = events_in(file.data, bytes, &complete);

			if (complete || events < most || (events < 0 && bytes >= header_end))
				fail_msg("cut at %zu of %zu: %d events after %d, complete %d",
					 bytes, file.bytes, (int)events, (int)most, complete);
			most = events;
		}
		assert_int_equal(most, file.events);
		munmap(file.data, file.bytes);
	}
}

static void a_changed_byte_is_noticed_and_costs_at_most_its_chunk(void **state)
{
	for (int compress = 0; compress < 2; compress++) {
		struct file file = make_file(compress);

		for (size_t at = KT_FILE_PREAMBLE_BYTES; at < file.bytes; at++) {
			bool complete = false;
			int64_t events;

			file.data[at] ^= 1 << at % 8;
			events = events_in(file.data, file.bytes, &complete);
			file.data[at] ^= 1 << at % 8;
			/* Reading by the index may pass over a chunk that it does not need. */
			if (events <= 0 || (complete && events != (int64_t)file.events))
				fail_msg("byte %zu of %zu: %d events, complete %d", at, file.bytes,
					 (int)events, complete);
		}
		munmap(file.data, file.bytes);
	}
}

/* Entries of each kind that exists, and of some that do not, with any arguments in any order. */
static uint64_t any_word(uint64_t *random, uint64_t *ticks)
{
	static const uint16_t entries[] = {
		0x206, 0x208, 0x220, 0x221, 0x225, 0x229, 0x230, 0x231, 0x232,
		0x233, 0x234, 0x235, 0x236, 0x237, 0x280, 0x40e, 0x60e, 0x501,
		0x701, 0x5ff, 0x7ff, 0x800, 0xa00, 0xdfe, 0xffe, 0xdff, 0xfff,
	};
	uint64_t bits = next_random(random), kind = next_random(random), word;
	uint32_t arg = kind >> 8 & 3 ? bits % 4 : bits;

	if (kind % 16 == 0)
		return bits;
	if (kind % 16 > 12)
		word = KUTAP_RECORD(
			KUTAP_RECORD_TEXT + (kind >> 16) % 4,
			KUTAP_RESOURCE_ARG(bits % 3, (bits >> 8) % 10, bits >> 16 & 0xff),
			(kind >> 32) % 8);
	else if (kind % 16 < 6)
		word = KUTAP_RECORD(kind % 16 < 3 ? KUTAP_RECORD_STATE : (kind >> 16) % 32, arg,
				    (kind >> 32) % 8);
	else
		word = KUTAP_ENTRY(entries[(kind >> 16) % ARRAY_SIZE(entries)], arg);
	if (word >> KUTAP_ENTRY_SHIFT == KUTAP_ENTRY_TIME && bits % 8)
		word = KUTAP_ENTRY(KUTAP_ENTRY_TIME, *ticks >> KUTAP_STAMP_BITS);
	*ticks += bits >> 57;
	return *ticks << KUTAP_STAMP_SHIFT | word;
}

static struct kutap_trace *open_nonsense(uint64_t seed)
{
	struct kt_clock_sample sample = standard_header.start;
	int fd = memfd_create("nonsense", 0);
	struct kutap_trace *trace;
	struct kt_writer *writer;
	uint64_t words[200];

	assert_int_equal(kt_writer_open(fd, &standard_header, seed % 2, &writer, NULL), 0);
	for (int i = 0; i < 12; i++) {
		uint64_t bits = next_random(&seed);
		struct kt_fragment fragment = {
			.cpu = bits % 3,
			.stream = (bits >> 8) % 8 == 0,
			.continues = bits >> 16 & 1,
			.ticks = (bits >> 24) % 32 ? sample.ticks : bits,
			.data = words,
			.bytes = (1 + (bits >> 32) % ARRAY_SIZE(words)) * sizeof(words[0]),
		};

		for (size_t j = 0; j < ARRAY_SIZE(words); j++)
			words[j] = any_word(&seed, &sample.ticks);
		assert_int_equal(kt_writer_fragment(writer, &fragment, NULL), 0);
		if (bits >> 62 == 0)
			assert_int_equal(kt_writer_watermark(writer, &sample, NULL), 0);
	}
	sample.ticks <<= seed % 24;
	assert_int_equal(seed % 5 ? kt_writer_finish(writer, &sample, NULL)
				  : kt_writer_watermark(writer, &sample, NULL),
			 0);
	kt_writer_close(writer);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	assert_int_equal(kutap_trace_open_fd(fd, &trace, NULL), 0);
	close(fd);
	return trace;
}

static void nonsense_in_sound_chunks_still_tiles_and_has_names(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		struct kutap_trace *trace = open_nonsense(seed);
		int64_t end_ns = kutap_trace_info(trace)->duration_ns;
		struct kutap_selection window = { .size = sizeof(window),
						  .from_ns = seed % 3 ? 0 : end_ns / 2 };
		struct reading reading = read_trace(trace, &window, 0);

		assert_tiled(trace, &reading, window.from_ns, end_ns);
		for (size_t i = 0; i < reading.event_count; i++) {
			const struct kutap_event *event = &reading.events[i];

			assert_non_null(kutap_event_type_name(event->type));
			if (KUTAP_BIT(event->type) & KT_RESOURCE_EVENTS)
				assert_true(kt_resource_event_is_valid(event));
		}
		for (size_t i = 0; i < reading.span_count; i++) {
			assert_non_null(kutap_span_kind_name(reading.spans[i].kind));
			assert_non_null(reading.spans[i].name);
		}
		reading_free(&reading);
		kutap_trace_close(trace);
	}
}

static void entries_and_names_of_a_later_release_are_skipped(void **state)
{
	const uint64_t words[] = {
		KUTAP_RECORD(KUTAP_RECORD_STATE, 0, 0),
		KUTAP_RECORD(200, 0, 1),
		KUTAP_ENTRY(KUTAP_ENTRY_IPI, 1), /* the unknown record's payload */
		KUTAP_ENTRY(0x27f, 0),
		KUTAP_ENTRY(KUTAP_ENTRY_IPI, 2),
	};
	struct kt_fragment fragment = { .data = words, .bytes = sizeof(words) };
	int fd = memfd_create("later", 0);
	struct kutap_trace *trace;
	struct kt_writer *writer;
	struct reading reading;

	assert_int_equal(kt_writer_open(fd, &standard_header, false, &writer, NULL), 0);
	assert_int_equal(kt_writer_name(writer, 200, 0, 0, "of an unknown kind", NULL), 0);
	assert_int_equal(kt_writer_fragment(writer, &fragment, NULL), 0);
	assert_int_equal(kt_writer_finish(writer, &(struct kt_clock_sample){ .ticks = 10 }, NULL),
			 0);
	kt_writer_close(writer);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	assert_int_equal(kutap_trace_open_fd(fd, &trace, NULL), 0);
	close(fd);
	reading = read_trace(trace, NULL, 0);
	assert_int_equal(reading.event_count, 1);
	assert_int_equal(reading.events[0].value, 2);
	assert_true(kutap_trace_info(trace)->complete);
	reading_free(&reading);
	kutap_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_cut_anywhere_opens_up_to_the_cut),
		cmocka_unit_test(a_changed_byte_is_noticed_and_costs_at_most_its_chunk),
		cmocka_unit_test(nonsense_in_sound_chunks_still_tiles_and_has_names),
		cmocka_unit_test(entries_and_names_of_a_later_release_are_skipped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

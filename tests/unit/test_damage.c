/* SPDX-License-Identifier: MIT */
/* A file cut at each byte, and with each byte changed. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/file.h"
#include "reading.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_cut_anywhere_opens_up_to_the_cut),
		cmocka_unit_test(a_changed_byte_is_noticed_and_costs_at_most_its_chunk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* A live cursor, and a CPU that commits its entries later than the cursor has waited for them. */
#include "decode/merge.h"
#undef ARRAY_SIZE
#include "reading.h"

#define MS INT64_C(1000000)

/* Hands out CPU 0's chunks of a file with a horizon of 20 ms, and only then CPU 1's. */
struct late_feed {
	struct kt_feed feed;
	struct kutap_trace *trace;
	uint32_t cpu;
};

static int scan(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error)
{
	struct late_feed *late = (struct late_feed *)feed;
	const struct kt_input *input = &late->trace->input;
	uint8_t bytes[KT_CHUNK_HEADER_BYTES];
	struct kt_ref ref = { 0 };

	/* Byte by byte, which finds each chunk's header by its checksum. */
	for (uint64_t at = 0; at + sizeof(bytes) <= input->bytes; at++) {
		assert_int_equal(kt_input_read(input, at, bytes, sizeof(bytes), error), 0);
		ref.offset = at + sizeof(bytes);
		if (kt_chunk_unpack(bytes, &ref.chunk) && ref.chunk.type == KT_CHUNK_STREAM &&
		    ref.chunk.cpu == late->cpu)
			assert_int_equal(kt_merge_queue(merge, &ref, error), 0);
	}
	feed->horizon_ns = late->cpu ? 40 * MS : 20 * MS;
	return !late->cpu++;
}

static int load(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		struct kutap_error *error)
{
	return kt_input_read(&((struct late_feed *)feed)->trace->input, ref->offset, buffer,
			     ref->chunk.raw_bytes, error)
		       ?: (int)ref->chunk.raw_bytes;
}

static void close_feed(struct kt_feed *feed)
{
}

static int open_feed(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
		     struct kutap_error *error)
{
	static struct late_feed late;

	late = (struct late_feed){ { .horizon_ns = -KT_TIME_LIMIT_NS,
				     .scan = scan,
				     .load = load,
				     .close = close_feed },
				   trace };
	*feed = &late.feed;
	return 0;
}

static void a_late_event_is_put_at_the_time_already_passed(void **state)
{
	static const int64_t expected_ms[] = { 5, 15, 20, 25, 30 };
	struct kutap_trace *trace = open_script("thread a 10\nthread b 11\n"
						"0 0 run a\n0 1 run b\n"
						"5ms 0 mark early 0\n"
						"10ms 1 mark late 0\n"
						"15ms 0 mark passed 0\n"
						"25ms 1 mark punctual 0\n"
						"30ms 0 mark last 0\n"
						"end 40ms\n");
	struct reading reading;
	size_t marks = 0;

	trace->open_feed = open_feed;
	reading = read_trace(trace, NULL, 0);
	for (size_t i = 0; i < reading.event_count; i++) {
		if (reading.events[i].type != KUTAP_EVENT_MARK)
			continue;
		assert_in_range(marks, 0, ARRAY_SIZE(expected_ms) - 1);
		assert_int_equal(reading.events[i].time_ns, expected_ms[marks++] * MS);
	}
	assert_int_equal(marks, ARRAY_SIZE(expected_ms));
	reading_free(&reading);
	kutap_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_late_event_is_put_at_the_time_already_passed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

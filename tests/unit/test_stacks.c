// SPDX-License-Identifier: MIT
/* Stacks from the writer to the reader: whole, in windows, named late, cut short and damaged. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "decode/copy.h"
#include "format/stack_writer.h"
#include "reading.h"

#define SAMPLES 6000
#define LOCATIONS 60
#define MAX_DEPTH 12
#define THREADS 7
#define START_TICKS 1000
#define DURATION_NS (600 * NS_PER_MS)
#define KERNEL_ADDRESS UINT64_C(0xffffffff81234500)

/* Sample number n lasts n + 1 ns, which tells it from the others. */
static struct truth {
	struct kt_stack_sample sample;
	uint32_t places[MAX_DEPTH];
	size_t depth;
	uint32_t flags;
} truths[SAMPLES];

struct file {
	uint8_t *data;
	size_t bytes;
	size_t unnamed_bytes; /* how much of it comes before the names */
};

static bool in_kernel(uint32_t place)
{
	return place % 3 == 0;
}

static size_t function_count(uint32_t place)
{
	return place % 5 == 1 ? 3 : 1;
}

static struct kt_stack_thread thread_numbered(uint32_t number)
{
	struct kt_stack_thread thread = { 100 + number, { 100, .start_ns = number, .name = "t" } };

	return thread;
}

static uint32_t add_place(struct kt_stack_writer *writer, uint32_t place)
{
	struct kt_stack_object kernel = { "[kernel]", NULL, KUTAP_FRAME_IN_KERNEL };
	struct kt_stack_object program = { "/bin/a\n", NULL, 0 };
	int object = kt_stack_writer_object(writer, in_kernel(place) ? &kernel : &program, 0, NULL);
	int id = kt_stack_writer_location(
		writer, object, in_kernel(place) ? KERNEL_ADDRESS + place : place, NULL, NULL);

	assert_true(object > 0 && id > 0);
	return id;
}

static void name_places(struct kt_stack_writer *writer, const char *prefix)
{
	for (uint32_t place = 0; place < LOCATIONS; place++) {
		char name[32];
		struct kt_stack_function functions[] = { { name, "a.c", 0 },
							 { name, "a.c", 1 },
							 { name, "a.c", 2 } };

		snprintf(name, sizeof(name), "%s%u", prefix, place);
		assert_int_equal(kt_stack_writer_name(writer, add_place(writer, place), 0,
						      functions, function_count(place), NULL),
				 0);
	}
}

static void put_sample(struct kt_stack_writer *writer, size_t number, uint64_t *random)
{
	struct truth *truth = &truths[number];
	uint64_t start = START_TICKS + number * 90000 + next_random(random) % (20 * NS_PER_MS);
	uint32_t locations[MAX_DEPTH];

	truth->depth = next_random(random) % MAX_DEPTH;
	truth->flags = next_random(random) % 4;
	for (size_t i = 0; i < truth->depth; i++) {
		truth->places[i] = next_random(random) % (i + 3 < truth->depth ? LOCATIONS : 4);
		locations[i] = add_place(writer, truth->places[i]);
	}
	truth->sample = (struct kt_stack_sample){
		.kind = next_random(random) % 3,
		.cpu = next_random(random) % 4,
		.stack = kt_stack_writer_stack(writer, locations, truth->depth, truth->flags, NULL),
		.start_ticks = start,
		.end_ticks = start + number + 1,
		.thread = thread_numbered(next_random(random) % THREADS),
		.woken = thread_numbered(next_random(random) % THREADS),
	};
	assert_int_equal(kt_stack_writer_sample(writer, &truth->sample, NULL), 0);
}

static struct file take_file(int fd)
{
	struct file file = { .bytes = lseek(fd, 0, SEEK_END) };

	file.data = malloc(file.bytes);
	assert_int_equal(pread(fd, file.data, file.bytes, 0), file.bytes);
	close(fd);
	return file;
}

static struct file make_file(uint64_t seed, bool compress)
{
	struct kt_file_header header = { KUTAP_SOURCE_MODULE, 0, NS_PER_S, { START_TICKS } };
	struct kt_clock_sample end = { START_TICKS + DURATION_NS, DURATION_NS, DURATION_NS };
	int fd = memfd_create("stacks", 0);
	struct kt_stack_writer *stacks;
	struct kt_writer *writer;
	size_t unnamed_bytes;
	struct file file;

	assert_int_equal(kt_writer_open(fd, &header, compress, &writer, NULL), 0);
	assert_int_equal(kt_stack_writer_open(writer, &stacks, NULL), 0);
	assert_int_equal(kt_writer_watermark(writer, &end, NULL), 0);
	for (size_t i = 0; i < SAMPLES; i++)
		put_sample(stacks, i, &seed);
	assert_int_equal(kt_stack_writer_flush(stacks, NULL), 0);
	unnamed_bytes = kt_writer_bytes(writer);
	name_places(stacks, "wrong");
	name_places(stacks, "f");
	for (uint32_t object = 1; object <= 2; object++)
		assert_int_equal(kt_stack_writer_build_id(stacks, object, "abcd", NULL), 0);
	assert_int_equal(kt_stack_writer_flush(stacks, NULL), 0);
	assert_int_equal(kt_writer_finish(writer, &end, NULL), 0);
	kt_stack_writer_close(stacks);
	kt_writer_close(writer);
	file = take_file(fd);
	file.unnamed_bytes = unnamed_bytes;
	return file;
}

static struct kutap_trace *open_file(struct file file, size_t bytes)
{
	struct kutap_trace *trace;

	assert_int_equal(kutap_trace_open_memory(file.data, bytes, &trace, NULL), 0);
	return trace;
}

struct check {
	const char *prefix; /* of the functions, or NULL if they have no names */
	bool may_lack_frames;
	size_t count;
};

static void check_frame(const struct check *check, const struct kutap_frame *frame, uint32_t place,
			size_t line, bool is_inlined)
{
	char name[32] = "";

	if (check->prefix)
		snprintf(name, sizeof(name), "%s%u", check->prefix, place);
	assert_string_equal(frame->function, name);
	assert_string_equal(frame->object, in_kernel(place) ? "[kernel]" : "/bin/a\\x0a");
	assert_string_equal(frame->build_id, check->prefix ? "abcd" : "");
	assert_int_equal(frame->offset, in_kernel(place) ? 0 : place);
	assert_int_equal(frame->line, line);
	assert_int_equal(frame->flags, (in_kernel(place) ? KUTAP_FRAME_IN_KERNEL : 0) |
					       (is_inlined ? KUTAP_FRAME_INLINED : 0));
}

static int check_sample(const struct kutap_stack_sample *sample, void *context)
{
	const struct truth *truth = &truths[sample->dur_ns - 1];
	const struct kutap_stack *stack = sample->stack;
	struct check *check = context;
	size_t at = 0;

	check->count++;
	assert_int_equal(sample->start_ns, truth->sample.start_ticks - START_TICKS);
	assert_int_equal(sample->kind, truth->sample.kind);
	assert_int_equal(sample->cpu, truth->sample.cpu);
	assert_int_equal(sample->thread->tid, truth->sample.thread.tid);
	assert_int_equal(sample->woken ? sample->woken->tid : 0,
			 sample->kind == KUTAP_STACK_WAKER ? truth->sample.woken.tid : 0);
	for (size_t i = 0; i < truth->depth; i++) {
		uint32_t place = truth->places[i];
		size_t count = check->prefix ? function_count(place) : 1;

		if (check->may_lack_frames && at == stack->frame_count) {
			assert_true(stack->flags & KUTAP_STACK_TRUNCATED);
			return 0;
		}
		assert_true(at + count <= stack->frame_count);
		for (size_t line = 0; line < count; line++)
			check_frame(check, stack->frames[at++], place, line, line + 1 < count);
	}
	assert_int_equal(stack->frame_count, at);
	assert_int_equal(stack->flags, truth->flags);
	return 0;
}

static size_t check_trace(struct kutap_trace *trace, struct check check)
{
	assert_int_equal(kutap_stacks_visit(trace, NULL, check_sample, &check, NULL), 0);
	return check.count;
}

static void all_comes_back_under_its_last_name(void **state)
{
	for (int compress = 0; compress < 2; compress++) {
		struct file file = make_file(compress, compress);
		struct kutap_trace *trace = open_file(file, file.bytes);

		assert_int_equal(check_trace(trace, (struct check){ "f" }), SAMPLES);
		assert_true(kutap_trace_info(trace)->complete);
		kutap_trace_close(trace);
		free(file.data);
	}
}

static void a_kernel_address_is_never_stored(void **state)
{
	struct file file = make_file(2, false);
	uint8_t varint[KT_VARINT_BYTES];
	uint64_t address = KERNEL_ADDRESS;

	kt_put_varint(varint, address);
	assert_null(memmem(file.data, file.bytes, varint + 1, 6));
	assert_null(memmem(file.data, file.bytes, (uint8_t *)&address + 1, 6));
	free(file.data);
}

static bool is_selected(const struct kt_stack_sample *sample, const struct kutap_selection *wanted)
{
	int64_t start_ns = sample->start_ticks - START_TICKS,
		end_ns = sample->end_ticks - START_TICKS;
	bool wakes = sample->kind == KUTAP_STACK_WAKER, waits = sample->kind == KUTAP_STACK_WAIT;

	if (wanted->tid_count && sample->thread.tid != *wanted->tids &&
	    !(wakes && sample->woken.tid == *wanted->tids))
		return false;
	if (wanted->cpu_count && (waits ? !wanted->tid_count : sample->cpu != *wanted->cpus))
		return false;
	if (waits)
		return end_ns > wanted->from_ns && start_ns < wanted->to_ns;
	if (wakes)
		return end_ns > wanted->from_ns && end_ns <= wanted->to_ns;
	return start_ns >= wanted->from_ns && start_ns < wanted->to_ns;
}

static void a_selection_gives_just_what_is_in_it(void **state)
{
	struct file file = make_file(3, true);
	struct kutap_trace *trace = open_file(file, file.bytes);
	uint64_t random = 3, found = 0;

	for (int round = 0; round < 100; round++) {
		/* Each begins at an edge of a sample. */
		const struct kt_stack_sample *edge = &truths[next_random(&random) % SAMPLES].sample;
		int64_t from_ns = (round % 2 ? edge->start_ticks : edge->end_ticks) - START_TICKS;
		uint32_t cpu = next_random(&random) % 4, tid = 100 + next_random(&random) % THREADS;
		struct kutap_selection selection = {
			sizeof(selection),
			from_ns,
			from_ns + 1 + next_random(&random) % (30 * NS_PER_MS),
			&cpu,
			round % 3 == 0,
			&tid,
			round % 5 < 2,
		};
		uint64_t wanted[4] = { 0 }, counts[4];

		for (size_t i = 0; i < SAMPLES; i++)
			wanted[truths[i].sample.kind] += is_selected(&truths[i].sample, &selection);
		assert_int_equal(kutap_stacks_count(trace, &selection, counts, 4, NULL), 0);
		assert_memory_equal(counts, wanted, sizeof(counts));
		found += counts[KUTAP_STACK_WAIT];
	}
	assert_true(found > 1000);
	kutap_trace_close(trace);
	free(file.data);
}

static void a_window_reads_only_its_own_samples(void **state)
{
	struct kutap_selection start = { sizeof(start), 0, 10 * NS_PER_MS };
	struct file file = make_file(4, false);
	struct kutap_trace *trace = open_file(file, file.bytes);
	uint64_t count;

	file.data[file.unnamed_bytes - 1] ^= 1;
	assert_int_equal(kutap_stacks_count(trace, &start, &count, 1, NULL), 0);
	assert_true(count && kutap_trace_info(trace)->complete);
	assert_in_range(check_trace(trace, (struct check){ "f" }), SAMPLES / 2, SAMPLES - 1);
	assert_false(kutap_trace_info(trace)->complete);
	kutap_trace_close(trace);
	free(file.data);
}

static void a_file_that_is_cut_short_gives_its_stacks_unnamed(void **state)
{
	struct file file = make_file(5, true);
	size_t count = 0;

	for (size_t part = 1; part <= 12; part++) {
		struct kutap_trace *trace = open_file(file, file.unnamed_bytes * part / 12);
		size_t before = count;

		count = check_trace(trace, (struct check){ NULL });
		assert_true(count >= before);
		kutap_trace_close(trace);
	}
	assert_int_equal(count, SAMPLES);
	free(file.data);
}

/* The first chunk of frames, which defines the objects, is spared. */
static void damage_loses_frames_and_never_gives_wrong_ones(void **state)
{
	struct file file = make_file(6, false);

	for (size_t part = 6; part < 12; part++) {
		struct kutap_trace *trace;

		file.data[file.unnamed_bytes * part / 12] ^= 0x10;
		trace = open_file(file, file.bytes);
		assert_true(check_trace(trace, (struct check){ "f", true }) > SAMPLES / 4);
		assert_false(kutap_trace_info(trace)->complete);
		kutap_trace_close(trace);
		file.data[file.unnamed_bytes * part / 12] ^= 0x10;
	}
	free(file.data);
}

static int rename_all(struct kt_writer *file, void *context, struct kutap_error *error)
{
	const struct kt_stack_table *table = &((struct kutap_trace *)context)->stacks;
	struct kt_stack_writer *writer;

	assert_int_equal(kt_stack_table_load(context, NULL), 0);
	assert_int_equal(kt_stack_writer_open(file, &writer, NULL), 0);
	for (size_t id = 1; id < table->location_count; id++) {
		const struct kt_stack_location *location = &table->locations[id];
		struct kt_stack_function functions[3];
		char name[32];

		for (size_t i = 0; i < location->function_count; i++) {
			snprintf(name, sizeof(name), "new_%s", location->functions[i].name);
			functions[i] = (struct kt_stack_function){ name, "", i };
		}
		kt_stack_writer_name(writer, id, 0, functions, location->function_count, NULL);
	}
	assert_int_equal(kt_stack_writer_flush(writer, NULL), 0);
	kt_stack_writer_close(writer);
	return 0;
}

static void a_copy_takes_new_names_and_is_as_complete_as_its_original(void **state)
{
	struct file file = make_file(7, false);

	for (size_t cut = 0; cut < 2; cut++) {
		struct kutap_trace *trace = open_file(file, file.bytes - cut);
		int fd = memfd_create("copy", 0);
		struct file copy;

		assert_int_equal(kt_trace_copy(trace, fd, rename_all, trace, NULL), 0);
		kutap_trace_close(trace);
		copy = take_file(fd);
		trace = open_file(copy, copy.bytes);
		assert_int_equal(check_trace(trace, (struct check){ "new_f" }), SAMPLES);
		assert_int_equal(kutap_trace_info(trace)->complete, !cut);
		kutap_trace_close(trace);
		free(copy.data);
	}
	free(file.data);
}

static int keep_sample(const struct kutap_stack_sample *sample, void *context)
{
	struct kutap_stack_sample **next = context;

	*(*next)++ = *sample;
	return 0;
}

static int stop(const struct kutap_stack_sample *sample, void *context)
{
	return -EBADMSG;
}

static void threads_are_those_of_the_events_and_equal_stacks_are_one(void **state)
{
	struct kutap_trace *trace = open_script("name cgroup 7 /shop\n"
						"thread old 100\n"
						"thread new 100 cgroup=7\n"
						"stack a read main\n"
						"stack b write main\n"
						"0 0 run old\n"
						"1ms 0 stack sample old a 1ms\n"
						"2ms 0 switch new dead\n"
						"3ms 0 stack sample new a 1ms\n"
						"4ms 0 switch idle sleeping\n"
						"4ms 0 stack wait new b 9ms\n"
						"end 6ms\n");
	struct kutap_selection shop = { sizeof(shop), 5 * NS_PER_MS,
					.cgroups = &(const char *){ "/shop" }, .cgroup_count = 1 };
	struct kutap_stack_options options = { sizeof(options), &shop };
	struct kutap_stack_sample got[4], *next = got;
	struct reading reading;

	assert_int_equal(kutap_stacks_visit(trace, NULL, keep_sample, &next, NULL), 0);
	assert_int_equal(kutap_stacks_visit(trace, &options, keep_sample, &next, NULL), 0);
	assert_int_equal(next - got, 4);
	reading = read_trace(trace, NULL, 0);
	assert_ptr_equal(got[0].thread, reading.events[0].thread);
	assert_ptr_equal(got[1].thread, reading.events[0].other);
	assert_int_not_equal(got[0].thread->index, got[1].thread->index);
	assert_ptr_equal(got[0].stack, got[1].stack);
	assert_ptr_equal(got[0].stack->frames[1], got[2].stack->frames[1]);
	assert_int_equal(got[3].start_ns, 5 * NS_PER_MS);
	assert_int_equal(got[3].dur_ns, NS_PER_MS);
	assert_int_equal(kutap_stacks_visit(trace, NULL, stop, NULL, NULL), -EBADMSG);
	assert_true(kutap_trace_info(trace)->complete);
	reading_free(&reading);
	kutap_trace_close(trace);
}

/* So many that the writer forgets its nodes on the way. */
static void deep_stacks_are_cut_and_old_ones_can_come_again(void **state)
{
	struct kt_file_header header = { KUTAP_SOURCE_MODULE, 0, NS_PER_S };
	struct kutap_stack_sample got[300], *next = got;
	uint32_t locations[KT_MAX_STACK_FRAMES + 1];
	int fd = memfd_create("stacks", 0);
	struct kt_stack_writer *stacks;
	struct kutap_trace *trace;
	struct kt_writer *writer;
	struct file file;

	assert_int_equal(kt_writer_open(fd, &header, true, &writer, NULL), 0);
	assert_int_equal(kt_stack_writer_open(writer, &stacks, NULL), 0);
	for (uint32_t i = 0; i < ARRAY_SIZE(got); i++) {
		struct kt_stack_sample sample = { KUTAP_STACK_SAMPLE,
						  .thread = thread_numbered(0) };

		locations[0] = add_place(stacks, 1 + 3 * (i % 290));
		for (size_t depth = 1; depth < ARRAY_SIZE(locations); depth++)
			locations[depth] = locations[0];
		sample.stack =
			kt_stack_writer_stack(stacks, locations, ARRAY_SIZE(locations), 0, NULL);
		assert_int_equal(kt_stack_writer_sample(stacks, &sample, NULL), 0);
	}
	assert_int_equal(kt_stack_writer_flush(stacks, NULL), 0);
	assert_int_equal(kt_writer_finish(writer, &(struct kt_clock_sample){ 1 }, NULL), 0);
	kt_stack_writer_close(stacks);
	kt_writer_close(writer);
	file = take_file(fd);
	trace = open_file(file, file.bytes);
	assert_int_equal(kutap_stacks_visit(trace, NULL, keep_sample, &next, NULL), 0);
	assert_int_equal(next - got, ARRAY_SIZE(got));
	for (uint32_t i = 0; i < ARRAY_SIZE(got); i++) {
		assert_ptr_equal(got[i].stack, got[i % 290].stack);
		assert_int_equal(got[i].stack->flags, KUTAP_STACK_TRUNCATED);
		assert_int_equal(got[i].stack->frame_count, KT_MAX_STACK_FRAMES);
		assert_int_equal(got[i].stack->frames[1000]->offset, 1 + 3 * (i % 290));
	}
	kutap_trace_close(trace);
	free(file.data);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_comes_back_under_its_last_name),
		cmocka_unit_test(a_kernel_address_is_never_stored),
		cmocka_unit_test(a_selection_gives_just_what_is_in_it),
		cmocka_unit_test(a_window_reads_only_its_own_samples),
		cmocka_unit_test(a_file_that_is_cut_short_gives_its_stacks_unnamed),
		cmocka_unit_test(damage_loses_frames_and_never_gives_wrong_ones),
		cmocka_unit_test(a_copy_takes_new_names_and_is_as_complete_as_its_original),
		cmocka_unit_test(threads_are_those_of_the_events_and_equal_stacks_are_one),
		cmocka_unit_test(deep_stacks_are_cut_and_old_ones_can_come_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

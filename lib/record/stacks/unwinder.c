// SPDX-License-Identifier: MIT
#include "record/stacks/unwinder.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "record/stacks/spaces.h"

#define THREAD_SLOTS 1024
#define MAX_WAITING_SAMPLES 32768
/* More than the file takes for a frame's location and node, and for a sample and its threads. */
#define FRAME_BYTES 48
#define SAMPLE_BYTES 384

struct waiting_sample {
	struct waiting_sample *next;
	struct kt_stack_sample sample;
};

struct kt_unwinding {
	struct kt_unwinder *unwinder;
	size_t references;
	struct waiting_sample *waiting;
	bool is_done;
	bool lacks_user; /* though the record had it */
	int stack; /* once done: its id, or a negative errno */
	uint32_t flags;
	uint32_t kernel_count;
	uint32_t kernel[];
};

struct kt_unwinder {
	struct kt_unwinder_setup setup;
	struct kt_symbolizer *symbolizer;
	struct kt_stack_writer *writer;
	struct kt_locations locations;
	struct kt_spaces spaces;
	uint64_t swept_uses;
	size_t waiting_count;
	struct kt_unwinder_counts counts;
	struct kt_stack_thread threads[THREAD_SLOTS]; /* by id */
};

int kt_unwinder_open(const struct kt_unwinder_setup *setup, struct kt_writer *file,
		     struct kt_unwinder **result, struct kutap_error *error)
{
	struct kt_symbolizer_options options = { .memory_bytes = setup->memory_bytes };
	struct kt_unwinder *unwinder = calloc(1, sizeof(*unwinder));
	int err;

	if (!unwinder)
		return kt_no_memory(error);
	err = kt_symbolizer_open(&unwinder->symbolizer, &options);
	errno = -err;
	err = err ? kt_fail_errno(error, "cannot prepare for call stacks")
		  : kt_stack_writer_open(file, &unwinder->writer, error);
	if (err) {
		kt_unwinder_close(unwinder);
		return err;
	}
	unwinder->setup = *setup;
	unwinder->locations =
		(struct kt_locations){ setup->source, unwinder->symbolizer, unwinder->writer,
				       setup->has_room, setup->context };
	unwinder->spaces = (struct kt_spaces){ setup->tracker, unwinder->symbolizer };
	*result = unwinder;
	return 0;
}

static bool has_no_room(void *context, size_t bytes)
{
	return false;
}

void kt_unwinder_close(struct kt_unwinder *unwinder)
{
	if (!unwinder)
		return;
	unwinder->locations.has_room = has_no_room;
	if (unwinder->symbolizer)
		kt_unwinder_cancel(unwinder);
	kt_symbolizer_close(unwinder->symbolizer);
	kt_table_free(&unwinder->spaces.table, free);
	kt_stack_writer_close(unwinder->writer);
	free(unwinder);
}

void kt_unwinder_set_scale(struct kt_unwinder *unwinder, struct kt_tick_scale scale)
{
	unwinder->setup.scale = scale;
}

const struct kutap_raw_stack *kt_raw_stack_at(const uint64_t *words, size_t count, size_t index)
{
	const struct kutap_raw_stack *record = (const void *)&words[index];
	size_t needed = sizeof(*record) / sizeof(*words);
	const struct kutap_raw_user *user;

	if (index + needed > count || record->words > count - index)
		return NULL;
	if (record->flags & KUTAP_RAW_REPEAT)
		return record->words >= needed ? record : NULL;
	needed += record->kernel_count;
	if (record->flags & KUTAP_RAW_USER) {
		needed += sizeof(*user) / sizeof(*words);
		if (needed > record->words)
			return NULL;
		user = kutap_raw_user(record);
		needed += (size_t)user->stack_words + user->chain_count;
	}
	return record->words >= needed ? record : NULL;
}

bool kt_unwinder_ignores(const struct kt_unwinder *unwinder, const struct kutap_raw_stack *record)
{
	return record->kind >= KUTAP_RAW_KINDS ||
	       (record->thread.pid && record->thread.pid == unwinder->setup.ignored_pid) ||
	       memcmp(record->thread.process_name, KT_HELPER_NAME, sizeof(KT_HELPER_NAME)) == 0;
}

void kt_unwinder_note_thread(struct kt_unwinder *unwinder, const struct kutap_raw_stack *record)
{
	unwinder->threads[record->tid % THREAD_SLOTS] =
		(struct kt_stack_thread){ record->tid, record->thread };
}

static void count_dropped(struct kt_unwinder *unwinder, const struct kt_stack_sample *sample)
{
	unwinder->counts.dropped++;
	if (sample->kind == KUTAP_STACK_WAIT)
		unwinder->counts.dropped_wait_ticks += sample->end_ticks - sample->start_ticks;
}

static void write_sample(const struct kt_unwinding *unwinding, struct kt_stack_sample *sample)
{
	struct kt_unwinder *unwinder = unwinding->unwinder;
	const struct kt_stack_thread *woken = &unwinder->threads[sample->woken.tid % THREAD_SLOTS];

	if (woken->tid == sample->woken.tid &&
	    woken->payload.start_ns == sample->woken.payload.start_ns)
		sample->woken = *woken;
	sample->stack = unwinding->stack;
	if (unwinding->stack < 0 || !kt_locations_have_room(&unwinder->locations, SAMPLE_BYTES) ||
	    kt_stack_writer_sample(unwinder->writer, sample, NULL))
		count_dropped(unwinder, sample);
	else
		unwinder->counts.not_unwound += unwinding->lacks_user;
}

static int write_stack(const struct kt_unwinding *unwinding, const struct kt_unwound *user)
{
	struct kt_unwinder *unwinder = unwinding->unwinder;
	uint32_t locations[UINT8_MAX + KT_MAX_USER_FRAMES];
	size_t count = unwinding->kernel_count;

	memcpy(locations, unwinding->kernel, count * sizeof(*locations));
	for (size_t i = 0; i < user->count; i++) {
		int location = kt_locations_have_room(&unwinder->locations, FRAME_BYTES)
				       ? kt_locations_user(&unwinder->locations, &user->frames[i])
				       : -EFBIG;

		if (location < 0)
			return location;
		locations[count++] = location;
	}
	if (!kt_locations_have_room(&unwinder->locations, count * FRAME_BYTES))
		return -EFBIG;
	return kt_stack_writer_stack(unwinder->writer, locations, count, unwinding->flags, NULL);
}

static void take_frames(const struct kt_unwound *user, void *context)
{
	struct kt_unwinding *unwinding = context;

	unwinding->lacks_user &= !user->count;
	if (unwinding->lacks_user)
		unwinding->flags |= KUTAP_STACK_NO_USER;
	else if (user->count && !user->is_complete)
		unwinding->flags |= KUTAP_STACK_TRUNCATED;
	unwinding->stack = write_stack(unwinding, user);
	unwinding->is_done = true;
	for (struct waiting_sample *waiting; (waiting = unwinding->waiting); free(waiting)) {
		unwinding->waiting = waiting->next;
		unwinding->unwinder->waiting_count--;
		write_sample(unwinding, &waiting->sample);
	}
	kt_unwinding_put(unwinding);
}

/* A wait's middle is furthest from the mappings that its thread makes before and after it. */
static uint64_t ticks_of_mappings(const struct kutap_raw_stack *record)
{
	return record->kind == KUTAP_RAW_WAIT
		       ? record->start_ticks + (record->end_ticks - record->start_ticks) / 2
		       : record->end_ticks;
}

static bool submit(struct kt_unwinding *unwinding, const struct kutap_raw_stack *record)
{
	struct kt_unwinder *unwinder = unwinding->unwinder;
	const struct kutap_stack_status *status = unwinder->setup.source->stack_status;
	const struct kutap_raw_user *user = kutap_raw_user(record);
	const struct kt_space *space =
		kt_spaces_find(&unwinder->spaces, record,
			       kt_tick_scale_ns(unwinder->setup.scale, ticks_of_mappings(record)));
	struct kt_unwind_input input = {
		.pc = user->pc,
		.known_registers = KT_ALL_REGISTERS,
		.pac_mask = status ? status->pac_mask : 0,
		.stack_address = user->stack_address,
		.stack = kutap_raw_user_stack(user),
		.stack_bytes = user->stack_words * sizeof(uint64_t),
		.chain = (const uint64_t *)kutap_raw_user_chain(user),
		.chain_count = user->chain_count,
	};
	int err;

	if (!space)
		return false;
	input.ranges = space->ranges;
	input.range_count = space->count;
	memcpy(input.registers, user->registers, sizeof(input.registers));
	err = kt_symbolizer_unwind(unwinder->symbolizer, &input, take_frames, unwinding);
	explicit_bzero(input.registers, sizeof(input.registers));
	return !err;
}

static bool locate_kernel_frames(struct kt_unwinding *unwinding,
				 const struct kutap_raw_stack *record)
{
	struct kt_locations *locations = &unwinding->unwinder->locations;

	for (size_t i = 0; i < record->kernel_count; i++) {
		/* A return address may be the first of the next function. */
		bool is_return = i || record->kind != KUTAP_RAW_SAMPLE;
		int location = kt_locations_have_room(locations, FRAME_BYTES)
				       ? kt_locations_kernel(
						 locations, kutap_raw_kernel(record)[i] - is_return)
				       : -EFBIG;

		if (location < 0)
			return false;
		unwinding->kernel[unwinding->kernel_count++] = location;
	}
	return true;
}

struct kt_unwinding *kt_unwinding_begin(struct kt_unwinder *unwinder,
					const struct kutap_raw_stack *record, bool unwinds)
{
	struct kt_unwinding *unwinding =
		malloc(sizeof(*unwinding) + record->kernel_count * sizeof(*unwinding->kernel));

	if (!unwinding)
		return NULL;
	*unwinding = (struct kt_unwinding){
		.unwinder = unwinder,
		.references = 2,
		.lacks_user = record->flags & KUTAP_RAW_USER,
		.flags = (record->flags & KUTAP_RAW_NO_USER ? KUTAP_STACK_NO_USER : 0) |
			 (record->flags & KUTAP_RAW_KERNEL_CUT ? KUTAP_STACK_TRUNCATED : 0),
	};
	if (!locate_kernel_frames(unwinding, record)) {
		free(unwinding);
		return NULL;
	}
	if (!unwinding->lacks_user || !unwinds || !unwinder->setup.tracker ||
	    !submit(unwinding, record))
		take_frames(&(struct kt_unwound){ 0 }, unwinding);
	/* One of its two references is still the caller's. */
	return unwinding; /* NOLINT(clang-analyzer-unix.Malloc) */
}

void kt_unwinding_put(struct kt_unwinding *unwinding)
{
	if (unwinding && !--unwinding->references)
		free(unwinding);
}

void kt_unwinder_add(struct kt_unwinder *unwinder, struct kt_unwinding *unwinding,
		     const struct kutap_raw_stack *record, uint32_t cpu)
{
	static const enum kutap_stack_kind kinds[KUTAP_RAW_KINDS] = {
		[KUTAP_RAW_WAIT] = KUTAP_STACK_WAIT,
		[KUTAP_RAW_WAKER] = KUTAP_STACK_WAKER,
		[KUTAP_RAW_SAMPLE] = KUTAP_STACK_SAMPLE,
	};
	struct kt_stack_sample sample = {
		.kind = kinds[record->kind],
		.cpu = cpu,
		.start_ticks = record->start_ticks,
		.end_ticks = record->end_ticks +
			     (record->kind == KUTAP_RAW_SAMPLE ? unwinder->setup.sample_ticks : 0),
		.thread = { record->tid, record->thread },
		.woken = { record->woken_tid, { .start_ns = record->woken_start_ns } },
	};
	struct waiting_sample *waiting;

	kt_unwinder_note_thread(unwinder, record);
	if (unwinding && unwinding->is_done) {
		write_sample(unwinding, &sample);
	} else if (unwinding && unwinder->waiting_count < MAX_WAITING_SAMPLES &&
		   (waiting = malloc(sizeof(*waiting)))) {
		*waiting = (struct waiting_sample){ unwinding->waiting, sample };
		unwinding->waiting = waiting;
		unwinder->waiting_count++;
	} else {
		count_dropped(unwinder, &sample);
	}
}

int kt_unwinder_fd(const struct kt_unwinder *unwinder)
{
	return kt_symbolizer_fd(unwinder->symbolizer);
}

size_t kt_unwinder_collect(struct kt_unwinder *unwinder)
{
	size_t pending = kt_symbolizer_collect(unwinder->symbolizer);

	if (!unwinder->locations.due.first)
		return pending;
	kt_locations_ask(&unwinder->locations);
	return kt_symbolizer_collect(unwinder->symbolizer) + !!unwinder->locations.due.first;
}

bool kt_unwinder_wait(struct kt_unwinder *unwinder, size_t pending, int64_t deadline_ns)
{
	for (size_t left; (left = kt_unwinder_collect(unwinder)) > pending;)
		if (kt_monotonic_ns() >= deadline_ns ||
		    !kt_symbolizer_wait(unwinder->symbolizer, left / 2, deadline_ns))
			return false;
	return true;
}

void kt_unwinder_sweep(struct kt_unwinder *unwinder, bool all)
{
	kt_spaces_drop(&unwinder->spaces, all ? UINT64_MAX : unwinder->swept_uses);
	unwinder->swept_uses = unwinder->spaces.uses;
	kt_locations_undefer(&unwinder->locations, false);
}

bool kt_unwinder_complete(struct kt_unwinder *unwinder, int64_t deadline_ns)
{
	do {
		kt_locations_undefer(&unwinder->locations, true);
		if (!kt_unwinder_wait(unwinder, 0, deadline_ns))
			return false;
	} while (unwinder->locations.deferred.first);
	return true;
}

void kt_unwinder_cancel(struct kt_unwinder *unwinder)
{
	kt_symbolizer_cancel(unwinder->symbolizer);
	kt_locations_clear(&unwinder->locations);
}

int kt_unwinder_flush(struct kt_unwinder *unwinder, struct kutap_error *error)
{
	return kt_stack_writer_flush(unwinder->writer, error);
}

size_t kt_unwinder_pending_bytes(const struct kt_unwinder *unwinder)
{
	return kt_stack_writer_pending_bytes(unwinder->writer);
}

struct kt_unwinder_counts kt_unwinder_counts(const struct kt_unwinder *unwinder)
{
	struct kt_unwinder_counts counts = unwinder->counts;

	counts.failure = kt_symbolizer_failure(unwinder->symbolizer);
	return counts;
}

// SPDX-License-Identifier: MIT
#include "decode/stack_table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/chunks.h"

/* Stacks share callers in the file but not in memory, so a small file could ask for any amount. */
#define MAX_SPENT_BYTES ((size_t)512 << 20)
#define SLOT_BYTES (3 * sizeof(struct kt_table_slot))

struct stack {
	struct kutap_stack public;
	const struct kutap_frame *frames[];
};

int kt_stack_table_add_chunk(struct kt_stack_table *table, const struct kt_index_entry *entry,
			     struct kutap_error *error)
{
	if (table->chunk_count >= KT_MAX_NAMES)
		return kt_fail(error, -E2BIG,
			       "the trace has more than %d chunks of stacks, the limit",
			       KT_MAX_NAMES);
	if (!kt_reserve(table->chunks, table->chunk_capacity, table->chunk_count + 1))
		return kt_no_memory(error);
	table->chunks[table->chunk_count++] = *entry;
	return 0;
}

static int compare_offsets(const void *a, const void *b)
{
	return KT_ASCENDING(((const struct kt_index_entry *)a)->offset,
			    ((const struct kt_index_entry *)b)->offset);
}

void kt_stack_table_ready(struct kutap_trace *trace)
{
	const char *text = kt_names_get(&trace->names, KT_NAME_STACKS, 0, 0);
	struct kt_stack_table *table = &trace->stacks;
	size_t kept = 0;

	/* A walk that finds the index damaged starts again, and so gives some twice. */
	kt_sort(table->chunks, table->chunk_count, compare_offsets);
	for (size_t i = 0; i < table->chunk_count; i++)
		if (!kept || table->chunks[i].offset != table->chunks[kept - 1].offset)
			table->chunks[kept++] = table->chunks[i];
	table->chunk_count = kept;
	table->has_info = (text && kt_stack_info_parse(text, &table->info)) || kept;
}

const struct kutap_stack_info *kutap_trace_stack_info(const struct kutap_trace *trace)
{
	return trace->stacks.has_info ? &trace->stacks.info : NULL;
}

void kt_stack_table_free(struct kt_stack_table *table)
{
	for (size_t i = 0; i < table->location_count; i++)
		free(table->locations[i].functions);
	free(table->chunks);
	free(table->objects);
	free(table->locations);
	free(table->nodes);
	kt_table_free(&table->stacks_by_id, NULL);
	kt_table_free(&table->stacks, free);
	kt_table_free(&table->frames, free);
	pthread_mutex_destroy(&table->lock);
}

int kt_stack_chunk_read(struct kt_chunks *chunks, const struct kt_index_entry *entry,
			uint8_t *payload, kt_stack_record_fn *on_record, void *context,
			struct kutap_error *error)
{
	struct kt_bytes in = { payload };
	struct kt_ref ref;
	int result = kt_chunks_at(chunks, entry->offset, &ref, error);

	if (result < 0)
		return result;
	if (result && ref.chunk.type == entry->type) {
		result = kt_chunks_load(chunks, &ref, payload, KT_MAX_CHUNK_BYTES, error);
		if (result < 0)
			return result == -EBADMSG ? 0 : result;
		in.left = result;
		result = 0;
	} else {
		result = -EBADMSG;
	}
	while (in.left && !result) {
		uint64_t type = kt_take_varint(&in);
		struct kt_bytes body = { .left = kt_take_varint(&in) };

		body.next = kt_take(&in, body.left);
		result = in.overrun ? -EBADMSG : on_record(type, &body, context, error);
	}
	if (result != -EBADMSG)
		return result;
	kt_trace_damaged(chunks->trace, "damaged stacks at offset %" PRIu64, entry->offset);
	return 0;
}

static int spend(struct kt_stack_table *table, size_t bytes, struct kutap_error *error)
{
	if (table->spent_bytes + bytes > MAX_SPENT_BYTES)
		return kt_fail(error, -E2BIG,
			       "the trace's stacks take more than %zu MiB, the limit: "
			       "read a shorter window with --from and --to",
			       MAX_SPENT_BYTES >> 20);
	table->spent_bytes += bytes;
	return 0;
}

static int take_text(struct kutap_trace *trace, struct kt_bytes *in, const char **text,
		     struct kutap_error *error)
{
	size_t length = kt_take_varint(in);
	const void *raw = kt_take(in, length);

	if (in->overrun)
		return -EBADMSG;
	return kt_strings_add(&trace->names.strings, raw, MIN(length, KT_MAX_STACK_TEXT_BYTES),
			      text, error);
}

/* Takes an object's id, which may be 0, and makes room for it. */
static int take_object_id(struct kt_stack_table *table, struct kt_bytes *in,
			  struct kutap_error *error)
{
	uint64_t id = kt_take_varint(in);

	if (in->overrun || id >= KT_MAX_STACK_OBJECTS)
		return -EBADMSG;
	return kt_reserve(table->objects, table->object_count, id + 1) ? (int)id
								       : kt_no_memory(error);
}

static int take_location_id(struct kt_stack_table *table, struct kt_bytes *in,
			    struct kutap_error *error)
{
	uint64_t id = kt_take_varint(in);

	if (!id || id >= KT_MAX_STACK_LOCATIONS)
		return -EBADMSG;
	return kt_reserve(table->locations, table->location_count, id + 1) ? (int)id
									   : kt_no_memory(error);
}

static int read_object(struct kutap_trace *trace, struct kt_bytes *in, bool only_build_id,
		       struct kutap_error *error)
{
	int id = take_object_id(&trace->stacks, in, error), err = 0;
	struct kt_stack_object object;

	if (id <= 0)
		return id ?: -EBADMSG;
	object = trace->stacks.objects[id];
	if (!only_build_id) {
		object.flags = kt_take_varint(in) & KT_STACK_OBJECT_FLAGS;
		err = take_text(trace, in, &object.path, error);
	}
	err = err ?: take_text(trace, in, &object.build_id, error);
	if (!err)
		trace->stacks.objects[id] = object;
	return err;
}

static int read_location(struct kt_stack_table *table, struct kt_bytes *in,
			 struct kutap_error *error)
{
	int id = take_location_id(table, in, error);
	int object = id < 0 ? id : take_object_id(table, in, error);
	uint64_t offset = kt_take_varint(in);

	if (object < 0 || in->overrun)
		return object < 0 ? object : -EBADMSG;
	table->locations[id].object = object;
	table->locations[id].offset = offset;
	return 0;
}

static int read_name(struct kutap_trace *trace, struct kt_bytes *in, struct kutap_error *error)
{
	struct kt_stack_function functions[KT_MAX_STACK_FUNCTIONS], *copy;
	struct kt_stack_table *table = &trace->stacks;
	int id = take_location_id(table, in, error), err = 0;
	int object = id < 0 ? id : take_object_id(table, in, error);
	uint64_t count = kt_take_varint(in);
	struct kt_stack_location *location;

	if (object < 0 || count > ARRAY_SIZE(functions))
		return object < 0 ? object : -EBADMSG;
	for (size_t i = 0; i < count && !err; i++) {
		err = take_text(trace, in, &functions[i].name, error)
			      ?: take_text(trace, in, &functions[i].source_file, error);
		functions[i].line = kt_take_varint(in);
	}
	if (err || in->overrun)
		return err ?: -EBADMSG;
	err = spend(table, count * sizeof(*copy), error);
	if (err)
		return err;
	copy = malloc(MAX(count, 1) * sizeof(*copy));
	if (!copy)
		return kt_no_memory(error);
	location = &table->locations[id];
	free(location->functions);
	location->functions = memcpy(copy, functions, count * sizeof(*copy));
	location->function_count = count;
	location->object = object ? (uint32_t)object : location->object;
	return 0;
}

static int read_node(struct kt_stack_table *table, struct kt_bytes *in, struct kutap_error *error)
{
	uint64_t id = kt_take_varint(in), distance = kt_take_varint(in);
	int location = take_location_id(table, in, error);

	if (location < 0 || id >= KT_MAX_STACK_NODES || !distance || distance > id)
		return location < 0 ? location : -EBADMSG;
	if (!kt_reserve(table->nodes, table->node_count, id + 1))
		return kt_no_memory(error);
	table->nodes[id] = (struct kt_stack_node){ id - distance, location };
	return 0;
}

static int read_record(uint64_t type, struct kt_bytes *body, void *context,
		       struct kutap_error *error)
{
	struct kutap_trace *trace = context;

	switch (type) {
	case KT_STACK_OBJECT:
	case KT_STACK_BUILD_ID:
		return read_object(trace, body, type == KT_STACK_BUILD_ID, error);
	case KT_STACK_LOCATION:
		return read_location(&trace->stacks, body, error);
	case KT_STACK_NAME:
		return read_name(trace, body, error);
	case KT_STACK_NODE:
		return read_node(&trace->stacks, body, error);
	default:
		return 0;
	}
}

/* After a failure it can start again, since a later record wins. */
static int load(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kt_stack_table *table = &trace->stacks;
	struct kt_chunks chunks = { .trace = trace };
	uint8_t *payload = malloc(KT_MAX_CHUNK_BYTES);
	int err = 0;

	table->spent_bytes = 0;
	if (!payload || !kt_reserve(table->objects, table->object_count, 1))
		err = kt_no_memory(error);
	for (size_t i = 0; i < table->chunk_count && !err; i++)
		if (table->chunks[i].type == KT_CHUNK_FRAMES)
			err = kt_stack_chunk_read(&chunks, &table->chunks[i], payload, read_record,
						  trace, error);
	table->is_loaded = !err;
	kt_chunks_free(&chunks);
	free(payload);
	return err;
}

int kt_stack_table_load(struct kutap_trace *trace, struct kutap_error *error)
{
	int err;

	pthread_mutex_lock(&trace->stacks.lock);
	err = trace->stacks.is_loaded ? 0 : load(trace, error);
	pthread_mutex_unlock(&trace->stacks.lock);
	return err;
}

/* Strings are interned, and the struct has no padding. */
static bool same_frame(const void *item, const void *key)
{
	const struct kutap_frame *a = item, *b = key;

	return !memcmp(a, b, offsetof(struct kutap_frame, index)) && a->flags == b->flags;
}

static int add_frame(struct kt_stack_table *table, const struct kutap_frame *wanted,
		     const struct kutap_frame **result, struct kutap_error *error)
{
	uint64_t hash = kt_hash(wanted, offsetof(struct kutap_frame, index), wanted->flags);
	struct kutap_frame *frame;
	int err;

	*result = kt_table_find(&table->frames, hash, same_frame, wanted);
	if (*result)
		return 0;
	err = spend(table, sizeof(*frame) + SLOT_BYTES, error);
	if (err)
		return err;
	frame = kt_table_add_new(&table->frames, hash, sizeof(*frame));
	if (!frame)
		return kt_no_memory(error);
	*frame = *wanted;
	frame->index = table->frames.count - 1;
	*result = frame;
	return 0;
}

/* Fills in one frame for each of the location's functions, or one that has no name. */
static int add_frames(struct kutap_trace *trace, const struct kt_stack_location *location,
		      const struct kutap_frame **frames, struct kutap_error *error)
{
	const struct kt_stack_object *object = &trace->stacks.objects[location->object];
	const char *empty = trace->names.empty;
	const struct kt_stack_function unnamed = { empty, empty, 0 };
	size_t count = MAX(location->function_count, 1);
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		const struct kt_stack_function *function =
			location->function_count ? &location->functions[i] : &unnamed;
		struct kutap_frame frame = {
			.function = function->name,
			.object = object->path ?: empty,
			.build_id = object->build_id ?: empty,
			.source_file = function->source_file,
			.offset = object->flags ? 0 : location->offset,
			.line = function->line,
			.flags = object->flags | (i + 1 < count ? KUTAP_FRAME_INLINED : 0),
		};

		err = add_frame(&trace->stacks, &frame, &frames[i], error);
	}
	return err;
}

static size_t frames_bytes(const struct kutap_stack *stack)
{
	return stack->frame_count * sizeof(const struct kutap_frame *);
}

static bool same_stack(const void *item, const void *key)
{
	const struct kutap_stack *a = item, *b = key;

	return a->flags == b->flags && a->frame_count == b->frame_count &&
	       !memcmp(a->frames, b->frames, frames_bytes(a));
}

static int add_stack(struct kt_stack_table *table, const struct kutap_stack *wanted,
		     bool is_from_file, const struct kutap_stack **result,
		     struct kutap_error *error)
{
	uint64_t hash = kt_hash(wanted->frames, frames_bytes(wanted), wanted->flags);
	struct stack *stack;
	int err;

	*result = kt_table_find(&table->stacks, hash, same_stack, wanted);
	if (*result && !is_from_file)
		return 0;
	/* Also for the file's copies of a stack, which bounds the time that they can take. */
	err = spend(table, sizeof(*stack) + frames_bytes(wanted) + 2 * SLOT_BYTES, error);
	if (err || *result)
		return err;
	stack = kt_table_add_new(&table->stacks, hash, sizeof(*stack) + frames_bytes(wanted));
	if (!stack)
		return kt_no_memory(error);
	stack->public = *wanted;
	stack->public.frames = memcpy(stack->frames, wanted->frames, frames_bytes(wanted));
	stack->public.index = table->stacks.count - 1;
	*result = &stack->public;
	return 0;
}

static int build_stack(struct kutap_trace *trace, uint32_t id, const struct kutap_stack **result,
		       struct kutap_error *error)
{
	const struct kutap_frame *frames[KT_MAX_STACK_FRAMES];
	struct kutap_stack stack = { .frames = frames, .flags = id & KT_STACK_FLAGS };
	struct kt_stack_table *table = &trace->stacks;
	uint32_t node = id >> KT_STACK_FLAG_BITS;

	for (; node < table->node_count && table->nodes[node].location;
	     node = table->nodes[node].caller) {
		const struct kt_stack_location *location =
			&table->locations[table->nodes[node].location];
		size_t count = MAX(location->function_count, 1);
		int err;

		if (stack.frame_count + count > ARRAY_SIZE(frames))
			break;
		err = add_frames(trace, location, frames + stack.frame_count, error);
		if (err)
			return err;
		stack.frame_count += count;
	}
	if (node)
		stack.flags |= KUTAP_STACK_TRUNCATED;
	return add_stack(table, &stack, true, result, error);
}

int kt_stack_table_find(struct kutap_trace *trace, uint32_t id, const struct kutap_stack **stack,
			struct kutap_error *error)
{
	struct kt_stack_table *table = &trace->stacks;
	int err = 0;

	pthread_mutex_lock(&table->lock);
	*stack = kt_table_find(&table->stacks_by_id, kt_mix(0, id), NULL, NULL);
	if (!*stack) {
		err = build_stack(trace, id, stack, error);
		if (!err && !kt_table_add(&table->stacks_by_id, kt_mix(0, id), (void *)*stack))
			err = kt_no_memory(error);
	}
	pthread_mutex_unlock(&table->lock);
	return err;
}

static int add_synthetic_frame(struct kutap_trace *trace, const char *name,
			       const struct kutap_frame **result, struct kutap_error *error)
{
	const char *empty = trace->names.empty;
	struct kutap_frame frame = { empty, empty, empty, empty, .flags = KUTAP_FRAME_SYNTHETIC };

	return kt_strings_add(&trace->names.strings, name, strlen(name), &frame.function, error)
		       ?: add_frame(&trace->stacks, &frame, result, error);
}

int kt_stack_table_extend(struct kutap_trace *trace, const char *innermost,
			  const struct kutap_stack *stack, const char *outermost,
			  const struct kutap_stack **extended, struct kutap_error *error)
{
	const struct kutap_frame *frames[KT_MAX_EXTENDED_FRAMES];
	struct kutap_stack wanted = { .frames = frames, .flags = stack ? stack->flags : 0 };
	int err = 0;

	pthread_mutex_lock(&trace->stacks.lock);
	if (innermost)
		err = add_synthetic_frame(trace, innermost, &frames[wanted.frame_count++], error);
	for (size_t i = 0; stack && i < stack->frame_count; i++)
		frames[wanted.frame_count++] = stack->frames[i];
	if (outermost && !err)
		err = add_synthetic_frame(trace, outermost, &frames[wanted.frame_count++], error);
	err = err ?: add_stack(&trace->stacks, &wanted, false, extended, error);
	pthread_mutex_unlock(&trace->stacks.lock);
	return err;
}

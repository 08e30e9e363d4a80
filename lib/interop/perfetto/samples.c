// SPDX-License-Identifier: MIT
/* Stack samples of running threads, as PerfSample packets, of which Perfetto draws flame graphs. */
#include "base/frame_name.h"
#include "interop/perfetto/perfetto.h"

#define SEQUENCE_NEEDS_STATE 2
#define MAX_PATH_PARTS 64
#define MAX_BUILD_ID_BYTES 64

/* Field numbers of InternedData. */
enum {
	INTERNED_FUNCTION_NAME = 5,
	INTERNED_FRAME = 6,
	INTERNED_CALLSTACK = 7,
	INTERNED_BUILD_ID = 16,
	INTERNED_PATH_PART = 17,
	INTERNED_MAPPING = 19,
};

enum cpu_mode {
	MODE_KERNEL = 1,
	MODE_USER,
};

/* Numbers the key, whatever its field. If it is new, begins a packet that defines it. */
static bool begin_interned(struct kt_perfetto *perfetto, uint32_t field, uint64_t key, int *id)
{
	struct kt_proto *packet = &perfetto->packet;

	if (!kt_export_number(perfetto->export, &perfetto->interned,
			      kt_hash(&key, sizeof(key), field), id))
		return false;
	kt_packet_write(perfetto, packet);
	kt_packet_begin(packet, PACKET_INTERNED_DATA);
	kt_proto_begin(packet, field);
	kt_proto_number(packet, 1, *id);
	return true;
}

static int intern_bytes(struct kt_perfetto *perfetto, uint32_t field, const void *data,
			size_t bytes)
{
	int id;

	if (begin_interned(perfetto, field, kt_hash(data, bytes, 0), &id))
		kt_proto_bytes(&perfetto->packet, 2, data, bytes);
	return id;
}

static int intern_text(struct kt_perfetto *perfetto, uint32_t field, const char *text,
		       size_t length)
{
	return intern_bytes(perfetto, field, text, kt_proto_text_bytes(text, length));
}

static int intern_build_id(struct kt_perfetto *perfetto, const char *hexadecimal)
{
	size_t count = MIN(strspn(hexadecimal, "0123456789abcdefABCDEF") / 2, MAX_BUILD_ID_BYTES);
	uint8_t bytes[MAX_BUILD_ID_BYTES] = { 0 };

	for (size_t i = 0; i < count; i++)
		bytes[i] = strtoul((char[]){ hexadecimal[2 * i], hexadecimal[2 * i + 1], 0 }, NULL,
				   16);
	return intern_bytes(perfetto, INTERNED_BUILD_ID, bytes, count);
}

static int intern_mapping(struct kt_perfetto *perfetto, const struct kutap_frame *frame)
{
	int parts[MAX_PATH_PARTS], build_id = intern_build_id(perfetto, frame->build_id), id;
	const char *path = frame->object;
	size_t count = 0;

	while (*(path += strspn(path, "/")) && count < ARRAY_SIZE(parts)) {
		parts[count++] =
			intern_text(perfetto, INTERNED_PATH_PART, path, strcspn(path, "/"));
		path += strcspn(path, "/");
	}
	if (!begin_interned(perfetto, INTERNED_MAPPING,
			    kt_hash(frame->object, strlen(frame->object), build_id), &id))
		return id;
	kt_proto_number(&perfetto->packet, 2, build_id);
	for (size_t i = 0; i < count; i++)
		kt_proto_number(&perfetto->packet, 7, parts[i]); /* path_string_ids */
	return id;
}

static int known_id(const struct kt_perfetto *perfetto, uint32_t field, uint64_t key)
{
	return kt_number_find(&perfetto->interned, kt_hash(&key, sizeof(key), field));
}

static int intern_frame(struct kt_perfetto *perfetto, const struct kutap_frame *frame)
{
	int id = known_id(perfetto, INTERNED_FRAME, frame->index), function, mapping;
	char room[KT_FRAME_NAME_BYTES];
	const char *name;

	if (id)
		return id;
	name = kt_frame_name(frame, room);
	function = intern_text(perfetto, INTERNED_FUNCTION_NAME, name, strlen(name));
	mapping = intern_mapping(perfetto, frame);
	if (begin_interned(perfetto, INTERNED_FRAME, frame->index, &id)) {
		kt_proto_number(&perfetto->packet, 2, function);
		kt_proto_number(&perfetto->packet, 3, mapping);
		kt_proto_number(&perfetto->packet, 4, frame->offset); /* rel_pc */
	}
	return id;
}

static int intern_stack(struct kt_perfetto *perfetto, const struct kutap_stack *stack)
{
	int id = known_id(perfetto, INTERNED_CALLSTACK, stack->index), frames[KT_MAX_STACK_FRAMES];
	size_t count = stack->frame_count;

	if (id)
		return id;
	for (size_t i = 0; i < count; i++)
		frames[i] = intern_frame(perfetto, stack->frames[i]);
	if (begin_interned(perfetto, INTERNED_CALLSTACK, stack->index, &id))
		while (count--)
			kt_proto_number(&perfetto->packet, 2, frames[count]);
	return id;
}

void kt_perfetto_put_sample(struct kt_perfetto *perfetto, const struct kutap_stack_sample *sample)
{
	struct kt_proto *packet = &perfetto->packet;
	int callstack;

	if (!sample->stack->frame_count || sample->cpu >= KT_MAX_CPUS ||
	    perfetto->cpu_numbers[sample->cpu] < 0)
		return;
	callstack = intern_stack(perfetto, sample->stack);
	kt_packet_write(perfetto, packet);
	kt_packet_begin(packet, 0);
	kt_proto_number(packet, PACKET_TIMESTAMP, perfetto->start_ns + sample->start_ns);
	kt_proto_number(packet, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
	kt_proto_begin(packet, PACKET_PERF_SAMPLE);
	kt_proto_number(packet, 1, perfetto->cpu_numbers[sample->cpu]);
	kt_proto_number(packet, 2, sample->thread->pid);
	kt_proto_number(packet, 3, sample->thread->tid);
	kt_proto_number(packet, 4, callstack);
	kt_proto_number(packet, 5,
			sample->stack->frames[0]->flags & KUTAP_FRAME_IN_KERNEL ? MODE_KERNEL
										: MODE_USER);
}

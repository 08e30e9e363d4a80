// SPDX-License-Identifier: MIT
/*
 * A gzipped Profile message of pprof's profile.proto. Its fields may come in any order, so each
 * string, mapping, function and location is written when it is first needed.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"
#include "base/frame_name.h"
#include "base/numbering.h"
#include "interop/export.h"
#include "interop/protobuf.h"

#define GZIP_WINDOW_BITS (15 + 16)
#define ZLIB_MEMORY_LEVEL 8
/* Addresses are offsets in the file, so every mapping is given as all of it, from 0. */
#define MAPPING_LIMIT (UINT64_C(1) << 48)

/* Field numbers of Profile. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS = 10,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

struct pprof {
	struct kt_export *export;
	uint64_t kinds;
	z_stream zlib;
	struct kt_numbering strings, mappings, functions, locations;
	struct kt_proto message;
};

static void compress_bytes(struct pprof *pprof, const void *data, size_t bytes, int flush)
{
	uint8_t out[4096];

	pprof->zlib.next_in = data;
	pprof->zlib.avail_in = bytes;
	do {
		pprof->zlib.next_out = out;
		pprof->zlib.avail_out = sizeof(out);
		deflate(&pprof->zlib, flush);
		kt_export_write(pprof->export, out, sizeof(out) - pprof->zlib.avail_out);
	} while (!pprof->zlib.avail_out);
}

/* Ends whatever is still open in the message, and writes it. */
static void write_message(struct pprof *pprof)
{
	while (pprof->message.depth)
		kt_proto_end(&pprof->message);
	compress_bytes(pprof, pprof->message.bytes, pprof->message.used, Z_NO_FLUSH);
	pprof->message.used = 0;
}

/* These write what is new, so none may be called while a message is open. */
static int string_id(struct pprof *pprof, const char *text)
{
	size_t length = strlen(text);
	int id = 0;

	if (length &&
	    kt_export_number(pprof->export, &pprof->strings, kt_hash(text, length, 0), &id)) {
		kt_proto_length(&pprof->message, PROFILE_STRING, length);
		write_message(pprof);
		compress_bytes(pprof, text, length, Z_NO_FLUSH);
	}
	return id;
}

static int mapping_id(struct pprof *pprof, const struct kutap_frame *frame)
{
	int path = string_id(pprof, frame->object), build_id = string_id(pprof, frame->build_id);
	struct kt_proto *message = &pprof->message;
	int id = 0;

	if (!path || !kt_export_number(pprof->export, &pprof->mappings,
				       (uint64_t)path << 32 | build_id, &id))
		return id;
	kt_proto_begin(message, PROFILE_MAPPING);
	kt_proto_number(message, 1, id);
	kt_proto_number(message, 3, MAPPING_LIMIT); /* memory_limit */
	kt_proto_number(message, 5, path);
	kt_proto_number(message, 6, build_id);
	/* has_functions and the like. Otherwise pprof names it from any local file of that path. */
	for (uint32_t field = 7; field <= 10; field++)
		kt_proto_number(message, field, true);
	write_message(pprof);
	return id;
}

static int function_id(struct pprof *pprof, const struct kutap_frame *frame)
{
	char room[KT_FRAME_NAME_BYTES];
	int name = string_id(pprof, kt_frame_name(frame, room));
	int file = string_id(pprof, frame->source_file), id;

	if (!kt_export_number(pprof->export, &pprof->functions, (uint64_t)name << 32 | file, &id))
		return id;
	kt_proto_begin(&pprof->message, PROFILE_FUNCTION);
	kt_proto_number(&pprof->message, 1, id);
	kt_proto_number(&pprof->message, 2, name);
	kt_proto_number(&pprof->message, 4, file);
	write_message(pprof);
	return id;
}

/* Takes the frames of one instruction, of which all but the last are inlined. */
static int location_id(struct pprof *pprof, const struct kutap_frame *const *frames, size_t count)
{
	int functions[KT_MAX_STACK_FUNCTIONS], id, mapping;
	struct kt_proto *message = &pprof->message;

	if (!kt_export_number(pprof->export, &pprof->locations,
			      kt_hash(frames, count * sizeof(const struct kutap_frame *), 0), &id))
		return id;
	mapping = mapping_id(pprof, frames[count - 1]);
	for (size_t i = 0; i < count; i++)
		functions[i] = function_id(pprof, frames[i]);
	kt_proto_begin(message, PROFILE_LOCATION);
	kt_proto_number(message, 1, id);
	kt_proto_number(message, 2, mapping);
	kt_proto_number(message, 3, frames[count - 1]->offset);
	for (size_t i = 0; i < count; i++) {
		kt_proto_begin(message, 4); /* line */
		kt_proto_number(message, 1, functions[i]);
		kt_proto_number(message, 2, frames[i]->line);
		kt_proto_end(message);
	}
	write_message(pprof);
	return id;
}

static void put_row(struct pprof *pprof, const struct kutap_profile_row *row)
{
	const struct kutap_stack *stack = row->stack;
	const struct {
		const char *key;
		const char *text; /* or NULL for a number */
		uint32_t number;
	} labels[] = {
		{ "process", row->thread->process_name },
		{ "thread", row->thread->name },
		{ "activity", kutap_activity_name(row->activity) },
		{ "pid", NULL, row->thread->pid },
		{ "tid", NULL, row->thread->tid },
	};
	uint32_t kind =
		row->activity < KUTAP_ACTIVITY_RUNNABLE ? KUTAP_PROFILE_CPU : KUTAP_PROFILE_WAIT;
	int locations[KT_MAX_EXTENDED_FRAMES], keys[ARRAY_SIZE(labels)], texts[ARRAY_SIZE(labels)];
	struct kt_proto *message = &pprof->message;
	size_t count = 0;

	for (size_t first = 0, i = 0; i < stack->frame_count; i++) {
		if (stack->frames[i]->flags & KUTAP_FRAME_INLINED)
			continue;
		locations[count++] = location_id(pprof, stack->frames + first, i + 1 - first);
		first = i + 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		keys[i] = string_id(pprof, labels[i].key);
		texts[i] = string_id(pprof, labels[i].text ?: "");
	}
	kt_proto_begin(message, PROFILE_SAMPLE);
	for (size_t i = 0; i < count; i++)
		kt_proto_number(message, 1, locations[i]);
	kt_proto_number(message, 2, row->count);
	for (uint32_t type = 0; type <= KUTAP_PROFILE_WALL; type++)
		if (pprof->kinds & KUTAP_BIT(type))
			kt_proto_number(message, 2,
					type == kind || type == KUTAP_PROFILE_WALL ? row->dur_ns
										   : 0);
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		kt_proto_begin(message, 3); /* label */
		kt_proto_number(message, 1, keys[i]);
		kt_proto_number(message, labels[i].text ? 2 : 3,
				labels[i].text ? (uint32_t)texts[i] : labels[i].number);
		kt_proto_end(message);
	}
	write_message(pprof);
}

static void put_sample_type(struct pprof *pprof, const char *type, const char *unit)
{
	int type_id = string_id(pprof, type), unit_id = string_id(pprof, unit);

	kt_proto_begin(&pprof->message, PROFILE_SAMPLE_TYPE);
	kt_proto_number(&pprof->message, 1, type_id);
	kt_proto_number(&pprof->message, 2, unit_id);
	write_message(pprof);
}

static void put_profile(struct pprof *pprof, const struct kutap_profile *profile)
{
	const struct kutap_profile_totals *totals = kutap_profile_totals(profile);
	struct kt_export *export = pprof->export;
	const struct kutap_profile_row *row;
	int default_type;

	kt_proto_text(&pprof->message, PROFILE_STRING, "");
	write_message(pprof);
	put_sample_type(pprof, "samples", "count");
	for (uint32_t type = 0; type <= KUTAP_PROFILE_WALL; type++)
		if (pprof->kinds & KUTAP_BIT(type))
			put_sample_type(pprof, kutap_profile_kind_name(type), "nanoseconds");
	default_type = string_id(pprof, kutap_profile_kind_name(__builtin_ctzll(pprof->kinds)));
	kt_proto_number(&pprof->message, PROFILE_DEFAULT_SAMPLE_TYPE, default_type);
	kt_proto_number(&pprof->message, PROFILE_TIME_NANOS,
			kutap_trace_unix_ns(export->trace, totals->from_ns));
	kt_proto_number(&pprof->message, PROFILE_DURATION_NANOS, totals->to_ns - totals->from_ns);
	write_message(pprof);
	for (size_t i = 0; !export->failure.code && (row = kutap_profile_row(profile, i)); i++)
		put_row(pprof, row);
	compress_bytes(pprof, NULL, 0, Z_FINISH);
}

int kt_export_pprof(struct kt_export *export)
{
	struct pprof pprof = { export, export->options.profile_kinds
					       ?: KUTAP_BIT(KUTAP_PROFILE_WALL + 1) - 1 };
	struct kutap_profile *profile = kt_export_profile(export, pprof.kinds);

	if (!profile)
		return export->failure.code;
	if (deflateInit2(&pprof.zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK) {
		put_profile(&pprof, profile);
		deflateEnd(&pprof.zlib);
	} else {
		(void)kt_no_memory(&export->failure);
	}
	kt_numbering_free(&pprof.strings);
	kt_numbering_free(&pprof.mappings);
	kt_numbering_free(&pprof.functions);
	kt_numbering_free(&pprof.locations);
	kutap_profile_close(profile);
	return export->failure.code;
}

// SPDX-License-Identifier: MIT
/* The targets for the three kinds of trace file. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include <kutap/export.h>

#include "base/bytes.h"
#include "base/util.h"
#include "decode/kutrace.h"
#include "scene.h"
#include "stages.h"

#define CHECKSUM_OFFSET 32
#define CHECKED_HEADER_BYTES (KT_CHUNK_HEADER_BYTES - 4)

/* A KUtrace block is nearly all zeros here, so an input holds only its two ends. */
#define HEAD_BYTES 4032
#define TAIL_BYTES 64
#define SEGMENT_BYTES (HEAD_BYTES + TAIL_BYTES)

static void add_and_free(struct seeds *seeds, struct input input)
{
	add_seed(seeds, input.data, input.bytes);
	free(input.data);
}

static bool exercise_and_free(struct input file, bool thorough)
{
	bool accepted = exercise_trace(file.data, file.bytes, thorough);

	free(file.data);
	return accepted;
}

static void make_kutap_seeds(struct seeds *seeds)
{
	struct input cut = make_scene(false);

	cut.bytes -= KT_CHUNK_HEADER_BYTES + KT_END_BYTES;
	add_and_free(seeds, make_scene(false));
	add_and_free(seeds, cut);
	add_and_free(seeds, make_trimmed_scene());
	add_and_free(seeds, make_light_scene());
	for (uint64_t seed = 1; seed <= 4; seed++)
		add_and_free(seeds, make_random_trace(seed, seed == 4));
}

/* Makes a chunk's checksums right, unless its first begins with a zero byte: damage is input too. */
static void seal(uint8_t *chunk, size_t left)
{
	struct kt_bytes size = { chunk + 8, 4 };
	size_t stored_bytes = kt_take_uint(&size, 4);

	if (chunk[CHECKSUM_OFFSET] && stored_bytes <= left - KT_CHUNK_HEADER_BYTES)
		kt_put_uint(chunk + CHECKSUM_OFFSET,
			    kt_checksum(chunk + KT_CHUNK_HEADER_BYTES, stored_bytes), 8);
	kt_put_uint(chunk + CHECKED_HEADER_BYTES, kt_checksum(chunk, CHECKED_HEADER_BYTES), 4);
}

static bool run_kutap(const uint8_t *data, size_t bytes, bool thorough)
{
	struct input file = { malloc(bytes ?: 1), bytes };

	REQUIRE(file.data);
	memcpy(file.data, data, bytes);
	/* Backwards, since a chunk may claim to hold later ones. */
	for (size_t left = KT_CHUNK_HEADER_BYTES; left <= bytes; left++) {
		uint8_t *at = file.data + bytes - left;

		if (*at == (uint8_t)KT_CHUNK_MAGIC[0] &&
		    memcmp(at, KT_CHUNK_MAGIC, KT_CHUNK_MAGIC_BYTES) == 0)
			seal(at, left);
	}
	return exercise_and_free(file, thorough);
}

const struct target kutap_target = { "kutap", make_kutap_seeds, run_kutap, 250 };

static size_t block_stride(const uint8_t *block)
{
	bool has_side = block[15] & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC);

	return KUTRACE_BLOCK_BYTES + (has_side ? KUTRACE_SIDE_BYTES : 0);
}

static void add_squeezed(struct seeds *seeds, struct input trace)
{
	struct input file = convert(trace, KUTAP_EXPORT_KUTRACE);
	size_t bytes = 0;

	for (size_t at = 0, stride; at < file.bytes; at += stride, bytes += SEGMENT_BYTES) {
		stride = block_stride(file.data + at);
		memmove(file.data + bytes, file.data + at, SEGMENT_BYTES);
	}
	file.bytes = bytes;
	add_and_free(seeds, file);
}

static void make_kutrace_seeds(struct seeds *seeds)
{
	add_squeezed(seeds, make_scene(false));
	add_squeezed(seeds, make_random_trace(2, false));
	add_squeezed(seeds, make_random_trace(6, false));
}

/* What is left after the last whole segment becomes a block that is cut short. */
static bool run_kutrace(const uint8_t *data, size_t bytes, bool thorough)
{
	struct input file = { calloc(bytes / SEGMENT_BYTES + 1, KT_LOAD_BYTES) };

	REQUIRE(file.data);
	for (; bytes >= SEGMENT_BYTES; data += SEGMENT_BYTES, bytes -= SEGMENT_BYTES) {
		uint8_t *block = memcpy(file.data + file.bytes, data, HEAD_BYTES);

		memcpy(block + KUTRACE_BLOCK_BYTES - TAIL_BYTES, data + HEAD_BYTES, TAIL_BYTES);
		file.bytes += block_stride(block);
		if (block_stride(block) > KUTRACE_BLOCK_BYTES)
			memcpy(block + KUTRACE_BLOCK_BYTES, data, SEGMENT_BYTES);
	}
	memcpy(file.data + file.bytes, data, bytes);
	file.bytes += bytes;
	return exercise_and_free(file, thorough);
}

const struct target kutrace_target = { "kutrace", make_kutrace_seeds, run_kutrace, 120 };

static void add_page(struct seeds *seeds, struct input json)
{
	char page[MAX_INPUT_BYTES];
	char *end = stpcpy(page, "<!DOCTYPE html>\n<script>var myString = '");

	REQUIRE(json.bytes < sizeof(page) - 100);
	for (size_t i = 0; i < json.bytes; i++)
		*end++ = json.data[i] == '\n' ? ' ' : json.data[i];
	end = stpcpy(end, "';\n</script>");
	add_seed(seeds, page, end - page);
}

static void add_packed(struct seeds *seeds, struct input json)
{
	uint8_t packed[MAX_INPUT_BYTES];
	z_stream gzip = { .next_in = json.data,
			  .avail_in = json.bytes,
			  .next_out = packed,
			  .avail_out = sizeof(packed) };

	REQUIRE(deflateInit2(&gzip, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
	REQUIRE(deflate(&gzip, Z_FINISH) == Z_STREAM_END);
	add_seed(seeds, packed, gzip.total_out);
	deflateEnd(&gzip);
	add_seed(seeds, packed, ZSTD_compress(packed, sizeof(packed), json.data, json.bytes, 1));
}

static void make_json_seeds(struct seeds *seeds)
{
	struct input json = convert(make_scene(false), KUTAP_EXPORT_KUTRACE_JSON);

	add_seed(seeds, json.data, json.bytes);
	add_page(seeds, json);
	add_packed(seeds, json);
	free(json.data);
	add_and_free(seeds, convert(make_random_trace(2, false), KUTAP_EXPORT_KUTRACE_JSON));
}

const struct target json_target = { "json", make_json_seeds, exercise_trace, 200 };

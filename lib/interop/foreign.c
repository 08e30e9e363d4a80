// SPDX-License-Identifier: MIT
/* Recognises files that are often taken for traces, so as to say what to do with each. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "interop/import.h"

#define OR_RECORD ", or record again with 'kutap record'"
#define USE_THE_TRACE "name the trace that it was made from"
#define FTRACE_TEXT "ftrace's or perf's text output"
#define FTRACE_ADVICE "open it at ui.perfetto.dev" OR_RECORD

#define PERFETTO_PACKET_TAG 0x0a
#define ANYWHERE SIZE_MAX
#define MAGIC(offset, text) offset, text, sizeof(text) - 1

static const struct signature {
	size_t offset;
	const char *magic;
	size_t bytes;
	const char *what;
	const char *advice;
} signatures[] = {
	/* First, because an archive begins with a file's name, which may look like anything. */
	{ MAGIC(257, "ustar"), "a tar archive", "take the trace out with 'tar -xf'" },
	{ MAGIC(0, "PK\3\4"), "a zip archive", "take the trace out with 'unzip'" },
	{ MAGIC(0, "7z\xbc\xaf\x27\x1c"), "a 7-Zip archive", "take the trace out with '7z x'" },
	{ MAGIC(0, "\3757zXZ\0"), "xz data", "unpack it with 'xz -d'" },
	{ MAGIC(0, "BZh"), "bzip2 data", "unpack it with 'bzip2 -d'" },
	{ MAGIC(0, "\x04\x22\x4d\x18"), "LZ4 data", "unpack it with 'lz4 -d'" },
	{ MAGIC(0, "\x17\x08\x44tracing"), "trace-cmd's trace.dat",
	  "read it with 'trace-cmd report' or KernelShark" OR_RECORD },
	{ MAGIC(0, "PERFILE2"), "perf's perf.data", "read it with 'perf report'" OR_RECORD },
	{ MAGIC(0, "\xc1\x1f\xfc\xc1"), "a CTF stream, as LTTng writes",
	  "read its folder with 'babeltrace2'" OR_RECORD },
	{ MAGIC(0, "# tracer: "), FTRACE_TEXT, FTRACE_ADVICE },
	{ MAGIC(0, "host,start_utc,"), "kutap's CSV export", USE_THE_TRACE },
	{ MAGIC(0, "\x89PNG"), "a PNG picture", USE_THE_TRACE },
	{ MAGIC(0, "%PDF-"), "a PDF document", USE_THE_TRACE },
	{ MAGIC(ANYWHERE, "?>\n<svg "), "an SVG picture", USE_THE_TRACE },
	{ MAGIC(ANYWHERE, "<meta name=\"generator\" content=\"kutap\">"), "a page that kutap wrote",
	  "open it in a browser, or " USE_THE_TRACE },
};

static bool has_signature(const uint8_t *start, size_t bytes, const struct signature *signature)
{
	if (signature->offset == ANYWHERE)
		return memmem(start, bytes, signature->magic, signature->bytes);
	return signature->offset + signature->bytes <= bytes &&
	       memcmp(start + signature->offset, signature->magic, signature->bytes) == 0;
}

/* Perfetto has no magic number. A trace is a run of packets: a tag, a varint length, and data. */
static bool is_perfetto(const uint8_t *start, size_t bytes)
{
	size_t at = 0, packets = 0;
	bool binary = false;

	for (; at < bytes; packets++) {
		size_t length = 0;

		if (start[at++] != PERFETTO_PACKET_TAG)
			return false;
		for (int shift = 0; at < bytes && shift < 28; shift += 7) {
			length |= (size_t)(start[at] & 0x7f) << shift;
			if (!(start[at++] & 0x80))
				break;
		}
		at += length;
	}
	/* Text that begins with a newline can pass the test above. */
	for (size_t i = 0; i < bytes; i++)
		binary |= start[i] < '\t';
	return binary && packets >= 2;
}

/* Looks for "[003] d..2. 1234.567890: ", a CPU and then a time, in a line that is not JSON. */
static bool is_ftrace_text(const uint8_t *start, size_t bytes)
{
	bool after_cpu = false;

	for (size_t i = 4; i + 1 < bytes && start[i] && start[i] != '"'; i++) {
		if (start[i] == '\n')
			after_cpu = false;
		else if (start[i] == ']' && start[i - 4] == '[' && isdigit(start[i - 1]))
			after_cpu = true;
		else if (after_cpu && start[i] == ':' && isdigit(start[i - 1]) &&
			 start[i + 1] == ' ')
			return true;
	}
	return false;
}

static int refuse(const char *what, const char *advice, struct kutap_error *error)
{
	return kt_fail(error, -EBADMSG, "this is %s, not a kutap or KUtrace trace: %s", what,
		       advice);
}

int kt_foreign_file_refuse(const uint8_t *start, size_t bytes, struct kutap_error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (has_signature(start, bytes, &signatures[i]))
			return refuse(signatures[i].what, signatures[i].advice, error);
	if (kt_packed_file_matches(start, bytes))
		return refuse("data that was compressed twice", "unpack it first", error);
	if (is_perfetto(start, bytes))
		return refuse("a Perfetto trace", "open it at ui.perfetto.dev", error);
	return is_ftrace_text(start, bytes) ? refuse(FTRACE_TEXT, FTRACE_ADVICE, error) : 0;
}

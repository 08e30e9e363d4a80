// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/error.h"
#include "interop/import.h"
#include "interop/kutrace/row.h"

#define BUFFER_BYTES 65536
#define ARENA_BYTES (1 << 20)
#define MAX_DEPTH 64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PAGE_MARKER "var myString = '"
#define PROFILE "a profile from KUtrace's spantoprof, whose times are sums"
#define TIME_DIGITS 8
/* Sums of two times, in nanoseconds, stay far from overflowing. */
#define MAX_SCALED (INT64_C(1) << 54)

/* Depths of nesting. */
enum {
	IN_OBJECT = 1,
	IN_EVENTS,
	IN_ROW,
};

enum {
	FIELD_START,
	FIELD_DUR,
	FIELD_CPU,
	FIELD_IPC = 8, /* older files have the name here */
	FIELD_NAME,
};

struct parser {
	struct kutap_trace *trace;
	struct kt_json_header *header;
	kt_row_fn *take;
	void *context;
	struct kutap_error *failure;
	const char *message; /* what is wrong with the value just read */

	bool in_page;
	bool in_events;
	bool has_events;
	bool closed;
	bool unsorted; /* the file has that key */
	bool has_span; /* of a CPU and a thread at once */
	bool has_sum; /* of a CPU's threads, or of a thread's CPUs */
	unsigned int depth;
	char key[32];
	struct kt_row row;
	unsigned int field;
	bool named;

	uint64_t offset; /* of the buffer */
	uint8_t buffer[BUFFER_BYTES];

	/* yajl does not survive a failed allocation, so it gets an arena; a full one longjmps out. */
	jmp_buf arena_full;
	size_t arena_used;
	uint64_t arena[ARENA_BYTES / 8];
};

static void *arena_allocate(void *context, size_t bytes)
{
	struct parser *parser = context;
	uint64_t *size = parser->arena + parser->arena_used;

	if (howmany(bytes, 8) >= ARRAY_SIZE(parser->arena) - parser->arena_used)
		longjmp(parser->arena_full, 1);
	parser->arena_used += 1 + howmany(bytes, 8);
	*size = bytes;
	return size + 1;
}

static void *arena_resize(void *context, void *old, size_t bytes)
{
	void *room = arena_allocate(context, bytes);

	return old ? memcpy(room, old, MIN(bytes, ((uint64_t *)old)[-1])) : room;
}

static void arena_free(void *context, void *memory)
{
}

/* A JSON number times 10^shift, rounded. Unlike strtod(), this is exact and needs no locale. */
static bool scale_number(const char *text, size_t length, int64_t shift, int64_t *scaled)
{
	const char *end = text + length, *digit = text + (*text == '-');
	int64_t value = 0, exponent = 0;
	bool fraction = false;

	for (; digit < end && *digit != 'e' && *digit != 'E'; digit++) {
		if (*digit == '.') {
			fraction = true;
		} else if (value < MAX_SCALED) {
			value = value * 10 + *digit - '0';
			shift -= fraction;
		} else {
			shift += !fraction;
		}
	}
	for (const char *at = digit; at < end; at++)
		if (*at >= '0' && *at <= '9')
			exponent = MIN(exponent * 10 + *at - '0', 999);
	shift += digit < end && digit[1] == '-' ? -exponent : exponent;
	for (; shift < 0 && value; shift++)
		value = (value + (shift == -1 ? 5 : 0)) / 10;
	for (; shift > 0 && value && value < MAX_SCALED; shift--)
		value *= 10;
	*scaled = *text == '-' ? -value : value;
	return value < MAX_SCALED;
}

/* Like all of yajl's callbacks, these two return 0 to stop it. */
static int syntax_error(struct parser *parser, const char *message)
{
	parser->message = message;
	return 0;
}

static int refuse(struct parser *parser, const char *what)
{
	(void)kt_fail(parser->failure, -EBADMSG,
		      "this is %s, not spans of CPU time: use the JSON that KUtrace's eventtospan3 "
		      "writes, or the .trace file",
		      what);
	return 0;
}

static int bad_row(struct parser *parser)
{
	return syntax_error(parser,
			    "a span must be [start, duration, cpu, pid, rpc, event, arg, ret, "
			    "ipc, \"name\"]");
}

static bool at_key(const struct parser *parser, const char *key)
{
	return parser->depth == IN_OBJECT && strcmp(parser->key, key) == 0;
}

static int on_other_value(void *context)
{
	struct parser *parser = context;

	if (at_key(parser, "flags"))
		return syntax_error(parser, "\"flags\" must be a number");
	return parser->in_events ? bad_row(parser) : 1;
}

static int on_boolean(void *context, int value)
{
	return on_other_value(context);
}

static int on_number(void *context, const char *text, size_t length)
{
	struct parser *parser = context;
	struct kt_row *row = &parser->row;
	bool is_time = parser->in_events && parser->field < FIELD_CPU;
	int32_t *const integers[] = { &row->cpu, &row->pid, &row->rpc, &row->event,
				      &row->arg, &row->ret, &row->ipc };
	int64_t value;
	bool fits = scale_number(text, length, is_time ? TIME_DIGITS : 0, &value);

	if (!parser->in_events) {
		if (at_key(parser, "flags"))
			parser->header->flags = value;
		else if (at_key(parser, "utcOffsetSeconds"))
			parser->header->utc_offset_s = value;
		return 1;
	}
	if (parser->depth != IN_ROW || parser->named || parser->field >= FIELD_NAME)
		return bad_row(parser);
	if (!fits || (!is_time && (value < INT32_MIN || value > UINT32_MAX)))
		return syntax_error(parser, "a number is too large");
	if (is_time)
		*(parser->field == FIELD_START ? &row->start : &row->dur) = value;
	else
		*integers[parser->field - FIELD_CPU] = value;
	parser->field++;
	return 1;
}

static void copy_text(char *field, size_t field_bytes, const unsigned char *text, size_t length)
{
	*(char *)mempcpy(field, text, MIN(length, field_bytes - 1)) = '\0';
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
	struct parser *parser = context;
	struct kt_json_header *header = parser->header;

	if (!parser->in_events) {
		char *field = at_key(parser, "hostName")	? header->host
			      : at_key(parser, "kernelVersion") ? header->kernel
			      : at_key(parser, "cpuModelName")	? header->cpu_model
			      : at_key(parser, "tracebase")	? header->base_minute
								: NULL;

		if (field)
			copy_text(field, KT_JSON_TEXT_BYTES, text, length);
		return on_other_value(parser);
	}
	/* Its rows are four times, and then the client's address. */
	if (parser->depth == IN_ROW && parser->field == 4 && !parser->row.serial)
		return refuse(parser, "a log of RPCs, for KUtrace's show_rpc.html");
	if (parser->depth != IN_ROW || parser->named || parser->field < FIELD_IPC)
		return bad_row(parser);
	copy_text(parser->row.name, sizeof(parser->row.name), text, length);
	parser->named = true;
	return 1;
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct parser *parser = context;

	if (parser->depth == IN_OBJECT)
		copy_text(parser->key, sizeof(parser->key), text, length);
	if (at_key(parser, "points"))
		return refuse(parser, "a plot of disk times, for KUtrace's show_disk.html");
	if (at_key(parser, "presorted"))
		return refuse(parser, PROFILE);
	parser->unsorted |= at_key(parser, "unsorted");
	if (at_key(parser, "traceEvents"))
		return refuse(parser, "a trace in Chrome's format");
	return 1;
}

static int descend(struct parser *parser)
{
	return ++parser->depth <= MAX_DEPTH ? 1
					    : syntax_error(parser, "values are nested too deeply");
}

static int on_object(void *context)
{
	return on_other_value(context) && descend(context);
}

static int on_object_end(void *context)
{
	struct parser *parser = context;

	parser->closed = !--parser->depth;
	/* A page's script goes on after the object. */
	return !(parser->closed && parser->in_page);
}

static int on_array(void *context)
{
	struct parser *parser = context;

	if (!parser->depth)
		return refuse(parser, "a JSON array");
	if (parser->in_events && parser->depth == IN_ROW)
		return bad_row(parser);
	if (at_key(parser, "events"))
		parser->in_events = parser->has_events = true;
	parser->row = (struct kt_row){ .serial = parser->row.serial };
	parser->field = 0;
	parser->named = false;
	return descend(parser);
}

static int on_array_end(void *context)
{
	struct parser *parser = context;

	if (parser->depth-- == IN_EVENTS)
		parser->in_events = false;
	if (!parser->in_events)
		return 1;
	if (!parser->named)
		return bad_row(parser);
	if (kt_row_is_execution(&parser->row)) {
		parser->has_span |= parser->row.cpu >= 0 && parser->row.pid >= 0;
		parser->has_sum |= (parser->row.cpu < 0) != (parser->row.pid < 0);
	}
	parser->row.serial++;
	return !parser->take(&parser->row, parser->context);
}

/* Errors are rare, so lines are counted only then. */
static const char *position(struct parser *parser, uint64_t offset, char text[96])
{
	uint64_t line = 1, line_offset = 0;

	for (uint64_t done = 0; done < offset; done += BUFFER_BYTES) {
		size_t bytes = MIN(offset - done, BUFFER_BYTES);

		if (kt_input_read(&parser->trace->input, done, parser->buffer, bytes, NULL))
			break;
		for (size_t i = 0; i < bytes; i++) {
			if (parser->buffer[i] == '\n') {
				line++;
				line_offset = done + i + 1;
			}
		}
	}
	snprintf(text, 96, "line %" PRIu64 ", column %" PRIu64 " (offset %" PRIu64 ")", line,
		 MAX(offset - line_offset, 1), offset);
	return text;
}

static int fail_at(struct parser *parser, uint64_t offset, const char *message)
{
	return kt_fail(parser->failure, -EBADMSG,
		       "the JSON is wrong at %s: %.*s: correct it, or make the file again",
		       position(parser, offset, (char[96]){ 0 }), (int)strcspn(message, ".\n"),
		       message);
}

/* Returns how many bytes it read. */
static int fill_buffer(struct parser *parser)
{
	const struct kt_input *input = &parser->trace->input;
	size_t bytes = MIN(input->bytes - parser->offset, BUFFER_BYTES);

	return kt_input_read(input, parser->offset, parser->buffer, bytes, parser->failure)
		       ?: (int)bytes;
}

/* How much comes before the first character that matters. */
static size_t leading_bytes(const uint8_t *start, size_t bytes)
{
	size_t i = bytes >= 3 && memcmp(start, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

	while (i < bytes && start[i] && strchr(" \t\r\n", start[i]))
		i++;
	return i;
}

static bool is_utf16(const uint8_t *start, size_t bytes)
{
	return bytes >= 2 && start[0] + start[1] == 0xff + 0xfe;
}

bool kt_json_file_matches(const uint8_t *start, size_t bytes)
{
	size_t i = leading_bytes(start, bytes);

	return is_utf16(start, bytes) || (i < bytes && start[i] && strchr("{[<", start[i]));
}

static int find_json(struct parser *parser)
{
	const size_t marker_bytes = strlen(PAGE_MARKER);
	int bytes = fill_buffer(parser);

	if (bytes < 0)
		return bytes;
	if (is_utf16(parser->buffer, bytes))
		return kt_fail(
			parser->failure, -EBADMSG,
			"this is UTF-16 text: if it is KUtrace's JSON or HTML, convert it with "
			"'iconv -f UTF-16 -t UTF-8'");
	parser->offset = leading_bytes(parser->buffer, bytes);
	parser->in_page = parser->offset < (size_t)bytes && parser->buffer[parser->offset] == '<';
	if (!parser->in_page)
		return 0;
	while ((bytes = fill_buffer(parser)) >= (int)marker_bytes) {
		const uint8_t *marker = memmem(parser->buffer, bytes, PAGE_MARKER, marker_bytes);

		if (marker) {
			parser->offset += marker - parser->buffer + marker_bytes;
			return 0;
		}
		parser->offset += bytes - marker_bytes + 1;
	}
	return MIN(bytes, 0)
		       ?: kt_fail(parser->failure, -EBADMSG,
				  "this page holds no trace, having no \"%s\": use one that "
				  "KUtrace's makeself wrote",
				  PAGE_MARKER);
}

static int feed_yajl(struct parser *parser)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_other_value,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_object_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_array_end,
	};
	yajl_alloc_funcs arena = { arena_allocate, arena_resize, arena_free, parser };
	yajl_handle yajl = yajl_alloc(&callbacks, &arena, parser);
	int bytes;

	/* Names are raw bytes from the kernel, and are made plain later. */
	yajl_config(yajl, yajl_dont_validate_strings, 1);
	for (; (bytes = fill_buffer(parser)) > 0; parser->offset += bytes) {
		if (yajl_parse(yajl, parser->buffer, bytes) == yajl_status_ok)
			continue;
		if (parser->failure->code || (parser->closed && parser->in_page))
			return parser->failure->code;
		return fail_at(parser, parser->offset + yajl_get_bytes_consumed(yajl),
			       parser->message ?: (char *)yajl_get_error(yajl, 0, NULL, 0));
	}
	return bytes;
}

static int read_json(struct parser *parser)
{
	if (setjmp(parser->arena_full))
		return fail_at(parser, parser->offset, "a value is far too long");
	return find_json(parser) ?: feed_yajl(parser);
}

static int check_end(struct parser *parser)
{
	struct kutap_trace *trace = parser->trace;
	char where[96];

	/* A trace may say "unsorted" too, to get past makeself's check of its order. */
	if (parser->has_sum && (parser->unsorted || !parser->has_span))
		refuse(parser, PROFILE);
	else if (parser->closed && !parser->has_events)
		refuse(parser, "JSON with no \"events\" array");
	if (parser->closed || parser->failure->code)
		return parser->failure->code;
	position(parser, trace->input.bytes, where);
	if (!parser->row.serial)
		return kt_fail(parser->failure, -EBADMSG,
			       "the JSON is cut short at %s, before any span: copy it again",
			       where);
	kt_trace_damaged(trace, "the JSON is cut short at %s", where);
	return 0;
}

int kt_json_parse(struct kutap_trace *trace, struct kt_json_header *header, kt_row_fn *take,
		  void *context, struct kutap_error *failure)
{
	struct parser *parser = calloc(1, sizeof(*parser));
	int err;

	if (!parser)
		return kt_no_memory(failure);
	parser->trace = trace;
	parser->header = header;
	parser->take = take;
	parser->context = context;
	parser->failure = failure;
	err = read_json(parser) ?: check_end(parser);
	free(parser);
	return err;
}

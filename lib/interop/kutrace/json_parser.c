// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/json_reader.h"
#include "interop/import.h"
#include "interop/kutrace/row.h"

#define BUFFER_BYTES 65536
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
	struct kt_json_reader *reader;

	bool in_page;
	bool in_events;
	bool has_events;
	bool closed;
	bool unsorted; /* the file has that key */
	bool has_span; /* of a CPU and a thread at once */
	bool has_sum; /* of a CPU's threads, or of a thread's CPUs */
	unsigned int depth; /* of the token just read */
	char key[32];
	struct kt_row row;
	unsigned int field;
	bool named;

	uint64_t offset; /* of the buffer */
	uint8_t buffer[BUFFER_BYTES];
};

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

static int syntax_error(struct parser *parser, const char *message)
{
	return kt_fail(parser->failure, -EBADMSG,
		       "the JSON is wrong at %s: %s: correct it, or make the file again",
		       position(parser, kt_json_offset(parser->reader), (char[96]){ 0 }), message);
}

static int refuse(struct parser *parser, const char *what)
{
	return kt_fail(
		parser->failure, -EBADMSG,
		"this is %s, not spans of CPU time: use the JSON that KUtrace's eventtospan3 "
		"writes, or the .trace file",
		what);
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

static int on_other_value(struct parser *parser)
{
	if (at_key(parser, "flags"))
		return syntax_error(parser, "\"flags\" must be a number");
	return parser->in_events ? bad_row(parser) : 0;
}

static int on_number(struct parser *parser, const char *text, size_t length)
{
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
		return 0;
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
	return 0;
}

static void copy_text(char *field, size_t field_bytes, const char *text, size_t length)
{
	*(char *)mempcpy(field, text, MIN(length, field_bytes - 1)) = '\0';
}

static int on_string(struct parser *parser, const char *text, size_t length)
{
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
	return 0;
}

static int on_key(struct parser *parser, const char *text, size_t length)
{
	if (parser->depth == IN_OBJECT)
		copy_text(parser->key, sizeof(parser->key), text, length);
	if (at_key(parser, "points"))
		return refuse(parser, "a plot of disk times, for KUtrace's show_disk.html");
	if (at_key(parser, "presorted"))
		return refuse(parser, PROFILE);
	parser->unsorted |= at_key(parser, "unsorted");
	if (at_key(parser, "traceEvents"))
		return refuse(parser, "a trace in Chrome's format");
	return 0;
}

static int on_array(struct parser *parser)
{
	if (!parser->depth)
		return refuse(parser, "a JSON array");
	if (parser->in_events && parser->depth == IN_ROW)
		return bad_row(parser);
	if (at_key(parser, "events"))
		parser->in_events = parser->has_events = true;
	parser->row = (struct kt_row){ .serial = parser->row.serial };
	parser->field = 0;
	parser->named = false;
	return 0;
}

static int on_array_end(struct parser *parser)
{
	if (parser->depth == IN_OBJECT)
		parser->in_events = false;
	if (!parser->in_events)
		return 0;
	if (!parser->named)
		return bad_row(parser);
	if (kt_row_is_execution(&parser->row)) {
		parser->has_span |= parser->row.cpu >= 0 && parser->row.pid >= 0;
		parser->has_sum |= (parser->row.cpu < 0) != (parser->row.pid < 0);
	}
	parser->row.serial++;
	return parser->take(&parser->row, parser->context);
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

static int on_token(struct parser *parser, const struct kt_json_token *token)
{
	parser->depth = token->depth;
	switch (token->kind) {
	case KT_JSON_NUMBER:
		return on_number(parser, token->text, token->bytes);
	case KT_JSON_STRING:
		return on_string(parser, token->text, token->bytes);
	case KT_JSON_KEY:
		return on_key(parser, token->text, token->bytes);
	case KT_JSON_ARRAY:
		return on_array(parser);
	case KT_JSON_ARRAY_END:
		return on_array_end(parser);
	case KT_JSON_OBJECT_END:
		parser->closed = !token->depth;
		return 0;
	default:
		return on_other_value(parser);
	}
}

static int read_json(struct parser *parser)
{
	struct kt_json_token token;
	int err = 0;

	parser->reader = kt_json_reader_new(&parser->trace->input, parser->offset, parser->failure);
	if (!parser->reader)
		return kt_no_memory(parser->failure);
	/* A page's script goes on after the object. */
	while (!err && !(parser->closed && parser->in_page)) {
		err = kt_json_next(parser->reader, &token);
		if (err)
			return token.problem ? syntax_error(parser, token.problem) : err;
		if (token.kind == KT_JSON_END)
			break;
		err = on_token(parser, &token);
	}
	return err;
}

static int check_end(struct parser *parser)
{
	struct kutap_trace *trace = parser->trace;
	char where[96];

	/* A trace may say "unsorted" too, to get past makeself's check of its order. */
	if (parser->has_sum && (parser->unsorted || !parser->has_span))
		return refuse(parser, PROFILE);
	if (parser->closed)
		return parser->has_events ? 0 : refuse(parser, "JSON with no \"events\" array");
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
	err = find_json(parser) ?: read_json(parser) ?: check_end(parser);
	kt_json_reader_free(parser->reader);
	free(parser);
	return err;
}

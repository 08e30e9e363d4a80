// SPDX-License-Identifier: MIT
#include "base/json_reader.h"

#include <json-c/json_object.h>
#include <json-c/json_tokener.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

#define READ_BYTES 65536
#define MAX_TOKEN_BYTES (1 << 20)
#define PATH_BYTES 512

enum place {
	AT_START, /* of the input, an object or an array */
	AFTER_COMMA,
	AFTER_KEY,
	AFTER_COLON,
	AFTER_VALUE,
};

struct kt_json_reader {
	const struct kt_input *input;
	struct kutap_error *error;
	struct json_tokener *tokener;
	struct json_object *value; /* holds the last token's text */

	enum place place;
	unsigned int depth;
	bool in_object[KT_JSON_MAX_DEPTH + 1];

	uint64_t offset; /* of the buffer */
	size_t next, end;
	char buffer[]; /* a NUL follows its end */
};

struct kt_json_reader *kt_json_reader_new(const struct kt_input *input, uint64_t offset,
					  struct kutap_error *error)
{
	struct kt_json_reader *reader = malloc(sizeof(*reader) + MAX_TOKEN_BYTES + 1);

	if (!reader)
		return NULL;
	*reader = (struct kt_json_reader){ input, error, json_tokener_new(), .offset = offset };
	reader->buffer[0] = '\0';
	if (reader->tokener)
		return reader;
	free(reader);
	return NULL;
}

void kt_json_reader_free(struct kt_json_reader *reader)
{
	if (!reader)
		return;
	json_object_put(reader->value);
	json_tokener_free(reader->tokener);
	free(reader);
}

uint64_t kt_json_offset(const struct kt_json_reader *reader)
{
	return reader->offset + reader->next;
}

static int malformed(struct kt_json_token *token, const char *problem)
{
	token->problem = problem;
	return -EBADMSG;
}

/* Keeps the unread bytes and adds more. Returns how many, which is 0 at the end of the input. */
static int refill(struct kt_json_reader *reader, struct kt_json_token *token)
{
	size_t kept = reader->end - reader->next, bytes = MIN(READ_BYTES, MAX_TOKEN_BYTES - kept);
	int err;

	if (!bytes)
		return malformed(token, "a value is far too long");
	memmove(reader->buffer, reader->buffer + reader->next, kept);
	reader->offset += reader->next;
	reader->next = 0;
	bytes = MIN(bytes, reader->input->bytes - reader->offset - kept);
	err = kt_input_read(reader->input, reader->offset + kept, reader->buffer + kept, bytes,
			    reader->error);
	reader->end = kept + (err ? 0 : bytes);
	reader->buffer[reader->end] = '\0';
	return err ?: (int)bytes;
}

static bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static bool is_in_word(char byte)
{
	return is_digit(byte) || byte == '.' || byte == '-' || byte == '+' ||
	       ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/* The length of the string or word at `text`, or more than `left` if it may go on. */
static size_t scalar_bytes(const char *text, size_t left)
{
	size_t i = 1;

	if (*text != '"') {
		while (is_in_word(text[i]))
			i++;
		return i + (i == left);
	}
	while (i < left && text[i] != '"' && text[i] != '\n')
		i += text[i] == '\\' ? 2 : 1;
	return i + 1;
}

/* Such as -12.5. Nine tokens in ten of a trace are, and json-c takes far longer over them. */
static bool is_plain_decimal(const char *text, size_t bytes)
{
	const char *at = text + (*text == '-');

	if (!is_digit(*at))
		return false;
	while (is_digit(*at))
		at++;
	if (*at == '.' && is_digit(at[1]))
		for (at++; is_digit(*at);)
			at++;
	return at == text + bytes;
}

static int decode(struct kt_json_reader *reader, struct kt_json_token *token, char *text)
{
	bool is_string = *text == '"';
	char following = text[token->bytes];
	enum json_tokener_error status;

	json_object_put(reader->value);
	json_tokener_reset(reader->tokener);
	/* A thread's name may hold control characters, which the strict mode refuses. */
	json_tokener_set_flags(reader->tokener, is_string ? 0 : JSON_TOKENER_STRICT);
	text[token->bytes] = '\0';
	errno = 0;
	reader->value = json_tokener_parse_ex(reader->tokener, text, token->bytes + 1);
	text[token->bytes] = following;
	status = json_tokener_get_error(reader->tokener);
	/* Before 0.17, json-c reports no failed allocation, and may shorten the string. */
	if (errno == ENOMEM || (is_string && !reader->value && status == json_tokener_success))
		return kt_no_memory(reader->error);
	if (status != json_tokener_success)
		return malformed(token, json_tokener_error_desc(status));

	if (is_string) {
		token->kind = KT_JSON_STRING;
		token->text = json_object_get_string(reader->value);
		token->bytes = json_object_get_string_len(reader->value);
	} else if (is_digit(text[*text == '-'])) {
		token->kind = KT_JSON_NUMBER;
	} else if (!reader->value || json_object_is_type(reader->value, json_type_boolean)) {
		token->kind = KT_JSON_LITERAL;
	} else {
		return malformed(token, "a number must begin with a digit");
	}
	return 0;
}

static int read_scalar(struct kt_json_reader *reader, struct kt_json_token *token)
{
	char *text;

	for (;;) {
		size_t left = reader->end - reader->next;
		int added;

		text = reader->buffer + reader->next;
		token->bytes = scalar_bytes(text, left);
		if (token->bytes <= left)
			break;
		added = refill(reader, token);
		if (added <= 0)
			return added;
	}
	token->text = text;
	if (text[token->bytes - 1] == '\n') {
		reader->next += token->bytes - 1;
		return malformed(token, "a string has no closing quote");
	}
	reader->next += token->bytes;
	if (!is_plain_decimal(text, token->bytes))
		return decode(reader, token, text);
	token->kind = KT_JSON_NUMBER;
	return 0;
}

/* What is wrong with this byte here, if it is no space, separator or closing bracket. */
static const char *misplaced(const struct kt_json_reader *reader, char byte)
{
	bool in_object = reader->in_object[reader->depth];

	if (reader->place == AFTER_VALUE)
		return !reader->depth ? "trailing garbage"
		       : in_object    ? "a ',' or '}' must follow a value"
				      : "a ',' or ']' must follow a value";
	if (reader->place == AFTER_KEY)
		return "a ':' must follow a key";
	if (in_object && reader->place != AFTER_COLON)
		return byte == '"' ? NULL : "a key in double quotes must come here";
	if (byte == '{' || byte == '[')
		return reader->depth < KT_JSON_MAX_DEPTH ? NULL : "values are nested too deeply";
	return byte == '"' || is_in_word(byte) ? NULL : "a value must come here";
}

static int read_token(struct kt_json_reader *reader, struct kt_json_token *token, char byte)
{
	bool in_object = reader->in_object[reader->depth];
	bool is_key = in_object && reader->place != AFTER_COLON;
	int err;

	if (byte == (in_object ? '}' : ']') && reader->depth &&
	    (reader->place == AT_START || reader->place == AFTER_VALUE)) {
		token->kind = in_object ? KT_JSON_OBJECT_END : KT_JSON_ARRAY_END;
		token->depth = --reader->depth;
		reader->place = AFTER_VALUE;
	} else if ((token->problem = misplaced(reader, byte))) {
		reader->next++;
		return -EBADMSG;
	} else if (byte == '{' || byte == '[') {
		token->kind = byte == '{' ? KT_JSON_OBJECT : KT_JSON_ARRAY;
		reader->in_object[++reader->depth] = byte == '{';
		reader->place = AT_START;
	} else {
		err = read_scalar(reader, token);
		if (is_key && token->kind == KT_JSON_STRING)
			token->kind = KT_JSON_KEY;
		reader->place = is_key ? AFTER_KEY : AFTER_VALUE;
		return err;
	}
	reader->next++;
	return 0;
}

int kt_json_next(struct kt_json_reader *reader, struct kt_json_token *token)
{
	*token = (struct kt_json_token){ KT_JSON_END, reader->depth };
	for (;; reader->next++) {
		char byte;

		if (unlikely(reader->next == reader->end)) {
			int added = refill(reader, token);

			if (added <= 0)
				return added;
		}
		byte = reader->buffer[reader->next];
		if (byte == ',' && reader->place == AFTER_VALUE && reader->depth)
			reader->place = AFTER_COMMA;
		else if (byte == ':' && reader->place == AFTER_KEY)
			reader->place = AFTER_COLON;
		else if (byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r')
			return read_token(reader, token, byte);
	}
}

/* A JSON Pointer to the current value. A length of PATH_BYTES stands for any that is too long. */
struct path {
	char text[PATH_BYTES];
	size_t length;
	struct level {
		size_t length; /* of the path of this object or array */
		size_t elements;
	} levels[KT_JSON_MAX_DEPTH + 1];
};

static void append(struct path *path, char byte)
{
	if (path->length < PATH_BYTES)
		path->text[path->length++] = byte;
}

static void set_last_step(struct path *path, const struct level *level, const char *step,
			  size_t bytes)
{
	path->length = level->length;
	append(path, '/');
	for (size_t i = 0; i < bytes; i++) {
		/* A NUL would make one key pass for another. */
		if (!step[i])
			path->length = PATH_BYTES;
		if (step[i] == '~' || step[i] == '/')
			append(path, '~');
		append(path, step[i] == '~' ? '0' : step[i] == '/' ? '1' : step[i]);
	}
}

static int walk(struct kt_json_reader *reader, kt_json_string_fn *take, void *context)
{
	struct kt_json_token token;
	struct path path = { 0 };
	bool closed = false;
	int err;

	while (!(err = kt_json_next(reader, &token)) && token.kind != KT_JSON_END) {
		struct level *level = &path.levels[token.depth];
		char index[24];

		closed = !reader->depth;
		if (token.kind == KT_JSON_OBJECT_END || token.kind == KT_JSON_ARRAY_END)
			continue;
		if (token.kind == KT_JSON_KEY)
			set_last_step(&path, level, token.text, token.bytes);
		else if (token.depth && !reader->in_object[token.depth])
			set_last_step(&path, level, index,
				      snprintf(index, sizeof(index), "%zu", level->elements++));
		if (token.kind == KT_JSON_OBJECT || token.kind == KT_JSON_ARRAY)
			level[1] = (struct level){ path.length };
		if (token.kind != KT_JSON_STRING || path.length == PATH_BYTES)
			continue;
		path.text[path.length] = '\0';
		err = take(path.text, token.text, token.bytes, context);
		if (err)
			break;
	}
	return err ?: closed ? 0 : -EBADMSG;
}

int kt_json_each_string(const struct kt_input *input, kt_json_string_fn *take, void *context)
{
	struct kt_json_reader *reader = kt_json_reader_new(input, 0, NULL);
	int err = reader ? walk(reader, take, context) : -ENOMEM;

	kt_json_reader_free(reader);
	return err;
}

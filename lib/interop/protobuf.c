// SPDX-License-Identifier: MIT
#include "interop/protobuf.h"

#include <string.h>

#include "base/bytes.h"

#define WIRE_VARINT 0
#define WIRE_LENGTH 2

static void put_varint(struct kt_proto *proto, uint64_t value)
{
	proto->used = kt_put_varint(proto->bytes + proto->used, value) - proto->bytes;
}

void kt_proto_number(struct kt_proto *proto, uint32_t field, uint64_t value)
{
	put_varint(proto, field << 3 | WIRE_VARINT);
	put_varint(proto, value);
}

void kt_proto_packed(struct kt_proto *proto, uint32_t field, uint64_t value)
{
	kt_proto_begin(proto, field);
	put_varint(proto, value);
	kt_proto_end(proto);
}

void kt_proto_length(struct kt_proto *proto, uint32_t field, size_t bytes)
{
	put_varint(proto, field << 3 | WIRE_LENGTH);
	put_varint(proto, bytes);
}

void kt_proto_bytes(struct kt_proto *proto, uint32_t field, const void *data, size_t bytes)
{
	kt_proto_length(proto, field, bytes);
	memcpy(proto->bytes + proto->used, data, bytes);
	proto->used += bytes;
}

size_t kt_proto_text_bytes(const char *text, size_t length)
{
	if (length > KT_PROTO_TEXT_BYTES)
		length = KT_PROTO_TEXT_BYTES;
	while (length && ((uint8_t)text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

void kt_proto_text(struct kt_proto *proto, uint32_t field, const char *text)
{
	kt_proto_bytes(proto, field, text,
		       kt_proto_text_bytes(text, strnlen(text, KT_PROTO_TEXT_BYTES)));
}

void kt_proto_begin(struct kt_proto *proto, uint32_t field)
{
	put_varint(proto, field << 3 | WIRE_LENGTH);
	proto->starts[proto->depth++] = proto->used++;
}

/* One byte was left for the length. No message needs more than two. */
void kt_proto_end(struct kt_proto *proto)
{
	size_t start = proto->starts[--proto->depth], length = proto->used - start - 1;

	if (length > 0x7f)
		memmove(proto->bytes + start + 2, proto->bytes + start + 1, length);
	proto->used = start;
	put_varint(proto, length);
	proto->used += length;
}

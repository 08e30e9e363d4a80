/* SPDX-License-Identifier: MIT */
/* The little of protobuf's wire format that Perfetto's and pprof's files take. */
#ifndef KT_PROTOBUF_H
#define KT_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

#define KT_PROTO_BYTES 8192
#define KT_PROTO_TEXT_BYTES 256
#define KT_PROTO_DEPTH 6

/* Start with it zeroed. Nothing checks for overflow: a field takes at most 16 bytes and its text. */
struct kt_proto {
	size_t used;
	size_t depth;
	size_t starts[KT_PROTO_DEPTH];
	uint8_t bytes[KT_PROTO_BYTES];
};

/* For any integer type but the fixed and zigzag ones. */
void kt_proto_number(struct kt_proto *proto, uint32_t field, uint64_t value);
/* A packed repeated field with one element. */
void kt_proto_packed(struct kt_proto *proto, uint32_t field, uint64_t value);
/* Begins a field whose bytes the caller writes elsewhere. */
void kt_proto_length(struct kt_proto *proto, uint32_t field, size_t bytes);
void kt_proto_bytes(struct kt_proto *proto, uint32_t field, const void *data, size_t bytes);
/* How much of the start of a text of that length fits in KT_PROTO_TEXT_BYTES, as whole characters. */
size_t kt_proto_text_bytes(const char *text, size_t length);
/* Cuts the text at KT_PROTO_TEXT_BYTES. */
void kt_proto_text(struct kt_proto *proto, uint32_t field, const char *text);
void kt_proto_begin(struct kt_proto *proto, uint32_t field);
void kt_proto_end(struct kt_proto *proto);

#endif

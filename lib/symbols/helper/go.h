/* SPDX-License-Identifier: MIT */
/* Go's table of functions, .gopclntab, which stripping leaves. For 64-bit Go 1.16 and later. */
#ifndef KT_HELPER_GO_H
#define KT_HELPER_GO_H

#include "base/bytes.h"

struct kt_go_table {
	struct kt_bytes names, values, functions;
	uint64_t count; /* 0 if there is no table */
	uint64_t names_offset;
	uint64_t text_address; /* what entries are relative to. 0 if it is still to be found. */
	uint8_t version; /* 16, 18 or 20: the release that brought this layout */
	uint8_t instruction_bytes;
};

struct kt_go_function {
	const char *name;
	int64_t frame_bytes; /* by which it has lowered the stack pointer, at that address */
	bool is_outermost;
	bool switches_stacks;
};

/* The data must outlive the table, and may go on beyond it. */
bool kt_go_open(struct kt_go_table *table, const void *data, size_t bytes);
/* Looks in a writable segment for the runtime's moduledata, which has text_address. */
void kt_go_find_text(struct kt_go_table *table, uint64_t table_address, struct kt_bytes segment);
bool kt_go_find(const struct kt_go_table *table, uint64_t address, struct kt_go_function *function);

#endif

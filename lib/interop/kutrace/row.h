/* SPDX-License-Identifier: MIT */
/* KUtrace's span JSON: a header, and the rows that are the elements of its "events". */
#ifndef KT_ROW_H
#define KT_ROW_H

#include "decode/kutrace.h"

#define KT_ROW_TICK_NS 10
#define KT_ROW_TICKS_PER_S (NS_PER_S / KT_ROW_TICK_NS)
#define KT_ROW_NAME_BYTES 76
#define KT_JSON_TEXT_BYTES 256
/* A sorter holds 8 MiB of them. */
#define KT_ROWS_IN_MEMORY 65536

/* Events that only the JSON has. */
enum {
	KT_ROW_WAKEUP_ARC = -3,
	KT_ROW_LOCK_HELD = 0x282,
	KT_ROW_LOCK_WANTED = 0x283,
	KT_ROW_WAIT = 0x300, /* + a letter, from 0 for a */
	KT_ROW_USER = 0x10000, /* + the thread's id */
	KT_ROW_IDLE_EXIT = 0x20000,
};

/* Times are in ticks from the base minute. A negative id means "on no such row". */
struct kt_row {
	int64_t start;
	int64_t dur;
	uint64_t serial; /* its place in the file */
	int32_t cpu;
	int32_t pid;
	int32_t rpc;
	int32_t event;
	int32_t arg;
	int32_t ret;
	int32_t ipc;
	char name[KT_ROW_NAME_BYTES];
};

/* Whether it is a stretch of a CPU's time, as opposed to something drawn over those. */
static inline bool kt_row_is_execution(const struct kt_row *row)
{
	return row->event >= KUTRACE_TRAP;
}

static inline bool kt_row_is_sample(const struct kt_row *row)
{
	return row->event == KUTAP_ENTRY_SAMPLE_USER || row->event == KUTAP_ENTRY_SAMPLE_KERNEL;
}

struct kt_json_header {
	char host[KT_JSON_TEXT_BYTES];
	char kernel[KT_JSON_TEXT_BYTES];
	char cpu_model[KT_JSON_TEXT_BYTES];
	char base_minute[KT_JSON_TEXT_BYTES];
	int32_t flags;
	int32_t utc_offset_s;
};

typedef int kt_row_fn(struct kt_row *row, void *context);

/*
 * Reads span JSON in any layout, with its keys in any order. JSON that is cut short gives the rows
 * before the cut, and is noted in the trace as damage. `failure` must start out zeroed.
 */
int kt_json_parse(struct kutap_trace *trace, struct kt_json_header *header, kt_row_fn *take,
		  void *context, struct kutap_error *failure);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Turns rows of span JSON back into events. A row says only what a CPU was innermost in, so the
 * calls around it are rebuilt from the rows before. Waits and arcs are left out: the decoder
 * derives those again.
 */
#ifndef KT_ROW_EVENTS_H
#define KT_ROW_EVENTS_H

#include "model/cursor.h"
#include "format/builder.h"
#include "base/numbering.h"
#include "interop/kutrace/row.h"

/* An open call, and the result in its latest row. */
struct kt_row_call {
	uint32_t event; /* 0 for none */
	uint16_t arg;
	int32_t result;
};

struct kt_row_thread {
	uint32_t tid;
	uint16_t rpc;
	bool has_run;
	int64_t named_at; /* the start of the row that gave it its first name */
	struct kt_row_call syscall; /* that it left its CPU in */
	struct kt_row_call fault;
	char name[KUTAP_COMM_BYTES + 1];
};

struct kt_row_cpu {
	uint32_t id;
	uint32_t thread; /* an index of the importer's */
	bool recorded;
	int64_t end; /* of its latest row */
	int32_t ipc;
	int32_t mhz;
	int32_t dequeued; /* 1 + the queue that an item has left, until its RPC shows which item */
	struct kt_row_call calls[KT_LEVEL_GAP];
};

/* Start with it zeroed. */
struct kt_importer {
	struct kt_builder *builder;
	struct kutap_error failure;
	uint32_t side_flags;
	int64_t now;
	int64_t earliest_end; /* no recorded CPU's latest row ends before this */

	struct kt_numbering tids;
	struct kt_row_thread *threads; /* by number */
	size_t thread_capacity;
	struct kt_numbering symbols;
	bool named_calls[KUTRACE_EVENTS];
	struct kt_row_cpu *cpus;
	size_t cpu_count;
	size_t cpu_capacity;
	uint16_t cpu_numbers[KT_MAX_CPUS]; /* 1 + an index of cpus */
};

/* Takes every row in any order, before the builder is set. */
int kt_importer_prescan(struct kt_importer *importer, const struct kt_row *row,
			struct kutap_error *error);
/* A kt_record_fn, which takes the same rows in order of time. */
int kt_importer_put(const void *record, void *context, struct kutap_error *error);
int kt_importer_finish(struct kt_importer *importer, int64_t end, struct kutap_error *error);
void kt_importer_free(struct kt_importer *importer);

/* Between row_events.c and row_points.c. Failures are kept in the importer. */
uint32_t kt_importer_thread(struct kt_importer *importer, int32_t tid);
void kt_importer_emit(struct kt_importer *importer, const struct kt_row_cpu *cpu,
		      struct kutap_event event, uint32_t other);
void kt_importer_counts(struct kt_importer *importer, const struct kt_row_cpu *cpu);
void kt_importer_name(struct kt_importer *importer, enum kt_name_kind kind, uint32_t scope,
		      uint64_t id, const char *text);
void kt_importer_point(struct kt_importer *importer, struct kt_row_cpu *cpu,
		       const struct kt_row *row);
void kt_importer_dequeue(struct kt_importer *importer, struct kt_row_cpu *cpu, uint16_t item);

#endif

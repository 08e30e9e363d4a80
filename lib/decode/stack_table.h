/* SPDX-License-Identifier: MIT */
/*
 * What a trace's FRAMES chunks define (format/stacks.h), and the public frames and stacks that are
 * made of it. Opening a file only notes where its chunks are.
 */
#ifndef KT_STACK_TABLE_H
#define KT_STACK_TABLE_H

#include "base/bytes.h"
#include "base/text.h"
#include "format/file.h"
#include "format/stacks.h"

/* It and its object are all zero if the file lacks their records. */
struct kt_stack_location {
	uint64_t offset;
	struct kt_stack_function *functions;
	uint32_t function_count; /* 0 if it has no name */
	uint32_t object; /* below the table's object_count */
};

struct kt_stack_node {
	uint32_t caller; /* a lower id, or 0 */
	uint32_t location; /* 0 if the file lacks the node */
};

struct kt_stack_table {
	/* These are fixed once the trace is open. */
	struct kt_index_entry *chunks; /* FRAMES and SAMPLES, in the file's order */
	size_t chunk_count;
	size_t chunk_capacity;
	struct kutap_stack_info info;
	bool has_info;

	pthread_mutex_t lock; /* of the rest. It is taken before the trace's. */

	/* By id, and fixed once loaded. Not every id below a count is defined. */
	bool is_loaded;
	struct kt_stack_object *objects;
	size_t object_count;
	struct kt_stack_location *locations;
	size_t location_count;
	struct kt_stack_node *nodes;
	size_t node_count;

	struct kt_table frames;
	struct kt_table stacks;
	struct kt_table stacks_by_id;
	size_t spent_bytes;
};

/* For opening. */
int kt_stack_table_add_chunk(struct kt_stack_table *table, const struct kt_index_entry *entry,
			     struct kutap_error *error);
void kt_stack_table_ready(struct kutap_trace *trace);
void kt_stack_table_free(struct kt_stack_table *table);

/* Reads the FRAMES chunks, unless that has been done. Damage is noted in the trace. */
int kt_stack_table_load(struct kutap_trace *trace, struct kutap_error *error);
/* Once it is loaded. What the file lacks of the stack is unnamed, or makes it truncated. */
int kt_stack_table_find(struct kutap_trace *trace, uint32_t id, const struct kutap_stack **stack,
			struct kutap_error *error);

#define KT_MAX_EXTENDED_FRAMES (KT_MAX_STACK_FRAMES + 2)

/* Gives one of those stacks with synthetic frames of these names. Any of the three may be NULL. */
int kt_stack_table_extend(struct kutap_trace *trace, const char *innermost,
			  const struct kutap_stack *stack, const char *outermost,
			  const struct kutap_stack **extended, struct kutap_error *error);

/* Returns -EBADMSG for a record that is malformed. */
typedef int kt_stack_record_fn(uint64_t type, struct kt_bytes *body, void *context,
			       struct kutap_error *error);

struct kt_chunks;

/* Gives the records of one chunk, up to any damage. `payload` has room for KT_MAX_CHUNK_BYTES. */
int kt_stack_chunk_read(struct kt_chunks *chunks, const struct kt_index_entry *entry,
			uint8_t *payload, kt_stack_record_fn *on_record, void *context,
			struct kutap_error *error);

#endif

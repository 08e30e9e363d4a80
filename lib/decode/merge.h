/* SPDX-License-Identifier: MIT */
/* Merges the events of all decoders in order of time, for one pass over a trace. */
#ifndef KT_MERGE_H
#define KT_MERGE_H

#include "decode/decoder.h"

struct kt_heap_item {
	int64_t time_ns;
	struct kt_decoder *decoder;
};

struct kt_merge {
	struct kutap_trace *trace;
	struct kt_feed *feed;
	bool any_order;
	bool fed_all;
	bool closed_damaged_decoders;
	bool top_is_stale; /* the heap's top has been read from since it was placed */
	int64_t wanted_until_ns; /* past this, only decoders not yet retired are fed */
	size_t unretired_cpus;
	struct kt_thread_cache *cache; /* the reader's */
	struct kt_thread_cache *decoders_cache; /* the same, unless a worker runs them */
	struct kt_table formats; /* of tracepoints */

	struct kt_decoder *decoders[KT_STREAMS][KT_MAX_CPUS];
	struct kt_decoder **all;
	size_t count;
	size_t capacity;
	size_t heap_count;
	/* The decoders that have an event ready. In here, it shares no cache line with the reader. */
	struct kt_heap_item heap[KT_STREAMS * KT_MAX_CPUS];
};

int kt_merge_open(struct kt_merge *merge, struct kutap_trace *trace, int64_t from_ns,
		  struct kutap_error *error);
void kt_merge_close(struct kt_merge *merge);

/* From now on the decoders use that cache, and findings go there, or with NULL to the trace. */
void kt_merge_redirect(struct kt_merge *merge, struct kt_thread_cache *cache,
		       struct kt_findings *findings);
/* Before any reading: keeps every count-th CPU, from the one at that index. */
void kt_merge_keep_part(struct kt_merge *merge, size_t index, size_t count);

static inline bool kt_merge_has_cpu(const struct kt_merge *merge, uint32_t cpu)
{
	const struct kt_decoder *decoder = merge->decoders[KT_STREAM_ENTRIES][cpu];

	return !decoder || !decoder->is_foreign;
}

/*
 * Returns 1 with the decoder whose event is next, or 0 at the end. The caller takes that event, and
 * may take more of the decoder's batch while they are no later than *limit_ns.
 */
int kt_merge_next(struct kt_merge *merge, struct kt_decoder **decoder, int64_t *limit_ns,
		  struct kutap_error *error);

/* Drops the rest of the decoder that kt_merge_next() gave last. */
void kt_merge_retire(struct kt_merge *merge, struct kt_decoder *decoder);

#endif

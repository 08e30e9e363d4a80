// SPDX-License-Identifier: MIT
/* Reading a cursor into the caller's arrays. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/error.h"
#include "model/cursor.h"

#define FULL 1
/* A batch ends once it holds more labels and data than this. */
#define TEXT_BYTES 65536

struct kt_batch {
	char *elements;
	size_t element_size;
	size_t capacity;
	size_t count;

	/* One event can end more spans than the array has room for. */
	struct kutap_span *overflow;
	size_t overflow_capacity;
	size_t overflow_count;
	size_t overflow_next;

	char *text;
	char *text_end;
};

void kt_batch_free(struct kt_batch *batch)
{
	if (!batch)
		return;
	free(batch->overflow);
	free(batch->text);
	free(batch);
}

static inline int append(struct kt_batch *batch, const void *element, size_t size)
{
	char *to = batch->elements + batch->count++ * batch->element_size;

	if (likely(batch->element_size == size))
		memcpy(to, element, size);
	else
		kt_struct_copy(to, batch->element_size, element, size);
	return batch->count == batch->capacity ? FULL : 0;
}

static int collect_event(const struct kutap_event *event, void *context)
{
	struct kt_batch *batch = ((struct kutap_cursor *)context)->batch;
	struct kutap_event kept;

	if (!kt_event_borrows(event))
		return append(batch, event, sizeof(*event));
	kept = *event;
	kt_event_keep(&kept, &batch->text_end);
	return append(batch, &kept, sizeof(kept)) || batch->text_end > batch->text + TEXT_BYTES;
}

static int collect_span(const struct kutap_span *span, void *context)
{
	struct kutap_cursor *cursor = context;
	struct kt_batch *batch = cursor->batch;

	if (likely(batch->count < batch->capacity))
		return append(batch, span, sizeof(*span));
	if (kt_reserve(batch->overflow, batch->overflow_capacity, batch->overflow_count + 1))
		batch->overflow[batch->overflow_count++] = *span;
	else
		kt_cursor_out_of_memory(cursor);
	return FULL;
}

static int begin_batch(struct kutap_cursor *cursor, bool mixed, void *elements, size_t capacity,
		       size_t element_size, struct kutap_error *error)
{
	if (mixed)
		return kt_fail(error, -EINVAL,
			       "this cursor is being read another way: open another");
	if (!capacity || element_size < sizeof(int64_t))
		return kt_fail(error, -EINVAL,
			       "give room for at least one element, and its sizeof");
	if (!cursor->batch)
		cursor->batch = calloc(1, sizeof(*cursor->batch));
	if (!cursor->batch)
		return kt_no_memory(error);
	cursor->batch->elements = elements;
	cursor->batch->element_size = element_size;
	cursor->batch->capacity = MIN(capacity, INT_MAX);
	cursor->batch->count = 0;
	cursor->context = cursor;
	return 0;
}

/* What was read before a failure is given first; the failure stays for the next call. */
static int fill_batch(struct kutap_cursor *cursor, struct kutap_error *error)
{
	int result = kt_cursor_run(cursor, error);

	return cursor->batch->count ? (int)cursor->batch->count : MIN(result, 0);
}

int kutap_cursor_read_events(struct kutap_cursor *cursor, struct kutap_event *events,
			     size_t capacity, size_t event_size, struct kutap_error *error)
{
	bool mixed = cursor->on_span || (cursor->on_event && !cursor->batch);
	int err = begin_batch(cursor, mixed, events, capacity, event_size, error);

	if (err)
		return err;
	if (!cursor->batch->text)
		cursor->batch->text = malloc(TEXT_BYTES + KT_EVENT_TEXT_BYTES);
	if (!cursor->batch->text)
		return kt_no_memory(error);
	cursor->batch->text_end = cursor->batch->text;
	cursor->on_event = collect_event;
	cursor->span_kinds = 0;
	cursor->follows_threads = false;
	return fill_batch(cursor, error);
}

int kutap_cursor_read_spans(struct kutap_cursor *cursor, struct kutap_span *spans, size_t capacity,
			    size_t span_size, struct kutap_error *error)
{
	bool mixed = cursor->on_event || (cursor->on_span && !cursor->batch);
	int err = begin_batch(cursor, mixed, spans, capacity, span_size, error);
	struct kt_batch *batch = cursor->batch;

	if (err)
		return err;
	cursor->on_span = collect_span;
	cursor->event_types = 0;
	while (batch->overflow_next < batch->overflow_count)
		if (append(batch, &batch->overflow[batch->overflow_next++], sizeof(*spans)))
			return batch->count;
	batch->overflow_next = batch->overflow_count = 0;
	return fill_batch(cursor, error);
}

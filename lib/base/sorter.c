// SPDX-License-Identifier: MIT
#include "base/sorter.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

#define READ_RECORDS 128

struct run {
	uint64_t offset;
	uint64_t end_offset;
	uint8_t *buffer;
	const uint8_t *next;
	const uint8_t *last;
};

static void sort_run(struct kt_sorter *sorter)
{
	if (sorter->count)
		qsort(sorter->run, sorter->count, sorter->record_bytes, sorter->compare);
}

static int spill(struct kt_sorter *sorter, struct kutap_error *error)
{
	size_t bytes = sorter->count * sorter->record_bytes;
	int err = sorter->spilled.bytes ? 0 : kt_input_create(&sorter->spilled, error);

	if (err)
		return err;
	sort_run(sorter);
	sorter->count = 0;
	return kt_input_append(&sorter->spilled, sorter->run, bytes, error);
}

int kt_sorter_add(struct kt_sorter *sorter, const void *record, struct kutap_error *error)
{
	int err = sorter->count == sorter->run_records ? spill(sorter, error) : 0;

	if (err)
		return err;
	if (!kt_reserve(sorter->run, sorter->run_capacity,
			(sorter->count + 1) * sorter->record_bytes))
		return kt_no_memory(error);
	memcpy(sorter->run + sorter->count++ * sorter->record_bytes, record, sorter->record_bytes);
	return 0;
}

static int refill(const struct kt_sorter *sorter, struct run *run, struct kutap_error *error)
{
	size_t bytes = MIN(run->end_offset - run->offset, READ_RECORDS * sorter->record_bytes);

	run->next = run->buffer;
	run->last = run->buffer + bytes;
	run->offset += bytes;
	return kt_input_read(&sorter->spilled, run->offset - bytes, run->buffer, bytes, error);
}

static void sift_down(const struct kt_sorter *sorter, struct run *heap, size_t count, size_t i)
{
	struct run run = heap[i];
	size_t child;

	while ((child = 2 * i + 1) < count) {
		child += child + 1 < count &&
			 sorter->compare(heap[child + 1].next, heap[child].next) < 0;
		if (sorter->compare(run.next, heap[child].next) <= 0)
			break;
		heap[i] = heap[child];
		i = child;
	}
	heap[i] = run;
}

static int merge(const struct kt_sorter *sorter, struct run *heap, size_t count, kt_record_fn *take,
		 void *context, struct kutap_error *error)
{
	int err = 0;

	for (size_t i = count / 2; i--;)
		sift_down(sorter, heap, count, i);
	while (count && !err) {
		err = take(heap->next, context, error);
		heap->next += sorter->record_bytes;
		if (!err && heap->next == heap->last)
			err = refill(sorter, heap, error);
		if (heap->next == heap->last)
			*heap = heap[--count];
		sift_down(sorter, heap, count, 0);
	}
	return err;
}

static int drain_spilled(const struct kt_sorter *sorter, kt_record_fn *take, void *context,
			 struct kutap_error *error)
{
	uint64_t run_bytes = sorter->run_records * sorter->record_bytes;
	size_t count = howmany(sorter->spilled.bytes, run_bytes);
	uint8_t *buffers = calloc(count, READ_RECORDS * sorter->record_bytes);
	struct run *heap = calloc(count, sizeof(*heap));
	int err = buffers && heap ? 0 : kt_no_memory(error);

	for (size_t i = 0; i < count && !err; i++) {
		heap[i].offset = i * run_bytes;
		heap[i].end_offset = MIN(heap[i].offset + run_bytes, sorter->spilled.bytes);
		heap[i].buffer = buffers + i * READ_RECORDS * sorter->record_bytes;
		err = refill(sorter, &heap[i], error);
	}
	err = err ?: merge(sorter, heap, count, take, context, error);
	free(buffers);
	free(heap);
	return err;
}

int kt_sorter_drain(struct kt_sorter *sorter, kt_record_fn *take, void *context,
		    struct kutap_error *error)
{
	int err = 0;

	if (sorter->spilled.bytes)
		return spill(sorter, error) ?: drain_spilled(sorter, take, context, error);
	sort_run(sorter);
	for (size_t i = 0; i < sorter->count && !err; i++)
		err = take(sorter->run + i * sorter->record_bytes, context, error);
	return err;
}

void kt_sorter_free(struct kt_sorter *sorter)
{
	if (sorter->spilled.bytes)
		kt_input_close(&sorter->spilled);
	free(sorter->run);
}

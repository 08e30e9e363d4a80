// SPDX-License-Identifier: MIT
/* The tables of stacks, and of the times at which they were taken. */
#include <string.h>

#include "interop/tables/rows.h"

#define SHOWN_FLAGS (KUTAP_FRAME_IN_KERNEL | KUTAP_FRAME_INLINED)

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return kt_hash(text, strlen(text), hash);
}

/* A hash of its rows, so that it is the same in every export, from any host. */
static int64_t id_of(const struct kutap_frame *const *frames, size_t count)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < count; i++) {
		const struct kutap_frame *frame = frames[i];

		hash = kt_mix(hash, (uint64_t)frame->line << 32 | (frame->flags & SHOWN_FLAGS));
		hash = hash_text(hash_text(hash_text(hash, frame->function), frame->object),
				 frame->source_file);
	}
	return (int64_t)(hash >> 1) ?: 1;
}

int64_t kt_rows_add_stack(struct kt_rows *rows, const struct kutap_frame *const *frames,
			  size_t count)
{
	int64_t id = count ? id_of(frames, count) : 0;
	int number;

	if (!id || !kt_rows_want(rows, KUTAP_ROWS_STACKS) ||
	    !kt_export_number(rows->export, &rows->stack_ids, id, &number))
		return id;
	for (size_t i = 0; i < count; i++) {
		const struct kutap_frame *frame = frames[i];

		kt_cell(rows, id);
		kt_cell(rows, (int64_t)i);
		kt_cell_text(rows, frame->function);
		kt_cell_text(rows, frame->object);
		kt_cell(rows, !!(frame->flags & KUTAP_FRAME_IN_KERNEL));
		kt_cell(rows, !!(frame->flags & KUTAP_FRAME_INLINED));
		kt_cell_text(rows, frame->source_file);
		kt_cell_if(rows, frame->line, frame->line);
		kt_row_end(rows, KUTAP_ROWS_STACKS);
	}
	return id;
}

static int add_sample(const struct kutap_stack_sample *sample, void *context)
{
	struct kt_rows *rows = context;
	int64_t id = kt_rows_add_stack(rows, sample->stack->frames, sample->stack->frame_count);

	kt_cells_times(rows, sample->start_ns, sample->dur_ns);
	kt_cell_if(rows, sample->cpu, sample->cpu != KUTAP_NO_CPU);
	kt_cells_thread(rows, sample->thread);
	kt_cell_text(rows, kutap_stack_kind_name(sample->kind));
	kt_cell_if(rows, sample->woken ? sample->woken->tid : 0, sample->woken);
	kt_cell_if(rows, id, id);
	return kt_row_end(rows, KUTAP_ROWS_SAMPLES);
}

void kt_rows_of_samples(struct kt_rows *rows)
{
	struct kt_export *export = rows->export;
	struct kutap_stack_options options = { sizeof(options), export->options.selection };

	if (!export->failure.code &&
	    (kt_rows_want(rows, KUTAP_ROWS_SAMPLES) || kt_rows_want(rows, KUTAP_ROWS_STACKS)))
		kutap_stacks_visit(export->trace, &options, add_sample, rows, &export->failure);
}

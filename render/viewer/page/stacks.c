// SPDX-License-Identifier: MIT
/* The call stacks of a page's waits and samples. viewer/stacks.js describes the JSON. */
#include <string.h>

#include "base/frame_name.h"
#include "picture/web.h"
#include "picture/words.h"
#include "viewer/page/page.h"

/* Of waits and wakers together, and of samples. Each takes about 35 bytes. */
#define MAX_RECORDS 50000
/* For all frames and stacks. */
#define MAX_TABLE_BYTES (4 << 20)
#define CALL_BYTES 16
#define FRAME_BYTES 32

/* A frame, under the stack that called it. Stacks share their outer calls. */
struct call {
	uint32_t frame;
	uint32_t caller; /* 1 + its number, or 0 */
};

struct writer {
	struct json json;
	struct kr_page *page;
	size_t max_records; /* for each trace */

	/* Of the current trace. */
	struct kr_panel *panel;
	uint64_t wait_counts[64]; /* by the number of bits in their length */
	uint64_t sample_count;
	int min_wait_bits;
	uint64_t sample_step;
	uint64_t samples_seen;
	uint64_t waits_written;
	uint64_t left_out;
};

static int bits_in(int64_t dur_ns)
{
	return dur_ns > 0 ? 64 - __builtin_clzll(dur_ns) : 0;
}

static int count_record(const struct kutap_stack_sample *sample, void *context)
{
	struct writer *writer = context;

	if (sample->kind == KUTAP_STACK_SAMPLE)
		writer->sample_count++;
	else
		writer->wait_counts[bits_in(sample->dur_ns)]++;
	return 0;
}

/* Where there are too many, the longest waits are kept, and samples at even steps. */
static void choose_records(struct writer *writer)
{
	int bits = ARRAY_SIZE(writer->wait_counts);
	uint64_t count = 0;

	while (bits && (!count || count + writer->wait_counts[bits - 1] <= writer->max_records))
		count += writer->wait_counts[--bits];
	writer->min_wait_bits = bits;
	writer->sample_step =
		(writer->sample_count + writer->max_records - 1) / writer->max_records;
}

static bool is_chosen(struct writer *writer, const struct kutap_stack_sample *sample)
{
	if (sample->kind == KUTAP_STACK_SAMPLE)
		return writer->samples_seen++ % MAX(writer->sample_step, 1) == 0;
	return bits_in(sample->dur_ns) >= writer->min_wait_bits &&
	       writer->waits_written++ < writer->max_records;
}

/* Returns 1 + the key's number, or 0 if it is new and there is no room. */
static uint32_t enter(struct kr_page *page, struct kr_dictionary *table, const void *key,
		      size_t key_bytes, const struct kutap_frame *frame)
{
	struct kr_entry *entry = kr_dictionary_find(table, key, key_bytes);

	if (entry)
		return 1 + entry->number;
	if (page->stack_bytes >= MAX_TABLE_BYTES)
		return 0;
	page->stack_bytes += frame ? FRAME_BYTES + strlen(frame->function) + strlen(frame->object) +
					     strlen(frame->source_file)
				   : CALL_BYTES;
	entry = kr_dictionary_enter(table, key, key_bytes);
	page->out_of_memory |= !entry;
	if (!entry)
		return 0;
	entry->value = frame;
	return 1 + entry->number;
}

int64_t kr_page_stack(struct kr_page *page, const struct kutap_frame *const *frames, size_t count)
{
	uint32_t number = 0;

	for (size_t i = count; i--;) {
		uintptr_t key = (uintptr_t)frames[i];
		struct call call = { .caller = number };

		number = enter(page, &page->frames, &key, sizeof(key), frames[i]);
		call.frame = number - 1;
		if (number)
			number = enter(page, &page->calls, &call, sizeof(call), NULL);
		if (!number)
			break;
	}
	return (int64_t)number - 1;
}

static int write_record(const struct kutap_stack_sample *sample, void *context)
{
	struct writer *writer = context;
	struct json *json = &writer->json;
	const struct kutap_stack *stack = sample->stack;
	/* A sample that is kept also stands for those that are skipped. */
	int64_t weight = sample->kind == KUTAP_STACK_SAMPLE ? MAX(writer->sample_step, 1) : 1;
	int64_t call = is_chosen(writer, sample)
			       ? kr_page_stack(writer->page, stack->frames, stack->frame_count)
			       : -1;

	if (call < 0) {
		writer->left_out += !!stack->frame_count;
		return 0;
	}
	kt_json_begin_array(json, NULL);
	kt_json_int(json, NULL, sample->kind);
	kt_json_int(json, NULL, (sample->woken ?: sample->thread)->index);
	kt_json_int(json, NULL, sample->start_ns + kr_panel_shift_ns(writer->panel));
	kt_json_int(json, NULL, sample->dur_ns * weight);
	kt_json_int(json, NULL, call);
	kt_json_int(json, NULL, stack->flags);
	kt_json_end_array(json);
	return 0;
}

static int write_host(struct writer *writer, struct kr_panel *panel, struct kutap_error *error)
{
	struct kutap_selection selection = panel->picture->selection;
	struct kutap_stack_options options = { sizeof(options), &selection };
	int result = 0;

	writer->panel = panel;
	memset(writer->wait_counts, 0, sizeof(writer->wait_counts));
	writer->sample_count = writer->samples_seen = writer->waits_written = writer->left_out = 0;
	kt_json_begin_array(&writer->json, NULL);
	if (kr_panel_window(panel, &selection)) {
		result = kutap_stacks_visit(panel->trace, &options, count_record, writer, error);
		choose_records(writer);
		if (!result)
			result = kutap_stacks_visit(panel->trace, &options, write_record, writer,
						    error);
	}
	kt_json_end_array(&writer->json);
	if (writer->left_out)
		kr_note(panel, false,
			"%s call stacks are left out, for want of room; a shorter --from and --to keeps more.",
			COUNT_TEXT(writer->left_out));
	return result;
}

static void write_frame(struct json *json, const struct kutap_frame *frame)
{
	char name[KT_FRAME_NAME_BYTES];

	kt_json_begin_array(json, NULL);
	kr_json_text(json, NULL, kt_frame_name(frame, name));
	kt_json_int(json, NULL, kr_frame_class(frame));
	kr_json_text(json, NULL, frame->object);
	kr_json_text(json, NULL, frame->source_file);
	kt_json_int(json, NULL, frame->line);
	kt_json_end_array(json);
}

static void write_tables(struct writer *writer)
{
	struct json *json = &writer->json;

	kt_json_begin_array(json, "calls");
	for (size_t i = 0; i < writer->page->calls.count; i++) {
		const struct call *call = (const void *)writer->page->calls.entries[i]->key;

		kt_json_begin_array(json, NULL);
		kt_json_int(json, NULL, call->frame);
		kt_json_int(json, NULL, (int64_t)call->caller - 1);
		kt_json_end_array(json);
	}
	kt_json_end_array(json);
	kt_json_begin_array(json, "frames");
	for (size_t i = 0; i < writer->page->frames.count; i++)
		write_frame(json, writer->page->frames.entries[i]->value);
	kt_json_end_array(json);
}

int kr_page_write_stacks(struct kr_page *page, FILE *file, struct kutap_error *error)
{
	struct kutap_picture *picture = page->picture;
	struct writer writer = { .json = { .file = file, .in_html = true },
				 .page = page,
				 .max_records = MAX_RECORDS / picture->panel_count };
	int result = 0;

	kt_json_begin_object(&writer.json, NULL);
	kt_json_begin_array(&writer.json, "hosts");
	for (size_t i = 0; i < picture->panel_count && !result; i++)
		result = write_host(&writer, &picture->panels[i], error);
	kt_json_end_array(&writer.json);
	write_tables(&writer);
	kt_json_end_object(&writer.json);
	return result;
}

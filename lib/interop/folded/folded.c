// SPDX-License-Identifier: MIT
/* Folded stacks: a line for each, outermost frame first, and then its nanoseconds. */
#include <inttypes.h>

#include "base/error.h"
#include "base/frame_name.h"
#include "base/numbering.h"
#include "interop/export.h"

/* Rows that differ only in what a line leaves out, such as offsets, are one line. */
struct line {
	const struct kutap_profile_row *row;
	int64_t dur_ns;
};

typedef void name_fn(const char *name, bool is_first, void *context);

static void visit_names(const struct kutap_profile_row *row, name_fn *on_name, void *context)
{
	const struct kutap_thread *thread = row->thread;
	char room[KT_FRAME_NAME_BYTES];

	on_name(*thread->process_name ? thread->process_name : "[unknown]", true, context);
	if (*thread->name && thread->name != thread->process_name)
		on_name(thread->name, false, context);
	for (size_t i = row->stack->frame_count; i--;)
		on_name(kt_frame_name(row->stack->frames[i], room), false, context);
}

static void hash_name(const char *name, bool is_first, void *context)
{
	uint64_t *hash = context;

	*hash = kt_hash(name, strlen(name), *hash);
}

/* A trace's texts have no newlines. */
static void write_name(const char *name, bool is_first, void *export)
{
	kt_export_write(export, ";", !is_first);
	while (*name) {
		size_t length = strcspn(name, ";");

		kt_export_write(export, name, length);
		name += length;
		if (*name) {
			kt_export_write(export, ":", 1);
			name++;
		}
	}
}

int kt_export_folded(struct kt_export *export)
{
	uint64_t kinds = export->options.profile_kinds ?: KUTAP_BIT(KUTAP_PROFILE_CPU);
	struct kutap_profile *profile = kt_export_profile(export, kinds);
	const struct kutap_profile_row *row;
	struct kt_numbering numbering = { 0 };
	struct line *lines = NULL;
	size_t capacity = 0;

	for (size_t i = 0; !export->failure.code && (row = kutap_profile_row(profile, i)); i++) {
		uint64_t hash = 0;
		int number;

		visit_names(row, hash_name, &hash);
		number = kt_number(&numbering, hash, &export->failure);
		if (number <= 0)
			break;
		if (!kt_reserve(lines, capacity, (size_t)number)) {
			(void)kt_no_memory(&export->failure);
			break;
		}
		lines[number - 1].row = row;
		kt_add(&lines[number - 1].dur_ns, row->dur_ns);
	}
	for (size_t i = 0; i < capacity && lines[i].row; i++) {
		visit_names(lines[i].row, write_name, export);
		kt_export_print(export, " %" PRId64 "\n", lines[i].dur_ns);
	}
	free(lines);
	kt_numbering_free(&numbering);
	kutap_profile_close(profile);
	return export->failure.code;
}

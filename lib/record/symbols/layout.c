// SPDX-License-Identifier: MIT
#include "record/symbols/layout.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "base/search.h"
#include "base/util.h"

#define DELETED " (deleted)"

struct file_key {
	struct kt_file *file;
	const char *path;
	size_t length;
};

static bool has_key(const void *item, const void *wanted)
{
	const struct file_key *key = wanted;
	const struct kt_file *file = item;

	return file->device == key->file->device && file->inode == key->file->inode &&
	       file->generation == key->file->generation &&
	       strncmp(file->path, key->path, key->length) == 0 && !file->path[key->length];
}

struct kt_file *kt_file_get(struct kt_layouts *layouts, uint64_t device, uint64_t inode,
			    uint64_t generation, const char *path)
{
	struct kt_file head = { device, inode, generation }, *file;
	struct file_key key = { &head, path, strlen(path) };

	if (key.length > strlen(DELETED) && !strcmp(path + key.length - strlen(DELETED), DELETED))
		key.length -= strlen(DELETED);
	head.hash = kt_hash(path, key.length, kt_mix(kt_mix(kt_mix(0, device), inode), generation));
	file = kt_table_find(&layouts->files, head.hash, has_key, &key);
	if (!file) {
		file = kt_table_add_new(&layouts->files, head.hash, sizeof(head) + key.length + 1);
		if (!file)
			return NULL;
		*file = head;
		memcpy(file->path, path, key.length);
	}
	file->references++;
	return file;
}

void kt_file_put(struct kt_layouts *layouts, struct kt_file *file)
{
	if (--file->references)
		return;
	kt_table_remove(&layouts->files, file->hash, file);
	free(file);
}

struct kt_layout *kt_layout_begin(const struct kt_layout *base)
{
	struct kt_layout *layout = calloc(1, sizeof(*layout));

	if (!layout || !base || !base->count)
		return layout;
	if (!kt_reserve(layout->mappings, layout->capacity, base->count)) {
		free(layout);
		return NULL;
	}
	layout->count = base->count;
	memcpy(layout->mappings, base->mappings, base->count * sizeof(*base->mappings));
	return layout;
}

static size_t first_ending_after(const struct kt_layout *layout, uint64_t address)
{
	return kt_partition_point(layout->count, i, layout->mappings[i].end <= address);
}

bool kt_layout_map(struct kt_layout *layout, const struct kt_mapping *mapping)
{
	size_t first = first_ending_after(layout, mapping->start), after = first, count = 0;
	struct kt_mapping pieces[3];

	if (mapping->start >= mapping->end)
		return true;
	while (after < layout->count && layout->mappings[after].start < mapping->end)
		after++;
	if (first < after && layout->mappings[first].start < mapping->start) {
		pieces[count] = layout->mappings[first];
		pieces[count++].end = mapping->start;
	}
	if (mapping->file && layout->count < KT_MAX_CODE_RANGES)
		pieces[count++] = *mapping;
	if (first < after && layout->mappings[after - 1].end > mapping->end) {
		pieces[count] = layout->mappings[after - 1];
		pieces[count].offset += mapping->end - pieces[count].start;
		pieces[count++].start = mapping->end;
	}
	if (!kt_reserve(layout->mappings, layout->capacity, layout->count + 2))
		return false;
	memmove(&layout->mappings[first + count], &layout->mappings[after],
		(layout->count - after) * sizeof(*pieces));
	memcpy(&layout->mappings[first], pieces, count * sizeof(*pieces));
	layout->count += first + count - after;
	return true;
}

void kt_layout_finish(struct kt_layouts *layouts, struct kt_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++) {
		const struct kt_mapping *mapping = &layout->mappings[i];

		mapping->file->references++;
		layout->hash = kt_mix(kt_mix(layout->hash, mapping->start), mapping->end);
		layout->hash = kt_mix(kt_mix(layout->hash, mapping->offset), mapping->file->hash);
	}
	layouts->mapping_count += layout->count;
	layout->references = 1;
}

void kt_layout_put(struct kt_layouts *layouts, struct kt_layout *layout)
{
	if (!layout || --layout->references)
		return;
	for (size_t i = 0; i < layout->count; i++)
		kt_file_put(layouts, layout->mappings[i].file);
	layouts->mapping_count -= layout->count;
	free(layout->mappings);
	free(layout);
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool add_line(struct kt_layouts *layouts, struct kt_layout *layout, char *line,
		     int64_t time_ns)
{
	const char *permissions = strchr(line, ' ');
	struct kt_mapping mapping = { .time_ns = time_ns };
	uint64_t major, minor, inode;

	if (!permissions || strnlen(permissions, 6) < 6 || permissions[3] != 'x' ||
	    layout->count == KT_MAX_CODE_RANGES)
		return true;
	mapping.start = strtoull(line, &line, 16);
	mapping.end = strtoull(line + !!*line, NULL, 16);
	mapping.offset = strtoull(permissions + 5, &line, 16);
	major = strtoull(line, &line, 16);
	minor = strtoull(line + !!*line, &line, 16);
	inode = strtoull(line, &line, 10);
	/* A process that changes its mappings meanwhile can have one listed twice. */
	if (mapping.start >= mapping.end ||
	    (layout->count && mapping.start < layout->mappings[layout->count - 1].end))
		return true;
	if (!kt_reserve(layout->mappings, layout->capacity, layout->count + 1))
		return false;
	mapping.file =
		kt_file_get(layouts, makedev(major, minor), inode, 0, line + strspn(line, " "));
	if (mapping.file)
		layout->mappings[layout->count++] = mapping;
	return mapping.file;
}

struct kt_layout *kt_layout_parse(struct kt_layouts *layouts, char *text, int64_t time_ns)
{
	struct kt_layout *layout = kt_layout_begin(NULL);
	bool has_memory = true;

	if (!layout)
		return NULL;
	for (char *end; has_memory && (end = strchr(text, '\n')); text = end + 1) {
		*end = '\0';
		has_memory = add_line(layouts, layout, text, time_ns);
	}
	layout->is_whole = true;
	kt_layout_finish(layouts, layout);
	for (size_t i = 0; i < layout->count; i++)
		layout->mappings[i].file->references--;
	if (has_memory)
		return layout;
	kt_layout_put(layouts, layout);
	return NULL;
}

const struct kt_mapping *kt_layout_find(const struct kt_layout *layout, uint64_t address)
{
	size_t index = first_ending_after(layout, address);

	return index < layout->count && layout->mappings[index].start <= address
		       ? &layout->mappings[index]
		       : NULL;
}

static bool is_anonymous(const struct kt_file *file)
{
	/* Shared and huge anonymous memory have inodes. */
	return !file->inode || !strcmp(file->path, "/dev/zero") ||
	       !strcmp(file->path, "/anon_hugepage");
}

bool kt_mapping_source(const struct kt_mapping *mapping, struct kt_object_source *source)
{
	const struct kt_file *file = mapping->file;

	if (!strcmp(file->path, "[vdso]"))
		*source = (struct kt_object_source){ .kind = KT_OBJECT_VDSO, .path = file->path };
	else if (is_anonymous(file))
		*source = (struct kt_object_source){ .kind = KT_OBJECT_JIT };
	else
		*source = (struct kt_object_source){
			.kind = KT_OBJECT_FILE,
			.start = mapping->start,
			.end = mapping->end,
			.device = file->device,
			.inode = file->inode,
			.generation = file->generation,
			.path = file->path,
		};
	/* A 32-bit process has another vDSO. */
	if (source->kind == KT_OBJECT_VDSO)
		return mapping->start > UINT32_MAX;
	return strcmp(file->path, "[vsyscall]") != 0 && strcmp(file->path, "[uprobes]") != 0;
}

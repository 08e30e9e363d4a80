// SPDX-License-Identifier: MIT
#include "record/symbols/mappings.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "record/procfs.h"
#include "record/system.h"

#define MAX_MAPPINGS 65536
#define MAX_ANCESTORS 8
/* More than any real program has, and few enough that a user who maps in a loop costs little. */
#define MAX_STEPS 2048

void kt_file_put(struct kt_file *file)
{
	if (file && !--file->references)
		free(file);
}

static struct kt_file *get_file(struct kt_mappings *mappings, struct kt_file_id id,
				const char *path)
{
	size_t bytes = strlen(path) + 1;
	struct kt_file **last =
		&mappings->last_files[kt_hash(path, bytes, id.inode) % KT_PID_BUCKETS];

	if (!*last || (*last)->id.inode != id.inode || (*last)->id.device != id.device ||
	    strcmp((*last)->path, path) != 0) {
		struct kt_file *file = malloc(sizeof(*file) + bytes);

		if (!file)
			return NULL;
		*file = (struct kt_file){ .id = id, .references = 1 };
		memcpy(file->path, path, bytes);
		kt_file_put(*last);
		*last = file;
	}
	(*last)->references++;
	return *last;
}

void kt_mappings_add(struct kt_mappings *mappings, struct kt_mapping mapping, struct kt_file_id id,
		     const char *path)
{
	uint64_t *bucket = &mappings->buckets[mapping.pid % KT_PID_BUCKETS];
	struct kt_mapping *place;

	if (!mappings->recent)
		mappings->recent = calloc(MAX_MAPPINGS, sizeof(mapping));
	if (!mappings->recent || (path && !(mapping.file = get_file(mappings, id, path)))) {
		*mappings->out_of_memory = true;
		return;
	}
	mapping.older = *bucket;
	*bucket = ++mappings->last_serial;
	place = &mappings->recent[*bucket % MAX_MAPPINGS];
	kt_file_put(place->file);
	*place = mapping;
}

static char *skip_fields(char *text, int fields)
{
	while (fields--) {
		text += strcspn(text, " ");
		text += strspn(text, " ");
	}
	return text;
}

void kt_mappings_read_process(struct kt_mappings *mappings, uint32_t pid)
{
	char line[PATH_MAX + 128];
	int64_t now_ns = kt_monotonic_ns();
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%u/maps", pid);
	maps = fopen(line, "re");
	*mappings->out_of_memory |= !maps && errno == ENOMEM;
	if (!maps)
		return;
	/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
	while (fgets(line, sizeof(line), maps)) {
		struct kt_mapping mapping = { .pid = pid, .time_ns = now_ns };
		struct kt_file_id id;
		unsigned int major;
		char *rest;

		line[strcspn(line, "\n")] = '\0';
		mapping.start = strtoull(line, &rest, 16);
		if (*rest != '-')
			continue;
		mapping.end = strtoull(rest + 1, &rest, 16);
		if (strlen(rest) < 4 || rest[3] != 'x')
			continue;
		mapping.offset = strtoull(skip_fields(line, 2), NULL, 16);
		major = strtoul(skip_fields(line, 3), &rest, 16);
		id.device = makedev(major, strtoul(rest + !!*rest, NULL, 16));
		id.inode = strtoull(skip_fields(line, 4), NULL, 10);
		kt_mappings_add(mappings, mapping, id, skip_fields(line, 5));
	}
	fclose(maps);
}

void kt_mappings_read_all(struct kt_mappings *mappings)
{
	DIR *processes = opendir("/proc");

	*mappings->out_of_memory |= !processes && errno == ENOMEM;
	if (!processes)
		return;
	for (uint32_t pid; (pid = kt_proc_next_id(processes));)
		kt_mappings_read_process(mappings, pid);
	closedir(processes);
}

/* Sideband records from different CPUs arrive out of order, so their times decide. */
static const struct kt_mapping *latest(const struct kt_mappings *mappings, uint32_t pid,
				       uint64_t address, uint64_t before_ns)
{
	uint64_t serial = mappings->buckets[pid % KT_PID_BUCKETS];
	const struct kt_mapping *best = NULL;

	for (int steps = 0;
	     steps < MAX_STEPS && serial && serial + MAX_MAPPINGS > mappings->last_serial;
	     steps++) {
		const struct kt_mapping *mapping = &mappings->recent[serial % MAX_MAPPINGS];
		bool applies =
			!mapping->file || (address >= mapping->start && address < mapping->end);

		if (mapping->pid == pid && applies && mapping->time_ns < before_ns &&
		    (!best || mapping->time_ns > best->time_ns))
			best = mapping;
		serial = mapping->older;
	}
	return best;
}

const struct kt_mapping *kt_mappings_find(const struct kt_mappings *mappings, uint32_t pid,
					  uint64_t address)
{
	const struct kt_mapping *found = latest(mappings, pid, address, UINT64_MAX);

	for (int i = 0; found && !found->file && i < MAX_ANCESTORS; i++)
		found = latest(mappings, found->start, address, found->time_ns);
	return found && found->file ? found : NULL;
}

void kt_mappings_free(struct kt_mappings *mappings)
{
	for (size_t i = 0; mappings->recent && i < MAX_MAPPINGS; i++)
		kt_file_put(mappings->recent[i].file);
	for (size_t i = 0; i < KT_PID_BUCKETS; i++)
		kt_file_put(mappings->last_files[i]);
	free(mappings->recent);
}

bool kt_mapping_source(const struct kt_mapping *mapping, uint32_t pid,
		       struct kt_object_source *source)
{
	const struct kt_file *file = mapping->file;

	if (strcmp(file->path, "[vdso]") == 0) {
		*source = (struct kt_object_source){ KT_OBJECT_VDSO };
		/* A 32-bit process has another. */
		return mapping->start > UINT32_MAX;
	}
	if (!file->id.inode) {
		*source = (struct kt_object_source){ KT_OBJECT_JIT, pid };
		return true;
	}
	*source = (struct kt_object_source){
		.kind = KT_OBJECT_FILE,
		.pid = pid,
		.start = mapping->start,
		.end = mapping->end,
		.device = file->id.device,
		.inode = file->id.inode,
		.mapped_ns = mapping->time_ns,
		.path = file->path,
	};
	return true;
}

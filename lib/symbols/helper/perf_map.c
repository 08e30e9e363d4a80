// SPDX-License-Identifier: MIT
#include "symbols/helper/perf_map.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "base/util.h"

#define BLOCK_ENTRIES 256
#define MAX_BLOCKS 4096
#define READ_BYTES 65536
#define NUMBERS_BYTES 64 /* at most, before a name */

struct entry {
	uint64_t start, end;
	uint64_t line_offset;
};

/* JITs mostly place code in order, so the bounds let a search skip most blocks. */
struct kt_perf_map_block {
	uint64_t low, high;
	struct entry entries[BLOCK_ENTRIES];
};

static bool take_number(const char **at, uint64_t *value)
{
	char *end;

	if (!isxdigit((unsigned char)**at))
		return false;
	*value = strtoull(*at, &end, 16);
	*at = end + strspn(end, " \t");
	return *at != end;
}

/* Returns the name, or NULL. */
static const char *parse_line(const char *line, struct entry *entry)
{
	uint64_t size;

	if (!take_number(&line, &entry->start) || !take_number(&line, &size) || !size ||
	    __builtin_add_overflow(entry->start, size, &entry->end))
		return NULL;
	return line;
}

/* Losing older entries can only leave an address unnamed, since newer ones override them. */
static void add_entry(struct kt_perf_map *map, struct entry entry)
{
	struct kt_perf_map_block *block;

	if (map->count == MAX_BLOCKS * BLOCK_ENTRIES) {
		memcpy(map->blocks, map->blocks + MAX_BLOCKS / 2, MAX_BLOCKS / 2 * sizeof(*block));
		map->count /= 2;
	}
	if (!kt_reserve(map->blocks, map->capacity, map->count / BLOCK_ENTRIES + 1)) {
		map->count = 0;
		return;
	}
	block = &map->blocks[map->count / BLOCK_ENTRIES];
	block->low = map->count % BLOCK_ENTRIES ? MIN(block->low, entry.start) : entry.start;
	block->high = map->count % BLOCK_ENTRIES ? MAX(block->high, entry.end) : entry.end;
	block->entries[map->count++ % BLOCK_ENTRIES] = entry;
}

static uint64_t hash_tail(int fd, uint64_t end)
{
	char tail[256];
	size_t wanted = MIN(end, sizeof(tail));
	ssize_t bytes = pread(fd, tail, wanted, end - wanted);

	return kt_hash(tail, MAX(bytes, 0), 0);
}

/* A last line without its newline is still being written, and is left for the next time. */
static void read_lines(struct kt_perf_map *map, int fd, uint64_t offset, bool is_mid_line)
{
	char text[READ_BYTES];
	ssize_t bytes;

	while (offset < (uint64_t)map->status.st_size &&
	       (bytes = pread(fd, text, MIN(sizeof(text), map->status.st_size - offset), offset)) >
		       0) {
		char *line = text, *end;

		for (; (end = memchr(line, '\n', text + bytes - line)); line = end + 1) {
			struct entry entry = { .line_offset = offset + (line - text) };

			*end = '\0';
			if (!is_mid_line && parse_line(line, &entry))
				add_entry(map, entry);
			is_mid_line = false;
			map->read_bytes = offset + (end + 1 - text);
		}
		if (line == text && bytes < READ_BYTES)
			break;
		if (line == text) {
			struct entry entry = { .line_offset = offset };

			text[NUMBERS_BYTES] = '\0';
			if (!is_mid_line && parse_line(text, &entry))
				add_entry(map, entry);
			is_mid_line = true;
		}
		offset += line == text ? bytes : line - text;
	}
}

void kt_perf_map_update(struct kt_perf_map *map, int fd)
{
	struct stat before = map->status, *now = &map->status;
	uint64_t first;

	if (fstat(fd, now))
		now->st_size = 0;
	if (now->st_ino == before.st_ino && now->st_size == before.st_size &&
	    now->st_mtim.tv_sec == before.st_mtim.tv_sec &&
	    now->st_mtim.tv_nsec == before.st_mtim.tv_nsec &&
	    hash_tail(fd, map->read_bytes) == map->tail_hash)
		return;
	first = MAX(now->st_size - KT_PERF_MAP_WINDOW_BYTES, 0);
	if (now->st_ino != before.st_ino || now->st_size <= before.st_size ||
	    first > map->read_bytes || hash_tail(fd, map->read_bytes) != map->tail_hash)
		map->count = map->read_bytes = 0;
	read_lines(map, fd, MAX(first, map->read_bytes), first > map->read_bytes);
	map->tail_hash = hash_tail(fd, map->read_bytes);
}

/* The file may have been rewritten since, so the line must still say the same. */
static bool read_name(const struct entry *entry, int fd, char name[KT_MAX_NAME_BYTES])
{
	char line[NUMBERS_BYTES + KT_MAX_NAME_BYTES];
	ssize_t bytes = pread(fd, line, sizeof(line) - 1, entry->line_offset);
	const char *found;
	struct entry now;

	line[MAX(bytes, 0)] = '\0';
	line[strcspn(line, "\r\n")] = '\0';
	found = parse_line(line, &now);
	if (!found || now.start != entry->start || now.end != entry->end)
		return false;
	snprintf(name, KT_MAX_NAME_BYTES, "%s", found);
	return true;
}

bool kt_perf_map_find(const struct kt_perf_map *map, int fd, uint64_t address,
		      char name[KT_MAX_NAME_BYTES])
{
	for (size_t left = map->count; left--;) {
		const struct kt_perf_map_block *block = &map->blocks[left / BLOCK_ENTRIES];
		const struct entry *entry = &block->entries[left % BLOCK_ENTRIES];

		if (address < block->low || address >= block->high)
			left -= left % BLOCK_ENTRIES;
		else if (address >= entry->start && address < entry->end)
			return read_name(entry, fd, name);
	}
	return false;
}

void kt_perf_map_free(struct kt_perf_map *map)
{
	free(map->blocks);
	*map = (struct kt_perf_map){ 0 };
}

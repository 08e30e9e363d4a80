// SPDX-License-Identifier: MIT
#include "record/symbols/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "format/entries.h"
#include "record/symbols/mappings.h"

/* Bounds the reading of users' ELF files. Addresses left over are named after their file. */
#define TIMEOUT_NS (30 * NS_PER_S)
#define MAX_ADDRESSES (1 << 20)
#define MAX_HELD_FILES 256

struct address {
	uint64_t value;
	uint32_t pid; /* 0 for the kernel */
	struct kt_file *file;
	uint64_t place;
	bool is_named;
};

/* Just enough decoder state to know a CPU's running process. */
struct cpu {
	uint32_t pid;
	uint32_t cached_pids[KUTAP_THREAD_CACHE_SLOTS];
};

struct symbols {
	struct kt_name_provider provider;
	struct kt_perf_sideband sideband;
	struct kt_table addresses;
	struct cpu *cpus;
	size_t cpu_capacity;
	size_t held_files;
	bool sideband_is_read; /* since the last fragment came */
	uint32_t reread_pids[KT_PID_BUCKETS]; /* whose maps have already been read again */
	struct kt_mappings mappings;
};

static bool same_address(const void *item, const void *key)
{
	const struct address *a = item, *b = key;

	return a->value == b->value && a->pid == b->pid;
}

static void read_sideband(struct kt_name_provider *provider)
{
	struct symbols *symbols = (struct symbols *)provider;

	kt_perf_sideband_read(&symbols->sideband, &symbols->mappings);
	symbols->sideband_is_read = true;
}

static void locate(struct symbols *symbols, struct address *address)
{
	uint32_t *asked = &symbols->reread_pids[address->pid % KT_PID_BUCKETS];
	const struct kt_mapping *mapping;

	if (!symbols->sideband_is_read)
		read_sideband(&symbols->provider);
	mapping = kt_mappings_find(&symbols->mappings, address->pid, address->value);
	if (!mapping && *asked != address->pid) {
		*asked = address->pid;
		kt_mappings_read_process(&symbols->mappings, address->pid);
		mapping = kt_mappings_find(&symbols->mappings, address->pid, address->value);
	}
	if (!mapping)
		return;
	address->file = mapping->file;
	address->file->references++;
	address->place = address->value - mapping->start + mapping->offset;
	if (address->file->path_fd < 0 && symbols->held_files < MAX_HELD_FILES) {
		kt_file_pin(mapping, address->pid);
		symbols->held_files += address->file->path_fd >= 0;
	}
}

static void add_sample(struct symbols *symbols, uint32_t pid, uint64_t value)
{
	struct address key = { .value = value, .pid = pid, .place = value }, *address;
	uint64_t hash = kt_hash(&value, sizeof(value), pid);

	if (!value || symbols->addresses.count >= MAX_ADDRESSES ||
	    kt_table_find(&symbols->addresses, hash, same_address, &key))
		return;
	address = malloc(sizeof(*address));
	if (!address || !kt_table_add(&symbols->addresses, hash, address)) {
		symbols->provider.out_of_memory = true;
		free(address);
		return;
	}
	*address = key;
	if (pid)
		locate(symbols, address);
}

static void scan_entry(struct symbols *symbols, struct cpu *cpu, const struct kt_block_entry *entry)
{
	uint32_t *slot = &cpu->cached_pids[entry->head % KUTAP_THREAD_CACHE_SLOTS];
	uint8_t record = kt_entry_record_type(entry->head);

	if (record == KUTAP_RECORD_THREAD && entry->word_count > 1)
		*slot = entry->words[1];
	else if (record == KUTAP_RECORD_STATE || (entry->event & ~0xf) == KUTAP_ENTRY_SWITCH)
		cpu->pid = *slot;
	else if (entry->event == KUTAP_ENTRY_SAMPLE_KERNEL)
		add_sample(symbols, 0, entry->words[1]);
	else if (entry->event == KUTAP_ENTRY_SAMPLE_USER && cpu->pid)
		add_sample(symbols, cpu->pid, entry->words[1]);
}

static void scan_fragment(struct kt_name_provider *provider, const struct kt_fragment *fragment)
{
	struct symbols *symbols = (struct symbols *)provider;
	const uint64_t *words = fragment->data;
	struct kt_entry_iter iter = { words, words + fragment->bytes / sizeof(*words) };
	struct kt_block_entry entry;

	if (fragment->stream != KT_STREAM_ENTRIES)
		return;
	if (!kt_reserve(symbols->cpus, symbols->cpu_capacity, (size_t)fragment->cpu + 1)) {
		provider->out_of_memory = true;
		return;
	}
	symbols->sideband_is_read = false;
	while (kt_entry_next(&iter, &entry))
		if (entry.event < KT_ENTRY_FIRST_CALL)
			scan_entry(symbols, &symbols->cpus[fragment->cpu], &entry);
}

static int compare_places(const void *left, const void *right)
{
	const struct address *a = *(struct address *const *)left;
	const struct address *b = *(struct address *const *)right;

	if (a->file != b->file)
		return (uintptr_t)a->file < (uintptr_t)b->file ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

struct batch {
	struct address **addresses;
	const struct kt_name_sink *sink;
	struct kutap_error *error;
	int64_t deadline_ns;
};

static int put_symbol(size_t index, const char *name, void *context)
{
	const struct batch *batch = context;
	struct address *address = batch->addresses[index];

	address->is_named = true;
	return kt_put_name(batch->sink, KT_NAME_SYMBOL, address->pid, address->value, name,
			   batch->error);
}

/* The last symbol between a sampled address and the one before it. */
struct nearest {
	uint64_t address;
	char *name;
};

/* Modules' symbols come in no order, and none has a size. Hidden addresses read as 0. */
static bool read_kallsyms(FILE *list, const uint64_t *addresses, size_t count,
			  struct nearest *nearest)
{
	char line[2 * KT_SYMBOL_BYTES];

	while (fgets(line, sizeof(line), list)) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);
		size_t index = kt_lower_bound(addresses, count, address);

		if (index == count || address <= nearest[index].address || strlen(rest) < 4 ||
		    !strchr("tTwW", rest[1]))
			continue;
		free(nearest[index].name);
		nearest[index] =
			(struct nearest){ address, strndup(rest + 3, strcspn(rest + 3, "\t\n")) };
		if (!nearest[index].name)
			return false;
	}
	return true;
}

static int name_kernel_batch(struct batch *batch, const uint64_t *addresses, size_t count)
{
	struct nearest *nearest = calloc(count, sizeof(*nearest));
	FILE *list = nearest ? fopen("/proc/kallsyms", "re") : NULL;
	const char *name = NULL;
	int result = 0;

	if (list ? !read_kallsyms(list, addresses, count, nearest) : errno == ENOMEM)
		result = kt_no_memory(batch->error);
	if (list)
		fclose(list);
	for (size_t i = 0; list && i < count && !result; i++) {
		name = nearest[i].address ? nearest[i].name : name;
		result = name ? put_symbol(i, name, batch) : 0;
	}
	for (size_t i = 0; nearest && i < count; i++)
		free(nearest[i].name);
	free(nearest);
	return result;
}

/* What has no symbol is named after its file, as "[libc.so.6]". */
static int name_batch(struct batch *batch, const uint64_t *places, size_t count)
{
	const struct kt_file *file = batch->addresses[0]->file;
	char name[KT_SYMBOL_BYTES];
	int err = 0;

	if (!file)
		return name_kernel_batch(batch, places, count);
	if (file->path_fd >= 0 && kt_monotonic_ns() < batch->deadline_ns)
		err = kt_elf_symbols(file->path_fd, places, count, put_symbol, batch);
	snprintf(name, sizeof(name), file->path[0] == '[' ? "%s" : "[%s]",
		 *file->path ? basename(file->path) : "anon");
	for (size_t i = 0; i < count && !err; i++)
		if (!batch->addresses[i]->is_named)
			err = put_symbol(i, name, batch);
	return err;
}

static int name_all(const struct kt_table *table, const struct kt_name_sink *sink,
		    struct kutap_error *error)
{
	struct address **sorted = calloc(table->count, sizeof(struct address *));
	uint64_t *places = calloc(table->count, sizeof(*places));
	int err = sorted && places ? 0 : kt_no_memory(error);
	int64_t deadline_ns = kt_monotonic_ns() + TIMEOUT_NS;
	size_t count = 0;

	for (size_t i = 0; i < table->capacity && !err; i++) {
		struct address *address = table->slots[i].item;

		if (address && (address->file || !address->pid))
			sorted[count++] = address;
	}
	if (count)
		qsort(sorted, count, sizeof(struct address *), compare_places);
	for (size_t first = 0, last = 0; first < count && !err; first = last) {
		struct batch batch = { sorted + first, sink, error, deadline_ns };

		for (; last < count && sorted[last]->file == sorted[first]->file; last++)
			places[last] = sorted[last]->place;
		err = name_batch(&batch, places + first, last - first);
	}
	free(sorted);
	free(places);
	return err;
}

static void free_address(void *item)
{
	struct kt_file *file = ((struct address *)item)->file;

	if (file && file->path_fd >= 0) {
		close(file->path_fd);
		file->path_fd = -1;
	}
	kt_file_put(file);
	free(item);
}

static void forget_addresses(struct symbols *symbols)
{
	kt_table_free(&symbols->addresses, free_address);
	symbols->held_files = 0;
	memset(symbols->reread_pids, 0, sizeof(symbols->reread_pids));
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set naming,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct symbols *symbols = (struct symbols *)provider;
	int err;

	if (naming == KT_NAMES_NEW || !symbols->addresses.count)
		return 0;
	err = name_all(&symbols->addresses, sink, error);
	forget_addresses(symbols);
	return err;
}

static void close_symbols(struct kt_name_provider *provider)
{
	struct symbols *symbols = (struct symbols *)provider;

	forget_addresses(symbols);
	kt_perf_sideband_close(&symbols->sideband);
	kt_mappings_free(&symbols->mappings);
	free(symbols->cpus);
	free(symbols);
}

int kt_symbols_open(struct kt_name_provider **provider, struct kutap_error *error)
{
	struct symbols *symbols = calloc(1, sizeof(*symbols));

	if (!symbols)
		return kt_no_memory(error);
	symbols->provider = (struct kt_name_provider){
		.update = read_sideband,
		.scan = scan_fragment,
		.put_names = put_names,
		.close = close_symbols,
	};
	symbols->mappings.out_of_memory = &symbols->provider.out_of_memory;
	/* In this order, so that no mapping falls between the two. */
	symbols->provider.out_of_memory = kt_perf_sideband_open(&symbols->sideband);
	kt_mappings_read_all(&symbols->mappings);
	symbols->provider.fd = symbols->sideband.fd;
	*provider = &symbols->provider;
	return 0;
}

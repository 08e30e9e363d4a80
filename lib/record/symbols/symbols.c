// SPDX-License-Identifier: MIT
/*
 * Names for sampled addresses. An address is resolved to an object and an offset as soon as it is
 * seen, and is named when the trace ends.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format/entries.h"
#include "record/source.h"
#include "record/symbols/mappings.h"
#include "record/system.h"

/* Bounds the reading of users' ELF files. Addresses left over are named after their file. */
#define TIMEOUT_NS (30 * NS_PER_S)
#define MAX_ADDRESSES (1 << 20)
#define MAX_PENDING 256
#define NAME_BYTES 256

struct address {
	uint64_t value;
	uint32_t pid; /* 0 for the kernel */
	struct kt_file *file;
	struct kt_object *object; /* or NULL */
	uint64_t offset;
	struct symbols *symbols;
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
	struct kt_symbolizer *symbolizer; /* while there are addresses */
	const struct kt_name_sink *sink; /* while they are being named */
	struct kutap_error *error;
	int sink_result;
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

static void get_object(struct symbols *symbols, struct address *address,
		       const struct kt_object_source *source)
{
	const struct kt_symbolizer_options options = { .without_dwarf = true };
	int err = symbols->symbolizer ? 0 : kt_symbolizer_open(&symbols->symbolizer, &options);

	if (!err)
		err = kt_object_get(symbols->symbolizer, source, &address->object);
	symbols->provider.out_of_memory |= err == -ENOMEM;
}

static void locate(struct symbols *symbols, struct address *address)
{
	uint32_t *asked = &symbols->reread_pids[address->pid % KT_PID_BUCKETS];
	const struct kt_mapping *mapping;
	struct kt_object_source source;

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
	if (!kt_mapping_source(mapping, address->pid, &source))
		return;
	if (source.kind != KT_OBJECT_JIT)
		address->offset += mapping->offset - mapping->start;
	get_object(symbols, address, &source);
}

static void add_sample(struct symbols *symbols, uint32_t pid, uint64_t value)
{
	struct address key = { .value = value, .pid = pid, .offset = value, .symbols = symbols },
		       *address;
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
	else
		get_object(symbols, address, &(struct kt_object_source){ KT_OBJECT_KERNEL });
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

/* What has no symbol is named after its file, as "[libc.so.6]". */
static void put_name(const struct address *address, const char *function)
{
	struct symbols *symbols = address->symbols;
	const struct kt_file *file = address->file;
	char name[NAME_BYTES];

	if (!symbols->sink || symbols->sink_result || (!*function && !file))
		return;
	if (*function)
		snprintf(name, sizeof(name), "%s", function);
	else
		snprintf(name, sizeof(name), file->path[0] == '[' ? "%s" : "[%s]",
			 *file->path ? basename(file->path) : "anon");
	symbols->sink_result = kt_put_name(symbols->sink, KT_NAME_SYMBOL, address->pid,
					   address->value, name, symbols->error);
}

static void take_name(const struct kt_named *named, void *address)
{
	put_name(address, named->functions[named->count - 1].name);
}

static void name_all(struct symbols *symbols)
{
	int64_t deadline_ns = kt_monotonic_ns() + TIMEOUT_NS;
	struct kt_symbolizer *symbolizer = symbols->symbolizer;
	bool has_time = true;

	for (size_t i = 0; i < symbols->addresses.capacity && !symbols->sink_result; i++) {
		struct address *address = symbols->addresses.slots[i].item;

		if (!address)
			continue;
		if (address->object && has_time)
			has_time = kt_symbolizer_wait(symbolizer, MAX_PENDING, deadline_ns);
		if (!address->object || !has_time)
			put_name(address, "");
		else if (kt_symbolizer_name(symbolizer, address->object, address->offset, take_name,
					    address))
			symbols->sink_result = kt_no_memory(symbols->error);
	}
	if (symbolizer && !symbols->sink_result && !kt_symbolizer_wait(symbolizer, 0, deadline_ns))
		kt_symbolizer_cancel(symbolizer);
}

static void free_address(void *item)
{
	kt_file_put(((struct address *)item)->file);
	free(item);
}

static void forget_addresses(struct symbols *symbols)
{
	symbols->sink = NULL;
	kt_symbolizer_close(symbols->symbolizer);
	symbols->symbolizer = NULL;
	kt_table_free(&symbols->addresses, free_address);
	memset(symbols->reread_pids, 0, sizeof(symbols->reread_pids));
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set naming,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct symbols *symbols = (struct symbols *)provider;

	if (naming == KT_NAMES_NEW || !symbols->addresses.count)
		return 0;
	symbols->sink = sink;
	symbols->error = error;
	symbols->sink_result = 0;
	name_all(symbols);
	forget_addresses(symbols);
	return symbols->sink_result;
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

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
#include "record/recorder.h"
#include "record/symbols/tracker.h"
#include "record/system.h"

/* Bounds the reading of users' ELF files. Addresses left over are named after their file. */
#define TIMEOUT_NS (30 * NS_PER_S)
#define MAX_ADDRESSES (1 << 20)
#define MAX_PENDING 256
#define NAME_BYTES 256

struct address {
	uint64_t value;
	uint32_t pid; /* 0 for the kernel */
	const char *label; /* of its file, or NULL */
	struct kt_object *object; /* or NULL */
	uint64_t offset;
	struct symbols *symbols;
};

/* Just enough decoder state to know a CPU's running process, and the time. */
struct cpu {
	uint64_t ticks;
	uint32_t pid;
	uint32_t cached_pids[KUTAP_THREAD_CACHE_SLOTS];
};

struct symbols {
	struct kt_name_provider provider;
	struct kutap_recorder *recorder;
	struct kt_table addresses;
	struct kt_table labels;
	struct cpu *cpus;
	size_t cpu_capacity;
	struct kt_symbolizer *symbolizer; /* while there are addresses */
	const struct kt_name_sink *sink; /* while they are being named */
	struct kutap_error *error;
	int sink_result;
};

static bool same_address(const void *item, const void *key)
{
	const struct address *a = item, *b = key;

	return a->value == b->value && a->pid == b->pid;
}

static bool same_label(const void *item, const void *key)
{
	return strcmp(item, key) == 0;
}

static void update_nothing(struct kt_name_provider *provider)
{
}

static bool has_symbolizer(struct symbols *symbols)
{
	struct kt_symbolizer_options options = { .without_dwarf = true };
	struct kt_spare_memory spare;

	if (symbols->symbolizer)
		return true;
	kt_spare_memory_read(&spare);
	options.memory_bytes = kt_symbolizer_share_bytes(spare.bytes);
	if (kt_symbolizer_open(&symbols->symbolizer, &options) == -ENOMEM)
		symbols->provider.out_of_memory = true;
	return symbols->symbolizer;
}

/* What has no symbol is named after its file, as "[libc.so.6]". */
static const char *file_label(struct symbols *symbols, const char *path)
{
	char label[NAME_BYTES], *kept;
	uint64_t hash;

	snprintf(label, sizeof(label), path[0] == '[' ? "%s" : "[%s]",
		 *path ? basename(path) : "anon");
	hash = kt_hash(label, strlen(label), 0);
	kept = kt_table_find(&symbols->labels, hash, same_label, label);
	if (!kept && (kept = kt_table_add_new(&symbols->labels, hash, strlen(label) + 1)))
		memcpy(kept, label, strlen(label));
	symbols->provider.out_of_memory |= !kept;
	return kept;
}

static int locate(struct symbols *symbols, struct address *address, uint64_t ticks)
{
	struct kutap_recorder *recorder = symbols->recorder;
	struct kt_code_range range = { 0 };
	const struct kt_mapping *mapping;
	struct kt_process_code code;
	int err = 0;

	if (!kt_tracker_get(recorder->tracker, address->pid, address->pid,
			    kt_tick_scale_ns(kt_recorder_scale(recorder), ticks), &code))
		return 0;
	mapping = kt_layout_find(code.layout, address->value);
	if (mapping) {
		address->label = file_label(symbols, mapping->file->path);
		err = kt_code_range_get(symbols->symbolizer, &code, mapping, 0, &range);
	}
	kt_tracker_put(recorder->tracker, &code);
	address->object = range.object;
	address->offset += range.offset - range.start;
	return err;
}

static void add_sample(struct symbols *symbols, uint32_t pid, uint64_t value, uint64_t ticks)
{
	struct address key = { .value = value, .pid = pid, .offset = value, .symbols = symbols },
		       *address;
	uint64_t hash = kt_hash(&value, sizeof(value), pid);
	int err;

	if (!value || symbols->addresses.count >= MAX_ADDRESSES ||
	    kt_table_find(&symbols->addresses, hash, same_address, &key) ||
	    !has_symbolizer(symbols))
		return;
	address = kt_table_add_new(&symbols->addresses, hash, sizeof(*address));
	if (!address) {
		symbols->provider.out_of_memory = true;
		return;
	}
	*address = key;
	err = pid ? locate(symbols, address, ticks)
		  : kt_object_get(symbols->symbolizer,
				  &(struct kt_object_source){ KT_OBJECT_KERNEL }, &address->object);
	symbols->provider.out_of_memory |= err == -ENOMEM;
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
		add_sample(symbols, 0, entry->words[1], cpu->ticks);
	else if (entry->event == KUTAP_ENTRY_SAMPLE_USER && cpu->pid)
		add_sample(symbols, cpu->pid, entry->words[1], cpu->ticks);
}

static void scan_fragment(struct kt_name_provider *provider, const struct kt_fragment *fragment)
{
	struct symbols *symbols = (struct symbols *)provider;
	const uint64_t *words = fragment->data;
	struct kt_entry_iter iter = { words, words + fragment->bytes / sizeof(*words) };
	struct kt_block_entry entry;
	struct cpu *cpu;

	if (fragment->stream != KT_STREAM_ENTRIES)
		return;
	if (!kt_reserve(symbols->cpus, symbols->cpu_capacity, (size_t)fragment->cpu + 1)) {
		provider->out_of_memory = true;
		return;
	}
	cpu = &symbols->cpus[fragment->cpu];
	if (!fragment->continues)
		cpu->ticks = fragment->ticks;
	while (kt_entry_next(&iter, &entry)) {
		cpu->ticks = kt_entry_ticks(cpu->ticks, entry.head);
		if (entry.event < KT_ENTRY_FIRST_CALL)
			scan_entry(symbols, cpu, &entry);
	}
}

static void put_name(const struct address *address, const char *function)
{
	struct symbols *symbols = address->symbols;
	char name[NAME_BYTES];

	if (!symbols->sink || symbols->sink_result || (!*function && !address->label))
		return;
	snprintf(name, sizeof(name), "%s", *function ? function : address->label);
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

static void forget_addresses(struct symbols *symbols)
{
	symbols->sink = NULL;
	kt_symbolizer_close(symbols->symbolizer);
	symbols->symbolizer = NULL;
	kt_table_free(&symbols->addresses, free);
	kt_table_free(&symbols->labels, free);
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
	free(symbols->cpus);
	free(symbols);
}

int kt_symbols_open(struct kutap_recorder *recorder, struct kt_name_provider **provider,
		    struct kutap_error *error)
{
	struct symbols *symbols = calloc(1, sizeof(*symbols));

	if (!symbols)
		return kt_no_memory(error);
	symbols->provider = (struct kt_name_provider){
		.fd = -1,
		.update = update_nothing,
		.scan = scan_fragment,
		.put_names = put_names,
		.close = close_symbols,
	};
	symbols->recorder = recorder;
	*provider = &symbols->provider;
	return 0;
}

// SPDX-License-Identifier: MIT
/* The layouts are pcHeader, moduledata and _func, in Go's package runtime. */
#include "symbols/helper/go.h"

#define FLAG_TOP_FRAME 0x1
#define FLAG_SP_WRITE 0x2
#define MODULE_TEXT_WORD 22

static struct kt_bytes from(struct kt_bytes bytes, uint64_t offset)
{
	kt_take(&bytes, offset);
	return bytes;
}

static uint64_t number_at(struct kt_bytes bytes, uint64_t offset, size_t size)
{
	kt_take(&bytes, offset);
	return kt_take_uint(&bytes, size);
}

static size_t entry_bytes(const struct kt_go_table *table)
{
	return table->version == 16 ? 8 : 4;
}

bool kt_go_open(struct kt_go_table *table, const void *data, size_t bytes)
{
	struct kt_bytes all = { data, bytes }, in = all;
	uint64_t magic = kt_take_uint(&in, 6), count;

	*table = (struct kt_go_table){
		.version = magic == 0xfffffffa	 ? 16
			   : magic == 0xfffffff0 ? 18
			   : magic == 0xfffffff1 ? 20
						 : 0,
		.instruction_bytes = kt_take_uint(&in, 1),
	};
	if (!table->version || !table->instruction_bytes || kt_take_uint(&in, 1) != 8)
		return false;
	count = kt_take_uint(&in, 8);
	kt_take(&in, 8); /* the number of files */
	if (table->version > 16)
		table->text_address = kt_take_uint(&in, 8);
	table->names_offset = kt_take_uint(&in, 8);
	table->names = from(all, table->names_offset);
	kt_take(&in, 16); /* the offsets of units and files */
	table->values = from(all, kt_take_uint(&in, 8));
	table->functions = from(all, kt_take_uint(&in, 8));
	if (!in.overrun && table->names.left && table->values.left &&
	    count < table->functions.left / (2 * entry_bytes(table)))
		table->count = count;
	return table->count;
}

void kt_go_find_text(struct kt_go_table *table, uint64_t table_address, struct kt_bytes segment)
{
	while (!table->text_address && segment.left > 8 * MODULE_TEXT_WORD) {
		if (number_at(segment, 0, 8) == table_address &&
		    number_at(segment, 8, 8) == table_address + table->names_offset)
			table->text_address = number_at(segment, 8 * MODULE_TEXT_WORD, 8);
		kt_take(&segment, 8);
	}
}

static uint64_t entry_address(const struct kt_go_table *table, uint64_t index)
{
	return table->text_address +
	       number_at(table->functions, 2 * index * entry_bytes(table), entry_bytes(table));
}

static uint32_t take_varint(struct kt_bytes *in)
{
	uint32_t value = 0, byte = 0x80;

	for (int shift = 0; shift < 32 && byte & 0x80; shift += 7) {
		byte = kt_take_uint(in, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

/* Pairs of a change in the value, which starts at -1, and the instructions for which it holds. */
static int64_t value_at(const struct kt_go_table *table, uint32_t offset, uint64_t distance)
{
	struct kt_bytes in = from(table->values, offset);
	uint32_t value = -1;

	for (bool is_first = true; offset; is_first = false) {
		uint32_t change = take_varint(&in);
		uint64_t length = (uint64_t)take_varint(&in) * table->instruction_bytes;

		if (in.overrun || (!change && !is_first))
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		if (distance < length)
			return (int32_t)value;
		distance -= length;
	}
	return -1;
}

bool kt_go_find(const struct kt_go_table *table, uint64_t address, struct kt_go_function *function)
{
	size_t size = entry_bytes(table);
	uint64_t low = 0, high = table->count;
	struct kt_bytes record, name;
	uint8_t flags;

	if (!high || (table->version > 16 && !table->text_address) ||
	    address < entry_address(table, 0) || address >= entry_address(table, high))
		return false;
	while (high - low > 1) {
		uint64_t middle = (low + high) / 2;

		*(entry_address(table, middle) <= address ? &low : &high) = middle;
	}
	record = from(table->functions, number_at(table->functions, (2 * low + 1) * size, size));
	kt_take(&record, size);
	name = from(table->names, number_at(record, 0, 4));
	if (record.overrun || !name.left || !memchr(name.next, '\0', name.left))
		return false;
	flags = number_at(record, table->version == 20 ? 37 : 33, 1);
	*function = (struct kt_go_function){
		.name = (const char *)name.next,
		.frame_bytes = value_at(table, number_at(record, 12, 4),
					address - entry_address(table, low)),
		/* Go 1.16 has no flags. */
		.is_outermost = flags & FLAG_TOP_FRAME ||
				strcmp((const char *)name.next, "runtime.goexit") == 0,
		.switches_stacks = flags & FLAG_SP_WRITE,
	};
	/* Marked as a top frame, though the interrupted code lies beyond it. */
	if (strcmp(function->name, "runtime.sigtramp") == 0)
		function->is_outermost = false;
	/* Its table of frame sizes ends where the function does. */
	return function->frame_bytes >= 0;
}

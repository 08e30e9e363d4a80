// SPDX-License-Identifier: MIT
#include "symbols/helper/kallsyms.h"

#include <string.h>

#include "base/search.h"
#include "base/util.h"

#define SMALLEST_PAGE_BYTES 4096
#define MAX_LINE_BYTES 1024
#define MAX_SYMBOLS (1 << 21)

/* No symbol has a size. One that is not a function has no name, and only ends the one before. */
struct kt_kernel_symbol {
	uint64_t address;
	uint32_t name, module; /* in the text, where 0 is empty */
};

static bool add_text(struct kt_kallsyms *table, const char *text, uint32_t *offset)
{
	size_t bytes = strlen(text) + 1;

	if (!kt_reserve(table->text, table->text_capacity, table->text_bytes + bytes))
		return false;
	*offset = table->text_bytes;
	memcpy(table->text + table->text_bytes, text, bytes);
	table->text_bytes += bytes;
	return true;
}

/* ADDRESS TYPE NAME, and perhaps a tab and [MODULE] */
static bool add_line(struct kt_kallsyms *table, char *line)
{
	struct kt_kernel_symbol symbol = { 0 };
	char *rest, *name, *module;

	line[strcspn(line, "\n")] = '\0';
	symbol.address = strtoull(line, &rest, 16);
	if (!symbol.address || strlen(rest) < 4)
		return true;
	module = rest + 3;
	name = strsep(&module, "\t");
	/* Labels within a function. */
	if (name[0] == '$' || name[0] == '.')
		return true;
	if (module && table->count) {
		symbol.module = table->symbols[table->count - 1].module;
		if (strcmp(table->text + symbol.module, module) != 0)
			symbol.module = 0;
	}
	if (module && !symbol.module && !add_text(table, module, &symbol.module))
		return false;
	if (strchr("tTwW", rest[1]) && strcmp(name, "_etext") != 0 &&
	    strcmp(name, "_einittext") != 0 && !add_text(table, name, &symbol.name))
		return false;
	if (table->count == MAX_SYMBOLS ||
	    !kt_reserve(table->symbols, table->capacity, table->count + 1))
		return false;
	table->symbols[table->count++] = symbol;
	return true;
}

/* The kernel lists the best of a function's aliases first. That one goes last, and is found. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kt_kernel_symbol *a = left, *b = right;

	return KT_ASCENDING(a->address, b->address) ?: KT_DESCENDING(a->name - 1, b->name - 1);
}

void kt_kallsyms_read(struct kt_kallsyms *table, FILE *list)
{
	char line[MAX_LINE_BYTES];
	bool is_whole;

	table->count = table->text_bytes = 0;
	is_whole = add_text(table, "", &(uint32_t){ 0 });
	while (is_whole && fgets(line, sizeof(line), list))
		is_whole = add_line(table, line);
	/* With symbols missing, their neighbours would stand in for them. */
	if (!is_whole || ferror(list))
		table->count = 0;
	kt_sort(table->symbols, table->count, compare_symbols);
}

const char *kt_kallsyms_find(const struct kt_kallsyms *table, uint64_t address, const char **module)
{
	const struct kt_kernel_symbol *symbol;
	size_t end = kt_partition_point(table->count, i, table->symbols[i].address <= address);
	bool has_end;

	if (!end)
		return NULL;
	symbol = &table->symbols[end - 1];
	/* Code that has no symbols may follow a module's last function, though not in its page. */
	has_end = end < table->count && symbol[1].module == symbol->module;
	if (!symbol->name || (!has_end && (address ^ symbol->address) >= SMALLEST_PAGE_BYTES))
		return NULL;
	*module = table->text + symbol->module;
	return table->text + symbol->name;
}

void kt_kallsyms_free(struct kt_kallsyms *table)
{
	free(table->symbols);
	free(table->text);
	*table = (struct kt_kallsyms){ 0 };
}

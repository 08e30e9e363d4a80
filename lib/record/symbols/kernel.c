// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "record/symbols/symbols.h"

/* The last symbol between a sampled address and the one before it. */
struct nearest {
	uint64_t address;
	char *name;
};

/* Modules' symbols come in no order, and none has a size. Hidden addresses read as 0. */
static bool read_symbols(FILE *list, const uint64_t *addresses, size_t count,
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

int kt_kernel_symbols(const uint64_t *addresses, size_t count, kt_symbol_fn *found, void *context,
		      struct kutap_error *error)
{
	struct nearest *nearest = calloc(count, sizeof(*nearest));
	FILE *list = nearest ? fopen("/proc/kallsyms", "re") : NULL;
	const char *name = NULL;
	int result = 0;

	if (list ? !read_symbols(list, addresses, count, nearest) : errno == ENOMEM)
		result = kt_no_memory(error);
	if (list)
		fclose(list);
	for (size_t i = 0; list && i < count && !result; i++) {
		name = nearest[i].address ? nearest[i].name : name;
		result = name ? found(i, name, context) : 0;
	}
	for (size_t i = 0; nearest && i < count; i++)
		free(nearest[i].name);
	free(nearest);
	return result;
}

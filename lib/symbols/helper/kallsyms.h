/* SPDX-License-Identifier: MIT */
/* The kernel's symbols, from /proc/kallsyms. Hidden addresses read as 0, and then name nothing. */
#ifndef KT_HELPER_KALLSYMS_H
#define KT_HELPER_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Starts zeroed. */
struct kt_kallsyms {
	struct kt_kernel_symbol *symbols;
	size_t count, capacity;
	char *text;
	size_t text_bytes, text_capacity;
};

/* Replaces what it held. */
void kt_kallsyms_read(struct kt_kallsyms *table, FILE *list);
/* Returns the name, or NULL. The module is as "[ext4]", or empty for the kernel itself. */
const char *kt_kallsyms_find(const struct kt_kallsyms *table, uint64_t address,
			     const char **module);
void kt_kallsyms_free(struct kt_kallsyms *table);

#endif

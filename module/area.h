/* SPDX-License-Identifier: GPL-2.0-only */
/* Zeroed memory on a chosen node, which user space may map read-only. All areas share one cap. */
#ifndef KUTAP_AREA_H
#define KUTAP_AREA_H

#include <linux/mm_types.h>

struct kutap_area {
	void *address; /* set last, so that it can be mapped without a lock */
	struct page **pages;
	unsigned long page_count;
};

/* Returns -E2BIG if the memory cap would be exceeded. */
int kutap_area_alloc(struct kutap_area *area, size_t bytes, int node);
void kutap_area_free(struct kutap_area *area);
int kutap_area_map(struct kutap_area *area, struct vm_area_struct *vma);

u64 kutap_memory_cap_bytes(void);
u64 kutap_memory_used_bytes(void);

#endif

// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kdebug.h>
#include <linux/module.h>
#include <linux/notifier.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "area.h"
#include "compat.h"

/* A recording must fail rather than set off the OOM killer. */
#define AREA_GFP (GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

static unsigned int memory_cap_mib;
module_param(memory_cap_mib, uint, 0644);
MODULE_PARM_DESC(memory_cap_mib, "Memory for all recordings together; 0 for a quarter of RAM");

static atomic64_t used_bytes;

u64 kutap_memory_cap_bytes(void)
{
	return (u64)READ_ONCE(memory_cap_mib) << 20 ?: (u64)totalram_pages() * PAGE_SIZE / 4;
}

u64 kutap_memory_used_bytes(void)
{
	return atomic64_read(&used_bytes);
}

static int alloc_all_pages(struct kutap_area *area, int node)
{
	unsigned long i;

	area->pages = kvmalloc_node(area->page_count * sizeof(*area->pages), AREA_GFP, node);
	if (!area->pages)
		return -ENOMEM;
	for (i = 0; i < area->page_count; i++) {
		if (fatal_signal_pending(current))
			return -EINTR;
		area->pages[i] = alloc_pages_node(node, AREA_GFP, 0);
		if (!area->pages[i])
			return -ENOMEM;
		cond_resched();
	}
	return 0;
}

static int ignore_die(struct notifier_block *block, unsigned long event, void *data)
{
	return NOTIFY_DONE;
}

/*
 * Before Linux 5.8, x86 copies a new top-level entry for vmalloc memory into a process on first
 * touch, by a fault that would call the probe again. vmalloc_sync_mappings() copies it at once. That
 * is not exported, but register_die_notifier() calls it.
 */
static void sync_page_tables(unsigned long address, size_t bytes)
{
	struct notifier_block block = { .notifier_call = ignore_die };
	unsigned long last = (address + bytes - 1) >> PGDIR_SHIFT;
	static unsigned long synced;

	if (!__is_defined(KUTAP_HAVE_LAZY_VMALLOC) || !IS_ENABLED(CONFIG_X86))
		return;
	/* Unregistering takes a grace period, and entries are never removed. */
	if (address >> PGDIR_SHIFT == last && last == READ_ONCE(synced))
		return;
	if (!register_die_notifier(&block))
		unregister_die_notifier(&block);
	WRITE_ONCE(synced, last);
}

int kutap_area_alloc(struct kutap_area *area, size_t bytes, int node)
{
	void *address = NULL;
	int err = -E2BIG;

	area->page_count = DIV_ROUND_UP(bytes, PAGE_SIZE);
	if (atomic64_add_return(area->page_count * PAGE_SIZE, &used_bytes) <=
	    kutap_memory_cap_bytes())
		err = alloc_all_pages(area, node);
	if (!err)
		address = vmap(area->pages, area->page_count, VM_MAP, PAGE_KERNEL);
	if (!address) {
		kutap_area_free(area);
		return err ?: -ENOMEM;
	}
	sync_page_tables((unsigned long)address, bytes);
	/* Pairs with kutap_area_map(). */
	smp_store_release(&area->address, address);
	return 0;
}

void kutap_area_free(struct kutap_area *area)
{
	unsigned long i;

	vunmap(area->address);
	for (i = 0; area->pages && i < area->page_count && area->pages[i]; i++) {
		put_page(area->pages[i]);
		cond_resched();
	}
	kvfree(area->pages);
	atomic64_sub(area->page_count * PAGE_SIZE, &used_bytes);
	*area = (struct kutap_area){};
}

int kutap_area_map(struct kutap_area *area, struct vm_area_struct *vma)
{
	unsigned long i;
	int err = 0;

	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EPERM;
	/* Pairs with kutap_area_alloc(). */
	if (!smp_load_acquire(&area->address))
		return -ENXIO;
	if (vma_pages(vma) != area->page_count)
		return -EINVAL;
	kutap_change_vm_flags(vma, VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND,
			      VM_MAYWRITE | VM_MAYEXEC);
	for (i = 0; i < area->page_count && !err; i++) {
		err = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE, area->pages[i]);
		cond_resched();
	}
	return err;
}

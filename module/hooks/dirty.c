// SPDX-License-Identifier: GPL-2.0-only
/* Who dirties the page cache, and who is throttled for it. */
#include "recording.h"

#if defined(KUTAP_HAVE_TRACE_EVENTS_WRITEBACK_H) && defined(KUTAP_HAVE_BDI)
struct dirty_throttle_control;
struct folio;
struct wb_writeback_work;

#include <trace/events/writeback.h>

#define SAMPLE_PAGES 64

/* A disk's is named by its numbers. Any other, such as "btrfs-1", gives 0. */
static u64 device_of(const struct backing_dev_info *bdi)
{
	unsigned int major, minor;

	return sscanf(bdi->dev_name, "%u:%u", &major, &minor) == 2 ? MKDEV(major, minor) : 0;
}

static noinline void record_sample(void *data, struct address_space *mapping, u32 pages)
{
	u64 device = mapping && mapping->host ? device_of(inode_to_bdi(mapping->host)) : 0;

	if (device)
		kutap_record_payload(data, KUTAP_RECORD_DIRTY, pages << (PAGE_SHIFT - 10), &device,
				     1);
}

/* The choice needs no state. It depends on the time, since one page may be dirtied again and again. */
static __always_inline void sample(void *data, void *page, struct address_space *mapping, u32 pages)
{
	if ((hash_ptr(page, ilog2(SAMPLE_PAGES)) + jiffies) % SAMPLE_PAGES < pages)
		record_sample(data, mapping, max_t(u32, pages, SAMPLE_PAGES));
}

static void on_dirty_page(void *data, struct page *page, struct address_space *mapping)
{
	sample(data, page, mapping, 1);
}

#ifdef KUTAP_HAVE_FOLIO
static void on_dirty_folio(void *data, struct folio *folio, struct address_space *mapping)
{
	sample(data, folio, mapping, folio_nr_pages(folio));
}
#endif

/* This also fires when the pause would be too short to take, and then it is not above zero. */
static void on_balance(void *data, struct bdi_writeback *writeback,
		       struct dirty_throttle_control *control, unsigned long rate,
		       unsigned long task_rate, unsigned long dirtied, unsigned long period,
		       long pause, unsigned long start)
{
	u64 device;

	if (pause <= 0)
		return;
	device = device_of(writeback->bdi);
	kutap_record_payload(data, KUTAP_RECORD_DIRTY_THROTTLE, 0, &device, 1);
}

static void on_older_balance(void *data, struct bdi_writeback *writeback, unsigned long limit,
			     unsigned long background_limit, unsigned long dirty,
			     unsigned long device_limit, unsigned long device_dirty,
			     unsigned long rate, unsigned long task_rate, unsigned long dirtied,
			     unsigned long period, long pause, unsigned long start)
{
	on_balance(data, writeback, NULL, rate, task_rate, dirtied, period, pause, start);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(balance_dirty_pages, on_balance),
	KUTAP_PROBE(balance_dirty_pages, on_older_balance),
	KUTAP_PROBE(writeback_dirty_page, on_dirty_page, .optional = true),
#ifdef KUTAP_HAVE_FOLIO
	KUTAP_PROBE(writeback_dirty_folio, on_dirty_folio, .optional = true),
#endif
	{},
};

const struct kutap_hook kutap_dirty_hook = { .probes = probes };

#else

const struct kutap_hook kutap_dirty_hook;

#endif

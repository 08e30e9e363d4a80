// SPDX-License-Identifier: MIT
/* Block I/O and the throttling of those who dirty pages, as the module's hooks record them. */
#include <stdlib.h>

#include "record/tracefs/hook_events.h"

#define BIO_COMPLETE (UINT32_C(1) << 31)

/*
 * `rwbs` has an F if a flush comes first, then a letter for the operation, which is F for a flush
 * and N for one that moves no data, then more flags.
 *
 * Fields: dev, sector, nr_sector, rwbs.
 */
static int on_block(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		    const struct kt_record *record)
{
	struct kutap_event event = {
		.type = binding->detail & ~BIO_COMPLETE,
		.value = (uint32_t)kt_number(binding, 0, record),
	};
	uint64_t sector = kt_number(binding, 1, record);
	uint32_t sectors = kt_number(binding, 2, record);
	bool submits = event.type == KUTAP_EVENT_BLOCK_QUEUE, flushes;
	char rwbs[16];

	kt_copy_text(binding, 3, record, rwbs, sizeof(rwbs));
	flushes = rwbs[0] == 'F';
	if (!event.value || rwbs[0] == 'N')
		return 0;
	if (flushes && (submits || !sectors))
		kt_emit(cpu, &event);
	/* A driver may have advanced it to its end. */
	if (binding->detail & BIO_COMPLETE && !sectors && !flushes && sector) {
		sector--;
		sectors = 1;
	}
	event.detail = sector;
	event.code = sectors;
	event.flags = submits && rwbs[flushes] == 'W' ? KUTAP_FLAG_WRITE : 0;
	if (sectors)
		kt_emit(cpu, &event);
	return 0;
}

/* Fields: bdi, which is a disk's numbers or else a name such as "btrfs-1". */
static int on_balance(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		      const struct kt_record *record)
{
	char name[32], *end;
	uint32_t major;

	kt_copy_text(binding, 0, record, name, sizeof(name));
	major = strtoul(name, &end, 10);
	KT_EMIT(cpu, KUTAP_EVENT_DIRTY_THROTTLE,
		.value = *end == ':' ? (uint32_t)(major << 20 | strtoul(end + 1, NULL, 10)) : 0);
	return 0;
}

/* clang-format off */
#define BLOCK(name, detail) \
	{ KUTAP_HOOK_BIT(BLOCK), "block:" name, on_block, detail, \
	  { "dev", "sector", "nr_sector", "rwbs" } }

static const struct kt_event_def event_defs[] = {
	BLOCK("block_bio_complete", KUTAP_EVENT_BLOCK_COMPLETE | BIO_COMPLETE),
	BLOCK("block_rq_complete", KUTAP_EVENT_BLOCK_COMPLETE),
	BLOCK("block_rq_issue", KUTAP_EVENT_BLOCK_ISSUE),
	BLOCK("block_bio_queue", KUTAP_EVENT_BLOCK_QUEUE),
	{ KUTAP_HOOK_BIT(DIRTY), "writeback:balance_dirty_pages", on_balance, 0, { "bdi" },
	  "pause > 0" },
};
/* clang-format on */

void kt_block_events_add(struct kt_hook_events *events)
{
	for (size_t i = 0; i < ARRAY_SIZE(event_defs); i++)
		kt_hook_events_add(events, &event_defs[i]);
	kt_hook_events_limit(
		events, KUTAP_HOOK_BIT(DIRTY),
		"the trace cannot tell who dirtied the pages that were written back, nor the names "
		"of kernel locks, because tracefs cannot give them cheaply; a recording with the "
		"module would");
}

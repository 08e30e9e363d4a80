// SPDX-License-Identifier: GPL-2.0-only
/* Direct reclaim, cgroup reclaim and compaction. */
#include "recording.h"
#include "tracepoints.h"

/* No argument is used, but the prototypes have changed and must still match exactly. */
#define DEFINE_PROBE(name, edge, kind, ...)                                                    \
	static __maybe_unused void name(void *data, __VA_ARGS__)                               \
	{                                                                                      \
		kutap_record_word(data, KUTAP_ENTRY_RECLAIM_##edge, KUTAP_RECLAIM_ARG_##kind); \
	}

DEFINE_PROBE(on_direct, BEGIN, DIRECT, gfp_t flags, int order, struct mem_cgroup *memcg)
DEFINE_PROBE(on_older_direct, BEGIN, DIRECT, int order, gfp_t flags)
DEFINE_PROBE(on_direct_end, END, DIRECT, unsigned long pages, struct mem_cgroup *memcg)
DEFINE_PROBE(on_older_direct_end, END, DIRECT, unsigned long pages)

static __maybe_unused void on_older_cgroup(void *data, int order, gfp_t flags)
{
	kutap_record_reclaim_limit(data);
	kutap_record_word(data, KUTAP_ENTRY_RECLAIM_BEGIN, KUTAP_RECLAIM_ARG_CGROUP);
}

static __maybe_unused void on_cgroup(void *data, gfp_t flags, int order, struct mem_cgroup *memcg)
{
	on_older_cgroup(data, order, flags);
}

DEFINE_PROBE(on_cgroup_end, END, CGROUP, unsigned long pages, struct mem_cgroup *memcg)
DEFINE_PROBE(on_older_cgroup_end, END, CGROUP, unsigned long pages)

DEFINE_PROBE(on_compaction, BEGIN, COMPACTION, struct compact_control *control, unsigned long start,
	     unsigned long end, bool sync)
DEFINE_PROBE(on_older_compaction, BEGIN, COMPACTION, unsigned long start, unsigned long from,
	     unsigned long to, unsigned long end, bool sync)
DEFINE_PROBE(on_compaction_end, END, COMPACTION, struct compact_control *control,
	     unsigned long start, unsigned long end, bool sync, int status)
DEFINE_PROBE(on_older_compaction_end, END, COMPACTION, unsigned long start, unsigned long from,
	     unsigned long to, unsigned long end, bool sync, int status)

/* The last two kinds depend on the kernel's configuration. */
static const struct kutap_probe probes[] = {
	KUTAP_PROBE(mm_vmscan_direct_reclaim_end, on_direct_end),
	KUTAP_PROBE(mm_vmscan_direct_reclaim_end, on_older_direct_end),
	KUTAP_PROBE(mm_vmscan_direct_reclaim_begin, on_direct),
	KUTAP_PROBE(mm_vmscan_direct_reclaim_begin, on_older_direct),
#ifdef CONFIG_MEMCG
	KUTAP_PROBE(mm_vmscan_memcg_reclaim_end, on_cgroup_end),
	KUTAP_PROBE(mm_vmscan_memcg_reclaim_end, on_older_cgroup_end),
	KUTAP_PROBE(mm_vmscan_memcg_reclaim_begin, on_cgroup),
	KUTAP_PROBE(mm_vmscan_memcg_reclaim_begin, on_older_cgroup),
#endif
#ifdef CONFIG_COMPACTION
	KUTAP_PROBE(mm_compaction_end, on_compaction_end),
	KUTAP_PROBE(mm_compaction_end, on_older_compaction_end),
	KUTAP_PROBE(mm_compaction_begin, on_compaction),
	KUTAP_PROBE(mm_compaction_begin, on_older_compaction),
#endif
	{},
};

const struct kutap_hook kutap_reclaim_hook = { .probes = probes };

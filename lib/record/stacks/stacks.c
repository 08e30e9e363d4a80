// SPDX-License-Identifier: MIT
/* What the stacks of streams and snapshots have in common. */
#include "record/stacks/stacks.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "record/procfs.h"
#include "record/recorder.h"
#include "record/system.h"

#define CHECK_TIMEOUT_NS (10 * NS_PER_S)
/* Apart from those of the source's own limitations. */
#define LIMITATION_SCOPE (KT_MAX_STORED_LIMITATIONS - 1)

bool kt_raw_memory_map(struct kt_raw_memory *memory, size_t bytes)
{
	void *words = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (words == MAP_FAILED)
		return false;
	madvise(words, bytes, MADV_DONTDUMP);
	madvise(words, bytes, MADV_DONTFORK);
	madvise(words, bytes, MADV_NOHUGEPAGE);
	*memory = (struct kt_raw_memory){ words, 0, bytes / sizeof(uint64_t) };
	return true;
}

void kt_raw_memory_unmap(struct kt_raw_memory *memory)
{
	if (!memory->words)
		return;
	explicit_bzero(memory->words, memory->used * sizeof(uint64_t));
	munmap(memory->words, memory->capacity * sizeof(uint64_t));
	*memory = (struct kt_raw_memory){ 0 };
}

bool kt_stacks_are_recorded(const struct kutap_recorder *recorder)
{
	return recorder->source->hooks & KUTAP_HOOK_BIT(STACK);
}

void kt_stacks_plan(struct kutap_recorder *recorder, uint64_t spare_bytes,
		    struct kt_unwinder_setup *setup, struct kt_stacks_report *report)
{
	const struct kt_options *options = &recorder->options;
	struct kt_source *source = recorder->source;
	bool has_user = source->kind == KUTAP_SOURCE_MODULE;
	const char *limit = has_user ? kt_tracker_limit(recorder->tracker) : NULL;
	uint64_t helper_bytes = kt_symbolizer_share_bytes(spare_bytes);
	int64_t period_ns =
		has_user && options->stacks.sample_hz ? NS_PER_S / options->stacks.sample_hz : 0;

	if (helper_bytes < KT_MIN_PARSER_BYTES)
		limit = "memory was short";
	*setup = (struct kt_unwinder_setup){
		.source = source,
		.tracker = has_user && !limit ? recorder->tracker : NULL,
		.scale = kt_recorder_scale(recorder),
		.sample_ticks = kt_source_ticks(source, period_ns),
		.memory_bytes = helper_bytes,
		.ignored_pid = options->given.flags & KUTAP_RECORDER_NO_OWN_STACKS &&
					       kt_proc_in_init_pidns()
				       ? getpid()
				       : 0,
	};
	*report =
		(struct kt_stacks_report){ .info = {
						   .flags = has_user ? 0 : KUTAP_STACKS_KERNEL_ONLY,
						   .min_wait_ns = options->stacks.wait_ns,
						   .sample_period_ns = period_ns,
					   } };
	if (limit)
		snprintf(report->limit, sizeof(report->limit), "call stacks lack %s, because %s",
			 has_user ? "user code" : "the names of functions", limit);
	else if (has_user && source->operations->name_address(
				     source, &(struct kutap_ioc_name_address){ 0 }) == -EPERM)
		strcpy(report->limit,
		       "call stacks lack the kernel's frames, because lockdown or kernel.kptr_restrict hides them");
}

void kt_stacks_add_skipped(const struct kt_source *source, struct kt_stacks_report *report)
{
	for (uint32_t cpu = 0; source->stack_status && cpu < source->stack_cpu_ids; cpu++) {
		const struct kutap_stack_status *status = &source->stack_status[cpu];

		for (size_t kind = 0; kind < KUTAP_RAW_KINDS; kind++)
			report->info.skipped +=
				__atomic_load_n(&status->skipped[kind], __ATOMIC_RELAXED);
		report->info.skipped_wait_ns +=
			kt_source_ns(source, __atomic_load_n(&status->skipped_ticks[KUTAP_RAW_WAIT],
							     __ATOMIC_RELAXED));
	}
}

void kt_stacks_add_counts(const struct kt_source *source, const struct kt_unwinder *unwinder,
			  struct kt_stacks_report *report)
{
	struct kt_unwinder_counts counts = kt_unwinder_counts(unwinder);

	report->info.skipped += counts.dropped;
	report->info.skipped_wait_ns += kt_source_ns(source, counts.dropped_wait_ticks);
	report->info.not_unwound += counts.not_unwound;
	if (counts.failure && counts.not_unwound && !*report->limit)
		snprintf(report->limit, sizeof(report->limit),
			 "some call stacks lack user code, because the program " KT_HELPER_NAME
			 " failed (%s): ask 'kutap doctor'",
			 strerror(-counts.failure));
}

int kt_stacks_put_report(const struct kt_stacks_report *report, const struct kt_name_sink *sink,
			 struct kutap_error *error)
{
	char text[KT_STACK_INFO_BYTES];
	int err = kt_put_name(sink, KT_NAME_STACKS, 0, 0, kt_stack_info_format(&report->info, text),
			      error);

	if (err || !*report->limit)
		return err;
	return kt_put_name(sink, KT_NAME_FACT, LIMITATION_SCOPE, KT_FACT_LIMITATION, report->limit,
			   error);
}

void kt_stacks_discard(struct kt_source *source)
{
	for (size_t i = 0; source->stack_rings && i < source->stack_rings->count; i++) {
		struct kt_ring *ring = &source->stack_rings->all[i];
		uint64_t head = kt_ring_head(ring);

		if (head > ring->released + 1) {
			ring->released = head - 1;
			ring->source->operations->release(ring->source, ring, ring->released);
		}
	}
}

static void take_build_id(const struct kt_named *named, void *has_build_id)
{
	*(bool *)has_build_id = named->build_id && *named->build_id;
}

/* The vDSO takes the helper through all of its steps, and needs no privilege. */
int kutap_recorder_check_unwinding(struct kutap_error *error)
{
	struct kt_symbolizer *symbolizer = NULL;
	struct kt_object *object;
	bool was_read = false;
	int err = kt_symbolizer_open(&symbolizer, NULL)
		?: kt_object_get(symbolizer, &(struct kt_object_source){ KT_OBJECT_VDSO }, &object)
		?: kt_symbolizer_name(symbolizer, object, 0, take_build_id, &was_read);

	if (!err && !kt_symbolizer_wait(symbolizer, 0, kt_monotonic_ns() + CHECK_TIMEOUT_NS))
		err = -ETIMEDOUT;
	if (!err && !was_read)
		err = kt_symbolizer_failure(symbolizer) ?: -EPROTO;
	kt_symbolizer_close(symbolizer);
	errno = -err;
	return err ? kt_fail_errno(error, "the program " KT_HELPER_NAME " does not run") : 0;
}

// SPDX-License-Identifier: MIT
/* A profile's rows, and their synthetic frames. */
#include "analyze/profile/profile.h"

#include <stdio.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"

#define MAX_ROWS (1 << 21)

struct sum {
	struct kutap_profile_row row; /* first, so that the pointers convert */
	struct kt_profile_key key;
	size_t order; /* in which it came */
};

const char *kutap_profile_kind_name(uint32_t kind)
{
	static const char *const names[] = { "cpu", "wait", "wall" };

	return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

const char *kutap_activity_name(uint32_t activity)
{
	static const char *const names[] = { "running", "interrupted", "runnable", "sleeping",
					     "idle" };

	return activity < ARRAY_SIZE(names) ? names[activity] : NULL;
}

static bool has_key(const void *item, const void *key)
{
	return !memcmp(&((const struct sum *)item)->key, key, sizeof(struct kt_profile_key));
}

int kt_profile_add(struct kutap_profile *profile, const struct kt_profile_key *key, int64_t dur_ns,
		   uint64_t count, struct kutap_error *error)
{
	uint64_t hash = kt_hash(key, sizeof(*key), 0);
	struct sum *sum;

	if (dur_ns <= 0)
		return 0;
	if (key->activity == KUTAP_ACTIVITY_IDLE) {
		kt_add(&profile->totals.idle_ns, dur_ns);
		if (profile->options.flags & KUTAP_PROFILE_WITHOUT_IDLE)
			return 0;
	}
	sum = kt_table_find(&profile->sums, hash, has_key, key);
	if (!sum) {
		if (profile->sums.count >= MAX_ROWS)
			return kt_fail(error, -E2BIG,
				       "the profile has more than %d stacks, the limit: "
				       "select fewer threads or a shorter window",
				       MAX_ROWS);
		sum = kt_table_add_new(&profile->sums, hash, sizeof(*sum));
		if (!sum)
			return kt_no_memory(error);
		*sum = (struct sum){ { key->thread, .activity = key->activity },
				     *key,
				     profile->sums.count };
	}
	kt_add(&sum->row.dur_ns, dur_ns);
	sum->row.count += count;
	kt_add(&profile->totals.dur_ns, dur_ns);
	if (!key->stack)
		kt_add(&profile->totals.stackless_ns, dur_ns);
	return 0;
}

static int add_synthetic_frames(struct kutap_trace *trace, struct sum *sum,
				struct kutap_error *error)
{
	static const struct {
		const char *start;
		const char *before_name;
		const char *end;
	} labels[] = {
		[KT_LABEL_NOT_SAMPLED] = { "not sampled", "", "" },
		[KT_LABEL_IRQ] = { "irq", " ", "" },
		[KT_LABEL_SOFTIRQ] = { "softirq", " ", "" },
		[KT_LABEL_CPU_WAIT] = { "waiting for a CPU", "", "" },
		[KT_LABEL_SHORT_WAIT] = { "short waits", " in ", "" },
		[KT_LABEL_LONG_WAIT] = { "waits", " in ", " without a stack" },
		[KT_LABEL_NOT_RECORDED] = { "not recorded", "", "" },
	};
	const struct kt_profile_key *key = &sum->key;
	uint32_t flags = key->stack ? key->stack->flags : 0;
	const char *outer = flags & KUTAP_STACK_NO_USER	    ? "[user code]"
			    : flags & KUTAP_STACK_TRUNCATED ? "[unknown callers]"
							    : NULL;
	char inner[256];

	if (key->label)
		snprintf(inner, sizeof(inner), "[%s%s%.200s%s]", labels[key->label].start,
			 key->name ? labels[key->label].before_name : "", key->name ?: "",
			 labels[key->label].end);
	else if (!outer && (!key->stack || !key->stack->frame_count))
		outer = "[unknown callers]";
	sum->row.stack = key->stack;
	if (!key->label && !outer)
		return 0;
	return kt_stack_table_extend(trace, key->label ? inner : NULL, key->stack, outer,
				     &sum->row.stack, error);
}

static int longest_first(const void *left, const void *right)
{
	const struct sum *a = *(struct sum *const *)left, *b = *(struct sum *const *)right;

	return KT_DESCENDING(a->row.dur_ns, b->row.dur_ns)
		?: KT_ASCENDING(a->row.thread->tid, b->row.thread->tid)
		?: KT_ASCENDING(a->order, b->order);
}

static int make_rows(struct kutap_profile *profile, struct kutap_error *error)
{
	size_t count = 0;
	int err = 0;

	profile->rows = calloc(profile->sums.count + 1, sizeof(struct kutap_profile_row *));
	if (!profile->rows)
		return kt_no_memory(error);
	for (size_t i = 0; i < profile->sums.capacity; i++)
		if (profile->sums.slots[i].item)
			profile->rows[count++] = profile->sums.slots[i].item;
	kt_sort(profile->rows, count, longest_first);
	for (size_t i = 0; i < count && !err; i++)
		err = add_synthetic_frames(profile->trace, (struct sum *)profile->rows[i], error);
	return err;
}

static void narrow_to_ranges(struct kt_selection *selection, const struct kt_ranges *ranges)
{
	int64_t from_ns = selection->to_ns, to_ns = selection->from_ns;

	for (size_t i = 0; i < ranges->count; i++) {
		from_ns = MIN(from_ns, ranges->all[i].from_ns);
		to_ns = MAX(to_ns, ranges->all[i].to_ns);
	}
	selection->from_ns = MAX(selection->from_ns, from_ns);
	selection->to_ns = MIN(selection->to_ns, to_ns);
}

static int fill(struct kutap_profile *profile, struct kt_selection *selection,
		struct kt_ranges *ranges, struct kutap_error *error)
{
	struct kutap_trace *trace = profile->trace;
	uint64_t request_id = profile->options.request_id;
	const char *label = profile->options.label, *address = profile->options.unix_address;
	bool is_scoped = request_id || selection->port_count || label || address;
	int err = 0;

	if (request_id)
		err = kt_ranges_of_request(ranges, trace, request_id, error);
	else if (label)
		err = kt_ranges_of_label(ranges, trace, label, error);
	else if (is_scoped || profile->options.kind != KUTAP_PROFILE_CPU)
		err = kt_ranges_of_services(ranges, trace, selection, address, error);
	if (err)
		return err;
	if (!request_id && (label || address) && !ranges->count)
		return kt_fail(error, -ENOENT, "no thread had %s '%s'",
			       label ? "an interval with the label" : "a request at",
			       label ?: address);
	if (!request_id && is_scoped && !ranges->count)
		return kt_fail(error, -ENOENT,
			       "no thread had a request on that port in the window: "
			       "'kutap requests' lists them");
	if (request_id)
		narrow_to_ranges(selection, ranges);
	selection->to_ns = MIN(selection->to_ns, trace->info.duration_ns);
	profile->totals.from_ns = selection->from_ns;
	profile->totals.to_ns = MAX(selection->to_ns, selection->from_ns);
	if (selection->from_ns < selection->to_ns)
		err = kt_profile_scan(profile, selection, is_scoped ? ranges : NULL, ranges, error);
	return err ?: make_rows(profile, error);
}

int kutap_profile_open(struct kutap_trace *trace, const struct kutap_profile_options *theirs,
		       struct kutap_profile **result, struct kutap_error *error)
{
	struct kutap_profile_options options;
	struct kt_ranges ranges = { 0 };
	struct kt_selection selection;
	struct kutap_profile *profile;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	if (!kutap_profile_kind_name(options.kind) || options.flags & ~KUTAP_PROFILE_WITHOUT_IDLE ||
	    options.reserved)
		return kt_too_new(error, "kind, flag or option");
	profile = calloc(1, sizeof(*profile));
	if (!profile)
		return kt_no_memory(error);
	profile->trace = trace;
	profile->options = options;
	err = kt_selection_init(&selection, trace, options.selection, error)
		      ?: fill(profile, &selection, &ranges, error);
	kt_selection_free(&selection);
	free(ranges.all);
	if (err)
		kutap_profile_close(profile);
	else
		*result = profile;
	return err;
}

void kutap_profile_close(struct kutap_profile *profile)
{
	if (!profile)
		return;
	kt_table_free(&profile->sums, free);
	free(profile->rows);
	free(profile);
}

const struct kutap_profile_row *kutap_profile_row(const struct kutap_profile *profile, size_t index)
{
	return index < profile->sums.count ? profile->rows[index] : NULL;
}

const struct kutap_profile_totals *kutap_profile_totals(const struct kutap_profile *profile)
{
	return &profile->totals;
}

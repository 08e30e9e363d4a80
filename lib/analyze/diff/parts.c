// SPDX-License-Identifier: MIT
/* Splits the change of a mean into causes, and finds what changed most within each. */
#include "analyze/diff/diff.h"
#include "analyze/words.h"

/* A detail is listed if it changed by this share of its part's larger time. */
#define LEAST_DETAIL_SHARE 20

static int64_t detail_delta_ns(const struct kutap_diff_detail *detail)
{
	return detail->after_ns - detail->before_ns;
}

static const char *resource_text(struct kutap_diff *diff, const struct kt_detail_sum *sum)
{
	if (sum->resource_kind == KUTAP_RESOURCE_CGROUP)
		return kt_diff_text(diff, "%s the %s of %s",
				    sum->cause == KUTAP_CAUSE_THROTTLED ? "by" : "at",
				    sum->cause == KUTAP_CAUSE_THROTTLED ? "quota"
				    : *sum->remark			? sum->remark
									: "limit",
				    sum->name);
	return kt_diff_text(diff, *sum->remark ? "on %s (%s)" : "on %s%s", sum->name, sum->remark);
}

static const char *detail_text(struct kutap_diff *diff, const struct kt_detail_sum *sum)
{
	const char *words = "because of";

	if (sum->kind == KUTAP_DIFF_DETAIL_RESOURCE)
		return resource_text(diff, sum);
	if (sum->kind == KUTAP_DIFF_DETAIL_CALL)
		return kt_diff_text(diff, "in %s()", sum->name);
	if (sum->is_sibling)
		return kt_diff_text(diff, "in another %s thread that it waited for", sum->name);
	if (sum->kind == KUTAP_DIFF_DETAIL_PROCESS)
		words = "in";
	else if (sum->cause == KUTAP_CAUSE_CPU_WAIT)
		words = "behind";
	else if (sum->cause == KUTAP_CAUSE_DISK)
		words = "behind the I/O of";
	else if (sum->cause == KUTAP_CAUSE_THROTTLED)
		words = "used up by";
	return kt_diff_text(diff, *sum->remark ? "%s %s (%s)" : "%s %s%s", words, sum->name,
			    sum->remark);
}

/* A short wait may have no resource, so one that is missing from a trace may have been there. */
static bool would_have_shown(const struct kt_series *series, const struct kt_detail_sum *sum,
			     int64_t other_ns)
{
	int64_t unnamed_ns = series->cause_ns[sum->cause];

	if (series->lacks_details || (!series->times.count && !series->window_ns))
		return false;
	if (sum->kind != KUTAP_DIFF_DETAIL_RESOURCE && sum->kind != KUTAP_DIFF_DETAIL_CALL)
		return true;
	for (size_t i = 0; i < series->details.capacity && unnamed_ns > 0; i++) {
		const struct kt_detail_sum *named = series->details.slots[i].item;

		if (named && named->cause == sum->cause && named->kind == sum->kind)
			unnamed_ns -= named->ns;
	}
	return kt_series_share(series, unnamed_ns) < other_ns / LEAST_DETAIL_SHARE;
}

static bool ranks_above(const struct kutap_diff_detail *a, const struct kutap_diff_detail *b)
{
	return (KT_ASCENDING(llabs(detail_delta_ns(a)), llabs(detail_delta_ns(b)))
			?: KT_DESCENDING(a->kind, b->kind)
			   ?: strcmp(b->name, a->name)) > 0;
}

/* One of the sums may be NULL. */
static void offer_detail(struct kutap_diff *diff, const struct kt_diff_service *service,
			 struct kt_diff_part *part, const struct kt_detail_sum *before,
			 const struct kt_detail_sum *after)
{
	const struct kt_detail_sum *sum = after ?: before;
	struct kutap_diff_detail detail = {
		.name = sum->name,
		.before_ns = before ? kt_series_share(service->sides[0], before->ns) : 0,
		.after_ns = after ? kt_series_share(service->sides[1], after->ns) : 0,
		.kind = sum->kind,
		.resource_kind = sum->resource_kind,
	};
	size_t *count = &part->public.detail_count, at = *count;

	if (llabs(detail_delta_ns(&detail)) <=
	    MAX(part->public.before_ns, part->public.after_ns) / LEAST_DETAIL_SHARE)
		return;
	while (at && ranks_above(&detail, &part->details[at - 1]))
		at--;
	if (at == KT_DIFF_MAX_DETAILS)
		return;
	if (!before && would_have_shown(service->sides[0], sum, detail.after_ns))
		detail.flags = KUTAP_DIFF_IS_NEW;
	if (!after && would_have_shown(service->sides[1], sum, detail.before_ns))
		detail.flags = KUTAP_DIFF_IS_GONE;
	detail.text = detail_text(diff, sum);
	*count = MIN(*count + 1, KT_DIFF_MAX_DETAILS);
	memmove(&part->details[at + 1], &part->details[at], (*count - 1 - at) * sizeof(detail));
	part->details[at] = detail;
}

static void find_details(struct kutap_diff *diff, const struct kt_diff_service *service,
			 struct kt_diff_part *part)
{
	for (int side = 0; side < 2; side++) {
		const struct kt_table *details = &service->sides[side]->details;

		for (size_t i = 0; i < details->capacity; i++) {
			const struct kt_detail_sum *sum = details->slots[i].item, *other;

			if (!sum || sum->cause != part->public.cause)
				continue;
			other = kt_table_find(&service->sides[!side]->details, sum->key, NULL,
					      NULL);
			if (side == KUTAP_DIFF_AFTER)
				offer_detail(diff, service, part, other, sum);
			else if (!other)
				offer_detail(diff, service, part, sum, NULL);
		}
	}
	for (size_t i = 0; i < part->public.detail_count; i++)
		part->detail_pointers[i] = &part->details[i];
	part->public.details = part->detail_pointers;
}

/* Whether it has over half of its part's change. */
static bool is_most(const struct kutap_diff_part *part, int64_t delta_ns)
{
	return part->delta_ns &&
	       delta_ns * kt_direction(part->delta_ns) > llabs(part->delta_ns) / 2;
}

static const char *part_text(struct kutap_diff *diff, const struct kutap_diff_part *part,
			     bool with_details)
{
	static const struct {
		uint32_t kind;
		const char *separator;
	} order[] = {
		{ KUTAP_DIFF_DETAIL_CALL, " " },
		{ KUTAP_DIFF_DETAIL_RESOURCE, " " },
		{ KUTAP_DIFF_DETAIL_CULPRIT, ", " },
		{ KUTAP_DIFF_DETAIL_PROCESS, ", " },
	};
	const char *cause = kt_cause_text(part->cause), *text = cause;

	for (size_t i = 0; with_details && i < ARRAY_SIZE(order); i++) {
		for (size_t j = 0; j < part->detail_count; j++) {
			const struct kutap_diff_detail *detail = part->details[j];

			if (detail->kind != order[i].kind ||
			    !is_most(part, detail_delta_ns(detail)))
				continue;
			text = kt_diff_text(diff, "%s%s%s", text,
					    text == cause ? " " : order[i].separator, detail->text);
			break;
		}
	}
	return text;
}

/* A change that is slight, or may be chance, gets no culprit unless it is much of the whole. */
static bool has_changed(const struct kutap_diff_service *service,
			const struct kutap_diff_part *part)
{
	return llabs(part->delta_ns) > MAX(part->before_ns, part->after_ns) / 8 &&
	       (part->flags & KUTAP_DIFF_BEYOND_NOISE ||
		llabs(part->delta_ns) > llabs(service->delta_ns) / 4);
}

static void add_part(struct kutap_diff *diff, struct kt_diff_service *service,
		     const struct kt_diff_test *test, struct kutap_diff_part figures)
{
	const struct kt_series *before = service->sides[0], *after = service->sides[1];
	struct kt_diff_part *part = calloc(1, sizeof(*part));
	bool is_alone = before == &diff->absent || after == &diff->absent;

	if (!part) {
		diff->out_of_memory = true;
		return;
	}
	service->parts[service->public.part_count++] = &part->public;
	figures.delta_ns = figures.after_ns - figures.before_ns;
	if (test) {
		figures.noise_ns = kt_diff_noise_ns(test, figures.cause);
		if (llabs(figures.delta_ns) > figures.noise_ns)
			figures.flags |= KUTAP_DIFF_BEYOND_NOISE;
		if (!before->cause_ns[figures.cause])
			figures.flags |= KUTAP_DIFF_IS_NEW;
		if (!after->cause_ns[figures.cause])
			figures.flags |= KUTAP_DIFF_IS_GONE;
	}
	part->public = figures;
	find_details(diff, service, part);
	/* The machine's details are a list of their own. */
	part->public.text = part_text(diff, &part->public,
				      service != &diff->machine && !is_alone &&
					      has_changed(&service->public, &figures));
}

static int largest_first(const void *left, const void *right)
{
	const struct kutap_diff_part *a = *(const struct kutap_diff_part *const *)left;
	const struct kutap_diff_part *b = *(const struct kutap_diff_part *const *)right;

	return KT_DESCENDING(a->delta_ns, b->delta_ns) ?: KT_ASCENDING(a->cause, b->cause);
}

static int smallest_first(const void *left, const void *right)
{
	return largest_first(right, left);
}

void kt_diff_split(struct kutap_diff *diff, struct kt_diff_service *service,
		   const struct kt_diff_test *test)
{
	__int128 passed_ns[2] = { 0 };

	for (uint32_t cause = 0; cause < KT_CAUSES; cause++) {
		int64_t ns[2];

		/* Rounding the running sums, not each part, makes the parts add up to the means. */
		for (int side = 0; side < 2; side++) {
			const struct kt_series *series = service->sides[side];

			ns[side] = -kt_series_share(series, passed_ns[side]);
			passed_ns[side] += series->cause_ns[cause];
			ns[side] += kt_series_share(series, passed_ns[side]);
		}
		if (ns[0] || ns[1])
			add_part(diff, service, test,
				 (struct kutap_diff_part){
					 .before_ns = ns[0], .after_ns = ns[1], .cause = cause });
	}
	service->public.parts = service->parts;
	if (service != &diff->machine)
		kt_sort(service->parts, service->public.part_count,
			service->public.delta_ns < 0 ? smallest_first : largest_first);
}

// SPDX-License-Identifier: MIT
#include "present/diff.h"

#include <stdio.h>
#include <string.h>

#include "base/count.h"
#include "base/util.h"
#include "present/times.h"

/* A part gets a line if it changed by this share of the largest change, or holds that of a mean. */
#define LEAST_CHANGE_SHARE 20
#define LEAST_TIME_SHARE 5

static const char *novelty(uint64_t flags)
{
	return flags & KUTAP_DIFF_IS_NEW ? " [new]" : flags & KUTAP_DIFF_IS_GONE ? " [gone]" : "";
}

static void visit_detail(const struct kutap_diff_part *part, const struct kutap_diff_detail *detail,
			 kt_diff_line_fn *on_line, void *context)
{
	on_line(&(struct kt_diff_line){ detail->text, novelty(detail->flags), detail->before_ns,
					detail->after_ns, part->cause, true },
		context);
}

static bool is_within_noise(const struct kutap_diff_service *service,
			    const struct kutap_diff_part *part)
{
	return (service->outcome == KUTAP_DIFF_SLOWER || service->outcome == KUTAP_DIFF_FASTER) &&
	       part != service->parts[0] && !(part->flags & KUTAP_DIFF_BEYOND_NOISE);
}

/* A detail that its part's text names is worth a line only to say that it is new or gone. */
static bool says_more(const struct kutap_diff_part *part, const struct kutap_diff_detail *detail)
{
	if (detail->kind == KUTAP_DIFF_DETAIL_CALL && !*novelty(detail->flags))
		return false;
	if (!strstr(part->text, detail->text))
		return llabs(detail->after_ns - detail->before_ns) > llabs(part->delta_ns) / 5;
	return *novelty(detail->flags) && !*novelty(part->flags);
}

static void visit_part(const struct kutap_diff_service *service, const struct kutap_diff_part *part,
		       bool all, kt_diff_line_fn *on_line, void *context)
{
	bool is_noise = is_within_noise(service, part);

	on_line(&(struct kt_diff_line){ part->text,
					is_noise ? " [within noise]" : novelty(part->flags),
					part->before_ns, part->after_ns, part->cause },
		context);
	for (size_t i = 0; i < part->detail_count; i++)
		if (all || (!is_noise && llabs(part->delta_ns) > llabs(service->delta_ns) / 10 &&
			    says_more(part, part->details[i])))
			visit_detail(part, part->details[i], on_line, context);
}

void kt_diff_visit_parts(const struct kutap_diff_service *service, bool all,
			 kt_diff_line_fn *on_line, void *context)
{
	struct kt_diff_line rest = { "other causes", "" };
	int64_t largest_ns = 0;

	for (size_t i = 0; i < service->part_count; i++)
		largest_ns = MAX(largest_ns, llabs(service->parts[i]->delta_ns));
	for (size_t i = 0; i < service->part_count; i++) {
		const struct kutap_diff_part *part = service->parts[i];

		if (all || llabs(part->delta_ns) > largest_ns / LEAST_CHANGE_SHARE ||
		    part->before_ns > service->before->mean_ns / LEAST_TIME_SHARE ||
		    part->after_ns > service->after->mean_ns / LEAST_TIME_SHARE) {
			visit_part(service, part, all, on_line, context);
		} else {
			rest.before_ns += part->before_ns;
			rest.after_ns += part->after_ns;
		}
	}
	if (rest.before_ns || rest.after_ns)
		on_line(&rest, context);
}

void kt_diff_visit_stacks(const struct kutap_diff_service *service, kt_diff_line_fn *on_line,
			  void *context)
{
	for (size_t i = 0; i < service->stack_count; i++) {
		const struct kutap_diff_stack *stack = service->stacks[i];
		bool runs = stack->activity == KUTAP_ACTIVITY_RUNNING;
		/* Samples can miss a function that took little time. */
		const char *remark = stack->flags & KUTAP_DIFF_IS_NEW	 ? " [not seen before]"
				     : stack->flags & KUTAP_DIFF_IS_GONE ? " [no longer seen]"
									 : "";
		char text[1024];

		snprintf(text, sizeof(text), "%s in %s", runs ? "running" : "waiting", stack->code);
		on_line(&(struct kt_diff_line){ text, remark, stack->before_ns, stack->after_ns,
						runs ? KUTAP_CAUSE_RUNNING : KUTAP_CAUSE_UNKNOWN },
			context);
	}
}

void kt_diff_visit_machine(const struct kutap_diff *diff, kt_diff_line_fn *on_line, void *context)
{
	const struct kutap_diff_part *part;

	for (size_t i = 0; (part = kutap_diff_machine_part(diff, i)); i++) {
		on_line(&(struct kt_diff_line){ part->text, "", part->before_ns, part->after_ns,
						part->cause },
			context);
		for (size_t j = 0; j < part->detail_count; j++)
			visit_detail(part, part->details[j], on_line, context);
	}
}

bool kt_diff_has_verdict(const struct kutap_diff *diff)
{
	const struct kutap_diff_service *first = kutap_diff_service(diff, 0);

	return first && first->outcome < KUTAP_DIFF_TOO_FEW;
}

char *kt_diff_window_text(const struct kutap_diff *diff, uint32_t side,
			  char text[KT_DIFF_WINDOW_BYTES])
{
	const struct kutap_diff_window *window = kutap_diff_window(diff, side);
	const char *host = kutap_trace_info(window->trace)->host;
	const char *start = WALL_CLOCK_TEXT(window->trace, window->from_ns);

	snprintf(text, KT_DIFF_WINDOW_BYTES, "%s on %s, from %.10s %.8s",
		 DURATION_TEXT(window->to_ns - window->from_ns),
		 *host && strlen(host) < 256 ? host : "an unnamed host", start,
		 start + sizeof("2025-03-01"));
	return text;
}

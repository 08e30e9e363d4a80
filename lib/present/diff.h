/* SPDX-License-Identifier: MIT */
/* The lines of a comparison, for `kutap diff` and its report. */
#ifndef KT_PRESENT_DIFF_H
#define KT_PRESENT_DIFF_H

#include <stdbool.h>

#include <kutap/diff.h>

#define KT_DIFF_WINDOW_BYTES 384

/* A service's lines that are not details add up to its means. */
struct kt_diff_line {
	const char *text;
	const char *remark; /* such as " [new]" or " [within noise]"; may be empty */
	int64_t before_ns;
	int64_t after_ns;
	uint32_t cause;
	bool is_detail; /* of the last line that is not one */
};

typedef void kt_diff_line_fn(const struct kt_diff_line *line, void *context);

/* The parts and details that matter, or else all of them. */
void kt_diff_visit_parts(const struct kutap_diff_service *service, bool all,
			 kt_diff_line_fn *on_line, void *context);
void kt_diff_visit_stacks(const struct kutap_diff_service *service, kt_diff_line_fn *on_line,
			  void *context);
void kt_diff_visit_machine(const struct kutap_diff *diff, kt_diff_line_fn *on_line, void *context);

/* Whether it differs enough to be shown in full. */
static inline bool kt_diff_stands_out(const struct kutap_diff_service *service)
{
	return service->outcome < KUTAP_DIFF_SMALL;
}

/* Whether any service has a verdict on its latency. If none has, the machine is what is left. */
bool kt_diff_has_verdict(const struct kutap_diff *diff);

/* "10.0 s on db1, from 2025-03-01 14:03:07". Returns `text`. */
char *kt_diff_window_text(const struct kutap_diff *diff, uint32_t side,
			  char text[KT_DIFF_WINDOW_BYTES]);

#endif

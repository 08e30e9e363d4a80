/* SPDX-License-Identifier: MIT */
/* The wording of a stall, for `kutap explain`, the report and the viewer. */
#ifndef KT_PRESENT_STALL_H
#define KT_PRESENT_STALL_H

#include <stdbool.h>

#include <kutap/analysis.h>

/* The lines that are not roots add up to the stall. */
struct kt_stall_line {
	const struct kutap_part *part; /* NULL for the line that sums the smallest parts */
	int64_t dur_ns;
	bool is_root; /* what the waker was doing during the last line that is not a root */
	const char *text;
	const char *remarks; /* such as "[3 times, longest 2.00 ms; inferred]"; may be empty */
	const char *note; /* may be empty */
	const char *code; /* such as "parse < handle_request"; may be empty */
};

typedef void kt_stall_line_fn(const struct kt_stall_line *line, void *context);

/* Gives the parts that matter and the path to the root cause, or else all parts. */
void kt_stall_visit_lines(const struct kutap_stall *stall, bool all_parts,
			  kt_stall_line_fn *on_line, void *context);
/* All of a line's words as one string, for a table's cell. Returns `text`. */
char *kt_stall_line_text(const struct kt_stall_line *line, char *text, size_t bytes);

/* The caller frees the strings that these return. NULL if memory ran out. */
/* When and where it began: "From 1.250113s (14:03:07.113), in process shop/4300." */
char *kt_stall_origin(const struct kutap_trace *trace, const struct kutap_stall *stall);
/* The `kutap render` command that draws it: as a request's picture, or else as a timeline. */
char *kt_stall_render_command(const struct kutap_stall *stall, const char *trace_path,
			      const char *output_name);
char *kt_stall_timeline_command(const struct kutap_stall *stall, const char *trace_path,
				const char *output_name);

/* The time at which the titles of a stall's threads are looked up. */
static inline int64_t kt_stall_middle_ns(const struct kutap_stall *stall)
{
	int64_t middle_ns = stall->start_ns + stall->dur_ns / 2;

	return middle_ns > 0 ? middle_ns : 0;
}

#endif

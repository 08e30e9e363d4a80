// SPDX-License-Identifier: MIT
#include "present/stall.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/count.h"
#include "base/shell.h"
#include "base/util.h"
#include "present/times.h"

#define SHOWN_PARTS 7
#define SHOWN_ROOTS 3
/* A part below 1/100 of the stall is only summed, and one below 1/10 has no roots listed. */
#define SHOWN_FRACTION 100
#define FOLLOWED_FRACTION 10

struct visitor {
	const struct kutap_stall *stall;
	bool all_parts;
	kt_stall_line_fn *on_line;
	void *context;
};

static void emit_part(const struct visitor *visitor, const struct kutap_part *part, bool is_root)
{
	char remarks[128];
	struct kt_stall_line line = { part,    part->dur_ns, is_root,	part->text,
				      remarks, part->note,   part->code };
	bool inferred = part->flags & KUTAP_PART_INFERRED;

	if (part->count > 1 && (part->cause != KUTAP_CAUSE_RUNNING || *part->name))
		snprintf(remarks, sizeof(remarks), "[%s times, longest %s%s]",
			 COUNT_TEXT(part->count), DURATION_TEXT(part->longest_ns),
			 inferred ? "; inferred" : "");
	else
		line.remarks = inferred ? "[inferred]" : "";
	visitor->on_line(&line, visitor->context);
}

/* A wait that nothing explains is both the last hop and a root. */
static bool is_a_root(const struct kutap_part *part, const struct kutap_part *hop)
{
	return part->roots[0]->dur_ns >= hop->dur_ns / 2 &&
	       !strcmp(part->roots[0]->text, hop->text);
}

static void emit_roots(const struct visitor *visitor, const struct kutap_part *part)
{
	size_t shown = 0;

	for (size_t i = 0; i < part->hop_count; i++)
		if (part->hops[i]->dur_ns >= part->dur_ns / 2 && !is_a_root(part, part->hops[i]))
			emit_part(visitor, part->hops[i], true);
	for (size_t i = 0; i < part->root_count; i++) {
		const struct kutap_part *root = part->roots[i];
		bool is_remainder = root->flags & KUTAP_PART_REMAINDER;

		if (!visitor->all_parts && root != visitor->stall->root_cause &&
		    (is_remainder || shown >= SHOWN_ROOTS ||
		     root->dur_ns < part->dur_ns / FOLLOWED_FRACTION))
			continue;
		shown++;
		emit_part(visitor, root, true);
	}
}

static bool leads_to_root_cause(const struct kutap_stall *stall, const struct kutap_part *part)
{
	for (size_t i = 0; i < part->root_count; i++)
		if (part->roots[i] == stall->root_cause)
			return true;
	return part == stall->root_cause;
}

/* A thread that mostly sleeps has delays that matter, though they are little of its time. */
static bool is_worth_showing(const struct kutap_stall *stall, const struct kutap_part *part)
{
	return part->dur_ns >= stall->dur_ns / SHOWN_FRACTION ||
	       (part->flags & KUTAP_PART_DELAY &&
		part->dur_ns >= stall->delay_ns / FOLLOWED_FRACTION);
}

void kt_stall_visit_lines(const struct kutap_stall *stall, bool all_parts,
			  kt_stall_line_fn *on_line, void *context)
{
	const struct visitor visitor = { stall, all_parts, on_line, context };
	char text[48];
	struct kt_stall_line rest = { .text = text, .remarks = "", .note = "", .code = "" };
	const struct kutap_part *skipped = NULL;
	size_t shown = 0;

	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];
		bool required = all_parts || leads_to_root_cause(stall, part);

		if (!required && (shown >= SHOWN_PARTS || !is_worth_showing(stall, part))) {
			skipped = part;
			rest.dur_ns += part->dur_ns;
			continue;
		}
		shown++;
		emit_part(&visitor, part, false);
		if (required || part->dur_ns >= stall->dur_ns / FOLLOWED_FRACTION)
			emit_roots(&visitor, part);
	}
	snprintf(text, sizeof(text), "%zu smaller parts", stall->part_count - shown);
	if (stall->part_count - shown > 1)
		on_line(&rest, context);
	else if (skipped)
		emit_part(&visitor, skipped, false);
}

char *kt_stall_line_text(const struct kt_stall_line *line, char *text, size_t bytes)
{
	snprintf(text, bytes, "%s%s%s%s%s%s%s%s", line->is_root ? "meanwhile, " : "", line->text,
		 *line->remarks ? " " : "", line->remarks, *line->note ? "; " : "", line->note,
		 *line->code ? "; in " : "", line->code);
	return text;
}

/* Takes what open_memstream() was given, which is only valid once the stream is closed. */
static char *close_string(FILE *out, char **text)
{
	bool failed = ferror(out);

	if (!fclose(out) && !failed)
		return *text;
	free(*text);
	return NULL;
}

char *kt_stall_origin(const struct kutap_trace *trace, const struct kutap_stall *stall)
{
	const struct kutap_thread *thread = stall->thread;
	const char *cgroup =
		thread->cgroup_id ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
	char *text = NULL;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);

	if (!out)
		return NULL;
	if (stall->request)
		fprintf(out, "%s %" PRIu64 ", from %s, at %s",
			stall->request_count > 1 ? "The worst is request" : "Request",
			stall->request->id,
			stall->request->side == KUTAP_SIDE_SERVER ? stall->request->peer
								  : stall->request->local,
			OFFSET_TEXT(stall->start_ns));
	else
		fprintf(out, "From %s", OFFSET_TEXT(stall->start_ns));
	if (kutap_trace_info(trace)->start_unix_ns)
		fprintf(out, " (%.12s)", strchr(WALL_CLOCK_TEXT(trace, stall->start_ns), 'T') + 1);
	if (stall->request && thread->tid)
		fprintf(out, ", on %s/%u", thread->name, thread->tid);
	if (thread->pid != thread->tid)
		fprintf(out, ", in process %s/%u", thread->process_name, thread->pid);
	if (cgroup && strcmp(cgroup, "/") != 0)
		fprintf(out, ", in %s", cgroup);
	fputc('.', out);
	return close_string(out, &text);
}

/* In seconds, rounded down or up to a multiple of step_ns. */
static void put_time(FILE *out, const char *before, int64_t time_ns, int64_t step_ns, bool up)
{
	int64_t steps = (MAX(time_ns, 0) + (up ? step_ns - 1 : 0)) / step_ns,
		per_s = NS_PER_S / step_ns;
	int decimals = 0;

	for (int64_t i = 1; i < per_s; i *= 10)
		decimals++;
	fprintf(out, "%s%" PRId64 ".%0*" PRId64 "s", before, steps / per_s, decimals,
		steps % per_s);
}

char *kt_stall_render_command(const struct kutap_stall *stall, const char *trace_path,
			      const char *output_name)
{
	int64_t step_ns = 1;
	char *text = NULL;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);

	if (!out)
		return NULL;
	/* No more digits than a picture can show. */
	while (step_ns < NS_PER_MS && step_ns * 2000 < stall->view_to_ns - stall->view_from_ns)
		step_ns *= 10;
	fputs("kutap render ", out);
	kt_shell_quote_path(out, trace_path);
	if (stall->view_to_ns > stall->view_from_ns) {
		put_time(out, " --from ", stall->view_from_ns, step_ns, false);
		put_time(out, " --to ", stall->view_to_ns, step_ns, true);
	}
	if (stall->shade_to_ns > stall->shade_from_ns) {
		put_time(out, " --shade ", stall->shade_from_ns, step_ns, false);
		put_time(out, ",", stall->shade_to_ns, step_ns, true);
	}
	for (size_t i = 0; i < stall->focus_count; i++)
		fprintf(out, "%s%u", i ? "," : " --focus ", stall->focus_tids[i]);
	fprintf(out, " -o %s", output_name);
	return close_string(out, &text);
}

// SPDX-License-Identifier: MIT
#include "present/stall.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>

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

/* Whether the text has the label whole, and not as the start of a longer one. */
static bool has_label(const char *text, const char *label, size_t length)
{
	for (; (text = memmem(text, strlen(text), label, length)); text++)
		if (strchr(" ,;)", text[length + (text[length] == '.')]))
			return true;
	return false;
}

/*
 * A pod's name is long, so a line leaves out one that the verdict has given. The limit that held a
 * thread up is its own container's or pod's.
 */
static const char *without_known_name(const char *text, const char *verdict, char *shorter,
				      size_t bytes)
{
	static const struct {
		const char *lead;
		size_t label_at;
		const char *instead;
	} forms[] = {
		{ " of container ", 4, " of its container" },
		{ " of pod ", 4, " of its pod" },
		{ " (container ", 2, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		const char *start = strstr(text, forms[i].lead), *end, *label;
		const char *instead = forms[i].instead;

		if (!start)
			continue;
		label = start + forms[i].label_at;
		end = start + strlen(forms[i].lead);
		end += strcspn(end, " ,)");
		if (!has_label(verdict, label, end - label))
			continue;
		/* The brackets stay if they hold more. */
		if (!*instead && *end == ',')
			instead = " (";
		if (!*forms[i].instead)
			end += strspn(end, *end == ',' ? ", " : ")");
		if ((size_t)snprintf(shorter, bytes, "%.*s%s%s", (int)(start - text), text, instead,
				     end) < bytes)
			return shorter;
	}
	return text;
}

static void emit_part(const struct visitor *visitor, const struct kutap_part *part, bool is_root)
{
	char remarks[128], shorter[512];
	struct kt_stall_line line = { part,    part->dur_ns, is_root,	part->text,
				      remarks, part->note,   part->code };
	bool inferred = part->flags & KUTAP_PART_INFERRED;

	line.text =
		without_known_name(part->text, visitor->stall->verdict, shorter, sizeof(shorter));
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

/* Whether the text names the container's pod by itself. */
static bool names_pod(const char *text, const struct kutap_cgroup_names *names)
{
	char label[1024];

	snprintf(label, sizeof(label), "pod %.*s",
		 (int)(strlen(names->name) - strlen(names->container) - 1), names->name);
	return has_label(text, label, strlen(label));
}

/*
 * Writes the thread's title, inner pid and container, as far as the verdict and `known_label` do not
 * give them. Returns whether there was any, which `lead` then precedes.
 */
static bool put_identity(FILE *out, const char *lead, const struct kutap_trace *trace,
			 const struct kutap_stall *stall, const struct kutap_thread *thread,
			 const char *known_label)
{
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(trace, thread->cgroup_id);
	const char *title = kutap_trace_thread_title(trace, thread, kt_stall_middle_ns(stall));
	uint32_t inner_pid = kutap_trace_inner_pid(trace, thread);
	bool is_known = !strcmp(names->label, known_label);
	bool is_news = *names->label && strcmp(names->label, "/") != 0 && !is_known &&
		       !has_label(stall->verdict, names->label, strlen(names->label));

	if (!title && !inner_pid && !is_news)
		return false;
	fputs(lead, out);
	if (title)
		fprintf(out, "%s\"%s\"%s",
			thread->flags & KUTAP_THREAD_KERNEL ? "next seen as " : "", title,
			inner_pid || is_news ? ", " : "");
	if (inner_pid)
		fprintf(out, "pid %u ", inner_pid);
	if (is_news && *names->pod && *names->container && names_pod(stall->verdict, names))
		fprintf(out, "in that pod's container %s", names->container);
	else if (is_news)
		fprintf(out, "in %s", names->label);
	else if (inner_pid)
		fprintf(out, "in %s",
			!*names->container ? "its pid namespace"
			: is_known	   ? "the same container"
					   : "its container");
	return true;
}

static void put_culprit(FILE *out, const struct kutap_trace *trace, const struct kutap_stall *stall)
{
	const struct kutap_thread *culprit = stall->culprit;
	char lead[128];

	if (!culprit || culprit->pid == stall->thread->pid)
		return;
	snprintf(lead, sizeof(lead), " %.80s/%u %s ", culprit->name, culprit->tid,
		 culprit->flags & KUTAP_THREAD_KERNEL ? "was" : "is");
	if (put_identity(out, lead, trace, stall, culprit,
			 kutap_trace_cgroup_names(trace, stall->thread->cgroup_id)->label))
		fputc('.', out);
}

char *kt_stall_origin(const struct kutap_trace *trace, const struct kutap_stall *stall)
{
	const struct kutap_thread *thread = stall->thread;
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
	put_identity(out, ", ", trace, stall, thread, "");
	fputc('.', out);
	put_culprit(out, trace, stall);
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

static char *render_command(const struct kutap_stall *stall, const char *trace_path,
			    const char *output_name, bool as_request)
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
	if (as_request) {
		fprintf(out, " --request %" PRIu64 " -o %s", stall->request->id, output_name);
		return close_string(out, &text);
	}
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

char *kt_stall_render_command(const struct kutap_stall *stall, const char *trace_path,
			      const char *output_name)
{
	return render_command(stall, trace_path, output_name, stall->request);
}

char *kt_stall_timeline_command(const struct kutap_stall *stall, const char *trace_path,
				const char *output_name)
{
	return render_command(stall, trace_path, output_name, false);
}

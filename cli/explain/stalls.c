/* SPDX-License-Identifier: MIT */
#include "stalls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../message.h"
#include "../stats/columns.h"
#include "base/shell.h"

#define PAGE_COLUMNS page_columns(100)
#define INDENT 3
#define DURATION_COLUMNS 9
#define SHARE_COLUMNS 6
#define PART_INDENT (INDENT + DURATION_COLUMNS + SHARE_COLUMNS + 2)
#define SHOWN_PARTS 7
#define SHOWN_ROOTS 3
/* A part of less than this fraction of what matters is left to the line that sums the rest. */
#define SHOWN_FRACTION 100
#define FOLLOWED_FRACTION 10

static void put_time(FILE *out, const char *before, int64_t time_ns, int64_t step_ns, bool up)
{
	int64_t steps = (time_ns + (up ? step_ns - 1 : 0)) / step_ns, per_s = 1000000000 / step_ns;
	int decimals = 0;

	for (int64_t i = 1; i < per_s; i *= 10)
		decimals++;
	fprintf(out, "%s%" PRId64 ".%0*" PRId64 "s", before, steps / per_s, decimals,
		steps % per_s);
}

static void put_render_command(FILE *out, const struct stall_printer *printer,
			       const struct kutap_stall *stall)
{
	int64_t step_ns = 1;

	/* No more digits than a picture can show. */
	while (step_ns < 1000000 && step_ns * 2000 < stall->view_to_ns - stall->view_from_ns)
		step_ns *= 10;
	fputs("kutap render ", out);
	kt_shell_quote_path(out, printer->path);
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
	fputs(" -o stall.png", out);
}

/* A number stays with its unit. */
static size_t word_bytes(const char *text)
{
	size_t bytes = strcspn(text, " ");
	static const char *const units[] = { " ns", " µs", " ms", " s" };

	for (size_t i = 0; bytes && strchr("0123456789", text[bytes - 1]) && i < 4; i++) {
		size_t length = strlen(units[i]);

		if (!strncmp(text + bytes, units[i], length) &&
		    strchr(" ,.;)", text[bytes + length]))
			return bytes + length + strcspn(text + bytes + length, " ");
	}
	return bytes;
}

/* Goes on from `column`, which it moves. Further lines begin at `indent`. */
static void print_words(const char *text, int *column, int indent)
{
	while (*(text += strspn(text, " "))) {
		size_t bytes = word_bytes(text);
		int columns = 0;

		for (size_t i = 0; i < bytes; i++)
			columns += (text[i] & 0xc0) != 0x80;
		if (*column > indent && *column + 1 + columns > PAGE_COLUMNS) {
			putchar('\n');
			*column = 0;
		}
		*column += printf("%*s", *column > indent ? 1 : indent - *column, "") + columns;
		fwrite(text, 1, bytes, stdout);
		text += bytes;
	}
}

static void print_paragraph(const char *text, int indent)
{
	int column = 0;

	print_words(text, &column, indent);
	if (*text)
		putchar('\n');
}

static void print_part(const struct kutap_part *part, int column, int indent)
{
	char remarks[4 * TEXT_BYTES];
	bool counted = part->count > 1 && (part->cause != KUTAP_CAUSE_RUNNING || *part->name);
	bool inferred = part->flags & KUTAP_PART_INFERRED;

	print_words(part->text, &column, indent);
	if (counted)
		snprintf(remarks, sizeof(remarks), "[%s times, longest %s%s]",
			 COUNT_TEXT(part->count), DURATION_TEXT(part->longest_ns),
			 inferred ? "; inferred" : "");
	else
		snprintf(remarks, sizeof(remarks), "%s", inferred ? "[inferred]" : "");
	if (*remarks && column + 1 + text_columns(remarks) > PAGE_COLUMNS)
		printf("\n%*s%s", indent, "", remarks);
	else if (*remarks)
		printf(" %s", remarks);
	putchar('\n');
	print_paragraph(part->note, indent);
}

static void print_roots(const struct stall_printer *printer, const struct kutap_stall *stall,
			const struct kutap_part *part)
{
	size_t shown = 0;

	for (size_t i = 0; i < part->root_count; i++) {
		const struct kutap_part *root = part->roots[i];
		bool is_remainder = root->count && root->thread->index == part->thread->index;

		if (!printer->all_parts && root != stall->root_cause &&
		    (is_remainder || shown >= SHOWN_ROOTS ||
		     root->dur_ns < part->dur_ns / FOLLOWED_FRACTION))
			continue;
		shown++;
		printf("%*s|", PART_INDENT, "");
		print_right(DURATION_TEXT(root->dur_ns), DURATION_COLUMNS);
		print_part(root, PART_INDENT + 1 + DURATION_COLUMNS,
			   PART_INDENT + DURATION_COLUMNS + 3);
	}
}

static bool leads_to_root_cause(const struct kutap_stall *stall, const struct kutap_part *part)
{
	for (size_t i = 0; i < part->root_count; i++)
		if (part->roots[i] == stall->root_cause)
			return true;
	return part == stall->root_cause;
}

static void print_amount(const struct kutap_stall *stall, int64_t dur_ns)
{
	print_right(DURATION_TEXT(dur_ns), INDENT + DURATION_COLUMNS);
	print_right(PERCENT_TEXT((double)dur_ns, (double)stall->dur_ns), SHARE_COLUMNS);
}

/* A thread that mostly sleeps has delays that matter, though they are little of its time. */
static bool is_worth_showing(const struct kutap_stall *stall, const struct kutap_part *part)
{
	return part->dur_ns >= stall->dur_ns / SHOWN_FRACTION ||
	       (part->flags & KUTAP_PART_DELAY &&
		part->dur_ns >= stall->delay_ns / FOLLOWED_FRACTION);
}

static void print_parts(const struct stall_printer *printer, const struct kutap_stall *stall)
{
	const struct kutap_part *skipped = NULL;
	size_t shown = 0, skipped_count = 0;
	int64_t skipped_ns = 0;

	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];
		bool vital = printer->all_parts || leads_to_root_cause(stall, part);

		if (!vital && (shown >= SHOWN_PARTS || !is_worth_showing(stall, part))) {
			skipped = part;
			skipped_count++;
			skipped_ns += part->dur_ns;
			continue;
		}
		shown++;
		print_amount(stall, part->dur_ns);
		print_part(part, PART_INDENT - 2, PART_INDENT);
		if (vital || part->dur_ns >= stall->dur_ns / FOLLOWED_FRACTION)
			print_roots(printer, stall, part);
	}
	if (skipped)
		print_amount(stall, skipped_ns);
	if (skipped_count > 1)
		printf("  %zu smaller parts\n", skipped_count);
	else if (skipped)
		print_part(skipped, PART_INDENT - 2, PART_INDENT);
}

static const char *cgroup_of(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	return thread->cgroup_id ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
}

void print_stall(const struct stall_printer *printer, const char *lead,
		 const struct kutap_stall *stall)
{
	const struct kutap_thread *thread = stall->thread;
	const char *cgroup = cgroup_of(printer->trace, thread);
	const char *clock = WALL_CLOCK_TEXT(printer->trace, stall->start_ns);

	printf("%s%s\n", lead, stall->title);
	printf("%*sFrom %s (%.12s)", INDENT, "", MOMENT_TEXT(stall->start_ns),
	       strchr(clock, 'T') + 1);
	if (thread->pid != thread->tid)
		printf(", in process %s/%u", thread->process_name, thread->pid);
	if (cgroup && strcmp(cgroup, "/") != 0)
		printf(", in %s", cgroup);
	puts(".");
	print_paragraph(stall->verdict, INDENT);
	print_paragraph(stall->note, INDENT);
	putchar('\n');
	print_parts(printer, stall);
	printf("\n%*s", INDENT, "");
	put_render_command(stdout, printer, stall);
	putchar('\n');
}

static void add_text(struct json *json, const char *key, const char *text)
{
	if (text && *text)
		kt_json_string(json, key, text);
}

static void add_part(struct stall_printer *printer, const char *key, const struct kutap_part *part,
		     bool is_root)
{
	struct json *json = &printer->json;

	kt_json_begin_object(json, key);
	kt_json_string(json, "cause", kutap_cause_name(part->cause));
	kt_json_int(json, "dur_ns", part->dur_ns);
	kt_json_bool(json, "inferred", part->flags & KUTAP_PART_INFERRED);
	kt_json_bool(json, "delay", part->flags & KUTAP_PART_DELAY);
	if (is_root) {
		kt_json_uint(json, "thread_tid", part->thread->tid);
		kt_json_string(json, "thread_name", part->thread->name);
	}
	if (part->culprit) {
		kt_json_uint(json, "tid", part->culprit->tid);
		kt_json_uint(json, "pid", part->culprit->pid);
		add_text(json, "cgroup", cgroup_of(printer->trace, part->culprit));
	}
	add_text(json, "name", part->name);
	add_text(json, "call", part->call_name);
	add_text(json, "wait_channel", part->wait_channel);
	if (part->cpu != KUTAP_NO_CPU)
		kt_json_uint(json, "cpu", part->cpu);
	if (part->futex)
		kt_json_hex(json, "futex", part->futex);
	if (part->count) {
		kt_json_uint(json, "count", part->count);
		kt_json_int(json, "longest_start_ns", part->longest_start_ns);
		kt_json_int(json, "longest_ns", part->longest_ns);
	}
	kt_json_string(json, "text", part->text);
	add_text(json, "note", part->note);
	if (part->waker_count) {
		kt_json_begin_array(json, "waker_tids");
		for (size_t i = 0; i < part->waker_count; i++)
			kt_json_uint(json, NULL, part->wakers[i]->tid);
		kt_json_end_array(json);
	}
	if (part->root_count) {
		kt_json_begin_array(json, "roots");
		for (size_t i = 0; i < part->root_count; i++)
			add_part(printer, NULL, part->roots[i], true);
		kt_json_end_array(json);
	}
	kt_json_end_object(json);
}

static void add_render_command(struct stall_printer *printer, const struct kutap_stall *stall)
{
	size_t capacity = 4 * strlen(printer->path) + 512;
	char *command = resize_array(NULL, capacity, 1);
	FILE *out = fmemopen(command, capacity, "w");

	if (!out)
		exit(fail("out of memory"));
	put_render_command(out, printer, stall);
	fclose(out);
	kt_json_string(&printer->json, "render", command);
	free(command);
}

void add_stall(struct stall_printer *printer, const char *key, const struct kutap_stall *stall)
{
	struct json *json = &printer->json;

	kt_json_begin_object(json, key);
	kt_json_string(json, "kind", kutap_stall_kind_name(stall->kind));
	kt_json_uint(json, "tid", stall->thread->tid);
	kt_json_uint(json, "pid", stall->thread->pid);
	kt_json_string(json, "comm", stall->thread->name);
	kt_json_string(json, "process", stall->thread->process_name);
	add_text(json, "cgroup", cgroup_of(printer->trace, stall->thread));
	kt_json_int(json, "start_ns", stall->start_ns);
	kt_json_int(json, "dur_ns", stall->dur_ns);
	kt_json_int(json, "delay_ns", stall->delay_ns);
	add_text(json, "label", stall->label);
	if (stall->kind == KUTAP_STALL_INTERVAL)
		kt_json_id(json, "id", stall->id);
	kt_json_string(json, "title", stall->title);
	kt_json_string(json, "verdict", stall->verdict);
	add_text(json, "note", stall->note);
	if (stall->root_cause)
		add_part(printer, "root_cause", stall->root_cause, true);
	kt_json_begin_array(json, "parts");
	for (size_t i = 0; i < stall->part_count; i++)
		add_part(printer, NULL, stall->parts[i], false);
	kt_json_end_array(json);
	add_render_command(printer, stall);
	kt_json_end_object(json);
}

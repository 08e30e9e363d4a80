/* SPDX-License-Identifier: MIT */
#include "stalls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../message.h"
#include "../stats/columns.h"
#include "present/stall.h"

#define PAGE_COLUMNS page_columns(100)
#define INDENT 3
#define DURATION_COLUMNS 9
#define SHARE_COLUMNS 6
#define PART_INDENT (INDENT + DURATION_COLUMNS + SHARE_COLUMNS + 2)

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

/* Word-wraps text, starting at *column, which it updates. Further lines begin at `indent`. */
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

static void print_stall_line(const struct kt_stall_line *line, void *context)
{
	const struct kutap_stall *stall = context;
	int column = PART_INDENT - 2, indent = PART_INDENT;

	if (line->is_root) {
		printf("%*s|", PART_INDENT, "");
		print_right(DURATION_TEXT(line->dur_ns), DURATION_COLUMNS);
		column = PART_INDENT + 1 + DURATION_COLUMNS;
		indent = column + 2;
	} else {
		print_right(DURATION_TEXT(line->dur_ns), INDENT + DURATION_COLUMNS);
		print_right(PERCENT_TEXT((double)line->dur_ns, (double)stall->dur_ns),
			    SHARE_COLUMNS);
	}
	print_words(line->text, &column, indent);
	if (*line->remarks && column + 1 + text_columns(line->remarks) > PAGE_COLUMNS)
		printf("\n%*s%s", indent, "", line->remarks);
	else if (*line->remarks)
		printf(" %s", line->remarks);
	putchar('\n');
	print_paragraph(line->note, indent);
}

static char *exit_if_null(char *text)
{
	if (!text)
		exit(fail("out of memory"));
	return text;
}

static char *render_command(const struct stall_printer *printer, const struct kutap_stall *stall)
{
	return exit_if_null(kt_stall_render_command(stall, printer->path, "stall.png"));
}

void print_stall(const struct stall_printer *printer, const char *lead,
		 const struct kutap_stall *stall)
{
	char *origin = exit_if_null(kt_stall_origin(printer->trace, stall));
	char *command = render_command(printer, stall);

	printf("%s%s\n%*s%s\n", lead, stall->title, INDENT, "", origin);
	print_paragraph(stall->verdict, INDENT);
	print_paragraph(stall->note, INDENT);
	putchar('\n');
	kt_stall_visit_lines(stall, printer->all_parts, print_stall_line, (void *)stall);
	printf("\n%*s%s\n", INDENT, "", command);
	free(origin);
	free(command);
}

static const char *cgroup_of(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	return thread->cgroup_id ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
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

void add_stall(struct stall_printer *printer, const char *key, const struct kutap_stall *stall)
{
	struct json *json = &printer->json;
	char *command = render_command(printer, stall);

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
	kt_json_string(json, "render", command);
	kt_json_end_object(json);
	free(command);
}

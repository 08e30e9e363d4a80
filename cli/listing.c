/* SPDX-License-Identifier: MIT */
#include "listing.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "present/container.h"
#include "progress.h"

#define MAX_ERRNO 4095

const struct input *listing_open(struct listing *listing, struct arguments *arguments)
{
	static char buffer[1 << 16];
	const struct input *input = input_open(arguments);

	listing->trace = input->trace;
	listing->as_json = arguments->as_json;
	listing->text = stdout;
	if (!isatty(STDOUT_FILENO))
		setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	else
		listing->text =
			check_allocation(open_memstream(&listing->line, &listing->line_bytes));
	return input;
}

void listing_close(struct listing *listing)
{
	if (listing->text != stdout)
		fclose(listing->text);
	free(listing->line);
}

int listing_run(struct listing *listing, struct arguments *arguments,
		struct kutap_cursor_options *options, kutap_event_fn *on_event,
		kutap_span_fn *on_span)
{
	const struct input *input = listing_open(listing, arguments);
	struct kutap_cursor *cursor = NULL;
	struct kutap_error error;
	int result;

	progress_yield_to(STDOUT_FILENO);
	options->selection = &input->selection;
	result = kutap_cursor_open(input->trace, options, &cursor, &error)
			 ?: kutap_cursor_visit(cursor, on_event, on_span, listing, &error);
	kutap_cursor_close(cursor);
	listing_close(listing);
	if (result < 0)
		return fail_with(&error);
	if (!listing->lines)
		note("%s has no such %s", input->name, on_event ? "events" : "spans");
	return STATUS_OK;
}

static void flush_padding(struct listing *listing)
{
	for (; listing->padding; listing->padding--)
		putc_unlocked(' ', listing->text);
}

static PRINTF_LIKE(2) void print_word(struct listing *listing, const char *format, ...)
{
	va_list values;

	flush_padding(listing);
	va_start(values, format);
	vfprintf(listing->text, format, values);
	va_end(values);
	listing->padding = 1;
}

void column_seconds(struct listing *listing, int64_t time_ns)
{
	print_word(listing, "%*" PRId64 ".%09" PRId64, TIME_COLUMNS - 10, time_ns / NS_PER_S,
		   time_ns % NS_PER_S);
}

void column_text(struct listing *listing, const char *text, int columns)
{
	if (*text)
		flush_padding(listing);
	for (; *text; text++) {
		putc_unlocked(*text, listing->text);
		columns -= (*text & 0xc0) != 0x80;
	}
	listing->padding += MAX(columns, 0) + 1;
}

void column_thread(struct listing *listing, uint32_t cpu, const struct kutap_thread *thread)
{
	if (cpu == KUTAP_NO_CPU)
		print_word(listing, "%4s %7u", "-", thread->tid);
	else
		print_word(listing, "%4u %7u", cpu, thread->tid);
	column_text(listing, thread->name, THREAD_COLUMNS);
}

void members_of_thread(struct listing *listing, const struct kutap_thread *thread)
{
	struct json *json = &listing->json;
	const char *cgroup = thread->cgroup_id
				     ? kutap_trace_cgroup_path(listing->trace, thread->cgroup_id)
				     : NULL;

	kt_json_uint(json, "tid", thread->tid);
	kt_json_uint(json, "pid", thread->pid);
	kt_json_string(json, "comm", thread->name);
	kt_json_string(json, "process", thread->process_name);
	kt_json_id(json, "thread_start_ns", thread->start_monotonic_ns);
	field_text(listing, "cgroup", cgroup);
	kt_json_container_members(json,
				  kutap_trace_cgroup_names(listing->trace, thread->cgroup_id));
}

void field_int(struct listing *listing, const char *key, int64_t value)
{
	if (listing->as_json)
		kt_json_int(&listing->json, key, value);
	else
		print_word(listing, "%s=%" PRId64, key, value);
}

void field_id(struct listing *listing, const char *key, uint64_t id)
{
	if (listing->as_json)
		kt_json_id(&listing->json, key, id);
	else
		print_word(listing, "%s=%" PRIu64, key, id);
}

void field_hex(struct listing *listing, const char *key, uint64_t address)
{
	if (listing->as_json)
		kt_json_hex(&listing->json, key, address);
	else
		print_word(listing, "%s=0x%" PRIx64, key, address);
}

void field_bytes(struct listing *listing, const char *key, const uint8_t *data, size_t bytes)
{
	static const char digits[] = "0123456789abcdef";
	char *text = resize_array(NULL, bytes + 1, 2);

	for (size_t i = 0; i < bytes; i++) {
		text[2 * i] = digits[data[i] >> 4];
		text[2 * i + 1] = digits[data[i] & 0xf];
	}
	text[2 * bytes] = '\0';
	field_text(listing, key, text);
	free(text);
}

/* Quoted where it could otherwise pass for further fields. */
static void print_value(struct listing *listing, const char *text)
{
	if (*text && !strpbrk(text, " =\"")) {
		fputs_unlocked(text, listing->text);
		return;
	}
	putc_unlocked('"', listing->text);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putc_unlocked('\\', listing->text);
		putc_unlocked(*text, listing->text);
	}
	putc_unlocked('"', listing->text);
}

void field_text(struct listing *listing, const char *key, const char *text)
{
	if (text && listing->as_json) {
		kt_json_string(&listing->json, key, text);
	} else if (text) {
		print_word(listing, "%s=", key);
		print_value(listing, text);
	}
}

void field_flag(struct listing *listing, const char *key, bool set)
{
	if (set && listing->as_json)
		kt_json_bool(&listing->json, key, true);
	else if (set)
		print_word(listing, "%s", key);
}

void field_thread(struct listing *listing, const char *role, const struct kutap_thread *thread)
{
	char key[48], *suffix;

	if (!thread)
		return;
	if (!listing->as_json) {
		field_text(listing, role, thread->name);
		fprintf(listing->text, "/%u", thread->tid);
		return;
	}
	suffix = stpcpy(key, role);
	stpcpy(suffix, "_tid");
	kt_json_uint(&listing->json, key, thread->tid);
	stpcpy(suffix, "_pid");
	kt_json_uint(&listing->json, key, thread->pid);
	stpcpy(suffix, "_comm");
	kt_json_string(&listing->json, key, thread->name);
	stpcpy(suffix, "_thread_start_ns");
	kt_json_id(&listing->json, key, thread->start_monotonic_ns);
}

void fields_of_call(struct listing *listing, uint32_t kind, uint32_t code, uint32_t flags)
{
	switch (kind) {
	case KUTAP_SPAN_SYSCALL:
		/* In text the name is enough. */
		if (listing->as_json)
			field_int(listing, "number", (int32_t)code);
		field_flag(listing, "compat", flags & KUTAP_FLAG_COMPAT);
		break;
	case KUTAP_SPAN_FAULT:
		if (listing->as_json)
			field_int(listing, "trap", code);
		field_flag(listing, "user", flags & KUTAP_FLAG_USER);
		field_flag(listing, "write", flags & KUTAP_FLAG_WRITE);
		field_flag(listing, "major", flags & KUTAP_FLAG_MAJOR);
		break;
	case KUTAP_SPAN_IRQ:
		field_int(listing, flags & KUTAP_FLAG_VECTOR ? "vector" : "irq", code);
		break;
	case KUTAP_SPAN_SOFTIRQ:
		if (listing->as_json)
			field_int(listing, "softirq", code);
		break;
	default:
		break;
	}
}

void fields_of_result(struct listing *listing, int64_t result, uint32_t flags)
{
	/* Programs count on the key, so JSON has it even where it means nothing. */
	if (listing->as_json || !(flags & KUTAP_FLAG_NO_RESULT))
		field_int(listing, "result", result);
	field_flag(listing, "no_result", flags & KUTAP_FLAG_NO_RESULT);
	if (result < 0 && result >= -MAX_ERRNO)
		field_text(listing, "errno", kutap_trace_errno_name(listing->trace, -result));
}

static void fold_line(struct listing *listing)
{
	if (fflush(listing->text))
		exit(fail("out of memory"));
	print_line(FOLDED_INDENT, "%.*s", (int)listing->line_bytes, listing->line);
	rewind(listing->text);
}

int listing_end_line(struct listing *listing)
{
	if (listing->as_json)
		kt_json_end_object(&listing->json);
	else if (listing->text == stdout)
		putchar_unlocked('\n');
	else
		fold_line(listing);
	listing->padding = 0;
	listing->lines++;
	return stdout_failed();
}

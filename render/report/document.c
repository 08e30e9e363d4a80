// SPDX-License-Identifier: MIT
#include "report/document.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/util.h"

static void add_text(struct kutap_report *report, const char *format, va_list arguments)
{
	struct kr_element *element;

	if (report->out_of_memory)
		return;
	element = &report->elements[report->count - 1];
	if (vasprintf(&element->texts[element->text_count], format, arguments) < 0)
		report->out_of_memory = true;
	else
		element->text_count++;
}

static struct kr_element *add_element(struct kutap_report *report, enum kr_element_kind kind,
				      const char *format, va_list arguments)
{
	if (!kt_reserve(report->elements, report->capacity, report->count + 1))
		report->out_of_memory = true;
	if (report->out_of_memory)
		return &report->spare;
	report->elements[report->count++].kind = kind;
	add_text(report, format, arguments);
	return &report->elements[report->count - 1];
}

struct kr_element *kr_add_element(struct kutap_report *report, enum kr_element_kind kind,
				  const char *format, ...)
{
	struct kr_element *element;
	va_list arguments;

	va_start(arguments, format);
	element = add_element(report, kind, format, arguments);
	va_end(arguments);
	return element;
}

void kr_add_lead(struct kutap_report *report, enum kr_tone tone, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_element(report, ELEMENT_LEAD, format, arguments)->tone = tone;
	va_end(arguments);
}

void kr_add_lead_line(struct kutap_report *report, const char *label, const char *format, ...)
{
	va_list arguments;

	kr_add_text(report, "%s", label);
	va_start(arguments, format);
	add_text(report, format, arguments);
	va_end(arguments);
}

void kr_add_text(struct kutap_report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_text(report, format, arguments);
	va_end(arguments);
}

void kr_add_table(struct kutap_report *report, const char *const *titles)
{
	kr_add_element(report, ELEMENT_TABLE_HEAD, "%s", *titles);
	while (*++titles)
		kr_add_text(report, "%s", *titles);
}

enum kr_colour_class kr_cause_class(uint32_t cause)
{
	static const uint8_t classes[][2] = {
		{ KUTAP_CAUSE_RUNNING, CLASS_USER },
		{ KUTAP_CAUSE_CPU_WAIT, CLASS_WAIT_CPU },
		{ KUTAP_CAUSE_THROTTLED, CLASS_WAIT_CPU },
		{ KUTAP_CAUSE_IRQ, CLASS_IRQ },
		{ KUTAP_CAUSE_SOFTIRQ, CLASS_SOFTIRQ },
		{ KUTAP_CAUSE_FAULT, CLASS_FAULT },
		{ KUTAP_CAUSE_RECLAIM, CLASS_WAIT_MEMORY },
		{ KUTAP_CAUSE_MEMORY, CLASS_WAIT_MEMORY },
		{ KUTAP_CAUSE_LOST, CLASS_LOST },
		{ KUTAP_CAUSE_LOCK, CLASS_WAIT_LOCK },
		{ KUTAP_CAUSE_DISK, CLASS_WAIT_DISK },
		{ KUTAP_CAUSE_NETWORK, CLASS_WAIT_NETWORK },
		{ KUTAP_CAUSE_PIPE, CLASS_WAIT_PIPE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
		if (classes[i][0] == cause)
			return classes[i][1];
	return CLASS_WAIT_OTHER;
}

void kr_set_bar(struct kr_element *row, int64_t part, int64_t whole, enum kr_colour_class cls)
{
	row->share = whole > 0 && part > 0 ? fmin((double)part / (double)whole, 1) : 0;
	row->cls = cls;
}

int kr_begin_report_picture(struct kutap_report *report, struct kutap_picture_options options,
			    struct kutap_picture **picture, struct kutap_error *error)
{
	int result;

	options.size = sizeof(options);
	options.width = KR_REPORT_PICTURE_WIDTH;
	options.scale = KR_REPORT_PICTURE_SCALE;
	options.theme = report->options.theme;
	result = kr_picture_begin(&report->trace, 1, &options, picture, error);
	if (result) {
		kutap_picture_close(*picture);
		*picture = NULL;
	}
	return result;
}

int kr_add_picture(struct kutap_report *report, struct kutap_picture *picture,
		   const char *file_name, struct kutap_error *error)
{
	int result = picture->height ? 0 : kr_picture_build(picture, error);
	struct kr_element *element;

	if (!result) {
		element = kr_add_element(report, ELEMENT_PICTURE, "%s", picture->title);
		kr_add_text(report, "%s", file_name);
		if (!report->out_of_memory) {
			element->picture = picture;
			return 0;
		}
	}
	kutap_picture_close(picture);
	return result ?: -ENOMEM;
}

uint32_t kr_tone_colour(const struct kr_palette *palette, enum kr_tone tone)
{
	if (tone == TONE_HEALTHY)
		return kr_class_colour(palette, CLASS_SYSCALL);
	return tone == TONE_TROUBLE ? palette->accent : palette->faint_text;
}

static bool is_prose(const struct kr_element *element)
{
	return element->kind == ELEMENT_PARAGRAPH || element->kind == ELEMENT_ASIDE;
}

bool kr_keeps_with_next(const struct kutap_report *report, const struct kr_element *element)
{
	const struct kr_element *next = element + 1, *end = report->elements + report->count;

	if (next == end)
		return false;
	if (element->kind <= ELEMENT_HEADING || next->kind == ELEMENT_TABLE_ROW ||
	    next->kind == ELEMENT_ASIDE || next->kind == ELEMENT_COMMAND)
		return true;
	if (!is_prose(element))
		return false;
	/* A section's introduction, and all the words between a heading and its picture. */
	if (element[-1].kind == ELEMENT_SECTION && next->kind == ELEMENT_HEADING)
		return true;
	while (next + 1 < end && is_prose(next))
		next++;
	return next->kind == ELEMENT_PICTURE;
}

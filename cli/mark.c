// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/mark.h>

#include "command.h"

static const struct command_option mark_options[] = {
	{ "id", FIRST_LONG_KEY, "NUMBER", "Tells apart intervals of one label that overlap" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap mark deploy", "An instant." },
	{ "kutap mark backup; tar cf b.tar data; kutap mark /backup", "An interval." },
	{ "kutap mark queue_length 42", "A number." },
	{ 0 },
};

static int mark_number(const char *label, const char *text)
{
	const char *digits = text + (text[0] == '-' || text[0] == '+');
	long long value;

	errno = 0;
	value = strtoll(text, NULL, 10);
	if (!*digits || digits[strspn(digits, "0123456789")] || errno)
		return misuse("'%s' is not a whole number of 64 bits; a label with spaces needs "
			      "quotes, and options come before it",
			      text);
	kutap_mark_number(label, value);
	return STATUS_OK;
}

static int run(struct arguments *arguments)
{
	const char *label;
	uint64_t id = 0;
	bool ends;

	while (next_option(arguments))
		id = option_number(arguments, 0, UINT64_MAX);
	if (!arguments->operand_count)
		return misuse("missing the label");
	if (arguments->operand_count > 2)
		return misuse("unexpected '%s'; a label with spaces needs quotes, and options come "
			      "before it",
			      arguments->operands[2]);
	ends = arguments->operands[0][0] == '/';
	label = arguments->operands[0] + ends;
	if (!*label)
		return misuse("the label is empty");
	if (strlen(label) > KUTAP_MARK_MAX_LABEL_BYTES)
		warning("only the first %d bytes of a label are recorded",
			KUTAP_MARK_MAX_LABEL_BYTES);
	if (arguments->operands[1] && (ends || id))
		return misuse("a mark with a number is no interval: leave out the '/' and --id");
	if (arguments->operands[1])
		return mark_number(label, arguments->operands[1]);
	(ends ? kutap_mark_end : kutap_mark_begin)(label, id);
	return STATUS_OK;
}

const struct command mark_command = {
	.name = "mark",
	.summary = "Put a label on the timeline of whoever is recording",
	.usage = "[OPTION]... [/]LABEL [NUMBER]",
	.description =
		"LABEL marks an instant, and a later /LABEL makes the two an interval. It needs "
		"no privilege, and does nothing when nobody records.",
	.options = mark_options,
	.examples = examples,
	/* So that a negative number is not taken for an option. */
	.runs_program = true,
	.run = run,
};

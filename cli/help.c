/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "command.h"

#define PAGE_COLUMNS 80
#define OPTION_HELP_COLUMN 28
#define SUMMARY_COLUMN 12

const struct command_option help_options[] = {
	{ "help", 'h', NULL, "Show this help" },
	{ 0 },
};

void print_wrapped(const char *text, int column, int indent)
{
	bool line_empty = true;

	if (column && column + 2 > indent) {
		putchar('\n');
		column = 0;
	}
	while (*text) {
		int word = strcspn(text, " \n");

		if (*text == '\n' ||
		    (!line_empty && column + 1 + word > page_columns(PAGE_COLUMNS))) {
			putchar('\n');
			column = 0;
			line_empty = true;
		}
		if (word) {
			column +=
				printf("%*s%.*s", line_empty ? indent - column : 1, "", word, text);
			line_empty = false;
		}
		text += word ? word : 1;
	}
	putchar('\n');
}

static void print_options(const struct command_option *option)
{
	for (; option && option->name; option++) {
		int column =
			option->key < KEY_JSON ? printf("  -%c, ", option->key) : printf("      ");

		column += printf("--%s", option->name);
		if (option->value)
			column += printf(" %s", option->value);
		print_wrapped(option->help, column, OPTION_HELP_COLUMN);
	}
}

void print_command_help(const struct command *command)
{
	printf("Usage: kutap %s %s\n\n%s.\n", command->name, command->usage, command->summary);
	if (command->description) {
		putchar('\n');
		print_wrapped(command->description, 0, 0);
	}
	puts("\nOptions:");
	print_options(command->options);
	if (command->selects)
		print_options(reading_options);
	print_options(help_options);
	if (command->selects) {
		puts("\nSelectors (lists take commas, and may be repeated):");
		print_options(selector_options);
	}
	puts("\nExamples:");
	for (const struct command_example *example = command->examples; example->line; example++) {
		printf("  %s\n", example->line);
		print_wrapped(example->purpose, 0, 6);
	}
}

void print_overview(const struct command *const *commands)
{
	puts("Usage: kutap COMMAND [OPTION]...\n\n"
	     "Show where every nanosecond of every CPU went.\n\n"
	     "Commands:");
	for (; *commands; commands++)
		print_wrapped((*commands)->summary, printf("  %s", (*commands)->name),
			      SUMMARY_COLUMN);
	puts("\nOptions:");
	print_options(help_options);
	print_options((const struct command_option[]){
		{ "version", 'V', NULL, "Show the version" },
		{ 0 },
	});
	puts("\nExamples:\n"
	     "  sudo kutap record -d 2s -o trace.kutap\n"
	     "  kutap render trace.kutap -o trace.png\n\n"
	     "'kutap COMMAND --help' describes a command. The exit status is 0 for success,\n"
	     "1 for failure and 2 for misuse.");
}

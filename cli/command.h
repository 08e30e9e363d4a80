/* SPDX-License-Identifier: MIT */
/*
 * A command is a file NAME.c that defines `const struct command NAME_command`, and that name in
 * meson.build's list. Its help is printed from the struct.
 */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <getopt.h>

#include "input.h"
#include "text.h"

/* An option's key is its letter, KEY_JSON, or a number from FIRST_LONG_KEY up. */
#define KEY_JSON 256
#define KEY_JOBS 257
#define FIRST_LONG_KEY (KEY_JOBS + 1)
#define MAX_OPTIONS 64

struct command_option {
	const char *name;
	int key;
	const char *value; /* what the help calls its value, or NULL if it takes none */
	const char *help;
};

struct command_example {
	const char *line;
	const char *purpose;
};

/* The tables end with an empty element. Texts are wrapped when printed. */
struct command {
	const char *name;
	const char *summary;
	const char *usage; /* what follows the name, as in "[OPTION]... FILE" */
	const char *description; /* or NULL */
	const struct command_option *options; /* or NULL */
	const struct command_example *examples;
	bool selects; /* takes the selectors, and --jobs */
	bool takes_ports; /* is about requests; to any other, --port names threads */
	bool runs_program; /* options end at the first operand */
	int (*run)(struct arguments *arguments); /* returns the exit status */
};

struct arguments {
	const char *value; /* of the option that next_option() just returned */
	const char *option; /* its long name */

	/* Set once next_option() has returned 0. The operands end with NULL. */
	char **operands;
	int operand_count;
	struct selectors selectors;
	bool as_json;

	struct input input; /* see input_open() */

	/* The parser's own. */
	const struct command *command;
	int argc;
	char **argv;
	struct option long_options[MAX_OPTIONS + 1];
	char short_options[2 * MAX_OPTIONS + 3];
};

void arguments_init(struct arguments *arguments, const struct command *command, int argc,
		    char **argv);

/* The next option's key, or 0 at the end. It deals with --help, --json and the shared ones. */
int next_option(struct arguments *arguments);

/* Like next_option(), these end the program on misuse. The first three read the option's value. */
int64_t option_duration_ns(const struct arguments *arguments);
uint64_t option_bytes(const struct arguments *arguments);
uint64_t option_number(const struct arguments *arguments, uint64_t min, uint64_t max);
/* The value's index in `names`, which end with NULL. */
uint32_t option_choice(const struct arguments *arguments, const char *const *names);
/* For a list with commas: KUTAP_BIT(i) for each name(i) in it. The names end at the first NULL. */
uint64_t option_choices(const struct arguments *arguments, const char *(*name)(uint32_t));
/* `what` completes "missing ...", as in "the trace file". */
const char *only_operand(const struct arguments *arguments, const char *what);
void no_operands(const struct arguments *arguments);

extern const struct command_option help_options[], reading_options[], selector_options[];

/* The output stands at `column` now; the text goes between `indent` and the right margin. */
void print_wrapped(const char *text, int column, int indent);
void print_command_help(const struct command *command);
void print_overview(const struct command *const *commands);

#endif

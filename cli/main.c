/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "command.h"

/* meson.build defines COMMANDS as COMMAND(info) COMMAND(events) and so on. */
#define COMMAND(name) extern const struct command name##_command;
COMMANDS
#undef COMMAND

#define COMMAND(name) &name##_command,
static const struct command *const commands[] = { COMMANDS NULL };

static const struct command *find_command(const char *name)
{
	struct guess guess = { .typed = name };

	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp((*command)->name, name) == 0)
			return *command;
		guess_offer(&guess, (*command)->name);
	}
	if (name[0] == '-')
		exit_misuse("the command comes before options such as '%s'", name);
	if (guess.nearest)
		exit_misuse("there is no command '%s'; did you mean '%s'?", name, guess.nearest);
	exit_misuse("there is no command '%s'", name);
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int run(int argc, char **argv)
{
	const struct command *command;
	struct arguments arguments;
	int status;

	if (argc < 2)
		return misuse("missing a command, such as 'record' or 'info'");
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		printf("kutap %s\n", KUTAP_VERSION);
		if (strcmp(kutap_version(), KUTAP_VERSION) != 0)
			printf("libkutap %s\n", kutap_version());
		return STATUS_OK;
	}
	if (asks_for_help(argv[1])) {
		if (argc > 2 && !asks_for_help(argv[2]))
			print_command_help(find_command(argv[2]));
		else
			print_overview(commands);
		return STATUS_OK;
	}

	command = find_command(argv[1]);
	message_set_command(command->name);
	arguments_init(&arguments, command, argc - 1, argv + 1);
	status = command->run(&arguments);
	input_close(&arguments.input);
	selectors_free(&arguments.selectors);
	return status;
}

int main(int argc, char **argv)
{
	return finish_stdout(run(argc, argv));
}

/* SPDX-License-Identifier: MIT */
/* Reads a command's options and operands, as its tables describe them. */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

static void add_options(struct arguments *arguments, size_t *count,
			const struct command_option *option)
{
	for (; option && option->name; option++) {
		char *letters = strchr(arguments->short_options, '\0');

		assert(*count < MAX_OPTIONS);
		arguments->long_options[(*count)++] = (struct option){
			.name = option->name,
			.has_arg = option->value ? required_argument : no_argument,
			.val = option->key,
		};
		if (option->key < KEY_JSON) {
			letters[0] = option->key;
			letters[1] = option->value ? ':' : '\0';
		}
	}
}

void arguments_init(struct arguments *arguments, const struct command *command, int argc,
		    char **argv)
{
	size_t count = 0;

	*arguments = (struct arguments){ .command = command, .argc = argc, .argv = argv };
	snprintf(arguments->short_options, sizeof(arguments->short_options),
		 "%s:", command->runs_program ? "+" : "");
	add_options(arguments, &count, command->options);
	add_options(arguments, &count, help_options);
	if (command->selects) {
		add_options(arguments, &count, reading_options);
		add_options(arguments, &count, selector_options);
	}
}

static const char *option_name(const struct arguments *arguments, int key)
{
	const struct option *option = arguments->long_options;

	while (option->name && option->val != key)
		option++;
	return option->name;
}

static _Noreturn void refuse_long_option(const struct arguments *arguments, const char *word)
{
	char typed[128];
	struct guess guess = { .typed = typed };

	snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(word + 2, "="), word + 2);
	for (const struct option *option = arguments->long_options; option->name; option++)
		guess_offer(&guess, option->name);
	if (guess.nearest)
		exit_misuse("there is no option '--%s'; did you mean '--%s'?", typed,
			    guess.nearest);
	exit_misuse("there is no option '--%s'", typed);
}

static int read_option(struct arguments *arguments)
{
	int long_index = -1;
	int key = getopt_long(arguments->argc, arguments->argv, arguments->short_options,
			      arguments->long_options, &long_index);
	const char *word = arguments->argv[optind - 1];

	if (key == ':')
		exit_misuse("--%s needs a value", option_name(arguments, optopt));
	if (key == '?' && !optopt)
		refuse_long_option(arguments, word);
	if (key == '?' && option_name(arguments, optopt))
		exit_misuse("--%s takes no value", option_name(arguments, optopt));
	if (key == '?')
		exit_misuse("there is no option '-%c'", optopt);
	if (long_index >= 0) {
		if (word == optarg)
			word = arguments->argv[optind - 2];
		/* An abbreviation in a script would break when a later release adds an option. */
		if (strcspn(word + 2, "=") != strlen(arguments->long_options[long_index].name))
			refuse_long_option(arguments, word);
	}
	return key;
}

int next_option(struct arguments *arguments)
{
	int key;

	while ((key = read_option(arguments)) != -1) {
		arguments->value = optarg;
		arguments->option = option_name(arguments, key);
		if (key == 'h') {
			print_command_help(arguments->command);
			exit(finish_stdout(STATUS_OK));
		}
		if (key == KEY_JSON)
			arguments->as_json = true;
		else if (key == KEY_JOBS)
			arguments->selectors.jobs =
				option_number(arguments, 1, KUTAP_MAX_READ_THREADS);
		else if (!selectors_take(&arguments->selectors, key, optarg))
			return key;
	}
	arguments->operands = arguments->argv + optind;
	arguments->operand_count = arguments->argc - optind;
	return 0;
}

int64_t option_duration_ns(const struct arguments *arguments)
{
	struct kutap_error error;
	int64_t duration_ns;

	if (kutap_parse_duration(arguments->value, &duration_ns, &error))
		exit_misuse("--%s: %s", arguments->option, error.message);
	return duration_ns;
}

uint64_t option_bytes(const struct arguments *arguments)
{
	struct kutap_error error;
	uint64_t bytes;

	if (kutap_parse_size(arguments->value, &bytes, &error))
		exit_misuse("--%s: %s", arguments->option, error.message);
	return bytes;
}

uint64_t option_number(const struct arguments *arguments, uint64_t min, uint64_t max)
{
	const char *text = arguments->value;
	uint64_t number;

	errno = 0;
	number = strtoull(text, NULL, 10);
	if (!*text || text[strspn(text, "0123456789")] || errno || number < min || number > max)
		exit_misuse("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			    arguments->option, min, max, text);
	return number;
}

static uint32_t find_choice(const char *option, const char *text, size_t bytes,
			    const char *const *names)
{
	char typed[128], all[LINE_BYTES] = "";
	struct guess guess = { .typed = typed };

	snprintf(typed, sizeof(typed), "%.*s", (int)bytes, text);
	for (uint32_t i = 0; names[i]; i++) {
		if (strcmp(names[i], typed) == 0)
			return i;
		guess_offer(&guess, names[i]);
		append_text(all, "%s%s", i ? ", " : "", names[i]);
	}
	if (guess.nearest)
		exit_misuse("--%s does not know '%s'; did you mean '%s'?", option, typed,
			    guess.nearest);
	exit_misuse("--%s does not know '%s'; choose from %s", option, typed, all);
}

uint32_t option_choice(const struct arguments *arguments, const char *const *names)
{
	return find_choice(arguments->option, arguments->value, strlen(arguments->value), names);
}

uint64_t option_choices(const struct arguments *arguments, const char *(*name)(uint32_t))
{
	const char *names[64 + 1] = { 0 };
	uint64_t bits = 0;

	for (uint32_t i = 0; i < 64 && name(i); i++)
		names[i] = name(i);
	for (const char *item = arguments->value;; item++) {
		size_t bytes = strcspn(item, ",");

		bits |= KUTAP_BIT(find_choice(arguments->option, item, bytes, names));
		item += bytes;
		if (!*item)
			return bits;
	}
}

const char *only_operand(const struct arguments *arguments, const char *what)
{
	if (!arguments->operand_count)
		exit_misuse("missing %s", what);
	if (arguments->operand_count > 1)
		exit_misuse("unexpected '%s' after %s", arguments->operands[1], what);
	return arguments->operands[0];
}

void no_operands(const struct arguments *arguments)
{
	if (arguments->operand_count)
		exit_misuse("unexpected '%s'", arguments->operands[0]);
}

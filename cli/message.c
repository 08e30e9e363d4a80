/* SPDX-License-Identifier: MIT */
#include "message.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "progress.h"

#define MAX_GUESS_BYTES 64

static const char *command_name;
static int stdout_errno;

void message_set_command(const char *name)
{
	command_name = name;
}

static void print_message(const char *prefix, const char *format, va_list values)
{
	char text[4096];

	vsnprintf(text, sizeof(text), format, values);
	/* File names get here unchecked, and must not send the terminal escape sequences. */
	for (char *c = text; *c; c++)
		if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f)
			*c = '?';
	progress_erase();
	/* Keeps the order where both streams go to one place. */
	fflush(stdout);
	stdout_failed();
	fprintf(stderr, "kutap: %s%s\n", prefix, text);
}

#define PRINT_MESSAGE(prefix, format)                  \
	do {                                           \
		va_list values;                        \
		va_start(values, format);              \
		print_message(prefix, format, values); \
		va_end(values);                        \
	} while (0)

void note(const char *format, ...)
{
	PRINT_MESSAGE("", format);
}

void warning(const char *format, ...)
{
	PRINT_MESSAGE("warning: ", format);
}

int fail(const char *format, ...)
{
	PRINT_MESSAGE("", format);
	return STATUS_FAILURE;
}

int fail_with(const struct kutap_error *error)
{
	return fail("%s", error->message);
}

static int point_to_help(void)
{
	if (command_name)
		fprintf(stderr, "See 'kutap %s --help'.\n", command_name);
	else
		fputs("See 'kutap --help'.\n", stderr);
	return STATUS_MISUSE;
}

int misuse(const char *format, ...)
{
	PRINT_MESSAGE("", format);
	return point_to_help();
}

void exit_misuse(const char *format, ...)
{
	PRINT_MESSAGE("", format);
	exit(point_to_help());
}

int fail_or_misuse(const struct kutap_error *error)
{
	return error->code == -EINVAL ? misuse("%s", error->message) : fail_with(error);
}

void *check_allocation(void *memory)
{
	if (!memory)
		exit(fail("out of memory"));
	return memory;
}

void *resize_array(void *array, size_t count, size_t element_bytes)
{
	return check_allocation(reallocarray(array, MAX(count, 1), element_bytes));
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
	unsigned char cost[MAX_GUESS_BYTES + 1][MAX_GUESS_BYTES + 1] = { 0 };

	for (size_t i = 0; i <= a_bytes; i++) {
		for (size_t j = 0; j <= b_bytes; j++) {
			int best;

			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_bytes][b_bytes];
}

void guess_offer(struct guess *guess, const char *name)
{
	size_t typed_bytes = strlen(guess->typed), name_bytes = strlen(name), distance;

	if (typed_bytes > MAX_GUESS_BYTES || name_bytes > MAX_GUESS_BYTES)
		return;
	if (typed_bytes > 1 && strncmp(name, guess->typed, typed_bytes) == 0)
		distance = 0;
	else
		distance = edit_distance(guess->typed, typed_bytes, name, name_bytes);
	if (distance > (typed_bytes + 2) / 3 || (guess->nearest && distance >= guess->distance))
		return;
	guess->nearest = name;
	guess->distance = distance;
}

bool stdout_failed(void)
{
	if (!stdout_errno && ferror(stdout))
		stdout_errno = errno ? errno : EIO;
	return stdout_errno;
}

int finish_stdout(int status)
{
	fflush(stdout);
	if (!stdout_failed() || stdout_errno == EPIPE)
		return status;
	fail("cannot write to standard output: %s", strerror(stdout_errno));
	return status ? status : STATUS_FAILURE;
}

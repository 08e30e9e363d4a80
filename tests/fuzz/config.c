// SPDX-License-Identifier: MIT
/* The file of `kutap record --config`. Its messages are defined here, so that a refusal returns. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The command and the targets each have a struct of that name. */
#define input command_input
#include "record/record.h"
#undef input
#include "target.h"

static const struct command_option options[] = {
	{ "trigger", 't', "RULE" },
	{ "output", 'o', "FILE" },
	{ "light", 'l' },
	{ NULL },
};

static jmp_buf refusal;

static void require_text(const char *format, va_list values)
{
	char text[256];

	REQUIRE(vsnprintf(text, sizeof(text), format, values) > 0);
}

void warning(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	require_text(format, values);
	va_end(values);
}

void exit_misuse(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	require_text(format, values);
	va_end(values);
	longjmp(refusal, 1);
}

int fail(const char *format, ...)
{
	broken_promise(__FILE__, __LINE__, format);
}

void guess_offer(struct guess *guess, const char *name)
{
	if (*name == *guess->typed)
		guess->nearest = name;
}

static void make_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"# A comment\ntrigger = request>100ms,comm='GC #1' ; another\r\nlight\n",
		"\xef\xbb\xbfoutput\xc2\xa0= \"/var/lib/a b.kutap\" // why\rlight = Off",
		"trigger=runqueue>20ms,comm=a#b\n\n\tlight = 1\n",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static void take(struct plan *plan, int key, const struct arguments *arguments)
{
	REQUIRE(*arguments->option);
	REQUIRE(key == 'l' || (*arguments->value && !strpbrk(arguments->value, "\r\n")));
}

static bool is_accepted(struct plan *plan)
{
	if (setjmp(refusal))
		return false;
	read_config(plan, options, take);
	return true;
}

static bool run(const uint8_t *data, size_t bytes, bool thorough)
{
	int fd = memfd_create("config", 0);
	char path[32];
	bool accepted;

	REQUIRE(!kt_write_all(fd, data, bytes));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	accepted = is_accepted(&(struct plan){ .config_path = path });
	close(fd);
	return accepted;
}

const struct target config_target = { "config", make_seeds, run, 3000 };

/* SPDX-License-Identifier: MIT */
#include "progress.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define FIRST_AFTER_NS (500 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)

static int64_t next_draw_ns;
static unsigned int finished_passes;
static int shown_columns;
static bool has_yielded;

/* Leaves the cursor at the start of the line. It needs no escape sequence, so any terminal will do. */
static void show(const char *text)
{
	int saved_errno = errno;

	shown_columns = fprintf(stderr, "%-*s\r", shown_columns, text) - 1;
	if (!*text || shown_columns < 0)
		shown_columns = 0;
	errno = saved_errno;
}

void progress_erase(void)
{
	if (shown_columns)
		show("");
}

static bool is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

static void update(double share, void *context)
{
	int64_t now_ns = kt_monotonic_ns();
	char pass[32] = "", text[64];

	if (share >= 1) {
		finished_passes++;
		return progress_erase();
	}
	if (has_yielded || now_ns < next_draw_ns)
		return;
	next_draw_ns = now_ns + REDRAW_NS;
	if (finished_passes)
		snprintf(pass, sizeof(pass), ", pass %u", finished_passes + 1);
	snprintf(text, sizeof(text), "kutap: reading%s: %d%%", pass, (int)(100 * share));
	if (!is_in_background())
		show(text);
}

/* The program at the other end of a pipe, such as a pager, may be drawing on the same terminal. */
static bool is_pipe(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

kutap_progress_fn *progress_begin(void)
{
	next_draw_ns = next_draw_ns ?: kt_monotonic_ns() + FIRST_AFTER_NS;
	return isatty(STDERR_FILENO) && !is_pipe(STDOUT_FILENO) ? update : NULL;
}

void progress_yield_to(int fd)
{
	has_yielded |= isatty(fd) || is_pipe(fd);
}

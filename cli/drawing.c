// SPDX-License-Identifier: MIT
#include "drawing.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "system.h"

/* For the library and those that it needs, some of which abort if they cannot start. */
#define LOADING_BYTES (48 << 20)
#define THREAD_STACK_BYTES (1 << 20)

struct drawing drawing;
const char *const theme_names[] = { "light", "dark", NULL };
const char *const picture_formats[] = { "png", "svg", "pdf", "html", NULL };

int picture_format_of_path(const char *path)
{
	const char *dot = strrchr(path, '.');

	for (int format = 0; dot && picture_formats[format]; format++)
		if (strcasecmp(dot + 1, picture_formats[format]) == 0)
			return format;
	exit_misuse(
		"cannot tell a format from the name '%s'; end it in .png, .svg, .pdf or .html, or give --format",
		path);
}

double parse_scale(const char *text)
{
	char *end;
	double scale = strtod(text, &end);

	if (*end || !(scale >= 0.25 && scale <= 8))
		exit_misuse("--scale takes a number from 0.25 to 8, not '%s'", text);
	return scale;
}

/*
 * Pango starts threads to look fonts up, and aborts if it cannot. By default each takes a large
 * stack and a 64 MiB malloc arena, which soon exhaust a limit on address space.
 */
static void keep_threads_small(void)
{
	pthread_attr_t attributes;

	mallopt(M_ARENA_MAX, 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}

int drawing_load(void)
{
	void *room = mmap(NULL, LOADING_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *library;

	if (room == MAP_FAILED)
		return fail("cannot draw: out of memory; raise the limit of 'ulimit -v'");
	munmap(room, LOADING_BYTES);
	keep_threads_small();
	library = dlopen(RENDER_LIBRARY, RTLD_NOW);
	if (!library)
		return fail(
			"cannot draw: %s; install the package %s, or copy the trace to a machine that has it",
			dlerror(), packages()->renderer);
#define FIND(name)                                                                \
	drawing.name = dlsym(library, "kutap_" #name);                            \
	if (!drawing.name)                                                        \
		return fail("cannot draw: %s; upgrade the package %s", dlerror(), \
			    packages()->renderer);
	DRAWING_FUNCTIONS(FIND)
#undef FIND
	return STATUS_OK;
}

int drawing_check_destination(const char *path)
{
	if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return misuse("standard output is a terminal; name a file, or redirect it");
	return STATUS_OK;
}

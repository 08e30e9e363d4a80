// SPDX-License-Identifier: MIT
#include "drawing.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

#define LIBRARY "libkutap-render.so.1"

int drawing_load(struct drawing *drawing)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library)
		return fail(
			"cannot draw: %s; install the package libkutap-render1, or copy the trace to a machine that has it",
			dlerror());
#define FIND(name)                                      \
	drawing->name = dlsym(library, "kutap_" #name); \
	if (!drawing->name)                             \
		return fail("cannot draw: %s; upgrade the package libkutap-render1", dlerror());
	DRAWING_FUNCTIONS(FIND)
#undef FIND
	return STATUS_OK;
}

const char *drawing_theme_name(uint32_t theme)
{
	static const char *const names[] = { "light", "dark" };

	return theme < ARRAY_SIZE(names) ? names[theme] : NULL;
}

int drawing_check_destination(const char *path)
{
	if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return misuse("standard output is a terminal; name a file, or redirect it");
	return STATUS_OK;
}

int drawing_finish(struct output *output, int result, const struct kutap_error *error)
{
	if (!result)
		return output_commit(output);
	output_discard(output);
	return fail_with(error);
}

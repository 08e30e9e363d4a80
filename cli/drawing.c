// SPDX-License-Identifier: MIT
#include "drawing.h"

#include <dlfcn.h>

#include "message.h"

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

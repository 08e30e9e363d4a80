// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "symbols/config.h"
#include "symbols/helper/program.h"

#define MAX_SYMBOL_BYTES 4096

#if KT_DEMANGLES_CXX

/* Or libiberty.h declares another basename(). */
#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

typedef int demangler_fn(const char *symbol, int options, demangle_callbackref put, void *context);

struct output {
	char *text;
	size_t length;
	jmp_buf when_full;
};

/* A short symbol can stand for gigabytes, so the demangler is abandoned once there is enough. */
static void put_text(const char *text, size_t length, void *context)
{
	struct output *output = context;
	size_t taken = MIN(length, KT_MAX_NAME_BYTES - 1 - output->length);

	memcpy(output->text + output->length, text, taken);
	output->length += taken;
	output->text[output->length] = '\0';
	if (taken < length)
		longjmp(output->when_full, 1);
}

static bool try_demangler(demangler_fn *demangler, char *plain, const char *symbol)
{
	struct output output = { plain };

	plain[0] = '\0';
	if (setjmp(output.when_full))
		return true;
	return demangler(symbol, DMGL_ANSI, put_text, &output) && plain[0];
}

static bool demangle(char *plain, const char *symbol)
{
#if KT_DEMANGLES_RUST
	/* First, because Rust's legacy symbols are valid C++ too. */
	if (try_demangler(rust_demangle_callback, plain, symbol))
		return true;
#endif
	return strncmp(symbol, "_Z", 2) == 0 &&
	       try_demangler(cplus_demangle_v3_callback, plain, symbol);
}

#else
#define demangle(plain, symbol) false
#endif

void kt_demangle(char plain[KT_MAX_NAME_BYTES], const char *symbol)
{
	char bare[MAX_SYMBOL_BYTES];

	snprintf(bare, sizeof(bare), "%s", symbol);
	bare[strcspn(bare, "@")] = '\0';
	if (!demangle(plain, bare))
		snprintf(plain, KT_MAX_NAME_BYTES, "%s", bare);
}

// SPDX-License-Identifier: MIT
#include "base/shell.h"

#include <stdbool.h>
#include <string.h>

static const char plain_in_shell[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "0123456789_-+./:,@%";

/* Bash's $'...' also keeps control characters off the terminal. */
void kt_shell_quote_path(FILE *out, const char *path)
{
	bool control = false;

	for (const char *c = path; *c; c++)
		control |= (unsigned char)*c < ' ' || *c == 0x7f;
	if (*path == '-' && path[1])
		fputs("./", out);
	if (!path[strspn(path, plain_in_shell)]) {
		fputs(path, out);
		return;
	}
	fputs(control ? "$'" : "'", out);
	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		if (control && (*c < ' ' || *c == 0x7f || *c == '\'' || *c == '\\'))
			fprintf(out, "\\x%02x", *c);
		else if (*c == '\'')
			fputs("'\\''", out);
		else
			fputc(*c, out);
	fputc('\'', out);
}

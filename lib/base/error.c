// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void kt_error_set(struct kutap_error *error, int code, int errnum, const char *format, ...)
{
	char reason[128];
	va_list args;
	size_t used;

	if (!error)
		return;
	error->code = code;
	va_start(args, format);
	vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
	if (!errnum)
		return;
	used = strlen(error->message);
	snprintf(error->message + used, sizeof(error->message) - used, ": %s",
		 strerror_r(errnum, reason, sizeof(reason)));
}

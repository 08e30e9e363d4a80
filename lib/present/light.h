/* SPDX-License-Identifier: MIT */
#ifndef KT_PRESENT_LIGHT_H
#define KT_PRESENT_LIGHT_H

#include <string.h>

#include <kutap/trace.h>

/* The trace's limitation that says what --light left undivided, or NULL. */
static inline const char *kt_light_limitation(const struct kutap_trace *trace)
{
	const char *text;

	for (size_t i = 0; (text = kutap_trace_limitation(trace, i)); i++)
		if (strstr(text, "--light"))
			return text;
	return NULL;
}

#endif

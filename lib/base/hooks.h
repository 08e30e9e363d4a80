/* SPDX-License-Identifier: MIT */
/* What a trace's list of hooks says of its contents. */
#ifndef KT_HOOKS_H
#define KT_HOOKS_H

#include <stdbool.h>
#include <string.h>

#include <kutap/cursor.h>

/* Takes a list such as kutap_info's `hooks`. */
static inline bool kt_hook_is_listed(const char *list, const char *hook)
{
	for (; *list; list += strcspn(list, ","), list += *list == ',')
		if (strcspn(list, ",") == strlen(hook) && !strncmp(list, hook, strlen(hook)))
			return true;
	return false;
}

/* A file that lists no hooks does not say what it lacks. */
static inline bool kt_lacks_hook(const struct kutap_info *info, const char *hook)
{
	return *info->hooks && !kt_hook_is_listed(info->hooks, hook);
}

/* Whether its USER spans have KUTAP_FLAG_UNDIVIDED. */
static inline bool kt_is_undivided(const struct kutap_info *info)
{
	return kt_lacks_hook(info, "syscall");
}

/* In every output, such a span has this kind in place of "user". */
#define KT_UNDIVIDED "undivided"

static inline const char *kt_kind_name(const struct kutap_span *span)
{
	return span->flags & KUTAP_FLAG_UNDIVIDED ? KT_UNDIVIDED : kutap_span_kind_name(span->kind);
}

#endif

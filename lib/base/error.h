/* SPDX-License-Identifier: MIT */
#ifndef KT_ERROR_H
#define KT_ERROR_H

#include <errno.h>

#include <kutap/base.h>

/* With a nonzero errnum, adds the system's words for it. */
__attribute__((format(printf, 4, 5))) void kt_error_set(struct kutap_error *error, int code,
							int errnum, const char *format, ...);

/* These evaluate to the negative errno. They are macros so that analysers can see that. */
#define kt_fail(error, code, ...) (kt_error_set(error, code, 0, __VA_ARGS__), (code))
#define kt_no_memory(error) kt_fail(error, -ENOMEM, "out of memory")
#define kt_too_new(error, what)                                                              \
	kt_fail(error, -EOPNOTSUPP, "kutap %s does not know that %s: upgrade its libraries", \
		KUTAP_VERSION, what)
#define kt_fail_errno(error, ...)                                    \
	({                                                           \
		int errnum_ = errno > 0 ? errno : EIO;               \
		kt_error_set(error, -errnum_, errnum_, __VA_ARGS__); \
		errnum_ > 0 ? -errnum_ : -EIO;                       \
	})

/* Returns the code of a failure that was kept for later, or 0, and passes on its message. */
static inline int kt_error_copy(struct kutap_error *error, const struct kutap_error *failure)
{
	if (failure->code && error)
		*error = *failure;
	return failure->code;
}

#endif

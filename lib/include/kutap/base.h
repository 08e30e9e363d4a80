/* SPDX-License-Identifier: MIT */
/*
 * What every part of libkutap shares.
 *
 * Calls that can fail return a negative errno, and describe the failure in an optional
 * struct kutap_error. The library never prints, exits, installs a signal handler or keeps global
 * state. An object is for one thread at a time, except an open trace (see trace.h); different
 * objects may be used in parallel. Every close function accepts NULL.
 *
 * A struct whose first member is `size` may grow. Zero it, set size to its sizeof, and fill in
 * what you need: zero means the default, and so does a NULL pointer for the whole struct.
 * -EOPNOTSUPP says that a member, flag or value is of a later release than the library.
 * Other structs grow only at their end, and enums gain values: ignore those you do not know.
 * Members named `reserved` will be renamed as they find a use, so do not name them.
 */
#ifndef KUTAP_BASE_H
#define KUTAP_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define KUTAP_API extern "C" __attribute__((visibility("default")))
#else
#define KUTAP_API __attribute__((visibility("default")))
#endif

/* The caller's storage, so that reporting a failed allocation needs none. It never grows. */
struct kutap_error {
	int code; /* the negative errno that the call returned */
	char message[508]; /* the cause, and the fix where there is one */
};

/* The library's release, such as "1.0.0". */
KUTAP_API const char *kutap_version(void);

/* Reads "1.5s", "250ms", "80us", "80µs", "20ns", "2m" or "1h". A bare number is in seconds. */
KUTAP_API int kutap_parse_duration(const char *text, int64_t *duration_ns,
				   struct kutap_error *error);

/* Reads "4096", "64k", "64M", "64MB", "64MiB" or "1.5G". Every unit is a power of 1024. */
KUTAP_API int kutap_parse_size(const char *text, uint64_t *bytes, struct kutap_error *error);

/* Room for any result of kutap_format_duration(). */
#define KUTAP_DURATION_TEXT_BYTES 32

/* Writes three significant digits and a unit, as in "1.25 ms", and returns text. */
KUTAP_API char *kutap_format_duration(int64_t duration_ns, char text[KUTAP_DURATION_TEXT_BYTES]);

#endif

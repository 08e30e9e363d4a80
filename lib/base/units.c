// SPDX-License-Identifier: MIT
/* Durations and sizes as people type them, whatever the locale. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"

#define MAX_DIGITS 19

struct unit {
	const char *spellings; /* each followed by a space */
	uint64_t scale;
};

static const struct unit time_units[] = {
	{ " s sec secs second seconds ", NS_PER_S },
	{ "ms msec ", NS_PER_MS },
	{ "us usec µs μs ", NS_PER_US },
	{ "ns nsec ", 1 },
	{ "m min mins minute minutes ", 60 * NS_PER_S },
	{ "h hr hour hours ", 3600 * NS_PER_S },
	{ "d day days ", 86400 * NS_PER_S },
	{ NULL },
};

static const struct unit size_units[] = {
	{ " b byte bytes ", 1 },
	{ "k kb kib ", UINT64_C(1) << 10 },
	{ "m mb mib ", UINT64_C(1) << 20 },
	{ "g gb gib ", UINT64_C(1) << 30 },
	{ "t tb tib ", UINT64_C(1) << 40 },
	{ NULL },
};

static uint64_t unit_scale(const struct unit *units, const char *text)
{
	size_t length = strlen(text);

	while (length && isspace((uint8_t)text[length - 1]))
		length--;
	for (; units->spellings; units++)
		for (const char *word = units->spellings; *word; word = strchr(word, ' ') + 1)
			if (strcspn(word, " ") == length && !strncasecmp(word, text, length))
				return units->scale;
	return 0;
}

static int parse_quantity(const char *text, const struct unit *units, int64_t *result)
{
	unsigned __int128 value = 0;
	uint64_t divisor = 1, scale;
	bool in_fraction = false;
	int digits = 0;

	text += strspn(text, " \t");
	for (;; text++) {
		if (*text == '.' && !in_fraction) {
			in_fraction = true;
			continue;
		}
		if (!isdigit((uint8_t)*text))
			break;
		if (++digits > MAX_DIGITS) {
			if (!in_fraction)
				return -ERANGE;
			continue;
		}
		value = value * 10 + (*text - '0');
		divisor *= in_fraction ? 10 : 1;
	}
	scale = unit_scale(units, text + strspn(text, " \t"));
	if (!digits || !scale)
		return -EINVAL;
	value = (value * scale + divisor / 2) / divisor;
	if (value > INT64_MAX / 2)
		return -ERANGE;
	*result = value;
	return 0;
}

int kutap_parse_duration(const char *text, int64_t *duration_ns, struct kutap_error *error)
{
	int err = parse_quantity(text, time_units, duration_ns);

	if (err == -ERANGE)
		return kt_fail(error, err, "'%s' is too long a time", text);
	if (err)
		return kt_fail(error, err,
			       "'%s' is not a duration: write it like 1.5s, 250ms or 80us", text);
	return 0;
}

int kutap_parse_size(const char *text, uint64_t *bytes, struct kutap_error *error)
{
	int64_t value;
	int err = parse_quantity(text, size_units, &value);

	if (err == -ERANGE)
		return kt_fail(error, err, "'%s' is too large a size", text);
	if (err)
		return kt_fail(error, err, "'%s' is not a size: write it like 512k, 64M or 1.5GiB",
			       text);
	*bytes = value;
	return 0;
}

char *kutap_format_duration(int64_t duration_ns, char text[KUTAP_DURATION_TEXT_BYTES])
{
	static const char *const units[] = { "ns", "µs", "ms", "s" };
	uint64_t value = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
	const char *sign = duration_ns < 0 ? "-" : "";
	uint64_t step = 1, whole = 1, digits;
	int power = 0, unit, decimals = 0;

	/* Round to three digits first, so that 999.6 us becomes 1.00 ms. */
	while ((value + step / 2) / step >= 1000 && step < NS_PER_S) {
		step *= 10;
		power++;
	}
	digits = (value + step / 2) / step;
	unit = (power + 2) / 3;
	for (; power < unit * 3; power++, decimals++)
		whole *= 10;
	if (decimals)
		snprintf(text, KUTAP_DURATION_TEXT_BYTES, "%s%" PRIu64 ".%0*" PRIu64 " %s", sign,
			 digits / whole, decimals, digits % whole, units[unit]);
	else
		snprintf(text, KUTAP_DURATION_TEXT_BYTES, "%s%" PRIu64 " %s", sign, digits,
			 units[unit]);
	return text;
}

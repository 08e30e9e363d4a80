// SPDX-License-Identifier: MIT
#include "base/date.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

/* Nanoseconds since 1970 overflow in 2262, and callers add to them. */
#define LAST_YEAR 2200

/* Each take_ function moves *text past what it reads. */
static bool take_text(const char **text, const char *expected)
{
	if (strncmp(*text, expected, strlen(expected)) != 0)
		return false;
	*text += strlen(expected);
	return true;
}

static bool take_number(const char **text, int max_digits, int max, int *number)
{
	int digits = 0;

	for (*number = 0; digits < max_digits && isdigit((uint8_t) * *text); digits++)
		*number = *number * 10 + *(*text)++ - '0';
	return digits && *number <= max;
}

static bool take_day(const char **text, int64_t *unix_ns)
{
	int year, month, day;
	struct tm fields;

	if (!take_number(text, 4, LAST_YEAR, &year) || year < 1969 || !take_text(text, "-") ||
	    !take_number(text, 2, 12, &month) || !take_text(text, "-") ||
	    !take_number(text, 2, 31, &day))
		return false;
	fields = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	*unix_ns = timegm(&fields) * NS_PER_S;
	/* timegm() moves a day that does not exist into another month. */
	return fields.tm_mon == month - 1 && (take_text(text, "T") || take_text(text, " "));
}

static bool take_time(const char **text, int64_t *ns)
{
	int hours, minutes, seconds;

	if (!take_number(text, 2, 23, &hours) || !take_text(text, ":") ||
	    !take_number(text, 2, 59, &minutes))
		return false;
	*ns = (hours * 60 + minutes) * NS_PER_S * 60;
	if (!take_text(text, ":"))
		return true;
	if (!take_number(text, 2, 60, &seconds))
		return false;
	*ns += seconds * NS_PER_S;
	if (take_text(text, "."))
		for (int64_t unit_ns = NS_PER_S / 10; isdigit((uint8_t) * *text); unit_ns /= 10)
			*ns += (*(*text)++ - '0') * unit_ns;
	return true;
}

static bool take_zone(const char **text, int32_t *offset_s)
{
	int sign, hours, minutes = 0;

	take_text(text, " ");
	if (take_text(text, "Z") || take_text(text, "UTC")) {
		*offset_s = 0;
		return true;
	}
	sign = take_text(text, "+") ? 1 : take_text(text, "-") ? -1 : 0;
	if (!sign || !take_number(text, 2, 23, &hours))
		return false;
	if ((take_text(text, ":") || **text) && !take_number(text, 2, 59, &minutes))
		return false;
	*offset_s = sign * (hours * 60 + minutes) * 60;
	return true;
}

bool kt_date_parse(const char *text, int32_t utc_offset_s, struct kt_date *date)
{
	int64_t day_ns = 0, time_ns;

	date->has_day = text[strspn(text, "0123456789")] == '-';
	if ((date->has_day && !take_day(&text, &day_ns)) || !take_time(&text, &time_ns) ||
	    (*text && !take_zone(&text, &utc_offset_s)))
		return false;
	date->unix_ns = day_ns + time_ns - utc_offset_s * NS_PER_S;
	return !*text;
}

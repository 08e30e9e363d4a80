// SPDX-License-Identifier: MIT
#include "base/errno_names.h"

#include <string.h>

#define FIRST_INTERNAL 512

/* The kernel's own. A tracer sees some before a call is restarted, and others leak from drivers. */
static const char *const internal[KT_LAST_ERRNO + 1 - FIRST_INTERNAL] = {
	"ERESTARTSYS",
	"ERESTARTNOINTR",
	"ERESTARTNOHAND",
	"ENOIOCTLCMD",
	"ERESTART_RESTARTBLOCK",
	"EPROBE_DEFER",
	"EOPENSTALE",
	"ENOPARAM",
	[521 - FIRST_INTERNAL] = "EBADHANDLE",
	"ENOTSYNC",
	"EBADCOOKIE",
	"ENOTSUPP",
	"ETOOSMALL",
	"ESERVERFAULT",
	"EBADTYPE",
	"EJUKEBOX",
	"EIOCBQUEUED",
	"ERECALLCONFLICT",
	"ENOGRACE",
};

const char *kt_errno_name(int number)
{
	if (number >= FIRST_INTERNAL && number <= KT_LAST_ERRNO)
		return internal[number - FIRST_INTERNAL];
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 32
	return strerrorname_np(number);
#else
	return NULL;
#endif
}

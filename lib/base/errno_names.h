/* SPDX-License-Identifier: MIT */
/* Linux numbers its errors alike on all the architectures that kutap and KUtrace run on. */
#ifndef KT_ERRNO_NAMES_H
#define KT_ERRNO_NAMES_H

#define KT_LAST_ERRNO 531

/* Such as "ENOENT" for 2, or NULL. */
const char *kt_errno_name(int number);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef KT_TITLE_H
#define KT_TITLE_H

#include "format/process_record.h"

/*
 * Takes the first string of /proc/PID/cmdline, and keeps what is safely a title, and says more than
 * the process's name. Otherwise the result is empty.
 */
void kt_process_title(const char *first_argument, const char *name, char title[KT_TITLE_BYTES]);

#endif

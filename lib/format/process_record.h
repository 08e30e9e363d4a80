/* SPDX-License-Identifier: MIT */
/*
 * KT_NAME_PROCESS: what /proc said of a process. The id is its pid, the scope counts that pid's
 * records from 0, and the text is "START_NS FROM_NS INNER_PID TITLE".
 */
#ifndef KT_PROCESS_RECORD_H
#define KT_PROCESS_RECORD_H

#include <stdint.h>

#define KT_MAX_PROCESS_RECORDS 1024
#define KT_TITLE_BYTES 64

/* Times are on CLOCK_MONOTONIC. */
struct kt_process_record {
	int64_t start_ns; /* of the process, to within a clock tick */
	int64_t from_ns; /* the title holds from then until that of a later record */
	uint32_t inner_pid; /* or 0 */
	const char *title; /* or empty */
};

#endif

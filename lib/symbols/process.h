/* SPDX-License-Identifier: MIT */
/* Starts and stops the kutap-symbols program. */
#ifndef KT_SYMBOLS_PROCESS_H
#define KT_SYMBOLS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Starts zeroed. */
struct kt_helper_process {
	pid_t pid; /* or 0 */
	pid_t unreaped; /* an earlier one that had not ended yet, or 0 */
	int control_fd;
	int work_fd;
};

/* It sees our environment only if asked. Returns 0 or a negative errno. */
int kt_helper_start(struct kt_helper_process *helper, bool with_environment);
/* With `waits`, gives it a moment to end, so that it can be reaped. */
void kt_helper_stop(struct kt_helper_process *helper, bool waits);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The hidden file, beside the snapshots, that lists those which kutap wrote. No other is ever
 * removed. It is locked while open, so recorders may share it. Calls return a negative errno.
 */
#ifndef CLI_RECORD_LEDGER_H
#define CLI_RECORD_LEDGER_H

#include <stdio.h>
#include <sys/types.h>

#include "retention.h"

struct ledger {
	FILE *file;
	uint64_t last_number; /* that was ever used */
	struct kept_snapshot *list;
	size_t count;
};

/* -EPERM: what is there is not a ledger that only `owner` can have written. Close it either way. */
int ledger_open(struct ledger *ledger, int folder_fd, const char *name, uid_t owner, bool create);
struct kept_snapshot *ledger_add(struct ledger *ledger, struct kept_snapshot snapshot);
int ledger_save(struct ledger *ledger);
void ledger_close(struct ledger *ledger);

#endif

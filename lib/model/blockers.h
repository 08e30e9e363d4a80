/* SPDX-License-Identifier: MIT */
/* Who is responsible for a device's load: for what was ahead of a request, and for writeback. */
#ifndef KT_BLOCKERS_H
#define KT_BLOCKERS_H

#include <kutap/trace.h>

struct kt_share {
	const struct kutap_thread *thread; /* NULL for nobody's */
	int64_t amount;
};

/*
 * The process that has over half of the total, and its amount. Failing that, the same for all
 * processes of one name, with the thread of their largest share.
 */
struct kt_share kt_majority(const struct kt_share *shares, size_t count);

#define KT_DIRTIERS 8

/* The processes with most dirty pages on a device that have yet to be written. Zero is empty. */
struct kt_dirtiers {
	struct kt_share shares[KT_DIRTIERS]; /* in sectors; the first has all the others' */
	int64_t dirtied_ns[KT_DIRTIERS];
};

void kt_dirtiers_add(struct kt_dirtiers *dirtiers, const struct kutap_thread *thread,
		     int64_t sectors, int64_t time_ns);
/* With a NULL thread, or one that is not among them, it takes from nobody. */
void kt_dirtiers_write(struct kt_dirtiers *dirtiers, const struct kutap_thread *thread,
		       int64_t sectors);
const struct kutap_thread *kt_dirtiers_majority(struct kt_dirtiers *dirtiers, int64_t time_ns);

#endif

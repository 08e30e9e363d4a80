/* SPDX-License-Identifier: MIT */
/*
 * Follows block I/O from its submitter through the queue to the device, to tell which device a
 * sleep waited for, how long its I/O lay in the queue, and whose was ahead.
 */
#ifndef KT_DISKS_H
#define KT_DISKS_H

#include "model/cursor.h"

struct kt_disks;

struct kt_disk_wait {
	uint32_t device;
	int64_t queued_ns;
	const struct kutap_thread *blocker; /* or NULL */
};

/* NULL when memory runs out. Later failures go to the cursor. */
struct kt_disks *kt_disks_new(struct kutap_cursor *cursor);
void kt_disks_free(struct kt_disks *disks);

/* Takes the BLOCK_* and DIRTY events. */
void kt_disks_take_event(struct kt_disks *disks, const struct kt_cpu *cpu,
			 const struct kutap_event *event);
void kt_disks_begin_sleep(struct kt_disks *disks, const struct kutap_thread *thread,
			  int64_t time_ns);

/*
 * For a sleep that ends now. The first says whether it was for block I/O, and the second whether
 * for a journal's commit; if so they fill in what they know. The device may be 0.
 */
bool kt_disks_explain_io(struct kt_disks *disks, const struct kutap_span *span, bool collects_aio,
			 struct kt_disk_wait *wait);
bool kt_disks_explain_commit(struct kt_disks *disks, const struct kutap_span *span,
			     struct kt_disk_wait *wait);

/* A thread of the process that has lately dirtied most of a device's pages, or NULL. */
const struct kutap_thread *kt_disks_dirtier(struct kt_disks *disks, uint32_t device,
					    int64_t time_ns);

#endif

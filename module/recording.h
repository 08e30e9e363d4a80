/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A recording belongs to an open file, which outlives every mapping of it.
 *
 * Its lock orders the ioctls. Attaching takes the CPU hotplug lock inside it, so the hotplug
 * callbacks must not take it: `running` changes only under cpus_read_lock() instead. mmap() and
 * poll() take no lock, and see a recording only once it is `configured`.
 */
#ifndef KUTAP_RECORDING_H
#define KUTAP_RECORDING_H

#include <linux/irq_work.h>
#include <linux/mutex.h>
#include <linux/siphash.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "hooks.h"
#include "hooks/blocked.h"
#include "stacks.h"
#include "triggers.h"
#include "writer.h"

#define KUTAP_FEATURES                                                           \
	(KUTAP_FEATURE_OVERWRITE | KUTAP_TRIGGER_FEATURES | KUTAP_FEATURE_HOLD | \
	 KUTAP_CGROUP_FEATURES |                                                 \
	 (__is_defined(KUTAP_HAVE_PID_IDR)                                       \
		  ? KUTAP_FEATURE_THREAD_STATES | KUTAP_FEATURE_THREAD_RESOURCES \
		  : 0))

struct kutap_recording {
	struct mutex lock;
	bool configured;
	bool has_started;
	bool running;
	bool cpu_lacked_ring;
	bool thread_lacked_slot; /* since the last start */
	bool hides_kernel_addresses;

	struct kutap_ioc_configure config;
	u64 hooks; /* wanted and usable */
	struct kutap_attachments attached;
	struct kutap_triggers triggers;
	struct kutap_throttle *throttle;

	struct kutap_writer __percpu *writers;
	struct kutap_area *rings; /* by CPU id; empty until that CPU is first online */
	struct kutap_area status;
	struct kutap_area thread_area;
	struct kutap_threads threads;
	struct kutap_stacks stacks;

	wait_queue_head_t readers;
	struct irq_work wake_work;
	struct work_struct thread_wake_work;
	struct hlist_node hotplug_node;
	struct work_struct hotplug_work;

	siphash_key_t lock_key;
	struct kutap_lock_waiter lock_waiters[1 << KUTAP_LOCK_WAITER_BITS];
};

int kutap_recordings_init(void);
void kutap_recordings_exit(void);
u32 kutap_recordings_count(void);

struct kutap_recording *kutap_recording_create(void);
void kutap_recording_destroy(struct kutap_recording *recording);

/* These need the lock, and all but the first a configured recording. */
int kutap_recording_configure(struct kutap_recording *recording,
			      struct kutap_ioc_configure *config);
int kutap_recording_start(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample);
int kutap_recording_stop(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample);
void kutap_recording_now(struct kutap_recording *recording, struct kutap_ioc_clock_sample *sample);

static inline u64 kutap_recording_ticks(const struct kutap_recording *recording)
{
	return kutap_clock_ticks(recording->config.clock, recording->config.clock_shift);
}

static inline bool kutap_has_v1_ids(const struct kutap_recording *recording)
{
	return recording->config.features & KUTAP_FEATURE_CGROUP_V1;
}

static inline void *kutap_recording_probe_data(const struct kutap_recording *recording)
{
	return kutap_probe_data(recording->writers);
}

/* Deferred, since probes run under the scheduler's locks. */
static inline void kutap_wake_reader(struct kutap_recording *recording)
{
	irq_work_queue(&recording->wake_work);
}

#endif

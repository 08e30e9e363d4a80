/* SPDX-License-Identifier: MIT */
/*
 * Turns one CPU's events into blocks like the module's. It is the decoder's inverse: it takes the
 * struct kutap_event that the decoder gives, internal types included (format/events.h).
 *
 * It ignores time_ns and cpu, and reads `thread` only in a STATE, EXEC or first event. Names
 * matter only for device interrupts, resources and what applications mark; the others come from
 * the file's names.
 */
#ifndef KT_ENCODER_H
#define KT_ENCODER_H

#include <stdbool.h>

#include "format/events.h"

struct kt_encoder;

/* Gives the block to fill next, with its sequence set, or NULL if there is no room for now. */
typedef struct kutap_block *kt_next_block_fn(struct kt_encoder *encoder, void *context);

struct kt_encoder {
	kt_next_block_fn *next_block;
	void *context;
	struct kutap_block *block;
	uint32_t cpu;
	uint32_t words; /* written to the block, committed or not */
	uint32_t merge_words; /* equals words while the last word is an open call */
	uint64_t last_ticks;

	struct kutap_frames frames;
	uint32_t tid;
	struct kutap_thread_payload thread;
	char irq_name[KUTAP_IRQ_NAME_BYTES];
	bool unsure;
	bool in_scheduler;
	bool described; /* a STATE holds: false at first, and after a GAP or STOP */
	bool refused; /* next_block gave no room, and nothing has been written since */

	uint64_t thread_slots[KUTAP_THREAD_CACHE_SLOTS];
	uint64_t irq_slots[KUTAP_IRQ_CACHE_SLOTS];
	uint64_t resource_slots[KUTAP_RESOURCE_SLOTS];
	uint64_t lost[KUTAP_CLASSES]; /* dropped with no block free, and not yet reported */
};

struct kutap_thread_payload kt_thread_payload(const struct kutap_thread *thread);

void kt_encoder_init(struct kt_encoder *encoder, uint32_t cpu, kt_next_block_fn *next_block,
		     void *context);

/*
 * Ticks must not decrease. Returns -EINVAL for an event that blocks cannot hold, and -ENOBUFS if
 * there was no block, in which case the event is counted as lost.
 */
int kt_encoder_put(struct kt_encoder *encoder, uint64_t ticks, const struct kutap_event *event);

/* The usual system call's entry or exit, at less cost. If false, it is for kt_encoder_put(). */
bool kt_encoder_try_syscall(struct kt_encoder *encoder, uint64_t ticks, bool enters, uint32_t slot,
			    int64_t value);

#endif

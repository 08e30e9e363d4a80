/* SPDX-License-Identifier: MIT */
/*
 * Turns raw stacks into the stacks of one file. Their user parts go to the symbolizer, and are
 * written when its answers are collected. What cannot be unwound or written is counted. It uses
 * nothing of the recorder that can change, so it may run in another thread.
 */
#ifndef KT_UNWINDER_H
#define KT_UNWINDER_H

#include "base/helper_name.h"
#include "record/stacks/locations.h"
#include "record/symbols/tracker.h"
#include "uapi/kutap_stacks.h"

struct kt_unwinder;
/* The frames of a full record, which its repeats share. */
struct kt_unwinding;

struct kt_unwinder_setup {
	struct kt_source *source;
	struct kt_tracker *tracker; /* NULL if user parts are left out */
	struct kt_tick_scale scale;
	uint64_t sample_ticks;
	uint64_t memory_bytes; /* for the symbolizer; 0 for its default */
	uint32_t ignored_pid;
	kt_room_fn *has_room; /* or NULL */
	void *context;
};

struct kt_unwinder_counts {
	uint64_t dropped;
	uint64_t dropped_wait_ticks;
	uint64_t not_unwound;
	int failure; /* the symbolizer's */
};

int kt_unwinder_open(const struct kt_unwinder_setup *setup, struct kt_writer *file,
		     struct kt_unwinder **unwinder, struct kutap_error *error);
/* Takes NULL. Put every unwinding first. */
void kt_unwinder_close(struct kt_unwinder *unwinder);
void kt_unwinder_set_scale(struct kt_unwinder *unwinder, struct kt_tick_scale scale);

/* The record at that word, or NULL at the end or if it is malformed. */
const struct kutap_raw_stack *kt_raw_stack_at(const uint64_t *words, size_t count, size_t index);

/* Whether it is a stack of the recorder or its helper. */
bool kt_unwinder_ignores(const struct kt_unwinder *unwinder, const struct kutap_raw_stack *record);
/* A waker's record lacks the woken thread's names, which that thread's own records have. */
void kt_unwinder_note_thread(struct kt_unwinder *unwinder, const struct kutap_raw_stack *record);
/* Keeps no pointer to the record. NULL for want of memory or room, which the others take. */
struct kt_unwinding *kt_unwinding_begin(struct kt_unwinder *unwinder,
					const struct kutap_raw_stack *record, bool unwinds);
/* Writes a record, full or not, with those frames. */
void kt_unwinder_add(struct kt_unwinder *unwinder, struct kt_unwinding *unwinding,
		     const struct kutap_raw_stack *record, uint32_t cpu);
void kt_unwinding_put(struct kt_unwinding *unwinding);

/* Readable when there are answers. */
int kt_unwinder_fd(const struct kt_unwinder *unwinder);
/* Returns how many requests are pending. */
size_t kt_unwinder_collect(struct kt_unwinder *unwinder);
/* Collects until at most `pending` are left. False if the deadline came. */
bool kt_unwinder_wait(struct kt_unwinder *unwinder, size_t pending, int64_t deadline_ns);
/* Closes all files, or those that no stack has needed since the last call. */
void kt_unwinder_sweep(struct kt_unwinder *unwinder, bool all);
/* Waits for all frames and names, those of JIT code too. False if the deadline came. */
bool kt_unwinder_complete(struct kt_unwinder *unwinder, int64_t deadline_ns);
/* Writes what is still pending without its user part or name. */
void kt_unwinder_cancel(struct kt_unwinder *unwinder);

int kt_unwinder_flush(struct kt_unwinder *unwinder, struct kutap_error *error);
size_t kt_unwinder_pending_bytes(const struct kt_unwinder *unwinder);
struct kt_unwinder_counts kt_unwinder_counts(const struct kt_unwinder *unwinder);

#endif

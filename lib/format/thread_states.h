/* SPDX-License-Identifier: MIT */
/*
 * The list of threads that were on no CPU, as names of kind KT_NAME_THREAD_STATES. Scope 0 is
 * "BEGIN END", the ticks between which the list was made. Scope 1 has lines, in ids from 0:
 *
 *	TID PID STATE FROZEN SLOT CPU FLAGS PRIORITY START_NS CGROUP_ID, then after a tab each:
 *	the thread's name, its process's name and its wait channel
 *
 * Scope 2 has, by tid, the file or socket that a thread was asleep on as the recording ended:
 *
 *	TICKS TYPE FLAGS WORD WORD WORD WORD WORD NAME
 *
 * That is a time just before the thread was looked at, and what a RESOURCE record would hold. The
 * numbers are hexadecimal.
 */
#ifndef KT_THREAD_STATES_H
#define KT_THREAD_STATES_H

#include <stdbool.h>

#include "base/text.h"
#include "uapi/kutap.h"

#define KT_WAIT_CHANNEL_BYTES 64
#define KT_THREAD_STATE_LINE_BYTES 640
#define KT_THREAD_RESOURCE_BYTES (8 * 17 + KT_PLAIN_BYTES(KUTAP_RESOURCE_NAME_BYTES))

enum {
	KT_THREAD_STATES_TIMES,
	KT_THREAD_STATES_LINES,
	KT_THREAD_STATES_RESOURCES,
};

/* Gathers lines, and hands them to `put` some at a time. Zero the rest. */
struct kt_thread_states_writer {
	int (*put)(void *context, uint32_t scope, uint64_t id, const char *text,
		   struct kutap_error *error);
	void *context;
	uint64_t next_id;
	size_t bytes;
	char text[16 * KT_THREAD_STATE_LINE_BYTES];
};

int kt_thread_states_add(struct kt_thread_states_writer *writer,
			 const struct kutap_thread_state_entry *entry, const char *wait_channel,
			 struct kutap_error *error);
int kt_thread_states_finish(struct kt_thread_states_writer *writer, uint64_t begin_ticks,
			    uint64_t end_ticks, struct kutap_error *error);

/* Moves *text past a line. False at the end, or at anything that is not such a line. */
bool kt_thread_state_parse(const char **text, struct kutap_thread_state_entry *entry,
			   char wait_channel[KT_WAIT_CHANNEL_BYTES]);

void kt_thread_resource_format(uint64_t ticks, const struct kutap_description *description,
			       char text[KT_THREAD_RESOURCE_BYTES]);
/* Gives the name, which is left in `text` and not put in `description`; or NULL if it is malformed. */
const char *kt_thread_resource_parse(const char *text, uint64_t *ticks,
				     struct kutap_description *description);

#endif

/* SPDX-License-Identifier: MIT */
/* Feeds socket events to the model of requests, and gives the slow ones to the triggers. */
#ifndef KT_TRACEFS_REQUEST_TRIGGERS_H
#define KT_TRACEFS_REQUEST_TRIGGERS_H

#include <kutap/cursor.h>

struct kt_request_triggers;
struct kt_task;
struct kt_triggers;

/* NULL when memory runs out. */
struct kt_request_triggers *kt_request_triggers_new(struct kt_triggers *triggers);
void kt_request_triggers_free(struct kt_request_triggers *requests);

/* A KUTAP_EVENT_SOCKET that came while the task ran. */
void kt_request_triggers_see_step(struct kt_request_triggers *requests, struct kt_task *task,
				  const struct kutap_event *step, uint64_t ticks);
/* The end of a system call that had a step. */
void kt_request_triggers_end_call(struct kt_request_triggers *requests, struct kt_task *task,
				  int64_t result, uint64_t ticks);
void kt_request_triggers_scan(struct kt_request_triggers *requests, uint64_t ticks);

#endif

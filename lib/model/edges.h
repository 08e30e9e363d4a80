/* SPDX-License-Identifier: MIT */
/* Gives the model what a trimmed trace has kept from beyond its edges (format/edges.h). */
#ifndef KT_MODEL_EDGES_H
#define KT_MODEL_EDGES_H

#include "model/cursor.h"
#include "model/requests.h"
#include "model/resources.h"

/*
 * The first comes before any event, and opens at time 0 the requests that were under way. The
 * second comes after the last event, and leaves unfinished those that went on. Both return 0 or a
 * negative errno, and do nothing if the cursor's window lacks that edge.
 */
int kt_edges_resume_requests(struct kutap_cursor *cursor, struct kt_requests *requests,
			     struct kutap_error *error);
int kt_edges_cut_requests(struct kutap_cursor *cursor, struct kt_requests *requests);

/*
 * Fills in what is stored of the thread's sleep that began then. Returns whether that includes its
 * resource. Failures go to the cursor.
 */
bool kt_edges_name_wait(struct kutap_cursor *cursor, struct kt_resources *resources,
			int64_t start_ns, struct kt_wait *wait);

#endif

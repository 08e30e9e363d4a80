/* SPDX-License-Identifier: MIT */
/* Assigns the model's intervals, the CPUs' idle states and counters to rows. */
#ifndef KR_INTERVALS_H
#define KR_INTERVALS_H

#include "picture/picture.h"

struct kr_interval {
	int64_t start_ns;
	int64_t end_ns; /* neither is clipped to the window */
	uint64_t row_key; /* tells the rows of a layer apart */
	const char *row_name; /* valid during the call; NULL if the key is a CPU's id */
	int64_t value; /* its id, the throttled CPU, or the idle state */
	const struct kutap_thread *thread;
	enum kutap_layer layer;
	enum kr_colour_class cls;
};

/* Gets each interval of the panel's layers as it ends. A nonzero result is passed on. */
typedef int kr_interval_fn(const struct kr_interval *interval, void *context);

struct kr_intervals;

/* NULL if memory ran out. */
struct kr_intervals *kr_intervals_new(const struct kr_panel *panel, kr_interval_fn *on_interval,
				      void *context);
void kr_intervals_free(struct kr_intervals *intervals);
int kr_intervals_take_event(struct kr_intervals *intervals, const struct kutap_event *event);
int kr_intervals_take_span(struct kr_intervals *intervals, const struct kutap_span *span);
int kr_intervals_finish(struct kr_intervals *intervals);

/* What an event sets a counter to. The row's key and name are as in struct kr_interval. */
struct kr_level {
	uint64_t row_key;
	const char *row_name;
	enum kutap_layer layer;
	enum kr_unit unit;
};

/* False unless the event sets a counter in one of the panel's layers. */
bool kr_event_level(const struct kr_panel *panel, const struct kutap_event *event,
		    struct kr_level *level);

#endif

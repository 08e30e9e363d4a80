/* SPDX-License-Identifier: MIT */
/* Rows that come from events: intervals between two of them, and counters. */
#ifndef KR_TRACKS_H
#define KR_TRACKS_H

#include "picture/intervals.h"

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

/* These return 0 or -ENOMEM. The first is a kr_interval_fn, whose context is the panel. */
int kr_tracks_take_interval(const struct kr_interval *interval, void *panel);
int kr_tracks_take_event(struct kr_panel *panel, const struct kutap_event *event);
int kr_tracks_take_span(struct kr_panel *panel, const struct kutap_span *span);
int kr_tracks_finish(struct kr_panel *panel);

#endif

/* SPDX-License-Identifier: MIT */
/* Rows that come from events: intervals between two of them, and counters. */
#ifndef KR_TRACKS_H
#define KR_TRACKS_H

#include "picture.h"

struct kr_tracks;

/* Release it with free(). The others return 0 or -ENOMEM. */
struct kr_tracks *kr_tracks_new(struct kr_panel *panel);
int kr_tracks_take_event(struct kr_tracks *tracks, const struct kutap_event *event);
int kr_tracks_take_span(struct kr_tracks *tracks, const struct kutap_span *span);
int kr_tracks_finish(struct kr_tracks *tracks);

#endif

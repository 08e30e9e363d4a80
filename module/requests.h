/* SPDX-License-Identifier: GPL-2.0-only */
/* Times the requests on accepted stream sockets, for triggers. docs/triggers.md has the rules. */
#ifndef KUTAP_REQUESTS_H
#define KUTAP_REQUESTS_H

#include "area.h"

struct kutap_recording;
struct sock;

/* -EOPNOTSUPP if the socket hook does not fit this kernel. */
int kutap_requests_alloc(struct kutap_area *area);
/* No probe may be running. */
void kutap_requests_clear(struct kutap_area *area);

/* Takes each step as kutap_record_step() does. A WRITE `is_done` once its data is sent. */
void kutap_requests_see(struct kutap_recording *recording, const struct sock *sk, u32 op,
			bool is_done, u64 now);

/* Whether a rule needs to see this TCP socket's steps. `side` is 0 if it is not known. */
bool kutap_requests_watch_tcp(const struct kutap_recording *recording, const struct sock *sk,
			      u32 side);
/*
 * Shortcuts for such a socket. It may be closing on another CPU, so they touch nothing that it
 * points to. Each turns interrupts on, so that a probe can tail-call it.
 */
void kutap_requests_see_arrival(struct kutap_recording *recording, const struct sock *sk, u64 now);
void kutap_requests_see_read(struct kutap_recording *recording, const struct sock *sk, u64 now);
void kutap_requests_see_write(struct kutap_recording *recording, const struct sock *sk, u64 now);

void kutap_requests_scan(struct kutap_recording *recording, u64 now);

#endif

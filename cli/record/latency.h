/* SPDX-License-Identifier: MIT */
/* --latency-metrics: reads the flight recorder's rings as they fill, and sums them into series. */
#ifndef CLI_RECORD_LATENCY_H
#define CLI_RECORD_LATENCY_H

#include "record.h"
#include "series.h"

struct latency {
	bool is_wanted;
	struct kutap_monitor *monitor; /* NULL before the start, and for a while after a failure */
	int64_t retry_at_ns;
	struct series_set series;
};

void latency_init(struct latency *latency, const struct plan *plan);
/* Call it after each start and dispatch. A failure is warned of, and the recording goes on. */
void latency_update(struct latency *latency, struct kutap_recorder *recorder);
/* Before the recorder is closed. */
void latency_close(struct latency *latency);

#endif

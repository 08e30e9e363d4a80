// SPDX-License-Identifier: MIT
#include "latency.h"

#include <errno.h>

#define RETRY_NS (60 * NS_PER_S)

void latency_init(struct latency *latency, const struct plan *plan)
{
	*latency = (struct latency){ .is_wanted = plan->has_latency_metrics };
	if (latency->is_wanted)
		series_init(&latency->series, plan->max_series);
}

static int read_intervals(struct latency *latency, struct kutap_error *error)
{
	struct kutap_summary *summary;
	int result;

	while ((result = kutap_monitor_read(latency->monitor, &summary, error)) > 0) {
		series_add(&latency->series, summary);
		kutap_summary_free(summary);
	}
	return result == -EAGAIN ? 0 : result;
}

void latency_update(struct latency *latency, struct kutap_recorder *recorder)
{
	struct kutap_error error;
	int err = 0;

	if (!latency->is_wanted)
		return;
	if (!latency->monitor) {
		if (kt_monotonic_ns() < latency->retry_at_ns ||
		    !kutap_recorder_status(recorder)->running)
			return;
		err = kutap_monitor_open_live(recorder, NULL, &latency->monitor, &error);
	}
	if (!err && !read_intervals(latency, &error))
		return;
	warning("latency and delay go unmeasured for a minute: %s", error.message);
	kutap_monitor_close(latency->monitor);
	latency->monitor = NULL;
	latency->retry_at_ns = kt_monotonic_ns() + RETRY_NS;
	latency->series.lost_seconds += (double)RETRY_NS / 1e9;
}

void latency_close(struct latency *latency)
{
	kutap_monitor_close(latency->monitor);
	series_free(&latency->series);
	*latency = (struct latency){ 0 };
}

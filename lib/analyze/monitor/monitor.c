// SPDX-License-Identifier: MIT
/*
 * Reads the causes of a trace, and gives a summary of each period.
 *
 * A trace never forgets a thread or a connection, so a live one is replaced from time to time. Its
 * successor first reads alongside it, to learn what is usual and to see the open requests begin.
 */
#include <stdlib.h>
#include <unistd.h>

#include <kutap/recorder.h>

#include "analyze/monitor/interval.h"
#include "base/abi.h"

/* Counted in threads, of which a connection is a fraction. */
#define MAX_GROWTH 4096
#define CONNECTIONS_PER_THREAD 8
/* For what growth does not count, such as calls and files. A stall puts this off until the second. */
#define MAX_AGE_NS (120 * NS_PER_S)
#define MAX_STALLED_AGE_NS (1800 * NS_PER_S)
#define MIN_OVERLAP_NS (3 * NS_PER_S)
#define MAX_OVERLAP_NS (30 * NS_PER_S)

#define LIVE_HISTORY_BYTES (UINT64_C(16) << 20)
#define LIVE_HISTORY_CPU_BYTES (UINT64_C(1) << 20)

struct reader {
	struct kt_interval_sums sums; /* first, since the callbacks share one context */
	struct kutap_trace *live_trace; /* ours, or NULL */
	struct kutap_causes *causes;
	int64_t began_ns;
	size_t first_threads;
	/* Of the period that ended last. */
	int64_t period_number;
	int64_t oldest_wait_ns;
	struct kutap_summary *summary; /* until it is taken */
};

struct kutap_monitor {
	struct kutap_monitor_options options;
	struct kutap_recorder *recorder; /* or NULL */
	struct reader *current;
	struct reader *successor; /* or NULL */
	int64_t given_number; /* the multiple of the interval that has been given up to */
	struct kutap_error failure;
};

static int end_period(const struct kutap_period *period, void *context)
{
	struct reader *reader = context;

	reader->period_number =
		(period->start_ns + period->dur_ns) / reader->sums.options->interval_ns;
	reader->oldest_wait_ns = reader->sums.oldest_wait_ns;
	reader->summary = kt_summary_make(&reader->sums, reader->causes, period);
	kt_interval_reset(&reader->sums);
	return reader->summary ? 1 : -ENOMEM;
}

static void close_reader(struct reader *reader)
{
	if (!reader)
		return;
	kutap_summary_free(reader->summary);
	kutap_causes_close(reader->causes);
	kt_interval_free(&reader->sums);
	kutap_trace_close(reader->live_trace);
	free(reader);
}

/* Without a trace, it opens a live one. Close it also after a failure. */
static int open_reader(struct kutap_monitor *monitor, struct kutap_trace *trace,
		       struct reader **result, struct kutap_error *error)
{
	struct reader *reader = *result = calloc(1, sizeof(*reader));
	struct kutap_causes_options options = {
		.size = sizeof(options),
		.selection = monitor->options.selection,
		.kinds = KUTAP_BIT(KUTAP_BREAKDOWN_REQUEST) |
			 KUTAP_BIT(KUTAP_BREAKDOWN_OPEN_REQUEST) |
			 KUTAP_BIT(KUTAP_BREAKDOWN_THREAD),
		.on_breakdown = kt_interval_add,
		.on_period = end_period,
		.context = reader,
		.period_ns = monitor->options.interval_ns,
		.wants_shares = kt_interval_wants_shares,
		.flags = KUTAP_CAUSES_ONCE | KUTAP_CAUSES_NO_ADDRESSES,
	};

	if (!reader)
		return kt_no_memory(error);
	reader->sums.options = &monitor->options;
	if (!trace) {
		int err = kutap_recorder_open_trace(monitor->recorder, &reader->live_trace, error);

		if (err)
			return err;
		trace = reader->live_trace;
		reader->began_ns = kutap_recorder_status(monitor->recorder)->duration_ns;
		reader->first_threads = trace->threads.versions.count;
		reader->sums.own_pid = getpid();
		options.history_bytes =
			LIVE_HISTORY_BYTES + trace->info.cpu_count * LIVE_HISTORY_CPU_BYTES;
	}
	reader->sums.trace = trace;
	return kutap_causes_open(trace, &options, &reader->causes, error);
}

static int open_monitor(struct kutap_trace *trace, struct kutap_recorder *recorder,
			const struct kutap_monitor_options *options, struct kutap_monitor **result,
			struct kutap_error *error)
{
	struct kutap_monitor *monitor = calloc(1, sizeof(*monitor));
	int err;

	*result = NULL;
	if (!monitor)
		return kt_no_memory(error);
	monitor->recorder = recorder;
	err = kt_struct_import(&monitor->options, sizeof(monitor->options), options, error);
	monitor->options.interval_ns = monitor->options.interval_ns ?: NS_PER_S;
	if (!err && monitor->options.interval_ns < 0)
		err = kt_fail(error, -EINVAL, "the interval must be above zero");
	err = err ?: open_reader(monitor, trace, &monitor->current, error);
	if (err)
		kutap_monitor_close(monitor);
	else
		*result = monitor;
	return err;
}

int kutap_monitor_open(struct kutap_trace *trace, const struct kutap_monitor_options *options,
		       struct kutap_monitor **monitor, struct kutap_error *error)
{
	return open_monitor(trace, NULL, options, monitor, error);
}

int kutap_monitor_open_live(struct kutap_recorder *recorder,
			    const struct kutap_monitor_options *options,
			    struct kutap_monitor **monitor, struct kutap_error *error)
{
	return open_monitor(NULL, recorder, options, monitor, error);
}

void kutap_monitor_close(struct kutap_monitor *monitor)
{
	if (!monitor)
		return;
	close_reader(monitor->successor);
	close_reader(monitor->current);
	free(monitor);
}

static uint64_t growth_of(const struct reader *reader)
{
	return reader->live_trace->threads.versions.count - reader->first_threads +
	       reader->sums.new_connections / CONNECTIONS_PER_THREAD;
}

static bool has_stall(const struct kutap_summary *summary)
{
	for (size_t i = 0; i < summary->delay_count; i++)
		if (summary->delays[i]->flags & KUTAP_DELAY_STALL)
			return true;
	return false;
}

/* A successor that began in a stall would take that for the usual. */
static bool needs_successor(const struct reader *reader, const struct kutap_summary *summary)
{
	int64_t age_ns = summary->start_ns + summary->dur_ns - reader->began_ns;

	if (has_stall(summary))
		return growth_of(reader) >= 2 * MAX_GROWTH || age_ns >= MAX_STALLED_AGE_NS;
	return growth_of(reader) >= MAX_GROWTH || age_ns >= MAX_AGE_NS;
}

static bool successor_is_ready(const struct kutap_monitor *monitor,
			       const struct kutap_summary *summary)
{
	const struct reader *current = monitor->current;
	int64_t overlap_ns = summary->start_ns + summary->dur_ns - monitor->successor->began_ns;

	/* If it is ahead, it has already dropped the summary of the next period. */
	if (monitor->successor->period_number > current->period_number || overlap_ns <= 0)
		return false;
	return overlap_ns >= MAX_OVERLAP_NS || growth_of(current) >= 4 * MAX_GROWTH ||
	       overlap_ns >= MAX(MIN_OVERLAP_NS, current->oldest_wait_ns);
}

static int renew(struct kutap_monitor *monitor, const struct kutap_summary *summary,
		 struct kutap_error *error)
{
	if (monitor->successor && successor_is_ready(monitor, summary)) {
		close_reader(monitor->current);
		monitor->current = monitor->successor;
		monitor->successor = NULL;
	} else if (!monitor->successor && needs_successor(monitor->current, summary)) {
		return open_reader(monitor, NULL, &monitor->successor, error);
	}
	return 0;
}

/* Returns as kutap_monitor_read() does. */
static int read_period(struct reader *reader, struct kutap_summary **summary,
		       struct kutap_error *error)
{
	int result = kutap_causes_read(reader->causes, error);

	*summary = reader->summary;
	reader->summary = NULL;
	if (result == -ENOMEM)
		result = kt_no_memory(error);
	if (result >= 0)
		return !!*summary;
	kutap_summary_free(*summary);
	*summary = NULL;
	return result;
}

static int advance_successor(struct kutap_monitor *monitor, struct kutap_error *error)
{
	struct reader *successor = monitor->successor;
	int result = 1;

	while (successor && result > 0 &&
	       successor->period_number <= monitor->current->period_number) {
		struct kutap_summary *unused;

		result = read_period(successor, &unused, error);
		kutap_summary_free(unused);
	}
	return result < 0 && result != -EAGAIN ? result : 0;
}

static int read_next(struct kutap_monitor *monitor, struct kutap_summary **summary,
		     struct kutap_error *error)
{
	int result;

	while ((result = read_period(monitor->current, summary, error)) > 0) {
		if (!monitor->recorder)
			return 1;
		/* A successor that was behind ends a period that its predecessor has given. */
		if ((*summary)->start_ns / monitor->options.interval_ns >= monitor->given_number) {
			monitor->given_number = monitor->current->period_number;
			return renew(monitor, *summary, error) ?: 1;
		}
		kutap_summary_free(*summary);
	}
	return result == -EAGAIN ? advance_successor(monitor, error) ?: -EAGAIN : result;
}

int kutap_monitor_read(struct kutap_monitor *monitor, struct kutap_summary **summary,
		       struct kutap_error *error)
{
	int result = monitor->failure.code;

	*summary = NULL;
	result = result ?: read_next(monitor, summary, &monitor->failure);
	if (result >= 0 || result == -EAGAIN) {
		monitor->failure.code = 0;
		return result < 0 ? kt_fail(error, -EAGAIN, "the interval is not over yet")
				  : result;
	}
	kutap_summary_free(*summary);
	*summary = NULL;
	return kt_error_copy(error, &monitor->failure);
}

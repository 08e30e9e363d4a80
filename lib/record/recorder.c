// SPDX-License-Identifier: MIT
#include "record/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <kutap/probe.h>

#include "base/error.h"
#include "record/containers/containers.h"
#include "record/host.h"
#include "record/system.h"
#include "record/tracefs/instance.h"

#define LIVE_PERIOD_NS (25 * NS_PER_MS)
#define MAX_SLEW_DIVISOR 8 /* adjtimex() allows a tenth */
/* A thread compresses about a million events a second for each of these; see tests/bench/drain.c. */
#define CPUS_PER_THREAD 16
#define SPARE_BYTES_PER_THREAD (16 << 20)

static int watch(struct kutap_recorder *recorder, int fd, struct kt_name_provider *provider,
		 struct kutap_error *error)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = provider };

	if (fd >= 0 && epoll_ctl(recorder->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return kt_fail_errno(error, "cannot watch the recorder's descriptors");
	return 0;
}

static int open_descriptors(struct kutap_recorder *recorder, struct kutap_error *error)
{
	int err;

	recorder->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	recorder->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (recorder->epoll_fd < 0 || recorder->timer_fd < 0)
		return kt_fail_errno(error, "cannot make the recorder's descriptors");
	err = watch(recorder, recorder->timer_fd, NULL, error)
		      ?: watch(recorder, recorder->source->fd, NULL, error);
	for (struct kt_name_provider **provider = recorder->providers; *provider && !err;
	     provider++)
		err = watch(recorder, (*provider)->fd, *provider, error);
	return err;
}

static bool has_tracepoints(const struct kt_options *options)
{
	return options->given.tracepoint_count || options->given.counter_count;
}

/* Where the module cannot be asked, opening it says why. */
static int fit_hooks_to_module(struct kt_options *options, struct kutap_error *error)
{
	uint64_t substitutes = options->chosen_hooks & KT_SYSCALL_SUBSTITUTES;
	struct kutap_module_info module = { .size = sizeof(module) };

	if (!substitutes || kutap_module_probe(&module, NULL))
		return 0;
	return kt_hooks_fit(options, module.usable_hooks,
			    substitutes & ~module.known_hooks
				    ? "the loaded module, which is older than this program,"
				    : "this kernel",
			    error);
}

/* The module's own rings are the kernel's memory, which is charged to no cgroup. */
static int open_source_of(struct kutap_recorder *recorder, uint32_t kind, struct kutap_error *error)
{
	struct kt_options *options = &recorder->options;
	bool is_tracefs = kind == KUTAP_SOURCE_TRACEFS;
	int err = is_tracefs ? kt_hooks_fit(options, 0, "tracefs", error)
			     : fit_hooks_to_module(options, error);

	err = err ?: kt_options_fit_rings(options, is_tracefs + has_tracepoints(options), error);
	if (err)
		return err;
	return is_tracefs ? kt_tracefs_open(options, &recorder->rings, &recorder->source, error)
			  : kt_module_open(options, &recorder->rings, &recorder->source, error);
}

/* Only these errors fall back to tracefs, which costs more. A busy module does not. */
static bool module_is_unavailable(int err)
{
	return err == -ENODEV || err == -EACCES || err == -EOPNOTSUPP || err == -ENOTTY;
}

static int open_either_source(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kutap_error *refusal = &recorder->module_refusal, second;
	int err = open_source_of(recorder, KUTAP_SOURCE_MODULE, refusal);

	if (!module_is_unavailable(err))
		return err ? kt_fail(error, err, "%s", refusal->message) : 0;
	recorder->status.fallback_reason = refusal->message;
	err = open_source_of(recorder, KUTAP_SOURCE_TRACEFS, &second);
	if (!err)
		return 0;
	if (geteuid())
		return kt_fail(error, -EACCES, "recording needs root: run it with sudo");
	return kt_fail(error, err, "%s. Nor can the module be used, because %s", second.message,
		       refusal->message);
}

static int open_source(struct kutap_recorder *recorder, struct kutap_error *error)
{
	const struct kt_options *options = &recorder->options;
	int err = kt_tracepoints_check(&options->given, error);

	if (err)
		return err;
	err = options->given.source ? open_source_of(recorder, options->given.source, error)
				    : open_either_source(recorder, error);
	err = err ?: kt_instances_sweep(error);
	if (err)
		return err;
	return has_tracepoints(options) ? kt_tracepoints_wrap(options, &recorder->source, error)
					: 0;
}

/* Cgroups come first in the list, so that a new one is looked up in the same round of updates. */
static int open_cgroups(struct kutap_recorder *recorder, struct kt_name_provider **two,
			struct kutap_error *error)
{
	struct kt_name_provider *containers;
	int err = kt_containers_open(kt_host_root(), &recorder->options, recorder->source,
				     &recorder->containers, &containers, error);

	if (err)
		return err;
	err = kt_cgroups_open(&recorder->options.cgroups, recorder->containers, two, error);
	two[err ? 0 : 1] = containers;
	return err;
}

static int open_providers(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_name_provider **next = recorder->providers;
	bool has_samples = recorder->options.hooks & KUTAP_HOOK_BIT(SAMPLE) &
			   ~recorder->source->unsupported_hooks;
	int err = 0;

	if (has_samples ||
	    (recorder->source->stack_rings && recorder->source->kind == KUTAP_SOURCE_MODULE))
		err = kt_tracker_open(&recorder->tracker, next++, error);
	if (!err && has_samples)
		err = kt_symbols_open(recorder, next++, error);
	err = err ?: kt_clock_steps_open(next++, error) ?: kt_devices_open(next++, error);
	err = err ?: open_cgroups(recorder, next, error) ?: kt_processes_open(next + 2, error);
	return err ?: kt_recorder_check_memory(recorder, error);
}

int kutap_recorder_open(const struct kutap_recorder_options *options,
			struct kutap_recorder **result, struct kutap_error *error)
{
	struct kutap_recorder *recorder = calloc(1, sizeof(*recorder));
	int err;

	*result = NULL;
	if (!recorder)
		return kt_no_memory(error);
	recorder->epoll_fd = recorder->timer_fd = -1;
	pthread_mutex_init(&recorder->snapshots_lock, NULL);
	err = kt_options_read(&recorder->options, options, error)
		?: open_source(recorder, error)
		?: open_providers(recorder, error)
		?: open_descriptors(recorder, error);
	if (err) {
		kutap_recorder_close(recorder);
		return err;
	}
	recorder->status.trigger_warnings =
		kt_rules_warnings(&recorder->options, recorder->source->pins_cgroup_ids,
				  kt_containers_unmatched_rules(recorder->containers));
	if (*recorder->options.hook_notes)
		recorder->status.hook_notes = recorder->options.hook_notes;
	kt_recorder_probe_host(recorder);
	*result = recorder;
	return 0;
}

void kutap_recorder_close(struct kutap_recorder *recorder)
{
	if (!recorder)
		return;
	kt_stack_stream_close(recorder->stack_stream);
	kt_sleepers_free(&recorder->sleepers);
	kt_stream_free(recorder->stream);
	kt_live_close_all(recorder);
	if (recorder->source)
		recorder->source->operations->close(recorder->source);
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++)
		(*provider)->close(*provider);
	kt_close_if_open(recorder->epoll_fd);
	kt_close_if_open(recorder->timer_fd);
	kt_thread_list_free(&recorder->first_threads);
	kt_resource_list_free(&recorder->last_resources);
	kt_options_free(&recorder->options);
	pthread_mutex_destroy(&recorder->snapshots_lock);
	free(recorder->rings.all);
	free((char *)recorder->status.trigger_warnings);
	free(recorder);
}

size_t kt_recorder_threads(const struct kutap_recorder *recorder)
{
	struct kt_spare_memory spare;
	size_t cpus = 0;

	for (size_t i = 0; i < recorder->rings.count; i++)
		cpus += recorder->rings.all[i].stream == KT_STREAM_ENTRIES;
	if (!(recorder->options.given.flags & KUTAP_RECORDER_THREADS) || cpus <= CPUS_PER_THREAD)
		return 0;
	kt_spare_memory_read(&spare);
	return MIN(MIN(howmany(cpus, CPUS_PER_THREAD), KT_MAX_RECORDER_THREADS),
		   spare.bytes / SPARE_BYTES_PER_THREAD);
}

void kt_timer_repeat(int timer_fd, int64_t period_ns)
{
	int64_t next_ns = period_ns ? (kt_monotonic_ns() / period_ns + 1) * period_ns : 0;
	struct itimerspec timer = { .it_interval.tv_nsec = period_ns,
				    .it_value = { next_ns / NS_PER_S, next_ns % NS_PER_S } };

	timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

void kt_recorder_set_timer(struct kutap_recorder *recorder)
{
	int64_t period_ns = recorder->live     ? LIVE_PERIOD_NS
			    : recorder->stream ? KT_DRAIN_PERIOD_NS
					       : 0;

	kt_timer_repeat(recorder->timer_fd, recorder->running ? period_ns : 0);
}

static uint64_t events_between(const struct kutap_recorder *recorder, uint64_t from, uint64_t to)
{
	uint64_t events = 0;

	for (size_t i = 0; i < recorder->rings.count; i++)
		events += kt_ring_events_between(&recorder->rings.all[i], from, to);
	return events;
}

/* A ring of tracepoints is filled only by collecting, so all that it holds came before. */
static uint64_t events_before_start(const struct kutap_recorder *recorder)
{
	uint64_t events = events_between(recorder, 0, recorder->start.ticks);

	for (size_t i = 0; i < recorder->rings.count; i++)
		if (recorder->rings.all[i].stream == KT_STREAM_TRACEPOINTS)
			events += kt_ring_events(&recorder->rings.all[i]);
	return events;
}

/* Warns if the clock went backwards, as a counter that is reset by a suspend does. */
static void set_latest(struct kutap_recorder *recorder, struct kt_clock_sample sample)
{
	uint64_t skew_ticks = kt_source_ticks(recorder->source, NS_PER_MS);

	if (sample.ticks + skew_ticks < recorder->latest.ticks)
		recorder->source->warnings |= KUTAP_WARNING_CLOCK_UNSTABLE;
	if (sample.ticks >= recorder->latest.ticks)
		recorder->latest = sample;
}

/* The rate is the recording's mean, unless a suspend has put that far from the clock's own. */
struct kt_tick_scale kt_recorder_scale(const struct kutap_recorder *recorder)
{
	uint64_t ticks = recorder->latest.ticks - recorder->start.ticks;
	int64_t measured_ns = recorder->latest.monotonic_ns - recorder->start.monotonic_ns;
	int64_t nominal_ns = kt_source_ns(recorder->source, ticks);

	if (llabs(measured_ns - nominal_ns) < nominal_ns / MAX_SLEW_DIVISOR)
		return (struct kt_tick_scale){ recorder->latest, (double)measured_ns / ticks };
	return (struct kt_tick_scale){
		recorder->latest, (double)kt_source_ns(recorder->source, NS_PER_S) / NS_PER_S
	};
}

/* Runs before the trace's start time, so that the trace shows none of this work. */
static int list_first_threads(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_thread_list *list = &recorder->first_threads;
	struct kt_clock_sample sample;
	int err = kt_thread_list_make(recorder, list, recorder->max_stream_bytes, error)
			  ?: kt_thread_list_describe(recorder, list, error);

	if (err) {
		kt_thread_list_free(list);
		recorder->source->operations->stop(recorder->source, &sample, NULL);
		recorder->running = false;
	}
	return err;
}

int kutap_recorder_start(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_source *source = recorder->source;
	struct kt_clock_sample sample;
	uint64_t missing, expected;
	int err;

	if (recorder->finished)
		return kt_fail(error, -EINVAL, "the recorder is finished: open another");
	if (recorder->running)
		return 0;
	/* A step of the wall clock that is noticed later would seem to be in the recording. */
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++)
		(*provider)->update(*provider);
	err = source->operations->start(source, &sample, error);
	if (err)
		return err;
	set_latest(recorder, sample);
	recorder->running = true;
	err = recorder->stream && !recorder->starts ? list_first_threads(recorder, error) : 0;
	if (err)
		return err;
	if (!recorder->starts++) {
		recorder->start = recorder->latest;
		recorder->early_events = events_before_start(recorder);
	}
	recorder->late_events = 0;
	missing = (recorder->options.hooks | recorder->options.unfit_hooks) & ~source->hooks;
	kt_hooks_list(source->hooks, recorder->hooks);
	kt_hooks_list(missing, recorder->missing_hooks);
	expected = source->unsupported_hooks |
		   (kt_hooks_of_later_kernels() & ~recorder->options.unfit_hooks);
	kt_hooks_list(missing & (recorder->options.asked_hooks | ~expected),
		      recorder->notable_missing_hooks);
	kt_recorder_set_timer(recorder);
	return 0;
}

static int stop_source(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_clock_sample sample;
	int err;

	if (!recorder->running)
		return 0;
	if (recorder->stream) {
		/* Without the threads' resources the trace is still sound. */
		err = kt_resource_list_make(recorder, &recorder->last_resources,
					    recorder->max_stream_bytes, NULL);
		kt_recorder_defer_no_memory(recorder, err);
		kt_stack_stream_take_sleepers(recorder);
	}
	err = recorder->source->operations->stop(recorder->source, &sample, error);
	if (err)
		return err;
	set_latest(recorder, sample);
	kt_sleepers_extend(&recorder->sleepers, recorder->latest.ticks);
	/* A CPU that was inside a probe at the start wrote its entry after the first count. */
	recorder->early_events =
		MAX(recorder->early_events, events_between(recorder, 0, recorder->start.ticks));
	recorder->late_events = events_between(recorder, recorder->latest.ticks + 1, UINT64_MAX);
	recorder->running = false;
	kt_recorder_set_timer(recorder);
	return 0;
}

int kutap_recorder_stop(struct kutap_recorder *recorder, struct kutap_error *error)
{
	return stop_source(recorder, error)
		?: kt_stream_drain(recorder, error)
		?: kt_recorder_check_memory(recorder, error);
}

int kutap_recorder_finish(struct kutap_recorder *recorder, struct kutap_error *error)
{
	int err;

	if (recorder->finished)
		return 0;
	err = stop_source(recorder, error) ?: kt_stream_finish(recorder, error);
	recorder->finished = !recorder->running;
	return err ?: kt_recorder_check_memory(recorder, error);
}

int kutap_recorder_fd(const struct kutap_recorder *recorder)
{
	return recorder->epoll_fd;
}

int kt_recorder_collect(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_clock_sample sample;
	int err;

	if (!recorder->running)
		return 0;
	err = recorder->source->operations->collect(recorder->source, &sample, error);
	if (!err)
		set_latest(recorder, sample);
	return err;
}

static bool rings_are_filling(const struct kutap_recorder *recorder)
{
	for (size_t i = 0; i < recorder->rings.count; i++) {
		const struct kt_ring *ring = &recorder->rings.all[i];

		if (kt_ring_head(ring) - ring->released > ring->length / 4)
			return true;
	}
	return !recorder->source->is_timed;
}

int kutap_recorder_dispatch(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct epoll_event events[3 + KT_MAX_PROVIDERS];
	int count = epoll_wait(recorder->epoll_fd, events, ARRAY_SIZE(events), 0);
	bool rings_are_due = false, has_fired;
	uint64_t expiries;
	int err;

	/* Update every provider: perf reports readiness once, and the caller's poll took it. */
	for (struct kt_name_provider **provider = recorder->providers; *provider; provider++)
		(*provider)->update(*provider);
	for (int i = 0; i < count; i++)
		rings_are_due |= !events[i].data.ptr;
	kt_stack_stream_collect(recorder->stack_stream);
	err = kt_recorder_check_memory(recorder, error);
	if (err || !rings_are_due)
		return err;
	if (read(recorder->timer_fd, &expiries, sizeof(expiries)) < 0 && errno != EAGAIN)
		return kt_fail_errno(error, "cannot read the recorder's timer");
	err = kt_recorder_collect(recorder, error);
	has_fired = kt_firings_take(recorder) || recorder->firings.count;
	if (recorder->live && !(recorder->options.given.flags & KUTAP_RECORDER_SNAPSHOTS))
		kt_stacks_discard(recorder->source);
	if (err || recorder->stream || recorder->live)
		return err
			?: kt_stream_drain(recorder, error)
			?: kt_recorder_check_memory(recorder, error);
	if (!(recorder->options.given.flags & KUTAP_RECORDER_SNAPSHOTS) && !has_fired &&
	    rings_are_filling(recorder))
		return kt_fail(error, -ENOBUFS,
			       "the rings are filling and nothing reads them: stream them, open a "
			       "cursor, or set KUTAP_RECORDER_SNAPSHOTS");
	return 0;
}

const struct kutap_status *kutap_recorder_status(struct kutap_recorder *recorder)
{
	struct kutap_status *status = &recorder->status;
	const struct kt_source *source = recorder->source;
	uint64_t outside_events = recorder->early_events + recorder->late_events;

	/* On failure the figures are merely those of the last time. */
	kt_recorder_collect(recorder, NULL);
	status->source = source->kind;
	status->running = recorder->running;
	status->buffer_bytes = (uint64_t)recorder->options.ring_blocks * KUTAP_BLOCK_BYTES;
	status->duration_ns = kt_source_ns(source, recorder->latest.ticks - recorder->start.ticks);
	status->hooks = recorder->hooks;
	status->missing_hooks = recorder->notable_missing_hooks;
	status->clock_unstable = source->warnings & KUTAP_WARNING_CLOCK_UNSTABLE;
	status->reports_stall_ends = source->reports_stall_ends;
	status->ring_span_ns = INT64_MAX;
	status->events = status->lost_events = status->cpu_count = 0;
	for (size_t i = 0; i < recorder->rings.count; i++) {
		const struct kt_ring *ring = &recorder->rings.all[i];
		uint64_t span_ticks = kt_ring_span_ticks(ring, recorder->latest.ticks);

		if (span_ticks)
			status->ring_span_ns =
				MIN(status->ring_span_ns, kt_source_ns(source, span_ticks));
		status->events += kt_ring_events(ring);
		status->lost_events += kt_ring_lost_events(ring);
		status->cpu_count += ring->stream == KT_STREAM_ENTRIES;
	}
	status->events -= MIN(outside_events, status->events);
	kt_stream_status(recorder, status);
	kt_stack_stream_status(recorder->stack_stream, status);
	return status;
}

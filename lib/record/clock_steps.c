// SPDX-License-Identifier: MIT
/* Notices when the wall clock is set, and gives each step as a KT_FACT_CLOCK_STEP. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/error.h"
#include "record/source.h"
#include "record/system.h"

/* Smaller steps accumulate until they reach this. */
#define MIN_STEP_NS NS_PER_MS
/* A reading of both clocks that takes longer was interrupted, and could pass for a step. */
#define MAX_READING_NS (MIN_STEP_NS / 4)
#define MAX_READINGS 100
#define KEPT_STEPS 256

struct step {
	int64_t monotonic_ns;
	int64_t old_offset_ns;
	int64_t new_offset_ns;
};

struct clock_steps {
	struct kt_name_provider provider; /* first, so that the pointers convert */
	int64_t namespace_offset_ns;
	int64_t offset_ns; /* of the wall clock from the host's monotonic clock */
	uint32_t count;
	uint32_t streamed;
	struct step steps[KEPT_STEPS]; /* the latest, by their numbers modulo its size */
};

/* Returns whether the reading can be trusted. */
static bool read_offset(const struct clock_steps *clock, int64_t *monotonic_ns, int64_t *offset_ns)
{
	for (int i = 0; i < MAX_READINGS; i++) {
		int64_t before_ns = kt_monotonic_ns();
		int64_t unix_ns = kt_clock_ns(CLOCK_REALTIME);
		int64_t took_ns = kt_monotonic_ns() - before_ns;

		*monotonic_ns = before_ns + took_ns / 2 - clock->namespace_offset_ns;
		*offset_ns = unix_ns - *monotonic_ns;
		if (took_ns <= MAX_READING_NS)
			return true;
	}
	return false;
}

static void update(struct kt_name_provider *provider)
{
	struct clock_steps *clock = (struct clock_steps *)provider;
	int64_t monotonic_ns, offset_ns;
	uint64_t expiries;

	/* The timer only wakes us. A step makes the read fail, which also readies it for the next. */
	if (read(provider->fd, &expiries, sizeof(expiries)) >= 0 || errno != ECANCELED)
		return;
	if (!read_offset(clock, &monotonic_ns, &offset_ns) ||
	    llabs(offset_ns - clock->offset_ns) < MIN_STEP_NS)
		return;
	clock->steps[clock->count++ % KEPT_STEPS] =
		(struct step){ monotonic_ns, clock->offset_ns, offset_ns };
	clock->offset_ns = offset_ns;
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set which,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct clock_steps *clock = (struct clock_steps *)provider;
	bool all = which == KT_NAMES_ALL;
	uint32_t first;

	update(provider);
	first = all ? clock->count - MIN(clock->count, KEPT_STEPS) : clock->streamed;
	for (uint32_t i = first; i < clock->count; i++) {
		const struct step *step = &clock->steps[i % KEPT_STEPS];
		char text[96];
		int err;

		snprintf(text, sizeof(text), "%" PRId64 " %" PRId64 " %" PRId64, step->monotonic_ns,
			 step->old_offset_ns, step->new_offset_ns);
		err = kt_put_name(sink, KT_NAME_FACT, all ? i - first : i, KT_FACT_CLOCK_STEP, text,
				  error);
		if (err)
			return err;
		clock->streamed += !all;
	}
	return 0;
}

static void close_clock_steps(struct kt_name_provider *provider)
{
	kt_close_if_open(provider->fd);
	free(provider);
}

int kt_clock_steps_open(struct kt_name_provider **provider, struct kutap_error *error)
{
	static const struct itimerspec never = { .it_value.tv_sec = INT64_MAX / NS_PER_S };
	struct clock_steps *clock = calloc(1, sizeof(*clock));
	int64_t unused_ns;

	if (!clock)
		return kt_no_memory(error);
	clock->namespace_offset_ns = kt_monotonic_offset_ns();
	clock->provider = (struct kt_name_provider){
		.fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC),
		.update = update,
		.put_names = put_names,
		.close = close_clock_steps,
	};
	*provider = &clock->provider;
	if (clock->provider.fd < 0 ||
	    timerfd_settime(clock->provider.fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
			    NULL))
		return kt_fail_errno(error, "cannot watch the wall clock");
	read_offset(clock, &unused_ns, &clock->offset_ns);
	return 0;
}

// SPDX-License-Identifier: MIT
#include "record/symbols/tracker.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/error.h"
#include "record/procfs.h"
#include "record/symbols/perf_sideband.h"
#include "record/system.h"

/*
 * A process may exit before its first stack is read, so all are listed in a survey. It goes in
 * slices, which hold up neither the start nor the rings. It is repeated after a loss.
 */
#define SLICE_NS (10 * NS_PER_MS)
#define SLICE_PROCESSES 32 /* at least */
#define SLICE_PAUSE_NS (50 * NS_PER_MS)
#define SURVEY_PAUSE_NS (30 * NS_PER_S)

struct kt_tracker {
	struct kt_name_provider provider;
	bool is_foreign; /* perf and /proc number processes differently from the source */
	int64_t clock_offset_ns;

	/* Only for the recorder's thread. */
	int timer_fd;
	DIR *survey;
	int64_t next_slice_ns;

	pthread_mutex_t lock; /* for the rest */
	struct kt_perf_sideband sideband;
	struct kt_mappings mappings;
	int64_t read_ns; /* all changes before it are known */
	bool needs_survey;
};

static int64_t now_ns(const struct kt_tracker *tracker)
{
	return kt_monotonic_ns() - tracker->clock_offset_ns;
}

/* With the lock held. */
static void read_sideband(struct kt_tracker *tracker)
{
	tracker->read_ns = now_ns(tracker);
	if (!kt_perf_sideband_read(&tracker->sideband, &tracker->mappings, tracker->read_ns))
		tracker->needs_survey = true;
	kt_mappings_trim(&tracker->mappings, tracker->read_ns);
}

void kt_tracker_update(struct kt_tracker *tracker)
{
	pthread_mutex_lock(&tracker->lock);
	read_sideband(tracker);
	pthread_mutex_unlock(&tracker->lock);
}

/* Through a thread, since a leader that has exited lists nothing. */
static void list_process(struct kt_tracker *tracker, struct kt_proc_reader *reader, uint32_t pid,
			 uint32_t tid)
{
	struct kt_change change = { KT_CHANGE_LISTING, .time_ns = now_ns(tracker) };
	struct kt_mappings *mappings = &tracker->mappings;
	char *text = reader ? kt_proc_reader_read_long(reader, "maps", pid, tid) : NULL;

	if (reader && !text)
		return;
	change.listing.until_ns = now_ns(tracker);
	pthread_mutex_lock(&tracker->lock);
	/* The changes that overtook the listing must be there with it. */
	read_sideband(tracker);
	if (text)
		change.listing.layout = kt_layout_parse(&mappings->layouts, text, change.time_ns);
	if (change.listing.layout)
		kt_mappings_add(mappings, pid, &change);
	else
		mappings->out_of_memory = true;
	pthread_mutex_unlock(&tracker->lock);
}

static bool has_room(struct kt_tracker *tracker)
{
	size_t count;

	pthread_mutex_lock(&tracker->lock);
	count = tracker->mappings.layouts.mapping_count;
	pthread_mutex_unlock(&tracker->lock);
	return count < KT_MAX_LAYOUT_MAPPINGS / 4;
}

/* Returns whether the survey goes on. */
static bool survey_slice(struct kt_tracker *tracker)
{
	int64_t until_ns = kt_monotonic_ns() + SLICE_NS;
	struct kt_proc_reader *reader = kt_proc_reader_open();
	size_t listed = 0;
	uint32_t pid;

	do {
		pid = has_room(tracker) ? kt_proc_next_id(tracker->survey) : 0;
		if (pid && kt_proc_has_memory(pid)) {
			list_process(tracker, reader, pid, pid);
			listed++;
		}
	} while (pid && (kt_monotonic_ns() < until_ns ||
			 (listed < SLICE_PROCESSES && !kt_proc_reader_has_hung(reader))));
	kt_proc_reader_close(reader);
	return pid;
}

static void report_no_memory(struct kt_tracker *tracker)
{
	pthread_mutex_lock(&tracker->lock);
	tracker->provider.out_of_memory |= tracker->mappings.out_of_memory;
	tracker->mappings.out_of_memory = false;
	pthread_mutex_unlock(&tracker->lock);
}

static void update(struct kt_name_provider *provider)
{
	struct kt_tracker *tracker = (struct kt_tracker *)provider;
	bool is_due = kt_monotonic_ns() >= tracker->next_slice_ns, begins;
	struct itimerspec timer = { 0 };

	pthread_mutex_lock(&tracker->lock);
	read_sideband(tracker);
	begins = is_due && tracker->needs_survey && !tracker->survey;
	tracker->needs_survey &= !begins;
	pthread_mutex_unlock(&tracker->lock);
	report_no_memory(tracker);

	if (begins)
		tracker->survey = opendir("/proc");
	if (!is_due || !tracker->survey)
		return;
	if (survey_slice(tracker)) {
		timer.it_value.tv_nsec = SLICE_PAUSE_NS;
	} else {
		closedir(tracker->survey);
		tracker->survey = NULL;
	}
	tracker->next_slice_ns = kt_monotonic_ns() + (timer.it_value.tv_nsec ?: SURVEY_PAUSE_NS);
	timerfd_settime(tracker->timer_fd, 0, &timer, NULL);
}

bool kt_tracker_get(struct kt_tracker *tracker, uint32_t pid, uint32_t tid, int64_t time_ns,
		    struct kt_process_code *code)
{
	struct kt_mappings *mappings = &tracker->mappings;
	struct kt_layout *layout;

	if (tracker->is_foreign)
		return false;
	pthread_mutex_lock(&tracker->lock);
	if (time_ns >= tracker->read_ns)
		read_sideband(tracker);
	layout = kt_mappings_at(mappings, pid, time_ns);
	if (!(layout && layout->is_whole) &&
	    kt_mappings_wants_listing(mappings, pid, time_ns, now_ns(tracker))) {
		struct kt_proc_reader *reader = kt_proc_reader_open();

		kt_layout_put(&mappings->layouts, layout);
		pthread_mutex_unlock(&tracker->lock);
		list_process(tracker, reader, pid, tid);
		kt_proc_reader_close(reader);
		pthread_mutex_lock(&tracker->lock);
		layout = kt_mappings_at(mappings, pid, time_ns);
	}
	*code = (struct kt_process_code){ layout, pid, kt_mappings_living_relative(mappings, pid),
					  tracker->clock_offset_ns };
	pthread_mutex_unlock(&tracker->lock);
	return layout;
}

void kt_tracker_put(struct kt_tracker *tracker, struct kt_process_code *code)
{
	pthread_mutex_lock(&tracker->lock);
	kt_layout_put(&tracker->mappings.layouts, code->layout);
	pthread_mutex_unlock(&tracker->lock);
}

int kt_code_range_get(struct kt_symbolizer *symbolizer, const struct kt_process_code *code,
		      const struct kt_mapping *mapping, uint64_t image, struct kt_code_range *range)
{
	struct kt_object_source source;

	*range = (struct kt_code_range){ mapping->start, mapping->end, mapping->offset };
	if (!kt_mapping_source(mapping, &source))
		return 0;
	if (source.kind == KT_OBJECT_JIT) {
		range->offset = mapping->start;
		source.pid = code->pid;
		source.generation = image;
	} else if (source.kind == KT_OBJECT_FILE) {
		source.pid = code->living_pid;
		source.mapped_ns = mapping->time_ns + code->clock_offset_ns;
	}
	return kt_object_get(symbolizer, &source, &range->object);
}

const char *kt_tracker_limit(struct kt_tracker *tracker)
{
	bool is_refused;

	pthread_mutex_lock(&tracker->lock);
	is_refused = tracker->sideband.is_refused;
	pthread_mutex_unlock(&tracker->lock);
	if (tracker->is_foreign)
		return "the recorder was not in the host's pid namespace";
	return is_refused
		       ? "perf_event_open(), which reports what programs map, was refused: it takes CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2"
		       : NULL;
}

static int put_no_names(struct kt_name_provider *provider, enum kt_name_set which,
			const struct kt_name_sink *sink, struct kutap_error *error)
{
	/* No update follows the last names. */
	report_no_memory((struct kt_tracker *)provider);
	return 0;
}

static void close_tracker(struct kt_name_provider *provider)
{
	struct kt_tracker *tracker = (struct kt_tracker *)provider;

	if (tracker->survey)
		closedir(tracker->survey);
	kt_close_if_open(tracker->timer_fd);
	kt_perf_sideband_close(&tracker->sideband);
	kt_mappings_free(&tracker->mappings);
	pthread_mutex_destroy(&tracker->lock);
	free(tracker);
}

static int open_descriptors(struct kt_tracker *tracker)
{
	struct epoll_event event = { .events = EPOLLIN };
	int err = kt_perf_sideband_open(&tracker->sideband, now_ns(tracker));

	if (err)
		return err;
	tracker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (tracker->timer_fd < 0 ||
	    epoll_ctl(tracker->sideband.fd, EPOLL_CTL_ADD, tracker->timer_fd, &event))
		return -errno;
	return 0;
}

int kt_tracker_open(struct kt_tracker **result, struct kt_name_provider **provider,
		    struct kutap_error *error)
{
	struct kt_tracker *tracker = calloc(1, sizeof(*tracker));
	int err;

	if (!tracker)
		return kt_no_memory(error);
	tracker->timer_fd = -1;
	tracker->is_foreign = !kt_proc_in_init_pidns();
	tracker->needs_survey = !tracker->is_foreign;
	tracker->clock_offset_ns = kt_monotonic_offset_ns();
	pthread_mutex_init(&tracker->lock, NULL);
	err = open_descriptors(tracker);
	if (err) {
		close_tracker(&tracker->provider);
		errno = -err;
		return kt_fail_errno(error, "cannot follow what programs map");
	}
	tracker->mappings.horizon_ns = now_ns(tracker);
	tracker->provider = (struct kt_name_provider){
		.fd = tracker->sideband.fd,
		.update = update,
		.put_names = put_no_names,
		.close = close_tracker,
	};
	*result = tracker;
	*provider = &tracker->provider;
	return 0;
}

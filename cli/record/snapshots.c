// SPDX-License-Identifier: MIT
#include "snapshots.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "../message.h"
#include "../output.h"
#include "../text.h"

/* The default --max-size leaves room for at least this many of the largest snapshots. */
#define DEFAULT_ROOM 8
/* For guessing a snapshot's size before taking it. */
#define NAME_BYTES (256 << 10)
#define EVENT_BYTES 64

static bool is_about_marks(const char *rule)
{
	rule += strspn(rule, " \t\n\v\f\r");
	return strncmp(rule, "mark", 4) == 0 || strncmp(rule, "interval", 8) == 0;
}

int snapshots_open(struct snapshots *snapshots, const struct plan *plan, const sigset_t *child_mask)
{
	struct limits limits = { plan->max_snapshots, plan->max_bytes };
	int status = STATUS_OK;

	*snapshots = (struct snapshots){ .plan = plan, .child_mask = child_mask, .folder.fd = -1 };
	for (size_t i = 0; i < plan->options.trigger_count; i++)
		limits.shared_with_marks |= is_about_marks(plan->options.triggers[i]);
	if (limits.shared_with_marks && limits.count == 1)
		return misuse("triggers on marks get half of --max-snapshots: give 2 or more");
	if (plan->on_snapshot && !is_runnable(plan->on_snapshot))
		return fail("--on-snapshot: '%s' is no program that can be run; it takes neither "
			    "arguments nor shell syntax, so put those in a script",
			    plan->on_snapshot);
	/* A stream needs the folder only if someone asks for a snapshot. */
	if (is_flight(plan))
		status = folder_open(&snapshots->folder, plan->path, plan->group);
	snapshots->folder.limits = limits;
	return status;
}

static uint64_t ring_bytes(const struct kutap_status *status)
{
	return status->buffer_bytes * MAX(status->cpu_count, sysconf(_SC_NPROCESSORS_ONLN));
}

void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder)
{
	uint64_t largest_bytes = ring_bytes(kutap_recorder_status(recorder));
	struct limits *limits = &snapshots->folder.limits;

	snapshots->recorder = recorder;
	if (!snapshots->plan->has_max_bytes || !is_flight(snapshots->plan))
		limits->bytes = MAX(DEFAULT_MAX_BYTES, DEFAULT_ROOM * largest_bytes);
	else if (limits->bytes && limits->bytes >> limits->shared_with_marks < largest_bytes)
		warning("a snapshot of full rings takes %s, for which --max-size leaves no room: "
			"raise that, or lower --buffer",
			BYTES_TEXT(largest_bytes));
}

static int fail_early(struct kutap_error *error, int number, const char *message)
{
	snprintf(error->message, sizeof(error->message), "%s", message);
	return error->code = -number;
}

static int open_folder_late(struct snapshots *snapshots, struct kutap_error *error)
{
	struct folder folder;

	if (snapshots->folder.fd >= 0)
		return 0;
	if (!output_is_file(snapshots->plan->path))
		return fail_early(error, EINVAL, "snapshots go beside -o, and that is no file");
	if (folder_open(&folder, snapshots->plan->path, snapshots->plan->group)) {
		if (folder.fd >= 0)
			close(folder.fd);
		return fail_early(error, EIO, "its folder cannot be used");
	}
	folder.limits = snapshots->folder.limits;
	snapshots->folder = folder;
	return 0;
}

/* Only a person's own request may take the last of the disk. */
static int check_disk(const struct snapshots *snapshots, struct kutap_error *error)
{
	const struct kutap_status *status = kutap_recorder_status(snapshots->recorder);

	if (folder_lacks_room(&snapshots->folder,
			      NAME_BYTES + MIN(ring_bytes(status), status->events * EVENT_BYTES)))
		return fail_early(error, ENOSPC, "the disk is nearly full: make room");
	return 0;
}

static int write_file(struct snapshots *snapshots, const struct kutap_firing *firing,
		      struct kutap_error *error)
{
	int64_t marker = firing && is_about_marks(firing->rule) ? (int64_t)firing->uid : NO_MARKER;
	struct kutap_snapshot_result result = { .size = sizeof(result) };
	const struct folder *folder = &snapshots->folder;
	struct draft draft;
	int err = folder_begin_draft(folder, marker, &draft, error)
		?: kutap_recorder_snapshot(snapshots->recorder, draft.fd, firing, &result, error)
		?: folder_keep_draft(folder, &draft, snapshots->last_path, error);

	folder_end_draft(folder, &draft);
	if (!err)
		snapshots->last_result = result;
	return err;
}

static void run_program(struct snapshots *snapshots)
{
	char *words[] = { (char *)snapshots->plan->on_snapshot, snapshots->last_path, NULL };

	snapshots_reap(snapshots, false);
	for (size_t i = 0; i < MAX_PROGRAMS; i++) {
		if (!snapshots->programs[i].pid) {
			child_start(&snapshots->programs[i], words, snapshots->child_mask, true);
			return;
		}
	}
	warning("not running %s on %s, because %d earlier runs have not ended", words[0], words[1],
		MAX_PROGRAMS);
}

bool snapshots_take(struct snapshots *snapshots, const struct kutap_firing *firing)
{
	const struct kutap_snapshot_result *result = &snapshots->last_result;
	struct kutap_error *error = &snapshots->last_error;

	if (open_folder_late(snapshots, error) || (firing && check_disk(snapshots, error)) ||
	    write_file(snapshots, firing, error)) {
		snapshots->failed++;
		fail("no snapshot was written: %s", error->message);
		return false;
	}
	snapshots->written++;
	snapshots->last_unix_s = time(NULL);
	note("wrote %s: the last %s, in %s", snapshots->last_path,
	     DURATION_TEXT(result->duration_ns), BYTES_TEXT(result->bytes));
	if (result->overwritten_bytes)
		note("its oldest %s were overwritten before they could be copied",
		     BYTES_TEXT(result->overwritten_bytes));
	if (snapshots->plan->on_snapshot)
		run_program(snapshots);
	return true;
}

/* Writing a snapshot can itself be slow, and must not cause the next. */
static bool is_our_own(const struct kutap_firing *firing)
{
	return firing->pid == (uint32_t)getpid() &&
	       strcmp(firing->thread_name, program_invocation_short_name) == 0;
}

static void add_firing(struct snapshots *snapshots, const struct kutap_firing *firing)
{
	struct waiting_firing *waiting = snapshots->waiting;

	while (waiting < snapshots->waiting + snapshots->waiting_count &&
	       waiting->firing.rule != firing->rule)
		waiting++;
	if (waiting < snapshots->waiting + snapshots->waiting_count ||
	    snapshots->waiting_count == MAX_WAITING_FIRINGS) {
		snapshots->merged_firings++;
		return;
	}
	snapshots->firings++;
	snapshots->waiting_count++;
	waiting->firing = *firing;
	waiting->due_ns = monotonic_ns() + snapshots->plan->after_ns;
	snprintf(waiting->thread_name, sizeof(waiting->thread_name), "%s", firing->thread_name);
	if (firing->dur_ns)
		note("'%s' fired on %s/%u, at %s%s", firing->rule, firing->thread_name, firing->tid,
		     DURATION_TEXT(firing->dur_ns), firing->unfinished ? " and counting" : "");
	else
		note("'%s' fired on %s/%u", firing->rule, firing->thread_name, firing->tid);
}

int64_t snapshots_catch_up(struct snapshots *snapshots, int64_t now_ns)
{
	struct waiting_firing *first = snapshots->waiting;
	const struct kutap_firing *firing;

	while ((firing = kutap_recorder_next_firing(snapshots->recorder)))
		if (!is_our_own(firing))
			add_firing(snapshots, firing);
	while (snapshots->waiting_count && first->due_ns <= now_ns) {
		first->firing.thread_name = first->thread_name;
		snapshots_take(snapshots, &first->firing);
		memmove(first, first + 1, --snapshots->waiting_count * sizeof(*first));
	}
	return snapshots->waiting_count ? first->due_ns : NEVER;
}

void snapshots_reap(struct snapshots *snapshots, bool wait)
{
	for (struct child *child = snapshots->programs; child < snapshots->programs + MAX_PROGRAMS;
	     child++) {
		if (!child->pid)
			continue;
		if (wait)
			child_end(child, 0);
		/* One that outlasts the wait has used it up for all. */
		if (!child_reap(child))
			wait = false;
		else if (child->status)
			warning("%s ended with status %d", snapshots->plan->on_snapshot,
				child->status);
	}
}

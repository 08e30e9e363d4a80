// SPDX-License-Identifier: MIT
/*
 * The titles and inner pids of processes, and the workqueues of kworkers. No event has them, so
 * /proc is walked: a little at each pass of a stream, and at once for its end or for a snapshot.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "record/containers/containers.h"
#include "record/containers/title.h"
#include "record/procfs.h"
#include "record/system.h"

#define MAX_PROCESSES 65536
#define PASS_BUDGET_NS NS_PER_MS
#define LAST_BUDGET_NS (100 * NS_PER_MS)
/* A walk is followed by a rest of this many times its work, within these bounds. */
#define REST_FACTOR 500
#define MIN_REST_NS (250 * NS_PER_MS)
#define MAX_REST_NS (2 * NS_PER_S)
/* The rings are not drained while a read hangs, so a stream then does without titles for a while. */
#define HUNG_REST_NS (30 * NS_PER_S)
/* A kworker's name has only its latest workqueue, which says nothing of longer ago than this. */
#define WORKQUEUE_AGE_NS (3 * NS_PER_S)
/* A process sets its title soon after its fork, so the next walk reads it once more. */
#define READINGS 2
#define BATCH 16
/* However slow the machine is, the last walk gets this far, unless processes hang. */
#define LAST_LEAST_COUNT 256
#define WORKER_PREFIX "kworker/"

struct process {
	uint32_t pid;
	uint32_t inner_pid;
	uint64_t
		inode; /* of its folder in /proc, which tells it from an earlier one with its pid */
	int64_t start_ns; /* these three are on the kernel's CLOCK_MONOTONIC */
	int64_t read_ns;
	int64_t from_ns; /* since when it may have had this title */
	uint32_t walk; /* the last that found it */
	uint32_t readings;
	uint32_t record_count;
	bool is_worker;
	bool is_dirty;
	char name[KUTAP_COMM_BYTES];
	char title[KT_TITLE_BYTES];
};

struct processes {
	struct kt_name_provider provider;
	struct kt_table all;
	int64_t offset_ns; /* of our CLOCK_MONOTONIC from the kernel's */
	int64_t boot_minus_monotonic_ns;

	DIR *folder; /* NULL between walks */
	uint32_t walk;
	int64_t work_ns; /* of this walk so far */
	int64_t rest_until_ns;
	int64_t hung_until_ns;
	bool has_dirty;

	struct process *batch[BATCH];
	size_t count;
	struct kt_proc_reader *reader; /* during a pass, once it is needed */
};

static void set_title(struct processes *processes, struct process *process, const char *title)
{
	int64_t now_ns = kt_monotonic_ns() - processes->offset_ns;
	bool has_gap = process->is_worker && now_ns - process->read_ns > WORKQUEUE_AGE_NS;

	if (strncmp(title, process->title, sizeof(process->title) - 1) != 0 || has_gap) {
		snprintf(process->title, sizeof(process->title), "%s", title);
		process->from_ns = has_gap ? MAX(now_ns - WORKQUEUE_AGE_NS, 0) : process->read_ns;
		process->is_dirty = processes->has_dirty = true;
	}
	process->read_ns = now_ns;
}

/* The kernel adds "-NAME" to a kworker's name, or "+NAME" while it is at work. */
static void read_workqueue(struct processes *processes, struct process *process)
{
	char name[KT_TITLE_BYTES], *sign;

	if (!kt_read_textf(name, sizeof(name), "/proc/%u/comm", process->pid))
		return;
	sign = strpbrk(name, "+-");
	if (sign)
		*sign = '-';
	set_title(processes, process, sign ? name : "");
}

/* "NSpid:" has the pid in each namespace, the innermost last. */
static uint32_t inner_pid_of(const char *status)
{
	const char *pids = kt_text_after(status, "\nNSpid:");
	const char *end = pids ? strchr(pids, '\n') : NULL;
	const char *last = end ? memrchr(pids, '\t', end - pids) : NULL;

	return last ? strtoul(last, NULL, 10) : 0;
}

/* Returns whether it has a command line to read. */
static bool take_stat(struct processes *processes, struct process *process, const char *text)
{
	struct kt_proc_stat stat;
	char status[4096];

	if (!text || !kt_proc_parse_stat(text, &stat))
		return false;
	memcpy(process->name, stat.name, sizeof(process->name));
	if (process->readings == 1) {
		process->start_ns = kt_proc_start_ns(&stat, processes->boot_minus_monotonic_ns);
		process->is_worker =
			stat.is_kernel && !strncmp(stat.name, WORKER_PREFIX, strlen(WORKER_PREFIX));
		if (!stat.is_kernel &&
		    kt_read_textf(status, sizeof(status), "/proc/%u/status", process->pid))
			process->inner_pid = inner_pid_of(status);
		if (process->inner_pid)
			process->is_dirty = processes->has_dirty = true;
	}
	if (stat.is_kernel)
		process->readings = READINGS;
	if (process->is_worker)
		read_workqueue(processes, process);
	return !stat.is_kernel;
}

/* Both files can block for as long as their process hangs, so a helper reads them. */
static void read_batch(struct processes *processes)
{
	struct kt_proc_read reads[BATCH];
	size_t count = processes->count, kept = 0;

	processes->count = 0;
	if (!count)
		return;
	if (!processes->reader && !(processes->reader = kt_proc_reader_open())) {
		processes->provider.out_of_memory = true;
		return;
	}
	for (size_t i = 0; i < count; i++)
		reads[i] =
			(struct kt_proc_read){ processes->batch[i]->pid, processes->batch[i]->pid };
	kt_proc_reader_read(processes->reader, "stat", reads, count);
	for (size_t i = 0; i < count; i++) {
		if (!take_stat(processes, processes->batch[i], reads[i].text))
			continue;
		processes->batch[kept] = processes->batch[i];
		reads[kept++] = reads[i];
	}
	kt_proc_reader_read(processes->reader, "cmdline", reads, kept);
	for (size_t i = 0; i < kept; i++) {
		char title[KT_TITLE_BYTES];

		if (!reads[i].text)
			continue;
		kt_process_title(reads[i].text, processes->batch[i]->name, title);
		set_title(processes, processes->batch[i], title);
	}
}

static void visit(struct processes *processes, uint32_t pid, uint64_t inode)
{
	struct process *process = kt_table_find(&processes->all, kt_mix(0, pid), NULL, NULL);

	if (!process && processes->all.count < MAX_PROCESSES) {
		process = kt_table_add_new(&processes->all, kt_mix(0, pid), sizeof(*process));
		processes->provider.out_of_memory |= !process;
	}
	if (!process)
		return;
	if (process->pid != pid || process->inode != inode)
		*process = (struct process){ .pid = pid,
					     .inode = inode,
					     .record_count = process->record_count };
	process->walk = processes->walk;
	if (process->is_worker) {
		read_workqueue(processes, process);
	} else if (process->readings < READINGS) {
		process->readings++;
		processes->batch[processes->count++] = process;
		if (processes->count == BATCH)
			read_batch(processes);
	}
}

static void end_walk(struct processes *processes)
{
	struct kt_table *all = &processes->all;

	closedir(processes->folder);
	processes->folder = NULL;
	/* A removal moves a later item into the slot. */
	for (size_t i = 0; i < all->capacity; i++) {
		struct process *process;

		while ((process = all->slots[i].item) && process->walk != processes->walk) {
			kt_table_remove(all, all->slots[i].hash, process);
			free(process);
		}
	}
	processes->rest_until_ns =
		kt_monotonic_ns() +
		MIN(MAX(REST_FACTOR * processes->work_ns, MIN_REST_NS), MAX_REST_NS);
}

/* Goes on with a walk, or begins one, until that time and for at least that many processes. */
static void walk_until(struct processes *processes, int64_t until_ns, size_t least_count)
{
	int64_t start_ns = kt_monotonic_ns();
	const struct dirent *entry;

	if (!processes->folder) {
		processes->folder = opendir("/proc");
		if (!processes->folder) {
			processes->provider.out_of_memory |= errno == ENOMEM;
			return;
		}
		processes->walk++;
		processes->work_ns = 0;
	}
	while ((entry = readdir(processes->folder))) {
		if (entry->d_name[0] < '1' || entry->d_name[0] > '9')
			continue;
		visit(processes, strtoul(entry->d_name, NULL, 10), entry->d_ino);
		least_count -= !!least_count;
		if ((!least_count || kt_proc_reader_has_hung(processes->reader)) &&
		    kt_monotonic_ns() >= until_ns)
			break;
	}
	read_batch(processes);
	if (kt_proc_reader_has_hung(processes->reader))
		processes->hung_until_ns = kt_monotonic_ns() + HUNG_REST_NS;
	kt_proc_reader_close(processes->reader);
	processes->reader = NULL;
	processes->work_ns += kt_monotonic_ns() - start_ns;
	if (!entry)
		end_walk(processes);
}

static int put_process(struct process *process, const struct kt_name_sink *sink,
		       struct kutap_error *error)
{
	uint32_t index = MIN(process->record_count, KT_MAX_PROCESS_RECORDS - 1);
	/* The last record must not speak for the changes that have no room. */
	bool is_last = index == KT_MAX_PROCESS_RECORDS - 1;
	char text[KT_TITLE_BYTES + 64];
	int err = 0;

	snprintf(text, sizeof(text), "%" PRId64 " %" PRId64 " %u %s", process->start_ns,
		 process->from_ns, process->inner_pid, is_last ? "" : process->title);
	if (process->record_count < KT_MAX_PROCESS_RECORDS)
		err = kt_put_name(sink, KT_NAME_PROCESS, index, process->pid, text, error);
	if (!err) {
		process->record_count = index + 1;
		process->is_dirty = false;
	}
	return err;
}

/* A snapshot may come days after a title was read. */
static void expire_titles(struct processes *processes)
{
	for (size_t i = 0; i < processes->all.capacity; i++) {
		struct process *process = processes->all.slots[i].item;

		if (process && *process->title)
			process->readings = MIN(process->readings, READINGS - 1);
	}
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set which,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct processes *processes = (struct processes *)provider;
	int64_t now_ns = kt_monotonic_ns();
	int err = 0;

	if (which == KT_NAMES_ALL)
		expire_titles(processes);
	if (which != KT_NAMES_NEW) {
		if (processes->folder)
			walk_until(processes, now_ns + LAST_BUDGET_NS, LAST_LEAST_COUNT);
		if (!processes->folder)
			walk_until(processes, now_ns + LAST_BUDGET_NS, LAST_LEAST_COUNT);
	} else if (now_ns >= processes->hung_until_ns &&
		   (processes->folder || now_ns >= processes->rest_until_ns)) {
		walk_until(processes, now_ns + PASS_BUDGET_NS, BATCH);
	}
	if (which != KT_NAMES_ALL && !processes->has_dirty)
		return 0;
	for (size_t i = 0; i < processes->all.capacity && !err; i++) {
		struct process *process = processes->all.slots[i].item;

		if (process && which == KT_NAMES_ALL) {
			process->record_count = 0;
			process->is_dirty = process->inner_pid || *process->title;
		}
		if (process && process->is_dirty)
			err = put_process(process, sink, error);
	}
	processes->has_dirty = err;
	return err;
}

static void update(struct kt_name_provider *provider)
{
}

static void close_processes(struct kt_name_provider *provider)
{
	struct processes *processes = (struct processes *)provider;

	if (processes->folder)
		closedir(processes->folder);
	kt_table_free(&processes->all, free);
	free(processes);
}

int kt_processes_open(struct kt_name_provider **provider, struct kutap_error *error)
{
	struct processes *processes;

	*provider = NULL;
	if (!kt_proc_in_init_pidns())
		return 0;
	processes = calloc(1, sizeof(*processes));
	if (!processes)
		return kt_no_memory(error);
	processes->provider = (struct kt_name_provider){
		.fd = -1,
		.update = update,
		.put_names = put_names,
		.close = close_processes,
	};
	processes->offset_ns = kt_monotonic_offset_ns();
	processes->boot_minus_monotonic_ns =
		kt_clock_ns(CLOCK_BOOTTIME) - kt_monotonic_ns() + processes->offset_ns;
	*provider = &processes->provider;
	return 0;
}

// SPDX-License-Identifier: MIT
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "analyze/replay/replay.h"

#define STACK_BYTES (256 << 10)
/* Left to the rest of the machine, which must still be able to fork. */
#define SPARE_THREADS 500
/* The start lies this far ahead, so that every thread is ready for it. */
#define LEAD_NS (2 * NS_PER_MS)
#define LEAD_PER_THREAD_NS (100 * NS_PER_US)
#define SPINS_PER_CHECK 256

enum latch {
	LATCH_CLOSED,
	LATCH_AWAITED,
	LATCH_OPEN,
};

static void wait_latch(uint32_t *latch)
{
	uint32_t seen = LATCH_CLOSED;

	__atomic_compare_exchange_n(latch, &seen, LATCH_AWAITED, false, __ATOMIC_ACQUIRE,
				    __ATOMIC_ACQUIRE);
	while (__atomic_load_n(latch, __ATOMIC_ACQUIRE) != LATCH_OPEN)
		syscall(SYS_futex, latch, FUTEX_WAIT_PRIVATE, LATCH_AWAITED, NULL, NULL, 0);
}

static void open_latch(uint32_t *latch)
{
	if (__atomic_exchange_n(latch, LATCH_OPEN, __ATOMIC_RELEASE) == LATCH_AWAITED)
		syscall(SYS_futex, latch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void sleep_until(int64_t time_ns)
{
	struct timespec until = { time_ns / NS_PER_S, time_ns % NS_PER_S };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

/* cpu_ns is the thread's total CPU time, so the cost of sleeping and waking counts as work. */
static void work_until(int64_t cpu_ns)
{
	while (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) < cpu_ns)
		for (int i = 0; i < SPINS_PER_CHECK; i++)
			__asm__ volatile("");
}

static int64_t runqueue_ns(const struct kt_worker *worker)
{
	char path[64], text[96], *rest;

	snprintf(path, sizeof(path), "/proc/self/task/%ld/schedstat", worker->tid);
	if (!kt_read_text(path, text, sizeof(text)))
		return -1;
	rest = strchr(text, ' ');
	return rest ? strtoll(rest, NULL, 10) : -1;
}

static void set_name_and_nice(const struct kt_worker *worker)
{
	const struct kutap_thread *thread = worker->figures.thread;
	char name[16];

	snprintf(name, sizeof(name), ":%s", thread->name);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_TIMERSLACK, 1);
	/*
	 * Only lowers the priority. Raising it above the machine's own work is the caller's choice.
	 */
	if (thread->priority > KT_NICE_0_PRIORITY)
		setpriority(PRIO_PROCESS, 0,
			    getpriority(PRIO_PROCESS, 0) +
				    MIN(thread->priority - KT_NICE_0_PRIORITY, 19));
}

static void run_steps(struct kt_worker *worker)
{
	struct kutap_replay_times *times = &worker->figures.latest;
	int64_t start_ns = worker->replay->start_ns;
	int64_t first_cpu_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID), cpu_ns = first_cpu_ns;

	for (size_t i = 0; i < worker->step_count; i++) {
		struct kt_step *step = &worker->steps[i];

		if (!i && (step->work_ns || step->action == KT_ACTION_WAKE))
			sleep_until(start_ns);
		cpu_ns += step->work_ns;
		if (step->work_ns)
			work_until(cpu_ns);
		if (step->action == KT_ACTION_SLEEP)
			sleep_until((i || step->work_ns ? kt_clock_ns(CLOCK_MONOTONIC) : start_ns) +
				    step->sleep_ns);
		else if (step->action == KT_ACTION_WAIT)
			wait_latch(&step->latch);
		else if (step->action == KT_ACTION_WAKE)
			open_latch(&step->woken->steps[step->woken_step].latch);
	}
	times->run_ns = MAX(kt_clock_ns(CLOCK_MONOTONIC) - start_ns, 0);
	times->cpu_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - first_cpu_ns;
}

static void *worker_main(void *context)
{
	struct kt_worker *worker = context;
	struct kutap_replay *replay = worker->replay;

	set_name_and_nice(worker);
	wait_latch(&replay->start_latch);
	if (replay->cancelled)
		return NULL;
	worker->tid = syscall(SYS_gettid);
	worker->waited_before_ns = runqueue_ns(worker);
	run_steps(worker);
	if (!__atomic_sub_fetch(&replay->working, 1, __ATOMIC_ACQ_REL))
		open_latch(&replay->done_latch);
	/* Exiting is work that the recorded thread may not have done. */
	wait_latch(&replay->exit_latch);
	return NULL;
}

static long read_number(const char *path, const char *after)
{
	char text[128], *at, *end;
	long number;

	if (!kt_read_text(path, text, sizeof(text)) || !(at = strstr(text, after)))
		return -1;
	number = strtol(at + strlen(after), &end, 10);
	return end > at + strlen(after) ? number : -1;
}

/* Checks in advance: hitting a limit would briefly leave the whole machine unable to fork. */
static int check_limits(size_t count, struct kutap_error *error)
{
	long existing = MAX(read_number("/proc/loadavg", "/"), 0) + SPARE_THREADS;
	struct rlimit processes = { RLIM_INFINITY };
	bool bound =
		!getrlimit(RLIMIT_NPROC, &processes) && geteuid() && processes.rlim_cur < LONG_MAX;
	const struct {
		const char *name;
		long limit;
		long in_use;
		long per_thread;
	} limits[] = {
		{ "kernel.pid_max", read_number("/proc/sys/kernel/pid_max", ""), existing, 1 },
		{ "kernel.threads-max", read_number("/proc/sys/kernel/threads-max", ""), existing,
		  1 },
		{ "vm.max_map_count", read_number("/proc/sys/vm/max_map_count", ""), SPARE_THREADS,
		  2 },
		{ "ulimit -u", bound ? (long)processes.rlim_cur : -1, 1, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		long room = MAX(limits[i].limit - limits[i].in_use, 0) / limits[i].per_thread;

		if (limits[i].limit >= 0 && count > (size_t)room)
			return kt_fail(
				error, -EAGAIN,
				"the replay needs %zu threads, but %s is %ld, which leaves room for "
				"%ld: raise it, or select fewer threads or a shorter window",
				count, limits[i].name, limits[i].limit, room);
	}
	return 0;
}

/* Returns how many threads it started. *errnum is the error that stopped it, or 0. */
static size_t start_workers(struct kutap_replay *replay, int *errnum)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	size_t count = 0;

	*errnum = pthread_attr_init(&attributes);
	if (*errnum)
		return 0;
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	for (; count < replay->worker_count; count++) {
		struct kt_worker *worker = replay->workers[count];

		*errnum = pthread_create(&worker->handle, &attributes, worker_main, worker);
		if (*errnum)
			break;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return count;
}

static void close_latches(struct kutap_replay *replay)
{
	replay->start_latch = replay->done_latch = replay->exit_latch = LATCH_CLOSED;
	for (size_t i = 0; i < replay->worker_count; i++)
		for (size_t j = 0; j < replay->workers[i]->step_count; j++)
			if (replay->workers[i]->steps[j].action == KT_ACTION_WAIT)
				replay->workers[i]->steps[j].latch = LATCH_CLOSED;
}

/* Reads schedstat only once all workers are done, so that the reads disturb none of them. */
static void await_workers(struct kutap_replay *replay)
{
	wait_latch(&replay->done_latch);
	for (size_t i = 0; i < replay->worker_count; i++) {
		struct kt_worker *worker = replay->workers[i];

		worker->figures.latest.runqueue_ns =
			worker->waited_before_ns < 0
				? -1
				: MAX(runqueue_ns(worker) - worker->waited_before_ns, -1);
	}
}

static int64_t add_delays(int64_t a_ns, int64_t b_ns)
{
	return a_ns < 0 || b_ns < 0 ? -1 : a_ns + b_ns;
}

static void update_mean(struct kutap_replay_figures *figures, struct kutap_replay_times *sum,
			int64_t runs)
{
	sum->run_ns += figures->latest.run_ns;
	sum->cpu_ns += figures->latest.cpu_ns;
	sum->runqueue_ns = add_delays(sum->runqueue_ns, figures->latest.runqueue_ns);
	figures->mean.run_ns = sum->run_ns / runs;
	figures->mean.cpu_ns = sum->cpu_ns / runs;
	figures->mean.runqueue_ns = sum->runqueue_ns < 0 ? -1 : sum->runqueue_ns / runs;
}

static void sum_up(struct kutap_replay *replay)
{
	struct kutap_replay_times *total = &replay->total.latest;

	replay->runs++;
	*total = (struct kutap_replay_times){ 0 };
	for (size_t i = 0; i < replay->worker_count; i++) {
		struct kt_worker *worker = replay->workers[i];

		total->run_ns = MAX(total->run_ns, worker->figures.latest.run_ns);
		total->cpu_ns += worker->figures.latest.cpu_ns;
		total->runqueue_ns =
			add_delays(total->runqueue_ns, worker->figures.latest.runqueue_ns);
		update_mean(&worker->figures, &worker->sum, replay->runs);
	}
	update_mean(&replay->total, &replay->sum, replay->runs);
}

int kutap_replay_run(struct kutap_replay *replay, struct kutap_error *error)
{
	int errnum, err = check_limits(replay->worker_count, error);
	size_t started;

	if (err)
		return err;
	close_latches(replay);
	replay->working = replay->worker_count;
	started = start_workers(replay, &errnum);
	replay->cancelled = errnum;
	replay->start_ns =
		kt_clock_ns(CLOCK_MONOTONIC) + LEAD_NS + (int64_t)started * LEAD_PER_THREAD_NS;
	open_latch(&replay->start_latch);
	if (!replay->cancelled)
		await_workers(replay);
	open_latch(&replay->exit_latch);
	for (size_t i = 0; i < started; i++)
		pthread_join(replay->workers[i]->handle, NULL);
	if (replay->cancelled)
		return kt_fail(
			error, -EAGAIN,
			"the replay needs %zu threads, but only %zu could be started: raise "
			"ulimit -u, ulimit -v or the cgroup's pids.max, or select fewer threads or "
			"a shorter window",
			replay->worker_count, started);
	sum_up(replay);
	return 0;
}

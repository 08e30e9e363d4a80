// SPDX-License-Identifier: MIT
/*
 * drain FOLDER [CPUS]
 *
 * Measures how many events a second the recorder can take from each of 256 busy CPUs, and fails if
 * that is less than a busy server makes. The rings are simulated, and together far larger than any
 * cache. The recorder and its file, which is made in the folder and deleted, are real.
 *
 * Rates follow from CPU times, and so assume that each thread has a CPU and the disk keeps up.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "../record/simulated_cpus.h"
#include "base/util.h"

/* Events a second on each CPU: what KUtrace quotes for a busy server, and Redis at full tilt. */
#define BUSY_RATE 200e3
#define FULL_TILT_RATE 1.5e6

#define RING_BLOCKS 12
#define PASS_BLOCKS 8
#define PASSES 2
#define RUNS 3

struct job {
	const char *name;
	double least_rate; /* 0 for a way that is only shown for comparison */
	uint32_t flags;
	bool discards; /* to /dev/null, which shows how much of the time is the file's */
};

struct cost {
	double own_s; /* of the thread that calls the recorder */
	double all_s;
	double blocks;
	double events;
	double file_bytes;
	size_t threads; /* that share the rest */
};

static struct kutap_error error;

static void check(int result)
{
	if (result)
		errx(1, "%s", error.message);
}

static double cpu_s(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Call it with -1 before the work, and with 1 after. */
static void add_times(struct cost *cost, int sign)
{
	cost->own_s += sign * cpu_s(CLOCK_THREAD_CPUTIME_ID);
	cost->all_s += sign * cpu_s(CLOCK_PROCESS_CPUTIME_ID);
}

static void stream(struct kutap_recorder *recorder, const char *folder, struct cost *cost)
{
	int fd = folder ? open(folder, O_TMPFILE | O_WRONLY, 0600) : open("/dev/null", O_WRONLY);

	if (fd < 0)
		err(1, "cannot make a file");
	check(kutap_recorder_stream(recorder, fd, 0, &error)
		      ?: kutap_recorder_start(recorder, &error));
	for (int pass = 0; pass < PASSES; pass++) {
		simulate(recorder, PASS_BLOCKS * SIMULATED_BLOCK_NS, 1);
		add_times(cost, -1);
		check(kt_recorder_collect(recorder, &error) ?: kt_stream_drain(recorder, &error));
		add_times(cost, 1);
	}
	check(kutap_recorder_finish(recorder, &error));
	cost->file_bytes = kutap_recorder_status(recorder)->written_bytes;
	close(fd);
}

/* Writers overwrite the oldest blocks at their own rate, so the copying has to be faster. */
static void capture(struct kutap_recorder *recorder, struct cost *cost)
{
	struct kutap_snapshot *snapshot;

	check(kutap_recorder_start(recorder, &error));
	simulate(recorder, PASS_BLOCKS * SIMULATED_BLOCK_NS, 1);
	add_times(cost, -1);
	check(kutap_recorder_capture(recorder, NULL, &snapshot, &error));
	add_times(cost, 1);
	kutap_snapshot_close(snapshot);
}

static struct cost measure(const struct job *job, const char *folder, uint32_t cpus)
{
	struct kutap_recorder *recorder = simulated_recorder(cpus, RING_BLOCKS, job->flags);
	struct cost cost = { .threads = kt_recorder_threads(recorder) };

	if (job->flags & KUTAP_RECORDER_SNAPSHOTS)
		capture(recorder, &cost);
	else
		stream(recorder, job->discards ? NULL : folder, &cost);
	if (kutap_recorder_status(recorder)->lost_events)
		errx(1, "events were lost");
	cost.events = kutap_recorder_status(recorder)->events;
	for (struct kt_ring *ring = recorder->rings.all; ring < recorder->rings.all + cpus;
	     ring++) {
		uint64_t head = kt_ring_head(ring);
		struct kt_block_info last;

		kt_ring_describe(ring, head, head, &last);
		cost.blocks += head - 1 + (double)last.bytes / KUTAP_BLOCK_BYTES;
	}
	kutap_recorder_close(recorder);
	return cost;
}

static double slowest_thread_s(struct cost cost)
{
	return MAX(cost.own_s, cost.threads ? (cost.all_s - cost.own_s) / cost.threads : 0);
}

static bool report(const struct job *job, const char *folder, uint32_t cpus)
{
	struct cost best = measure(job, folder, cpus);
	double rate;

	for (int run = 1; run < RUNS; run++) {
		struct cost cost = measure(job, folder, cpus);

		if (slowest_thread_s(cost) < slowest_thread_s(best))
			best = cost;
	}
	rate = best.events / slowest_thread_s(best) / cpus;
	printf("%-26s%8zu%9.1f%9.1f%10.0f%9.2f%9.2f%9.0f%s\n", job->name, best.threads,
	       best.own_s * 1e6 / best.blocks, MAX(best.all_s - best.own_s, 0) * 1e6 / best.blocks,
	       best.events / best.blocks, rate / 1e6, best.file_bytes / best.events,
	       best.file_bytes / slowest_thread_s(best) / 1e6,
	       rate < job->least_rate ? " (target missed)" : "");
	return rate >= job->least_rate;
}

int main(int argc, char **argv)
{
	static const struct job jobs[] = {
		{ "stream", BUSY_RATE },
		{ "  to /dev/null", .discards = true },
		{ "stream -z, one thread", 0, KUTAP_RECORDER_COMPRESS },
		{ "stream -z", BUSY_RATE, KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_THREADS },
		{ "  to /dev/null", 0, KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_THREADS,
		  .discards = true },
		{ "capture, one thread", 0, KUTAP_RECORDER_SNAPSHOTS },
		{ "capture", FULL_TILT_RATE, KUTAP_RECORDER_SNAPSHOTS | KUTAP_RECORDER_THREADS },
	};
	uint32_t cpus = argc > 2 ? strtoul(argv[2], NULL, 10) : 256;
	bool is_met = true;

	if (argc < 2 || !cpus)
		errx(2, "usage: drain FOLDER [CPUS]");
	printf("%26s%8s%18s%10s%9s%18s\n", "", "more", "us a block", "events", "M/s on", "file");
	printf("%26s%8s%9s%9s%10s%9s%9s%9s\n", "", "threads", "caller", "others", "a block",
	       "each CPU", "B/event", "MB/s");
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		is_met &= report(&jobs[i], argv[1], cpus);
	return !is_met;
}

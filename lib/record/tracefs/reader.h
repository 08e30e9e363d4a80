/* SPDX-License-Identifier: MIT */
/* Reads a tracefs instance's per-CPU trace_pipe_raw files, and merges their records by time. */
#ifndef KT_TRACEFS_READER_H
#define KT_TRACEFS_READER_H

#include "format/records.h"
#include "record/source.h"
#include "record/tracefs/instance.h"

struct kt_tracefs_cpu;

/* The kernel's stamps become ticks as ((stamp - stamp_base) * rate >> 32) + tick_base. */
struct kt_tracefs_clock {
	const char *name; /* tracefs's */
	uint32_t shift; /* with a rate of 0, they are merely shifted */
	uint64_t rate;
	uint64_t stamp_base;
	uint64_t tick_base;
};

struct kt_tracefs_callbacks {
	int (*record)(void *context, uint32_t cpu, const struct kt_record *record);
	/* Records were overwritten between the CPU's last one and its next, at until_ticks. */
	int (*loss)(void *context, uint32_t cpu, uint64_t until_ticks, uint64_t count);
	void *context;
};

struct kt_tracefs_reader {
	struct kt_instance instance;
	struct kt_tracefs_clock clock;
	struct kt_tracefs_callbacks callbacks;
	uint64_t buffer_bytes;
	int fd; /* readable when reading is due */
	int timer_fd;
	int pages_fd; /* readable when some CPU's buffer is filling */
	struct kt_tracefs_cpu **cpus; /* by id */
	size_t cpu_capacity;
	struct kt_tracefs_cpu **heap;
	size_t heap_capacity;
	size_t heap_count;
};

/* Close it also after a failure. */
int kt_tracefs_reader_open(struct kt_tracefs_reader *reader, const struct kt_options *options,
			   struct kt_tracefs_clock clock, struct kt_tracefs_callbacks callbacks,
			   struct kutap_error *error);
void kt_tracefs_reader_close(struct kt_tracefs_reader *reader);

/* Makes the reader's descriptor readable whenever `fd` is. */
int kt_tracefs_watch(struct kt_tracefs_reader *reader, int fd, struct kutap_error *error);
/* Starts or stops making the reader's descriptor readable periodically. */
void kt_tracefs_set_timer(struct kt_tracefs_reader *reader, bool on);

/* Delivers all records up to until_ticks. The callbacks may fail only with -ENOMEM. */
int kt_tracefs_read(struct kt_tracefs_reader *reader, uint64_t until_ticks,
		    struct kutap_error *error);

/* Switches tracing and all tracepoints off, and delivers what is left. */
int kt_tracefs_stop(struct kt_tracefs_reader *reader, struct kutap_error *error);

/* A list like /sys/devices/system/cpu/online. */
struct kt_cpu_list {
	uint64_t bits[KT_MAX_CPUS / 64];
	uint32_t end; /* above the highest */
};

/* Takes the file's name. False, with an empty list, if it cannot be read. */
bool kt_cpu_list_read(struct kt_cpu_list *list, const char *which);

static inline bool kt_cpu_list_has(const struct kt_cpu_list *list, uint32_t cpu)
{
	return list->bits[cpu / 64] & KUTAP_BIT(cpu % 64);
}

#endif

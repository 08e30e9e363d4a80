/* SPDX-License-Identifier: MIT */
/* An instance being read: the records of all its CPUs, in one order of time. */
#ifndef KT_TRACEFS_TAP_H
#define KT_TRACEFS_TAP_H

#include "format/records.h"
#include "record/source.h"
#include "record/tracefs/instance.h"

struct kt_tap_cpu;

/* The kernel's stamps become ticks as ((stamp - stamp_base) * rate >> 32) + tick_base. */
struct kt_tap_clock {
	const char *name; /* tracefs's */
	uint32_t shift; /* with a rate of 0, they are merely shifted */
	uint64_t rate;
	uint64_t stamp_base;
	uint64_t tick_base;
};

struct kt_tap_reader {
	int (*record)(void *context, uint32_t cpu, const struct kt_record *record);
	/* All between the CPU's last record and its next, at those ticks, was overwritten. */
	int (*loss)(void *context, uint32_t cpu, uint64_t until_ticks, uint64_t count);
	void *context;
};

struct kt_tap {
	struct kt_instance instance;
	struct kt_tap_clock clock;
	uint64_t buffer_bytes;
	int fd; /* readable when reading is due */
	int timer_fd;
	int pages_fd; /* readable when some CPU's buffer is filling */
	struct kt_tap_cpu **cpus; /* by id */
	size_t cpu_capacity;
	struct kt_tap_cpu **heap;
	size_t heap_capacity;
	size_t heap_count;
};

/* Close it also after a failure. */
int kt_tap_open(struct kt_tap *tap, const struct kt_options *options, struct kt_tap_clock clock,
		struct kutap_error *error);
void kt_tap_close(struct kt_tap *tap);

/* Makes the tap's descriptor readable whenever that one is. */
int kt_tap_watch(struct kt_tap *tap, int fd, struct kutap_error *error);
/* Makes it readable regularly, or no longer. */
void kt_tap_set_timer(struct kt_tap *tap, bool on);

/* Gives all records up to those ticks. The reader's functions fail only with -ENOMEM. */
int kt_tap_read(struct kt_tap *tap, uint64_t until_ticks, const struct kt_tap_reader *reader,
		struct kutap_error *error);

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

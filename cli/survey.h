/* SPDX-License-Identifier: MIT */
/* What `info` learns by reading a trace: its totals, and what is missing where. */
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include <stdbool.h>

#include <kutap/cursor.h>

#define SURVEY_GAPS 100
#define SURVEY_CLASSES 32
#define SURVEY_RECENT_EVENTS 4096

/* Who made most of a CPU's events next to a gap. */
struct busiest {
	const struct kutap_thread *thread; /* one of that process, or NULL for interrupts */
	uint32_t events;
	uint32_t out_of; /* 0 if there were none */
};

struct gap {
	int64_t start_ns;
	int64_t dur_ns;
	int64_t lost_events; /* 0 if not known */
	uint32_t cpu;
	struct busiest busiest;
};

struct cpu_losses {
	uint64_t lost_events;
	int64_t lost_ns;
	int64_t unrecorded_ns;
	/* Who made the events since the last gap, as a ring of at most SURVEY_RECENT_EVENTS. */
	const struct kutap_thread **makers;
	size_t maker_capacity;
	uint64_t maker_count;
	bool has_unnamed_gap; /* which waits for the events after it */
	int64_t unnamed_gap_ns;
};

struct lost_class {
	char name[32];
	uint64_t events;
};

struct survey {
	const struct kutap_info *info;
	struct kutap_totals totals;
	struct cpu_losses *cpus; /* in the order of info->cpus */
	struct lost_class classes[SURVEY_CLASSES];
	size_t class_count;
	struct gap gaps[SURVEY_GAPS]; /* the longest first */
	size_t kept_gaps;
	uint64_t gap_count;
	/* ftrace overwrites its oldest events, so what it kept of a flood follows the gap. */
	bool looks_after_gaps;
};

/* A NULL selection is the whole trace. The survey is to be freed even after a failure. */
int survey_trace(struct survey *survey, struct kutap_trace *trace,
		 const struct kutap_selection *selection, struct kutap_error *error);
void survey_free(struct survey *survey);

#endif

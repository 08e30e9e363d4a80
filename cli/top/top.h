/* SPDX-License-Identifier: MIT */
/* The parts of `kutap top`. Calls that return an int return an exit status. */
#ifndef CLI_TOP_H
#define CLI_TOP_H

#include <pthread.h>

#include <kutap/folder.h>
#include <kutap/monitor.h>
#include <kutap/recorder.h>

#include "../command.h"
#include "canvas.h"

#define NAME_BYTES 256
#define FILTER_BYTES 80

/* source.c: a live recording, or a file. */

struct saving {
	pthread_t thread;
	struct kutap_snapshot *snapshot; /* NULL unless one is being written */
	_Atomic bool is_done;
	char outcome[LINE_BYTES];
};

struct source {
	struct kutap_recorder *recorder; /* NULL for a file */
	struct kutap_monitor *monitor;
	struct kutap_selection selection;
	struct kutap_monitor_options options;
	int64_t duration_ns; /* of a live one, or 0 for no limit */
	bool has_ended;
	struct kutap_error failure;
	const char *snapshot_path;
	struct saving saving;
};

/* Set the options first. Close it also after a failure. */
int source_open_file(struct source *source, struct arguments *arguments, bool as_one_interval);
int source_open_live(struct source *source, const struct kutap_recorder_options *options,
		     const struct selectors *selectors);
/* Reports a failure to read. */
int source_close(struct source *source);
/* NULL if a live interval is not over yet, or has_ended is set. The caller frees it. */
struct kutap_summary *source_next(struct source *source);
/* Readable when source_next() has work to do, or -1 for a file. */
int source_fd(const struct source *source);

/* Both return a message for the user, or NULL. The second waits only if told to. */
const char *source_save(struct source *source);
const char *source_finish_saving(struct source *source, bool wait);

/* describe.c. In each line, a tab marks the column at which wrapped text goes on. */
kutap_describe_fn describe_breakdown;

/* rows.c: a summary's rows, as they are grouped, filtered and sorted. */

enum grouping {
	BY_PROCESS,
	BY_CONTAINER,
	BY_POD,
	GROUPINGS,
};

enum order {
	ORDER_DELAY,
	ORDER_RATE,
	ORDER_MEDIAN,
	ORDER_P99,
	ORDER_NAME,
	ORDERS,
};

extern const char *const grouping_names[], *const order_names[];

struct view {
	enum grouping grouping;
	enum order order;
	char filter[FILTER_BYTES];
};

struct delay_row {
	char victim[NAME_BYTES];
	char culprit[NAME_BYTES]; /* empty if there is none */
	const struct kutap_delay *largest; /* of those that it sums */
	int64_t delay_ns;
	uint32_t flags;
};

/* Zero is empty. */
struct rows {
	const struct kutap_summary *summary;
	const struct kutap_service_summary **services;
	size_t service_count;
	struct delay_row *delays;
	size_t delay_count;
};

void rows_make(struct rows *rows, const struct kutap_summary *summary, const struct view *view);
void rows_free(struct rows *rows);
/* Both return `name`, which is empty for NULL. */
char *process_label(const struct kutap_process *process, enum grouping grouping,
		    char name[NAME_BYTES]);
char *culprit_label(const struct kutap_delay *delay, enum grouping grouping, char name[NAME_BYTES]);
double service_rate(const struct kutap_summary *summary,
		    const struct kutap_service_summary *service);
/* Summed over CPUs. */
int64_t summary_lost_ns(const struct kutap_summary *summary);

/* screen.c */

#define NO_ROW SIZE_MAX

/* `selected` counts the services first, and then the delays. `state` ends the first line. */
void draw_screen(struct canvas *canvas, const struct rows *rows, const struct view *view,
		 size_t selected, const char *state);

/* json.c */
void print_summary_json(const struct rows *rows, enum grouping grouping);

/* terminal.c. It returns NO_TERMINAL, having done nothing, if it cannot draw on this one. */
#define NO_TERMINAL (-1)
int run_in_terminal(struct source *source, struct view *view);

#endif

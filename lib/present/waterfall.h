/* SPDX-License-Identifier: MIT */
/* A request's path as rows of labelled bars, for its picture and for the viewer. */
#ifndef KT_PRESENT_WATERFALL_H
#define KT_PRESENT_WATERFALL_H

#include <stdbool.h>

#include <kutap/analysis.h>

/* Labels say the rest, so a few colours are enough. In the order of the legend. */
enum kt_bar_kind {
	KT_BAR_RUNNING,
	KT_BAR_WAITING,
	KT_BAR_UNREAD,
	KT_BAR_NO_CPU,
	KT_BAR_NOT_KNOWN,
	KT_BAR_CAUSE,
	KT_BAR_KINDS
};

struct kt_waterfall_bar {
	int64_t start_ns; /* from the waterfall's start */
	int64_t dur_ns;
	char *label; /* "waiting for a reply from node :3000" */
	const char *word; /* "reply", for a bar that is too short for its label */
	size_t step; /* its index in the path */
	enum kt_bar_kind kind;
	bool is_like_main; /* it counts in its row's main_ns */
};

/* The request's time in one service, or what one thread did during a wait of the row's parent. */
struct kt_waterfall_row {
	char *name; /* "nginx :8080" or "redis-server/184" */
	char *detail; /* the service's thread or the thread's process, and its container; or empty */
	struct kt_waterfall_bar *bars; /* by start; they do not overlap */
	size_t bar_count;
	size_t parent; /* an earlier row; the first row is its own */
	unsigned int depth;
	/* The bar that speaks for the row, and the time and number of all with the same label. */
	size_t main_bar;
	int64_t main_ns;
	size_t main_count;
	bool has_root_cause; /* in just one row, whose main bar it is; or in none */
};

/* It owns its strings, and outlives its path. */
struct kt_waterfall {
	int64_t start_ns;
	int64_t dur_ns;
	struct kt_waterfall_row *rows; /* each before those within it */
	size_t row_count;
	char *culprit; /* "fio/372", or empty */
	char *code; /* of the root cause, as "inner < outer"; or empty */
	char *code_thread; /* whose code that is, if the culprit is another; or empty */
};

/*
 * Leaves out the rows that are too short to see. Without `marks_cause`, as for a usual request, no
 * bar is singled out. Returns 0 or -ENOMEM; free the waterfall either way.
 */
int kt_waterfall_build(struct kt_waterfall *waterfall, const struct kutap_trace *trace,
		       const struct kutap_path *path, bool marks_cause);
void kt_waterfall_free(struct kt_waterfall *waterfall);

/* For a legend, such as "waiting for a CPU". */
const char *kt_bar_meaning(enum kt_bar_kind kind);

#endif

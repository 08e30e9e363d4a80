/* SPDX-License-Identifier: MIT */
/*
 * What a picture holds. Each trace has a panel, a panel has a group of rows for each layer, and
 * a row has lanes of pixel columns. It is made in steps:
 *
 *   cpus.c         one fast pass, in any order, fills the CPUs' rows
 *   choose_rows.c  an ordered pass chooses the threads and RPCs that get rows
 *   detail.c       another fills those rows, the overlays and the rows of intervals and counters
 *   layout.c       places the rows, and writes the header and notes
 *
 * After that it never changes, and draw.h turns it into shapes and text.
 */
#ifndef KR_PICTURE_H
#define KR_PICTURE_H

#include <regex.h>

#include "base/error.h"
#include "base/util.h"
#include "model/calls.h"
#include "picture/lane.h"
#include "picture/painter.h"

#define KR_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

#define KR_LAYER_COUNT (KUTAP_LAYER_TRACEPOINTS + 1)
#define KR_DEFAULT_WIDTH 1600
#define KR_MAX_LANES 4 /* for intervals that overlap */
#define KR_MAX_NOTES 24
#define KR_MAX_ARROWS 2000
#define KR_NAME_BYTES 128
#define KR_PIN_COLUMNS 8 /* a row has at most one pin in this many columns */
#define KR_MARGIN 20
#define KR_PLOT_LEFT 200
#define KR_PLOT_RIGHT_MARGIN 128
#define KR_LINE 18
#define KR_CHEAP_BYTES (16 << 20)

/* A pin marks an instant under a row. Where several coincide, the first kind here is shown. */
enum kr_pin_kind {
	PIN_MARK,
	PIN_TRACEPOINT,
	PIN_PACKET,
	PIN_SAMPLE,
	PIN_KINDS
};

struct kr_pin {
	int64_t time_ns;
	uint64_t count; /* 0 for no pin */
	enum kr_pin_kind kind;
	bool mixed; /* they do not all have this label */
	char label[64];
};

enum kr_unit {
	UNIT_NONE,
	UNIT_BYTES,
	UNIT_KILOHERTZ,
	UNIT_THOUSANDTHS
};

/* The values that a counter took within a column; low is above high if it had none. */
struct kr_range {
	double low;
	double high;
};

struct kr_counter {
	struct kr_range *ranges; /* NULL until it has a value in the window */
	enum kr_unit unit;
	bool started; /* it has a value, which may date from before the window */
	int64_t since_ns;
	int64_t value;
	int64_t least;
	int64_t peak;
	int64_t ceiling; /* the value at the top of the row */
};

/* Nearly all spans of a large trace fall in the same column as the last, and are only added up. */
struct kr_sums {
	int64_t from_ns;
	int64_t to_ns;
	const struct kutap_thread *thread;
	int64_t slice_ns; /* how long that thread has run without a switch */
	int64_t ns[CLASS_COUNT];
	int column;
	/* Of all columns, kept here since rows are read in parallel. */
	uint64_t span_count;
	int64_t estimated_ns;
};

struct kr_row {
	char name[KR_NAME_BYTES];
	uint64_t key; /* a CPU's or RPC's id, or a hash of the name */
	double weight; /* the heaviest rows are kept */
	const struct kutap_thread *thread;
	uint32_t cpu_count; /* of the CPUs that share the row */

	struct kr_lane lanes[KR_MAX_LANES];
	int64_t lane_ends_ns[KR_MAX_LANES];
	int lane_count;
	uint64_t interval_count;
	int64_t longest_ns;
	struct kr_sums sums;
	struct kr_owner *owners;
	struct kr_pin *pins;
	struct kr_counter counter;

	char caption[KR_TEXT_BYTES]; /* a line above it: its process, or a name too long to fit */
	const char *role; /* or NULL; it begins the caption's line */
	bool indented;
	int top; /* of its lanes */
	int height;
};

struct kr_group {
	struct kr_row **rows;
	size_t count;
	size_t left_out;
	bool overflowed; /* more were left out than were counted */
	int heading_top;
};

/* What is known of each thread, by its index. */
struct kr_thread_state {
	int64_t ran_ns;
	int64_t own_ns; /* on any CPU, less the interrupts that landed on it, as in its statistics */
	int64_t queued_ns;
	int64_t highlighted_ns;
	int64_t lock_from_ns; /* a sleep on a futex that overlaps these is a wait for a lock */
	int64_t lock_to_ns;
	const struct kutap_thread *thread; /* as last seen in the window */
	struct kr_row *row;
	uint32_t open_arrow; /* 1 + the index of the wakeup after which it has yet to run, or 0 */
	struct kt_call call; /* the system call that it is in */
	bool selected;
};

struct kr_arrow {
	int64_t woken_ns;
	int64_t ran_ns;
	const struct kr_row *from_cpu, *to_cpu, *from_thread, *to_thread; /* any may be NULL */
};

enum kr_cpu_style {
	CPUS_FULL,
	CPUS_COMPACT,
	CPUS_HEAT
};

struct kr_panel {
	struct kutap_picture *picture;
	struct kutap_trace *trace;
	const struct kutap_info *info;
	char name[KR_NAME_BYTES];
	int64_t offset_ns;
	struct kr_ruler ruler;
	struct kr_ruler heat_ruler;
	struct kr_group groups[KR_LAYER_COUNT];

	enum kr_cpu_style cpu_style;
	struct kr_row **row_of_cpu;
	uint32_t cpu_limit;
	struct kr_row all_cpus; /* drawn unless the style is CPUS_FULL */

	struct kr_thread_state *threads;
	size_t thread_count;
	struct kr_arrow *arrows;
	size_t arrow_count;
	uint64_t layers; /* those that are drawn, if the trace has them */
	uint64_t span_count;
	int64_t estimated_ns;
	bool knows_lock_waits;
	int top;
};

struct kr_match {
	const char *name;
	bool matches;
};

struct kr_note {
	char text[KR_TEXT_BYTES];
	bool is_warning;
};

/* A thread's role in a stall, written above its row. */
struct kr_role {
	uint32_t thread_index;
	const char *words; /* NULL for none */
};

/* What a picture draws in place of a timeline, such as a flame graph. Its panels then have no rows. */
struct kr_figure {
	void (*draw)(const struct kutap_picture *picture, const struct kr_painter *painter);
	void (*free)(struct kr_figure *figure);
	/* Its height at the picture's width, if it can be drawn at any width; or NULL. */
	int (*measure)(const struct kutap_picture *picture);
};

struct kutap_picture {
	/* The pointers in these two are valid only while the picture is being opened. */
	struct kutap_picture_options options;
	struct kutap_selection selection;
	bool selects_threads;
	struct kr_role roles[3];

	bool highlights;
	regex_t highlight;
	struct kr_match matches[1024];
	uint64_t highlighted_spans;
	int64_t highlighted_ns;

	struct kr_panel *panels;
	size_t panel_count;
	struct kr_figure *figure; /* or NULL */
	const struct kr_palette *palette;
	struct kr_fonts *fonts;

	char title[KR_TEXT_BYTES];
	char summary[KR_TEXT_BYTES]; /* a sentence under the title, or empty */
	char subtitle[KR_TEXT_BYTES];
	char shade_label[KR_TEXT_BYTES];
	struct kr_note notes[KR_MAX_NOTES];
	size_t note_count;
	uint32_t classes_used; /* a bit for each */
	uint32_t pins_used;
	bool arrows_used;

	int height;
	int plot_top;
	int plot_bottom;
};

/* picture.c */
void kr_note(struct kr_panel *panel, bool is_warning, const char *format, ...) KR_PRINTF(3);
/* A picture with its options, panels and window, and nothing read yet. Close it as any other. */
int kr_picture_begin(struct kutap_trace *const *traces, size_t trace_count,
		     const struct kutap_picture_options *options, struct kutap_picture **picture,
		     struct kutap_error *error);
/* Reads its traces and lays it out. */
int kr_picture_build(struct kutap_picture *picture, struct kutap_error *error);

/*
 * The picture at another width, if its figure allows that; otherwise the picture itself. The copy
 * shares everything with it, and is not closed.
 */
struct kutap_picture *kr_picture_reflow(struct kutap_picture *picture, uint32_t width,
					struct kutap_picture *copy);

struct kutap_stall;

/* lock_waits.c. Takes the stall's word for who waited for a lock, and asks no further. */
int kr_add_lock_waits(struct kr_panel *panel, const struct kutap_stall *stall);
/*
 * The span, or a copy with no reason if it is a sleep on a futex that is not known to be a lock.
 * NULL if memory ran out. It may move the panel's thread states.
 */
const struct kutap_span *kr_tell_parked_from_locked(struct kr_panel *panel,
						    const struct kutap_span *span,
						    struct kutap_span *copy);

/* rows.c. Those that return a pointer give NULL when memory runs out. */
struct kr_row *kr_row_new(struct kr_panel *panel, enum kutap_layer layer);
void kr_group_keep_heaviest(struct kr_group *group, size_t count);
void kr_panel_clear(struct kr_panel *panel);
bool kr_is_muted(struct kr_panel *panel, const struct kutap_span *span);

/* The layer that shows an event, or KUTAP_LAYER_CPUS if no other does. */
enum kutap_layer kr_event_layer(const struct kutap_event *event);
/* Whether the event is one to draw as a pin or an arrow. */
bool kr_shows_instant(const struct kr_panel *panel, const struct kutap_event *event);

/* The part of the window that the trace covers. False if there is none. */
bool kr_panel_window(const struct kr_panel *panel, struct kutap_selection *selection);

int kr_visit(const struct kr_panel *panel, struct kutap_cursor_options options,
	     kutap_event_fn *on_event, kutap_span_fn *on_span, void *context,
	     struct kutap_error *error);
/*
 * An ordered pass over the window and, where that is cheap, over what lies around it. The frequent
 * types of event, those before SWITCH, are given only if they are in `more_types`.
 */
int kr_panel_visit(struct kr_panel *panel, uint64_t more_types, kutap_event_fn *on_event,
		   kutap_span_fn *on_span, void *context, struct kutap_error *error);

static inline struct kr_thread_state *kr_thread_state(struct kr_panel *panel,
						      const struct kutap_thread *thread)
{
	return kt_reserve(panel->threads, panel->thread_count, (size_t)thread->index + 1)
		       ? &panel->threads[thread->index]
		       : NULL;
}

static inline enum kr_colour_class kr_span_class(struct kr_panel *panel,
						 const struct kutap_span *span)
{
	enum kr_colour_class cls =
		span->kind == KUTAP_SPAN_WAIT
			? kr_wait_style(span->code)->cls
			: kr_kind_class(span->kind, span->flags & KUTAP_FLAG_UNDIVIDED);

	if (!(panel->picture->selects_threads | panel->picture->highlights) || cls >= CLASS_LOST ||
	    !kr_is_muted(panel, span))
		return cls;
	return cls <= CLASS_LAST_RUNNING ? CLASS_MUTED : CLASS_WAIT_MUTED;
}

static inline struct kr_row *kr_cpu_row(const struct kr_panel *panel, uint32_t cpu)
{
	return cpu < panel->cpu_limit ? panel->row_of_cpu[cpu] : NULL;
}

static inline bool kr_shows(const struct kr_panel *panel, enum kutap_layer layer)
{
	return panel->layers & KUTAP_BIT(layer);
}

static inline bool kr_in_window(const struct kr_panel *panel, int64_t time_ns)
{
	return time_ns >= panel->ruler.from_ns && time_ns <= panel->ruler.to_ns;
}

/* The corrected wall clock. It wraps, rather than overflows, for an absurd file. */
int64_t kr_wall_ns(const struct kr_panel *panel, int64_t time_ns);

/* Whether to read the whole file even for a small window, to learn what began before it. */
static inline bool kr_panel_is_cheap(const struct kr_panel *panel)
{
	return panel->info->file_bytes <= KR_CHEAP_BYTES;
}

/* output.c. The first finishes and destroys a surface, and returns the first failure. */
cairo_status_t kr_finish_surface(cairo_surface_t *surface, cairo_status_t status);
cairo_status_t kr_write_png(const struct kutap_picture *picture, FILE *file);

/* The steps. They may return -ENOMEM without filling in the error. */
int kr_add_cpu_rows(struct kr_panel *panel);
int kr_find_selected_threads(struct kr_panel *panel, struct kutap_error *error);
int kr_read_cpus(struct kr_panel *panel, struct kutap_error *error);
int kr_choose_rows(struct kr_panel *panel, struct kutap_error *error);
int kr_read_detail(struct kr_panel *panel, struct kutap_error *error);
int kr_check_something_shows(const struct kutap_picture *picture, struct kutap_error *error);
void kr_compose_header(struct kutap_picture *picture);
void kr_note_losses(struct kr_panel *panel, int64_t lost_ns);
void kr_lay_out(struct kutap_picture *picture);

#endif

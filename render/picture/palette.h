/* SPDX-License-Identifier: MIT */
/* Every colour in a picture, as 0xRRGGBB, and what each means. */
#ifndef KR_PALETTE_H
#define KR_PALETTE_H

#include <stdbool.h>

#include <kutap/render.h>
#include <kutap/stacks.h>

#include "present/waterfall.h"

/* The colour class of a span. A pixel column stacks the classes upwards in this order. */
enum kr_colour_class {
	CLASS_IRQ,
	CLASS_SOFTIRQ,
	CLASS_FAULT,
	CLASS_SCHED,
	CLASS_SYSCALL,
	CLASS_KERNEL,
	CLASS_USER,
	CLASS_UNDIVIDED,
	CLASS_MUTED, /* running, but not selected or highlighted */
	CLASS_INTERVAL,
	CLASS_WAIT_CPU,
	CLASS_WAIT_LOCK,
	CLASS_WAIT_DISK,
	CLASS_WAIT_MEMORY,
	CLASS_WAIT_NETWORK,
	CLASS_WAIT_PIPE,
	CLASS_WAIT_OTHER,
	CLASS_WAIT_MUTED,
	CLASS_LOST,
	CLASS_UNRECORDED,
	CLASS_IDLE,
	CLASS_COUNT,
	CLASS_LAST_RUNNING = CLASS_MUTED,
};

/* The colour class of a frame, or of a flame graph's box, in the order of its legend. */
enum kr_frame_class {
	FRAME_WHOLE,
	FRAME_PROCESS,
	FRAME_THREAD,
	FRAME_USER,
	FRAME_INLINED,
	FRAME_JIT,
	FRAME_KERNEL,
	FRAME_RUNNABLE,
	FRAME_SYNTHETIC,
	FRAME_NARROW, /* all the callees of a frame that are too narrow to tell apart */
	FRAME_CLASS_COUNT
};

/* Of each class, so that neighbours stand apart. */
#define KR_FRAME_SHADES 5

struct kr_palette {
	uint32_t theme;
	uint32_t paper;
	uint32_t text;
	uint32_t faint_text;
	uint32_t grid;
	uint32_t alarm; /* the stripes of lost time, and text about it */
	uint32_t stripes; /* those of unrecorded time */
	uint32_t accent; /* the shaded stretch */
	uint32_t counter;
	uint32_t running_bar; /* on a flame graph's boxes */
};

/* How a reason for waiting is drawn, and its label at length and in short. */
struct kr_wait_style {
	enum kr_colour_class cls;
	const char *phrase, *word;
};

const struct kr_palette *kr_palette(uint32_t theme);
uint32_t kr_class_colour(const struct kr_palette *palette, enum kr_colour_class cls);
const char *kr_class_meaning(enum kr_colour_class cls);
const struct kr_wait_style *kr_wait_style(uint32_t reason);
uint32_t kr_thread_colour(const struct kutap_thread *thread);

uint32_t kr_bar_colour(const struct kr_palette *palette, enum kt_bar_kind kind);

enum kr_frame_class kr_frame_class(const struct kutap_frame *frame);
uint32_t kr_frame_colour(const struct kr_palette *palette, enum kr_frame_class cls, uint32_t shade);
/* NULL if the legend leaves it out. */
const char *kr_frame_meaning(enum kr_frame_class cls);

/* For text drawn on that class's colour. */
uint32_t kr_label_colour(const struct kr_palette *palette, enum kr_colour_class cls);
/* Whichever of near-black and white reads better on the background. */
uint32_t kr_text_colour_on(uint32_t background);
uint32_t kr_blend(uint32_t from, uint32_t to, double share);

static inline enum kr_colour_class kr_kind_class(uint32_t kind, bool is_undivided)
{
	static const uint8_t classes[] = {
		[KUTAP_SPAN_USER] = CLASS_USER,	      [KUTAP_SPAN_KERNEL] = CLASS_KERNEL,
		[KUTAP_SPAN_SYSCALL] = CLASS_SYSCALL, [KUTAP_SPAN_FAULT] = CLASS_FAULT,
		[KUTAP_SPAN_IRQ] = CLASS_IRQ,	      [KUTAP_SPAN_SOFTIRQ] = CLASS_SOFTIRQ,
		[KUTAP_SPAN_SCHED] = CLASS_SCHED,     [KUTAP_SPAN_IDLE] = CLASS_IDLE,
		[KUTAP_SPAN_LOST] = CLASS_LOST,	      [KUTAP_SPAN_UNRECORDED] = CLASS_UNRECORDED,
	};

	if (is_undivided && kind == KUTAP_SPAN_USER)
		return CLASS_UNDIVIDED;
	return kind < sizeof(classes) ? classes[kind] : CLASS_MUTED;
}

#endif

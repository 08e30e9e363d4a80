/* SPDX-License-Identifier: MIT */
/* Every colour in a picture, as 0xRRGGBB, and what each means. */
#ifndef KR_PALETTE_H
#define KR_PALETTE_H

#include <kutap/render.h>

/* What a stretch of time is drawn as. A pixel column stacks its inks upwards in this order. */
enum kr_ink {
	INK_IRQ,
	INK_SOFTIRQ,
	INK_FAULT,
	INK_SCHED,
	INK_SYSCALL,
	INK_KERNEL,
	INK_USER,
	INK_MUTED, /* running, but not selected or highlighted */
	INK_INTERVAL,
	INK_WAIT_CPU,
	INK_WAIT_LOCK,
	INK_WAIT_DISK,
	INK_WAIT_MEMORY,
	INK_WAIT_NETWORK,
	INK_WAIT_PIPE,
	INK_WAIT_OTHER,
	INK_WAIT_MUTED,
	INK_LOST,
	INK_UNRECORDED,
	INK_IDLE,
	INK_COUNT,
	INK_LAST_RUNNING = INK_MUTED,
};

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
};

const struct kr_palette *kr_palette(uint32_t theme);
uint32_t kr_ink_colour(const struct kr_palette *palette, enum kr_ink ink);
const char *kr_ink_meaning(enum kr_ink ink);
enum kr_ink kr_wait_ink(uint32_t reason);
uint32_t kr_thread_colour(const struct kutap_thread *thread);

/* For text on the ink. */
uint32_t kr_label_colour(const struct kr_palette *palette, enum kr_ink ink);
uint32_t kr_blend(uint32_t from, uint32_t to, double share);

static inline enum kr_ink kr_kind_ink(uint32_t kind)
{
	static const uint8_t inks[] = {
		[KUTAP_SPAN_USER] = INK_USER,	    [KUTAP_SPAN_KERNEL] = INK_KERNEL,
		[KUTAP_SPAN_SYSCALL] = INK_SYSCALL, [KUTAP_SPAN_FAULT] = INK_FAULT,
		[KUTAP_SPAN_IRQ] = INK_IRQ,	    [KUTAP_SPAN_SOFTIRQ] = INK_SOFTIRQ,
		[KUTAP_SPAN_SCHED] = INK_SCHED,	    [KUTAP_SPAN_IDLE] = INK_IDLE,
		[KUTAP_SPAN_LOST] = INK_LOST,	    [KUTAP_SPAN_UNRECORDED] = INK_UNRECORDED,
	};

	return kind < sizeof(inks) ? inks[kind] : INK_MUTED;
}

#endif

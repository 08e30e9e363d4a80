/* SPDX-License-Identifier: MIT */
/*
 * A flame graph is a picture whose figure is a tree of boxes. flame.c reads it, caption.c words its
 * title and notes, and draw.c or page.c shows it. differential.c reads and words one of two traces.
 */
#ifndef KR_FLAME_H
#define KR_FLAME_H

#include <kutap/flame.h>

#include "flame/tree.h"
#include "picture/picture.h"

/* The legend's words for the bar at the foot of each box, in a graph of wall-clock time. */
#define KR_FLAME_BAR_MEANING "share on a CPU"

struct kr_flame {
	struct kr_figure figure; /* first, so that a picture's figure leads here */
	struct kutap_flame_options options; /* its pointers are valid only while it is opened */
	struct kutap_profile_totals totals;
	struct kr_flame_tree tree;
	struct kr_flame_limits limits;
	/* Only in a differential graph, whose boxes are those of one trace. */
	double unit_count; /* of that trace's requests or seconds, which its times are divided by */
	bool shows_before;
};

static inline struct kr_flame *kr_flame_of(const struct kutap_picture *picture)
{
	return (struct kr_flame *)picture->figure;
}

static inline bool kr_flame_is_differential(const struct kr_flame *flame)
{
	return flame->unit_count > 0;
}

/*
 * flame.c. The first gives a picture without a tree. The second takes the result of all steps so
 * far, and closes the picture on failure; otherwise it lays it out, unless it is for a page.
 */
int kr_flame_begin(struct kutap_trace *trace, const struct kutap_flame_options *options,
		   bool for_page, struct kutap_picture **picture, struct kutap_error *error);
int kr_flame_finish(struct kutap_picture **picture, int result, bool for_page,
		    struct kutap_error *error);
/* All the steps, for one trace. */
int kr_flame_read(struct kutap_trace *trace, const struct kutap_flame_options *options,
		  bool for_page, struct kutap_picture **picture, struct kutap_error *error);

/* caption.c */
void kr_flame_compose_caption(struct kutap_picture *picture);
/* A sentence on what the boxes mean. */
const char *kr_flame_explanation(const struct kr_flame *flame);

/* differential.c */
/* From -1, for time that is all gone, to 1 for time that is all new. */
double kr_flame_change(const struct kr_flame *flame, const struct kr_flame_box *box);
uint32_t kr_flame_change_colour(const struct kr_palette *palette, double change);
/* A box's time and its change, or in short only the change. */
void kr_flame_change_text(const struct kr_flame *flame, const struct kr_flame_box *box,
			  bool in_short, char text[KR_TEXT_BYTES]);

/* draw.c */
void kr_flame_lay_out(struct kutap_picture *picture);
void kr_flame_draw(const struct kutap_picture *picture, const struct kr_painter *painter);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A flame graph is a picture whose figure is a tree of boxes. flame.c reads it, caption.c words its
 * title and notes, and draw.c or page.c shows it.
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
};

static inline struct kr_flame *kr_flame_of(const struct kutap_picture *picture)
{
	return (struct kr_flame *)picture->figure;
}

/* flame.c. Gives a picture with its tree, title and notes, but no fonts and no height. */
int kr_flame_read(struct kutap_trace *trace, const struct kutap_flame_options *options,
		  bool for_page, struct kutap_picture **picture, struct kutap_error *error);

/* caption.c */
void kr_flame_compose_caption(struct kutap_picture *picture);
/* A sentence on what the boxes mean. */
const char *kr_flame_explanation(const struct kr_flame *flame);

/* draw.c */
void kr_flame_lay_out(struct kutap_picture *picture);
void kr_flame_draw(const struct kutap_picture *picture, const struct kr_painter *painter);

#endif

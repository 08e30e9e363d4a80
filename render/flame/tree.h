/* SPDX-License-Identifier: MIT */
/*
 * A profile's stacks, merged from their outermost frames into the boxes of a flame graph. Boxes are
 * placed in nanoseconds, so each format only scales them.
 */
#ifndef KR_FLAME_TREE_H
#define KR_FLAME_TREE_H

#include <kutap/profile.h>

#include "base/table.h"
#include "picture/painter.h"
#include "picture/palette.h"

/* What a box stands for. Labels are equal if their texts are, whichever frames they came from. */
struct kr_flame_label {
	enum kr_frame_class cls;
	const char *name; /* of the function, process or thread; empty for an unnamed frame */
	const char *object; /* or empty */
	uint32_t id; /* of a process or thread, or how many frames a narrow box holds */

	const struct kutap_frame *frame; /* the first that had it, or NULL */
	uint32_t process_count; /* of a name that stands for all its processes */
	uint32_t first_pid;
	uint32_t number; /* 1 + its index in the tree's labels, or 0 if no box has it */
	uint32_t branch; /* the builder's own */
};

struct kr_flame_box {
	const struct kr_flame_label *label;
	int64_t start_ns; /* from the graph's left edge */
	int64_t dur_ns;
	int64_t running_ns; /* the part of that on a CPU */
	int64_t other_ns; /* what the same stack has in the other profile, if there is one */
	uint32_t depth;
	bool states_time; /* not where it is as wide as its caller and has callees */
};

/* A tree that would be too large gets stricter ones. */
struct kr_flame_limits {
	uint32_t columns; /* callees narrower than the graph divided by this share one box */
	uint32_t max_frames;
	bool by_thread;
};

/* The first gives the boxes. A second, unless NULL, gives their other_ns once it is scaled. */
struct kr_flame_source {
	const struct kutap_profile *profiles[2];
	double other_scale;
};

/* Begin with it zeroed. */
struct kr_flame_tree {
	/* The first is the whole. Each is followed by all that are above it, the widest first. */
	struct kr_flame_box *boxes;
	size_t box_count;
	size_t box_capacity;
	struct kr_flame_label **labels; /* those of the boxes */
	size_t label_count;
	size_t label_capacity;
	struct kt_table known_labels;

	uint32_t depth_count;
	uint32_t classes_used; /* a bit for each */
	int64_t min_ns; /* of a box that is not FRAME_NARROW */
	uint32_t max_frames;
	bool cuts_stacks; /* some had more, and lost their middle */
	uint64_t sample_count;
};

/*
 * Returns 0 or -ENOMEM. The first profile must have a row. The tree refers to the traces' frames
 * and names, but not to the profiles.
 */
int kr_flame_tree_build(struct kr_flame_tree *tree, const struct kr_flame_source *source,
			const struct kr_flame_limits *limits);
void kr_flame_tree_free(struct kr_flame_tree *tree);

/* names.c */
#define KR_FLAME_NAMES 3

/* Returns the label's whole name, which may be written to `text`. */
const char *kr_flame_name(const struct kr_flame_label *label, char text[KR_TEXT_BYTES]);
/* Ever shorter names, for a box that the whole one does not fit. Returns how many there are. */
int kr_flame_short_names(const struct kr_flame_label *label,
			 char names[KR_FLAME_NAMES - 1][KR_TEXT_BYTES]);
/* Below KR_FRAME_SHADES, and the same for a function in every graph. */
uint32_t kr_flame_shade(const struct kr_flame_label *label);

#endif

/* SPDX-License-Identifier: MIT */
/* How busy the CPUs were over time. An average would hide that they were saturated for a while. */
#ifndef KR_LOAD_H
#define KR_LOAD_H

#include "picture/picture.h"

#define KR_LOAD_STEPS 100

struct kr_load {
	int64_t from_ns;
	int64_t to_ns;
	double busy[KR_LOAD_STEPS]; /* from 0 to 1; negative where most of the time is not known */
	uint32_t cpu_count;
};

/* From a timeline whose CPUs have been read. */
void kr_load_read(struct kr_load *load, const struct kr_panel *panel);
/* How much of that time the CPUs were saturated for. */
int64_t kr_load_saturated_ns(const struct kr_load *load, int64_t from_ns, int64_t to_ns);
/* Whether they were saturated for enough of the window to be worth saying. */
bool kr_load_was_saturated(const struct kr_load *load);
/* "both CPUs were saturated for 2.10 s of these 4.00 s". Returns `text`. */
char *kr_load_saturation_text(const struct kr_load *load, char text[KR_TEXT_BYTES]);

#endif

/* SPDX-License-Identifier: MIT */
#ifndef FUZZ_SCENE_H
#define FUZZ_SCENE_H

#include "target.h"

/* A small .kutap file with one of nearly everything. */
struct input make_scene(bool compress);
/* The middle of it, with requests and a sleep that cross the edges. */
struct input make_trimmed_scene(void);
struct input make_light_scene(void);
/* A few events of the random machine of workload.h. */
struct input make_random_trace(uint64_t seed, bool compress);
/* Takes a .kutap file, which it frees, and an enum kutap_export_format. */
struct input convert(struct input trace, uint32_t format);

#endif

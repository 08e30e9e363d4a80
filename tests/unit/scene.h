/* SPDX-License-Identifier: MIT */
/* For tests that are one script (see mktrace.c) and what must be read from it. */
#ifndef TESTS_SCENE_H
#define TESTS_SCENE_H

#include "reading.h"

#define SCENE_TEST(test) cmocka_unit_test_teardown(test, end_scene)

struct scene {
	struct kutap_trace *trace;
	struct reading reading;
};

/* Also checks that the spans tile each CPU. */
const struct scene *play(void **state, const char *script);
int end_scene(void **state);

size_t count_events(const struct scene *scene, uint32_t type);
const struct kutap_event *nth_event(const struct scene *scene, uint32_t type, size_t n);
int64_t kind_ns(const struct scene *scene, uint32_t kind);

#endif

/* SPDX-License-Identifier: MIT */
#include "scene.h"

const struct scene *play(void **state, const char *script)
{
	static struct scene scene;

	scene = (struct scene){ .trace = open_script(script) };
	*state = &scene;
	scene.reading = read_trace(scene.trace, NULL, 0);
	assert_tiled(scene.trace, &scene.reading, 0, kutap_trace_info(scene.trace)->duration_ns);
	return &scene;
}

int end_scene(void **state)
{
	struct scene *scene = *state;

	if (scene) {
		reading_free(&scene->reading);
		kutap_trace_close(scene->trace);
	}
	return 0;
}

size_t count_events(const struct scene *scene, uint32_t type)
{
	size_t count = 0;

	for (size_t i = 0; i < scene->reading.event_count; i++)
		count += scene->reading.events[i].type == type;
	return count;
}

const struct kutap_event *nth_event(const struct scene *scene, uint32_t type, size_t n)
{
	const struct kutap_event *event = scene->reading.events;

	assert_true(n < count_events(scene, type));
	while (event->type != type || n--)
		event++;
	return event;
}

int64_t kind_ns(const struct scene *scene, uint32_t kind)
{
	int64_t total_ns = 0;

	for (size_t i = 0; i < scene->reading.span_count; i++)
		if (scene->reading.spans[i].kind == kind)
			total_ns += scene->reading.spans[i].dur_ns;
	return total_ns;
}

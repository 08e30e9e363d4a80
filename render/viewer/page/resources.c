// SPDX-License-Identifier: MIT
/* The items that say which resource a sleep or a system call was for. */
#include <kutap/resource_uses.h>

#include "picture/words.h"
#include "viewer/page/page.h"

#define MAX_USES 2000000
#define FULL 1

struct adder {
	struct kr_page *page;
	struct kr_panel *panel;
};

static int add_use(const struct kutap_resource_use *use, void *context)
{
	const struct kutap_resource *resource = use->resource;
	const struct adder *adder = context;
	struct kr_page *page = adder->page;
	struct kr_panel *panel = adder->panel;
	const struct kr_thread_state *state = kr_thread_state(panel, use->thread);
	struct kr_item item = {
		.shape = { .name = "", .role = ROLE_USE, .kind = resource->kind },
		.start_ns = use->start_ns + kr_panel_shift_ns(panel),
		.end_ns = use->start_ns + use->dur_ns + kr_panel_shift_ns(panel),
	};

	if (!state)
		return -ENOMEM;
	if (!kr_is_followed(panel, state))
		return 0;
	if (page->items.counts[ROLE_USE] >= MAX_USES) {
		kr_note(panel, false, "Files and sockets are not named after %s, for want of room.",
			DURATION_TEXT(use->start_ns));
		return FULL;
	}
	item.thread = kr_page_thread(page, panel, use->thread);
	kr_set_field(&item, FIELD_NAME, kr_page_word(page, resource->name));
	if (*resource->device)
		kr_set_field(&item, FIELD_DEVICE, kr_page_word(page, resource->device));
	if (*resource->limit)
		kr_set_field(&item, FIELD_LIMIT, kr_page_word(page, resource->limit));
	if (resource->peer)
		kr_set_field(&item, FIELD_OTHER, kr_page_thread(page, panel, resource->peer));
	if (use->blocker)
		kr_set_field(&item, FIELD_BLOCKER, kr_page_thread(page, panel, use->blocker));
	return kr_items_add(page, &item);
}

int kr_page_add_resources(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error)
{
	struct kutap_selection window = { 0 };
	struct kutap_resource_use_options options = { sizeof(options), &window };
	struct adder adder = { page, panel };
	int result;

	if (!kr_panel_window(panel, &window))
		return 0;
	result = kutap_resource_uses_visit(panel->trace, &options, add_use, &adder, error);
	return result == FULL ? 0 : result;
}

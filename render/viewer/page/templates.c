// SPDX-License-Identifier: MIT
/* The labels of each shape, with placeholders that viewer/words.js fills in. */
#include "viewer/page/page.h"

static const char *if_has(const struct kr_shape *shape, enum kr_field field,
			  const char *placeholder)
{
	return shape->fields & 1U << field ? placeholder : NULL;
}

static void make_templates(const struct kr_shape *shape, struct kr_templates *out)
{
	struct kutap_span span = { .name = shape->name,
				   .call_name = shape->call_name,
				   .kind = shape->kind,
				   .code = shape->code };
	struct kr_label_parts parts = {
		.name = *shape->name ? "{name}" : "",
		.call = "{call}",
		.thread = "{thread}",
		.arg = if_has(shape, FIELD_ARG, "{arg}"),
		.result = if_has(shape, FIELD_RESULT,
				 shape->kind == KUTAP_SPAN_LOST ? "{count}" : "{result}"),
		.value = if_has(shape, FIELD_VALUE, "{value}"),
		.id = if_has(shape, FIELD_VALUE, "{id}"),
		.duration = "{duration}",
	};
	char *description = out->description;

	if (shape->role == ROLE_INTERVAL) {
		kr_describe_interval(shape->layer, shape->cls, &parts, true, description);
		kr_label_with_duration(description, parts.duration, &out->labels);
	} else if (shape->role <= ROLE_WAIT) {
		/* A muted span stands for all that its thread did, not only user code. */
		if (shape->kind == KUTAP_SPAN_USER && shape->cls == CLASS_MUTED)
			parts.description = parts.name;
		if (shape->kind == KUTAP_SPAN_FAULT && shape->flags & KUTAP_FLAG_MAJOR)
			parts.description = "major {name}";
		kr_describe_span(&span, &parts, description);
		kr_label_span(&span, &parts, false, &out->labels);
		kr_label_span(&span, &parts, true, &out->thread_row_labels);
	} else if (shape->role == ROLE_CALL) {
		kr_describe_span(&span, &parts, description);
	} else {
		if (!*shape->name)
			parts.value = parts.value ?: if_has(shape, FIELD_ADDRESS, "{address}");
		kr_describe_instant(shape->kind, shape->code, &parts, description);
	}
}

int kr_page_make_templates(struct kr_page *page)
{
	for (size_t i = 0; i < page->shapes.count; i++) {
		struct kr_entry *shape = page->shapes.entries[i];
		struct kr_templates templates = { 0 };

		make_templates((const void *)shape->key, &templates);
		shape->value = kr_dictionary_enter(&page->templates, &templates, sizeof(templates));
		if (!shape->value)
			return -ENOMEM;
	}
	return 0;
}

// SPDX-License-Identifier: MIT
/* The page's JSON. viewer/facts.js describes each member. */
#include <errno.h>
#include <inttypes.h>
#include <kutap/containers.h>
#include <string.h>

#include "base/hooks.h"
#include "picture/web.h"
#include "viewer/page/page.h"
#include "picture/words.h"

#define DAY_NS (86400 * NS_PER_S)

/* Many shapes share these. A shape's entry has the entry of its templates as its value. */
struct kr_templates {
	char description[KR_LABEL_BYTES];
	struct kr_labels labels, thread_row_labels;
};

static void write_fill(struct json *json, uint32_t fill)
{
	kt_json_begin_object(json, NULL);
	kt_json_int(json, "fill", fill);
	kt_json_int(json, "text", kr_text_colour_on(fill));
	kt_json_end_object(json);
}

static void write_palette(struct json *json, const char *key, const struct kr_palette *palette)
{
	kt_json_begin_object(json, key);
	kr_json_palette_members(json, palette);
	kt_json_int(json, "counter", palette->counter);
	kt_json_begin_array(json, "fills");
	for (int cls = 0; cls < CLASS_COUNT; cls++)
		kt_json_int(json, NULL, kr_class_colour(palette, cls));
	kt_json_end_array(json);
	kt_json_begin_array(json, "frames");
	for (int cls = 0; cls < FRAME_CLASS_COUNT; cls++)
		write_fill(json, kr_frame_colour(palette, cls, KR_FRAME_SHADES / 2));
	kt_json_end_array(json);
	kt_json_begin_array(json, "bars");
	for (int kind = 0; kind < KT_BAR_KINDS; kind++)
		write_fill(json, kr_bar_colour(palette, kind));
	kt_json_end_array(json);
	kt_json_begin_array(json, "labels");
	for (int cls = 0; cls < CLASS_COUNT; cls++)
		kt_json_int(json, NULL, kr_label_colour(palette, cls));
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static void write_classes(struct json *json)
{
	write_palette(json, "light", kr_palette(KUTAP_THEME_LIGHT));
	write_palette(json, "dark", kr_palette(KUTAP_THEME_DARK));
	kt_json_begin_array(json, "classMeanings");
	for (int cls = 0; cls < CLASS_COUNT; cls++)
		kr_json_text(json, NULL, kr_class_meaning(cls));
	kt_json_end_array(json);
	kt_json_begin_object(json, "classes");
	kt_json_int(json, "irq", CLASS_IRQ);
	kt_json_int(json, "softirq", CLASS_SOFTIRQ);
	kt_json_int(json, "user", CLASS_USER);
	kt_json_int(json, "muted", CLASS_MUTED);
	kt_json_int(json, "interval", CLASS_INTERVAL);
	kt_json_int(json, "waitCpu", CLASS_WAIT_CPU);
	kt_json_int(json, "waitOther", CLASS_WAIT_OTHER);
	kt_json_int(json, "waitMuted", CLASS_WAIT_MUTED);
	kt_json_int(json, "lost", CLASS_LOST);
	kt_json_int(json, "unrecorded", CLASS_UNRECORDED);
	kt_json_int(json, "idle", CLASS_IDLE);
	kt_json_int(json, "none", CLASS_COUNT);
	kt_json_end_object(json);
	kt_json_begin_array(json, "barMeanings");
	for (int kind = 0; kind < KT_BAR_KINDS; kind++)
		kr_json_text(json, NULL, kt_bar_meaning(kind));
	kt_json_end_array(json);
	kt_json_begin_array(json, "frameMeanings");
	for (int cls = 0; cls < FRAME_CLASS_COUNT; cls++)
		kr_json_text(json, NULL, kr_frame_meaning(cls));
	kt_json_end_array(json);
	kt_json_begin_object(json, "frameClasses");
	kt_json_int(json, "whole", FRAME_WHOLE);
	kt_json_int(json, "process", FRAME_PROCESS);
	kt_json_int(json, "thread", FRAME_THREAD);
	kt_json_int(json, "runnable", FRAME_RUNNABLE);
	kt_json_int(json, "synthetic", FRAME_SYNTHETIC);
	kt_json_end_object(json);
}

/* For each period between steps of the wall clock, its time of day at the page's time 0. */
static void write_clocks(struct json *json, const struct kr_panel *panel)
{
	int64_t shift_ns = kr_panel_shift_ns(panel), from_ns = 0;
	const struct kutap_clock_step *step;
	size_t index = 0;

	kt_json_begin_array(json, "clocks");
	do {
		int64_t clock_ns = kr_wall_ns(panel, from_ns) % DAY_NS -
				   (from_ns + shift_ns) % DAY_NS +
				   panel->info->utc_offset_s * NS_PER_S;

		kt_json_begin_object(json, NULL);
		kt_json_int(json, "from", from_ns + shift_ns);
		kt_json_int(json, "origin", (clock_ns + 3 * DAY_NS) % DAY_NS);
		kt_json_end_object(json);
		step = kutap_trace_clock_step(panel->trace, index++);
		from_ns = step ? step->time_ns : 0;
	} while (step);
	kt_json_end_array(json);
}

static void write_host(struct json *json, const struct kr_panel *panel)
{
	const struct kutap_info *info = panel->info;
	const struct kutap_stack_info *stacks = kutap_trace_stack_info(panel->trace);
	char facts[KR_TEXT_BYTES], key[16];

	kr_describe_panel(panel, facts);
	kt_json_begin_object(json, NULL);
	kr_json_text(json, "name", panel->name);
	kr_json_text(json, "facts", facts);
	if (stacks)
		kt_json_int(json, "leastWaitWithStack", stacks->min_wait_ns);
	kt_json_int(json, "start", kr_panel_shift_ns(panel));
	kt_json_int(json, "end", kr_panel_shift_ns(panel) + info->duration_ns);
	if (info->start_unix_ns)
		write_clocks(json, panel);
	kt_json_begin_object(json, "errnos");
	for (int code = 1; code <= KT_MAX_ERRNO; code++) {
		const char *name = kutap_trace_errno_name(panel->trace, code);

		if (name) {
			snprintf(key, sizeof(key), "%d", code);
			kr_json_text(json, key, name);
		}
	}
	kt_json_end_object(json);
	kt_json_end_object(json);
}

static bool is_whole_call(const struct kr_shape *shape)
{
	return shape->role == ROLE_CALL || shape->role == ROLE_FAULT;
}

static const char *if_has(const struct kr_shape *shape, enum kr_field field,
			  const char *placeholder)
{
	return shape->fields & 1U << field ? placeholder : NULL;
}

/* The labels of a shape, with placeholders that viewer/words.js fills in. */
static void make_templates(const struct kr_shape *shape, struct kr_templates *out)
{
	struct kutap_span span = { .name = shape->name,
				   .call_name = shape->call_name,
				   .kind = shape->kind,
				   .code = shape->code,
				   .flags = shape->cls == CLASS_UNDIVIDED ? KUTAP_FLAG_UNDIVIDED
									  : 0 };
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

	if (shape->flags & KUTAP_FLAG_MAJOR && shape->kind == KUTAP_SPAN_FAULT)
		parts.description = "major {name}";
	if (shape->role == ROLE_INTERVAL) {
		kr_describe_interval(shape->layer, shape->cls, &parts, true, description);
		kr_label_with_duration(description, parts.duration, &out->labels);
	} else if (shape->role <= ROLE_WAIT) {
		/* A muted span stands for all that its thread did, not only user code. */
		if (shape->kind == KUTAP_SPAN_USER && shape->cls == CLASS_MUTED)
			parts.description = parts.name;
		kr_describe_span(&span, &parts, description);
		kr_label_span(&span, &parts, false, &out->labels);
		kr_label_span(&span, &parts, true, &out->thread_row_labels);
	} else if (is_whole_call(shape)) {
		kr_describe_span(&span, &parts, description);
	} else if (shape->role < ROLE_CALL) {
		if (!*shape->name)
			parts.value = parts.value ?: if_has(shape, FIELD_ADDRESS, "{address}");
		kr_describe_instant(shape->kind, shape->code, &parts, description);
	}
}

static int make_all_templates(struct kr_page *page)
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

static void write_choices(struct json *json, const char *key, const struct kr_labels *labels)
{
	kt_json_begin_array(json, key);
	for (int i = 0; i < KR_LABEL_CHOICES; i++)
		if (*labels->choices[i])
			kr_json_text(json, NULL, labels->choices[i]);
	kt_json_end_array(json);
}

static void write_templates(struct json *json, const struct kr_entry *entry)
{
	const struct kr_templates *templates = (const void *)entry->key;

	kr_json_text(json, "description", templates->description);
	write_choices(json, "labels", &templates->labels);
	write_choices(json, "threadRowLabels", &templates->thread_row_labels);
}

static void write_phrases(struct json *json)
{
	kt_json_begin_object(json, "phrases");
	kr_json_text(json, "atLeast", KR_PHRASE_AT_LEAST);
	kr_json_text(json, "about", KR_PHRASE_ABOUT);
	kr_json_text(json, "ran", KR_PHRASE_RAN);
	kr_json_text(json, "noCpu", KR_PHRASE_NO_CPU);
	kr_json_text(json, "busy", KR_PHRASE_BUSY);
	kr_json_text(json, "nearlyIdle", KR_PHRASE_NEARLY_IDLE);
	kr_json_text(json, "peak", KR_PHRASE_PEAK);
	kr_json_text(json, "andMore", KR_PHRASE_AND_MORE);
	kr_json_text(json, "axis", KR_PHRASE_AXIS);
	kr_json_text(json, "axisAfter", KR_PHRASE_AXIS_AFTER);
	kr_json_text(json, "allCpus", KR_PHRASE_ALL_CPUS);
	kr_json_text(json, "manyThreads", KR_PHRASE_MANY_THREADS);
	kt_json_end_object(json);
}

static const char *kind_name(const struct kr_shape *shape)
{
	if (shape->cls == CLASS_UNDIVIDED)
		return KT_UNDIVIDED;
	if (shape->role <= ROLE_WAIT || is_whole_call(shape))
		return kutap_span_kind_name(shape->kind);
	if (shape->role == ROLE_USE)
		return kutap_resource_kind_name(shape->kind);
	return shape->role == ROLE_REQUEST ? kutap_side_name(shape->kind)
					   : kutap_layer_name(shape->layer);
}

static void write_shape(struct json *json, const struct kr_entry *entry)
{
	static const char *const fields[FIELD_COUNT] = {
		"arg",	   "result",   "value",	  "cpuTime", "address", "ipc",	   "llc",
		"other",   "wakerCpu", "blocker", "id",	     "queued",	"bytesIn", "bytesOut",
		"payload", "name",     "device",  "limit",   "cause",
	};
	const struct kr_shape *shape = (const void *)entry->key;

	kr_json_text(json, "name", shape->name);
	kr_json_text(json, "kind", kind_name(shape));
	kt_json_int(json, "role", shape->role);
	kt_json_int(json, "cls", shape->cls);
	if (shape->role == ROLE_WAIT) {
		kr_json_text(json, "call", shape->call_name);
		kr_json_text(json, "waker", shape->waker_name);
	}
	kt_json_uint(json, "templates", ((const struct kr_entry *)entry->value)->number);
	if (shape->role >= ROLE_CALL && shape->code)
		kr_json_text(json, "doubt",
			     shape->code == KUTAP_OUTCOME_UNSURE ? "unsure" : "unfinished");
	if (shape->flags & KUTAP_FLAG_ESTIMATED)
		kt_json_bool(json, "estimated", true);
	if (shape->flags & KUTAP_FLAG_INTERRUPT)
		kt_json_bool(json, "byInterrupt", true);
	kt_json_begin_array(json, "fields");
	for (int field = 0; field < FIELD_COUNT; field++)
		if (shape->fields & 1U << field)
			kr_json_text(json, NULL, fields[field]);
	kt_json_end_array(json);
}

static void write_place(struct json *json, const struct kr_entry *entry)
{
	static const char *const units[] = { "", "bytes", "kilohertz", "thousandths" };
	const struct kr_place *place = (const void *)entry->key;
	char name[KR_WORD_BYTES];

	snprintf(name, sizeof(name), "CPU %" PRIu64, place->key);
	kr_json_text(json, "name", entry->value ? entry->value : name);
	kr_json_text(json, "layer", kutap_layer_name(place->layer));
	kr_json_text(json, "unit", units[place->unit]);
	kt_json_int(json, "host", place->host);
}

static void write_thread(struct json *json, const struct kr_entry *entry)
{
	const struct kr_hosted_key *key = (const void *)entry->key;
	const struct kutap_thread *thread = key->thread;
	const struct kutap_cgroup_names *names =
		kutap_trace_cgroup_names(key->panel->trace, thread->cgroup_id);
	const char *title =
		thread->tid ? kutap_trace_thread_title(key->panel->trace, thread, -1) : NULL;
	char pod[KR_TEXT_BYTES];

	kr_json_text(json, "name", thread->name);
	kr_json_text(json, "process", thread->process_name);
	kr_json_text(json, "cgroup", kutap_trace_cgroup_path(key->panel->trace, thread->cgroup_id));
	if (*names->pod) {
		snprintf(pod, sizeof(pod), "%s%s%s", names->pod_namespace,
			 *names->pod_namespace ? "/" : "", names->pod);
		kr_json_text(json, "pod", pod);
	}
	if (title)
		kr_json_text(json, "title", title);
	if (*names->container)
		kr_json_text(json, "container", names->container);
	if (*names->unit)
		kr_json_text(json, "unit", names->unit);
	kt_json_int(json, "index", thread->index);
	kt_json_int(json, "tid", thread->tid);
	kt_json_int(json, "pid", thread->pid);
	kt_json_int(json, "colour", kr_thread_colour(thread));
	kt_json_uint(json, "host", kr_panel_index(key->panel));
}

static void write_rpc(struct json *json, const struct kr_entry *entry)
{
	const struct kr_hosted_key *key = (const void *)entry->key;

	kr_json_text(json, "method", entry->value ? entry->value : "RPC");
	kt_json_id(json, "id", key->rpc_id);
	kt_json_uint(json, "host", kr_panel_index(key->panel));
}

static void write_table(struct json *json, const char *key, const struct kr_dictionary *table,
			void (*write)(struct json *, const struct kr_entry *))
{
	kt_json_begin_array(json, key);
	for (size_t i = 0; i < table->count; i++) {
		kt_json_begin_object(json, NULL);
		write(json, table->entries[i]);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

static void write_first_view(struct json *json, const struct kr_page *page)
{
	const struct kutap_picture *picture = page->picture;
	const struct kutap_picture_options *options = &picture->options;

	kt_json_int(json, "from", picture->panels->ruler.from_ns);
	kt_json_int(json, "to", picture->panels->ruler.to_ns);
	kt_json_bool(json, "wantsTimeline", page->wants_timeline);
	kr_json_text(json, "highlight", options->highlight);
	kt_json_begin_array(json, "pinned");
	for (size_t i = 0; i < page->pinned_count; i++)
		kt_json_int(json, NULL, options->row_tids[i]);
	kt_json_end_array(json);
	if (options->shade_to_ns > options->shade_from_ns)
		kr_json_stretch(json, "shade", options->shade_from_ns, options->shade_to_ns);
}

int kr_page_write_facts(struct kr_page *page, FILE *file)
{
	const struct kutap_picture *picture = page->picture;
	struct json *json = &(struct json){ .file = file, .in_html = true };
	char id[40];
	int result = make_all_templates(page);

	if (result)
		return result;
	kt_json_begin_object(json, NULL);
	/* The checksum of its items tells this page from others, for the notes kept with it. */
	snprintf(id, sizeof(id), "%08lx-%" PRIx64, page->items.deflater.adler,
		 (uint64_t)picture->panels->info->start_unix_ns);
	kr_json_text(json, "id", id);
	kr_json_heading_members(json, picture);
	write_first_view(json, page);
	write_classes(json);
	write_phrases(json);
	kt_json_begin_array(json, "layers");
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++) {
		kt_json_begin_object(json, NULL);
		kr_json_text(json, "name", kr_layers[layer].name);
		kr_json_text(json, "title", kr_layers[layer].title);
		kr_json_text(json, "meaning", kr_layers[layer].meaning);
		kt_json_bool(json, "on", page->first_layers & KUTAP_BIT(layer));
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
	kt_json_begin_array(json, "hosts");
	for (size_t i = 0; i < picture->panel_count; i++)
		write_host(json, &picture->panels[i]);
	kt_json_end_array(json);
	kt_json_uint(json, "bytes", page->items.deflater.total_in);
	kt_json_begin_array(json, "counts");
	for (int role = 0; role < ROLE_COUNT; role++)
		kt_json_uint(json, NULL, page->items.counts[role]);
	kt_json_end_array(json);
	write_table(json, "shapes", &page->shapes, write_shape);
	write_table(json, "templates", &page->templates, write_templates);
	write_table(json, "places", &page->places, write_place);
	write_table(json, "threads", &page->threads, write_thread);
	write_table(json, "rpcs", &page->rpcs, write_rpc);
	kt_json_begin_array(json, "words");
	for (size_t i = 0; i < page->words.count; i++)
		kr_json_text(json, NULL, page->words.entries[i]->key);
	kt_json_end_array(json);
	kt_json_end_object(json);
	return 0;
}

// SPDX-License-Identifier: MIT
/* The page's JSON. viewer/facts.js describes each member. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "picture/markup.h"
#include "viewer/page/page.h"
#include "picture/stalls.h"
#include "picture/words.h"

#define MAX_FINDINGS 10
#define MAX_ERRNO 4095
#define DAY_NS (INT64_C(86400) * 1000000000)

/* Puts commas where they belong. A NULL key is for an element of an array. */
struct json {
	FILE *file;
	bool needs_comma;
};

static FILE *member(struct json *json, const char *key)
{
	if (json->needs_comma)
		fputc(',', json->file);
	if (key)
		fprintf(json->file, "\"%s\":", key);
	json->needs_comma = true;
	return json->file;
}

static void begin(struct json *json, const char *key, char bracket)
{
	fputc(bracket, member(json, key));
	json->needs_comma = false;
}

static void end(struct json *json, char bracket)
{
	fputc(bracket, json->file);
	json->needs_comma = true;
}

static void text(struct json *json, const char *key, const char *value)
{
	kr_write_json(member(json, key), value);
}

static void number(struct json *json, const char *key, int64_t value)
{
	fprintf(member(json, key), "%" PRId64, value);
}

static void truth(struct json *json, const char *key, bool value)
{
	fputs(value ? "true" : "false", member(json, key));
}

static void write_palette(struct json *json, const char *key, const struct kr_palette *palette)
{
	begin(json, key, '{');
	number(json, "paper", palette->paper);
	number(json, "text", palette->text);
	number(json, "faint", palette->faint_text);
	number(json, "grid", palette->grid);
	number(json, "alarm", palette->alarm);
	number(json, "stripes", palette->stripes);
	number(json, "accent", palette->accent);
	number(json, "counter", palette->counter);
	begin(json, "inks", '[');
	for (int ink = 0; ink < INK_COUNT; ink++)
		number(json, NULL, kr_ink_colour(palette, ink));
	end(json, ']');
	begin(json, "labels", '[');
	for (int ink = 0; ink < INK_COUNT; ink++)
		number(json, NULL, kr_label_colour(palette, ink));
	end(json, ']');
	end(json, '}');
}

static void write_inks(struct json *json)
{
	write_palette(json, "light", kr_palette(KUTAP_THEME_LIGHT));
	write_palette(json, "dark", kr_palette(KUTAP_THEME_DARK));
	begin(json, "inkMeanings", '[');
	for (int ink = 0; ink < INK_COUNT; ink++)
		text(json, NULL, kr_ink_meaning(ink));
	end(json, ']');
	begin(json, "ink", '{');
	number(json, "muted", INK_MUTED);
	number(json, "interval", INK_INTERVAL);
	number(json, "waitCpu", INK_WAIT_CPU);
	number(json, "waitOther", INK_WAIT_OTHER);
	number(json, "waitMuted", INK_WAIT_MUTED);
	number(json, "lost", INK_LOST);
	number(json, "unrecorded", INK_UNRECORDED);
	number(json, "idle", INK_IDLE);
	number(json, "none", INK_COUNT);
	end(json, '}');
}

static void write_layer(struct json *json, const struct kr_page *page, enum kutap_layer layer)
{
	begin(json, NULL, '{');
	text(json, "name", kutap_layer_name(layer));
	text(json, "title", kr_layer_words(layer).word);
	text(json, "meaning", kr_layer_words(layer).phrase);
	truth(json, "on", page->first_layers & KUTAP_BIT(layer));
	end(json, '}');
}

static void write_stretch(struct json *json, const char *key, int64_t from_ns, int64_t to_ns)
{
	begin(json, key, '[');
	number(json, NULL, from_ns);
	number(json, NULL, to_ns);
	end(json, ']');
}

static void write_finding(struct json *json, const struct kr_panel *panel,
			  const struct kutap_stall *stall)
{
	struct kr_stall_line lines[KR_MAX_STALL_LINES];
	size_t count = kr_stall_lines(stall, lines);
	int64_t shift_ns = kr_panel_shift_ns(panel);

	begin(json, NULL, '{');
	text(json, "title", stall->title);
	text(json, "verdict", stall->verdict);
	number(json, "host", panel - panel->picture->panels);
	write_stretch(json, "view", stall->view_from_ns + shift_ns, stall->view_to_ns + shift_ns);
	write_stretch(json, "shade", stall->shade_from_ns + shift_ns,
		      stall->shade_to_ns + shift_ns);
	begin(json, "tids", '[');
	for (size_t i = 0; i < stall->focus_count; i++)
		number(json, NULL, stall->focus_tids[i]);
	end(json, ']');
	begin(json, "parts", '[');
	for (size_t i = 0; i < count; i++) {
		begin(json, NULL, '{');
		number(json, "time", lines[i].dur_ns);
		text(json, "text", lines[i].text);
		truth(json, "isRoot", lines[i].is_root);
		end(json, '}');
	}
	end(json, ']');
	end(json, '}');
}

/* What `kutap explain` would say of the same selection. */
static int write_findings(struct json *json, const struct kr_panel *panel,
			  struct kutap_error *error)
{
	struct kutap_selection selection = panel->picture->selection;
	struct kutap_explanation_options options = { sizeof(options), &selection,
						     .max_stalls = MAX_FINDINGS };
	struct kutap_explanation *explanation = NULL;
	const struct kutap_stall *stall;
	int result = -ENOENT;

	if (kr_panel_window(panel, &selection))
		result = kutap_explanation_open(panel->trace, &options, &explanation, error);
	if (result && result != -ENOENT)
		return result;
	text(json, "summary", result ? NULL : kutap_explanation_summary(explanation));
	begin(json, "findings", '[');
	for (size_t i = 0;
	     explanation && (result = kutap_explanation_stall(explanation, i, &stall, error)) > 0;
	     i++)
		write_finding(json, panel, stall);
	end(json, ']');
	kutap_explanation_close(explanation);
	return result == -ENOENT ? 0 : result;
}

/* For each period between steps of the wall clock, its time of day at the page's time 0. */
static void write_clocks(struct json *json, const struct kr_panel *panel)
{
	int64_t shift_ns = kr_panel_shift_ns(panel), from_ns = 0;
	const struct kutap_clock_step *step;
	size_t index = 0;

	begin(json, "clocks", '[');
	do {
		int64_t clock_ns = kr_wall_ns(panel, from_ns) % DAY_NS -
				   (from_ns + shift_ns) % DAY_NS +
				   panel->info->utc_offset_s * INT64_C(1000000000);

		begin(json, NULL, '{');
		number(json, "from", from_ns + shift_ns);
		number(json, "origin", (clock_ns + 3 * DAY_NS) % DAY_NS);
		end(json, '}');
		step = kutap_trace_clock_step(panel->trace, index++);
		from_ns = step ? step->time_ns : 0;
	} while (step);
	end(json, ']');
}

static int write_host(struct json *json, const struct kr_panel *panel, struct kutap_error *error)
{
	const struct kutap_info *info = panel->info;
	char facts[KR_TEXT_BYTES], key[16];
	int result;

	kr_describe_panel(panel, facts);
	begin(json, NULL, '{');
	text(json, "name", panel->name);
	text(json, "facts", facts);
	number(json, "start", kr_panel_shift_ns(panel));
	number(json, "end", kr_panel_shift_ns(panel) + info->duration_ns);
	if (info->start_unix_ns)
		write_clocks(json, panel);
	begin(json, "errnos", '{');
	for (int code = 1; code <= MAX_ERRNO; code++) {
		const char *name = kutap_trace_errno_name(panel->trace, code);

		if (name) {
			snprintf(key, sizeof(key), "%d", code);
			text(json, key, name);
		}
	}
	end(json, '}');
	result = write_findings(json, panel, error);
	end(json, '}');
	return result;
}

static void write_shape(struct json *json, const struct kr_page *page, const struct kr_entry *entry)
{
	static const char *const fields[FIELD_COUNT] = { "arg",	     "result", "value", "bytes",
							 "address",  "ipc",    "llc",	"other",
							 "wakerCpu", "payload" };
	const struct kr_shape *shape = (const void *)entry->key;
	bool is_span = shape->role <= ROLE_WAIT;

	text(json, "name", shape->name);
	text(json, "kind",
	     is_span ? kutap_span_kind_name(shape->kind) : kutap_layer_name(shape->layer));
	number(json, "role", shape->role);
	number(json, "ink", shape->ink);
	if (shape->role == ROLE_WAIT) {
		text(json, "phrase", kr_wait_words(shape->reason).phrase);
		text(json, "word", kr_wait_words(shape->reason).word);
		text(json, "call", shape->call_name);
		text(json, "waker", shape->waker_name);
	}
	if (is_span && shape->kind == KUTAP_SPAN_SYSCALL)
		truth(json, "takesDescriptor", kr_takes_descriptor(shape->name));
	if (shape->flags & KUTAP_FLAG_ESTIMATED)
		truth(json, "estimated", true);
	if (shape->flags & KUTAP_FLAG_MAJOR)
		truth(json, "major", true);
	if (shape->flags & KUTAP_FLAG_INTERRUPT)
		truth(json, "byInterrupt", true);
	begin(json, "fields", '[');
	for (int field = 0; field < FIELD_COUNT; field++)
		if (shape->fields & 1U << field)
			text(json, NULL, fields[field]);
	end(json, ']');
}

static void write_place(struct json *json, const struct kr_page *page, const struct kr_entry *entry)
{
	static const char *const units[] = { "", "bytes", "kilohertz", "thousandths" };
	const struct kr_place *place = (const void *)entry->key;
	char name[KR_WORD_BYTES];

	snprintf(name, sizeof(name), "CPU %" PRIu64, place->key);
	text(json, "name", entry->value ? entry->value : name);
	text(json, "layer", kutap_layer_name(place->layer));
	text(json, "unit", units[place->unit]);
	number(json, "host", place->host);
}

static void write_thread(struct json *json, const struct kr_page *page,
			 const struct kr_entry *entry)
{
	const struct kr_hosted_key *key = (const void *)entry->key;
	const struct kutap_trace *trace = page->picture->panels[key->host].trace;
	const struct kutap_thread *thread = key->thread;

	text(json, "name", thread->name);
	text(json, "process", thread->process_name);
	text(json, "cgroup", kutap_trace_cgroup_path(trace, thread->cgroup_id));
	number(json, "index", thread->index);
	number(json, "tid", thread->tid);
	number(json, "pid", thread->pid);
	number(json, "colour", kr_thread_colour(thread));
	number(json, "host", (int64_t)key->host);
}

static void write_rpc(struct json *json, const struct kr_page *page, const struct kr_entry *entry)
{
	const struct kr_hosted_key *key = (const void *)entry->key;

	text(json, "method", entry->value ? entry->value : "RPC");
	fprintf(member(json, "id"), "\"%" PRIu64 "\"", key->rpc_id);
	number(json, "host", (int64_t)key->host);
}

static void write_table(struct json *json, const char *key, const struct kr_page *page,
			const struct kr_dictionary *table,
			void (*write)(struct json *, const struct kr_page *,
				      const struct kr_entry *))
{
	begin(json, key, '[');
	for (size_t i = 0; i < table->count; i++) {
		begin(json, NULL, '{');
		write(json, page, table->entries[i]);
		end(json, '}');
	}
	end(json, ']');
}

static void write_first_view(struct json *json, const struct kr_page *page)
{
	const struct kutap_picture *picture = page->picture;
	const struct kutap_picture_options *options = &picture->options;

	number(json, "from", picture->panels->ruler.from_ns);
	number(json, "to", picture->panels->ruler.to_ns);
	text(json, "theme", options->theme == KUTAP_THEME_DARK ? "dark" : "light");
	text(json, "highlight", options->highlight);
	begin(json, "pinned", '[');
	for (size_t i = 0; i < page->pinned_count; i++)
		number(json, NULL, options->row_tids[i]);
	end(json, ']');
	if (options->shade_to_ns > options->shade_from_ns)
		write_stretch(json, "shade", options->shade_from_ns, options->shade_to_ns);
}

int kr_page_write_facts(const struct kr_page *page, FILE *file, struct kutap_error *error)
{
	const struct kutap_picture *picture = page->picture;
	struct json *json = &(struct json){ file };
	int result = 0;

	begin(json, NULL, '{');
	/* The checksum of its items tells this page from others, for the notes kept with it. */
	fprintf(member(json, "id"), "\"%08lx-%" PRIx64 "\"", page->items.deflater.adler,
		(uint64_t)picture->panels->info->start_unix_ns);
	text(json, "title", picture->title);
	text(json, "subtitle", picture->subtitle);
	write_first_view(json, page);
	write_inks(json);
	begin(json, "remarks", '[');
	for (size_t i = 0; i < picture->note_count; i++) {
		begin(json, NULL, '{');
		text(json, "text", picture->notes[i].text);
		truth(json, "alarming", picture->notes[i].alarming);
		end(json, '}');
	}
	end(json, ']');
	begin(json, "layers", '[');
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++)
		write_layer(json, page, layer);
	end(json, ']');
	begin(json, "hosts", '[');
	for (size_t i = 0; i < picture->panel_count && !result; i++)
		result = write_host(json, &picture->panels[i], error);
	end(json, ']');
	number(json, "bytes", (int64_t)page->items.deflater.total_in);
	begin(json, "counts", '[');
	for (int role = 0; role < ROLE_COUNT; role++)
		number(json, NULL, (int64_t)page->items.counts[role]);
	end(json, ']');
	write_table(json, "shapes", page, &page->shapes, write_shape);
	write_table(json, "places", page, &page->places, write_place);
	write_table(json, "threads", page, &page->threads, write_thread);
	write_table(json, "rpcs", page, &page->rpcs, write_rpc);
	begin(json, "payloads", '[');
	for (size_t i = 0; i < page->payloads.count; i++)
		text(json, NULL, page->payloads.entries[i]->key);
	end(json, ']');
	end(json, '}');
	return result;
}

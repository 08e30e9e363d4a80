// SPDX-License-Identifier: MIT
/* One ordered pass over a trace, which turns what is selected of it into the page's items. */
#include <errno.h>
#include <inttypes.h>
#include <kutap/tracepoints.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "viewer/page/page.h"
#include "picture/intervals.h"
#include "picture/words.h"

#define MAX_ITEMS 10000000
#define MAX_ROWS_IN_A_LAYER 2000
#define MAX_PAYLOAD_BYTES (32 << 20)
#define MAX_ELEMENTS 16 /* of a tracepoint's array, or of its raw bytes */
#define SYSCALL_EVENTS (KUTAP_BIT(KUTAP_EVENT_SYSCALL_ENTER) | KUTAP_BIT(KUTAP_EVENT_SYSCALL_EXIT))

struct cpu {
	uint32_t place;
	/* Each time slice of an unselected thread is merged into one span. Empty if none. */
	struct kutap_span slice;
};

struct gatherer {
	struct kr_page *page;
	struct kr_panel *panel;
	struct kr_intervals *intervals;
	struct kt_calls calls;
	struct kutap_error *error;
	struct cpu *cpus; /* by id */
	size_t row_counts[KR_LAYER_COUNT];
	/* By place: the last level that a counter had before the window. */
	struct kr_item *early_levels;
	size_t early_level_capacity;
	int64_t lost_ns;
	bool out_of_memory; /* set by the look-ups, and checked as each item is added */
};

static uint32_t number_of(struct gatherer *gatherer, const struct kr_entry *entry)
{
	gatherer->out_of_memory |= !entry;
	return entry ? entry->number : 0;
}

/* An event's name lasts only for its callback. */
static const char *keep_text(struct gatherer *gatherer, const char *text)
{
	struct kr_entry *entry =
		kr_dictionary_enter(&gatherer->page->texts, text, strlen(text) + 1);

	gatherer->out_of_memory |= !entry;
	return entry ? entry->key : "";
}

static uint32_t thread_number(struct gatherer *gatherer, const struct kutap_thread *thread)
{
	struct kr_hosted_key key = { .rpc_id = 0, .panel = gatherer->panel };

	key.thread = thread;
	return number_of(gatherer,
			 kr_dictionary_enter(&gatherer->page->threads, &key, sizeof(key)));
}

static struct kr_entry *rpc_entry(struct gatherer *gatherer, uint64_t id)
{
	struct kr_hosted_key key = { .rpc_id = id, .panel = gatherer->panel };

	return kr_dictionary_enter(&gatherer->page->rpcs, &key, sizeof(key));
}

/* Gives 0 if the layer has no room for another row. */
static uint32_t place_of(struct gatherer *gatherer, enum kutap_layer layer, uint64_t row_key,
			 const char *name, enum kr_unit unit)
{
	struct kr_place key = { row_key, kr_panel_index(gatherer->panel), layer, unit };
	struct kr_dictionary *places = &gatherer->page->places;
	struct kr_entry *entry = kr_dictionary_find(places, &key, sizeof(key));

	if (entry)
		return 1 + entry->number;
	if (name && gatherer->row_counts[layer]++ >= MAX_ROWS_IN_A_LAYER)
		return 0;
	entry = kr_dictionary_enter(places, &key, sizeof(key));
	if (entry && name)
		entry->value = keep_text(gatherer, name);
	return 1 + number_of(gatherer, entry);
}

static void set_field(struct kr_item *item, enum kr_field field, int64_t value)
{
	item->shape.fields |= 1U << field;
	item->fields[field] = value;
}

/* Takes the item with times in its own trace. */
static int add(struct gatherer *gatherer, struct kr_item *item)
{
	const struct kr_ruler *ruler = &gatherer->panel->ruler;
	int64_t shift_ns = kr_panel_shift_ns(gatherer->panel);

	if (gatherer->out_of_memory)
		return -ENOMEM;
	if (gatherer->page->items.count == MAX_ITEMS)
		return kt_fail(
			gatherer->error, -E2BIG,
			"a page holds at most %s spans and events, and the first %s of this window has that many; select less with --from and --to, or with --cpu or --comm",
			COUNT_TEXT(MAX_ITEMS),
			DURATION_TEXT(MIN(item->end_ns, ruler->to_ns) - ruler->from_ns));
	item->start_ns = MAX(item->start_ns, ruler->from_ns) + shift_ns;
	item->end_ns = MIN(MAX(item->end_ns, ruler->from_ns), ruler->to_ns) + shift_ns;
	return kr_items_add(gatherer->page, item);
}

static void describe_wait(struct gatherer *gatherer, const struct kutap_span *span,
			  struct kr_item *item)
{
	item->shape.role = ROLE_WAIT;
	item->shape.code = span->code;
	item->shape.call_name = span->call_name;
	item->shape.waker_name = span->waker_name;
	if (span->waker)
		set_field(item, FIELD_OTHER, thread_number(gatherer, span->waker));
	if (span->waker_cpu != KUTAP_NO_CPU)
		set_field(item, FIELD_WAKER_CPU, span->waker_cpu);
}

static int add_span(struct gatherer *gatherer, const struct kutap_span *span)
{
	struct kr_item item = {
		.shape = {
			.name = span->name,
			.cls = kr_span_class(gatherer->panel, span),
			.kind = span->kind,
			.flags = span->flags & (KUTAP_FLAG_ESTIMATED | KUTAP_FLAG_MAJOR),
		},
		.start_ns = span->start_ns,
		.end_ns = span->start_ns + span->dur_ns,
		.thread = thread_number(gatherer, span->thread),
	};

	if (span->kind == KUTAP_SPAN_WAIT)
		describe_wait(gatherer, span, &item);
	else
		item.place = gatherer->cpus[span->cpu].place;
	if (span->rpc_id && kr_shows(gatherer->panel, KUTAP_LAYER_RPCS))
		item.rpc = 1 + number_of(gatherer, rpc_entry(gatherer, span->rpc_id));
	if (span->flags & KUTAP_FLAG_HAS_ARG)
		set_field(&item, FIELD_ARG, span->arg);
	if (span->kind == KUTAP_SPAN_LOST ? span->result > 0 : span->flags & KUTAP_FLAG_HAS_RESULT)
		set_field(&item, FIELD_RESULT, span->result);
	if (span->flags & KUTAP_FLAG_HAS_IPC && span->kind != KUTAP_SPAN_IDLE)
		set_field(&item, FIELD_IPC, span->ipc_milli);
	if (span->flags & KUTAP_FLAG_HAS_LLC)
		set_field(&item, FIELD_LLC, span->llc_misses);
	return add(gatherer, &item);
}

static int end_slice(struct gatherer *gatherer, struct cpu *cpu)
{
	int result = cpu->slice.dur_ns ? add_span(gatherer, &cpu->slice) : 0;

	cpu->slice.dur_ns = 0;
	return result;
}

static int add_cpu_span(struct gatherer *gatherer, const struct kutap_span *span)
{
	struct cpu *cpu = &gatherer->cpus[span->cpu];
	int64_t overlap_ns = kr_ruler_overlap_ns(&gatherer->panel->ruler, span);
	int result = 0;

	if (span->kind == KUTAP_SPAN_LOST)
		gatherer->lost_ns += overlap_ns;
	if (span->flags & KUTAP_FLAG_ESTIMATED)
		gatherer->panel->estimated_ns += overlap_ns;
	if (span->thread != cpu->slice.thread)
		result = end_slice(gatherer, cpu);
	if (!span->thread->index || kr_span_class(gatherer->panel, span) != CLASS_MUTED)
		return result ?: add_span(gatherer, span);
	if (!cpu->slice.dur_ns)
		cpu->slice = (struct kutap_span){ span->start_ns, 0, span->thread->name,
						  span->thread, .cpu = span->cpu };
	cpu->slice.dur_ns += span->dur_ns;
	return result;
}

/* Whether the page holds a thread's time off the CPUs. */
static bool is_followed(const struct kr_panel *panel, const struct kr_thread_state *state)
{
	return state->selected ||
	       !(panel->picture->selects_threads || panel->picture->selection.cpu_count);
}

/* A call that nothing interrupted is one span, and needs no item of its own. */
static int take_call(const struct kt_call *call, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_panel *panel = gatherer->panel;
	const struct kr_thread_state *state = kr_thread_state(panel, call->thread);
	struct kr_item item;

	if (!state)
		return -ENOMEM;
	if (call->is_fault || call->end_ns - call->start_ns <= call->cpu_ns ||
	    !is_followed(panel, state) || call->end_ns <= panel->ruler.from_ns ||
	    call->start_ns >= panel->ruler.to_ns)
		return 0;
	item = (struct kr_item){
		.shape = { .name = call->name,
			   .role = ROLE_CALL,
			   .kind = KUTAP_SPAN_SYSCALL,
			   .code = call->began_unseen || !(call->flags & KUTAP_FLAG_HAS_RESULT) },
		.start_ns = call->start_ns,
		.end_ns = call->end_ns,
		.thread = thread_number(gatherer, call->thread),
	};
	if (call->flags & KUTAP_FLAG_HAS_ARG)
		set_field(&item, FIELD_ARG, call->arg);
	if (call->flags & KUTAP_FLAG_HAS_RESULT)
		set_field(&item, FIELD_RESULT, call->result);
	set_field(&item, FIELD_VALUE, call->end_ns - call->start_ns);
	set_field(&item, FIELD_CPU_TIME, call->cpu_ns);
	return add(gatherer, &item);
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_panel *panel = gatherer->panel;
	struct kr_thread_state *state = kr_thread_state(panel, span->thread);
	struct kutap_span copy;
	int result;

	if (!state)
		return -ENOMEM;
	span = kt_call_join_span(&state->call, span, &copy);
	if (!gatherer->calls.page_fault && span->call_name &&
	    !strcmp(span->call_name, "page_fault"))
		gatherer->calls.page_fault = span->call_name;
	result = kt_calls_take_span(&gatherer->calls, span)
			 ?: kr_intervals_take_span(gatherer->intervals, span);
	if (result || !kr_ruler_overlap_ns(&panel->ruler, span))
		return result;
	if (span->kind != KUTAP_SPAN_WAIT)
		return kr_cpu_row(panel, span->cpu) ? add_cpu_span(gatherer, span) : 0;
	return is_followed(panel, state) ? add_span(gatherer, span) : 0;
}

static int take_interval(const struct kr_interval *interval, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_item item = {
		.shape = { .name = keep_text(gatherer, interval->row_name ?: "idle state"),
			   .role = ROLE_INTERVAL,
			   .layer = interval->layer,
			   .cls = interval->cls },
		.start_ns = interval->start_ns,
		.end_ns = interval->end_ns,
		.place = place_of(gatherer, interval->layer, interval->row_key, interval->row_name,
				  UNIT_NONE),
		.thread = thread_number(gatherer, interval->thread),
	};

	if (interval->value || interval->layer >= KUTAP_LAYER_THROTTLING)
		set_field(&item, FIELD_VALUE, interval->value);
	return item.place ? add(gatherer, &item) : 0;
}

static KR_PRINTF(2) void append(char *text, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, KR_TEXT_BYTES - used, format, arguments);
	va_end(arguments);
}

static void append_element(char *text, const struct kutap_field *field, size_t index)
{
	const char *comma = index ? "," : "";

	if (field->kind == KUTAP_FIELD_BYTES)
		append(text, "%02x", ((const uint8_t *)field->data)[index]);
	else if (field->kind == KUTAP_FIELD_SIGNED)
		append(text, "%s%" PRId64, comma, (int64_t)field->numbers[index]);
	else if (field->kind == KUTAP_FIELD_ADDRESS)
		append(text, "%s%#" PRIx64, comma, field->numbers[index]);
	else
		append(text, "%s%" PRIu64, comma, field->numbers[index]);
}

static int append_field(const struct kutap_field *field, void *context)
{
	size_t count = field->kind == KUTAP_FIELD_BYTES ? field->data_bytes : field->number_count;
	char *text = context;

	append(text, "%s%s=%s", *text ? " " : "", field->name,
	       field->kind == KUTAP_FIELD_TEXT ? field->text : "");
	for (size_t i = 0; i < count && i < MAX_ELEMENTS; i++)
		append_element(text, field, i);
	append(text, "%s", count > MAX_ELEMENTS ? "…" : "");
	return 0;
}

/* A tracepoint's fields, as in "pid=7 comm=ls", cut short if need be. */
static void add_payload(struct gatherer *gatherer, const struct kutap_event *event,
			struct kr_item *item)
{
	struct kr_page *page = gatherer->page;
	size_t count = page->payloads.count;
	char text[KR_TEXT_BYTES];

	if (page->payload_bytes >= MAX_PAYLOAD_BYTES)
		return;
	*text = '\0';
	kutap_event_visit_fields(gatherer->panel->trace, event, append_field, text);
	set_field(
		item, FIELD_PAYLOAD,
		number_of(gatherer, kr_dictionary_enter(&page->payloads, text, strlen(text) + 1)));
	if (page->payloads.count > count)
		page->payload_bytes += strlen(text);
	if (page->payload_bytes >= MAX_PAYLOAD_BYTES)
		kr_note(gatherer->panel, false,
			"Tracepoints after %s lack their fields, for want of room.",
			DURATION_TEXT(event->time_ns));
}

static const char *describe_instant(struct gatherer *gatherer, const struct kutap_event *event,
				    struct kr_item *item)
{
	bool in = event->code == KUTAP_DIRECTION_IN;

	switch (event->type) {
	case KUTAP_EVENT_WAKEUP:
		item->shape.role = ROLE_WAKEUP;
		item->shape.flags = event->flags & KUTAP_FLAG_INTERRUPT;
		set_field(item, FIELD_OTHER, thread_number(gatherer, event->other));
		return "wakeup";
	case KUTAP_EVENT_MESSAGE:
		item->shape.code = event->code;
		set_field(item, FIELD_VALUE, event->value);
		return in ? "message in" : "message out";
	case KUTAP_EVENT_PACKET:
		item->shape.code = event->code;
		return in ? "packet in" : "packet out";
	case KUTAP_EVENT_SAMPLE:
		set_field(item, FIELD_ADDRESS, (int64_t)event->detail);
		break;
	case KUTAP_EVENT_TRACEPOINT:
		add_payload(gatherer, event, item);
		break;
	default:
		if (event->flags & KUTAP_FLAG_NUMBER)
			set_field(item, FIELD_VALUE, event->value);
	}
	return keep_text(gatherer, event->name);
}

static int add_instant(struct gatherer *gatherer, const struct kutap_event *event)
{
	enum kutap_layer layer = kr_event_layer(event);
	struct kr_item item = {
		.shape = { .role = ROLE_PIN, .layer = layer, .kind = event->type },
		.start_ns = event->time_ns,
		.end_ns = event->time_ns,
	};

	if ((layer == KUTAP_LAYER_MARKS && *event->name == '/') ||
	    (layer == KUTAP_LAYER_WAKEUPS && !event->other))
		return 0;
	/* A wakeup from a CPU that is not selected may still be of a thread that is. */
	if (kr_cpu_row(gatherer->panel, event->cpu))
		item.place = gatherer->cpus[event->cpu].place;
	else if (layer != KUTAP_LAYER_WAKEUPS)
		return 0;
	item.thread = thread_number(gatherer, event->thread);
	item.shape.name = describe_instant(gatherer, event, &item);
	return add(gatherer, &item);
}

static int add_early_level(struct gatherer *gatherer, uint32_t place)
{
	struct kr_item item;

	if (place >= gatherer->early_level_capacity || !gatherer->early_levels[place].place)
		return 0;
	item = gatherer->early_levels[place];
	gatherer->early_levels[place].place = 0;
	return add(gatherer, &item);
}

static int add_level(struct gatherer *gatherer, const struct kutap_event *event,
		     const struct kr_level *level)
{
	struct kr_item item = {
		.shape = { .name = "", .role = ROLE_LEVEL, .layer = level->layer },
		.start_ns = event->time_ns,
		.end_ns = event->time_ns,
		.place = place_of(gatherer, level->layer, level->row_key, level->row_name,
				  level->unit),
		.thread = thread_number(gatherer, event->thread),
	};

	set_field(&item, FIELD_VALUE, event->value);
	if (!item.place)
		return 0;
	if (event->time_ns > gatherer->panel->ruler.from_ns)
		return add_early_level(gatherer, item.place) ?: add(gatherer, &item);
	if (!kt_reserve(gatherer->early_levels, gatherer->early_level_capacity, item.place + 1))
		return -ENOMEM;
	gatherer->early_levels[item.place] = item;
	return 0;
}

static int name_rpc(struct gatherer *gatherer, const struct kutap_event *event)
{
	struct kr_entry *entry;

	if (!event->detail || !*event->name || !kr_shows(gatherer->panel, KUTAP_LAYER_RPCS) ||
	    event->time_ns > gatherer->panel->ruler.to_ns)
		return 0;
	entry = rpc_entry(gatherer, event->detail);
	if (!entry)
		return -ENOMEM;
	entry->value = keep_text(gatherer, event->name);
	return 0;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_panel *panel = gatherer->panel;
	struct kr_level level;
	int result = 0;

	if (KUTAP_BIT(event->type) & SYSCALL_EVENTS)
		return kt_calls_take_event(&gatherer->calls, event);
	/* At once, so that the CPUs' spans stay in the order of their ends. */
	if (event->type == KUTAP_EVENT_SWITCH && kr_cpu_row(panel, event->cpu))
		return end_slice(gatherer, &gatherer->cpus[event->cpu]);
	if (event->type == KUTAP_EVENT_RPC)
		return name_rpc(gatherer, event);
	if (kr_event_level(panel, event, &level))
		return add_level(gatherer, event, &level);
	if (kr_shows_instant(panel, event))
		result = add_instant(gatherer, event);
	return result ?: kr_intervals_take_event(gatherer->intervals, event);
}

static int read_items(struct gatherer *gatherer)
{
	struct kr_panel *panel = gatherer->panel;
	int result;

	for (uint32_t cpu = 0; cpu < panel->cpu_limit; cpu++)
		if (kr_cpu_row(panel, cpu))
			gatherer->cpus[cpu].place =
				place_of(gatherer, KUTAP_LAYER_CPUS, cpu, NULL, UNIT_NONE);
	result = kr_panel_visit(panel, SYSCALL_EVENTS, take_event, take_span, gatherer,
				gatherer->error);
	for (uint32_t cpu = 0; cpu < panel->cpu_limit && !result; cpu++)
		result = end_slice(gatherer, &gatherer->cpus[cpu]);
	for (uint32_t place = 0; place < gatherer->early_level_capacity && !result; place++)
		result = add_early_level(gatherer, place);
	if (!result)
		result = kr_intervals_finish(gatherer->intervals)
				 ?: kt_calls_finish(&gatherer->calls);
	return result ?: gatherer->out_of_memory ? -ENOMEM : 0;
}

int kr_page_gather(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error)
{
	const struct kutap_picture *picture = page->picture;
	struct gatherer gatherer = { page, panel, .error = error };
	int result = kr_add_cpu_rows(panel);

	if (!result && (picture->selects_threads || picture->selection.cpu_count))
		result = kr_find_selected_threads(panel, error);
	if (result)
		return result;
	gatherer.intervals = kr_intervals_new(panel, take_interval, &gatherer);
	gatherer.calls = (struct kt_calls){ take_call, &gatherer };
	gatherer.cpus = calloc(panel->cpu_limit + 1, sizeof(*gatherer.cpus));
	result = gatherer.intervals && gatherer.cpus ? read_items(&gatherer) : -ENOMEM;
	kr_note_losses(panel, gatherer.lost_ns);
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++)
		if (gatherer.row_counts[layer] > MAX_ROWS_IN_A_LAYER)
			kr_note(panel, false, "%s: only the first %s rows are kept.",
				kr_layers[layer].title, COUNT_TEXT(MAX_ROWS_IN_A_LAYER));
	if (panel->groups[KUTAP_LAYER_CPUS].count < panel->info->cpu_count &&
	    picture->selection.cpu_count)
		kr_note(panel, false,
			"Some CPUs are left out. A thread's row is blank while it ran on those.");
	kr_intervals_free(gatherer.intervals);
	kt_calls_free(&gatherer.calls);
	free(gatherer.cpus);
	free(gatherer.early_levels);
	return result;
}

// SPDX-License-Identifier: MIT
/* One ordered pass over a trace, which turns what is selected of it into the page's items. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "viewer/page/page.h"
#include "picture/intervals.h"
#include "picture/words.h"

#define MAX_ITEMS 10000000
#define MAX_ROWS_IN_A_LAYER 2000

struct cpu {
	uint32_t place;
	/* Each time slice of an unselected thread is merged into one span. Empty if none. */
	struct kutap_span slice;
};

struct extent {
	int64_t start_ns;
	int64_t end_ns;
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
	/* By thread index: its last span in a system call or fault. */
	struct extent *last_pieces;
	size_t last_piece_capacity;
};

static uint32_t number_of(struct gatherer *gatherer, const struct kr_entry *entry)
{
	gatherer->page->out_of_memory |= !entry;
	return entry ? entry->number : 0;
}

static uint32_t thread_number(struct gatherer *gatherer, const struct kutap_thread *thread)
{
	return kr_page_thread(gatherer->page, gatherer->panel, thread);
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
		entry->value = kr_page_text(gatherer->page, name);
	return 1 + number_of(gatherer, entry);
}

/* Takes the item with times in its own trace. */
static int add(struct gatherer *gatherer, struct kr_item *item)
{
	const struct kr_ruler *ruler = &gatherer->panel->ruler;
	int64_t shift_ns = kr_panel_shift_ns(gatherer->panel);

	if (gatherer->page->gathered_count++ == MAX_ITEMS)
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
		kr_set_field(item, FIELD_OTHER, thread_number(gatherer, span->waker));
	if (span->waker_cpu != KUTAP_NO_CPU)
		kr_set_field(item, FIELD_WAKER_CPU, span->waker_cpu);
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
		kr_set_field(&item, FIELD_ARG, span->arg);
	if (span->kind == KUTAP_SPAN_LOST ? span->result > 0 : span->flags & KUTAP_FLAG_HAS_RESULT)
		kr_set_field(&item, FIELD_RESULT, span->result);
	if (span->flags & KUTAP_FLAG_HAS_IPC && span->kind != KUTAP_SPAN_IDLE)
		kr_set_field(&item, FIELD_IPC, span->ipc_milli);
	if (span->flags & KUTAP_FLAG_HAS_LLC)
		kr_set_field(&item, FIELD_LLC, span->llc_misses);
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

static enum kutap_outcome outcome_of(const struct kr_panel *panel, const struct kt_call *call)
{
	/* As in the stats, a call that was under way as a window began counts from there. */
	if (call->began_unseen && call->start_ns >= MAX(panel->ruler.from_ns, 0))
		return KUTAP_OUTCOME_UNSURE;
	if (call->is_fault)
		return call->end_ns < panel->info->duration_ns ? KUTAP_OUTCOME_MEASURED
							       : KUTAP_OUTCOME_UNFINISHED;
	return call->flags & KUTAP_FLAG_HAS_RESULT ? KUTAP_OUTCOME_MEASURED
						   : KUTAP_OUTCOME_UNFINISHED;
}

/* A call that nothing interrupted is one span, and needs no item of its own. */
static bool is_one_span(const struct gatherer *gatherer, const struct kt_call *call)
{
	const struct extent *last;

	if (call->thread->index >= gatherer->last_piece_capacity || call->end_ns == call->start_ns)
		return false;
	last = &gatherer->last_pieces[call->thread->index];
	return last->start_ns == call->start_ns && last->end_ns == call->end_ns;
}

static int take_call(const struct kt_call *call, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_panel *panel = gatherer->panel;
	const struct kr_thread_state *state = kr_thread_state(panel, call->thread);
	enum kutap_outcome outcome = outcome_of(panel, call);
	struct kr_item item;

	if (!state)
		return -ENOMEM;
	if ((outcome != KUTAP_OUTCOME_UNSURE && is_one_span(gatherer, call)) ||
	    !kr_is_followed(panel, state) ||
	    MAX(call->end_ns, call->start_ns + 1) <= panel->ruler.from_ns ||
	    call->start_ns >= panel->ruler.to_ns)
		return 0;
	item = (struct kr_item){
		.shape = { .name = call->name,
			   .role = call->is_fault ? ROLE_FAULT : ROLE_CALL,
			   .cls = call->is_fault ? CLASS_FAULT : CLASS_SYSCALL,
			   .kind = call->is_fault ? KUTAP_SPAN_FAULT : KUTAP_SPAN_SYSCALL,
			   .code = outcome,
			   .flags = call->flags & KUTAP_FLAG_MAJOR },
		.start_ns = call->start_ns,
		.end_ns = call->end_ns,
		.place = kr_cpu_row(panel, call->cpu) ? gatherer->cpus[call->cpu].place : 0,
		.thread = thread_number(gatherer, call->thread),
	};
	if (call->flags & KUTAP_FLAG_HAS_ARG)
		kr_set_field(&item, FIELD_ARG, call->arg);
	if (call->flags & KUTAP_FLAG_HAS_RESULT)
		kr_set_field(&item, FIELD_RESULT, call->result);
	kr_set_field(&item, FIELD_VALUE, call->end_ns - call->start_ns);
	kr_set_field(&item, FIELD_CPU_TIME, call->cpu_ns);
	return add(gatherer, &item);
}

static int note_piece(struct gatherer *gatherer, const struct kutap_span *span)
{
	size_t index = span->thread->index;

	if (span->kind != KUTAP_SPAN_SYSCALL && span->kind != KUTAP_SPAN_FAULT)
		return 0;
	if (!kt_reserve(gatherer->last_pieces, gatherer->last_piece_capacity, index + 1))
		return -ENOMEM;
	gatherer->last_pieces[index] =
		(struct extent){ span->start_ns, span->start_ns + span->dur_ns };
	return 0;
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
	result = note_piece(gatherer, span) ?: kt_calls_take_span(&gatherer->calls, span)
			 ?: kr_intervals_take_span(gatherer->intervals, span);
	if (result || !kr_ruler_overlap_ns(&panel->ruler, span))
		return result;
	if (span->kind != KUTAP_SPAN_WAIT)
		return kr_cpu_row(panel, span->cpu) ? add_cpu_span(gatherer, span) : 0;
	if (!kr_is_followed(panel, state))
		return 0;
	span = kr_tell_parked_from_locked(panel, span, &copy);
	return span ? add_span(gatherer, span) : -ENOMEM;
}

static int take_interval(const struct kr_interval *interval, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_item item = {
		.shape = { .name = kr_page_text(gatherer->page, interval->row_name ?: "idle state"),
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
		kr_set_field(&item, FIELD_VALUE, interval->value);
	return item.place ? add(gatherer, &item) : 0;
}

static const char *describe_instant(struct gatherer *gatherer, const struct kutap_event *event,
				    struct kr_item *item)
{
	bool in = event->code == KUTAP_DIRECTION_IN;

	switch (event->type) {
	case KUTAP_EVENT_WAKEUP:
		item->shape.role = ROLE_WAKEUP;
		item->shape.flags = event->flags & KUTAP_FLAG_INTERRUPT;
		kr_set_field(item, FIELD_OTHER, thread_number(gatherer, event->other));
		return "wakeup";
	case KUTAP_EVENT_MESSAGE:
		item->shape.code = event->code;
		kr_set_field(item, FIELD_VALUE, event->value);
		return in ? "message in" : "message out";
	case KUTAP_EVENT_PACKET:
		item->shape.code = event->code;
		return in ? "packet in" : "packet out";
	case KUTAP_EVENT_SAMPLE:
		kr_set_field(item, FIELD_ADDRESS, (int64_t)event->detail);
		break;
	case KUTAP_EVENT_TRACEPOINT:
		kr_page_add_payload(gatherer->page, gatherer->panel, event, item);
		break;
	default:
		if (event->flags & KUTAP_FLAG_NUMBER)
			kr_set_field(item, FIELD_VALUE, event->value);
	}
	return kr_page_text(gatherer->page, event->name);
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

	kr_set_field(&item, FIELD_VALUE, event->value);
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
	entry->value = kr_page_text(gatherer->page, event->name);
	return 0;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct gatherer *gatherer = context;
	struct kr_panel *panel = gatherer->panel;
	struct kr_level level;
	int result = 0;

	if (KUTAP_BIT(event->type) & KT_CALL_EVENTS)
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
	result = kr_panel_visit(panel, KT_CALL_EVENTS, take_event, take_span, gatherer,
				gatherer->error);
	for (uint32_t cpu = 0; cpu < panel->cpu_limit && !result; cpu++)
		result = end_slice(gatherer, &gatherer->cpus[cpu]);
	for (uint32_t place = 0; place < gatherer->early_level_capacity && !result; place++)
		result = add_early_level(gatherer, place);
	if (!result)
		result = kr_intervals_finish(gatherer->intervals)
				 ?: kt_calls_finish(&gatherer->calls);
	return result ?: gatherer->page->out_of_memory ? -ENOMEM : 0;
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
	gatherer.calls =
		(struct kt_calls){ take_call, &gatherer,
				   .from_ns = kr_panel_is_cheap(panel) ? 0 : panel->ruler.from_ns };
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
	free(gatherer.last_pieces);
	free(gatherer.early_levels);
	return result;
}

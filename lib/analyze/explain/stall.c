// SPDX-License-Identifier: MIT
/* Turns a target's breakdown into a public stall: its parts, and the window to draw. */
#include <stdlib.h>

#include "analyze/explain/text.h"

/* A long stall's picture is narrowed until the root cause's longest occurrence is visible. */
#define MIN_NARROWED_NS (200 * NS_PER_MS)
#define MAX_WINDOW_RATIO 20
#define MIN_MARGIN_NS (2 * NS_PER_US)
/* A sleep has roots if its wakers account for more than this fraction of it. */
#define EXPLAINED_FRACTION 10

struct builder {
	struct kt_output *out;
	const struct kutap_explanation *explanation;
	const struct kt_target *target;
	bool is_outline;
};

struct part_list {
	struct kutap_part **parts;
	size_t count;
};

bool kt_entry_is_delay(const struct kutap_explanation *explanation, const struct kt_target *target,
		       const struct kt_breakdown_entry *entry)
{
	/* A thread that owes an answer is not idle, whatever it sleeps in. */
	if (target && target->request && entry->key.flags & KT_SEGMENT_ASLEEP)
		return entry->key.stage < KUTAP_STAGE_SLOW_CLIENT || entry->key.culprit;
	return entry->delay_ns * 2 > entry->dur_ns ||
	       kt_futex_is_lock(&explanation->locks, entry->key.thread, entry->key.futex);
}

static void init_part(const struct builder *builder, struct kutap_part *part)
{
	*part = (struct kutap_part){
		.text = "",
		.note = "",
		.thread = builder->target->thread,
		.name = "",
		.call_name = "",
		.wait_channel = "",
		.peer = "",
		.code = "",
		.cpu = KUTAP_NO_CPU,
		.from_ns = builder->target->from_ns,
		.to_ns = builder->target->to_ns,
	};
}

static struct kutap_part *new_part(const struct builder *builder, struct part_list *list)
{
	struct kutap_part *part = kt_output_alloc(builder->out, 1, sizeof(struct kt_part));

	if (!part)
		return NULL;
	init_part(builder, part);
	list->parts[list->count++] = part;
	return part;
}

const struct kutap_resource *kt_entry_resource(const struct kutap_explanation *explanation,
					       const struct kt_breakdown_entry *entry)
{
	const struct kt_cause_key *key = &entry->key;
	const struct kt_connection *connection = key->connection;

	if (key->stage && connection)
		return kt_resources_socket(
			explanation->resources, &connection->socket, connection->path,
			kt_connections_peer(&explanation->connections, connection));
	if (key->cause == KUTAP_CAUSE_THROTTLED && key->name && entry->detail &&
	    entry->detail->cgroup)
		return kt_resources_cgroup(explanation->resources, explanation->trace,
					   entry->detail->cgroup->id,
					   kt_cgroup_quota_file(entry->detail->cgroup));
	if (!key->resource && key->futex && !(key->futex & KT_FUTEX_PARTIAL))
		return kt_resources_futex(explanation->resources, key->futex);
	return key->resource;
}

static void add_frames(const struct builder *builder, const struct kt_breakdown_entry *entry,
		       struct kutap_part *part)
{
	const struct kt_stack_index *index = &builder->explanation->stacks;
	struct kt_frames own = kt_entry_frames(index, entry),
			 waker = kt_entry_waker_frames(index, entry);
	bool is_preempted = entry->key.cause == KUTAP_CAUSE_CPU_WAIT ||
			    entry->key.cause == KUTAP_CAUSE_THROTTLED;

	part->frames = own.frames;
	part->frame_count = own.count;
	part->waker_frames = waker.frames;
	part->waker_frame_count = waker.count;
	/* Where a thread lost its CPU says nothing of why. Nor do the kernel's frames of a plain sleep. */
	if (!is_preempted)
		part->code = kt_frames_text(builder->out, own,
					    !(entry->key.flags & KT_SEGMENT_ASLEEP) ||
						    (entry->delay_ns && !entry->key.futex));
}

/* A Unix socket's client has no address of its own, so its thread says more. */
static const char *client_text(const struct builder *builder,
			       const struct kt_connection *connection, const char *address)
{
	const struct kutap_thread *thread =
		kt_connections_peer(&builder->explanation->connections, connection);

	if (connection->socket.family != KUTAP_FAMILY_UNIX)
		return address;
	return kt_sprintf(builder->out, "%s on %s",
			  thread ? kt_thread_text(builder->out, thread) : "a client", address);
}

static void add_words(const struct builder *builder, const struct kt_breakdown_entry *entry,
		      struct kutap_part *part)
{
	const struct kt_cause_key *key = &entry->key;
	const struct kt_target *target = builder->target;

	part->resource = kt_entry_resource(builder->explanation, entry);
	add_frames(builder, entry, part);
	if (key->connection && key->connection->is_server &&
	    (!key->stage || key->stage == KUTAP_STAGE_NEXT_REQUEST ||
	     key->stage == KUTAP_STAGE_SLOW_CLIENT))
		part->peer = kt_peer_text(builder->out, key->connection);
	part->text = kt_entry_text(builder->out, builder->explanation->trace, entry,
				   kt_entry_is_delay(builder->explanation, NULL, entry));
	if (*part->peer && !key->stage &&
	    !(target->request && target->request->connection == key->connection))
		part->text = kt_sprintf(builder->out, "%s, on a request from %s", part->text,
					client_text(builder, key->connection, part->peer));
	((struct kt_part *)part)->activity = part->text;
	part->note = kt_detail_text(builder->out, entry);
	part->wait_channel = kt_wait_channel(builder->explanation->trace, key);
}

static void describe(const struct builder *builder, const struct kt_breakdown_entry *entry,
		     struct kutap_part *part)
{
	const struct kt_cause_key *key = &entry->key;
	const struct kt_target *target = builder->target;
	bool is_delay = kt_entry_is_delay(builder->explanation, target, entry);

	((struct kt_part *)part)->entry = entry;
	if (!builder->is_outline)
		add_words(builder, entry, part);
	part->dur_ns = entry->dur_ns;
	part->thread = key->thread;
	part->culprit = key->culprit;
	part->name = key->culprit ? key->culprit->name : key->name ?: "";
	if (key->flags & KT_SEGMENT_ASLEEP && key->call_name)
		part->call_name = key->call_name;
	part->futex = key->futex & KT_FUTEX_PARTIAL ? 0 : key->futex;
	part->count = entry->count;
	part->longest_start_ns = MIN(MAX(entry->longest_start_ns, target->from_ns),
				     target->to_ns - entry->longest_ns);
	part->longest_ns = entry->longest_ns;
	part->from_ns = MIN(MAX(entry->from_ns, target->from_ns), target->to_ns);
	part->to_ns = MAX(MIN(entry->to_ns, target->to_ns), part->from_ns);
	part->cause = key->cause;
	part->flags = (key->flags & KT_SEGMENT_INFERRED ? KUTAP_PART_INFERRED : 0) |
		      (is_delay ? KUTAP_PART_DELAY : 0);
	if (key->cpu != KT_SEGMENT_NO_CPU)
		part->cpu = key->cpu;
}

void kt_part_build(struct kt_output *out, const struct kutap_explanation *explanation,
		   const struct kt_target *target, const struct kt_breakdown_entry *entry,
		   struct kt_part *part)
{
	struct builder builder = { out, explanation, target };

	init_part(&builder, &part->public);
	describe(&builder, entry, &part->public);
}

static int longest_first(const void *left, const void *right)
{
	const struct kutap_part *a = *(struct kutap_part *const *)left;
	const struct kutap_part *b = *(struct kutap_part *const *)right;

	return KT_DESCENDING(a->dur_ns, b->dur_ns) ?: strcmp(a->text, b->text);
}

static void add_others(const struct builder *builder, const struct kt_breakdown *breakdown,
		       struct part_list *list, bool are_roots)
{
	for (size_t i = 0; breakdown->other_ns && i < 2 * KT_CAUSES; i++) {
		uint32_t cause = i / 2;
		struct kutap_part *part =
			breakdown->other_ns[cause][i % 2] ? new_part(builder, list) : NULL;

		if (!part)
			continue;
		part->dur_ns = breakdown->other_ns[cause][i % 2];
		part->text = are_roots ? kt_sprintf(builder->out, "other wakers were %s",
						    kt_cause_text(cause))
				       : kt_other_cause_text(cause);
		part->cause = cause;
		part->flags = (i % 2 ? KUTAP_PART_DELAY : 0) |
			      (cause >= KUTAP_CAUSE_LOCK || cause == KUTAP_CAUSE_STEAL
				       ? KUTAP_PART_INFERRED
				       : 0);
	}
}

static bool new_list(const struct builder *builder, const struct kt_breakdown *breakdown,
		     struct part_list *list)
{
	list->count = 0;
	list->parts = kt_output_alloc(
		builder->out, breakdown->count + (breakdown->other_ns ? 2 * KT_CAUSES : 0) + 1,
		sizeof(void *));
	return list->parts;
}

static void add_root(const struct builder *builder, const struct kt_breakdown_entry *entry,
		     struct part_list *list)
{
	struct kutap_part *root = new_part(builder, list);

	if (!root)
		return;
	describe(builder, entry, root);
	if (!builder->is_outline)
		root->text = kt_sprintf(builder->out, "%s was %s",
					kt_subject_text(builder->out, root), root->text);
}

/* Every waker runs for a moment before it wakes, which explains nothing of a long sleep. */
static bool explains(const struct part_list *roots, const struct kutap_part *part)
{
	int64_t sum_ns = 0;

	for (size_t i = 0; i < roots->count; i++) {
		const struct kutap_part *root = roots->parts[i];

		if (root->flags & KUTAP_PART_DELAY && root->longest_ns >= KT_NOTABLE_DELAY_NS)
			return true;
		sum_ns += root->dur_ns;
	}
	return sum_ns > part->dur_ns / EXPLAINED_FRACTION;
}

/* Adds a root for the unexplained time, so that the roots add up to their part. */
static void add_remainder(const struct builder *builder, const struct kutap_part *part,
			  struct part_list *list)
{
	int64_t dur_ns = part->dur_ns;
	struct kutap_part *root;

	for (size_t i = 0; i < list->count; i++)
		dur_ns -= list->parts[i]->dur_ns;
	root = dur_ns > 0 ? new_part(builder, list) : NULL;
	if (!root)
		return;
	*(struct kt_part *)root = *(const struct kt_part *)part;
	root->flags |= KUTAP_PART_REMAINDER;
	root->dur_ns = dur_ns;
	root->longest_ns = MIN(root->longest_ns, dur_ns);
	root->text = "the rest of the wait, which no other thread accounts for";
	root->note = "";
	root->wakers = NULL;
	root->waker_count = 0;
}

static void add_hops(const struct builder *builder, const struct kt_detail *detail,
		     struct kutap_part *part)
{
	struct part_list list = { kt_output_alloc(builder->out, detail->hop_count,
						  sizeof(void *)) };

	for (size_t i = 0; list.parts && i < detail->hop_count; i++)
		if (detail->hops[i].dur_ns >= part->longest_ns / EXPLAINED_FRACTION &&
		    list.count == i)
			add_root(builder, &detail->hops[i], &list);
	part->hops = (const struct kutap_part *const *)list.parts;
	part->hop_count = list.count;
}

static void add_roots(const struct builder *builder, const struct kt_breakdown_entry *entry,
		      struct kutap_part *part)
{
	const struct kt_breakdown *breakdown = &entry->detail->roots;
	struct part_list list;

	if (!new_list(builder, breakdown, &list))
		return;
	for (size_t i = 0; i < breakdown->count; i++)
		if (entry->key.stage ||
		    breakdown->entries[i].key.thread->index != entry->key.thread->index)
			add_root(builder, &breakdown->entries[i], &list);
	add_others(builder, breakdown, &list, true);
	if (!explains(&list, part))
		return;
	add_remainder(builder, part, &list);
	qsort(list.parts, list.count, sizeof(void *), longest_first);
	part->roots = (const struct kutap_part *const *)list.parts;
	part->root_count = list.count;
	add_hops(builder, entry->detail, part);
}

static void add_parts(const struct builder *builder)
{
	const struct kt_breakdown *breakdown = &builder->target->breakdown;
	struct kutap_stall *stall = &builder->out->stall;
	struct part_list list;

	if (!new_list(builder, breakdown, &list))
		return;
	for (size_t i = 0; i < breakdown->count; i++) {
		const struct kt_breakdown_entry *entry = &breakdown->entries[i];
		struct kutap_part *part = new_part(builder, &list);

		if (!part)
			return;
		describe(builder, entry, part);
		if (!entry->detail || entry->key.cause == KUTAP_CAUSE_THROTTLED)
			continue;
		part->wakers = entry->detail->wakers;
		part->waker_count = MIN(entry->detail->waker_count, KT_MAX_WAKERS);
		add_roots(builder, entry, part);
	}
	add_others(builder, breakdown, &list, false);
	qsort(list.parts, list.count, sizeof(void *), longest_first);
	stall->parts = (const struct kutap_part *const *)list.parts;
	stall->part_count = list.count;
	for (size_t i = 0; i < list.count; i++)
		if (list.parts[i]->flags & KUTAP_PART_DELAY)
			stall->delay_ns += list.parts[i]->dur_ns;
}

static void focus_on(struct kt_output *out, const struct kutap_thread *thread)
{
	size_t *count = &out->stall.focus_count;

	if (!thread || !thread->tid || *count == ARRAY_SIZE(out->focus_tids))
		return;
	for (size_t i = 0; i < *count; i++)
		if (out->focus_tids[i] == thread->tid)
			return;
	out->focus_tids[(*count)++] = thread->tid;
}

static void choose_focus(struct kt_output *out)
{
	struct kutap_stall *stall = &out->stall;

	stall->focus_tids = out->focus_tids;
	focus_on(out, stall->thread);
	if (!stall->root_cause)
		return;
	focus_on(out, stall->root_cause->thread);
	focus_on(out, stall->root_cause->culprit);
	focus_on(out, stall->culprit);
	for (size_t i = 0; i < out->root_part->hop_count; i++)
		focus_on(out, out->root_part->hops[i]->thread);
	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];

		if (part->dur_ns < stall->root_cause->dur_ns / 10)
			break;
		focus_on(out, part->culprit);
		for (size_t j = 0; j < part->waker_count; j++)
			focus_on(out, part->wakers[j]);
	}
}

/* Whether the worst burst makes a better picture than the root cause's longest occurrence. */
static bool shows_more(const struct kutap_stall *stall, const struct kt_burst *worst)
{
	const struct kutap_part *root = stall->root_cause;

	if (!worst->delay_ns || worst->start_ns < stall->start_ns ||
	    worst->end_ns > stall->start_ns + stall->dur_ns)
		return false;
	if (worst->start_ns <= root->longest_start_ns &&
	    worst->end_ns >= root->longest_start_ns + root->longest_ns)
		return true;
	return root->flags & KUTAP_PART_DELAY && worst->delay_ns / 2 > root->longest_ns;
}

static void choose_window(const struct builder *builder)
{
	struct kutap_stall *stall = &builder->out->stall;
	const struct kt_burst *worst = &builder->target->worst;
	const struct kutap_part *root = stall->root_cause;
	int64_t from_ns = stall->start_ns, to_ns = from_ns + stall->dur_ns, margin_ns;
	int64_t longest_ns = root ? root->longest_ns : 0;
	const struct kt_breakdown_entry *entry = root ? kt_part_entry(root) : NULL;

	/* Ticks cut a long run into pieces, none of which is a picture of it. */
	if (entry && root->dur_ns > (entry->to_ns - entry->from_ns) / 2 &&
	    (stall->request || (root->cause == KUTAP_CAUSE_RUNNING &&
				kt_is_window_of_thread(builder->explanation)))) {
		if (!stall->request) {
			from_ns = entry->from_ns;
			to_ns = entry->to_ns;
		}
		longest_ns = 0;
	}
	if (stall->kind == KUTAP_STALL_THREAD && longest_ns) {
		from_ns = root->longest_start_ns;
		to_ns = from_ns + longest_ns;
		if (shows_more(stall, worst)) {
			from_ns = worst->start_ns;
			to_ns = worst->end_ns;
		}
	}
	if (longest_ns && to_ns - from_ns > MIN_NARROWED_NS &&
	    (to_ns - from_ns) / MAX_WINDOW_RATIO > longest_ns) {
		int64_t width_ns = MAX(MIN_NARROWED_NS, longest_ns * MAX_WINDOW_RATIO);

		from_ns =
			MIN(MAX(from_ns, root->longest_start_ns - width_ns / 2), to_ns - width_ns);
		to_ns = from_ns + width_ns;
	}
	margin_ns = MAX((to_ns - from_ns) / 5, MIN_MARGIN_NS);
	stall->shade_from_ns = from_ns;
	stall->shade_to_ns = to_ns;
	stall->view_from_ns = MAX(from_ns - margin_ns, 0);
	stall->view_to_ns = MIN(to_ns + margin_ns, builder->explanation->trace->info.duration_ns);
}

static void add_request(const struct builder *builder)
{
	const struct kt_target *target = builder->target;
	const struct kutap_firing *firing = builder->explanation->trace->info.firing;
	struct kutap_stall *stall = &builder->out->stall;
	struct {
		struct kutap_request request;
		struct kt_request_text text;
	} *copy = kt_output_alloc(builder->out, 1, sizeof(*copy));

	if (!copy)
		return;
	copy->request = kt_request_publish(&target->request->request, &copy->text);
	stall->request = &copy->request;
	stall->request_count = target->incident ? target->incident->count : 1;
	stall->usual_ns = kt_service_times(builder->explanation, target->request)->usual_ns;
	if (target->incident && target->incident->is_chosen && !builder->explanation->request_id)
		stall->label = firing->rule;
}

static int most_delayed_first(const void *left, const void *right)
{
	const struct kutap_victim *a = *(const struct kutap_victim *const *)left;
	const struct kutap_victim *b = *(const struct kutap_victim *const *)right;

	return KT_DESCENDING(a->delay_ns, b->delay_ns)
		       ?: KT_ASCENDING(a->thread->tid, b->thread->tid);
}

static void add_victims(const struct builder *builder)
{
	const struct kt_target *target = builder->target;
	const struct kt_victims *others =
		target->incident ? &target->incident->victims : &target->similar;
	struct kutap_stall *stall = &builder->out->stall;
	const struct kutap_victim **victims =
		kt_output_alloc(builder->out, others->count + 1, sizeof(void *));
	struct kutap_victim *own = kt_output_alloc(builder->out, 1, sizeof(*own));

	if (!victims || !own)
		return;
	for (size_t i = 0; i < others->count; i++)
		victims[stall->victim_count++] = &others->items[i];
	*own = (struct kutap_victim){ stall->thread,
				      MAX(stall->delay_ns, kt_target_delay_ns(target)) };
	if (!target->incident && own->delay_ns)
		victims[stall->victim_count++] = own;
	qsort(victims, stall->victim_count, sizeof(void *), most_delayed_first);
	stall->victims = victims;
}

static void begin_stall(const struct builder *builder)
{
	const struct kutap_firing *firing = builder->explanation->trace->info.firing;
	const struct kt_target *target = builder->target;

	kt_output_clear(builder->out);
	builder->out->stall = (struct kutap_stall){
		.start_ns = target->from_ns,
		.dur_ns = target->to_ns - target->from_ns,
		.thread = target->thread,
		.label = target->kind == KUTAP_STALL_FIRING ? firing->rule : target->label ?: "",
		.id = target->id,
		.kind = target->kind,
		.culprit_peer = "",
		.incident_from_ns = target->incident ? target->incident->from_ns : target->from_ns,
		.incident_to_ns = target->incident ? target->incident->to_ns : target->to_ns,
	};
}

void kt_stall_outline(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target)
{
	struct builder builder = { out, explanation, target, .is_outline = true };

	begin_stall(&builder);
	if (target->request)
		out->stall.request = &target->request->request.public;
	add_parts(&builder);
	if (!out->out_of_memory)
		kt_verdict_outline(out, explanation, target);
}

int kt_stall_build(struct kt_output *out, const struct kutap_explanation *explanation,
		   const struct kt_target *target, struct kutap_error *error)
{
	struct builder builder = { out, explanation, target };

	begin_stall(&builder);
	if (target->request)
		add_request(&builder);
	add_parts(&builder);
	add_victims(&builder);
	if (out->out_of_memory)
		return kt_no_memory(error);
	kt_verdict_build(out, explanation, target);
	kt_advice_build(out, explanation, target);
	choose_focus(out);
	choose_window(&builder);
	out->out_of_memory |= kt_resources_out_of_memory(explanation->resources);
	return out->out_of_memory ? kt_no_memory(error) : 0;
}

// SPDX-License-Identifier: MIT
/* The paths of stalls. Each target is followed once more, now with a log, and its steps are worded. */
#include "analyze/explain/steps.h"
#include "analyze/explain/text.h"

#define DEFAULT_STEPS 40
#define MIN_STEPS 4
#define MAX_STEPS 10000
/* For the steps of all paths together. */
#define STEP_BYTES (64 << 20)
/* A step is mixed unless its largest share leaves less than this fraction of it. */
#define PURE_FRACTION 10

struct copies {
	struct kt_target *
		*items; /* those of the explanation's targets come first, in their order */
	size_t count;
	size_t max_steps;
};

static bool add_copy(struct copies *copies, const struct kt_target *target)
{
	struct kt_target *copy =
		kt_target_new(target->kind, target->thread, target->from_ns, target->to_ns);

	if (!copy)
		return false;
	copies->items[copies->count++] = copy;
	copy->request = target->request;
	copy->steps = malloc(sizeof(*copy->steps));
	if (copy->steps)
		*copy->steps = (struct kt_steps){ copy->from_ns, copy->to_ns, copies->max_steps };
	return copy->steps;
}

static struct kt_target **usual_of(const struct kutap_explanation *explanation,
				   const struct kt_target *target)
{
	return &explanation->requests.services[target->request->connection->service->index].usual;
}

static bool add_usual(struct kutap_explanation *explanation, const struct kt_target *target)
{
	struct kt_slow_request *usual;

	if (!target->request || *usual_of(explanation, target))
		return true;
	usual = kt_usual_request(explanation, target->request);
	if (usual)
		*usual_of(explanation, target) = kt_request_target_new(explanation, usual);
	return usual ? !!*usual_of(explanation, target) : !explanation->connections.out_of_memory;
}

/* The stalls must stay as they are, so copies are followed. A usual request has no stall yet. */
static int follow_copies(struct kutap_explanation *explanation, struct kt_target **targets,
			 size_t count, struct kutap_error *error)
{
	struct copies copies = {
		.items = calloc(count + 1, sizeof(void *)),
		.max_steps = MIN(explanation->max_steps ?: DEFAULT_STEPS,
				 STEP_BYTES / sizeof(struct kt_step) / (count + 1)),
	};
	bool done = copies.items;
	int err;

	copies.max_steps = MIN(MAX(copies.max_steps, MIN_STEPS), MAX_STEPS);
	for (size_t i = 0; done && i < count; i++)
		done = add_copy(&copies, targets[i]);
	err = done ? kt_fill_targets(explanation, copies.items, count, error) : kt_no_memory(error);
	for (size_t i = 0; i < copies.count; i++) {
		struct kt_target *copy = copies.items[i];

		if (!err) {
			kt_steps_free(targets[i]->steps);
			targets[i]->steps = copy->steps;
			copy->steps = NULL;
		}
		if (!err && !targets[i]->breakdown.entries && !targets[i]->breakdown.other_ns) {
			targets[i]->breakdown = copy->breakdown;
			copy->breakdown = (struct kt_breakdown){ 0 };
		}
		kt_target_free(copy);
	}
	free(copies.items);
	return err;
}

static int find_paths(struct kutap_explanation *explanation, struct kutap_error *error)
{
	const struct kt_slow_requests *requests = &explanation->requests;
	struct kt_target **targets =
		calloc(explanation->target_count + requests->service_capacity + 1, sizeof(void *));
	size_t count = 0;
	int err = targets ? 0 : kt_no_memory(error);

	for (; !err && count < explanation->target_count; count++) {
		targets[count] = explanation->targets[count];
		err = add_usual(explanation, targets[count]) ? 0 : kt_no_memory(error);
	}
	if (!err && explanation->median)
		targets[count++] = explanation->median;
	for (size_t i = 0; !err && i < requests->service_capacity; i++)
		if (requests->services[i].usual)
			targets[count++] = requests->services[i].usual;
	err = err ?: follow_copies(explanation, targets, count, error)
		  ?: kt_add_stacks(explanation, targets, count, error);
	free(targets);
	explanation->has_paths = !err;
	return err;
}

static const struct kt_breakdown_entry *find_throttling(const struct kt_breakdown *breakdown,
							const struct kt_cause_key *key)
{
	const struct kt_breakdown_entry *found = NULL;

	for (size_t i = 0; !found && i < breakdown->count; i++) {
		const struct kt_breakdown_entry *entry = &breakdown->entries[i];

		if (entry->key.cause == KUTAP_CAUSE_THROTTLED && entry->key.name == key->name)
			found = entry->detail ? entry : NULL;
		else if (entry->detail)
			found = find_throttling(&entry->detail->roots, key);
	}
	return found;
}

static bool is_same_thread(const struct kutap_thread *a, const struct kutap_thread *b)
{
	return a == b || (a && b && a->index == b->index);
}

/* A stack may have corrected the cause of a sleep in one of the two, and a short run has no client. */
static bool is_of_root(const struct kt_cause_key *key, const struct kutap_part *root)
{
	const struct kt_breakdown_entry *entry = kt_part_entry(root);

	if (!entry)
		return key->cause == root->cause;
	if (key->cause != root->cause && !((key->flags & entry->key.flags & KT_SEGMENT_ASLEEP) &&
					   (key->flags ^ entry->key.flags) & KT_SEGMENT_INFERRED))
		return false;
	return key->stage == entry->key.stage && is_same_thread(key->thread, root->thread) &&
	       is_same_thread(key->culprit, root->culprit) && key->name == entry->key.name &&
	       (key->stage || !key->connection || key->connection == entry->key.connection);
}

static void describe(struct kt_output *out, const struct kutap_explanation *explanation,
		     const struct kt_target *target, const struct kt_step *from,
		     struct kutap_path_step *step)
{
	struct kt_breakdown_entry entry = from->entry;
	const struct kt_breakdown_entry *throttling;
	struct kt_part part;

	*step = (struct kutap_path_step){
		.start_ns = from->from_ns,
		.dur_ns = from->to_ns - from->from_ns,
		.text = "in too many short steps to list",
		.code = "",
		.service = "",
		.peer = "",
		.thread = target->thread,
		.depth = from->depth,
		.flags = KUTAP_PATH_MIXED,
	};
	if (!entry.count)
		return;
	throttling = entry.key.cause == KUTAP_CAUSE_THROTTLED
			     ? find_throttling(&target->breakdown, &entry.key)
			     : NULL;
	entry.detail = throttling ? throttling->detail : NULL;
	kt_observe_cause(&explanation->stacks, &entry);
	kt_part_build(out, explanation, target, &entry, &part);
	step->text = part.public.text;
	step->code = part.public.code;
	step->peer = part.public.peer;
	if (entry.key.stage && entry.key.connection)
		step->service = entry.key.connection->service->name;
	step->thread = part.public.thread;
	step->culprit = kt_part_culprit(&part.public);
	step->resource = part.public.resource;
	step->frames = part.public.frames;
	step->frame_count = part.public.frame_count;
	step->count = entry.count;
	step->cause = entry.key.cause;
	step->stage = entry.key.stage;
	step->flags = (part.public.flags & KUTAP_PART_INFERRED ? KUTAP_PATH_INFERRED : 0) |
		      (part.public.flags & KUTAP_PART_DELAY ? KUTAP_PATH_DELAY : 0);
	if (step->dur_ns - entry.dur_ns > step->dur_ns / PURE_FRACTION)
		step->flags |= KUTAP_PATH_MIXED;
	if (out->stall.root_cause && is_of_root(&entry.key, out->stall.root_cause))
		step->flags |= KUTAP_PATH_ROOT_CAUSE;
}

/* A root cause may be the largest share of no step. It then takes the mixed one that holds most. */
static void reveal_root(struct kt_output *out, const struct kutap_explanation *explanation,
			const struct kt_target *target, struct kutap_path_step *steps)
{
	const struct kutap_part *root = out->stall.root_cause;
	struct kutap_path_step *best = NULL;
	int64_t most_ns = 0;

	for (size_t i = 0; root && kt_part_entry(root) && i < target->steps->count; i++) {
		const struct kt_step *step = &target->steps->items[i];
		int64_t room_ns =
			MIN(MIN(step->to_ns, root->to_ns) - MAX(step->from_ns, root->from_ns),
			    step->to_ns - step->from_ns - step->entry.dur_ns);

		if (steps[i].flags & KUTAP_PATH_ROOT_CAUSE)
			return;
		if (room_ns > most_ns && is_same_thread(steps[i].thread, root->thread)) {
			most_ns = room_ns;
			best = &steps[i];
		}
	}
	if (!best || most_ns < root->dur_ns / 2)
		return;
	describe(out, explanation, target,
		 &(struct kt_step){ *kt_part_entry(root), best->start_ns,
				    best->start_ns + best->dur_ns, best->depth },
		 best);
	best->flags |= KUTAP_PATH_MIXED;
}

static void mark_root(struct kutap_path *path, const struct kt_steps *from,
		      struct kutap_path_step *steps)
{
	int64_t most_ns = 0;

	for (size_t i = 0; i < from->count; i++) {
		uint32_t depth = steps[i].depth;

		if (!(steps[i].flags & KUTAP_PATH_ROOT_CAUSE))
			continue;
		if (from->items[i].entry.dur_ns > most_ns) {
			most_ns = from->items[i].entry.dur_ns;
			path->root_cause = &steps[i];
		}
		for (size_t j = i; depth && j--;) {
			if (steps[j].depth < depth)
				steps[j].flags |= KUTAP_PATH_LEADS_TO_ROOT;
			depth = MIN(depth, steps[j].depth);
		}
	}
}

static int get_path(struct kutap_explanation *explanation, struct kt_output *out,
		    const struct kt_target *target, const struct kutap_path **result,
		    struct kutap_error *error)
{
	const struct kutap_path_step **pointers;
	struct kutap_path_step *steps;
	const struct kutap_stall *stall;
	struct kutap_path *path;
	int found = kt_explanation_get_stall(explanation, out, target, &stall, error);

	if (found <= 0)
		return found;
	path = kt_output_alloc(out, 1, sizeof(*path));
	steps = kt_output_alloc(out, target->steps->count, sizeof(*steps));
	pointers = kt_output_alloc(out, target->steps->count, sizeof(void *));
	if (out->out_of_memory)
		return kt_no_memory(error);
	*path = (struct kutap_path){ stall, pointers, target->steps->count };
	for (size_t i = 0; i < path->step_count; i++) {
		describe(out, explanation, target, &target->steps->items[i], &steps[i]);
		pointers[i] = &steps[i];
	}
	reveal_root(out, explanation, target, steps);
	mark_root(path, target->steps, steps);
	if (out->out_of_memory || kt_resources_out_of_memory(explanation->resources))
		return kt_no_memory(error);
	*result = path;
	return 1;
}

/* Returns 1 if there is such a stall. */
static int prepare(struct kutap_explanation *explanation, size_t index,
		   const struct kutap_path **path, struct kutap_error *error)
{
	*path = NULL;
	if (index >= explanation->target_count)
		return 0;
	return explanation->has_paths ? 1 : find_paths(explanation, error) ?: 1;
}

int kutap_explanation_path(struct kutap_explanation *explanation, size_t index,
			   const struct kutap_path **path, struct kutap_error *error)
{
	int found = prepare(explanation, index, path, error);

	return found <= 0 ? found
			  : get_path(explanation, &explanation->path_output,
				     explanation->targets[index], path, error);
}

int kutap_explanation_usual_path(struct kutap_explanation *explanation, size_t index,
				 const struct kutap_path **path, struct kutap_error *error)
{
	int found = prepare(explanation, index, path, error);
	const struct kt_target *target;

	if (found <= 0)
		return found;
	target = explanation->targets[index];
	return get_path(explanation, &explanation->usual_path_output,
			target->request ? *usual_of(explanation, target) : explanation->median,
			path, error);
}

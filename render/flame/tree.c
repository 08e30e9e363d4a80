// SPDX-License-Identifier: MIT
/*
 * The tree is built from the bottom up, by splitting the rows under a box by their next frame. Rows
 * whose box would be too narrow are not followed further, so the tree of all frames never exists.
 */
#include "flame/tree.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"

/* What boxes and their names may take in a page. A larger tree is built again, more coarsely. */
#define MAX_BYTES (8 << 20)
#define BOX_BYTES 48
#define LABEL_BYTES 64
#define SCREEN_COLUMNS 4000
#define USUAL_FRAMES 100

struct member {
	const struct kutap_profile_row *row;
	struct kr_flame_label *next; /* above the box that is being split; NULL if it ends there */
	bool is_other; /* of the second profile */
};

/* A box that is not yet in the tree, and its range of the members. */
struct branch {
	struct kr_flame_label *label;
	struct kr_flame_box box;
	size_t first;
	size_t count;
};

struct builder {
	struct kr_flame_tree *tree;
	const struct kr_flame_source *source;
	const struct kr_flame_limits *limits;
	struct member *members, *spare_members;
	size_t member_count;
	size_t own_count; /* of the first profile's rows */
	struct branch *pending; /* a stack */
	size_t pending_count;
	size_t pending_capacity;
	/* By twice a frame's index, plus 1 if it is of the second profile's trace. */
	struct kr_flame_label **frame_labels;
	size_t frame_label_capacity;
	size_t bytes;
	bool out_of_memory;
};

static bool is_same_label(const void *item, const void *key)
{
	const struct kr_flame_label *a = item, *b = key;

	return a->cls == b->cls && a->id == b->id && !strcmp(a->name, b->name) &&
	       !strcmp(a->object, b->object);
}

/* This and the other functions that give a label set out_of_memory, and then give NULL. */
static struct kr_flame_label *intern(struct builder *builder, struct kr_flame_label key)
{
	struct kt_table *known = &builder->tree->known_labels;
	uint64_t hash = kt_hash(key.name, strlen(key.name), kt_mix(key.cls, (uint64_t)key.id << 8));
	struct kr_flame_label *label;

	hash = kt_hash(key.object, strlen(key.object), hash);
	label = kt_table_find(known, hash, is_same_label, &key);
	if (!label && (label = kt_table_add_new(known, hash, sizeof(*label))))
		*label = key;
	builder->out_of_memory |= !label;
	return label;
}

static struct kr_flame_label *plain_label(struct builder *builder, enum kr_frame_class cls,
					  const char *name, uint32_t id)
{
	return intern(builder, (struct kr_flame_label){ cls, name, "", id });
}

static struct kr_flame_label *process_label(struct builder *builder,
					    const struct kutap_thread *thread)
{
	struct kr_flame_label *own, *shared;

	if (!thread->index)
		return plain_label(builder, FRAME_PROCESS, "idle CPUs", 0);
	if (builder->source->profiles[1])
		return plain_label(builder, FRAME_PROCESS, thread->process_name, 0);
	own = plain_label(builder, FRAME_PROCESS, thread->process_name, thread->pid);
	if (!own || builder->limits->by_thread)
		return own;
	shared = plain_label(builder, FRAME_PROCESS, thread->process_name, 0);
	if (shared && !own->first_pid && thread->pid) {
		own->first_pid = shared->first_pid = thread->pid;
		shared->process_count++;
	}
	return shared;
}

static struct kr_flame_label *frame_label(struct builder *builder, const struct kutap_frame *frame,
					  bool is_other)
{
	struct kr_flame_label key = { kr_frame_class(frame), frame->function, frame->object,
				      .frame = frame };
	size_t index = 2 * (size_t)frame->index + is_other;

	/* Another release's functions are the same ones, though its files have other names. */
	if (builder->source->profiles[1])
		key.object = *frame->function ? "" : basename(frame->object);
	if (!kt_reserve(builder->frame_labels, builder->frame_label_capacity, index + 1)) {
		builder->out_of_memory = true;
		return NULL;
	}
	if (!builder->frame_labels[index])
		builder->frame_labels[index] = intern(builder, key);
	return builder->frame_labels[index];
}

/* `level` counts from the stack's outermost frame. The innermost matter most, so more are kept. */
static struct kr_flame_label *stack_label(struct builder *builder, const struct member *member,
					  size_t level)
{
	const struct kutap_profile_row *row = member->row;
	size_t count = row->stack->frame_count, kept = MIN(count, builder->tree->max_frames);
	const struct kutap_frame *frame;
	size_t position;

	if (level >= kept)
		return NULL;
	if (kept < count && level == kept / 3) {
		builder->tree->cuts_stacks = true;
		return plain_label(builder, FRAME_SYNTHETIC, "[frames left out]", 0);
	}
	position = (level < kept / 3 ? count : kept) - 1 - level;
	frame = row->stack->frames[position];
	if (!position && row->activity == KUTAP_ACTIVITY_RUNNABLE)
		return plain_label(builder, FRAME_RUNNABLE, frame->function, 0);
	return frame_label(builder, frame, member->is_other);
}

static struct kr_flame_label *label_above(struct builder *builder, const struct member *member,
					  uint32_t depth)
{
	const struct kutap_profile_row *row = member->row;
	bool has_thread = builder->limits->by_thread && row->thread->index;

	if (!depth)
		return process_label(builder, row->thread);
	if (depth == 1 && has_thread)
		return plain_label(builder, FRAME_THREAD, row->thread->name, row->thread->tid);
	return stack_label(builder, member, depth - 1 - has_thread);
}

static struct branch *push(struct builder *builder, struct kr_flame_label *label, uint32_t depth)
{
	if (!label ||
	    !kt_reserve(builder->pending, builder->pending_capacity, builder->pending_count + 1)) {
		builder->out_of_memory = true;
		return NULL;
	}
	builder->pending[builder->pending_count] =
		(struct branch){ label, { label, .depth = depth } };
	return &builder->pending[builder->pending_count++];
}

static void add_member(const struct builder *builder, struct branch *branch,
		       const struct member *member)
{
	const struct kutap_profile_row *row = member->row;

	branch->count++;
	if (member->is_other) {
		kt_add(&branch->box.other_ns,
		       (int64_t)MIN((double)row->dur_ns * builder->source->other_scale,
				    (double)(INT64_MAX / 2)));
		return;
	}
	kt_add(&branch->box.dur_ns, row->dur_ns);
	if (row->activity <= KUTAP_ACTIVITY_INTERRUPTED)
		kt_add(&branch->box.running_ns, row->dur_ns);
}

/* Pushes a branch for each callee. Its label's `branch` is then 1 + its place on the stack. */
static void find_callees(struct builder *builder, const struct branch *caller)
{
	for (size_t i = caller->first; i < caller->first + caller->count; i++) {
		struct member *member = &builder->members[i];
		struct kr_flame_label *label = label_above(builder, member, caller->box.depth);

		member->next = label;
		if (!label)
			continue;
		if (!label->branch) {
			if (!push(builder, label, caller->box.depth + 1))
				return;
			label->branch = builder->pending_count;
		}
		add_member(builder, &builder->pending[label->branch - 1], member);
	}
}

/* A counting sort, which gives each branch from `first_branch` on its range of the members. */
static void share_members(struct builder *builder, const struct branch *caller, size_t first_branch)
{
	size_t end = caller->first;

	for (size_t i = first_branch; i < builder->pending_count; i++)
		builder->pending[i].first = end += builder->pending[i].count;
	for (size_t i = caller->first + caller->count; i-- > caller->first;) {
		const struct member *member = &builder->members[i];

		if (member->next)
			builder->spare_members[--builder->pending[member->next->branch - 1].first] =
				*member;
	}
	memcpy(builder->members + caller->first, builder->spare_members + caller->first,
	       (end - caller->first) * sizeof(*builder->members));
	for (size_t i = first_branch; i < builder->pending_count; i++)
		builder->pending[i].label->branch = 0;
}

/* From right to left, since the last on the stack is taken first. */
static int compare_branches(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;

	return KT_DESCENDING(a->label->cls == FRAME_NARROW, b->label->cls == FRAME_NARROW) ?:
	       KT_ASCENDING(a->box.dur_ns, b->box.dur_ns)				   ?:
	       strcmp(b->label->name, a->label->name)					   ?:
	       KT_DESCENDING(a->first, b->first);
}

static void merge_narrow_branches(struct builder *builder, size_t first_branch, uint32_t depth)
{
	struct kr_flame_box sum = { 0 };
	size_t kept = first_branch;
	struct branch *narrow;
	uint32_t count = 0;

	for (size_t i = first_branch; i < builder->pending_count; i++) {
		const struct branch *branch = &builder->pending[i];

		if (branch->box.dur_ns >= builder->tree->min_ns) {
			builder->pending[kept++] = *branch;
		} else if (branch->box.dur_ns) {
			count++;
			kt_add(&sum.other_ns, branch->box.other_ns);
			kt_add(&sum.dur_ns, branch->box.dur_ns);
			kt_add(&sum.running_ns, branch->box.running_ns);
		}
	}
	builder->pending_count = kept;
	narrow = count ? push(builder, plain_label(builder, FRAME_NARROW, "", count), depth) : NULL;
	if (narrow) {
		narrow->box.dur_ns = sum.dur_ns;
		narrow->box.running_ns = sum.running_ns;
		narrow->box.other_ns = sum.other_ns;
	}
}

static void split(struct builder *builder, struct branch *caller)
{
	size_t first_branch = builder->pending_count;
	int64_t start_ns = caller->box.start_ns;

	find_callees(builder, caller);
	if (builder->out_of_memory)
		return;
	share_members(builder, caller, first_branch);
	merge_narrow_branches(builder, first_branch, caller->box.depth + 1);
	caller->box.states_time |= !caller->box.depth || builder->pending_count == first_branch;
	kt_sort(builder->pending + first_branch, builder->pending_count - first_branch,
		compare_branches);
	for (size_t i = builder->pending_count; i-- > first_branch;) {
		struct kr_flame_box *box = &builder->pending[i].box;

		box->start_ns = start_ns;
		box->states_time = box->dur_ns != caller->box.dur_ns;
		kt_add(&start_ns, box->dur_ns);
	}
}

static void add_box(struct builder *builder, const struct branch *branch)
{
	struct kr_flame_tree *tree = builder->tree;
	struct kr_flame_label *label = branch->label;

	if (!kt_reserve(tree->boxes, tree->box_capacity, tree->box_count + 1) ||
	    !kt_reserve(tree->labels, tree->label_capacity, tree->label_count + 1)) {
		builder->out_of_memory = true;
		return;
	}
	tree->boxes[tree->box_count++] = branch->box;
	tree->depth_count = MAX(tree->depth_count, branch->box.depth + 1);
	tree->classes_used |= 1U << label->cls;
	builder->bytes += BOX_BYTES;
	if (label->number)
		return;
	tree->labels[tree->label_count++] = label;
	label->number = tree->label_count;
	builder->bytes +=
		LABEL_BYTES + KR_FLAME_NAMES * strlen(label->name) + strlen(label->object);
}

/* Stops once the tree is too large. */
static void grow(struct builder *builder)
{
	struct kr_flame_tree *tree = builder->tree;
	struct branch *whole;

	while (tree->label_count)
		tree->labels[--tree->label_count]->number = 0;
	tree->box_count = tree->depth_count = tree->classes_used = 0;
	tree->cuts_stacks = false;
	builder->bytes = builder->pending_count = 0;
	whole = push(builder, plain_label(builder, FRAME_WHOLE, "all", 0), 0);
	for (size_t i = 0; whole && i < builder->member_count; i++) {
		bool is_other = i >= builder->own_count;

		builder->members[i] =
			(struct member){ kutap_profile_row(builder->source->profiles[is_other],
							   is_other ? i - builder->own_count : i),
					 .is_other = is_other };
		add_member(builder, whole, &builder->members[i]);
	}
	while (builder->pending_count && builder->bytes <= MAX_BYTES && !builder->out_of_memory) {
		struct branch branch = builder->pending[--builder->pending_count];

		split(builder, &branch);
		add_box(builder, &branch);
	}
}

/*
 * Gives up boxes that show only when magnified, then the middle of deep stacks, and then wider
 * boxes. False if nothing is left to give up, which takes sums that have saturated.
 */
static bool coarsen(struct kr_flame_tree *tree)
{
	if (tree->min_ns == INT64_MAX)
		return false;
	if (tree->min_ns >= tree->boxes->dur_ns / SCREEN_COLUMNS && tree->max_frames > USUAL_FRAMES)
		tree->max_frames = MAX(tree->max_frames / 2, USUAL_FRAMES);
	else
		tree->min_ns = tree->min_ns > INT64_MAX / 4 ? INT64_MAX : 4 * tree->min_ns;
	return true;
}

int kr_flame_tree_build(struct kr_flame_tree *tree, const struct kr_flame_source *source,
			const struct kr_flame_limits *limits)
{
	struct builder builder = { tree, source, limits };
	const struct kutap_profile *profile = source->profiles[0], *other = source->profiles[1];
	const struct kutap_profile_row *row;

	for (; (row = kutap_profile_row(profile, builder.member_count)); builder.member_count++)
		if (row->activity == KUTAP_ACTIVITY_RUNNING)
			tree->sample_count += row->count;
	builder.own_count = builder.member_count;
	while (other && kutap_profile_row(other, builder.member_count - builder.own_count))
		builder.member_count++;
	builder.members = calloc(2 * builder.member_count + 1, sizeof(*builder.members));
	if (!builder.members)
		return -ENOMEM;
	builder.spare_members = builder.members + builder.member_count;
	tree->min_ns = kutap_profile_totals(profile)->dur_ns / limits->columns ?: 1;
	tree->max_frames = limits->max_frames;
	do
		grow(&builder);
	while (builder.bytes > MAX_BYTES && !builder.out_of_memory && coarsen(tree));
	free(builder.members);
	free(builder.pending);
	free(builder.frame_labels);
	return builder.out_of_memory ? -ENOMEM : 0;
}

void kr_flame_tree_free(struct kr_flame_tree *tree)
{
	kt_table_free(&tree->known_labels, free);
	free(tree->labels);
	free(tree->boxes);
}

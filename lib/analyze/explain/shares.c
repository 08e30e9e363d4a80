// SPDX-License-Identifier: MIT
/* Follows one request, interval or thread, and gives the ends of its stall's chains as shares. */
#include "analyze/explain/causes.h"
#include "analyze/explain/text.h"

#define ITEM_BYTES (4 << 20)

struct share {
	struct kutap_share public;
	const struct kt_item *item;
	const struct kutap_part *end;
};

static void check_memory(struct kutap_causes *causes, bool is_out)
{
	if (is_out && !causes->result)
		causes->result = -ENOMEM;
}

void kt_item_init(struct kutap_causes *causes, struct kt_item *item, enum kutap_breakdown_kind kind,
		  const struct kt_target *target)
{
	item->causes = causes;
	item->target = *target;
	item->public = (struct kutap_breakdown){
		.start_ns = target->from_ns,
		.dur_ns = target->to_ns - target->from_ns,
		.shares_from_ns = target->from_ns,
		.thread = target->thread,
		.label = target->label ?: "",
		.id = target->id,
		.kind = kind,
	};
}

static const struct kt_connection *connection_of(struct kutap_causes *causes,
						 const struct kt_endpoint *endpoint)
{
	struct kt_connections *connections = &causes->explanation->connections;
	const struct kt_connection *connection = kt_connections_get(connections, endpoint);

	check_memory(causes, connections->out_of_memory);
	if (connection)
		return connection;
	causes->stand_in = causes->stand_in ?: calloc(1, sizeof(*causes->stand_in) + 1);
	check_memory(causes, !causes->stand_in);
	if (causes->stand_in) {
		causes->stand_in->socket = *endpoint->socket;
		causes->stand_in->service = endpoint->service;
		causes->stand_in->is_server = endpoint->side == KUTAP_SIDE_SERVER;
	}
	return causes->stand_in;
}

bool kt_item_init_request(struct kutap_causes *causes, struct kt_item *item,
			  enum kutap_breakdown_kind kind, const struct kt_request *request)
{
	struct kt_slow_requests *requests = &causes->explanation->requests;
	const struct kt_connection *connection = connection_of(causes, &request->endpoint);
	uint32_t index = request->endpoint.service->index;
	struct kt_target target;

	check_memory(causes,
		     !kt_reserve(requests->services, requests->service_capacity, index + 1));
	if (causes->result)
		return false;
	item->slow = (struct kt_slow_request){ *request, connection,
					       .is_habitual = kt_repeats_itself(request) };
	target = kt_request_target(causes->explanation, &item->slow);
	kt_item_init(causes, item, kind, &target);
	item->request = kt_request_publish(
		request, causes->options.flags & KUTAP_CAUSES_NO_ADDRESSES ? NULL : &item->text);
	item->public.request = &item->request;
	item->public.service_index = index;
	if (request->public.outcome == KUTAP_OUTCOME_MEASURED)
		item->public.flags |= KUTAP_BREAKDOWN_COUNTED;
	if (request->is_first)
		item->public.flags |= KUTAP_BREAKDOWN_FIRST;
	item->public.shares_from_ns = MIN(MAX(target.from_ns, connection->given_ns), target.to_ns);
	if (item->public.shares_from_ns > target.from_ns)
		item->slow.earlier_held_ns = connection->given_held_ns;
	return true;
}

void kt_item_follow(struct kt_item *item)
{
	struct kutap_causes *causes = item->causes;
	const struct kutap_causes_options *options = &causes->options;
	struct kt_attribution *pass = &causes->pass;
	int64_t from_ns = item->public.shares_from_ns;

	if (causes->result || item->public.dur_ns < options->min_dur_ns ||
	    (options->wants_shares && !options->wants_shares(&item->public, options->context)))
		return;
	/* Which call a request waits for may show only before the time that is wanted. */
	pass->budget =
		(struct kt_budget){ ITEM_BYTES, KT_MAX_ENTRIES,
				    .from_ns = from_ns > item->target.from_ns ? from_ns : 0 };
	kt_attribute_target(pass, &item->target);
	kt_timeline_undo_peeks(&pass->timeline);
	check_memory(causes, pass->timeline.out_of_memory);
}

static bool is_call(enum kutap_stage stage)
{
	return stage >= KUTAP_STAGE_REPLY_UNREAD && stage <= KUTAP_STAGE_REPLY;
}

/* `end` is the part, or one of its roots. */
static void describe(const struct kt_item *item, const struct kutap_part *part,
		     const struct kutap_part *end, struct share *result)
{
	const struct kutap_explanation *explanation = item->causes->explanation;
	const struct kt_breakdown_entry *entry = kt_part_entry(end);
	struct kutap_share *share = &result->public;
	struct kt_frames frames = { 0 };

	if (entry)
		frames = kt_entry_frames(&explanation->stacks, entry);
	*result = (struct share){ .item = item, .end = end };
	*share = (struct kutap_share){
		.dur_ns = end->dur_ns,
		.thread = end->thread,
		.culprit = kt_is_own_timeout(end, part) ? NULL : kt_part_culprit(end),
		.resource = entry ? kt_entry_resource(explanation, entry) : NULL,
		.name = end->name,
		.call_name = end->call_name,
		.service = "",
		.frames = frames.frames,
		.frame_count = frames.count,
		.cause = end->cause,
		.stage = kt_part_stage(part),
		.flags = end->flags & KUTAP_PART_INFERRED ? KUTAP_SHARE_INFERRED : 0,
	};
	/* A sum of small roots is no thread's. */
	if (!entry && end != part)
		share->thread = &explanation->unknown_thread;
	if (is_call(share->stage))
		share->service = kt_part_entry(part)->key.connection->service->name;
	if (kt_part_is_parked(end) && item->public.kind != KUTAP_BREAKDOWN_THREAD)
		share->flags |= KUTAP_SHARE_PARKED;
	else if ((part->flags | end->flags) & KUTAP_PART_DELAY ||
		 item->public.kind == KUTAP_BREAKDOWN_THREAD)
		share->flags |= KUTAP_SHARE_DELAY;
}

static int longest_first(const void *left, const void *right)
{
	const struct kutap_share *a = *(const struct kutap_share *const *)left;
	const struct kutap_share *b = *(const struct kutap_share *const *)right;

	return KT_DESCENDING(a->dur_ns, b->dur_ns) ?: KT_ASCENDING(a, b);
}

static void add_shares(struct kt_item *item, struct kt_output *out)
{
	const struct kutap_stall *stall = &out->stall;
	struct kutap_breakdown *breakdown = &item->public;
	const struct kutap_share **pointers;
	struct share *shares;
	size_t count = 0;

	for (size_t i = 0; i < stall->part_count; i++)
		count += stall->parts[i]->root_count ?: 1;
	shares = kt_output_alloc(out, count, sizeof(*shares));
	pointers = kt_output_alloc(out, count, sizeof(void *));
	for (size_t i = 0; !out->out_of_memory && i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];

		for (size_t j = 0; j < (part->root_count ?: 1); j++, shares++) {
			const struct kutap_part *end = part->root_count ? part->roots[j] : part;

			describe(item, part, end, shares);
			pointers[breakdown->share_count++] = &shares->public;
			if (shares->public.flags & KUTAP_SHARE_DELAY)
				breakdown->delay_ns += end->dur_ns;
			if (end == stall->root_cause ||
			    (part == stall->root_cause && end->flags & KUTAP_PART_REMAINDER))
				breakdown->root_cause = &shares->public;
		}
	}
	kt_sort(pointers, breakdown->share_count, longest_first);
	breakdown->shares = pointers;
	breakdown->culprit = stall->culprit;
}

static uint32_t judge(const struct kt_item *item, const struct kt_output *out)
{
	const struct kutap_explanation *explanation = item->causes->explanation;

	if (!item->public.request || item->request.side != KUTAP_SIDE_SERVER ||
	    out->stall.dur_ns < explanation->min_delay_ns)
		return 0;
	switch (kt_judge_request(explanation, &item->target, out)) {
	case KT_STALLED:
		return KUTAP_BREAKDOWN_STALLED;
	case KT_DOUBTFUL:
		return KUTAP_BREAKDOWN_DOUBTFUL |
		       (kt_was_usually_fast(&item->slow) ? KUTAP_BREAKDOWN_USUALLY_FAST : 0);
	case KT_PARKED:
		return KUTAP_BREAKDOWN_PARKED;
	default:
		return 0;
	}
}

static bool is_provisional(const struct kt_item *item, const struct kutap_stall *stall)
{
	const uint64_t ended_by_threads =
		KUTAP_BIT(KUTAP_CAUSE_UNKNOWN) | KUTAP_BIT(KUTAP_CAUSE_LOCK) |
		KUTAP_BIT(KUTAP_CAUSE_NETWORK) | KUTAP_BIT(KUTAP_CAUSE_PIPE) |
		KUTAP_BIT(KUTAP_CAUSE_TIMER) | KUTAP_BIT(KUTAP_CAUSE_CHILD);
	const struct kutap_part *root = stall->root_cause;

	if (item->public.kind != KUTAP_BREAKDOWN_OPEN_REQUEST ||
	    item->public.flags & KUTAP_BREAKDOWN_PARKED)
		return false;
	return item->public.flags & KUTAP_BREAKDOWN_DOUBTFUL ||
	       (root && !stall->culprit && !kt_part_stage(root) &&
		KUTAP_BIT(root->cause) & ended_by_threads);
}

void kt_item_give(struct kt_item *item)
{
	struct kutap_causes *causes = item->causes;
	const struct kutap_explanation *explanation = causes->explanation;
	struct kt_breakdown *breakdown = &item->target.breakdown;
	struct kt_output *out = &causes->outline;

	if (!causes->result && (breakdown->count || breakdown->other_ns)) {
		item->target.from_ns = item->public.shares_from_ns;
		kt_observe_causes(&explanation->stacks, breakdown);
		kt_stall_outline(out, explanation, &item->target);
		add_shares(item, out);
		check_memory(causes, out->out_of_memory ||
					     kt_resources_out_of_memory(explanation->resources));
		item->public.flags |= causes->result ? 0 : judge(item, out);
		item->held_ns =
			causes->result ? 0 : out->stall.dur_ns - kt_stall_parked_ns(&out->stall);
		if (!causes->result && is_provisional(item, &out->stall))
			item->public.flags |= KUTAP_BREAKDOWN_PROVISIONAL;
	}
	if (!causes->result) {
		int result = causes->options.on_breakdown(&item->public, causes->options.context);

		check_memory(causes, causes->words.out_of_memory || causes->stall.out_of_memory ||
					     kt_resources_out_of_memory(explanation->resources));
		causes->result = causes->result ?: result;
	}
	if (causes->words.blocks)
		kt_output_clear(&causes->words);
	kt_breakdown_free(breakdown);
}

static bool word(const struct share *share, struct kt_part *part)
{
	struct kutap_causes *causes = share->item->causes;

	if (kt_part_entry(share->end))
		kt_part_build(&causes->words, causes->explanation, &share->item->target,
			      kt_part_entry(share->end), part);
	return kt_part_entry(share->end);
}

const char *kutap_share_text(const struct kutap_share *public)
{
	const struct share *share = (const struct share *)public;
	struct kt_output *out = &share->item->causes->words;
	struct kt_part part;

	if (!word(share, &part))
		return kt_sprintf(
			out, "%s %s",
			public->thread->tid
				? kt_sprintf(out, "%s was", kt_thread_text(out, public->thread))
				: "other threads were",
			kt_cause_text(public->cause));
	return kt_sprintf(out, "%s was %s",
			  public->thread->tid ? kt_subject_text(out, &part.public) : "the request",
			  part.public.text);
}

const char *kutap_share_code(const struct kutap_share *public)
{
	struct kt_part part;

	return public->frame_count && word((const struct share *)public, &part) ? part.public.code
										: "";
}

const struct kutap_stall *kutap_breakdown_stall(const struct kutap_breakdown *breakdown)
{
	const struct kt_item *item = (const struct kt_item *)breakdown;
	struct kutap_causes *causes = item->causes;

	if (!breakdown->share_count ||
	    kt_stall_build(&causes->stall, causes->explanation, &item->target, NULL))
		return NULL;
	return &causes->stall.stall;
}

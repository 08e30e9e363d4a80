// SPDX-License-Identifier: MIT
/*
 * A stall for a reader who sees nothing else: one sentence with the whole chain of waits, and one on
 * what to look at or change. Advice names only what was measured, and is left out without a cause.
 */
#include "analyze/explain/text.h"

/* The root cause explains a stall only if it accounts for more than 1/N of it. */
#define EXPLAINING_SHARE 4
/* Advice has the innermost frames that fit in this, and at least one. */
#define CODE_BYTES 110
/* A thread shares the root's job if it ran for 1/N as long. */
#define PARTNER_SHARE 8

struct story {
	struct kt_output *out;
	const struct kutap_explanation *explanation;
	const struct kt_target *target;
	const struct kutap_part *root;
	int64_t cause_ns; /* the root's time, with that of others like it */
	/* The waits that lead to the root, in the last service that was called. */
	const char *calls; /* "node :3000, which waited for redis-server :6379", or empty */
	const struct kutap_part *queue; /* in which the request lay, or NULL */
	const struct kutap_part *sleep; /* the first that another thread ended, or NULL */
	const struct kutap_thread
		*partner; /* that did most of the rest of the root's job, or NULL */
	bool has_more_partners;
};

/* These hold up whichever thread meets them, so their time adds up across threads. */
static bool is_shortage(uint32_t cause)
{
	return cause == KUTAP_CAUSE_DISK || cause == KUTAP_CAUSE_CPU_WAIT ||
	       cause == KUTAP_CAUSE_THROTTLED;
}

static int64_t time_like(const struct kutap_part *root, const struct kutap_part *leaf)
{
	bool is_alike = leaf->cause == root->cause && kt_part_stage(leaf) == kt_part_stage(root) &&
			(is_shortage(root->cause) || leaf->thread->index == root->thread->index);

	return is_alike ? leaf->dur_ns : 0;
}

static int64_t sum_like(const struct kt_output *out, const struct kutap_part *root)
{
	const struct kutap_stall *stall = &out->stall;
	int64_t sum_ns = 0;

	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];

		/* A thread's title gives its delay, which this must not exceed. */
		if (!stall->request && (part->flags ^ out->root_part->flags) & KUTAP_PART_DELAY)
			continue;
		if (!part->root_count)
			sum_ns += time_like(root, part);
		for (size_t j = 0; j < part->root_count; j++)
			sum_ns += time_like(root, part->roots[j]);
	}
	return MAX(sum_ns, root->dur_ns);
}

static void add_link(struct story *story, const struct kutap_part *wait)
{
	enum kutap_stage stage = kt_part_stage(wait);
	const struct kt_breakdown_entry *entry = kt_part_entry(wait);

	if (!entry || entry == kt_part_entry(story->root))
		return;
	if ((stage == KUTAP_STAGE_REPLY || stage == KUTAP_STAGE_CONNECT) && entry->key.connection &&
	    !story->sleep && !story->queue)
		story->calls = kt_sprintf(story->out, "%s%s%s", story->calls,
					  *story->calls ? ", which waited for " : "",
					  entry->key.connection->service->name);
	else if (wait->cause == KUTAP_CAUSE_QUEUED && !story->sleep)
		story->queue = story->queue ?: wait;
	else
		story->sleep = story->sleep ?: wait;
}

static void follow_links(struct story *story)
{
	const struct kutap_part *part = story->out->root_part;

	if (part == story->root)
		return;
	add_link(story, part);
	for (size_t i = 0; i < part->hop_count; i++)
		if (part->hops[i]->dur_ns >= part->dur_ns / 2)
			add_link(story, part->hops[i]);
}

/* Threads may share a job, as a garbage collector's do, and then all of their running counts. */
static void find_partner(struct story *story)
{
	const struct kutap_part *root = story->root, *part = story->out->root_part;
	int64_t pair_ns = 0, others_ns = 0;

	if (!story->sleep || root->cause != KUTAP_CAUSE_RUNNING || *root->peer)
		return;
	for (size_t i = 0; i < part->root_count; i++) {
		const struct kutap_part *leaf = part->roots[i];
		bool is_roots = leaf->thread->index == root->thread->index;

		if (leaf->cause != KUTAP_CAUSE_RUNNING || leaf->thread->pid != root->thread->pid ||
		    *leaf->peer || !kt_part_entry(leaf))
			continue;
		if (!story->partner && !is_roots && leaf->dur_ns >= root->dur_ns / PARTNER_SHARE)
			story->partner = leaf->thread;
		if (is_roots || (story->partner && leaf->thread->index == story->partner->index))
			pair_ns += leaf->dur_ns;
		else
			others_ns += leaf->dur_ns;
	}
	if (!story->partner)
		return;
	story->has_more_partners = others_ns >= pair_ns / PARTNER_SHARE;
	story->cause_ns = pair_ns + (story->has_more_partners ? others_ns : 0);
}

/* With its process, where the thread's name does not give that away. */
static const char *who(const struct story *story, const struct kutap_thread *thread)
{
	const char *text = kt_thread_text(story->out, thread);

	if (thread->flags & KUTAP_THREAD_KERNEL || !*thread->process_name ||
	    !strcmp(thread->name, thread->process_name))
		return text;
	return kt_sprintf(story->out, "%s (a thread of %s)", text, thread->process_name);
}

static bool is_plural(const struct story *story)
{
	const struct kt_target *target = story->target;

	return target->request &&
	       kt_incident_count_in(target->incident, target->request->connection->service) > 1;
}

/* Whether the root is only the largest of several shares. */
static bool is_spread(const struct story *story)
{
	return story->root->dur_ns < story->cause_ns - story->cause_ns / 4;
}

/* The verdict's figure, so that the two agree, unless the sentence speaks of several shares. */
static int64_t spent_ns(const struct story *story)
{
	return story->partner || is_spread(story) ? story->cause_ns : story->root->dur_ns;
}

static const char *device_of(const struct kutap_part *part)
{
	if (!part->resource)
		return "";
	return part->resource->kind == KUTAP_RESOURCE_DEVICE ? part->resource->name
							     : part->resource->device;
}

static const char *cgroup_text(const struct story *story, const struct kutap_resource *cgroup)
{
	return kt_cgroup_label(story->explanation->trace, cgroup->name);
}

static bool is_on_file(const struct kutap_part *part)
{
	return part->resource && part->resource->kind == KUTAP_RESOURCE_FILE;
}

static const char *disk_text(const struct story *story)
{
	const struct kutap_part *root = story->root;
	const struct kutap_thread *blocker = story->out->stall.culprit;
	struct kt_output *out = story->out;
	const char *text = kt_sprintf(out, "waiting for the disk%s%s", *device_of(root) ? " " : "",
				      device_of(root));

	if (blocker)
		text = kt_sprintf(out, "%s behind the I/O of %s", text, who(story, blocker));
	if (*root->call_name)
		text = kt_sprintf(out, "%s, %sin %s()", text, is_spread(story) ? "mostly " : "",
				  root->call_name);
	return is_on_file(root) ? kt_sprintf(out, "%s on %s", text, root->resource->name) : text;
}

/* What the root's thread did. It completes "spent 80.0 ms". */
static const char *activity_text(const struct story *story)
{
	const struct kutap_part *root = story->root;
	const struct kutap_thread *culprit = story->out->stall.culprit;
	const struct kt_breakdown_entry *entry = kt_part_entry(root);

	if (story->partner)
		return kt_cause_text(root->cause);
	if (root->cause == KUTAP_CAUSE_DISK && entry && entry->key.detail != KT_DETAIL_DIRTY_PAGES)
		return disk_text(story);
	if (entry && entry->key.detail == KT_DETAIL_MEMORY_HIGH)
		return kt_sprintf(story->out,
				  "paused by the kernel for going over the memory.high limit of %s",
				  root->resource ? cgroup_text(story, root->resource)
						 : "its cgroup");
	if (root->cause == KUTAP_CAUSE_CPU_WAIT && entry && culprit && is_spread(story))
		return kt_sprintf(story->out, "waiting for a CPU, mostly behind threads of %s",
				  culprit->process_name);
	/* Its shares differ only in the client that was being served. */
	if (root->cause == KUTAP_CAUSE_THROTTLED && entry && is_spread(story))
		return kt_entry_text(story->out, story->explanation->trace, entry, true);
	if (!entry || is_spread(story))
		return kt_cause_text(root->cause);
	return kt_part_activity(root);
}

static bool is_known_lock(const struct story *story)
{
	return story->sleep->cause == KUTAP_CAUSE_LOCK &&
	       (kt_entry_is_delay(story->explanation, NULL, kt_part_entry(story->sleep)) ||
		(*story->sleep->call_name && strncmp(story->sleep->call_name, "futex", 5) != 0));
}

/* A thread that others wait for in the middle of another client's request must hold something. */
static bool is_likely_lock(const struct story *story)
{
	const struct kutap_part *sleep = story->sleep;

	return sleep && story->out->stall.request && *story->root->peer && !kt_part_stage(sleep) &&
	       strcmp(story->root->peer, sleep->peer) != 0 &&
	       story->root->thread->process_name == sleep->thread->process_name;
}

/* Such as "waited for a lock (futex 0x10) behind". */
static const char *sleep_text(const struct story *story)
{
	const struct kutap_part *sleep = story->sleep;
	const struct kutap_resource *resource = sleep->resource;

	if (is_known_lock(story) && resource)
		return kt_sprintf(story->out, "waited for a lock (%s%s) behind",
				  resource->kind == KUTAP_RESOURCE_FUTEX ? "futex " : "",
				  resource->name);
	if (is_known_lock(story))
		return "waited for a lock behind";
	if (is_likely_lock(story))
		return "waited, probably for a lock, behind";
	if (resource && resource->kind == KUTAP_RESOURCE_PIPE)
		return kt_sprintf(story->out, "waited on the pipe %s for", resource->name);
	return "waited for";
}

static const char *reason_text(const struct story *story, const char *subject)
{
	struct kt_output *out = story->out;
	const struct kutap_part *root = story->root;
	const char *spent = kt_sprintf(out, "spent %s %s", DURATION_TEXT(spent_ns(story)),
				       activity_text(story));
	const char *lead = "", *end;
	bool is_subjects = root->cause == KUTAP_CAUSE_QUEUED ||
			   (root == out->root_part && (!out->stall.request || is_spread(story)));

	if (story->partner)
		spent = kt_sprintf(out, "together with %s%s %s",
				   kt_thread_text(out, story->partner),
				   story->has_more_partners ? " and other threads" : "", spent);
	if (*story->calls)
		lead = kt_sprintf(out, "%s waited for %s, where ", subject, story->calls);
	else if (story->queue && kt_part_stage(story->queue) == KUTAP_STAGE_REPLY_UNREAD)
		lead = kt_sprintf(out, "%s waited for a reply to be read while ", subject);
	else if (story->queue)
		lead = kt_sprintf(out, "%s %s while ", subject,
				  kt_part_stage(story->queue) == KUTAP_STAGE_ACCEPT_QUEUE
					  ? "waited to be accepted"
					  : "waited to be read");
	if (story->sleep)
		end = kt_sprintf(out, "%s %s %s, which %s",
				 *lead ? who(story, story->sleep->thread) : subject,
				 sleep_text(story), who(story, root->thread), spent);
	else if (is_subjects)
		end = kt_sprintf(out, "%s %s", *lead ? "the request" : subject, spent);
	else
		end = kt_sprintf(out, "%s %s", who(story, root->thread), spent);
	return kt_sprintf(out, "%s%s.", lead, end);
}

/* Ends a sentence of advice with the code that it is about. */
static const char *with_code(const struct story *story, const char *text)
{
	const char *code = story->root->code;
	size_t bytes = strlen(code);

	if (!bytes)
		return kt_sprintf(story->out, "%s.", text);
	for (const char *at = code; strlen(code) > CODE_BYTES && (at = strstr(at, " < ")); at++)
		if ((at - code <= CODE_BYTES || !code[bytes]) && at > code && at[-1] != '.')
			bytes = at - code;
	return kt_sprintf(story->out, "%s (call stack: %.*s).", text, (int)bytes, code);
}

/* "Look at what the client X asked for, and at" */
static const char *look_text(const struct story *story)
{
	const char *peer = story->out->stall.culprit_peer;

	/* A Unix socket's client has no address of its own. */
	if (*peer && kt_part_entry(story->root)->key.connection->socket.family == KUTAP_FAMILY_UNIX)
		return "Look at what its client asked for, and at";
	return *peer ? kt_sprintf(story->out, "Look at what the client %s asked for, and at", peer)
		     : "Look at";
}

static const char *advise_running(const struct story *story, const char *thread)
{
	const char *call = story->root->name;
	bool forks = !strncmp(call, "clone", 5) || strstr(call, "fork");

	if (!*call)
		return kt_sprintf(story->out, "%s the code that kept %s busy", look_text(story),
				  thread);
	return kt_sprintf(story->out, "%s why %s %s %s() while others wait", look_text(story),
			  thread, forks ? "forks with" : "calls", call);
}

static const char *advise_quota(const struct story *story)
{
	const struct kutap_part *root = story->root;
	const struct kutap_thread *spender = story->out->stall.culprit;
	const char *other =
		kt_sprintf(story->out, "make %s use less CPU", root->thread->process_name);

	if (!root->resource)
		return "";
	if (spender && spender->process_name != root->thread->process_name)
		other = kt_sprintf(story->out, "move %s out of it", spender->process_name);
	return kt_sprintf(story->out, "Raise the CPU quota (%s) of %s, or %s%s%s.",
			  root->resource->limit, cgroup_text(story, root->resource), other,
			  *root->note ? ": " : "", root->note);
}

static const char *advise_memory(const struct story *story, const char *thread)
{
	const struct kutap_resource *cgroup = story->root->resource;

	if (cgroup && *cgroup->limit)
		return with_code(story,
				 kt_sprintf(story->out,
					    "Raise the %s limit of %s, or make %s use less memory",
					    cgroup->limit, cgroup_text(story, cgroup), thread));
	if (story->root->cause == KUTAP_CAUSE_RECLAIM && !strcmp(story->root->name, "reclaim"))
		return "Free some of the machine's memory, or give it more.";
	return "";
}

static const char *advise_disk(const struct story *story)
{
	const struct kutap_part *root = story->root;
	const struct kutap_thread *blocker = story->out->stall.culprit;
	const char *device = *device_of(root) ? device_of(root) : "that disk";

	if (blocker)
		return kt_sprintf(story->out, "Limit the I/O of %s, or keep it off %s.",
				  kt_thread_text(story->out, blocker), device);
	if (!*device_of(root))
		return "";
	return kt_sprintf(story->out, "Check the device %s, where a single wait took %s%s.", device,
			  DURATION_TEXT(root->longest_ns),
			  is_on_file(root) ? ", or move that file to a faster one" : "");
}

static const char *advise_cpu_wait(const struct story *story, const char *thread)
{
	const struct kutap_thread *holder = story->out->stall.culprit;

	if (!holder || kt_is_recorder(holder) || holder->flags & KUTAP_THREAD_KERNEL)
		return "";
	if (holder->process_name == story->root->thread->process_name)
		return kt_sprintf(
			story->out,
			"Give %s more CPUs or less work at once: it was waiting for itself.",
			holder->process_name);
	return kt_sprintf(
		story->out, "Keep %s off the CPUs that %s needs, or give it a lower priority.",
		is_spread(story) ? holder->process_name : kt_thread_text(story->out, holder),
		thread);
}

static const char *advise_stage(const struct story *story, const char *thread)
{
	const struct kutap_part *root = story->root;
	const struct kt_connection *connection = kt_part_entry(root)->key.connection;
	enum kutap_stage stage = kt_part_stage(root);

	if (stage == KUTAP_STAGE_NEXT_REQUEST && story->out->stall.culprit && story->sleep)
		return kt_sprintf(
			story->out,
			"Look at the client %s: it sent nothing for %s while %s kept the others waiting on its behalf, as with a transaction left open.",
			root->peer, DURATION_TEXT(root->longest_ns), thread);
	if ((stage == KUTAP_STAGE_REPLY || stage == KUTAP_STAGE_CONNECT) && connection)
		return kt_sprintf(
			story->out,
			"Look at %s and the network to it: this recording sees no further.",
			connection->service->name);
	return "";
}

static const char *advice_text(const struct story *story)
{
	const struct kutap_part *root = story->root;
	const char *thread = kt_thread_text(story->out, root->thread);
	bool is_culprit = story->out->stall.culprit == root->thread;

	if (kt_part_stage(root))
		return advise_stage(story, thread);
	if (story->partner)
		return with_code(story,
				 kt_sprintf(story->out, "Look at the work that kept %s and %s busy",
					    thread, kt_thread_text(story->out, story->partner)));
	switch (root->cause) {
	case KUTAP_CAUSE_RUNNING:
		return is_culprit ? with_code(story, advise_running(story, thread)) : "";
	case KUTAP_CAUSE_TIMER:
		if (!is_culprit)
			return "";
		return with_code(story, kt_sprintf(story->out, "%s why %s sleeps while others wait",
						   look_text(story), thread));
	case KUTAP_CAUSE_STOPPED:
		return root->culprit ? kt_sprintf(story->out, "Find out why %s stopped %s.",
						  kt_thread_text(story->out, root->culprit), thread)
				     : kt_sprintf(story->out, "Find out who stopped %s.", thread);
	case KUTAP_CAUSE_THROTTLED:
		return advise_quota(story);
	case KUTAP_CAUSE_MEMORY:
	case KUTAP_CAUSE_RECLAIM:
		return advise_memory(story, thread);
	case KUTAP_CAUSE_DISK:
		return advise_disk(story);
	case KUTAP_CAUSE_CPU_WAIT:
		return advise_cpu_wait(story, thread);
	case KUTAP_CAUSE_STEAL:
		return "Look at the load on the host of this virtual machine.";
	default:
		return "";
	}
}

/* Whether anything was wrong: a thread that was only asked about may have slept by choice. */
static bool deserves_advice(const struct story *story)
{
	const struct kutap_stall *stall = &story->out->stall;
	const struct kt_target *target = story->target;

	if (!kt_part_entry(story->root))
		return false;
	if (target->request)
		return target->incident && target->incident->is_stall;
	return stall->kind != KUTAP_STALL_THREAD || story->root->flags & KUTAP_PART_DELAY;
}

void kt_advice_build(struct kt_output *out, const struct kutap_explanation *explanation,
		     const struct kt_target *target)
{
	struct kutap_stall *stall = &out->stall;
	struct story story = { out, explanation, target, stall->root_cause, .calls = "" };
	bool ranks_by_delay = stall->kind == KUTAP_STALL_FOUND || stall->kind == KUTAP_STALL_THREAD;
	int64_t whole_ns = ranks_by_delay ? stall->delay_ns : stall->dur_ns;

	stall->reason = stall->verdict;
	stall->advice = "";
	if (!story.root)
		return;
	story.cause_ns = sum_like(out, story.root);
	follow_links(&story);
	find_partner(&story);
	if (story.cause_ns <= whole_ns / EXPLAINING_SHARE) {
		stall->reason = kt_sprintf(out, "No one cause accounts for much of it, but %s",
					   reason_text(&story, is_plural(&story) ? "they" : "it"));
		return;
	}
	stall->reason = reason_text(&story, is_plural(&story) ? "They" : "It");
	if (deserves_advice(&story))
		stall->advice = advice_text(&story);
}

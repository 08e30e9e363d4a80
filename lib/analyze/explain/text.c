// SPDX-License-Identifier: MIT
#include "analyze/explain/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <kutap/containers.h>

#define SHARED_BLOCK_BYTES 8192
#define ALIGNMENT 16

static void *add_block(struct kt_output *out, size_t bytes)
{
	void *block = NULL;

	if (kt_reserve(out->blocks, out->block_capacity, out->block_count + 1))
		block = malloc(bytes);
	if (block)
		out->blocks[out->block_count++] = block;
	else
		out->out_of_memory = true;
	return block;
}

void *kt_output_alloc(struct kt_output *out, size_t count, size_t item_bytes)
{
	size_t bytes = roundup((count ?: 1) * item_bytes, ALIGNMENT);
	char *block;

	if (bytes > out->unused_bytes) {
		out->unused_bytes = MAX(bytes, SHARED_BLOCK_BYTES);
		out->unused = add_block(out, out->unused_bytes);
	}
	block = out->unused;
	if (!block) {
		out->unused_bytes = 0;
		return NULL;
	}
	out->unused += bytes;
	out->unused_bytes -= bytes;
	return memset(block, 0, bytes);
}

void kt_output_clear(struct kt_output *out)
{
	for (size_t i = 0; i < out->block_count; i++)
		free(out->blocks[i]);
	free(out->blocks);
	*out = (struct kt_output){ 0 };
}

const char *kt_sprintf(struct kt_output *out, const char *format, ...)
{
	char short_text[256], *text;
	va_list values;
	int length;

	va_start(values, format);
	length = vsnprintf(short_text, sizeof(short_text), format, values);
	va_end(values);
	text = kt_output_alloc(out, MAX(length, 0) + 1, 1);
	if (!text || length < 0)
		return "";
	if ((size_t)length < sizeof(short_text))
		return memcpy(text, short_text, length);
	va_start(values, format);
	vsnprintf(text, length + 1, format, values);
	va_end(values);
	return text;
}

const char *kt_thread_text(struct kt_output *out, const struct kutap_thread *thread)
{
	return kt_sprintf(out, "%s/%u", thread->name, thread->tid);
}

const char *kt_add_sentence(struct kt_output *out, const char *text, const char *sentence)
{
	return *text && *sentence ? kt_sprintf(out, "%s %s", text, sentence)
	       : *text		  ? text
				  : sentence;
}

const char *kt_peer_text(struct kt_output *out, const struct kt_connection *connection)
{
	char address[KT_ADDRESS_BYTES];

	return kt_sprintf(out, "%s",
			  kt_socket_address(&connection->socket, connection->path, true, address));
}

const char *kt_subject_text(struct kt_output *out, const struct kutap_part *part)
{
	return part->cause == KUTAP_CAUSE_QUEUED ? "the request"
						 : kt_thread_text(out, part->thread);
}

const char *kt_frames_text(struct kt_output *out, struct kt_frames frames, bool with_kernel)
{
	char text[KT_CODE_BYTES];

	return kt_sprintf(out, "%s", kt_code_text(frames.frames, frames.count, with_kernel, text));
}

/* The CPU holder's cgroup and priority, where they may explain why it ran instead. */
static const char *holder_text(struct kt_output *out, const struct kutap_trace *trace,
			       const struct kutap_thread *victim, const struct kutap_thread *holder)
{
	const char *cgroup = kutap_trace_cgroup_names(trace, holder->cgroup_id)->label;
	const char *priority = "";

	if (holder->cgroup_id == victim->cgroup_id)
		cgroup = cgroup[0] && cgroup[1] ? "same cgroup" : "";
	else if (!strcmp(cgroup, "/"))
		cgroup = holder->flags & KUTAP_THREAD_KERNEL ? "" : "root cgroup";
	if (trace->info.source != KUTAP_SOURCE_KUTRACE && holder->priority < victim->priority)
		priority = holder->priority < KT_FIRST_NORMAL_PRIORITY
				   ? "real-time"
				   : kt_sprintf(out, "nice %d against %d",
						holder->priority - KT_NICE_0_PRIORITY,
						MAX(victim->priority, 0) - KT_NICE_0_PRIORITY);
	if (!*cgroup && !*priority)
		return "";
	return kt_sprintf(out, " (%s%s%s)", cgroup, *cgroup && *priority ? ", " : "", priority);
}

static const char *interrupt_text(struct kt_output *out, const struct kutap_trace *trace,
				  const char *name)
{
	bool soft = false;

	if (name == trace->names.unnamed_irq || name == trace->names.unnamed_softirq)
		return kt_sprintf(out, "some %s", name);
	if (name == trace->names.hrtimer)
		return "a timer";
	for (size_t i = 0; i < KT_SOFTIRQS; i++)
		soft |= trace->names.softirqs[i] == name;
	return kt_sprintf(out, "%s %s", soft ? "softirq" : "irq", name);
}

static bool mostly_in_call(const struct kt_breakdown_entry *entry)
{
	return entry->key.call_name && entry->call_lead_ns * 2 >= entry->dur_ns;
}

static const char *cpu_wait_text(struct kt_output *out, const struct kutap_trace *trace,
				 const struct kt_breakdown_entry *entry)
{
	const struct kt_cause_key *key = &entry->key;
	const char *cpu =
		key->cpu == KT_SEGMENT_NO_CPU ? "a CPU" : kt_sprintf(out, "CPU %u", key->cpu);

	if (key->name == trace->names.idle)
		return kt_sprintf(out, "waiting for %s to come out of idle%s", cpu,
				  trace->lacks_softirqs ? " or a softirq" : "");
	if (!key->culprit && !key->name)
		return kt_sprintf(out, "waiting for %s", cpu);
	if (!key->culprit)
		return kt_sprintf(out, "waiting for %s behind %s", cpu,
				  interrupt_text(out, trace, key->name));
	return kt_sprintf(
		out, "waiting for %s behind %s%s%s", cpu, kt_thread_text(out, key->culprit),
		holder_text(out, trace, key->thread, key->culprit),
		mostly_in_call(entry) ? kt_sprintf(out, ", which was inside %s()", key->call_name)
				      : "");
}

static const char *throttled_text(struct kt_output *out, const struct kutap_trace *trace,
				  const struct kt_breakdown_entry *entry)
{
	const struct kt_cgroup *cgroup = entry->detail ? entry->detail->cgroup : NULL;

	if (!entry->key.name && kt_is_real_time(trace, entry->key.thread))
		return entry->key.thread->priority < 0
			       ? "throttled until its next period, having used its deadline runtime"
			       : "throttled by the kernel's limit on real-time threads";
	if (!entry->key.name && cgroup && !(entry->key.flags & KT_SEGMENT_INFERRED))
		return "throttled by the quota of its cgroup, or of one above it";
	if (!entry->key.name)
		return "throttled by some quota, since its CPU stood idle";
	if (!cgroup || !cgroup->quota_ns)
		return kt_sprintf(out, "throttled by the quota of %s",
				  kt_cgroup_label(trace, entry->key.name));
	return kt_sprintf(out, "throttled by the quota of %s, %s in every %s",
			  kt_cgroup_label(trace, cgroup->path), DURATION_TEXT(cgroup->quota_ns),
			  DURATION_TEXT(cgroup->period_ns));
}

static const char *fault_text(struct kt_output *out, const struct kt_cause_key *key)
{
	if (key->name == kt_major_fault)
		return "in major page faults, which need the disk";
	if (key->name == kt_minor_fault)
		return key->flags & KT_SEGMENT_ASLEEP ? "blocked in page faults"
						      : "in minor page faults";
	return kt_sprintf(out, "in the trap %s", key->name);
}

static const char *reclaim_text(struct kt_output *out, const struct kutap_trace *trace,
				const struct kt_cause_key *key)
{
	if (key->resource && *key->resource->limit)
		return kt_sprintf(out, "reclaiming memory, at the %s of %s", key->resource->limit,
				  kt_cgroup_label(trace, key->resource->name));
	if (!strcmp(key->name, "compaction"))
		return "compacting memory";
	if (!strcmp(key->name, "cgroup_reclaim"))
		return "reclaiming memory, at its cgroup's limit";
	return "reclaiming memory, as the machine was short of it";
}

static const char *frozen_text(struct kt_output *out, const struct kutap_trace *trace,
			       const struct kt_cause_key *key)
{
	const char *cgroup = kutap_trace_cgroup_names(trace, key->thread->cgroup_id)->label;
	const char *text = "frozen";

	if (key->culprit && *cgroup)
		text = kt_sprintf(out, "%s with %s%s", text, *cgroup == '/' ? "its cgroup " : "",
				  cgroup);
	if (key->culprit)
		text = kt_sprintf(out, "%s by %s", text, kt_thread_text(out, key->culprit));
	return key->flags & KT_SEGMENT_UNFINISHED ? kt_sprintf(out, "%s, and not yet thawed", text)
						  : text;
}

const char *kt_wait_channel(const struct kutap_trace *trace, const struct kt_cause_key *key)
{
	const struct kt_listed_thread *listed = kt_listed_thread(&trace->listed, key->thread);

	return key->flags & KT_SEGMENT_LISTED && listed && listed->wait_channel
		       ? listed->wait_channel
		       : "";
}

static const char *stage_text(struct kt_output *out, const struct kt_cause_key *key)
{
	const char *service = key->connection ? key->connection->service->name : "the service";

	switch (key->stage) {
	case KUTAP_STAGE_ACCEPT_QUEUE:
		return kt_sprintf(out, "in the accept queue of %s", service);
	case KUTAP_STAGE_UNREAD:
		return kt_sprintf(out, "unread in a socket of %s", service);
	case KUTAP_STAGE_REPLY_UNREAD:
		return kt_sprintf(out, "waiting for %s to read the reply from %s",
				  kt_thread_text(out, key->thread), service);
	case KUTAP_STAGE_CONNECT:
		return kt_sprintf(out, "waiting to connect to %s", service);
	case KUTAP_STAGE_REPLY:
		return kt_sprintf(out, "waiting for a reply from %s", service);
	case KUTAP_STAGE_NEXT_REQUEST:
		return kt_sprintf(out, "waiting for its client %s",
				  kt_peer_text(out, key->connection));
	case KUTAP_STAGE_SLOW_CLIENT:
		return kt_sprintf(out, "waiting for its client %s to send or take more data",
				  kt_peer_text(out, key->connection));
	case KUTAP_STAGE_SET_ASIDE:
		return kt_sprintf(out, "set aside by %s, which went back to its poll%s",
				  kt_thread_text(out, key->thread),
				  key->culprit ? kt_sprintf(out, " until %s woke it",
							    kt_thread_text(out, key->culprit))
					       : "");
	default:
		return kt_sprintf(out, "idle in %s()", key->call_name ?: "poll");
	}
}

/* Such as ", on /var/log/x (sda1)". */
static const char *resource_text(struct kt_output *out, const struct kutap_resource *resource)
{
	if (!resource || resource->kind == KUTAP_RESOURCE_FUTEX ||
	    resource->kind == KUTAP_RESOURCE_CGROUP)
		return "";
	if (resource->kind == KUTAP_RESOURCE_FILE && *resource->device)
		return kt_sprintf(out, " on %s (%s)", resource->name, resource->device);
	return kt_sprintf(out, " on %s%s", resource->kind == KUTAP_RESOURCE_PIPE ? "pipe " : "",
			  resource->name);
}

/* What was observed of a sleep, or NULL. */
static const char *detail_text(struct kt_output *out, const struct kutap_trace *trace,
			       const struct kt_cause_key *key)
{
	switch (key->detail) {
	case KT_DETAIL_BLOCK_IO:
		return key->flags & KT_SEGMENT_QUEUED ? "waiting in the disk's queue"
						      : "waiting for the disk";
	case KT_DETAIL_DIRTY_PAGES:
		return "throttled for dirtying pages faster than the disk writes them";
	case KT_DETAIL_JOURNAL:
		return "waiting for the file system's journal";
	case KT_DETAIL_MEMORY_HIGH:
		return kt_sprintf(out, "put to sleep for being over the memory.high of %s",
				  key->resource ? kt_cgroup_label(trace, key->resource->name)
						: "its cgroup");
	default:
		return NULL;
	}
}

static const char *blocker_text(struct kt_output *out, const struct kt_cause_key *key,
				const char *what)
{
	const char *blocker = key->culprit ? kt_thread_text(out, key->culprit) : NULL;

	if (!blocker)
		return what;
	if (key->cause == KUTAP_CAUSE_STOPPED)
		return kt_sprintf(out, "stopped by a signal from %s", blocker);
	if (key->detail == KT_DETAIL_DIRTY_PAGES)
		return kt_sprintf(out, "%s, where %s dirtied most", what, blocker);
	return kt_sprintf(out, "%s, behind the I/O of %s", what, blocker);
}

static const char *sleep_text(struct kt_output *out, const struct kutap_trace *trace,
			      const struct kt_breakdown_entry *entry, bool is_delay)
{
	const struct kt_cause_key *key = &entry->key;
	const char *what = kt_cause_text(key->cause), *verb = "woken", *waker = key->name;
	const char *detail = detail_text(out, trace, key);

	if (key->flags & KT_SEGMENT_FROZEN)
		return frozen_text(out, trace, key);
	if (key->futex) {
		what = kt_sprintf(out, "%s on %s", is_delay ? "blocked" : "waiting",
				  key->futex & KT_FUTEX_PARTIAL ? "a futex"
				  : key->resource
					  ? kt_sprintf(out, "futex %s", key->resource->name)
					  : kt_sprintf(out, "futex 0x%" PRIx64, key->futex));
	} else {
		if (detail)
			what = detail;
		else if (key->cause == KUTAP_CAUSE_PIPE && key->call_name && !key->resource &&
			 kt_hook_is_listed(trace->info.hooks, "socket") &&
			 kt_syscall_traits(key->call_name) & KT_SYSCALL_POLL)
			what = "waiting";
		else if (key->cause == KUTAP_CAUSE_LOCK && is_delay)
			what = "blocked on a lock in the kernel";
		else if (key->cause == KUTAP_CAUSE_UNKNOWN)
			what = is_delay ? "blocked" : "asleep";
		else if (key->cause == KUTAP_CAUSE_CHILD && is_delay)
			what = "blocked, waiting for a child";
		else if (key->cause == KUTAP_CAUSE_STOPPED)
			what = "stopped by a signal or a debugger";
		if (mostly_in_call(entry))
			what = kt_sprintf(out, "%s in %s()", what, key->call_name);
		what = kt_sprintf(out, "%s%s", what, resource_text(out, key->resource));
		if (*kt_wait_channel(trace, key))
			what = kt_sprintf(out, "%s at %s", what, kt_wait_channel(trace, key));
	}
	if (key->flags & KT_SEGMENT_BLOCKER)
		what = blocker_text(out, key, what);
	if (key->flags & KT_SEGMENT_UNFINISHED)
		return kt_sprintf(out, "%s, and not yet woken", what);
	if (key->flags & KT_SEGMENT_BLOCKER)
		return what;
	if (key->cause == KUTAP_CAUSE_LOCK && is_delay)
		verb = "released";
	if (key->culprit)
		waker = kt_thread_text(out, key->culprit);
	else if (key->cause == KUTAP_CAUSE_TIMER)
		waker = NULL;
	else if (waker)
		waker = interrupt_text(out, trace, waker);
	return waker ? kt_sprintf(out, "%s, %s by %s", what, verb, waker) : what;
}

const char *kt_entry_text(struct kt_output *out, const struct kutap_trace *trace,
			  const struct kt_breakdown_entry *entry, bool is_delay)
{
	const struct kt_cause_key *key = &entry->key;

	if (key->stage)
		return stage_text(out, key);
	switch (key->cause) {
	case KUTAP_CAUSE_RUNNING:
		return key->name ? kt_sprintf(out, "running inside %s()", key->name) : "running";
	case KUTAP_CAUSE_CPU_WAIT:
		return cpu_wait_text(out, trace, entry);
	case KUTAP_CAUSE_THROTTLED:
		return throttled_text(out, trace, entry);
	case KUTAP_CAUSE_IRQ:
	case KUTAP_CAUSE_SOFTIRQ:
		return kt_sprintf(out, "%s %s %s%s", is_delay ? "interrupted by" : "running",
				  kutap_cause_name(key->cause), key->name,
				  key->cpu == KT_SEGMENT_NO_CPU
					  ? ""
					  : kt_sprintf(out, " on CPU %u", key->cpu));
	case KUTAP_CAUSE_FAULT:
		return blocker_text(out, key,
				    kt_sprintf(out, "%s%s", fault_text(out, key),
					       resource_text(out, key->resource)));
	case KUTAP_CAUSE_RECLAIM:
		return reclaim_text(out, trace, key);
	case KUTAP_CAUSE_STEAL:
	case KUTAP_CAUSE_LOST:
		return kt_cause_text(key->cause);
	default:
		return key->flags & KT_SEGMENT_ASLEEP ? sleep_text(out, trace, entry, is_delay)
						      : "not seen in the trace";
	}
}

static const char *join(struct kt_output *out, const char *first, const char *second)
{
	return kt_sprintf(out, "%s%s%s", first, *first ? "; " : "", second);
}

static const char *quota_use_text(struct kt_output *out, const struct kt_detail *detail)
{
	const char *text = "";

	if (detail->spent_in_ns && detail->cgroup->quota_ns)
		text = kt_sprintf(out, "the quota was gone %s into the period",
				  DURATION_TEXT(detail->spent_in_ns));
	if (detail->top_user && detail->top_user_threads > 1)
		text = join(out, text,
			    kt_sprintf(out, "%u threads named %s used %u%% of it",
				       detail->top_user_threads, detail->top_user->name,
				       detail->top_user_percent));
	else if (detail->top_user)
		text = join(out, text,
			    kt_sprintf(out, "%s used %u%% of it", detail->top_user->name,
				       detail->top_user_percent));
	if (detail->idle_cpus)
		text = join(out, text,
			    kt_sprintf(out, "%u CPU%s stood idle meanwhile", detail->idle_cpus,
				       detail->idle_cpus == 1 ? "" : "s"));
	return text;
}

const char *kt_detail_text(struct kt_output *out, const struct kt_breakdown_entry *entry)
{
	const struct kt_detail *detail = entry->detail;
	const char *chain = "";

	if (!detail)
		return "";
	if (entry->key.cause == KUTAP_CAUSE_THROTTLED)
		return quota_use_text(out, detail);
	if (detail->waker_count < 2)
		return "";
	for (size_t i = 0; i < MIN(detail->waker_count, KT_MAX_WAKERS); i++) {
		bool skips = i == KT_MAX_WAKERS - 1 && detail->waker_count > KT_MAX_WAKERS;

		chain = kt_sprintf(out, "%s%s%s%s", chain, i ? " <- " : "", skips ? "... <- " : "",
				   kt_thread_text(out, detail->wakers[i]));
	}
	return kt_sprintf(out, "after %u hand-offs: %s", detail->waker_count, chain);
}

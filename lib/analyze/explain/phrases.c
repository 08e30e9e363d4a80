// SPDX-License-Identifier: MIT
#include "analyze/explain/phrases.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define NICE_0_PRIORITY 120

void *kt_view_allocate(struct kt_view *view, size_t count, size_t bytes)
{
	void *block = NULL;

	if (kt_reserve(view->blocks, view->block_capacity, view->block_count + 1))
		block = calloc(count ?: 1, bytes);
	if (block)
		view->blocks[view->block_count++] = block;
	else
		view->out_of_memory = true;
	return block;
}

void kt_view_clear(struct kt_view *view)
{
	for (size_t i = 0; i < view->block_count; i++)
		free(view->blocks[i]);
	free(view->blocks);
	*view = (struct kt_view){ 0 };
}

const char *kt_say(struct kt_view *view, const char *format, ...)
{
	char short_text[256], *text;
	va_list values;
	int length;

	va_start(values, format);
	length = vsnprintf(short_text, sizeof(short_text), format, values);
	va_end(values);
	text = kt_view_allocate(view, MAX(length, 0) + 1, 1);
	if (!text || length < 0)
		return "";
	if ((size_t)length < sizeof(short_text))
		return memcpy(text, short_text, length);
	va_start(values, format);
	vsnprintf(text, length + 1, format, values);
	va_end(values);
	return text;
}

const char *kt_say_count(struct kt_view *view, uint64_t count)
{
	if (count < 1000)
		return kt_say(view, "%" PRIu64, count);
	return kt_say(view, "%s,%03" PRIu64, kt_say_count(view, count / 1000), count % 1000);
}

const char *kt_say_duration(struct kt_view *view, int64_t dur_ns)
{
	char *text = kt_view_allocate(view, KUTAP_DURATION_TEXT_BYTES, 1);

	return text ? kutap_format_duration(dur_ns, text) : "";
}

const char *kt_say_thread(struct kt_view *view, const struct kutap_thread *thread)
{
	return kt_say(view, "%s/%u", thread->name, thread->tid);
}

static const struct {
	const char *alone;
	const char *rest; /* for what is left when the largest have their own parts */
} cause_words[KT_CAUSES] = {
	[KUTAP_CAUSE_UNKNOWN] = { "waiting for something unknown", "waiting for other things" },
	[KUTAP_CAUSE_RUNNING] = { "running", "running other code" },
	[KUTAP_CAUSE_CPU_WAIT] = { "waiting for a CPU", "waiting for a CPU behind others" },
	[KUTAP_CAUSE_THROTTLED] = { "throttled", "throttled by other quotas" },
	[KUTAP_CAUSE_IRQ] = { "interrupted by irqs", "interrupted by other irqs" },
	[KUTAP_CAUSE_SOFTIRQ] = { "interrupted by softirqs", "interrupted by other softirqs" },
	[KUTAP_CAUSE_FAULT] = { "in faults", "in other faults" },
	[KUTAP_CAUSE_RECLAIM] = { "reclaiming memory", "reclaiming or compacting memory" },
	[KUTAP_CAUSE_STEAL] = { "paused by the hypervisor", "paused by the hypervisor" },
	[KUTAP_CAUSE_LOST] = { "out of sight, as events are missing",
			       "out of sight, as events are missing" },
	[KUTAP_CAUSE_LOCK] = { "waiting on a lock", "waiting on other locks or futexes" },
	[KUTAP_CAUSE_DISK] = { "waiting for the disk", "in other waits for the disk" },
	[KUTAP_CAUSE_NETWORK] = { "waiting for the network", "in other waits for the network" },
	[KUTAP_CAUSE_PIPE] = { "waiting on a pipe or local socket",
			       "waiting on other pipes or local sockets" },
	[KUTAP_CAUSE_TIMER] = { "asleep on a timer", "asleep on other timers" },
	[KUTAP_CAUSE_MEMORY] = { "waiting for memory", "in other waits for memory" },
	[KUTAP_CAUSE_CHILD] = { "waiting for a child", "waiting for other children" },
	[KUTAP_CAUSE_IDLE] = { "waiting for work", "waiting for work, from others" },
	[KUTAP_CAUSE_STOPPED] = { "stopped", "stopped at other times" },
};

const char *kt_say_cause(uint32_t cause)
{
	return cause_words[cause].alone;
}

const char *kt_say_rest(uint32_t cause)
{
	return cause_words[cause].rest;
}

/* What about the holder of a CPU may be why it had it, or whom to call. */
static const char *say_standing(struct kt_view *view, const struct kutap_trace *trace,
				const struct kutap_thread *victim,
				const struct kutap_thread *holder)
{
	const char *cgroup = kutap_trace_cgroup_path(trace, holder->cgroup_id) ?: "";
	const char *priority = "";

	if (holder->cgroup_id == victim->cgroup_id)
		cgroup = cgroup[0] && cgroup[1] ? "same cgroup" : "";
	else if (!strcmp(cgroup, "/"))
		cgroup = holder->flags & KUTAP_THREAD_KERNEL ? "" : "root cgroup";
	if (trace->info.source != KUTAP_SOURCE_KUTRACE && holder->priority < victim->priority)
		priority = holder->priority < KT_FIRST_NORMAL_PRIORITY
				   ? "real-time"
				   : kt_say(view, "nice %d against %d",
					    holder->priority - NICE_0_PRIORITY,
					    MAX(victim->priority, 0) - NICE_0_PRIORITY);
	if (!*cgroup && !*priority)
		return "";
	return kt_say(view, " (%s%s%s)", cgroup, *cgroup && *priority ? ", " : "", priority);
}

static const char *say_interrupt(struct kt_view *view, const struct kutap_trace *trace,
				 const char *name)
{
	bool soft = false;

	if (name == trace->names.unnamed_irq || name == trace->names.unnamed_softirq)
		return kt_say(view, "some %s", name);
	if (name == trace->names.hrtimer)
		return "a timer";
	for (size_t i = 0; i < KT_SOFTIRQS; i++)
		soft |= trace->names.softirqs[i] == name;
	return kt_say(view, "%s %s", soft ? "softirq" : "irq", name);
}

static bool mostly_in_call(const struct kt_entry *entry)
{
	return entry->claim.call_name && entry->call_lead_ns * 2 >= entry->dur_ns;
}

static const char *say_cpu_wait(struct kt_view *view, const struct kutap_trace *trace,
				const struct kt_entry *entry)
{
	const struct kt_claim *claim = &entry->claim;
	const char *cpu =
		claim->cpu == KT_SEGMENT_NO_CPU ? "a CPU" : kt_say(view, "CPU %u", claim->cpu);

	if (claim->name == trace->names.idle)
		return kt_say(view, "waiting for %s to come out of idle", cpu);
	if (!claim->culprit)
		return kt_say(view, "waiting for %s behind %s", cpu,
			      say_interrupt(view, trace, claim->name));
	return kt_say(
		view, "waiting for %s behind %s%s%s", cpu, kt_say_thread(view, claim->culprit),
		say_standing(view, trace, claim->thread, claim->culprit),
		mostly_in_call(entry) ? kt_say(view, ", which was inside %s()", claim->call_name)
				      : "");
}

static const char *say_throttled(struct kt_view *view, const struct kutap_trace *trace,
				 const struct kt_entry *entry)
{
	const struct kt_cgroup *cgroup = entry->detail ? entry->detail->cgroup : NULL;

	if (!entry->claim.name && kt_is_real_time(trace, entry->claim.thread))
		return entry->claim.thread->priority < 0
			       ? "throttled until its next period, having used its deadline runtime"
			       : "throttled by the kernel's limit on real-time threads";
	if (!entry->claim.name)
		return "throttled by some quota, since its CPU stood idle";
	if (!cgroup || !cgroup->quota_ns)
		return kt_say(view, "throttled by the quota of %s", entry->claim.name);
	return kt_say(view, "throttled by the quota of %s, %s in every %s", cgroup->path,
		      kt_say_duration(view, cgroup->quota_ns),
		      kt_say_duration(view, cgroup->period_ns));
}

static const char *say_fault(struct kt_view *view, const struct kt_claim *claim)
{
	if (claim->name == kt_major_fault)
		return "in major page faults, which need the disk";
	if (claim->name == kt_minor_fault)
		return claim->flags & KT_SEGMENT_ASLEEP ? "blocked in page faults"
							: "in minor page faults";
	return kt_say(view, "in the trap %s", claim->name);
}

static const char *say_reclaim(const struct kt_claim *claim)
{
	if (!strcmp(claim->name, "compaction"))
		return "compacting memory";
	if (!strcmp(claim->name, "cgroup_reclaim"))
		return "reclaiming memory, at its cgroup's limit";
	return "reclaiming memory, as the machine was short of it";
}

static const char *say_frozen(struct kt_view *view, const struct kutap_trace *trace,
			      const struct kt_claim *claim)
{
	const char *cgroup = kutap_trace_cgroup_path(trace, claim->thread->cgroup_id);
	const char *text = "frozen";

	if (claim->culprit && cgroup)
		text = kt_say(view, "%s with its cgroup %s", text, cgroup);
	if (claim->culprit)
		text = kt_say(view, "%s by %s", text, kt_say_thread(view, claim->culprit));
	return claim->flags & KT_SEGMENT_UNFINISHED ? kt_say(view, "%s, and not yet thawed", text)
						    : text;
}

const char *kt_wait_channel(const struct kutap_trace *trace, const struct kt_claim *claim)
{
	const struct kt_listed_thread *listed = kt_listed_thread(&trace->listed, claim->thread);

	return claim->flags & KT_SEGMENT_LISTED && listed && listed->wait_channel
		       ? listed->wait_channel
		       : "";
}

static const char *say_sleep(struct kt_view *view, const struct kutap_trace *trace,
			     const struct kt_entry *entry, bool is_delay)
{
	const struct kt_claim *claim = &entry->claim;
	const char *what = kt_say_cause(claim->cause), *verb = "woken", *waker = claim->name;

	if (claim->flags & KT_SEGMENT_FROZEN)
		return say_frozen(view, trace, claim);
	if (claim->futex) {
		what = kt_say(view, "%s on %s", is_delay ? "blocked" : "waiting",
			      claim->futex & KT_FUTEX_PARTIAL
				      ? "a futex"
				      : kt_say(view, "futex 0x%" PRIx64, claim->futex));
	} else {
		if (claim->cause == KUTAP_CAUSE_LOCK && is_delay)
			what = "blocked on a lock in the kernel";
		else if (claim->cause == KUTAP_CAUSE_UNKNOWN)
			what = is_delay ? "blocked" : "asleep";
		else if (claim->cause == KUTAP_CAUSE_CHILD && is_delay)
			what = "blocked, waiting for a child";
		else if (claim->cause == KUTAP_CAUSE_STOPPED)
			what = "stopped by a signal or a debugger";
		if (mostly_in_call(entry))
			what = kt_say(view, "%s in %s()", what, claim->call_name);
		if (*kt_wait_channel(trace, claim))
			what = kt_say(view, "%s at %s", what, kt_wait_channel(trace, claim));
	}
	if (claim->flags & KT_SEGMENT_UNFINISHED)
		return kt_say(view, "%s, and not yet woken", what);
	if (claim->cause == KUTAP_CAUSE_LOCK && is_delay)
		verb = "released";
	if (claim->culprit)
		waker = kt_say_thread(view, claim->culprit);
	else if (claim->cause == KUTAP_CAUSE_TIMER)
		waker = NULL;
	else if (waker)
		waker = say_interrupt(view, trace, waker);
	return waker ? kt_say(view, "%s, %s by %s", what, verb, waker) : what;
}

const char *kt_say_entry(struct kt_view *view, const struct kutap_trace *trace,
			 const struct kt_entry *entry, bool is_delay)
{
	const struct kt_claim *claim = &entry->claim;

	switch (claim->cause) {
	case KUTAP_CAUSE_RUNNING:
		return claim->name ? kt_say(view, "running inside %s()", claim->name) : "running";
	case KUTAP_CAUSE_CPU_WAIT:
		return say_cpu_wait(view, trace, entry);
	case KUTAP_CAUSE_THROTTLED:
		return say_throttled(view, trace, entry);
	case KUTAP_CAUSE_IRQ:
	case KUTAP_CAUSE_SOFTIRQ:
		return kt_say(view, "%s %s %s%s", is_delay ? "interrupted by" : "running",
			      kutap_cause_name(claim->cause), claim->name,
			      claim->cpu == KT_SEGMENT_NO_CPU
				      ? ""
				      : kt_say(view, " on CPU %u", claim->cpu));
	case KUTAP_CAUSE_FAULT:
		return say_fault(view, claim);
	case KUTAP_CAUSE_RECLAIM:
		return say_reclaim(claim);
	case KUTAP_CAUSE_STEAL:
	case KUTAP_CAUSE_LOST:
		return kt_say_cause(claim->cause);
	default:
		return claim->flags & KT_SEGMENT_ASLEEP ? say_sleep(view, trace, entry, is_delay)
							: "not seen in the trace";
	}
}

static const char *join(struct kt_view *view, const char *first, const char *second)
{
	return kt_say(view, "%s%s%s", first, *first ? "; " : "", second);
}

static const char *say_spending(struct kt_view *view, const struct kt_detail *detail)
{
	const char *text = "";

	if (detail->spent_in_ns && detail->cgroup->quota_ns)
		text = kt_say(view, "the quota was gone %s into the period",
			      kt_say_duration(view, detail->spent_in_ns));
	if (detail->top_user && detail->top_user_threads > 1)
		text = join(view, text,
			    kt_say(view, "%u threads named %s used %u%% of it",
				   detail->top_user_threads, detail->top_user,
				   detail->top_user_percent));
	else if (detail->top_user)
		text = join(view, text,
			    kt_say(view, "%s used %u%% of it", detail->top_user,
				   detail->top_user_percent));
	if (detail->idle_cpus)
		text = join(view, text,
			    kt_say(view, "%u CPU%s stood idle meanwhile", detail->idle_cpus,
				   detail->idle_cpus == 1 ? "" : "s"));
	return text;
}

const char *kt_say_detail(struct kt_view *view, const struct kt_entry *entry)
{
	const struct kt_detail *detail = entry->detail;
	const char *chain = "";

	if (!detail)
		return "";
	if (entry->claim.cause == KUTAP_CAUSE_THROTTLED)
		return say_spending(view, detail);
	if (detail->waker_count < 2)
		return "";
	for (size_t i = 0; i < MIN(detail->waker_count, KT_MAX_WAKERS); i++) {
		bool skips = i == KT_MAX_WAKERS - 1 && detail->waker_count > KT_MAX_WAKERS;

		chain = kt_say(view, "%s%s%s%s", chain, i ? " <- " : "", skips ? "... <- " : "",
			       kt_say_thread(view, detail->wakers[i]));
	}
	return kt_say(view, "after %u hand-offs: %s", detail->waker_count, chain);
}

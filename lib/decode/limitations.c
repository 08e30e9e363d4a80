// SPDX-License-Identifier: MIT
/* What a trace cannot tell, by the hooks that it lacks, and what would help. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "decode/trace.h"

/* Why a trace lacks a hook. */
enum absence {
	OLDER_RECORDER,
	OLDER_MODULE,
	LEFT_OUT,
	UNFIT_KERNEL,
	THROUGH_TRACEFS,
	THROUGH_KUTRACE,
	NOT_ABSENT,
};

static const struct {
	const char *cause;
	const char *remedy;
} absences[] = {
	[OLDER_RECORDER] = { "an older kutap recorded it", "a new recording would" },
	[OLDER_MODULE] = { "the loaded module was older than the recorder",
			   "a recording would after upgrading kutap-dkms and reloading the module" },
	[LEFT_OUT] = { "it was recorded without", "a recording with the default hooks would" },
	[UNFIT_KERNEL] = { "the kernel could not support",
			   "'kutap doctor' on that host says more" },
	[THROUGH_TRACEFS] = { "tracefs could not give", "a recording with the module would" },
	[THROUGH_KUTRACE] = { "KUtrace recorded it", "a recording by kutap would" },
};

/* Each completes "the trace cannot tell". */
static const struct {
	char hook[16];
	char knowledge[80];
} hooks[] = {
	{ "socket", "when requests arrived and were answered" },
	{ "file", "which file, pipe or socket a call waited for" },
	{ "block", "whose I/O was ahead on a disk" },
	{ "dirty", "who was throttled for dirtying pages" },
	{ "memory_high", "who slept for memory.high" },
	{ "kernel_lock", "which kernel lock a thread slept on" },
	{ "signal", "who stopped a process" },
	{ "stack", "the call stacks of threads that ran or waited" },
};

void kt_trace_set_hooks(struct kutap_trace *trace, const char *list)
{
	trace->info.hooks = list;
	trace->is_undivided = kt_is_undivided(&trace->info);
	trace->lacks_softirqs = kt_lacks_hook(&trace->info, "softirq");
}

static enum absence absence_of(const struct kutap_trace *trace, const char *hook)
{
	const char *known = kt_names_get(&trace->names, KT_NAME_FACT, 0, KT_FACT_KNOWN_HOOKS);
	const struct kutap_info *info = &trace->info;

	if (info->source == KUTAP_SOURCE_KUTRACE)
		return THROUGH_KUTRACE;
	if (!kt_lacks_hook(info, hook))
		return NOT_ABSENT;
	if (!kt_hook_is_listed(info->missing_hooks, hook))
		return known && kt_hook_is_listed(known, hook) ? LEFT_OUT : OLDER_RECORDER;
	if (info->source == KUTAP_SOURCE_TRACEFS)
		return THROUGH_TRACEFS;
	return known && !kt_hook_is_listed(known, hook) ? OLDER_MODULE : UNFIT_KERNEL;
}

/* One sentence for all the hooks that are absent for this reason, if there are any. */
static int add_absence(struct kutap_trace *trace, enum absence absence, struct kutap_error *error)
{
	bool names_hooks = absence >= LEFT_OUT && absence <= THROUGH_TRACEFS;
	char knowledge[sizeof(hooks)], names[sizeof(hooks)], text[sizeof(hooks) + 256];
	char *knowledge_end = knowledge, *names_end = names;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		if (absence_of(trace, hooks[i].hook) != absence)
			continue;
		knowledge_end =
			stpcpy(stpcpy(knowledge_end, count ? ", nor " : ""), hooks[i].knowledge);
		names_end = stpcpy(stpcpy(names_end, count++ ? "," : ""), hooks[i].hook);
	}
	if (!count)
		return 0;
	snprintf(text, sizeof(text), "the trace cannot tell %s, because %s%s%s; %s", knowledge,
		 absences[absence].cause,
		 !names_hooks ? ""
		 : count > 1  ? " the hooks "
			      : " the hook ",
		 names_hooks ? names : "", absences[absence].remedy);
	return kt_strings_add_raw(&trace->names.strings, text, sizeof(text),
				  &trace->limitations[trace->limitation_count++], error);
}

/* What is undivided because its hooks were left out, as by --light; or NULL. */
static const char *light_limitation(const struct kutap_trace *trace)
{
	bool lacks_calls = absence_of(trace, "syscall") == LEFT_OUT;
	bool is_light =
		absence_of(trace, "fault") == LEFT_OUT && absence_of(trace, "softirq") == LEFT_OUT;

	if (is_light && lacks_calls)
		return "the trace cannot divide a running thread's time into user code, system calls, "
		       "page faults and softirqs, and counts softirqs on an idle CPU as idle; record "
		       "without --light to see those";
	if (is_light)
		return "the trace counts page faults and softirqs as the user code, system call or idle "
		       "time that they interrupted; record without --light to see those";
	if (lacks_calls)
		return "the trace cannot tell a running thread's user code from its system calls, because "
		       "it was recorded without the hook syscall; a recording with the default hooks would";
	return NULL;
}

int kt_limitations_find(struct kutap_trace *trace, struct kutap_error *error)
{
	const char *light = light_limitation(trace);
	int err = 0;

	_Static_assert(NOT_ABSENT + 2 + KT_MAX_STORED_LIMITATIONS <= KT_MAX_LIMITATIONS, "all fit");
	for (enum absence absence = 0; absence < NOT_ABSENT && !err; absence++)
		err = add_absence(trace, absence, error);
	if (light)
		trace->limitations[trace->limitation_count++] = light;
	if (trace->stacks.info.flags & KUTAP_STACKS_KERNEL_ONLY)
		trace->limitations[trace->limitation_count++] =
			"the trace's call stacks have only the kernel's frames; a recording with "
			"the module would have those of user code too";
	for (uint32_t i = 0; i < KT_MAX_STORED_LIMITATIONS; i++) {
		const char *text = kt_names_get(&trace->names, KT_NAME_FACT, i, KT_FACT_LIMITATION);

		if (text && *text)
			trace->limitations[trace->limitation_count++] = text;
	}
	return err;
}

const char *kutap_trace_limitation(const struct kutap_trace *trace, size_t index)
{
	return index < trace->limitation_count ? trace->limitations[index] : NULL;
}

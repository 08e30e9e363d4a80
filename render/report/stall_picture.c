// SPDX-License-Identifier: MIT
/* A stall's picture in a report: a request's waterfall, or else a timeline of victim and culprit. */
#include <errno.h>

#include "picture/request.h"
#include "report/outline.h"

/* With more CPUs than this, a stall's picture has only those that had a part in it. */
#define MAX_CPUS 4

struct cpu_list {
	uint32_t cpus[MAX_CPUS];
	size_t cpu_count;
};

static void add_cpu(struct cpu_list *involved, const struct kutap_part *part)
{
	for (size_t i = 0; i < involved->cpu_count; i++)
		if (involved->cpus[i] == part->cpu)
			return;
	if (part->cpu != KUTAP_NO_CPU && involved->cpu_count < MAX_CPUS)
		involved->cpus[involved->cpu_count++] = part->cpu;
}

static struct cpu_list cpus_involved(const struct kutap_stall *stall)
{
	struct cpu_list involved = { 0 };

	if (stall->root_cause)
		add_cpu(&involved, stall->root_cause);
	for (size_t i = 0; i < stall->part_count; i++) {
		add_cpu(&involved, stall->parts[i]);
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			add_cpu(&involved, stall->parts[i]->roots[j]);
	}
	return involved;
}

/* Labels the victim's and the culprits' rows. */
static void label_roles(struct kutap_picture *picture, const struct kutap_stall *stall)
{
	const struct kutap_part *cause = stall->root_cause;
	struct kr_role *role = picture->roles;

	*role++ = (struct kr_role){ stall->thread->index,
				    stall->delay_ns ? "Held up" : "The thread in question" };
	if (!cause || !(cause->flags & KUTAP_PART_DELAY || cause->thread != stall->thread))
		return;
	if (cause->thread->index != stall->thread->index)
		*role++ = (struct kr_role){ cause->thread->index, "What it waited for" };
	if (cause->culprit && cause->culprit->index)
		*role = (struct kr_role){ cause->culprit->index,
					  cause->cause == KUTAP_CAUSE_CPU_WAIT ? "Had the CPU"
									       : "Ended the wait" };
}

static const char *name_shade(const struct kutap_stall *stall)
{
	if (stall->shade_to_ns - stall->shade_from_ns < stall->dur_ns)
		return "Its worst stretch";
	return stall->kind == KUTAP_STALL_INTERVAL ? stall->label : "The stall";
}

static int build_timeline(struct kutap_report *report, const struct kutap_stall *stall,
			  struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_selection selection = { sizeof(selection), stall->view_from_ns,
					     stall->view_to_ns };
	struct kutap_picture_options options = {
		.selection = &selection,
		.row_tids = stall->focus_tids,
		.row_tid_count = stall->focus_count,
		.title = stall->title,
		.shade_label = name_shade(stall),
		.shade_from_ns = stall->shade_from_ns,
		.shade_to_ns = stall->shade_to_ns,
		.hide_layers = KUTAP_BIT(KUTAP_LAYER_COUNTERS) | KUTAP_BIT(KUTAP_LAYER_FREQUENCY) |
			       KUTAP_BIT(KUTAP_LAYER_SAMPLES) | KUTAP_BIT(KUTAP_LAYER_PACKETS) |
			       KUTAP_BIT(KUTAP_LAYER_QUEUES) | KUTAP_BIT(KUTAP_LAYER_RPCS),
	};
	struct cpu_list involved = cpus_involved(stall);
	int result;

	if (kutap_trace_info(report->trace)->cpu_count > MAX_CPUS) {
		selection.cpus = involved.cpus;
		selection.cpu_count = involved.cpu_count;
		if (!involved.cpu_count)
			options.hide_layers |= KUTAP_BIT(KUTAP_LAYER_CPUS);
	}
	result = kr_begin_report_picture(report, options, picture, error);
	if (result)
		return result;
	label_roles(*picture, stall);
	kr_append((*picture)->summary, "%s", stall->verdict);
	return kr_add_lock_waits((*picture)->panels, stall) ?: kr_picture_build(*picture, error);
}

static int build_waterfall(struct kutap_report *report, struct kutap_explanation *explanation,
			   size_t index, struct kutap_picture **picture, struct kutap_error *error)
{
	return kr_begin_report_picture(report, (struct kutap_picture_options){ 0 }, picture, error)
		       ?: kr_picture_build_request(*picture, explanation, index, false, error);
}

int kr_add_stall_picture(struct kutap_report *report, struct kutap_explanation *explanation,
			 size_t index, const struct kutap_stall *stall,
			 const struct kutap_picture **added, struct kutap_error *error)
{
	struct kutap_picture *picture = NULL;
	char file_name[32];
	int result;

	*added = NULL;
	if (stall->dur_ns <= 0)
		return 0;
	result = stall->request ? build_waterfall(report, explanation, index, &picture, error)
				: build_timeline(report, stall, &picture, error);
	if (result) {
		kutap_picture_close(picture);
		/* A trigger may have fired before the snapshot begins. Then there is only text. */
		return result == -ERANGE || result == -ENOENT ? 0 : result;
	}
	snprintf(file_name, sizeof(file_name), "stall-%zu.png", index + 1);
	result = kr_add_picture(report, picture, file_name, error);
	*added = result ? NULL : picture;
	return result;
}

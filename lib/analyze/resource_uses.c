// SPDX-License-Identifier: MIT
/* Gives a program the resources of sleeps and system calls. */
#include <kutap/resource_uses.h>

#include "analyze/common.h"
#include "base/abi.h"
#include "base/error.h"
#include "model/pass.h"

/* The steps that a thread takes itself, inside a system call. */
#define OWN_STEPS                                                       \
	(KUTAP_BIT(KUTAP_STEP_CONNECT) | KUTAP_BIT(KUTAP_STEP_ACCEPT) | \
	 KUTAP_BIT(KUTAP_STEP_READ) | KUTAP_BIT(KUTAP_STEP_WRITE))

struct visit {
	struct kutap_trace *trace;
	struct kt_selection selection;
	struct kt_resources *resources;
	kutap_resource_use_fn *on_use;
	void *context;
};

static int give(struct visit *visit, const struct kutap_resource_use *use)
{
	if (kt_resources_out_of_memory(visit->resources))
		return -ENOMEM;
	if (!use->resource || !kt_selection_has_thread(&visit->selection, use->thread))
		return 0;
	return visit->on_use(use, visit->context);
}

static int take_wait(const struct kt_wait *wait, void *context)
{
	return give(context,
		    &(struct kutap_resource_use){ wait->start_ns, wait->end_ns - wait->start_ns,
						  wait->thread, wait->resource, wait->blocker });
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct kutap_resource_use use = { .start_ns = event->time_ns, .thread = event->thread };
	struct visit *visit = context;

	if (event->type == KUTAP_EVENT_SOCKET &&
	    (event->code > KUTAP_STEP_WRITE || !(KUTAP_BIT(event->code) & OWN_STEPS)))
		return 0;
	use.resource = kt_resources_of_event(visit->resources, visit->trace, event);
	return give(visit, &use);
}

int kutap_resource_uses_visit(struct kutap_trace *trace,
			      const struct kutap_resource_use_options *theirs,
			      kutap_resource_use_fn *on_use, void *context,
			      struct kutap_error *error)
{
	struct kutap_resource_use_options options;
	struct visit visit = { .trace = trace, .on_use = on_use, .context = context };
	struct kt_pass pass = {
		.event_types = KUTAP_BIT(KUTAP_EVENT_SOCKET) | KUTAP_BIT(KUTAP_EVENT_RESOURCE),
		.flags = kt_trace_is_small(trace) ? KUTAP_CURSOR_WHOLE_TRACE : 0,
		.on_event = take_event,
		.on_wait = take_wait,
		.context = &visit,
	};
	int result =
		kt_struct_import(&options, sizeof(options), theirs, error)
			?: kt_selection_init(&visit.selection, trace, options.selection, error);

	if (!result) {
		pass.from_ns = visit.selection.from_ns;
		pass.to_ns = visit.selection.to_ns;
		pass.resources = visit.resources = kt_resources_new();
		result = pass.resources ? kt_pass_run(&pass, trace, error) : kt_no_memory(error);
	}
	kt_pass_close(&pass);
	kt_resources_free(visit.resources);
	kt_selection_free(&visit.selection);
	return result;
}

/* SPDX-License-Identifier: MIT */
/* Reads the samples of a trace's stacks, without its events. */
#ifndef KT_MODEL_STACKS_H
#define KT_MODEL_STACKS_H

#include "model/selection.h"

/* As kutap_stacks_visit(). */
int kt_stacks_visit(struct kutap_trace *trace, struct kt_selection *selection, uint64_t kinds,
		    kutap_stack_fn *on_stack, void *context, struct kutap_error *error);

#endif

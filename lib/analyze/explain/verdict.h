/* SPDX-License-Identifier: MIT */
#ifndef KT_VERDICT_H
#define KT_VERDICT_H

#include "analyze/explain/explanation.h"

/* Sets the root cause, title, verdict and note of out->stall, whose parts must be complete. */
void kt_verdict_build(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target);

#endif

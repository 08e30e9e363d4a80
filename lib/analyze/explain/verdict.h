/* SPDX-License-Identifier: MIT */
#ifndef KT_VERDICT_H
#define KT_VERDICT_H

#include "analyze/explain/explanation.h"

/* Gives the view's stall, which has its parts, its root cause, title, verdict and note. */
void kt_judge(struct kt_view *view, const struct kutap_explanation *explanation,
	      const struct kt_subject *subject);

#endif

/* SPDX-License-Identifier: MIT */
/* Notices when the wall clock is set, and gives each step as a KT_FACT_CLOCK_STEP. */
#ifndef KT_CLOCK_STEPS_H
#define KT_CLOCK_STEPS_H

#include "record/source.h"

int kt_clock_steps_open(struct kt_name_provider **provider, struct kutap_error *error);

#endif

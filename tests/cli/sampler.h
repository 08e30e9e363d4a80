/* SPDX-License-Identifier: MIT */
/* Gives a made-up trace the stacks that a recorder would have taken. */
#ifndef TESTS_SAMPLER_H
#define TESTS_SAMPLER_H

#include "workload.h"

/* As workload_write(). A stack is a span's name, or a wait's call, and then "main". */
int workload_write_with_stacks(struct workload *workload, int fd, struct kutap_error *error);

#endif

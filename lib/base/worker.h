/* SPDX-License-Identifier: MIT */
#ifndef KT_WORKER_H
#define KT_WORKER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts a thread that takes none of the program's signals. False if it cannot. */
bool kt_worker_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *context);

#endif

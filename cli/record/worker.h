/* SPDX-License-Identifier: MIT */
/* Runs one job in a thread of its own, so that the caller need not wait for a disk. */
#ifndef CLI_RECORD_WORKER_H
#define CLI_RECORD_WORKER_H

#include <pthread.h>
#include <stdbool.h>

struct worker {
	void (*job)(void *context);
	void *context;
	int fd; /* readable once the job is done */
	pthread_t thread;
};

/* Takes a worker with its job and context set. False if no thread can be had. */
bool worker_start(struct worker *worker);
void worker_join(struct worker *worker);

#endif

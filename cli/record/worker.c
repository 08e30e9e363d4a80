// SPDX-License-Identifier: MIT
#include "worker.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void *work(void *context)
{
	const struct worker *worker = context;

	worker->job(worker->context);
	eventfd_write(worker->fd, 1);
	return NULL;
}

bool worker_start(struct worker *worker)
{
	worker->fd = eventfd(0, EFD_CLOEXEC);
	if (worker->fd < 0)
		return false;
	if (!pthread_create(&worker->thread, NULL, work, worker))
		return true;
	close(worker->fd);
	return false;
}

void worker_join(struct worker *worker)
{
	pthread_join(worker->thread, NULL);
	close(worker->fd);
}

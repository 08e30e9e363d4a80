// SPDX-License-Identifier: MIT
#include "base/worker.h"

#include <signal.h>

#include "base/util.h"

bool kt_worker_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *context)
{
	/* These come from the thread's own faults. Blocked, they would bypass a crash handler. */
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS };
	pthread_attr_t attributes;
	sigset_t blocked, before;
	int err;

	if (pthread_attr_init(&attributes))
		return false;
	pthread_attr_setstacksize(&attributes, stack_bytes);
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	err = pthread_create(thread, &attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return !err;
}

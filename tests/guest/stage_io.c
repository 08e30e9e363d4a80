// SPDX-License-Identifier: MIT
/*
 * Waits in the ways that asynchronous and direct I/O do. Each wait is an interval named "wait".
 *
 *	stage_io poll		polls an AIO context that has no requests, until it is killed
 *	stage_io submit FILE N	N times submits a read, and waits for it
 *	stage_io reap FILE N	likewise, but another thread submits
 *	stage_io read FILE N	N direct reads
 *	stage_io sleep N	N sleeps of 20 ms
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <kutap/mark.h>

#define BLOCK_BYTES 4096

static char block[BLOCK_BYTES] __attribute__((aligned(BLOCK_BYTES)));
static aio_context_t context;
static int fd;

static void *submit(void *unused)
{
	struct iocb request = {
		.aio_lio_opcode = IOCB_CMD_PREAD,
		.aio_fildes = fd,
		.aio_buf = (uintptr_t)block,
		.aio_nbytes = sizeof(block),
	};

	if (syscall(SYS_io_submit, context, 1, (struct iocb *[]){ &request }) != 1)
		err(1, "io_submit");
	return NULL;
}

static void collect(void)
{
	struct timespec timeout = { .tv_nsec = 200000000 };
	struct io_event event;

	if (syscall(SYS_io_getevents, context, 1, 1, &event, &timeout) < 0)
		err(1, "io_getevents");
}

static void wait_once(const char *way)
{
	pthread_t submitter;

	if (!strcmp(way, "submit")) {
		submit(NULL);
		collect();
	} else if (!strcmp(way, "reap")) {
		if (pthread_create(&submitter, NULL, submit, NULL))
			errx(1, "cannot start a thread");
		collect();
		pthread_join(submitter, NULL);
	} else if (!strcmp(way, "read")) {
		if (pread(fd, block, sizeof(block), 0) != sizeof(block))
			err(1, "read");
	} else if (!strcmp(way, "sleep")) {
		usleep(20000);
	} else {
		collect();
	}
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[argc - 1]) : INT32_MAX;

	if (argc < 2)
		errx(2, "wrong arguments; see the head of stage_io.c");
	if (argc > 3 && (fd = open(argv[2], O_RDONLY | O_DIRECT)) < 0)
		err(1, "%s", argv[2]);
	if (syscall(SYS_io_setup, 1, &context))
		err(1, "io_setup");
	prctl(PR_SET_NAME, argv[1]);
	for (long id = 1; id <= count; id++) {
		kutap_mark_begin("wait", id);
		wait_once(argv[1]);
		kutap_mark_end("wait", id);
	}
	return 0;
}

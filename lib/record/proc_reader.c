// SPDX-License-Identifier: MIT
/*
 * Reads threads' files in /proc without hanging. A thread that is stuck in an exec holds a lock that
 * its stat, wchan, syscall and maps files wait for, and only SIGKILL ends such a wait. So a helper process
 * does the reading, and is killed if it blocks.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "record/helper_process.h"
#include "record/procfs.h"
#include "record/system.h"

#define STACK_BYTES 16384
#define TIMEOUT_NS (10 * NS_PER_MS)
/* How many timeouts a killed helper may stay blocked for. */
#define TIMEOUTS_TO_DIE 10
#define REMEMBERED_HANGS 64
#define LONG_TEXT_BYTES (8 << 20)

struct kt_proc_reader {
	pid_t helper; /* the kernel clears it when the helper ends */
	bool is_abandoned; /* a helper would not die, and may still write here */
	size_t next; /* the read that the helper is at */
	size_t count;
	int fds[KT_PROC_BATCH];
	long lengths[KT_PROC_BATCH];
	uint32_t hung_tids[REMEMBERED_HANGS];
	size_t hang_count;
	char long_path[64];
	char *long_text;
	char texts[KT_PROC_BATCH][KT_PROC_TEXT_BYTES];
	_Alignas(16) char stack[STACK_BYTES];
};

struct kt_proc_reader *kt_proc_reader_open(void)
{
	return calloc(1, sizeof(struct kt_proc_reader));
}

void kt_proc_reader_close(struct kt_proc_reader *reader)
{
	if (!reader || reader->is_abandoned)
		return;
	if (reader->long_text)
		munmap(reader->long_text, LONG_TEXT_BYTES);
	free(reader);
}

static KT_UNINSTRUMENTED int read_files(void *argument)
{
	struct kt_proc_reader *reader = argument;

	for (size_t i = reader->next; i < reader->count; i++) {
		__atomic_store_n(&reader->next, i, __ATOMIC_RELAXED);
		if (reader->fds[i] >= 0)
			reader->lengths[i] =
				kt_raw_syscall(SYS_read, reader->fds[i], (long)reader->texts[i],
					       KT_PROC_TEXT_BYTES - 1);
	}
	__atomic_store_n(&reader->next, reader->count, __ATOMIC_RELAXED);
	return 0;
}

/* Even opening the maps file waits. `next` counts bytes, so that it moves as the helper does. */
static KT_UNINSTRUMENTED int read_long_file(void *argument)
{
	struct kt_proc_reader *reader = argument;
	long bytes;

	reader->fds[0] =
		kt_raw_syscall(SYS_openat, AT_FDCWD, (long)reader->long_path, O_RDONLY | O_CLOEXEC);
	while ((bytes = kt_raw_syscall(SYS_read, reader->fds[0],
				       (long)(reader->long_text + reader->next),
				       LONG_TEXT_BYTES - 1 - reader->next)) > 0)
		__atomic_store_n(&reader->next, reader->next + bytes, __ATOMIC_RELAXED);
	reader->lengths[0] = bytes ?: (long)reader->next;
	return 0;
}

/* Returns false if the helper stays blocked in one read. A runnable helper is waited for. */
static bool await_helper(struct kt_proc_reader *reader, pid_t helper, int timeouts)
{
	static const struct timespec timeout = { .tv_nsec = TIMEOUT_NS };
	size_t blocked_at = SIZE_MAX;
	int blocked_for = 0;

	while (__atomic_load_n(&reader->helper, __ATOMIC_ACQUIRE)) {
		struct kt_proc_status status;
		size_t at;

		if (!syscall(SYS_futex, &reader->helper, FUTEX_WAIT, helper, &timeout) ||
		    errno != ETIMEDOUT)
			continue;
		at = __atomic_load_n(&reader->next, __ATOMIC_RELAXED);
		if (at != blocked_at || (kt_proc_status(helper, &status) && status.state == 'R'))
			blocked_for = 0;
		else if (++blocked_for == timeouts)
			return false;
		blocked_at = at;
	}
	return true;
}

/* Returns false if no helper could be started. */
static bool run_helper(struct kt_proc_reader *reader, int (*read)(void *))
{
	const int flags = CLONE_FILES | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
	pid_t helper =
		kt_helper_clone(read, reader, reader->stack + STACK_BYTES, flags, &reader->helper);

	if (helper < 0)
		return false;
	if (!await_helper(reader, helper, 1)) {
		kill(helper, SIGKILL);
		reader->is_abandoned = !await_helper(reader, helper, TIMEOUTS_TO_DIE);
	}
	if (!reader->is_abandoned)
		TEMP_FAILURE_RETRY(waitpid(helper, NULL, __WCLONE));
	return true;
}

static int open_file(const struct kt_proc_reader *reader, const struct kt_proc_read *read,
		     const char *name)
{
	char path[64];

	for (size_t i = 0; i < MIN(reader->hang_count, REMEMBERED_HANGS); i++)
		if (reader->hung_tids[i] == read->tid)
			return -1;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", read->pid, read->tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

void kt_proc_reader_read(struct kt_proc_reader *reader, const char *name,
			 struct kt_proc_read *reads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		reads[i].text = NULL;
	if (reader->is_abandoned)
		return;
	for (size_t i = 0; i < count; i++) {
		reader->fds[i] = open_file(reader, &reads[i], name);
		reader->lengths[i] = 0;
	}
	reader->count = count;
	for (reader->next = 0; reader->next < count && !reader->is_abandoned; reader->next++) {
		if (!run_helper(reader, read_files) || reader->next == count)
			break;
		reader->hung_tids[reader->hang_count++ % REMEMBERED_HANGS] =
			reads[reader->next].tid;
	}
	for (size_t i = 0; i < count; i++) {
		kt_close_if_open(reader->fds[i]);
		if (reader->lengths[i] > 0) {
			reader->texts[i][reader->lengths[i]] = '\0';
			reads[i].text = reader->texts[i];
		}
	}
}

char *kt_proc_reader_read_long(struct kt_proc_reader *reader, const char *name, uint32_t pid,
			       uint32_t tid)
{
	if (!reader->long_text) {
		char *text = mmap(NULL, LONG_TEXT_BYTES, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (text == MAP_FAILED)
			return NULL;
		madvise(text, LONG_TEXT_BYTES, MADV_NOHUGEPAGE);
		reader->long_text = text;
	}
	if (reader->is_abandoned)
		return NULL;
	snprintf(reader->long_path, sizeof(reader->long_path), "/proc/%u/task/%u/%s", pid, tid,
		 name);
	reader->next = 0;
	reader->fds[0] = -1;
	reader->lengths[0] = LONG_MIN;
	if (!run_helper(reader, read_long_file))
		return NULL;
	if (reader->lengths[0] == LONG_MIN)
		reader->hung_tids[reader->hang_count++ % REMEMBERED_HANGS] = tid;
	if (reader->is_abandoned)
		return NULL;
	kt_close_if_open(reader->fds[0]);
	if (reader->lengths[0] <= 0)
		return NULL;
	reader->long_text[reader->lengths[0]] = '\0';
	return reader->long_text;
}

bool kt_proc_reader_has_hung(const struct kt_proc_reader *reader)
{
	return reader && reader->hang_count;
}

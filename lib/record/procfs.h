/* SPDX-License-Identifier: MIT */
/* What /proc says of threads. Each call fails for a dead one. */
#ifndef KT_RECORD_PROCFS_H
#define KT_RECORD_PROCFS_H

#include <dirent.h>

#include "base/util.h"
#include "uapi/kutap.h"

#define KT_DEFAULT_PRIORITY 120

struct kt_proc_status {
	char name[KUTAP_COMM_BYTES];
	uint32_t pid;
	uint32_t uid;
	char state;
	bool is_without_code; /* as an exec's new address space is at first */
	bool may_be_in_exec; /* and so hold the lock that most of its other files take */
};

struct kt_proc_stat {
	char name[KUTAP_COMM_BYTES];
	char state;
	bool is_kernel;
	int32_t priority;
	uint32_t cpu;
	int64_t start_boot_ns;
};

/* On CLOCK_MONOTONIC. Never 0, which would mean that it is not known. */
static inline uint64_t kt_proc_start_ns(const struct kt_proc_stat *stat,
					int64_t boot_minus_monotonic_ns)
{
	return MAX(stat->start_boot_ns - boot_minus_monotonic_ns, 1);
}

/* False in a container, where /proc numbers threads differently from tracefs. */
bool kt_proc_in_init_pidns(void);

/* None of these waits for a thread that hangs. */
bool kt_proc_status(uint32_t tid, struct kt_proc_status *status);
bool kt_proc_stat(uint32_t tid, const struct kt_proc_status *status, struct kt_proc_stat *stat);
bool kt_proc_parse_stat(const char *text, struct kt_proc_stat *stat);
/* A partial result, for when the stat file cannot be read. */
void kt_proc_stat_from_status(const struct kt_proc_status *status, struct kt_proc_stat *stat);
bool kt_proc_cgroup(uint32_t tid, char *text, size_t capacity); /* a line for each hierarchy */
bool kt_proc_has_memory(uint32_t tid); /* unlike a kernel thread or a zombie */
bool kt_proc_is_32_bit(uint32_t tid);

/* A process's first thread comes before its others. A nonzero result ends the walk. */
typedef int kt_proc_fn(uint32_t pid, uint32_t tid, void *context);
int kt_proc_walk(kt_proc_fn *on_thread, void *context);
/* The next pid or tid in a directory of /proc, which may be NULL. 0 at the end. */
uint32_t kt_proc_next_id(DIR *directory);

/* proc_reader.c: reads files that may block for as long as their thread hangs. */

#define KT_PROC_BATCH 64
#define KT_PROC_TEXT_BYTES 1024

struct kt_proc_reader;

struct kt_proc_read {
	uint32_t pid;
	uint32_t tid;
	const char *text; /* out: NULL if unreadable; valid until the reader's next call */
};

/* NULL for want of memory. */
struct kt_proc_reader *kt_proc_reader_open(void);
void kt_proc_reader_close(struct kt_proc_reader *reader);

/* Reads the file of that name of up to KT_PROC_BATCH threads. */
void kt_proc_reader_read(struct kt_proc_reader *reader, const char *name,
			 struct kt_proc_read *reads, size_t count);
/* Reads one that may be long, or NULL. The text is the caller's until the reader's next call. */
char *kt_proc_reader_read_long(struct kt_proc_reader *reader, const char *name, uint32_t pid,
			       uint32_t tid);
/* Whether a read has had to be given up. Takes NULL. */
bool kt_proc_reader_has_hung(const struct kt_proc_reader *reader);

#endif

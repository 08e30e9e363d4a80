/* SPDX-License-Identifier: MIT */
/*
 * Reads threads' files in /proc without hanging. A thread that is stuck in an exec holds a lock that
 * its stat, wchan and syscall files wait for, and only SIGKILL ends such a wait. So a helper process
 * does the reading, and is killed if it blocks.
 */
#ifndef KT_PROC_READER_H
#define KT_PROC_READER_H

#include <stddef.h>
#include <stdint.h>

#define KT_PROC_BATCH 64
#define KT_PROC_TEXT_BYTES 1024

struct kt_proc_reader;

struct kt_proc_read {
	uint32_t pid;
	uint32_t tid;
	const char
		*text; /* out: NULL if it could not be read; valid until the reader's next call */
};

/* NULL for want of memory. */
struct kt_proc_reader *kt_proc_reader_open(void);
void kt_proc_reader_close(struct kt_proc_reader *reader);

/* Reads the file of that name of up to KT_PROC_BATCH threads. */
void kt_proc_reader_read(struct kt_proc_reader *reader, const char *name,
			 struct kt_proc_read *reads, size_t count);

#endif

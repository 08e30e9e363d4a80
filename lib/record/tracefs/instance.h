/* SPDX-License-Identifier: MIT */
/*
 * A tracefs instance of our own, with its kprobes. It is removed when closed. If the process is
 * killed the kernel stops it and frees its buffers, the cleanup helper removes it and, should that
 * be killed too, the next sweep does.
 */
#ifndef KT_TRACEFS_INSTANCE_H
#define KT_TRACEFS_INSTANCE_H

#include "record/tracefs/catalog.h"
#include "record/tracefs/control_files.h"

#define KT_INSTANCE_NAME_BYTES 48
#define KT_MAX_PROBES 48
#define KT_PROBE_BYTES 1024

struct kt_cleanup_helper;

/* What to remove, formatted beforehand because the cleanup helper cannot call snprintf(). */
struct kt_cleanup {
	char directory[128];
	char probe_file[64];
	char probe_removals[KT_MAX_PROBES][2 * KT_INSTANCE_NAME_BYTES];
};

struct kt_instance {
	const char *mount;
	const char *files; /* its directory; NULL until that exists */
	char name[KT_INSTANCE_NAME_BYTES]; /* also the system of its kprobes */
	int hold_fd; /* while this is open, the kernel lets nobody remove it */
	int switch_fd;
	size_t probe_count;
	struct kt_cleanup cleanup;
	struct kt_cleanup_helper *helper;
};

/* Close it also after a failure, and only after any other descriptors into it. */
int kt_instance_open(struct kt_instance *instance, const char *clock, uint64_t buffer_bytes,
		     struct kutap_error *error);
void kt_instance_close(struct kt_instance *instance);

/* Removes what killed recorders have left. */
int kt_instances_sweep(struct kutap_error *error);

/* The kind is "p", or "r" and a number. The new tracepoint is INSTANCE:EVENT. */
bool kt_instance_add_probe(struct kt_instance *instance, const char *kind, const char *event,
			   const char *definition);

/* A refusal gives the kernel's explanation. */
int kt_instance_filter(struct kt_instance *instance, const char *tracepoint, const char *filter,
		       struct kutap_error *error);
/* On failure errno is set. */
bool kt_instance_enable(struct kt_instance *instance, const char *tracepoint);
/* Adds a trigger, or with "!" before it removes it. */
bool kt_instance_trigger(struct kt_instance *instance, const char *tracepoint, const char *trigger);
int kt_instance_switch(struct kt_instance *instance, bool on, struct kutap_error *error);

/* cleanup_helper.c */

/* Returns 0 once all is gone, or a negative errno. It makes only bare system calls. */
int kt_cleanup_run(const struct kt_cleanup *cleanup);
/* `cleanup` may still grow, and must outlive the helper. NULL on failure. */
struct kt_cleanup_helper *kt_cleanup_helper_start(const struct kt_cleanup *cleanup);
void kt_cleanup_helper_stop(struct kt_cleanup_helper *helper);

#endif

/* SPDX-License-Identifier: MIT */
/* Where tracefs is, and which tracepoints it offers. Nothing here changes it. */
#ifndef KT_TRACEFS_CATALOG_H
#define KT_TRACEFS_CATALOG_H

#include <stdbool.h>

#include <kutap/base.h>

/* Begins the names of our instances, and of the systems that hold our kprobes. */
#define KT_TRACEFS_PREFIX "kutap_"

/* Finds a tracefs mount that we may use. The error says how to get one. */
int kt_tracefs_find(const char **mount, struct kutap_error *error);

/* The format file of "system:event", to be freed, or NULL. */
char *kt_tracefs_format(const char *directory, const char *tracepoint);
/* The path of one of a tracepoint's files, from the instance's directory. Returns `path`. */
char *kt_tracefs_event_path(const char *tracepoint, const char *file, char *path, size_t capacity);

struct kt_catalog {
	const char *top; /* the mount */
	char *text;
	const char **names; /* each "system:event", in order */
	size_t count;
	size_t capacity;
};

/* Close it also after a failure. */
int kt_catalog_open(struct kt_catalog *catalog, struct kutap_error *error);
void kt_catalog_close(struct kt_catalog *catalog);

/* A pattern without a colon may match either the system or the event. */
bool kt_tracepoint_matches(const char *pattern, const char *tracepoint);
/* Fails, with the nearest names, if the pattern matches none. */
int kt_catalog_expect(const struct kt_catalog *catalog, const char *pattern,
		      struct kutap_error *error);

#endif

/* SPDX-License-Identifier: MIT */
/* Everything that a trace names, by kind, scope and id (format/file.h). */
#ifndef KT_NAMES_H
#define KT_NAMES_H

#include "base/text.h"
#include "format/file.h"

struct kt_name {
	uint32_t kind;
	uint32_t scope;
	uint64_t id;
	const char *text;
};

#define KT_SOFTIRQS 32
#define KT_PAGE_FAULT (KUTAP_ENTRY_FAULT & 0xff)

#define kt_too_many_names(error) \
	kt_fail(error, -E2BIG, "the trace has more than %d names, the limit", KT_MAX_NAMES)

struct kt_names {
	struct kt_strings strings;
	struct kt_table table; /* of struct kt_name */
	bool cgroups_changed; /* since kt_cgroup_names_update() */

	/* For the decoder, from kt_names_resolve(). None is NULL. */
	const char *slots[1024];
	const char *traps[256];
	const char *vectors[256];
	const char *softirqs[KT_SOFTIRQS];
	const char *empty;
	const char *unnamed_irq;
	const char *unnamed_softirq;
	const char *hrtimer;
	const char *idle;
	const char *sched;
	const char *lost;
	const char *unrecorded;
	const char *wait_reasons[16];
};

/* The text is made plain, except that of kinds which are parsed and never shown. */
int kt_names_set(struct kt_names *names, uint32_t kind, uint32_t scope, uint64_t id,
		 const void *text, size_t bytes, struct kutap_error *error);
const char *kt_names_get(const struct kt_names *names, uint32_t kind, uint32_t scope, uint64_t id);

/* Reads a fact that begins with `count` decimal numbers. */
bool kt_fact_numbers(const char *text, int64_t *numbers, size_t count);

/* Takes the payload of a NAMES chunk. -EBADMSG if it is malformed. */
int kt_names_parse(struct kt_names *names, const void *payload, size_t bytes,
		   struct kutap_error *error);
int kt_names_resolve(struct kt_names *names, struct kutap_error *error);
void kt_names_free(struct kt_names *names);

#endif

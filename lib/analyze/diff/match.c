// SPDX-License-Identifier: MIT
/*
 * Pairs the services of two traces. Each round asks for less to be alike, and pairs only those of
 * which each trace has just one left, so that nothing is paired by guess.
 */
#include "analyze/diff/diff.h"

/* Where Linux begins to choose ports for programs that leave it the choice. */
#define FIRST_EPHEMERAL_PORT 32768

enum round {
	SAME_NAME_AND_WORKLOAD,
	SAME_NAME, /* a container may get a new name with each run */
	SAME_PROGRAM_AND_CHOSEN_ADDRESS,
	ONLY_SERVICE_OF_PROGRAM,
	SAME_PORT, /* a program's name may have its version, and a remote service may move */
	PORT_WITHOUT_PROGRAM, /* a service that never read is named by its address */
	ROUNDS
};

struct candidate {
	struct kt_series *series;
	uint64_t key;
	int side;
};

/* Its length at the start of the name, or 0 if the service is named by its address. */
static size_t program_bytes(const struct kt_series *series)
{
	const char *end = series->port ? strrchr(series->public.name, ' ')
				       : strstr(series->public.name, " unix:");

	return end ? (size_t)(end - series->public.name) : 0;
}

static bool is_only_one_of_program(const struct kt_diff_side *side, const struct kt_series *series)
{
	size_t bytes = program_bytes(series);

	for (size_t i = 0; i < side->series_count; i++) {
		const struct kt_series *other = side->series[i];

		if (other != series && other->kind == series->kind &&
		    !strncmp(other->public.name, series->public.name, bytes + 1) &&
		    !strcmp(other->workload, series->workload))
			return false;
	}
	return true;
}

/* False if it has no part in this round. */
static bool find_key(const struct kt_diff_side *side, const struct kt_series *series,
		     enum round round, uint64_t *key)
{
	const char *name = series->public.name;
	/* A pod's name has lost its generated suffix, so pods of different names never match. */
	const char *workload =
		series->in_pod || round == SAME_NAME_AND_WORKLOAD ? series->workload : "";
	size_t bytes = program_bytes(series);

	*key = round == SAME_NAME_AND_WORKLOAD
		       ? kt_hash(workload, strlen(workload), series->kind)
		       : kt_hash_without_numbers(workload, strlen(workload), series->kind);
	if (round <= SAME_NAME) {
		*key = kt_hash(name, strlen(name), *key);
		return true;
	}
	if (series->kind == KUTAP_BREAKDOWN_INTERVAL)
		return false;
	*key = kt_hash_without_numbers(name, bytes, *key);
	switch (round) {
	case SAME_PROGRAM_AND_CHOSEN_ADDRESS:
		if (!series->port)
			*key = kt_hash_without_numbers(basename(name), strlen(basename(name)),
						       *key);
		return bytes && (!series->port || series->port >= FIRST_EPHEMERAL_PORT);
	case ONLY_SERVICE_OF_PROGRAM:
		return bytes && is_only_one_of_program(side, series);
	case SAME_PORT:
		*key = kt_hash_without_numbers(series->caller, strlen(series->caller),
					       kt_mix(*key, series->port));
		return series->port;
	default:
		*key = series->port;
		return series->port && series->kind == KUTAP_BREAKDOWN_REQUEST;
	}
}

static void add_service(struct kutap_diff *diff, struct kt_series *before, struct kt_series *after)
{
	struct kt_diff_service *service = NULL;

	if (kt_reserve(diff->services, diff->service_capacity, diff->service_count + 1))
		service = calloc(1, sizeof(*service));
	if (!service) {
		diff->out_of_memory = true;
		return;
	}
	diff->services[diff->service_count++] = service;
	service->sides[KUTAP_DIFF_BEFORE] = before;
	service->sides[KUTAP_DIFF_AFTER] = after;
	before->is_matched = after->is_matched = true;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return KT_ASCENDING(a->key, b->key) ?: KT_ASCENDING(a->side, b->side);
}

static void match_round(struct kutap_diff *diff, enum round round, struct candidate *all)
{
	size_t count = 0;

	for (int which = 0; which < 2; which++) {
		const struct kt_diff_side *side = &diff->sides[which];

		for (size_t i = 0; i < side->series_count; i++) {
			all[count] = (struct candidate){ side->series[i], .side = which };
			count += !side->series[i]->is_matched &&
				 find_key(side, side->series[i], round, &all[count].key);
		}
	}
	kt_sort(all, count, compare_candidates);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && all[end].key == all[first].key; end++)
			;
		if (end - first == 2 && all[first].side != all[first + 1].side &&
		    (round != PORT_WITHOUT_PROGRAM || !program_bytes(all[first].series) ||
		     !program_bytes(all[first + 1].series)))
			add_service(diff, all[first].series, all[first + 1].series);
	}
}

void kt_diff_match(struct kutap_diff *diff)
{
	const struct kt_diff_side *before = &diff->sides[0], *after = &diff->sides[1];
	struct candidate *all =
		calloc(before->series_count + after->series_count + 1, sizeof(*all));

	if (!all) {
		diff->out_of_memory = true;
		return;
	}
	for (int round = 0; round < ROUNDS; round++)
		match_round(diff, round, all);
	free(all);
	for (size_t i = 0; i < before->series_count; i++)
		if (!before->series[i]->is_matched)
			add_service(diff, before->series[i], &diff->absent);
	for (size_t i = 0; i < after->series_count; i++)
		if (!after->series[i]->is_matched)
			add_service(diff, &diff->absent, after->series[i]);
}

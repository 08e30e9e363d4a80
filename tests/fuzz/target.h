/* SPDX-License-Identifier: MIT */
/*
 * A target hands any bytes to one of our parsers, and aborts if the outcome breaks a promise of the
 * public headers. None opens a recorder, since that would trace the machine that runs the tests.
 */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <kutap/base.h>

struct input {
	uint8_t *data;
	size_t bytes;
};

#define MAX_SEEDS 32
#define MAX_INPUT_BYTES 32768

struct seeds {
	struct input all[MAX_SEEDS];
	size_t count;
};

struct target {
	const char *name;
	void (*make_seeds)(struct seeds *seeds);
	/*
	 * Says whether the input was accepted. A trace then goes through every stage if `thorough`,
	 * and otherwise through a few that its bytes choose.
	 */
	bool (*run)(const uint8_t *data, size_t bytes, bool thorough);
	unsigned int slice_runs; /* mutations in the short run */
};

extern const struct target kutap_target, kutrace_target, json_target, rules_target, control_target;
extern const struct target perf_map_target, kallsyms_target, go_table_target, answer_target,
	unwind_target, elf_target;
extern const struct target runtime_file_target, container_name_target, config_target, proc_target,
	manifest_target;

/* NULL past the last. */
const struct target *nth_target(size_t index);
/* Exits if there is none. */
const struct target *target_named(const char *name);
/* Also aborts if it takes too much CPU time: a busy machine would trip a wall-clock limit. */
bool run_target(const struct target *target, const uint8_t *data, size_t bytes, bool thorough);

void add_seed(struct seeds *seeds, const void *data, size_t bytes);
void add_texts(struct seeds *seeds, const char *const *texts, size_t count);
void free_seeds(struct seeds *seeds);
/* Closes the descriptor. */
struct input take_file(int fd);

_Noreturn void broken_promise(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : broken_promise(__FILE__, __LINE__, #condition))

/* A failure must come with its code and a sentence. Returns the result. */
int require_explained(int result, const struct kutap_error *error);

#endif

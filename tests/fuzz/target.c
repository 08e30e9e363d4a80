// SPDX-License-Identifier: MIT
#include "target.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/util.h"

#define MAX_CPU_S 30

static const struct target *const targets[] = {
	&kutap_target,	 &kutrace_target,  &json_target,	 &rules_target,
	&control_target, &perf_map_target, &kallsyms_target,	 &go_table_target,
	&answer_target,	 &unwind_target,   &runtime_file_target, &container_name_target,
	&elf_target,	 &config_target,   &proc_target,	 &manifest_target,
};

const struct target *nth_target(size_t index)
{
	return index < ARRAY_SIZE(targets) ? targets[index] : NULL;
}

const struct target *target_named(const char *name)
{
	for (size_t i = 0; name && nth_target(i); i++)
		if (strcmp(targets[i]->name, name) == 0)
			return targets[i];
	fputs("name one of these targets:", stderr);
	for (size_t i = 0; nth_target(i); i++)
		fprintf(stderr, " %s", targets[i]->name);
	fputc('\n', stderr);
	exit(2);
}

static void give_up(int number)
{
	static const char message[] = "one input took too much CPU time\n";

	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	abort();
}

bool run_target(const struct target *target, const uint8_t *data, size_t bytes, bool thorough)
{
	bool accepted;

	signal(SIGVTALRM, give_up);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_sec = MAX_CPU_S }, NULL);
	accepted = target->run(data, bytes, thorough);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ 0 }, NULL);
	return accepted;
}

void add_seed(struct seeds *seeds, const void *data, size_t bytes)
{
	uint8_t *copy = malloc(bytes);

	REQUIRE(copy && seeds->count < MAX_SEEDS && bytes <= MAX_INPUT_BYTES);
	seeds->all[seeds->count++] = (struct input){ memcpy(copy, data, bytes), bytes };
}

void add_texts(struct seeds *seeds, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_seed(seeds, texts[i], strlen(texts[i]));
}

void free_seeds(struct seeds *seeds)
{
	while (seeds->count)
		free(seeds->all[--seeds->count].data);
}

struct input take_file(int fd)
{
	off_t bytes = lseek(fd, 0, SEEK_END);
	struct input file = { bytes < 0 ? NULL : malloc(bytes ?: 1), bytes };

	REQUIRE(file.data && pread(fd, file.data, bytes, 0) == bytes);
	close(fd);
	return file;
}

void broken_promise(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

int require_explained(int result, const struct kutap_error *error)
{
	REQUIRE(result >= 0 || (error->code == result && error->message[0] &&
				memchr(error->message, '\0', sizeof(error->message))));
	return result;
}

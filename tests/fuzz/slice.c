// SPDX-License-Identifier: MIT
/*
 * Runs the targets without libFuzzer, so that any build can.
 *
 *	slice TARGET			its seeds, and a fixed series of mutations of them
 *	slice TARGET FILE...		these inputs, through every stage
 *	slice TARGET --seeds DIR	writes its seeds
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "target.h"
#include "workload.h"

static void mutate(uint8_t *data, size_t *bytes, uint64_t *random)
{
	static const uint64_t edges[] = { 0, 1, INT32_MAX, UINT32_MAX, INT64_MAX, INT64_MIN, -1 };
	size_t at = next_random(random) % *bytes, from = next_random(random) % *bytes;
	uint64_t bits = next_random(random);
	size_t room = *bytes - MAX(at, from), length = MIN(room, 1 + (bits >> 8) % 32);

	switch (bits % 16) {
	case 0:
		memmove(data + at, data + at + length, *bytes - at - length);
		*bytes -= length < *bytes ? length : 0;
		break;
	case 1 ... 3:
		memmove(data + at, data + from, length);
		break;
	case 4 ... 5:
		memcpy(data + at, &edges[(bits >> 16) % ARRAY_SIZE(edges)], MIN(room, 8));
		break;
	default:
		/* Most changes to text would end at its syntax. */
		if (data[at] >= '0' && data[at] <= '9')
			data[at] = '0' + (bits >> 8) % 10;
		else
			data[at] ^= 1 << (bits >> 8) % 8;
	}
}

static void run_mutations(const struct target *target, const struct seeds *seeds)
{
	unsigned int accepted = 0;
	uint64_t random = 1;

	REQUIRE(seeds->count);
	for (size_t i = 0; i < seeds->count; i++)
		REQUIRE(run_target(target, seeds->all[i].data, seeds->all[i].bytes, i == 0));
	for (unsigned int run = 0; run < target->slice_runs; run++) {
		struct input seed = seeds->all[run % seeds->count];
		uint8_t *data = malloc(seed.bytes);

		REQUIRE(data);
		memcpy(data, seed.data, seed.bytes);
		for (int changes = 1 << next_random(&random) % 4; changes; changes--)
			mutate(data, &seed.bytes, &random);
		accepted += run_target(target, data, seed.bytes, false);
		free(data);
	}
	printf("%s accepted %u of %u mutations\n", target->name, accepted, target->slice_runs);
	/* Otherwise they would test little but the first check. */
	REQUIRE(accepted >= target->slice_runs / 20);
}

static void write_seeds(const struct seeds *seeds, const char *folder)
{
	for (size_t i = 0; i < seeds->count; i++) {
		char path[PATH_MAX];
		int fd;

		snprintf(path, sizeof(path), "%s/seed-%zu", folder, i);
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
		REQUIRE(fd >= 0 && kt_write_all(fd, seeds->all[i].data, seeds->all[i].bytes) == 0);
		close(fd);
	}
}

static void run_files(const struct target *target, char **paths)
{
	for (; *paths; paths++) {
		struct input file;

		fprintf(stderr, "%s\n", *paths);
		file = take_file(open(*paths, O_RDONLY));
		run_target(target, file.data, file.bytes, true);
		free(file.data);
	}
}

int main(int count, char **words)
{
	const struct target *target = target_named(words[1]);
	struct seeds seeds = { 0 };

	target->make_seeds(&seeds);
	if (count == 2)
		run_mutations(target, &seeds);
	else if (count == 4 && strcmp(words[2], "--seeds") == 0)
		write_seeds(&seeds, words[3]);
	else
		run_files(target, words + 2);
	free_seeds(&seeds);
	return 0;
}

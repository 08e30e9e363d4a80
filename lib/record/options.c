// SPDX-License-Identifier: MIT
#include "record/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/error.h"
#include "record/host.h"
#include "record/system.h"
#include "uapi/kutap_stacks.h"

#define KNOWN_FLAGS                                                                        \
	(KUTAP_RECORDER_SNAPSHOTS | KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_IGNORE_SELF | \
	 KUTAP_RECORDER_NO_OWN_STACKS | KUTAP_RECORDER_LIGHT | KUTAP_RECORDER_THREADS)
#define DEFAULT_COOLDOWN_NS (10 * NS_PER_S)
#define MAX_COOLDOWN_NS (INT64_C(366) * 24 * 3600 * NS_PER_S)

/* A stream's ring only has to outlast a slow write, but a snapshot's is all the history there is. */
#define STREAM_RING_BYTES (16 << 20)
#define SNAPSHOT_RING_BYTES (64 << 20)
#define RAM_PERCENT 2
/* Memory beyond the rings: thread tables, and buffers for reading tracefs and writing. */
#define RECORDER_BYTES (UINT64_C(4) << 20)
/* Before Linux 6.6 a tracefs instance has inodes for all events at once, and its maker pays. */
#define OLD_INSTANCE_BYTES (UINT64_C(10) << 20)

/* Each of the three stack rings is a sixteenth of the main one, but from 1 to 4 MiB. */
#define STACK_RING_DIVISOR 16
#define STACK_RING_MIN_BLOCKS 16
#define STACK_RING_MAX_BLOCKS 64

static const struct kt_stack_options default_stacks = {
	.bytes = 16 << 10,
	.wait_ns = NS_PER_S / 1000,
	.sample_hz = 49,
	.budget = 200,
};

static uint32_t stack_ring_blocks(uint32_t ring_blocks)
{
	uint32_t blocks = MIN(ring_blocks / STACK_RING_DIVISOR, STACK_RING_MAX_BLOCKS);

	return MAX(blocks, MIN(ring_blocks, STACK_RING_MIN_BLOCKS));
}

static uint64_t default_ring_bytes(const struct kt_options *options)
{
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t share = ram_bytes * RAM_PERCENT / 100 / MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	uint64_t ample = options->given.flags & KUTAP_RECORDER_SNAPSHOTS ? SNAPSHOT_RING_BYTES
									 : STREAM_RING_BYTES;

	if (options->hooks & KUTAP_HOOK_BIT(STACK))
		share -= MIN(share / 4 * 3,
			     (uint64_t)KUTAP_STACK_RINGS * KUTAP_BLOCK_BYTES *
				     stack_ring_blocks(MIN(share, ample) / KUTAP_BLOCK_BYTES));
	return MAX(MIN(share, ample), (uint64_t)KUTAP_RING_MIN_BLOCKS * KUTAP_BLOCK_BYTES);
}

static int choose_ring(struct kt_options *options, struct kutap_error *error)
{
	uint64_t bytes = options->given.buffer_bytes ?: default_ring_bytes(options);

	if (bytes / KUTAP_BLOCK_BYTES < KUTAP_RING_MIN_BLOCKS)
		return kt_fail(error, -EINVAL,
			       "a buffer of %llu bytes is too small: give 128k or more",
			       (unsigned long long)bytes);
	if (bytes / KUTAP_BLOCK_BYTES > KUTAP_RING_MAX_BLOCKS)
		return kt_fail(error, -E2BIG,
			       "the buffer is too large: it is for each CPU, and at most 64G");
	options->ring_blocks = bytes / KUTAP_BLOCK_BYTES;
	return 0;
}

static int choose_stacks(struct kt_options *options, struct kutap_error *error)
{
	int64_t wait_ns = options->given.stack_wait_ns ?: default_stacks.wait_ns;
	int64_t sample_hz = options->given.stack_sample_hz ?: default_stacks.sample_hz;

	if (wait_ns < (int64_t)KUTAP_STACK_MIN_WAIT_NS ||
	    wait_ns > (int64_t)KUTAP_STACK_MAX_WAIT_NS)
		return kt_fail(
			error, -EINVAL,
			"the shortest wait that gets a stack must be between 1us and an hour");
	if (sample_hz < KUTAP_NO_STACK_SAMPLES || sample_hz > KUTAP_STACK_MAX_HZ)
		return kt_fail(error, -EINVAL, "stacks can be sampled at most %d times a second",
			       KUTAP_STACK_MAX_HZ);
	options->stacks = default_stacks;
	options->stacks.ring_blocks = stack_ring_blocks(options->ring_blocks);
	options->stacks.wait_ns = wait_ns;
	options->stacks.sample_hz = MAX(sample_hz, 0);
	return 0;
}

int kt_options_fit_rings(struct kt_options *options, unsigned int rings_per_cpu,
			 struct kutap_error *error)
{
	unsigned long long rings = rings_per_cpu * MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	uint64_t fixed_bytes = RECORDER_BYTES +
			       (kt_linux_is_before("6.6") ? rings_per_cpu * OLD_INSTANCE_BYTES : 0);
	unsigned long long room_blocks;
	struct kt_spare_memory spare;

	if (!rings)
		return 0;
	kt_spare_memory_read(&spare);
	room_blocks = (spare.bytes - MIN(spare.bytes, fixed_bytes)) / rings / KUTAP_BLOCK_BYTES;
	/* Half, because the others in the cgroup need room too. */
	if (!options->given.buffer_bytes)
		options->ring_blocks =
			MAX(MIN(options->ring_blocks, room_blocks / 2), KUTAP_RING_MIN_BLOCKS);
	if (options->ring_blocks <= room_blocks)
		return 0;
	return kt_fail(
		error, -E2BIG,
		"the buffer is too large for this %s: rings for tracefs are the recorder's own "
		"memory, so it needs %llu MiB, and %.100s leaves %llu MiB. Use a smaller buffer%s",
		spare.is_cgroup ? "cgroup" : "machine",
		howmany(rings * options->ring_blocks * KUTAP_BLOCK_BYTES + fixed_bytes, 1 << 20),
		spare.limit, (unsigned long long)spare.bytes >> 20,
		spare.is_cgroup ? ", or raise the limit" : "");
}

static const char *skip_0x(const char *text)
{
	return text[0] == '0' && tolower((unsigned char)text[1]) == 'x' ? text + 2 : text;
}

static int parse_packet_filter(struct kt_options *options, struct kutap_error *error)
{
	static const char hex[] = "0123456789abcdefABCDEF";
	const char *mask = skip_0x(options->given.packet_filter);
	size_t mask_digits = strspn(mask, hex);
	const char *match = mask[mask_digits] == ':' ? skip_0x(mask + mask_digits + 1) : "";
	size_t match_digits = strspn(match, hex);

	if (!mask_digits || mask_digits % 2 || mask_digits > 2 * sizeof(options->packet_mask) ||
	    !match_digits || match_digits > 8 || match[match_digits])
		return kt_fail(
			error, -EINVAL,
			"'%.80s' is no packet filter: give MASK:MATCH in hexadecimal, such as "
			"ffffffff:d1c517e5, with up to 24 bytes of mask and a 32-bit match",
			options->given.packet_filter);
	for (size_t i = 0; i < mask_digits; i += 2)
		options->packet_mask[i / 2] =
			strtoul((char[]){ mask[i], mask[i + 1], 0 }, NULL, 16);
	options->packet_match = strtoul(match, NULL, 16);
	return 0;
}

static int parse_rules(struct kt_options *options, struct kutap_error *error)
{
	const struct kutap_recorder_options *given = &options->given;
	int err = 0;

	if (given->trigger_count > KUTAP_MAX_TRIGGERS)
		return kt_fail(error, -E2BIG, "there are %zu triggers, and the limit is %d",
			       given->trigger_count, KUTAP_MAX_TRIGGERS);
	if (given->cooldown_ns < 0 || given->cooldown_ns > MAX_COOLDOWN_NS)
		return kt_fail(error, -EINVAL, "the cool-down must be between nothing and a year");
	options->cooldown_ns = given->cooldown_ns ?: DEFAULT_COOLDOWN_NS;
	for (size_t i = 0; i < given->trigger_count && !err; i++)
		err = kt_rule_parse(given->triggers[i], &options->rules[options->rule_count++],
				    error);
	return err;
}

int kt_options_read(struct kt_options *options, const struct kutap_recorder_options *theirs,
		    struct kutap_error *error)
{
	struct kutap_recorder_options *given = &options->given;
	int err = kt_struct_import(given, sizeof(*given), theirs, error);

	if (err)
		return err;
	if (given->flags & ~KNOWN_FLAGS || given->source > KUTAP_SOURCE_TRACEFS)
		return kt_too_new(error, "source or flag");
	kt_cgroup_layout_read(&options->cgroups, kt_host_root());
	if (given->packet_filter)
		err = parse_packet_filter(options, error);
	return err ?: parse_rules(options, error)
 ?: kt_hooks_choose(options, error)
 ?: choose_ring(options, error)
 ?: choose_stacks(options, error);
}

void kt_options_free(struct kt_options *options)
{
	for (size_t i = 0; i < options->rule_count; i++)
		kt_rule_free(&options->rules[i]);
}

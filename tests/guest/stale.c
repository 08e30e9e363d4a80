// SPDX-License-Identifier: MIT
/*
 * Soils the free memory, records, and checks that what the module shows is zero wherever it has
 * not written. Prints how many blocks it saw written and unwritten, and how many names.
 */
#include <sys/prctl.h>

#include "device.h"

#define RING_BLOCKS 64
#define SOIL 0xa5

static unsigned long written, unwritten, names;

/* The kernel hands out first what was freed last. */
static void soil_memory(size_t bytes)
{
	void *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(area != MAP_FAILED);
	memset(area, SOIL, bytes);
	munmap(area, bytes);
}

static void check_padding(const char *text, size_t bytes)
{
	size_t length = strnlen(text, bytes);

	CHECK(is_zero(text + length, bytes - length));
	names++;
}

/* Names are copied from buffers that may hold anything after their end. */
static void check_record(const __u64 *word, size_t payload_words)
{
	struct kutap_thread_payload payload = { 0 };
	__u32 type = (__u32)*word >> 24;

	memcpy(&payload, word + 1, payload_words * sizeof(*word));
	if (type == KUTAP_RECORD_IRQ_NAME)
		check_padding((const char *)&payload, KUTAP_IRQ_NAME_BYTES);
	if (type == KUTAP_RECORD_THREAD) {
		check_padding(payload.name, sizeof(payload.name));
		check_padding(payload.process_name, sizeof(payload.process_name));
	}
}

static void check_block(const struct kutap_block *block)
{
	size_t used = KUTAP_COMMIT_WORDS(block->commit);

	CHECK(used <= KUTAP_BLOCK_WORDS);
	CHECK(is_zero(block->words + used, (KUTAP_BLOCK_WORDS - used) * sizeof(block->words[0])));
	CHECK(used || (!block->sequence && !block->start_ticks));
	*(used ? &written : &unwritten) += 1;
	for (size_t at = 0; at < used; at++) {
		__u32 event = block->words[at] >> KUTAP_ENTRY_SHIFT & 0xfff;

		if ((event & 0xf0f) == KUTAP_ENTRY_RECORD) {
			check_record(&block->words[at], (event >> 4 & 0xf) - 1);
			at += (event >> 4 & 0xf) - 1;
		}
	}
}

int main(void)
{
	struct kutap_ioc_configure configure = { .ring_blocks = RING_BLOCKS };
	const struct kutap_ring_status *status;
	struct kutap_ioc_clock_sample sample;
	struct kutap_ioc_query query;
	int fd;

	require_guest();
	query = query_device();
	fd = open_device();
	configure.hooks = query.usable_hooks & ~KUTAP_HOOK_BIT(SAMPLE);
	soil_memory(4UL * query.cpu_ids * RING_BLOCKS * KUTAP_BLOCK_BYTES);
	CHECK(ioctl(fd, KUTAP_IOC_CONFIGURE, &configure) == 0);
	CHECK(ioctl(fd, KUTAP_IOC_START, &sample) == 0);
	prctl(PR_SET_NAME, "a-very-long-one");
	prctl(PR_SET_NAME, "b");
	usleep(50000);
	CHECK(ioctl(fd, KUTAP_IOC_STOP, &sample) == 0);
	CHECK(is_zero(sample.reserved, sizeof(sample.reserved)));
	CHECK(is_zero(query.reserved, sizeof(query.reserved)));
	check_padding(query.version, sizeof(query.version));

	status = map_status(fd, query.cpu_ids);
	CHECK(status);
	CHECK(is_zero(status + query.cpu_ids,
		      status_bytes(query.cpu_ids) - query.cpu_ids * sizeof(*status)));
	for (__u32 cpu = 0; cpu < query.cpu_ids; cpu++) {
		const struct kutap_block *ring = map_ring(fd, cpu, RING_BLOCKS);

		CHECK(ring && is_zero(status[cpu].reserved, sizeof(status[cpu].reserved)));
		for (size_t i = 0; i < RING_BLOCKS; i++)
			check_block(&ring[i]);
	}
	printf("%lu %lu %lu\n", written, unwritten, names);
	return 0;
}

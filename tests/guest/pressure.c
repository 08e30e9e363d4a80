// SPDX-License-Identifier: MIT
/*
 * pressure fill MIB     writes at least that much to this CPU's ring; with 0 it never ends
 * pressure leave MIB    takes all of the machine's memory but that much, prints a line, and waits
 */
#include <sys/mman.h>

#include <kutap/mark.h>

#include "device.h"

#define LONGEST_LABEL "a label that takes all its bytes"
/* An entry, an id and the label. */
#define MARK_BYTES (8 + 8 + 32)
#define STEP_BYTES (2 << 20)

static void fill(long mib)
{
	for (long bytes = 0; !mib || bytes < mib << 20; bytes += MARK_BYTES)
		kutap_mark_number(LONGEST_LABEL, 1);
}

static long available_kib(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	char text[256] = "";

	CHECK(file && fread(text, 1, sizeof(text) - 1, file) && strstr(text, "MemAvailable:"));
	fclose(file);
	return strtol(strstr(text, "MemAvailable:") + strlen("MemAvailable:"), NULL, 10);
}

static void leave(long mib)
{
	while (available_kib() >> 10 > mib)
		CHECK(mmap(NULL, STEP_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
	printf("%ld\n", available_kib());
	fflush(stdout);
	pause();
}

int main(int count, char **words)
{
	require_guest();
	CHECK(count == 3);
	(strcmp(words[1], "fill") ? leave : fill)(strtol(words[2], NULL, 10));
	return 0;
}

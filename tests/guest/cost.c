// SPDX-License-Identifier: MIT
/*
 * Usage: cost OPERATION COUNT
 * Prints the nanoseconds that one takes, which in a counting guest are instructions. A first,
 * unmeasured quarter gives a tracer the same backlog at the start as it has at the end.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE_BYTES 4096

static void check(int is_well, const char *what)
{
	if (!is_well) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double calls(long count)
{
	double start = now_ns();

	while (count--)
		syscall(SYS_getppid);
	return now_ns() - start;
}

static double reads(long count)
{
	int fd = open("/dev/zero", O_RDONLY);
	double start = now_ns();
	char page[PAGE_BYTES];

	while (count--)
		check(read(fd, page, sizeof(page)) == sizeof(page), "read");
	close(fd);
	return now_ns() - start;
}

/* Reading maps the zero page, which is the cheapest fault there is. */
static double faults(long count)
{
	volatile char *memory =
		mmap(NULL, count * PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	double start;

	check(memory != MAP_FAILED, "mmap");
	madvise((void *)memory, count * PAGE_BYTES, MADV_NOHUGEPAGE);
	start = now_ns();
	for (long i = 0; i < count; i++)
		(void)memory[i * PAGE_BYTES];
	return now_ns() - start;
}

static double round_trips(long count)
{
	int there[2], back[2];
	double start, elapsed;
	char byte = 0;

	check(!pipe(there) && !pipe(back), "pipe");
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	start = now_ns();
	while (count--)
		check(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "pipe");
	elapsed = now_ns() - start;
	close(there[1]);
	wait(NULL);
	return elapsed;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		double (*run)(long count);
	} operations[] = {
		{ "getppid", calls },
		{ "read", reads },
		{ "fault", faults },
		{ "pipe", round_trips },
	};
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	for (size_t i = 0; count >= 4 && i < sizeof(operations) / sizeof(*operations); i++) {
		if (strcmp(argv[1], operations[i].name) == 0) {
			operations[i].run(count / 4);
			printf("%.1f\n", operations[i].run(count) / (double)count);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: cost getppid|read|fault|pipe COUNT\n");
	return 2;
}

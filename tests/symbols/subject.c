// SPDX-License-Identifier: MIT
/* A program whose stacks are known. It stops itself at the places of interest. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif
#define INLINED inline __attribute__((always_inline))
/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

/* These are in .dynsym, given -rdynamic. */
void stop(void), tour(void), exported(void), descend(int depth), run_generated(void);

static volatile size_t some_bytes = 100;

FRAME void stop(void)
{
	kill(getpid(), SIGSTOP);
	NO_TAIL_CALL();
}

FRAME static void handler(int number)
{
	struct timespec now;

	/* Stepped through, clock_gettime() would be too slow to read the time between two ticks. */
	clock_getres(CLOCK_MONOTONIC, &now);
}

FRAME static int compare(const void *a, const void *b)
{
	kill(getpid(), SIGUSR1);
	return *(const int *)a - *(const int *)b;
}

/* Its frame is both realigned and of varying size, which takes DWARF expressions on x86-64. */
FRAME static void realigned(void)
{
	_Alignas(64) int numbers[2] = { 2, 1 };
	char *room = alloca(some_bytes);

	memset(room, 1, some_bytes);
	__asm__ volatile("" ::"r"(room));
	qsort(numbers, 2, sizeof(*numbers), compare);
}

FRAME void tour(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	stop();
	realigned();
	stop();
	NO_TAIL_CALL();
}

static INLINED void inner(void)
{
	stop(); /* in inner */
}

static INLINED void middle(void)
{
	inner(); /* in middle */
}

FRAME static void hidden(void)
{
	middle(); /* in hidden */
	NO_TAIL_CALL();
}

FRAME void exported(void)
{
	hidden();
	NO_TAIL_CALL();
}

FRAME void descend(int depth)
{
	char room[512];

	__asm__ volatile("" ::"r"(room) : "memory");
	if (depth)
		descend(depth - 1);
	else
		stop();
	NO_TAIL_CALL();
}

/* Makes a frame record, and calls its argument. */
FRAME void run_generated(void)
{
#ifdef __aarch64__
	static const char code[] = "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6"
				   "\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6";
#else
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#endif
	char *page = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	((void (*)(void (*)(void)))page)(stop);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "tour") == 0)
		tour();
	else if (strcmp(argv[1], "deep") == 0)
		descend(40);
	else if (strcmp(argv[1], "jit") == 0)
		run_generated();
	else
		exported();
	return 0;
}

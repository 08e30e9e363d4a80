// SPDX-License-Identifier: MIT
/* Scenes whose call stacks are known, for test_stacks.py. It is built without frame pointers. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#define NAP_US 8000
#define SPIN_NS 4000000

static int pokes[2];

/* Tests rename this in copies of the program, to tell which file a name came from. */
FRAME static void alpha_nap(void)
{
	usleep(NAP_US);
	NO_TAIL_CALL();
}

FRAME static void spin(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < SPIN_NS);
}

FRAME static void handler(int number)
{
	alpha_nap();
	spin();
	NO_TAIL_CALL();
}

FRAME static int compare(const void *a, const void *b)
{
	raise(SIGUSR1);
	alpha_nap();
	spin();
	return *(const int *)a - *(const int *)b;
}

FRAME static void poke(void)
{
	if (write(pokes[1], "", 1) != 1)
		abort();
}

FRAME static void *await_pokes(void *unused)
{
	char byte;

	while (read(pokes[0], &byte, 1) == 1)
		;
	return NULL;
}

FRAME static void tour(int rounds)
{
	char secret[256];
	pthread_t thread;

	for (size_t i = 0; i < sizeof(secret); i++)
		secret[i] = "TERCESKCATS-"[11 - i % 12];
	__asm__ volatile("" ::"r"(secret) : "memory");
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART },
		  NULL);
	if (pipe(pokes) || pthread_create(&thread, NULL, await_pokes, NULL))
		abort();
	/* Under this name it runs only the code above. */
	prctl(PR_SET_NAME, "tour");
	pthread_setname_np(thread, "tour");
	while (rounds--) {
		qsort((int[]){ 2, 1 }, 2, sizeof(int), compare);
		poke();
	}
	pthread_setname_np(thread, "done");
	prctl(PR_SET_NAME, "done");
	NO_TAIL_CALL();
}

FRAME static void naps(int count)
{
	while (count--)
		alpha_nap();
	NO_TAIL_CALL();
}

/* Until the FIFO is opened for writing. */
FRAME static void *hibernate(void *fifo)
{
	close(open(fifo, O_RDONLY));
	return NULL;
}

FRAME static void *doze(void *unused)
{
	pause();
	return NULL;
}

/* The threads that are made last have the highest ids. */
FRAME static void crowd(int count)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 << 10);
	pthread_attr_setguardsize(&attributes, 0);
	while (count--)
		if (pthread_create(&thread, &attributes, doze, NULL))
			abort();
}

/* Makes a frame record in anonymous memory, and naps from there. */
FRAME static void run_generated(int count)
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
	while (count--)
		((void (*)(void (*)(void)))page)(alpha_nap);
	NO_TAIL_CALL();
}

static int sleep_for(void *microseconds)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return usleep(*(int *)microseconds);
}

/* An uninterruptible sleep. */
FRAME static void await_child(int microseconds)
{
	static _Alignas(16) char stack[65536];

	clone(sleep_for, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, &microseconds);
}

/* Overflows perf's sideband ring. */
FRAME static void map_often(int count)
{
	while (count--)
		munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       4096);
}

/* Each scene has an argument. "exec" takes all that follow. */
int main(int argc, char **argv)
{
	for (char **word = argv + 1; word[0] && word[1]; word += 2) {
		int count = strtol(word[1], NULL, 10);

		if (!strcmp(*word, "tour"))
			tour(count);
		else if (!strcmp(*word, "naps"))
			naps(count);
		else if (!strcmp(*word, "hibernate"))
			hibernate(word[1]);
		else if (!strcmp(*word, "crowd"))
			crowd(count);
		else if (!strcmp(*word, "generated"))
			run_generated(count);
		else if (!strcmp(*word, "vfork"))
			await_child(count);
		else if (!strcmp(*word, "map"))
			map_often(count);
		else if (!strcmp(*word, "touch"))
			close(creat(word[1], 0600));
		else if (strcmp(*word, "exec") != 0 || execv(word[1], word + 1))
			return 2;
	}
	return 0;
}

// SPDX-License-Identifier: MIT
/*
 * Plays a part in a stall whose cause is known beforehand, and prints what it knows as JSON.
 * Times assume a counting guest.
 *
 *	stage_stall work NAME THREADS REQUESTS WORK_US [PAUSE_US]
 *	stage_stall flood PACKETS NAME THREADS REQUESTS WORK_US
 *	stage_stall convoy STARVE_MS
 *	stage_stall touch FILE PAGES
 *	stage_stall scan FILE MIB
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/filter.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <kutap/mark.h>

#define MAX_THREADS 16
#define WAITERS 8
#define POOL 8
#define LISTENERS 256
#define FILTER_STEPS 100
#define PAGE_BYTES 4096

static int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* A fixed amount of work, whatever interrupts it: about five instructions a turn. */
static void work(long work_us)
{
	for (volatile long i = 0; i < work_us * 200; i++)
		;
}

static long long read_runqueue_ns(int fd)
{
	char text[96] = "";

	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		err(1, "schedstat");
	return strtoll(text + strcspn(text, " "), NULL, 10);
}

/* As of the last mark. It is made again if the thread was preempted around it. */
static long long runqueue_ns(void)
{
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);
	long long delay_ns;

	do {
		delay_ns = read_runqueue_ns(fd);
		kutap_mark("schedstat");
	} while (read_runqueue_ns(fd) != delay_ns);
	close(fd);
	return delay_ns;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument))
		errx(1, "cannot start a thread");
	return thread;
}

static void *serve(void *argument)
{
	char **words = argument;
	long requests = atol(words[2]), pause_us = words[4] ? atol(words[4]) : 0;
	int64_t busy_ns = 0;

	printf("begun %d\n", gettid());
	fflush(stdout);
	for (long id = 1; id <= requests; id++) {
		int64_t start_ns = now_ns(CLOCK_MONOTONIC);

		kutap_mark_begin(words[0], id);
		work(atol(words[3]));
		kutap_mark_end(words[0], id);
		busy_ns += now_ns(CLOCK_MONOTONIC) - start_ns;
		if (pause_us)
			usleep(pause_us);
	}
	printf("{\"name\": \"%s\", \"tid\": %d, \"busy_ns\": %" PRId64 ", \"runqueue_ns\": %lld}\n",
	       words[0], gettid(), busy_ns, runqueue_ns());
	return NULL;
}

static void play_work(char **words)
{
	pthread_t threads[MAX_THREADS];
	int count = atoi(words[1]);

	if (count < 1 || count > MAX_THREADS)
		errx(2, "from 1 to %d threads", MAX_THREADS);
	prctl(PR_SET_NAME, words[0]);
	for (int i = 0; i < count; i++)
		threads[i] = start(serve, words);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

/* Each packet is a broadcast to many sockets, whose slow filters run in the NET_RX softirq. */
static void play_flood(char **words)
{
	static struct sock_filter steps[FILTER_STEPS];
	struct sock_fprog filter = { FILTER_STEPS, steps };
	struct sockaddr_in address = { AF_INET, htons(9999) };
	int yes = 1, sender = socket(AF_INET, SOCK_DGRAM, 0);

	for (int i = 0; i < FILTER_STEPS - 1; i++)
		steps[i] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0);
	steps[FILTER_STEPS - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	inet_pton(AF_INET, "127.255.255.255", &address.sin_addr);
	for (int i = 0; i < LISTENERS; i++) {
		int fd = socket(AF_INET, SOCK_DGRAM, 0);

		if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
		    setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
		    bind(fd, (struct sockaddr *)&address, sizeof(address)))
			err(1, "listen");
	}
	if (sender < 0 || setsockopt(sender, SOL_SOCKET, SO_BROADCAST, &yes, sizeof(yes)))
		err(1, "socket");
	for (long i = atol(words[0]); i > 0; i--)
		if (sendto(sender, "x", 1, 0, (struct sockaddr *)&address, sizeof(address)) != 1)
			err(1, "send");
	play_work(words + 1);
}

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_work = PTHREAD_COND_INITIALIZER;
static bool pool_closed;

static void announce(const char *name)
{
	prctl(PR_SET_NAME, name);
	printf("{\"name\": \"%s\", \"tid\": %d, \"futex\": \"%p\"}\n", name, gettid(),
	       (void *)&table_lock);
}

static void *idle_in_pool(void *unused)
{
	announce("pool");
	pthread_mutex_lock(&pool_lock);
	while (!pool_closed)
		pthread_cond_wait(&pool_work, &pool_lock);
	pthread_mutex_unlock(&pool_lock);
	return NULL;
}

static void *hold_lock(void *unused)
{
	announce("flush");
	pthread_mutex_lock(&table_lock);
	usleep(3000);
	work(500);
	pthread_mutex_unlock(&table_lock);
	return NULL;
}

static void *want_lock(void *unused)
{
	announce("worker");
	kutap_mark_begin("query", gettid());
	pthread_mutex_lock(&table_lock);
	work(100);
	pthread_mutex_unlock(&table_lock);
	kutap_mark_end("query", gettid());
	return NULL;
}

static void *starve_others(void *starve_ms)
{
	int64_t until_ns = now_ns(CLOCK_MONOTONIC) + atol(starve_ms) * 1000000;

	announce("backup");
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		err(1, "SCHED_FIFO");
	while (now_ns(CLOCK_MONOTONIC) < until_ns)
		work(10);
	return NULL;
}

static void play_convoy(char **words)
{
	pthread_t pool[POOL], others[WAITERS + 2];

	prctl(PR_SET_NAME, "db");
	for (int i = 0; i < POOL; i++)
		pool[i] = start(idle_in_pool, NULL);
	usleep(200000);
	others[0] = start(hold_lock, NULL);
	usleep(500);
	for (int i = 1; i <= WAITERS; i++)
		others[i] = start(want_lock, NULL);
	usleep(1000);
	others[WAITERS + 1] = start(starve_others, words[0]);
	for (int i = 0; i < WAITERS + 2; i++)
		pthread_join(others[i], NULL);
	pthread_mutex_lock(&pool_lock);
	pool_closed = true;
	pthread_cond_broadcast(&pool_work);
	pthread_mutex_unlock(&pool_lock);
	for (int i = 0; i < POOL; i++)
		pthread_join(pool[i], NULL);
}

static int open_uncached(const char *path)
{
	int fd = open(path, O_RDONLY);

	if (fd < 0 || posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED))
		err(1, "%s", path);
	return fd;
}

static void play_touch(char **words)
{
	long pages = atol(words[1]);
	char *map =
		mmap(NULL, pages * PAGE_BYTES, PROT_READ, MAP_SHARED, open_uncached(words[0]), 0);
	struct rusage before, after;

	if (map == MAP_FAILED || madvise(map, pages * PAGE_BYTES, MADV_RANDOM))
		err(1, "mmap");
	prctl(PR_SET_NAME, "db");
	getrusage(RUSAGE_THREAD, &before);
	kutap_mark_begin("lookup", 0);
	for (long i = 0; i < pages; i++) {
		(void)*(volatile char *)&map[i * PAGE_BYTES];
		work(100);
	}
	kutap_mark_end("lookup", 0);
	getrusage(RUSAGE_THREAD, &after);
	printf("{\"name\": \"db\", \"tid\": %d, \"major_faults\": %ld}\n", gettid(),
	       after.ru_majflt - before.ru_majflt);
}

static void play_scan(char **words)
{
	static char buffer[1 << 16];
	int fd = open_uncached(words[0]);

	prctl(PR_SET_NAME, "scan");
	for (long left = atol(words[1]) << 20; left > 0; left -= sizeof(buffer))
		if (read(fd, buffer, sizeof(buffer)) != sizeof(buffer))
			err(1, "read");
	printf("{\"name\": \"scan\", \"tid\": %d}\n", gettid());
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int operands;
		void (*play)(char **words);
	} parts[] = {
		{ "work", 4, play_work },     { "flood", 5, play_flood },
		{ "convoy", 1, play_convoy }, { "touch", 2, play_touch },
		{ "scan", 2, play_scan },
	};

	for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); i++) {
		if (argc >= 2 + parts[i].operands && !strcmp(argv[1], parts[i].name)) {
			parts[i].play(argv + 2);
			return 0;
		}
	}
	errx(2, "wrong arguments; see the head of stage_stall.c");
}

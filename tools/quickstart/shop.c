// SPDX-License-Identifier: MIT
/*
 * A small service with one real stall, for quickstart to record and explain.
 *
 * `api` answers a client, and takes a lock for each request. `flush` takes that lock now and then,
 * at the lowest priority. Once, while it does, `backup` starts on its CPU. So a request has to wait
 * for a process that it has nothing to do with: a priority inversion.
 */
#include <err.h>
#include <fcntl.h>
#include <kutap/mark.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REQUESTS 40
#define REQUESTS_BETWEEN_FLUSHES 10
#define UNLUCKY_FLUSH 2
#define SETTLING_US 100000
#define PAUSE_US 3000
#define REQUEST_US 800
#define FLUSH_US 2500
#define BACKUP_US 80000

static pthread_mutex_t orders = PTHREAD_MUTEX_INITIALIZER;
static int to_api[2], to_flush[2], to_backup[2];
static int first_cpu = -1, last_cpu;

static void must(bool worked, const char *what)
{
	if (!worked)
		err(1, "cannot %s", what);
}

static void find_cpus(void)
{
	cpu_set_t allowed;

	must(!sched_getaffinity(0, sizeof(allowed), &allowed), "list the CPUs");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		last_cpu = cpu;
		if (first_cpu < 0)
			first_cpu = cpu;
	}
}

static void become(const char *name, int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	must(!prctl(PR_SET_NAME, name) && !sched_setaffinity(0, sizeof(only), &only), "take a CPU");
}

static void tell(int fd)
{
	must(write(fd, "", 1) == 1, "write");
}

static void await(int fd)
{
	char byte;

	must(read(fd, &byte, 1) == 1, "read");
}

static long cpu_time_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* By its own CPU time, so that it is as long on any machine, and longer if it is preempted. */
static void compute(long duration_us)
{
	for (long end_us = cpu_time_us() + duration_us; cpu_time_us() < end_us;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void run_client(void)
{
	become("client", first_cpu);
	/* So that the first requests do not compete with everything else starting. */
	usleep(SETTLING_US);
	for (int i = 0; i < REQUESTS; i++) {
		usleep(PAUSE_US);
		tell(to_api[1]);
		await(to_api[1]);
	}
}

static void run_backup(void)
{
	static char block[1 << 20];
	int input = open("/dev/urandom", O_RDONLY);

	become("backup", last_cpu);
	memset(block, 0, sizeof(block));
	await(to_backup[0]);
	for (long end_us = cpu_time_us() + BACKUP_US; cpu_time_us() < end_us;) {
		must(read(input, block, sizeof(block)) > 0, "read /dev/urandom");
		compute(BACKUP_US / 5);
	}
	/* Until the end, so that the pictures have a row for it throughout. */
	await(to_backup[0]);
}

static void *run_flush(void *unused)
{
	become("flush", last_cpu);
	must(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }), "lower its priority");
	for (int i = 0; i < REQUESTS / REQUESTS_BETWEEN_FLUSHES; i++) {
		await(to_flush[0]);
		pthread_mutex_lock(&orders);
		if (i == UNLUCKY_FLUSH)
			tell(to_backup[1]);
		compute(FLUSH_US);
		pthread_mutex_unlock(&orders);
	}
	return NULL;
}

static void *run_api(void *unused)
{
	become("api", first_cpu);
	for (int id = 1; id <= REQUESTS; id++) {
		await(to_api[0]);
		kutap_mark_begin("request", id);
		pthread_mutex_lock(&orders);
		compute(REQUEST_US);
		pthread_mutex_unlock(&orders);
		kutap_mark_end("request", id);
		tell(to_api[0]);
		if (id % REQUESTS_BETWEEN_FLUSHES == 1)
			tell(to_flush[1]);
	}
	return NULL;
}

/* It ends with us, should we fail. */
static void start_process(void (*run)(void))
{
	pid_t pid = fork();

	must(pid >= 0, "fork");
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	run();
	_exit(0);
}

int main(void)
{
	pthread_t api, flush;
	int status;

	find_cpus();
	must(!socketpair(AF_UNIX, SOCK_STREAM, 0, to_api) && !pipe(to_flush) && !pipe(to_backup),
	     "make pipes");
	start_process(run_backup);
	start_process(run_client);
	if (pthread_create(&api, NULL, run_api, NULL) ||
	    pthread_create(&flush, NULL, run_flush, NULL))
		errx(1, "cannot start threads");
	pthread_join(api, NULL);
	pthread_join(flush, NULL);
	tell(to_backup[1]);
	while (wait(&status) > 0)
		if (status)
			return 1;
	return 0;
}

// SPDX-License-Identifier: MIT
/* Workloads whose events are known beforehand. Each prints the id of the thread that made them. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <kutap/mark.h>

#define PAGE_BYTES 4096
#define BAD_NUMBER 100000
#define COMPAT_INOTIFY_ADD_WATCH 292

static void check(int is_well, const char *what)
{
	if (!is_well) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static void print_tid(void)
{
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
}

/* Tests count what lies between two of these. */
static void fence(void)
{
	syscall(SYS_getsid, 0);
}

static void make_prctls(long count)
{
	while (count--)
		prctl(PR_GET_DUMPABLE);
}

static pid_t start_child(long prctls)
{
	pid_t child = fork();

	check(child >= 0, "fork");
	if (!child) {
		make_prctls(prctls);
		_exit(0);
	}
	printf("%d\n", child);
	return child;
}

static void calls(long count)
{
	waitpid(start_child(count), NULL, 0);
}

static void moved_calls(long count)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	pid_t child = start_child(count);

	for (long turn = 0; !waitpid(child, NULL, WNOHANG); turn++) {
		cpu_set_t set;

		CPU_ZERO(&set);
		CPU_SET(turn % cpus, &set);
		sched_setaffinity(child, sizeof(set), &set);
		usleep(1000);
	}
}

static volatile char *map_pages(long count, int protection)
{
	void *memory =
		mmap(NULL, count * PAGE_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(memory != MAP_FAILED, "mmap");
	madvise(memory, count * PAGE_BYTES, MADV_NOHUGEPAGE);
	return memory;
}

static void pages(long count)
{
	volatile char *memory = map_pages(count, PROT_READ | PROT_WRITE);

	check(!mlockall(MCL_CURRENT), "mlockall");
	munlockall();
	madvise((void *)memory, count * PAGE_BYTES, MADV_DONTNEED);
	print_tid();
	fence();
	for (long i = 0; i < count; i++)
		memory[i * PAGE_BYTES] = 1;
	fence();
}

static sigjmp_buf way_out;

static void jump_out(int signal)
{
	siglongjmp(way_out, 1); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static void ignore(int signal)
{
}

/* Faults that fail: by SIGSEGV, and by EFAULT. */
static void bad_pages(long count)
{
	volatile char *memory = map_pages(1, PROT_NONE);

	signal(SIGSEGV, jump_out);
	check(!mlockall(MCL_CURRENT), "mlockall");
	print_tid();
	fence();
	for (volatile long i = 0; i < count; i++) {
		if (!sigsetjmp(way_out, 1))
			*memory = 1;
		syscall(SYS_uname, memory);
	}
	fence();
}

static long long clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static __attribute__((noinline)) void known_spinner(long ms)
{
	long long end = clock_ns(CLOCK_MONOTONIC) + ms * 1000000;

	while (clock_ns(CLOCK_MONOTONIC) < end)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void spin(long ms)
{
	print_tid();
	known_spinner(ms);
}

static long used_us(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
	       usage.ru_stime.tv_usec;
}

/* Also prints the microseconds of CPU that the kernel charged for it. */
/* Prints the CPU time and the elapsed time, which is longer if a preemption ends the spin. */
static void spin_and_sleep(long ms)
{
	long long elapsed_ns;
	long before_us;

	print_tid();
	usleep(1);
	before_us = used_us();
	fence();
	elapsed_ns = -clock_ns(CLOCK_MONOTONIC);
	known_spinner(ms);
	usleep(ms * 1000 / 2);
	elapsed_ns += clock_ns(CLOCK_MONOTONIC);
	fence();
	printf("%ld %lld\n", used_us() - before_us, elapsed_ns);
}

static void refuse_getppid(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	check(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "seccomp");
}

/* Also prints the address that mmap gave. */
static void odd_calls(long unused)
{
	struct sigaction action = { .sa_handler = ignore };
	char *words[] = { "true", NULL };
	pid_t self = getpid();

	print_tid();
	sigaction(SIGUSR1, &action, NULL);
	refuse_getppid();
	fence();
	syscall(BAD_NUMBER);
	syscall(-5L);
	syscall(SYS_getppid);
	kill(self, SIGUSR1);
#ifdef __x86_64__
	__asm__ __volatile__("int $0x80"
			     : "=a"(unused)
			     : "a"(COMPAT_INOTIFY_ADD_WATCH), "b"(-1), "c"(0), "d"(1)
			     : "r8", "r9", "r10", "r11", "memory");
#endif
	printf("%ld\n",
	       syscall(SYS_mmap, 0, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	fflush(stdout);
	syscall(SYS_execveat, AT_FDCWD, "/bin/true", words, environ, 0);
	check(0, "execveat");
}

static void *replace_process(void *unused)
{
	print_tid();
	execl("/bin/true", "true", NULL);
	return NULL;
}

static void exec_in_thread(long unused)
{
	pthread_t thread;

	print_tid();
	pthread_create(&thread, NULL, replace_process, NULL);
	pause();
}

static void *take_name(void *name)
{
	prctl(PR_SET_NAME, name);
	print_tid();
	usleep(1000);
	return NULL;
}

static void odd_names(long unused)
{
	char *names[] = { "</script><b>'\"&", "a\tb\nc\x1b[31m", "\xff\xfe caf\xc3\xa9" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, take_name, names[i]);
		pthread_join(thread, NULL);
	}
}

/* Of every three, one begins with "KUTA", one does not, and one is too short to be hashed. */
static void packets(long count)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	char wanted[40] = "KUTAP: a message to look for", other[40] = "something else", got[40];
	socklen_t length = sizeof(address);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	check(!bind(fd, (void *)&address, length) && !getsockname(fd, (void *)&address, &length) &&
		      !connect(fd, (void *)&address, length),
	      "socket");
	print_tid();
	while (count--) {
		kutap_message_sent("hello", wanted, sizeof(wanted));
		check(send(fd, wanted, sizeof(wanted), 0) > 0 &&
			      send(fd, other, sizeof(other), 0) > 0 && send(fd, wanted, 31, 0) > 0,
		      "send");
		for (int i = 0; i < 3; i++)
			check(recv(fd, got, sizeof(got), 0) > 0, "recv");
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long count);
	} workloads[] = {
		{ "calls", calls },	    { "moved-calls", moved_calls },
		{ "pages", pages },	    { "bad-pages", bad_pages },
		{ "spin", spin },	    { "spin-and-sleep", spin_and_sleep },
		{ "odd-calls", odd_calls }, { "exec-in-thread", exec_in_thread },
		{ "odd-names", odd_names }, { "packets", packets },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(workloads) / sizeof(*workloads); i++) {
		if (strcmp(argv[1], workloads[i].name) == 0) {
			workloads[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: work WORKLOAD [COUNT]\n");
	return 2;
}

// SPDX-License-Identifier: MIT
/*
 * scenes SCENE [NUMBER]
 *
 * Things that a tracer can easily take for something else. The thread of interest is named "subject".
 */
/* Before glibc 2.36 it cannot follow linux/fs.h, which linux/io_uring.h includes. */
#include <sys/mount.h>

#include <linux/filter.h>
#include <linux/fuse.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "device.h"

#define BOX "/sys/fs/cgroup/box"
#define NS_PER_MS 1000000L

static void take_name(const char *name)
{
	CHECK(prctl(PR_SET_NAME, name) == 0);
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static void spin(long ms)
{
	for (long end_ns = now_ns() + ms * NS_PER_MS; now_ns() < end_ns;)
		for (volatile int i = 0; i < 10000; i++)
			;
}

/* Returns only in the parent. */
static pid_t start_spinner(const char *name, long ms)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (!child) {
		take_name(name);
		spin(ms);
		_exit(0);
	}
	return child;
}

static void become_real_time(void)
{
	CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) == 0);
}

static void pin(pid_t pid, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(sched_setaffinity(pid, sizeof(set), &set) == 0);
}

static void move_to_box(pid_t pid)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", pid);
	CHECK(write_text(BOX "/cgroup.procs", text));
}

static void refused_calls(long count)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sync, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};

	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
		      &(struct sock_fprog){ COUNT_OF(code), code }) == 0);
	while (count--)
		CHECK(syscall(SYS_sync) < 0);
}

static void do_nothing(int signal)
{
}

/* Each handler returns to a call that failed, so rt_sigreturn restores -EINTR. */
static void handled_signals(long count)
{
	sigset_t blocked, none;

	sigemptyset(&none);
	sigfillset(&blocked);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGUSR1, do_nothing);
	while (count--)
		CHECK(raise(SIGUSR1) == 0 && sigsuspend(&none) < 0);
}

/* One process freezes the cgroup, and another thaws it. */
static void frozen(long ms)
{
	pid_t subject = start_spinner("subject", 3 * ms), thawer;

	take_name("freezer");
	move_to_box(subject);
	usleep(ms * 500);
	CHECK(write_text(BOX "/cgroup.freeze", "1"));
	thawer = fork();
	if (!thawer) {
		take_name("thawer");
		usleep(ms * 1000);
		_exit(!write_text(BOX "/cgroup.freeze", "0"));
	}
	while (wait(NULL) > 0)
		continue;
}

/* Real-time, so that no switch follows the move. */
static void moves_itself(long ms)
{
	become_real_time();
	move_to_box(0);
	spin(ms);
}

static void moved_by_another(long ms)
{
	pid_t subject;

	pin(0, 0);
	subject = start_spinner("subject", 1000 * ms);
	take_name("mover");
	pin(subject, 1);
	CHECK(sched_setscheduler(subject, SCHED_FIFO, &(struct sched_param){ 1 }) == 0);
	usleep(ms * 1000);
	move_to_box(subject);
	usleep(ms * 1000);
	syscall(SYS_getsid, 0);
	usleep(ms * 1000);
	kill(subject, SIGKILL);
	wait(NULL);
}

static void beside_a_hog(long ms, void (*set_policy)(void))
{
	pid_t hog = start_spinner("bystander", 2 * ms);

	set_policy();
	spin(ms);
	kill(hog, SIGKILL);
	wait(NULL);
}

static void take_small_deadline_budget(void)
{
	const struct {
		__u32 size, policy;
		__u64 flags, nice_and_priority, runtime_ns, deadline_ns, period_ns;
	} attributes = { 48, SCHED_DEADLINE, 0, 0, 5 * NS_PER_MS, 50 * NS_PER_MS, 50 * NS_PER_MS };

	CHECK(syscall(SYS_sched_setattr, 0, &attributes, 0) == 0);
}

static void deadline_loop(long ms)
{
	beside_a_hog(ms, take_small_deadline_budget);
}

static void real_time_loop(long ms)
{
	beside_a_hog(ms, become_real_time);
}

/* Its timers land on a busy thread. */
static void timed_waits(long ms)
{
	start_spinner("bystander", 3 * ms);
	usleep(ms * 1000);
	poll(NULL, 0, (int)ms);
	wait(NULL);
}

/* A forced asynchronous read, which a worker does and then goes idle. */
static void uring_worker(long kib)
{
	struct io_uring_params params = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &params);
	char *queue = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	void *buffer = malloc(kib << 10);

	CHECK(queue != MAP_FAILED && request != MAP_FAILED);
	request->opcode = IORING_OP_READ;
	request->flags = IOSQE_ASYNC;
	request->fd = open("/dev/zero", O_RDONLY);
	request->addr = (__u64)buffer;
	request->len = kib << 10;
	*(__u32 *)(queue + params.sq_off.tail) = 1;
	CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
	usleep(20000);
	free(buffer);
}

/* Real-time, so that no kernel thread runs on the new CPU before the faults do. */
static void faults_on_a_new_cpu(long count)
{
	long page = getpagesize();
	volatile char *memory =
		mmap(NULL, count * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, count * page, MADV_NOHUGEPAGE);
	become_real_time();
	CHECK(write_text("/sys/devices/system/cpu/cpu1/online", "1"));
	pin(0, 1);
	for (long i = 0; i < count; i++)
		memory[i * page] = 1;
}

static int pause_for_ever(void *unused)
{
	for (;;)
		syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	return 0;
}

static int named_pause(void *name)
{
	take_name(name);
	return pause_for_ever(NULL);
}

static pid_t start_task(int (*run)(void *), int flags, void *argument)
{
	const size_t stack_bytes = 1024 + 65536 * !(flags & CLONE_THREAD);
	char *stack = malloc(stack_bytes);
	pid_t task = stack ? clone(run, stack + stack_bytes, CLONE_VM | flags, argument) : -1;

	CHECK(task > 0);
	return task; /* NOLINT(clang-analyzer-unix.Malloc): the task keeps its stack */
}

/* The parent of a vfork sleeps uninterruptibly. That many idle threads stand beside it. */
static void hung_in_vfork(long idle_threads)
{
	take_name("idler");
	/* Binds the symbol here, since the threads' stacks are too small for the dynamic linker. */
	syscall(SYS_getpid);
	while (idle_threads--)
		start_task(pause_for_ever, CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES | CLONE_FS,
			   NULL);
	if (!fork()) {
		take_name("subject");
		start_task(named_pause, CLONE_VFORK, "child");
		_exit(0);
	}
	wait(NULL);
}

/* Serves one empty file, but never answers its closing. */
static void serve_fuse(int device)
{
	static char request[FUSE_MIN_READ_BUFFER * 2];
	const struct fuse_in_header *header = (void *)request;

	while (read(device, request, sizeof(request)) > 0) {
		struct {
			struct fuse_out_header header;
			union {
				struct fuse_init_out init;
				struct fuse_open_out open;
			};
		} reply = { { sizeof(reply.header), 0, header->unique } };

		if (header->opcode == FUSE_INIT) {
			reply.init = (struct fuse_init_out){ FUSE_KERNEL_VERSION, 31 };
			reply.header.len += sizeof(reply.init);
		} else if (header->opcode == FUSE_OPEN) {
			reply.header.len += sizeof(reply.open);
		} else {
			reply.header.error = -ENOSYS;
		}
		if (header->opcode != FUSE_FLUSH && header->opcode != FUSE_INTERRUPT)
			CHECK(write(device, &reply, reply.header.len) > 0);
	}
}

/*
 * An exec closes descriptors while it holds the lock that the thread's files in /proc take. The
 * signal makes its wait an uninterruptible one. Killing this process ends it.
 */
static void hung_in_exec(long unused)
{
	int device = open("/dev/fuse", O_RDWR);
	char options[96];

	take_name("server");
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0", device,
		 S_IFREG);
	close(creat("/tmp/fuse-file", 0600));
	CHECK(mount("scene", "/tmp/fuse-file", "fuse", 0, options) == 0);
	if (!fork()) {
		close(device);
		take_name("subject");
		CHECK(open("/tmp/fuse-file", O_RDONLY | O_CLOEXEC) >= 0);
		ualarm(100000, 0);
		execl("/bin/sleep", "sleep", "0", NULL);
	}
	serve_fuse(device);
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*run)(long number);
	} scenes[] = {
		{ "refused-calls", refused_calls },
		{ "handled-signals", handled_signals },
		{ "frozen", frozen },
		{ "moves-itself", moves_itself },
		{ "moved-by-another", moved_by_another },
		{ "deadline-loop", deadline_loop },
		{ "real-time-loop", real_time_loop },
		{ "timed-waits", timed_waits },
		{ "uring-worker", uring_worker },
		{ "faults-on-a-new-cpu", faults_on_a_new_cpu },
		{ "hung-in-vfork", hung_in_vfork },
		{ "hung-in-exec", hung_in_exec },
	};

	require_guest();
	for (size_t i = 0; count > 1 && i < COUNT_OF(scenes); i++) {
		if (strcmp(words[1], scenes[i].name) == 0) {
			take_name("subject");
			scenes[i].run(count > 2 ? strtol(words[2], NULL, 10) : 0);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: scenes SCENE [NUMBER]\n");
	return 2;
}

/* SPDX-License-Identifier: MIT */
/*
 * Makes .kutap files for tests, on standard output.
 *
 *	mktrace [--zstd] <SCRIPT
 *	mktrace [--zstd] --events N [--cpus N] [--cpu-stride N] [--threads N] [--seed N] [--wild]
 *	mktrace [--zstd] --events N --connections N [--cpus N] [--seed N]
 *
 * The second form is the random machine of workload.h, and the third the server of service.c.
 * With --stacks, either gets those of sampler.h. A script looks like this:
 *
 *	thread api 100
 *	0     0 run api			# at time 0, on CPU 0
 *	10us  0 syscall_enter read 3
 *	+2us  0 switch idle sleeping	# 2 us after the line above
 *	50us  0 wakeup api
 *	55us  0 switch api
 *	60us  0 syscall_exit read 4096
 *	end 100us
 *
 * Words may be "quoted", and may hold \" and \xNN. Numbers are as in C. Events are sorted by time,
 * so each CPU can be written by itself. A CPU is unrecorded until its first event, and idle if that
 * is not `run`. standard_names.c has the names that need no declaring.
 *
 * Declarations:
 *	thread LABEL TID [name=LABEL] [pid=TID] [process=NAME] [start=NS] [cgroup=ID]
 *	       [priority=120] [+kernel]		Two labels with one TID are a reused id.
 *	end TIME				By default, that of the last event.
 *	header [source=tracefs] [utc_offset_s=N] [later=TIME]
 *	fact host|kernel|architecture|cpu_model|clock|recorder_version|hooks|missing_hooks|warning|
 *	     firing_rule|firing_thread|firing|known_hooks|limitation|trimmed TEXT [scope=N]
 *	name syscall|trap|vector|softirq|errno|cgroup|quota|cgroup_stat|symbol|tracepoint|counter
 *	     |thread_states|edge_request|edge_wait|container|pod|process ID TEXT [scope=N]
 *		A container's or pod's ID is as in its cgroup's path.
 *	tcp LABEL LOCAL REMOTE [netns=N] [+accepted|+connected|+listening]
 *		An address is like 127.0.0.1:80 or [::1]:80.
 *	unix LABEL ID PEER_ID [path=PATH] [peer_pid=N] [+accepted|+connected|+listening]
 *	file LABEL PATH [inode=1] [device=MAJOR:MINOR]
 *	pipe LABEL INODE [path=PATH] [device=MAJOR:MINOR]
 *	frame LABEL [function=LABEL] [object=/usr/bin/app] [build_id=HEX] [offset=N] [file=PATH]
 *	      [line=N] [+kernel] [+inlined] [+jit]
 *	stack LABEL FRAME... [+truncated] [+no_user]
 *		Innermost first. A FRAME that is not declared above is a function of /usr/bin/app,
 *		or as k:NAME one of the kernel.
 *	stacks [min_wait=1ms] [period=10ms] [skipped=N] [skipped_wait=TIME] [overwritten=N]
 *	       [not_unwound=N] [+kernel_only]
 *
 * Events, each after TIME CPU. Operands left out at the end are zero; THREAD is a label or `idle`.
 *	run THREAD [in=CALL] [+unsure]		Also ends a gap or a stop.
 *	switch THREAD runnable|sleeping|blocked|io|stopped|dead|parked|unknown [in=CALL] [+unsure]
 *		THREAD comes, and the other leaves in that state. A thread resumes the call that it
 *		was in, unless in= names another or none.
 *	syscall_enter CALL ARG [+compat]	syscall_exit CALL RESULT [+compat]
 *	fault_enter [+user] [+write]		fault_exit [+major] [+estimated]
 *	irq_enter IRQ NAME [+vector]		irq_exit IRQ NAME [+vector]
 *	softirq_enter NUMBER			softirq_exit NUMBER
 *	sched_enter				sched_exit
 *	idle_enter STATE			idle_exit
 *	wakeup THREAD [LAST_CPU] [SOFTIRQ_PLUS_ONE] [+irq|+softirq|+hrtimer]
 *	migrate THREAD CPU			call CALL [+compat]
 *	freeze CGROUP				frozen
 *	fork THREAD				rename THREAD NAME
 *	exec [THREAD that it becomes]		exit
 *	gap					lost syscall|fault|irq|sched|mark|other|nmi COUNT
 *	stop					counts IPC_MILLI LLC_MISSES
 *	mark LABEL ID				number LABEL VALUE
 *	rpc begin|response|switch|end ID METHOD	lock contended|acquired|released ID NAME
 *	queue in|out ID NAME			message in|out HASH BYTES
 *	packet in|out HASH			ipi CPU
 *	frequency CPU KHZ			sample ADDRESS [+user]
 *	futex ADDRESS OPERATION			steal NS
 *	throttle CPU CGROUP RUNQUEUE		unthrottle CPU CGROUP RUNQUEUE
 *	reclaim_enter|reclaim_exit reclaim|cgroup_reclaim|compaction
 *	socket connect|establish|accept|arrive|read|write|shutdown|hangup|close LABEL BYTES SEQUENCE
 *	resource LABEL
 *	tracepoint FORMAT_ID DATA		counter TRACK VALUE
 *	stack wait|sample THREAD STACK DURATION	stack waker THREAD STACK DURATION WOKEN
 *		These begin at TIME, so a waker's wakeup is DURATION later.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sampler.h"
#include "script.h"

static const struct option options[] = {
	{ "events", required_argument, NULL, 'e' },
	{ "cpus", required_argument, NULL, 'c' },
	{ "cpu-stride", required_argument, NULL, 'd' },
	{ "threads", required_argument, NULL, 't' },
	{ "connections", required_argument, NULL, 'n' },
	{ "seed", required_argument, NULL, 's' },
	{ "stacks", no_argument, NULL, 'k' },
	{ "wild", no_argument, NULL, 'w' },
	{ "zstd", no_argument, NULL, 'z' },
	{ 0 },
};

static void write_script(bool compress)
{
	char *text = NULL;
	size_t capacity = 0;

	script_write(getdelim(&text, &capacity, '\0', stdin) > 0 ? text : "", STDOUT_FILENO,
		     compress);
	free(text);
}

int main(int argc, char **argv)
{
	struct workload workload = { .cpus = 4, .threads = 32 };
	__typeof__(workload_write) *write_workload = workload_write;
	struct kutap_error error;
	int key;

	while ((key = getopt_long(argc, argv, "", options, NULL)) != -1) {
		uint64_t number = optarg ? strtoull(optarg, NULL, 0) : 0;

		if (key == 'e')
			workload.events = number;
		else if (key == 'c' && number)
			workload.cpus = number;
		else if (key == 'd')
			workload.cpu_stride = number;
		else if (key == 't' && number)
			workload.threads = number;
		else if (key == 'n')
			workload.connections = number;
		else if (key == 's')
			workload.seed = number;
		else if (key == 'k')
			write_workload = workload_write_with_stacks;
		else if (key == 'w')
			workload.wild = true;
		else if (key == 'z')
			workload.compress = true;
		else
			break;
	}
	if (key != -1 || optind < argc) {
		fputs("mktrace: wrong arguments; see the head of mktrace.c\n", stderr);
		return 2;
	}
	if (!workload.events) {
		write_script(workload.compress);
	} else if (write_workload(&workload, STDOUT_FILENO, &error)) {
		fprintf(stderr, "mktrace: %s\n", error.message);
		return 1;
	}
	return 0;
}

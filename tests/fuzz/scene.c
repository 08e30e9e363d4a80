// SPDX-License-Identifier: MIT
#include "scene.h"

#include <stdlib.h>
#include <sys/mman.h>

#include <kutap/export.h>

#include "script.h"
#include "workload.h"

static const char script[] =
	"fact firing_rule runqueue>20us\n"
	"fact firing_thread api\n"
	"fact firing \"40000 60000 100 100 1000 0\"\n"
	"name cgroup 7 /shop.slice\n"
	"name quota 7 \"1000 10000\"\n"
	"name cgroup_stat 7 \"nr_throttled 1\\x0athrottled_usec 5\"\n"
	"name cgroup_stat 7 \"nr_throttled 2\\x0athrottled_usec 25\" scope=1\n"
	"name symbol 0x4010 main scope=100\n"
	"name tracepoint 300 disk:queue\n"
	"name tracepoint 300 \"name: queue\\x0aID: 300\\x0aformat:\\x0a"
	"field:short common_type; offset:0; size:2; signed:0;\\x0a"
	"field:int depth; offset:8; size:4; signed:1;\\x0a"
	"field:char comm[4]; offset:12; size:4; signed:0;\\x0a"
	"field:__data_loc char[] path; offset:16; size:4; signed:0;\\x0a"
	"field:__rel_loc u8[] raw; offset:16; size:4; signed:0;\\x0a"
	"field:u16 pair[2]; offset:20; size:4; signed:0;\\x0a"
	"field:void * at; offset:16; size:8; signed:0;\\x0a"
	"field:char rest[]; offset:24; size:0; signed:0;\\x0a\" scope=1\n"
	"name counter 0 disk:queue.depth/comm,at\n"
	"33us 0 tracepoint 300 \"\\x2c\\x01..tid.\\x05\\x01\\x01\\x01sda1........<b>\"\n"
	"150us 0 tracepoint 300 \"\\x2c\\x01..tid.\\x09\\x01\\x01\\x01sda1........end\"\n"
	"thread api 100 cgroup=7\n"
	"thread aide 101 pid=100 process=api cgroup=7\n"
	"thread hog 200 priority=50\n"
	"thread reborn 200 start=99\n"
	"thread kworker 30 +kernel\n"
	"tcp served 10.0.0.1:80 10.0.0.2:5000 +accepted netns=4\n"
	"tcp remote [::1]:5001 [2001:db8::1]:53 +connected\n"
	"unix near 5 6 path=/run/db.sock peer_pid=100 +connected\n"
	"unix far 6 5 path=/run/db.sock peer_pid=100 +accepted\n"
	"file log /var/log/a-name-that-takes-more-than-one-record-of-text/\\xff.log device=8:1\n"
	"pipe fifo 9\n"
	"1us 0 socket establish served\n"
	"4us 0 socket accept served\n"
	"9us 0 socket arrive served 10 1\n"
	"10500ns 0 socket read served 10 1\n"
	"14us 0 socket connect remote\n"
	"15us 0 socket write near 4\n"
	"31us 1 resource log\n"
	"33us 1 socket read far 4\n"
	"37us 1 socket write far 2\n"
	"40us 1 resource fifo\n"
	"100500ns 0 resource near\n"
	"104us 0 socket read near 2\n"
	"133us 0 socket write served 20 1\n"
	"138us 0 socket hangup served\n"
	"150us 0 socket close served\n"
	"name device 0x800000 sda\n"
	"11us 1 dirty 0x800000 64\n"
	"11us 1 reclaim_limit 7 high\n"
	"16us 1 block_queue 0x800000 100 8 +write\n"
	"22us 1 block_issue 0x800000 100 8\n"
	"24us 1 block_complete 0x800000 100 8\n"
	"28us 1 kernel_lock mutex 0x1234 table_lock\n"
	"45us 1 signal 200 19\n"
	"55us 1 dirty_throttle 0x800000\n"
	"110us 0 memory_high 7 high\n"
	"stacks min_wait=5us period=10us skipped=1 skipped_wait=9us\n"
	"frame inner +inlined object=/bin/api build_id=c0ffee offset=64 file=a.h line=3\n"
	"frame outer function=\"a;<\\xff>\" object=/bin/api build_id=c0ffee offset=64\n"
	"frame method +jit function= object=\n"
	"stack locking k:schedule inner outer main\n"
	"stack running method main +truncated\n"
	"stack faulting k:schedule +no_user\n"
	"13us 0 stack sample api running 10us\n"
	"18us 0 stack wait api locking 82us\n"
	"18us 1 stack waker aide running 22us api\n"
	"20us 1 stack wait aide faulting 10us\n"
	"34us 1 stack sample aide locking 10us\n"
	"0 0 run api\n"
	"1us 0 frequency 0 2400000\n"
	"2us 0 mark request 1\n"
	"3us 0 rpc begin 9 get\n"
	"4us 0 queue out 9 inbox\n"
	"5us 0 syscall_enter read 3\n"
	"6us 0 irq_enter 24 eth0\n"
	"7us 0 packet in 0x1234\n"
	"8us 0 irq_exit 24 eth0\n"
	"8us 0 softirq_enter 3\n"
	"10us 0 softirq_exit 3\n"
	"11us 0 syscall_exit read -11\n"
	"12us 0 message in 0x1234 64\n"
	"13us 0 counts 1500 12\n"
	"14us 0 sample 0x4010 +user\n"
	"15us 0 lock contended 5 table\n"
	"16us 0 syscall_enter futex 0\n"
	"17us 0 futex 0x7000 0\n"
	"18us 0 switch hog sleeping\n"
	"30us 0 steal 2000\n"
	"35us 0 ipi 1\n"
	"90us 0 exit\n"
	"100us 0 switch api dead\n"
	"101us 0 syscall_exit futex 0\n"
	"102us 0 lock acquired 5 table\n"
	"103us 0 number depth 4\n"
	"110us 0 throttle 0 7 1\n"
	"111us 0 switch idle runnable\n"
	"112us 0 idle_enter 1\n"
	"130us 0 idle_exit\n"
	"131us 0 unthrottle 0 7 1\n"
	"132us 0 switch api runnable\n"
	"133us 0 rpc end 9 get\n"
	"134us 0 mark /request 1\n"
	"135us 0 fork reborn\n"
	"136us 0 migrate reborn 1\n"
	"137us 0 mark request 2\n"
	"139us 0 mark /request 2\n"
	"2us 1 run aide\n"
	"3us 1 queue in 9 inbox\n"
	"10us 1 fault_enter +user +write\n"
	"12us 1 reclaim_enter reclaim\n"
	"15us 1 reclaim_exit reclaim\n"
	"20us 1 switch kworker io\n"
	"25us 1 wakeup aide 1\n"
	"30us 1 switch aide parked\n"
	"32us 1 fault_exit +major\n"
	"38us 1 lock released 5 table\n"
	"39us 1 syscall_enter futex 1\n"
	"40us 1 wakeup api 0\n"
	"41us 1 syscall_exit futex 1\n"
	"50us 1 rename aide \"a<\\xff>\"\n"
	"60us 1 gap\n"
	"70us 1 lost syscall 12\n"
	"70us 1 run idle\n"
	"140us 1 switch reborn runnable\n"
	"141us 1 exec\n"
	"145us 1 stop\n"
	"end 160us\n";

#define POD "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"
#define CONTAINER "3f9a1c0b77de5a4e9d2c6b8f01234567fedcba98765432100123456789abcdef"

/* A snapshot of a light recording, with containers, listed threads and a step of the wall clock. */
static const char light_script[] =
	"fact hooks switch,irq,vector,wakeup,task,futex,socket,file,stack,wait_call,transfer\n"
	"fact known_hooks switch,syscall,fault,softirq,socket,file,stack,wait_call,transfer\n"
	"fact limitation \"pods have no names\"\n"
	"fact firing_rule request>20us\n"
	"fact firing_thread api\n"
	"fact firing \"5000 60000 100 100 1000 1 7 80 90000\"\n"
	"fact clock_step \"50000 1700000000000000000 1700003600000000000\"\n"
	"name cgroup 7 /kubepods/burstable/pod" POD "/" CONTAINER "\n"
	"name pod " POD " cart-7d9f8-x2x4z scope=1\n"
	"name pod " POD " shop scope=2\n"
	"name container " CONTAINER " redis\n"
	"name process 100 \"1 0 7 api: worker\"\n"
	"name process 100 \"1 40000 7 api: busy\" scope=1\n"
	"name thread_states 0 \"110000 111000\"\n"
	"name thread_states 0 \"500 500 2 0 0 0 0 120 50 7\\x09hung\\x09hung\\x09nfs_wait\\x0a"
	"501 500 4 1 1023 1 0 120 51 7\\x09cold\\x09hung\\x09\\x0a\" scope=1\n"
	"name thread_states 500 \"1adb0 1 0 9 800001 0 0 0 /mnt/data\" scope=2\n"
	"thread api 100 cgroup=7\n"
	"thread db 200\n"
	"tcp served 10.0.0.1:80 10.0.0.2:5000 +accepted\n"
	"tcp asking 127.0.0.1:5001 127.0.0.1:5432 +connected\n"
	"tcp asked 127.0.0.1:5432 127.0.0.1:5001 +accepted\n"
	"file log /var/log/db device=8:1\n"
	"stack asleep k:schedule k:io_schedule fsync main\n"
	"20us 1 stack wait db asleep 60us\n"
	"0 0 run api +unsure\n"
	"0 1 run idle +unsure\n"
	"4us 0 socket establish served\n"
	"5us 0 socket arrive served 10 1\n"
	"7us 0 socket read served 10 1\n"
	"9us 0 socket arrive asked 4 1\n"
	"10us 0 wakeup db 1 4 +softirq\n"
	"11us 1 switch db runnable +unsure\n"
	"12us 1 socket read asked 4 1\n"
	"13us 0 socket write asking 4 1\n"
	"14us 0 call read\n"
	"14us 0 switch idle sleeping +unsure\n"
	"20us 1 call fsync\n"
	"20us 1 switch idle io +unsure\n"
	"78us 1 irq_enter 24 disk\n"
	"79us 1 wakeup db 1\n"
	"79us 1 irq_exit 24 disk\n"
	"80us 1 switch db runnable +unsure\n"
	"80us 1 call fsync\n"
	"80us 1 resource log\n"
	"84us 1 socket arrive asking 2 1\n"
	"84us 1 call write\n"
	"84us 1 wakeup api 0\n"
	"85us 1 socket write asked 2 1\n"
	"86us 0 switch api runnable +unsure\n"
	"87us 0 socket read asking 2 1\n"
	"90us 0 socket write served 20 1\n"
	"92us 1 freeze 7\n"
	"95us 0 call futex\n"
	"95us 0 futex 0x7000 0\n"
	"95us 0 frozen\n"
	"95us 0 switch idle stopped +unsure\n"
	"end 120us\n";

static struct input make_scripted(const char *text, bool compress)
{
	int fd = memfd_create("scene", 0);

	script_write(text, fd, compress);
	return take_file(fd);
}

struct input make_scene(bool compress)
{
	return make_scripted(script, compress);
}

struct input make_light_scene(void)
{
	return make_scripted(light_script, false);
}

struct input make_trimmed_scene(void)
{
	struct kutap_selection window = { sizeof(window), 22000, 100000 };
	struct kutap_trim_options options = { sizeof(options), &window };
	struct input file = make_scene(false);
	int fd = memfd_create("trimmed", 0);
	struct kutap_trace *trace;

	REQUIRE(kutap_trace_open_memory(file.data, file.bytes, &trace, NULL) == 0);
	REQUIRE(kutap_trace_trim(trace, &options, fd, NULL, NULL) == 0);
	kutap_trace_close(trace);
	free(file.data);
	return take_file(fd);
}

struct input make_random_trace(uint64_t seed, bool compress)
{
	struct workload workload = {
		.seed = seed,
		.events = 80,
		.cpus = 1 + seed % 3,
		.threads = 4,
		.wild = seed % 2,
		.compress = compress,
	};
	int fd = memfd_create("random", 0);

	REQUIRE(workload_write(&workload, fd, NULL) == 0);
	return take_file(fd);
}

struct input convert(struct input file, uint32_t format)
{
	struct kutap_export_options options = { sizeof(options), .format = format };
	int fd = memfd_create("converted", 0);
	struct kutap_trace *trace;

	REQUIRE(kutap_trace_open_memory(file.data, file.bytes, &trace, NULL) == 0);
	REQUIRE(kutap_trace_export(trace, &options, fd, NULL) == 0);
	kutap_trace_close(trace);
	free(file.data);
	return take_file(fd);
}

// SPDX-License-Identifier: MIT
/* Trigger rules as people write them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "reading.h"
#include "record/options.h"

static struct kt_rule parsed(const char *text)
{
	struct kutap_error error;
	struct kt_rule rule;

	if (kt_rule_parse(text, &rule, &error))
		fail_msg("%s", error.message);
	assert_string_equal(rule.text, text);
	free(rule.text);
	rule.text = NULL;
	return rule;
}

static void each_kind(void **state)
{
	struct kt_rule rule = parsed("runqueue>20ms");

	assert_int_equal(rule.trigger.watch, KUTAP_WATCH_RUNQUEUE);
	assert_int_equal(rule.threshold_ns, 20000000);
	rule = parsed(" syscall : fsync > 80µs , comm = a-name-of-more-than-15 ");
	assert_int_equal(rule.trigger.watch, KUTAP_WATCH_SYSCALL);
	assert_int_equal(rule.trigger.slots[0], SYS_fsync);
	assert_int_equal(rule.threshold_ns, 80000);
	assert_string_equal(rule.trigger.comm, "a-name-of-more-");
	rule = parsed("interval:db::get a->b>1.5s");
	assert_int_equal(rule.trigger.watch, KUTAP_WATCH_INTERVAL);
	assert_string_equal(rule.trigger.label, "db::get a->b");
	rule = parsed("mark:0123456789abcdef0123456789abcdef");
	assert_int_equal(rule.trigger.watch, KUTAP_WATCH_MARK);
	assert_memory_equal(rule.trigger.label, "0123456789abcdef0123456789abcdef", 32);
}

static void rules_on_threads(void **state)
{
	struct kt_call_set waiting;

	assert_int_equal(parsed("blocked > 1s").trigger.watch, KUTAP_WATCH_BLOCKED);
	assert_int_equal(parsed("oncpu>1s,comm=a").trigger.watch, KUTAP_WATCH_ONCPU);
	assert_true(parsed("syscall: * >1s").is_any_call);
	assert_true(parsed("syscall:'*'>1s").is_any_call);
	assert_false(parsed("syscall:read>1s").is_any_call);
	kt_waiting_calls_get(&waiting);
	assert_true(kt_call_set_has(&waiting, SYS_epoll_pwait));
	assert_true(kt_call_set_has(&waiting, kt_syscall_slot_named("futex_time64", true)));
	assert_false(kt_call_set_has(&waiting, SYS_fsync));
	assert_false(kt_call_set_has(&waiting, KUTAP_SLOT_NONE));
}

static void ports(void **state)
{
	static const char *const alike[] = {
		"request>1s,port=80,443,comm=a",
		"request > 1s , comm = a , port = 80 , 443 ",
		"request>1s,port=80,comm=a,port=443,80",
		"request>1s,port='80, 443',comm=a",
	};
	struct kt_rule rule = parsed("request>1s");

	assert_int_equal(rule.trigger.watch, KUTAP_WATCH_REQUEST);
	assert_true(kutap_trigger_has_port(&rule.trigger, 0) &&
		    kutap_trigger_has_port(&rule.trigger, 80));
	for (size_t i = 0; i < sizeof(alike) / sizeof(*alike); i++) {
		rule = parsed(alike[i]);
		assert_memory_equal(rule.trigger.ports, ((uint16_t[]){ 80, 443, 0, 0 }),
				    sizeof(rule.trigger.ports));
		assert_string_equal(rule.trigger.comm, "a");
		assert_true(kutap_trigger_has_port(&rule.trigger, 443));
		assert_false(kutap_trigger_has_port(&rule.trigger, 0));
	}
	assert_string_equal(parsed("mark:slow request: port=80").trigger.label,
			    "slow request: port=80");
}

static void quotes_are_no_part_of_a_name(void **state)
{
	struct kt_rule rule = parsed("interval: 'a,b>c' >1s, comm = \"it's, me\"");

	assert_string_equal(rule.trigger.label, "a,b>c");
	assert_string_equal(rule.trigger.comm, "it's, me");
	assert_string_equal(parsed("mark:\"a>b comm=c\"").trigger.label, "a>b comm=c");
	assert_string_equal(parsed("mark:don't,comm=won't").trigger.label, "don't");
	assert_int_equal(parsed("syscall:\"fsync\">1s").trigger.slots[0], SYS_fsync);
}

static void a_long_pattern_is_cut_like_the_names(void **state)
{
	struct kt_rule rule = parsed("mark:a,comm=prometheus-node-*");

	assert_true(kt_comm_matches(rule.trigger.comm, "prometheus-node"));
	assert_true(kt_comm_matches("[worker]", "[worker]"));
}

static void a_cgroup_covers_those_below_it(void **state)
{
	struct kt_rule rule = { .cgroup_path = "a/b" };

	assert_true(kt_rule_covers_cgroup(&rule, "/a/b"));
	assert_true(kt_rule_covers_cgroup(&rule, "/a/b/c"));
	assert_false(kt_rule_covers_cgroup(&rule, "/a/bc"));
	assert_false(kt_rule_covers_cgroup(&rule, "/a"));
}

static void doubtful_rules(void **state)
{
	assert_non_null(strstr(parsed("runqueue>20").warning, "means seconds"));
	assert_non_null(strstr(parsed("runqueue>20m").warning, "means minutes"));
	assert_non_null(strstr(parsed("mark:time*").warning, "no pattern"));
	assert_non_null(strstr(parsed("mark:timeout # why").warning, "is the label"));
	assert_null(parsed("interval:'GET /*'>20 s").warning);
}

static void malformed_rules(void **state)
{
	static const char *const bad[][2] = {
		{ "", "write it like runqueue>20ms, " },
		{ "slow>1s", "write it like runqueue>20ms, " },
		{ "runqueue", "in quotes" },
		{ "runqueue:api>1s", "'runqueue>20ms'" },
		{ "runqueue>", "runqueue>" },
		{ "runqueue>soon", "'soon'" },
		{ "runqueue>0", "above zero" },
		{ "runqueue>25h", "at most 24h" },
		{ "syscall>1s", "'syscall:fsync>50ms'" },
		{ "syscall:fsink>1s", "no system call 'fsink'" },
		{ "syscall:f*>1s", "* alone" },
		{ "syscall:*", "'syscall:fsync>50ms'" },
		{ "blocked:io>1s", "'blocked>200ms'" },
		{ "oncpu", "'oncpu>500ms'" },
		{ "request:80>1s", "'request>100ms,port=80'" },
		{ "request>1s port=80", "put a comma before port=" },
		{ "request>1s,port=80 comm=a", "put a comma before" },
		{ "request>1s,port=0", "'0' is no port" },
		{ "request>1s,port=80,65536", "'65536' is no port" },
		{ "request>1s,port=18446744073709551696", "is no port" },
		{ "request>1s,port=-80", "is no port" },
		{ "request>1s,port=:80", "like port=80,443" },
		{ "request>1s,port=http", "like port=80,443" },
		{ "request>1s,port=80-90", "like port=80,443" },
		{ "request>1s,port=", "only port=N, comm=NAME" },
		{ "request>1s,80", "only port=N, comm=NAME" },
		{ "request>1s,port=1,2,3,4,5", "at most 4 ports" },
		{ "blocked>1s,port=80", "only a request> rule" },
		{ "interval:request", "'interval:request>100ms'" },
		{ "interval:/request>1s", "without its '/'" },
		{ "mark:", "'mark:timeout'" },
		{ "mark:timeout>1s", "'mark:timeout'" },
		{ "mark:0123456789abcdef0123456789abcdefX", "at most 32 bytes" },
		{ "mark:a,", "only comm=NAME, cgroup=PATH" },
		{ "mark:a,pid=1", "only comm=NAME, cgroup=PATH" },
		{ "mark:a,comm=", "only comm=NAME, cgroup=PATH" },
		{ "mark:a,comm=b,comm=c", "once each" },
		{ "mark:a,pod=b,pod=c", "once each" },
		{ "mark:a,pod=b container=c", "put a comma before" },
		{ "mark:a,pod=a/b/c", "pod=[NAMESPACE/]POD" },
		{ "mark:a,container=/b", "one name or pattern" },
		{ "mark:a,namespace=shop", "pod=shop/*" },
		{ "mark:a comm=b", "put a comma before" },
		{ "runqueue>1s,comm=b;cgroup = /", "put a comma before" },
		{ "mark:a mark:b", "a trigger of its own" },
		{ "mark:a' 'mark:b", "a trigger of its own" },
		{ "mark:\"a", "enclose the whole name" },
		{ "mark:a,comm='b'c", "enclose the whole name" },
		{ "mark:a,comm=''", "nothing between the quotes" },
		{ "mark:\u201ca\u201d", "is no quote here" },
		{ "mark:a\u00a0", "invisible character" },
		{ "mark:a,comm=/usr/bin/sleep", "try comm=sleep" },
		{ "mark:a,comm=b|c", "one name, or a pattern" },
		{ "mark:a,comm==b", "one name, or a pattern" },
		{ "mark:a,comm=b[[:digit:]]", "like [0-9]" },
		{ "mark:a,comm=prometheus-*-exporter", "at most 15 bytes" },
		{ "mark:a,cgroup=/no-such.slice/*", "takes no pattern" },
		{ "mark:a,cgroup=/a/../b", "without '..'" },
		{ "mark:a,cgroup=no-such.service", "as in /proc/PID/cgroup" },
		{ "mark:a,cgroup=/no/such/cgroup", "no cgroup '/no/such/cgroup'" },
	};

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
		struct kutap_error error;
		struct kt_rule rule;

		assert_int_equal(kt_rule_parse(bad[i][0], &rule, &error), -EINVAL);
		if (!strstr(error.message, bad[i][1]))
			fail_msg("the message for '%s' is: %s", bad[i][0], error.message);
		kt_rule_free(&rule);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind),
		cmocka_unit_test(rules_on_threads),
		cmocka_unit_test(ports),
		cmocka_unit_test(quotes_are_no_part_of_a_name),
		cmocka_unit_test(a_long_pattern_is_cut_like_the_names),
		cmocka_unit_test(a_cgroup_covers_those_below_it),
		cmocka_unit_test(doubtful_rules),
		cmocka_unit_test(malformed_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

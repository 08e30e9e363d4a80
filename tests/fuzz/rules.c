// SPDX-License-Identifier: MIT
/* Trigger rules, and the other text in a recorder's options. They are only parsed. */
#include <stdlib.h>
#include <string.h>

#include "base/date.h"
#include "record/source.h"
#include "target.h"

static void make_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"runqueue>20ms,comm=api",
		"syscall:fsync > 1.5s, cgroup=/",
		"interval:request>80\xc2\xb5s",
		"mark:timeout,comm=a-rather-long-thread-name",
		"interval:'a,b>c'>20,comm=\"w[0-9]*\",cgroup='//./'",
		"request>100ms,port=80, 443,comm=api,port='1,65535'",
		"runqueue>1s,pod=shop/cart*,container='a/b/c'",
		"blocked>1s",
		"oncpu > 2s",
		"syscall:*>1s",
		"sample, ipi,fault-end",
		"0xffffffff00ff:d1c517e5",
		"1.5GiB",
		"2h",
		"2026-02-28T23:59:60.25+05:30",
		"wait_call,transfer",
		"sched:sched_* if prio < 100",
		"sched:sched_waking.prio/comm,pid",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static bool accepts(struct kutap_recorder_options given)
{
	struct kt_options options = { 0 };
	struct kutap_error error = { 0 };
	int err;

	given.size = sizeof(given);
	given.buffer_bytes = 1 << 20;
	err = require_explained(kt_options_read(&options, &given, &error)
					?: kt_tracepoints_check(&given, &error),
				&error);
	if (!err && options.rule_count) {
		const struct kt_rule *rule = options.rules;

		REQUIRE((rule->trigger.watch == KUTAP_WATCH_MARK) == (rule->threshold_ns == 0));
		REQUIRE(rule->threshold_ns >= 0 && !rule->trigger.comm[KUTAP_COMM_BYTES - 1]);
		REQUIRE(options.hooks & rule->hooks);
		REQUIRE(rule->trigger.watch == KUTAP_WATCH_REQUEST || !rule->trigger.ports[0]);
		REQUIRE(rule->trigger.watch == KUTAP_WATCH_SYSCALL || !rule->is_any_call);
	}
	kt_options_free(&options);
	return !err;
}

static bool is_quantity(const char *text)
{
	char written[KUTAP_DURATION_TEXT_BYTES];
	struct kutap_error error = { 0 };
	int64_t duration_ns;
	uint64_t bytes;

	if (require_explained(kutap_parse_duration(text, &duration_ns, &error), &error))
		return !require_explained(kutap_parse_size(text, &bytes, &error), &error);
	REQUIRE(*kutap_format_duration(duration_ns, written));
	return true;
}

static bool run(const uint8_t *data, size_t bytes, bool thorough)
{
	const char *text = strndup((const char *)data, bytes);
	int takers;

	REQUIRE(text);
	takers = accepts((struct kutap_recorder_options){ .triggers = &text, .trigger_count = 1 }) +
		 accepts((struct kutap_recorder_options){ .with_hooks = text }) +
		 accepts((struct kutap_recorder_options){ .without_hooks = text }) +
		 accepts((struct kutap_recorder_options){ .packet_filter = text }) +
		 accepts((struct kutap_recorder_options){
			 .flags = KUTAP_RECORDER_LIGHT, .triggers = &text, .trigger_count = 1 }) +
		 accepts((struct kutap_recorder_options){ .flags = KUTAP_RECORDER_LIGHT,
							  .without_hooks = text }) +
		 accepts((struct kutap_recorder_options){ .tracepoints = &text,
							  .tracepoint_count = 1 }) +
		 accepts((struct kutap_recorder_options){ .counters = &text, .counter_count = 1 }) +
		 kt_date_parse(text, 3600, &(struct kt_date){ 0 }) + is_quantity(text);
	free((char *)text);
	return takers;
}

const struct target rules_target = { "rules", make_seeds, run, 5000 };

// SPDX-License-Identifier: MIT
/* Every request's causes, and paths, on scripted servers. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decode/trace.h"
#undef ARRAY_SIZE
#include "reading.h"

#define MS INT64_C(1000000)

/* A web server that calls a cache. Its client's first three requests take 3, 5 and 4 ms. */
static const char chain[] =
	"fact hooks switch,syscall,wakeup,socket,signal\n"
	"thread web 100\nthread cache 200\nthread hog 300\nthread job 400\n"
	"tcp in 10.0.0.1:80 10.0.0.9:5000 +accepted\n"
	"tcp out 127.0.0.1:4000 127.0.0.1:6000 +connected\n"
	"tcp served 127.0.0.1:6000 127.0.0.1:4000 +accepted\n"
	"0 0 run web\n0 1 run cache\n0 2 run job\n"
	"1ms 1 socket arrive served 1\n+0 1 socket read served 1\n"
	"2ms 1 socket write served 1\n"
	"10ms 0 socket arrive in 1\n+0 0 socket read in 1\n"
	"13ms 0 socket write in 1\n"
	"20ms 0 socket arrive in 1\n+0 0 socket read in 1\n"
	"25ms 0 socket write in 1\n"
	"30ms 0 socket arrive in 1\n+0 0 socket read in 1\n"
	"34ms 0 socket write in 1\n"
	/* The fourth lies unread in the cache, which a hog keeps from its CPU. */
	"90ms 1 wakeup hog\n+0 1 switch hog runnable\n"
	"100ms 0 socket arrive in 1\n102ms 0 socket read in 1\n"
	"110ms 0 socket write out 1\n+0 0 socket arrive served 1\n"
	"+0 0 syscall_enter read 3\n+0 0 switch idle sleeping\n"
	"1000ms 2 softirq_enter 1\n+0 2 softirq_exit 1\n"
	"2000ms 2 softirq_enter 1\n+0 2 softirq_exit 1\n"
	"2500ms 1 switch cache sleeping\n2510ms 1 socket read served 1\n"
	"2530ms 1 syscall_enter write 3\n+0 1 socket write served 1\n"
	"+0 1 socket arrive out 1\n+0 1 wakeup web\n+0 1 syscall_exit write 1\n"
	"+0 0 switch web\n+0 0 socket read out 1\n+0 0 syscall_exit read 1\n"
	"2540ms 0 socket write in 1\n"
	"2600ms 2 mark batch 7\n2610ms 2 switch hog runnable\n"
	"2640ms 2 switch job sleeping\n2650ms 2 mark /batch 7\n"
	"3100ms 2 softirq_enter 1\n+0 2 softirq_exit 1\n"
	"end 4s\n";

struct log {
	FILE *out;
	char *text;
	size_t bytes;
	int64_t pause_after_ns;
};

static void log_open(struct log *log)
{
	log->out = open_memstream(&log->text, &log->bytes);
}

static void log_expect(struct log *log, const char *expected)
{
	fclose(log->out);
	assert_string_equal(log->text, expected);
	free(log->text);
}

static int log_breakdown(const struct kutap_breakdown *breakdown, void *context)
{
	FILE *out = ((struct log *)context)->out;

	if (!breakdown->share_count)
		return 0;
	fprintf(out, "%s %" PRId64 "-%" PRId64 "%s:",
		breakdown->request  ? breakdown->request->service
		: *breakdown->label ? breakdown->label
				    : breakdown->thread->name,
		breakdown->shares_from_ns / MS, (breakdown->start_ns + breakdown->dur_ns) / MS,
		breakdown->flags & KUTAP_BREAKDOWN_STALLED ? " stalled" : "");
	for (size_t i = 0; i < breakdown->share_count; i++) {
		const struct kutap_share *share = breakdown->shares[i];

		fprintf(out, " %" PRId64 " %s/%s/%s", share->dur_ns / MS,
			kutap_stage_name(share->stage), kutap_cause_name(share->cause),
			share->culprit ? share->culprit->name : "");
	}
	fputc('\n', out);
	return 0;
}

static int pause_late(const struct kutap_period *period, void *context)
{
	return period->start_ns + period->dur_ns > ((struct log *)context)->pause_after_ns;
}

static void expect_causes(struct kutap_trace *trace, struct kutap_causes_options options,
			  const char *expected)
{
	struct log log = { .pause_after_ns = 3000 * MS };
	struct kutap_causes *causes;

	options.size = sizeof(options);
	options.on_breakdown = log_breakdown;
	options.context = &log;
	log_open(&log);
	assert_int_equal(kutap_causes_open(trace, &options, &causes, NULL), 0);
	assert_int_equal(kutap_causes_read(causes, NULL), !!options.on_period);
	kutap_causes_close(causes);
	kutap_trace_close(trace);
	log_expect(&log, expected);
}

static const uint32_t web_port = 80;
static const struct kutap_selection web = { sizeof(web), .ports = &web_port, .port_count = 1 };

#define WHOLE_STALL                                                                 \
	"web :80 100-2540 stalled: 2390 reply/cpu_wait/hog 20 reply/running/cache " \
	"18 none/running/web 10 reply/running/cache 2 unread/running/web\n"

static void a_request_is_followed_to_the_far_end(void **state)
{
	expect_causes(open_script(chain),
		      (struct kutap_causes_options){ .selection = &web, .min_dur_ns = 5 * MS },
		      "web :80 20-25: 5 none/running/web\n" WHOLE_STALL);
}

static void a_lasting_stall_is_named_while_it_lasts_and_counted_once(void **state)
{
	expect_causes(
		open_script(chain),
		(struct kutap_causes_options){ .selection = &web,
					       .kinds = KUTAP_BIT(KUTAP_BREAKDOWN_REQUEST) |
							KUTAP_BIT(KUTAP_BREAKDOWN_OPEN_REQUEST),
					       .min_dur_ns = 10 * MS,
					       .flags = KUTAP_CAUSES_ONCE },
		"web :80 100-1000 stalled: 890 reply/cpu_wait/hog 8 none/running/web "
		"2 unread/running/web\n"
		"web :80 1000-2000 stalled: 1000 reply/cpu_wait/hog\n"
		"web :80 2000-2540 stalled: 500 reply/cpu_wait/hog 20 reply/running/cache "
		"10 reply/running/cache 10 none/running/web\n");
}

static void threads_and_intervals_name_who_delayed_them(void **state)
{
	expect_causes(open_script(chain),
		      (struct kutap_causes_options){ .kinds = KUTAP_BIT(KUTAP_BREAKDOWN_THREAD) |
							      KUTAP_BIT(KUTAP_BREAKDOWN_INTERVAL) },
		      "cache 0-1000: 910 none/cpu_wait/hog\n"
		      "cache 1000-2000: 1000 none/cpu_wait/hog\n"
		      "batch 2600-2650: 30 none/cpu_wait/hog 20 none/running/job\n"
		      "cache 2000-3100: 500 none/cpu_wait/hog\n"
		      "job 2000-3100: 30 none/cpu_wait/hog\n");
}

static void live_a_request_ends_without_waiting_for_the_next(void **state)
{
	struct kutap_causes_options options = { .selection = &web,
						.on_period = pause_late,
						.min_dur_ns = 10 * MS };
	struct kutap_trace *trace = open_script(chain);

	expect_causes(open_script(chain), options, "");
	trace->info.duration_ns = KT_TIME_LIMIT_NS;
	trace->info.file_bytes = 0;
	expect_causes(trace, options, WHOLE_STALL);
}

static void a_request_keeps_its_causes_after_the_histories_have_moved_on(void **state)
{
	struct log script;

	log_open(&script);
	fputs("thread web 100\nthread hog 300\ntcp in 10.0.0.1:80 10.0.0.9:5000 +accepted\n"
	      "0 0 run web\n10ms 0 socket arrive in 1\n+0 0 socket read in 1\n"
	      "11ms 0 switch hog runnable\n19ms 0 switch web sleeping\n20ms 0 socket write in 1\n",
	      script.out);
	for (int i = 0; i < 500; i++)
		fputs("+4ms 0 softirq_enter 1\n+1ms 0 softirq_exit 1\n", script.out);
	fclose(script.out);
	expect_causes(open_script(script.text),
		      (struct kutap_causes_options){ .history_bytes = 32768 },
		      "web :80 10-20: 8 none/cpu_wait/hog 2 none/running/web\n");
	free(script.text);
}

static void expect_path(const struct kutap_path *path, const char *expected)
{
	struct log log;

	log_open(&log);
	for (size_t i = 0; i < path->step_count; i++) {
		const struct kutap_path_step *step = path->steps[i];

		fprintf(log.out, "%*s%" PRId64 "+%" PRId64 " %s %s%s\n", (int)step->depth, "",
			step->start_ns / MS, step->dur_ns / MS, step->thread->name, step->text,
			step == path->root_cause		 ? " *"
			: step->flags & KUTAP_PATH_LEADS_TO_ROOT ? " >"
								 : "");
	}
	log_expect(&log, expected);
}

static void a_path_is_in_order_of_time_beside_a_usual_one(void **state)
{
	struct kutap_trace *trace = open_script(chain);
	struct kutap_explanation_options options = { sizeof(options), &web };
	struct kutap_explanation *explanation;
	const struct kutap_path *path;
	uint64_t ids[3] = { 0, 12345 };

	assert_int_equal(kutap_explanation_open(trace, &options, &explanation, NULL), 0);
	assert_int_equal(kutap_explanation_usual_path(explanation, 0, &path, NULL), 1);
	ids[0] = path->stall->id;
	assert_int_equal(path->stall->dur_ns, path->stall->usual_ns);
	assert_int_equal(kutap_explanation_path(explanation, 0, &path, NULL), 1);
	ids[2] = path->stall->id;
	expect_path(path, "100+2 web unread in a socket of web :80\n"
			  "102+8 web running\n"
			  "110+2420 web waiting for a reply from cache :6000 >\n"
			  " 110+2400 cache unread in a socket of cache :6000 >\n"
			  "  110+2390 cache waiting for CPU 1 behind hog/300 *\n"
			  "  2500+10 cache running\n"
			  " 2510+20 cache running, on a request from 127.0.0.1:4000\n"
			  "2530+10 web running\n");
	assert_int_equal(kutap_explanation_path(explanation, 1, &path, NULL), 0);
	kutap_explanation_close(explanation);

	options = (struct kutap_explanation_options){ sizeof(options), .request_ids = ids,
						      .request_id_count = 3 };
	assert_int_equal(kutap_explanation_open(trace, &options, &explanation, NULL), 0);
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(kutap_explanation_path(explanation, i, &path, NULL), 1);
		assert_int_equal(path->stall->id, ids[2 * i]);
	}
	assert_string_equal(path->root_cause->culprit->name, "hog");
	assert_int_equal(kutap_explanation_path(explanation, 2, &path, NULL), 0);
	kutap_explanation_close(explanation);
	kutap_trace_close(trace);
}

static void a_root_cause_shows_though_it_is_most_of_no_step(void **state)
{
	struct kutap_explanation_options options = { sizeof(options), .label = "job",
						     .max_steps = 4 };
	struct kutap_explanation *explanation;
	const struct kutap_path *path;
	struct kutap_trace *trace;
	struct log script;

	/* It runs for 4 ms in 10, but waits for longer, behind two others. */
	log_open(&script);
	fputs("thread job 100\nthread a 200\nthread b 300\n0 0 run job\n0 0 mark job\n",
	      script.out);
	for (int i = 0; i < 50; i++)
		fputs("+4ms 0 switch a runnable\n+3500us 0 switch b runnable\n"
		      "+2500us 0 switch job runnable\n",
		      script.out);
	fputs("+0 0 mark /job\n", script.out);
	fclose(script.out);
	trace = open_script(script.text);
	assert_int_equal(kutap_explanation_open(trace, &options, &explanation, NULL), 0);
	assert_int_equal(kutap_explanation_path(explanation, 0, &path, NULL), 1);
	assert_non_null(path->root_cause);
	assert_string_equal(path->root_cause->text, "waiting for CPU 0 behind a/200");
	assert_true(path->root_cause->flags & KUTAP_PATH_MIXED);
	kutap_explanation_close(explanation);
	kutap_trace_close(trace);
	free(script.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_is_followed_to_the_far_end),
		cmocka_unit_test(a_lasting_stall_is_named_while_it_lasts_and_counted_once),
		cmocka_unit_test(threads_and_intervals_name_who_delayed_them),
		cmocka_unit_test(live_a_request_ends_without_waiting_for_the_next),
		cmocka_unit_test(a_request_keeps_its_causes_after_the_histories_have_moved_on),
		cmocka_unit_test(a_path_is_in_order_of_time_beside_a_usual_one),
		cmocka_unit_test(a_root_cause_shows_though_it_is_most_of_no_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

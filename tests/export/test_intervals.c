/* SPDX-License-Identifier: MIT */
/* The interval pairer against a plain list, on random begins and ends; and in triggers. */
#include "model/intervals.h"

#include <string.h>

#include "reading.h"
#undef ARRAY_SIZE
#include "record/tracefs/triggers.h"

#define MAX_OPEN 24
#define STEPS 5000

struct begun {
	struct kt_interval_key key;
	int64_t time_ns;
	bool overdue;
};

struct model {
	struct begun open[MAX_OPEN + 1]; /* oldest first */
	size_t count;
	struct kt_interval ended; /* the latest that the pairer reported */
	size_t ended_count;
};

static int take(const struct kt_interval *interval, void *context)
{
	struct model *model = context;

	assert_int_equal(*(const int64_t *)interval->data, interval->start_ns);
	model->ended = *interval;
	model->ended_count++;
	return 0;
}

static void drop(struct model *model, struct begun *begun)
{
	memmove(begun, begun + 1, (model->open + --model->count - begun) * sizeof(*begun));
}

static struct begun *match(struct model *model, const struct kt_interval_key *key,
			   enum kt_pairing_scope scope)
{
	struct begun *found = NULL;

	for (size_t i = model->count; i--;) {
		struct begun *at = &model->open[i];

		if (at->key.label_hash != key->label_hash || at->key.id != key->id)
			continue;
		if (at->key.thread_id == key->thread_id)
			return at;
		if (!found && (scope == KT_PAIR_ANYWHERE ||
			       (scope == KT_PAIR_IN_PROCESS && at->key.pid == key->pid)))
			found = at;
	}
	return found;
}

static void check_end(struct kt_intervals *intervals, struct model *model,
		      const struct kt_interval_key *key, int64_t now, enum kt_pairing_scope scope)
{
	struct begun *wanted = match(model, key, scope);
	size_t before = model->ended_count;

	assert_int_equal(kt_intervals_end(intervals, key, now, scope), 0);
	assert_int_equal(model->ended_count, before + !!wanted);
	if (!wanted)
		return;
	assert_int_equal(model->ended.start_ns, wanted->time_ns);
	assert_int_equal(model->ended.end_ns, now);
	assert_int_equal(model->ended.overdue, wanted->overdue);
	drop(model, wanted);
}

static void check_overdue(struct kt_intervals *intervals, struct model *model, int64_t before_ns)
{
	for (size_t i = 0; i < model->count && model->open[i].time_ns < before_ns; i++) {
		const struct kt_interval *got;

		if (model->open[i].overdue)
			continue;
		model->open[i].overdue = true;
		got = kt_intervals_next_overdue(intervals, before_ns);
		assert_non_null(got);
		assert_int_equal(got->start_ns, model->open[i].time_ns);
	}
	assert_null(kt_intervals_next_overdue(intervals, before_ns));
}

static void it_pairs_as_a_search_of_every_begin_would(void **state)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		struct model model = { 0 };
		struct kt_intervals *intervals = kt_intervals_new_bounded(MAX_OPEN, take, &model);
		uint64_t random = seed;

		assert_non_null(intervals);
		for (int64_t now = 0; now < STEPS; now++) {
			uint64_t bits = next_random(&random), action = next_random(&random) % 8;
			struct kt_interval_key key = { bits & 1, bits >> 1 & 3, bits >> 3 & 3,
						       bits >> 4 & 1 };

			if (action < 3) {
				assert_int_equal(
					kt_intervals_begin(intervals, &key, now, &now, sizeof(now)),
					0);
				model.open[model.count++] = (struct begun){ key, now };
				if (model.count > MAX_OPEN)
					drop(&model, model.open);
			} else if (action < 7) {
				check_end(intervals, &model, &key, now, (bits >> 8) % 3);
			} else {
				check_overdue(intervals, &model, now - (int64_t)(bits >> 8 & 63));
			}
		}
		assert_true(model.ended_count > STEPS / 10);
		kt_intervals_free(intervals);
	}
}

static void mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
		 uint64_t id, uint64_t time_ms)
{
	static const char label[KUTAP_MARK_LABEL_BYTES] = "job";

	kt_triggers_see_mark(triggers, task, kind, id, label, time_ms);
}

static void an_interval_fires_a_tracefs_trigger_once(void **state)
{
	struct kt_options options = { .rule_count = 1 };
	struct kt_tasks tasks = { .options = &options };
	struct kt_task watched = { .public = { .tid = 1, .pid = 1 }, .name = "api" },
		       sibling = { .public = { .tid = 2, .pid = 1 }, .name = "pool" },
		       stranger = { .public = { .tid = 3, .pid = 3 }, .name = "other" };
	struct kt_triggers triggers = { 0 };
	struct kutap_ioc_firing firing;

	assert_int_equal(kt_rule_parse("interval:job>100ms,comm=api", options.rules, NULL), 0);
	assert_int_equal(
		kt_triggers_init(&triggers, &tasks, &(struct kt_source){ .clock_hz = 1000 }), 0);

	mark(&triggers, &watched, KUTAP_MARK_KIND_BEGIN, 7, 10);
	mark(&triggers, &stranger, KUTAP_MARK_KIND_END, 7, 20);
	mark(&triggers, &sibling, KUTAP_MARK_KIND_END, 7, 200);
	assert_true(kt_triggers_take(&triggers, &firing));
	assert_true(firing.tid == 1 && firing.start_ticks == 10 && firing.end_ticks == 200);

	/* One that stays open fires after the grace period, and at its end only reports that. */
	mark(&triggers, &watched, KUTAP_MARK_KIND_BEGIN, 8, 1000);
	kt_triggers_scan(&triggers, 1350);
	assert_false(kt_triggers_have_fired(&triggers));
	kt_triggers_scan(&triggers, 1351);
	assert_true(kt_triggers_take(&triggers, &firing));
	assert_int_equal(firing.flags, KUTAP_FIRING_UNFINISHED);
	kt_triggers_scan(&triggers, 2000);
	mark(&triggers, &watched, KUTAP_MARK_KIND_END, 8, 3000);
	assert_true(kt_triggers_take(&triggers, &firing));
	assert_true(firing.flags & KUTAP_FIRING_STALL_END && firing.end_ticks == 3000);
	assert_false(kt_triggers_have_fired(&triggers));

	kt_triggers_free(&triggers);
	kt_rule_free(options.rules);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_pairs_as_a_search_of_every_begin_would),
		cmocka_unit_test(an_interval_fires_a_tracefs_trigger_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

// SPDX-License-Identifier: MIT
/* The public calls that open and read the causes, and the pass's alarm. */
#include "analyze/explain/causes.h"

#include "analyze/explain/text.h"
#include "base/abi.h"

#define DEFAULT_PERIOD_NS NS_PER_S
#define DEFAULT_MIN_OPEN_NS (100 * NS_PER_MS)
/* An alarm brings the history of every CPU up to date, so it is not set for each request. */
#define MIN_ALARM_NS NS_PER_MS
#define UPDATE_NS (250 * NS_PER_MS)
#define ALL_KINDS (KUTAP_BIT(KUTAP_BREAKDOWN_THREAD + 1) - 1)

/* No thread has targets, so this is never called. Setting it makes the timeline keep histories. */
static void keep_histories(struct kt_timeline *timeline, struct kt_task *task)
{
}

static void on_alarm(struct kt_timeline *timeline, int64_t now_ns)
{
	struct kutap_causes *causes = (struct kutap_causes *)timeline;
	bool is_last = now_ns == INT64_MAX;
	int pause = 0;

	if (causes->is_live && !is_last && now_ns >= causes->next_update_ns) {
		causes->next_update_ns = now_ns + UPDATE_NS;
		timeline->out_of_memory |= !!kt_cgroups_update(timeline->cgroups);
	}
	timeline->peek_ns = is_last ? 0 : now_ns;
	kt_due_run(causes, now_ns);
	if (causes->period_from_ns != KT_NEVER)
		pause = kt_periods_run(causes, MIN(now_ns, timeline->trace->info.duration_ns),
				       is_last);
	else if (!is_last && now_ns >= timeline->trace->listed.begin_ns)
		kt_periods_begin(causes, now_ns);
	timeline->peek_ns = 0;
	timeline->result = causes->result ?: pause;
	if (!is_last)
		timeline->alarm_ns = MIN(MAX(kt_due_next_ns(causes), now_ns + MIN_ALARM_NS),
					 kt_periods_next_ns(causes));
}

static int check_options(struct kutap_causes_options *options, struct kutap_error *error)
{
	if (options->kinds & ~ALL_KINDS)
		return kt_too_new(error, "kind of breakdown");
	if (options->flags & ~(KUTAP_CAUSES_ONCE | KUTAP_CAUSES_NO_ADDRESSES))
		return kt_too_new(error, "flag");
	if (options->period_ns < 0 || options->min_dur_ns < 0 || options->min_open_ns < 0)
		return kt_fail(error, -EINVAL, "a duration is negative: use 0 for the default");
	if (!options->on_breakdown && !options->on_period)
		return kt_fail(error, -EINVAL, "set on_breakdown or on_period, to get the results");
	options->kinds =
		options->on_breakdown ? options->kinds ?: KUTAP_BIT(KUTAP_BREAKDOWN_REQUEST) : 0;
	options->period_ns = MIN(options->period_ns ?: DEFAULT_PERIOD_NS, KT_TIME_LIMIT_NS);
	options->min_open_ns = options->min_open_ns ?: DEFAULT_MIN_OPEN_NS;
	return 0;
}

static int load_stacks(struct kutap_causes *causes, struct kutap_error *error)
{
	struct kutap_explanation *explanation = causes->explanation;
	struct kt_target window = {
		.from_ns = causes->selection.from_ns,
		.to_ns = MIN(causes->selection.to_ns, explanation->trace->info.duration_ns),
	};
	struct kt_target *list = &window;

	return kt_stack_index_load(&explanation->stacks, explanation->trace, &list,
				   !causes->is_live, error);
}

static int set_up(struct kutap_causes *causes, struct kutap_trace *trace, struct kutap_error *error)
{
	struct kt_timeline *timeline = &causes->pass.timeline;
	int err = check_options(&causes->options, error)
		?: kt_selection_init(&causes->selection, trace, causes->options.selection, error)
		?: kt_explanation_new(trace, &(struct kutap_explanation_options){ 0 },
				      &causes->explanation, error);

	if (err)
		return err;
	causes->is_live = trace->info.duration_ns == KT_TIME_LIMIT_NS && !trace->info.file_bytes;
	causes->period_from_ns = KT_NEVER;
	causes->pass.explanation = causes->explanation;
	causes->pass.follows_many = true;
	*timeline = kt_explanation_timeline(causes->explanation);
	timeline->flush = keep_histories;
	timeline->history_bytes = MIN(causes->options.history_bytes, SIZE_MAX);
	timeline->on_alarm = on_alarm;
	timeline->on_request = kt_due_add_request;
	timeline->on_transfer = kt_due_add_transfer;
	if (kt_causes_wants(causes, KUTAP_BREAKDOWN_INTERVAL))
		timeline->on_interval = kt_due_add_interval;
	if (kt_causes_wants(causes, KUTAP_BREAKDOWN_THREAD))
		timeline->on_segment = kt_periods_watch;
	kt_due_init(causes);
	err = kt_timeline_open(timeline, 0, KT_TIME_LIMIT_NS, error) ?: load_stacks(causes, error);
	if (!err && !causes->is_live)
		kt_periods_begin(causes, 0);
	return !err && causes->result ? kt_no_memory(error) : err;
}

int kutap_causes_open(struct kutap_trace *trace, const struct kutap_causes_options *options,
		      struct kutap_causes **result, struct kutap_error *error)
{
	struct kutap_causes *causes = calloc(1, sizeof(*causes));
	int err;

	*result = NULL;
	if (!causes)
		return kt_no_memory(error);
	err = kt_struct_import(&causes->options, sizeof(causes->options), options, error)
		      ?: set_up(causes, trace, error);
	if (err)
		kutap_causes_close(causes);
	else
		*result = causes;
	return err;
}

void kutap_causes_close(struct kutap_causes *causes)
{
	if (!causes)
		return;
	kt_due_free(causes);
	kt_periods_free(causes);
	kt_timeline_free(&causes->pass.timeline);
	kt_output_clear(&causes->outline);
	kt_output_clear(&causes->words);
	kt_output_clear(&causes->stall);
	kutap_explanation_close(causes->explanation);
	kt_selection_free(&causes->selection);
	free(causes->stand_in);
	free(causes);
}

int kutap_causes_read(struct kutap_causes *causes, struct kutap_error *error)
{
	struct kt_timeline *timeline = &causes->pass.timeline;
	int result = 0;

	if (!causes->result && !timeline->has_finished)
		result = kt_timeline_run(timeline, error);
	if (result < 0 && result != -EAGAIN)
		causes->result = causes->result ?: result;
	return causes->result == -ENOMEM ? kt_no_memory(error) : causes->result ?: result;
}

const char *kutap_causes_service_name(const struct kutap_causes *causes, uint32_t index)
{
	const struct kt_service *service =
		kt_services_get(causes->explanation->connections.services, index);

	return service ? service->name : NULL;
}

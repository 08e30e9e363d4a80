// SPDX-License-Identifier: MIT
/* Finds the worst stalls on the machine, beginning with what fired a trigger. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/phrases.h"

#define DEFAULT_FINDINGS 10
#define MAX_FINDINGS 1000
/* More are explained than are wanted, since many turn out to be alike. */
#define CANDIDATES_PER_FINDING 4
#define MIN_CANDIDATES 40
/* So that one process's crowd of threads does not hide every other's stall. */
#define CANDIDATES_PER_PROCESS 12
#define BEFORE_A_MARK_NS (100 * NS_PER_MS)

struct survey {
	size_t stalled_threads;
	const struct kutap_thread *worst_thread;
	struct kt_episode worst;
	int64_t blind_ns;
};

static const struct kutap_thread *firing_thread(struct kutap_explanation *explanation,
						const struct kt_timeline *timeline)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kutap_thread *found = NULL;

	/* If its id was reused, it is the first that lived until the stall. */
	for (size_t i = 0; i < timeline->track_capacity; i++) {
		const struct kt_track *track = timeline->tracks[i];

		if (!track || track->thread->tid != firing->tid)
			continue;
		found = track->thread;
		if (track->end_ns > firing->start_ns)
			break;
	}
	explanation->unseen_thread = (struct kutap_thread){
		.tid = firing->tid,
		.pid = firing->pid,
		.name = firing->thread_name,
		.process_name = firing->thread_name,
		.priority = 120,
	};
	return found ?: &explanation->unseen_thread;
}

static bool add_firing(struct kutap_explanation *explanation, const struct kt_timeline *timeline)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kt_selection *selection = &explanation->selection;
	int64_t from_ns, to_ns;

	if (!firing)
		return true;
	from_ns = firing->start_ns - (firing->dur_ns > 0 ? 0 : BEFORE_A_MARK_NS);
	from_ns = MIN(MAX(from_ns, selection->from_ns), selection->to_ns);
	to_ns = MIN(firing->start_ns + MAX(firing->dur_ns, 0), selection->to_ns);
	if (to_ns <= from_ns &&
	    (selection->from_ns || selection->to_ns < explanation->trace->info.duration_ns))
		return true;
	return kt_explanation_add(explanation, KUTAP_STALL_FIRING,
				  firing_thread(explanation, timeline), from_ns,
				  MAX(to_ns, from_ns));
}

static int by_worst(const void *left, const void *right)
{
	const struct kt_track *a = *(struct kt_track *const *)left;
	const struct kt_track *b = *(struct kt_track *const *)right;

	return KT_DESCENDING(a->episodes.worst.delay_ns, b->episodes.worst.delay_ns)
		       ?: KT_DESCENDING(b->thread->index, a->thread->index);
}

/*
 * A stall that goes on through much of a large trace is explained by a portion of it, and by the
 * same one as the others if it can be, so that the trace is not read twice.
 */
static void crop(const struct kutap_explanation *explanation, struct kt_subject *subject)
{
	int64_t portion_ns = kt_trace_portion_ns(explanation->trace);

	if (subject->to_ns - subject->from_ns <= portion_ns ||
	    subject->worst.longest_ns > portion_ns / 2)
		return;
	subject->cropped = true;
	for (size_t i = 0; explanation->subjects[i] != subject; i++) {
		const struct kt_subject *other = explanation->subjects[i];

		if (other->cropped && other->from_ns >= subject->from_ns &&
		    other->to_ns <= subject->to_ns) {
			subject->from_ns = other->from_ns;
			subject->to_ns = other->to_ns;
			return;
		}
	}
	subject->from_ns += (subject->to_ns - subject->from_ns - portion_ns) / 2;
	subject->to_ns = subject->from_ns + portion_ns;
}

static bool add_candidate(struct kutap_explanation *explanation, const struct kt_track *track)
{
	const struct kt_episode *worst = &track->episodes.worst;
	struct kt_subject *subject;
	size_t siblings = 0;

	for (size_t i = 0; i < explanation->subject_count; i++)
		siblings += explanation->subjects[i]->thread->pid == track->thread->pid;
	if (siblings >= MAX(CANDIDATES_PER_PROCESS, explanation->max_stalls))
		return true;
	subject = kt_explanation_add(explanation, KUTAP_STALL_FOUND, track->thread, worst->start_ns,
				     worst->end_ns);
	if (!subject)
		return false;
	subject->worst = *worst;
	crop(explanation, subject);
	subject->stall_count = track->episodes.stall_count;
	subject->stalled_ns = track->episodes.stalled_ns;
	return true;
}

/* The recorder waits for its own output. A replay's threads have names that begin with a colon. */
static bool is_recorder(const struct kutap_thread *thread)
{
	return !strcmp(thread->process_name, "kutap") && *thread->name != ':';
}

static bool choose_candidates(struct kutap_explanation *explanation,
			      const struct kt_timeline *timeline, struct survey *survey)
{
	size_t wanted = MAX(explanation->max_stalls * CANDIDATES_PER_FINDING, MIN_CANDIDATES);
	struct kt_track **tracks = calloc(timeline->track_capacity + 1, sizeof(void *));
	bool done = true;
	size_t count = 0;

	if (!tracks)
		return false;
	for (size_t i = 0; i < timeline->track_capacity; i++)
		if (timeline->tracks[i] && timeline->tracks[i]->episodes.worst.delay_ns &&
		    !is_recorder(timeline->tracks[i]->thread))
			tracks[count++] = timeline->tracks[i];
	qsort(tracks, count, sizeof(void *), by_worst);
	if (count) {
		survey->worst = tracks[0]->episodes.worst;
		survey->worst_thread = tracks[0]->thread;
	}
	for (size_t i = 0; i < count && tracks[i]->episodes.stall_count && done; i++) {
		survey->stalled_threads++;
		if (explanation->subject_count < wanted)
			done = add_candidate(explanation, tracks[i]);
	}
	free(tracks);
	return done;
}

static int run_survey(struct kutap_explanation *explanation, struct survey *survey,
		      struct kutap_error *error)
{
	const struct kt_selection *selection = &explanation->selection;
	struct kt_timeline timeline = kt_explanation_timeline(explanation);
	bool whole = kt_trace_is_small(explanation->trace);
	int err = kt_timeline_read(&timeline, whole ? 0 : selection->from_ns - NS_PER_S,
				   whole ? KT_TIME_LIMIT_NS : selection->to_ns + NS_PER_S, error);

	if (!err && !(add_firing(explanation, &timeline) &&
		      choose_candidates(explanation, &timeline, survey)))
		err = kt_no_memory(error);
	survey->blind_ns = timeline.blind_ns;
	kt_timeline_free(&timeline);
	return err;
}

/* Equal for stalls that tell the same story. */
static uint64_t story_of(const struct kutap_stall *stall)
{
	const struct kutap_part *root = stall->root_cause, *own = root;
	uint64_t story;

	if (!root)
		return 0;
	for (size_t i = 0; i < stall->part_count; i++)
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			if (stall->parts[i]->roots[j] == root)
				own = stall->parts[i];
	story = kt_mix(kt_mix(own->cause, own->futex), root->cause);
	/* Late softirqs hold up far more than their own thread. */
	story = kt_mix(story, kt_serves_interrupts(stall->thread));
	return kt_mix(story, root->culprit ? root->culprit->pid
					   : kt_hash(root->name, strlen(root->name), 0));
}

static struct kt_subject *find_alike(const struct kutap_explanation *explanation,
				     const uint64_t *stories, size_t count,
				     const struct kt_subject *subject)
{
	for (size_t i = 0; i < count; i++) {
		struct kt_subject *earlier = explanation->subjects[i];

		if (earlier->from_ns < subject->to_ns && subject->from_ns < earlier->to_ns &&
		    stories[i] == stories[count])
			return earlier;
	}
	return NULL;
}

/* Drops those that were no stall on a closer look, and lets one stand for all that are alike. */
static int sift(struct kutap_explanation *explanation, struct survey *survey,
		struct kutap_error *error)
{
	uint64_t *stories = calloc(explanation->subject_count + 1, sizeof(*stories));
	struct kt_view *view = &explanation->stall_view;
	int err = stories ? 0 : kt_no_memory(error);
	size_t kept = 0;

	for (size_t i = 0; i < explanation->subject_count && !err; i++) {
		struct kt_subject *subject = explanation->subjects[i], *alike;

		if (subject->kind == KUTAP_STALL_FOUND &&
		    kt_subject_weight(subject) < explanation->min_delay_ns) {
			survey->stalled_threads--;
			continue;
		}
		err = kt_view_fill(view, explanation, subject, error);
		stories[kept] = err ? 0 : story_of(&view->stall);
		alike = find_alike(explanation, stories, kept, subject);
		if (alike) {
			alike->alike_count += alike->thread->index != subject->thread->index;
			continue;
		}
		explanation->subjects[i] = explanation->subjects[kept];
		explanation->subjects[kept++] = subject;
	}
	free(stories);
	kt_explanation_truncate(explanation, MIN(kept, explanation->max_stalls));
	return err;
}

static const char *sum_up(struct kutap_explanation *explanation, const struct survey *survey)
{
	const struct kutap_info *info = &explanation->trace->info;
	struct kt_view *words = &explanation->words;
	const char *limit = kt_say_duration(words, explanation->min_delay_ns), *found;
	double blind =
		(double)survey->blind_ns / MAX((double)info->duration_ns * info->cpu_count, 1);

	if (survey->stalled_threads == 1)
		found = kt_say(words, "One thread was held up for %s or more at a stretch.", limit);
	else if (survey->stalled_threads)
		found = kt_say(words, "%s threads were held up for %s or more at a stretch.",
			       kt_say_count(words, survey->stalled_threads), limit);
	else if (survey->worst_thread && survey->worst.delay_ns < explanation->min_delay_ns)
		found = kt_say(
			words,
			"No thread was held up for %s at a stretch. The nearest was %s, with %s.",
			limit, kt_say_thread(words, survey->worst_thread),
			kt_say_duration(words, survey->worst.delay_ns));
	else
		found = kt_say(words, "No thread was held up for %s at a stretch.", limit);
	if (blind < 0.01)
		return found;
	return kt_say(words,
		      "%s %.0f%% of the CPUs' time is lost or unrecorded, and may hide more.",
		      found, blind * 100);
}

int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error)
{
	struct survey survey = { 0 };
	int err;

	explanation->max_stalls = MIN(explanation->max_stalls ?: DEFAULT_FINDINGS, MAX_FINDINGS);
	err = run_survey(explanation, &survey, error) ?: kt_explain_subjects(explanation, error);
	if (err)
		return err;
	kt_explanation_rank(explanation);
	err = sift(explanation, &survey, error);
	explanation->summary = sum_up(explanation, &survey);
	return err;
}

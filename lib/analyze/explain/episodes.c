// SPDX-License-Identifier: MIT
#include "analyze/explain/episodes.h"

static int64_t score(const struct kt_episode *episode, int64_t end_ns)
{
	return episode->delay_ns - (end_ns - episode->start_ns - episode->delay_ns) / 2;
}

void kt_episodes_close(struct kt_episodes *episodes, int64_t min_delay_ns)
{
	if (episodes->peak.delay_ns >= min_delay_ns) {
		episodes->stall_count++;
		episodes->stalled_ns += episodes->peak.delay_ns;
	}
	if (episodes->peak.delay_ns > episodes->worst.delay_ns)
		episodes->worst = episodes->peak;
	episodes->open = episodes->peak = (struct kt_episode){ 0 };
}

void kt_episodes_add(struct kt_episodes *episodes, int64_t start_ns, int64_t end_ns,
		     int64_t min_delay_ns)
{
	struct kt_episode *open = &episodes->open, *peak = &episodes->peak;

	if (!open->delay_ns || score(open, start_ns) <= 0) {
		kt_episodes_close(episodes, min_delay_ns);
		open->start_ns = start_ns;
	}
	open->start_ns = MIN(open->start_ns, start_ns);
	open->end_ns = end_ns;
	open->delay_ns += end_ns - start_ns;
	open->longest_ns = MAX(open->longest_ns, end_ns - start_ns);
	if (score(open, end_ns) > score(peak, peak->end_ns))
		*peak = *open;
}

bool kt_episodes_fill(const struct kt_episodes *episodes, int64_t start_ns, int64_t end_ns)
{
	const struct kt_episode *peak = &episodes->peak;
	int64_t overlap_ns = MIN(end_ns, peak->end_ns) - MAX(start_ns, peak->start_ns);
	double density = (double)peak->delay_ns / (double)MAX(peak->end_ns - peak->start_ns, 1);

	return (double)overlap_ns * density * 2 > (double)(end_ns - start_ns);
}

// SPDX-License-Identifier: MIT
#include "analyze/explain/bursts.h"

static int64_t score(const struct kt_burst *burst, int64_t end_ns)
{
	return burst->delay_ns - (end_ns - burst->start_ns - burst->delay_ns) / 2;
}

void kt_bursts_close(struct kt_bursts *bursts, int64_t min_delay_ns)
{
	if (bursts->peak.delay_ns >= min_delay_ns) {
		bursts->stall_count++;
		bursts->stalled_ns += bursts->peak.delay_ns;
	}
	if (bursts->peak.delay_ns > bursts->worst.delay_ns)
		bursts->worst = bursts->peak;
	bursts->open = bursts->peak = (struct kt_burst){ 0 };
}

void kt_bursts_add(struct kt_bursts *bursts, int64_t start_ns, int64_t end_ns, int64_t min_delay_ns)
{
	struct kt_burst *open = &bursts->open, *peak = &bursts->peak;

	if (!open->delay_ns || score(open, start_ns) <= 0) {
		kt_bursts_close(bursts, min_delay_ns);
		open->start_ns = start_ns;
	}
	open->start_ns = MIN(open->start_ns, start_ns);
	open->end_ns = end_ns;
	open->delay_ns += end_ns - start_ns;
	open->longest_ns = MAX(open->longest_ns, end_ns - start_ns);
	if (score(open, end_ns) > score(peak, peak->end_ns))
		*peak = *open;
}

bool kt_bursts_cover(const struct kt_bursts *bursts, int64_t start_ns, int64_t end_ns)
{
	const struct kt_burst *peak = &bursts->peak;
	int64_t overlap_ns = MIN(end_ns, peak->end_ns) - MAX(start_ns, peak->start_ns);
	double density = (double)peak->delay_ns / (double)MAX(peak->end_ns - peak->start_ns, 1);

	return (double)overlap_ns * density * 2 > (double)(end_ns - start_ns);
}

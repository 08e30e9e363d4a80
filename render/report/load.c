// SPDX-License-Identifier: MIT
#include "report/load.h"

#include <math.h>

#include "picture/words.h"

#define SATURATED 0.9
/* Saturation is worth saying if it fills 1/N of the window. */
#define NOTABLE_SHARE 10

static double share_at(const struct kr_lane *lane, enum kr_colour_class cls, int column)
{
	return lane->shares[cls] ? lane->shares[cls][column] : 0;
}

void kr_load_read(struct kr_load *load, const struct kr_panel *panel)
{
	const struct kr_lane *lane = panel->all_cpus.lanes;
	int columns = panel->ruler.columns;

	*load = (struct kr_load){ panel->ruler.from_ns, panel->ruler.to_ns,
				  .cpu_count = panel->all_cpus.cpu_count };
	for (int step = 0; step < KR_LOAD_STEPS; step++) {
		double left = (double)step * columns / KR_LOAD_STEPS;
		double right = (double)(step + 1) * columns / KR_LOAD_STEPS, busy = 0, idle = 0;

		for (int column = (int)left; column < right && column < columns; column++) {
			double weight = fmin(column + 1, right) - fmax(column, left);

			for (int cls = 0; cls <= CLASS_LAST_RUNNING; cls++)
				busy += weight * share_at(lane, cls, column);
			idle += weight * share_at(lane, CLASS_IDLE, column);
		}
		load->busy[step] = busy + idle > (right - left) * load->cpu_count / 2
					   ? busy / (busy + idle)
					   : -1;
	}
}

int64_t kr_load_saturated_ns(const struct kr_load *load, int64_t from_ns, int64_t to_ns)
{
	double step_ns = (double)(load->to_ns - load->from_ns) / KR_LOAD_STEPS, sum_ns = 0;

	for (int step = 0; step < KR_LOAD_STEPS; step++) {
		double start_ns = (double)load->from_ns + step * step_ns;

		if (load->busy[step] >= SATURATED)
			sum_ns += fmax(0, fmin(start_ns + step_ns, (double)to_ns) -
						  fmax(start_ns, (double)from_ns));
	}
	return llround(sum_ns);
}

bool kr_load_was_saturated(const struct kr_load *load)
{
	return kr_load_saturated_ns(load, load->from_ns, load->to_ns) >
	       (load->to_ns - load->from_ns) / NOTABLE_SHARE;
}

char *kr_load_saturation_text(const struct kr_load *load, char text[KR_TEXT_BYTES])
{
	int64_t whole_ns = load->to_ns - load->from_ns;
	int64_t saturated_ns = kr_load_saturated_ns(load, load->from_ns, load->to_ns);
	bool is_throughout = saturated_ns >= whole_ns - whole_ns / (2 * KR_LOAD_STEPS);
	char cpus[KR_WORD_BYTES];

	if (load->cpu_count > 2)
		snprintf(cpus, sizeof(cpus), "all %u CPUs were", load->cpu_count);
	else
		snprintf(cpus, sizeof(cpus), "%s",
			 load->cpu_count == 2 ? "both CPUs were" : "the one CPU was");
	snprintf(text, KR_TEXT_BYTES, "%s saturated for %s of these %s", cpus,
		 is_throughout ? "all" : DURATION_TEXT(saturated_ns), DURATION_TEXT(whole_ns));
	return text;
}

// SPDX-License-Identifier: MIT
#include "picture/stalls.h"

#include "picture/words.h"

#define MAX_PARTS 7
#define MAX_ROOTS 3
/* A part that is less than the whole by this factor is not worth a line. */
#define NEGLIGIBLE 100

_Static_assert((1 + MAX_ROOTS) * MAX_PARTS + 1 <= KR_MAX_STALL_LINES, "room for every line");

static enum kr_ink ink_of_cause(uint32_t cause)
{
	switch (cause) {
	case KUTAP_CAUSE_RUNNING:
		return INK_USER;
	case KUTAP_CAUSE_CPU_WAIT:
	case KUTAP_CAUSE_THROTTLED:
		return INK_WAIT_CPU;
	case KUTAP_CAUSE_IRQ:
		return INK_IRQ;
	case KUTAP_CAUSE_SOFTIRQ:
		return INK_SOFTIRQ;
	case KUTAP_CAUSE_FAULT:
		return INK_FAULT;
	case KUTAP_CAUSE_RECLAIM:
	case KUTAP_CAUSE_MEMORY:
		return INK_WAIT_MEMORY;
	case KUTAP_CAUSE_LOST:
		return INK_LOST;
	case KUTAP_CAUSE_LOCK:
		return INK_WAIT_LOCK;
	case KUTAP_CAUSE_DISK:
		return INK_WAIT_DISK;
	case KUTAP_CAUSE_NETWORK:
		return INK_WAIT_NETWORK;
	case KUTAP_CAUSE_PIPE:
		return INK_WAIT_PIPE;
	default:
		return INK_WAIT_OTHER;
	}
}

static void word_part(struct kr_stall_line *line, const struct kutap_part *part, bool is_root)
{
	char times[KR_WORD_BYTES] = "";

	*line = (struct kr_stall_line){ part->dur_ns, "", ink_of_cause(part->cause), is_root };
	if (part->count > 1 && part->cause != KUTAP_CAUSE_RUNNING)
		snprintf(times, sizeof(times), ", %s times", COUNT_TEXT(part->count));
	snprintf(line->text, sizeof(line->text), "%s%s%s%s%s", part->text, times,
		 part->flags & KUTAP_PART_INFERRED ? " (inferred)" : "", *part->note ? "; " : "",
		 part->note);
}

size_t kr_stall_lines(const struct kutap_stall *stall,
		      struct kr_stall_line lines[KR_MAX_STALL_LINES])
{
	int64_t least_ns = stall->dur_ns / NEGLIGIBLE, rest_ns = stall->dur_ns;
	size_t count = 0;

	for (size_t i = 0; i < stall->part_count && i < MAX_PARTS; i++) {
		const struct kutap_part *part = stall->parts[i];

		if (i && part->dur_ns < least_ns)
			break;
		word_part(&lines[count++], part, false);
		rest_ns -= part->dur_ns;
		for (size_t j = 0; j < part->root_count && j < MAX_ROOTS; j++)
			if (part->roots[j]->dur_ns >= least_ns)
				word_part(&lines[count++], part->roots[j], true);
	}
	if (rest_ns > 0)
		lines[count++] = (struct kr_stall_line){ rest_ns, "everything else", INK_MUTED };
	return count;
}

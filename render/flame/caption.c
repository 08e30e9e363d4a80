// SPDX-License-Identifier: MIT
/* A flame graph's title, which says what it shows, and its notes, which say what it does not. */
#include <inttypes.h>
#include <string.h>

#include "flame/flame.h"
#include "picture/words.h"

#define MAX_LISTED 3
/* With fewer samples, a share of one half is uncertain by more than ten points. */
#define FEW_SAMPLES 100

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Adds to a list with commas, as in "nginx, process 812, 813". Either array is NULL. */
static void list_selector(char text[KR_TEXT_BYTES], const char *noun, const uint32_t *ids,
			  const char *const *names, size_t count)
{
	for (size_t i = 0; i < count && i <= MAX_LISTED; i++) {
		size_t used = strlen(text), room = KR_TEXT_BYTES - used;
		const char *comma = used ? ", " : "";

		if (i == MAX_LISTED)
			snprintf(text + used, room, " and %zu more", count - i);
		else if (ids)
			snprintf(text + used, room, "%s%s%u", comma, i ? "" : noun, ids[i]);
		else if (names)
			snprintf(text + used, room, "%s%s%s", comma, i ? "" : noun, names[i]);
	}
}

static void describe_selection(const struct kutap_picture *picture, char text[KR_TEXT_BYTES])
{
	const struct kutap_selection *selection = &picture->selection;
	uint64_t request_id = kr_flame_of(picture)->options.request_id;

	*text = '\0';
	if (request_id)
		snprintf(text, KR_TEXT_BYTES, "request %" PRIu64, request_id);
	list_selector(text, "requests to port ", selection->ports, NULL, selection->port_count);
	list_selector(text, "", NULL, selection->comms, selection->comm_count);
	list_selector(text, "process ", selection->pids, NULL, selection->pid_count);
	list_selector(text, "thread ", selection->tids, NULL, selection->tid_count);
	list_selector(text, "cgroup ", NULL, selection->cgroups, selection->cgroup_count);
	list_selector(text, "pod ", NULL, selection->pods, selection->pod_count);
	list_selector(text, "container ", NULL, selection->containers, selection->container_count);
	list_selector(text, "CPU ", selection->cpus, NULL, selection->cpu_count);
}

static void compose_header(struct kutap_picture *picture)
{
	static const char *const kinds[] = {
		[KUTAP_PROFILE_CPU] = "CPU time",
		[KUTAP_PROFILE_WAIT] = "Waiting time",
		[KUTAP_PROFILE_WALL] = "Wall-clock time",
	};
	const struct kr_flame *flame = kr_flame_of(picture);
	const struct kutap_profile_totals *totals = &flame->totals;
	struct kr_panel *panel = picture->panels;
	char subject[KR_TEXT_BYTES];

	describe_selection(picture, subject);
	kr_append(flame->options.title ? picture->summary : picture->title, "%s of %s: %s",
		  kinds[flame->options.kind], *subject ? subject : "all threads",
		  DURATION_TEXT(totals->dur_ns));
	kr_append(picture->title, "%s", flame->options.title ?: "");
	/* A request's own time is its window. */
	panel->ruler.from_ns = totals->from_ns;
	panel->ruler.to_ns = totals->to_ns;
	kr_append(picture->subtitle, "%s on %s", DURATION_TEXT(totals->to_ns - totals->from_ns),
		  *panel->info->host ? panel->info->host : "an unnamed host");
	kr_describe_window(panel, picture->subtitle);
	if (flame->tree.sample_count)
		kr_append(picture->subtitle, "%s sample%s", COUNT_TEXT(flame->tree.sample_count),
			  plural(flame->tree.sample_count));
}

static void note_recording(struct kr_panel *panel, const struct kutap_stack_info *info)
{
	if (!__atomic_load_n(&panel->info->complete, __ATOMIC_ACQUIRE))
		kr_note(panel, true, "The file is cut short or damaged; kutap info says where.");
	if (info->flags & KUTAP_STACKS_KERNEL_ONLY)
		kr_note(panel, true,
			"Only the kernel's part of each stack was recorded; kutap info says why.");
	if (info->skipped)
		kr_note(panel, false,
			"To keep within its budget, the recording skipped %s stack%s in all%s%s%s.",
			COUNT_TEXT(info->skipped), plural(info->skipped),
			info->skipped_wait_ns ? ", with " : "",
			info->skipped_wait_ns ? DURATION_TEXT(info->skipped_wait_ns) : "",
			info->skipped_wait_ns ? " of waiting" : "");
	if (info->overwritten)
		kr_note(panel, true, "The recording lost %s stack%s that it did not read in time.",
			COUNT_TEXT(info->overwritten), plural(info->overwritten));
	if (info->not_unwound)
		kr_note(panel, false,
			"The recording stored %s stack%s without callers in user code.",
			COUNT_TEXT(info->not_unwound), plural(info->not_unwound));
}

static void note_profile(struct kr_panel *panel, const struct kr_flame *flame,
			 const struct kutap_stack_info *info)
{
	const struct kutap_profile_totals *totals = &flame->totals;
	const struct kr_flame_tree *tree = &flame->tree;
	bool has_waits = flame->options.kind != KUTAP_PROFILE_CPU;
	char threshold[KR_WORD_BYTES * 2] = "";

	if (has_waits && info->min_wait_ns)
		snprintf(threshold, sizeof(threshold), " None is taken for a wait under %s.",
			 DURATION_TEXT(info->min_wait_ns));
	if (totals->stackless_ns)
		kr_note(panel, totals->stackless_ns > totals->dur_ns / 2,
			"%s (%s) has no stack, and is named in brackets.%s",
			DURATION_TEXT(totals->stackless_ns),
			KR_PERCENT(totals->stackless_ns, totals->dur_ns), threshold);
	if (tree->sample_count && tree->sample_count < FEW_SAMPLES)
		kr_note(panel, false,
			"Time on a CPU is divided by only %s sample%s, so its shares are rough.",
			COUNT_TEXT(tree->sample_count), plural(tree->sample_count));
	if (has_waits && totals->idle_ns && !(flame->options.flags & KUTAP_FLAME_WITH_IDLE))
		kr_note(panel, false,
			"%s of idle waiting, for work, input or a timer, is left out; --idle adds it.",
			DURATION_TEXT(totals->idle_ns));
	if (tree->classes_used & 1U << FRAME_NARROW)
		kr_note(panel, false,
			"Frames of under %s share one box for each caller, without their callees.",
			DURATION_TEXT(tree->min_ns));
	if (tree->cuts_stacks)
		kr_note(panel, false, "Stacks of over %s frames have lost their middle%s.",
			COUNT_TEXT(tree->max_frames),
			tree->max_frames < flame->limits.max_frames ? ", for want of room"
								    : "; see --depth");
}

void kr_flame_compose_caption(struct kutap_picture *picture)
{
	const struct kutap_stack_info *info = kutap_trace_stack_info(picture->panels->trace);

	compose_header(picture);
	note_profile(picture->panels, kr_flame_of(picture), info);
	note_recording(picture->panels, info);
}

const char *kr_flame_explanation(const struct kr_flame *flame)
{
	if (kr_flame_is_differential(flame))
		return flame->shows_before
			       ? "A box is a function, above its caller. Its width is its time in the first trace, with its callees', so code that only the second has is not drawn. Drawn by kutap."
			       : "A box is a function, above its caller. Its width is its time in the second trace, with its callees', so code that only the first has is not drawn. Drawn by kutap.";
	if (flame->options.request_id)
		return "A box is a function, above its caller. Its width is the request's time in it and its callees. The widest come first, not the earliest. Drawn by kutap.";
	return "A box is a function, above its caller. Its width is the time in it and its callees, summed over threads. The widest come first, not the earliest. Drawn by kutap.";
}

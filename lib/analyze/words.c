// SPDX-License-Identifier: MIT
/* Chooses the few frames of a stack that tell an operator where a thread was. */
#include <ctype.h>

#include "analyze/explain/text.h"

#define KERNEL_FRAMES 2
#define USER_FRAMES 4
#define MAX_NAME_BYTES 72

static bool begins_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

/* Every stack has these: the scheduler, the way into the kernel, and the C library's wrappers. */
static bool says_nothing(const struct kutap_frame *frame)
{
	static const char *const kernel[] = { "schedule",
					      "io_schedule",
					      "preempt_schedule",
					      "cond_resched",
					      "bit_wait",
					      "wait_on_bit",
					      "out_of_line_wait",
					      "wait_for_common",
					      "wait_for_completion",
					      "switch_to",
					      "do_syscall_",
					      "x64_sys_call",
					      "entry_SYSCALL",
					      "asm_",
					      "el0",
					      "invoke_syscall",
					      "do_el0_svc",
					      "irqentry_",
					      "syscall_exit_",
					      "exit_to_user_mode",
					      "resume_user_mode",
					      "ret_from_fork",
					      "traceiter_",
					      "trace_event_",
					      NULL };
	static const char *const libraries[] = { "libc.so", "libc-",  "libpthread",
						 "ld-",	    "[vdso]", NULL };
	const char *slash = strrchr(frame->object, '/');

	if (frame->flags & KUTAP_FRAME_IN_KERNEL)
		return begins_with_any(frame->function + strspn(frame->function, "_"), kernel);
	return begins_with_any(slash ? slash + 1 : frame->object, libraries);
}

/* Without its parameters, and cut if still long. */
static const char *short_name(struct kt_output *out, const char *name)
{
	const char *parameters = name;
	size_t bytes;

	while ((parameters = strchr(parameters + 1, '(')) &&
	       !isalnum((unsigned char)parameters[-1]) && parameters[-1] != '>' &&
	       parameters[-1] != '_')
		;
	bytes = parameters ? (size_t)(parameters - name) : strlen(name);
	if (bytes <= MAX_NAME_BYTES)
		return kt_sprintf(out, "%.*s", (int)bytes, name);
	/* The end of a qualified name says most. It must begin with a whole character. */
	name += bytes - MAX_NAME_BYTES;
	for (bytes = MAX_NAME_BYTES; bytes && (*name & 0xc0) == 0x80; bytes--)
		name++;
	return kt_sprintf(out, "...%.*s", (int)bytes, name);
}

const char *kt_frames_text(struct kt_output *out, struct kt_frames frames, bool with_kernel)
{
	size_t kernel_left = with_kernel ? KERNEL_FRAMES : 0, user_left = USER_FRAMES;
	const char *text = "", *last = "";
	bool skipped = false;

	for (size_t i = 0; i < frames.count && user_left; i++) {
		const struct kutap_frame *frame = frames.frames[i];
		size_t *left = frame->flags & KUTAP_FRAME_IN_KERNEL ? &kernel_left : &user_left;

		if (!*left || !*frame->function || says_nothing(frame) ||
		    !strcmp(frame->function, last)) {
			skipped = true;
			continue;
		}
		text = kt_sprintf(out, "%s%s%s", text,
				  !*text    ? ""
				  : skipped ? " < ... < "
					    : " < ",
				  short_name(out, frame->function));
		last = frame->function;
		skipped = false;
		--*left;
	}
	return text;
}

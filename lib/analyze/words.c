// SPDX-License-Identifier: MIT
#include "analyze/words.h"

#include <ctype.h>
#include <stdio.h>

#include "analyze/common.h"

#define KERNEL_FRAMES 2
#define USER_FRAMES 4
/* Beyond this length, two frames of user code will do. */
#define ENOUGH_BYTES 72
#define MAX_NAME_BYTES 72

static const struct {
	const char *alone;
	const char *rest; /* for the time that has no entry of its own */
} cause_texts[KT_CAUSES] = {
	[KUTAP_CAUSE_UNKNOWN] = { "waiting for something unknown", "waiting for other things" },
	[KUTAP_CAUSE_RUNNING] = { "running", "running other code" },
	[KUTAP_CAUSE_CPU_WAIT] = { "waiting for a CPU", "waiting for a CPU behind others" },
	[KUTAP_CAUSE_THROTTLED] = { "throttled", "throttled by other quotas" },
	[KUTAP_CAUSE_IRQ] = { "interrupted by irqs", "interrupted by other irqs" },
	[KUTAP_CAUSE_SOFTIRQ] = { "interrupted by softirqs", "interrupted by other softirqs" },
	[KUTAP_CAUSE_FAULT] = { "in faults", "in other faults" },
	[KUTAP_CAUSE_RECLAIM] = { "reclaiming memory", "reclaiming or compacting memory" },
	[KUTAP_CAUSE_STEAL] = { "paused by the hypervisor", "paused by the hypervisor" },
	[KUTAP_CAUSE_LOST] = { "out of sight, as events are missing",
			       "out of sight, as events are missing" },
	[KUTAP_CAUSE_LOCK] = { "waiting on a lock", "waiting on other locks or futexes" },
	[KUTAP_CAUSE_DISK] = { "waiting for the disk", "in other waits for the disk" },
	[KUTAP_CAUSE_NETWORK] = { "waiting for the network", "in other waits for the network" },
	[KUTAP_CAUSE_PIPE] = { "waiting on a pipe or local socket",
			       "waiting on other pipes or local sockets" },
	[KUTAP_CAUSE_TIMER] = { "asleep on a timer", "asleep on other timers" },
	[KUTAP_CAUSE_MEMORY] = { "waiting for memory", "in other waits for memory" },
	[KUTAP_CAUSE_CHILD] = { "waiting for a child", "waiting for other children" },
	[KUTAP_CAUSE_IDLE] = { "waiting for work", "waiting for work, from others" },
	[KUTAP_CAUSE_STOPPED] = { "stopped", "stopped at other times" },
	[KUTAP_CAUSE_QUEUED] = { "waiting to be read", "waiting to be read at other times" },
};

const char *kt_cause_text(uint32_t cause)
{
	return cause_texts[cause].alone;
}

const char *kt_other_cause_text(uint32_t cause)
{
	return cause_texts[cause].rest;
}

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
					      "folio_wait_bit",
					      "wait_on_page_bit",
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
	/* A JIT qualifies the program's functions, but not its own stubs or its interpreter. */
	if (frame->flags & KUTAP_FRAME_JIT)
		return !strpbrk(frame->function, ".:");
	return begins_with_any(slash ? slash + 1 : frame->object, libraries) ||
	       !strcmp(frame->function, "_start");
}

/* Without its parameters, nor the result type or folder that a JIT may add. Cut if still long. */
static void add_name(char text[KT_CODE_BYTES], const char *separator,
		     const struct kutap_frame *frame)
{
	const char *name = frame->function, *space;
	const char *parameters = name, *cut = "", *path = strstr(name, " /");
	char shortened[KT_CODE_BYTES];
	size_t bytes, used = strlen(text);

	if (path && strlen(name) < sizeof(shortened)) {
		sprintf(shortened, "%.*s %s", (int)(path - name), name, strrchr(path, '/') + 1);
		name = parameters = shortened;
	}
	while ((parameters = strchr(parameters + 1, '(')) &&
	       !isalnum((unsigned char)parameters[-1]) && parameters[-1] != '>' &&
	       parameters[-1] != '_')
		;
	bytes = parameters ? (size_t)(parameters - name) : strlen(name);
	if (parameters && frame->flags & KUTAP_FRAME_JIT && (space = memrchr(name, ' ', bytes))) {
		name = space + 1;
		bytes = parameters - name;
	}
	if (bytes > MAX_NAME_BYTES) {
		/* The end of a qualified name says most. It must begin with a whole character. */
		name += bytes - MAX_NAME_BYTES;
		for (bytes = MAX_NAME_BYTES; bytes && (*name & 0xc0) == 0x80; bytes--)
			name++;
		cut = "...";
	}
	snprintf(text + used, KT_CODE_BYTES - used, "%s%s%.*s", separator, cut, (int)bytes, name);
}

static size_t first_in_jit(const struct kutap_frame *const *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (frames[i]->flags & KUTAP_FRAME_JIT && !says_nothing(frames[i]))
			return i;
	return 0;
}

const char *kt_code_text(const struct kutap_frame *const *frames, size_t count, bool with_kernel,
			 char text[KT_CODE_BYTES])
{
	size_t kernel_left = with_kernel ? KERNEL_FRAMES : 0, user_left = USER_FRAMES;
	size_t program = first_in_jit(frames, count);
	const char *last = "";
	bool skipped = false;

	*text = '\0';
	for (size_t i = 0; i < count && user_left; i++) {
		const struct kutap_frame *frame = frames[i];
		size_t *left = frame->flags & KUTAP_FRAME_IN_KERNEL ? &kernel_left : &user_left;

		/* Of a runtime's own frames one is enough, so that its program's have room. */
		if (!*left || (i < program && user_left < USER_FRAMES) || !*frame->function ||
		    says_nothing(frame) || !strcmp(frame->function, last)) {
			skipped = true;
			continue;
		}
		add_name(text, !*text ? "" : skipped ? " < ... < " : " < ", frame);
		last = frame->function;
		skipped = false;
		--*left;
		if (user_left < USER_FRAMES - 1 && strlen(text) > ENOUGH_BYTES)
			break;
	}
	return text;
}

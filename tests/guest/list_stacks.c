// SPDX-License-Identifier: MIT
/* Prints a trace's stack information, and then each of its stacks, as lines of JSON. */
#include <inttypes.h>
#include <stdio.h>

#include <kutap/stacks.h>

static void print_text(const char *text)
{
	putchar('"');
	for (; *text; text++)
		printf(*text < ' ' || *text > '~' || *text == '"' || *text == '\\' ? "\\u%04x"
										   : "%c",
		       (unsigned char)*text);
	putchar('"');
}

static int print_sample(const struct kutap_stack_sample *sample, void *context)
{
	printf("{\"kind\": \"%s\", \"start_ns\": %" PRId64 ", \"dur_ns\": %" PRId64
	       ", \"flags\": %u, \"pid\": %u, \"tid\": %u, \"woken\": %u, \"comm\": ",
	       kutap_stack_kind_name(sample->kind), sample->start_ns, sample->dur_ns,
	       sample->stack->flags, sample->thread->pid, sample->thread->tid,
	       sample->woken ? sample->woken->tid : 0);
	print_text(sample->thread->name);
	printf(", \"frames\": [");
	for (size_t i = 0; i < sample->stack->frame_count; i++) {
		const struct kutap_frame *frame = sample->stack->frames[i];

		printf("%s[", i ? ", " : "");
		print_text(frame->function);
		printf(", ");
		print_text(frame->object);
		printf(", %u]", frame->flags);
	}
	puts("]}");
	return 0;
}

int main(int argc, char **argv)
{
	const struct kutap_stack_info *info;
	struct kutap_trace *trace;
	struct kutap_error error;

	if (argc != 2 || kutap_trace_open(argv[1], &trace, &error))
		return 2;
	info = kutap_trace_stack_info(trace);
	if (info)
		printf("{\"flags\": %" PRIu64 ", \"min_wait_ns\": %" PRId64
		       ", \"sample_period_ns\": %" PRId64 ", \"skipped\": %" PRIu64
		       ", \"not_unwound\": %" PRIu64 "}\n",
		       info->flags, info->min_wait_ns, info->sample_period_ns, info->skipped,
		       info->not_unwound);
	else
		puts("null");
	if (kutap_stacks_visit(trace, NULL, print_sample, NULL, &error))
		return 1;
	kutap_trace_close(trace);
	return 0;
}

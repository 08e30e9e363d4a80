// SPDX-License-Identifier: MIT
#include "sampler.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "decode/copy.h"
#include "format/encoder.h"
#include "format/stack_writer.h"

#define PERIOD_NS INT64_C(20000)
#define MIN_WAIT_NS INT64_C(50000)
/* A long silence gets only this many. */
#define MAX_SAMPLES_PER_SPAN 20

struct sampler {
	struct kutap_trace *trace;
	struct kt_stack_writer *writer;
	struct kutap_error *error;
};

static int put(struct sampler *sampler, const struct kutap_span *span, const char *function,
	       int64_t start_ns, int64_t dur_ns)
{
	struct kutap_frame frames[] = { { function, "[kernel]", .flags = KUTAP_FRAME_IN_KERNEL },
					{ "main", "/usr/bin/app", "c0ffee", .offset = 0x1000 } };
	int stack = kt_stack_writer_frames(sampler->writer, frames, 2, 0, sampler->error);
	uint64_t start_ticks = sampler->trace->header.start.ticks + start_ns / WORKLOAD_TICK_NS;
	struct kt_stack_sample sample = {
		.kind = span->kind == KUTAP_SPAN_WAIT ? KUTAP_STACK_WAIT : KUTAP_STACK_SAMPLE,
		.cpu = span->cpu,
		.stack = stack,
		.start_ticks = start_ticks,
		.end_ticks = start_ticks + dur_ns / WORKLOAD_TICK_NS,
		.thread = { span->thread->tid, kt_thread_payload(span->thread) },
	};

	return stack < 0 ? stack : kt_stack_writer_sample(sampler->writer, &sample, sampler->error);
}

static int take_span(const struct kutap_span *span, void *sampler)
{
	int64_t time_ns = roundup(span->start_ns, PERIOD_NS);
	int64_t end_ns = span->start_ns + MIN(span->dur_ns, MAX_SAMPLES_PER_SPAN * PERIOD_NS);
	int err = 0;

	if (span->kind == KUTAP_SPAN_WAIT && span->dur_ns >= MIN_WAIT_NS)
		return put(sampler, span, span->call_name ?: "schedule", span->start_ns,
			   span->dur_ns);
	for (; span->kind < KUTAP_SPAN_IDLE && time_ns < end_ns && !err; time_ns += PERIOD_NS)
		err = put(sampler, span, span->name, time_ns, PERIOD_NS);
	return err;
}

static int append(struct kt_writer *file, void *trace, struct kutap_error *error)
{
	struct kutap_stack_info info = { 0, MIN_WAIT_NS, PERIOD_NS };
	struct sampler sampler = { trace, NULL, error };
	struct kutap_cursor *cursor = NULL;
	char text[KT_STACK_INFO_BYTES];
	int err = kt_writer_name(file, KT_NAME_STACKS, 0, 0, kt_stack_info_format(&info, text),
				 error);

	err = err ?: kt_stack_writer_open(file, &sampler.writer, error);
	err = err ?: kutap_cursor_open(trace, NULL, &cursor, error);
	err = err ?: kutap_cursor_visit(cursor, NULL, take_span, &sampler, error);
	err = err ?: kt_stack_writer_flush(sampler.writer, error);
	kutap_cursor_close(cursor);
	kt_stack_writer_close(sampler.writer);
	return err;
}

int workload_write_with_stacks(struct workload *workload, int fd, struct kutap_error *error)
{
	int plain = memfd_create("plain", 0);
	struct kutap_trace *trace = NULL;
	int err = workload_write(workload, plain, error);

	lseek(plain, 0, SEEK_SET);
	err = err ?: kutap_trace_open_fd(plain, &trace, error);
	err = err ?: kt_trace_copy(trace, fd, append, trace, error);
	kutap_trace_close(trace);
	close(plain);
	return err;
}

/* SPDX-License-Identifier: MIT */
/* Makes a .kutap file from events: an encoder for each CPU in front of a file writer. */
#ifndef KT_BUILDER_H
#define KT_BUILDER_H

#include "format/events.h"
#include "format/writer.h"

struct kt_builder;

/* With clock_hz 1000000000, clock_shift 0 and start.ticks 0, ticks are the trace's own times. */
int kt_builder_open(int fd, const struct kt_file_header *header, bool compress,
		    struct kt_builder **builder, struct kutap_error *error);
void kt_builder_close(struct kt_builder *builder);

/* For names and facts. */
struct kt_writer *kt_builder_writer(struct kt_builder *builder);

/*
 * Adds an event on event->cpu, as format/encoder.h describes. Events must come in order of time
 * across all CPUs. A CPU is unrecorded until its first event. A TRACEPOINT goes to a stream of its
 * own, and a COUNTER is ignored, since readers derive those.
 */
int kt_builder_put(struct kt_builder *builder, uint64_t ticks, const struct kutap_event *event,
		   struct kutap_error *error);

int kt_builder_finish(struct kt_builder *builder, uint64_t end_ticks, struct kutap_error *error);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The real recorder, on rings that the module's own writer fills in this process. Each CPU serves
 * short requests on TCP connections, at about 1.5 million events a simulated second.
 */
#ifndef SIMULATED_CPUS_H
#define SIMULATED_CPUS_H

#include "record/recorder.h"

/* About how long a CPU takes to fill a block. */
#define SIMULATED_BLOCK_NS 3500000

/* It has no name providers, and is not started. End it with kutap_recorder_close(). */
struct kutap_recorder *simulated_recorder(uint32_t cpus, uint32_t ring_blocks, uint32_t flags);

/* Lets that long pass. Only one CPU in every `stride` is busy; the rest serve a few requests. */
void simulate(struct kutap_recorder *recorder, int64_t dur_ns, uint32_t stride);

/* A CPU finishes writing an event whose time it read before the recording's start. */
void simulate_delayed_event(struct kutap_recorder *recorder, uint32_t cpu);

/* The reads that a CPU has made, whose arguments count up from 0. */
uint64_t simulated_reads(const struct kutap_recorder *recorder, uint32_t cpu);

#endif

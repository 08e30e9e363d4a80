/* SPDX-License-Identifier: MIT */
/* The layout of a .kutap file, which kutap(5) describes. The structs are stored as they are. */
#ifndef KT_FILE_H
#define KT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KT_FILE_MAGIC "\x89KUTAP\r\n"
#define KT_FILE_MAGIC_BYTES 8
#define KT_FILE_VERSION 1
#define KT_FILE_PREAMBLE_BYTES 16

#define KT_CHUNK_MAGIC "\xc4KTc"
#define KT_CHUNK_MAGIC_BYTES 4
#define KT_CHUNK_HEADER_BYTES 48

/* Limits, well above real use, that bound what a hostile file can make a reader allocate. */
#define KT_MAX_CPUS 8192
#define KT_MAX_STREAM_CHUNK_BYTES 65536
#define KT_MAX_CHUNK_BYTES (1 << 20)
#define KT_MAX_THREADS (1 << 22)
#define KT_MAX_NAMES (1 << 22)

enum kt_chunk_type {
	KT_CHUNK_HEADER = 1,
	KT_CHUNK_NAMES,
	KT_CHUNK_STREAM, /* part of one stream of one CPU */
	KT_CHUNK_WATERMARK, /* no later chunk holds anything before its ticks; a clock pair */
	KT_CHUNK_INDEX,
	KT_CHUNK_END,
	KT_CHUNK_FRAMES, /* these two: format/stacks.h */
	KT_CHUNK_SAMPLES,
};

enum kt_stream {
	KT_STREAM_ENTRIES,
	KT_STREAM_TRACEPOINTS,
	KT_STREAMS,
};

#define KT_CHUNK_CONTINUES 0x1 /* it goes on with the block of the chunk before */

enum kt_codec {
	KT_CODEC_NONE,
	KT_CODEC_ZSTD,
	KT_CODEC_ZSTD_WORDS, /* stamps become differences, and words are split into byte planes */
};

struct kt_chunk {
	char magic[KT_CHUNK_MAGIC_BYTES];
	uint16_t type;
	uint8_t flags;
	uint8_t codec;
	uint32_t stored_bytes;
	uint32_t raw_bytes;
	uint32_t cpu;
	uint32_t serial; /* counts the chunks of this stream and CPU, so that a missing one shows */
	uint64_t ticks; /* of the block's start */
	uint64_t checksum; /* of the stored bytes */
	uint16_t stream;
	uint16_t clock; /* 0: the header's */
	uint32_t header_checksum; /* of the members above */
};

/* A clock sample: one instant on three clocks. */
struct kt_clock_sample {
	uint64_t ticks;
	int64_t unix_ns;
	int64_t monotonic_ns;
};

#define KT_CLOCK_SAMPLE_BYTES 24

struct kt_file_header {
	uint32_t source; /* enum kutap_source */
	uint32_t clock_shift; /* a tick is 2^clock_shift counts */
	uint64_t clock_hz;
	struct kt_clock_sample start;
	int32_t utc_offset_s;
	uint32_t reserved;
};

#define KT_FILE_HEADER_BYTES 48

/* An INDEX chunk is the offset of the one before it, or 0, and then these. */
struct kt_index_entry {
	uint64_t offset; /* of a chunk of names or stacks, or a STREAM chunk that begins a block */
	uint64_t ticks;
	uint32_t cpu;
	uint16_t type;
	uint16_t stream;
};

#define KT_INDEX_ENTRY_BYTES 24

/* The END chunk. Its size is fixed, so that a reader finds it from the end of the file. */
struct kt_file_end {
	struct kt_file_header header; /* again, in case the first is damaged */
	struct kt_clock_sample sample;
	uint64_t index_offset; /* of the last INDEX chunk */
};

#define KT_END_BYTES (KT_FILE_HEADER_BYTES + KT_CLOCK_SAMPLE_BYTES + 8)

/* A NAMES chunk is a run of: u32 kind, u32 scope, u64 id, u32 length, text. The last one wins. */
enum kt_name_kind {
	KT_NAME_FACT = 1, /* id: enum kt_fact */
	KT_NAME_SYSCALL, /* id: its number; scope: 1 for a 32-bit call */
	KT_NAME_TRAP,
	KT_NAME_VECTOR,
	KT_NAME_SOFTIRQ,
	KT_NAME_ERRNO,
	KT_NAME_CGROUP, /* its path */
	KT_NAME_CGROUP_QUOTA, /* as in cpu.max */
	KT_NAME_CGROUP_STAT, /* as in cpu.stat; scope: 0 when first seen, 1 when last */
	KT_NAME_SYMBOL, /* id: a sampled address; scope: the process, or 0 for the kernel */
	KT_NAME_TRACEPOINT, /* id: its format's id; scope 0: "system:event", 1: the format */
	KT_NAME_COUNTER, /* id: from 0; how to draw a tracepoint's field as a track */
	KT_NAME_DEVICE, /* id: major << 20 | minor */
	KT_NAME_THREAD_STATES = 20, /* format/thread_states.h */
	KT_NAME_EDGE_REQUEST, /* these two: format/edges.h */
	KT_NAME_EDGE_WAIT,
	KT_NAME_STACKS = 30, /* format/stacks.h */
	KT_NAME_CONTAINER = 40, /* these two: format/cgroup_path.h */
	KT_NAME_POD,
	KT_NAME_PROCESS, /* format/process_record.h */
};

enum kt_fact {
	KT_FACT_HOST,
	KT_FACT_KERNEL,
	KT_FACT_ARCHITECTURE,
	KT_FACT_CPU_MODEL,
	KT_FACT_CLOCK,
	KT_FACT_RECORDER_VERSION,
	KT_FACT_HOOKS,
	KT_FACT_MISSING_HOOKS,
	KT_FACT_WARNING, /* scope: from 0; something that went wrong while recording */
	KT_FACT_FIRING_RULE,
	KT_FACT_FIRING_THREAD,
	KT_FACT_FIRING, /* "START_NS DUR_NS TID PID UID UNFINISHED[ KIND PORT TOTAL_NS]" */
	KT_FACT_CLOCK_STEP, /* scope: from 0; "MONOTONIC_NS OLD_OFFSET_NS NEW_OFFSET_NS" */
	KT_FACT_INCOMPLETE, /* "1" in a copy of a trace that was damaged or cut short */
	KT_FACT_KNOWN_HOOKS, /* that the recorder, and its module if it used one, had code for */
	KT_FACT_LIMITATION, /* scope: below the next; what it cannot tell. Redaction keeps it. */
	KT_FACT_TRIMMED, /* in a copy made by trim: "1" if it has every CPU, else "0" */
};

#define KT_MAX_STORED_LIMITATIONS 16

/* Sets the magic and the header's checksum. */
void kt_chunk_pack(const struct kt_chunk *chunk, uint8_t bytes[KT_CHUNK_HEADER_BYTES]);
/* False if the bytes are not a sound chunk header. */
bool kt_chunk_unpack(const uint8_t bytes[KT_CHUNK_HEADER_BYTES], struct kt_chunk *chunk);
uint64_t kt_checksum(const void *data, size_t bytes);

#endif

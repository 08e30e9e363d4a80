/* SPDX-License-Identifier: MIT */
/*
 * Unwinds stacks and names code. Users control the files that this needs, so a helper program opens
 * and parses them, within limits of time and memory. Nothing here touches such a file, and only
 * kt_symbolizer_wait() blocks.
 *
 * Each request that is accepted gets exactly one callback, in the order of submission, from
 * kt_symbolizer_collect(), _wait() or _close(). If the helper fails, the answer is an empty one. A
 * callback may submit requests, and get, hold and put objects. One thread uses a symbolizer.
 */
#ifndef KT_SYMBOLIZER_H
#define KT_SYMBOLIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KT_MAX_OBJECTS 8192
#define KT_MAX_CODE_RANGES 2048
#define KT_MAX_STACK_BYTES 65536
#define KT_MAX_USER_FRAMES 256
#define KT_MAX_INLINED 16 /* functions at one instruction */
#define KT_MAX_NAME_BYTES 512 /* with the NUL. Longer names are cut. */
#define KT_BUILD_ID_TEXT_BYTES 129

/* Registers go by their DWARF numbers. The program counter is apart. */
#ifdef __aarch64__
#define KT_REGISTERS 32 /* x0 to x30, sp */
#define KT_REGISTER_FP 29
#define KT_REGISTER_SP 31
#else
#define KT_REGISTERS 16 /* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15 */
#define KT_REGISTER_FP 6
#define KT_REGISTER_SP 7
#endif
#define KT_ALL_REGISTERS ((uint32_t)((UINT64_C(1) << KT_REGISTERS) - 1))

struct kt_symbolizer;

/* With less memory than this, no helper is started, and every answer is empty. */
#define KT_MIN_PARSER_BYTES (UINT64_C(16) << 20)

/* A recorder's `memory_bytes`: the helper shares its cgroup, and gets half of what is spare. */
uint64_t kt_symbolizer_share_bytes(uint64_t spare_bytes);

/* Zero is the default of each. */
struct kt_symbolizer_options {
	int64_t timeout_ns; /* to parse one file: 10 s. Opening it may take a fifth of that. */
	uint64_t memory_bytes; /* of the parser: 512 MiB */
	uint64_t backlog_bytes; /* of requests that are not yet answered: 8 MiB */
	const char *debug_dir; /* searched before /usr/lib/debug */
	bool debuginfod; /* for KT_OBJECT_STORED: ask the servers of $DEBUGINFOD_URLS */
	bool without_dwarf; /* no inlined functions or lines, which are slow to read */
};

enum kt_object_kind {
	KT_OBJECT_FILE, /* a mapped ELF file. Offsets are in the file. */
	KT_OBJECT_VDSO, /* of 64-bit processes. Offsets are from its start. */
	KT_OBJECT_JIT, /* a process's anonymous code, and its perf map. Offsets are addresses. */
	KT_OBJECT_KERNEL, /* with its modules. Offsets are addresses. */
	KT_OBJECT_STORED, /* a file that a trace knows by its build id */
};

/* Sources that differ only in pid (except for JIT), start, end and mapped_ns are one object. */
struct kt_object_source {
	enum kt_object_kind kind;
	uint32_t pid; /* FILE, JIT: a process that has it, or had it */
	uint64_t start, end; /* FILE: its mapping in that process */
	uint64_t device, inode; /* FILE: as the mapping gives them; makedev(major, minor) */
	uint64_t generation; /* whatever tells apart the users of one inode or pid, or 0 */
	/* FILE: when it was mapped, on CLOCK_MONOTONIC, or 0. A file changed since is refused. */
	int64_t mapped_ns;
	const char *path; /* FILE, STORED: under the process's root */
	const char *build_id; /* in hexadecimal, or NULL. A file with another is refused. */
};

/* Read-only, except for `user`. */
struct kt_object {
	struct kt_object_source source; /* the strings are never NULL */
	uint64_t id; /* from 1; never used again */
	void *user; /* starts as NULL */
};

/* An executable mapping. */
struct kt_code_range {
	uint64_t start, end;
	uint64_t offset; /* of `start` in the object; for JIT, the same as `start` */
	struct kt_object *object; /* NULL if there is none: unwinding stops there */
};

/* A 64-bit thread's user state. It is copied on submission. */
struct kt_unwind_input {
	uint64_t pc;
	uint64_t registers[KT_REGISTERS];
	uint32_t known_registers; /* a bit for each; at least the stack pointer */
	uint64_t pac_mask; /* arm64: the bits of pointer authentication; 0 for those above 48 */
	uint64_t stack_address; /* of the copy's first byte: usually the stack pointer */
	const void *stack;
	size_t stack_bytes;
	/* Return addresses that were walked by frame pointer, from the frame record at chain_fp. */
	const uint64_t *chain;
	size_t chain_count;
	uint64_t chain_fp; /* 0 for the frame pointer register */
	const struct kt_code_range *ranges; /* in ascending order, without overlaps */
	size_t range_count;
};

struct kt_user_frame {
	struct kt_object *object; /* valid during the callback; hold it to keep it */
	uint64_t offset; /* of the running instruction, or within the call instruction */
};

struct kt_unwound {
	const struct kt_user_frame *frames; /* innermost first */
	size_t count;
	bool is_complete; /* it reaches the start of the thread; otherwise it is truncated */
};

/* Texts are untrusted bytes that end in a NUL, and are empty where they are not known. */
struct kt_function {
	const char *name; /* demangled */
	const char *source_file;
	uint32_t line;
};

struct kt_named {
	/* Innermost first: all but the last are inlined. There is always at least one. */
	const struct kt_function *functions;
	size_t count;
	const char *build_id; /* the object's, in hexadecimal */
	const char *module; /* KERNEL: "[kernel]", or a module's "[ext4]" */
};

/* What they are given is valid until they return. */
typedef void kt_unwound_fn(const struct kt_unwound *unwound, void *context);
typedef void kt_named_fn(const struct kt_named *named, void *context);

/* Returns 0 or a negative errno. The helper starts with the first object. Options may be NULL. */
int kt_symbolizer_open(struct kt_symbolizer **symbolizer,
		       const struct kt_symbolizer_options *options);
/* Gives empty answers to what is pending, and frees every object. Takes NULL. */
void kt_symbolizer_close(struct kt_symbolizer *symbolizer);

/*
 * Finds or adds an object, and takes a reference. The helper opens it at once, so call this while
 * the process lives; if that fails, it tries again when another process is given. An open file
 * keeps its mount busy until the last put. Returns 0, -ENOMEM, or -ENOSPC at KT_MAX_OBJECTS.
 */
int kt_object_get(struct kt_symbolizer *symbolizer, const struct kt_object_source *source,
		  struct kt_object **object);
void kt_object_hold(struct kt_object *object);
/* Requests that were submitted before are still answered. Takes NULL. */
void kt_object_put(struct kt_symbolizer *symbolizer, struct kt_object *object);

/*
 * These return 0, -ENOMEM, or -EAGAIN while the backlog is full. Input beyond the limits above is
 * ignored. No name is cached: ask once for each object and offset.
 */
int kt_symbolizer_unwind(struct kt_symbolizer *symbolizer, const struct kt_unwind_input *input,
			 kt_unwound_fn *done, void *context);
int kt_symbolizer_name(struct kt_symbolizer *symbolizer, struct kt_object *object, uint64_t offset,
		       kt_named_fn *done, void *context);

/* Readable when there is something to collect. It stays the same until the close. */
int kt_symbolizer_fd(const struct kt_symbolizer *symbolizer);
/* Runs the callbacks of the answers that have come. Returns how many requests are still pending. */
size_t kt_symbolizer_collect(struct kt_symbolizer *symbolizer);
/* Collects until at most `pending` are left. False if the deadline, on CLOCK_MONOTONIC, came. */
bool kt_symbolizer_wait(struct kt_symbolizer *symbolizer, size_t pending, int64_t deadline_ns);
/* Gives empty answers to all that is pending, so that their contexts can be freed. */
void kt_symbolizer_cancel(struct kt_symbolizer *symbolizer);

/* 0, or the negative errno for which the helper last failed to start or ended. */
int kt_symbolizer_failure(const struct kt_symbolizer *symbolizer);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Marks: an application's own events on kutap's timeline. This header is all that is needed. There
 * is nothing to link, open or set up, and no privilege is required.
 *
 *	kutap_mark_begin("request", id);
 *	handle(request);
 *	kutap_mark_end("request", id);
 *
 * Each mark is one gettid system call with the mark in its unused registers, so it passes seccomp
 * filters, works in containers, and does nothing when nobody records. All are async-signal-safe,
 * and leave errno alone. Only the first 32 bytes of a label count. Anywhere but in a 64-bit
 * program on x86 or Arm Linux they compile to nothing.
 */
#ifndef KUTAP_MARK_H
#define KUTAP_MARK_H

#include <stdint.h>

#define KUTAP_MARK_MAX_LABEL_BYTES 32

/*
 * What the functions below are made of. The layout is compiled into applications, so it never
 * changes: "kutap", a version and the kind; then a number; then the label, padded with zeros.
 */
static inline void kutap_mark_emit(unsigned int kind, const char *label, uint64_t number)
{
#if defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
	uint64_t magic = UINT64_C(0x6b75746170010000) | kind;
	uint64_t text[KUTAP_MARK_MAX_LABEL_BYTES / 8] = { 0 };
	unsigned int i;

	for (i = 0; label && i < KUTAP_MARK_MAX_LABEL_BYTES && label[i]; i++)
		text[i / 8] |= (uint64_t)(unsigned char)label[i] << (i % 8 * 8);
#ifdef __x86_64__
	/* The magic is cleared afterwards, or the next plain gettid could read as a mark. */
	__asm__ __volatile__("movq %[b], %%r10\n\t"
			     "movq %[c], %%r8\n\t"
			     "movq %[d], %%r9\n\t"
			     "movl $186, %%eax\n\t"
			     "syscall\n\t"
			     "xorl %%edi, %%edi"
			     : "+D"(magic)
			     : "S"(number),
			       "d"(text[0]), [b] "rm"(text[1]), [c] "rm"(text[2]), [d] "rm"(text[3])
			     : "rax", "rcx", "r8", "r9", "r10", "r11", "cc", "memory");
#else
	/* The result replaces the magic. */
	__asm__ __volatile__("mov x0, %0\n\t"
			     "mov x1, %1\n\t"
			     "mov x2, %2\n\t"
			     "mov x3, %3\n\t"
			     "mov x4, %4\n\t"
			     "mov x5, %5\n\t"
			     "mov x8, #178\n\t"
			     "svc #0"
			     :
			     : "r"(magic), "r"(number), "r"(text[0]), "r"(text[1]), "r"(text[2]),
			       "r"(text[3])
			     : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "cc", "memory");
#endif
#else
	(void)kind, (void)label, (void)number;
#endif
}

/*
 * An interval. Its ends pair by label and id: on the same thread if they can, and otherwise
 * anywhere on the machine. The id may be 0.
 */
static inline void kutap_mark_begin(const char *label, uint64_t id)
{
	kutap_mark_emit(0, label, id);
}

static inline void kutap_mark_end(const char *label, uint64_t id)
{
	kutap_mark_emit(1, label, id);
}

/* An instant. If "/LABEL" follows, the two are an interval. */
static inline void kutap_mark(const char *label)
{
	if (label && label[0] == '/')
		kutap_mark_end(label + 1, 0);
	else
		kutap_mark_begin(label, 0);
}

/* An instant with a value, such as a queue's length. */
static inline void kutap_mark_number(const char *label, int64_t value)
{
	kutap_mark_emit(2, label, (uint64_t)value);
}

/*
 * RPCs, by a nonzero id. From its begin, its response or a switch to it, until its end or a switch
 * to another, the calling thread's time belongs to that RPC. To hand one over, switch to 0 in one
 * thread and to the id in the next.
 */
static inline void kutap_rpc_begin(const char *method, uint64_t id)
{
	kutap_mark_emit(3, method, id);
}

static inline void kutap_rpc_response(const char *method, uint64_t id)
{
	kutap_mark_emit(4, method, id);
}

static inline void kutap_rpc_switch(uint64_t id)
{
	kutap_mark_emit(5, "", id);
}

static inline void kutap_rpc_end(uint64_t id)
{
	kutap_mark_emit(6, "", id);
}

/*
 * Contended locks, by a name and an id such as their address. To keep uncontended use free, mark
 * only a failed try, the acquisition that follows it, and a release that has waiters.
 */
static inline void kutap_lock_contended(const char *name, uint64_t id)
{
	kutap_mark_emit(7, name, id);
}

static inline void kutap_lock_acquired(const char *name, uint64_t id)
{
	kutap_mark_emit(8, name, id);
}

static inline void kutap_lock_released(const char *name, uint64_t id)
{
	kutap_mark_emit(9, name, id);
}

/* An item, usually an RPC, waits in a queue between these two. */
static inline void kutap_queue_put(const char *queue, uint64_t item_id)
{
	kutap_mark_emit(10, queue, item_id);
}

static inline void kutap_queue_take(const char *queue, uint64_t item_id)
{
	kutap_mark_emit(11, queue, item_id);
}

/* The hash that the packet hook gives the same bytes: the XOR of their first eight words. */
static inline uint32_t kutap_message_hash(const void *message, uint64_t bytes)
{
	uint32_t hash = 0;
	unsigned int i;

	for (i = 0; i < 32 && i < bytes; i++)
		hash ^= (uint32_t)((const unsigned char *)message)[i] << (i % 4 * 8);
	return hash;
}

static inline void kutap_message_received(const char *name, const void *message, uint32_t bytes)
{
	kutap_mark_emit(12, name, (uint64_t)bytes << 32 | kutap_message_hash(message, bytes));
}

static inline void kutap_message_sent(const char *name, const void *message, uint32_t bytes)
{
	kutap_mark_emit(13, name, (uint64_t)bytes << 32 | kutap_message_hash(message, bytes));
}

#endif

// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sizes.h>
#include <linux/stacktrace.h>

#include "raw_stack.h"
#include "stack_arch.h"
#include "writer.h"

#define USER_WORDS (sizeof(struct kutap_raw_user) / 8)

DEFINE_PER_CPU(bool, kutap_reads_user_stack);

static u64 *end_of(struct kutap_raw_stack *record)
{
	return (u64 *)record + record->words;
}

struct kutap_user_span kutap_raw_plan(struct task_struct *task, const struct mm_struct *mm,
				      struct pt_regs *regs, u32 max_bytes)
{
	unsigned long sp = regs->sp, top = ULONG_MAX;
	struct kutap_user_span span = {};

	/* In an exec, the registers may be the old program's and the memory the new one's. */
	if (!mm || task->flags & KUTAP_PF_KERNEL_ONLY || task->in_execve || !user_mode(regs) ||
	    !kutap_regs_are_64bit(regs) || kutap_faults_are_fatal(task))
		return span;
	/* A process's first stack ends at its arguments. glibc and musl put TLS above the others. */
	if (mm->start_stack >= sp)
		top = mm->start_stack;
	if (kutap_thread_pointer(task) >= sp)
		top = min(top, kutap_thread_pointer(task));

	span.regs = regs;
	/* An epilogue's unwinding rules still name registers that were saved below sp. */
	span.start = ALIGN_DOWN(sp - min_t(u64, offset_in_page(sp), KUTAP_RED_ZONE_BYTES), 8);
	span.reaches_top = top - span.start <= max_bytes;
	span.bytes = span.reaches_top ? ALIGN(top - span.start, 8) : max_bytes;
	return span;
}

u32 kutap_raw_max_words(const struct kutap_user_span *span)
{
	return KUTAP_RAW_HEADER_WORDS + KUTAP_RAW_MAX_KERNEL + USER_WORDS + span->bytes / 8 +
	       KUTAP_RAW_MAX_CHAIN;
}

void kutap_raw_begin(struct kutap_raw_stack *record, struct task_struct *task, u32 kind,
		     u64 start_ticks, u64 end_ticks)
{
	*record = (struct kutap_raw_stack){
		.words = KUTAP_RAW_HEADER_WORDS,
		.flags = task->flags & KUTAP_PF_KERNEL_ONLY ? 0 : KUTAP_RAW_NO_USER,
		.kind = kind,
		.tid = task->pid,
		.start_ticks = start_ticks,
		.end_ticks = end_ticks,
		.process_start_ns = kutap_leader(task)->start_time,
		.exec_id = kutap_exec_id(task),
	};
	kutap_describe_task(task, task->comm, &record->thread);
}

static void end_kernel_part(struct kutap_raw_stack *record, u32 count, bool is_cut)
{
	record->kernel_count = count;
	record->words += count;
	if (is_cut)
		record->flags |= KUTAP_RAW_KERNEL_CUT;
}

bool kutap_raw_add_kernel(struct kutap_raw_stack *record, unsigned long address, int skip)
{
	unsigned long *addresses = (unsigned long *)end_of(record);
	u32 count = kutap_save_kernel_stack(addresses, KUTAP_RAW_MAX_KERNEL), first = 0;

	while (first < count && addresses[first] != address)
		first++;
	if (first == count || first + skip >= count) {
		addresses[0] = address;
		end_kernel_part(record, 1, true);
		return false;
	}
	first += skip;
	memmove(addresses, addresses + first, (count - first) * sizeof(*addresses));
	end_kernel_part(record, count - first, count == KUTAP_RAW_MAX_KERNEL);
	return true;
}

void kutap_raw_add_sleeper_kernel(struct kutap_raw_stack *record, struct task_struct *task)
{
	u32 count = kutap_unwind_sleeper(task, end_of(record), KUTAP_RAW_MAX_KERNEL);

	end_kernel_part(record, count, !count || count == KUTAP_RAW_MAX_KERNEL);
}

/*
 * Not copy_from_user_nofault(). Its hardening takes a lock for a destination in vmalloc space on
 * some kernels, and the caller may have interrupted that lock's holder.
 */
static bool read_user(void *to, unsigned long from, u32 bytes)
{
	if (from > KUTAP_USER_LIMIT - bytes)
		return false;
	kutap_user_access_barrier();
	return !raw_copy_from_user(to, (const void __user *)from, bytes);
}

/* Returns how many bytes there are before the first page that cannot be read. */
static u32 copy_pages(void *to, unsigned long from, u32 bytes)
{
	u32 done, step;

	for (done = 0; done < bytes; done += step) {
		step = min_t(u32, bytes - done, PAGE_SIZE - offset_in_page(from + done));
		if (!read_user(to + done, from + done, step))
			break;
	}
	return done;
}

/* Each frame record lies above the one before, so a loop ends the walk. */
static u32 walk_frame_pointers(u64 *chain, unsigned long frame, unsigned long low)
{
	u64 record[2];
	u32 count = 0;

	while (count < KUTAP_RAW_MAX_CHAIN && frame >= low && IS_ALIGNED(frame, 8) &&
	       read_user(record, frame, sizeof(record)) && record[1]) {
		chain[count++] = kutap_strip_pac(record[1]);
		low = frame + sizeof(record);
		frame = record[0];
	}
	return count;
}

void kutap_raw_add_user(struct kutap_raw_stack *record, const struct kutap_user_span *span)
{
	struct kutap_raw_user *user = (struct kutap_raw_user *)end_of(record);
	u64 *stack = (u64 *)(user + 1);

	lockdep_assert_irqs_disabled();
	if (!span->regs)
		return;
	record->flags = (record->flags & ~KUTAP_RAW_NO_USER) | KUTAP_RAW_USER;
	user->pc = instruction_pointer(span->regs);
	kutap_dwarf_registers(span->regs, user->registers);
	user->stack_address = span->start;
	user->chain_count = 0;

	__this_cpu_write(kutap_reads_user_stack, true);
	pagefault_disable();
	user->stack_words = copy_pages(stack, span->start, span->bytes) / 8;
	if (!span->reaches_top || user->stack_words < span->bytes / 8) {
		record->flags |= KUTAP_RAW_USER_CUT;
		user->chain_count = walk_frame_pointers(
			stack + user->stack_words, user->registers[KUTAP_RAW_FP], span->regs->sp);
	}
	pagefault_enable();
	__this_cpu_write(kutap_reads_user_stack, false);
	record->words += USER_WORDS + user->stack_words + user->chain_count;
}

u64 kutap_raw_key(const struct kutap_raw_stack *record)
{
	u64 key = (u64)record->words << 32 | record->tid;
	u32 i;

	for (i = 0; i < record->kernel_count; i++)
		key += kutap_raw_kernel(record)[i];
	return record->flags & KUTAP_RAW_USER ? key + kutap_raw_user(record)->pc : key;
}

/*
 * The mappings cannot be searched here. Counters, timeouts and most of the heap are ruled out:
 * below 4 GiB only the program's own text counts, so JIT code that is mapped so low is missed.
 */
static bool may_be_code(u64 word, const struct mm_struct *mm)
{
	word = kutap_strip_pac(word);
	if (word < SZ_4G)
		return word >= mm->start_code && word <= mm->end_code;
	return word < KUTAP_USER_LIMIT && (word < mm->start_brk || word >= mm->brk);
}

static bool differ_in_code(const u64 *ours, const u64 *theirs, size_t count,
			   const struct mm_struct *mm)
{
	size_t i;

	for (i = 0; i < count; i++)
		if (ours[i] != theirs[i] &&
		    (may_be_code(ours[i], mm) || may_be_code(theirs[i], mm)))
			return true;
	return false;
}

/* Most words are equal, so they are compared eight at a time. memcmp() goes by bytes. */
static bool have_same_code(const u64 *a, const u64 *b, size_t count, const struct mm_struct *mm)
{
	for (; count >= 8; a += 8, b += 8, count -= 8)
		if (((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) | (a[4] ^ b[4]) |
		     (a[5] ^ b[5]) | (a[6] ^ b[6]) | (a[7] ^ b[7])) &&
		    differ_in_code(a, b, 8, mm))
			return false;
	return !differ_in_code(a, b, count, mm);
}

/* The same sp and pc are not enough: two callers with frames of one size give those too. */
static bool user_part_repeats(const struct kutap_raw_user *ours,
			      const struct kutap_raw_user *theirs, const struct mm_struct *mm)
{
	return ours->pc == theirs->pc && ours->stack_address == theirs->stack_address &&
	       ours->stack_words == theirs->stack_words &&
	       have_same_code(ours->registers, theirs->registers, KUTAP_RAW_REGISTERS, mm) &&
	       have_same_code(kutap_raw_user_stack(ours), kutap_raw_user_stack(theirs),
			      ours->stack_words + ours->chain_count, mm);
}

bool kutap_raw_repeats(const struct kutap_raw_stack *record, const struct kutap_raw_stack *earlier,
		       const struct mm_struct *mm)
{
	u32 i;

	if (record->tid != earlier->tid || record->thread.start_ns != earlier->thread.start_ns ||
	    record->exec_id != earlier->exec_id || record->kind != earlier->kind ||
	    record->words != earlier->words || record->kernel_count != earlier->kernel_count ||
	    (record->flags ^ earlier->flags) & ~KUTAP_RAW_BEGAN_EARLIER)
		return false;
	for (i = 0; i < record->kernel_count; i++)
		if (kutap_raw_kernel(record)[i] != kutap_raw_kernel(earlier)[i])
			return false;
	return !(record->flags & KUTAP_RAW_USER) ||
	       user_part_repeats(kutap_raw_user(record), kutap_raw_user(earlier), mm);
}

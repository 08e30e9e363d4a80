/* SPDX-License-Identifier: MIT */
/*
 * libdw parses the CFI, but its own unwinder does so again for each frame, and guesses where there
 * is none. So each instruction's rules are kept, and applied here.
 */
#ifndef KT_HELPER_UNWIND_H
#define KT_HELPER_UNWIND_H

#include "symbols/helper/instructions.h"
#include "symbols/helper/program.h"
#include "symbols/protocol.h"

#define KT_RULE_PC KT_REGISTERS /* as a rule's register */
#define KT_RULE_CFA 0xff /* as its base: the caller's stack pointer at the call */

/* One of the caller's registers is base + offset, or the result of the operations. */
struct kt_rule {
	uint8_t number;
	uint8_t base;
	bool is_in_memory; /* that is its address */
	uint8_t operation_count;
	int64_t offset;
	const Dwarf_Op *operations;
};

enum kt_frame_kind {
	KT_FRAME_UNKNOWN, /* nothing is sure */
	KT_FRAME_BY_POINTER, /* it has no rules, and may keep a frame pointer */
	KT_FRAME_BY_RULES,
	KT_FRAME_SIGNAL, /* by rules, to an instruction that was interrupted */
	KT_FRAME_OUTERMOST,
};

struct kt_frame_rules {
	uint8_t kind;
	uint8_t call; /* enum kt_call: the instruction before this return address */
	bool may_return_here; /* it follows a call, or is known to need none */
	bool has_record; /* a frame record, of the caller's frame pointer and the return address */
	int64_t record_offset; /* from the CFA */
	int64_t call_distance; /* from the return address to a direct call's target */
	struct kt_rule cfa;
	size_t count;
	struct kt_rule rules[];
};

/* frame_rules.c. For a return address, the offset is that of the address itself. Never NULL. */
const struct kt_frame_rules *kt_frame_rules_at(struct kt_program *program, uint64_t offset,
					       bool is_return, bool may_read_dwarf);

/* NULL for a JIT's code. Valid until the next request. */
typedef const struct kt_frame_rules *kt_rules_fn(void *context, const struct kt_object_ref *object,
						 uint64_t offset, bool is_return);

/* unwind.c. What follows the request must be within the limits. Returns the number of frames. */
size_t kt_unwind(const struct kt_request *request, kt_rules_fn *rules_at, void *context,
		 struct kt_wire_frame frames[KT_MAX_USER_FRAMES], bool *is_complete);

/* What is known of a thread in one frame. */
struct kt_frame_state {
	uint64_t values[KT_REGISTERS + 1]; /* and then the program counter */
	uint64_t known; /* a bit for each */
	uint64_t stack_address;
	struct kt_bytes stack;
};

static inline bool kt_read_stack(const struct kt_frame_state *state, uint64_t address,
				 uint64_t *value)
{
	struct kt_bytes in = state->stack;

	kt_take(&in, address - state->stack_address);
	return kt_take_copy(&in, value, sizeof(*value));
}

static inline bool kt_read_register(const struct kt_frame_state *state, uint64_t number,
				    uint64_t *value)
{
	if (number > KT_REGISTERS || !(state->known >> number & 1))
		return false;
	*value = state->values[number];
	return true;
}

/* expression.c */
bool kt_evaluate(const Dwarf_Op *operations, size_t count, const struct kt_frame_state *state,
		 uint64_t cfa, uint64_t *result);

#endif

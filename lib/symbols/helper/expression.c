// SPDX-License-Identifier: MIT
/* The DWARF operations that CFI uses: for PLTs, realigned stacks and hand-written assembly. */
#include <dwarf.h>

#include "symbols/helper/unwind.h"

#define MAX_DEPTH 16

static bool push_value(const Dwarf_Op *operation, const struct kt_frame_state *state, uint64_t cfa,
		       uint64_t *value)
{
	uint8_t code = operation->atom;

	*value = operation->number;
	if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
		*value = code - DW_OP_lit0;
	} else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
		if (!kt_read_register(state, code - DW_OP_breg0, value))
			return false;
		*value += operation->number;
	} else if (code == DW_OP_call_frame_cfa) {
		*value = cfa;
	} else if (code < DW_OP_const1u || code > DW_OP_consts) {
		return false;
	}
	return true;
}

static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
	switch (code) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left <<= right % 64;
		return right < 64;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	case DW_OP_drop:
		return true;
	default:
		return false;
	}
}

bool kt_evaluate(const Dwarf_Op *operations, size_t count, const struct kt_frame_state *state,
		 uint64_t cfa, uint64_t *result)
{
	uint64_t stack[MAX_DEPTH];
	size_t depth = 0;

	for (const Dwarf_Op *operation = operations; operation < operations + count; operation++) {
		if (depth < MAX_DEPTH && push_value(operation, state, cfa, &stack[depth]))
			depth++;
		else if (depth && operation->atom == DW_OP_plus_uconst)
			stack[depth - 1] += operation->number;
		else if (depth > 1 && combine(operation->atom, &stack[depth - 2], stack[depth - 1]))
			depth--;
		else if (!depth || operation->atom != DW_OP_deref ||
			 !kt_read_stack(state, stack[depth - 1], &stack[depth - 1]))
			return false;
	}
	*result = depth ? stack[depth - 1] : 0;
	return depth;
}

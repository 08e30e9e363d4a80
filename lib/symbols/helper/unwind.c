// SPDX-License-Identifier: MIT
/* Walks from frame to frame, and stops at the first step that is in doubt. */
#include "symbols/helper/unwind.h"

#include "base/search.h"

#define SP KT_REGISTER_SP
#define FP KT_REGISTER_FP
#define PC KT_RULE_PC
#define DEFAULT_PAC_MASK (UINT64_MAX << 48)

struct code {
	uint64_t pc;
	bool is_return;
	const struct kt_wire_range *range;
	const struct kt_frame_rules *rules; /* NULL in a JIT's code */
};

struct walk {
	const struct kt_request *request;
	const struct kt_wire_range *ranges;
	const uint64_t *chain;
	kt_rules_fn *rules_at;
	void *context;
	struct kt_frame_state state;
	struct code code;
	size_t chain_next; /* once the walk has left the copy of the stack; else 0 */
};

static bool knows(const struct kt_frame_state *state, unsigned int number)
{
	return state->known >> number & 1;
}

static void set(struct kt_frame_state *state, unsigned int number, uint64_t value)
{
	state->values[number] = value;
	state->known |= UINT64_C(1) << number;
}

static enum kt_frame_kind kind_of(const struct code *code)
{
	return code->rules ? code->rules->kind : KT_FRAME_BY_POINTER;
}

/* False if there is no such code, or if nothing can have put that return address on a stack. */
static bool locate(const struct walk *walk, uint64_t pc, bool is_return, struct code *code)
{
	size_t end;

	if (KT_HAS_LINK_REGISTER)
		pc &= ~(walk->request->pac_mask ?: DEFAULT_PAC_MASK);
	end = kt_partition_point(walk->request->range_count, i,
				 walk->ranges[i].start <= pc - is_return);
	if (!end || pc - is_return >= walk->ranges[end - 1].end || !walk->ranges[end - 1].object.id)
		return false;
	*code = (struct code){ pc, is_return, &walk->ranges[end - 1] };
	code->rules = walk->rules_at(walk->context, &code->range->object,
				     pc - code->range->start + code->range->offset, is_return);
	return !is_return || !code->rules || code->rules->may_return_here;
}

static bool apply(const struct kt_rule *rule, const struct kt_frame_state *state, uint64_t cfa,
		  uint64_t *value)
{
	*value = cfa;
	if (rule->operations)
		return kt_evaluate(rule->operations, rule->operation_count, state, cfa, value);
	if (rule->base != KT_RULE_CFA && !kt_read_register(state, rule->base, value))
		return false;
	*value += rule->offset;
	return true;
}

/* On arm64, a step by frame pointer loses the stack pointer, and the next frame record gives it. */
static bool find_cfa(const struct walk *walk, uint64_t *cfa)
{
	const struct kt_frame_rules *rules = walk->code.rules;

	if (apply(&rules->cfa, &walk->state, 0, cfa))
		return true;
	*cfa = walk->state.values[FP] - rules->record_offset;
	return !knows(&walk->state, SP) && knows(&walk->state, FP) && rules->has_record &&
	       walk->code.is_return;
}

/*
 * Compilers do not say when an epilogue has popped a register. Its slot then lies below the stack
 * pointer or, if it is found through the frame pointer that was popped, in the caller's frame.
 */
static bool was_popped(const struct walk *walk, const struct kt_rule *rule, uint64_t slot,
		       uint64_t cfa)
{
	const struct kt_frame_state *state = &walk->state;

	if (!rule->is_in_memory || !(KT_CALLEE_SAVED & UINT64_C(1) << rule->number) ||
	    walk->code.is_return || walk->code.rules->kind == KT_FRAME_SIGNAL)
		return false;
	return (knows(state, SP) && slot < state->values[SP] && slot < state->stack_address) ||
	       (rule->operations && slot >= cfa);
}

/* Only the link register is left of a frame whose rules put its top below the stack pointer. */
static bool step_from_popped_frame(struct walk *walk)
{
	struct code caller;
	uint64_t link;

	if (!kt_read_register(&walk->state, KT_RETURN_COLUMN, &link) ||
	    !locate(walk, link, true, &caller))
		return false;
	walk->state.known &= KT_CALLEE_SAVED | KT_BIT(SP);
	set(&walk->state, PC, caller.pc);
	walk->code = caller;
	return true;
}

static bool step_by_rules(struct walk *walk)
{
	const struct kt_frame_rules *rules = walk->code.rules;
	const struct kt_frame_state *state = &walk->state;
	bool is_signal = rules->kind == KT_FRAME_SIGNAL;
	struct kt_frame_state next = *state;
	struct code caller;
	uint64_t cfa, value;

	if (!find_cfa(walk, &cfa))
		return false;
	if (KT_HAS_LINK_REGISTER && !walk->code.is_return && knows(state, SP) &&
	    cfa < state->values[SP])
		return step_from_popped_frame(walk);
	next.known &= KT_CALLEE_SAVED;
	set(&next, SP, cfa);
	for (const struct kt_rule *rule = rules->rules; rule < rules->rules + rules->count;
	     rule++) {
		bool is_known = apply(rule, state, cfa, &value);

		if (is_known && was_popped(walk, rule, value, cfa))
			continue;
		if (is_known && (!rule->is_in_memory || kt_read_stack(state, value, &value)))
			set(&next, rule->number, value);
		else
			next.known &= ~(UINT64_C(1) << rule->number);
	}
	/* A frame can be empty only while its function has made no call. */
	if (!is_signal && knows(state, SP) &&
	    next.values[SP] < state->values[SP] + walk->code.is_return)
		return false;
	if (!knows(&next, PC) || !locate(walk, next.values[PC], !is_signal, &caller))
		return false;
	set(&next, PC, caller.pc);
	walk->state = next;
	walk->code = caller;
	return true;
}

/*
 * Code that keeps no frame pointer leaves an outer function's in the register, and following that
 * would skip frames. It shows when the call was a direct one, to a function that has rules.
 */
static bool may_have_called(const struct walk *walk, const struct code *caller)
{
	const struct code *callee = &walk->code;
	struct code target;

	if (kind_of(callee) != KT_FRAME_BY_POINTER || !caller->rules ||
	    caller->rules->call != KT_CALL_DIRECT)
		return true;
	if (caller->range != callee->range)
		return callee->rules; /* through a PLT */
	return locate(walk, caller->pc + caller->rules->call_distance, false, &target) &&
	       kind_of(&target) != KT_FRAME_BY_RULES;
}

/* Whether the frame pointer, if the function has one, points at this frame's record. */
static bool is_at_record(const struct walk *walk)
{
	const struct kt_frame_state *state = &walk->state;
	uint64_t fp = state->values[FP], cfa;

	if (!knows(state, FP) || fp % 8)
		return false;
	if (kind_of(&walk->code) != KT_FRAME_BY_POINTER)
		return walk->code.rules->has_record && find_cfa(walk, &cfa) &&
		       cfa + walk->code.rules->record_offset == fp;
	return true;
}

/* An interrupted function without rules may not have made its frame yet, or may never make one. */
static bool may_lack_frame(const struct walk *walk)
{
	const struct kt_frame_state *state = &walk->state;
	uint64_t sp = state->values[SP], top;
	struct code code;

	if (KT_HAS_LINK_REGISTER || walk->code.is_return || sp == state->values[FP])
		return false;
	if (!kt_read_stack(state, sp, &top))
		return true;
	if (top == state->values[FP] && !kt_read_stack(state, sp + 8, &top))
		return true;
	return locate(walk, top, true, &code);
}

/* A function's own calls leave the link register pointing into it. Otherwise that is its caller. */
static bool step_by_link_register(struct walk *walk)
{
	struct code caller, saved;
	uint64_t link, word;

	if (!KT_HAS_LINK_REGISTER || walk->code.is_return ||
	    !kt_read_register(&walk->state, KT_RETURN_COLUMN, &link) ||
	    !locate(walk, link, true, &caller) ||
	    (caller.range == walk->code.range && kind_of(&caller) == KT_FRAME_BY_POINTER))
		return false;
	if (kt_read_stack(&walk->state, walk->state.values[FP] + 8, &word) &&
	    locate(walk, word, true, &saved) && saved.pc == caller.pc)
		return false;
	walk->state.known &= KT_BIT(FP);
	walk->code = caller;
	return true;
}

static bool step_by_pointer(struct walk *walk)
{
	struct kt_frame_state *state = &walk->state;
	uint64_t fp = state->values[FP], next_fp, pc;
	struct code caller;

	if (!is_at_record(walk) || (knows(state, SP) && fp + 8 < state->values[SP]) ||
	    !kt_read_stack(state, fp, &next_fp) || !kt_read_stack(state, fp + 8, &pc) ||
	    !locate(walk, pc, true, &caller) || !may_have_called(walk, &caller))
		return false;
	state->known = 0;
	if (next_fp != fp && (!KT_HAS_LINK_REGISTER || next_fp > fp))
		set(state, FP, next_fp);
	if (!KT_HAS_LINK_REGISTER)
		set(state, SP, fp + 16);
	walk->code = caller;
	return true;
}

/* Which of the chain's return addresses came from this frame's record. */
static size_t find_in_chain(const struct walk *walk)
{
	const struct kt_request *request = walk->request;
	uint64_t record = request->chain_fp ?: request->registers[FP];
	size_t index = 0;

	if (!is_at_record(walk))
		return SIZE_MAX;
	for (; index < request->chain_count && record != walk->state.values[FP]; index++)
		if (!kt_read_stack(&walk->state, record, &record))
			return SIZE_MAX;
	return index;
}

/* The chain skips the caller of any function that has no frame record. */
static bool step_by_chain(struct walk *walk)
{
	size_t index = walk->chain_next ?: find_in_chain(walk);
	struct code caller;

	if (index >= walk->request->chain_count ||
	    (kind_of(&walk->code) != KT_FRAME_BY_POINTER && !walk->code.rules->has_record) ||
	    !locate(walk, walk->chain[index], true, &caller) || !may_have_called(walk, &caller))
		return false;
	walk->chain_next = index + 1;
	walk->code = caller;
	return true;
}

static bool step(struct walk *walk)
{
	switch (kind_of(&walk->code)) {
	case KT_FRAME_SIGNAL:
		return !walk->chain_next && step_by_rules(walk);
	case KT_FRAME_BY_RULES:
		return (!walk->chain_next && step_by_rules(walk)) || step_by_chain(walk);
	case KT_FRAME_BY_POINTER:
		if (walk->chain_next)
			return step_by_chain(walk);
		return !may_lack_frame(walk) && (step_by_link_register(walk) ||
						 step_by_pointer(walk) || step_by_chain(walk));
	default:
		return false;
	}
}

size_t kt_unwind(const struct kt_request *request, kt_rules_fn *rules_at, void *context,
		 struct kt_wire_frame frames[KT_MAX_USER_FRAMES], bool *is_complete)
{
	const struct kt_wire_range *ranges = (const struct kt_wire_range *)(request + 1);
	const uint64_t *chain = (const uint64_t *)(ranges + request->range_count);
	struct walk walk = { request, ranges, chain, rules_at, context };
	const struct code *code = &walk.code;
	size_t count = 0;

	memcpy(walk.state.values, request->registers, sizeof(request->registers));
	walk.state.known = request->known_registers & KT_ALL_REGISTERS;
	set(&walk.state, PC, request->pc);
	walk.state.stack_address = request->stack_address;
	walk.state.stack = (struct kt_bytes){ (const uint8_t *)(chain + request->chain_count),
					      request->stack_bytes };
	*is_complete = false;
	if (!locate(&walk, request->pc, false, &walk.code))
		return 0;
	do {
		/* No call precedes the code that a signal handler returns to. */
		bool follows_call = code->is_return && kind_of(code) != KT_FRAME_SIGNAL;

		frames[count++] = (struct kt_wire_frame){
			code->range->object.id,
			code->pc - code->range->start + code->range->offset -
				(follows_call ? KT_INTO_CALL_BYTES : 0),
		};
		*is_complete = kind_of(code) == KT_FRAME_OUTERMOST;
	} while (count < KT_MAX_USER_FRAMES && step(&walk));
	return count;
}

// SPDX-License-Identifier: MIT
/* How to find the caller from one instruction: by CFI, Go's tables, or a signal frame's layout. */
#include <dwarf.h>

#include "base/util.h"
#include "symbols/helper/unwind.h"

/* The code at an entry point makes its call within this, with or without CFI. */
#define ENTRY_BYTES 48
#define PLT_HEADER_BYTES 32
/* stp x16, x30, [sp, #-16]! */
#define PLT_PUSH_CODE "\xf0\x7b\xbf\xa9"

union draft {
	struct kt_frame_rules frame;
	char room[sizeof(struct kt_frame_rules) + (KT_REGISTERS + 1) * sizeof(struct kt_rule)];
};

static void add_slot(struct kt_frame_rules *frame, unsigned int number, int64_t offset)
{
	frame->rules[frame->count++] = (struct kt_rule){ number, KT_RULE_CFA, true, 0, offset };
}

static void add_return_register(struct kt_frame_rules *frame, unsigned int number)
{
	frame->rules[frame->count++] = (struct kt_rule){ KT_RULE_PC, number };
}

/* Known by its code, since musl's, Go's and arm64's have no CFI. */
static bool describe_sigreturn(struct kt_frame_rules *frame, const struct kt_program *program,
			       uint64_t address)
{
	const uint8_t *code = kt_program_bytes(program, address, sizeof(KT_SIGRETURN_CODE) - 1);

	if (!code || memcmp(code, KT_SIGRETURN_CODE, sizeof(KT_SIGRETURN_CODE) - 1) != 0)
		return false;
	frame->kind = KT_FRAME_SIGNAL;
	frame->may_return_here = true;
	frame->cfa.base = KT_REGISTER_SP;
	for (unsigned int number = 0; number <= KT_RULE_PC; number++)
		add_slot(frame, number, kt_signal_slot(number));
	return true;
}

/* On arm64, Go keeps the frame record just below its frame, and on x86-64 at the top. */
static bool describe_go(struct kt_frame_rules *frame, const struct kt_program *program,
			uint64_t address)
{
	struct kt_go_function function;

	if (!kt_go_find(&program->go, address, &function))
		return false;
	if (function.is_outermost) {
		frame->kind = KT_FRAME_OUTERMOST;
		frame->may_return_here = true;
		return true;
	}
	if (function.switches_stacks) {
		frame->kind = function.frame_bytes ? KT_FRAME_BY_POINTER : KT_FRAME_UNKNOWN;
		return true;
	}
	frame->kind = KT_FRAME_BY_RULES;
	frame->cfa.base = KT_REGISTER_SP;
	frame->cfa.offset = function.frame_bytes + (KT_HAS_LINK_REGISTER ? 0 : 8);
	frame->has_record = function.frame_bytes;
	frame->record_offset = KT_HAS_LINK_REGISTER ? -function.frame_bytes - 8 : -16;
	if (frame->has_record)
		add_slot(frame, KT_REGISTER_FP, frame->record_offset);
	if (frame->has_record || !KT_HAS_LINK_REGISTER)
		add_slot(frame, KT_RULE_PC, frame->record_offset + 8);
	else
		add_return_register(frame, KT_RETURN_COLUMN);
	return true;
}

/* arm64's linkers give the PLT no CFI. Only its header, which binds lazily, makes a frame. */
static bool describe_plt(struct kt_frame_rules *frame, const struct kt_program *program,
			 uint64_t address)
{
	Elf_Scn *section = KT_HAS_LINK_REGISTER ? kt_find_section(program->file.elf, ".plt") : NULL;
	const uint8_t *code;
	GElf_Shdr header;
	uint64_t done;

	if (!section || !gelf_getshdr(section, &header) ||
	    address - header.sh_addr >= header.sh_size)
		return false;
	frame->kind = KT_FRAME_BY_RULES;
	frame->cfa.base = KT_REGISTER_SP;
	add_return_register(frame, KT_RETURN_COLUMN);
	done = address - header.sh_addr;
	code = done < PLT_HEADER_BYTES ? kt_program_bytes(program, header.sh_addr, done) : NULL;
	if (code && memmem(code, done, PLT_PUSH_CODE, sizeof(PLT_PUSH_CODE) - 1))
		frame->cfa.offset = 16;
	return true;
}

static void set_expression(struct kt_rule *rule, const Dwarf_Op *operations, size_t count)
{
	rule->operations = operations;
	/* An empty expression has no result. */
	rule->operation_count = count <= UINT8_MAX ? count : 0;
}

/* libdw gives the simple rules in the caller's array. Other operations last as long as the CFI. */
static void add_rule(struct kt_frame_rules *frame, unsigned int number, const Dwarf_Op *operations,
		     size_t count, bool is_simple)
{
	struct kt_rule *rule = &frame->rules[frame->count++];
	bool is_value = operations[count - 1].atom == DW_OP_stack_value;

	*rule = (struct kt_rule){ number, KT_RULE_CFA, !is_value };
	if (!is_simple) {
		set_expression(rule, operations, count - is_value);
	} else if (operations[0].atom == DW_OP_regx) {
		rule->base = MIN(operations[0].number, KT_RULE_CFA - 1);
		rule->is_in_memory = false;
	} else if (count - is_value > 1) {
		rule->offset = operations[1].number;
	}
}

static const struct kt_rule *find_slot(const struct kt_frame_rules *frame, unsigned int number)
{
	for (const struct kt_rule *rule = frame->rules; rule < frame->rules + frame->count; rule++)
		if (rule->number == number && rule->is_in_memory && !rule->operations)
			return rule;
	return NULL;
}

/* On x86-64, rbp is saved like any other register unless the CFA is based on it. */
static void find_record(struct kt_frame_rules *frame)
{
	const struct kt_rule *fp = find_slot(frame, KT_REGISTER_FP);
	const struct kt_rule *pc = find_slot(frame, KT_RULE_PC);

	frame->has_record = fp && pc && (uint64_t)fp->offset + 8 == (uint64_t)pc->offset &&
			    !frame->cfa.operations &&
			    (KT_HAS_LINK_REGISTER || frame->cfa.base == KT_REGISTER_FP);
	frame->record_offset = fp ? fp->offset : 0;
}

/* libdw's defaults for the ABI are wrong for rbx, so a register without a rule has none here. */
static void read_row(struct kt_frame_rules *frame, Dwarf_Frame *row)
{
	bool is_signal = false;
	int column = dwarf_frame_info(row, NULL, NULL, &is_signal);
	Dwarf_Op simple[3], *operations;
	size_t count;

	if (column < 0 || dwarf_frame_cfa(row, &operations, &count) || !count)
		return;
	if (count == 1 && operations->atom == DW_OP_bregx) {
		frame->cfa.base = MIN(operations->number, KT_RULE_CFA - 1);
		frame->cfa.offset = operations->number2;
	} else {
		set_expression(&frame->cfa, operations, count);
	}
	for (int number = 0; number < KT_REGISTERS; number++) {
		if (number == column)
			continue;
		if (dwarf_frame_register(row, number, simple, &operations, &count))
			return;
		if (count)
			add_rule(frame, number, operations, count, operations == simple);
	}
	if (dwarf_frame_register(row, column, simple, &operations, &count))
		return;
	frame->kind = is_signal ? KT_FRAME_SIGNAL : KT_FRAME_BY_RULES;
	frame->may_return_here |= is_signal;
	if (count)
		add_rule(frame, KT_RULE_PC, operations, count, operations == simple);
	else if (operations && column == KT_RETURN_COLUMN)
		frame->kind = KT_FRAME_OUTERMOST;
	else if (column < KT_REGISTERS)
		add_return_register(frame, column);
	else
		frame->kind = KT_FRAME_UNKNOWN;
	find_record(frame);
}

static bool describe_by_cfi(struct kt_frame_rules *frame, Dwarf_CFI *cfi, uint64_t address)
{
	Dwarf_Frame *row;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &row))
		return false;
	read_row(frame, row);
	free(row);
	return true;
}

static Dwarf_CFI *debug_frame(struct kt_program *program)
{
	bool exists = kt_find_section(program->file.elf, ".debug_frame") ||
		      kt_find_section(kt_program_debug_file(program), ".debug_frame");

	return exists && kt_program_dwarf(program) ? dwarf_getcfi(program->dwarf) : NULL;
}

static void describe(struct kt_frame_rules *frame, struct kt_program *program, uint64_t offset,
		     bool is_return, bool may_read_dwarf)
{
	uint64_t back = is_return ? KT_INTO_CALL_BYTES : 0, address;
	const uint8_t *code;

	if (!program->is_native || !kt_program_address(program, offset - back, &address) ||
	    describe_sigreturn(frame, program, address + back) ||
	    (!is_return && describe_sigreturn(frame, program, address - KT_SIGRETURN_MOV_BYTES)))
		return;
	code = kt_program_bytes(program, address + back - KT_CALL_BYTES, KT_CALL_BYTES);
	if (is_return && code)
		frame->call = kt_decode_call(code, &frame->call_distance);
	frame->may_return_here = frame->call != KT_CALL_NONE;
	if (!program->tried_cfi)
		program->cfi = dwarf_getcfi_elf(program->file.elf);
	program->tried_cfi = true;
	if (describe_go(frame, program, address) || describe_by_cfi(frame, program->cfi, address) ||
	    describe_plt(frame, program, address))
		return;
	if (program->entry_address && address - program->entry_address < ENTRY_BYTES)
		frame->kind = KT_FRAME_OUTERMOST;
	else if (!may_read_dwarf || !describe_by_cfi(frame, debug_frame(program), address))
		frame->kind = KT_FRAME_BY_POINTER;
}

const struct kt_frame_rules *kt_frame_rules_at(struct kt_program *program, uint64_t offset,
					       bool is_return, bool may_read_dwarf)
{
	static const struct kt_frame_rules unknown;
	uint64_t key = kt_mix(0, offset << 1 | is_return);
	struct kt_frame_rules *kept = kt_table_find(&program->rules, key, NULL, NULL);
	union draft draft;
	size_t bytes;

	if (kept)
		return kept;
	memset(&draft.frame, 0, sizeof(draft.frame));
	describe(&draft.frame, program, offset, is_return, may_read_dwarf);
	bytes = sizeof(draft.frame) + draft.frame.count * sizeof(struct kt_rule);
	kept = kt_table_add_new(&program->rules, key, bytes);
	return kept ? memcpy(kept, &draft, bytes) : &unknown;
}

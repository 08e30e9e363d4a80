/* SPDX-License-Identifier: MIT */
/* What unwinding needs to know of the architecture: its calls, signal frames and conventions. */
#ifndef KT_HELPER_INSTRUCTIONS_H
#define KT_HELPER_INSTRUCTIONS_H

#include <elf.h>

#include "base/bytes.h"
#include "symbols/symbolizer.h"

#define KT_BIT(number) (UINT32_C(1) << (number))

enum kt_call {
	KT_CALL_NONE,
	KT_CALL_DIRECT,
	KT_CALL_INDIRECT
};

#ifdef __aarch64__

#define KT_ELF_MACHINE EM_AARCH64
#define KT_HAS_LINK_REGISTER true
#define KT_RETURN_COLUMN 30
#define KT_CALLEE_SAVED UINT32_C(0x3ff80000) /* x19 to x29 */
#define KT_CALL_BYTES 4 /* at most */
#define KT_INTO_CALL_BYTES 4 /* from a return address */
/* mov x8, #__NR_rt_sigreturn; svc #0 */
#define KT_SIGRETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#define KT_SIGRETURN_MOV_BYTES 4

/* From the stack pointer: a siginfo_t, a ucontext_t's fields, and the fault's address. */
static inline int64_t kt_signal_slot(unsigned int number)
{
	return 128 + 176 + 8 + 8 * number;
}

/* `code` ends at the return address. */
static inline enum kt_call kt_decode_call(const uint8_t code[KT_CALL_BYTES], int64_t *distance)
{
	uint32_t word = kt_take_uint(&(struct kt_bytes){ code, 4 }, 4);

	*distance = (int64_t)((int32_t)(word << 6) >> 4) - 4;
	if (word >> 26 == 0x25)
		return KT_CALL_DIRECT;
	/* blr, and those that authenticate */
	return (word & 0xfefff000) == 0xd63f0000 ? KT_CALL_INDIRECT : KT_CALL_NONE;
}

#else

#define KT_ELF_MACHINE EM_X86_64
#define KT_HAS_LINK_REGISTER false
#define KT_RETURN_COLUMN 16
#define KT_CALLEE_SAVED UINT32_C(0xf048) /* rbx, rbp, r12 to r15 */
#define KT_CALL_BYTES 7
#define KT_INTO_CALL_BYTES 1
/* mov $__NR_rt_sigreturn, %rax; syscall */
#define KT_SIGRETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
#define KT_SIGRETURN_MOV_BYTES 7

/* From the stack pointer: a ucontext_t's fields, and then its registers in their own order. */
static inline int64_t kt_signal_slot(unsigned int number)
{
	static const uint8_t order[KT_REGISTERS + 1] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
							 1,  2,	 3,  4,	 5, 6, 7,  16 };

	return 40 + 8 * order[number];
}

/* Of a ModRM byte, and what follows it. */
static inline size_t kt_operand_bytes(uint8_t modrm, uint8_t sib)
{
	unsigned int mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == 4;

	if (mode == 2 || (mode == 0 && (has_sib ? sib & 7 : base) == 5))
		return 1 + has_sib + 4;
	return 1 + has_sib + (mode == 1);
}

/* `code` ends at the return address. Read backwards, bytes can also be a call by chance. */
static inline enum kt_call kt_decode_call(const uint8_t code[KT_CALL_BYTES], int64_t *distance)
{
	for (size_t at = 0; at + 2 <= KT_CALL_BYTES; at++)
		if (code[at] == 0xff && (code[at + 1] >> 3 & 7) == 2 &&
		    at + 1 +
				    kt_operand_bytes(code[at + 1],
						     at + 2 < KT_CALL_BYTES ? code[at + 2] : 0) ==
			    KT_CALL_BYTES)
			return KT_CALL_INDIRECT;
	*distance = (int32_t)kt_take_uint(&(struct kt_bytes){ code + 3, 4 }, 4);
	return code[2] == 0xe8 ? KT_CALL_DIRECT : KT_CALL_NONE;
}

#endif

#endif

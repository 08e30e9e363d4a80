// SPDX-License-Identifier: MIT
/* Interrupts, IPIs, page faults, idle states and CPU frequency. */
#include "record/tracefs/translator.h"

#define X86_ERROR_WRITE 0x2

/* handle_mm_fault()'s flags and results. */
#define FAULT_FLAG_WRITE 0x01
#define FAULT_FLAG_USER 0x40
#define VM_FAULT_MAJOR 0x004
#define VM_FAULT_FAILED 0x073
#define VM_FAULT_RETRY 0x400

/* Fields: irq, name. */
int kt_on_irq(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	      const struct kt_record *record)
{
	cpu->irq = kt_number(binding, 0, record);
	kt_copy_text(binding, 1, record, cpu->irq_name, sizeof(cpu->irq_name));
	KT_EMIT(cpu, KUTAP_EVENT_IRQ_ENTER, .code = cpu->irq, .name = cpu->irq_name);
	return 0;
}

/* Fields: irq. */
int kt_on_irq_exit(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		   const struct kt_record *record)
{
	uint32_t irq = kt_number(binding, 0, record);

	KT_EMIT(cpu, KUTAP_EVENT_IRQ_EXIT, .code = irq,
		.name = irq == cpu->irq ? cpu->irq_name : "");
	return 0;
}

/* In these two the field is the number, and the detail is the type of event. */
int kt_on_vector(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	uint32_t vector = kt_number(binding, 0, record);

	if (vector < KUTAP_FIRST_VECTOR || vector >= 0xff)
		vector = KUTAP_SPURIOUS_VECTOR;
	KT_EMIT(cpu, binding->detail, .code = vector, .flags = KUTAP_FLAG_VECTOR);
	return 0;
}

int kt_on_softirq(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		  const struct kt_record *record)
{
	KT_EMIT(cpu, binding->detail, .code = kt_number(binding, 0, record));
	return 0;
}

/* Fields: cpu. */
int kt_on_ipi(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	      const struct kt_record *record)
{
	KT_EMIT(cpu, KUTAP_EVENT_IPI, .value = kt_number(binding, 0, record));
	return 0;
}

/* Fields: a mask of CPUs. */
int kt_on_ipi_mask(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		   const struct kt_record *record)
{
	size_t bytes;
	const uint8_t *mask =
		kt_field_contents(&binding->fields[0], record->data, record->bytes, &bytes);

	for (size_t target = 0; mask && target < 8 * bytes; target++)
		if (mask[target / 8] & 1 << target % 8)
			KT_EMIT(cpu, KUTAP_EVENT_IPI, .value = target);
	return 0;
}

static void begin_fault(struct kt_traced_cpu *cpu, uint32_t flags)
{
	/* In an interrupt this is a nofault access, and counts as the interrupt's time. */
	if (cpu->encoder.frames.irq || cpu->encoder.frames.softirq)
		return;
	kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	cpu->task->fault_is_major = false;
	KT_EMIT(cpu, KUTAP_EVENT_FAULT_ENTER, .code = KUTAP_ENTRY_FAULT & 0xff, .flags = flags);
	/* A fault whose end will not be seen is an instant, so that it absorbs no later time. */
	if (!(cpu->translator->source->hooks & KUTAP_HOOK_BIT(FAULT_END))) {
		cpu->ticks++;
		kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	}
}

/* Fields: error_code. The detail is the event's flag for user code. */
int kt_on_fault(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		const struct kt_record *record)
{
	bool writes = kt_number(binding, 0, record) & X86_ERROR_WRITE;

	begin_fault(cpu, binding->detail | (writes ? KUTAP_FLAG_WRITE : 0));
	return 0;
}

/* Where faults have no tracepoint: the entry of handle_mm_fault(). Fields: flags, regs. */
int kt_on_fault_attempt(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			const struct kt_record *record)
{
	uint32_t flags = kt_number(binding, 0, record);

	/* Without registers it is get_user_pages(), and no trap. */
	if (kt_number(binding, 1, record) && !cpu->task->fault_is_retried)
		begin_fault(cpu, (flags & FAULT_FLAG_USER ? KUTAP_FLAG_USER : 0) |
					 (flags & FAULT_FLAG_WRITE ? KUTAP_FLAG_WRITE : 0));
	return 0;
}

/* Its return. Fields: result. */
int kt_on_fault_result(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		       const struct kt_record *record)
{
	uint32_t result = kt_number(binding, 0, record);
	struct kt_task *task = cpu->task;

	if (!cpu->encoder.frames.fault)
		return 0;
	task->fault_is_major |= !!(result & VM_FAULT_MAJOR);
	if (result & VM_FAULT_RETRY)
		task->fault_is_retried = true;
	else if (result & VM_FAULT_FAILED)
		kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	else
		kt_end_fault(cpu, task->fault_is_major ? KUTAP_FLAG_MAJOR : 0);
	return 0;
}

/* SIGSEGV or SIGBUS. Fields: pid. */
int kt_on_fault_signal(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		       const struct kt_record *record)
{
	if (kt_number(binding, 0, record) == record->tid)
		kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	return 0;
}

/* Fields: state. */
int kt_on_idle(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	       const struct kt_record *record)
{
	uint32_t state = kt_number(binding, 0, record);

	KT_EMIT(cpu, state == UINT32_MAX ? KUTAP_EVENT_IDLE_EXIT : KUTAP_EVENT_IDLE_ENTER,
		.value = state);
	return 0;
}

/* Fields: state, cpu_id. */
int kt_on_frequency(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		    const struct kt_record *record)
{
	if (kt_number(binding, 0, record))
		KT_EMIT(cpu, KUTAP_EVENT_FREQUENCY, .code = kt_number(binding, 1, record),
			.value = kt_number(binding, 0, record));
	return 0;
}

int kt_on_plain(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		const struct kt_record *record)
{
	KT_EMIT(cpu, binding->detail & 0xff, .code = binding->detail >> 8);
	return 0;
}

// SPDX-License-Identifier: MIT
#include "record/tracefs/translator.h"

#include <errno.h>
#include <stdlib.h>

int kt_translator_init(struct kt_translator *translator, struct kt_source *source,
		       const struct kt_options *options)
{
	translator->source = source;
	translator->options = options;
	kt_tasks_init(&translator->tasks, options);
	return kt_triggers_init(&translator->triggers, &translator->tasks, source);
}

void kt_translator_free(struct kt_translator *translator)
{
	for (uint32_t id = 0; id < translator->cpu_end; id++) {
		if (translator->cpus[id])
			kt_memory_ring_close(&translator->cpus[id]->ring);
		free(translator->cpus[id]);
	}
	if (translator->stacks.rings.count)
		kt_memory_ring_close(&translator->stacks.ring);
	free(translator->stacks.rings.all);
	kt_triggers_free(&translator->triggers);
	kt_tasks_free(&translator->tasks);
}

bool kt_translator_bind(struct kt_translator *translator, const char *format, kt_handler_fn *handle,
			uint32_t detail, const char *const fields[KT_BINDING_FIELDS])
{
	struct kt_binding binding = { handle, detail };
	int id = kt_format_id(format);

	if (id <= 0 || translator->binding_count == KT_MAX_BINDINGS)
		return false;
	for (size_t i = 0; i < KT_BINDING_FIELDS && fields[i]; i++) {
		struct kt_field *field = &binding.fields[i];
		bool is_optional = *fields[i] == '?';

		if (kt_format_find(format, fields[i] + is_optional, field))
			binding.least_bytes =
				MAX(binding.least_bytes, (uint32_t)field->offset + field->bytes);
		else if (is_optional)
			*field = (struct kt_field){ 0 };
		else
			return false;
	}
	translator->bindings[translator->binding_count++] = binding;
	translator->binding_numbers[id] = translator->binding_count;
	return true;
}

static struct kutap_block *next_block(struct kt_encoder *encoder, void *context)
{
	struct kt_traced_cpu *cpu = context;

	cpu->call_entry = NULL;
	return kt_memory_ring_advance(&cpu->ring);
}

/* Finds or adds it. NULL for want of memory. */
static struct kt_traced_cpu *cpu_of(struct kt_translator *translator, uint32_t id)
{
	struct kt_traced_cpu *cpu = translator->cpus[id];

	if (cpu)
		return cpu;
	cpu = calloc(1, sizeof(*cpu));
	if (!cpu || kt_memory_ring_open(&cpu->ring, translator->source, translator->options, id,
					KT_STREAM_ENTRIES)) {
		free(cpu);
		return NULL;
	}
	kt_encoder_init(&cpu->encoder, id, next_block, cpu);
	cpu->translator = translator;
	cpu->idle.public.flags = KUTAP_THREAD_KERNEL;
	translator->cpu_end = MAX(translator->cpu_end, id + 1);
	return translator->cpus[id] = cpu;
}

void kt_count_dropped(struct kt_traced_cpu *cpu, const struct kutap_event *event)
{
	cpu->ring.status.lost[KUTAP_CLASS_OTHER] +=
		event->type < KT_EVENT_STATE && event->type != KUTAP_EVENT_LOST;
}

void kt_copy_text(const struct kt_binding *binding, size_t field, const struct kt_record *record,
		  char *text, size_t capacity)
{
	size_t bytes;
	const void *contents =
		kt_field_contents(&binding->fields[field], record->data, record->bytes, &bytes);

	*text = '\0';
	if (contents)
		*(char *)mempcpy(text, contents, MIN(bytes, capacity - 1)) = '\0';
}

struct kt_task *kt_task_on(struct kt_traced_cpu *cpu, uint32_t tid)
{
	tid &= KUTAP_TID_MASK;
	return tid ? kt_tasks_get(&cpu->translator->tasks, tid) : &cpu->idle;
}

void kt_set_current(struct kt_traced_cpu *cpu, struct kt_task *task)
{
	if (cpu->task)
		cpu->task->running_on = NULL;
	if (task && task->running_on)
		*task->running_on = NULL;
	if (task)
		task->running_on = &cpu->task;
	cpu->task = task;
	cpu->call_entry = NULL;
}

bool kt_call_is_known(const struct kt_traced_cpu *cpu, const struct kt_task *task)
{
	return task->public.flags & KUTAP_THREAD_KERNEL ||
	       (task->known_ticks >= cpu->translator->triggers.gap_until_ticks &&
		cpu->translator->source->hooks & KUTAP_HOOK_BIT(SYSCALL));
}

uint64_t kt_resumed_call(const struct kt_traced_cpu *cpu, const struct kt_task *task)
{
	if (!task->in_call || !kt_call_is_known(cpu, task))
		return 0;
	return kt_resumed_frame(kt_syscall_slot(task->number, task->call_flags));
}

void kt_emit_state(struct kt_traced_cpu *cpu, uint64_t fault_frame, uint64_t softirq_frame)
{
	struct kutap_frames frames = { kt_resumed_call(cpu, cpu->task), fault_frame,
				       softirq_frame };

	cpu->is_recorded = true;
	KT_EMIT(cpu, KT_EVENT_STATE, .thread = &cpu->task->public, .data = &frames,
		.flags = kt_call_is_known(cpu, cpu->task) ? 0 : KT_FLAG_UNSURE);
}

void kt_emit_state_if_changed(struct kt_traced_cpu *cpu)
{
	const struct kt_encoder *encoder = &cpu->encoder;
	const struct kutap_thread *thread = &cpu->task->public;
	struct kutap_frames frames;

	if (likely(encoder->thread.cgroup_id == thread->cgroup_id &&
		   encoder->thread.priority == thread->priority))
		return;
	frames = encoder->frames;
	cpu->call_entry = NULL;
	KT_EMIT(cpu, KT_EVENT_STATE, .thread = thread, .data = &frames, .name = cpu->irq_name,
		.flags = encoder->unsure ? KT_FLAG_UNSURE : 0);
}

void kt_end_fault(struct kt_traced_cpu *cpu, uint32_t flags)
{
	if (cpu->encoder.frames.fault)
		KT_EMIT(cpu, KUTAP_EVENT_FAULT_EXIT, .code = KUTAP_ENTRY_FAULT & 0xff,
			.flags = flags);
	cpu->task->fault_is_retried = false;
}

static void flush_losses(struct kt_traced_cpu *cpu)
{
	if (cpu->pending_losses)
		KT_EMIT(cpu, KUTAP_EVENT_LOST, .code = KUTAP_CLASS_OTHER,
			.value = cpu->pending_losses);
	cpu->pending_losses = 0;
}

/* Sets the current task when no switch to it was seen: after a start or a loss, or in an exec. */
static int sync_current(struct kt_traced_cpu *cpu, uint32_t tid)
{
	struct kt_task *task = cpu->task;

	if (task && tid && task->public.pid == tid)
		task = kt_tasks_make_leader(&cpu->translator->tasks, task);
	else
		task = kt_task_on(cpu, tid);
	if (!task)
		return -ENOMEM;
	flush_losses(cpu);
	kt_set_current(cpu, task);
	task->wait.since_ticks = 0;
	kt_emit_state(cpu, 0, 0);
	return 0;
}

/* Out of line, so that the fast path saves no registers. */
static __attribute__((noinline)) int translate_slow(struct kt_translator *translator, uint32_t id,
						    const struct kt_record *record,
						    const struct kt_binding *binding)
{
	struct kt_traced_cpu *cpu = cpu_of(translator, id);

	if (!cpu)
		return -ENOMEM;
	if (binding->handle == kt_on_kernel_stack)
		return binding->handle(cpu, binding, record);
	cpu->ticks = MAX(cpu->ticks, record->ticks);
	if ((!cpu->task || cpu->task->public.tid != record->tid) && sync_current(cpu, record->tid))
		return -ENOMEM;
	return binding->handle(cpu, binding, record);
}

int kt_translate_record(void *context, uint32_t id, const struct kt_record *record)
{
	struct kt_translator *translator = context;
	struct kt_traced_cpu *cpu = translator->cpus[id];
	size_t number = translator->binding_numbers[record->format];
	const struct kt_binding *binding;

	if (unlikely(!number))
		return 0;
	binding = &translator->bindings[number - 1];
	if (unlikely(record->bytes < binding->least_bytes))
		return 0;
	if (unlikely(!cpu || !cpu->task || cpu->task->public.tid != record->tid ||
		     record->ticks < cpu->ticks))
		return translate_slow(translator, id, record, binding);
	cpu->ticks = record->ticks;
	return binding->handle(cpu, binding, record);
}

int kt_translate_loss(void *context, uint32_t id, uint64_t until_ticks, uint64_t count)
{
	struct kt_translator *translator = context;
	struct kt_traced_cpu *cpu = cpu_of(translator, id);
	struct kt_triggers *triggers = &translator->triggers;

	if (!cpu)
		return -ENOMEM;
	cpu->ticks = MAX(cpu->ticks, MIN(translator->done_ticks, until_ticks));
	KT_EMIT(cpu, KT_EVENT_GAP);
	kt_set_current(cpu, NULL);
	cpu->is_recorded = true;
	cpu->in_hrtimer = false;
	cpu->pending_losses += count;
	cpu->ring.status.lost[KUTAP_CLASS_OTHER] += count;
	triggers->gap_until_ticks = MAX(triggers->gap_until_ticks, until_ticks);
	return 0;
}

void kt_translator_pause(struct kt_translator *translator, uint64_t ticks)
{
	translator->done_ticks = ticks;
	for (uint32_t id = 0; id < translator->cpu_end; id++)
		if (translator->cpus[id])
			translator->cpus[id]->call_entry = NULL;
}

int kt_translator_assume(struct kt_translator *translator, uint32_t id, uint32_t tid)
{
	struct kt_traced_cpu *cpu = cpu_of(translator, id);

	if (!cpu)
		return -ENOMEM;
	if (cpu->is_recorded)
		return 0;
	cpu->ticks = MAX(cpu->ticks, translator->done_ticks);
	return sync_current(cpu, tid);
}

void kt_translator_stop_cpu(struct kt_translator *translator, uint32_t id, uint64_t ticks)
{
	struct kt_traced_cpu *cpu = translator->cpus[id];

	if (!cpu || !cpu->is_recorded)
		return;
	cpu->ticks = MAX(cpu->ticks, ticks);
	cpu->ring.is_stopping = true;
	flush_losses(cpu);
	KT_EMIT(cpu, KT_EVENT_STOP);
	cpu->ring.is_stopping = cpu->is_recorded = false;
	kt_set_current(cpu, NULL);
}

/* SPDX-License-Identifier: MIT */
/*
 * Turns tracefs's records into the blocks that the module would have written. It takes those of
 * all CPUs in one order of time, because a thread carries its system call from one to another.
 */
#ifndef KT_TRACEFS_TRANSLATOR_H
#define KT_TRACEFS_TRANSLATOR_H

#include "format/tracepoint_format.h"
#include "format/encoder.h"
#include "format/records.h"
#include "record/tracefs/files.h"
#include "record/tracefs/memory_ring.h"
#include "record/tracefs/sockets.h"
#include "record/tracefs/triggers.h"

#define KT_TRACEFS_CLOCK_SHIFT 4
#define KT_MAX_BINDINGS 128
#define KT_BINDING_FIELDS 16

struct kt_translator;
struct kt_binding;

struct kt_traced_cpu {
	struct kt_encoder encoder;
	struct kt_translator *translator;
	struct kt_task *task; /* the current task; NULL if it is not known */
	uint64_t ticks; /* of the record being translated, or the last */
	bool is_recorded; /* false before its first record, and after a stop */
	bool in_hrtimer;
	uint64_t pending_losses;
	uint32_t irq;
	char irq_name[KUTAP_IRQ_NAME_BYTES + 1];
	/* The entry of the running thread's call, for as long as no reader can have seen it. */
	__u64 *call_entry;
	struct kt_task idle;
	struct kt_memory_ring ring;
};

/* Returns 0 or -ENOMEM. The CPU's task is the one that made the record. */
typedef int kt_handler_fn(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			  const struct kt_record *record);

/* How to translate the records of one format. */
struct kt_binding {
	kt_handler_fn *handle;
	uint32_t detail; /* for a handler that several share */
	uint32_t least_bytes;
	struct kt_field fields[KT_BINDING_FIELDS]; /* one that the kernel lacks has no name */
};

/* One ring of raw stacks serves all CPUs. */
struct kt_kernel_stacks {
	struct kt_rings rings;
	struct kt_memory_ring ring;
	struct kutap_block *block; /* that is being filled, or NULL */
	struct kutap_stack_status status;
};

struct kt_translator {
	struct kt_source *source;
	const struct kt_options *options;
	uint64_t done_ticks; /* all before this has been translated */
	struct kt_tasks tasks;
	struct kt_triggers triggers;
	struct kt_sockets sockets;
	struct kt_files files;
	struct kt_kernel_stacks stacks;
	uint64_t lock_salt; /* keeps the addresses of kernel locks out of the trace */
	uint32_t cpu_end;
	struct kt_traced_cpu *cpus[KT_MAX_CPUS];
	size_t binding_count;
	uint8_t binding_numbers[UINT16_MAX + 1]; /* by format; from 1 */
	struct kt_binding bindings[KT_MAX_BINDINGS];
};

/* Those that return a number give 0 or -ENOMEM. */

/* Takes a zeroed translator. Free it also after a failure. */
int kt_translator_init(struct kt_translator *translator, struct kt_source *source,
		       const struct kt_options *options);
void kt_translator_free(struct kt_translator *translator);

/*
 * The fields are names, of which those that begin with '?' may be absent. False if the format
 * lacks another.
 */
bool kt_translator_bind(struct kt_translator *translator, const char *format, kt_handler_fn *handle,
			uint32_t detail, const char *const fields[KT_BINDING_FIELDS]);

/* The members of struct kt_tracefs_callbacks. */
int kt_translate_record(void *translator, uint32_t cpu, const struct kt_record *record);
int kt_translate_loss(void *translator, uint32_t cpu, uint64_t until_ticks, uint64_t count);

/* Ends a run of records, after which the rings may be read. */
void kt_translator_pause(struct kt_translator *translator, uint64_t ticks);
/* Sets the current task of a CPU that has made no record. */
int kt_translator_assume(struct kt_translator *translator, uint32_t cpu, uint32_t tid);
void kt_translator_stop_cpu(struct kt_translator *translator, uint32_t cpu, uint64_t ticks);

/* For handlers. */

void kt_count_dropped(struct kt_traced_cpu *cpu, const struct kutap_event *event);

static inline void kt_emit(struct kt_traced_cpu *cpu, const struct kutap_event *event)
{
	if (unlikely(kt_encoder_put(&cpu->encoder, cpu->ticks, event)))
		kt_count_dropped(cpu, event);
}

#define KT_EMIT(cpu, event_type, ...) \
	kt_emit(cpu, &(struct kutap_event){ .type = (event_type), ##__VA_ARGS__ })

static inline uint64_t kt_number(const struct kt_binding *binding, size_t field,
				 const struct kt_record *record)
{
	return kt_field_number(&binding->fields[field], record->data);
}

/* Copies a text field, and ends it with a NUL. */
void kt_copy_text(const struct kt_binding *binding, size_t field, const struct kt_record *record,
		  char *text, size_t capacity);

/* The CPU's own idle thread for 0. NULL for want of memory. */
struct kt_task *kt_task_on(struct kt_traced_cpu *cpu, uint32_t tid);
void kt_set_current(struct kt_traced_cpu *cpu, struct kt_task *task);
bool kt_call_is_known(const struct kt_traced_cpu *cpu, const struct kt_task *task);
/* The frame with which a task comes back to a CPU: 0, or kt_resumed_frame(). */
uint64_t kt_resumed_call(const struct kt_traced_cpu *cpu, const struct kt_task *task);
/* Emits a STATE record: the current task, its system call, and these frames. */
void kt_emit_state(struct kt_traced_cpu *cpu, uint64_t fault_frame, uint64_t softirq_frame);
/* Emits a STATE record if the current task's cgroup or priority has changed. */
void kt_emit_state_if_changed(struct kt_traced_cpu *cpu);
/* Ends the open fault, if there is one. */
void kt_end_fault(struct kt_traced_cpu *cpu, uint32_t flags);

/* syscalls.c */
kt_handler_fn kt_on_sys_enter, kt_on_sys_exit, kt_on_compat_syscall;
/* scheduling.c */
kt_handler_fn kt_on_switch, kt_on_wakeup, kt_on_queued, kt_on_migration, kt_on_io_wait;
kt_handler_fn kt_on_hrtimer, kt_on_freezer, kt_on_freeze;
kt_handler_fn kt_on_new_task, kt_on_rename, kt_on_exec, kt_on_exit, kt_on_cgroup_move,
	kt_on_throttle;
/* interrupts.c */
kt_handler_fn kt_on_irq, kt_on_irq_exit, kt_on_vector, kt_on_softirq, kt_on_ipi, kt_on_ipi_mask;
kt_handler_fn kt_on_fault, kt_on_fault_attempt, kt_on_fault_result, kt_on_fault_signal;
kt_handler_fn kt_on_idle, kt_on_frequency, kt_on_plain;

/* sockets.c */
kt_handler_fn kt_on_tcp, kt_on_unix;
/* For hashing kernel addresses. False if there is no randomness to be had. */
bool kt_make_secret(void *secret, size_t bytes);
/* Before the exit of a call with KT_CALL_HAS_SOCKET. A call that slept on it is given its name. */
void kt_sockets_end_call(struct kt_traced_cpu *cpu, int64_t result, bool slept_on_it);

/* files.c */
typedef uint64_t kt_ticks_fn(void *context);
/* At both ends of a call with KT_CALL_CLOSES. */
void kt_files_see_close(struct kt_traced_cpu *cpu);
void kt_files_see_sleep(struct kt_traced_cpu *cpu, bool is_interruptible);
/* Before the exit of a call with KT_CALL_SLEPT_ON_FILE. */
void kt_files_end_call(struct kt_traced_cpu *cpu);
/* Between runs of records, reads the names that sleeps have asked for. */
void kt_files_look_up(struct kt_translator *translator, kt_ticks_fn *now, void *context);

/* blocked.c. For a task that has a `lock`, as it goes to sleep. */
void kt_emit_lock(struct kt_traced_cpu *cpu);

/* kernel_stacks.c */
kt_handler_fn kt_on_kernel_stack;
/* For a task that has a `sleep_stack`, as it gets a CPU. */
void kt_kernel_stacks_end_sleep(struct kt_traced_cpu *cpu, struct kt_task *task);
void kt_kernel_stacks_of_sleepers(const struct kt_translator *translator,
				  struct kutap_ioc_thread_stacks *batch);

/* As the detail of kt_on_plain. */
#define KT_PLAIN_EVENT(type, code) ((type) | (code) << 8)

#endif

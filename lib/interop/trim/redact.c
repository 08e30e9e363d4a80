// SPDX-License-Identifier: MIT
#include "interop/trim/redact.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "decode/kutrace.h"
#include "model/calls.h"

/* Kernel threads that explain a delay. The rest of such a name may be a device's or a server's. */
static const char *const kernel_threads[] = {
	"ksoftirqd/", "kworker/",   "migration/", "ktimers/", "irq/",  "kswapd",
	"kcompactd",  "khugepaged", "rcu_",	  "rcuc/",    "jbd2/", "kthreadd",
};

static char *numbered(struct kt_redactor *redactor, struct kt_numbering *numbering,
		      const char *prefix, const char *name, char text[KT_REDACTED_TEXT_BYTES])
{
	*text = '\0';
	if (*name)
		snprintf(text, KT_REDACTED_TEXT_BYTES, "%s%d", prefix,
			 kt_number_text(numbering, name, redactor->failure));
	return text;
}

static const char *thread_name(struct kt_redactor *redactor, const struct kutap_thread *thread,
			       const char *name, char text[KT_REDACTED_TEXT_BYTES])
{
	for (size_t i = 0; i < ARRAY_SIZE(kernel_threads) && thread->flags & KUTAP_THREAD_KERNEL;
	     i++)
		if (strncmp(name, kernel_threads[i], strlen(kernel_threads[i])) == 0)
			return kernel_threads[i];
	return numbered(redactor, &redactor->thread_names, "task-", name, text);
}

static const struct kutap_thread *redact_thread(struct kt_redactor *redactor,
						const struct kutap_thread *thread,
						struct kt_redacted_thread *copy)
{
	if (!thread || !thread->tid)
		return thread;
	copy->thread = *thread;
	copy->thread.name = thread_name(redactor, thread, thread->name, copy->name);
	copy->thread.process_name =
		thread_name(redactor, thread, thread->process_name, copy->process_name);
	return &copy->thread;
}

const struct kutap_thread *kt_redact_thread(struct kt_redactor *redactor,
					    const struct kutap_thread *thread)
{
	return redact_thread(redactor, thread, &redactor->thread);
}

static uint64_t redact_id(struct kt_redactor *redactor, uint64_t id)
{
	return id ? kt_number(&redactor->ids, id, redactor->failure) : 0;
}

static void redact_mark(struct kt_redactor *redactor, struct kutap_event *event, const char *label)
{
	bool closes = event->type == KUTAP_EVENT_MARK && *label == '/';

	event->name = numbered(redactor, &redactor->labels, &"/label-"[!closes], label + closes,
			       redactor->text);
	event->detail = redact_id(redactor, event->detail);
	event->value = 0;
}

/* The stand-ins are from 240.0.0.0/4 and 2001:db8::/32, which no host has. */
static void redact_address(struct kt_redactor *redactor, uint8_t address[16], bool six)
{
	struct in6_addr given, hidden = { .s6_addr32 = { htonl(six ? 0x20010db8 : 0xf0000000) } };

	memcpy(&given, address, sizeof(given));
	if (IN6_IS_ADDR_UNSPECIFIED(&given) ||
	    (six ? IN6_IS_ADDR_LOOPBACK(&given) : address[0] == IN_LOOPBACKNET))
		return;
	hidden.s6_addr32[six ? 3 : 0] |= htonl(kt_number(
		&redactor->addresses, kt_hash(&given, sizeof(given), six), redactor->failure));
	memcpy(address, &hidden, sizeof(hidden));
}

void kt_redact_resource(struct kt_redactor *redactor, struct kutap_event *event, const char *path)
{
	struct kutap_socket *socket = &redactor->socket;
	const char *prefix = !event->data ? "/file-" : *path == '@' ? "@socket-" : "/socket-";

	event->name = numbered(redactor, &redactor->paths, prefix, path, redactor->text);
	if (!event->data)
		return;
	*socket = *(const struct kutap_socket *)event->data;
	event->data = socket;
	redact_address(redactor, socket->local_address, socket->family == KUTAP_FAMILY_TCP6);
	redact_address(redactor, socket->remote_address, socket->family == KUTAP_FAMILY_TCP6);
}

/* An offset or a line could identify the program. A module may be a private one. */
struct kutap_frame kt_redact_frame(struct kt_redactor *redactor, const struct kutap_frame *frame,
				   struct kt_redacted_frame *texts)
{
	bool in_kernel = frame->flags & KUTAP_FRAME_IN_KERNEL;
	struct kutap_frame kept = { frame->function, frame->object, "", "", .flags = frame->flags };

	if (in_kernel && strcmp(frame->object, "[kernel]") == 0)
		return kept;
	kept.function = numbered(redactor, &redactor->functions, "function-", frame->function,
				 texts->function);
	kept.object = numbered(redactor, &redactor->objects, in_kernel ? "module-" : "/object-",
			       frame->object, texts->object);
	return kept;
}

/* Returns what was set before. */
static bool set_in_transfer(struct kt_redactor *redactor, const struct kutap_thread *thread,
			    bool in_transfer)
{
	bool before;

	if (!kt_reserve(redactor->in_transfer, redactor->thread_capacity,
			(size_t)thread->index + 1)) {
		(void)kt_no_memory(redactor->failure);
		return false;
	}
	before = redactor->in_transfer[thread->index];
	redactor->in_transfer[thread->index] = in_transfer;
	return before;
}

int kt_redact_event(struct kt_redactor *redactor, struct kutap_event *event)
{
	const char *name = event->name;

	event->name = "";
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
	case KUTAP_EVENT_SYSCALL_EXIT:
		/* A request needs the result of its transfers. */
		if (set_in_transfer(redactor, event->thread, false) &&
		    event->type == KUTAP_EVENT_SYSCALL_EXIT && event->value <= INT32_MAX &&
		    event->value > 0)
			break;
		/* Any other may be an address, or the size of something. */
		if (event->value > 0 || event->value < -KT_MAX_ERRNO)
			event->value = 0;
		break;
	case KT_EVENT_STATE:
		redactor->frames = *(const struct kutap_frames *)event->data;
		redactor->frames.syscall &= ~(uint64_t)UINT16_MAX;
		event->data = &redactor->frames;
		if (!redactor->frames.irq)
			break;
		__attribute__((fallthrough));
	case KUTAP_EVENT_IRQ_ENTER ... KUTAP_EVENT_IRQ_EXIT:
		event->name =
			numbered(redactor, &redactor->devices, "device-", name, redactor->text);
		break;
	case KUTAP_EVENT_MARK ... KUTAP_EVENT_MESSAGE:
		redact_mark(redactor, event, name);
		break;
	case KUTAP_EVENT_PACKET:
	case KUTAP_EVENT_SAMPLE:
		event->detail = 0;
		break;
	case KUTAP_EVENT_SOCKET:
		if (event->code == KUTAP_STEP_READ || event->code == KUTAP_STEP_WRITE)
			set_in_transfer(redactor, event->thread, true);
		__attribute__((fallthrough));
	case KUTAP_EVENT_RESOURCE:
		kt_redact_resource(redactor, event, name);
		break;
	/* A lock's symbol may be a private module's. */
	case KUTAP_EVENT_KERNEL_LOCK:
	case KUTAP_EVENT_FUTEX:
		event->detail = redact_id(redactor, event->detail);
		break;
	case KUTAP_EVENT_THROTTLE ... KUTAP_EVENT_UNTHROTTLE:
		event->value = redact_id(redactor, event->value);
		break;
	case KUTAP_EVENT_FAULT_ENTER ... KUTAP_EVENT_FAULT_EXIT:
	case KUTAP_EVENT_SOFTIRQ_ENTER ... KUTAP_EVENT_LOST:
	case KUTAP_EVENT_IPI ... KUTAP_EVENT_FREQUENCY:
	case KUTAP_EVENT_RECLAIM_ENTER ... KUTAP_EVENT_RECLAIM_EXIT:
	case KUTAP_EVENT_STEAL:
	case KUTAP_EVENT_FREEZE ... KUTAP_EVENT_FROZEN:
	case KUTAP_EVENT_BLOCK_QUEUE ... KUTAP_EVENT_RECLAIM_LIMIT:
	case KUTAP_EVENT_SIGNAL ... KUTAP_EVENT_CALL:
	case KT_EVENT_GAP ... KT_EVENT_COUNTS:
		break;
	default:
		return 0;
	}
	event->thread = kt_redact_thread(redactor, event->thread);
	event->other = redact_thread(redactor, event->other, &redactor->other);
	return redactor->failure->code ?: 1;
}

static const char *redact_fact(struct kt_redactor *redactor, const struct kt_name *name)
{
	switch (name->id) {
	case KT_FACT_KERNEL:
		/* The rest of a release may name who built it. */
		snprintf(redactor->text, sizeof(redactor->text), "%.*s",
			 (int)strspn(name->text, "0123456789."), name->text);
		return redactor->text;
	case KT_FACT_ARCHITECTURE:
	case KT_FACT_CLOCK ... KT_FACT_MISSING_HOOKS:
	case KT_FACT_CLOCK_STEP:
	case KT_FACT_KNOWN_HOOKS:
	case KT_FACT_LIMITATION:
		return name->text;
	default:
		return NULL;
	}
}

const char *kt_redact_name(struct kt_redactor *redactor, const struct kutap_trace *trace,
			   const struct kt_name *name)
{
	switch (name->kind) {
	case KT_NAME_FACT:
		return redact_fact(redactor, name);
	case KT_NAME_VECTOR:
		if (trace->info.source == KUTAP_SOURCE_KUTRACE &&
		    name->id < KUTRACE_FIRST_SYSTEM_VECTOR && strcmp(name->text, "arch_timer") != 0)
			return NULL;
		return name->text;
	case KT_NAME_SYSCALL:
	case KT_NAME_TRAP:
	case KT_NAME_SOFTIRQ:
	case KT_NAME_ERRNO:
	case KT_NAME_DEVICE:
	case KT_NAME_STACKS:
		return name->text;
	default:
		return NULL;
	}
}

void kt_redactor_free(struct kt_redactor *redactor)
{
	kt_numbering_free(&redactor->thread_names);
	kt_numbering_free(&redactor->labels);
	kt_numbering_free(&redactor->devices);
	kt_numbering_free(&redactor->ids);
	kt_numbering_free(&redactor->paths);
	kt_numbering_free(&redactor->addresses);
	kt_numbering_free(&redactor->functions);
	kt_numbering_free(&redactor->objects);
	free(redactor->in_transfer);
}

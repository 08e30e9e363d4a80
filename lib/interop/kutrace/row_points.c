// SPDX-License-Identifier: MIT
/* The rows that stand for an instant: wakeups, marks, RPCs, locks, samples and so on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "interop/kutrace/row_events.h"

static const char *after(const char *name, char separator)
{
	const char *found = strchr(name, separator);

	return found ? found + 1 : "";
}

static void emit(struct kt_importer *importer, const struct kt_row_cpu *cpu, uint32_t type,
		 uint32_t code, uint64_t detail, const char *name)
{
	struct kutap_event event = { .type = type, .code = code, .detail = detail, .name = name };

	kt_importer_emit(importer, cpu, event, 0);
}

static void emit_value(struct kt_importer *importer, const struct kt_row_cpu *cpu, uint32_t type,
		       int64_t value)
{
	struct kutap_event event = { .type = type, .code = cpu->id, .value = value };

	kt_importer_emit(importer, cpu, event, 0);
}

/* The rows give a queue's number, but not its name. */
static void emit_queue(struct kt_importer *importer, const struct kt_row_cpu *cpu,
		       enum kutap_direction direction, uint16_t queue, uint16_t item)
{
	char name[16];

	snprintf(name, sizeof(name), "queue_%u", queue);
	emit(importer, cpu, KUTAP_EVENT_QUEUE, direction, item, name);
}

void kt_importer_dequeue(struct kt_importer *importer, struct kt_row_cpu *cpu, uint16_t item)
{
	if (cpu->dequeued)
		emit_queue(importer, cpu, KUTAP_DIRECTION_OUT, cpu->dequeued - 1, item);
	cpu->dequeued = 0;
}

static void put_queue(struct kt_importer *importer, struct kt_row_cpu *cpu,
		      const struct kt_row *row)
{
	kt_importer_dequeue(importer, cpu, 0);
	/* kutap's own exports give the item as the result. */
	if (row->event == KUTRACE_ENQUEUE)
		emit_queue(importer, cpu, KUTAP_DIRECTION_IN, row->arg, row->ret ?: row->rpc);
	else if (row->ret || !cpu->recorded)
		emit_queue(importer, cpu, KUTAP_DIRECTION_OUT, row->arg, row->ret);
	else
		cpu->dequeued = (uint16_t)row->arg + 1;
}

/* It is called METHOD.ID. */
static void put_rpc(struct kt_importer *importer, struct kt_row_cpu *cpu, const struct kt_row *row)
{
	struct kt_row_thread *thread = &importer->threads[cpu->thread];
	const char *dot = strrchr(row->name, '.');
	uint16_t id = row->arg;
	char method[KT_ROW_NAME_BYTES];

	snprintf(method, sizeof(method), "%.*s", dot ? (int)(dot - row->name) : 0, row->name);
	kt_importer_dequeue(importer, cpu, id);
	/* KUtrace's tools add one of these whenever a thread gets its CPU back. */
	if (row->event == KUTRACE_RPC_RESUME && id == thread->rpc)
		return;
	thread->rpc = id;
	if (cpu->recorded)
		kt_importer_counts(importer, cpu);
	emit(importer, cpu, KUTAP_EVENT_RPC,
	     id ? row->event - KUTRACE_RPC_REQUEST : KUTAP_RPC_SWITCH, id, method);
}

static void put_mark(struct kt_importer *importer, const struct kt_row_cpu *cpu,
		     const struct kt_row *row)
{
	struct kutap_event event = { .type = KUTAP_EVENT_MARK, .name = after(row->name, '=') };
	char label[KUTRACE_LABEL_BYTES];

	if (row->event == KUTRACE_MARK_NUMBER) {
		event.name = *event.name ? event.name : kutap_event_type_name(event.type);
		event.flags = KUTAP_FLAG_NUMBER;
		event.value = (uint32_t)row->arg;
	} else if (!*event.name) {
		event.name = kt_kutrace_label(row->arg, label);
	}
	kt_importer_emit(importer, cpu, event, 0);
}

/* It is called PC=ADDRESS or, where the address has been replaced, PC=SYMBOL. */
static void put_sample(struct kt_importer *importer, const struct kt_row_cpu *cpu,
		       const struct kt_row *row)
{
	const char *text = after(row->name, '=');
	bool user = row->event == KUTAP_ENTRY_SAMPLE_USER;
	struct kutap_event event = { .type = KUTAP_EVENT_SAMPLE,
				     .flags = user ? KUTAP_FLAG_USER : 0 };
	size_t digits = strspn(text, "0123456789abcdef");

	if (digits >= 12 && !text[digits]) {
		event.detail = strtoull(text, NULL, 16);
	} else {
		event.detail = kt_number_text(&importer->symbols, text, &importer->failure);
		kt_importer_name(importer, KT_NAME_SYMBOL,
				 user ? importer->threads[cpu->thread].tid : 0, event.detail, text);
	}
	kt_importer_emit(importer, cpu, event, 0);
}

void kt_importer_point(struct kt_importer *importer, struct kt_row_cpu *cpu,
		       const struct kt_row *row)
{
	switch (row->event) {
	case KUTAP_ENTRY_WAKEUP:
		return kt_importer_emit(
			importer, cpu,
			(struct kutap_event){ .type = KUTAP_EVENT_WAKEUP, .value = -1 },
			kt_importer_thread(importer, row->arg));
	case KUTRACE_RPC_REQUEST ... KUTRACE_RPC_RESUME:
		return put_rpc(importer, cpu, row);
	case KUTRACE_MARK_A ... KUTRACE_MARK_NUMBER:
		return put_mark(importer, cpu, row);
	case KUTRACE_LOCK_CONTENDED ... KUTRACE_LOCK_RELEASED:
		return emit(importer, cpu, KUTAP_EVENT_LOCK, row->event - KUTRACE_LOCK_CONTENDED,
			    (uint16_t)row->arg, after(row->name, '_'));
	case KUTRACE_ENQUEUE ... KUTRACE_DEQUEUE:
		return put_queue(importer, cpu, row);
	case KUTAP_ENTRY_PACKET_RX ... KUTAP_ENTRY_PACKET_TX:
		return emit(importer, cpu, KUTAP_EVENT_PACKET, row->event - KUTAP_ENTRY_PACKET_RX,
			    (uint32_t)row->arg, NULL);
	case KUTRACE_MESSAGE_RX ... KUTRACE_MESSAGE_TX:
		return emit(importer, cpu, KUTAP_EVENT_MESSAGE, row->event - KUTRACE_MESSAGE_RX,
			    (uint32_t)row->arg, kutap_event_type_name(KUTAP_EVENT_MESSAGE));
	case KUTAP_ENTRY_IPI:
	case KUTRACE_MONITOR_STORE:
		return emit_value(importer, cpu, KUTAP_EVENT_IPI, (uint16_t)row->arg);
	case KUTAP_ENTRY_IDLE_ENTER:
		return emit_value(importer, cpu, KUTAP_EVENT_IDLE_ENTER, (uint16_t)row->arg);
	case KUTAP_ENTRY_IDLE_EXIT:
		return emit_value(importer, cpu, KUTAP_EVENT_IDLE_EXIT, 0);
	case KUTRACE_FREQUENCY_BEFORE:
		if (row->arg > 0 && row->arg != cpu->mhz)
			emit_value(importer, cpu, KUTAP_EVENT_FREQUENCY, (uint16_t)row->arg * 1000);
		cpu->mhz = row->arg;
		return;
	case KUTAP_ENTRY_SAMPLE_USER ... KUTAP_ENTRY_SAMPLE_KERNEL:
		return put_sample(importer, cpu, row);
	}
}

// SPDX-License-Identifier: MIT
#include "interop/kutrace/ids.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define LISTED_CLASHES 10
/* Times count from a whole minute, and 999 s marks the end. */
#define MAX_TIME_NS (999 * NS_PER_S - NS_PER_MS)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define UNIX_NS_2016 (1451606400 * NS_PER_S)
#define UNIX_NS_2049 (2493072000 * NS_PER_S)

uint16_t kt_spare_tid(struct kt_short_ids *ids)
{
	while (ids->spares_tried < UINT16_MAX) {
		uint16_t id = UINT16_MAX - ids->spares_tried++;

		if (!ids->taken[id]) {
			ids->taken[id] = true;
			return id;
		}
	}
	(void)kt_fail(&ids->export->failure, -E2BIG,
		      "KUtrace's formats hold %d threads, and this has more: select a shorter "
		      "window with --from and --to",
		      UINT16_MAX);
	return 0;
}

static uint16_t assign_tid(struct kt_short_ids *ids, const struct kutap_thread *thread)
{
	uint16_t id = thread->tid;

	if (id && !ids->taken[id]) {
		ids->taken[id] = true;
		ids->cut_threads += id != thread->tid;
		return id;
	}
	id = kt_spare_tid(ids);
	if (ids->moved_threads++ < LISTED_CLASHES)
		kt_export_note(ids->export, "thread %u (%s) has id %u, since %u is taken",
			       thread->tid, thread->name, id, (uint16_t)thread->tid);
	return id;
}

uint16_t kt_short_tid(struct kt_short_ids *ids, const struct kutap_thread *thread)
{
	if (!thread || !thread->tid)
		return 0;
	if (!kt_reserve(ids->by_thread, ids->capacity, (size_t)thread->index + 1)) {
		(void)kt_no_memory(&ids->export->failure);
		return 0;
	}
	if (!ids->by_thread[thread->index])
		ids->by_thread[thread->index] = assign_tid(ids, thread);
	return ids->by_thread[thread->index];
}

uint16_t kt_short_id(struct kt_short_ids *ids, uint64_t id)
{
	ids->folded_ids |= id > UINT16_MAX;
	return id ? (id - 1) % UINT16_MAX + 1 : 0;
}

uint32_t kt_point_entry(struct kt_short_ids *ids, const struct kutap_event *event, uint32_t *arg)
{
	*arg = event->detail;
	switch (event->type) {
	case KUTAP_EVENT_WAKEUP:
		*arg = kt_short_tid(ids, event->other);
		return KUTAP_ENTRY_WAKEUP;
	case KUTAP_EVENT_IDLE_ENTER:
		*arg = MIN(event->value, UINT8_MAX);
		return KUTAP_ENTRY_IDLE_ENTER;
	case KUTAP_EVENT_IDLE_EXIT:
		return KUTAP_ENTRY_IDLE_EXIT;
	case KUTAP_EVENT_MARK:
		*arg = event->flags & KUTAP_FLAG_NUMBER ? event->value
							: kt_kutrace_pack_label(event->name);
		return event->flags & KUTAP_FLAG_NUMBER ? KUTRACE_MARK_NUMBER : KUTRACE_MARK_A;
	case KUTAP_EVENT_RPC:
		*arg = event->code == KUTAP_RPC_END ? 0 : kt_short_id(ids, event->detail);
		return KUTRACE_RPC_REQUEST + (event->code == KUTAP_RPC_END ? 0 : event->code);
	case KUTAP_EVENT_LOCK:
		*arg = kt_short_id(ids, event->detail);
		return KUTRACE_LOCK_CONTENDED + event->code;
	case KUTAP_EVENT_QUEUE:
		*arg = (uint16_t)kt_number_text(&ids->queues, event->name, &ids->export->failure);
		return KUTRACE_ENQUEUE + event->code;
	case KUTAP_EVENT_MESSAGE:
		return KUTRACE_MESSAGE_RX + event->code;
	case KUTAP_EVENT_PACKET:
		return KUTAP_ENTRY_PACKET_RX + event->code;
	case KUTAP_EVENT_IPI:
		*arg = (uint16_t)event->value;
		return KUTAP_ENTRY_IPI;
	default:
		return 0;
	}
}

const char *kt_safe_name(struct kt_short_ids *ids, const char *name, char *safe, size_t safe_bytes)
{
	size_t length = strnlen(name, safe_bytes - 1);

	while (length && ((uint8_t)name[length] & 0xc0) == 0x80)
		length--;
	ids->changed_names |= !!name[length];
	for (size_t i = 0; i < length; i++) {
		bool unsafe = (uint8_t)name[i] < ' ' || strchr("\"'\\<>&", name[i]);

		safe[i] = unsafe ? '_' : name[i];
		ids->changed_names |= unsafe;
	}
	safe[length] = '\0';
	return safe;
}

void kt_short_ids_finish(struct kt_short_ids *ids)
{
	const struct kt_export *export = ids->export;

	if (ids->moved_threads > LISTED_CLASHES)
		kt_export_note(export, "and so for %u more threads, with ids from 65535 down",
			       ids->moved_threads - LISTED_CLASHES);
	if (ids->cut_threads)
		kt_export_note(
			export,
			"thread ids have 16 bits, so those above 65535 are taken modulo 65536 "
			"(threads: %u)",
			ids->cut_threads);
	if (ids->folded_ids)
		kt_export_note(export, "RPC and lock ids have 16 bits, so those above 65535 are "
				       "taken modulo 65535, and some may coincide");
	if (ids->left_out_resources)
		kt_export_note(export, "sockets, requests and the names of files are left out");
	if (export->trace->is_undivided)
		kt_export_note(export,
			       "the trace has no system calls, so KUtrace's tools will show all "
			       "of a program's time on a CPU as user code");
	if (ids->changed_names)
		kt_export_note(export, "some names were cut short, or had quotes, backslashes or "
				       "markup replaced by '_'");
	kt_numbering_free(&ids->queues);
	free(ids->by_thread);
}

int64_t kt_kutrace_start_unix_ns(struct kt_export *export)
{
	const struct kt_selection *window = &export->selection;
	int64_t unix_ns = kutap_trace_unix_ns(export->trace, window->from_ns);
	bool plausible = unix_ns >= UNIX_NS_2016 && unix_ns < UNIX_NS_2049;
	int64_t room_ns = MAX_TIME_NS - (plausible ? unix_ns % NS_PER_MINUTE : 0);

	if (window->to_ns - window->from_ns > room_ns)
		(void)kt_fail(
			&export->failure, -E2BIG,
			"KUtrace's formats end 999 s after the minute in which they start, so "
			"only %d s fit: select a window, such as with --to %llds",
			(int)(room_ns / NS_PER_S),
			(long long)((window->from_ns + room_ns) / NS_PER_S));
	if (!plausible)
		kt_export_note(export, "the export starts on 1 January 2016, since KUtrace's tools "
				       "take only the years from then to 2049");
	return plausible ? unix_ns : UNIX_NS_2016;
}

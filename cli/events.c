/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include <kutap/tracepoints.h>

#include "base/address.h"
#include "listing.h"

#define TYPE_COLUMNS 13
/* In text, a larger unsigned number is most likely an address or a mask. */
#define MAX_DECIMAL (UINT64_C(1) << 46)

#define KEY_TYPE FIRST_LONG_KEY

static const char *const rpc_steps[] = { "begin", "response", "switch", "end" };
static const char *const lock_steps[] = { "contended", "acquired", "released" };
static const char *const directions[] = { "in", "out" };

#define NAME_OF(names, code) ((code) < ARRAY_SIZE(names) ? (names)[code] : "unknown")

static bool add_call_fields(struct listing *listing, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
		fields_of_call(listing, KUTAP_SPAN_SYSCALL, event->code, event->flags);
		field_int(listing, "arg", event->value);
		return true;
	case KUTAP_EVENT_SYSCALL_EXIT:
		fields_of_call(listing, KUTAP_SPAN_SYSCALL, event->code, event->flags);
		fields_of_result(listing, event->value, event->flags);
		field_flag(listing, "refused", event->flags & KUTAP_FLAG_REFUSED);
		return true;
	case KUTAP_EVENT_CALL:
		fields_of_call(listing, KUTAP_SPAN_SYSCALL, event->code, event->flags);
		return true;
	case KUTAP_EVENT_FAULT_ENTER:
	case KUTAP_EVENT_FAULT_EXIT:
		fields_of_call(listing, KUTAP_SPAN_FAULT, event->code, event->flags);
		return true;
	case KUTAP_EVENT_IRQ_ENTER:
	case KUTAP_EVENT_IRQ_EXIT:
		fields_of_call(listing, KUTAP_SPAN_IRQ, event->code, event->flags);
		return true;
	case KUTAP_EVENT_SOFTIRQ_ENTER:
	case KUTAP_EVENT_SOFTIRQ_EXIT:
		fields_of_call(listing, KUTAP_SPAN_SOFTIRQ, event->code, event->flags);
		return true;
	default:
		return false;
	}
}

static void add_target_cgroup(struct listing *listing, uint64_t id)
{
	field_id(listing, "target_cgroup_id", id);
	field_text(listing, "target_cgroup", kutap_trace_cgroup_path(listing->trace, id));
}

static bool add_scheduler_fields(struct listing *listing, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_SWITCH:
		field_text(listing, "prev_state", kutap_thread_state_name(event->code));
		field_thread(listing, "next", event->other);
		if (listing->as_json && event->other && event->other->tid)
			field_int(listing, "next_priority", event->other->priority);
		return true;
	case KUTAP_EVENT_WAKEUP:
		field_thread(listing, "woken", event->other);
		if (event->value >= 0)
			field_int(listing, "last_cpu", event->value);
		field_flag(listing, "by_interrupt", event->flags & KUTAP_FLAG_INTERRUPT);
		if (event->code)
			field_int(listing, "softirq", event->code - 1);
		return true;
	case KUTAP_EVENT_MIGRATE:
		field_thread(listing, "moved", event->other);
		field_int(listing, "target_cpu", event->value);
		return true;
	case KUTAP_EVENT_FORK:
		field_thread(listing, "child", event->other);
		return true;
	case KUTAP_EVENT_RENAME:
		field_thread(listing, "renamed", event->other);
		return true;
	case KUTAP_EVENT_EXEC:
		field_int(listing, "old_tid", event->value);
		return true;
	case KUTAP_EVENT_FUTEX:
		field_hex(listing, "address", event->detail);
		field_int(listing, "operation", event->code);
		return true;
	case KUTAP_EVENT_THROTTLE:
	case KUTAP_EVENT_UNTHROTTLE:
		field_int(listing, "target_cpu", event->code);
		field_id(listing, "runqueue_id", event->value);
		if (!event->detail)
			return true;
		__attribute__((fallthrough));
	case KUTAP_EVENT_FREEZE:
		add_target_cgroup(listing, event->detail);
		return true;
	default:
		return false;
	}
}

static bool add_application_fields(struct listing *listing, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_MARK:
		if (event->flags & KUTAP_FLAG_NUMBER)
			field_int(listing, "value", event->value);
		else if (event->detail)
			field_id(listing, "id", event->detail);
		return true;
	case KUTAP_EVENT_RPC:
		field_text(listing, "step", NAME_OF(rpc_steps, event->code));
		field_id(listing, "id", event->detail);
		return true;
	case KUTAP_EVENT_LOCK:
		field_text(listing, "step", NAME_OF(lock_steps, event->code));
		field_id(listing, "id", event->detail);
		return true;
	case KUTAP_EVENT_QUEUE:
		field_text(listing, "direction", NAME_OF(directions, event->code));
		field_id(listing, "id", event->detail);
		return true;
	case KUTAP_EVENT_MESSAGE:
		field_text(listing, "direction", NAME_OF(directions, event->code));
		field_hex(listing, "hash", event->detail);
		field_int(listing, "bytes", event->value);
		return true;
	default:
		return false;
	}
}

static void add_socket(struct listing *listing, const struct kutap_event *event)
{
	static const char *const families[] = { "tcp4", "tcp6", "unix" };
	const struct kutap_socket *socket = event->data;
	char address[KT_ADDRESS_BYTES];

	if (listing->as_json)
		field_text(listing, "family", NAME_OF(families, socket->family));
	if (socket->family == KUTAP_FAMILY_UNIX) {
		field_id(listing, "socket_id", socket->id);
		if (socket->peer_id)
			field_id(listing, "peer_socket_id", socket->peer_id);
		if (socket->peer_pid)
			field_int(listing, "peer_pid", socket->peer_pid);
	} else {
		field_text(listing, "local", kt_socket_address(socket, "", false, address));
		field_text(listing, "peer", kt_socket_address(socket, "", true, address));
		if (listing->as_json && socket->network_namespace)
			field_int(listing, "network_namespace", socket->network_namespace);
	}
	field_flag(listing, "accepted", socket->flags & KUTAP_SOCKET_ACCEPTED);
	field_flag(listing, "connected", socket->flags & KUTAP_SOCKET_CONNECTED);
	field_flag(listing, "listening", socket->flags & KUTAP_SOCKET_LISTENING);
}

static void add_device(struct listing *listing, uint32_t device)
{
	char numbers[32];

	snprintf(numbers, sizeof(numbers), "%u:%u", KUTAP_DEVICE_MAJOR(device),
		 KUTAP_DEVICE_MINOR(device));
	field_text(listing, "device", numbers);
	field_text(listing, "device_name", kutap_trace_device_name(listing->trace, device));
}

static bool add_wait_fields(struct listing *listing, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_BLOCK_QUEUE ... KUTAP_EVENT_BLOCK_COMPLETE:
		add_device(listing, event->value);
		field_id(listing, "sector", event->detail);
		field_int(listing, "sectors", event->code);
		field_flag(listing, "write", event->flags & KUTAP_FLAG_WRITE);
		return true;
	case KUTAP_EVENT_DIRTY:
		field_int(listing, "kib", event->code);
		__attribute__((fallthrough));
	case KUTAP_EVENT_DIRTY_THROTTLE:
		add_device(listing, event->value);
		return true;
	case KUTAP_EVENT_MEMORY_HIGH:
	case KUTAP_EVENT_RECLAIM_LIMIT:
		field_text(listing, "limit", kutap_memory_limit_name(event->code) ?: "unknown");
		add_target_cgroup(listing, event->detail);
		return true;
	case KUTAP_EVENT_KERNEL_LOCK:
		field_text(listing, "lock_type",
			   kutap_kernel_lock_type_name(event->code) ?: "unknown");
		field_hex(listing, "hash", event->detail);
		return true;
	case KUTAP_EVENT_SIGNAL:
		field_int(listing, "signal", event->code);
		field_int(listing, "target_pid", event->value);
		return true;
	default:
		return false;
	}
}

static bool add_resource_fields(struct listing *listing, const struct kutap_event *event)
{
	if (event->type == KUTAP_EVENT_SOCKET) {
		field_text(listing, "step", kutap_socket_step_name(event->code));
		if (event->value)
			field_int(listing, "bytes", event->value);
		if (event->detail)
			field_int(listing, "sequence", event->detail);
	} else if (event->type == KUTAP_EVENT_RESOURCE) {
		field_text(listing, "kind", kutap_resource_kind_name(event->code));
	} else {
		return false;
	}
	if (event->data) {
		add_socket(listing, event);
		return true;
	}
	field_id(listing, "inode", event->detail);
	add_device(listing, event->value);
	return true;
}

static void add_number(struct listing *listing, const char *key, uint32_t kind, uint64_t number)
{
	if (kind == KUTAP_FIELD_UNSIGNED && listing->as_json)
		kt_json_uint(&listing->json, key, number);
	else if (kind == KUTAP_FIELD_SIGNED ||
		 (kind == KUTAP_FIELD_UNSIGNED && number < MAX_DECIMAL))
		field_int(listing, key, (int64_t)number);
	else
		field_hex(listing, key, number);
}

static void add_array(struct listing *listing, const struct kutap_field *field)
{
	char key[96];

	if (listing->as_json)
		kt_json_begin_array(&listing->json, field->name);
	for (size_t i = 0; i < field->number_count; i++) {
		snprintf(key, sizeof(key), "%s[%zu]", field->name, i);
		add_number(listing, listing->as_json ? NULL : key, field->kind, field->numbers[i]);
	}
	if (listing->as_json)
		kt_json_end_array(&listing->json);
}

static int add_field(const struct kutap_field *field, void *listing)
{
	if (field->flags & KUTAP_FIELD_ARRAY)
		add_array(listing, field);
	else if (field->number_count)
		add_number(listing, field->name, field->kind, field->numbers[0]);
	else if (field->text)
		field_text(listing, field->name, field->text);
	else
		field_bytes(listing, field->name, field->data, field->data_bytes);
	return 0;
}

static int stop_at_field(const struct kutap_field *field, void *context)
{
	return 1;
}

static void add_tracepoint_fields(struct listing *listing, const struct kutap_event *event)
{
	if (!kutap_event_visit_fields(listing->trace, event, stop_at_field, NULL))
		field_bytes(listing, "data", event->data, event->data_bytes);
	/* In an object of their own, because many have a `pid`, `cpu` or `name`. */
	if (listing->as_json)
		kt_json_begin_object(&listing->json, "fields");
	kutap_event_visit_fields(listing->trace, event, add_field, listing);
	if (listing->as_json)
		kt_json_end_object(&listing->json);
}

static void add_machine_fields(struct listing *listing, const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_IDLE_ENTER:
		field_int(listing, "idle_state", event->value);
		break;
	case KUTAP_EVENT_LOST:
		field_int(listing, "count", event->value);
		break;
	case KUTAP_EVENT_PACKET:
		field_text(listing, "direction", NAME_OF(directions, event->code));
		field_hex(listing, "hash", event->detail);
		break;
	case KUTAP_EVENT_IPI:
		field_int(listing, "target_cpu", event->value);
		break;
	case KUTAP_EVENT_FREQUENCY:
		field_int(listing, "target_cpu", event->code);
		field_int(listing, "khz", event->value);
		break;
	case KUTAP_EVENT_SAMPLE:
		field_hex(listing, "address", event->detail);
		field_flag(listing, "user", event->flags & KUTAP_FLAG_USER);
		break;
	case KUTAP_EVENT_STEAL:
		field_int(listing, "steal_ns", event->value);
		break;
	case KUTAP_EVENT_TRACEPOINT:
		add_tracepoint_fields(listing, event);
		break;
	case KUTAP_EVENT_COUNTER:
		field_int(listing, "value", event->value);
		break;
	default:
		break;
	}
}

static int print_event(const struct kutap_event *event, void *context)
{
	struct listing *listing = context;
	const char *type = kutap_event_type_name(event->type);

	if (listing->as_json) {
		kt_json_begin_object(&listing->json, NULL);
		kt_json_int(&listing->json, "time_ns", event->time_ns);
		kt_json_uint(&listing->json, "cpu", event->cpu);
		members_of_thread(listing, event->thread);
		kt_json_string(&listing->json, "type", type);
		kt_json_string(&listing->json, "name", event->name);
	} else {
		if (!listing->lines)
			print_line(FOLDED_INDENT, "%*s %4s %7s %-*s %-*s %-*s DETAILS",
				   TIME_COLUMNS, "TIME", "CPU", "TID", THREAD_COLUMNS, "THREAD",
				   TYPE_COLUMNS, "TYPE", NAME_COLUMNS, "NAME");
		column_seconds(listing, event->time_ns);
		column_thread(listing, event->cpu, event->thread);
		column_text(listing, type, TYPE_COLUMNS);
		column_text(listing, event->name, NAME_COLUMNS);
	}
	if (!add_call_fields(listing, event) && !add_scheduler_fields(listing, event) &&
	    !add_application_fields(listing, event) && !add_resource_fields(listing, event) &&
	    !add_wait_fields(listing, event))
		add_machine_fields(listing, event);
	field_flag(listing, "estimated", event->flags & KUTAP_FLAG_ESTIMATED);
	return listing_end_line(listing);
}

static int run_events(struct arguments *arguments)
{
	struct kutap_cursor_options options = { .size = sizeof(options) };
	struct listing listing = { 0 };

	while (next_option(arguments))
		options.event_types |= option_choices(arguments, kutap_event_type_name);
	return listing_run(&listing, arguments, &options, print_event, NULL);
}

static const struct command_option events_options[] = {
	{ "type", KEY_TYPE, "LIST",
	  "Only these types, such as syscall_enter, syscall_exit, switch, wakeup, mark or lost" },
	{ "json", KEY_JSON, NULL, "Print an object a line, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example events_examples[] = {
	{ "kutap events trace.kutap --cpu 3 --from 1.2s --to 1.201s",
	  "Everything that happened on CPU 3 in one millisecond." },
	{ "kutap events trace.kutap --comm nginx --type syscall_exit --json",
	  "The results of nginx's system calls." },
	{ 0 },
};

const struct command events_command = {
	.name = "events",
	.summary = "List each event of a trace, in order of time",
	.usage = "[OPTION]... FILE",
	.description =
		"Times are seconds from the trace's start. The thread is the one that was running; "
		"a switch or wakeup is also selected by the other thread that it concerns. "
		"FILE may be - for standard input.",
	.options = events_options,
	.examples = events_examples,
	.selects = true,
	.run = run_events,
};

// SPDX-License-Identifier: MIT
#include "format/resource_record.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

#define SAME(ours, public) _Static_assert((int)(ours) == (int)(public), "stored as it is")
SAME(KUTAP_OP_CONNECT, KUTAP_STEP_CONNECT);
SAME(KUTAP_OP_CLOSE, KUTAP_STEP_CLOSE);
SAME(KUTAP_TYPE_TCP6 - KUTAP_TYPE_TCP4, KUTAP_FAMILY_TCP6);
SAME(KUTAP_TYPE_UNIX - KUTAP_TYPE_TCP4, KUTAP_FAMILY_UNIX);
SAME(KUTAP_RESOURCE_ACCEPTED, KUTAP_SOCKET_ACCEPTED);
SAME(KUTAP_RESOURCE_CONNECTED, KUTAP_SOCKET_CONNECTED);
SAME(KUTAP_RESOURCE_LISTENING, KUTAP_SOCKET_LISTENING);

bool kt_resource_event_is_valid(const struct kutap_event *event)
{
	const struct kutap_socket *socket = event->data;

	if (event->type == KUTAP_EVENT_RESOURCE && event->code != KUTAP_RESOURCE_SOCKET)
		return event->code == KUTAP_RESOURCE_FILE || event->code == KUTAP_RESOURCE_PIPE;
	return event->code <= KUTAP_STEP_CLOSE && socket && event->data_bytes >= sizeof(*socket) &&
	       socket->family <= KUTAP_FAMILY_UNIX;
}

/* Returns KUTAP_RESOURCE_NAME_CUT or 0. */
static uint32_t set_name(struct kt_resource_record *record, const char *name)
{
	bool cut = !strncmp(name, KT_CUT_PREFIX, strlen(KT_CUT_PREFIX));
	char raw[KT_PLAIN_BYTES(KUTAP_RESOURCE_NAME_BYTES)];
	size_t bytes;

	name += cut ? strlen(KT_CUT_PREFIX) : 0;
	bytes = strlen(name);
	/* Escapes are undone only to make room, since a path may itself hold what looks like one. */
	if (bytes > sizeof(record->name)) {
		size_t skipped = bytes - MIN(bytes, sizeof(raw) - 1);

		kt_text_raw(raw, sizeof(raw), name + skipped);
		name = raw;
		bytes = strlen(raw);
		cut |= skipped || bytes > sizeof(record->name);
	}
	record->name_bytes = MIN(bytes, sizeof(record->name));
	memcpy(record->name, name + bytes - record->name_bytes, record->name_bytes);
	return cut ? KUTAP_RESOURCE_NAME_CUT : 0;
}

static void set_socket(union kutap_resource_payload *payload, const struct kutap_socket *socket)
{
	size_t bytes = socket->family == KUTAP_FAMILY_TCP4 ? 4 : 16;

	if (socket->family == KUTAP_FAMILY_UNIX) {
		payload->local.id = socket->id;
		payload->local.peer_id = socket->peer_id;
		payload->local.peer_pid = socket->peer_pid;
		return;
	}
	payload->tcp.local_port = socket->local_port;
	payload->tcp.remote_port = socket->remote_port;
	payload->tcp.network_namespace = socket->network_namespace;
	memcpy(payload->tcp.addresses, socket->local_address, bytes);
	memcpy(payload->tcp.addresses + bytes, socket->remote_address, bytes);
}

uint64_t kt_resource_record_init(struct kt_resource_record *record, const struct kutap_event *event)
{
	const struct kutap_socket *socket = event->data;
	uint32_t type, flags = 0;

	memset(record, 0, offsetof(struct kt_resource_record, name));
	if (event->type == KUTAP_EVENT_SOCKET || event->code == KUTAP_RESOURCE_SOCKET) {
		type = KUTAP_TYPE_TCP4 + socket->family;
		flags = socket->flags & KT_SOCKET_FLAGS;
		set_socket(&record->payload, socket);
	} else {
		type = event->code == KUTAP_RESOURCE_FILE ? KUTAP_TYPE_FILE : KUTAP_TYPE_PIPE;
		record->payload.file.inode = event->detail;
		record->payload.file.device = event->value;
	}
	if (type != KUTAP_TYPE_TCP4 && type != KUTAP_TYPE_TCP6 && event->name)
		flags |= set_name(record, event->name);
	record->arg = KUTAP_RESOURCE_ARG(0, type, flags);
	return kt_hash(record, offsetof(struct kt_resource_record, name) + record->name_bytes, 0)
		       ?: 1;
}

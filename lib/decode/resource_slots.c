// SPDX-License-Identifier: MIT
#include "decode/resource_slots.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "format/thread_states.h"

struct slot {
	union {
		struct kutap_socket socket;
		struct {
			uint64_t inode;
			uint32_t device;
		} file;
	};
	uint64_t batch; /* the latest with an event that points here */
	const char *name; /* `text`, or empty */
	char *text;
	size_t text_capacity;
};

struct kt_resource_slots {
	uint8_t types[KUTAP_RESOURCE_SLOTS]; /* KUTAP_TYPE_*, or 0 while undefined */
	struct slot slots[KUTAP_RESOURCE_SLOTS];
	size_t raw_bytes;
	char raw[KUTAP_RESOURCE_NAME_BYTES]; /* from TEXT records, for the next RESOURCE */
};

static bool allocate(struct kt_decoder *decoder)
{
	if (unlikely(!decoder->resources))
		decoder->resources = calloc(1, sizeof(*decoder->resources));
	return decoder->resources;
}

int kt_decode_text(struct kt_decoder *decoder, const void *payload, struct kutap_error *error)
{
	struct kt_resource_slots *all;

	if (!allocate(decoder))
		return kt_no_memory(error);
	all = decoder->resources;
	if (all->raw_bytes + KT_TEXT_RECORD_BYTES <= sizeof(all->raw)) {
		memcpy(all->raw + all->raw_bytes, payload, KT_TEXT_RECORD_BYTES);
		all->raw_bytes += KT_TEXT_RECORD_BYTES;
	}
	return 0;
}

static bool set_name(struct slot *slot, const char *raw, size_t raw_bytes, bool cut)
{
	char plain[KT_RESOURCE_TEXT_BYTES];
	size_t bytes = stpcpy(plain, cut ? KT_CUT_PREFIX : "") - plain;

	bytes += kt_text_plain(plain + bytes, raw, raw_bytes) + 1;
	if (!kt_reserve(slot->text, slot->text_capacity, bytes))
		return false;
	slot->name = memcpy(slot->text, plain, bytes);
	return true;
}

static void set_socket(struct kutap_socket *socket, uint8_t type, uint8_t flags,
		       const union kutap_resource_payload *payload)
{
	*socket = (struct kutap_socket){ .family = type - KUTAP_TYPE_TCP4,
					 .flags = flags & KT_SOCKET_FLAGS };
	if (type == KUTAP_TYPE_UNIX) {
		socket->id = payload->local.id;
		socket->peer_id = payload->local.peer_id;
		socket->peer_pid = payload->local.peer_pid;
		return;
	}
	socket->local_port = payload->tcp.local_port;
	socket->remote_port = payload->tcp.remote_port;
	socket->network_namespace = payload->tcp.network_namespace;
	if (type == KUTAP_TYPE_TCP4) {
		memcpy(socket->local_address, payload->tcp.addresses, 4);
		memcpy(socket->remote_address, payload->tcp.addresses + 4, 4);
	} else {
		memcpy(socket->local_address, payload->tcp.addresses, 16);
		memcpy(socket->remote_address, payload->tcp.addresses + 16, 16);
	}
}

int kt_decode_resource(struct kt_decoder *decoder, uint32_t arg,
		       const union kutap_resource_payload *payload, struct kutap_error *error)
{
	uint8_t index = arg, type = arg >> 8, flags = arg >> 16;
	bool cut = flags & KUTAP_RESOURCE_NAME_CUT;
	struct kt_resource_slots *all;
	struct slot *slot;
	size_t raw_bytes;

	if (!allocate(decoder))
		return kt_no_memory(error);
	all = decoder->resources;
	slot = &all->slots[index];
	if (slot->batch == decoder->batch)
		return KT_END_BATCH;
	raw_bytes = all->raw_bytes;
	all->raw_bytes = all->types[index] = 0;
	if (type < KUTAP_TYPE_FILE || type > KUTAP_TYPE_UNIX)
		return 0;

	slot->name = "";
	if (type != KUTAP_TYPE_TCP4 && type != KUTAP_TYPE_TCP6 && (raw_bytes || cut) &&
	    !set_name(slot, all->raw, raw_bytes, cut))
		return kt_no_memory(error);
	if (type >= KUTAP_TYPE_TCP4) {
		set_socket(&slot->socket, type, flags, payload);
	} else {
		slot->file.inode = payload->file.inode;
		slot->file.device = payload->file.device;
	}
	all->types[index] = type;
	return 0;
}

static inline uint8_t type_of(const struct kt_decoder *decoder, uint8_t index)
{
	return likely(decoder->resources) ? decoder->resources->types[index] : 0;
}

static inline struct kutap_event *add_event(struct kt_decoder *decoder, uint32_t type,
					    uint8_t index)
{
	struct slot *slot = &decoder->resources->slots[index];
	struct kutap_event *event = kt_decoder_add(decoder, type, slot->name);

	slot->batch = decoder->batch;
	if (type_of(decoder, index) >= KUTAP_TYPE_TCP4) {
		event->data = &slot->socket;
		event->data_bytes = sizeof(slot->socket);
	} else {
		event->detail = slot->file.inode;
		event->value = slot->file.device;
	}
	return event;
}

static enum kutap_resource_kind kind_of(uint8_t type)
{
	if (type == KUTAP_TYPE_FILE)
		return KUTAP_RESOURCE_FILE;
	return type == KUTAP_TYPE_PIPE ? KUTAP_RESOURCE_PIPE : KUTAP_RESOURCE_SOCKET;
}

void kt_decode_use(struct kt_decoder *decoder, uint32_t arg)
{
	uint8_t type = type_of(decoder, arg);

	if (type)
		add_event(decoder, KUTAP_EVENT_RESOURCE, arg)->code = kind_of(type);
}

void kt_decode_socket(struct kt_decoder *decoder, uint32_t arg, uint64_t word)
{
	uint8_t op = arg >> 8;
	struct kutap_event *event;

	if (unlikely(type_of(decoder, arg) < KUTAP_TYPE_TCP4 || op > KUTAP_OP_CLOSE))
		return;
	event = add_event(decoder, KUTAP_EVENT_SOCKET, arg);
	event->code = op;
	event->value = word >> 32;
	event->detail = (uint32_t)word;
}

bool kt_decode_listed_resource(const struct kutap_trace *trace, uint32_t tid,
			       struct kt_listed_resource *resource)
{
	const char *text =
		kt_names_get(&trace->names, KT_NAME_THREAD_STATES, KT_THREAD_STATES_RESOURCES, tid);
	struct kutap_event *event = &resource->event;
	struct kutap_description description;
	uint64_t ticks;
	const char *name = text ? kt_thread_resource_parse(text, &ticks, &description) : NULL;

	if (!name || strlen(name) >= KT_PLAIN_BYTES(KUTAP_RESOURCE_NAME_BYTES))
		return false;
	snprintf(resource->name, sizeof(resource->name), "%s%s",
		 description.flags & KUTAP_RESOURCE_NAME_CUT ? KT_CUT_PREFIX : "", name);
	*event = (struct kutap_event){
		.time_ns = kt_trace_clamped_ns(trace, ticks),
		.type = KUTAP_EVENT_RESOURCE,
		.code = kind_of(description.type),
		.name = resource->name,
	};
	if (event->code == KUTAP_RESOURCE_SOCKET) {
		set_socket(&resource->socket, description.type, description.flags,
			   &description.payload);
		event->data = &resource->socket;
		event->data_bytes = sizeof(resource->socket);
	} else {
		event->detail = description.payload.file.inode;
		event->value = description.payload.file.device;
	}
	return true;
}

void kt_resource_slots_clear(struct kt_resource_slots *slots)
{
	if (!slots)
		return;
	memset(slots->types, 0, sizeof(slots->types));
	slots->raw_bytes = 0;
}

void kt_resource_slots_free(struct kt_resource_slots *slots)
{
	for (size_t i = 0; slots && i < KUTAP_RESOURCE_SLOTS; i++)
		free(slots->slots[i].text);
	free(slots);
}

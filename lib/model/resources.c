// SPDX-License-Identifier: MIT
/* Holds each distinct resource once, and gives each kind its name. */
#include "model/resources.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/table.h"
#include "base/util.h"

/* The limit is for each kind, so that a flood of connections cannot crowd out a disk. */
#define MAX_OF_KIND 65536
#define RECENT_BITS 10
#define KINDS (KUTAP_RESOURCE_CGROUP + 1)

struct kt_resources {
	struct kt_table table; /* of struct kutap_resource, each followed by its strings */
	uint32_t counts[KINDS];
	bool out_of_memory;
	/* These save writing a name again. */
	struct recent_socket {
		struct kutap_socket socket;
		const struct kutap_resource *resource;
	} sockets[1 << RECENT_BITS];
	struct recent_futex {
		uint64_t address;
		const struct kutap_resource *resource;
	} futexes[1 << RECENT_BITS];
};

struct kt_resources *kt_resources_new(void)
{
	return calloc(1, sizeof(struct kt_resources));
}

void kt_resources_free(struct kt_resources *resources)
{
	if (resources)
		kt_table_free(&resources->table, free);
	free(resources);
}

bool kt_resources_out_of_memory(const struct kt_resources *resources)
{
	return resources->out_of_memory;
}

const char *kt_wait_detail_name(enum kt_wait_detail detail)
{
	static const char *const names[] = { "",	"block_io",    "dirty_pages",
					     "journal", "memory_high", "kernel_lock" };

	return names[detail];
}

static bool is_same(const void *item, const void *key)
{
	const struct kutap_resource *a = item, *b = key;

	return a->kind == b->kind && a->peer == b->peer && !strcmp(a->name, b->name) &&
	       !strcmp(a->device, b->device) && !strcmp(a->limit, b->limit);
}

static const char *append(char **end, const char *text)
{
	char *copy = *end;

	*end = stpcpy(copy, text) + 1;
	return copy;
}

const struct kutap_resource *kt_resources_add(struct kt_resources *resources,
					      const struct kutap_resource *resource)
{
	struct kutap_resource key = *resource, *copy;
	size_t name_bytes = strlen(key.name);
	uint64_t hash = kt_hash(key.name, name_bytes, key.kind + (uintptr_t)key.peer);
	char *text;

	key.device = key.device ?: "";
	key.limit = key.limit ?: "";
	copy = kt_table_find(&resources->table, hash, is_same, &key);
	if (copy || key.kind >= KINDS || resources->counts[key.kind] == MAX_OF_KIND)
		return copy;
	copy = kt_table_add_new(&resources->table, hash,
				sizeof(key) + name_bytes + strlen(key.device) + strlen(key.limit) +
					3);
	if (!copy) {
		resources->out_of_memory = true;
		return NULL;
	}
	resources->counts[key.kind]++;
	text = (char *)(copy + 1);
	*copy = key;
	copy->name = append(&text, key.name);
	copy->device = append(&text, key.device);
	copy->limit = append(&text, key.limit);
	return copy;
}

static const struct kutap_resource *add_named(struct kt_resources *resources, uint32_t kind,
					      const char *name)
{
	return kt_resources_add(resources, &(struct kutap_resource){ .name = name, .kind = kind });
}

const struct kutap_resource *kt_resources_device(struct kt_resources *resources,
						 const struct kutap_trace *trace, uint32_t device)
{
	const char *name = kutap_trace_device_name(trace, device);
	char numbers[24];

	/* Major 0 is for file systems without a block device of their own. */
	if (!name && !KUTAP_DEVICE_MAJOR(device))
		return NULL;
	if (!name)
		snprintf(numbers, sizeof(numbers), "%u:%u", KUTAP_DEVICE_MAJOR(device),
			 KUTAP_DEVICE_MINOR(device));
	return add_named(resources, KUTAP_RESOURCE_DEVICE, name ?: numbers);
}

const struct kutap_resource *kt_resources_cgroup(struct kt_resources *resources,
						 const struct kutap_trace *trace, uint64_t id,
						 const char *limit)
{
	struct kutap_resource cgroup = {
		.name = kutap_trace_cgroup_path(trace, id),
		.limit = limit,
		.kind = KUTAP_RESOURCE_CGROUP,
	};
	char number[32];

	if (!id)
		return NULL;
	if (!cgroup.name) {
		snprintf(number, sizeof(number), "cgroup %" PRIu64, id);
		cgroup.name = number;
	}
	return kt_resources_add(resources, &cgroup);
}

const struct kutap_resource *kt_resources_socket(struct kt_resources *resources,
						 const struct kutap_socket *socket,
						 const char *path, const struct kutap_thread *peer)
{
	struct kutap_resource named = { .peer = peer, .kind = KUTAP_RESOURCE_SOCKET };
	char name[2 * KT_ADDRESS_BYTES + 4];
	const char *arrow = socket->flags & KUTAP_SOCKET_ACCEPTED    ? " <- "
			    : socket->flags & KUTAP_SOCKET_CONNECTED ? " -> "
								     : " -- ";
	struct recent_socket *recent =
		&resources->sockets[kt_mix((uintptr_t)peer, (uint32_t)socket->local_port << 16 |
								    socket->remote_port) >>
				    (64 - RECENT_BITS)];

	if (!*path && recent->resource && recent->resource->peer == peer &&
	    !memcmp(&recent->socket, socket, sizeof(*socket)))
		return recent->resource;
	kt_socket_address(socket, path, false, name);
	if (socket->family != KUTAP_FAMILY_UNIX && !(socket->flags & KUTAP_SOCKET_LISTENING))
		kt_socket_address(socket, path, true, stpcpy(name + strlen(name), arrow));
	named.name = name;
	if (*path)
		return kt_resources_add(resources, &named);
	*recent = (struct recent_socket){ *socket, kt_resources_add(resources, &named) };
	return recent->resource;
}

const struct kutap_resource *kt_resources_futex(struct kt_resources *resources, uint64_t address)
{
	struct recent_futex *recent = &resources->futexes[kt_mix(0, address) >> (64 - RECENT_BITS)];
	char name[24];

	if (!recent->resource || recent->address != address) {
		snprintf(name, sizeof(name), "0x%" PRIx64, address);
		recent->address = address;
		recent->resource = add_named(resources, KUTAP_RESOURCE_FUTEX, name);
	}
	return recent->resource;
}

const struct kutap_resource *kt_resources_kernel_lock(struct kt_resources *resources, uint32_t type,
						      uint64_t hash, const char *symbol)
{
	char name[64];

	if (!*symbol)
		snprintf(name, sizeof(name), "%s %08" PRIx64,
			 kutap_kernel_lock_type_name(type) ?: "lock", hash);
	return add_named(resources, KUTAP_RESOURCE_KERNEL_LOCK, *symbol ? symbol : name);
}

const struct kutap_resource *kt_resources_of_event(struct kt_resources *resources,
						   const struct kutap_trace *trace,
						   const struct kutap_event *event)
{
	struct kutap_resource file = { .name = event->name, .kind = event->code };
	const struct kutap_resource *device;
	char inode[32];

	if (event->data)
		return kt_resources_socket(resources, event->data, event->name, NULL);
	if (!*file.name) {
		snprintf(inode, sizeof(inode), "%s%" PRIu64,
			 file.kind == KUTAP_RESOURCE_PIPE ? "" : "inode ", event->detail);
		file.name = inode;
	}
	if (file.kind == KUTAP_RESOURCE_FILE &&
	    (device = kt_resources_device(resources, trace, event->value)))
		file.device = device->name;
	return kt_resources_add(resources, &file);
}

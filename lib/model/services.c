// SPDX-License-Identifier: MIT
#include "model/services.h"

#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/text.h"
#include "base/util.h"

#define MAX_PATH_BYTES (1 << 20) /* of all paths together */
#define NAME_BYTES (KT_ADDRESS_BYTES + 128)

enum kind {
	LOCAL,
	REMOTE,
	UNIX,
	OTHERS
};
enum named_by {
	ADDRESS,
	READER,
	ACCEPTOR
};

struct key {
	const char *path;
	uint8_t address[16]; /* only of a remote one */
	uint16_t port;
	uint16_t kind;
	uint32_t network_namespace; /* last, since it is not hashed */
};

struct service {
	struct kt_service public; /* first, so that the pointers convert */
	struct key key;
	enum named_by named_by;
};

struct kt_services {
	struct kt_table table;
	struct kt_strings names;
	struct kt_strings paths;
	struct service *all[KT_MAX_SERVICES + 1];
	size_t remote_count;
};

struct kt_services *kt_services_new(void)
{
	return calloc(1, sizeof(struct kt_services));
}

void kt_services_free(struct kt_services *services)
{
	if (!services)
		return;
	kt_table_free(&services->table, free);
	kt_strings_free(&services->names);
	kt_strings_free(&services->paths);
	free(services);
}

const struct kt_service *kt_services_get(const struct kt_services *services, size_t index)
{
	return index < services->table.count ? &services->all[index]->public : NULL;
}

bool kt_socket_is_loopback(const struct kutap_socket *socket)
{
	static const uint8_t loopback6[16] = { [15] = 1 };
	const uint8_t *remote = socket->remote_address;

	if (!memcmp(socket->local_address, remote, sizeof(loopback6)))
		return true;
	return socket->family == KUTAP_FAMILY_TCP4 ? remote[0] == 127
						   : !memcmp(remote, loopback6, sizeof(loopback6));
}

static struct key key_of(const struct kutap_socket *socket, const char *path, enum kutap_side side)
{
	struct key key = { .network_namespace = socket->network_namespace };

	if (socket->family == KUTAP_FAMILY_UNIX)
		return (struct key){ .path = path, .kind = UNIX };
	key.port = side == KUTAP_SIDE_SERVER ? socket->local_port : socket->remote_port;
	if (side == KUTAP_SIDE_CLIENT && !kt_socket_is_loopback(socket)) {
		memcpy(key.address, socket->remote_address, sizeof(key.address));
		key.kind = REMOTE;
		key.network_namespace = 0;
	}
	return key;
}

static uint64_t hash_of(const struct key *key)
{
	return kt_hash(key, offsetof(struct key, network_namespace), 0);
}

static bool has_key(const void *item, const void *wanted)
{
	const struct key *a = &((const struct service *)item)->key, *b = wanted;

	return !memcmp(a, b, offsetof(struct key, network_namespace)) &&
	       kt_namespaces_match(a->network_namespace, b->network_namespace);
}

static struct service *find(const struct kt_services *services, const struct key *key)
{
	return kt_table_find(&services->table, hash_of(key), has_key, key);
}

const struct kt_service *kt_services_find_listener(const struct kt_services *services,
						   const struct kutap_socket *socket)
{
	struct key key = key_of(socket, NULL, KUTAP_SIDE_SERVER);

	return (const struct kt_service *)find(services, &key);
}

static struct service *add(struct kt_services *services, const struct key *key, const char *name)
{
	struct service *service;

	if (kt_strings_add_raw(&services->names, name, NAME_BYTES, &name, NULL))
		return NULL;
	service = kt_table_add_new(&services->table, hash_of(key), sizeof(*service));
	if (!service)
		return NULL;
	service->public = (struct kt_service){ name, services->table.count - 1, key->port };
	service->key = *key;
	services->all[service->public.index] = service;
	services->remote_count += key->kind == REMOTE;
	return service;
}

const struct kt_service *kt_services_add(struct kt_services *services,
					 const struct kutap_socket *socket, const char *path,
					 enum kutap_side side)
{
	struct key key = key_of(socket, path, side);
	struct service *service = find(services, &key);
	char text[KT_ADDRESS_BYTES];

	if (service)
		return &service->public;
	if (services->table.count >= KT_MAX_SERVICES ||
	    (key.kind == REMOTE && services->remote_count >= KT_MAX_SERVICES / 2)) {
		key = (struct key){ .kind = OTHERS };
		service = find(services, &key) ?: add(services, &key, "(other services)");
	} else if (key.kind == UNIX) {
		snprintf(text, sizeof(text), "unix:%s", path);
		service = add(services, &key, text);
	} else {
		service = add(services, &key,
			      kt_socket_address(socket, path, side == KUTAP_SIDE_CLIENT, text));
	}
	return (const struct kt_service *)service;
}

bool kt_services_name(struct kt_services *services, const struct kt_service *named,
		      const struct kutap_thread *thread, bool accepts)
{
	struct service *service = services->all[named->index];
	enum named_by named_by = accepts ? ACCEPTOR : READER;
	const char *program;
	char name[NAME_BYTES];

	if (service->named_by >= named_by)
		return true;
	program = *thread->process_name ? thread->process_name : thread->name;
	if (!*program || !thread->tid)
		return true;
	service->named_by = named_by;
	if (service->key.kind == LOCAL)
		snprintf(name, sizeof(name), "%s :%u", program, service->key.port);
	else if (service->key.kind == UNIX)
		snprintf(name, sizeof(name), "%s unix:%s", program, service->key.path);
	else
		return true;
	return !kt_strings_add_raw(&services->names, name, sizeof(name), &service->public.name,
				   NULL);
}

const char *kt_services_keep_path(struct kt_services *services, const char *path)
{
	const char *kept = NULL;

	if (!*path || services->paths.bytes > MAX_PATH_BYTES)
		return "";
	kt_strings_add_raw(&services->paths, path, strlen(path), &kept, NULL);
	return kept;
}

/* SPDX-License-Identifier: MIT */
/* The services that a trace's sockets belong to, and their names. */
#ifndef KT_SERVICES_H
#define KT_SERVICES_H

#include <stdbool.h>

#include <kutap/requests.h>

/* Past this many, the rest are one service, "(other services)". Remote ones get only half. */
#define KT_MAX_SERVICES 4096

/* A listening address and its program. Both sides of a local connection have the same service. */
struct kt_service {
	const char *name; /* it may improve until the pass ends, once its program is seen */
	uint32_t index; /* small and dense */
	uint16_t port; /* 0 for a Unix socket */
};

/* Owns the services, so that they outlast a pass and are the same in the next. */
struct kt_services;

/* NULL when memory runs out. */
struct kt_services *kt_services_new(void);
void kt_services_free(struct kt_services *services);

/* NULL past the last. */
const struct kt_service *kt_services_get(const struct kt_services *services, size_t index);

/* Finds or adds the service that one side of a connection is on. NULL when memory runs out. */
const struct kt_service *kt_services_add(struct kt_services *services,
					 const struct kutap_socket *socket, const char *path,
					 enum kutap_side side);
/* The service that listens on the socket's local port, or NULL. */
const struct kt_service *kt_services_find_listener(const struct kt_services *services,
						   const struct kutap_socket *socket);

/* Names it after the first process that accepts, or else that reads. False without memory. */
bool kt_services_name(struct kt_services *services, const struct kt_service *service,
		      const struct kutap_thread *thread, bool accepts);

/* A copy that lasts as long as the services: "" if there are too many, NULL without memory. */
const char *kt_services_keep_path(struct kt_services *services, const char *path);

/* Whether a TCP connection stays within its network namespace. */
bool kt_socket_is_loopback(const struct kutap_socket *socket);

/* Namespace 0 is one that the trace does not give, so it may be any. */
static inline bool kt_namespaces_match(uint32_t a, uint32_t b)
{
	return a == b || !a || !b;
}

#endif

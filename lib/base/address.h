/* SPDX-License-Identifier: MIT */
/* The addresses of sockets, as every output writes them. */
#ifndef KT_ADDRESS_H
#define KT_ADDRESS_H

#include <stdbool.h>

#include <kutap/resources.h>

#define KT_ADDRESS_BYTES 512
/* Writes "127.0.0.1:80", "[::1]:80" or "unix:/path", and returns `text`. */
char *kt_socket_address(const struct kutap_socket *socket, const char *path, bool remote,
			char text[KT_ADDRESS_BYTES]);

#endif

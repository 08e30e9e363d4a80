// SPDX-License-Identifier: MIT
#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

char *kt_socket_address(const struct kutap_socket *socket, const char *path, bool remote,
			char text[KT_ADDRESS_BYTES])
{
	bool six = socket->family == KUTAP_FAMILY_TCP6;
	char host[INET6_ADDRSTRLEN];

	if (socket->family == KUTAP_FAMILY_UNIX) {
		size_t bytes = strnlen(path, KT_ADDRESS_BYTES - sizeof("unix:"));

		/* Only a damaged trace has a longer path. It is cut between characters. */
		while (bytes && (path[bytes] & 0xc0) == 0x80)
			bytes--;
		snprintf(text, KT_ADDRESS_BYTES, "unix:%.*s", (int)bytes, path);
		return text;
	}
	inet_ntop(six ? AF_INET6 : AF_INET, remote ? socket->remote_address : socket->local_address,
		  host, sizeof(host));
	snprintf(text, KT_ADDRESS_BYTES, six ? "[%s]:%u" : "%s:%u", host,
		 remote ? socket->remote_port : socket->local_port);
	return text;
}

// SPDX-License-Identifier: MIT
/*
 * The kprobes of the socket hook. The kernel's socket tracepoints give no side and no Unix peer, and
 * most are missing before Linux 6.3. Kprobes work alike on every kernel, and lockdown=integrity
 * allows them. No probe reads any payload.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "record/tracefs/hook_events.h"

#define SOCKET_HOOK KUTAP_HOOK_BIT(SOCKET)
#define FETCH_BYTES 96
#define LACKS(what)                                                                              \
	"the trace cannot tell " what ", because tracefs could not probe this kernel for it; a " \
	"recording with the module would"

/* clang-format off */
#define MEMBERS(X) \
	X(ADDRESSES, sock_common, skc_daddr) \
	X(PORTS, sock_common, skc_dport) \
	X(FAMILY, sock_common, skc_family) \
	X(STATE, sock_common, skc_state) \
	X(NET, sock_common, skc_net) \
	X(REMOTE6, sock_common, skc_v6_daddr) \
	X(LOCAL6, sock_common, skc_v6_rcv_saddr) \
	X(NAMESPACE, net, ns) \
	X(NAMESPACE_INODE, ns_common, inum) \
	X(BACKLOG, sock, sk_max_ack_backlog) \
	X(IS_KERNELS, sock, sk_kern_sock) \
	X(USER_DATA, sock, sk_user_data) \
	X(PROTOCOL, sock, sk_protocol) \
	X(TYPE, sock, sk_type) \
	X(UPPER_LAYER, inet_connection_sock, icsk_ulp_ops) \
	X(PORT_BUCKET, inet_connection_sock, icsk_bind_hash) \
	X(PORT_REUSE, inet_bind_bucket, fastreuse) \
	X(RCV_NXT, tcp_sock, rcv_nxt) \
	X(COPIED_SEQ, tcp_sock, copied_seq) \
	X(WRITE_SEQ, tcp_sock, write_seq) \
	X(SKB_LENGTH, sk_buff, len) \
	X(SOCK, socket, sk) \
	X(PEER_PID, sock, sk_peer_pid) \
	X(PID_NUMBERS, pid, numbers) \
	X(PID_NUMBER, upid, nr) \
	X(PEER, unix_sock, peer) \
	X(ADDRESS, unix_sock, addr) \
	X(ADDRESS_USERS, unix_address, refcnt) \
	X(ADDRESS_LENGTH, unix_address, len) \
	X(ADDRESS_NAME, unix_address, name) \
	X(READ_SOCKET, unix_stream_read_state, socket) \
	X(READ_FLAGS, unix_stream_read_state, flags)
/* clang-format on */

#define AS_INDEX(index, type, name) index,
#define AS_MEMBER(index, type, name) { #type, #name },

enum {
	MEMBERS(AS_INDEX) MEMBER_COUNT
};
/* The members from this one on are only for Unix sockets. */
#define FIRST_UNIX_MEMBER SOCK

struct builder {
	struct kt_hook_events *events;
	struct kt_member members[MEMBER_COUNT];
	char text[KT_PROBE_BYTES];
};

#define AT(member) (builder->members[member].offset)

/* A kernel without IPv6 has no addresses for it. */
static bool has_members(const struct builder *builder, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++)
		if (AT(i) < 0 && i != REMOTE6 && i != LOCAL6)
			return false;
	return true;
}

static __attribute__((format(printf, 2, 3))) void append(struct builder *builder,
							 const char *format, ...)
{
	size_t used = strlen(builder->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(builder->text + used, sizeof(builder->text) - used, format, arguments);
	va_end(arguments);
}

static char *follow(char fetch[FETCH_BYTES], long offset, const char *pointer)
{
	snprintf(fetch, FETCH_BYTES, "+%ld(%s)", offset, pointer);
	return fetch;
}

/* The socket is the function's first argument. */
static void begin_tcp(struct builder *builder, const char *function)
{
	*builder->text = '\0';
	append(builder, "%s addresses=+%ld($arg1):x64 ports=+%ld($arg1):x64", function,
	       AT(ADDRESSES), AT(PORTS));
	if (AT(REMOTE6) >= 0)
		append(builder, " addresses6=+%ld($arg1):x64[4]", AT(REMOTE6));
	append(builder, " namespace=+%ld(+%ld($arg1)):u32 backlog=+%ld($arg1):u32",
	       AT(NAMESPACE) + AT(NAMESPACE_INODE), AT(NET), AT(BACKLOG));
	append(builder,
	       " kernels=+%ld($arg1):b1@%u/8 user_data=+%ld($arg1) upper_layer=+%ld($arg1)",
	       AT(IS_KERNELS), builder->members[IS_KERNELS].bit, AT(USER_DATA), AT(UPPER_LAYER));
}

static bool add_tcp(struct builder *builder, const char *name, uint32_t step, const char *filter)
{
	struct kt_event_def def = {
		SOCKET_HOOK,
		name,
		kt_on_tcp,
		step,
		{ "addresses", "ports", "?addresses6", "namespace", "backlog", "kernels",
		  "user_data", "upper_layer", "?number", "?sequence", "?unread", "?port_reuse" },
		filter,
		"p",
		builder->text,
	};

	return kt_hook_events_try(builder->events, &def);
}

static bool add_tcp_write(struct builder *builder, const char *function, const char *size)
{
	begin_tcp(builder, function);
	append(builder, " number=%s:u64 sequence=+%ld($arg1):u32", size, AT(WRITE_SEQ));
	append(builder, " port_reuse=+%ld(+%ld($arg1)):s8", AT(PORT_REUSE), AT(PORT_BUCKET));
	return add_tcp(builder, function, KUTAP_STEP_WRITE, NULL);
}

static bool add_tcp_probes(struct builder *builder)
{
	/* It follows each copy to the reader, so it is seen even if the call began unrecorded. */
	begin_tcp(builder, "tcp_rcv_space_adjust");
	append(builder, " unread=+%ld($arg1):u32", AT(COPIED_SEQ));
	if (!add_tcp(builder, "tcp_read", KUTAP_STEP_READ, NULL) ||
	    !add_tcp_write(builder, "tcp_sendmsg", "$arg3"))
		return false;
	/* Before Linux 6.5, sendfile() and splice() take this way. */
	add_tcp_write(builder, "tcp_sendpage", "$arg4");

	begin_tcp(builder, "tcp_connect");
	if (!add_tcp(builder, "tcp_connect", KUTAP_STEP_CONNECT, NULL))
		return false;
	begin_tcp(builder, "tcp_set_state");
	append(builder, " number=$arg2:u32");
	return add_tcp(builder, "tcp_state", KUTAP_STEP_CLOSE, NULL);
}

static bool add_tcp_arrival(struct builder *builder)
{
	begin_tcp(builder, "tcp_queue_rcv");
	append(builder, " number=+%ld($arg2):u32 sequence=+%ld($arg1):u32 unread=+%ld($arg1):u32",
	       AT(SKB_LENGTH), AT(RCV_NXT), AT(COPIED_SEQ));
	return add_tcp(builder, "tcp_arrive", KUTAP_STEP_ARRIVE, NULL);
}

/* Every family's accept() passes here, after it has slept. */
static bool add_tcp_accept(struct builder *builder)
{
	begin_tcp(builder, "security_sock_graft");
	append(builder, " protocol=+%ld($arg1):u8", AT(PROTOCOL));
	return add_tcp(builder, "tcp_accept", KUTAP_STEP_ACCEPT, "protocol == 6");
}

static void append_address(struct builder *builder, const char *prefix, const char *sock)
{
	long path = AT(ADDRESS_NAME) + sizeof(uint16_t);
	char address[FETCH_BYTES];

	follow(address, AT(ADDRESS), sock);
	append(builder, " %saddress=%s %susers=+%ld(%s):u32 %slength=+%ld(%s):u32", prefix, address,
	       prefix, AT(ADDRESS_USERS), address, prefix, AT(ADDRESS_LENGTH), address);
	append(builder, " %sfirst=+%ld(%s):u8 %srest=+%ld(%s):string", prefix, path, address,
	       prefix, path + 1, address);
}

/* Until a connection is made, its peer's address and pid are only in the listener. */
static void begin_unix_pair(struct builder *builder, const char *function, const char *sock,
			    const char *peer, const char *listener)
{
	*builder->text = '\0';
	append(builder, "%s sock=%s peer=%s peer_pid=+%ld(+%ld(%s)):u32", function, sock, peer,
	       AT(PID_NUMBERS) + AT(PID_NUMBER), AT(PEER_PID), listener ?: sock);
	append_address(builder, "", sock);
	append_address(builder, "peer_", listener ?: peer);
}

static void begin_unix(struct builder *builder, const char *function, const char *sock)
{
	char peer[FETCH_BYTES];

	begin_unix_pair(builder, function, sock, follow(peer, AT(PEER), sock), NULL);
}

static bool add_unix(struct builder *builder, const char *name, uint32_t step, const char *filter)
{
	struct kt_event_def def = {
		SOCKET_HOOK,
		name,
		kt_on_unix,
		step,
		{ "sock", "peer", "peer_pid", "address", "users", "length", "first", "rest",
		  "peer_address", "peer_users", "peer_length", "peer_first", "peer_rest", "?bytes",
		  "?flags" },
		filter,
		"p",
		builder->text,
	};

	return kt_hook_events_try(builder->events, &def);
}

/* For functions that other kinds of socket pass too. */
static bool add_unix_if_stream(struct builder *builder, const char *name, uint32_t step,
			       const char *sock, const char *condition)
{
	char filter[96];

	append(builder, " family=+%ld(%s):u16 type=+%ld(%s):u16", AT(FAMILY), sock, AT(TYPE), sock);
	snprintf(filter, sizeof(filter), "family == 1 && type == 1 && %s",
		 condition ?: "sock != 0");
	return add_unix(builder, name, step, filter);
}

static bool add_unix_read(struct builder *builder, const char *function)
{
	char socket[FETCH_BYTES], sock[FETCH_BYTES];

	follow(socket, AT(READ_SOCKET), "$arg4");
	begin_unix(builder, function, follow(sock, AT(SOCK), socket));
	append(builder, " bytes=$arg3:u32 flags=+%ld($arg4):u32", AT(READ_FLAGS));
	return add_unix(builder, function, KUTAP_STEP_READ, NULL);
}

static bool add_unix_write(struct builder *builder, const char *function, const char *size)
{
	char sock[FETCH_BYTES];

	begin_unix(builder, function, follow(sock, AT(SOCK), "$arg1"));
	append(builder, " bytes=%s:u64", size);
	return add_unix(builder, function, KUTAP_STEP_WRITE, NULL);
}

static bool add_unix_probes(struct builder *builder)
{
	char sock[FETCH_BYTES];

	if (!has_members(builder, FIRST_UNIX_MEMBER, MEMBER_COUNT) ||
	    !add_unix_read(builder, "unix_stream_read_actor") ||
	    !add_unix_write(builder, "unix_stream_sendmsg", "$arg3"))
		return false;
	add_unix_read(builder, "unix_stream_splice_actor");
	add_unix_write(builder, "unix_stream_sendpage", "$arg4");

	begin_unix(builder, "unix_release", follow(sock, AT(SOCK), "$arg1"));
	if (!add_unix_if_stream(builder, "unix_close", KUTAP_STEP_CLOSE, sock, NULL))
		return false;
	begin_unix(builder, "unix_shutdown", sock);
	append(builder, " how=$arg2:u32");
	return add_unix_if_stream(builder, "unix_shutdown", KUTAP_STEP_SHUTDOWN, sock,
				  "(how == 1 || how == 2)");
}

static bool add_unix_connections(struct builder *builder)
{
	begin_unix_pair(builder, "security_unix_stream_connect", "$arg1", "$arg3", "$arg2");
	if (!add_unix_if_stream(builder, "unix_connect", KUTAP_STEP_CONNECT, "$arg1", NULL))
		return false;
	begin_unix(builder, "security_sock_graft", "$arg1");
	return add_unix_if_stream(builder, "unix_accept", KUTAP_STEP_ACCEPT, "$arg1", NULL);
}

/* Each fetch costs nearly 200 instructions, so neighbours are fetched together. */
static bool has_usual_layout(const struct builder *builder)
{
	return AT(FAMILY) == AT(PORTS) + 4 && AT(STATE) == AT(PORTS) + 6 &&
	       (AT(REMOTE6) < 0 || AT(LOCAL6) == AT(REMOTE6) + 16);
}

/* Adds all of the part's probes or none: reads without their writes would look like stalls. */
static bool add_part(struct builder *builder, bool (*add)(struct builder *), const char *limitation)
{
	size_t count = builder->events->count;

	if (add(builder))
		return true;
	builder->events->count = count;
	kt_hook_events_limit(builder->events, SOCKET_HOOK, limitation);
	return false;
}

int kt_socket_probes_add(struct kt_hook_events *events)
{
	struct builder builder = { events, { MEMBERS(AS_MEMBER) } };

	if (kt_btf_find_members(builder.members, MEMBER_COUNT) == -ENOMEM)
		return -ENOMEM;
	if (!has_members(&builder, 0, FIRST_UNIX_MEMBER) || !has_usual_layout(&builder) ||
	    !kt_sockets_init(&events->translator->sockets) || !add_tcp_probes(&builder)) {
		events->hooks &= ~SOCKET_HOOK;
		return 0;
	}
	add_part(&builder, add_tcp_arrival, LACKS("how long TCP data lay unread"));
	add_part(&builder, add_tcp_accept, LACKS("when TCP connections were accepted"));
	if (add_part(&builder, add_unix_probes, LACKS("anything of Unix sockets")))
		add_part(&builder, add_unix_connections, LACKS("when Unix sockets were connected"));
	return 0;
}

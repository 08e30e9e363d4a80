// SPDX-License-Identifier: MIT
/* Turns the records of socket_probes.c's kprobes into socket events. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/table.h"
#include "record/tracefs/translator.h"

/* Since Linux 5.6: soon after boot, the best that there is, instead of a failure. */
#ifndef GRND_INSECURE
#define GRND_INSECURE 4
#endif

bool kt_make_secret(void *secret, size_t bytes)
{
	return getrandom(secret, bytes, GRND_NONBLOCK) > 0 ||
	       getrandom(secret, bytes, GRND_INSECURE) > 0;
}

bool kt_sockets_init(struct kt_sockets *sockets)
{
	return kt_make_secret(sockets->secret, sizeof(sockets->secret));
}

static struct kutap_event event_of(const struct kt_socket_step *step, uint32_t type, uint32_t code)
{
	return (struct kutap_event){
		.type = type,
		.code = code,
		.name = step->path,
		.data = &step->socket,
		.data_bytes = sizeof(step->socket),
	};
}

/* Every socket event passes here. */
static void emit_step(struct kt_traced_cpu *cpu, const struct kt_socket_step *step)
{
	struct kutap_event event = event_of(step, KUTAP_EVENT_SOCKET, step->step);

	event.value = step->bytes;
	event.detail = step->sequence;
	kt_emit(cpu, &event);
	if (unlikely(cpu->translator->triggers.requests))
		kt_request_triggers_see_step(cpu->translator->triggers.requests, cpu->task, &event,
					     cpu->ticks);
}

/* Whether the result of the running thread's system call says how that step went. */
static bool result_decides(const struct kt_traced_cpu *cpu, enum kutap_socket_step step)
{
	static const uint8_t uses[KUTAP_STEP_CLOSE + 1] = {
		[KUTAP_STEP_CONNECT] = KT_CALL_CONNECTS,
		[KUTAP_STEP_ACCEPT] = KT_CALL_ACCEPTS,
		[KUTAP_STEP_READ] = KT_CALL_READS,
		[KUTAP_STEP_WRITE] = KT_CALL_WRITES,
	};
	const struct kt_task *task = cpu->task;

	return task->in_call && task->call_use & uses[step] && kt_call_is_known(cpu, task);
}

/*
 * A step of a plain system call is kept for the call's end. Other steps, such as io_uring's and
 * those of a call that began unrecorded, are emitted at once with the probe's own count.
 */
static int take_step(struct kt_traced_cpu *cpu, struct kt_socket_step *step)
{
	struct kt_task *task = cpu->task;
	bool is_transfer = step->step == KUTAP_STEP_READ || step->step == KUTAP_STEP_WRITE;

	if (!result_decides(cpu, step->step)) {
		if (!is_transfer || step->bytes)
			emit_step(cpu, step);
		return 0;
	}
	/* The idle thread makes no calls. */
	if (!task->public.tid)
		return 0;
	if (step->step == KUTAP_STEP_WRITE) {
		/* sendfile() comes here for each piece. */
		if (!step->bytes || task->call_use & KT_CALL_HAS_SOCKET)
			return 0;
		/* Now, so that it comes before the wakeup of the reader. */
		step->bytes = 0;
		emit_step(cpu, step);
	}
	if (!task->socket_step)
		task->socket_step = malloc(sizeof(*step));
	if (!task->socket_step)
		return -ENOMEM;
	*task->socket_step = *step;
	task->call_use |= KT_CALL_HAS_SOCKET;
	return 0;
}

static bool only_peeks(const struct kt_task *task)
{
	return (task->number == SYS_recvfrom && task->arguments[3] & MSG_PEEK) ||
	       (task->number == SYS_recvmsg && task->arguments[2] & MSG_PEEK);
}

/* A TCP read is kept with the sequence number after its last byte. */
static void finish_read(struct kt_socket_step *step, const struct kt_task *task, uint32_t bytes)
{
	/* splice() may have taken the FIN too, which has a sequence number of its own. */
	bool took_fin = task->number == SYS_splice && step->bytes == bytes + 1;

	if (step->socket.family != KUTAP_FAMILY_UNIX)
		step->sequence -= bytes + took_fin;
	step->bytes = bytes;
}

void kt_sockets_end_call(struct kt_traced_cpu *cpu, int64_t result, bool slept_on_it)
{
	struct kt_socket_step *step = cpu->task->socket_step;
	struct kutap_event resource = event_of(step, KUTAP_EVENT_RESOURCE, KUTAP_RESOURCE_SOCKET);

	/* An accept() slept on the listener, not on the new socket. */
	if (slept_on_it && step->step != KUTAP_STEP_ACCEPT)
		kt_emit(cpu, &resource);
	if (step->step == KUTAP_STEP_READ && result > 0 && !only_peeks(cpu->task)) {
		finish_read(step, cpu->task, result);
		emit_step(cpu, step);
	} else if ((step->step == KUTAP_STEP_ACCEPT && result >= 0) ||
		   (step->step == KUTAP_STEP_CONNECT && (!result || result == -EINPROGRESS))) {
		emit_step(cpu, step);
	}
	if (unlikely(cpu->translator->triggers.requests))
		kt_request_triggers_end_call(cpu->translator->triggers.requests, cpu->task, result,
					     cpu->ticks);
}

static uint64_t optional_number(const struct kt_binding *binding, size_t field,
				const struct kt_record *record)
{
	return *binding->fields[field].name ? kt_number(binding, field, record) : 0;
}

/* False if it is of another family, or has no peer. */
static bool read_tcp_socket(struct kutap_socket *socket, const struct kt_binding *binding,
			    const struct kt_record *record)
{
	const uint8_t *data = record->data;
	const uint8_t *remote = data + binding->fields[KT_TCP_ADDRESSES].offset;
	uint64_t ports = kt_number(binding, KT_TCP_PORTS, record);
	uint16_t family = ports >> 32;
	size_t bytes = sizeof(struct in_addr);

	*socket = (struct kutap_socket){
		.network_namespace = kt_number(binding, KT_TCP_NAMESPACE, record),
		.remote_port = ntohs(ports),
		.local_port = ports >> 16,
		.family = KUTAP_FAMILY_TCP4,
	};
	if (family == AF_INET6 &&
	    binding->fields[KT_TCP_ADDRESSES6].bytes == 2 * sizeof(struct in6_addr)) {
		struct in6_addr address;

		memcpy(&address, data + binding->fields[KT_TCP_ADDRESSES6].offset, sizeof(address));
		if (!IN6_IS_ADDR_V4MAPPED(&address)) {
			remote = data + binding->fields[KT_TCP_ADDRESSES6].offset;
			bytes = sizeof(address);
			socket->family = KUTAP_FAMILY_TCP6;
		}
	} else if (family != AF_INET) {
		return false;
	}
	memcpy(socket->remote_address, remote, bytes);
	memcpy(socket->local_address, remote + bytes, bytes);
	return socket->local_port && socket->remote_port;
}

static struct kt_tcp_flow *flow_of(struct kt_sockets *sockets, const struct kutap_socket *socket)
{
	uint64_t key = kt_hash(socket, sizeof(*socket), 0);
	struct kt_tcp_flow *flow = &sockets->flows[key % KT_TCP_FLOWS];

	if (flow->key != key)
		*flow = (struct kt_tcp_flow){ key };
	return flow;
}

/* False if the change is no step. */
static bool step_of_change(uint32_t from, uint32_t to, enum kutap_socket_step *step)
{
	switch (to) {
	case TCP_ESTABLISHED:
		*step = KUTAP_STEP_ESTABLISH;
		return from == TCP_SYN_RECV;
	case TCP_FIN_WAIT1:
	case TCP_LAST_ACK:
		*step = KUTAP_STEP_SHUTDOWN;
		return from != to;
	case TCP_CLOSE_WAIT:
	case TCP_CLOSING:
		*step = KUTAP_STEP_HANGUP;
		return from != to;
	case TCP_CLOSE:
		*step = KUTAP_STEP_CLOSE;
		return from != to;
	default:
		return false;
	}
}

static bool may_send(uint32_t state)
{
	return state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT || state == TCP_SYN_SENT ||
	       state == TCP_SYN_RECV;
}

/* Kernel TLS, MPTCP and sockmap move data past the probes, so it would seem never to be read. */
static bool is_diverted(const struct kt_binding *binding, const struct kt_record *record)
{
	return kt_number(binding, KT_TCP_USER_DATA, record) ||
	       kt_number(binding, KT_TCP_UPPER_LAYER, record);
}

/* An accepted socket inherits its listener's backlog, but that too may be 0. */
static uint8_t tcp_side(uint32_t step, const struct kt_binding *binding,
			const struct kt_record *record)
{
	if (step == KUTAP_STEP_CONNECT)
		return KUTAP_SOCKET_CONNECTED;
	if (step == KUTAP_STEP_ESTABLISH || step == KUTAP_STEP_ACCEPT ||
	    kt_number(binding, KT_TCP_BACKLOG, record))
		return KUTAP_SOCKET_ACCEPTED;
	return (int8_t)optional_number(binding, KT_TCP_PORT_REUSE, record) < 0
		       ? KUTAP_SOCKET_CONNECTED
		       : 0;
}

/* The detail is the step, or KUTAP_STEP_CLOSE for any change of state. */
int kt_on_tcp(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	      const struct kt_record *record)
{
	uint8_t state = kt_number(binding, KT_TCP_PORTS, record) >> 48;
	uint32_t number = MIN(optional_number(binding, KT_TCP_NUMBER, record), UINT32_MAX);
	uint32_t unread = optional_number(binding, KT_TCP_UNREAD, record);
	struct kt_socket_step step = { binding->detail };
	struct kt_tcp_flow *flow;

	if (kt_number(binding, KT_TCP_IS_KERNELS, record) ||
	    (step.step == KUTAP_STEP_CLOSE && !step_of_change(state, number, &step.step)) ||
	    (step.step < KUTAP_STEP_SHUTDOWN && is_diverted(binding, record)) ||
	    (step.step == KUTAP_STEP_WRITE && !may_send(state)) ||
	    (step.step == KUTAP_STEP_ARRIVE && !number) ||
	    !read_tcp_socket(&step.socket, binding, record))
		return 0;
	flow = flow_of(&cpu->translator->sockets, &step.socket);
	if (step.step == KUTAP_STEP_CONNECT || step.step == KUTAP_STEP_ESTABLISH)
		*flow = (struct kt_tcp_flow){ flow->key };
	flow->side = tcp_side(step.step, binding, record) ?: flow->side;
	step.socket.flags = flow->side;
	if (step.step == KUTAP_STEP_READ) {
		/* A peek makes no progress. */
		step.bytes = flow->knows_unread ? MAX((int32_t)(unread - flow->unread), 0) : 0;
		step.sequence = result_decides(cpu, step.step) ? unread : flow->unread;
	} else if (step.step == KUTAP_STEP_ARRIVE || step.step == KUTAP_STEP_WRITE) {
		step.bytes = number;
		step.sequence = optional_number(binding, KT_TCP_SEQUENCE, record);
	}
	if (step.step == KUTAP_STEP_ARRIVE || step.step == KUTAP_STEP_READ) {
		flow->unread = unread;
		flow->knows_unread = true;
	}
	return take_step(cpu, &step);
}

static uint64_t unix_id(const struct kt_sockets *sockets, uint64_t address)
{
	uint64_t keyed[] = { address, sockets->secret[0] };

	/* Few enough bits for a JSON reader's doubles. */
	return kt_hash(keyed, sizeof(keyed), sockets->secret[1]) >> 11 ?: 1;
}

static uint32_t users_of(const struct kt_binding *binding, size_t address,
			 const struct kt_record *record)
{
	if (!kt_number(binding, address + KT_ADDRESS_POINTER, record))
		return 0;
	return kt_number(binding, address + KT_ADDRESS_USERS, record);
}

/*
 * An accepted socket shares its listener's address. One that connected has none, or an address of
 * its own, and the ends of a socketpair() have none.
 */
static uint16_t unix_side(uint32_t step, uint32_t users, uint32_t peer_users)
{
	if (step == KUTAP_STEP_CONNECT || step == KUTAP_STEP_ACCEPT)
		return step == KUTAP_STEP_ACCEPT ? KUTAP_SOCKET_ACCEPTED : KUTAP_SOCKET_CONNECTED;
	if (users == peer_users)
		return 0;
	return users > peer_users ? KUTAP_SOCKET_ACCEPTED : KUTAP_SOCKET_CONNECTED;
}

static void read_unix_path(char path[KT_UNIX_PATH_BYTES], const struct kt_binding *binding,
			   size_t address, const struct kt_record *record)
{
	uint32_t length = kt_number(binding, address + KT_ADDRESS_LENGTH, record);

	if (!users_of(binding, address, record) || length <= sizeof(sa_family_t))
		return;
	path[0] = kt_number(binding, address + KT_ADDRESS_FIRST, record) ?: '@';
	/* An abstract name has no final zero, so the probe may have read past it. */
	kt_copy_text(binding, address + KT_ADDRESS_REST, record, path + 1,
		     MIN(length - sizeof(sa_family_t), KT_UNIX_PATH_BYTES - 1));
}

/* The detail is the step. */
int kt_on_unix(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	       const struct kt_record *record)
{
	const struct kt_sockets *sockets = &cpu->translator->sockets;
	uint64_t peer = kt_number(binding, KT_UNIX_PEER, record);
	struct kt_socket_step step = {
		.step = binding->detail,
		.bytes = MIN(optional_number(binding, KT_UNIX_BYTES, record), UINT32_MAX),
	};

	if (!peer || (optional_number(binding, KT_UNIX_FLAGS, record) & MSG_PEEK &&
		      !result_decides(cpu, step.step)))
		return 0;
	step.socket = (struct kutap_socket){
		.id = unix_id(sockets, kt_number(binding, KT_UNIX_SOCK, record)),
		.peer_id = unix_id(sockets, peer),
		.peer_pid = kt_number(binding, KT_UNIX_PEER_PID, record),
		.family = KUTAP_FAMILY_UNIX,
		.flags = unix_side(step.step, users_of(binding, KT_UNIX_ADDRESS, record),
				   users_of(binding, KT_UNIX_PEER_ADDRESS, record)),
	};
	if (step.socket.flags)
		read_unix_path(step.path, binding,
			       step.socket.flags & KUTAP_SOCKET_ACCEPTED ? KT_UNIX_ADDRESS
									 : KT_UNIX_PEER_ADDRESS,
			       record);
	return take_step(cpu, &step);
}

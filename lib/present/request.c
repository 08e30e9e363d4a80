// SPDX-License-Identifier: MIT
#include "present/request.h"

void kt_json_request_members(struct json *json, const struct kutap_request *request)
{
	const struct kutap_thread *thread = request->thread;

	kt_json_uint(json, "id", request->id);
	kt_json_string(json, "side", kutap_side_name(request->side));
	kt_json_string(json, "service", request->service);
	if (thread) {
		kt_json_uint(json, "pid", thread->pid);
		kt_json_uint(json, "tid", thread->tid);
		kt_json_string(json, "comm", thread->name);
	} else {
		kt_json_null(json, "pid");
		kt_json_null(json, "tid");
	}
	kt_json_string(json, "local", request->local);
	kt_json_string(json, "peer", request->peer);
	kt_json_int(json, "start_ns", request->start_ns);
	kt_json_int(json, "dur_ns", request->dur_ns);
	kt_json_int(json, "queued_ns", request->queued_ns);
	kt_json_uint(json, "bytes_in", request->bytes_in);
	kt_json_uint(json, "bytes_out", request->bytes_out);
	kt_json_bool(json, "finished", !(request->flags & KUTAP_REQUEST_UNFINISHED));
	if (request->parent_id)
		kt_json_uint(json, "parent", request->parent_id);
	if (request->accept_queue_ns)
		kt_json_int(json, "accept_queue_ns", request->accept_queue_ns);
	if (request->peer_thread) {
		kt_json_uint(json, "peer_pid", request->peer_thread->pid);
		kt_json_uint(json, "peer_tid", request->peer_thread->tid);
		kt_json_string(json, "peer_comm", request->peer_thread->name);
	}
	if (request->request_sequence)
		kt_json_uint(json, "request_sequence", request->request_sequence);
	if (request->reply_sequence)
		kt_json_uint(json, "reply_sequence", request->reply_sequence);
	for (uint32_t flag = KUTAP_REQUEST_START_UNSEEN; kutap_request_flag_name(flag); flag <<= 1)
		if (request->flags & flag)
			kt_json_bool(json, kutap_request_flag_name(flag), true);
}

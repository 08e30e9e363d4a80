// SPDX-License-Identifier: MIT
/* Track events: each thread's calls, waits, RPCs, marks and stacks; requests; counters; and gaps. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/frame_name.h"
#include "interop/perfetto/perfetto.h"
#include "model/stacks.h"

#define STACK_TEXT_BYTES 4096

/* Field numbers of TrackDescriptor, TrackEvent and DebugAnnotation. */
enum {
	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_THREAD = 4,
	TRACK_PARENT_UUID = 5,
	TRACK_COUNTER = 8,
};

enum {
	EVENT_ANNOTATION = 4,
	EVENT_TYPE = 9,
	EVENT_TRACK_UUID = 11,
	EVENT_NAME = 23,
	EVENT_COUNTER_VALUE = 30,
};

enum {
	ANNOTATION_BOOL = 2,
	ANNOTATION_UINT = 3,
	ANNOTATION_INT = 4,
	ANNOTATION_STRING = 6,
	ANNOTATION_NAME = 10,
};

enum event_type {
	SLICE_BEGIN = 1,
	SLICE_END,
	INSTANT,
	COUNTER,
};

/* A track's uuid is the number of its thread, CPU or counter, with its kind in the low bits. */
enum track_kind {
	THREAD_TRACK,
	WAIT_TRACK,
	RPC_TRACK,
	MARK_TRACK,
	COUNTER_TRACK,
	CPU_TRACK,
	PROBLEM_TRACK,
	RESOURCE_TRACK,
	SIDE_TRACK,
	REQUEST_TRACK,
	STACK_TRACK,
	TRACK_KINDS = 16,
};

static uint64_t uuid_of(enum track_kind kind, uint64_t number)
{
	return number * TRACK_KINDS + kind;
}

/* Descriptions need a time too, or they could be taken for an earlier thread with the same id. */
static void begin_timed(struct kt_perfetto *perfetto, uint32_t field, int64_t time_ns)
{
	kt_packet_write(perfetto, &perfetto->packet);
	kt_packet_begin(&perfetto->packet, 0);
	kt_proto_number(&perfetto->packet, PACKET_TIMESTAMP, perfetto->start_ns + time_ns);
	kt_proto_begin(&perfetto->packet, field);
}

static struct kt_proto *begin_track(struct kt_perfetto *perfetto, uint64_t uuid, const char *name)
{
	struct kt_proto *packet = &perfetto->packet;

	begin_timed(perfetto, PACKET_TRACK_DESCRIPTOR, perfetto->now_ns);
	kt_proto_number(packet, TRACK_UUID, uuid);
	if (name)
		kt_proto_text(packet, TRACK_NAME, name);
	return packet;
}

/* The packet stays open for annotations, until the next one begins. */
static void put_event(struct kt_perfetto *perfetto, uint64_t uuid, enum event_type type,
		      int64_t time_ns, const char *name)
{
	struct kt_proto *packet = &perfetto->packet;

	begin_timed(perfetto, PACKET_TRACK_EVENT, time_ns);
	kt_proto_number(packet, EVENT_TYPE, type);
	kt_proto_number(packet, EVENT_TRACK_UUID, uuid);
	if (name)
		kt_proto_text(packet, EVENT_NAME, name);
}

static void annotate(struct kt_perfetto *perfetto, const char *name, uint32_t field, uint64_t value)
{
	kt_proto_begin(&perfetto->packet, EVENT_ANNOTATION);
	kt_proto_text(&perfetto->packet, ANNOTATION_NAME, name);
	kt_proto_number(&perfetto->packet, field, value);
	kt_proto_end(&perfetto->packet);
}

static void annotate_text(struct kt_perfetto *perfetto, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	kt_proto_begin(&perfetto->packet, EVENT_ANNOTATION);
	kt_proto_text(&perfetto->packet, ANNOTATION_NAME, name);
	kt_proto_text(&perfetto->packet, ANNOTATION_STRING, text);
	kt_proto_end(&perfetto->packet);
}

/* The latest fork that made a process with this id. */
struct fork {
	uint32_t pid;
	uint32_t parent_pid;
	uint64_t number;
};

static bool is_fork_of(const void *item, const void *pid)
{
	return ((const struct fork *)item)->pid == *(const uint32_t *)pid;
}

static struct fork *find_fork(const struct kt_perfetto *perfetto, uint32_t pid)
{
	return kt_table_find(&perfetto->forks, kt_hash(&pid, sizeof(pid), 0), is_fork_of, &pid);
}

static void note_fork(struct kt_perfetto *perfetto, uint32_t parent_pid, uint32_t pid)
{
	struct fork *fork = find_fork(perfetto, pid);

	if (!fork) {
		fork = malloc(sizeof(*fork));
		if (!fork || !kt_table_add(&perfetto->forks, kt_hash(&pid, sizeof(pid), 0), fork)) {
			free(fork);
			(void)kt_no_memory(&perfetto->export->failure);
			return;
		}
	}
	*fork = (struct fork){ pid, parent_pid, perfetto->fork_count++ };
}

/*
 * Perfetto takes a process whose parent has changed for a new one with a reused id. So the parent
 * must be the one that forked it; and once that id is another's, the process cannot be named again.
 */
static void describe_process(struct kt_perfetto *perfetto, const struct kutap_thread *thread)
{
	const struct fork *fork = find_fork(perfetto, thread->pid);
	const struct fork *parent = fork ? find_fork(perfetto, fork->parent_pid) : NULL;
	struct kt_proto *packet = &perfetto->packet;

	if (parent && parent->number >= fork->number)
		return;
	kt_proto_begin(packet, 1); /* processes */
	kt_proto_number(packet, 1, thread->pid);
	if (fork)
		kt_proto_number(packet, 2, fork->parent_pid);
	kt_proto_text(packet, 3, thread->process_name);
	kt_proto_end(packet);
}

static void describe_thread(struct kt_perfetto *perfetto, const struct kutap_thread *thread)
{
	struct kt_proto *packet = begin_track(perfetto, uuid_of(THREAD_TRACK, thread->index), NULL);

	kt_proto_begin(packet, TRACK_THREAD);
	kt_proto_number(packet, 1, thread->pid);
	kt_proto_number(packet, 2, thread->tid);
	kt_proto_text(packet, 5, thread->name);

	begin_timed(perfetto, PACKET_PROCESS_TREE, perfetto->now_ns);
	describe_process(perfetto, thread);
	kt_proto_begin(packet, 2); /* threads */
	kt_proto_number(packet, 1, thread->tid);
	kt_proto_text(packet, 2, thread->name);
	kt_proto_number(packet, 3, thread->pid);
}

/* NULL for the idle thread, and for one that is not selected. */
static struct kt_perfetto_thread *tracks_of(struct kt_perfetto *perfetto,
					    const struct kutap_thread *thread, bool follows_renames)
{
	struct kt_perfetto_thread *tracks;

	if (!thread->tid)
		return NULL;
	if (!kt_reserve(perfetto->threads, perfetto->thread_capacity, (size_t)thread->index + 1)) {
		(void)kt_no_memory(&perfetto->export->failure);
		return NULL;
	}
	tracks = &perfetto->threads[thread->index];
	if (!tracks->described || (follows_renames && tracks->described->name != thread->name)) {
		tracks->described = thread;
		describe_thread(perfetto, thread);
	}
	return kt_selection_has_thread(&perfetto->export->selection, thread) ? tracks : NULL;
}

static uint64_t child_track(struct kt_perfetto *perfetto, struct kt_perfetto_thread *tracks,
			    enum track_kind kind)
{
	static const char *const names[] = {
		[WAIT_TRACK] = "waits",
		[RPC_TRACK] = "RPCs",
		[RESOURCE_TRACK] = "waits for",
		[STACK_TRACK] = "stacks",
	};
	uint32_t index = tracks->described->index;

	if (!(tracks->child_tracks & 1 << kind))
		kt_proto_number(begin_track(perfetto, uuid_of(kind, index), names[kind]),
				TRACK_PARENT_UUID, uuid_of(THREAD_TRACK, index));
	tracks->child_tracks |= 1 << kind;
	return uuid_of(kind, index);
}

static void begin_call(struct kt_perfetto *perfetto, const struct kt_call *call)
{
	put_event(perfetto, uuid_of(THREAD_TRACK, call->thread->index), SLICE_BEGIN, call->start_ns,
		  call->name);
	if (call->flags & KUTAP_FLAG_HAS_ARG)
		annotate(perfetto, "arg", ANNOTATION_UINT, call->arg);
}

/* Perfetto nests events of one time in the order written, so a call is begun before its faults. */
static int put_call(const struct kt_call *call, void *context)
{
	struct kt_perfetto *perfetto = context;
	const struct kt_call *syscall = kt_pass_open_syscall(perfetto->pass, call->thread);
	struct kt_perfetto_thread *tracks;

	perfetto->now_ns = call->start_ns;
	tracks = tracks_of(perfetto, call->thread, false);
	if (!tracks)
		return perfetto->export->failure.code;
	if (syscall->name && !tracks->in_syscall)
		begin_call(perfetto, syscall);
	tracks->in_syscall = call->is_fault && syscall->name;
	if (call->is_fault)
		begin_call(perfetto, call);
	tracks->end_ns = MAX(tracks->end_ns, call->end_ns);
	put_event(perfetto, uuid_of(THREAD_TRACK, call->thread->index), SLICE_END, tracks->end_ns,
		  NULL);
	if (call->flags & KUTAP_FLAG_HAS_RESULT)
		annotate(perfetto, "result", ANNOTATION_INT, call->result);
	return perfetto->export->failure.code;
}

static void switch_rpc(struct kt_perfetto *perfetto, struct kt_perfetto_thread *tracks, uint64_t id,
		       int64_t time_ns, const char *method)
{
	if (tracks->rpc_id)
		put_event(perfetto, child_track(perfetto, tracks, RPC_TRACK), SLICE_END, time_ns,
			  NULL);
	tracks->rpc_id = id;
	if (!id)
		return;
	put_event(perfetto, child_track(perfetto, tracks, RPC_TRACK), SLICE_BEGIN, time_ns,
		  *method ? method : "rpc");
	annotate(perfetto, "id", ANNOTATION_UINT, id);
}

/* Intervals may overlap, so each label and id has a track. Perfetto folds those of one name. */
int kt_perfetto_track_interval(const struct kt_interval *interval, void *context)
{
	struct kt_perfetto *perfetto = context;
	uint32_t index = interval->begin_thread->index;
	uint64_t hash = kt_hash(interval->name, strlen(interval->name), interval->id);
	uint64_t uuid = uuid_of(MARK_TRACK, hash / 2 + index);

	kt_proto_number(begin_track(perfetto, uuid, interval->name), TRACK_PARENT_UUID,
			uuid_of(THREAD_TRACK, index));
	put_event(perfetto, uuid, SLICE_BEGIN, interval->start_ns, interval->name);
	if (interval->id)
		annotate(perfetto, "id", ANNOTATION_UINT, interval->id);
	put_event(perfetto, uuid, SLICE_END, interval->end_ns, NULL);
	return 0;
}

static const char *instant_kind(const struct kutap_event *event)
{
	static const char *const lock_steps[] = { "lock_contended", "lock_acquired",
						  "lock_released" };

	switch (event->type) {
	case KUTAP_EVENT_LOCK:
		return lock_steps[event->code];
	case KUTAP_EVENT_QUEUE:
		return event->code == KUTAP_DIRECTION_IN ? "enqueue" : "dequeue";
	case KUTAP_EVENT_MESSAGE:
		return event->code == KUTAP_DIRECTION_IN ? "message_in" : "message_out";
	case KUTAP_EVENT_PACKET:
		return event->code == KUTAP_DIRECTION_IN ? "packet_in" : "packet_out";
	case KUTAP_EVENT_MARK:
	case KUTAP_EVENT_SAMPLE ... KUTAP_EVENT_TRACEPOINT:
	case KUTAP_EVENT_FREEZE ... KUTAP_EVENT_FROZEN:
	case KUTAP_EVENT_RESOURCE + 1 ... KT_EVENT_STATE - 1:
		return kutap_event_type_name(event->type);
	default:
		return NULL;
	}
}

static uint64_t cpu_track(struct kt_perfetto *perfetto, uint32_t cpu)
{
	char name[32];

	if (!perfetto->has_cpu_track[cpu]) {
		snprintf(name, sizeof(name), "CPU %u events", cpu);
		begin_track(perfetto, uuid_of(CPU_TRACK, cpu), name);
	}
	perfetto->has_cpu_track[cpu] = true;
	return uuid_of(CPU_TRACK, cpu);
}

static void put_instant(struct kt_perfetto *perfetto, const struct kutap_event *event)
{
	const char *kind = instant_kind(event);

	if (!kind)
		return;
	put_event(perfetto,
		  event->thread->tid ? uuid_of(THREAD_TRACK, event->thread->index)
				     : cpu_track(perfetto, event->cpu),
		  INSTANT, event->time_ns, *event->name ? event->name : kind);
	annotate_text(perfetto, "type", kind);
	if (event->detail)
		annotate(perfetto, "id", ANNOTATION_UINT, event->detail);
	if (event->value)
		annotate(perfetto, "value", ANNOTATION_INT, event->value);
}

/* For a loss that left no gap. A gap's slice carries its own count. */
static void put_loss(struct kt_perfetto *perfetto, const struct kutap_event *event)
{
	put_event(perfetto, cpu_track(perfetto, event->cpu), INSTANT, event->time_ns, "lost");
	annotate_text(perfetto, "type", event->name);
	annotate(perfetto, "lost_events", ANNOTATION_INT, event->value);
}

static void put_counter(struct kt_perfetto *perfetto, const struct kutap_event *event)
{
	size_t known = perfetto->counters.table.count;
	int number = kt_number_text(&perfetto->counters, event->name, &perfetto->export->failure);
	uint64_t uuid = uuid_of(COUNTER_TRACK, number);

	if (perfetto->counters.table.count > known)
		kt_proto_begin(begin_track(perfetto, uuid, event->name), TRACK_COUNTER);
	put_event(perfetto, uuid, COUNTER, event->time_ns, NULL);
	kt_proto_number(&perfetto->packet, EVENT_COUNTER_VALUE, event->value);
}

void kt_perfetto_track_event(struct kt_perfetto *perfetto, const struct kutap_event *event,
			     const struct kt_cpu *cpu)
{
	struct kt_perfetto_thread *tracks;

	perfetto->now_ns = event->time_ns;
	tracks_of(perfetto, cpu->thread, true);
	if (event->type == KUTAP_EVENT_COUNTER)
		return put_counter(perfetto, event);
	if (event->type == KUTAP_EVENT_LOST && !kt_cpu_is_in(cpu, KT_LEVEL_GAP))
		put_loss(perfetto, event);
	if (event->type == KUTAP_EVENT_FORK && event->other->pid == event->other->tid)
		note_fork(perfetto, cpu->thread->pid, event->other->pid);
	tracks = tracks_of(perfetto, event->thread, false);
	if (!tracks && (event->thread->tid || perfetto->export->selection.by_thread))
		return;
	put_instant(perfetto, event);
	if (!tracks)
		return;
	if (event->type == KUTAP_EVENT_SWITCH && event->code == KUTAP_STATE_DEAD)
		switch_rpc(perfetto, tracks, 0, event->time_ns, NULL);
	else if (event->type == KUTAP_EVENT_RPC)
		switch_rpc(perfetto, tracks, event->code == KUTAP_RPC_END ? 0 : event->detail,
			   event->time_ns, event->name);
	else if (event->type == KUTAP_EVENT_MARK && event->flags & KUTAP_FLAG_NUMBER)
		put_counter(perfetto, event);
	else if (event->type == KUTAP_EVENT_MARK && kt_intervals_take(perfetto->intervals, event))
		(void)kt_no_memory(&perfetto->export->failure);
}

static int put_wait_or_gap(const struct kutap_span *span, void *context)
{
	struct kt_perfetto *perfetto = context;
	struct kt_perfetto_thread *tracks;
	uint64_t uuid;

	perfetto->now_ns = span->start_ns;
	tracks = tracks_of(perfetto, span->thread, false);
	if (span->kind == KUTAP_SPAN_WAIT && !tracks)
		return perfetto->export->failure.code;
	uuid = tracks ? child_track(perfetto, tracks, WAIT_TRACK) : cpu_track(perfetto, span->cpu);
	put_event(perfetto, uuid, SLICE_BEGIN, span->start_ns, span->name);
	annotate_text(perfetto, "waker_in", span->waker_name);
	if (span->waker)
		annotate(perfetto, "waker_tid", ANNOTATION_UINT, span->waker->tid);
	if (span->flags & KUTAP_FLAG_HAS_RESULT)
		annotate(perfetto, "lost_events", ANNOTATION_INT, span->result);
	put_event(perfetto, uuid, SLICE_END, span->start_ns + span->dur_ns, NULL);
	return perfetto->export->failure.code;
}

/* A sleep may be named long after its span, so these have a track of their own. */
static int put_resource(const struct kt_wait *wait, void *context)
{
	const struct kutap_resource *resource = wait->resource;
	struct kt_perfetto *perfetto = context;
	struct kt_perfetto_thread *tracks;
	uint64_t uuid;

	perfetto->now_ns = wait->start_ns;
	tracks = resource ? tracks_of(perfetto, wait->thread, false) : NULL;
	if (!tracks)
		return perfetto->export->failure.code;
	uuid = child_track(perfetto, tracks, RESOURCE_TRACK);
	put_event(perfetto, uuid, SLICE_BEGIN, wait->start_ns, resource->name);
	annotate_text(perfetto, "kind", kutap_resource_kind_name(resource->kind));
	annotate_text(perfetto, "device", resource->device);
	annotate_text(perfetto, "limit", resource->limit);
	if (resource->peer)
		annotate(perfetto, "peer_pid", ANNOTATION_UINT, resource->peer->pid);
	if (wait->blocker)
		annotate(perfetto, "blocker_pid", ANNOTATION_UINT, wait->blocker->pid);
	if (kt_wait_has_queue_time(wait))
		annotate(perfetto, "queued_ns", ANNOTATION_INT, wait->queued_ns);
	put_event(perfetto, uuid, SLICE_END, wait->end_ns, NULL);
	return perfetto->export->failure.code;
}

/* Such as "schedule < read < main", with as many frames as fit. */
static void annotate_stack(struct kt_perfetto *perfetto, const struct kutap_stack *stack)
{
	char text[STACK_TEXT_BYTES], room[KT_FRAME_NAME_BYTES], *end = text;

	for (size_t i = 0; i < stack->frame_count; i++) {
		const char *name = kt_frame_name(stack->frames[i], room);

		if (end - text + KT_PROTO_TEXT_BYTES + sizeof(" <  < ...") > sizeof(text)) {
			end = stpcpy(end, " < ...");
			break;
		}
		end = mempcpy(stpcpy(end, i ? " < " : ""), name,
			      kt_proto_text_bytes(name, strlen(name)));
	}
	kt_proto_begin(&perfetto->packet, EVENT_ANNOTATION);
	kt_proto_text(&perfetto->packet, ANNOTATION_NAME, "stack");
	kt_proto_bytes(&perfetto->packet, ANNOTATION_STRING, text, end - text);
	kt_proto_end(&perfetto->packet);
}

/* A wait is a slice and a wakeup an instant, named after the innermost frame of user code. */
static int put_stack(const struct kutap_stack_sample *sample, void *context)
{
	const struct kutap_stack *stack = sample->stack;
	int64_t end_ns = sample->start_ns + sample->dur_ns;
	struct kt_perfetto *perfetto = context;
	struct kt_perfetto_thread *tracks;
	char room[KT_FRAME_NAME_BYTES];
	size_t named = 0;
	uint64_t uuid;

	perfetto->now_ns = sample->woken ? end_ns : sample->start_ns;
	tracks = tracks_of(perfetto, sample->thread, false);
	if (tracks && sample->kind == KUTAP_STACK_SAMPLE)
		kt_perfetto_put_sample(perfetto, sample);
	if (!tracks || sample->kind == KUTAP_STACK_SAMPLE || !stack->frame_count)
		return perfetto->export->failure.code;
	while (named < stack->frame_count && stack->frames[named]->flags & KUTAP_FRAME_IN_KERNEL)
		named++;
	uuid = child_track(perfetto, tracks, STACK_TRACK);
	put_event(perfetto, uuid, sample->woken ? INSTANT : SLICE_BEGIN, perfetto->now_ns,
		  named < stack->frame_count ? kt_frame_name(stack->frames[named], room)
					     : "[kernel]");
	annotate_stack(perfetto, stack);
	if (sample->woken)
		annotate(perfetto, "woken_tid", ANNOTATION_UINT, sample->woken->tid);
	else
		put_event(perfetto, uuid, SLICE_END, end_ns, NULL);
	return perfetto->export->failure.code;
}

static void annotate_request(struct kt_perfetto *perfetto, const struct kutap_request *request)
{
	/* By the bit of each KUTAP_REQUEST_*. */
	static const char *const flags[] = { "unfinished", "start_unseen", "lost", "overlapped",
					     "stream" };

	annotate(perfetto, "id", ANNOTATION_UINT, request->id);
	if (request->parent_id)
		annotate(perfetto, "parent_id", ANNOTATION_UINT, request->parent_id);
	if (request->thread)
		annotate(perfetto, "tid", ANNOTATION_UINT, request->thread->tid);
	annotate_text(perfetto, "local", request->local);
	annotate_text(perfetto, "peer", request->peer);
	annotate(perfetto, "dur_ns", ANNOTATION_INT, request->dur_ns);
	annotate(perfetto, "queued_ns", ANNOTATION_INT, request->queued_ns);
	annotate(perfetto, "bytes_in", ANNOTATION_UINT, request->bytes_in);
	annotate(perfetto, "bytes_out", ANNOTATION_UINT, request->bytes_out);
	for (size_t bit = 0; bit < ARRAY_SIZE(flags); bit++)
		if (request->flags & KUTAP_BIT(bit))
			annotate(perfetto, flags[bit], ANNOTATION_BOOL, true);
}

/* As with intervals, each has a track, and Perfetto folds those of one service. */
static int put_request(const struct kutap_request *request, void *context)
{
	struct kt_perfetto *perfetto = context;
	const struct kt_selection *window = &perfetto->export->selection;
	uint64_t uuid = uuid_of(REQUEST_TRACK, perfetto->request_count++);
	uint64_t parent = uuid_of(SIDE_TRACK, request->side);
	int64_t start_ns = MIN(MAX(request->start_ns, window->from_ns), window->to_ns);
	int64_t end_ns = MIN(MAX(request->start_ns + request->dur_ns, start_ns), window->to_ns);

	perfetto->now_ns = start_ns;
	if (!perfetto->has_side_track[request->side])
		begin_track(perfetto, parent,
			    request->side == KUTAP_SIDE_SERVER ? "Requests" : "Calls to services");
	perfetto->has_side_track[request->side] = true;
	kt_proto_number(begin_track(perfetto, uuid, request->service), TRACK_PARENT_UUID, parent);
	put_event(perfetto, uuid, SLICE_BEGIN, start_ns, request->service);
	annotate_request(perfetto, request);
	put_event(perfetto, uuid, SLICE_END, end_ns, NULL);
	return perfetto->export->failure.code;
}

void kt_perfetto_finish_tracks(struct kt_perfetto *perfetto)
{
	struct kt_export *export = perfetto->export;
	struct kt_pass pass = {
		.span_kinds = KUTAP_BIT(KUTAP_SPAN_WAIT) | KUTAP_BIT(KUTAP_SPAN_LOST) |
			      KUTAP_BIT(KUTAP_SPAN_UNRECORDED),
		.on_span = put_wait_or_gap,
		.on_call = put_call,
		.on_wait = put_resource,
		.context = perfetto,
	};

	for (size_t i = 0; i < perfetto->thread_capacity; i++)
		switch_rpc(perfetto, &perfetto->threads[i], 0, export->selection.to_ns, NULL);
	perfetto->pass = &pass;
	kt_export_pass(export, &pass);
	kt_export_requests(export, put_request, perfetto);
	if (!export->failure.code)
		kt_stacks_visit(export->trace, &export->selection, 0, put_stack, perfetto,
				&export->failure);
	/* Problems come last, since reading may find damage. */
	perfetto->now_ns = export->selection.from_ns;
	if (export->trace->problem_count)
		begin_track(perfetto, uuid_of(PROBLEM_TRACK, 0), "Problems of the trace");
	for (size_t i = 0; i < export->trace->problem_count; i++)
		put_event(perfetto, uuid_of(PROBLEM_TRACK, 0), INSTANT, perfetto->now_ns,
			  export->trace->problems[i]);
	kt_packet_write(perfetto, &perfetto->packet);
}

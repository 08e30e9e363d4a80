// SPDX-License-Identifier: MIT
#include "symbols/symbolizer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/answers.h"
#include "symbols/process.h"

#define RESTART_INTERVAL_NS NS_PER_S
#define ANSWERS_PER_COLLECT 1024
#define DEFAULT_PARSER_BYTES (UINT64_C(512) << 20)

struct object {
	struct kt_object public;
	size_t references;
	uint64_t forget_serial; /* of the last request to forget it */
	char strings[];
};

/* A request, or a control message. */
struct message {
	TAILQ_ENTRY(message) link;
	union {
		kt_unwound_fn *unwound;
		kt_named_fn *named;
	};
	void *context;
	size_t bytes;
	struct kt_request request[];
};

TAILQ_HEAD(messages, message);

struct kt_symbolizer {
	struct kt_control options;
	uint64_t max_backlog_bytes, backlog_bytes;
	struct kt_helper_process helper;
	int64_t next_start_ns;
	int failure;
	int epoll_fd;
	int event_fd; /* readable while requests are pending and there is no helper */
	bool awaits_room; /* on the control socket */
	struct kt_table by_id, by_source;
	uint64_t last_id, last_serial;
	struct messages controls; /* not yet sent */
	struct messages requests; /* not yet answered */
	struct message *first_unsent;
	size_t pending;
	char answer[KT_MAX_ANSWER_BYTES];
};

static size_t control_bytes(const struct kt_control *control)
{
	return offsetof(struct kt_control, path) + strlen(control->path) + 1;
}

static bool queue_control(struct kt_symbolizer *symbolizer, const struct kt_control *control)
{
	struct message *message = malloc(sizeof(*message) + control_bytes(control));

	if (!message)
		return false;
	message->bytes = control_bytes(control);
	memcpy(message->request, control, message->bytes);
	TAILQ_INSERT_TAIL(&symbolizer->controls, message, link);
	return true;
}

static bool queue_open(struct kt_symbolizer *symbolizer, const struct kt_object *object)
{
	const struct kt_object_source *source = &object->source;
	struct kt_control control = {
		.type = KT_CONTROL_OPEN,
		.kind = source->kind,
		.object = object->id,
		.start = source->start,
		.end = source->end,
		.device = source->device,
		.inode = source->inode,
		.pid = source->pid,
	};

	snprintf(control.build_id, sizeof(control.build_id), "%s", source->build_id);
	snprintf(control.path, sizeof(control.path), "%s", source->path);
	return queue_control(symbolizer, &control);
}

static void watch(struct kt_symbolizer *symbolizer, int operation, int fd, uint32_t events)
{
	epoll_ctl(symbolizer->epoll_fd, operation, fd, &(struct epoll_event){ .events = events });
}

static void disconnect(struct kt_symbolizer *symbolizer, int failure)
{
	struct message *message = TAILQ_FIRST(&symbolizer->controls);

	for (struct message *next; message; message = next) {
		next = TAILQ_NEXT(message, link);
		free(message);
	}
	TAILQ_INIT(&symbolizer->controls);
	if (symbolizer->helper.pid) {
		watch(symbolizer, EPOLL_CTL_DEL, symbolizer->helper.control_fd, 0);
		watch(symbolizer, EPOLL_CTL_DEL, symbolizer->helper.work_fd, 0);
	}
	kt_helper_stop(&symbolizer->helper, false);
	symbolizer->failure = failure;
	symbolizer->awaits_room = false;
	eventfd_write(symbolizer->event_fd, 1);
}

/* A new helper is told of every object, and is given only the requests that follow. */
static void start_helper(struct kt_symbolizer *symbolizer)
{
	int64_t now_ns = kt_monotonic_ns();
	bool is_queued;
	int err;

	if (now_ns < symbolizer->next_start_ns || symbolizer->pending)
		return;
	symbolizer->next_start_ns = now_ns + RESTART_INTERVAL_NS;
	err = symbolizer->options.memory_bytes < KT_MIN_PARSER_BYTES
		      ? -ENOMEM
		      : kt_helper_start(&symbolizer->helper, symbolizer->options.debuginfod);
	if (err) {
		symbolizer->failure = err;
		return;
	}
	watch(symbolizer, EPOLL_CTL_ADD, symbolizer->helper.control_fd, 0);
	watch(symbolizer, EPOLL_CTL_ADD, symbolizer->helper.work_fd, EPOLLIN);
	is_queued = queue_control(symbolizer, &symbolizer->options);
	for (size_t i = 0; is_queued && i < symbolizer->by_id.capacity; i++)
		if (symbolizer->by_id.slots[i].item)
			is_queued = queue_open(symbolizer, symbolizer->by_id.slots[i].item);
	if (!is_queued)
		disconnect(symbolizer, -ENOMEM);
}

static bool try_send(struct kt_symbolizer *symbolizer, int fd, const struct message *message)
{
	if (send(fd, message->request, message->bytes, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
		return true;
	if (errno != EAGAIN)
		disconnect(symbolizer, -errno);
	return false;
}

/*
 * Control messages go first, so that no request names an object that the helper has not heard of.
 * A full work socket needs no watching: the answers to what is in it bring us back.
 */
static void send_queued(struct kt_symbolizer *symbolizer)
{
	const struct kt_helper_process *helper = &symbolizer->helper;
	struct message *message = TAILQ_FIRST(&symbolizer->controls);

	while (message && try_send(symbolizer, helper->control_fd, message)) {
		struct message *sent = message;

		message = TAILQ_NEXT(sent, link);
		TAILQ_REMOVE(&symbolizer->controls, sent, link);
		free(sent);
	}
	if (!helper->pid)
		return;
	if (symbolizer->awaits_room != !!message)
		watch(symbolizer, EPOLL_CTL_MOD, helper->control_fd, message ? EPOLLOUT : 0);
	symbolizer->awaits_room = message;
	while (!message && symbolizer->first_unsent &&
	       try_send(symbolizer, helper->work_fd, symbolizer->first_unsent))
		symbolizer->first_unsent = TAILQ_NEXT(symbolizer->first_unsent, link);
}

static uint64_t hash_source(const struct kt_object_source *source)
{
	uint64_t hash = kt_mix(kt_mix(source->kind, source->device), source->inode);

	hash = kt_mix(kt_mix(hash, source->generation),
		      source->kind == KT_OBJECT_JIT ? source->pid : 0);
	hash = kt_hash(source->build_id, strlen(source->build_id), hash);
	return kt_hash(source->path, strlen(source->path), hash);
}

static bool has_source(const void *item, const void *key)
{
	const struct kt_object_source *a = &((const struct kt_object *)item)->source, *b = key;

	return a->kind == b->kind && a->device == b->device && a->inode == b->inode &&
	       a->generation == b->generation && (a->kind != KT_OBJECT_JIT || a->pid == b->pid) &&
	       strcmp(a->path, b->path) == 0 && strcmp(a->build_id, b->build_id) == 0;
}

static struct object *add_object(struct kt_symbolizer *symbolizer,
				 const struct kt_object_source *source)
{
	uint64_t id = ++symbolizer->last_id;
	size_t bytes = sizeof(struct object) + strlen(source->path) + strlen(source->build_id) + 2;
	struct object *object = kt_table_add_new(&symbolizer->by_id, kt_mix(0, id), bytes);
	char *build_id;

	if (!object)
		return NULL;
	build_id = stpcpy(object->strings, source->path) + 1;
	stpcpy(build_id, source->build_id);
	object->public = (struct kt_object){ *source, id };
	object->public.source.path = object->strings;
	object->public.source.build_id = build_id;
	if (kt_table_add(&symbolizer->by_source, hash_source(source), object))
		return object;
	kt_table_remove(&symbolizer->by_id, kt_mix(0, id), object);
	free(object);
	return NULL;
}

int kt_object_get(struct kt_symbolizer *symbolizer, const struct kt_object_source *given,
		  struct kt_object **result)
{
	struct kt_object_source source = *given, *known;
	struct object *object;
	bool must_open;

	source.path = source.path ?: "";
	source.build_id = source.build_id ?: "";
	object = kt_table_find(&symbolizer->by_source, hash_source(&source), has_source, &source);
	must_open = !object || object->public.source.pid != source.pid;
	if (!object && symbolizer->by_id.count >= KT_MAX_OBJECTS)
		return -ENOSPC;
	if (!object && !(object = add_object(symbolizer, &source)))
		return -ENOMEM;
	known = &object->public.source;
	known->pid = source.pid;
	known->start = source.start;
	known->end = source.end;
	if (source.mapped_ns && (!known->mapped_ns || source.mapped_ns < known->mapped_ns))
		known->mapped_ns = source.mapped_ns;
	object->references++;
	if (!symbolizer->helper.pid) {
		start_helper(symbolizer);
	} else if (must_open && !queue_open(symbolizer, &object->public)) {
		kt_object_put(symbolizer, &object->public);
		return -ENOMEM;
	}
	send_queued(symbolizer);
	*result = &object->public;
	return 0;
}

void kt_object_hold(struct kt_object *object)
{
	((struct object *)object)->references++;
}

static struct kt_object_ref refer_to(const struct kt_object *object)
{
	return object ? (struct kt_object_ref){ object->id, object->source.mapped_ns }
		      : (struct kt_object_ref){ 0 };
}

static int new_request(struct kt_symbolizer *symbolizer, enum kt_request_type type,
		       size_t extra_bytes, struct message **result)
{
	size_t bytes = sizeof(struct kt_request) + extra_bytes;
	struct message *message;

	if (type != KT_REQUEST_FORGET && symbolizer->backlog_bytes >= symbolizer->max_backlog_bytes)
		return -EAGAIN;
	message = malloc(sizeof(*message) + bytes);
	if (!message)
		return -ENOMEM;
	message->bytes = bytes;
	*message->request = (struct kt_request){
		.serial = ++symbolizer->last_serial,
		.type = type,
		.time_ns = kt_monotonic_ns(),
	};
	*result = message;
	return 0;
}

static void submit(struct kt_symbolizer *symbolizer, struct message *message)
{
	if (!symbolizer->helper.pid && message->request->type != KT_REQUEST_FORGET)
		start_helper(symbolizer);
	if (!symbolizer->helper.pid)
		eventfd_write(symbolizer->event_fd, 1);
	TAILQ_INSERT_TAIL(&symbolizer->requests, message, link);
	symbolizer->first_unsent = symbolizer->first_unsent ?: message;
	symbolizer->backlog_bytes += message->bytes;
	symbolizer->pending++;
	send_queued(symbolizer);
}

/* The object outlives the requests before this one. Without memory, it stays until the close. */
void kt_object_put(struct kt_symbolizer *symbolizer, struct kt_object *public)
{
	struct object *object = (struct object *)public;
	struct message *message;

	if (!object || --object->references)
		return;
	object->forget_serial = 0;
	if (new_request(symbolizer, KT_REQUEST_FORGET, 0, &message))
		return;
	message->request->object = refer_to(public);
	object->forget_serial = message->request->serial;
	submit(symbolizer, message);
}

static void finish_forgetting(struct kt_symbolizer *symbolizer, const struct kt_request *request)
{
	uint64_t id = request->object.id;
	struct object *object = kt_table_find(&symbolizer->by_id, kt_mix(0, id), NULL, NULL);

	if (object->references || object->forget_serial != request->serial)
		return;
	if (symbolizer->helper.pid)
		queue_control(symbolizer,
			      &(struct kt_control){ .type = KT_CONTROL_CLOSE, .object = id });
	kt_table_remove(&symbolizer->by_id, kt_mix(0, id), object);
	kt_table_remove(&symbolizer->by_source, hash_source(&object->public.source), object);
	free(object);
}

static void *append(void *to, const void *from, size_t bytes)
{
	return bytes ? mempcpy(to, from, bytes) : to;
}

int kt_symbolizer_unwind(struct kt_symbolizer *symbolizer, const struct kt_unwind_input *input,
			 kt_unwound_fn *done, void *context)
{
	size_t range_count = MIN(input->range_count, KT_MAX_CODE_RANGES);
	size_t chain_bytes = MIN(input->chain_count, KT_MAX_USER_FRAMES) * sizeof(uint64_t);
	size_t stack_bytes = MIN(input->stack_bytes, KT_MAX_STACK_BYTES);
	struct kt_wire_range *ranges;
	struct kt_request *request;
	struct message *message;
	int err = new_request(symbolizer, KT_REQUEST_UNWIND,
			      range_count * sizeof(*ranges) + chain_bytes + stack_bytes, &message);

	if (err)
		return err;
	message->unwound = done;
	message->context = context;
	request = message->request;
	request->pc = input->pc;
	memcpy(request->registers, input->registers, sizeof(request->registers));
	request->known_registers = input->known_registers;
	request->pac_mask = input->pac_mask;
	request->stack_address = input->stack_address;
	request->chain_fp = input->chain_fp;
	request->range_count = range_count;
	request->chain_count = chain_bytes / sizeof(uint64_t);
	request->stack_bytes = stack_bytes;
	ranges = (struct kt_wire_range *)(request + 1);
	for (size_t i = 0; i < range_count; i++) {
		const struct kt_code_range *range = &input->ranges[i];

		ranges[i] = (struct kt_wire_range){ range->start, range->end, range->offset,
						    refer_to(range->object) };
	}
	append(append(ranges + range_count, input->chain, chain_bytes), input->stack, stack_bytes);
	submit(symbolizer, message);
	return 0;
}

int kt_symbolizer_name(struct kt_symbolizer *symbolizer, struct kt_object *object, uint64_t offset,
		       kt_named_fn *done, void *context)
{
	struct message *message;
	int err = new_request(symbolizer, KT_REQUEST_NAME, 0, &message);

	if (err)
		return err;
	message->named = done;
	message->context = context;
	message->request->object = refer_to(object);
	message->request->offset = offset;
	submit(symbolizer, message);
	return 0;
}

/* With that many bytes of symbolizer->answer. None make an empty answer. */
static void finish(struct kt_symbolizer *symbolizer, struct message *message, size_t bytes)
{
	if (symbolizer->first_unsent == message)
		symbolizer->first_unsent = TAILQ_NEXT(message, link);
	/* As TAILQ_REMOVE() does, but where analysers can see it. */
	if (TAILQ_FIRST(&symbolizer->requests) == message)
		TAILQ_FIRST(&symbolizer->requests) = TAILQ_NEXT(message, link);
	TAILQ_REMOVE(&symbolizer->requests, message, link);
	symbolizer->backlog_bytes -= message->bytes;
	symbolizer->pending--;
	if (message->request->type == KT_REQUEST_UNWIND) {
		struct kt_user_frame frames[KT_MAX_USER_FRAMES];
		struct kt_unwound unwound =
			kt_answer_unwound(symbolizer->answer, bytes, &symbolizer->by_id, frames);

		message->unwound(&unwound, message->context);
		/* A stack can hold secrets. */
		explicit_bzero(message->request, message->bytes);
	} else if (message->request->type == KT_REQUEST_NAME) {
		struct kt_function functions[KT_MAX_INLINED];
		struct kt_named named = kt_answer_named(symbolizer->answer, bytes, functions);

		message->named(&named, message->context);
	} else {
		finish_forgetting(symbolizer, message->request);
	}
	free(message);
}

/* An answer to a request that was cancelled is dropped. One that was skipped gets an empty one. */
static bool receive(struct kt_symbolizer *symbolizer)
{
	ssize_t bytes = recv(symbolizer->helper.work_fd, symbolizer->answer,
			     sizeof(symbolizer->answer), MSG_DONTWAIT);
	struct message *message;
	uint64_t serial;

	if (bytes < (ssize_t)sizeof(struct kt_answer)) {
		if (bytes >= 0 || errno != EAGAIN)
			disconnect(symbolizer, -EPIPE);
		return false;
	}
	memcpy(&serial, symbolizer->answer, sizeof(serial));
	serial = MIN(serial, symbolizer->last_serial);
	while ((message = TAILQ_FIRST(&symbolizer->requests)) && message->request->serial <= serial)
		finish(symbolizer, message, message->request->serial == serial ? bytes : 0);
	return true;
}

size_t kt_symbolizer_collect(struct kt_symbolizer *symbolizer)
{
	for (int i = 0; i < ANSWERS_PER_COLLECT && symbolizer->helper.pid; i++)
		if (!receive(symbolizer))
			break;
	send_queued(symbolizer);
	if (!symbolizer->helper.pid) {
		eventfd_read(symbolizer->event_fd, &(eventfd_t){ 0 });
		while (!symbolizer->helper.pid && symbolizer->pending)
			finish(symbolizer, TAILQ_FIRST(&symbolizer->requests), 0);
	}
	return symbolizer->pending;
}

bool kt_symbolizer_wait(struct kt_symbolizer *symbolizer, size_t pending, int64_t deadline_ns)
{
	while (kt_symbolizer_collect(symbolizer) > pending) {
		int64_t left_ns = deadline_ns - kt_monotonic_ns();

		if (left_ns <= 0)
			return false;
		poll(&(struct pollfd){ symbolizer->epoll_fd, POLLIN }, 1,
		     MIN(left_ns / NS_PER_MS + 1, INT_MAX));
	}
	return true;
}

/* Requests to forget stay, or the parser would keep those objects. */
void kt_symbolizer_cancel(struct kt_symbolizer *symbolizer)
{
	struct message *kept = NULL, *message;

	while ((message = kept ? TAILQ_NEXT(kept, link) : TAILQ_FIRST(&symbolizer->requests))) {
		if (message->request->type == KT_REQUEST_FORGET)
			kept = message;
		else
			finish(symbolizer, message, 0);
	}
}

int kt_symbolizer_fd(const struct kt_symbolizer *symbolizer)
{
	return symbolizer->epoll_fd;
}

int kt_symbolizer_failure(const struct kt_symbolizer *symbolizer)
{
	return symbolizer->failure;
}

uint64_t kt_symbolizer_share_bytes(uint64_t spare_bytes)
{
	return MAX(MIN(spare_bytes / 2, DEFAULT_PARSER_BYTES), 1);
}

int kt_symbolizer_open(struct kt_symbolizer **result, const struct kt_symbolizer_options *given)
{
	struct kt_symbolizer_options options = given ? *given : (struct kt_symbolizer_options){ 0 };
	struct kt_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	int err;

	if (!symbolizer)
		return -ENOMEM;
	symbolizer->options.type = KT_CONTROL_OPTIONS;
	symbolizer->options.timeout_ns = options.timeout_ns ?: 10 * NS_PER_S;
	symbolizer->options.memory_bytes = options.memory_bytes ?: DEFAULT_PARSER_BYTES;
	symbolizer->options.debuginfod = options.debuginfod;
	symbolizer->options.without_dwarf = options.without_dwarf;
	snprintf(symbolizer->options.path, PATH_MAX, "%s", options.debug_dir ?: "");
	symbolizer->max_backlog_bytes = options.backlog_bytes ?: 8 << 20;
	TAILQ_INIT(&symbolizer->controls);
	TAILQ_INIT(&symbolizer->requests);
	symbolizer->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	symbolizer->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (symbolizer->epoll_fd < 0 || symbolizer->event_fd < 0) {
		err = -errno;
		kt_symbolizer_close(symbolizer);
		return err;
	}
	watch(symbolizer, EPOLL_CTL_ADD, symbolizer->event_fd, EPOLLIN);
	*result = symbolizer;
	return 0;
}

void kt_symbolizer_close(struct kt_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	symbolizer->next_start_ns = INT64_MAX;
	disconnect(symbolizer, 0);
	kt_symbolizer_collect(symbolizer);
	kt_helper_stop(&symbolizer->helper, true);
	kt_table_free(&symbolizer->by_source, NULL);
	kt_table_free(&symbolizer->by_id, free);
	if (symbolizer->epoll_fd >= 0)
		close(symbolizer->epoll_fd);
	if (symbolizer->event_fd >= 0)
		close(symbolizer->event_fd);
	free(symbolizer);
}

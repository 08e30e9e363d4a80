// SPDX-License-Identifier: MIT
/* The confined process: it answers requests, and keeps what it has read of each object. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/helper/helper.h"
#include "symbols/helper/kallsyms.h"
#include "symbols/helper/perf_map.h"
#include "symbols/helper/unwind.h"

/* Parsers that may die of one request: one for each part of an object. */
#define MAX_ATTEMPTS 4
#define MAX_RULES 200000
#define CHANGE_CHECK_INTERVAL_NS (20 * NS_PER_MS)
/* BPF programs come and go with no sign in /proc/modules. */
#define BPF_NAMES_LAST_NS (2 * NS_PER_S)

struct object {
	uint64_t id;
	bool was_asked_for;
	uint64_t opened_count; /* when it was last asked for */
	enum kt_object_kind kind;
	uint32_t banned_parts;
	int64_t changed_ns;
	int64_t checked_ns; /* when its file was last looked at */
	struct stat status;
	struct kt_program program;
	int map_fd; /* or -1 */
	struct kt_perf_map map;
	struct kt_kallsyms kallsyms;
	uint64_t modules_hash;
	int64_t kallsyms_ns;
};

static const struct kt_control *options;
static struct kt_shared *shared;
static struct kt_table objects;
static size_t rule_count;
static int64_t request_started_ns;

static void blame(const struct object *object, uint32_t part)
{
	atomic_store_explicit(&shared->object, object->id, memory_order_relaxed);
	atomic_store_explicit(&shared->part, part, memory_order_relaxed);
}

static int receive_file(struct kt_fetched *fetched)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .bytes = { 0 } };
	struct iovec data = { fetched, sizeof(*fetched) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int fd = -1;

	if (recvmsg(KT_FETCH_FD, &message, 0) <= 0)
		_exit(0);
	if (CMSG_FIRSTHDR(&message) && control.header.cmsg_len == CMSG_LEN(sizeof(fd)))
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/* The wait has its own limit, and does not count against the parser's. Returns a descriptor, or -1. */
static int fetch_file(struct kt_fetch *fetch, struct kt_fetched *fetched)
{
	static uint64_t last_serial;
	int64_t wait_ns = kt_open_timeout_ns(options);
	struct timespec timeout = { wait_ns / NS_PER_S, wait_ns % NS_PER_S };
	int fd = -1;

	fetch->serial = ++last_serial;
	fetched->serial = 0;
	shared->busy_since_ns = 0;
	send(KT_FETCH_FD, fetch, sizeof(*fetch), MSG_NOSIGNAL);
	while (fetched->serial != fetch->serial &&
	       ppoll(&(struct pollfd){ KT_FETCH_FD, POLLIN }, 1, &timeout, NULL) > 0) {
		fd = receive_file(fetched);
		if (fd >= 0 && fetched->serial != fetch->serial) {
			close(fd);
			fd = -1;
		}
	}
	shared->busy_since_ns = kt_monotonic_ns();
	return fd;
}

static int open_debug_file(void *context, const char *build_id, const char *link, uint32_t *place)
{
	const struct object *object = context;
	struct kt_fetch fetch = { 0, object->id, KT_FETCH_DEBUG_FILE, *place };
	struct kt_fetched fetched;
	int fd;

	snprintf(fetch.build_id, sizeof(fetch.build_id), "%s", build_id);
	snprintf(fetch.link, sizeof(fetch.link), "%s", link);
	fd = fetch_file(&fetch, &fetched);
	if (fd >= 0)
		*place = fetched.place + 1;
	return fd;
}

static void open_object(struct object *object)
{
	struct kt_fetch fetch = { 0, object->id, KT_FETCH_OBJECT };
	struct kt_fetched fetched;
	int fd;

	object->was_asked_for = true;
	object->opened_count = shared->opened_count;
	do {
		fd = fetch_file(&fetch, &fetched);
		if (fetched.serial != fetch.serial)
			return;
		object->kind = fetched.kind;
		object->banned_parts = fetched.banned_parts;
		object->changed_ns = fetched.changed_ns;
		if (fd >= 0 && (object->kind == KT_OBJECT_JIT || object->kind == KT_OBJECT_KERNEL ||
				fstat(fd, &object->status))) {
			close(fd);
			return;
		}
		fetch.first_place = fetched.place + 1;
	} while (fd >= 0 &&
		 !kt_program_open(&object->program, fd, fetched.build_id, open_debug_file, object));
	if (fd >= 0)
		object->checked_ns = request_started_ns;
}

static void close_program(struct object *object)
{
	rule_count -= object->program.rules.count;
	kt_program_close(&object->program);
}

/* A file that is written in place no longer holds the code that ran. Never twice in a request. */
static void check_for_change(struct object *object)
{
	struct stat now;

	if (request_started_ns - object->checked_ns < CHANGE_CHECK_INTERVAL_NS)
		return;
	object->checked_ns = request_started_ns;
	if (fstat(object->program.file.fd, &now) || now.st_size != object->status.st_size ||
	    now.st_mtim.tv_sec != object->status.st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != object->status.st_mtim.tv_nsec)
		close_program(object);
}

static struct object *get_object(uint64_t id)
{
	struct object *object = kt_table_find(&objects, kt_mix(0, id), NULL, NULL);

	if (!object) {
		object = kt_table_add_new(&objects, kt_mix(0, id), sizeof(*object));
		if (!object)
			_exit(1);
		object->id = id;
		object->map_fd = -1;
	}
	blame(object, KT_PART_FILE);
	if (object->program.file.elf)
		check_for_change(object);
	else if (!object->was_asked_for ||
		 (object->kind == KT_OBJECT_FILE && object->opened_count != shared->opened_count))
		open_object(object);
	return object;
}

static bool has_program(const struct object *object, const struct kt_object_ref *ref)
{
	return object->program.file.elf &&
	       (!ref->mapped_ns || object->changed_ns <= ref->mapped_ns);
}

static const struct kt_frame_rules *rules_at(void *context, const struct kt_object_ref *ref,
					     uint64_t offset, bool is_return)
{
	static const struct kt_frame_rules unreadable = { .may_return_here = true };
	struct object *object = get_object(ref->id);
	const struct kt_frame_rules *rules;
	size_t before = object->program.rules.count;

	if (object->kind == KT_OBJECT_JIT)
		return NULL;
	if (!has_program(object, ref))
		return &unreadable;
	rules = kt_frame_rules_at(&object->program, offset, is_return, !object->banned_parts);
	rule_count += object->program.rules.count - before;
	return rules;
}

static void forget_rules(void)
{
	for (size_t i = 0; i < objects.capacity; i++)
		if (objects.slots[i].item)
			kt_table_free(&((struct object *)objects.slots[i].item)->program.rules,
				      free);
	rule_count = 0;
}

static char *answer_unwind(const struct kt_request *request, struct kt_answer *answer)
{
	struct kt_wire_frame *frames = (struct kt_wire_frame *)(answer + 1);
	bool is_complete;

	if (rule_count > MAX_RULES)
		forget_rules();
	answer->count = kt_unwind(request, rules_at, NULL, frames, &is_complete);
	answer->is_complete = is_complete;
	return (char *)(frames + answer->count);
}

static char *put_text(char *out, const char *text)
{
	out = mempcpy(out, text ?: "", MIN(strlen(text ?: ""), KT_MAX_NAME_BYTES - 1));
	*out = '\0';
	return out + 1;
}

static char *put_function(char *out, struct kt_answer *answer, struct kt_function function)
{
	answer->count++;
	out = (char *)kt_put_uint((uint8_t *)out, function.line, sizeof(function.line));
	return put_text(put_text(out, function.name), function.source_file);
}

/* DWARF and perf maps get only so much of the memory that unwinding and symbols never lack it. */
static bool has_room(unsigned int quarters)
{
	return kt_memory_is_spare(options->memory_bytes / 4 * quarters);
}

static size_t read_dwarf(struct object *object, uint64_t address,
			 struct kt_function functions[KT_MAX_INLINED])
{
	struct kt_program *program = &object->program;

	blame(object, KT_PART_DWARF);
	if (!program->tried_dwarf) {
		if (options->without_dwarf || object->banned_parts || !has_room(2) ||
		    !kt_program_dwarf(program))
			return 0;
		/* This bans it, and frees what it took. */
		if (!has_room(1))
			_exit(1);
	}
	return program->dwarf && has_room(1) ? kt_program_functions(program, address, functions)
					     : 0;
}

static char *name_in_program(char *out, struct kt_answer *answer, struct object *object,
			     uint64_t offset)
{
	struct kt_function functions[KT_MAX_INLINED] = { { NULL } };
	struct kt_program *program = &object->program;
	char plain[KT_MAX_NAME_BYTES];
	struct kt_go_function go;
	const char *symbol = NULL;
	uint64_t address;
	size_t count;
	bool is_go;

	out = put_text(put_text(out, program->file.build_id), "");
	if (!kt_program_address(program, offset, &address))
		return out;
	is_go = kt_go_find(&program->go, address, &go);
	blame(object, KT_PART_SYMBOLS);
	if (is_go)
		symbol = go.name;
	else if (!(object->banned_parts & KT_PART_SYMBOLS))
		symbol = kt_program_symbol(program, address);
	count = read_dwarf(object, address, functions) ?: 1;
	functions[count - 1].name = symbol ?: functions[count - 1].name;
	for (size_t i = 0; i < count; i++) {
		if (functions[i].name && !is_go) {
			blame(object, i == count - 1 && symbol ? KT_PART_SYMBOLS : KT_PART_DWARF);
			kt_demangle(plain, functions[i].name);
			functions[i].name = plain;
		}
		out = put_function(out, answer, functions[i]);
	}
	return out;
}

static int refetch(const struct object *object, enum kt_fetch_type type)
{
	struct kt_fetched fetched;

	return fetch_file(&(struct kt_fetch){ 0, object->id, type }, &fetched);
}

static char *name_in_jit(char *out, struct kt_answer *answer, struct object *object,
			 const struct kt_request *request)
{
	char name[KT_MAX_NAME_BYTES];

	if (object->checked_ns <= request->time_ns) {
		int fd;

		object->checked_ns = kt_monotonic_ns();
		fd = refetch(object, KT_FETCH_OBJECT);
		if (fd >= 0 && object->map_fd >= 0)
			close(object->map_fd);
		object->map_fd = fd >= 0 ? fd : object->map_fd;
		if (object->map_fd >= 0 && has_room(1))
			kt_perf_map_update(&object->map, object->map_fd);
		else
			kt_perf_map_free(&object->map);
	}
	if (!kt_perf_map_find(&object->map, object->map_fd, request->offset, name))
		return out;
	return put_function(put_text(put_text(out, ""), ""), answer, (struct kt_function){ name });
}

static FILE *refetch_stream(const struct object *object, enum kt_fetch_type type)
{
	int fd = refetch(object, type);
	FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* Reading kallsyms is slow, so it is read again only if a module's name or address has changed. */
static void update_kallsyms(struct object *object)
{
	FILE *list = refetch_stream(object, KT_FETCH_MODULE_LIST);
	uint64_t hash = 1;
	char line[4096];

	object->checked_ns = kt_monotonic_ns();
	while (list && fgets(line, sizeof(line), list)) {
		const char *address = strstr(line, " 0x") ?: "";

		hash = kt_hash(address, strlen(address), kt_hash(line, strcspn(line, " "), hash));
	}
	if (list)
		fclose(list);
	if (hash == object->modules_hash)
		return;
	kt_kallsyms_free(&object->kallsyms);
	list = refetch_stream(object, KT_FETCH_OBJECT);
	if (!list)
		return;
	object->modules_hash = hash;
	object->kallsyms_ns = object->checked_ns;
	kt_kallsyms_read(&object->kallsyms, list);
	fclose(list);
}

static char *name_in_kernel(char *out, struct kt_answer *answer, struct object *object,
			    const struct kt_request *request)
{
	const char *module = "",
		   *name = kt_kallsyms_find(&object->kallsyms, request->offset, &module);

	/* The kernel's own code stays where it is. */
	if ((!name || *module) && object->checked_ns <= request->time_ns) {
		update_kallsyms(object);
		module = "";
		name = kt_kallsyms_find(&object->kallsyms, request->offset, &module);
	}
	if (strcmp(module, "[bpf]") == 0 &&
	    request->time_ns - object->kallsyms_ns > BPF_NAMES_LAST_NS)
		name = NULL;
	out = put_text(put_text(out, ""), *module ? module : "[kernel]");
	return put_function(out, answer, (struct kt_function){ name });
}

static char *answer_name(const struct kt_request *request, struct kt_answer *answer)
{
	struct object *object = get_object(request->object.id);
	char *out = (char *)(answer + 1);

	if (object->kind == KT_OBJECT_JIT)
		return name_in_jit(out, answer, object, request);
	if (object->kind == KT_OBJECT_KERNEL)
		return name_in_kernel(out, answer, object, request);
	if (has_program(object, &request->object))
		return name_in_program(out, answer, object, request->offset);
	return out;
}

static void forget_object(uint64_t id)
{
	struct object *object = kt_table_find(&objects, kt_mix(0, id), NULL, NULL);

	if (!object)
		return;
	blame(object, KT_PART_FILE);
	kt_table_remove(&objects, kt_mix(0, id), object);
	close_program(object);
	kt_perf_map_free(&object->map);
	kt_kallsyms_free(&object->kallsyms);
	if (object->map_fd >= 0)
		close(object->map_fd);
	free(object);
}

static void answer_request(const struct kt_request *request)
{
	static union {
		struct kt_answer header;
		char bytes[KT_MAX_ANSWER_BYTES];
	} answer;
	char *end = answer.bytes + sizeof(answer.header);

	answer.header = (struct kt_answer){ request->serial };
	request_started_ns = kt_monotonic_ns();
	shared->part = 0;
	shared->busy_since_ns = request_started_ns;
	if (shared->attempts++ < MAX_ATTEMPTS) {
		if (request->type == KT_REQUEST_UNWIND)
			end = answer_unwind(request, &answer.header);
		else if (request->type == KT_REQUEST_NAME)
			end = answer_name(request, &answer.header);
		else
			forget_object(request->object.id);
	}
	shared->busy_since_ns = 0;
	if (send(KT_WORK_FD, answer.bytes, end - answer.bytes, MSG_NOSIGNAL) < 0)
		_exit(0);
	shared->answered_serial = request->serial;
	shared->attempts = 0;
	/* A stack can hold secrets. */
	explicit_bzero(shared->request.registers, sizeof(request->registers));
	explicit_bzero(&shared->request + 1, request->range_count * sizeof(struct kt_wire_range) +
						     request->chain_count * sizeof(uint64_t) +
						     request->stack_bytes);
}

void kt_parser_run(const struct kt_control *given_options, struct kt_shared *given_shared)
{
	options = given_options;
	shared = given_shared;
	shared->busy_since_ns = 0;
	if (shared->request.serial != shared->answered_serial)
		answer_request(&shared->request);
	while (recv(KT_WORK_FD, shared->request_bytes, sizeof(shared->request_bytes), 0) > 0)
		answer_request(&shared->request);
	_exit(0);
}

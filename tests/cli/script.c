/* SPDX-License-Identifier: MIT */
#include "script.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/cgroup_path.h"
#include "format/encoder.h"
#include "format/stack_writer.h"
#include "standard_names.h"

#define MAX_WORDS 48
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

struct line {
	int number;
	int64_t time_ns; /* -1 for a declaration */
	char *words[MAX_WORDS];
	int word_count;
};

struct actor {
	const char *label;
	struct kutap_thread thread;
	uint32_t slot; /* of the system call that it is in */
};

/* A declared file, pipe or socket. */
struct object {
	const char *label;
	const char *path;
	uint32_t kind;
	uint32_t device;
	uint64_t inode;
	struct kutap_socket socket;
};

/* A declared frame or stack. */
struct code {
	const char *label;
	struct kutap_frame frame;
	int stack; /* its id, or -1 for a frame */
};

struct script {
	struct line *lines;
	size_t line_count;
	struct actor *actors; /* the first is the idle thread */
	size_t actor_count;
	struct object *objects;
	size_t object_count;
	struct code *codes;
	size_t code_count;
	struct kt_stack_writer *stacks;
	uint32_t running[KT_MAX_CPUS]; /* indexes of actors */
	struct kt_builder *builder;
	struct kutap_error error;
};

/*
 * Each letter of `operands` says where a word goes: code, value, detail, name, other thread,
 * running thread, system call, file or socket, or a word from `choices` that gives the code.
 */
static const struct verb {
	const char *word;
	uint32_t type;
	const char *operands;
	const char *choices;
} verbs[] = {
	{ "run", KT_EVENT_STATE, "r" },
	{ "gap", KT_EVENT_GAP, "" },
	{ "stop", KT_EVENT_STOP, "" },
	{ "counts", KT_EVENT_COUNTS, "vd" },
	{ "syscall_enter", KUTAP_EVENT_SYSCALL_ENTER, "sv" },
	{ "syscall_exit", KUTAP_EVENT_SYSCALL_EXIT, "sv" },
	{ "fault_enter", KUTAP_EVENT_FAULT_ENTER, "" },
	{ "fault_exit", KUTAP_EVENT_FAULT_EXIT, "" },
	{ "irq_enter", KUTAP_EVENT_IRQ_ENTER, "cn" },
	{ "irq_exit", KUTAP_EVENT_IRQ_EXIT, "cn" },
	{ "softirq_enter", KUTAP_EVENT_SOFTIRQ_ENTER, "c" },
	{ "softirq_exit", KUTAP_EVENT_SOFTIRQ_EXIT, "c" },
	{ "sched_enter", KUTAP_EVENT_SCHED_ENTER, "" },
	{ "sched_exit", KUTAP_EVENT_SCHED_EXIT, "" },
	{ "switch", KUTAP_EVENT_SWITCH, "ow",
	  "runnable sleeping blocked io stopped dead parked unknown" },
	{ "wakeup", KUTAP_EVENT_WAKEUP, "ovc" },
	{ "migrate", KUTAP_EVENT_MIGRATE, "ov" },
	{ "fork", KUTAP_EVENT_FORK, "o" },
	{ "rename", KUTAP_EVENT_RENAME, "on" },
	{ "exec", KUTAP_EVENT_EXEC, "r" },
	{ "exit", KUTAP_EVENT_EXIT, "" },
	{ "idle_enter", KUTAP_EVENT_IDLE_ENTER, "v" },
	{ "idle_exit", KUTAP_EVENT_IDLE_EXIT, "" },
	{ "lost", KUTAP_EVENT_LOST, "wv", "syscall fault irq sched mark other nmi" },
	{ "mark", KUTAP_EVENT_MARK, "nd" },
	{ "number", KUTAP_EVENT_MARK, "nv" },
	{ "rpc", KUTAP_EVENT_RPC, "wdn", "begin response switch end" },
	{ "lock", KUTAP_EVENT_LOCK, "wdn", "contended acquired released" },
	{ "queue", KUTAP_EVENT_QUEUE, "wdn", "in out" },
	{ "message", KUTAP_EVENT_MESSAGE, "wdv", "in out" },
	{ "packet", KUTAP_EVENT_PACKET, "wd", "in out" },
	{ "ipi", KUTAP_EVENT_IPI, "v" },
	{ "frequency", KUTAP_EVENT_FREQUENCY, "cv" },
	{ "sample", KUTAP_EVENT_SAMPLE, "d" },
	{ "futex", KUTAP_EVENT_FUTEX, "dc" },
	{ "reclaim_enter", KUTAP_EVENT_RECLAIM_ENTER, "w", "reclaim cgroup_reclaim compaction" },
	{ "reclaim_exit", KUTAP_EVENT_RECLAIM_EXIT, "w", "reclaim cgroup_reclaim compaction" },
	{ "throttle", KUTAP_EVENT_THROTTLE, "cdv" },
	{ "unthrottle", KUTAP_EVENT_UNTHROTTLE, "cdv" },
	{ "steal", KUTAP_EVENT_STEAL, "v" },
	{ "freeze", KUTAP_EVENT_FREEZE, "d" },
	{ "frozen", KUTAP_EVENT_FROZEN, "" },
	{ "socket", KUTAP_EVENT_SOCKET, "wfvd",
	  "connect establish accept arrive read write shutdown hangup close" },
	{ "resource", KUTAP_EVENT_RESOURCE, "f" },
	{ "block_queue", KUTAP_EVENT_BLOCK_QUEUE, "vdc" },
	{ "block_issue", KUTAP_EVENT_BLOCK_ISSUE, "vdc" },
	{ "block_complete", KUTAP_EVENT_BLOCK_COMPLETE, "vdc" },
	{ "dirty", KUTAP_EVENT_DIRTY, "vc" },
	{ "dirty_throttle", KUTAP_EVENT_DIRTY_THROTTLE, "v" },
	{ "memory_high", KUTAP_EVENT_MEMORY_HIGH, "dw", "high max swap_high" },
	{ "reclaim_limit", KUTAP_EVENT_RECLAIM_LIMIT, "dw", "high max swap_high" },
	{ "kernel_lock", KUTAP_EVENT_KERNEL_LOCK, "wdn",
	  "semaphore mutex rwsem percpu_rwsem rt_mutex" },
	{ "signal", KUTAP_EVENT_SIGNAL, "vc" },
	{ "call", KUTAP_EVENT_CALL, "s" },
	{ "tracepoint", KUTAP_EVENT_TRACEPOINT, "cn" },
	{ "counter", KUTAP_EVENT_COUNTER, "nv" },
};

static const struct {
	const char *word;
	uint32_t flag;
} flag_words[] = {
	{ "+estimated", KUTAP_FLAG_ESTIMATED },
	{ "+compat", KUTAP_FLAG_COMPAT },
	{ "+vector", KUTAP_FLAG_VECTOR },
	{ "+user", KUTAP_FLAG_USER },
	{ "+write", KUTAP_FLAG_WRITE },
	{ "+major", KUTAP_FLAG_MAJOR },
	{ "+unsure", KT_FLAG_UNSURE },
	{ "+irq", KT_FLAG_WAKER(KUTAP_WAKER_IRQ) },
	{ "+softirq", KT_FLAG_WAKER(KUTAP_WAKER_SOFTIRQ) },
	{ "+hrtimer", KT_FLAG_WAKER(KUTAP_WAKER_HRTIMER) },
};

/* In the order of their enums. */
static const char name_kinds[] =
	"- - syscall trap vector softirq errno cgroup quota cgroup_stat symbol tracepoint counter "
	"device - - - - - - thread_states edge_request edge_wait "
	"- - - - - - - - - - - - - - - - - container pod process";
static const char facts[] = "host kernel architecture cpu_model clock recorder_version hooks "
			    "missing_hooks warning firing_rule firing_thread firing clock_step - "
			    "known_hooks limitation trimmed";

static _Noreturn __attribute__((format(printf, 2, 3))) void reject(const struct line *line,
								   const char *format, ...)
{
	va_list values;

	fprintf(stderr, "script line %d: ", line->number);
	va_start(values, format);
	vfprintf(stderr, format, values);
	va_end(values);
	fputc('\n', stderr);
	exit(1);
}

static void *allocated(void *memory)
{
	if (!memory)
		abort();
	return memory;
}

static const char *word_at(const struct line *line, int index)
{
	if (index >= line->word_count)
		reject(line, "too few words");
	return line->words[index];
}

static bool is(const struct line *line, const char *word)
{
	return strcmp(word_at(line, 0), word) == 0;
}

/* What follows "KEY=" on the line, or the fallback. */
static const char *setting(const struct line *line, const char *key, const char *fallback)
{
	for (int i = 1; i < line->word_count; i++)
		if (strncmp(line->words[i], key, strlen(key)) == 0)
			return line->words[i] + strlen(key);
	return fallback;
}

static uint64_t number(const struct line *line, const char *word)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(word, &end, 0);
	if (errno || end == word || *end)
		reject(line, "'%s' is not a number", word);
	return value;
}

static int64_t duration(const struct line *line, const char *word)
{
	struct kutap_error error;
	int64_t duration_ns;

	if (kutap_parse_duration(word, &duration_ns, &error))
		reject(line, "%s", error.message);
	return duration_ns;
}

static uint32_t choice(const struct line *line, const char *word, const char *choices)
{
	uint32_t index = 0;

	for (const char *item = choices; *item; index++) {
		size_t bytes = strcspn(item, " ");

		if (bytes == strlen(word) && strncmp(item, word, bytes) == 0)
			return index;
		item += bytes + (item[bytes] == ' ');
	}
	reject(line, "'%s' is not one of: %s", word, choices);
}

/* Unescapes the next word in place, and returns where the line goes on. */
static char *split_word(struct line *line, char *in)
{
	bool quoted = false;
	char *out = in;

	if (line->word_count == MAX_WORDS)
		reject(line, "too many words");
	line->words[line->word_count++] = out;
	while (*in && (quoted || !isspace((unsigned char)*in))) {
		if (*in == '"') {
			quoted = !quoted;
			in++;
		} else if (in[0] == '\\' && in[1] == 'x' && in[2] && in[3]) {
			*out++ = number(line, (char[]){ '0', 'x', in[2], in[3], '\0' });
			in += 4;
		} else {
			in += in[0] == '\\' && in[1];
			*out++ = *in++;
		}
	}
	in += *in != '\0';
	*out = '\0';
	return in;
}

static void split_lines(struct script *script, char *text)
{
	int64_t time_ns = 0;
	char *rest;

	for (int count = 1; (rest = strsep(&text, "\n")); count++) {
		struct line *line = &script->lines[script->line_count];

		*line = (struct line){ .number = count, .time_ns = -1 };
		while (*(rest += strspn(rest, " \t\r")) && *rest != '#')
			rest = split_word(line, rest);
		if (!line->word_count)
			continue;
		if (line->words[0][0] == '+')
			line->time_ns = time_ns += duration(line, line->words[0] + 1);
		else if (isdigit((unsigned char)line->words[0][0]))
			line->time_ns = time_ns = duration(line, line->words[0]);
		script->line_count++;
	}
}

static int compare_lines(const void *a, const void *b)
{
	const struct line *left = a, *right = b;

	if (left->time_ns != right->time_ns)
		return left->time_ns < right->time_ns ? -1 : 1;
	return left->number - right->number;
}

static void check(struct script *script, const struct line *line, int result)
{
	if (result)
		reject(line, "%s", script->error.message);
}

static void declare_thread(struct script *script, const struct line *line)
{
	struct actor *actor = &script->actors[script->actor_count];
	const char *name = setting(line, "name=", word_at(line, 1));
	const char *start = setting(line, "start=", NULL);

	actor->label = word_at(line, 1);
	actor->slot = KUTAP_SLOT_NONE;
	actor->thread = (struct kutap_thread){
		.index = script->actor_count,
		.tid = number(line, word_at(line, 2)),
		.pid = number(line, setting(line, "pid=", word_at(line, 2))),
		.flags = setting(line, "+kernel", NULL) ? KUTAP_THREAD_KERNEL : 0,
		.start_monotonic_ns = start ? number(line, start) : script->actor_count,
		.cgroup_id = number(line, setting(line, "cgroup=", "0")),
		.name = name,
		.process_name = setting(line, "process=", name),
		.priority = number(line, setting(line, "priority=", "120")),
	};
	script->actor_count++;
}

/* Reads "10.0.0.1:80" or "[::1]:80", and returns its family. */
static uint16_t read_address(const struct line *line, const char *word, uint8_t *address,
			     uint16_t *port)
{
	const char *colon = strrchr(word, ':');
	bool six = *word == '[';
	char host[64];

	snprintf(host, sizeof(host), "%.*s", colon ? (int)(colon - word) - 2 * six : 0, word + six);
	if (!colon || inet_pton(six ? AF_INET6 : AF_INET, host, address) != 1)
		reject(line, "'%s' is not an address and a port", word);
	*port = number(line, colon + 1);
	return six ? KUTAP_FAMILY_TCP6 : KUTAP_FAMILY_TCP4;
}

static struct kutap_socket read_socket(const struct line *line)
{
	struct kutap_socket socket = {
		.flags = (setting(line, "+accepted", NULL) ? KUTAP_SOCKET_ACCEPTED : 0) |
			 (setting(line, "+connected", NULL) ? KUTAP_SOCKET_CONNECTED : 0) |
			 (setting(line, "+listening", NULL) ? KUTAP_SOCKET_LISTENING : 0),
	};

	if (is(line, "unix")) {
		socket.family = KUTAP_FAMILY_UNIX;
		socket.id = number(line, word_at(line, 2));
		socket.peer_id = number(line, word_at(line, 3));
		socket.peer_pid = number(line, setting(line, "peer_pid=", "0"));
		return socket;
	}
	socket.family =
		read_address(line, word_at(line, 2), socket.local_address, &socket.local_port);
	read_address(line, word_at(line, 3), socket.remote_address, &socket.remote_port);
	socket.network_namespace = number(line, setting(line, "netns=", "0"));
	return socket;
}

static void declare_object(struct script *script, const struct line *line)
{
	struct object *object = &script->objects[script->object_count++];
	const char *device = setting(line, "device=", "0:0");
	char *minor;

	object->label = word_at(line, 1);
	object->path = is(line, "file") ? word_at(line, 2) : setting(line, "path=", "");
	if (is(line, "tcp") || is(line, "unix")) {
		object->kind = KUTAP_RESOURCE_SOCKET;
		object->socket = read_socket(line);
		return;
	}
	object->kind = is(line, "file") ? KUTAP_RESOURCE_FILE : KUTAP_RESOURCE_PIPE;
	object->inode =
		number(line, is(line, "file") ? setting(line, "inode=", "1") : word_at(line, 2));
	object->device = strtoul(device, &minor, 10) << 20;
	object->device |= number(line, minor + (*minor == ':'));
}

static void use_object(const struct script *script, const struct line *line, const char *label,
		       struct kutap_event *event)
{
	const struct object *object = script->objects, *end = object + script->object_count;

	while (object < end && strcmp(object->label, label) != 0)
		object++;
	if (object == end)
		reject(line, "no file, pipe or socket is declared as '%s'", label);
	event->name = object->path;
	event->detail = object->inode;
	event->value = object->device;
	if (event->type == KUTAP_EVENT_RESOURCE)
		event->code = object->kind;
	if (object->kind == KUTAP_RESOURCE_SOCKET) {
		event->data = &object->socket;
		event->data_bytes = sizeof(object->socket);
	}
}

static const struct code *find_code(const struct script *script, const char *label, bool is_stack)
{
	for (size_t i = 0; i < script->code_count; i++)
		if (strcmp(script->codes[i].label, label) == 0 &&
		    (script->codes[i].stack >= 0) == is_stack)
			return &script->codes[i];
	return NULL;
}

static void declare_frame(struct script *script, const struct line *line)
{
	bool in_kernel = setting(line, "+kernel", NULL);
	struct kutap_frame frame = {
		.function = setting(line, "function=", word_at(line, 1)),
		.object = setting(line, "object=", in_kernel ? "[kernel]" : "/usr/bin/app"),
		.build_id = setting(line, "build_id=", ""),
		.source_file = setting(line, "file=", ""),
		.offset = number(line, setting(line, "offset=", "0")),
		.line = number(line, setting(line, "line=", "0")),
		.flags = (in_kernel ? KUTAP_FRAME_IN_KERNEL : 0) |
			 (setting(line, "+inlined", NULL) ? KUTAP_FRAME_INLINED : 0) |
			 (setting(line, "+jit", NULL) ? KUTAP_FRAME_JIT : 0),
	};

	script->codes[script->code_count++] = (struct code){ word_at(line, 1), frame, -1 };
}

static void declare_stack(struct script *script, const struct line *line)
{
	uint32_t flags = (setting(line, "+truncated", NULL) ? KUTAP_STACK_TRUNCATED : 0) |
			 (setting(line, "+no_user", NULL) ? KUTAP_STACK_NO_USER : 0);
	struct kutap_frame frames[MAX_WORDS];
	size_t count = 0;
	int id;

	for (int i = 2; i < line->word_count; i++) {
		const char *word = line->words[i];
		const struct code *declared = find_code(script, word, false);

		if (declared)
			frames[count++] = declared->frame;
		else if (strncmp(word, "k:", 2) == 0)
			frames[count++] = (struct kutap_frame){ word + 2, "[kernel]",
								.flags = KUTAP_FRAME_IN_KERNEL };
		else if (*word != '+')
			frames[count++] = (struct kutap_frame){ word, "/usr/bin/app" };
	}
	id = kt_stack_writer_frames(script->stacks, frames, count, flags, &script->error);
	check(script, line, id < 0);
	script->codes[script->code_count++] = (struct code){ word_at(line, 1), .stack = id };
}

static void declare_stack_info(struct script *script, const struct line *line)
{
	struct kutap_stack_info info = {
		.flags = setting(line, "+kernel_only", NULL) ? KUTAP_STACKS_KERNEL_ONLY : 0,
		.min_wait_ns = duration(line, setting(line, "min_wait=", "1ms")),
		.sample_period_ns = duration(line, setting(line, "period=", "10ms")),
		.skipped = number(line, setting(line, "skipped=", "0")),
		.skipped_wait_ns = duration(line, setting(line, "skipped_wait=", "0")),
		.overwritten = number(line, setting(line, "overwritten=", "0")),
		.not_unwound = number(line, setting(line, "not_unwound=", "0")),
	};
	char text[KT_STACK_INFO_BYTES];

	check(script, line,
	      kt_writer_name(kt_builder_writer(script->builder), KT_NAME_STACKS, 0, 0,
			     kt_stack_info_format(&info, text), &script->error));
}

static uint64_t name_id(const struct line *line)
{
	uint32_t kind = choice(line, word_at(line, 1), name_kinds);

	return kind == KT_NAME_CONTAINER || kind == KT_NAME_POD ? kt_container_key(word_at(line, 2))
								: number(line, word_at(line, 2));
}

static void declare(struct script *script, const struct line *line, int64_t *end_ns)
{
	struct kt_writer *writer = kt_builder_writer(script->builder);
	uint32_t scope = number(line, setting(line, "scope=", "0"));

	if (is(line, "thread"))
		declare_thread(script, line);
	else if (is(line, "tcp") || is(line, "unix") || is(line, "file") || is(line, "pipe"))
		declare_object(script, line);
	else if (is(line, "frame"))
		declare_frame(script, line);
	else if (is(line, "stack"))
		declare_stack(script, line);
	else if (is(line, "stacks"))
		declare_stack_info(script, line);
	else if (is(line, "end"))
		*end_ns = duration(line, word_at(line, 1));
	else if (is(line, "fact"))
		check(script, line,
		      kt_writer_name(writer, KT_NAME_FACT, scope,
				     choice(line, word_at(line, 1), facts), word_at(line, 2),
				     &script->error));
	else if (is(line, "name"))
		check(script, line,
		      kt_writer_name(writer, choice(line, word_at(line, 1), name_kinds), scope,
				     name_id(line), word_at(line, 3), &script->error));
	else if (!is(line, "header"))
		reject(line, "'%s' is neither a time nor a declaration", word_at(line, 0));
}

static struct actor *find_actor(struct script *script, const struct line *line, const char *label)
{
	for (size_t i = 0; i < script->actor_count; i++)
		if (strcmp(script->actors[i].label, label) == 0)
			return &script->actors[i];
	reject(line, "no thread is declared as '%s'", label);
}

static uint32_t syscall_number(const struct line *line, const char *word, uint32_t flags)
{
	for (const struct standard_name *name = standard_names; name->text; name++)
		if (name->kind == KT_NAME_SYSCALL && name->scope == !!(flags & KUTAP_FLAG_COMPAT) &&
		    strcmp(name->text, word) == 0)
			return name->id;
	return number(line, word);
}

static const struct verb *find_verb(const struct line *line)
{
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (strcmp(verbs[i].word, word_at(line, 2)) == 0)
			return &verbs[i];
	reject(line, "there is no event '%s'", word_at(line, 2));
}

static uint32_t flag_of(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(flag_words); i++)
		if (strcmp(flag_words[i].word, word) == 0)
			return flag_words[i].flag;
	return 0;
}

static void read_operands(struct script *script, const struct line *line, const struct verb *verb,
			  struct kutap_event *event)
{
	const char *operand = verb->operands;

	for (int i = 3; i < line->word_count; i++)
		event->flags |= flag_of(line->words[i]);
	for (int i = 3; i < line->word_count; i++) {
		const char *word = line->words[i];

		if (flag_of(word) || strncmp(word, "in=", 3) == 0)
			continue;
		switch (*operand++) {
		case 'c':
			event->code = number(line, word);
			break;
		case 'v':
			event->value = number(line, word);
			break;
		case 'd':
			event->detail = number(line, word);
			break;
		case 'n':
			event->name = word;
			break;
		case 'o':
			event->other = &find_actor(script, line, word)->thread;
			break;
		case 'r':
			event->thread = &find_actor(script, line, word)->thread;
			break;
		case 's':
			event->code = syscall_number(line, word, event->flags);
			break;
		case 'f':
			use_object(script, line, word, event);
			break;
		case 'w':
			event->code = choice(line, word, verb->choices);
			break;
		default:
			reject(line, "'%s' is one word too many", word);
		}
	}
}

/* Puts a thread on the event's CPU, and returns the frame of the call that it is in. */
static uint64_t place_thread(struct script *script, const struct line *line,
			     const struct kutap_event *event, const struct kutap_thread *thread)
{
	struct actor *actor = &script->actors[thread->index];
	const char *call = setting(line, "in=", NULL);

	if (call && *call)
		actor->slot =
			kt_syscall_slot(syscall_number(line, call, event->flags), event->flags);
	else if (call)
		actor->slot = KUTAP_SLOT_NONE;
	script->running[event->cpu] = thread->index;
	return event->flags & KT_FLAG_UNSURE ? 0 : kt_resumed_frame(actor->slot);
}

static void put_event(struct script *script, const struct line *line)
{
	const struct verb *verb = find_verb(line);
	struct kutap_event event = { .type = verb->type, .name = "" };
	struct kutap_frames frames = { 0 };
	struct actor *running;

	event.cpu = number(line, word_at(line, 1));
	if (event.cpu >= KT_MAX_CPUS)
		reject(line, "there is no such CPU");
	running = &script->actors[script->running[event.cpu]];
	event.thread = &running->thread;
	event.value = event.type == KUTAP_EVENT_WAKEUP ? event.cpu : 0;
	read_operands(script, line, verb, &event);
	if (verb->operands[0] == 'o' && !event.other)
		reject(line, "%s needs a thread", verb->word);

	if (event.type == KT_EVENT_STATE) {
		frames.syscall = place_thread(script, line, &event, event.thread);
		event.data = &frames;
		event.data_bytes = sizeof(frames);
	} else if (event.type == KUTAP_EVENT_SWITCH && event.other) {
		event.detail = place_thread(script, line, &event, event.other);
	} else if (event.type == KUTAP_EVENT_EXEC) {
		event.value = running->thread.tid;
		script->actors[event.thread->index].slot = running->slot;
		script->running[event.cpu] = event.thread->index;
	} else if (event.type == KUTAP_EVENT_RENAME && event.other) {
		script->actors[event.other->index].thread.name = event.name;
	} else if (event.type == KUTAP_EVENT_SYSCALL_ENTER) {
		running->slot = kt_syscall_slot(event.code, event.flags);
	} else if (event.type == KUTAP_EVENT_SYSCALL_EXIT) {
		running->slot = KUTAP_SLOT_NONE;
	} else if (event.type == KUTAP_EVENT_FAULT_ENTER || event.type == KUTAP_EVENT_FAULT_EXIT) {
		event.code = 14;
	} else if (event.type == KUTAP_EVENT_TRACEPOINT) {
		event.data = event.name;
		event.data_bytes = strlen(event.name);
	} else if (event.type == KT_EVENT_COUNTS) {
		event.flags |= KUTAP_FLAG_HAS_IPC | KUTAP_FLAG_HAS_LLC;
	} else if (strcmp(verb->word, "number") == 0) {
		event.flags |= KUTAP_FLAG_NUMBER;
	}
	check(script, line, kt_builder_put(script->builder, line->time_ns, &event, &script->error));
}

static struct kt_stack_thread stack_thread(struct script *script, const struct line *line, int word)
{
	const struct kutap_thread *thread = &find_actor(script, line, word_at(line, word))->thread;

	return (struct kt_stack_thread){ thread->tid, kt_thread_payload(thread) };
}

static void put_stack_sample(struct script *script, const struct line *line)
{
	const struct code *code = find_code(script, word_at(line, 5), true);
	struct kt_stack_sample sample = {
		.kind = choice(line, word_at(line, 3), "wait waker sample"),
		.cpu = number(line, word_at(line, 1)),
		.start_ticks = line->time_ns,
		.end_ticks = line->time_ns + duration(line, word_at(line, 6)),
		.thread = stack_thread(script, line, 4),
	};

	if (!code)
		reject(line, "no stack is declared as '%s'", word_at(line, 5));
	sample.stack = code->stack;
	if (sample.kind == KUTAP_STACK_WAKER)
		sample.woken = stack_thread(script, line, 7);
	check(script, line, kt_stack_writer_sample(script->stacks, &sample, &script->error));
}

static struct kt_file_header read_header(const struct script *script)
{
	struct kt_file_header header = standard_header;

	for (size_t i = 0; i < script->line_count; i++) {
		const struct line *line = &script->lines[i];

		if (!is(line, "header"))
			continue;
		header.source =
			choice(line, setting(line, "source=", "module"), "- module tracefs");
		header.utc_offset_s = number(line, setting(line, "utc_offset_s=", "0"));
		header.start.unix_ns += duration(line, setting(line, "later=", "0"));
	}
	return header;
}

void script_write(const char *text, int fd, bool compress)
{
	struct script *script = allocated(calloc(1, sizeof(*script)));
	char *copy = allocated(strdup(text));
	struct line last = { .number = 1 };
	struct kt_file_header header;
	int64_t end_ns = 0;

	for (const char *c = text; *c; c++)
		last.number += *c == '\n';
	script->lines = allocated(calloc(last.number, sizeof(*script->lines)));
	script->actors = allocated(calloc(last.number + 1, sizeof(*script->actors)));
	script->objects = allocated(calloc(last.number, sizeof(*script->objects)));
	script->codes = allocated(calloc(last.number, sizeof(*script->codes)));
	script->actors[script->actor_count++] = (struct actor){
		.label = "idle",
		.thread = { .name = "idle", .process_name = "idle" },
		.slot = KUTAP_SLOT_NONE,
	};
	split_lines(script, copy);
	qsort(script->lines, script->line_count, sizeof(*script->lines), compare_lines);

	header = read_header(script);
	check(script, &last,
	      kt_builder_open(fd, &header, compress, &script->builder, &script->error));
	check(script, &last, put_standard_names(script->builder, &script->error));
	check(script, &last,
	      kt_stack_writer_open(kt_builder_writer(script->builder), &script->stacks,
				   &script->error));
	for (size_t i = 0; i < script->line_count; i++) {
		const struct line *line = &script->lines[i];

		if (line->time_ns < 0)
			declare(script, line, &end_ns);
		else if (strcmp(word_at(line, 2), "stack") == 0)
			put_stack_sample(script, line);
		else
			put_event(script, line);
		end_ns = line->time_ns > end_ns ? line->time_ns : end_ns;
	}
	check(script, &last, kt_stack_writer_flush(script->stacks, &script->error));
	check(script, &last, kt_builder_finish(script->builder, end_ns, &script->error));

	kt_stack_writer_close(script->stacks);
	kt_builder_close(script->builder);
	free(script->codes);
	free(script->objects);
	free(script->actors);
	free(script->lines);
	free(script);
	free(copy);
}

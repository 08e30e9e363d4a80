// SPDX-License-Identifier: MIT
/*
 * The supervisor's objects, and the threads that open their files. Jobs queue by device and user,
 * with a thread for each queue, so that a hung file system holds up only the jobs that need it.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/table.h"
#include "base/util.h"
#include "symbols/helper/files.h"

#define MAX_QUEUES 64
#define THREAD_STACK_BYTES (512 << 10)

struct object {
	size_t references;
	uint64_t queue_key;
	uint32_t banned_parts;
	bool is_pinned; /* and then the pin no longer changes */
	struct kt_pin pin;
	struct kt_control source[]; /* up to the end of its path */
};

enum job_type {
	JOB_PIN,
	JOB_FETCH,
	JOB_RELEASE
};

struct job {
	STAILQ_ENTRY(job) link;
	enum job_type type;
	struct object *object; /* with a reference */
	const struct kt_control *options;
	struct kt_shared *shared;
	uint32_t pid;
	uint64_t start, end;
	struct kt_fetch fetch;
	int socket;
};

struct queue {
	uint64_t key;
	int64_t busy_since_ns; /* 0 if it has no thread */
	STAILQ_HEAD(, job) jobs;
};

/* Guards the queues, and each object's references, bans and is_pinned. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MAX_QUEUES];
static struct kt_table objects; /* the main thread's */

static size_t source_bytes(const struct kt_control *source)
{
	return offsetof(struct kt_control, path) + strlen(source->path) + 1;
}

static void put_object(struct object *object)
{
	bool is_last;

	pthread_mutex_lock(&lock);
	is_last = !--object->references;
	pthread_mutex_unlock(&lock);
	if (is_last && object->is_pinned)
		kt_pin_close(&object->pin);
	if (is_last)
		free(object);
}

static const struct kt_pin *pin_of(struct object *object)
{
	bool is_pinned;

	pthread_mutex_lock(&lock);
	is_pinned = object->is_pinned;
	pthread_mutex_unlock(&lock);
	return is_pinned ? &object->pin : NULL;
}

static void pin_object(const struct job *job)
{
	struct object *object = job->object;
	struct kt_control source;
	struct kt_pin pin;
	bool is_first;

	memcpy(&source, object->source, source_bytes(object->source));
	source.pid = job->pid;
	source.start = job->start;
	source.end = job->end;
	if (pin_of(object) || !kt_pin_open(&pin, &source))
		return;
	pthread_mutex_lock(&lock);
	is_first = !object->is_pinned;
	if (is_first)
		object->pin = pin;
	object->is_pinned = true;
	pthread_mutex_unlock(&lock);
	if (is_first)
		job->shared->opened_count++;
	else
		kt_pin_close(&pin);
}

static void answer(int socket, struct kt_fetched *fetched, int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { .bytes = { 0 } };
	struct iovec data = { fetched, sizeof(*fetched) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static struct kt_fetched describe(struct object *object, const struct kt_fetch *fetch)
{
	struct kt_fetched fetched = { fetch->serial, .kind = object->source->kind };

	pthread_mutex_lock(&lock);
	fetched.banned_parts = object->banned_parts;
	fetched.changed_ns = object->is_pinned ? object->pin.changed_ns : 0;
	pthread_mutex_unlock(&lock);
	memcpy(fetched.build_id, object->source->build_id, sizeof(fetched.build_id));
	return fetched;
}

static void fetch_file(const struct job *job)
{
	struct object *object = job->object;
	const struct kt_pin *pin = pin_of(object);
	struct kt_fetched fetched = describe(object, &job->fetch);
	int fd = -1;

	if (!(fetched.banned_parts & KT_PART_FILE))
		fd = kt_file_fetch(job->options, object->source, pin, &job->fetch, &fetched.place);
	answer(job->socket, &fetched, fd);
	close(job->socket);
	if (fd >= 0)
		close(fd);
}

static void *run_jobs(void *argument)
{
	struct queue *queue = argument;
	struct job *job;

	pthread_mutex_lock(&lock);
	while ((job = STAILQ_FIRST(&queue->jobs))) {
		STAILQ_REMOVE_HEAD(&queue->jobs, link);
		queue->busy_since_ns = kt_monotonic_ns();
		pthread_mutex_unlock(&lock);
		if (job->type == JOB_PIN)
			pin_object(job);
		else if (job->type == JOB_FETCH)
			fetch_file(job);
		put_object(job->object);
		free(job);
		pthread_mutex_lock(&lock);
	}
	queue->busy_since_ns = 0;
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* With the lock held. NULL if its thread is stuck, or there can be no more threads. */
static struct queue *find_queue(uint64_t key, int64_t timeout_ns)
{
	int64_t now_ns = kt_monotonic_ns();
	struct queue *unused = NULL;
	pthread_attr_t attributes;
	pthread_t thread;
	int err;

	for (struct queue *queue = queues; queue < queues + MAX_QUEUES; queue++) {
		if (!queue->busy_since_ns)
			unused = queue;
		else if (queue->key == key)
			return now_ns - queue->busy_since_ns < timeout_ns ? queue : NULL;
	}
	if (!unused)
		return NULL;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	err = pthread_create(&thread, &attributes, run_jobs, unused);
	pthread_attr_destroy(&attributes);
	if (err)
		return NULL;
	*unused = (struct queue){ key, now_ns };
	STAILQ_INIT(&unused->jobs);
	return unused;
}

/* A job to release the object takes over the caller's reference. */
static bool queue_job(struct job wanted, uint64_t key)
{
	struct job *job = malloc(sizeof(*job));
	struct queue *queue;

	if (!job)
		return false;
	*job = wanted;
	pthread_mutex_lock(&lock);
	queue = find_queue(key, kt_open_timeout_ns(job->options));
	if (queue) {
		job->object->references += job->type != JOB_RELEASE;
		STAILQ_INSERT_TAIL(&queue->jobs, job, link);
	}
	pthread_mutex_unlock(&lock);
	if (!queue)
		free(job);
	return queue;
}

static struct object *find_object(uint64_t id)
{
	return kt_table_find(&objects, kt_mix(0, id), NULL, NULL);
}

static uint64_t queue_key(const struct kt_control *source)
{
	struct stat process = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", source->pid);
	stat(path, &process);
	return kt_mix(kt_mix(kt_mix(0, source->kind), source->device), process.st_uid);
}

static void open_object(struct job job, const struct kt_control *source)
{
	if (!job.object) {
		job.object = kt_table_add_new(&objects, kt_mix(0, source->object),
					      sizeof(struct object) + source_bytes(source));
		if (!job.object)
			return;
		job.object->references = 1;
		memcpy(job.object->source, source, source_bytes(source));
	}
	if (pin_of(job.object))
		return;
	job.object->queue_key = queue_key(source);
	job.pid = source->pid;
	job.start = source->start;
	job.end = source->end;
	if (source->kind == KT_OBJECT_FILE || source->kind == KT_OBJECT_JIT)
		queue_job(job, job.object->queue_key);
}

void kt_opener_control(const struct kt_control *options, struct kt_shared *shared,
		       const struct kt_control *control)
{
	struct object *object = find_object(control->object);
	struct job job = {
		.type = JOB_PIN, .object = object, .options = options, .shared = shared
	};

	if (control->type == KT_CONTROL_OPEN) {
		open_object(job, control);
	} else if (object) {
		kt_table_remove(&objects, kt_mix(0, control->object), object);
		job.type = JOB_RELEASE;
		/* Closing a deleted file can hang too, so one on a stuck queue is left open. */
		if (!pin_of(object))
			put_object(object);
		else
			queue_job(job, object->queue_key);
	}
}

/* Debug files have queues of their own, since links can lead them to any file system. */
void kt_opener_fetch(const struct kt_control *options, const struct kt_fetch *fetch, int socket)
{
	struct object *object = find_object(fetch->object);
	struct kt_fetched none = { fetch->serial };
	struct job job = {
		.type = JOB_FETCH,
		.object = object,
		.options = options,
		.fetch = *fetch,
		.socket = object ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1,
	};

	if (job.socket >= 0 &&
	    queue_job(job, object->queue_key + (fetch->type == KT_FETCH_DEBUG_FILE)))
		return;
	if (job.socket >= 0)
		close(job.socket);
	if (object)
		none = describe(object, fetch);
	answer(socket, &none, -1);
}

void kt_opener_ban(uint64_t id, uint32_t parts)
{
	struct object *object = find_object(id);

	pthread_mutex_lock(&lock);
	if (object)
		object->banned_parts |= parts;
	pthread_mutex_unlock(&lock);
}

// SPDX-License-Identifier: MIT
#include "model/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>

#include "base/abi.h"
#include "base/error.h"
#include "format/cgroup_path.h"
#include "model/pass.h"

#define KEPT_NAME_BYTES (KUTAP_COMM_BYTES - 1)

static bool copy_ids(uint32_t **copy, size_t *copied, const uint32_t *ids, size_t count)
{
	if (!count)
		return true;
	*copy = calloc(count, sizeof(*ids));
	if (!*copy)
		return false;
	memcpy(*copy, ids, count * sizeof(*ids));
	*copied = count;
	return true;
}

static bool copy_texts(char ***copy, size_t *copied, const char *const *texts, size_t count)
{
	if (!count)
		return true;
	*copy = calloc(count, sizeof(char *));
	for (; *copy && *copied < count; ++*copied) {
		(*copy)[*copied] = strdup(texts[*copied]);
		if (!(*copy)[*copied])
			return false;
	}
	return *copy;
}

static void free_texts(char **texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(texts[i]);
	free(texts);
}

int kt_selection_init(struct kt_selection *selection, const struct kutap_trace *trace,
		      const struct kutap_selection *theirs, struct kutap_error *error)
{
	struct kutap_selection given;
	int err = kt_struct_import(&given, sizeof(given), theirs, error);

	*selection = (struct kt_selection){ .trace = trace };
	if (err)
		return err;
	if (given.to_ns && given.to_ns <= given.from_ns)
		return kt_fail(error, -EINVAL,
			       "the window is empty: its end must come after its start");
	selection->from_ns = MIN(MAX(given.from_ns, 0), KT_TIME_LIMIT_NS);
	selection->to_ns =
		given.to_ns ? MIN(MAX(given.to_ns, 0), KT_TIME_LIMIT_NS) : KT_TIME_LIMIT_NS;
	selection->by_cpu = given.cpu_count;
	selection->by_thread = given.tid_count || given.pid_count || given.comm_count ||
			       given.cgroup_count || given.pod_count || given.container_count;
	for (size_t i = 0; i < given.cpu_count; i++)
		if (given.cpus[i] < KT_MAX_CPUS)
			selection->cpus[given.cpus[i] / 8] |= 1 << given.cpus[i] % 8;
	if (copy_ids(&selection->tids, &selection->tid_count, given.tids, given.tid_count) &&
	    copy_ids(&selection->pids, &selection->pid_count, given.pids, given.pid_count) &&
	    copy_ids(&selection->ports, &selection->port_count, given.ports, given.port_count) &&
	    copy_texts(&selection->comms, &selection->comm_count, given.comms, given.comm_count) &&
	    copy_texts(&selection->pods, &selection->pod_count, given.pods, given.pod_count) &&
	    copy_texts(&selection->containers, &selection->container_count, given.containers,
		       given.container_count) &&
	    copy_texts(&selection->cgroups, &selection->cgroup_count, given.cgroups,
		       given.cgroup_count))
		return 0;
	return kt_no_memory(error);
}

void kt_selection_free(struct kt_selection *selection)
{
	free(selection->tids);
	free(selection->pids);
	free(selection->ports);
	free_texts(selection->comms, selection->comm_count);
	free_texts(selection->cgroups, selection->cgroup_count);
	free_texts(selection->pods, selection->pod_count);
	free_texts(selection->containers, selection->container_count);
	free(selection->matches);
}

static bool has_id(const uint32_t *ids, size_t count, uint32_t id)
{
	while (count--)
		if (ids[count] == id)
			return true;
	return false;
}

bool kt_selection_has_port(const struct kt_selection *selection, uint16_t port)
{
	return !selection->port_count ||
	       (port && has_id(selection->ports, selection->port_count, port));
}

/* Whether the name is what the kernel keeps of a longer one that the pattern begins with. */
static bool is_truncation_of(const char *pattern, const char *name)
{
	char wanted[KEPT_NAME_BYTES], kept[KUTAP_COMM_BYTES];

	if (strcspn(pattern, "*?[") < KEPT_NAME_BYTES)
		return false;
	/* As bytes, because the cut may fall within a character. */
	kt_text_raw(wanted, sizeof(wanted), pattern);
	kt_text_raw(kept, sizeof(kept), name);
	return !kept[KEPT_NAME_BYTES] && !memcmp(wanted, kept, KEPT_NAME_BYTES);
}

/* A name such as "[worker]" should find itself, though it reads as a pattern too. */
static bool name_matches(const char *pattern, const char *name)
{
	return !strcmp(pattern, name) || !fnmatch(pattern, name, 0) ||
	       is_truncation_of(pattern, name);
}

static bool is_at_or_below(const char *path, const char *ancestor)
{
	size_t length;

	path += strspn(path, "/");
	ancestor += strspn(ancestor, "/");
	length = strlen(ancestor);
	while (length && ancestor[length - 1] == '/')
		length--;
	return !length ||
	       (!strncmp(path, ancestor, length) && (!path[length] || path[length] == '/'));
}

/* After the mount point, "memory" may be a v1 hierarchy's folder or a v2 cgroup. */
static bool is_within(const char *path, const char *ancestor)
{
	static const char mount_point[] = "/sys/fs/cgroup";
	static const char *const folders[] = { "/cpu/",	 "/cpu,cpuacct/", "/memory/",
					       "/pids/", "/systemd/",	  "/unified/" };

	if (strncmp(ancestor, mount_point, strlen(mount_point)) != 0)
		return is_at_or_below(path, ancestor);
	ancestor += strlen(mount_point);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (!strncmp(ancestor, folders[i], strlen(folders[i])) &&
		    ancestor[strlen(folders[i])] &&
		    is_at_or_below(path, ancestor + strlen(folders[i])))
			return true;
	return is_at_or_below(path, ancestor);
}

/* Given both lists, it takes those containers of those pods, as kubectl does. */
static bool container_matches(const struct kt_selection *selection,
			      const struct kutap_thread *thread)
{
	const struct kutap_cgroup_names *names =
		kutap_trace_cgroup_names(selection->trace, thread->cgroup_id);
	bool has_pod = !selection->pod_count, has_container = !selection->container_count;

	if (has_pod && has_container)
		return false;
	for (size_t i = 0; i < selection->pod_count; i++)
		has_pod |= kt_pod_matches(selection->pods[i], names->pod_namespace, names->pod);
	for (size_t i = 0; i < selection->container_count; i++)
		has_container |=
			kt_container_matches(selection->containers[i], names->pod_namespace,
					     names->pod, names->container, names->container_id);
	return has_pod && has_container;
}

static bool thread_matches(const struct kt_selection *selection, const struct kutap_thread *thread)
{
	const char *cgroup = kutap_trace_cgroup_path(selection->trace, thread->cgroup_id);

	if (container_matches(selection, thread))
		return true;
	for (size_t i = 0; i < selection->comm_count; i++)
		if (name_matches(selection->comms[i], thread->name) ||
		    name_matches(selection->comms[i], thread->process_name))
			return true;
	for (size_t i = 0; cgroup && i < selection->cgroup_count; i++)
		if (is_within(cgroup, selection->cgroups[i]))
			return true;
	return has_id(selection->tids, selection->tid_count, thread->tid) ||
	       has_id(selection->pids, selection->pid_count, thread->pid);
}

bool kt_selection_has_thread(struct kt_selection *selection, const struct kutap_thread *thread)
{
	size_t version;

	if (!selection->by_thread)
		return true;
	version = kt_thread_version(thread);
	/* Without memory to remember the result, it is only slower. */
	if (!kt_reserve(selection->matches, selection->match_capacity, version + 1))
		return thread_matches(selection, thread);
	if (!selection->matches[version])
		selection->matches[version] = 1 + thread_matches(selection, thread);
	return selection->matches[version] == 2;
}

/* Looks at every version of the threads that have been read so far. */
static const struct kutap_thread *find_known_thread(struct kt_selection *selection, bool *knows_all)
{
	const struct kt_threads *threads = &selection->trace->threads;
	const struct kutap_thread *found = NULL;

	kt_trace_lock(selection->trace);
	for (size_t i = 0; i < threads->versions.capacity; i++) {
		const struct kt_thread *thread = threads->versions.slots[i].item;

		/* The table's order depends on addresses, so take the first that was read. */
		if (thread && thread->first &&
		    (!found || thread->version < kt_thread_version(found)) &&
		    kt_selection_has_thread(selection, &thread->public))
			found = &thread->public;
	}
	*knows_all = threads->has_all;
	kt_trace_unlock(selection->trace);
	if (!found && kt_selection_has_thread(selection, &threads->idle.public))
		return &threads->idle.public;
	return found;
}

static int event_has_thread(const struct kutap_event *event, void *selection)
{
	return kt_selection_has_thread(selection, event->thread) ||
	       (event->other && kt_selection_has_thread(selection, event->other));
}

static int span_has_thread(const struct kutap_span *span, void *selection)
{
	return kt_selection_has_thread(selection, span->thread);
}

/* Returns 1 if it stopped at a selected thread. */
static int read_until_thread(struct kutap_trace *trace, struct kt_selection *selection,
			     int64_t from_ns, int64_t to_ns, struct kutap_error *error)
{
	struct kt_pass pass = {
		.from_ns = from_ns,
		.to_ns = to_ns,
		.on_event = event_has_thread,
		.on_span = span_has_thread,
		.context = selection,
	};
	int result = kt_pass_run(&pass, trace, error);

	kt_pass_close(&pass);
	kt_trace_lock(trace);
	trace->threads.has_all |= !result && !from_ns && to_ns >= trace->info.duration_ns;
	kt_trace_unlock(trace);
	return result;
}

int kutap_trace_find_thread(struct kutap_trace *trace, const struct kutap_selection *given,
			    const struct kutap_thread **thread, struct kutap_error *error)
{
	struct kt_selection selection;
	int result = kt_selection_init(&selection, trace, given, error);
	bool knows_all = false;

	*thread = result ? NULL : find_known_thread(&selection, &knows_all);
	for (bool whole = false; !result && !*thread && !knows_all; whole = true) {
		result = read_until_thread(trace, &selection, whole ? 0 : selection.from_ns,
					   whole ? KT_TIME_LIMIT_NS : selection.to_ns, error);
		*thread = result < 0 ? NULL : find_known_thread(&selection, &knows_all);
	}
	kt_selection_free(&selection);
	return result < 0 ? result : !!*thread;
}

// SPDX-License-Identifier: MIT
/* Sums a cause's time by process, resource and call, under keys that a restart leaves alike. */
#include <ctype.h>

#include "analyze/diff/diff.h"

#define MAX_DETAILS 131072 /* of a trace */
#define MAX_SERIES_DETAILS 4096

uint64_t kt_hash_without_numbers(const char *name, size_t bytes, uint64_t hash)
{
	for (size_t at = 0, end; at < bytes; at = end) {
		bool has_digit = false;

		/* A number may be hexadecimal, as an id or a log segment's name is. */
		for (end = at; end < bytes && isxdigit((unsigned char)name[end]); end++)
			has_digit |= isdigit((unsigned char)name[end]) != 0;
		end = MAX(end, at + 1);
		if (has_digit)
			hash = kt_mix(hash, '0');
		while (!has_digit && at < end)
			hash = kt_mix(hash, (unsigned char)name[at++]);
	}
	return hash;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return kt_hash(text, strlen(text), seed);
}

static uint64_t hash_name(const char *name, uint64_t seed)
{
	return kt_hash_without_numbers(name, strlen(name), seed);
}

/* Of the name, only `bytes` are kept. */
static void add(const struct kt_detail_target *target, struct kt_detail_sum wanted, size_t bytes)
{
	struct kt_table *details = &target->series->details;
	struct kt_detail_sum *sum;

	wanted.cause = target->cause;
	wanted.key =
		kt_mix(wanted.key, wanted.cause << 16 | wanted.kind << 8 | wanted.resource_kind);
	sum = kt_table_find(details, wanted.key, NULL, NULL);
	if (!sum) {
		if (target->side->detail_count == MAX_DETAILS ||
		    details->count == MAX_SERIES_DETAILS) {
			target->series->lacks_details = true;
			return;
		}
		sum = kt_table_add_new(details, wanted.key, sizeof(*sum));
		if (!sum) {
			target->diff->out_of_memory = true;
			return;
		}
		target->side->detail_count++;
		*sum = wanted;
		sum->name = kt_diff_text(target->diff, "%.*s", (int)bytes, wanted.name);
		sum->remark = kt_diff_text(target->diff, "%s", wanted.remark ?: "");
	}
	kt_add(&sum->ns, target->ns);
}

void kt_detail_add_process(const struct kt_detail_target *target, uint32_t kind,
			   const struct kutap_thread *thread)
{
	const struct kutap_cgroup_names *names =
		kutap_trace_cgroup_names(target->side->window.trace, thread->cgroup_id);
	struct kt_detail_sum sum = { .name = *thread->process_name ? thread->process_name
								   : thread->name,
				     .kind = kind };
	/* Each CPU has its own, as in "ksoftirqd/3", and workers come and go. */
	size_t bytes =
		thread->flags & KUTAP_THREAD_KERNEL ? strcspn(sum.name, "/") : strlen(sum.name);

	sum.key = kt_hash_without_numbers(sum.name, bytes, 0);
	/* A container outside a pod may get a new name each time, and so may a scope. */
	if (*names->pod)
		sum.key = hash_name(names->stable_name, sum.key);
	sum.remark = kt_is_workload(names) ? names->stable_name : names->unit;
	add(target, sum, bytes);
}

void kt_detail_add_sibling(const struct kt_detail_target *target, const struct kutap_thread *thread)
{
	add(target,
	    (struct kt_detail_sum){ .name = thread->process_name,
				    .kind = KUTAP_DIFF_DETAIL_PROCESS,
				    .is_sibling = true },
	    strlen(thread->process_name));
}

/* Only the service's end of a connection, since the other's port is by chance. */
static void add_socket(const struct kt_detail_target *target, struct kt_detail_sum sum)
{
	const char *callee = strstr(sum.name, " -> ");
	size_t bytes;

	if (strstr(sum.name, " -- "))
		return;
	sum.name = callee ? callee + strlen(" -> ") : sum.name;
	bytes = (strstr(sum.name, " <- ") ?: sum.name + strlen(sum.name)) - sum.name;
	/* A pod gets a new address, so the port alone identifies it. */
	if (strncmp(sum.name, "unix:", strlen("unix:")) != 0 && memrchr(sum.name, ':', bytes)) {
		const char *port = memrchr(sum.name, ':', bytes);

		sum.key = kt_hash(port, sum.name + bytes - port, 0);
	} else {
		sum.key = hash_name(basename(sum.name), 0);
	}
	add(target, sum, bytes);
}

static void add_cgroup(const struct kt_detail_target *target, struct kt_detail_sum sum,
		       uint64_t cgroup_id)
{
	const struct kutap_trace *trace = target->side->window.trace;
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(trace, cgroup_id);
	const char *path = kutap_trace_cgroup_path(trace, cgroup_id);

	sum.key = hash_name(*names->pod ? names->stable_name : sum.name, hash_text(sum.remark, 0));
	if (kt_is_workload(names) && path && !strcmp(path, sum.name))
		sum.name = names->stable_name;
	add(target, sum, strlen(sum.name));
}

void kt_detail_add_resource(const struct kt_detail_target *target,
			    const struct kutap_resource *resource, uint64_t cgroup_id)
{
	struct kt_detail_sum sum = { .name = resource->name,
				     .kind = KUTAP_DIFF_DETAIL_RESOURCE,
				     .resource_kind = resource->kind };

	switch (resource->kind) {
	case KUTAP_RESOURCE_SOCKET:
		add_socket(target, sum);
		return;
	case KUTAP_RESOURCE_CGROUP:
		sum.remark = resource->limit;
		add_cgroup(target, sum, cgroup_id);
		return;
	case KUTAP_RESOURCE_DEVICE:
		sum.key = hash_text(sum.name, 0);
		break;
	case KUTAP_RESOURCE_FILE:
		/* Its folder may be a release's, or a temporary one. */
		sum.key = hash_name(basename(sum.name), 0);
		sum.remark = resource->device;
		break;
	default:
		/* An address or an inode means nothing in another trace. */
		if (isdigit((unsigned char)*sum.name) || strchr(sum.name, ' '))
			return;
		sum.key = hash_name(sum.name, 0);
	}
	add(target, sum, strlen(sum.name));
}

void kt_detail_add_call(const struct kt_detail_target *target, const char *name)
{
	add(target,
	    (struct kt_detail_sum){ hash_text(name, 0), name, .kind = KUTAP_DIFF_DETAIL_CALL },
	    strlen(name));
}

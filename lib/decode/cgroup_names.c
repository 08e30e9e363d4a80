// SPDX-License-Identifier: MIT
/* Joins each cgroup's path with the names that the recorder found for its container and pod. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>

#include "base/error.h"
#include "decode/trace.h"
#include "format/cgroup_path.h"

#define SHORT_UID_DIGITS 8
/* A stored name may be of any length. Shown, it is cut to this. */
#define MAX_SHOWN_BYTES (KT_CONTAINER_NAME_BYTES - 1)

static const struct kutap_cgroup_names no_names = { "", "", "", "", "", "", "", "", "", "", "" };

struct builder {
	struct kt_names *names;
	struct kutap_error *error;
	int err;
};

static const char *intern(struct builder *builder, const char *text, size_t length)
{
	const char *interned = "";

	if (!builder->err)
		builder->err = kt_strings_add_raw(&builder->names->strings, text, length, &interned,
						  builder->error);
	return builder->err ? "" : interned;
}

/* Not within a character. */
static const char *intern_start(struct builder *builder, const char *text)
{
	size_t length = strnlen(text, MAX_SHOWN_BYTES);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return intern(builder, text, length);
}

static const char *stored(struct builder *builder, enum kt_name_kind kind, const char *id,
			  enum kt_container_field field)
{
	const char *text =
		*id ? kt_names_get(builder->names, kind, field, kt_container_key(id)) : NULL;

	return text && *text ? intern_start(builder, text) : NULL;
}

static const char *join(struct builder *builder, const char *namespace, const char *pod,
			const char *container)
{
	char text[3 * KT_CONTAINER_NAME_BYTES];

	snprintf(text, sizeof(text), "%s%s%s%s%s", namespace, *namespace ? "/" : "", pod,
		 *pod && *container ? "/" : "", container);
	return intern(builder, text, sizeof(text));
}

static const char *with_kind(struct builder *builder, const struct kutap_cgroup_names *names)
{
	char text[4 * KT_CONTAINER_NAME_BYTES];

	snprintf(text, sizeof(text), "%s %s", names->kind, names->name);
	return intern(builder, text, sizeof(text));
}

static void name_container(struct builder *builder, const struct kt_cgroup_path *parsed,
			   struct kutap_cgroup_names *names)
{
	const char *name = stored(builder, KT_NAME_CONTAINER, parsed->id, KT_FIELD_CONTAINER);
	const char *id = parsed->id_is_guess ? strchr(parsed->id, '/') + 1 : parsed->id;

	if (!*id || (parsed->id_is_guess && !name))
		return;
	names->container_id = intern_start(builder, id);
	names->container = name ?: intern(builder, id, KT_SHORT_ID_DIGITS);
}

static void name_pod(struct builder *builder, const struct kt_cgroup_path *parsed,
		     struct kutap_cgroup_names *names)
{
	enum kt_name_kind kind = KT_NAME_POD;
	const char *id = parsed->pod_uid;

	if (!stored(builder, kind, id, KT_FIELD_POD)) {
		kind = KT_NAME_CONTAINER;
		id = parsed->id;
	}
	names->pod_uid = intern(builder, parsed->pod_uid, sizeof(parsed->pod_uid));
	names->pod = stored(builder, kind, id, KT_FIELD_POD)
			     ?: intern(builder, parsed->pod_uid, SHORT_UID_DIGITS);
	names->pod_namespace = stored(builder, kind, id, KT_FIELD_NAMESPACE) ?: "";
	names->workload = intern(builder, names->pod, kt_pod_workload_length(names->pod));
}

static struct kutap_cgroup_names describe(struct builder *builder, const char *path)
{
	struct kutap_cgroup_names names = no_names;
	struct kt_cgroup_path parsed;

	kt_cgroup_path_parse(path, &parsed);
	name_container(builder, &parsed, &names);
	name_pod(builder, &parsed, &names);
	if (*names.container || *names.pod) {
		names.kind = *names.container ? "container" : "pod";
		names.name = join(builder, names.pod_namespace, names.pod, names.container);
		names.stable_name =
			join(builder, names.pod_namespace, names.workload, names.container);
		names.label = with_kind(builder, &names);
		return names;
	}
	names.kind = parsed.unit_end ? "unit" : "cgroup";
	names.unit = intern(builder, path + parsed.unit_start, parsed.unit_end - parsed.unit_start);
	/* With what lies below the unit, which may have limits of its own. */
	names.name = names.stable_name = path + parsed.unit_start;
	names.label = parsed.unit_start > 1 ? names.name : path;
	return names;
}

static uint64_t path_hash(const char *path)
{
	return kt_hash(path, strlen(path), 0);
}

int kt_cgroup_names_update(struct kutap_trace *trace, struct kutap_error *error)
{
	struct builder builder = { &trace->names, error };
	const struct kt_table *all = &trace->names.table;

	if (!trace->names.cgroups_changed)
		return 0;
	for (size_t i = 0; i < all->capacity && !builder.err; i++) {
		const struct kt_name *name = all->slots[i].item;
		struct kutap_cgroup_names *names;

		if (!name || name->kind != KT_NAME_CGROUP || name->scope)
			continue;
		names = kt_table_find(&trace->cgroup_names, kt_mix(0, name->id), NULL, NULL)
				?: kt_table_add_new(&trace->cgroup_names, kt_mix(0, name->id),
						    sizeof(*names));
		if (!names)
			return kt_no_memory(error);
		*names = describe(&builder, name->text);
		if (!kt_table_find(&trace->cgroup_paths, path_hash(name->text), NULL, NULL) &&
		    !kt_table_add(&trace->cgroup_paths, path_hash(name->text), names))
			return kt_no_memory(error);
	}
	trace->names.cgroups_changed = builder.err;
	return builder.err;
}

const struct kutap_cgroup_names *kutap_trace_cgroup_names(const struct kutap_trace *trace,
							  uint64_t cgroup_id)
{
	const struct kutap_cgroup_names *names =
		kt_table_find(&trace->cgroup_names, kt_mix(0, cgroup_id), NULL, NULL);

	return names ?: &no_names;
}

const char *kt_cgroup_label(const struct kutap_trace *trace, const char *path)
{
	const struct kutap_cgroup_names *names =
		kt_table_find(&trace->cgroup_paths, path_hash(path), NULL, NULL);

	return names ? names->label : path;
}

// SPDX-License-Identifier: MIT
#include "record/containers/runtime_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_reader.h"
#include "base/util.h"

/* What CRI-O and Docker call a pod's sandbox. containerd gives it no name. */
#define SANDBOX_NAME "POD"
#define RUNTIME_NAME_PARTS 6

static void set_field(struct kt_container_names *names, enum kt_container_field field,
		      const char *text, size_t bytes)
{
	bytes = strnlen(text, MIN(bytes, KT_CONTAINER_NAME_BYTES - 1));
	memcpy(names->fields[field], text, bytes);
	names->fields[field][bytes] = '\0';
}

/* For Kubernetes, Docker and CRI-O name a container k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT. */
static void take_runtime_name(struct kt_container_names *names, const char *name)
{
	size_t parts = 1;

	name += *name == '/';
	for (const char *at = name; *at; at++)
		parts += *at == '_';
	if (parts != RUNTIME_NAME_PARTS || strncmp(name, "k8s_", strlen("k8s_")) != 0) {
		set_field(names, KT_FIELD_CONTAINER, name, SIZE_MAX);
		return;
	}
	for (enum kt_container_field field = 0; field < KT_CONTAINER_FIELDS; field++) {
		name = strchr(name, '_') + 1;
		set_field(names, field, name, strcspn(name, "_"));
	}
}

static int take_config_string(const char *path, const char *text, size_t bytes, void *context)
{
	static const char prefix[] = "/annotations/";
	static const struct {
		const char *key;
		enum kt_container_field field;
	} annotations[] = {
		/* containerd's */
		{ "io.kubernetes.cri.container-name", KT_FIELD_CONTAINER },
		{ "io.kubernetes.cri.sandbox-name", KT_FIELD_POD },
		{ "io.kubernetes.cri.sandbox-namespace", KT_FIELD_NAMESPACE },
		{ "nerdctl~1name", KT_FIELD_CONTAINER },
		/* CRI-O's */
		{ "io.kubernetes.container.name", KT_FIELD_CONTAINER },
		{ "io.kubernetes.pod.name", KT_FIELD_POD },
		{ "io.kubernetes.pod.namespace", KT_FIELD_NAMESPACE },
	};
	struct kt_container_names *names = context;

	if (!strcmp(path, "/Name"))
		take_runtime_name(names, text);
	if (strncmp(path, prefix, strlen(prefix)) != 0)
		return 0;
	path += strlen(prefix);
	if (!strcmp(path, "io.kubernetes.cri.container-type") && !strcmp(text, "sandbox"))
		set_field(names, KT_FIELD_CONTAINER, SANDBOX_NAME, SIZE_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(annotations); i++)
		if (!strcmp(path, annotations[i].key))
			set_field(names, annotations[i].field, text, bytes);
	return 0;
}

bool kt_parse_container_config(const struct kt_input *input, struct kt_container_names *names)
{
	*names = (struct kt_container_names){ 0 };
	return !kt_json_each_string(input, take_config_string, names) &&
	       *names->fields[KT_FIELD_CONTAINER];
}

struct list_reader {
	kt_wanted_fn *wanted;
	void *context;
	unsigned long index; /* of the element whose id came last */
	struct kt_container_names *names; /* for that element, or NULL */
};

static int take_list_string(const char *path, const char *text, size_t bytes, void *context)
{
	struct list_reader *reader = context;
	char *member;
	unsigned long index = strtoul(path + !!*path, &member, 10);

	if (!strcmp(member, "/id")) {
		reader->index = index;
		reader->names = reader->wanted(text, reader->context);
	} else if (reader->names && index == reader->index && !strcmp(member, "/names/0")) {
		take_runtime_name(reader->names, text);
	}
	return 0;
}

bool kt_parse_container_list(const struct kt_input *input, kt_wanted_fn *wanted, void *context)
{
	return !kt_json_each_string(input, take_list_string,
				    &(struct list_reader){ wanted, context });
}

bool kt_parse_container_log(const char *file, const char *id, struct kt_container_names *names)
{
	const char *dash = strrchr(file, '-'), *namespace, *container;
	size_t digits = dash ? strcspn(dash + 1, ".") : 0;

	/* The kubelet cuts a long name short, and the id with it. */
	if (digits < KT_SHORT_ID_DIGITS || strncmp(dash + 1, id, digits) != 0 ||
	    strcmp(dash + 1 + digits, ".log") != 0)
		return false;
	namespace = memchr(file, '_', dash - file);
	container = namespace ? memchr(namespace + 1, '_', dash - (namespace + 1)) : NULL;
	if (!container || container + 1 == dash)
		return false;
	set_field(names, KT_FIELD_POD, file, namespace - file);
	set_field(names, KT_FIELD_NAMESPACE, namespace + 1, container - (namespace + 1));
	set_field(names, KT_FIELD_CONTAINER, container + 1, dash - (container + 1));
	return true;
}

bool kt_parse_pod_log(const char *folder, const char *uid, struct kt_container_names *names)
{
	const char *first = strchr(folder, '_'), *last = strrchr(folder, '_');

	if (!first || last <= first + 1 || strcmp(last + 1, uid) != 0)
		return false;
	set_field(names, KT_FIELD_NAMESPACE, folder, first - folder);
	set_field(names, KT_FIELD_POD, first + 1, last - (first + 1));
	return true;
}

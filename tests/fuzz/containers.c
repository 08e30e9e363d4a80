// SPDX-License-Identifier: MIT
/* What containers and processes control: runtimes' files, the names of cgroups and logs, titles. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "record/containers/runtime_files.h"
#include "record/containers/title.h"
#include "target.h"

#define ID "3f9a1c0b77de5a4e9d2c6b8f01234567fedcba98765432100123456789abcdef"
#define UID "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"

static void require_ended(const struct kt_container_names *names)
{
	for (size_t i = 0; i < KT_CONTAINER_FIELDS; i++)
		REQUIRE(memchr(names->fields[i], '\0', sizeof(names->fields[i])));
}

static void make_file_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"{\"annotations\":{\"io.kubernetes.cri.container-type\":\"sandbox\","
		"\"io.kubernetes.cri.sandbox-name\":\"db-0\",\"nerdctl/name\":\"a\\u0000b\"}}",
		"{\"annotations\":{\"io.kubernetes.container.name\":\"db\"},\"a\":[1,null,{}]}",
		"{\"Name\":\"/k8s_db_db-0_shop_" UID "_0\"}",
		"[{\"id\":\"1\"},{\"id\":\"" ID "\",\"names\":[\"web\",\"other\"]}]",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static struct kt_container_names *names_for(const char *id, void *names)
{
	return *id == *ID ? names : NULL;
}

static bool run_file(const uint8_t *data, size_t bytes, bool thorough)
{
	struct kt_input input = { .fd = -1, .memory = data ?: (const uint8_t *)"", .bytes = bytes };
	struct kt_container_names config, listed = { 0 };
	bool is_config = kt_parse_container_config(&input, &config);
	bool is_list = kt_parse_container_list(&input, names_for, &listed);

	require_ended(&config);
	require_ended(&listed);
	return is_config || (is_list && *listed.fields[KT_FIELD_CONTAINER]);
}

static void make_name_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"/kubepods/burstable/pod" UID "/" ID,
		"/a.slice/kubepods-pod" UID ".slice:cri-containerd:" ID,
		"/libpod_parent/" ID "/libpod-" ID ".scope/container",
		"/system.slice/cron.service/below",
		"/default/web",
		("db-0_shop_db-" ID ".log"),
		"shop_db-0_" UID,
		"sh?p/cart/[a-r]*",
		"a-very-long-deployment-name-that-the-server-must-cut-7d9f8x2x4z",
		"postgres: 15/main: app shop 10.0.0.7(5123) idle",
		"redis-rdb-bgsave *:6379",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static bool is_cgroup_path(const char *text)
{
	struct kt_cgroup_path parsed;

	kt_cgroup_path_parse(text, &parsed);
	REQUIRE(parsed.unit_start <= parsed.unit_end && parsed.unit_end <= strlen(text));
	REQUIRE(strstr(text, parsed.id) &&
		strnlen(parsed.pod_uid, KT_POD_UID_BYTES) <= strlen(UID));
	/* An id becomes part of a file's path. */
	if (parsed.id_is_guess)
		REQUIRE(strchr(parsed.id, '/') &&
			strchr(parsed.id, '/') == strrchr(parsed.id, '/'));
	else
		REQUIRE(!parsed.id[strspn(parsed.id, "0123456789abcdef")]);
	return *parsed.id || *parsed.pod_uid || parsed.unit_end;
}

static bool run_name(const uint8_t *data, size_t bytes, bool thorough)
{
	char *text = strndup(bytes ? (const char *)data : "", bytes), title[KT_TITLE_BYTES];
	struct kt_container_names names = { 0 };
	int takers;

	REQUIRE(text);
	takers = is_cgroup_path(text) + kt_parse_container_log(text, ID, &names) +
		 kt_parse_pod_log(text, UID, &names) +
		 kt_container_matches(text, "shop", "cart-x2x4z", "redis", ID) +
		 kt_pod_matches("*/c*", text, text) + (kt_pod_workload_length(text) < strlen(text));
	require_ended(&names);
	REQUIRE(kt_pod_workload_length(text) || !*text);
	kt_process_title(text, "app", title);
	REQUIRE(!strncmp(text, title, strlen(title)) && !strstr(title, " -") &&
		!strchr(title, '='));
	free(text);
	return takers || *title;
}

const struct target runtime_file_target = { "runtime_file", make_file_seeds, run_file, 3000 };
const struct target container_name_target = { "container_name", make_name_seeds, run_name, 10000 };

// SPDX-License-Identifier: MIT
/* Names of containers and pods, from a node's files that are laid out in a temporary folder. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <kutap/containers.h>

#include "decode/trace.h"
#include "format/cgroup_path.h"
#include "reading.h"
#include "record/containers/containers.h"
#include "record/containers/title.h"

#define ID "3f9a1c0b77de5a4e9d2c6b8f01234567fedcba98765432100123456789abcdef"
#define SHORT_ID "3f9a1c0b77de"
#define UID "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"
#define STATIC_UID "0123456789abcdef0123456789abcdef"
#define POD_SLICE "kubepods-burstable-pod6f1c2d3e_4a5b_4c6d_8e7f_0123456789ab.slice"
#define SYSTEMD_POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define CGROUPFS_POD "/kubepods/burstable/pod" UID
#define CART "cart-7d9f8b6c54-x2x4z"
#define REDIS "container shop/" CART "/redis"

#define BUNDLE "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json"
#define BUNDLE_TEXT                                                                          \
	"{\"process\":{\"env\":[\"PASSWORD=hunter2\"]},\"annotations\":{"                    \
	"\"io.kubernetes.cri.container-name\":\"redis\",\"io.kubernetes.cri.sandbox-name\":" \
	"\"" CART "\",\"io.kubernetes.cri.sandbox-namespace\":\"shop\"}}"
#define CRI_O_BUNDLE "/run/containers/storage/overlay-containers/" ID "/userdata/config.json"
#define CRI_O_TEXT                                                                                 \
	"{\"annotations\":{\"io.kubernetes.container.name\":\"redis\",\"io.kubernetes.pod.name\":" \
	"\"" CART "\",\"io.kubernetes.pod.namespace\":\"shop\"}}"
#define DOCKER_CONFIG "/var/lib/docker/containers/" ID "/config.v2.json"
#define STORAGE "/containers/storage/overlay-containers/"
#define LIST(name) \
	"[{\"id\":\"1\",\"names\":[\"other\"]},{\"id\":\"" ID "\",\"names\":[\"" name "\"]}]"

static char root[64];
static struct kt_containers *containers;
static struct kt_name_provider *provider;

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static int open_node(void **state)
{
	static const struct kt_options options;

	snprintf(root, sizeof(root), "/tmp/kutap-node-XXXXXX");
	return !mkdtemp(root) ||
	       kt_containers_open(root, &options, NULL, &containers, &provider, NULL);
}

static int close_node(void **state)
{
	provider->close(provider);
	return nftw(root, remove_file, 16, FTW_DEPTH | FTW_PHYS);
}

/* Makes the folders above it. */
static const char *place(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	return path;
}

static void put_file(const char *name, const char *text)
{
	FILE *file = fopen(place(name), "w");

	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

static int put_name(void *trace, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text, struct kutap_error *error)
{
	assert_null(strstr(text, "hunter2"));
	return kt_names_set(&((struct kutap_trace *)trace)->names, kind, scope, id, text,
			    strlen(text), error);
}

/* What a reader of a snapshot would call that cgroup. */
static const char *label_of(const char *cgroup)
{
	static char label[2048];
	struct kt_name_sink sink = { put_name };
	struct kutap_trace *trace;

	assert_int_equal(kt_trace_create(&trace, NULL), 0);
	sink.context = trace;
	assert_int_equal(put_name(trace, KT_NAME_CGROUP, 0, 1, cgroup, NULL), 0);
	assert_int_equal(provider->put_names(provider, KT_NAMES_ALL, &sink, NULL), 0);
	assert_int_equal(kt_cgroup_names_update(trace, NULL), 0);
	snprintf(label, sizeof(label), "%s", kutap_trace_cgroup_names(trace, 1)->label);
	kutap_trace_close(trace);
	return label;
}

/* A snapshot waits only briefly, and this machine may be busy. */
static void await_label(const char *cgroup, const char *label)
{
	for (int i = 0; i < 1000 && strcmp(label_of(cgroup), label) != 0; i++)
		usleep(10000);
	assert_string_equal(label_of(cgroup), label);
}

static void each_runtime_and_driver(void **state)
{
	static const struct {
		const char *cgroup, *file, *text, *label;
	} cases[] = {
		{ SYSTEMD_POD "/cri-containerd-" ID ".scope", BUNDLE, BUNDLE_TEXT, REDIS },
		{ "/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, BUNDLE,
		  BUNDLE_TEXT, REDIS },
		{ CGROUPFS_POD "/" ID, BUNDLE, BUNDLE_TEXT, REDIS },
		{ SYSTEMD_POD "/crio-" ID ".scope/container", CRI_O_BUNDLE, CRI_O_TEXT, REDIS },
		{ CGROUPFS_POD "/crio-" ID, "/var/lib" STORAGE "volatile-containers.json",
		  LIST("k8s_redis_" CART "_shop_" UID "_0"), REDIS },
		{ "/kubepods/pod" UID "/" ID, "/var/log/containers/" CART "_shop_redis-" ID ".log",
		  "", REDIS },
		{ CGROUPFS_POD "/" ID, "/var/log/containers/" CART "_shop_redis-" SHORT_ID ".log",
		  "", REDIS },
		{ SYSTEMD_POD, "/var/log/pods/shop_" CART "_" UID "/redis/0.log", "",
		  "pod shop/" CART },
		{ "/kubepods/besteffort/pod" STATIC_UID,
		  "/var/log/pods/kube-system_etcd-node1_" STATIC_UID "/etcd/0.log", "",
		  "pod kube-system/etcd-node1" },
		{ SYSTEMD_POD "/crio-conmon-" ID ".scope", CRI_O_BUNDLE, CRI_O_TEXT,
		  "pod 6f1c2d3e" },
		{ "/docker/" STATIC_UID STATIC_UID CGROUPFS_POD "/" ID, BUNDLE, BUNDLE_TEXT,
		  REDIS },
		{ "/system.slice/docker-" ID ".scope", DOCKER_CONFIG,
		  "{\"Config\":{\"Env\":[\"hunter2\"]},\"Name\":\"/web\",\"Mounts\":[{\"Name\":\"x\"}]}",
		  "container web" },
		{ "/machine.slice/libpod-" ID ".scope", "/var/lib" STORAGE "containers.json",
		  LIST("web"), "container web" },
		{ "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope",
		  "/home/app/.local/share" STORAGE "containers.json", LIST("web"),
		  "container web" },
		{ "/machine.slice/libpod-" ID ".scope",
		  "/home/app/.local/share" STORAGE "containers.json", LIST("forged"),
		  "container " SHORT_ID },
		{ "/default/web", "/run/containerd/io.containerd.runtime.v2.task/default/web/log",
		  "", "container web" },
		{ "/default/web", BUNDLE, BUNDLE_TEXT, "/default/web" },
		{ "/system.slice/system-postgresql.slice/postgresql@15-main.service", BUNDLE, "",
		  "postgresql@15-main.service" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(open_node(state), 0);
		put_file("/etc/passwd",
			 "root:x:0:0::/root:/bin/sh\napp:x:1000:1::/home/app:/bin/sh\n");
		put_file(cases[i].file, cases[i].text);
		kt_containers_add_cgroup(containers, 1, cases[i].cgroup);
		await_label(cases[i].cgroup, cases[i].label);
		assert_int_equal(close_node(state), 0);
	}
}

static void a_container_that_has_gone_is_still_named(void **state)
{
	put_file(BUNDLE, BUNDLE_TEXT);
	kt_containers_add_cgroup(containers, 1, CGROUPFS_POD "/" ID);
	await_label(CGROUPFS_POD "/" ID, REDIS);
	kt_containers_remove_cgroup(containers, 1);
	assert_int_equal(unlink(place(BUNDLE)), 0);
	assert_string_equal(label_of(CGROUPFS_POD "/" ID), REDIS);
	assert_string_equal(label_of(CGROUPFS_POD), "pod shop/" CART);

	/* But not for ever. */
	for (uint64_t id = 2; id < 4200; id++) {
		char path[128];

		snprintf(path, sizeof(path), "/docker/%064llx", (unsigned long long)id);
		kt_containers_add_cgroup(containers, id, path);
		kt_containers_remove_cgroup(containers, id);
	}
	assert_string_equal(label_of(CGROUPFS_POD "/" ID), "container 6f1c2d3e/" SHORT_ID);
}

static void a_name_that_comes_late_is_found(void **state)
{
	kt_containers_add_cgroup(containers, 1, SYSTEMD_POD);
	assert_string_equal(label_of(SYSTEMD_POD), "pod 6f1c2d3e");
	put_file("/var/log/pods/shop_" CART "_" UID "/redis/0.log", "");
	await_label(SYSTEMD_POD, "pod shop/" CART);
}

/* The pod's name is looked for last, so once that is found, each bad file has been tried. */
static void bad_files_give_the_short_id(void **state)
{
	static const char list[] = "/var/lib" STORAGE "containers.json";

	put_file(BUNDLE, BUNDLE_TEXT);
	assert_int_equal(truncate(place(BUNDLE), strlen(BUNDLE_TEXT) - 1), 0);
	assert_int_equal(mkfifo(place(CRI_O_BUNDLE), 0600), 0);
	assert_int_equal(symlink("/dev/zero", place(DOCKER_CONFIG)), 0);
	put_file(list, LIST("web"));
	assert_int_equal(truncate(place(list), INT64_C(1) << 34), 0);
	put_file("/run" STORAGE "containers.json", "[{\"id\":\"" ID "\",\"names\":[\"web\"]},");
	put_file("/var/log/containers/no-underscores-" ID ".log", "");
	put_file("/var/log/pods/shop_db-0_" UID "/db/0.log", "");
	kt_containers_add_cgroup(containers, 1, CGROUPFS_POD "/" ID);
	await_label(CGROUPFS_POD "/" ID, "container shop/db-0/" SHORT_ID);
}

static void a_long_name_is_cut(void **state)
{
	char text[4096], label[512];

	snprintf(text, sizeof(text), "{\"Name\":\"/\\u001b%03000d\"}", 0);
	snprintf(label, sizeof(label), "container \\x1b%0251d", 0);
	put_file(DOCKER_CONFIG, text);
	kt_containers_add_cgroup(containers, 1, "/docker/" ID);
	await_label("/docker/" ID, label);
}

static void generated_suffixes(void **state)
{
	static const char *const cases[][2] = {
		{ CART, "cart" },
		{ "fluent-bit-q7k2p", "fluent-bit" },
		{ "backup-28934520-6xw9v", "backup" },
		{ "db-0", "db-0" },
		{ "etcd-node1", "etcd-node1" },
		{ "shop-redis", "shop-redis" },
		{ "x2x4z", "x2x4z" },
		{ "a-very-long-deployment-name-that-the-server-must-cut-7d9f8x2x4z",
		  "a-very-long-deployment-name-that-the-server-must-cut" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(kt_pod_workload_length(cases[i][0]), strlen(cases[i][1]));
}

static void titles(void **state)
{
	static const char *const cases[][3] = {
		{ "postgres: walwriter ", "postgres", "postgres: walwriter" },
		{ "postgres: 15/main: app shop 10.0.0.7(5123) idle", "postgres",
		  "postgres: 15/main: app shop" },
		{ "nginx: master process /usr/sbin/nginx -g env A=b", "nginx",
		  "nginx: master process" },
		{ "php-fpm: pool www", "php-fpm8.2", "php-fpm: pool www" },
		{ "redis-rdb-bgsave *:6379", "redis-server", "redis-rdb-bgsave" },
		{ "redis-server *:6379", "redis-server", "" },
		{ "sshd: /usr/sbin/sshd -D [listener]", "sshd", "" },
		{ "/usr/bin/python3", "shop.py", "" },
		{ "python3", "shop.py", "" },
		{ "mysql hunter", "mysql", "" },
		{ "app: -phunter", "app", "" },
		{ "app: worker user:hunter", "app", "app: worker" },
		{ "app: password: hunter", "app", "" },
		{ "app: worker token hunter", "app", "app: worker" },
		{ "", "app", "" },
	};
	char title[KT_TITLE_BYTES];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		kt_process_title(cases[i][0], cases[i][1], title);
		assert_string_equal(title, cases[i][2]);
	}
}

#define node_test(test) cmocka_unit_test_setup_teardown(test, open_node, close_node)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_runtime_and_driver),
		node_test(a_container_that_has_gone_is_still_named),
		node_test(a_name_that_comes_late_is_found),
		node_test(bad_files_give_the_short_id),
		node_test(a_long_name_is_cut),
		cmocka_unit_test(generated_suffixes),
		cmocka_unit_test(titles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

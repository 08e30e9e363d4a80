// SPDX-License-Identifier: MIT
/* Files of /proc, which hold names that any user chooses, and the list of kept snapshots. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "record/cgroup_layout.h"
#include "record/procfs.h"
#include "record/retention/manifest.h"
#include "record/symbols/layout.h"
#include "target.h"

static void make_proc_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"7 (a) (b\n) S 1 7 7 0 -1 4194560 9 0 0 0 1 2 0 0 20 0 1 0 4242 1 2 3 4 5 6 7 8 9 0 1 "
		"2 3 4 5 17 3 0 0",
		"1000-2000 r-xp 00001000 08:01 12   /usr/bin/a b (deleted)\n"
		"2000-3000 rw-p 00000000 00:00 0 \n3000-4000 rwxp 00000000 00:00 0 \n"
		"7fff0000f000-7fff00010000 r-xp 00000000 00:00 0   [vdso]\n",
		"3:cpu,cpuacct:/a:b\n0::/../../shop.slice/db\n",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static bool is_maps(char *text)
{
	struct kt_layouts layouts = { 0 };
	struct kt_layout *layout = kt_layout_parse(&layouts, text, 0);
	struct kt_object_source source;
	size_t count;

	REQUIRE(layout);
	for (count = 0; count < layout->count; count++) {
		const struct kt_mapping *mapping = &layout->mappings[count];

		REQUIRE(kt_layout_find(layout, mapping->start) == mapping &&
			kt_layout_find(layout, mapping->end - 1) == mapping);
		kt_mapping_source(mapping, &source);
	}
	kt_layout_put(&layouts, layout);
	REQUIRE(!layouts.mapping_count && !layouts.files.count);
	kt_table_free(&layouts.files, NULL);
	return count;
}

static bool run_proc(const uint8_t *data, size_t bytes, bool thorough)
{
	char *text = strndup(bytes ? (const char *)data : "", bytes), path[PATH_MAX];
	bool is_stat, is_cgroup;
	struct kt_proc_stat stat;
	int takers;

	REQUIRE(text);
	is_stat = kt_proc_parse_stat(text, &stat);
	REQUIRE(!is_stat || memchr(stat.name, '\0', sizeof(stat.name)));
	is_cgroup = kt_hierarchy_path_in(&(struct kt_hierarchy){ 0 }, text, path) &&
		    kt_cgroup_path_resolve("/pods/a/b", path);
	REQUIRE(!is_cgroup || (*path == '/' && !strchr(path, '\n')));
	takers = is_stat + is_cgroup + is_maps(text);
	free(text);
	return takers;
}

static void make_manifest_seeds(struct seeds *seeds)
{
	static const char *const text = "kutap snapshots, up to number 12\n"
					"3 -1 70000 41 1700000000000000000\n"
					"12 0 90000 42 1700000001000000000 500 43 17 .html\n";

	add_texts(seeds, &text, 1);
}

/* What was understood is understood alike once it has been saved. */
static bool run_manifest(const uint8_t *data, size_t bytes, bool thorough)
{
	struct kt_manifest first = { 0 }, again = { 0 };
	char path[] = "/tmp/kutap-fuzz-XXXXXX";
	int fd = mkstemp(path), err;

	REQUIRE(fd >= 0 && !kt_write_all(fd, data, bytes));
	err = kt_manifest_open(&first, AT_FDCWD, path, geteuid(), false);
	if (!err) {
		REQUIRE(!kt_manifest_save(&first) && !fclose(first.file));
		first.file = NULL;
		REQUIRE(!kt_manifest_open(&again, AT_FDCWD, path, geteuid(), false));
	}
	unlink(path);
	close(fd);
	REQUIRE(again.count == first.count && again.last_number == first.last_number);
	for (size_t i = 0; i < first.count; i++) {
		REQUIRE(again.list[i].number == first.list[i].number);
		REQUIRE(!strcmp(again.list[i].suffix, first.list[i].suffix));
		REQUIRE(!strchr(first.list[i].suffix, '/'));
	}
	kt_manifest_close(&first);
	kt_manifest_close(&again);
	return !err;
}

const struct target proc_target = { "proc", make_proc_seeds, run_proc, 5000 };
const struct target manifest_target = { "manifest", make_manifest_seeds, run_manifest, 300 };

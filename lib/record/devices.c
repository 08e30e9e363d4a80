// SPDX-License-Identifier: MIT
/* The names of block devices. /proc/diskstats also has those that /sys/dev hides, such as paths. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "base/util.h"
#include "record/source.h"

#define MAX_DEVICES 65536
/* A stream reads the list this often, for a device that comes and goes, or in case it is killed. */
#define READ_PERIOD_NS (5 * NS_PER_S)

struct device {
	uint32_t id;
	bool is_new;
	char name[40];
};

struct devices {
	struct kt_name_provider provider;
	struct kt_table all;
	int64_t read_ns;
};

static void add(struct devices *devices, uint32_t id, const char *name)
{
	struct device *device = kt_table_find(&devices->all, kt_mix(0, id), NULL, NULL);

	if (!device && devices->all.count < MAX_DEVICES) {
		device = kt_table_add_new(&devices->all, kt_mix(0, id), sizeof(*device));
		devices->provider.out_of_memory |= !device;
	}
	if (device && strcmp(device->name, name) != 0) {
		*device = (struct device){ id, true };
		snprintf(device->name, sizeof(device->name), "%s", name);
	}
}

static void read_list(struct devices *devices)
{
	FILE *list = fopen("/proc/diskstats", "re");
	char line[512];

	devices->read_ns = kt_monotonic_ns();
	if (!list) {
		devices->provider.out_of_memory |= errno == ENOMEM;
		return;
	}
	while (fgets(line, sizeof(line), list)) {
		char *name;
		uint32_t major = strtoul(line, &name, 10), minor = strtoul(name, &name, 10);

		name += strspn(name, " ");
		name[strcspn(name, " \n")] = '\0';
		if (major && *name)
			add(devices, major << 20 | minor, name);
	}
	fclose(list);
}

static void update(struct kt_name_provider *provider)
{
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set which,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct devices *devices = (struct devices *)provider;
	int err = 0;

	if (which != KT_NAMES_NEW || kt_monotonic_ns() - devices->read_ns >= READ_PERIOD_NS)
		read_list(devices);
	for (size_t i = 0; i < devices->all.capacity && !err; i++) {
		struct device *device = devices->all.slots[i].item;

		if (!device || (!device->is_new && which != KT_NAMES_ALL))
			continue;
		err = kt_put_name(sink, KT_NAME_DEVICE, 0, device->id, device->name, error);
		device->is_new &= which == KT_NAMES_ALL;
	}
	return err;
}

static void close_devices(struct kt_name_provider *provider)
{
	struct devices *devices = (struct devices *)provider;

	kt_table_free(&devices->all, free);
	free(devices);
}

int kt_devices_open(struct kt_name_provider **provider, struct kutap_error *error)
{
	struct devices *devices = calloc(1, sizeof(*devices));

	if (!devices)
		return kt_no_memory(error);
	devices->provider = (struct kt_name_provider){
		.fd = -1,
		.update = update,
		.put_names = put_names,
		.close = close_devices,
	};
	read_list(devices);
	*provider = &devices->provider;
	return 0;
}

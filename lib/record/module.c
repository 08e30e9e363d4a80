// SPDX-License-Identifier: MIT
/* kutap.ko as a source. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "record/system.h"
#include "record/source.h"

#define MIN_THREAD_SLOTS 32768

struct cpu_mappings {
	void *events;
	void *stacks[KUTAP_STACK_RINGS];
};

struct module {
	struct kt_source source;
	struct kutap_ioc_query query;
	const struct kutap_ring_status *status;
	struct cpu_mappings *mappings; /* by CPU id */
	struct kt_rings stack_rings;
	uint32_t ring_blocks;
	uint32_t stack_ring_blocks; /* 0 without stacks */
	bool overwrites;
};

static size_t status_bytes(const struct module *module)
{
	return module->query.cpu_ids * sizeof(*module->status);
}

static size_t stack_status_bytes(const struct module *module)
{
	return module->query.cpu_ids * sizeof(struct kutap_stack_status);
}

static size_t ring_bytes(const struct module *module)
{
	return (size_t)module->ring_blocks * KUTAP_BLOCK_BYTES;
}

static void hold(const struct kt_ring *ring, uint64_t sequence)
{
	struct kutap_ioc_hold request = { .cpu = ring->id, .sequence = sequence };

	ioctl(ring->source->fd, KUTAP_IOC_HOLD, &request);
}

/* Maps the ring and adds it to the set, unless that is done or it has nothing yet. */
static int map_if_new(struct module *module, struct kt_ring ring, struct kt_rings *rings,
		      void **mapping, struct kutap_error *error)
{
	size_t bytes = (size_t)ring.length * KUTAP_BLOCK_BYTES;
	void *blocks;
	int err;

	if (*mapping || !kt_ring_head(&ring))
		return 0;
	blocks = mmap(NULL, bytes, PROT_READ, MAP_SHARED, module->source.fd,
		      KUTAP_RING_OFFSET(ring.id));
	if (blocks == MAP_FAILED)
		return kt_fail_errno(error, "cannot map the ring of CPU %u", ring.cpu);
	ring.blocks = blocks;
	err = kt_rings_add(rings, &ring, error);
	if (err)
		munmap(blocks, bytes);
	else
		*mapping = blocks;
	return err;
}

static int map_new_rings(struct module *module, struct kutap_error *error)
{
	bool can_hold = module->overwrites && module->query.features & KUTAP_FEATURE_HOLD;
	struct kt_source *source = &module->source;
	int err = 0;

	for (uint32_t cpu = 0; cpu < module->query.cpu_ids && !err; cpu++) {
		struct cpu_mappings *mappings = &module->mappings[cpu];
		struct kt_ring ring = {
			.source = source,
			.status = &module->status[cpu],
			.length = module->ring_blocks,
			.cpu = cpu,
			.id = cpu,
			.waits_for_release = !module->overwrites,
			.hold = can_hold ? hold : NULL,
		};

		err = map_if_new(module, ring, source->rings, &mappings->events, error);
		ring.length = module->stack_ring_blocks;
		ring.stream = KT_STREAM_RAW_STACKS;
		for (uint32_t i = 0; source->stack_rings && i < KUTAP_STACK_RINGS && !err; i++) {
			ring.status = &source->stack_status[cpu].rings[i];
			ring.id = KUTAP_STACK_RING_ID(cpu, i);
			err = map_if_new(module, ring, source->stack_rings, &mappings->stacks[i],
					 error);
		}
	}
	return err;
}

static int sample_ioctl(struct kt_source *source, unsigned long request, const char *what,
			struct kt_clock_sample *sample, struct kutap_error *error)
{
	struct kutap_ioc_clock_sample answer;

	if (ioctl(source->fd, request, &answer))
		return kt_fail_errno(error, "the module could not %s", what);
	*sample = (struct kt_clock_sample){ answer.ticks, answer.unix_ns, answer.monotonic_ns };
	source->warnings |= answer.flags;
	if (request == KUTAP_IOC_START)
		source->hooks = answer.hooks;
	return 0;
}

static int start(struct kt_source *source, struct kt_clock_sample *sample,
		 struct kutap_error *error)
{
	int err = sample_ioctl(source, KUTAP_IOC_START, "attach its hooks", sample, error);

	if (!err && (err = map_new_rings((struct module *)source, error)))
		sample_ioctl(source, KUTAP_IOC_STOP, "stop", sample, NULL);
	return err;
}

static int stop(struct kt_source *source, struct kt_clock_sample *sample, struct kutap_error *error)
{
	int err = sample_ioctl(source, KUTAP_IOC_STOP, "stop", sample, error);

	/* The module has stopped even if a new CPU's ring cannot be mapped. */
	if (!err && map_new_rings((struct module *)source, NULL))
		source->warnings |= KUTAP_WARNING_CPU_LEFT_OUT;
	return err;
}

static int collect(struct kt_source *source, struct kt_clock_sample *sample,
		   struct kutap_error *error)
{
	return sample_ioctl(source, KUTAP_IOC_NOW, "tell the time", sample, error)
		       ?: map_new_rings((struct module *)source, error);
}

static void release(struct kt_source *source, const struct kt_ring *ring, uint64_t sequence)
{
	struct kutap_ioc_release request = { .cpu = ring->id, .sequence = sequence };

	ioctl(source->fd, KUTAP_IOC_RELEASE, &request);
}

static bool take_firing(struct kt_source *source, struct kutap_ioc_firing *firing)
{
	return !ioctl(source->fd, KUTAP_IOC_TAKE_FIRING, firing);
}

static int list_cgroup(struct kt_source *source, uint32_t rule, uint64_t id, bool is_listed)
{
	struct kutap_ioc_list_cgroup change = { rule, is_listed, id };

	return ioctl(source->fd, KUTAP_IOC_LIST_CGROUP, &change) ? -errno : 0;
}

static int list_resources(struct kt_source *source, struct kt_resource_list *list,
			  struct kutap_error *error)
{
	struct kutap_ioc_thread_resources batch = { .next_tid = 1 };
	struct kt_clock_sample sample = { 0 };
	int err;

	if (!(((struct module *)source)->query.features & KUTAP_FEATURE_THREAD_RESOURCES) ||
	    !(source->hooks & KUTAP_HOOK_BIT(FILE)))
		return 0;
	err = sample_ioctl(source, KUTAP_IOC_NOW, "tell the time", &sample, error);
	if (err)
		return err;
	list->ticks = sample.ticks;
	while (batch.next_tid) {
		if (ioctl(source->fd, KUTAP_IOC_THREAD_RESOURCES, &batch))
			return kt_fail_errno(error, "the module could not list the threads' files");
		for (size_t i = 0; i < MIN(batch.count, ARRAY_SIZE(batch.entries)); i++)
			if (kt_resource_list_add(list, &batch.entries[i]))
				return kt_no_memory(error);
	}
	return 0;
}

static int list_threads(struct kt_source *source, struct kt_thread_list *list,
			struct kutap_error *error)
{
	struct kutap_ioc_thread_states batch = { .next_tid = 1 };

	if (!(((struct module *)source)->query.features & KUTAP_FEATURE_THREAD_STATES))
		return 0;
	while (batch.next_tid) {
		if (ioctl(source->fd, KUTAP_IOC_THREAD_STATES, &batch))
			return kt_fail_errno(error, "the module could not list the threads");
		for (size_t i = 0; i < MIN(batch.count, ARRAY_SIZE(batch.entries)); i++)
			if (kt_thread_list_add(list, &batch.entries[i]))
				return kt_no_memory(error);
	}
	return 0;
}

static int thread_stacks(struct kt_source *source, struct kutap_ioc_thread_stacks *batch)
{
	return ioctl(source->fd, KUTAP_IOC_THREAD_STACKS, batch) ? -errno : 0;
}

static int name_address(struct kt_source *source, struct kutap_ioc_name_address *request)
{
	return ioctl(source->fd, KUTAP_IOC_NAME_ADDRESS, request) ? -errno : 0;
}

static void close_module(struct kt_source *source)
{
	struct module *module = (struct module *)source;

	for (uint32_t cpu = 0; module->mappings && cpu < module->query.cpu_ids; cpu++)
		if (module->mappings[cpu].events)
			munmap(module->mappings[cpu].events, ring_bytes(module));
	for (size_t i = 0; i < module->stack_rings.count; i++)
		munmap((void *)module->stack_rings.all[i].blocks,
		       (size_t)module->stack_ring_blocks * KUTAP_BLOCK_BYTES);
	if (source->stack_status)
		munmap((void *)source->stack_status, stack_status_bytes(module));
	if (module->status)
		munmap((void *)module->status, status_bytes(module));
	kt_close_if_open(source->fd);
	free(module->stack_rings.all);
	free(module->mappings);
	free(module);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = release,
	.take_firing = take_firing,
	.list_cgroup = list_cgroup,
	.list_threads = list_threads,
	.thread_stacks = thread_stacks,
	.list_resources = list_resources,
	.name_address = name_address,
	.close = close_module,
};

static int open_device(struct module *module, struct kutap_error *error)
{
	module->source.fd = open(KUTAP_DEVICE_PATH, O_RDONLY | O_CLOEXEC);
	if (module->source.fd >= 0) {
		if (ioctl(module->source.fd, KUTAP_IOC_QUERY, &module->query))
			return kt_fail_errno(error, KUTAP_DEVICE_PATH " is not kutap's device");
		module->query.version[sizeof(module->query.version) - 1] = '\0';
		module->source.unsupported_hooks = ~module->query.known_hooks;
		return 0;
	}
	if (errno == EACCES || errno == EPERM)
		return kt_fail(error, -EACCES, "recording needs root: run it with sudo");
	if (errno != ENOENT && errno != ENODEV && errno != ENXIO)
		return kt_fail_errno(error, "cannot open " KUTAP_DEVICE_PATH);
	if (!access("/sys/module/kutap", F_OK))
		return kt_fail(error, -ENODEV,
			       "the kutap module is loaded, but " KUTAP_DEVICE_PATH " is not here: "
			       "record on the host, or pass the device into this container");
	return kt_fail(error, -ENODEV,
		       "the kutap module is not loaded: install kutap-dkms and run "
		       "'sudo modprobe kutap', or ask 'kutap doctor'");
}

static uint64_t wanted_features(const struct kt_options *options)
{
	uint64_t features =
		options->given.flags & KUTAP_RECORDER_SNAPSHOTS ? KUTAP_FEATURE_OVERWRITE : 0;

	for (size_t i = 0; i < options->rule_count; i++) {
		const struct kt_rule *rule = &options->rules[i];

		features |= KUTAP_FEATURE_TRIGGERS;
		if (rule->trigger.watch >= KUTAP_WATCH_BLOCKED || rule->is_any_call)
			features |= KUTAP_FEATURE_STALL_WATCHES;
		if (kt_rule_has_names(rule))
			features |= KUTAP_FEATURE_CGROUP_LISTS;
		if (kt_rule_has_pattern(rule))
			features |= KUTAP_FEATURE_COMM_PATTERNS;
		if (rule->cgroup_path && !rule->trigger.cgroup_id)
			features |= KUTAP_FEATURE_CGROUP_PATHS;
		if (rule->cgroup_path &&
		    KUTAP_CGROUP_HIERARCHY(rule->trigger.cgroup_id ?: kt_cgroup_id("/")))
			features |= KUTAP_FEATURE_CGROUP_V1;
	}
	return features;
}

static const char *feature_name(uint64_t features)
{
	if (features & KUTAP_FEATURE_STALL_WATCHES)
		return "the triggers request>, blocked>, oncpu> and syscall:*";
	if (features & KUTAP_FEATURE_OVERWRITE)
		return "snapshot mode";
	if (features & KUTAP_FEATURE_TRIGGERS)
		return "triggers";
	if (features & KUTAP_FEATURE_CGROUP_LISTS)
		return "triggers with pod= or container=";
	if (features & KUTAP_FEATURE_CGROUP_V1)
		return "triggers on cgroup v1";
	return features & KUTAP_FEATURE_COMM_PATTERNS
		       ? "patterns for comm="
		       : "triggers on a cgroup that is yet to be made";
}

/* Fails for a missing feature or requested hook. Default hooks may be missing. */
static int negotiate(const struct module *module, const struct kt_options *options,
		     struct kutap_error *error)
{
	uint64_t features = wanted_features(options) & ~module->query.features;
	uint64_t hooks = options->asked_hooks & options->hooks & ~module->query.known_hooks;
	char names[KT_HOOK_LIST_BYTES];

	if (!features && !hooks)
		return 0;
	return kt_fail(
		error, -EOPNOTSUPP,
		"the loaded module, version %s, lacks %s%s. If it is older than this program "
		"(" KUTAP_VERSION "), upgrade kutap-dkms and run 'sudo modprobe -r kutap'",
		module->query.version, features ? feature_name(features) : "the hook ",
		features ? "" : kt_hooks_list(hooks, names));
}

static int explain_refusal(const struct module *module, struct kutap_error *error)
{
	const struct kutap_ioc_query *query = &module->query;
	unsigned long long cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	unsigned long long wanted_mib = howmany(ring_bytes(module) * cpus, 1 << 20);
	unsigned long long left_mib = (query->memory_cap_bytes -
				       MIN(query->memory_used_bytes, query->memory_cap_bytes)) >>
				      20;

	if (errno == EBUSY)
		return kt_fail(error, -EBUSY,
			       "%d recordings are running already, which is the limit: stop one "
			       "('sudo fuser -v " KUTAP_DEVICE_PATH "' lists them)",
			       KUTAP_MAX_RECORDINGS);
	if (errno == E2BIG)
		return kt_fail(
			error, -E2BIG,
			"the buffer is too large for this machine: %llu CPUs need %llu MiB, and "
			"the module's cap leaves %llu MiB. Use a smaller buffer, or raise "
			"/sys/module/kutap/parameters/memory_cap_mib",
			cpus, wanted_mib, left_mib);
	if (errno == ENOMEM)
		return kt_fail(error, -ENOMEM,
			       "the buffer is too large for this machine: it cannot spare %llu MiB "
			       "for %llu CPUs now. Use a smaller buffer",
			       wanted_mib, cpus);
	return kt_fail_errno(error, "the module refused the recording");
}

/* Four slots for each existing thread, since buckets overflow long before the table fills. */
static uint32_t thread_slots(void)
{
	char text[128];
	const char *slash =
		kt_read_text("/proc/loadavg", text, sizeof(text)) ? strchr(text, '/') : NULL;

	return MAX(slash ? 4 * strtoul(slash + 1, NULL, 10) : 0, MIN_THREAD_SLOTS);
}

static const char *clock_name(uint32_t clock)
{
	if (clock == KUTAP_CLOCK_MONOTONIC)
		return "monotonic";
#ifdef __x86_64__
	return "tsc";
#else
	return "cntvct";
#endif
}

/* False if the recording is to go on without stacks, as it does without any missing hook. */
static bool configure_with_stacks(struct module *module, const struct kt_stack_options *stacks,
				  struct kutap_ioc_configure *config)
{
	struct kutap_ioc_configure with = *config;

	if (!(config->hooks & module->query.usable_hooks & KUTAP_HOOK_BIT(STACK)))
		return false;
	with.stacks.ring_blocks = stacks->ring_blocks;
	with.stacks.bytes = stacks->bytes;
	with.stacks.wait_ns = stacks->wait_ns;
	with.stacks.sample_hz = stacks->sample_hz;
	with.stacks.budget = stacks->budget;
	if (ioctl(module->source.fd, KUTAP_IOC_CONFIGURE, &with))
		return false;
	*config = with;
	module->stack_ring_blocks = stacks->ring_blocks;
	return true;
}

static int map_stack_status(struct module *module, struct kutap_error *error)
{
	void *status = mmap(NULL, stack_status_bytes(module), PROT_READ, MAP_SHARED,
			    module->source.fd, KUTAP_STACK_STATUS_OFFSET);

	if (status == MAP_FAILED)
		return kt_fail_errno(error, "cannot map the stack rings' status");
	module->source.stack_rings = &module->stack_rings;
	module->source.stack_status = status;
	module->source.stack_cpu_ids = module->query.cpu_ids;
	return 0;
}

static int configure(struct module *module, const struct kt_options *options,
		     struct kutap_error *error)
{
	struct kutap_ioc_configure config = {
		.features = wanted_features(options),
		.hooks = options->hooks & module->query.known_hooks,
		.ring_blocks = options->ring_blocks,
		.thread_slots = thread_slots(),
		.packet_match = options->packet_match,
	};
	void *status;

	memcpy(config.packet_mask, options->packet_mask, sizeof(config.packet_mask));
	config.features |=
		module->query.features & (KUTAP_FEATURE_CGROUP_PATHS | KUTAP_FEATURE_STALL_ENDS);
	if (options->given.flags & KUTAP_RECORDER_IGNORE_SELF)
		config.features |= module->query.features & KUTAP_FEATURE_IGNORE_SELF;
	if (kt_cgroup_layout_has_v1(&options->cgroups)) {
		config.features |= module->query.features & KUTAP_FEATURE_CGROUP_V1;
		module->source.lacks_v1_ids = !(config.features & KUTAP_FEATURE_CGROUP_V1);
	}
	module->source.reports_stall_ends = config.features & KUTAP_FEATURE_STALL_ENDS;
	module->source.pins_cgroup_ids = !(config.features & KUTAP_FEATURE_CGROUP_PATHS);
	module->source.unknown_hooks = ~module->query.known_hooks;
	module->ring_blocks = options->ring_blocks;
	module->overwrites = config.features & KUTAP_FEATURE_OVERWRITE;
	if (!configure_with_stacks(module, &options->stacks, &config) &&
	    ioctl(module->source.fd, KUTAP_IOC_CONFIGURE, &config))
		return explain_refusal(module, error);
	module->source.clock_hz = config.clock_hz;
	module->source.clock_shift = config.clock_shift;
	module->source.clock_name = clock_name(config.clock);

	status = mmap(NULL, status_bytes(module), PROT_READ, MAP_SHARED, module->source.fd, 0);
	if (status == MAP_FAILED)
		return kt_fail_errno(error, "cannot map the rings' status");
	module->status = status;
	module->mappings = calloc(module->query.cpu_ids, sizeof(*module->mappings));
	if (!module->mappings)
		return kt_no_memory(error);
	return module->stack_ring_blocks ? map_stack_status(module, error) : 0;
}

static int add_triggers(struct kt_source *source, const struct kt_options *options,
			struct kutap_error *error)
{
	for (size_t i = 0; i < options->rule_count; i++) {
		struct kutap_ioc_trigger trigger = options->rules[i].trigger;
		const char *path = options->rules[i].cgroup_path;
		struct kt_call_set waiting_calls;

		if (options->rules[i].is_any_call) {
			kt_waiting_calls_get(&waiting_calls);
			trigger.waiting_calls = (uintptr_t)waiting_calls.words;
		}
		if (kt_rule_has_names(&options->rules[i])) {
			trigger.cgroup_id = KUTAP_LISTED_CGROUPS;
		} else if (path && !source->pins_cgroup_ids) {
			uint64_t root_id = kt_cgroup_id("/");

			trigger.cgroup_id =
				KUTAP_CGROUP_HIERARCHY(root_id) ? KUTAP_ROOT_CGROUP : root_id;
			trigger.cgroup_path = (uintptr_t)path;
		}
		trigger.threshold_ticks = kt_source_ticks(source, options->rules[i].threshold_ns);
		trigger.cooldown_ticks = kt_source_ticks(source, options->cooldown_ns);
		if (ioctl(source->fd, KUTAP_IOC_ADD_TRIGGER, &trigger))
			return kt_fail_errno(error, "the module refused the trigger '%.120s'",
					     options->rules[i].text);
	}
	return 0;
}

int kt_module_open(const struct kt_options *options, struct kt_rings *rings,
		   struct kt_source **source, struct kutap_error *error)
{
	struct module *module = calloc(1, sizeof(*module));
	int err;

	if (!module)
		return kt_no_memory(error);
	module->source = (struct kt_source){
		.operations = &operations,
		.rings = rings,
		.kind = KUTAP_SOURCE_MODULE,
	};
	err = open_device(module, error)
		?: negotiate(module, options, error)
		?: configure(module, options, error)
		?: add_triggers(&module->source, options, error);
	if (err)
		close_module(&module->source);
	else
		*source = &module->source;
	return err;
}

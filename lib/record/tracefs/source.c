// SPDX-License-Identifier: MIT
/* tracefs as a source. Its clock is CLOCK_MONOTONIC, which both the kernel and we can read. */
#include <stdlib.h>

#include "base/error.h"
#include "record/procfs.h"
#include "record/system.h"
#include "record/tracefs/hook_events.h"
#include "record/tracefs/reader.h"

/* Longer than the slowest timer tick, so that every busy CPU has shown who runs on it. */
#define SETTLING_NS (12 * NS_PER_MS)

#ifdef __x86_64__
#define TICK_HOOK KUTAP_HOOK_BIT(VECTOR)
#else
#define TICK_HOOK KUTAP_HOOK_BIT(IRQ)
#endif

struct tracefs {
	struct kt_source source;
	struct kt_tracefs_reader reader;
	struct kt_hook_events events;
	int64_t monotonic_offset_ns;
	bool is_running;
	struct kt_translator translator;
};

static struct kt_clock_sample now(const struct tracefs *tracefs)
{
	int64_t monotonic_ns = kt_monotonic_ns() - tracefs->monotonic_offset_ns;

	return (struct kt_clock_sample){ monotonic_ns >> KT_TRACEFS_CLOCK_SHIFT,
					 kt_clock_ns(CLOCK_REALTIME), monotonic_ns };
}

static uint64_t now_ticks(void *tracefs)
{
	return now(tracefs).ticks;
}

static int assume_if_running(uint32_t pid, uint32_t tid, void *context)
{
	struct kt_translator *translator = context;
	struct kt_proc_status status;
	struct kt_proc_stat stat;

	if (!kt_proc_status(tid, &status) || status.state != 'R' ||
	    !kt_proc_stat(tid, &status, &stat) || stat.state != 'R' || stat.cpu >= KT_MAX_CPUS)
		return 0;
	return kt_translator_assume(translator, stat.cpu, tid);
}

/* A CPU with no record is idle, unless it may have no tick: then /proc says who runs. */
static int init_silent_cpus(struct tracefs *tracefs)
{
	struct kt_translator *translator = &tracefs->translator;
	struct kt_cpu_list cpus;
	int err = 0;

	kt_cpu_list_read(&cpus, "nohz_full");
	if ((cpus.end || !(tracefs->source.hooks & TICK_HOOK)) && translator->tasks.can_read_proc)
		err = kt_proc_walk(assume_if_running, translator);
	kt_cpu_list_read(&cpus, "online");
	for (uint32_t id = 0; id < cpus.end && !err; id++)
		if (kt_cpu_list_has(&cpus, id))
			err = kt_translator_assume(translator, id, 0);
	return err;
}

/* The tracepoint gives only changes. */
static void emit_first_frequencies(struct kt_translator *translator, uint64_t ticks)
{
	for (uint32_t id = 0; id < translator->cpu_end; id++) {
		struct kt_traced_cpu *cpu = translator->cpus[id];
		char khz[32];

		if (!cpu || !cpu->task ||
		    !kt_read_textf(khz, sizeof(khz),
				   "/sys/devices/system/cpu/cpu%u/cpufreq/scaling_cur_freq", id) ||
		    !strtoul(khz, NULL, 10))
			continue;
		cpu->ticks = MAX(cpu->ticks, ticks);
		KT_EMIT(cpu, KUTAP_EVENT_FREQUENCY, .code = id, .value = strtoul(khz, NULL, 10));
	}
}

static int stop(struct kt_source *source, struct kt_clock_sample *sample, struct kutap_error *error)
{
	struct tracefs *tracefs = (struct tracefs *)source;
	struct kt_translator *translator = &tracefs->translator;
	int err;

	*sample = now(tracefs);
	err = kt_tracefs_stop(&tracefs->reader, error);
	if (source->hooks & KUTAP_HOOK_BIT(STACK))
		kt_kernel_stacks_switch(&tracefs->events, false);
	for (uint32_t id = 0; id < translator->cpu_end; id++)
		kt_translator_stop_cpu(translator, id, sample->ticks + 1);
	kt_translator_pause(translator, sample->ticks);
	tracefs->is_running = false;
	kt_triggers_stop(&translator->triggers);
	kt_tracefs_set_timer(&tracefs->reader, kt_triggers_have_fired(&translator->triggers));
	return err;
}

static int begin(struct tracefs *tracefs, struct kt_clock_sample *sample, struct kutap_error *error)
{
	struct kt_translator *translator = &tracefs->translator;
	struct timespec pause = { .tv_nsec = SETTLING_NS };
	int err;

	tracefs->source.hooks = kt_hook_events_enable(&tracefs->events);
	if (!(tracefs->source.hooks & KUTAP_HOOK_BIT(SWITCH)))
		return kt_fail(error, -EOPNOTSUPP,
			       "this kernel's tracefs does not give the scheduler's tracepoints: "
			       "record with the module");
	if (kt_tasks_scan(&translator->tasks))
		return kt_no_memory(error);
	translator->triggers.gap_until_ticks = translator->done_ticks = now(tracefs).ticks;
	err = kt_instance_switch(&tracefs->reader.instance, true, error);
	if (err)
		return err;
	while (nanosleep(&pause, &pause) && errno == EINTR)
		;
	*sample = now(tracefs);
	err = kt_tracefs_read(&tracefs->reader, sample->ticks, error);
	if (err || init_silent_cpus(tracefs))
		return err ?: kt_no_memory(error);
	if (tracefs->source.hooks & KUTAP_HOOK_BIT(FREQUENCY))
		emit_first_frequencies(translator, sample->ticks);
	kt_translator_pause(translator, sample->ticks);
	return 0;
}

static int start(struct kt_source *source, struct kt_clock_sample *sample,
		 struct kutap_error *error)
{
	struct tracefs *tracefs = (struct tracefs *)source;
	int err = begin(tracefs, sample, error);

	if (err) {
		stop(source, sample, NULL);
		return err;
	}
	tracefs->is_running = true;
	kt_tracefs_set_timer(&tracefs->reader, true);
	return 0;
}

static int collect(struct kt_source *source, struct kt_clock_sample *sample,
		   struct kutap_error *error)
{
	struct tracefs *tracefs = (struct tracefs *)source;
	struct kt_translator *translator = &tracefs->translator;
	struct kt_cpu_list online;
	/* First, so that the last records of a CPU which has gone lie before the sample. */
	bool knows_online = kt_cpu_list_read(&online, "online");
	int err;

	*sample = now(tracefs);
	err = kt_tracefs_read(&tracefs->reader, sample->ticks, error);
	for (uint32_t id = 0; knows_online && id < translator->cpu_end; id++)
		if (!kt_cpu_list_has(&online, id))
			kt_translator_stop_cpu(translator, id, translator->done_ticks);
	kt_translator_pause(translator, sample->ticks);
	if (err)
		return err;
	kt_triggers_scan(&translator->triggers, sample->ticks);
	kt_files_look_up(translator, now_ticks, tracefs);
	return 0;
}

/* After a stop, the timer runs on only until the last firing has been taken. */
static int list_cgroup(struct kt_source *source, uint32_t rule, uint64_t id, bool is_listed)
{
	return kt_trigger_list_cgroup(&((struct tracefs *)source)->translator.triggers.all[rule],
				      id, is_listed);
}

static bool take_firing(struct kt_source *source, struct kutap_ioc_firing *firing)
{
	struct tracefs *tracefs = (struct tracefs *)source;
	bool took = kt_triggers_take(&tracefs->translator.triggers, firing);

	if (!tracefs->is_running && !kt_triggers_have_fired(&tracefs->translator.triggers))
		kt_tracefs_set_timer(&tracefs->reader, false);
	return took;
}

static int list_threads(struct kt_source *source, struct kt_thread_list *list,
			struct kutap_error *error)
{
	struct tracefs *tracefs = (struct tracefs *)source;

	return kt_tasks_list(&tracefs->translator.tasks, list) ? kt_no_memory(error) : 0;
}

static int thread_stacks(struct kt_source *source, struct kutap_ioc_thread_stacks *batch)
{
	kt_kernel_stacks_of_sleepers(&((struct tracefs *)source)->translator, batch);
	return 0;
}

static int put_names(struct kt_source *source, const struct kt_name_sink *sink,
		     struct kutap_error *error)
{
	const struct kt_hook_events *events = &((struct tracefs *)source)->events;
	int err = 0;

	for (size_t i = 0; i < events->limitation_count && !err; i++)
		if (source->hooks & events->limitations[i].hook)
			err = kt_put_name(sink, KT_NAME_FACT, i, KT_FACT_LIMITATION,
					  events->limitations[i].sentence, error);
	return err;
}

static void close_tracefs(struct kt_source *source)
{
	struct tracefs *tracefs = (struct tracefs *)source;

	kt_tracefs_reader_close(&tracefs->reader);
	kt_translator_free(&tracefs->translator);
	free(tracefs);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = kt_memory_ring_release,
	.take_firing = take_firing,
	.list_cgroup = list_cgroup,
	.list_threads = list_threads,
	.thread_stacks = thread_stacks,
	.put_names = put_names,
	.close = close_tracefs,
};

int kt_tracefs_open(const struct kt_options *options, struct kt_rings *rings,
		    struct kt_source **source, struct kutap_error *error)
{
	struct kt_tracefs_clock clock = { .name = "mono", .shift = KT_TRACEFS_CLOCK_SHIFT };
	struct kt_tracefs_callbacks callbacks = { kt_translate_record, kt_translate_loss };
	struct tracefs *tracefs = calloc(1, sizeof(*tracefs));
	int err;

	if (!tracefs)
		return kt_no_memory(error);
	tracefs->source = (struct kt_source){
		.operations = &operations,
		.rings = rings,
		.reports_stall_ends = true,
		.kind = KUTAP_SOURCE_TRACEFS,
		.clock_shift = KT_TRACEFS_CLOCK_SHIFT,
		.clock_hz = NS_PER_S,
		.clock_name = "monotonic",
		.unsupported_hooks = KT_MODULE_ONLY_HOOKS,
		.is_timed = true,
	};
	callbacks.context = &tracefs->translator;
	tracefs->monotonic_offset_ns = kt_monotonic_offset_ns();
	if (kt_translator_init(&tracefs->translator, &tracefs->source, options))
		err = kt_no_memory(error);
	else
		err = kt_tracefs_reader_open(&tracefs->reader, options, clock, callbacks, error);
	if (!err && kt_hook_events_prepare(&tracefs->events, &tracefs->reader.instance,
					   &tracefs->translator))
		err = kt_no_memory(error);
	if (err) {
		close_tracefs(&tracefs->source);
		return err;
	}
	/* Stacks are an extra here, which no user is warned of lacking. */
	tracefs->source.unsupported_hooks |= KUTAP_HOOK_BIT(STACK);
	tracefs->source.fd = tracefs->reader.fd;
	*source = &tracefs->source;
	return 0;
}

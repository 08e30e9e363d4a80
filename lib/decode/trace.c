// SPDX-License-Identifier: MIT
/* A trace's facts and problems. */
#include "decode/trace.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"

#define MAX_CLOCK_SHIFT 20
#define MAX_UTC_OFFSET_S (24 * 3600)

int kt_trace_create(struct kutap_trace **result, struct kutap_error *error)
{
	struct kutap_trace *trace = calloc(1, sizeof(*trace));

	if (!trace)
		return kt_no_memory(error);
	pthread_mutex_init(&trace->lock, NULL);
	pthread_mutex_init(&trace->stacks.lock, NULL);
	trace->names.strings.lock = &trace->lock;
	trace->input.fd = -1;
	trace->info.complete = true;
	trace->info.cpus = trace->cpus;
	*result = trace;
	return 0;
}

void kutap_trace_close(struct kutap_trace *trace)
{
	if (!trace)
		return;
	if (trace->free_reader)
		trace->free_reader(trace->reader);
	free(trace->wall_clock.steps);
	kt_stack_table_free(&trace->stacks);
	kt_threads_free(&trace->threads);
	kt_table_free(&trace->cgroup_paths, NULL);
	kt_table_free(&trace->cgroup_names, free);
	kt_names_free(&trace->names);
	kt_input_close(&trace->input);
	free(trace->listed.threads);
	pthread_mutex_destroy(&trace->lock);
	free(trace);
}

int kutap_trace_set_read_options(struct kutap_trace *trace, const struct kutap_read_options *theirs,
				 struct kutap_error *error)
{
	struct kutap_read_options options;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	if (err)
		return err;
	if (options.reserved)
		return kt_too_new(error, "option");
	options.threads = MIN(options.threads, KUTAP_MAX_READ_THREADS);
	trace->reading = options;
	return 0;
}

static int64_t sane_unix_ns(int64_t unix_ns)
{
	return unix_ns < 0 || unix_ns > INT64_MAX - 2 * KT_TIME_LIMIT_NS ? 0 : unix_ns;
}

int kt_trace_set_header(struct kutap_trace *trace, const struct kt_file_header *header,
			struct kutap_error *error)
{
	unsigned __int128 ns_per_tick = 0;

	if (header->clock_hz && header->clock_shift <= MAX_CLOCK_SHIFT)
		ns_per_tick = ((unsigned __int128)NS_PER_S << (32 + header->clock_shift)) /
			      header->clock_hz;
	if (ns_per_tick < UINT64_C(1) << 30 || ns_per_tick > (uint64_t)NS_PER_MS << 32)
		return kt_fail(error, -EBADMSG,
			       "the trace's clock rate is impossible: it is damaged");
	trace->header = *header;
	trace->header.start.unix_ns = sane_unix_ns(header->start.unix_ns);
	trace->ns_per_tick = ns_per_tick;
	trace->tick_limit = ((unsigned __int128)KT_TIME_LIMIT_NS << 31) / ns_per_tick;
	trace->info.source = header->source;
	trace->info.start_unix_ns = trace->header.start.unix_ns;
	trace->info.tick_ps = (ns_per_tick * 1000 + (1U << 31)) >> 32;
	if (header->utc_offset_s > -MAX_UTC_OFFSET_S && header->utc_offset_s < MAX_UTC_OFFSET_S)
		trace->info.utc_offset_s = header->utc_offset_s;
	return 0;
}

void kt_trace_set_end(struct kutap_trace *trace, const struct kt_clock_sample *end)
{
	trace->end = *end;
	trace->end.unix_ns = sane_unix_ns(end->unix_ns);
	trace->info.duration_ns = MAX(kt_trace_clamped_ns(trace, end->ticks), 0);
	trace->covered_ns = trace->info.duration_ns;
}

int kt_trace_add_cpu(struct kutap_trace *trace, uint32_t cpu, struct kutap_error *error)
{
	size_t low = 0, high = trace->info.cpu_count;

	if (cpu >= KT_MAX_CPUS)
		return kt_fail(error, -E2BIG, "the trace has a CPU %u, beyond the limit of %d", cpu,
			       KT_MAX_CPUS);
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (trace->cpus[middle] == cpu)
			return 0;
		if (trace->cpus[middle] < cpu)
			low = middle + 1;
		else
			high = middle;
	}
	memmove(trace->cpus + low + 1, trace->cpus + low,
		(trace->info.cpu_count++ - low) * sizeof(cpu));
	trace->cpus[low] = cpu;
	return 0;
}

static void add_problem(struct kutap_trace *trace, const char *text)
{
	for (size_t i = 0; i < trace->problem_count; i++)
		if (trace->problems[i] == text)
			return;
	if (trace->problem_count == KT_MAX_PROBLEMS - 1)
		text = "there is more damage than is listed here";
	if (trace->problem_count < KT_MAX_PROBLEMS) {
		trace->problems[trace->problem_count] = text;
		trace->problem_count++;
	}
}

void kt_trace_report(struct kutap_trace *trace, bool is_damage, const char *format, ...)
{
	const char *problem = is_damage ? "the trace is damaged or cut short"
					: "there was no memory to describe a problem";
	const char *interned;
	char text[KT_PROBLEM_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (trace->problem_count < KT_MAX_PROBLEMS &&
	    !kt_strings_add(&trace->names.strings, text, sizeof(text), &interned, NULL))
		problem = interned;
	kt_trace_lock(trace);
	add_problem(trace, problem);
	/* Stored only once, so that a thread that has met damage may then read it plainly. */
	if (is_damage && trace->info.complete)
		__atomic_store_n(&trace->info.complete, false, __ATOMIC_RELEASE);
	kt_trace_unlock(trace);
}

static const char *fact(const struct kutap_trace *trace, enum kt_fact id)
{
	return kt_names_get(&trace->names, KT_NAME_FACT, 0, id) ?: "";
}

static void read_firing(struct kutap_trace *trace)
{
	const char *text = fact(trace, KT_FACT_FIRING);
	int64_t numbers[9] = { 0 };

	/* Older releases wrote only the first six. */
	if (!kt_fact_numbers(text, numbers, ARRAY_SIZE(numbers)) &&
	    !kt_fact_numbers(text, numbers, 6))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i] > KT_TIME_LIMIT_NS || numbers[i] < -KT_TIME_LIMIT_NS)
			return;
	trace->firing = (struct kutap_firing){
		.rule = fact(trace, KT_FACT_FIRING_RULE),
		.thread_name = fact(trace, KT_FACT_FIRING_THREAD),
		.start_ns = numbers[0],
		.dur_ns = numbers[1],
		.tid = numbers[2],
		.pid = numbers[3],
		.uid = numbers[4],
		.unfinished = numbers[5],
		.kind = numbers[6],
		.port = (uint16_t)numbers[7],
		.total_ns = MAX(numbers[5] ? numbers[8] : numbers[1], 0),
	};
	trace->info.firing = &trace->firing;
}

int kt_trace_ready(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_info *info = &trace->info;
	int err = kt_names_resolve(&trace->names, error) ?: kt_cgroup_names_update(trace, error);

	if (err)
		return err;
	info->host = fact(trace, KT_FACT_HOST);
	info->kernel = fact(trace, KT_FACT_KERNEL);
	info->architecture = fact(trace, KT_FACT_ARCHITECTURE);
	info->cpu_model = fact(trace, KT_FACT_CPU_MODEL);
	info->clock = fact(trace, KT_FACT_CLOCK);
	info->recorder_version = fact(trace, KT_FACT_RECORDER_VERSION);
	kt_trace_set_hooks(trace, fact(trace, KT_FACT_HOOKS));
	info->missing_hooks = fact(trace, KT_FACT_MISSING_HOOKS);
	if (*fact(trace, KT_FACT_INCOMPLETE))
		info->complete = false;
	trace->is_trimmed = *fact(trace, KT_FACT_TRIMMED);
	trace->lacks_cpus = *fact(trace, KT_FACT_TRIMMED) == '0';
	read_firing(trace);
	kt_stack_table_ready(trace);
	for (uint32_t i = 0; i < KT_MAX_PROBLEMS; i++) {
		const char *warning = kt_names_get(&trace->names, KT_NAME_FACT, i, KT_FACT_WARNING);

		if (warning)
			add_problem(trace, warning);
	}
	return kt_limitations_find(trace, error) ?: kt_threads_init(&trace->threads, trace->names.idle, error)
		       ?: kt_listed_threads_read(trace, error);
}

const struct kutap_info *kutap_trace_info(const struct kutap_trace *trace)
{
	return &trace->info;
}

const char *kutap_trace_problem(const struct kutap_trace *trace, size_t index)
{
	return index < trace->problem_count ? trace->problems[index] : NULL;
}

const char *kutap_trace_cgroup_path(const struct kutap_trace *trace, uint64_t cgroup_id)
{
	return kt_names_get(&trace->names, KT_NAME_CGROUP, 0, cgroup_id);
}

const char *kutap_trace_device_name(const struct kutap_trace *trace, uint32_t device)
{
	return kt_names_get(&trace->names, KT_NAME_DEVICE, 0, device);
}

const char *kutap_trace_errno_name(const struct kutap_trace *trace, int number)
{
	return kt_names_get(&trace->names, KT_NAME_ERRNO, 0, number);
}

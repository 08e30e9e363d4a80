// SPDX-License-Identifier: MIT
/* Copies an interval's sums into a summary that depends on no trace. */
#include <stdlib.h>

#include "analyze/monitor/interval.h"

#define BUSIEST_PROCESSES 16

struct summary {
	struct kutap_summary public; /* first, so that the pointers convert */
	struct kt_strings strings;
	struct kt_table processes;
	void **blocks;
	size_t block_count;
	size_t block_capacity;
	bool out_of_memory;
};

struct process {
	struct kt_process_key key; /* means nothing once the summary is made */
	struct kutap_process public;
	struct kutap_cgroup_names cgroup;
};

void kutap_summary_free(struct kutap_summary *public)
{
	struct summary *summary = (struct summary *)public;

	if (!summary)
		return;
	for (size_t i = 0; i < summary->block_count; i++)
		free(summary->blocks[i]);
	free(summary->blocks);
	kt_table_free(&summary->processes, free);
	kt_strings_free(&summary->strings);
	free(summary);
}

static void *new_array(struct summary *summary, size_t count, size_t item_bytes)
{
	void *block = NULL;

	if (kt_reserve(summary->blocks, summary->block_capacity, summary->block_count + 1))
		block = summary->blocks[summary->block_count++] = calloc(count + 1, item_bytes);
	summary->out_of_memory |= !block;
	return block;
}

static const char *copy_text(struct summary *summary, const char *text)
{
	const char *copy = "";

	if (text && *text &&
	    kt_strings_add_raw(&summary->strings, text, strlen(text), &copy, NULL)) {
		summary->out_of_memory = true;
		return "";
	}
	return copy;
}

static struct kutap_cgroup_names copy_cgroup(struct summary *summary,
					     const struct kutap_cgroup_names *names)
{
	static const struct kutap_cgroup_names root;

	if (!strcmp(names->name, "/"))
		names = &root;
	return (struct kutap_cgroup_names){
		.kind = copy_text(summary, names->kind),
		.name = copy_text(summary, names->name),
		.stable_name = copy_text(summary, names->stable_name),
		.container = copy_text(summary, names->container),
		.container_id = copy_text(summary, names->container_id),
		.pod = copy_text(summary, names->pod),
		.pod_namespace = copy_text(summary, names->pod_namespace),
		.pod_uid = copy_text(summary, names->pod_uid),
		.workload = copy_text(summary, names->workload),
		.unit = copy_text(summary, names->unit),
		.label = copy_text(summary, names->label),
	};
}

static bool has_key(const void *item, const void *key)
{
	return !memcmp(item, key, sizeof(struct kt_process_key));
}

static const struct kutap_process *copy_process(struct summary *summary,
						const struct kt_interval_sums *sums,
						const struct kt_process_key *key)
{
	uint64_t hash = kt_hash(key, sizeof(*key), 0);
	struct process *process = kt_table_find(&summary->processes, hash, has_key, key);
	const struct kt_process_sum *sum;

	if (process || !key->name)
		return process ? &process->public : NULL;
	process = kt_table_add_new(&summary->processes, hash, sizeof(*process));
	if (!process) {
		summary->out_of_memory = true;
		return NULL;
	}
	sum = kt_table_find(&sums->processes, hash, has_key, key);
	process->key = *key;
	process->cgroup =
		copy_cgroup(summary, kutap_trace_cgroup_names(sums->trace, key->cgroup_id));
	process->public = (struct kutap_process){
		.name = copy_text(summary, key->name),
		.cgroup = &process->cgroup,
		.cpu_ns = sum ? sum->cpu_ns : 0,
		.pid = key->pid,
	};
	return &process->public;
}

/* The table's items, sorted, and then NULL. The caller frees the array. */
static void *sorted_items(struct summary *summary, const struct kt_table *table,
			  int (*compare)(const void *, const void *))
{
	void **items = calloc(table->count + 1, sizeof(*items));
	size_t count = 0;

	summary->out_of_memory |= !items;
	for (size_t i = 0; items && i < table->capacity; i++)
		if (table->slots[i].item)
			items[count++] = table->slots[i].item;
	kt_sort(items, count, compare);
	return items;
}

static int compare_keys(const struct kt_process_key *a, const struct kt_process_key *b)
{
	return KT_ASCENDING(a->pid, b->pid) ?: strcmp(a->name ?: "", b->name ?: "");
}

static int by_cpu(const void *left, const void *right)
{
	const struct kt_process_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return KT_DESCENDING(a->cpu_ns, b->cpu_ns) ?: compare_keys(&a->key, &b->key);
}

static int by_delay(const void *left, const void *right)
{
	const struct kt_delay_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return KT_DESCENDING(a->delay_ns, b->delay_ns)
		?: KT_ASCENDING(a->key.service, b->key.service)
		?: KT_ASCENDING(a->key.cause, b->key.cause)
		?: compare_keys(&a->key.victim, &b->key.victim)
		?: compare_keys(&a->key.culprit, &b->key.culprit);
}

static void add_processes(struct summary *summary, const struct kt_interval_sums *sums)
{
	struct kt_process_sum **sorted = sorted_items(summary, &sums->processes, by_cpu);
	const struct kutap_process **list = new_array(summary, BUSIEST_PROCESSES, sizeof(void *));
	size_t count = 0;

	while (sorted && list && count < BUSIEST_PROCESSES && sorted[count] &&
	       sorted[count]->cpu_ns) {
		list[count] = copy_process(summary, sums, &sorted[count]->key);
		count++;
	}
	summary->public.processes = list;
	summary->public.process_count = count;
	free(sorted);
}

/* Leaves out what may be long polls, and returns how many are left. */
static size_t drop_doubtful(const struct kt_interval_sums *sums, struct kt_delay_sum **sorted)
{
	size_t kept = 0;
	const struct kt_service_sum *service;
	struct kt_delay_sum *sum;

	for (size_t i = 0; (sum = sorted[i]); i++) {
		service = sum->key.service == KT_NO_SERVICE ? NULL
							    : &sums->services[sum->key.service];
		if (!sum->key.is_doubtful ||
		    (service && (service->was_corroborated || kt_is_corroborated(&service->now))))
			sorted[kept++] = sum;
	}
	sorted[kept] = NULL;
	return kept;
}

static void add_delays(struct summary *summary, const struct kt_interval_sums *sums,
		       const struct kutap_causes *causes, struct kt_delay_sum **sorted)
{
	size_t count = drop_doubtful(sums, sorted);
	struct kutap_delay *delays = new_array(summary, count, sizeof(*delays));
	const struct kutap_delay **list = new_array(summary, count, sizeof(void *));

	for (size_t i = 0; delays && list && i < count; i++) {
		const struct kt_delay_sum *sum = sorted[i];

		delays[i] = (struct kutap_delay){
			.delay_ns = sum->delay_ns,
			.service = copy_text(summary,
					     kutap_causes_service_name(causes, sum->key.service)),
			.victim = copy_process(summary, sums, &sum->key.victim),
			.culprit = copy_process(summary, sums, &sum->key.culprit),
			.resource = copy_text(summary, sum->key.resource),
			.verdict = copy_text(summary, sum->verdict),
			.description = copy_text(summary, sum->worst.description),
			.cause = sum->key.cause,
			.flags = sum->flags,
		};
		list[i] = &delays[i];
	}
	summary->public.delays = list;
	summary->public.delay_count = count;
}

/* The main cause is found first, since a wait for a CPU may be spread over many culprits. */
static void sum_delays(const struct kutap_summary *summary, struct kt_delay_sum *const *sorted,
		       uint32_t index, struct kutap_service_summary *service)
{
	const struct kutap_delay *largest[KT_CAUSES] = { 0 };
	int64_t sums_ns[KT_CAUSES] = { 0 };
	uint32_t main_cause = 0;

	for (size_t i = 0; sorted[i]; i++) {
		uint32_t cause = sorted[i]->key.cause;

		if (sorted[i]->key.service != index)
			continue;
		largest[cause] = largest[cause] ?: summary->delays[i];
		kt_add(&service->delay_ns, sorted[i]->delay_ns);
		if (sorted[i]->flags & KUTAP_DELAY_PROVISIONAL)
			kt_add(&service->provisional_ns, sorted[i]->delay_ns);
		service->flags |= sorted[i]->flags;
		kt_add(&sums_ns[cause], sorted[i]->delay_ns);
		if (sums_ns[cause] > sums_ns[main_cause])
			main_cause = cause;
	}
	service->main_delay = largest[main_cause];
}

static bool is_active(const struct kt_service_sum *service, const struct kutap_summary *summary)
{
	const struct kt_service_interval *now = &service->now;

	return now->times.count || now->counts.unsure ||
	       service->active_until_ns > MAX(summary->start_ns, 0);
}

static void add_services(struct summary *summary, struct kt_interval_sums *sums,
			 const struct kutap_causes *causes, struct kt_delay_sum *const *sorted)
{
	struct kutap_summary *public = &summary->public;
	const struct kutap_service_summary **list;
	struct kutap_service_summary *next;
	size_t count = 0;

	for (size_t i = 0; i < sums->service_capacity; i++)
		count += is_active(&sums->services[i], public);
	next = new_array(summary, count, sizeof(*next));
	public->services = list = new_array(summary, count, sizeof(void *));
	for (uint32_t i = 0; !summary->out_of_memory && i < sums->service_capacity; i++) {
		struct kt_service_interval *now = &sums->services[i].now;

		if (!is_active(&sums->services[i], public))
			continue;
		*next = now->counts;
		next->name = copy_text(summary, kutap_causes_service_name(causes, i));
		next->process = copy_process(summary, sums, &sums->services[i].process);
		next->count = now->times.count;
		next->total_ns = now->times.total_ns;
		next->p50_ns = kt_distribution_percentile(&now->times, 50);
		next->p99_ns = kt_distribution_percentile(&now->times, 99);
		next->max_ns = now->times.max_ns;
		sum_delays(public, sorted, i, next);
		next->description = copy_text(summary, now->worst.description);
		list[public->service_count++] = next++;
	}
}

static void add_cpus(struct summary *summary, const struct kutap_period *period)
{
	struct kutap_cpu_use *cpus = new_array(summary, period->cpu_count, sizeof(*cpus));
	const struct kutap_cpu_use **list = new_array(summary, period->cpu_count, sizeof(void *));

	for (size_t i = 0; cpus && list && i < period->cpu_count; i++) {
		cpus[i] = *period->cpus[i];
		list[i] = &cpus[i];
	}
	summary->public.cpus = list;
	summary->public.cpu_count = period->cpu_count;
}

struct kutap_summary *kt_summary_make(struct kt_interval_sums *sums,
				      const struct kutap_causes *causes,
				      const struct kutap_period *period)
{
	const struct kutap_info *info = kutap_trace_info(sums->trace);
	struct summary *summary = calloc(1, sizeof(*summary));
	struct kt_delay_sum **sorted;

	if (!summary)
		return NULL;
	summary->public = (struct kutap_summary){
		.start_ns = period->start_ns,
		.dur_ns = period->dur_ns,
		.lost_events = period->lost_events,
		.host = copy_text(summary, info->host),
		.utc_offset_s = info->utc_offset_s,
	};
	if (info->start_unix_ns)
		summary->public.end_unix_ns =
			kutap_trace_unix_ns(sums->trace, period->start_ns + period->dur_ns);
	sorted = sorted_items(summary, &sums->delays, by_delay);
	if (sorted) {
		add_delays(summary, sums, causes, sorted);
		add_services(summary, sums, causes, sorted);
	}
	free(sorted);
	add_processes(summary, sums);
	add_cpus(summary, period);
	if (!summary->out_of_memory)
		return &summary->public;
	kutap_summary_free(&summary->public);
	return NULL;
}

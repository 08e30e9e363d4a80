// SPDX-License-Identifier: MIT
#include "model/stacks.h"

#include <stdlib.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"
#include "decode/chunks.h"

static const char *const kind_names[] = {
	[KUTAP_STACK_WAIT] = "wait",
	[KUTAP_STACK_WAKER] = "waker",
	[KUTAP_STACK_SAMPLE] = "sample",
};

/* A chunk's thread is looked up only once a sample in the window needs it. */
struct chunk_thread {
	uint32_t tid;
	struct kutap_thread_payload payload;
	const struct kutap_thread *thread;
};

struct visit {
	struct kutap_trace *trace;
	struct kt_selection *selection;
	int64_t to_ns; /* within the trace */
	uint64_t kinds;
	kutap_stack_fn *on_stack; /* or NULL to count */
	void *context;
	uint64_t counts[ARRAY_SIZE(kind_names)];
	int result; /* of on_stack, which must not be taken for damage */
	struct kt_thread_cache *cache;

	/* Of the current chunk. */
	struct chunk_thread *threads;
	size_t thread_count;
	size_t thread_capacity;
	uint64_t ticks;
};

const char *kutap_stack_kind_name(uint32_t kind)
{
	return kind < ARRAY_SIZE(kind_names) ? kind_names[kind] : NULL;
}

static int read_thread(struct visit *visit, struct kt_bytes *in, struct kutap_error *error)
{
	struct chunk_thread thread = { .tid = kt_take_varint(in) & KUTAP_TID_MASK };

	if (!kt_take_copy(in, &thread.payload, sizeof(thread.payload)))
		return -EBADMSG;
	if (!kt_reserve(visit->threads, visit->thread_capacity, visit->thread_count + 1))
		return kt_no_memory(error);
	visit->threads[visit->thread_count++] = thread;
	return 0;
}

static int find_thread(struct visit *visit, uint64_t number, const struct kutap_thread **result,
		       struct kutap_error *error)
{
	struct chunk_thread *known;
	int err = 0;

	if (!number || number > visit->thread_count)
		return -EBADMSG;
	known = &visit->threads[number - 1];
	if (!known->thread)
		err = kt_threads_add_record(visit->cache, known->tid, &known->payload,
					    &known->thread, error);
	*result = known->thread;
	return err;
}

/* Sets the sample's times. False if it is not in the window. */
static bool clip(const struct visit *visit, struct kutap_stack_sample *sample, int64_t start_ns,
		 int64_t end_ns)
{
	int64_t from_ns = visit->selection->from_ns;

	sample->start_ns = MAX(start_ns, from_ns);
	sample->dur_ns = (sample->kind == KUTAP_STACK_WAIT ? MIN(end_ns, visit->to_ns) : end_ns) -
			 sample->start_ns;
	if (end_ns < start_ns)
		return false;
	if (sample->kind == KUTAP_STACK_SAMPLE)
		return start_ns >= from_ns && start_ns < visit->to_ns;
	if (sample->kind == KUTAP_STACK_WAKER)
		return end_ns > from_ns && end_ns <= visit->to_ns;
	return sample->dur_ns > 0;
}

static int read_sample(struct visit *visit, struct kt_bytes *in, struct kutap_error *error)
{
	struct kt_selection *selection = visit->selection;
	uint64_t kind = kt_take_varint(in), cpu = kt_take_varint(in);
	uint64_t thread = kt_take_varint(in), woken = kt_take_varint(in);
	uint64_t stack = kt_take_varint(in);
	uint64_t start = visit->ticks += kt_unzigzag(kt_take_varint(in));
	uint64_t end = start + kt_take_varint(in);
	struct kutap_stack_sample sample = { .kind = kind, .cpu = cpu - 1 };
	int err;

	if (in->overrun || cpu > KT_MAX_CPUS || stack >> KT_STACK_FLAG_BITS >= KT_MAX_STACK_NODES)
		return -EBADMSG;
	if (kind >= ARRAY_SIZE(kind_names) || !(visit->kinds & KUTAP_BIT(kind)) ||
	    !kt_selection_has_cpu(selection,
				  kind == KUTAP_STACK_WAIT ? KUTAP_NO_CPU : sample.cpu) ||
	    !clip(visit, &sample, kt_trace_clamped_ns(visit->trace, start),
		  kt_trace_clamped_ns(visit->trace, end)))
		return 0;
	err = find_thread(visit, thread, &sample.thread, error);
	if (!err && kind == KUTAP_STACK_WAKER)
		err = find_thread(visit, woken, &sample.woken, error);
	if (err || !(kt_selection_has_thread(selection, sample.thread) ||
		     (sample.woken && kt_selection_has_thread(selection, sample.woken))))
		return err;
	visit->counts[kind]++;
	if (!visit->on_stack)
		return 0;
	err = kt_stack_table_find(visit->trace, stack, &sample.stack, error);
	if (!err)
		visit->result = visit->on_stack(&sample, visit->context);
	return err ?: !!visit->result;
}

static int read_record(uint64_t type, struct kt_bytes *body, void *visit, struct kutap_error *error)
{
	if (type == KT_STACK_THREAD)
		return read_thread(visit, body, error);
	return type == KT_STACK_SAMPLE ? read_sample(visit, body, error) : 0;
}

static bool touches_window(const struct visit *visit, const struct kt_index_entry *chunk)
{
	uint64_t end = chunk->ticks + chunk->cpu * KT_SAMPLES_UNIT_TICKS;

	return kt_trace_clamped_ns(visit->trace, chunk->ticks) <= visit->to_ns &&
	       (chunk->cpu == UINT32_MAX ||
		kt_trace_clamped_ns(visit->trace, end) >= visit->selection->from_ns);
}

static int read_chunks(struct visit *visit, uint8_t *payload, struct kutap_error *error)
{
	const struct kt_stack_table *table = &visit->trace->stacks;
	struct kt_chunks chunks = { .trace = visit->trace };
	int result = kt_stack_table_load(visit->trace, error);

	visit->cache->is_unordered = true;
	for (size_t i = 0; i < table->chunk_count && !result; i++) {
		const struct kt_index_entry *chunk = &table->chunks[i];

		if (chunk->type != KT_CHUNK_SAMPLES || !touches_window(visit, chunk))
			continue;
		visit->thread_count = visit->ticks = 0;
		result = kt_stack_chunk_read(&chunks, chunk, payload, read_record, visit, error);
	}
	kt_chunks_free(&chunks);
	return visit->result ?: result;
}

static int run(struct visit *visit, struct kutap_error *error)
{
	struct kutap_trace *trace = visit->trace;
	uint8_t *payload;
	int result;

	if (!trace->stacks.chunk_count)
		return 0;
	visit->to_ns = MIN(visit->selection->to_ns, trace->info.duration_ns);
	visit->kinds = visit->kinds ?: UINT64_MAX;
	visit->cache = kt_thread_cache_new(trace);
	payload = malloc(KT_MAX_CHUNK_BYTES);
	result = payload && visit->cache ? read_chunks(visit, payload, error) : kt_no_memory(error);
	kt_thread_cache_free(visit->cache);
	free(visit->threads);
	free(payload);
	return result;
}

int kt_stacks_visit(struct kutap_trace *trace, struct kt_selection *selection, uint64_t kinds,
		    kutap_stack_fn *on_stack, void *context, struct kutap_error *error)
{
	return run(&(struct visit){ trace, selection, .kinds = kinds, .on_stack = on_stack,
				    .context = context },
		   error);
}

int kutap_stacks_visit(struct kutap_trace *trace, const struct kutap_stack_options *theirs,
		       kutap_stack_fn *on_stack, void *context, struct kutap_error *error)
{
	struct kutap_stack_options options;
	struct kt_selection selection;
	int result = kt_struct_import(&options, sizeof(options), theirs, error);

	if (result)
		return result;
	result = kt_selection_init(&selection, trace, options.selection, error)
			 ?: kt_stacks_visit(trace, &selection, options.kinds, on_stack, context,
					    error);
	kt_selection_free(&selection);
	return result;
}

int kutap_stacks_count(struct kutap_trace *trace, const struct kutap_selection *given,
		       uint64_t *counts, size_t kind_count, struct kutap_error *error)
{
	struct kt_selection selection;
	struct visit visit = { trace, &selection };
	int err = kt_selection_init(&selection, trace, given, error) ?: run(&visit, error);

	for (size_t kind = 0; kind < kind_count; kind++)
		counts[kind] = kind < ARRAY_SIZE(visit.counts) ? visit.counts[kind] : 0;
	kt_selection_free(&selection);
	return err;
}

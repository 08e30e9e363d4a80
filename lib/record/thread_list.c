// SPDX-License-Identifier: MIT
/* Lists the threads that are on no CPU, and asks /proc what they wait for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format/events.h"
#include "format/thread_states.h"
#include "record/system.h"
#include "record/procfs.h"
#include "record/recorder.h"

/* /proc takes microseconds for each file, so with very many threads it is read only this long. */
#define STATES_BUDGET_NS (2 * NS_PER_S)
#define STALLED_BUDGET_NS (250 * NS_PER_MS)
#define IDLE_BUDGET_NS (50 * NS_PER_MS)
/* Listing stops once a ring has advanced by this fraction, lest a snapshot lose the stall. */
#define RING_SHARE 8
/* The list takes at most this fraction of the spare memory, and of a file's limit. */
#define ROOM_SHARE 8
/* However short memory and the rings are, this many threads are listed, plus stalled ones. */
#define MIN_COUNT 256
#define STALLED_RESERVE 256

struct lister {
	struct kutap_recorder *recorder;
	struct kt_thread_list *list;
	struct kt_proc_reader *reader;
	uint64_t *first_heads; /* by ring */
	size_t ring_count;
	size_t min_count; /* of the list's first entries, read even if the rings move */

	size_t indexes[KT_PROC_BATCH]; /* of the entries being read */
	struct kt_proc_read reads[KT_PROC_BATCH];
	size_t count;
};

typedef bool choose_fn(const struct kutap_thread_state_entry *entry);
typedef int read_fn(struct lister *lister);

static bool is_unknown(const struct kutap_thread_state_entry *entry)
{
	return entry->state == KUTAP_TASK_UNKNOWN;
}

static bool is_blocked(const struct kutap_thread_state_entry *entry)
{
	return entry->state == KUTAP_TASK_BLOCKED || entry->state == KUTAP_TASK_IO;
}

static bool is_asleep(const struct kutap_thread_state_entry *entry)
{
	return entry->state == KUTAP_TASK_SLEEPING &&
	       !(entry->thread.flags & KUTAP_PAYLOAD_KERNEL_THREAD);
}

int kt_thread_list_add(struct kt_thread_list *list, const struct kutap_thread_state_entry *entry)
{
	bool is_stalled = is_blocked(entry) || entry->state == KUTAP_TASK_RUNNABLE;

	if (list->count >= MAX(list->max_count, MIN_COUNT) + (is_stalled ? STALLED_RESERVE : 0)) {
		list->left_out++;
		return 0;
	}
	if (!kt_reserve(list->entries, list->capacity, list->count + 1))
		return -ENOMEM;
	list->entries[list->count++] = *entry;
	return 0;
}

static uint8_t state_of(char letter)
{
	switch (letter) {
	case 'R':
		return KUTAP_TASK_RUNNABLE;
	case 'S':
		return KUTAP_TASK_SLEEPING;
	case 'D':
		return KUTAP_TASK_BLOCKED;
	case 'T':
	case 't':
		return KUTAP_TASK_STOPPED;
	case 'I':
	case 'P':
		return KUTAP_TASK_PARKED;
	default:
		return KUTAP_TASK_DEAD;
	}
}

static int read_states(struct lister *lister)
{
	kt_proc_reader_read(lister->reader, "stat", lister->reads, lister->count);
	for (size_t i = 0; i < lister->count; i++) {
		struct kutap_thread_state_entry *entry = &lister->list->entries[lister->indexes[i]];
		struct kutap_thread_payload *thread = &entry->thread;
		struct kt_proc_status status;
		struct kt_proc_stat stat;

		entry->state = KUTAP_TASK_DEAD;
		if (!lister->reads[i].text || !kt_proc_parse_stat(lister->reads[i].text, &stat)) {
			if (!kt_proc_status(entry->tid, &status))
				continue;
			kt_proc_stat_from_status(&status, &stat);
		}
		entry->state = state_of(stat.state);
		entry->cpu = stat.cpu;
		thread->flags = stat.is_kernel ? KUTAP_PAYLOAD_KERNEL_THREAD : 0;
		thread->priority = stat.priority;
		if (!thread->start_ns)
			thread->start_ns =
				kt_proc_start_ns(&stat, lister->list->boot_minus_monotonic_ns);
		memcpy(thread->name, stat.name, sizeof(thread->name));
	}
	return 0;
}

/* "NUMBER ARGUMENT... STACK_POINTER PC", where the number is -1 outside a call. */
static uint16_t slot_of(const char *text)
{
	uint64_t numbers[9];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		char *end;

		numbers[i] = strtoull(text, &end, 0);
		if (end == text)
			return KUTAP_SLOT_NONE;
		text = end;
	}
	return kt_syscall_slot(numbers[0], numbers[7] >> 32 ? 0 : KUTAP_FLAG_COMPAT);
}

static void read_calls(struct lister *lister)
{
	kt_proc_reader_read(lister->reader, "syscall", lister->reads, lister->count);
	for (size_t i = 0; i < lister->count; i++) {
		struct kutap_thread_state_entry *entry = &lister->list->entries[lister->indexes[i]];

		if (lister->reads[i].text && !(entry->thread.flags & KUTAP_PAYLOAD_KERNEL_THREAD))
			entry->slot = slot_of(lister->reads[i].text);
	}
}

static int read_details(struct lister *lister)
{
	struct kt_thread_list *list = lister->list;

	if (list->is_from_proc)
		read_calls(lister);
	kt_proc_reader_read(lister->reader, "wchan", lister->reads, lister->count);
	for (size_t i = 0; i < lister->count; i++) {
		struct kutap_thread_state_entry *entry = &list->entries[lister->indexes[i]];
		const char *text = lister->reads[i].text;

		if (!text || *text == '0')
			continue;
		/* Nothing else in /proc tells a frozen thread from one that sleeps. */
		if (!strcmp(text, "do_freezer_trap") || !strcmp(text, "__refrigerator")) {
			entry->state = KUTAP_TASK_STOPPED;
			entry->frozen = true;
			entry->slot = KUTAP_SLOT_NONE;
		}
		/* Without a suffix of the compiler's, such as ".constprop.0". */
		list->wait_channels[lister->indexes[i]] = strndup(text, strcspn(text, "."));
		if (!list->wait_channels[lister->indexes[i]])
			return -ENOMEM;
	}
	return 0;
}

static bool rings_have_moved(const struct lister *lister)
{
	for (size_t i = 0; i < lister->ring_count; i++) {
		const struct kt_ring *ring = &lister->recorder->rings.all[i];

		if (kt_ring_head(ring) - lister->first_heads[i] > MAX(ring->length / RING_SHARE, 1))
			return true;
	}
	return false;
}

/* The first batch is always read, so that a hung thread is described however busy the CPUs are. */
static int read_chosen(struct lister *lister, choose_fn *choose, read_fn *read, int64_t budget_ns,
		       struct kutap_error *error)
{
	struct kutap_recorder *recorder = lister->recorder;
	const struct kt_thread_list *list = lister->list;
	uint64_t until_ticks =
		recorder->latest.ticks + kt_source_ticks(recorder->source, budget_ns);
	size_t next = 0;
	int err;

	do {
		for (lister->count = 0; next < list->count && lister->count < KT_PROC_BATCH;
		     next++) {
			const struct kutap_thread_state_entry *entry = &list->entries[next];

			if (!choose(entry))
				continue;
			lister->indexes[lister->count] = next;
			lister->reads[lister->count++] =
				(struct kt_proc_read){ entry->thread.pid, entry->tid };
		}
		if (!lister->count)
			return 0;
		err = read(lister) ? kt_no_memory(error) : kt_recorder_collect(recorder, error);
	} while (!err && recorder->latest.ticks < until_ticks &&
		 (next < lister->min_count || !rings_have_moved(lister)));
	return err;
}

static int open_lister(struct lister *lister, struct kutap_error *error)
{
	const struct kt_rings *rings = &lister->recorder->rings;

	lister->reader = kt_proc_reader_open();
	lister->first_heads = calloc(rings->count + 1, sizeof(*lister->first_heads));
	if (!lister->reader || !lister->first_heads)
		return kt_no_memory(error);
	lister->ring_count = rings->count;
	for (size_t i = 0; i < rings->count; i++)
		lister->first_heads[i] = kt_ring_head(&rings->all[i]);
	return 0;
}

static void close_lister(struct lister *lister)
{
	kt_proc_reader_close(lister->reader);
	free(lister->first_heads);
}

static int find_states(struct kutap_recorder *recorder, struct kt_thread_list *list,
		       struct kutap_error *error)
{
	struct lister lister = { .recorder = recorder, .list = list, .min_count = MIN_COUNT };
	int err = open_lister(&lister, error)
			  ?: read_chosen(&lister, is_unknown, read_states, STATES_BUDGET_NS, error);

	close_lister(&lister);
	for (size_t i = 0; i < list->count; i++)
		list->left_out += is_unknown(&list->entries[i]);
	return err;
}

int kt_thread_list_make(struct kutap_recorder *recorder, struct kt_thread_list *list,
			uint64_t max_file_bytes, struct kutap_error *error)
{
	struct kt_source *source = recorder->source;
	struct kt_spare_memory spare;
	int err = kt_recorder_collect(recorder, error);

	/* After a stop, the list would be of a later time than the trace. */
	if (err || !recorder->running)
		return err;
	kt_spare_memory_read(&spare);
	/* A line of the file takes about as much as an entry, and both are in memory at once. */
	list->max_count =
		MIN(spare.bytes / 2, max_file_bytes) / ROOM_SHARE / sizeof(*list->entries);
	list->begin_ticks = recorder->latest.ticks;
	err = source->operations->list_threads(source, list, error);
	if (err || !list->count)
		return err;
	err = (list->is_from_proc ? find_states(recorder, list, error) : 0)
		      ?: kt_recorder_collect(recorder, error);
	list->end_ticks = recorder->latest.ticks;
	return err;
}

int kt_thread_list_describe(struct kutap_recorder *recorder, struct kt_thread_list *list,
			    struct kutap_error *error)
{
	struct lister lister = { .recorder = recorder, .list = list };
	int err;

	if (!list->count || !kt_proc_in_init_pidns())
		return 0;
	list->wait_channels = calloc(list->count, sizeof(*list->wait_channels));
	if (!list->wait_channels)
		return kt_no_memory(error);
	err = open_lister(&lister, error)
		?: kt_recorder_collect(recorder, error)
		?: read_chosen(&lister, is_blocked, read_details, STALLED_BUDGET_NS, error)
		?: read_chosen(&lister, is_asleep, read_details, IDLE_BUDGET_NS, error);
	close_lister(&lister);
	return err;
}

static int put_text(void *sink, uint32_t scope, uint64_t id, const char *text,
		    struct kutap_error *error)
{
	return kt_put_name(sink, KT_NAME_THREAD_STATES, scope, id, text, error);
}

int kt_thread_list_put(const struct kt_thread_list *list, const struct kt_name_sink *sink,
		       struct kutap_error *error)
{
	struct kt_thread_states_writer writer = { .put = put_text, .context = (void *)sink };
	char warning[160];
	int err = 0;

	if (!list->end_ticks)
		return 0;
	for (size_t i = 0; i < list->count && !err; i++)
		if (!is_unknown(&list->entries[i]) && list->entries[i].state != KUTAP_TASK_DEAD)
			err = kt_thread_states_add(
				&writer, &list->entries[i],
				list->wait_channels ? list->wait_channels[i] : NULL, error);
	err = err ?: kt_thread_states_finish(&writer, list->begin_ticks, list->end_ticks, error);
	if (err || !list->left_out)
		return err;
	snprintf(warning, sizeof(warning),
		 "there was no time or memory to note the states of %zu threads, so one that never "
		 "ran may be missing",
		 list->left_out);
	return kt_put_name(sink, KT_NAME_FACT, KT_WARNING_THREADS_LEFT_OUT, KT_FACT_WARNING,
			   warning, error);
}

void kt_thread_list_free(struct kt_thread_list *list)
{
	for (size_t i = 0; list->wait_channels && i < list->count; i++)
		free(list->wait_channels[i]);
	free(list->wait_channels);
	free(list->entries);
	*list = (struct kt_thread_list){ 0 };
}

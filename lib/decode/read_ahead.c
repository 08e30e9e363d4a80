// SPDX-License-Identifier: MIT
#include "decode/read_ahead.h"

#include <string.h>

#include "base/error.h"
#include "base/worker.h"

#define BATCH_EVENTS 1024
#define BATCHES 16
/* A side that had to wait sleeps until it has this many to work on, since a wakeup is slow. */
#define WAKE_BATCHES (BATCHES / 2)
/* A batch ends once it holds this much text and data. */
#define TEXT_BYTES 65536
#define PREFETCH_BYTES 2048

#define NOTE_THREAD KT_AHEAD_FIRST_NOTE /* thread */
#define NOTE_DAMAGE (KT_AHEAD_FIRST_NOTE + 1) /* name */

struct batch {
	size_t count;
	struct kutap_event events[BATCH_EVENTS];
	uint64_t text[(TEXT_BYTES + KT_EVENT_TEXT_BYTES) / 8];
};

struct kt_read_ahead {
	/* The worker's, until it has ended. */
	struct kt_findings findings; /* first, so that the pointers convert */
	struct kt_merge *merge;
	struct kt_thread_cache *cache;
	struct batch *batch; /* that it is filling */
	struct kutap_event *next;
	char *text;
	bool saw_cancel;
	int result;
	struct kutap_error failure;

	pthread_t thread;
	bool holds_batch; /* the reader does */

	pthread_mutex_t lock;
	pthread_cond_t changed; /* only one side can be waiting */
	uint64_t filled; /* batches, since the start */
	uint64_t emptied;
	bool ended;
	bool cancelled;

	struct batch batches[BATCHES];
};

static void begin_batch(struct kt_read_ahead *ahead, uint64_t number)
{
	ahead->batch = &ahead->batches[number % BATCHES];
	ahead->next = ahead->batch->events;
	ahead->text = (char *)ahead->batch->text;
}

/* Hands the batch over, and waits for room. After a cancel nobody reads, so any batch will do. */
static __attribute__((noinline)) void end_batch(struct kt_read_ahead *ahead, bool is_last)
{
	ahead->batch->count = ahead->next - ahead->batch->events;
	pthread_mutex_lock(&ahead->lock);
	ahead->filled++;
	ahead->ended = is_last;
	if (is_last || ahead->filled - ahead->emptied == WAKE_BATCHES)
		pthread_cond_signal(&ahead->changed);
	if (!is_last && ahead->filled - ahead->emptied == BATCHES)
		while (!ahead->cancelled && ahead->filled - ahead->emptied > BATCHES - WAKE_BATCHES)
			pthread_cond_wait(&ahead->changed, &ahead->lock);
	ahead->saw_cancel = ahead->cancelled;
	pthread_mutex_unlock(&ahead->lock);
	begin_batch(ahead, ahead->filled);
}

/*
 * The reader's core last had these bytes. Between the chiplets of a server it takes 200 ns to get
 * them back, so that must begin well before they are written.
 */
static inline void prefetch_for_writing(const void *now)
{
	const char *later = (const char *)now + PREFETCH_BYTES;

#ifdef __x86_64__
	/* The compiler would only prefetch for reading. Every x86-64 accepts this. */
	__asm__("prefetchw (%0); prefetchw 64(%0)" : : "r"(later));
#else
	__builtin_prefetch(later, 1);
	__builtin_prefetch(later + 64, 1);
#endif
}

/* Adds the event that has been written at `next`. */
static inline void commit(struct kt_read_ahead *ahead)
{
	prefetch_for_writing(ahead->next);
	if (unlikely(++ahead->next == ahead->batch->events + BATCH_EVENTS ||
		     ahead->text >= (char *)ahead->batch->text + TEXT_BYTES))
		end_batch(ahead, false);
}

static void note_thread(struct kt_findings *findings, const struct kutap_thread *thread)
{
	struct kt_read_ahead *ahead = (struct kt_read_ahead *)findings;

	*ahead->next = (struct kutap_event){ .type = NOTE_THREAD, .thread = thread };
	commit(ahead);
}

static void note_damage(struct kt_findings *findings, uint64_t offset, const char *text)
{
	struct kt_read_ahead *ahead = (struct kt_read_ahead *)findings;

	*ahead->next = (struct kutap_event){
		.type = NOTE_DAMAGE,
		.name = kt_text_keep(&ahead->text, text, strlen(text) + 1),
	};
	commit(ahead);
}

int kt_read_ahead_take_note(struct kt_merge *merge, const struct kutap_event *note,
			    struct kutap_error *error)
{
	if (likely(note->type == NOTE_THREAD))
		return kt_threads_take(merge->cache, note->thread, error);
	kt_trace_damaged(merge->trace, "%s", note->name);
	return 0;
}

/* Queues the decoder's events up to the limit. False at the end of the window. */
static bool queue_events(struct kt_read_ahead *ahead, struct kt_decoder *decoder, int64_t limit_ns)
{
	uint32_t stream_mark = decoder->stream == KT_STREAM_ENTRIES ? 0 : KT_AHEAD_TRACEPOINT;
	int64_t last_wanted_ns = ahead->merge->wanted_until_ns - 1;

	if (decoder->next->time_ns > last_wanted_ns)
		return false;
	limit_ns = MIN(limit_ns, last_wanted_ns);
	do {
		const struct kutap_event *event = decoder->next++;

		*ahead->next = *event;
		if (kt_event_borrows(event)) {
			prefetch_for_writing(ahead->text);
			kt_event_keep(ahead->next, &ahead->text);
		}
		ahead->next->type = event->type | stream_mark;
		commit(ahead);
	} while (decoder->next < decoder->last && decoder->next->time_ns <= limit_ns);
	return true;
}

static void *work(void *context)
{
	struct kt_read_ahead *ahead = context;
	struct kt_decoder *decoder;
	int64_t limit_ns;
	int result;

	do
		result = kt_merge_next(ahead->merge, &decoder, &limit_ns, &ahead->failure);
	while (result > 0 && queue_events(ahead, decoder, limit_ns) && !ahead->saw_cancel);
	ahead->result = MIN(result, 0);
	end_batch(ahead, true);
	return NULL;
}

static void destroy(struct kt_read_ahead *ahead)
{
	kt_merge_redirect(ahead->merge, ahead->merge->cache, NULL);
	kt_thread_cache_free(ahead->cache);
	pthread_cond_destroy(&ahead->changed);
	pthread_mutex_destroy(&ahead->lock);
	free(ahead);
}

struct kt_read_ahead *kt_read_ahead_start(struct kt_merge *merge)
{
	struct kt_read_ahead *ahead = merge->feed->redirect ? malloc(sizeof(*ahead)) : NULL;

	if (!ahead)
		return NULL;
	/* A short trace touches few of the batches' pages. */
	memset(ahead, 0, offsetof(struct kt_read_ahead, batches));
	ahead->findings = (struct kt_findings){ note_thread, note_damage };
	ahead->merge = merge;
	pthread_mutex_init(&ahead->lock, NULL);
	pthread_cond_init(&ahead->changed, NULL);
	begin_batch(ahead, 0);
	ahead->cache = kt_thread_cache_new(merge->trace);
	if (ahead->cache) {
		kt_merge_redirect(merge, ahead->cache, &ahead->findings);
		if (kt_worker_start(&ahead->thread, KT_READER_STACK_BYTES, work, ahead))
			return ahead;
	}
	destroy(ahead);
	return NULL;
}

void kt_read_ahead_free(struct kt_read_ahead *ahead)
{
	if (!ahead)
		return;
	pthread_mutex_lock(&ahead->lock);
	ahead->cancelled = true;
	pthread_cond_signal(&ahead->changed);
	pthread_mutex_unlock(&ahead->lock);
	pthread_join(ahead->thread, NULL);
	destroy(ahead);
}

int kt_read_ahead_next(struct kt_read_ahead *ahead, struct kutap_event **events,
		       struct kutap_event **end, struct kutap_error *error)
{
	struct batch *batch;

	pthread_mutex_lock(&ahead->lock);
	ahead->emptied += ahead->holds_batch;
	if (ahead->filled - ahead->emptied == BATCHES - WAKE_BATCHES)
		pthread_cond_signal(&ahead->changed);
	if (ahead->filled == ahead->emptied)
		while (!ahead->ended && ahead->filled - ahead->emptied < WAKE_BATCHES)
			pthread_cond_wait(&ahead->changed, &ahead->lock);
	ahead->holds_batch = ahead->filled > ahead->emptied;
	pthread_mutex_unlock(&ahead->lock);
	if (!ahead->holds_batch)
		return ahead->result ? kt_error_copy(error, &ahead->failure) : 0;
	batch = &ahead->batches[ahead->emptied % BATCHES];
	*events = batch->events;
	*end = batch->events + batch->count;
	return 1;
}

// SPDX-License-Identifier: MIT
#include "format/compressors.h"

#include <stdlib.h>
#include <string.h>

#include "base/worker.h"

/* Enough that a thread which loses its CPU for a moment does not leave the others idle. */
#define JOBS_PER_THREAD 4
#define STACK_BYTES (256 << 10)

struct job {
	struct kt_chunk chunk;
	const void *payload; /* NULL until it is done; under the lock */
	uint64_t data[KT_MAX_STREAM_CHUNK_BYTES / sizeof(uint64_t)];
	uint8_t packed[KT_MAX_STREAM_CHUNK_BYTES];
};

/* Jobs are numbered as they come, and lie in a ring: taken <= begun <= added. */
struct kt_compressors {
	pthread_mutex_t lock; /* covers is_closing, begun and changes of added */
	pthread_cond_t has_work;
	pthread_cond_t has_result;
	bool is_closing;
	uint64_t taken;
	uint64_t begun;
	uint64_t added;
	struct job *jobs;
	size_t job_count;
	size_t thread_count;
	pthread_t threads[];
};

const void *kt_chunk_encode(struct kt_codec_state *state, struct kt_chunk *chunk, void *packed,
			    const void *data, size_t bytes)
{
	int stored =
		state && chunk->codec ? kt_compress(state, chunk->codec, packed, data, bytes) : 0;

	/* Also if memory is short: an uncompressed chunk loses nothing. */
	if (stored <= 0) {
		chunk->codec = KT_CODEC_NONE;
		stored = bytes;
	} else {
		data = packed;
	}
	chunk->raw_bytes = bytes;
	chunk->stored_bytes = stored;
	chunk->checksum = kt_checksum(data, stored);
	return data;
}

static void *compress_jobs(void *context)
{
	struct kt_compressors *compressors = context;
	struct kt_codec_state state = { 0 };

	pthread_mutex_lock(&compressors->lock);
	while (!compressors->is_closing) {
		const void *payload;
		struct job *job;

		if (compressors->begun == compressors->added) {
			pthread_cond_wait(&compressors->has_work, &compressors->lock);
			continue;
		}
		job = &compressors->jobs[compressors->begun++ % compressors->job_count];
		pthread_mutex_unlock(&compressors->lock);
		payload = kt_chunk_encode(&state, &job->chunk, job->packed, job->data,
					  job->chunk.raw_bytes);
		pthread_mutex_lock(&compressors->lock);
		job->payload = payload;
		pthread_cond_signal(&compressors->has_result);
	}
	pthread_mutex_unlock(&compressors->lock);
	kt_codec_free(&state);
	return NULL;
}

struct kt_compressors *kt_compressors_open(size_t threads)
{
	struct kt_compressors *compressors =
		calloc(1, sizeof(*compressors) + threads * sizeof(*compressors->threads));

	if (!compressors)
		return NULL;
	pthread_mutex_init(&compressors->lock, NULL);
	pthread_cond_init(&compressors->has_work, NULL);
	pthread_cond_init(&compressors->has_result, NULL);
	compressors->job_count = threads * JOBS_PER_THREAD;
	compressors->jobs = calloc(compressors->job_count, sizeof(*compressors->jobs));
	while (compressors->jobs && compressors->thread_count < threads &&
	       kt_worker_start(&compressors->threads[compressors->thread_count], STACK_BYTES,
			       compress_jobs, compressors))
		compressors->thread_count++;
	if (compressors->thread_count)
		return compressors;
	kt_compressors_close(compressors);
	return NULL;
}

void kt_compressors_close(struct kt_compressors *compressors)
{
	if (!compressors)
		return;
	pthread_mutex_lock(&compressors->lock);
	compressors->is_closing = true;
	pthread_mutex_unlock(&compressors->lock);
	pthread_cond_broadcast(&compressors->has_work);
	for (size_t i = 0; i < compressors->thread_count; i++)
		pthread_join(compressors->threads[i], NULL);
	pthread_cond_destroy(&compressors->has_work);
	pthread_cond_destroy(&compressors->has_result);
	pthread_mutex_destroy(&compressors->lock);
	free(compressors->jobs);
	free(compressors);
}

size_t kt_compressors_pending(const struct kt_compressors *compressors)
{
	return compressors ? compressors->added - compressors->taken : 0;
}

bool kt_compressors_are_full(const struct kt_compressors *compressors)
{
	return kt_compressors_pending(compressors) == compressors->job_count;
}

void kt_compressors_add(struct kt_compressors *compressors, const struct kt_chunk *chunk,
			const void *data, size_t bytes)
{
	struct job *job = &compressors->jobs[compressors->added % compressors->job_count];

	job->chunk = *chunk;
	job->chunk.raw_bytes = bytes;
	memcpy(job->data, data, bytes);
	pthread_mutex_lock(&compressors->lock);
	job->payload = NULL;
	compressors->added++;
	pthread_mutex_unlock(&compressors->lock);
	pthread_cond_signal(&compressors->has_work);
}

const void *kt_compressors_take(struct kt_compressors *compressors, struct kt_chunk *chunk)
{
	struct job *job = &compressors->jobs[compressors->taken++ % compressors->job_count];

	pthread_mutex_lock(&compressors->lock);
	while (!job->payload)
		pthread_cond_wait(&compressors->has_result, &compressors->lock);
	pthread_mutex_unlock(&compressors->lock);
	*chunk = job->chunk;
	return job->payload;
}

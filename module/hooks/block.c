// SPDX-License-Identifier: GPL-2.0-only
/* Block I/O: its submission, its issue to the device and its completion. Readers match them up. */
#include "recording.h"

#if defined(KUTAP_HAVE_TRACE_EVENTS_BLOCK_H) && defined(KUTAP_HAVE_BLOCK) && defined(CONFIG_BLOCK)
#include <linux/blk-mq.h>
#include <trace/events/block.h>

static void record_io(void *data, u32 type, dev_t device, u64 sector, u32 sectors)
{
	const u64 payload[] = { sectors ? sector : 0, device };

	kutap_record_payload(data, type, sectors, payload, ARRAY_SIZE(payload));
}

/* By now the sector is the whole disk's, not a partition's. */
static void on_queue(void *data, struct bio *bio)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);
	u64 payload[] = { 0, bio_dev(bio), 0 };

	if (bio->bi_opf & REQ_PREFLUSH && kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&ctx.writer->ring, ctx.now, KUTAP_RECORD_BLOCK_QUEUE, 0,
				      payload, ARRAY_SIZE(payload), 1);
	payload[0] = bio->bi_iter.bi_sector;
	payload[2] = bio_op(bio) == REQ_OP_WRITE;
	if (bio_sectors(bio) && kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&ctx.writer->ring, ctx.now, KUTAP_RECORD_BLOCK_QUEUE,
				      bio_sectors(bio), payload, ARRAY_SIZE(payload), 1);
	kutap_writer_end(ctx);
}

static void on_older_queue(void *data, struct request_queue *queue, struct bio *bio)
{
	on_queue(data, bio);
}

static __always_inline void record_request(void *data, u32 type, struct request *request, u32 bytes)
{
#ifdef KUTAP_HAVE_RQ_DISK
	struct gendisk *disk = request->rq_disk;
#else
	struct gendisk *disk = request->q->disk;
#endif

	/* A request that needed a flush completes once more, with no bytes. */
	if (disk && !blk_rq_is_passthrough(request) && (bytes || req_op(request) == REQ_OP_FLUSH))
		record_io(data, type, disk_devt(disk), blk_rq_pos(request), bytes >> SECTOR_SHIFT);
}

static void on_issue(void *data, struct request *request)
{
	record_request(data, KUTAP_RECORD_BLOCK_ISSUE, request, blk_rq_bytes(request));
}

static void on_older_issue(void *data, struct request_queue *queue, struct request *request)
{
	on_issue(data, request);
}

static void on_complete(void *data, struct request *request, blk_status_t status,
			unsigned int bytes)
{
	record_request(data, KUTAP_RECORD_BLOCK_COMPLETE, request, bytes);
}

static void on_older_complete(void *data, struct request *request, int error, unsigned int bytes)
{
	on_complete(data, request, BLK_STS_OK, bytes);
}

/* Only for what was never part of a request. A driver may have advanced it to its end. */
static void on_bio_complete(void *data, struct request_queue *queue, struct bio *bio)
{
	u32 used_up = !bio_sectors(bio) && !(bio->bi_opf & REQ_PREFLUSH);

	if (!used_up || bio->bi_iter.bi_sector)
		record_io(data, KUTAP_RECORD_BLOCK_COMPLETE, bio_dev(bio),
			  bio->bi_iter.bi_sector - used_up, bio_sectors(bio) + used_up);
}

static void on_older_bio_complete(void *data, struct request_queue *queue, struct bio *bio,
				  int error)
{
	on_bio_complete(data, queue, bio);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(block_bio_complete, on_bio_complete),
	KUTAP_PROBE(block_bio_complete, on_older_bio_complete),
	KUTAP_PROBE(block_rq_complete, on_complete),
	KUTAP_PROBE(block_rq_complete, on_older_complete),
	KUTAP_PROBE(block_rq_issue, on_issue),
	KUTAP_PROBE(block_rq_issue, on_older_issue),
	KUTAP_PROBE(block_bio_queue, on_queue),
	KUTAP_PROBE(block_bio_queue, on_older_queue),
	{},
};

const struct kutap_hook kutap_block_hook = { .probes = probes };

#else

const struct kutap_hook kutap_block_hook;

#endif

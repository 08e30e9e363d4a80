// SPDX-License-Identifier: MIT
/*
 * The kernel splits and merges what is submitted, so an issue or a completion is matched with
 * submissions by the sectors that they share. A flush matches the flushes that are waiting for it.
 * A device without a queue of its own, such as dm or md, has no issues.
 */
#include "model/disks.h"

#include <string.h>
#include <sys/queue.h>

#include "model/blockers.h"

#define MAX_DEVICES 1024
#define MAX_IOS 8192 /* in flight on one device */
#define MAX_ALL_IOS 65536
/* An older submission's completion was missed, if the device still completes others. */
#define STALE_NS (30 * NS_PER_S)
/* A device that has issued none of so many is taken to have no queue. */
#define MAX_BEFORE_ISSUE 16
#define SERVED 256
#define JOURNAL_SLEEPS 64
#define DIRTY_HALF_LIFE_NS (2 * NS_PER_S)
#define DIRTY_UNIT_SECTORS 2

/* What it takes to blame another process, in the units of weight(). */
#define MIN_BLAMED_SLEEP_NS (100 * NS_PER_US)
#define MIN_AHEAD_IN_QUEUE 3
#define MIN_AHEAD_IN_DEVICE 8
#define MIN_SLOWDOWN 4 /* of the device, against its best for that operation */

#define NOT_ISSUED INT64_MAX

enum operation {
	READ,
	WRITE,
	FLUSH,
	OPERATIONS
};

struct io {
	TAILQ_ENTRY(io) link;
	TAILQ_ENTRY(io) queue_link; /* while unissued */
	const struct kutap_thread *owner; /* on whose behalf it is done, or NULL */
	uint64_t sector;
	int64_t queued_ns;
	int64_t issued_ns; /* of its first part */
	uint32_t submitter; /* a thread's index, or 0 */
	uint32_t sectors;
	uint32_t unissued; /* these two count sectors, and a flush as one */
	uint32_t incomplete;
	enum operation operation;
	bool may_queue; /* it counts in its submitter's in_queue or in_device */
};

TAILQ_HEAD(io_list, io);

struct served {
	struct kt_share share;
	int64_t issued_ns;
	int64_t completed_ns;
};

struct device {
	uint32_t id;
	bool has_queue;
	size_t io_count;
	struct io_list ios; /* oldest first */
	struct io_list queue;
	int64_t best_ns[OPERATIONS]; /* its shortest service time, or 0 */
	struct kt_dirtiers dirtiers; /* of the pages that writeback has yet to submit */
	/* The same, less only what each wrote itself: pages under writeback also cause throttling. */
	struct kt_dirtiers recent_dirtiers;
	int64_t halved_ns;
	uint64_t completed_sector;
	size_t served_count;
	struct served served[SERVED];
};

struct completion {
	struct device *device; /* or NULL */
	const struct kutap_thread *owner;
	int64_t issued_ns;
	int64_t completed_ns;
	enum operation operation;
};

struct journal {
	size_t count;
	struct journal_sleep {
		int64_t start_ns;
		int64_t end_ns;
		struct kt_disk_wait wait;
	} sleeps[JOURNAL_SLEEPS];
};

struct submitter {
	uint32_t in_flight;
	uint32_t in_queue; /* its submissions of which no part has been issued */
	uint32_t in_device;
	int64_t counted_ns;
	int64_t queued_ns; /* since it went to sleep: with some in a queue, and none in a device */
	int64_t issued_ns; /* its latest */
	struct device *device; /* of its latest submission */
	const struct kutap_thread *owner; /* likewise, until it sleeps */
	struct completion completion; /* its latest, since it went to sleep */
	struct journal *journal; /* if it is a journal's thread */
};

struct kt_disks {
	struct kutap_cursor *cursor;
	struct kt_table devices;
	struct submitter **submitters; /* by thread index */
	size_t submitter_capacity;
	struct completion *completions; /* the latest on each CPU */
	size_t cpu_capacity;
	struct io_list spare;
	size_t io_count;
	int64_t gap_until_ns;
};

struct kt_disks *kt_disks_new(struct kutap_cursor *cursor)
{
	struct kt_disks *disks = calloc(1, sizeof(*disks));

	if (disks) {
		disks->cursor = cursor;
		TAILQ_INIT(&disks->spare);
	}
	return disks;
}

static void free_ios(struct io_list *list)
{
	for (struct io *io = TAILQ_FIRST(list), *next; io; io = next) {
		next = TAILQ_NEXT(io, link);
		free(io);
	}
}

static void free_device(void *device)
{
	free_ios(&((struct device *)device)->ios);
	free(device);
}

void kt_disks_free(struct kt_disks *disks)
{
	if (!disks)
		return;
	for (size_t i = 0; i < disks->submitter_capacity; i++) {
		if (disks->submitters[i])
			free(disks->submitters[i]->journal);
		free(disks->submitters[i]);
	}
	kt_table_free(&disks->devices, free_device);
	free_ios(&disks->spare);
	free(disks->submitters);
	free(disks->completions);
	free(disks);
}

static void *checked(struct kt_disks *disks, void *memory)
{
	if (!memory)
		kt_cursor_out_of_memory(disks->cursor);
	return memory;
}

static struct device *device_of(struct kt_disks *disks, uint32_t id)
{
	struct device *device = kt_table_find(&disks->devices, kt_mix(0, id), NULL, NULL);

	if (device || disks->devices.count == MAX_DEVICES)
		return device;
	device = checked(disks, kt_table_add_new(&disks->devices, kt_mix(0, id), sizeof(*device)));
	if (device) {
		device->id = id;
		TAILQ_INIT(&device->ios);
		TAILQ_INIT(&device->queue);
	}
	return device;
}

static struct submitter *find_submitter(const struct kt_disks *disks, uint32_t index)
{
	return index < disks->submitter_capacity ? disks->submitters[index] : NULL;
}

static struct submitter *add_submitter(struct kt_disks *disks, uint32_t index)
{
	if (!kt_reserve(disks->submitters, disks->submitter_capacity, (size_t)index + 1))
		return checked(disks, NULL);
	if (!disks->submitters[index])
		disks->submitters[index] = checked(disks, calloc(1, sizeof(struct submitter)));
	return disks->submitters[index];
}

/* Call it before changing the submitter's counts. */
static void count_queue_time(struct submitter *submitter, int64_t time_ns)
{
	if (time_ns <= submitter->counted_ns)
		return;
	if (submitter->in_queue && !submitter->in_device)
		kt_add(&submitter->queued_ns, time_ns - submitter->counted_ns);
	submitter->counted_ns = time_ns;
}

static void remove_io(struct kt_disks *disks, struct device *device, struct io *io, int64_t time_ns)
{
	struct submitter *submitter = disks->submitters[io->submitter];

	count_queue_time(submitter, time_ns);
	submitter->in_flight--;
	if (io->issued_ns == NOT_ISSUED)
		submitter->in_queue -= io->may_queue;
	else
		submitter->in_device--;
	if (io->unissued)
		TAILQ_REMOVE(&device->queue, io, queue_link);
	TAILQ_REMOVE(&device->ios, io, link);
	TAILQ_INSERT_HEAD(&disks->spare, io, link);
	device->io_count--;
	disks->io_count--;
}

static void remove_older(struct kt_disks *disks, struct device *device, int64_t time_ns)
{
	struct io *io;

	while ((io = TAILQ_FIRST(&device->ios)) && io->queued_ns < time_ns)
		remove_io(disks, device, io, io->queued_ns);
}

/* Forgets the I/O whose progress may have been lost. False while events are being lost. */
static bool is_reliable(struct kt_disks *disks)
{
	const struct kt_waits *waits = &disks->cursor->waits;

	if (disks->gap_until_ns != waits->gap_until_ns) {
		disks->gap_until_ns = waits->gap_until_ns;
		for (size_t i = 0; disks->io_count && i < disks->devices.capacity; i++)
			if (disks->devices.slots[i].item)
				remove_older(disks, disks->devices.slots[i].item,
					     disks->gap_until_ns);
	}
	return !waits->lost_cpus;
}

static bool is_kernel_thread(const struct kutap_thread *thread, const char *prefix)
{
	return thread->flags & KUTAP_THREAD_KERNEL &&
	       !strncmp(thread->name, prefix, strlen(prefix));
}

/* A kernel thread works for others, who are known only for writeback. */
static const struct kutap_thread *charge(struct device *device, const struct submitter *submitter,
					 const struct kutap_event *event)
{
	const struct kutap_thread *owner = event->thread;
	bool writes = event->flags & KUTAP_FLAG_WRITE;

	/* io_uring's workers are kernel threads of the process that they serve. */
	if (owner->flags & KUTAP_THREAD_KERNEL && owner->pid == owner->tid) {
		bool writes_back = writes && is_kernel_thread(owner, "kworker/");

		owner = writes_back ? kt_dirtiers_majority(&device->dirtiers, event->time_ns)
				    : NULL;
		/* dm and md pass it down in the same thread. */
		if (!owner && submitter->owner && submitter->device != device &&
		    !submitter->device->has_queue)
			return submitter->owner;
	}
	if (writes)
		kt_dirtiers_write(&device->dirtiers, owner, event->code);
	if (writes && owner == event->thread)
		kt_dirtiers_write(&device->recent_dirtiers, owner, event->code);
	return owner;
}

static void submit(struct kt_disks *disks, struct device *device, const struct kutap_event *event,
		   bool in_interrupt)
{
	uint32_t index = in_interrupt ? 0 : event->thread->index;
	struct submitter *submitter = add_submitter(disks, index);
	struct io *io;

	if (!submitter)
		return;
	submitter->owner = index ? charge(device, submitter, event) : NULL;
	submitter->device = device;
	io = TAILQ_FIRST(&device->ios);
	if (io && (device->io_count == MAX_IOS || disks->io_count == MAX_ALL_IOS))
		remove_io(disks, device, io, event->time_ns);
	if ((io = TAILQ_FIRST(&disks->spare)))
		TAILQ_REMOVE(&disks->spare, io, link);
	else if (disks->io_count == MAX_ALL_IOS || !(io = checked(disks, malloc(sizeof(*io)))))
		return;
	*io = (struct io){
		.owner = submitter->owner,
		.sector = event->detail,
		.queued_ns = event->time_ns,
		.issued_ns = NOT_ISSUED,
		.submitter = index,
		.sectors = event->code,
		.unissued = event->code ?: 1,
		.incomplete = event->code ?: 1,
		.operation = !event->code		       ? FLUSH
			     : event->flags & KUTAP_FLAG_WRITE ? WRITE
							       : READ,
		.may_queue = device->has_queue ||
			     (!device->served_count && device->io_count < MAX_BEFORE_ISSUE),
	};
	TAILQ_INSERT_TAIL(&device->ios, io, link);
	TAILQ_INSERT_TAIL(&device->queue, io, queue_link);
	device->io_count++;
	disks->io_count++;
	count_queue_time(submitter, event->time_ns);
	submitter->in_flight++;
	submitter->in_queue += io->may_queue;
}

static uint32_t overlap(const struct io *io, const struct kutap_event *event)
{
	uint64_t first = MAX(io->sector, event->detail);
	uint64_t end = MIN(io->sector + io->sectors, event->detail + event->code);

	if (!io->sectors || !event->code)
		return io->sectors == event->code;
	return end > first ? end - first : 0;
}

static void issue(struct kt_disks *disks, struct device *device, const struct kutap_event *event)
{
	int64_t left = event->code ?: INT64_MAX;

	device->has_queue = true;
	for (struct io *io = TAILQ_FIRST(&device->queue), *next; io && left > 0; io = next) {
		uint32_t sectors = MIN(overlap(io, event), io->unissued);
		struct submitter *submitter;

		next = TAILQ_NEXT(io, queue_link);
		if (!sectors)
			continue;
		submitter = disks->submitters[io->submitter];
		submitter->issued_ns = event->time_ns;
		if (io->issued_ns == NOT_ISSUED) {
			io->issued_ns = event->time_ns;
			count_queue_time(submitter, event->time_ns);
			submitter->in_queue -= io->may_queue;
			submitter->in_device++;
		}
		left -= sectors;
		io->unissued -= sectors;
		if (!io->unissued)
			TAILQ_REMOVE(&device->queue, io, queue_link);
	}
}

/* A request counts once, and once more for each 128 KiB. A discard can be of any size. */
static struct kt_share weight(const struct kutap_thread *owner, uint32_t sectors)
{
	return (struct kt_share){ owner, 1 + MIN(sectors / 256, 15) };
}

static int64_t issued_ns(const struct device *device, const struct io *io)
{
	return device->has_queue ? io->issued_ns : io->queued_ns;
}

/* dm and md may complete a submission as its last part, having cut off the others. */
static uint32_t completed_sectors(const struct device *device, const struct io *io,
				  const struct kutap_event *event)
{
	if (!device->has_queue && io->sectors)
		return event->detail + event->code == io->sector + io->sectors ? io->incomplete : 0;
	if (device->has_queue && !io->sectors && io->issued_ns == NOT_ISSUED)
		return 0;
	return MIN(overlap(io, event), io->incomplete);
}

static void complete(struct kt_disks *disks, struct device *device, const struct kutap_event *event)
{
	struct completion done = { device, NULL, NOT_ISSUED, event->time_ns };
	int64_t left = event->code ?: device->has_queue ? INT64_MAX : 1;

	remove_older(disks, device, event->time_ns - STALE_NS);
	for (struct io *io = TAILQ_FIRST(&device->ios), *next; io && left > 0; io = next) {
		uint32_t sectors = completed_sectors(device, io, event);
		struct completion *own;
		struct io *before;

		next = TAILQ_NEXT(io, link);
		if (!sectors)
			continue;
		done.owner = io->owner;
		done.issued_ns = issued_ns(device, io);
		done.operation = io->operation;
		/* The device below completes first, and is the one with the queue. */
		own = &disks->submitters[io->submitter]->completion;
		if (device->has_queue || !own->device || !own->device->has_queue)
			*own = done;
		left -= sectors;
		io->incomplete -= sectors;
		if (io->incomplete)
			continue;
		/* Without a queue, the flush that came with a write is done with it. */
		before = TAILQ_PREV(io, io_list, link);
		if (!device->has_queue && before && !before->sectors &&
		    before->queued_ns == io->queued_ns)
			remove_io(disks, device, before, event->time_ns);
		remove_io(disks, device, io, event->time_ns);
	}
	/* NVMe's multipath reports each completion twice. */
	if (done.issued_ns == NOT_ISSUED && device->served_count &&
	    device->completed_sector == event->detail)
		return;
	device->completed_sector = event->detail;
	if (done.issued_ns < event->time_ns) {
		int64_t *best_ns = &device->best_ns[done.operation];

		*best_ns = MIN(*best_ns ?: INT64_MAX, event->time_ns - done.issued_ns);
	}
	/* One that was submitted unseen is older than all the others. */
	device->served[device->served_count++ % SERVED] = (struct served){
		weight(done.owner, event->code),
		done.issued_ns == NOT_ISSUED ? INT64_MIN : done.issued_ns,
		event->time_ns,
	};
	if (kt_reserve(disks->completions, disks->cpu_capacity, (size_t)event->cpu + 1))
		disks->completions[event->cpu] = done;
	else
		kt_cursor_out_of_memory(disks->cursor);
}

static void add_dirty(struct device *device, const struct kutap_event *event)
{
	const struct kutap_thread *thread =
		event->thread->flags & KUTAP_THREAD_KERNEL ? NULL : event->thread;
	int64_t sectors = (int64_t)event->code * DIRTY_UNIT_SECTORS;
	int64_t halvings = (event->time_ns - device->halved_ns) / DIRTY_HALF_LIFE_NS;

	for (size_t i = 0; halvings > 0 && i < KT_DIRTIERS; i++)
		device->recent_dirtiers.shares[i].amount >>= MIN(halvings, 63);
	if (halvings > 0)
		device->halved_ns = event->time_ns;
	kt_dirtiers_add(&device->dirtiers, thread, sectors, event->time_ns);
	kt_dirtiers_add(&device->recent_dirtiers, thread, sectors, event->time_ns);
}

void kt_disks_take_event(struct kt_disks *disks, const struct kt_cpu *cpu,
			 const struct kutap_event *event)
{
	int64_t start_ns = disks->cursor->waits.start_ns;
	struct device *device;

	/* Before a window, each CPU is read from a different time. */
	if ((start_ns && event->time_ns < start_ns) || !is_reliable(disks) ||
	    !(device = device_of(disks, event->value)))
		return;
	if (event->type == KUTAP_EVENT_BLOCK_QUEUE)
		submit(disks, device, event, kt_stack_top(&cpu->stack) >= KT_LEVEL_SOFTIRQ);
	else if (event->type == KUTAP_EVENT_BLOCK_ISSUE)
		issue(disks, device, event);
	else if (event->type == KUTAP_EVENT_BLOCK_COMPLETE)
		complete(disks, device, event);
	else
		add_dirty(device, event);
}

void kt_disks_begin_sleep(struct kt_disks *disks, const struct kutap_thread *thread,
			  int64_t time_ns)
{
	struct submitter *submitter = find_submitter(disks, thread->index);

	if (!submitter)
		return;
	submitter->counted_ns = time_ns;
	submitter->queued_ns = 0;
	submitter->owner = NULL;
	submitter->completion.device = NULL;
}

/* The most of what the device took before `issued_before_ns`, and served after `since_ns`. */
static struct kt_share find_ahead(const struct device *device, int64_t since_ns,
				  int64_t issued_before_ns)
{
	struct kt_share shares[2 * SERVED];
	size_t count = 0, seen = 0;

	for (size_t i = 1; i <= MIN(device->served_count, SERVED); i++) {
		const struct served *served = &device->served[(device->served_count - i) % SERVED];

		if (served->completed_ns <= since_ns)
			break;
		if (served->issued_ns < issued_before_ns)
			shares[count++] = served->share;
	}
	for (const struct io *io = TAILQ_FIRST(&device->ios); io && seen++ < SERVED;
	     io = TAILQ_NEXT(io, link))
		if (issued_ns(device, io) < issued_before_ns)
			shares[count++] = weight(io->owner, io->sectors);
	return kt_majority(shares, count);
}

static bool lay_in_queue(const struct kutap_span *span, int64_t queued_ns)
{
	return queued_ns >= span->dur_ns / 4;
}

/*
 * Others' requests may pass through a slow device without delaying this one. They are to blame only
 * if it lay in the queue, or the device took far longer than it can.
 */
static const struct kutap_thread *find_blocker(const struct kutap_span *span,
					       const struct completion *io, int64_t queued_ns)
{
	int64_t best_ns = io->device->best_ns[io->operation];
	int64_t least;
	struct kt_share ahead;

	if (span->dur_ns < MIN_BLAMED_SLEEP_NS)
		return NULL;
	if (lay_in_queue(span, queued_ns))
		least = MIN_AHEAD_IN_QUEUE;
	else if (io->completed_ns > io->issued_ns && best_ns &&
		 (io->completed_ns - io->issued_ns) / MIN_SLOWDOWN >= best_ns)
		least = MIN_AHEAD_IN_DEVICE;
	else
		return NULL;
	ahead = find_ahead(io->device, span->start_ns, io->issued_ns);
	return ahead.amount >= least ? ahead.thread : NULL;
}

/* A completion since the waker's CPU last entered or left anything is what woke the thread. */
static const struct completion *waking_completion(const struct kt_disks *disks,
						  const struct kutap_span *span)
{
	const struct completion *done;

	if (span->waker_cpu >= disks->cpu_capacity)
		return NULL;
	done = &disks->completions[span->waker_cpu];
	return done->device && done->completed_ns >= kt_waits_waker_since_ns(disks->cursor, span)
		       ? done
		       : NULL;
}

static bool is_for_io(const struct kt_disks *disks, const struct kutap_span *span,
		      const struct completion *waking, bool collects_aio)
{
	enum kutap_thread_state state = disks->cursor->waits.sleep.state;

	if (state == KUTAP_STATE_IO || (waking && span->code == KUTAP_WAIT_DISK))
		return true;
	return waking && waking->owner && waking->owner->pid == span->thread->pid &&
	       (state == KUTAP_STATE_BLOCKED || collects_aio);
}

static void keep_journal_sleep(struct kt_disks *disks, const struct kutap_span *span,
			       const struct kt_disk_wait *wait)
{
	struct submitter *submitter = add_submitter(disks, span->thread->index);
	struct journal *journal;

	if (!submitter)
		return;
	journal = submitter->journal ?: checked(disks, calloc(1, sizeof(*journal)));
	submitter->journal = journal;
	if (journal)
		journal->sleeps[journal->count++ % JOURNAL_SLEEPS] =
			(struct journal_sleep){ span->start_ns, span->start_ns + span->dur_ns,
						*wait };
}

bool kt_disks_explain_io(struct kt_disks *disks, const struct kutap_span *span, bool collects_aio,
			 struct kt_disk_wait *wait)
{
	const struct completion *waking = waking_completion(disks, span);
	struct submitter *own = find_submitter(disks, span->thread->index);
	int64_t end_ns = span->start_ns + span->dur_ns, queued_ns = 0;
	struct completion io;

	if (!is_for_io(disks, span, waking, collects_aio) || !is_reliable(disks))
		return false;
	if (own && (own->completion.device ||
		    (own->in_flight && (!waking || waking->device == own->device)))) {
		io = (struct completion){ own->device, .completed_ns = INT64_MIN,
					  .issued_ns =
						  own->in_device ? own->issued_ns : NOT_ISSUED };
		io = own->completion.device ? own->completion : io;
		count_queue_time(own, end_ns);
		queued_ns = own->queued_ns;
		/* Its earlier I/O may have completed while the latest lay in the queue. */
		if (io.device->has_queue && lay_in_queue(span, queued_ns))
			io.issued_ns = own->in_queue ? NOT_ISSUED : own->issued_ns;
	} else if (waking) {
		/* It waited for another thread's I/O, such as a page's writeback. */
		io = *waking;
		if (io.issued_ns != NOT_ISSUED)
			queued_ns = io.issued_ns - span->start_ns;
	} else {
		return false;
	}
	wait->device = io.device->id;
	wait->queued_ns = io.device->has_queue ? MIN(MAX(queued_ns, 0), span->dur_ns) : 0;
	wait->blocker = find_blocker(span, &io, wait->queued_ns);
	if (is_kernel_thread(span->thread, "jbd2/") && !disks->cursor->waits.is_peeking)
		keep_journal_sleep(disks, span, wait);
	return true;
}

bool kt_disks_explain_commit(struct kt_disks *disks, const struct kutap_span *span,
			     struct kt_disk_wait *wait)
{
	/* The last share is the time in which the journal's thread did not wait for a disk. */
	struct kt_share shares[JOURNAL_SLEEPS + 1];
	const struct submitter *submitter;
	const struct journal *journal;
	int64_t rest_ns = span->dur_ns;
	size_t count = 0;

	if (!span->waker || !is_kernel_thread(span->waker, "jbd2/"))
		return false;
	submitter = find_submitter(disks, span->waker->index);
	journal = submitter ? submitter->journal : NULL;
	*wait = (struct kt_disk_wait){ submitter && submitter->device ? submitter->device->id : 0 };
	for (; journal && count < MIN(journal->count, JOURNAL_SLEEPS); count++) {
		const struct journal_sleep *sleep =
			&journal->sleeps[(journal->count - 1 - count) % JOURNAL_SLEEPS];
		int64_t start_ns = MAX(sleep->start_ns, span->start_ns);
		int64_t dur_ns = MIN(sleep->end_ns - start_ns, rest_ns);

		if (dur_ns <= 0)
			break;
		shares[count] = (struct kt_share){ sleep->wait.blocker, dur_ns };
		rest_ns -= dur_ns;
		wait->queued_ns +=
			MIN(MAX(sleep->wait.queued_ns - (start_ns - sleep->start_ns), 0), dur_ns);
	}
	shares[count++] = (struct kt_share){ NULL, rest_ns };
	wait->blocker = kt_majority(shares, count).thread;
	return true;
}

const struct kutap_thread *kt_disks_dirtier(struct kt_disks *disks, uint32_t id, int64_t time_ns)
{
	struct device *device = kt_table_find(&disks->devices, kt_mix(0, id), NULL, NULL);

	return device ? kt_dirtiers_majority(&device->recent_dirtiers, time_ns) : NULL;
}

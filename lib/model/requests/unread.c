// SPDX-License-Identifier: MIT
/*
 * Queues what was sent to a socket, so that a read can say when its data came and who sent it.
 *
 * Reads are matched by sequence number, or else by counting bytes. Where that is in doubt an entry
 * is dropped early: one that stayed would date every later request from the one before it.
 */
#include "model/requests/tracker.h"

#define MAX_UNREAD 131072 /* of all sockets */

static inline bool is_before(uint32_t sequence, uint32_t other)
{
	return (int32_t)(sequence - other) < 0;
}

static inline struct kt_unread *first(const struct kt_connection *connection)
{
	return connection->unread ? connection->unread->next : NULL;
}

static inline struct kt_unread *after(const struct kt_connection *connection,
				      const struct kt_unread *entry)
{
	return entry == connection->unread ? NULL : entry->next;
}

static void remove_after(struct kt_requests *requests, struct kt_connection *connection,
			 struct kt_unread *previous)
{
	struct kt_unread *entry = previous->next;

	previous->next = entry->next;
	if (entry == connection->unread)
		connection->unread = entry == previous ? NULL : previous;
	connection->unread_count--;
	entry->next = requests->spare_unread;
	requests->spare_unread = entry;
}

static inline void remove_first(struct kt_requests *requests, struct kt_connection *connection)
{
	remove_after(requests, connection, connection->unread);
}

void kt_unread_clear(struct kt_requests *requests, struct kt_connection *connection)
{
	while (connection->unread)
		remove_first(requests, connection);
}

/* NULL if there are too many. The data is then read without a known arrival. */
static struct kt_unread *append(struct kt_requests *requests, struct kt_connection *connection,
				int64_t time_ns)
{
	struct kt_unread *entry = requests->spare_unread, *last = connection->unread;

	connection->arrived_ns = time_ns;
	if (connection->unread_count == UINT8_MAX ||
	    (!entry && requests->unread_count == MAX_UNREAD))
		return NULL;
	if (entry) {
		requests->spare_unread = entry->next;
	} else if ((entry = malloc(sizeof(*entry)))) {
		requests->unread_count++;
	} else {
		kt_requests_no_memory(requests);
		return NULL;
	}
	*entry = (struct kt_unread){
		.next = last ? last->next : entry,
		.sent_ns = KT_UNSEEN,
		.arrived_ns = time_ns,
		.id = kt_new_id(requests, time_ns),
		.pause = KT_PAUSE_IDLE,
	};
	if (last)
		last->next = entry;
	connection->unread = entry;
	connection->unread_count++;
	return entry;
}

struct kt_unread *kt_unread_oldest(const struct kt_connection *connection)
{
	struct kt_unread *entry = first(connection);

	while (entry && entry->writing && entry->bytes)
		entry = after(connection, entry);
	return entry;
}

/* Dates the peer's writes that this arrival carries. Returns whether there were any. */
static bool date_writes(struct kt_connection *connection, const struct kutap_event *event)
{
	uint32_t sequence = event->detail, end = sequence + MAX(event->value, 1);
	bool found = false;

	for (struct kt_unread *entry = first(connection); entry; entry = after(connection, entry)) {
		if (!entry->written || entry->arrived ||
		    (sequence && entry->sequence && !is_before(entry->sequence, end)))
			continue;
		entry->arrived = found = true;
		/* A write from before the two ends were paired has neither number nor size. */
		if (!entry->sequence && !entry->bytes && !entry->writing) {
			entry->sequence = sequence;
			entry->bytes = sequence ? event->value : 0;
		}
		/* An earlier write came while there was older data, and so had no ARRIVE. */
		if (!sequence || !entry->sequence || !is_before(entry->sequence, sequence))
			entry->arrived_ns = event->time_ns;
	}
	return found;
}

uint32_t kt_unread_bytes(const struct kt_connection *connection)
{
	uint64_t bytes = 0;

	for (struct kt_unread *entry = first(connection); entry; entry = after(connection, entry))
		bytes += entry->bytes ?: UINT32_MAX;
	return MIN(bytes, UINT32_MAX);
}

void kt_unread_add(struct kt_requests *requests, struct kt_connection *connection,
		   const struct kutap_event *arrival, const struct kutap_thread *sender)
{
	bool after_write = connection->unread && connection->unread->written;
	struct kt_unread *entry = append(requests, connection, arrival->time_ns);

	if (!entry)
		return;
	entry->arrived = true;
	entry->sequence = arrival->detail;
	/* It may be a later segment of that write, whose bytes are already counted. */
	entry->bytes = after_write && !entry->sequence ? 0 : arrival->value;
	entry->sender = sender;
	entry->sent_ns = sender ? arrival->time_ns : KT_UNSEEN;
}

void kt_unread_arrive(struct kt_requests *requests, struct kt_connection *connection,
		      const struct kutap_event *event, const struct kutap_thread *sender)
{
	const struct kt_unread *last = connection->unread;
	uint32_t sequence = event->detail, end = sequence + MAX(event->value, 1);
	bool after_write = last && last->written;

	connection->has_arrivals = true;
	/* A retransmission of what has been read. */
	if (sequence && connection->next_read && connection->next_read - end < KT_MAX_REORDERING)
		return;
	connection->arrived_ns = event->time_ns;
	if (after_write && (date_writes(connection, event) || last->writing))
		return;
	if (last && sequence && last->sequence &&
	    is_before(sequence, last->sequence + MAX(last->bytes, 1)))
		return;
	kt_unread_add(requests, connection, event, sender);
}

/* For a WRITE that comes late in its call. Returns whether its data has already been seen. */
static bool claim_arrivals(struct kt_connection *connection, const struct kt_step *step)
{
	bool found = !connection->unread && connection->last_read_ns >= step->call_ns &&
		     connection->arrived_ns >= step->call_ns;

	if (connection->arrived_ns < step->call_ns)
		return false;
	for (struct kt_unread *entry = first(connection); entry; entry = after(connection, entry)) {
		if (entry->written || entry->arrived_ns < step->call_ns)
			continue;
		found = true;
		entry->sender = entry->sender ?: step->thread;
		entry->sent_ns = entry->arrived_ns;
		entry->pause = step->pause;
	}
	return found;
}

void kt_unread_claim(struct kt_connection *connection, const struct kt_step *step)
{
	for (struct kt_unread *entry = first(connection); entry; entry = after(connection, entry)) {
		if (entry->written || entry->arrived_ns < step->call_ns)
			continue;
		entry->sender = step->thread;
		entry->sent_ns = entry->arrived_ns;
		entry->is_early = step->is_early;
		entry->pause = step->pause;
	}
}

void kt_unread_append_write(struct kt_requests *requests, struct kt_connection *connection,
			    const struct kt_step *step, int64_t time_ns)
{
	struct kt_unread *entry = append(requests, connection, time_ns);

	if (!entry)
		return;
	entry->sender = step->thread;
	entry->sent_ns = entry->arrived_ns;
	entry->sequence = step->sequence;
	entry->bytes = step->bytes;
	entry->written = true;
	entry->is_early = step->is_early;
	entry->writing = !step->bytes;
	entry->pause = step->pause;
}

void kt_unread_write(struct kt_requests *requests, struct kt_connection *connection,
		     const struct kt_step *step, int64_t event_ns)
{
	if (!step->bytes)
		kt_unread_append_write(requests, connection, step, event_ns);
	else if (!claim_arrivals(connection, step))
		kt_unread_append_write(requests, connection, step, step->time_ns);
}

void kt_unread_wrote(struct kt_requests *requests, struct kt_connection *connection,
		     const struct kutap_thread *thread, int64_t bytes)
{
	struct kt_unread *previous = connection->unread;

	for (struct kt_unread *entry = first(connection); entry; entry = after(connection, entry)) {
		if (entry->writing && entry->sender->index == thread->index) {
			if (bytes < 0 ? entry->bytes : bytes <= entry->bytes)
				return remove_after(requests, connection, previous);
			entry->sequence += entry->sequence ? entry->bytes : 0;
			entry->bytes = bytes < 0 ? 0 : bytes - entry->bytes;
			entry->writing = false;
			return;
		}
		previous = entry;
	}
}

/* Whether all of the entry was read before this step, seen or not. */
static bool was_read(const struct kt_connection *connection, const struct kt_unread *entry,
		     const struct kt_step *step)
{
	const struct kt_unread *next = after(connection, entry);

	if (!step->sequence || !entry->sequence)
		return next && entry->writing && entry->bytes;
	if (next && next->sequence && next->sequence != entry->sequence &&
	    !is_before(step->sequence, next->sequence))
		return true;
	return !entry->writing &&
	       !is_before(step->sequence, entry->sequence + MAX(entry->bytes, 1));
}

static void consume(struct kt_requests *requests, struct kt_connection *connection,
		    const struct kt_step *step)
{
	uint32_t left = step->bytes, end = step->sequence + left;
	struct kt_unread *entry;

	while ((entry = first(connection))) {
		bool numbered = step->sequence && entry->sequence;

		if (numbered && !is_before(entry->sequence, end))
			return;
		if (numbered)
			left = end - entry->sequence;
		/* Without a size, it goes with the read that empties the entry before it. */
		if (!left && (entry->bytes || entry->written))
			return;
		entry->id = 0;
		if (entry->writing) {
			entry->bytes = numbered ? left : entry->bytes + left;
			return;
		}
		if (left < entry->bytes) {
			entry->sequence += entry->sequence ? left : 0;
			entry->bytes -= left;
			return;
		}
		/* There is no telling how much of the later entries this read took. */
		if (left && !entry->bytes && !numbered) {
			kt_unread_clear(requests, connection);
			break;
		}
		left = entry->bytes ? left - entry->bytes : 0;
		remove_first(requests, connection);
	}
	/* It read more than was known of. A WRITE that comes late must not queue that again. */
	if (left)
		connection->arrived_ns = step->time_ns;
}

void kt_unread_read(struct kt_requests *requests, struct kt_connection *connection,
		    struct kt_step *step)
{
	/* A trimmed trace does not say how much was unread as it began. */
	bool in_doubt = !step->bytes || (!step->sequence && connection->resumed_flags &&
					 connection->last_read_ns == KT_UNSEEN);
	struct kt_unread *entry;

	step->data = (struct kt_unread){
		.arrived_ns = KT_UNSEEN,
		.sent_ns = KT_UNSEEN,
		.pause = KT_PAUSE_IDLE,
	};
	while ((entry = first(connection))) {
		bool numbered = step->sequence && entry->sequence;
		/* The read that took it may have been lost, or the return that gave its size. */
		bool may_be_read =
			kt_gap_since(requests, entry->arrived_ns) &&
			((!numbered && !step->follows) || (entry->writing && entry->bytes));

		in_doubt |= may_be_read;
		if (was_read(connection, entry, step) ||
		    (may_be_read && step->time_ns - entry->arrived_ns > KT_PROMPT_NS)) {
			remove_first(requests, connection);
			continue;
		}
		if (!numbered || !is_before(step->sequence, entry->sequence)) {
			step->data = *entry;
			entry->id = 0;
		}
		break;
	}
	if (in_doubt)
		kt_unread_clear(requests, connection);
	consume(requests, connection, step);
}

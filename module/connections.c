// SPDX-License-Identifier: GPL-2.0-only
#include <linux/string.h>

#include "connections.h"
#include "uapi/kutap.h"

#define WAYS KUTAP_CONNECTION_WAYS
#define TAG_SHIFT (2 * KUTAP_TID_BITS)

/* How readily a connection gives up its place, before crowding() is added. */
enum {
	EVICT_WAITING = 0,
	EVICT_STALE = 4 * WAYS,
	EVICT_IDLE = 8 * WAYS,
};

void kutap_connections_clear(struct kutap_connections *table)
{
	size_t i;

	memset(table, 0, sizeof(*table));
	for (i = 0; i < ARRAY_SIZE(table->buckets); i++)
		raw_spin_lock_init(&table->buckets[i].lock);
}

static int likeness(const struct kutap_connection *a, const struct kutap_connection *b)
{
	return (a->owner == b->owner) + (a->service == b->service);
}

/* A flood comes from one user or goes to one service, so it pushes out its own connections first. */
static int crowding(const struct kutap_connection_bucket *bucket, int way,
		    const struct kutap_connection *new)
{
	int count = likeness(&bucket->connections[way], new), other;

	for (other = 0; other < WAYS; other++)
		count += likeness(&bucket->connections[way], &bucket->connections[other]);
	return count;
}

/* Of equals the youngest goes, since the others are nearer to firing, or longer lived. */
int kutap_connections_choose_way(const struct kutap_connection_bucket *bucket,
				 const struct kutap_connection *new, u64 stale_ticks)
{
	int best = kutap_connections_find(bucket, NULL), best_rank = 0, way;

	if (best >= 0)
		return best;
	for (way = 0; way < WAYS; way++) {
		const struct kutap_connection *old = &bucket->connections[way];
		int rank = crowding(bucket, way, new);

		if (old->state == KUTAP_REQUEST_NONE)
			rank += EVICT_IDLE;
		else
			rank += old->start_ticks < stale_ticks ? EVICT_STALE : EVICT_WAITING;
		if (best < 0 || rank > best_rank ||
		    (rank == best_rank &&
		     old->start_ticks > bucket->connections[best].start_ticks)) {
			best = way;
			best_rank = rank;
		}
	}
	return best;
}

static u32 index_of(u32 service)
{
	return service >> (32 - KUTAP_SERVICE_BITS);
}

static bool is_of_service(u64 word, u32 service)
{
	return !((word ^ (u64)service << TAG_SHIFT) >> TAG_SHIFT);
}

bool kutap_service_get(const struct kutap_connections *table, u32 service, u32 *tid, u32 *pid)
{
	u64 word = READ_ONCE(table->services[index_of(service)]);

	*tid = word & KUTAP_TID_MASK;
	*pid = word >> KUTAP_TID_BITS & KUTAP_TID_MASK;
	return is_of_service(word, service);
}

u32 kutap_service_rival(const struct kutap_connections *table, u32 service)
{
	u64 word = READ_ONCE(table->services[index_of(service)]);

	return is_of_service(word, service) ? 0 : word & KUTAP_TID_MASK;
}

void kutap_service_set(struct kutap_connections *table, u32 service, u32 tid, u32 pid)
{
	u64 word = (u64)service << TAG_SHIFT | (u64)pid << KUTAP_TID_BITS | tid;
	u64 *stored = &table->services[index_of(service)];

	/* Usually it is unchanged, and the cache line stays shared. */
	if (READ_ONCE(*stored) != word)
		WRITE_ONCE(*stored, word);
}

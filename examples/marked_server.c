// SPDX-License-Identifier: MIT
/*
 * A toy server with marks. One thread takes requests and queues them, and another answers them.
 * There is nothing to link, and it runs the same whether or not anyone records.
 *
 *	sudo kutap record -- ./marked_server
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <kutap/mark.h>

#define REQUESTS 20

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int queue[2];

/* Without contention there are no marks, and so no cost. */
static void use_table(useconds_t dur_us)
{
	static int waiters;

	if (pthread_mutex_trylock(&table_lock)) {
		__atomic_add_fetch(&waiters, 1, __ATOMIC_RELAXED);
		kutap_lock_contended("table", (uintptr_t)&table_lock);
		pthread_mutex_lock(&table_lock);
		kutap_lock_acquired("table", (uintptr_t)&table_lock);
		__atomic_sub_fetch(&waiters, 1, __ATOMIC_RELAXED);
	}
	usleep(dur_us);
	if (__atomic_load_n(&waiters, __ATOMIC_RELAXED))
		kutap_lock_released("table", (uintptr_t)&table_lock);
	pthread_mutex_unlock(&table_lock);
}

static void *answer_requests(void *unused)
{
	uint64_t id;

	while (read(queue[0], &id, sizeof(id)) == sizeof(id)) {
		kutap_queue_take("work", id);
		kutap_rpc_switch(id);
		use_table(500);
		kutap_rpc_response("lookup", id);
		kutap_message_sent("reply", &id, sizeof(id));
		kutap_rpc_end(id);
		kutap_mark_end("request", id);
	}
	return NULL;
}

int main(void)
{
	pthread_t worker;

	if (pipe(queue) || pthread_create(&worker, NULL, answer_requests, NULL)) {
		fprintf(stderr, "cannot start the worker\n");
		return 1;
	}
	for (uint64_t id = 1; id <= REQUESTS; id++) {
		kutap_mark_begin("request", id);
		kutap_message_received("query", &id, sizeof(id));
		kutap_rpc_begin("lookup", id);
		use_table(100);
		kutap_queue_put("work", id);
		kutap_rpc_switch(0);
		if (write(queue[1], &id, sizeof(id)) != sizeof(id))
			return 1;
	}
	close(queue[1]);
	return pthread_join(worker, NULL);
}

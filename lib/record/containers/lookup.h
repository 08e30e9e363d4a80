/* SPDX-License-Identifier: MIT */
/*
 * Looks for the names of a batch of containers and pods in the node's files. Any file system can
 * hang, so each batch has a thread of its own, which the recorder can leave behind.
 */
#ifndef KT_LOOKUP_H
#define KT_LOOKUP_H

#include <pthread.h>
#include <stdatomic.h>

#include "record/containers/runtime_files.h"

#define KT_MAX_LOOKUPS 256
#define KT_NO_LOOKUP UINT32_MAX

/* Where names are kept, in the order of trying. Those in /run are in memory. */
enum kt_name_store {
	KT_STORE_CONTAINERD,
	KT_STORE_CRI_O,
	KT_STORE_DOCKER,
	KT_STORE_PODMAN,
	KT_STORE_CONTAINER_LOGS,
	KT_STORE_POD_LOGS,
	KT_STORE_ROOTLESS_PODMAN,
	KT_NAME_STORES,
};

enum kt_lookup_kind {
	KT_LOOKUP_CONTAINER,
	KT_LOOKUP_POD,
	KT_LOOKUP_TASK, /* containerd's "NAMESPACE/ID", which may be no container at all */
};

struct kt_lookup {
	char id[KT_CONTAINER_ID_BYTES];
	enum kt_lookup_kind kind;
	uint32_t owner_uid; /* of a container in a user's slice, or 0 */
	uint32_t skipped_stores; /* a bit for each */
	atomic_bool is_found; /* until then, the names are the thread's */
	struct kt_container_names names;
};

struct kt_lookup_batch {
	char *root; /* goes before each path */
	pthread_t thread;
	bool is_started;
	atomic_int users;
	atomic_bool is_done;
	atomic_bool is_cancelled;
	/* What the thread is at. */
	atomic_uint step;
	atomic_uint store;
	atomic_uint lookup; /* KT_NO_LOOKUP in a file that all of them share */
	size_t count;
	struct kt_lookup lookups[];
};

/* With room for that many lookups, and none yet. NULL for want of memory. */
struct kt_lookup_batch *kt_lookup_batch_new(const char *root, size_t capacity);
/* False if no thread can be made. */
bool kt_lookup_batch_start(struct kt_lookup_batch *batch);
/* Never waits for a file. A thread that is still at work frees the batch when it ends. */
void kt_lookup_batch_free(struct kt_lookup_batch *batch);

#endif

/* SPDX-License-Identifier: MIT */
/* Sums time by cause and culprit. With too many, the smallest are kept by cause alone. */
#ifndef KT_LEDGER_H
#define KT_LEDGER_H

#include "analyze/ring.h"

#define KT_MAX_WAKERS 8

/* Some time, and what it is put down to. The members are those of struct kt_segment. */
struct kt_claim {
	const struct kutap_thread *thread;
	const struct kutap_thread *culprit;
	const char *name;
	const char *call_name;
	uint64_t futex;
	int64_t began_ns;
	uint16_t cpu;
	uint8_t cause;
	uint16_t flags;
};

struct kt_entry {
	struct kt_claim claim; /* the latest, but with the commonest call */
	uint32_t hash;
	uint32_t count;
	int64_t dur_ns;
	int64_t delay_ns;
	int64_t call_lead_ns; /* by how much that call outweighs all others */
	int64_t latest_ns; /* of the occurrence that began at claim.began_ns */
	int64_t longest_start_ns;
	int64_t longest_ns;
	struct kt_detail *detail;
};

/* Zero is empty. */
struct kt_ledger {
	struct kt_entry *entries;
	uint32_t count;
	uint32_t capacity;
	int64_t (*rest_ns)[2]; /* NULL, or by cause and then by whether it is a delay */
};

/* What more is known of a sleep that threads ended, or of throttling. */
struct kt_detail {
	struct kt_ledger roots;
	int64_t about_ns; /* the length of the stretch that the rest describes */
	union {
		struct {
			const struct kutap_thread *wakers[KT_MAX_WAKERS];
			uint32_t waker_count; /* may be more than are kept */
		};
		struct {
			const struct kt_cgroup *cgroup;
			int64_t spent_in_ns; /* how long the quota lasted, or 0 */
			const char *top_user;
			uint32_t top_user_threads;
			uint32_t top_user_percent;
			uint32_t idle_cpus;
		};
	};
};

/* What all the ledgers of a pass may use. */
struct kt_allowance {
	size_t spare_bytes;
	uint32_t max_entries; /* in each */
	bool fell_short; /* so that a ledger on its own would have had more detail */
	bool out_of_memory;
};

#define KT_MAX_ENTRIES 1024
#define KT_ENTRY_BYTES (sizeof(struct kt_entry) + 2 * sizeof(uint16_t))

/* Returns the entry, valid until the ledger next changes, or NULL when memory runs out. */
struct kt_entry *kt_ledger_add(struct kt_ledger *ledger, struct kt_allowance *allowance,
			       const struct kt_claim *claim, int64_t start_ns, int64_t end_ns);
/* For time whose culprit is not looked for. */
void kt_ledger_add_rest(struct kt_ledger *ledger, struct kt_allowance *allowance, uint8_t cause,
			bool is_delay, int64_t dur_ns);
/* Makes it if need be. NULL if there is no room. */
struct kt_detail *kt_entry_detail(struct kt_entry *entry, struct kt_allowance *allowance);
void kt_ledger_free(struct kt_ledger *ledger);

#endif

/* SPDX-License-Identifier: MIT */
/* Sums time by cause and culprit. Over budget, the smallest entries are summed by cause alone. */
#ifndef KT_BREAKDOWN_H
#define KT_BREAKDOWN_H

#include "analyze/history.h"

#define KT_MAX_WAKERS 8
#define KT_MAX_HOPS 8

struct kt_connection;
struct kt_steps;

/* What some time is attributed to. The members mean the same as in struct kt_segment. */
struct kt_cause_key {
	const struct kutap_thread *thread;
	const struct kutap_thread *culprit;
	const char *name;
	const char *call_name;
	const struct kutap_resource *resource;
	const struct kt_connection *connection; /* of its stage; without one, that it was serving */
	uint64_t futex;
	int64_t began_ns;
	uint16_t cpu;
	uint8_t cause;
	uint8_t detail;
	uint8_t stage; /* enum kutap_stage */
	uint16_t flags;
};

struct kt_breakdown_entry {
	struct kt_cause_key key; /* the latest added, but with the dominant call_name */
	uint32_t hash;
	uint32_t count;
	int64_t dur_ns;
	int64_t delay_ns;
	int64_t call_lead_ns; /* that call's lead in the majority vote */
	int64_t latest_ns; /* duration of the occurrence at key.began_ns */
	int64_t longest_start_ns;
	int64_t longest_ns;
	int64_t from_ns; /* all of its time lies between these */
	int64_t to_ns;
	struct kt_detail *detail;
};

/* Zero-initialized is empty. */
struct kt_breakdown {
	struct kt_breakdown_entry *entries;
	uint32_t count;
	uint32_t capacity;
	int64_t (*other_ns)[2]; /* time without an entry, by [cause][is_delay]; or NULL */
};

/* An entry's chain of wakers or, for throttling, who used the quota. */
struct kt_detail {
	struct kt_breakdown roots;
	struct kt_breakdown_entry *hops; /* KT_MAX_HOPS, as in struct kutap_part; or NULL */
	uint32_t hop_count;
	int64_t described_ns; /* duration of the occurrence that the union describes */
	union {
		struct {
			const struct kutap_thread *wakers[KT_MAX_WAKERS];
			uint32_t waker_count; /* may be more than are kept */
		};
		struct {
			const struct kt_cgroup *cgroup;
			int64_t spent_in_ns; /* how long the quota lasted, or 0 */
			const struct kutap_thread *top_user; /* and other threads of its name */
			uint32_t top_user_threads;
			uint32_t top_user_percent;
			uint32_t idle_cpus;
		};
	};
};

/* The memory that all breakdowns of a pass share. */
struct kt_budget {
	size_t free_bytes;
	uint32_t max_entries; /* per breakdown */
	bool exceeded; /* detail was dropped that a pass of its own would have kept */
	bool out_of_memory;
	int64_t from_ns; /* time before this is left out */
	struct kt_steps *steps; /* that log what is added, or NULL */
	size_t logged_count; /* in all steps */
};

#define KT_MAX_ENTRIES 1024
#define KT_ENTRY_BYTES (sizeof(struct kt_breakdown_entry) + 2 * sizeof(uint16_t))

/* Whether the two would share an entry. */
bool kt_is_same_key(const struct kt_cause_key *a, const struct kt_cause_key *b);
/* Returns the entry, valid until the breakdown next changes; NULL without memory, or if left out. */
struct kt_breakdown_entry *kt_breakdown_add(struct kt_breakdown *breakdown,
					    struct kt_budget *budget,
					    const struct kt_cause_key *key, int64_t start_ns,
					    int64_t end_ns);
/* Adds time by cause alone, with no culprit. */
void kt_breakdown_add_other(struct kt_breakdown *breakdown, struct kt_budget *budget, uint8_t cause,
			    bool is_delay, int64_t dur_ns);
/* Zeroed memory, or NULL if over budget. */
void *kt_budget_alloc(struct kt_budget *budget, size_t bytes);
/* Allocates the detail on first use. NULL if over budget. */
struct kt_detail *kt_entry_detail(struct kt_breakdown_entry *entry, struct kt_budget *budget);
size_t kt_breakdown_bytes(const struct kt_breakdown *breakdown);
void kt_breakdown_free(struct kt_breakdown *breakdown);

#endif

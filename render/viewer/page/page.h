/* SPDX-License-Identifier: MIT */
/*
 * The interactive page. Besides the scripts in viewer/ it holds:
 *
 *   items   every span and instant, packed by items.c and unpacked by viewer/trace.js
 *   facts   JSON: the tables that items refer to by number, the palette and the first view
 *   stacks  JSON: call stacks, which stacks.c writes and viewer/stacks.js parses when asked
 *
 * gather.c makes the items, facts.c writes the facts, and page.c puts the file together. The
 * packing is private to the page, which carries its own reader, so any release may change it.
 */
#ifndef KR_PAGE_H
#define KR_PAGE_H

#define ZLIB_CONST
#include <zlib.h>

#include "base/table.h"
#include "picture/labels.h"

/* It stays where it is until the dictionary is freed. */
struct kr_entry {
	uint32_t number;
	uint32_t key_bytes;
	const void *value; /* the caller's; NULL at first */
	char key[];
};

/* Numbers distinct keys from 0, in the order in which they are first seen. Zero is empty. */
struct kr_dictionary {
	struct kt_table table;
	struct kr_entry **entries; /* by number */
	size_t count;
	size_t capacity;
};

/* Keys are compared as bytes, so a struct must have no padding. NULL if there is no such key. */
struct kr_entry *kr_dictionary_find(const struct kr_dictionary *dictionary, const void *key,
				    size_t bytes);
/* Adds the key if it is new. NULL if memory ran out. */
struct kr_entry *kr_dictionary_enter(struct kr_dictionary *dictionary, const void *key,
				     size_t bytes);
void kr_dictionary_free(struct kr_dictionary *dictionary);

/* viewer/facts.js has the same numbers. */
enum kr_item_role {
	ROLE_RUN, /* on a CPU */
	ROLE_WAIT,
	ROLE_INTERVAL,
	ROLE_PIN, /* this and the next two take no time */
	ROLE_WAKEUP,
	ROLE_LEVEL, /* of a counter */
	ROLE_CALL, /* a whole system call that has several spans; it is not drawn */
	ROLE_COUNT
};

/* The numbers that an item may have besides its times. */
enum kr_field {
	FIELD_ARG,
	FIELD_RESULT,
	FIELD_VALUE, /* for a whole call, its length before the window clipped it */
	FIELD_CPU_TIME,
	FIELD_ADDRESS,
	FIELD_IPC,
	FIELD_LLC,
	FIELD_OTHER, /* a thread's number: the waker, or the woken */
	FIELD_WAKER_CPU,
	FIELD_PAYLOAD, /* the number of a tracepoint's fields, as text */
	FIELD_COUNT
};

/* The attributes that many items share. The strings last as long as the page. */
struct kr_shape {
	const char *name;
	const char *call_name;
	const char *waker_name;
	uint16_t fields; /* a bit for each */
	uint8_t role;
	uint8_t layer;
	uint8_t cls;
	uint8_t kind; /* a span's kind, or an event's type */
	/* A wait's reason, a packet's direction, or 1 if a call's length is a lower bound. */
	uint8_t code;
	uint8_t flags; /* KUTAP_FLAG_ESTIMATED, _MAJOR and _INTERRUPT */
};

/* A row that is not a thread's or an RPC's. Its entry's value is its name, unless it is a CPU's. */
struct kr_place {
	uint64_t key;
	uint32_t host; /* the panel's index */
	uint16_t layer;
	uint16_t unit;
};

/* Of a thread's struct, or of an RPC, whose entry's value is its method. */
struct kr_hosted_key {
	union {
		const struct kutap_thread *thread;
		uint64_t rpc_id;
	};
	const struct kr_panel *panel;
};

struct kr_item {
	struct kr_shape shape;
	int64_t start_ns; /* in the first trace's time */
	int64_t end_ns;
	uint32_t place; /* these two are 1 + a number, or 0 for none */
	uint32_t rpc;
	uint32_t thread;
	int64_t fields[FIELD_COUNT];
};

struct kr_items {
	uint64_t counts[ROLE_COUNT];
	uint64_t count;
	int64_t now_ns;
	struct kr_last_span *last_spans; /* by place */
	size_t last_span_capacity;
	z_stream deflater;
	uint8_t *packed; /* deflater.total_out bytes */
	size_t packed_capacity;
	size_t pending_bytes;
	uint8_t pending[1 << 16];
};

struct kr_page {
	struct kutap_picture *picture; /* begun, for its options, panels and notes */
	struct kr_dictionary texts, shapes, templates, places, threads, rpcs, payloads;
	size_t payload_bytes;
	struct kr_items items;
	uint64_t first_layers; /* those that are on when it opens */
	size_t pinned_count; /* of the options' row_tids */
};

/* From the build: the files in viewer/, the scripts joined into one. */
extern const char kr_viewer_html[], kr_viewer_css[], kr_viewer_js[];

/* These may return -ENOMEM without filling in the error. */
int kr_items_begin(struct kr_items *items);
int kr_items_add(struct kr_page *page, const struct kr_item *item);
int kr_items_finish(struct kr_items *items);
void kr_items_free(struct kr_items *items);
int kr_page_gather(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error);
/* May add notes, so it comes before the facts. */
int kr_page_write_stacks(struct kr_page *page, FILE *file, struct kutap_error *error);
int kr_page_write_facts(struct kr_page *page, FILE *file, struct kutap_error *error);

static inline uint32_t kr_panel_index(const struct kr_panel *panel)
{
	return panel - panel->picture->panels;
}

/* The offset from a time in the panel's trace to one in the first trace. */
static inline int64_t kr_panel_shift_ns(const struct kr_panel *panel)
{
	return panel->picture->panels->ruler.from_ns - panel->ruler.from_ns;
}

#endif

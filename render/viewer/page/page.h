/* SPDX-License-Identifier: MIT */
/*
 * The interactive page. Besides the scripts in viewer/ it holds:
 *
 *   items   every span and instant, packed by items.c and unpacked by viewer/trace.js
 *   facts   JSON: the tables that items refer to by number, the palette and the first view
 *   stacks  JSON: call stacks, which stacks.c writes and viewer/stacks.js parses when asked
 *   paths   JSON: findings and the paths of requests, from paths.c for viewer/paths.js
 *
 * gather.c, requests.c and resources.c make the items, facts.c writes the facts, and page.c puts
 * the file together. The packing is private to the page, which carries its own reader, so any
 * release may change it.
 */
#ifndef KR_PAGE_H
#define KR_PAGE_H

#define ZLIB_CONST
#include <zlib.h>

#include <kutap/requests.h>

#include "base/json.h"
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
	/* The others are not drawn in rows. */
	ROLE_CALL, /* a whole system call, unless it is just one span */
	ROLE_FAULT, /* likewise */
	ROLE_USE, /* of a resource, by a sleep or at a moment in a call */
	ROLE_REQUEST, /* the window does not clip it */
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
	FIELD_OTHER, /* a thread's number: the waker, the woken, or a resource's peer */
	FIELD_WAKER_CPU,
	FIELD_BLOCKER, /* a thread's number */
	FIELD_ID,
	FIELD_QUEUED,
	FIELD_BYTES_IN,
	FIELD_BYTES_OUT,
	/* These are the numbers of words. */
	FIELD_PAYLOAD, /* a tracepoint's fields */
	FIELD_NAME, /* a resource's, or a request's peer */
	FIELD_DEVICE,
	FIELD_LIMIT,
	FIELD_CAUSE,
	FIELD_COUNT
};

/* The attributes that many items share. The strings last as long as the page. */
struct kr_shape {
	const char *name;
	const char *call_name;
	const char *waker_name;
	uint32_t fields; /* a bit for each */
	uint8_t role;
	uint8_t layer;
	uint8_t cls;
	uint8_t kind; /* a span's or a resource's kind, an event's type, or a request's side */
	uint8_t code; /* a wait's reason, a packet's direction, or the enum kutap_outcome of a call or request */
	uint8_t flags; /* KUTAP_FLAG_ESTIMATED, _MAJOR and _INTERRUPT */
	uint8_t reserved[6];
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

/* What is kept of a request, to choose those whose paths the page holds. */
struct kr_request {
	uint64_t id;
	int64_t start_ns;
	int64_t dur_ns;
	const char *service; /* equal names are the same pointer */
	uint32_t item;
	uint16_t host;
	bool may_have_path;
};

struct kr_page {
	struct kutap_picture *picture; /* begun, for its options, panels and notes */
	struct kr_dictionary texts, shapes, templates, places, threads, rpcs;
	struct kr_dictionary words; /* texts that the page refers to by number */
	struct kr_dictionary frames, calls; /* of stacks */
	uint64_t gathered_count; /* of spans and events */
	size_t payload_bytes;
	size_t stack_bytes;
	struct kr_request *requests; /* by host */
	size_t request_count;
	size_t request_capacity;
	bool out_of_memory; /* set by the look-ups below, and checked as each item is added */
	struct kr_items items;
	uint64_t first_layers; /* those that are on when it opens */
	bool wants_timeline; /* options chose the first view */
	size_t pinned_count; /* of the options' row_tids */
};

/* From the build: the files in viewer/, the scripts joined into one. */
extern const char kr_viewer_html[], kr_viewer_css[], kr_viewer_js[];

/* These three give 0 or "" if memory runs out. NULL stands for a thread that is not known. */
uint32_t kr_page_thread(struct kr_page *page, const struct kr_panel *panel,
			const struct kutap_thread *thread);
uint32_t kr_page_word(struct kr_page *page, const char *text);
/* A copy that lasts as long as the page. Equal texts are the same pointer. */
const char *kr_page_text(struct kr_page *page, const char *text);
/* The number of a stack's innermost call, or -1 if it is empty or there is no room. */
int64_t kr_page_stack(struct kr_page *page, const struct kutap_frame *const *frames, size_t count);

void kr_page_add_payload(struct kr_page *page, struct kr_panel *panel,
			 const struct kutap_event *event, struct kr_item *item);

/* These may return -ENOMEM without filling in the error. */
int kr_items_begin(struct kr_items *items);
int kr_items_add(struct kr_page *page, const struct kr_item *item);
int kr_items_finish(struct kr_items *items);
void kr_items_free(struct kr_items *items);
int kr_page_gather(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error);
int kr_page_add_resources(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error);
int kr_page_add_requests(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error);
/* Each of these three adds to the tables and notes that those after it write. */
int kr_page_write_paths(struct kr_page *page, FILE *file, struct kutap_error *error);
int kr_page_write_stacks(struct kr_page *page, FILE *file, struct kutap_error *error);
int kr_page_write_facts(struct kr_page *page, FILE *file);

static inline void kr_set_field(struct kr_item *item, enum kr_field field, int64_t value)
{
	item->shape.fields |= 1U << field;
	item->fields[field] = value;
}

/* Whether the page holds a thread's time off the CPUs. */
static inline bool kr_is_followed(const struct kr_panel *panel, const struct kr_thread_state *state)
{
	return state->selected ||
	       !(panel->picture->selects_threads || panel->picture->selection.cpu_count);
}

static inline void kr_json_stretch(struct json *json, const char *key, int64_t from_ns,
				   int64_t to_ns)
{
	kt_json_begin_array(json, key);
	kt_json_int(json, NULL, from_ns);
	kt_json_int(json, NULL, to_ns);
	kt_json_end_array(json);
}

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

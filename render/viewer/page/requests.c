// SPDX-License-Identifier: MIT
/* An item for each request, with its main cause. */
#include <kutap/causes.h>
#include <stdlib.h>

#include "picture/words.h"
#include "viewer/page/page.h"

#define MAX_REQUESTS 1000000
#define STOP 1

struct main_cause {
	uint64_t id;
	uint32_t word;
};

struct adder {
	struct kr_page *page;
	struct kr_panel *panel;
	struct main_cause *causes; /* by id, once all are known */
	size_t cause_count;
	size_t cause_capacity;
};

static int by_id(const void *left, const void *right)
{
	const struct main_cause *a = left, *b = right;

	return KT_ASCENDING(a->id, b->id);
}

static int keep_cause(const struct kutap_breakdown *breakdown, void *context)
{
	struct adder *adder = context;

	if (adder->cause_count == MAX_REQUESTS)
		return STOP;
	if (!breakdown->root_cause || breakdown->request->outcome == KUTAP_OUTCOME_UNSURE)
		return 0;
	if (!kt_reserve(adder->causes, adder->cause_capacity, adder->cause_count + 1))
		return -ENOMEM;
	adder->causes[adder->cause_count++] = (struct main_cause){
		breakdown->id, kr_page_word(adder->page, kutap_share_text(breakdown->root_cause))
	};
	return 0;
}

static int find_causes(struct adder *adder, const struct kutap_selection *selection,
		       struct kutap_error *error)
{
	struct kutap_causes_options options = {
		.size = sizeof(options),
		.selection = selection,
		.kinds = KUTAP_BIT(KUTAP_BREAKDOWN_REQUEST) | KUTAP_BIT(KUTAP_BREAKDOWN_CALL),
		.on_breakdown = keep_cause,
		.context = adder,
	};
	struct kutap_causes *causes;
	int result = kutap_causes_open(adder->panel->trace, &options, &causes, error);

	if (result)
		return result;
	result = kutap_causes_read(causes, error);
	kutap_causes_close(causes);
	kt_sort(adder->causes, adder->cause_count, by_id);
	return result == STOP ? 0 : result;
}

static const struct main_cause *cause_of(const struct adder *adder, uint64_t id)
{
	if (!adder->cause_count)
		return NULL;
	return bsearch(&(struct main_cause){ id }, adder->causes, adder->cause_count,
		       sizeof(*adder->causes), by_id);
}

static int add_request(const struct kutap_request *request, void *context)
{
	const struct adder *adder = context;
	const struct main_cause *cause = cause_of(adder, request->id);
	struct kr_page *page = adder->page;
	struct kr_item item = {
		.shape = { .role = ROLE_REQUEST, .kind = request->side, .code = request->outcome },
		.start_ns = request->start_ns + kr_panel_shift_ns(adder->panel),
	};

	if (page->request_count == MAX_REQUESTS) {
		kr_note(adder->panel, true, "Requests after %s are left out, for want of room.",
			DURATION_TEXT(request->start_ns));
		return STOP;
	}
	if (!kt_reserve(page->requests, page->request_capacity, page->request_count + 1))
		return -ENOMEM;
	item.shape.name = kr_page_text(page, request->service);
	item.end_ns = item.start_ns + request->dur_ns;
	item.thread = kr_page_thread(page, adder->panel, request->thread);
	kr_set_field(&item, FIELD_ID, (int64_t)request->id);
	kr_set_field(&item, FIELD_QUEUED, request->queued_ns);
	kr_set_field(&item, FIELD_BYTES_IN, (int64_t)request->bytes_in);
	kr_set_field(&item, FIELD_BYTES_OUT, (int64_t)request->bytes_out);
	kr_set_field(&item, FIELD_NAME, kr_page_word(page, request->peer));
	if (cause)
		kr_set_field(&item, FIELD_CAUSE, cause->word);
	page->requests[page->request_count++] = (struct kr_request){
		.id = request->id,
		.start_ns = item.start_ns,
		.dur_ns = request->dur_ns,
		.service = item.shape.name,
		.item = page->items.count,
		.host = kr_panel_index(adder->panel),
		/* A call to a local service has the same path as the request that it makes. */
		.may_have_path = request->outcome != KUTAP_OUTCOME_UNSURE &&
				 (request->side == KUTAP_SIDE_SERVER || !request->peer_thread),
	};
	return kr_items_add(page, &item);
}

static int stop_at_first(const struct kutap_request *request, void *context)
{
	return STOP;
}

int kr_page_add_requests(struct kr_page *page, struct kr_panel *panel, struct kutap_error *error)
{
	struct kutap_selection selection = page->picture->selection;
	struct kutap_request_options options = { sizeof(options), &selection };
	struct kutap_request_options any = { sizeof(any), &selection,
					     .flags = KUTAP_REQUESTS_ANY_ORDER };
	struct adder adder = { page, panel };
	int result;

	if (!kr_panel_window(panel, &selection))
		return 0;
	/* A request is on no one CPU. */
	selection.cpu_count = 0;
	/* Looking for causes costs much more, even where there is no request. */
	result = kutap_requests_visit(panel->trace, &any, stop_at_first, NULL, error);
	if (result != STOP)
		return result;
	result =
		find_causes(&adder, &selection, error)
			?: kutap_requests_visit(panel->trace, &options, add_request, &adder, error);
	free(adder.causes);
	return result == STOP ? 0 : result;
}

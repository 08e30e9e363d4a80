/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "listing.h"
#include "present/request.h"

#define DURATION_COLUMNS 9
#define SIDE_COLUMNS 6
#define SERVICE_COLUMNS 22

enum {
	KEY_MIN_DURATION = FIRST_LONG_KEY,
	KEY_SIDE,
};

/* What each flag means, in the order of their bits. */
static const char *const doubts[] = {
	"had no reply when the trace or connection ended",
	"may have begun earlier",
	"had events lost, and may be cut short",
	"shared a connection with others at once, so their bounds are guesses",
	"carried data that nothing asked for, or that got no reply",
};

struct request_listing {
	struct listing listing;
	uint64_t sides;
	uint64_t flagged[ARRAY_SIZE(doubts)];
};

static void column_duration(struct listing *listing, int64_t dur_ns)
{
	const char *text = DURATION_TEXT(dur_ns);

	listing->padding += MAX(DURATION_COLUMNS - text_columns(text), 0);
	column_text(listing, text, 0);
}

static void print_columns(struct listing *listing, const struct kutap_request *request)
{
	const struct kutap_thread *thread = request->thread;

	if (!listing->lines)
		print_line(FOLDED_INDENT, "%*s %*s %*s %-*s %-*s %-*s DETAILS", TIME_COLUMNS,
			   "START", DURATION_COLUMNS, "DURATION", DURATION_COLUMNS, "QUEUED",
			   SIDE_COLUMNS, "SIDE", SERVICE_COLUMNS, "SERVICE", SERVICE_COLUMNS,
			   "THREAD");
	column_seconds(listing, request->start_ns);
	column_duration(listing, request->dur_ns);
	column_duration(listing, request->queued_ns);
	column_text(listing, kutap_side_name(request->side), SIDE_COLUMNS);
	column_text(listing, request->service, SERVICE_COLUMNS);
	column_text(listing, thread ? PHRASE("%s/%u", thread->name, thread->tid) : "-",
		    SERVICE_COLUMNS);
	field_id(listing, "id", request->id);
	/* A Unix socket's client has no address. */
	if (request->side == KUTAP_SIDE_CLIENT)
		field_text(listing, "from", request->port ? request->local : NULL);
	else if (request->port)
		field_text(listing, "from", request->peer);
	else
		field_thread(listing, "from", request->peer_thread);
	field_id(listing, "in", request->bytes_in);
	field_id(listing, "out", request->bytes_out);
	if (request->parent_id)
		field_id(listing, "parent", request->parent_id);
	for (size_t bit = 0; bit < ARRAY_SIZE(doubts); bit++)
		field_flag(listing, kutap_request_flag_name(1U << bit), request->flags >> bit & 1);
}

static int print_request(const struct kutap_request *request, void *context)
{
	struct request_listing *requests = context;
	struct listing *listing = &requests->listing;

	if (requests->sides && !(requests->sides & KUTAP_BIT(request->side)))
		return 0;
	for (size_t bit = 0; bit < ARRAY_SIZE(doubts); bit++)
		requests->flagged[bit] += request->flags >> bit & 1;
	if (listing->as_json) {
		kt_json_begin_object(&listing->json, NULL);
		kt_json_request_members(&listing->json, request);
	} else {
		print_columns(listing, request);
	}
	return listing_end_line(listing);
}

static void print_doubts(const struct request_listing *requests)
{
	char line[LINE_BYTES] = "";

	for (size_t bit = 0; bit < ARRAY_SIZE(doubts); bit++)
		if (requests->flagged[bit])
			append_text(line, "%s %s %s (%s)", *line ? ";" : "",
				    COUNT_TEXT(requests->flagged[bit]), doubts[bit],
				    kutap_request_flag_name(1U << bit));
	if (*line)
		print_line(2, "Of these %s,%s.", COUNT_TEXT(requests->listing.lines), line);
}

static int run_requests(struct arguments *arguments)
{
	struct kutap_request_options options = { .size = sizeof(options) };
	struct request_listing requests = { 0 };
	const struct input *input;
	struct kutap_error error;
	int key, result;

	while ((key = next_option(arguments))) {
		if (key == KEY_MIN_DURATION)
			options.min_dur_ns = option_duration_ns(arguments);
		else
			requests.sides |= option_choices(arguments, kutap_side_name);
	}
	if (arguments->selectors.cpus.count)
		return misuse("a request is on no one CPU; select by time, port or thread");
	input = listing_open(&requests.listing, arguments);
	options.selection = &input->selection;
	result = kutap_requests_visit(input->trace, &options, print_request, &requests, &error);
	listing_close(&requests.listing);
	if (result < 0)
		return fail_with(&error);
	if (!requests.listing.lines)
		note("%s has no such requests%s", input->name, why_no_requests(input));
	else if (!arguments->as_json)
		print_doubts(&requests);
	return STATUS_OK;
}

static const struct command_option requests_options[] = {
	{ "min-duration", KEY_MIN_DURATION, "TIME",
	  "Only requests at least this long, such as 100ms" },
	{ "side", KEY_SIDE, "LIST", "Only these sides: server or client" },
	{ "json", KEY_JSON, NULL, "Print an object a line, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example requests_examples[] = {
	{ "kutap requests trace.kutap --port 5432 --min-duration 100ms",
	  "The slow requests to one service. 'kutap explain --request ID' says why." },
	{ "kutap requests trace.kutap --comm php-fpm --side client --json",
	  "The calls that one program made to other services, for a script." },
	{ 0 },
};

const struct command requests_command = {
	.name = "requests",
	.summary = "List each request to a service, and each call that a client made",
	.usage = "[OPTION]... FILE",
	.description =
		"Finds requests from when TCP and Unix stream sockets were read and written, never "
		"from their data. A server's runs from the arrival of its first byte to the last "
		"write of its reply. QUEUED is how long it lay unaccepted and unread, or a client's "
		"reply lay unread. Those that overlap the window are listed whole, in order of their "
		"start. FILE may be - for standard input.",
	.options = requests_options,
	.examples = requests_examples,
	.selects = true,
	.takes_ports = true,
	.run = run_requests,
};

// SPDX-License-Identifier: MIT
/* What `kutap explain` says: findings, and paths as waterfalls. viewer/paths.js describes the JSON. */
#include <stdlib.h>
#include <string.h>

#include "picture/web.h"
#include "present/stall.h"
#include "present/waterfall.h"
#include "viewer/page/page.h"

#define MAX_FINDINGS 10
/* Of requests, in all. Each takes about 2 KB. */
#define MAX_PATHS 1000
/* In each of this many parts of the time, a service's slowest request has a path. */
#define PERIODS 100
#define NONE (-1)

struct writer {
	struct json json;
	struct kr_page *page;
	int64_t path_count;

	/* Of the current trace. */
	const struct kr_panel *panel;
	struct kr_request *requests;
	size_t request_count;
	struct kr_dictionary services; /* those whose usual request has been looked for */
	int64_t *usual_paths; /* by their numbers */
	size_t usual_capacity;
	int64_t finding_paths[MAX_FINDINGS];
};

static int by_id(const void *left, const void *right)
{
	const struct kr_request *a = left, *b = right;

	return KT_ASCENDING(a->id, b->id);
}

static int slowest_first(const void *left, const void *right)
{
	const struct kr_request *a = left, *b = right;

	return KT_DESCENDING(a->dur_ns, b->dur_ns) ?: by_id(a, b);
}

static int64_t item_of(const struct writer *writer, const struct kutap_stall *stall)
{
	const struct kr_request *found = NULL;

	if (stall->request && writer->request_count)
		found = bsearch(&(struct kr_request){ .id = stall->request->id }, writer->requests,
				writer->request_count, sizeof(*found), by_id);
	return found ? (int64_t)found->item : NONE;
}

static void write_word(struct writer *writer, const char *key, const char *text)
{
	kt_json_uint(&writer->json, key, kr_page_word(writer->page, text ?: ""));
}

/* One that the trace lacks belongs to the explanation, which the page outlives. */
static void write_thread(struct writer *writer, const char *key, const struct kutap_thread *thread)
{
	const struct kutap_thread *known = kutap_trace_thread(writer->panel->trace, thread->index);

	if (!thread->tid || !known || known->tid != thread->tid)
		thread = NULL;
	kt_json_uint(&writer->json, key, kr_page_thread(writer->page, writer->panel, thread));
}

static void write_flag(struct writer *writer, const char *key, bool is_set)
{
	if (is_set)
		kt_json_bool(&writer->json, key, true);
}

static void write_resource(struct json *json, const struct kutap_resource *resource)
{
	kt_json_begin_object(json, "resource");
	kr_json_text(json, "kind", kutap_resource_kind_name(resource->kind));
	kr_json_text(json, "name", resource->name);
	kr_json_text(json, "device", resource->device);
	kr_json_text(json, "limit", resource->limit);
	kt_json_end_object(json);
}

static void write_step(struct writer *writer, const struct kt_waterfall_bar *bar,
		       const struct kutap_path *path)
{
	const struct kutap_path_step *step = path->steps[bar->step];
	int64_t start_ns = path->stall->start_ns + bar->start_ns + kr_panel_shift_ns(writer->panel);
	int64_t stack = kr_page_stack(writer->page, step->frames, step->frame_count);
	struct json *json = &writer->json;

	kt_json_begin_object(json, NULL);
	kt_json_int(json, "start", start_ns);
	kt_json_int(json, "end", start_ns + bar->dur_ns);
	kt_json_uint(json, "kind", bar->kind);
	kt_json_uint(json, "depth", step->depth);
	write_thread(writer, "thread", step->thread);
	write_word(writer, "label", bar->label);
	write_word(writer, "word", bar->word);
	if (step->culprit)
		write_thread(writer, "culprit", step->culprit);
	if (*step->peer)
		write_word(writer, "peer", step->peer);
	if (step->count > 1)
		kt_json_uint(json, "count", step->count);
	if (stack >= 0)
		kt_json_int(json, "stack", stack);
	if (step->resource)
		write_resource(json, step->resource);
	write_flag(writer, "isRunning", step->cause == KUTAP_CAUSE_RUNNING);
	write_flag(writer, "isCause", bar->kind == KT_BAR_CAUSE);
	write_flag(writer, "leadsToCause", step->flags & KUTAP_PATH_LEADS_TO_ROOT);
	write_flag(writer, "isInferred", step->flags & KUTAP_PATH_INFERRED);
	kt_json_end_object(json);
}

static void write_row(struct writer *writer, const struct kt_waterfall_row *row,
		      const struct kutap_path *path)
{
	struct json *json = &writer->json;

	kt_json_begin_object(json, NULL);
	write_word(writer, "name", row->name);
	write_word(writer, "detail", row->detail);
	kt_json_uint(json, "depth", row->depth);
	kt_json_uint(json, "main", row->main_bar);
	kt_json_int(json, "mainTime", row->main_ns);
	kt_json_uint(json, "mainCount", row->main_count);
	write_flag(writer, "hasCause", row->has_root_cause);
	kt_json_begin_array(json, "steps");
	for (size_t i = 0; i < row->bar_count; i++)
		write_step(writer, &row->bars[i], path);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static int write_path(struct writer *writer, const struct kutap_path *path, bool is_usual,
		      int64_t usual)
{
	const struct kutap_stall *stall = path->stall;
	int64_t start_ns = stall->start_ns + kr_panel_shift_ns(writer->panel);
	struct json *json = &writer->json;
	struct kt_waterfall waterfall;
	int result = kt_waterfall_build(&waterfall, writer->panel->trace, path, !is_usual);

	if (!result) {
		kt_json_begin_object(json, NULL);
		write_word(writer, "what", stall->title);
		write_word(writer, "why", stall->reason);
		write_word(writer, "advice", stall->advice);
		write_word(writer, "culprit", waterfall.culprit);
		write_word(writer, "code", waterfall.code);
		write_word(writer, "codeThread", waterfall.code_thread);
		kt_json_int(json, "start", start_ns);
		kt_json_int(json, "end", start_ns + stall->dur_ns);
		kt_json_int(json, "request", item_of(writer, stall));
		kt_json_int(json, "usual", usual);
		write_flag(writer, "isUsual", is_usual);
		kt_json_begin_array(json, "rows");
		for (size_t i = 0; i < waterfall.row_count; i++)
			write_row(writer, &waterfall.rows[i], path);
		kt_json_end_array(json);
		kt_json_end_object(json);
		writer->path_count++;
	}
	kt_waterfall_free(&waterfall);
	return result;
}

/* Gives the number of a usual request's path, which is written once for each service. */
static int find_usual(struct writer *writer, struct kutap_explanation *explanation, size_t index,
		      const char *service, int64_t *usual, struct kutap_error *error)
{
	size_t known = writer->services.count;
	const struct kr_entry *entry =
		kr_dictionary_enter(&writer->services, service, strlen(service) + 1);
	const struct kutap_path *path;
	int result = 0;

	if (!entry || !kt_reserve(writer->usual_paths, writer->usual_capacity, known + 1))
		return -ENOMEM;
	if (entry->number == known) {
		result = kutap_explanation_usual_path(explanation, index, &path, error);
		writer->usual_paths[known] = result > 0 ? writer->path_count : NONE;
		if (result > 0)
			result = write_path(writer, path, true, NONE);
	}
	*usual = writer->usual_paths[entry->number];
	return result;
}

/* Returns 1 if the stall has a path, which is then the last that was written. */
static int write_stall_path(struct writer *writer, struct kutap_explanation *explanation,
			    size_t index, struct kutap_error *error)
{
	const struct kutap_path *path;
	int64_t usual = NONE;
	int result = kutap_explanation_path(explanation, index, &path, error);

	if (result <= 0)
		return result;
	result = path->stall->request ? find_usual(writer, explanation, index,
						   path->stall->request->service, &usual, error)
				      : 0;
	return result ?: write_path(writer, path, false, usual) ?: 1;
}

/*
 * Half are the slowest, which head the list. Then come the slowest of their service in their part
 * of the time, which stand out in the latency chart; and then the next slowest. Returns how many.
 */
static size_t choose_requests(struct writer *writer, uint64_t *ids, size_t max_count)
{
	const struct kr_ruler *ruler = &writer->page->picture->panels->ruler;
	int64_t period_ns = (ruler->to_ns - ruler->from_ns) / PERIODS + 1;
	struct kr_dictionary periods = { 0 };
	size_t count = 0;

	kt_sort(writer->requests, writer->request_count, slowest_first);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < writer->request_count && count < max_count; i++) {
			struct kr_request *request = &writer->requests[i];
			int64_t key[] = { (intptr_t)request->service,
					  request->start_ns / period_ns };
			size_t known = periods.count;

			if (!request->may_have_path)
				continue;
			writer->page->out_of_memory |=
				!kr_dictionary_enter(&periods, key, sizeof(key));
			if (!round && count >= max_count / 2 && periods.count == known)
				continue;
			request->may_have_path = false;
			ids[count++] = request->id;
		}
	}
	kr_dictionary_free(&periods);
	kt_sort(writer->requests, writer->request_count, by_id);
	return count;
}

static int write_request_paths(struct writer *writer, const uint64_t *ids, size_t count,
			       struct kutap_error *error)
{
	struct kutap_explanation_options options = { sizeof(options), .request_ids = ids,
						     .request_id_count = count };
	struct kutap_explanation *explanation;
	int result;

	if (!count)
		return 0;
	result = kutap_explanation_open(writer->panel->trace, &options, &explanation, error);
	if (result)
		return result == -ENOENT ? 0 : result;
	for (size_t i = 0; i < count && result >= 0; i++)
		result = write_stall_path(writer, explanation, i, error);
	kutap_explanation_close(explanation);
	return MIN(result, 0);
}

static void write_stall_line(const struct kt_stall_line *line, void *json)
{
	char words[KR_TEXT_BYTES];

	kt_json_begin_object(json, NULL);
	kt_json_int(json, "time", line->dur_ns);
	kr_json_text(json, "text", kt_stall_line_text(line, words, sizeof(words)));
	kt_json_bool(json, "isRoot", line->is_root);
	kt_json_end_object(json);
}

static void write_finding(struct writer *writer, const struct kutap_stall *stall, int64_t path)
{
	int64_t shift_ns = kr_panel_shift_ns(writer->panel);
	struct json *json = &writer->json;

	kt_json_begin_object(json, NULL);
	kr_json_text(json, "title", stall->title);
	kr_json_text(json, "verdict", stall->verdict);
	kt_json_int(json, "host", kr_panel_index(writer->panel));
	kt_json_int(json, "request", item_of(writer, stall));
	kt_json_int(json, "path", path);
	kr_json_stretch(json, "view", stall->view_from_ns + shift_ns, stall->view_to_ns + shift_ns);
	kr_json_stretch(json, "shade", stall->shade_from_ns + shift_ns,
			stall->shade_to_ns + shift_ns);
	kr_json_stretch(json, "incident", stall->incident_from_ns + shift_ns,
			stall->incident_to_ns + shift_ns);
	kt_json_begin_array(json, "tids");
	for (size_t i = 0; i < stall->focus_count; i++)
		kt_json_int(json, NULL, stall->focus_tids[i]);
	kt_json_end_array(json);
	kt_json_begin_array(json, "parts");
	kt_stall_visit_lines(stall, false, write_stall_line, json);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static int write_explanation(struct writer *writer, struct kutap_explanation *explanation,
			     struct kutap_error *error)
{
	struct json *json = &writer->json;
	const struct kutap_stall *stall;
	uint64_t ids[MAX_PATHS];
	size_t count = choose_requests(writer, ids, MAX_PATHS / writer->page->picture->panel_count);
	const char *note;
	int result = 0;

	kt_json_begin_array(json, "paths");
	for (size_t i = 0; i < MAX_FINDINGS && result >= 0; i++) {
		result = write_stall_path(writer, explanation, i, error);
		writer->finding_paths[i] = result > 0 ? writer->path_count - 1 : NONE;
	}
	result = result < 0 ? result : write_request_paths(writer, ids, count, error);
	kt_json_end_array(json);
	kt_json_begin_array(json, "findings");
	for (size_t i = 0; i < MAX_FINDINGS && result >= 0; i++)
		if ((result = kutap_explanation_stall(explanation, i, &stall, error)) > 0)
			write_finding(writer, stall, writer->finding_paths[i]);
	kt_json_end_array(json);
	kt_json_begin_array(json, "summary");
	kr_json_text(json, NULL, kutap_explanation_summary(explanation));
	for (size_t i = 0; (note = kutap_explanation_note(explanation, i)); i++)
		kr_json_text(json, NULL, note);
	kt_json_end_array(json);
	return MIN(result, 0);
}

/* What `kutap explain` would say of the same selection. */
static int write_host(struct writer *writer, struct kutap_error *error)
{
	struct kutap_selection selection = writer->page->picture->selection;
	struct kutap_explanation_options options = { sizeof(options), &selection,
						     .max_stalls = MAX_FINDINGS };
	struct kutap_explanation *explanation;
	int result;

	if (!kr_panel_window(writer->panel, &selection))
		return 0;
	result = kutap_explanation_open(writer->panel->trace, &options, &explanation, error);
	if (result)
		return result == -ENOENT ? 0 : result;
	result = write_explanation(writer, explanation, error);
	kutap_explanation_close(explanation);
	return result;
}

int kr_page_write_paths(struct kr_page *page, FILE *file, struct kutap_error *error)
{
	struct writer writer = { .json = { .file = file, .in_html = true }, .page = page };
	size_t next = 0;
	int result = 0;

	kt_json_begin_array(&writer.json, NULL);
	for (size_t i = 0; i < page->picture->panel_count && !result; i++) {
		writer.panel = &page->picture->panels[i];
		writer.requests = next < page->request_count ? page->requests + next : NULL;
		for (writer.request_count = 0;
		     next < page->request_count && page->requests[next].host == i; next++)
			writer.request_count++;
		kt_json_begin_object(&writer.json, NULL);
		result = write_host(&writer, error);
		kt_json_end_object(&writer.json);
		kr_dictionary_free(&writer.services);
		writer.services = (struct kr_dictionary){ 0 };
	}
	kt_json_end_array(&writer.json);
	free(writer.usual_paths);
	return result;
}

// SPDX-License-Identifier: MIT
/* Chooses the services of the latency chart, and reads their requests. */
#include "report/latency.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "present/row.h"

#define MIN_DECADES 2
/* Above the slowest request, so that its dot stays clear of the stalls' labels. */
#define HEADROOM_LEVELS 3

struct reader {
	struct kr_latency_figure *figure;
	/* By series. A service has its accepted requests or, without any, the calls to it. */
	const char *services[KR_LATENCY_SERVICES];
	uint32_t sides[KR_LATENCY_SERVICES];
	int lowest_level;
	int highest_level;
};

static void free_figure(struct kr_figure *figure)
{
	free(figure);
}

static struct kr_latency_series *find_series(const struct reader *reader, const char *service,
					     uint32_t side)
{
	for (size_t i = 0; i < KR_LATENCY_SERVICES && reader->services[i]; i++)
		if (reader->sides[i] == side && !strcmp(reader->services[i], service))
			return &reader->figure->series[i];
	return NULL;
}

/* Adds the service with this name or, with NULL, the busiest that there is room for. */
static void add_series(struct reader *reader, struct kutap_stats *stats, const char *service)
{
	struct kr_latency_figure *figure = reader->figure;
	const struct kutap_row *row;
	char name[KT_ROW_NAME_BYTES];

	for (size_t i = 0; figure->series_count < KR_LATENCY_SERVICES &&
			   (row = kutap_stats_row(stats, KUTAP_TABLE_SERVICE, i));
	     i++) {
		uint32_t side =
			strcmp(row->detail, "client") ? KUTAP_SIDE_SERVER : KUTAP_SIDE_CLIENT;
		struct kr_latency_series *series = &figure->series[figure->series_count];

		if ((service && strcmp(row->name, service) != 0) ||
		    find_series(reader, row->name, side))
			continue;
		reader->services[figure->series_count] = row->name;
		reader->sides[figure->series_count++] = side;
		/* A series has the requests of all replicas. */
		snprintf(series->name, sizeof(series->name), "%s",
			 kt_row_name(&(struct kutap_row){ row->name, row->detail },
				     KUTAP_TABLE_SERVICE, name));
		series->count = row->count + row->unfinished + row->unsure;
		series->usual_ns = row->p50_ns;
	}
}

/* Their services come first, however few requests they had. */
static int add_marks(struct reader *reader, struct kutap_stats *stats,
		     struct kutap_explanation *explanation, size_t marked,
		     struct kutap_error *error)
{
	struct kr_latency_figure *figure = reader->figure;

	for (size_t i = 0; i < marked && i < KR_LATENCY_MARKS; i++) {
		const struct kutap_stall *stall;
		int result = kutap_explanation_stall(explanation, i, &stall, error);
		struct kr_latency_series *series = NULL;

		if (result <= 0)
			return result;
		if (stall->request) {
			add_series(reader, stats, stall->request->service);
			series = find_series(reader, stall->request->service, stall->request->side);
		}
		/* The title's figure, which the stall itself has not raised. */
		if (series && stall->usual_ns)
			series->usual_ns = stall->usual_ns;
		figure->marks[figure->mark_count++] = (struct kr_latency_mark){
			.number = i + 1,
			.from_ns = stall->incident_from_ns,
			.to_ns = stall->incident_to_ns,
			.series = series,
			.start_ns = series ? stall->request->start_ns : 0,
			.dur_ns = series ? stall->request->dur_ns : 0,
		};
	}
	return 0;
}

static int take_request(const struct kutap_request *request, void *context)
{
	struct reader *reader = context;
	struct kr_latency_figure *figure = reader->figure;
	struct kr_latency_series *series = find_series(reader, request->service, request->side);
	double share = (double)(request->start_ns - figure->load.from_ns) /
		       (double)(figure->load.to_ns - figure->load.from_ns);
	int column = (int)fmax(0, fmin(share * KR_LATENCY_COLUMNS, KR_LATENCY_COLUMNS - 1));
	int level;

	if (!series || request->dur_ns <= 0 || request->outcome > KUTAP_OUTCOME_UNSURE)
		return 0;
	level = (int)fmin(log10((double)request->dur_ns) * KR_LEVELS_IN_A_DECADE,
			  KR_LATENCY_LEVELS - 1);
	series->cells[column][level] |= 1U << request->outcome;
	figure->has_uncertain |= request->outcome != KUTAP_OUTCOME_MEASURED;
	reader->lowest_level = MIN(reader->lowest_level, level);
	reader->highest_level = MAX(reader->highest_level, level);
	return 0;
}

static void choose_scale(const struct reader *reader)
{
	struct kr_latency_figure *figure = reader->figure;

	figure->first_decade =
		MIN(reader->lowest_level, reader->highest_level) / KR_LEVELS_IN_A_DECADE;
	figure->last_decade =
		MAX((reader->highest_level + HEADROOM_LEVELS) / KR_LEVELS_IN_A_DECADE + 1,
		    figure->first_decade + MIN_DECADES);
}

int kr_add_latency_chart(struct kutap_report *report, const struct kr_load *load,
			 struct kutap_stats *stats, struct kutap_explanation *explanation,
			 size_t marked, struct kutap_error *error)
{
	struct kutap_picture_options options = { .selection = &report->selection };
	struct kutap_request_options requests = { sizeof(requests), &report->selection };
	struct reader reader = { .lowest_level = KR_LATENCY_LEVELS };
	struct kutap_picture *picture;
	int result = kr_begin_report_picture(report, options, &picture, error);

	if (result)
		return result;
	reader.figure = calloc(1, sizeof(*reader.figure));
	if (!reader.figure) {
		kutap_picture_close(picture);
		return -ENOMEM;
	}
	picture->figure = &reader.figure->figure;
	*picture->figure = (struct kr_figure){ kr_draw_latency, free_figure, kr_measure_latency };
	reader.figure->load = *load;
	snprintf(picture->title, sizeof(picture->title), "How long each request took");
	result = add_marks(&reader, stats, explanation, marked, error);
	add_series(&reader, stats, NULL);
	result = result ?: kutap_requests_visit(report->trace, &requests, take_request, &reader, error)
			?: kr_fonts_new(&picture->fonts, error);
	if (result) {
		kutap_picture_close(picture);
		return result;
	}
	choose_scale(&reader);
	picture->height = kr_measure_latency(picture);
	return kr_add_picture(report, picture, "overview.png", error);
}
